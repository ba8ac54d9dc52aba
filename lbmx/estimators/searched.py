"""The base of every block model: a fit by the common search, and its other sizes."""

import copy
import pkgutil
import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError
from sklearn.utils import estimator_html_repr

from lbmx.arguments import as_generator
from lbmx.data.arrays import one_host_thread, own_settings
from lbmx.data.hosts import exchange, spans_processes
from lbmx.engines import collapses
from lbmx.estimators import cautions, settings
from lbmx.estimators.given import Given
from lbmx.estimators.held_out import by_held_out
from lbmx.estimators.label_sets import make_dataset, make_spec, plain_prior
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

    @cached_property
    def _fitted(self) -> FitResult:
        """`_adopt` sets it. Until then, every method that reads it is refused."""
        raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call `fit` first.")

    @abstractmethod
    def _wanted(self, n_clusters: Any) -> tuple:
        """A fitted model's `n_clusters`, with an entry for each label set."""

    def _tables(self, X: Any, covariates: Any) -> list[Rows]:
        """The fitted cells of each of the result's views."""
        return [self._rows(X, covariates, whole=True)]

    def _rows(self, X: Any, covariates: Any, *known: Any, **options: bool) -> Rows:
        if self._fitted.table.kind != "cells":
            raise TypeError(
                f"This has no meaning for a {type(self).__name__}, whose cells have a third axis."
            )
        return read_rows(self._fitted, X, covariates, *known, owner=type(self).__name__, **options)

    def _dataset(self, X: Any, covariates: Any) -> Dataset:
        """That of the data that the model was fitted on, with plain proportions."""
        result, unset = self._fitted, (None,) * len(self._fitted.solution.sizes)
        each = zip(self._tables(X, covariates), result.views, result.tables, strict=True)
        terms = tuple(x for rows, view, table in each for x in rows.observed(view, table.sides))
        return Dataset(terms, plain_prior(self), unset, unset, self.mesh)

    def _task(self, X: Any, covariates: Any) -> Task:
        """The same under the model that found the clusters, with its effects held."""
        views = (self._fitted.seen or self._fitted).views
        own = (
            part.encoding for x in views for table in (x, x.mask) if table for part in table.parts
        )
        encodings = [replace(x, effects=replace(x.effects, spreads={})) for x in own]
        return self._dataset(X, covariates).task(encodings)

    def _learn(
        self, given: Given, spec: ModelSpec, rng: np.random.Generator, tick: Tick
    ) -> FitResult:
        data, dtype = make_dataset(self, given.terms, given.label_sets), given.precision(self.dtype)
        # A label's score is then a small difference between large totals.
        dtype = "float64" if collapses(spec.chain) else dtype
        for reading in given.readings:
            cautions.check_memory(reading.terms, [sizes[0] for sizes in spec.allowed], dtype)
        with own_settings(dtype):
            if spec.criterion == "held_out" and not spec.fixed:
                choice = by_held_out(data, spec, rng, tick, partial(given.result, dtype=dtype))
            else:
                choice = choose(data, spec, rng, tick)
        result = given.chosen(choice, dtype)
        for view, reading in zip(result.views, given.readings, strict=True):
            cautions.check_support(view, reading)
        return result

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
            spec = make_spec(self, given.label_sets)
            result = self._learn(given, spec, rng, tick)
            result = cautions.with_unestimated(result, spec.chain[-1])
        told = list(cautions.about_search(result))
        for view, reading in zip(result.views, given.readings, strict=False):
            where = f"In the table {reading.table.key!r}: " if reading.table.key else ""
            told += [UserWarning(where + text) for text in cautions.about_cells(view, reading)]
        self._adopt(result)
        for caution in told:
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
        fitted, sizes = self._fitted, self._wanted(n_clusters)
        if not all(isinstance(size, Integral) and not isinstance(size, bool) for size in sizes):
            raise ValueError(f"`cut` takes whole numbers of clusters; got {n_clusters!r}.")
        if isinstance(n_clusters, Integral):
            sizes = levels.level_sizes(fitted, int(n_clusters))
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
