"""The built-in families. Each function takes a family's settings and returns the family."""

from collections.abc import Callable

from lbmx.families._categorical import Bernoulli, Categorical, bernoulli, categorical
from lbmx.families._gaussian import Gaussian, gaussian
from lbmx.families._heavy_tails import NegativeBinomial, StudentT, negative_binomial, student_t
from lbmx.families._hurdle import Hurdle, hurdle
from lbmx.families._multivariate import (
    DiagonalGaussian,
    FullGaussian,
    LowRankGaussian,
    multivariate_gaussian,
)
from lbmx.families._ordinal import Ordinal, ordinal
from lbmx.families._poisson import Poisson, poisson
from lbmx.families.family import Family

__all__ = [
    "Family",
    "bernoulli",
    "categorical",
    "gaussian",
    "hurdle",
    "multivariate_gaussian",
    "negative_binomial",
    "ordinal",
    "poisson",
    "student_t",
]

BY_NAME: dict[str, Callable[..., Family]] = {
    make.__name__: make
    for make in (
        gaussian,
        bernoulli,
        poisson,
        categorical,
        ordinal,
        multivariate_gaussian,
        negative_binomial,
        student_t,
        hurdle,
    )
}
# The kind under which a saved file holds each declaration. These never change.
SAVED_AS: dict[str, type] = {
    "gaussian": Gaussian,
    "bernoulli": Bernoulli,
    "poisson": Poisson,
    "negative_binomial": NegativeBinomial,
    "student_t": StudentT,
    "hurdle": Hurdle,
    "categorical": Categorical,
    "ordinal": Ordinal,
    "full_gaussian": FullGaussian,
    "diagonal_gaussian": DiagonalGaussian,
    "low_rank_gaussian": LowRankGaussian,
}


def as_family(choice: object) -> Family:
    """The family that a name or a family object stands for."""
    if isinstance(choice, Family):
        return choice
    if isinstance(choice, str) and choice in BY_NAME:
        return BY_NAME[choice]()
    hint = " Put @lbmx.family above a declaration." if callable(choice) else ""
    raise ValueError(f"`family` must be one of {list(BY_NAME)} or a family; got {choice!r}.{hint}")
