"""The base of every block model: a fit by the common search, and its other sizes."""

import copy
import pkgutil
import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import estimator_html_repr
from sklearn.utils.validation import check_is_fitted

from lbmx.arguments import as_generator
from lbmx.data.arrays import one_host_thread, own_settings
from lbmx.data.hosts import exchange, spans_processes
from lbmx.engines import collapses
from lbmx.estimators import settings
from lbmx.estimators.cautions import about_cells, about_search, check_memory, check_support
from lbmx.estimators.given import Given
from lbmx.estimators.held_out import by_held_out
from lbmx.estimators.label_sets import make_dataset, make_spec
from lbmx.families.cellwise import unread_sites
from lbmx.inference.engine import Engine
from lbmx.model.proportions import Proportions
from lbmx.progress import progress
from lbmx.results import levels, tables
from lbmx.results.result import FitResult
from lbmx.results.rows import Rows, read_rows
from lbmx.results.saving import SavedEstimator
from lbmx.selection.criteria import NAMES
from lbmx.selection.dataset import Dataset
from lbmx.selection.judging.choosing import choose
from lbmx.selection.spec import ModelSpec
from lbmx.selection.task import Task

Tick = Callable[[str], object]


class SearchedModel(SavedEstimator, ABC):
    """A subclass says what its fit is given, and which attributes it reads from the result."""

    _fitted: FitResult

    # What an estimator has where it does not take the argument.
    init: Any = "auto"
    n_init: Any = "auto"
    criterion: str = "icl"
    search: str = "greedy"
    proportions: Any = "free"
    missing: Any = "at_random"
    max_time: float | None = None
    dtype: Any = "float32"
    mesh: Any = None

    n_clusters: Any
    n_clusters_: Any
    concentration: float
    verbose: Any
    random_state: Any

    _given: Callable[..., Given]  # checks the arguments of `fit`

    @abstractmethod
    def _wanted(self, n_clusters: Any) -> tuple:
        """A fitted model's `n_clusters`, with an entry for each label set."""

    def _tables(self, X: Any, covariates: Any, values_only: bool = False) -> list[Rows]:
        """The fitted cells of each of the result's views."""
        return [self._rows(X, covariates, whole=True, values_only=values_only)]

    def _rows(self, X: Any, covariates: Any, *known: Any, **options: bool) -> Rows:
        check_is_fitted(self)
        if self._fitted.table.kind != "cells":
            raise TypeError(
                f"This has no meaning for a {type(self).__name__}, whose cells have a third axis."
            )
        return read_rows(self._fitted, X, covariates, *known, owner=type(self).__name__, **options)

    def _dataset(self, X: Any, covariates: Any) -> Dataset:
        """That of the data that the model was fitted on, with plain proportions."""
        result, count = self._fitted, len(self._fitted.solution.sizes)
        each = zip(self._tables(X, covariates), result.views, result.tables, strict=True)
        terms = tuple(x for rows, view, table in each for x in rows.observed(view, table.sides))
        equal = isinstance(self.proportions, str) and self.proportions == "equal"
        return Dataset(
            terms,
            Proportions(self.concentration, equal),
            (None,) * count,
            (None,) * count,
            self.mesh,
        )

    def _task(self, X: Any, covariates: Any) -> Task:
        """The same under the model that found the clusters, with its effects held."""
        found = self._fitted.seen or self._fitted
        parts = (
            x
            for view in found.views
            for x in (*view.parts, *(view.mask.parts if view.mask else ()))
        )
        encodings = [
            replace(x.encoding, effects=replace(x.encoding.effects, spreads={})) for x in parts
        ]
        return self._dataset(X, covariates).task(encodings)

    def _learn(
        self, given: Given, spec: ModelSpec, rng: np.random.Generator, tick: Tick
    ) -> FitResult:
        data, dtype = make_dataset(self, given.terms, given.label_sets), given.precision(self.dtype)
        # A label's score is then a small difference between large totals.
        dtype = "float64" if collapses(spec.chain) else dtype
        for reading in given.readings:
            check_memory(reading.terms, [sizes[0] for sizes in spec.allowed], dtype)
        with own_settings(dtype):
            if spec.criterion == "held_out" and not spec.fixed:
                choice = by_held_out(data, spec, rng, tick, partial(given.result, dtype=dtype))
            else:
                choice = choose(data, spec, rng, tick)
        result, last = given.chosen(choice, dtype), spec.chain[-1]
        for view, reading in zip(result.views, given.readings, strict=True):
            check_support(view, reading)
        uses_priors = (
            getattr(last, "bayesian", False) or type(last).posterior is not Engine.posterior
        )
        families = (part.family for view in result.views for part in view.parts)
        unread = [site for family in families for site in unread_sites(family, uses_priors)]
        if unread:
            warnings.warn(
                f"No cell reads {', '.join(map(repr, unread))}, so `params_` has NaN there. A site "
                "that shapes other sites' priors is estimated by engine='gibbs'.",
                stacklevel=2,
            )
        return replace(
            result, extras=result.extras | ({"unestimated": tuple(unread)} if unread else {})
        )

    def _html_repr(self) -> str:
        """What a notebook shows: the fit, above scikit-learn's diagram."""
        notebook = pkgutil.resolve_name("lbmx.reporting.notebook")  # a layer above this one
        return (notebook(self) if hasattr(self, "_fitted") else "") + estimator_html_repr(self)

    def _precision(self) -> Any:
        return own_settings(self._fitted.dtype)

    def _clock(self) -> Callable[[], bool]:
        """Whether `max_time` has passed. Over several processes, the first one's clock decides."""
        if self.max_time is None:
            return lambda: False
        end, several = time.monotonic() + self.max_time, spans_processes(self.mesh)

        def late() -> bool:
            past = np.array([time.monotonic() > end])
            return bool((exchange(past)[0] if several else past)[0])

        return late

    def _fit(self, *data: Any) -> Self:
        settings.check_settings(self)
        rng = as_generator(self.random_state)
        if self.random_state is None and spans_processes(self.mesh):
            rng = np.random.default_rng(exchange(rng.integers(2**63, size=1))[0])
        with own_settings(self.dtype), one_host_thread(), progress(self.verbose) as report:
            late = self._clock()

            def tick(text: str) -> bool:
                report(text, 0, None)
                return late()

            given = self._given(*data)
            result = self._learn(given, make_spec(self, given.label_sets), rng, tick)
        cautions = list(about_search(result))
        for view, reading in zip(result.views, given.readings, strict=False):
            where = f"In the table {reading.table.key!r}: " if reading.table.key else ""
            cautions += [UserWarning(where + text) for text in about_cells(view, reading)]
        self._adopt(result)
        for caution in cautions:
            warnings.warn(caution, stacklevel=3)
        if result.outcome.interrupted:
            raise KeyboardInterrupt
        return self

    def _adopt(self, fitted: FitResult) -> None:
        """Set every fitted attribute."""
        self._fitted, outcome, solution = fitted, fitted.outcome, fitted.solution
        self.explanation_, self.candidates_ = fitted.explanation, tables.candidates(fitted)
        self.stray_cells_ = fitted.extras.get(
            "stray_cells", pd.DataFrame(columns=["row", "column", "value"])
        )
        # A file of format 1 does not say which criterion chose, but any in its settings does.
        named = "icl" if self.criterion == "auto" else self.criterion
        self.criterion_ = outcome.criterion or (named if outcome.visited else None)
        self.dispersion_ = float("nan") if outcome.chosen else outcome.dispersion
        self.criteria_ = {name: x for name, x in solution.criteria.items() if name != "elbo"}
        self.elbo_, self.icl_ = solution.criteria["elbo"], solution.criteria["icl"]
        self.history_, self.n_iter_ = solution.history, len(solution.history)
        self.converged_ = solution.converged
        self.levels_, self.draws_ = tables.levels(fitted), tables.named_draws(fitted)
        self.search_, self.starts_ = tables.search(fitted), tables.starts(fitted)
        self.size_posterior_ = tables.size_posterior(fitted)

    def _side(self, side: int) -> tuple[Any, ...]:
        """Labels, memberships, proportions, the order that shows the blocks, and coefficients."""
        fitted, solution = self._fitted, self._fitted.solution
        labels, own = solution.partition.labels[side], solution.coefficients.get(side)
        if own is not None and side in fitted.designs:
            own = fitted.designs[side].table(own, not fitted.outcome.chosen)
        order = np.argsort(labels, kind="stable")
        return labels, solution.proba(side), solution.weights[side], order, own

    def select(self, n_clusters: Any) -> Self:
        """The model that the search visited at this size, with no refit. See `search_`.

        Parameters
        ----------
        n_clusters : int or (K, L)
            One of the sizes in `search_`.

        Returns
        -------
        estimator
            A fitted copy.
        """
        check_is_fitted(self)
        fitted, wanted = self._fitted, self._wanted(n_clusters)
        visited = levels.visited(fitted)
        if wanted in visited:
            return self._at(visited[wanted])
        if self.criterion_ not in (*NAMES, None):  # that search visited the hierarchy
            return self._cut(wanted)
        raise ValueError(f"No model of size {n_clusters} was visited; there are {list(visited)}.")

    def cut(self, n_clusters: Any) -> Self:
        """The model at another level of its hierarchy, with no refit and no need of the data.

        Levels are nested. At the chosen size this is the fitted model. At any other, each item is
        wholly in one cluster, and the parameters are the most likely ones for those labels.

        Parameters
        ----------
        n_clusters : int or (K, L)
            One number is the rows', and the columns' is then that of its line in `levels_`. Each
            can be at most the finest level's. Linked tables take a dict by set, or one number for
            the leading set.

        Returns
        -------
        estimator
            A fitted copy, which can be cut again.

        Examples
        --------
        >>> import lbmx, networkx as nx
        >>> model = lbmx.StochasticBlockModel(random_state=0).fit(nx.caveman_graph(3, 6))
        >>> model.n_clusters_, np.bincount(model.cut(2).labels_).tolist()
        (3, [12, 6])
        """
        check_is_fitted(self)
        sizes = self._wanted(n_clusters)
        if not all(isinstance(size, Integral) and not isinstance(size, bool) for size in sizes):
            raise ValueError(f"`cut` takes whole numbers of clusters; got {n_clusters!r}.")
        if isinstance(n_clusters, Integral):
            sizes = levels.level_sizes(self._fitted, int(n_clusters))
        return self._cut(sizes)

    def _cut(self, sizes: tuple) -> Self:
        solution = levels.solution_at(self._fitted, tuple(map(int, sizes)))
        if np.isnan(solution.criteria["icl"]):
            warnings.warn(
                "This size is not a line of `levels_`, and the family has no closed forms. So the "
                "parameters are averages of the finer blocks', and there are no criteria: refit "
                "from these labels, with `init`, for exact ones.",
                stacklevel=3,
            )
        return self._at(solution)

    def _at(self, solution: Any) -> Self:
        return self._with(levels.moved(self._fitted, solution))

    def _with(self, fitted: FitResult) -> Self:
        """A copy with another result."""
        (other := copy.copy(self))._adopt(fitted)
        return other
