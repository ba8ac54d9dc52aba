"""Reductions of (n, blocks, features) data: transformers, and the pure functions beneath them."""

from lbmx.multiway.deflation import ccswa, gcca, mcia
from lbmx.multiway.hooi import tucker
from lbmx.multiway.parafac import cp
from lbmx.multiway.result import Reduction
from lbmx.multiway.transformers import CCSWA, CP, CPCA, GCCA, MCIA, MFA, STATIS, Tucker, UnfoldedPCA
from lbmx.multiway.weighted import cpca, mfa, rv_coefficients, statis, unfolded_pca

__all__ = [
    "CCSWA",
    "CP",
    "CPCA",
    "GCCA",
    "MCIA",
    "MFA",
    "STATIS",
    "Reduction",
    "Tucker",
    "UnfoldedPCA",
    "ccswa",
    "cp",
    "cpca",
    "gcca",
    "mcia",
    "mfa",
    "rv_coefficients",
    "statis",
    "tucker",
    "unfolded_pca",
]
