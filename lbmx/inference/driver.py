"""The one loop that runs every engine: starts side by side, in jitted chunks of iterations.

A small problem takes longer to compile than to fit. So where NumPy has all its formulas, the same
steps of variational EM run on the host, one start at a time.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from lbmx.data.arrays import cast, float_type, one_hot
from lbmx.data.compiling import jit, platform, remote
from lbmx.data.operators.sparse import Sparse
from lbmx.inference.engine import Engine, Sampler
from lbmx.inference.partitions import Partition
from lbmx.inference.problem import Problem
from lbmx.inference.state import State
from lbmx.model.solvers.updates import work

CHUNK = 32  # iterations in one call, at most
_CHUNK_WORK = 2e9  # about a second, so that Ctrl-C and the progress bar stay responsive
_WIDTH = 4  # starts side by side
_HEAVY = 2e7  # work above which a wasted place in a batch costs more than a compilation
_NARROW, _WIDE = 12, 48  # clusters
_MOST_MEMBERSHIPS = 2**25  # in one batch


class Seat(NamedTuple):
    """A place in a batch of states on the device."""

    batch: State
    place: int


@dataclass(frozen=True, eq=False)
class Run:
    """One start. `history` is its objective by iteration, less a constant."""

    held: State | Seat
    origin: str
    history: tuple[float, ...] = ()
    converged: bool = False

    @property
    def objective(self) -> float:
        return self.history[-1] if np.isfinite(self.history[-1]) else -np.inf

    @cached_property
    def state(self) -> State:
        """The state on the host."""
        if isinstance(self.held, State):
            return self.held
        batch, place = self.held
        return jax.tree.map(lambda x: np.asarray(x)[place, ...], batch)

    @cached_property
    def live(self) -> list[np.ndarray]:
        if isinstance(self.held, State):
            return list(map(np.asarray, self.held.live))
        return [np.asarray(each)[self.held.place] for each in self.held.batch.live]

    @property
    def capacity(self) -> tuple[int, ...]:
        return tuple(map(len, self.live))

    @cached_property
    def partition(self) -> Partition:
        if isinstance(self.held, State) or not remote():  # where `state` copies nothing
            labels = [np.asarray(each).argmax(1) for each in self.state.memberships]
        else:
            found = _labels(self.held.batch.memberships, self.held.place)
            labels = [np.array(z, int) for z in found]
        return Partition(tuple(labels), tuple(int(live.sum()) for live in self.live), self.origin)

    @cached_property
    def merit(self) -> float:
        """The objective, less a nat for each empty cluster: of equal fits, the full one wins."""
        return self.objective - self.partition.empty


@jit()
def _labels(memberships: tuple[Array, ...], place: Array) -> list[Array]:
    return [each[place].argmax(1) for each in memberships]


@jit()
def start_batch(problem: Problem, labels: tuple[Array, ...], live: tuple[Array, ...]) -> State:
    """States from hard labels; every array has the starts on its first axis."""
    memberships = tuple(jax.nn.one_hot(z, on.shape[1]) for z, on in zip(labels, live, strict=True))
    return jax.vmap(problem.start)(memberships, live)


_start = jit()(Problem.start)


@jit(0)
def _init_batch(engine: Engine, problem: Problem, state: State) -> State:
    return jax.vmap(lambda state: engine.init(problem, state))(state)


def _settled(problem: Problem, gain: Any, terms: Any, tolerance: Any) -> Any:
    """Whether a gain is under the tolerance, or is a loss that the sums' rounding explains.

    That rounding grows with the items. Random effects never come to rest exactly, so on large
    data it would keep a run going.
    """
    rounding = np.finfo(float_type()).eps * abs(terms).sum()
    noise = rounding * sum(problem.lengths) ** 0.5 / 16
    small = (abs(gain) <= tolerance) | (abs(gain) <= rounding)
    return (tolerance > 0) & (small | ((-noise <= gain) & (gain <= 0)))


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
    active, the iterations that each made, and for each of `CHUNK` iterations the terms of the
    objective beside `record(engine, problem, state)`.
    """

    def observe(state: State) -> tuple[Array, Any]:
        return engine.objective(problem, state), record and record(engine, problem, state)

    def one(state: State, seed: Array, active: Array, before: Array) -> tuple:
        key = jax.random.fold_in(jax.random.key(seed), state.iteration)
        new = engine.step(problem, state, key).replace(iteration=state.iteration + 1)
        terms, extra = observe(new)
        settled = _settled(problem, (terms - before).sum(), terms, tolerance) & engine.may_stop(new)
        if len(seeds) > 1:  # the loop ends with a lone start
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


def _advance_on_host(
    engine: Engine, problem: Problem, run: Run, steps: int, tolerance: float
) -> Run:
    """`advance_batch` for one start, in NumPy."""
    state, history, settled = run.state, list(run.history), False
    with np.errstate(all="ignore"):
        for _ in range(steps):
            state = engine.step(problem, state, None)  # type: ignore[arg-type]
            state = state.replace(iteration=state.iteration + 1)
            terms = engine.objective(problem, state)
            history.append(float(terms.sum(dtype=float)))
            gain = history[-1] - history[-2] if len(history) > 1 else np.inf
            if settled := _settled(problem, gain, terms, tolerance) or np.isnan(gain):
                break
    return Run(cast(state), run.origin, tuple(history), bool(settled))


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

    @cached_property
    def on_device(self) -> Problem:
        def placed(x: Any) -> Any:  # what is on a mesh stays where it is
            return x if isinstance(x, Array) else jax.device_put(x)

        return jax.tree.map(placed, self.problem)

    @cached_property
    def on_host(self) -> bool:
        return self.problem.on_host

    @cached_property
    def remote(self) -> bool:
        """Whether moves are made on the device too, and only their labels come to the host."""
        return remote() and not self.on_host

    def _eager(self, engine: Engine) -> bool:
        # A subclass of an engine may use JAX, so each must say for itself that it needs none.
        return self.on_host and vars(type(engine)).get("eager", False)

    def _chunk(self, width: int, capacity: tuple[int, ...]) -> int:
        return int(np.clip(_CHUNK_WORK / (width * self.work(capacity)), 1, CHUNK))

    def _width(self, count: int, capacity: tuple[int, ...]) -> int:
        """How many of `count` starts go side by side."""
        operators = [cells.operator for cells in self.problem.parts]
        if self.problem.walked:
            return 1  # nothing is shared between starts
        # A CPU's sparse product gains little from more columns, and a start that has converged
        # still costs its share.
        if platform() == "cpu" and all(type(x) is Sparse and not x.small for x in operators):
            return 2 if max(capacity) <= _NARROW else 1
        if not self.heavy(capacity):
            return _WIDTH
        depth = max(operator.depth for operator in operators)
        room = _MOST_MEMBERSHIPS // (depth * np.dot(self.problem.lengths, capacity))
        # A wide product gains nothing from company, and each width is compiled apart.
        return 1 if max(capacity) >= _WIDE else int(np.clip(room, 1, min(count, 2 * _WIDTH) or 1))

    def _batches(self, runs: Sequence[Run]) -> list[tuple[State, dict[int, int]]]:
        """The runs' batches, each with the number of the run in each place that holds one.

        A run stays in its seat if it can. The others' states go from the host into new batches.
        """
        batches, standing = dict[int, Any](), []
        seats = [
            (id(x.held.batch), x.held.place) if isinstance(x.held, Seat) else None for x in runs
        ]
        for number, (run, seat) in enumerate(zip(runs, seats, strict=True)):
            if seat and isinstance(run.held, Seat) and seats.count(seat) == 1:
                batches.setdefault(seat[0], (run.held[0], {}))[1][seat[1]] = number
            else:
                standing.append(number)
        width, found = self._width(len(standing), runs[0].capacity), list(batches.values())
        for at in range(0, len(standing), width):
            numbers = standing[at : at + width]
            states = [runs[i].state for i in numbers]
            found.append((_stack(states, width), dict(enumerate(numbers))))
        return found

    def start(self, partitions: Sequence[Partition], capacity: tuple[int, ...]) -> list[Run]:
        """States for these labels, padded to `capacity` clusters."""
        runs, width = list[Run](), self._width(len(partitions), capacity)
        partitions = [each.holding(self.problem.known) for each in partitions]
        inputs: list[Any] = [
            (
                x.labels,
                tuple(np.arange(most) < k for most, k in zip(capacity, x.sizes, strict=True)),
            )
            for x in partitions
        ]
        if self.on_host:
            for (labels, live), each in zip(inputs, partitions, strict=True):
                marks: Any = (
                    one_hot(z, k).astype(float_type())
                    for z, k in zip(labels, capacity, strict=True)
                )
                with np.errstate(all="ignore"):
                    runs.append(Run(cast(self.problem.start(tuple(marks), live)), each.origin))
            return runs
        for at in range(0, len(partitions), width):
            batch = start_batch(self.on_device, *cast(_stack(inputs[at : at + width], width)))
            own = enumerate(partitions[at : at + width])
            runs += [Run(Seat(batch, place), each.origin) for place, each in own]
        return runs

    def soft_start(self, memberships: tuple[np.ndarray, ...]) -> Run:
        live: Any = tuple(np.ones(each.shape[1], bool) for each in memberships)
        start, problem = (Problem.start, self.problem) if self.on_host else (_start, self.on_device)
        with np.errstate(all="ignore"):
            return Run(cast(start(problem, cast(memberships), live)), "given")

    def hand_over(self, engine: Engine, runs: Sequence[Run]) -> list[Run]:
        """Begin another engine where these runs stand."""
        if self._eager(engine):
            fresh = {"iteration": np.zeros((), np.int32), "memory": None}
            return [Run(run.state.replace(**fresh), run.origin) for run in runs]
        handed = list(runs)
        for batch, numbers in self._batches(runs):
            batch = batch.replace(iteration=np.zeros(len(batch.iteration), np.int32), memory=None)
            if type(engine).init is not Engine.init:
                batch = _init_batch(engine, self.on_device, batch)
            for place, i in numbers.items():
                handed[i] = Run(Seat(batch, place), runs[i].origin)
        return handed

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
        finished = list(runs)
        tolerance = np.asarray(tol * sum(self.problem.lengths), float_type())
        if self._eager(engine):
            for i in range(len(runs)):
                chunk = self._chunk(1, runs[i].capacity)
                for done in range(0, steps, chunk):
                    count = min(chunk, steps - done)
                    finished[i] = _advance_on_host(
                        engine, self.problem, finished[i], count, float(tolerance)
                    )
                    if self.tick() or finished[i].converged:
                        break
            return finished
        all_seeds = self.rng.integers(2**32, size=len(runs), dtype=np.uint32)
        for state, numbers in self._batches(runs):
            width = len(state.iteration)
            active = np.isin(np.arange(width), list(numbers))
            seeds, last = np.zeros(width, np.uint32), np.full(width, np.nan, tolerance.dtype)
            seeds[list(numbers)] = all_seeds[list(numbers.values())]
            chunk = self._chunk(width, runs[0].capacity)
            histories = {place: list(runs[i].history) for place, i in numbers.items()}
            for done in range(0, steps, chunk):
                last = last.copy()  # the device may have adopted it
                last[list(histories)] = [h[-1] if h else np.nan for h in histories.values()]
                some = np.int32(min(chunk, steps - done))
                state, *results = advance_batch(
                    engine, record, self.on_device, state, seeds, active, last, some, tolerance
                )
                active, made, (terms, records) = jax.tree.map(np.asarray, results)
                for place, history in histories.items():
                    own = slice(made[place]), place
                    history += terms[own].sum(1, dtype=np.float64).tolist()
                    if sink:
                        sink(numbers[place], jax.tree.map(itemgetter(own), records))
                if (self.tick() and not isinstance(engine, Sampler)) or not active.any():
                    break
            for place, i in numbers.items():
                history = histories[place]
                seat = Seat(state, place)
                finished[i] = Run(seat, runs[i].origin, tuple(history), not active[place])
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
