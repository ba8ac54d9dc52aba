"""What an estimator's arguments say of each label set."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lbmx.data.alignment import by_name
from lbmx.engines import as_chain, collapses
from lbmx.engines.collapsed_gibbs import NotConjugateError
from lbmx.estimators import settings
from lbmx.model.design import Design
from lbmx.model.label_priors import LabelPrior, Logit, with_updates
from lbmx.model.proportions import Proportions
from lbmx.selection.dataset import Dataset, Observed
from lbmx.selection.solution import Solution
from lbmx.selection.spec import ModelSpec


@dataclass(frozen=True, eq=False)
class LabelSet:
    """`items` is what messages call them. `init` and `known` are labels, if there are any."""

    items: str
    length: int
    asked: Any
    init: Any = None
    known: Any = None
    prior: Any = None
    design: Design | None = None
    argument: str = ""  # the one that gave the features

    def checked(self, names: Any, features: Any, argument: str, kept: Any = None) -> "LabelSet":
        """With its labels in the order of `names`, and a logit prior on any `features`.

        The length, the names and the features may be those of a mixed table's columns, of which
        this set has only `kept`.
        """
        at = np.arange(self.length) if kept is None else kept
        own_names = names if names is None or kept is None else names[kept]

        def labels(given: Any, name: str, least: int) -> np.ndarray | None:
            if given is None:
                return None
            given = by_name(given, own_names, f"`{name}`")
            return settings.as_labels(given, len(at), self.items, name, least)

        own = isinstance(self.prior, LabelPrior)
        prior = with_updates(self.prior, len(at), self.items) if own else None
        init, known = labels(self.init, "init", 0), labels(self.known, "known_labels", -1)
        found = replace(self, length=len(at), init=init, known=known, prior=prior)
        if features is None:
            return found
        if own:
            raise ValueError(f"`{argument}` and `proportions` both give the {self.items} a prior.")
        design = Design.learn(features, names, self.length, argument, at)
        return replace(found, prior=Logit(design.values), design=design, argument=argument)

    def assessed(self, solution: Solution, side: int) -> Design | None:
        if self.design is None or side not in solution.coefficients:
            return self.design
        own = solution.coefficients[side], solution.memberships[side]
        return self.design.assessed(*own, self.argument)


def plain_prior(model: Any) -> Proportions:
    """That of the label sets which have none of their own."""
    equal = isinstance(model.proportions, str) and model.proportions == "equal"
    return Proportions(model.concentration, equal)


def make_dataset(model: Any, terms: Sequence[Observed], sets: Sequence[LabelSet]) -> Dataset:
    priors, known = tuple(each.prior for each in sets), tuple(each.known for each in sets)
    if collapses(model.engine):
        if any(priors):
            raise NotConjugateError("features, or a prior on the labels other than proportions")
        for asked in (term.asked for term in terms):
            if asked.family and not asked.family.conjugate:
                raise NotConjugateError(f"the family {asked.family.name!r}, which is not conjugate")
            if asked.irrelevant:
                raise NotConjugateError("`irrelevant_columns`")
    if model.criterion == "icl_exact" and any(priors):
        raise ValueError(
            "Exact ICL needs plain proportions, with no features: use criterion='icl'."
        )
    for family in filter(None, (term.asked.family for term in terms)):
        if family.constrained:
            settings.check_engines(model, repr(family), ("vem", "cem", "sem-gibbs"))
        if model.criterion == "icl_exact" and not family.conjugate:
            raise ValueError(
                "Exact ICL needs a conjugate built-in family: use criterion='icl_bic'."
            )
    return Dataset(tuple(terms), plain_prior(model), priors, known, model.mesh)


def make_spec(model: Any, sets: Sequence[LabelSet]) -> ModelSpec:
    given = not isinstance(model.init, str)
    allowed = []
    for each in sets:
        if given and each.init is None:
            raise ValueError(f"`init` has no labels for the {each.items}.")
        least = max((int(x.max()) + 1 for x in (each.known, each.init) if x is not None), default=1)
        sizes = settings.allowed_sizes(each.asked, each.length, each.items, max(least, 1))
        allowed.append(sizes[:1] if given else sizes)  # a given start settles the size
    gaps = any(sizes[-1] - sizes[0] >= len(sizes) for sizes in allowed)
    if any(isinstance(each.asked, str) for each in sets):
        if model.search == "grid":
            raise ValueError("search='grid' needs a range of `n_clusters`, not 'auto'.")
        if gaps:
            raise ValueError(
                "A range with a step is searched as a grid, so it cannot go with 'auto'."
            )
    spec = ModelSpec(
        tuple(allowed),
        as_chain(model.engine),
        tuple(each.init for each in sets) if given else model.init,
        None if model.n_init == "auto" else model.n_init,
        model.max_iter,
        model.tol,
        model.criterion,
        gaps or model.search == "grid",
    )
    if not collapses(model.engine):
        return spec
    if not spec.fixed and (spec.grid or spec.criterion not in ("auto", "icl", "icl_exact")):
        raise ValueError(
            "The engine 'collapsed-gibbs' samples the numbers of clusters, so it takes no grid, no "
            "range with a step, and no `criterion` but exact ICL."
        )
    return replace(spec, criterion="icl_exact")
