"""A sampler's kept draws: relabelled to agree, averaged, and checked."""

from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.diagnostics import effective_sample_size, split_gelman_rubin

from lbmx.data.arrays import cast
from lbmx.data.compiling import jit
from lbmx.inference.driver import Driver, Run
from lbmx.inference.engine import Engine, Sampler
from lbmx.inference.partitions import Partition, best_match, confusion
from lbmx.inference.problem import Problem
from lbmx.inference.state import State
from lbmx.model.effects.random import Estimate
from lbmx.model.solvers.updates import has_effects, solver, take_blocks

_MODE_STEPS = 20
_R_HAT = 1.1
_GOOD_R_HAT = 1.04
_STRIDES = 2, 4  # by which chains that mix slowly are lengthened, then thinned
_KEPT_LABELS, _KEPT_PARTITIONS = 2**22, (32, 2000)


@dataclass(frozen=True, eq=False)
class Draws:
    """`params` and `weights` as in a `State`, after two leading axes: chain and draw."""

    params: tuple[dict[str, np.ndarray], ...]
    weights: tuple[np.ndarray, ...]
    labels: tuple[np.ndarray, ...] | None = None


@dataclass
class Thinned:
    """Evenly spaced partitions from a stream of any length, in bounded memory."""

    kept: list[list[np.ndarray]] = field(default_factory=list)
    seen: int = 0
    stride: int = 1

    def add(self, labels: tuple[np.ndarray, ...]) -> None:
        """For each label set, (draws, n)."""
        most = np.clip(_KEPT_LABELS // sum(z.shape[1] for z in labels), *_KEPT_PARTITIONS)
        for draw in zip(*labels, strict=True):
            if self.seen % self.stride == 0:
                self.kept.append([z.copy() for z in draw])
            if len(self.kept) > most:
                self.kept, self.stride = self.kept[::2], 2 * self.stride
            self.seen += 1

    @property
    def partitions(self) -> tuple[np.ndarray, ...]:
        return tuple(map(np.stack, zip(*self.kept, strict=True)))


@dataclass(frozen=True, kw_only=True)
class _AtEstimate(Engine):
    """Gibbs sweeps with the parameters held."""

    sampler: Sampler

    def step(self, problem: Problem, state: State, key: Array) -> State:
        return problem.pick_labels(state, key)


def _record(engine: Engine, problem: Problem, state: State) -> tuple:
    labels = tuple(each.argmax(1).astype(jnp.int16) for each in state.memberships)
    observed = engine.sampler.observe(problem, state) if isinstance(engine, _AtEstimate) else None
    params, effects = problem.folded(state)
    means = tuple(own and tuple((x.mean, x.variance) for x in own) for own in effects)
    return labels, (params, state.weights, observed), means


class _Collector:
    """Undoes label switching, draw by draw, by the best match with a reference partition."""

    def __init__(
        self, problem: Problem, reference: Partition, paired: bool, keep_labels: bool
    ) -> None:
        self.problem, self.reference, self.paired, self.keep_labels = (
            problem,
            reference,
            paired,
            keep_labels,
        )
        self.visits = [
            np.zeros((len(z), k)) for z, k in zip(reference.labels, reference.sizes, strict=True)
        ]
        self.chains, self.thinned = dict[int, list](), Thinned()
        self.effects: Any = None  # the sums of their draws, and of those draws' squares

    def estimates(self, state: State) -> tuple:
        """Each term's effects: the means and the variances of their draws."""
        count, found = self.visits[0][0].sum(), list[Any]()
        for cells, own, (a, b) in zip(
            self.problem.cells(state), self.effects, self.problem.ends, strict=True
        ):
            estimates = []
            for (values, variances), old in zip(
                own or (), getattr(cells, "effects", ()), strict=True
            ):
                mean, squares = values / count
                doubt = (squares - mean**2).clip(1e-6 * variances[0] / count)
                covariance = doubt[..., None] * np.eye(mean.shape[1])
                estimates.append(Estimate(mean, covariance, variances[0] / count, old.precision))
            sizes = self.reference.sizes[a], self.reference.sizes[b]
            found.append(own and cells.given(cast(tuple(estimates)), sizes).effects)
        return cast(tuple(found))

    def _names(self, labels: list[np.ndarray]) -> list[np.ndarray]:
        """The reference's name for each cluster of one draw."""
        tables = []
        for z, old, size, known in zip(
            labels, self.reference.labels, self.reference.sizes, self.problem.known, strict=True
        ):
            tables.append(confusion(z, old, size))
            if known is not None:
                held = np.unique(known[known >= 0])
                tables[-1][held, held] += 2 * sum(self.problem.lengths)
        if not self.paired:
            return list(map(best_match, tables))
        if len(set(self.reference.sizes)) > 1:
            return list(map(np.arange, self.reference.sizes))
        return [best_match(sum(tables[1:], tables[0]))] * len(tables)

    def add(self, chain: int, records: tuple, relabel: bool) -> None:
        labels, (params, weights, observed), effects = records
        totals = jax.tree.map(
            lambda x: np.stack([x.sum(0, float), np.square(x, dtype=float).sum(0)]), effects
        )
        self.effects = jax.tree.map(np.add, self.effects, totals) if self.chains else totals
        steps = np.arange(len(labels[0]))[:, None]
        if relabel:
            found = [self._names([z[step] for z in labels]) for step in steps[:, 0]]
            names = [np.array(side, np.int16) for side in zip(*found, strict=True)]
            orders = [np.argsort(each, axis=1) for each in names]
            if any((each != np.arange(each.shape[1])).any() for each in names):
                labels = tuple(each[steps, z] for each, z in zip(names, labels, strict=True))
            weights = tuple(
                np.stack(list(map(prior.taken, w, order)))
                for prior, w, order in zip(self.problem.priors, weights, orders, strict=True)
            )
            params = tuple(
                {
                    k: take_blocks(x, orders[a], orders[b], (steps[..., None],))
                    for k, x in part.items()
                }
                for part, (a, b) in zip(params, self.problem.ends, strict=True)
            )
        self.thinned.add(labels)
        for visits, z in zip(self.visits, labels, strict=True):
            places = z + np.arange(0, visits.size, visits.shape[1])
            visits += np.bincount(places.ravel(), minlength=visits.size).reshape(visits.shape)
        self.chains.setdefault(chain, []).append(
            (params, weights, labels if self.keep_labels else None, observed)
        )

    def collect(
        self, driver: Driver, engine: Engine, chains: list[Run], steps: int, relabel: bool
    ) -> tuple[list[Run], Draws, Any]:
        chains = driver.run(engine, chains, steps, 0, _record, lambda i, x: self.add(i, x, relabel))
        if not all(np.isfinite(run.objective) for run in chains):
            raise FloatingPointError(
                f"The engine {engine.name!r} reached parameters where the likelihood is undefined."
            )
        joined = [
            jax.tree.map(lambda *x: np.concatenate(x), *each) for each in self.chains.values()
        ]
        *draws, observed = jax.tree.map(lambda *x: np.stack(x), *joined)
        return chains, Draws(*draws), observed


def _average(draws: np.ndarray) -> np.ndarray:
    """The mean over chains and draws, or the most frequent value of a discrete site."""
    if draws.dtype.kind == "f":
        return draws.mean((0, 1), dtype=float).astype(draws.dtype)
    values = np.unique(draws)
    return values[np.argmax([(draws == value).sum((0, 1)) for value in values], 0)]


def mixing(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split R-hat and effective sample size. A constant has mixed as well as it can."""
    count, moving = draws.shape[0] * draws.shape[1], np.ptp(draws, (0, 1)) > 0
    r_hat, ess = np.ones(moving.shape), np.full(moving.shape, float(count))
    if draws.shape[1] < 4:
        return r_hat * np.nan, ess * np.nan
    if moving.any():
        with np.errstate(divide="ignore", invalid="ignore"):
            varying = draws[:, :, moving].astype(float)
            r_hat[moving], ess[moving] = split_gelman_rubin(varying), effective_sample_size(varying)
    return r_hat, ess


def _agree(draws: Draws, limit: float) -> bool:
    return all(
        (mixing(x)[0] <= limit).all() for x in jax.tree.leaves((draws.params, draws.weights))
    )


def _may_lengthen(engine: Sampler, problem: Problem, max_iter: int | None) -> bool:
    """Metropolis steps mix more slowly than exact draws. A user's own schedule is left as it is."""
    own = (
        max_iter or engine.max_iter or schedule(engine, None) != (Sampler.burn_in, Sampler.n_draws)
    )
    direct = all(solver(cells).direct and not has_effects(cells) for cells in problem.parts)
    return engine.bayesian and not own and not direct


def _mixed(engine: Sampler, traces: np.ndarray, draws: Draws) -> bool:
    """Whether the chains agree: on every parameter if they draw a posterior, else on the objective.

    Iterates that close in on an estimate differ by far less than its error, whatever their R-hat.
    """
    if (half := traces.shape[1] // 2) < 2:
        return False
    if engine.bayesian:
        return _agree(draws, _R_HAT)
    halves = traces[:, -2 * half :].reshape(-1, half)
    noise = halves.var(1).mean() + 1 + (1e-7 * traces.mean()) ** 2  # a nat, and rounding
    return bool(1 + halves.mean(1).var(ddof=1) / noise <= _R_HAT**2)


def schedule(engine: Sampler, max_iter: int | None) -> tuple[int, int]:
    """The iterations to drop and to keep."""
    total = engine.burn_in + engine.n_draws
    most = min(total, engine.max_iter or max_iter or total)
    burn_in = engine.burn_in * most // total
    return burn_in, most - burn_in


def sample(
    driver: Driver, engine: Sampler, run: Run, max_iter: int | None, paired: bool
) -> tuple[Run, Draws, Any, tuple]:
    """Run chains from `run`, which has no padding.

    Returns a run at the averaged estimate, the draws, what the engine observed there, and some
    of the partitions.
    """
    burn_in, kept = schedule(engine, max_iter)
    collector = _Collector(driver.problem, run.partition, paired, engine.keep_labels)
    chains = driver.hand_over(engine, [run] * engine.n_chains)
    # Recording from the first iteration, and dropping it, keeps to one compiled program.
    chains = driver.run(engine, chains, burn_in, 0, _record)
    chains, draws, observed = collector.collect(driver, engine, chains, kept, relabel=True)
    for stride in _STRIDES if _may_lengthen(engine, driver.problem, max_iter) else ():
        if _agree(draws, _GOOD_R_HAT) or driver.tick():
            break
        chains, every, _ = collector.collect(driver, engine, chains, kept * stride // 2, True)
        fields = every.params, every.weights, every.labels
        draws = Draws(*jax.tree.map(lambda x, step=stride: x[:, step - 1 :: step], fields))
    traces = np.array([chain.history for chain in chains])
    history, converged = tuple(traces.mean(0).tolist()), _mixed(engine, traces[:, burn_in:], draws)
    params, weights = jax.tree.map(_average, (draws.params, draws.weights))
    state = run.state.replace(params=params, weights=weights, memory=None)
    state = state.replace(effects=collector.estimates(state))

    if not engine.bayesian:
        held = _AtEstimate(sampler=engine)
        collector = _Collector(driver.problem, run.partition, paired, keep_labels=False)
        chains = driver.hand_over(engine, [Run(state, run.origin)] * engine.n_chains)
        chains = driver.run(held, chains, min(burn_in, 5), 0, _record)
        observed = collector.collect(driver, held, chains, max(1, kept // 2), relabel=False)[2]
    memberships = tuple(
        (v / v.sum(1, keepdims=True)).astype(weights[0].dtype) for v in collector.visits
    )
    state = state.replace(memberships=memberships, tallies=())
    if any(getattr(cells.family, "paired", ()) for cells in driver.problem.parts):
        state = jax.device_get(_at_mode(driver.problem, state, draws.params, engine.bayesian))
    run = replace(run, held=state, history=history, converged=converged)
    return run, draws, observed, collector.thinned.partitions


@jit(3)
def _at_mode(problem: Problem, state: State, draws: tuple, prior: bool) -> State:
    """The clusters' own sites may be known only up to a turn, and their mean then fits nothing."""
    last = jax.tree.map(lambda x: x[0, -1], draws)
    there = problem.with_memberships(state, state.memberships).replace(params=last)
    return state.replace(params=problem.maximise(there, prior, _MODE_STEPS).params)
