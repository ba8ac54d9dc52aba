"""The posterior over the numbers of clusters, by collapsed Gibbs sweeps, splits and merges."""

from collections import defaultdict
from dataclasses import dataclass, field, replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from lbmx.data.compiling import jit
from lbmx.engines.collapsed_gibbs import CollapsedGibbs
from lbmx.inference import collapsed
from lbmx.inference.driver import Driver, Run
from lbmx.inference.engine import Engine
from lbmx.inference.partitions import Partition
from lbmx.inference.problem import Problem
from lbmx.inference.sampling import Thinned
from lbmx.inference.state import State
from lbmx.selection.greedy import Search
from lbmx.selection.moves import Sizes

_TRIES = 4  # splits or merges, for each label set in each iteration
_ROUND, _BATCHES = 200, 4  # iterations between looks at the error; batches in a chain
_ERROR, _GAP = 0.01, 0.1  # in a probability: that of the estimate, and between chains that agree
_FULL = 0.01  # the share of draws with no room for another cluster, above which room is made


@dataclass(frozen=True, kw_only=True)
class _Jumping(Engine):
    """Moves between numbers of clusters. Any effects are held."""

    least: Sizes

    def step(self, problem: Problem, state: State, key: Array) -> State:
        for side, least in enumerate(self.least):
            first, second = jax.random.split(jax.random.fold_in(key, side))
            state = state.replace(live=tuple(jnp.ones_like(x) for x in state.live))
            state = collapsed.reassign(problem, state, side, least, first)
            state = state.replace(live=tuple(x > 0 for x in state.counts))
            if least < len(state.live[side]):
                state = collapsed.split_or_merge(problem, state, side, least, _TRIES, second)
        return state

    def objective(self, problem: Problem, state: State) -> Array:
        return collapsed.evidence(problem, state)


def _record(engine: Engine, problem: Problem, state: State) -> tuple:
    labels = tuple(each.argmax(1).astype(jnp.int16) for each in state.memberships)
    return labels, jnp.stack([x.sum() for x in state.live]), engine.objective(problem, state).sum()


@dataclass
class Visits:
    """Each chain's numbers of clusters by iteration, and some of the partitions that they met."""

    best: dict[Sizes, tuple[float, Partition]]  # with its exact ICL, less a constant
    kept: Thinned = field(default_factory=Thinned)
    chains: dict[int, list[Sizes]] = field(default_factory=lambda: defaultdict(list))

    def add(self, chain: int, records: tuple) -> None:
        labels, sizes, values = records
        self.kept.add(labels)
        for step, own in enumerate(map(tuple, sizes.tolist())):
            self.chains[chain].append(own)
            if own not in self.best or values[step] > self.best[own][0]:
                found = tuple(z[step].astype(int) for z in labels)
                room = tuple(int(z.max()) + 1 for z in found)
                self.best[own] = values[step], Partition(found, room, "sampled").compact()

    def _shares(self, batches: int) -> tuple[list[Sizes], np.ndarray]:
        """The sizes that were visited, and their shares of each batch of each chain."""
        drawn = np.array(list(self.chains.values()))
        sizes, codes = np.unique(drawn.reshape(-1, drawn.shape[2]), axis=0, return_inverse=True)
        parts = np.array_split(codes.ravel(), min(batches * len(drawn), codes.size))
        shares = [np.bincount(x, minlength=len(sizes)) / len(x) for x in parts]
        return list(map(tuple, sizes.tolist())), np.array(shares)

    @property
    def posterior(self) -> dict[Sizes, float]:
        sizes, shares = self._shares(1)
        return dict(zip(sizes, shares.mean(0).tolist(), strict=True))

    @property
    def error(self) -> float:
        shares = self._shares(_BATCHES)[1]
        return float(shares.std(0).max() / max(len(shares) - 1, 1) ** 0.5)

    @property
    def agreed(self) -> bool:
        return bool(np.ptp(self._shares(1)[1], axis=0).max() <= _GAP)

    def crowded(self, capacity: Sizes) -> np.ndarray:
        return (np.array(list(self.chains.values())) == capacity).mean((0, 1)) > _FULL


def _started(driver: Driver, partition: Partition, capacity: Sizes, effects: tuple) -> Run:
    """With effects that are the same in every cluster."""
    problem, state = driver.problem, driver.start([partition], capacity)[0].state
    terms = zip(problem.parts, effects, problem.ends, strict=True)
    held = tuple(
        x and cells.given(x, (capacity[a], capacity[b])).effects for cells, x, (a, b) in terms
    )
    return Run(_restated(driver.on_device, state.replace(effects=held)), partition.origin)


_restated = jit()(Problem.harden)


def sample_sizes(search: Search, engine: CollapsedGibbs, max_iter: int | None) -> Visits:
    """Run chains from a search's best solution, and hold its effects."""
    driver, found = search.explorer.driver, search.best
    most = min(engine.n_sweeps, engine.max_iter or max_iter or engine.n_sweeps)
    jumping, visits = _Jumping(least=search.least), Visits({})
    starts, wanted = [found.partition] * engine.n_chains, tuple(k + 2 + k // 4 for k in found.sizes)
    while True:
        # A sweep costs in proportion to the blocks, live or not, so the padding is slight.
        capacity = tuple(map(min, (k + -k % 4 for k in wanted), search.most))
        chains = [_started(driver, x, capacity, found.effects) for x in starts]
        chains = driver.run(jumping, chains, min(engine.burn_in, most), 0, _record)
        visits = Visits(visits.best)
        for done in range(0, most, _ROUND):
            chains = driver.run(jumping, chains, min(_ROUND, most - done), 0, _record, visits.add)
            crowded = visits.crowded(capacity) & np.less(capacity, search.most)
            if crowded.any() or visits.error < _ERROR or driver.tick():
                break
        if not crowded.any() or driver.tick():
            return visits
        wanted = tuple(
            k + (1 + k // 4) * full for k, full in zip(capacity, crowded.tolist(), strict=True)
        )
        starts = [replace(x.partition, sizes=capacity).compact() for x in chains]
