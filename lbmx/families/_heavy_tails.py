"""Built-in families with heavy tails. They have no closed forms, and run as declared ones do."""

from dataclasses import dataclass
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from lbmx.arguments import positive
from lbmx.data.matrix import Matrix
from lbmx.families.closed_forms import Units
from lbmx.families.family import Family, Params, family


@dataclass(frozen=True)
class NegativeBinomial:
    concentration: float | None

    __name__: ClassVar[str] = "negative_binomial"

    def __call__(self, exposure: Any = 1.0) -> dist.Distribution:
        rate = numpyro.sample("rate", dist.LogNormal(0.0, 3.0))
        concentration = self.concentration or numpyro.sample(
            "concentration", dist.TruncatedCauchy(0.0, 5.0, low=1e-3, high=1e3)
        )
        return dist.NegativeBinomial2(rate * exposure, concentration)


@dataclass(frozen=True)
class StudentT:
    df: float | None

    __name__: ClassVar[str] = "student_t"
    located: ClassVar[bool] = True

    def __call__(self) -> dist.Distribution:
        mean = numpyro.sample("mean", dist.Normal(0.0, 10.0))
        variance = numpyro.sample("variance", dist.InverseGamma(1.5, 0.3))
        df = self.df or numpyro.sample("df", dist.TruncatedCauchy(0.0, 10.0, low=1.0, high=100.0))
        return dist.StudentT(df, mean, jnp.sqrt(variance))

    def units(self, matrix: Matrix, corrected: bool) -> Units:
        """The median, and a spread that the tails do not enter. Unstored zeros stay zeros."""
        cells = matrix.sample(20_000)
        low, centre, high = np.quantile(cells if cells.size else [0], [0.16, 0.5, 0.84])
        spread = (high - low) / 2 or np.sqrt(matrix.profile.variance) or 1.0
        return Units(0.0 if matrix.zeros else float(centre), float(spread))

    def restore(self, params: Params, units: Units) -> Params:
        mean, variance = params["mean"], params["variance"]
        return params | {
            "mean": units.centre + units.scale * mean,
            "variance": units.scale**2 * variance,
        }


def negative_binomial(
    *, concentration: float | None = None, shared_concentration: bool = True
) -> Family:
    """Overdispersed counts, with parameters `rate` and `concentration`.

    A cell with mean m has variance `m + m ** 2 / concentration`. Its mean is the rate times the
    sizes of its row and its column, unless the estimator has `degree_corrected=False`.

    Parameters
    ----------
    concentration : float, optional
        Holds the concentration fixed. By default it is estimated, between 0.001 and 1000.
    shared_concentration : bool
        One concentration for all blocks, in place of one each.

    Returns
    -------
    Family
        Give it to an estimator, or to `lbmx.simulate`, as `family`.

    Examples
    --------
    >>> negative_binomial().n_params(3, 2, symmetric=False)
    7
    """
    positive(concentration=concentration)
    shared = shared_concentration and concentration is None
    return family(
        NegativeBinomial(concentration and float(concentration)),
        scope={"concentration": "shared"} if shared else None,
    )


def student_t(*, df: float | None = None, shared_variance: bool = True) -> Family:
    """Real numbers with heavy tails, with parameters `mean`, `variance` and `df`.

    `variance` is the square of the law's scale, which is its variance only as `df` grows.

    Parameters
    ----------
    df : float, optional
        Holds the degrees of freedom fixed. By default all blocks share one value, estimated
        between 1 and 100.
    shared_variance : bool
        One variance for all blocks, in place of one each.

    Returns
    -------
    Family
        Give it to an estimator, or to `lbmx.simulate`, as `family`.

    Examples
    --------
    >>> student_t(df=3).n_params(3, 2, symmetric=False)
    7
    """
    positive(df=df)
    shared = ["df"] * (df is None) + ["variance"] * shared_variance
    return family(StudentT(df and float(df)), scope=dict.fromkeys(shared, "shared"))
