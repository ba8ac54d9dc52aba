"""The block models as NumPyro programs."""

from lbmx.models.programs import lbm, sbm

__all__ = ["lbm", "sbm"]
