"""The base of every block model: a fit by the common search, and its other sizes."""

import copy
import pkgutil
import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.utils import estimator_html_repr
from sklearn.utils.validation import check_is_fitted

from lbmx.arguments import as_generator
from lbmx.data.arrays import one_host_thread, own_settings
from lbmx.data.hosts import exchange, spans_processes
from lbmx.estimators import levels, settings, tables
from lbmx.estimators.warnings import about_search
from lbmx.progress import progress
from lbmx.saving import SavedEstimator
from lbmx.selection import fitting
from lbmx.selection.criteria import NAMES
from lbmx.selection.task import Task

Tick = Callable[[str], object]


class SearchedModel(SavedEstimator, ABC):
    """A subclass turns its data into a task, and the outcome into its own attributes."""

    _fitted: Any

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

    # From `_fit`'s arguments: the checked data, with their label `sets` and `learnt(outcome)`.
    _set_up: Callable[..., tuple[Any, Task, fitting.Plan]]

    @abstractmethod
    def _wanted(self, n_clusters: Any) -> tuple:
        """A fitted model's `n_clusters`, with an entry for each label set."""

    @abstractmethod
    def _task(self, X: Any, covariates: Any) -> Task:
        """That of the data that the model was fitted on, with plain proportions."""

    def _rows(self, X: Any, covariates: Any, **options: bool) -> Any:
        raise TypeError(
            f"This takes the model of one table, and not a {type(self).__name__}. Linked tables "
            "each have one: `model.table(key)`."
        )

    def _cautions(self, prepared: Any) -> Iterable[Warning]:
        return ()

    def _search(
        self, prepared: Any, task: Task, plan: fitting.Plan, rng: np.random.Generator, tick: Tick
    ) -> fitting.Outcome:
        if plan.criterion == "held_out" and max(map(len, plan.allowed)) > 1:
            return levels.by_held_out(self, prepared, task, plan, rng, tick)
        return fitting.fit(task, plan, rng, tick)

    def _html_repr(self) -> str:
        """What a notebook shows: the fit, above scikit-learn's diagram."""
        notebook = pkgutil.resolve_name("lbmx.reporting.notebook")  # a layer above this one
        return (notebook(self) if hasattr(self, "_fitted") else "") + estimator_html_repr(self)

    def _precision(self) -> Any:
        return own_settings(self.dtype)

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
        with self._precision(), one_host_thread(), progress(self.verbose) as report:
            late = self._clock()

            def tick(text: str) -> bool:
                report(text, 0, None)
                return late()

            prepared, task, plan = self._set_up(*data)
            outcome = self._search(prepared, task, plan, rng, tick)
        designs = {
            side: each.assessed(outcome.solution, side)
            for side, each in enumerate(prepared.sets)
            if each.design
        }
        self._adopt(replace(prepared.learnt(outcome), designs=designs))
        for caution in (*about_search(self._fitted), *self._cautions(prepared)):
            warnings.warn(caution, stacklevel=3)
        if outcome.interrupted:
            raise KeyboardInterrupt
        return self

    def _adopt(self, fitted: Any) -> None:
        """Set every fitted attribute."""
        self._fitted, outcome, solution = fitted, fitted.outcome, fitted.solution
        self.explanation_ = fitted.explanation
        # A file of format 1 does not say which criterion chose, but its settings do.
        self.criterion_ = outcome.criterion or (self.criterion if outcome.visited else None)
        self.dispersion_ = float("nan") if outcome.chosen else outcome.dispersion
        self.criteria_ = {name: x for name, x in solution.criteria.items() if name != "elbo"}
        self.elbo_, self.icl_ = solution.criteria["elbo"], solution.criteria["icl"]
        self.history_, self.n_iter_ = solution.history, len(solution.history)
        self.converged_ = solution.converged
        self.levels_, self.draws_ = tables.levels(fitted), tables.named_draws(fitted)
        self.search_, self.starts_ = tables.search(fitted), tables.starts(fitted)

    def _side(self, side: int) -> tuple[Any, ...]:
        """Labels, memberships, proportions, the order that shows the blocks, and coefficients."""
        fitted, solution = self._fitted, self._fitted.solution
        labels, own = solution.partition.labels[side], solution.coefficients.get(side)
        if own is not None and side in fitted.designs:
            own = fitted.designs[side].table(own, not fitted.outcome.chosen)
        order = np.argsort(labels, kind="stable")
        return labels, solution.memberships[side], solution.weights[side], order, own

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
        other = copy.copy(self)
        other._adopt(levels.moved(self._fitted, solution))
        return other
