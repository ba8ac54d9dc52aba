"""From the settings `family`, `effects` and `degree_corrected` to the model of a set of columns."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from lbmx import families
from lbmx.data.matrix import Matrix
from lbmx.estimators.choice import Choice, choose
from lbmx.families._categorical import Bernoulli
from lbmx.families._gaussian import Gaussian
from lbmx.families._poisson import Poisson
from lbmx.families.family import Family
from lbmx.model.distributions import located
from lbmx.model.effects import NAMES, Effects, dispersions, learn_levels, price
from lbmx.model.encoding import Encoding, learn_encoding
from lbmx.model.held import LogitBernoulli, learn_sites
from lbmx.selection.criteria import NAMES as CRITERIA

_BY_TYPE = "bernoulli", "poisson", "gaussian"


@dataclass(frozen=True)
class Model:
    """A family with the effects that it will have, before they are estimated."""

    choice: Choice
    sized: tuple[bool, bool]
    symmetric: bool
    cells: Literal["binary", "counts", "reals"] | None

    def learn(self, matrix: Matrix, family: Family, covariates: Mapping) -> Encoding:
        """`family` is the chosen one, bound to its covariates."""
        names, limits = self.choice.effects, self.choice.limits
        if located(family):
            effects = learn_levels(matrix, names, limits, self.symmetric)
            if not isinstance(family.declaration, Gaussian):  # heavy tails need no limits
                effects = replace(effects, limits=None)
        elif family.held:
            sizes = learn_encoding(matrix, family, self.sized).smoothed_sizes(matrix.shape)
            effects = learn_sites(matrix, family, sizes, covariates)
        else:
            axes = [min(NAMES.index(name), 1) for name in names][: 1 if self.symmetric else None]
            effects = Effects(
                columns={"column_scale": dispersions(matrix)} if "column_scale" in names else {},
                cost=sum(price(matrix, axis) for axis in axes),
                pooled={"whole": matrix.profile.whole},
            )
        return replace(learn_encoding(matrix, family, self.sized, effects), cells=self.cells)


def asked_effects(value: Any) -> tuple[str, ...] | None:
    """The effects that a setting names, in their order; None for "auto"."""
    if isinstance(value, str) and value == "auto":
        return None
    names = () if value is None else (value,) if isinstance(value, str) else value
    if not (isinstance(names, tuple | list | set) and all(name in NAMES for name in names)):
        raise ValueError(f"`effects` must be 'auto', None, or some of {NAMES}; got {value!r}.")
    return tuple(name for name in NAMES if name in names)


def _possible(family: Family) -> tuple[str, ...]:
    if located(family) or isinstance(family.declaration, Poisson):
        return NAMES
    sized = "exposure" in family.arguments or isinstance(family.declaration, Bernoulli)
    return NAMES[:2] if sized else ()


def _check(family: Family, names: tuple[str, ...], corrected: bool | None, symmetric: bool) -> None:
    if refused := [name for name in names if name not in _possible(family)]:
        raise ValueError(
            f"The family {family.name!r} has no effect {refused[0]!r}; it takes "
            f"{list(_possible(family))}. A declared family gives a site the scope "
            "'row' or 'column'."
        )
    if symmetric and names not in ((), NAMES[:2]):
        raise ValueError(
            "An undirected graph's rows are its columns, so `effects` is None or "
            f"('row', 'column'); got {names}."
        )
    sizes = {name in names for name in NAMES[:2]}
    if corrected is not None and "exposure" in family.arguments and sizes != {bool(corrected)}:
        raise ValueError(
            f"degree_corrected={corrected} contradicts effects={names or None}: the degree "
            "correction is the effects 'row' and 'column'. Give only one of the two settings."
        )


def make_model(
    settings: Any, matrix: Matrix, family: Family | None, graph: bool, mixed: bool, symmetric: bool
) -> Model:
    """`family` is None, or in a mixed table a column type's, where the values may choose."""
    names, corrected, profile = (
        asked_effects(settings.effects),
        settings.degree_corrected,
        matrix.profile,
    )
    free = family is None or (settings.family == "auto" and family.name in _BY_TYPE)
    cells: Any = None
    if free and not corrected and np.isfinite([profile.low, profile.high]).all():
        # A criterion that is named keeps the plain family, in which other packages report it.
        sized = (
            corrected is None and names is None and not (mixed or settings.criterion in CRITERIA)
        )
        choice = choose(matrix, graph, sized, settings.criterion != "icl_exact")
        cells = "binary" if profile.binary else "counts" if profile.counts else "reals"
        if names and cells == "binary" and not mixed:
            choice = replace(choice, family=families.poisson())
        elif names is not None and cells == "reals" and choice.family.name == "poisson":
            choice = replace(choice, family=families.gaussian())
    else:
        choice = Choice(family or families.as_family("poisson" if corrected else "gaussian"))

    family, takes = choice.family, "exposure" in choice.family.arguments
    if corrected and not takes and not mixed:
        raise ValueError(
            f"degree_corrected=True needs the Poisson family, or one that takes `exposure`; "
            f"{family.name!r} does not."
        )
    if names is None:
        plain = (
            not (graph or mixed)
            or not isinstance(family.declaration, Poisson)
            or "row" in choice.effects
        )
        on = takes and bool(plain if corrected is None else corrected)
        return Model(choice, (on, on), symmetric, cells)
    names = tuple(name for name in names if name in _possible(family) or not mixed)
    _check(family, names, corrected, symmetric)
    if names and isinstance(family.declaration, Bernoulli):
        declaration = LogitBernoulli(family.declaration.concentration, names)
        family = Family(declaration, tuple(sorted((name, name) for name in names)))
    sizes = takes and "row" in names, takes and "column" in names
    return Model(replace(choice, family=family, effects=names), sizes, symmetric, cells)
