"""The one loop that runs every engine: starts side by side, in jitted chunks of iterations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from lbmx.data.compiling import jit
from lbmx.inference.engines.base import Engine, Sampler
from lbmx.inference.partitions import Partition
from lbmx.inference.problem import Problem
from lbmx.inference.state import State
from lbmx.models.terms import work

CHUNK = 32  # iterations in one call, at most
_CHUNK_WORK = 2e9  # about a second, so that Ctrl-C and the progress bar stay responsive
_WIDTH = 4  # starts side by side
_HEAVY = 2e7  # work above which a wasted place in a batch costs more than a compilation
_WIDE = 48  # clusters
_MOST_MEMBERSHIPS = 2**25  # in one batch


@dataclass(frozen=True, eq=False)
class Run:
    """One start, on the host. `history` is its objective by iteration, less a constant."""

    state: State
    origin: str
    history: tuple[float, ...] = ()
    converged: bool = False

    @property
    def objective(self) -> float:
        return self.history[-1] if np.isfinite(self.history[-1]) else -np.inf

    @property
    def capacity(self) -> tuple[int, ...]:
        return tuple(map(len, self.state.live))

    @cached_property
    def partition(self) -> Partition:
        labels = tuple(np.asarray(each).argmax(1) for each in self.state.memberships)
        return Partition(labels, tuple(int(live.sum()) for live in self.state.live), self.origin)

    @property
    def merit(self) -> float:
        """The objective, less a nat for each empty cluster: of equal fits, the full one wins."""
        return self.objective - self.partition.empty


@jit()
def start_batch(problem: Problem, labels: tuple[Array, ...], live: tuple[Array, ...]) -> State:
    """States from hard labels; every array has the starts on its first axis."""
    memberships = tuple(jax.nn.one_hot(z, on.shape[1]) for z, on in zip(labels, live, strict=True))
    return jax.vmap(problem.start)(memberships, live)


@jit(0)
def _init_batch(engine: Engine, problem: Problem, state: State) -> State:
    return jax.vmap(lambda state: engine.init(problem, state))(state)


@jit(0, 1)
def advance_batch(
    engine: Engine,
    record: Callable | None,
    problem: Problem,
    state: State,
    seeds: Array,
    active: Array,
    last: Array,
    steps: Array,
    tolerance: Array,
) -> tuple[State, Array, Array, Any]:
    """Up to `steps` iterations of the active starts, each of which freezes once it has converged.

    `last` is the objective before the first of them, or NaN. Returns the states, who is still
    active, the iterations that each made, and by iteration the terms of the objective beside
    `record(engine, problem, state)`.
    """

    def observe(state: State) -> tuple[Array, Any]:
        return engine.objective(problem, state), record and record(engine, problem, state)

    def one(state: State, seed: Array, active: Array, before: Array) -> tuple:
        key = jax.random.fold_in(jax.random.key(seed), state.iteration)
        new = engine.step(problem, state, key).replace(iteration=state.iteration + 1)
        terms, extra = observe(new)
        rounding = jnp.finfo(terms.dtype).eps * jnp.abs(terms).sum()
        gain = jnp.abs((terms - before).sum())
        settled = (
            (tolerance > 0) & (gain <= jnp.maximum(tolerance, rounding)) & engine.may_stop(new)
        )
        new = jax.tree.map(lambda a, b: jnp.where(active, a, b), new, state)
        return new, active & ~settled & ~jnp.isnan(terms).any(), (terms, extra)

    def iterate(carry: tuple) -> tuple:
        done, state, active, made, before, log = carry
        state, still, entry = jax.vmap(one)(state, seeds, active, before)
        log = jax.tree.map(lambda all_, x: all_.at[done].set(x), log, entry)
        return done + 1, state, still, made + active, entry[0], log

    shapes = jax.eval_shape(jax.vmap(observe), state)
    log = jax.tree.map(lambda x: jnp.zeros((CHUNK, *x.shape), x.dtype), shapes)
    before = jnp.broadcast_to(last[:, None] / log[0].shape[2], log[0].shape[1:])
    carry = 0, state, active, jnp.zeros(len(active), int), before, log
    _, state, active, made, _, log = lax.while_loop(
        lambda c: (c[0] < steps) & c[2].any(), iterate, carry
    )
    return state, active, made, log


def _stack(trees: Sequence[Any], width: int) -> Any:
    """A batch of `width`, filled out with copies of the first."""
    padded = [*trees, *[trees[0]] * (width - len(trees))]
    return jax.tree.map(lambda *x: np.stack(x) if width > 1 else x[0][None], *padded)


def _unstack(batch: Any, count: int) -> list[Any]:
    leaves, structure = jax.tree.flatten(batch)
    leaves = [np.asarray(leaf) for leaf in leaves]
    return [jax.tree.unflatten(structure, [leaf[i, ...] for leaf in leaves]) for i in range(count)]


@dataclass(frozen=True)
class Driver:
    """Runs engines on one problem.

    `tick` is called after each chunk of iterations. If it says that time is up, runs stop there,
    but for a sampler's, whose chains must keep one length.
    """

    problem: Problem
    rng: np.random.Generator
    tick: Callable[[], object]

    def work(self, capacity: tuple[int, ...]) -> float:
        """The rough cost of one iteration of one start, in multiplications of a sparse product."""
        terms = zip(self.problem.parts, self.problem.ends, strict=True)
        return sum(work(cells, capacity[a], capacity[b]) for cells, (a, b) in terms)

    def heavy(self, capacity: tuple[int, ...]) -> bool:
        return self.work(capacity) > _HEAVY

    def _batches(
        self, items: Sequence[Any], capacity: tuple[int, ...]
    ) -> list[tuple[Sequence[Any], int]]:
        parts, width = self.problem.parts, _WIDTH
        depth = max(cells.operator.depth for cells in parts)
        if self.heavy(capacity):
            room = _MOST_MEMBERSHIPS // (depth * np.dot(self.problem.lengths, capacity))
            # A wide product gains nothing from company, and each width is compiled apart.
            room = 1 if max(capacity) >= _WIDE else room
            width = int(np.clip(room, 1, min(len(items), 2 * _WIDTH) or 1))
        if self.problem.walked:
            width = 1  # nothing is shared between starts
        return [(items[at : at + width], width) for at in range(0, len(items), width)]

    def start(self, partitions: Sequence[Partition], capacity: tuple[int, ...]) -> list[Run]:
        """States for these labels, padded to `capacity` clusters."""
        runs = []
        for batch, width in self._batches(partitions, capacity):
            inputs = [
                (
                    tuple(labels.astype(np.int32) for labels in held.labels),
                    tuple(
                        np.arange(most) < size
                        for most, size in zip(capacity, held.sizes, strict=True)
                    ),
                )
                for held in (partition.holding(self.problem.known) for partition in batch)
            ]
            states = _unstack(start_batch(self.problem, *_stack(inputs, width)), len(batch))
            runs += [Run(state, p.origin) for state, p in zip(states, batch, strict=True)]
        return runs

    def hand_over(self, engine: Engine, runs: Sequence[Run]) -> list[Run]:
        """Begin another engine where these runs stand."""
        states = [run.state.replace(iteration=np.zeros((), np.int32), memory=None) for run in runs]
        if type(engine).init is not Engine.init:
            states = [
                state
                for batch, width in self._batches(states, runs[0].capacity)
                for state in _unstack(
                    _init_batch(engine, self.problem, _stack(batch, width)), len(batch)
                )
            ]
        return [Run(state, run.origin) for state, run in zip(states, runs, strict=True)]

    def run(
        self,
        engine: Engine,
        runs: Sequence[Run],
        steps: int,
        tol: float,
        record: Callable | None = None,
        sink: Callable[[int, Any], None] | None = None,
    ) -> list[Run]:
        """Continue for `steps` iterations, or until the objective moves by under `tol` per item.

        `sink(number, records)` is given each run's records, a chunk of iterations at a time.
        """
        finished: list[Run] = []
        tolerance = np.asarray(tol * sum(self.problem.lengths), jnp.result_type(float))
        for batch, width in self._batches(runs, runs[0].capacity):
            state, active = (
                _stack([run.state for run in batch], width),
                np.arange(width) < len(batch),
            )
            seeds = np.resize(self.rng.integers(2**32, size=len(batch), dtype=np.uint32), width)
            chunk = int(np.clip(_CHUNK_WORK / (width * self.work(batch[0].capacity)), 1, CHUNK))
            histories = [list(run.history) for run in batch]
            for done in range(0, steps, chunk):
                last = np.resize([h[-1] if h else np.nan for h in histories], width)
                state, still, made, log = advance_batch(
                    engine,
                    record,
                    self.problem,
                    state,
                    seeds,
                    active,
                    last.astype(tolerance.dtype),
                    np.int32(min(chunk, steps - done)),
                    tolerance,
                )
                active, made, (terms, records) = (
                    np.asarray(still),
                    np.asarray(made),
                    jax.device_get(log),
                )
                for i, history in enumerate(histories):
                    history += terms[: made[i], i].sum(1, dtype=np.float64).tolist()
                    if sink:
                        sink(
                            len(finished) + i,
                            jax.tree.map(lambda x, i=i, n=made[i]: x[:n, i], records),
                        )
                if (self.tick() and not isinstance(engine, Sampler)) or not active.any():
                    break
            finished += [
                Run(one, run.origin, tuple(history), not on)
                for one, run, history, on in zip(
                    _unstack(state, len(batch)), batch, histories, active, strict=False
                )
            ]
        return finished

    def fit(
        self,
        engine: Engine,
        partitions: Sequence[Partition],
        capacity: tuple[int, ...],
        steps: int,
        tol: float,
    ) -> list[Run]:
        if not partitions:
            return []
        return self.run(
            engine, self.hand_over(engine, self.start(partitions, capacity)), steps, tol
        )
