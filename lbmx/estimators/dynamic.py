"""Block models over time, of matrices and of graphs."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import softmax

from lbmx.arguments import at_least, one_of
from lbmx.data.curves import as_times, unit_times
from lbmx.data.named import NamedMatrix
from lbmx.data.slices import Slices, as_slices, items
from lbmx.data.timed import Grid, Timed
from lbmx.estimators import timed_cells
from lbmx.estimators.base import BlockModel
from lbmx.estimators.cautions import check_support
from lbmx.estimators.given import Given
from lbmx.estimators.lbm import LatentBlockModel
from lbmx.estimators.sbm import StochasticBlockModel
from lbmx.estimators.searched import Tick
from lbmx.estimators.settings import check_settings
from lbmx.estimators.three_way import ThreeWayModel
from lbmx.model.cells.inflated import InflatedCells
from lbmx.model.chains import ByPeriod, Chain
from lbmx.model.proportions import Proportions
from lbmx.model.solvers.updates import item_scores
from lbmx.results import parameters, placing, tables
from lbmx.results.explanation import about_level
from lbmx.results.result import FitResult
from lbmx.results.rows import read_rows
from lbmx.selection.dataset import Dataset
from lbmx.selection.fitting import carry_out
from lbmx.selection.judging.choosing import Choice, Fit
from lbmx.selection.judging.over_time import judge
from lbmx.selection.judging.trials import Trial
from lbmx.selection.spec import ModelSpec
from lbmx.selection.starting.periods import Timeline, guided
from lbmx.selection.task import Task, Term, make_task


@dataclass(eq=False, repr=False)
class DynamicBlockModel(ThreeWayModel):
    """Cluster a matrix or a graph over time, with items that are free to change cluster.

    The blocks' parameters are constant. Labels are drawn anew at each time, or follow a Markov
    chain with learnt transitions (Matias and Miele 2017).

    By default a matrix holds counts. A count is 0 with a chance that varies in time, and else
    Poisson with its block's rate. With independent labels, that chance and the clusters'
    proportions follow differential equations whose right-hand sides are small neural networks
    (Marchello, Corneli and Bouveyron 2023).

    Parameters
    ----------
    n_clusters : (K, L), or one value for both
        Each is a whole number, a `range`, or "auto".
    transitions : "independent" or "markov"
        Whether an item's label depends on the one that it had in the period before.
    graph : bool
        Whether the rows and the columns are the same nodes, with one label in each period.
    directed : bool, optional
        By default what the graphs say of themselves, or else whether any is asymmetric.
    family : str or family, optional
        As in `LatentBlockModel`, with no covariates. The default is the zero-inflated model for a
        matrix, and "auto" for a graph. It is "auto" too for a chain on cells that are not counts,
        or only 0 and 1.
    effects : "auto", None or tuple
        As in `LatentBlockModel`, with a value for each item in each period. A random level is the
        item's own, plus the period's, plus a rest. The zero-inflated model has none.
    engine : str, engine or list
        As in `LatentBlockModel`. The networks go with "vem" and "cem". Any other engine, and a
        chain, leave the sparsity free at each time.
    criterion : "auto" or "icl"
        With "auto", ICL chooses where the model fits, and elsewhere each row's nearest neighbours
        in its period do.
    width : int
        The units in each of a network's two hidden layers.
    concentration : float
        That of the Dirichlet prior on each time's proportions, or on each row of the transitions.
    max_iter : int
        The most iterations of the final run, each of which trains any networks further. At this
        default, a sampler keeps its own schedule.
    tol : float
        That run stops once its bound rises by less than this many nats per label.
    verbose, random_state
        As in `LatentBlockModel`.

    Attributes
    ----------
    row_labels_, row_order_ : (n, T) ndarray
        Clusters keep their numbers over time. Likewise for columns, here and below. A graph's
        columns repeat its rows.
    row_proba_ : (n, T, K) ndarray
        Each row's probability of each cluster at each time. Before it enters a chain and after it
        leaves, a row has those of its first or last period.
    row_present_ : (n, T) boolean ndarray
        Whether a row has any observed cell at each time.
    row_weights_ : (T, K) ndarray
        The proportions at `times_`.
    row_transitions_ : (K, K) ndarray or None
        In a chain, the chance of going from each row's cluster to each column's in one step.
    params_ : dict
        As in `LatentBlockModel`. The zero-inflated model has `rate`, (K, L), and `sparsity`, (T,).
    family_, effects_
        As in `LatentBlockModel`, with each effect shaped (n, T). The zero-inflated model has None.
    n_clusters_, elbo_, icl_, criteria_, history_, n_iter_, converged_, search_, levels_, draws_
        As in `LatentBlockModel`.
    candidates_, explanation_, criterion_
        As in `LatentBlockModel`. The zero-inflated model has no candidates.

    Examples
    --------
    >>> import lbmx, networkx as nx
    >>> drawn = lbmx.extensions.simulate_dynamic((30, 20, 6), [[1, 6], [12, 2]], random_state=0)
    >>> DynamicBlockModel(2, random_state=0).fit(drawn.data).row_labels_.shape
    (30, 6)
    >>> graphs = [nx.planted_partition_graph(2, 15, 0.5, 0.1, seed) for seed in range(6)]
    >>> model = DynamicBlockModel(transitions="markov", graph=True, random_state=0).fit(graphs)
    >>> model.row_transitions_.round(1).tolist()
    [[1.0, 0.0], [0.0, 1.0]]
    """

    _usual_iterations = 100

    n_clusters: Any = "auto"
    _: KW_ONLY
    transitions: str = "independent"
    graph: bool = False
    directed: bool | None = None
    family: Any = None
    effects: Any = "auto"
    engine: Any = "vem"
    criterion: str = "auto"
    width: int = 16
    concentration: float = 1.0
    max_iter: int = 100
    tol: float = 1e-4
    verbose: int | bool | None = None
    random_state: Any = None

    def fit(self, X: Any, y: Any = None, *, times: Any = None) -> Self:
        """Find the labels at each time, the blocks' parameters, and how the labels change.

        Parameters
        ----------
        X : (n, d, T) array, or a list of T arrays, sparse matrices, DataFrames or networkx graphs
            NaN is a missing cell. Items with names are matched by them. An item is absent from a
            period that lacks its name, or in which all its cells are missing.
        y : None
            Ignored. It is there for scikit-learn's pipelines.
        times : array, optional
            The T increasing times, as numbers or dates. Evenly spaced by default. A chain takes one
            step from each to the next, however far apart they are.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit(X, times)

    def _wanted(self, n_clusters: Any) -> tuple:
        pair = super()._wanted(n_clusters)
        if self.graph and pair[0] != pair[1]:
            raise ValueError(f"A graph has one number of clusters; got {n_clusters!r}.")
        return pair[: 2 - self.graph]

    def _plain(self) -> BlockModel:
        """The estimator of one period, with these settings."""
        given = {"family": self.family or "auto", "effects": self.effects, "engine": self.engine}
        if self.graph:
            return StochasticBlockModel(directed=self.directed, **given)
        return LatentBlockModel(irrelevant_columns=False, n_factors=0, **given)

    def _given(self, X: Any, times: Any) -> Given:
        at_least(1, width=self.width)
        one_of("transitions", self.transitions, ("independent", "markov"))
        one_of("criterion", self.criterion, ("auto", "icl"))
        one_of("graph", self.graph, (False, True))
        if self.directed is not None and not self.graph:
            raise ValueError("`directed` is for a graph: give graph=True too.")
        check_settings(plain := self._plain())
        data, chained = as_slices(X, self.graph), self.transitions == "markov"
        if not data.present[0].any():
            raise ValueError("Every cell is missing.")
        (n, d), count = data.shape, len(data.steps)
        extras = {"times": as_times(times, count), "present": data.present, "chained": chained}
        given = self._given_cells(
            data, "periods", extras, lambda k, l: count * ((n + d) * (k + l) + 3 * k * l)
        )
        cells = data.joined(items(data.present, chained))
        profile, table = cells.profile, given.readings[0].table
        counted = not chained or (
            profile.counts and not profile.binary and isinstance(cells, Timed)
        )
        if self.family is None and not self.graph and counted and self.effects in ("auto", None):
            return replace(given, data=(table, timed_cells.counts(data, cells)))
        return replace(given, readings=(timed_cells.read(plain, data, cells),), data=(table, None))

    def _priors(self, extras: dict, masks: tuple[np.ndarray, ...]) -> tuple[Any, ...]:
        kind = Chain if extras.get("chained") else ByPeriod
        return tuple(kind(float(self.concentration), grid=Grid.of(mask)) for mask in masks)

    def _search(
        self, given: Given, spec: ModelSpec, rng: np.random.Generator, tick: Tick
    ) -> FitResult:
        """The search leaves the zero-inflated model's curves free. The networks come at its end."""
        (table, counts), extras, last = given.data, given.extras, spec.chain[-1]
        masks = items(extras["present"], extras["chained"])[: len(spec.allowed)]
        plain, priors = Proportions(float(self.concentration)), self._priors(extras, masks)
        data = Timeline(given.terms, plain, priors, (None,) * len(priors))

        def task(cells: tuple, partition: Any = None) -> Task:
            if counts is None:
                return data.task(data.learn(cells), partition)
            term = timed_cells.inflated_term(counts, extras["times"])
            return guided(make_task([term], plain, priors), priors)

        if counts is not None and last.name in ("vem", "cem") and not extras["chained"]:
            from lbmx.engines.smoothing import Smoothing  # it imports flax

            final = Smoothing(width=self.width, hard=last.name == "cem", max_iter=last.max_iter)
            spec = replace(spec, chain=[*spec.chain, final])
        options: list[tuple] = [(x,) for term in data.terms for x in timed_cells.models(term)]
        trials = [Trial(x, partial(task, x), spec.allowed, rng, tick) for x in options or [()]]
        cells = data.terms[0].matrix if counts is None else counts
        verdict = judge(trials, task, cells, spec.criterion == "auto")
        winner, outcome = verdict.winner, carry_out(verdict, spec)
        fit = Fit([each.encoding for each in winner.task.encoded], outcome)
        visited = {x.sizes: x.criteria["icl"] for x in (*outcome.visited, outcome.solution)}
        given = replace(given, extras=extras | {"visited": visited})
        if counts is not None:
            return replace(given.result(fit), explanation=about_level(outcome.criterion))
        choice = Choice(fit, replace(spec, cells=winner.cells), verdict, verdict.tried)
        result = given.chosen(choice, "float32")
        check_support(result, given.readings[0])
        own = {name: getattr(result.table, name) for name in ("sides", "parts", "symmetric")}
        return replace(result, tables=(replace(table, **own),))

    def _params(self, params: tuple[dict, ...]) -> dict[str, np.ndarray]:
        if self._fitted.table.parts:
            return {}
        sparsity = params[0]["sparsity"][..., 0, 0, :, 0]
        return {"rate": params[0]["rate"].astype(float), "sparsity": sparsity.astype(float)}

    def _label_prior(self, side: int) -> tuple[np.ndarray, np.ndarray | None]:
        """A side's proportions at each time, and any chain's weights. A cut counts its labels."""
        fitted = self._fitted
        prior, shares = self._priors(fitted.extras, fitted.masks)[side], fitted.solution.proba(side)
        totals = prior.grid.spread(shares).sum(1, dtype=float) + 1e-30
        totals, weights = prior.restricted(totals), fitted.solution.coefficients.get(side)
        if not prior.linked:
            return totals if weights is None else weights, None
        if weights is None:
            weights = prior.restricted(prior.tally(shares) + prior.spare)
        return totals, weights

    def _over_time(self, side: int, mask: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """From the memberships of the items that a mask marks to (n, T, K), with the absent."""
        found, (usual, chain) = Grid.of(mask).spread(shares), self._label_prior(side)
        if chain is not None:
            times = np.arange(len(mask))[:, None].clip(
                mask.argmax(0), len(mask) - 1 - mask[::-1].argmax(0)
            )
            found, usual = found[times, range(mask.shape[1])], chain[:1]
            mask = np.asarray(mask.any(0))
        return np.where(mask[..., None], found, usual[:, None].astype(found.dtype)).swapaxes(0, 1)

    def _shares(self, side: int) -> tuple[np.ndarray, np.ndarray]:
        proba = self._over_time(side, self._fitted.masks[side], self._fitted.solution.proba(side))
        return proba, self._label_prior(side)[0]

    def _adopt(self, fitted: FitResult) -> None:
        super()._adopt(fitted)
        self.times_, sides = fitted.extras["times"], fitted.table.sides
        present = fitted.extras.get("present", fitted.masks)
        self.row_present_, self.column_present_ = (x.T for x in present)
        chains = (self._label_prior(side)[1] for side in sides)
        steps = (None if chain is None else chain[1:] for chain in chains)
        self.row_transitions_, self.column_transitions_ = steps
        self.family_ = self.effects_ = None
        if fitted.table.parts:
            self.params_, self.family_, effects = parameters.described(flat := fitted.unrolled)
            self.draws_, self.effects_ = tables.named_draws(flat), {}
            for name, values in effects.items():
                rows = name == "row" or self.family_.held.get(name) == 0
                grid = Grid.of(fitted.masks[sides[not rows]])
                self.effects_[name] = grid.spread(values, np.nan).swapaxes(0, 1)
        if (draws := self.draws_) and fitted.extras.get("chained"):
            for name in fitted.side_names:
                both = draws[name + "weights"]
                draws |= {name + "weights": both[:, :, 0], name + "transitions": both[:, :, 1:]}

    def _table(self, side: int) -> pd.DataFrame:
        names, own = self._fitted.names(side), ("row", "column")[side]
        proba, present = getattr(self, own + "_proba_"), getattr(self, own + "_present_")
        frame = pd.DataFrame({"name": names}).merge(pd.DataFrame({"time": self.times_}), "cross")
        frame = frame.assign(cluster=proba.argmax(2).ravel(), probability=proba.max(2).ravel())
        return frame if present.all() else frame.assign(present=present.ravel())

    def _slices(self, X: Any, new: bool = False) -> tuple[Slices, tuple[np.ndarray, ...]]:
        """Cells with the fit's times, columns and, unless they are `new`, rows; and their items."""
        fitted, count = self._fitted, len(self.times_)
        known = list[Any](zip((fitted.row_names, fitted.column_names), fitted.shape, strict=True))
        data = as_slices(X, fitted.graph and not new, [None, known[1]] if new else known)
        if len(data.steps) != count:
            raise ValueError(f"The fit had {count} times; got {len(data.steps)}.")
        masks = items(data.present, fitted.extras.get("chained", False)) if new else fitted.masks
        return data, (masks[0], fitted.masks[1])

    def _flat(self) -> BlockModel:
        """Its rows and columns are items in a period."""
        model = self._plain().set_params(concentration=self.concentration)
        return model._with(timed_cells.unrolled(self._fitted, self.params_))

    def _transitions(self) -> pd.DataFrame | None:
        """In a chain, a line for each side's step from one cluster to another."""
        own = {"node" if self.graph else "row": self.row_transitions_}
        own |= {} if self.graph else {"column": self.column_transitions_}
        if self.row_transitions_ is None:
            return None
        lines = [(side, *at, x) for side, table in own.items() for at, x in np.ndenumerate(table)]
        return pd.DataFrame(lines, columns=["side", "from", "to", "probability"])

    def _plain_tables(self, X: Any) -> dict[str, tuple[BlockModel, NamedMatrix]]:
        """The cells between periods are missing."""
        (data, masks), fitted, flat = self._slices(X), self._fitted, self._flat()
        frames = (fitted.items(side) for side in fitted.table.sides)
        rows, columns = (
            np.fromiter(zip(x["name"], x["time"], strict=True), object) for x in frames
        )
        table = replace(
            flat._fitted.table, row_names=rows, column_names=columns, unstored="missing"
        )
        model = flat._with(replace(flat._fitted, tables=(table,)))
        return {"": (model, NamedMatrix(data.joined(masks, True).values, rows, columns))}

    def _dataset(self, X: Any, covariates: Any) -> Dataset:
        (model, cells), fitted = self._plain_tables(X)[""], self._fitted
        data = model._dataset(cells, covariates)
        priors = self._priors(fitted.extras, fitted.masks[: len(data.priors)])
        return Timeline(data.terms, Proportions(self.concentration), priors, data.known)

    def _inflated(self, data: Slices, masks: tuple[np.ndarray, ...]) -> Term:
        return timed_cells.inflated_term(timed_cells.counts(data, data.joined(masks)), self.times_)

    def _task(self, X: Any, covariates: Any) -> Task:
        (data, masks), fitted = self._slices(X), self._fitted
        if not fitted.table.parts:
            return make_task([self._inflated(data, masks)], Proportions(self.concentration))
        cells = timed_cells.as_stored(data.joined(masks), self.family_)
        return self._flat()._task(cells, covariates)

    def _resampler(self, X: Any) -> Callable[[Sequence[np.ndarray]], tuple[Task, np.ndarray]]:
        """For the zero-inflated model: the task of some rows and columns, and its rows' items."""
        (data, masks), plain = self._slices(X), Proportions(self.concentration)

        def within(picks: Sequence[np.ndarray]) -> tuple[Task, np.ndarray]:
            own = tuple(
                x & np.isin(np.arange(x.shape[1]), at) for x, at in zip(masks, picks, strict=True)
            )
            priors = self._priors(self._fitted.extras, own)
            task = make_task([self._inflated(data, own)], plain, priors)
            return guided(task, priors), np.flatnonzero(own[0][masks[0]])

        return within

    def predict_proba(self, X: Any) -> np.ndarray:
        """The memberships of new rows at each time. In a chain, each draws on all the times.

        Parameters
        ----------
        X : (new rows, d, T) array, or a list of T matrices
            Cells on the fitted columns, at the fitted times. In a graph, the links from new nodes
            to the fitted ones.

        Returns
        -------
        (new rows, T, K) ndarray
            The probability of each cluster at each time.
        """
        (data, masks), fitted = self._slices(X, new=True), self._fitted
        cells, solution, (usual, chain) = data.joined(masks), fitted.solution, self._label_prior(0)
        if fitted.graph and not fitted.symmetric:
            warnings.warn(
                "The graph is directed, and new nodes are placed by their outgoing links alone.",
                stacklevel=2,
            )
        if not masks[0].any():
            scores = np.zeros((0, usual.shape[1]))
        elif fitted.table.parts:
            rows = read_rows(fitted.unrolled, timed_cells.as_stored(cells, self.family_))
            scores = placing.cell_scores(fitted.unrolled, rows)
        else:
            with self._precision():
                own = InflatedCells.of(timed_cells.counts(data, cells), unit_times(self.times_))
                scores = item_scores(own, 0, solution.memberships[1], solution.params[0])
        (prior,), scores = self._priors(fitted.extras, masks[:1]), np.asarray(scores, float)
        if chain is not None:
            return self._over_time(0, masks[0], prior.smoothed(softmax(scores, 1), chain)[0])
        scores += prior.by_item(np.log(usual + 1e-300))
        return self._over_time(0, masks[0], placing.memberships(fitted, 0, scores))

    def predict(self, X: Any) -> np.ndarray:
        """The most probable cluster of each new row at each time.

        Parameters
        ----------
        X
            As in `predict_proba`.

        Returns
        -------
        (new rows, T) ndarray
            Each row's cluster at each time, from 0.
        """
        return self.predict_proba(X).argmax(2)
