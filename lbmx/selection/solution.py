"""A finished fit on the host: no padding, no empty cluster, clusters in their final order."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from lbmx.inference.doubt import tempered
from lbmx.inference.driver import Run
from lbmx.inference.partitions import Partition, first_members
from lbmx.inference.sampling import Draws
from lbmx.model.solvers.updates import take_blocks
from lbmx.selection.criteria import assess
from lbmx.selection.task import Task


@dataclass(frozen=True, eq=False)
class Solution:
    """Parameters have one value per block, in the units of the fit.

    `weights` are proportions. Where a set has another prior they are its mean memberships, and
    that prior's own weights are in `coefficients`.
    """

    memberships: tuple[np.ndarray, ...]
    weights: tuple[np.ndarray, ...]
    params: tuple[dict[str, np.ndarray], ...]
    criteria: dict[str, float]  # with the ELBO
    history: np.ndarray
    converged: bool
    origin: str
    draws: Draws | None = None  # a sampler's iterates
    spread: Draws | None = None  # the posterior, or the estimate's sampling law
    coefficients: dict[int, np.ndarray] = field(default_factory=dict)
    effects: tuple = ()  # for each term, an `Estimate` for each axis, or None
    temperatures: tuple[float, ...] = ()  # by which each set's memberships are too sure
    partitions: tuple[np.ndarray, ...] = ()  # for each set, (draws, n): some that a sampler drew

    def proba(self, side: int, memberships: np.ndarray | None = None) -> np.ndarray:
        """A set's memberships, or those of new items of it, with the doubt that they leave out."""
        own = self.memberships[side] if memberships is None else memberships
        return tempered(own, self.temperatures[side]) if self.temperatures else own

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(map(len, self.weights))

    @cached_property
    def partition(self) -> Partition:
        return Partition(
            tuple(each.argmax(1) for each in self.memberships), self.sizes, self.origin
        )

    def restricted(self, sides: Sequence[int], terms: slice) -> "Solution":
        """What concerns some label sets and some terms."""

        def own(by_side: Any) -> Any:
            return by_side and tuple(by_side[side] for side in sides)

        draws, spread = (
            each and Draws(each.params[terms], own(each.weights), own(each.labels))
            for each in (self.draws, self.spread)
        )
        return replace(
            self,
            memberships=own(self.memberships),
            weights=own(self.weights),
            params=self.params[terms],
            effects=self.effects[terms],
            temperatures=own(self.temperatures),
            partitions=own(self.partitions),
            draws=draws,
            spread=spread,
            coefficients={sides.index(s): x for s, x in self.coefficients.items() if s in sides},
        )


def _orders(task: Task, partition: Partition) -> list[np.ndarray]:
    """The clusters to keep on each side: known ones in their places, the others largest first."""
    orders: list[np.ndarray] = []
    for side, counts in enumerate(partition.counts):
        first = first_members(partition.labels[side], len(counts))
        order = np.lexsort((first, -counts))
        if task.paired:
            shared = min(partition.sizes)
            leading = orders[0][orders[0] < shared] if orders else order[order < shared]
            order = np.append(leading, order[order >= shared])
        given = [
            k
            for i, k in enumerate(task.problem.known)
            if k is not None and (task.paired or i == side)
        ]
        held = np.intersect1d(np.concatenate([[], *given]), order).astype(int)
        free = ~np.isin(np.arange(len(order)), held)
        placed = np.arange(len(order))
        placed[free] = order[~np.isin(order, held)]
        orders.append(placed)
    return [
        order[counts[order] > 0] for order, counts in zip(orders, partition.counts, strict=True)
    ]


def _select(
    task: Task, orders: list[np.ndarray], params: tuple, weights: tuple, lead: int
) -> tuple[tuple, tuple]:
    before = (slice(None),) * lead
    params = tuple(
        {name: take_blocks(x, orders[a], orders[b], before) for name, x in part.items()}
        for part, (a, b) in zip(params, task.problem.ends, strict=True)
    )
    sets = zip(task.problem.priors, weights, orders, strict=True)
    return params, tuple(p.restricted(p.taken(x, order).astype(float)) for p, x, order in sets)


def _select_draws(task: Task, orders: list[np.ndarray], draws: Draws | None) -> Draws | None:
    if draws is None:
        return None
    labels: Any = None
    if draws.labels:
        names = [np.full(each.shape[-1], -1, np.int16) for each in draws.weights]
        for name, order in zip(names, orders, strict=True):
            name[order] = np.arange(len(order))
        labels = tuple(name[z] for name, z in zip(names, draws.labels, strict=True))
    return Draws(*_select(task, orders, draws.params, draws.weights, 2), labels)


def _untied(memberships: Any) -> np.ndarray:
    """A sampler's shares can tie, and a new order of the clusters must not then move a label."""
    own = np.array(memberships)
    tied = np.flatnonzero((own == own.max(1, keepdims=True)).sum(1) > 1)
    own[tied, own[tied].argmax(1)] *= 1 + 4 * np.finfo(own.dtype).eps
    return own


def ordered(
    task: Task, partition: Partition, memberships: tuple, weights: tuple, params: tuple
) -> tuple[tuple, tuple, tuple]:
    """Memberships, proportions and parameters, with the clusters in their final order."""
    orders = _orders(task, partition)
    params, weights = _select(task, orders, params, weights, 0)
    pairs = zip(map(_untied, memberships), orders, strict=True)
    return tuple(each.take(order, 1) for each, order in pairs), weights, params


def conclude(
    task: Task, run: Run, draws: Draws | None = None, spread: Draws | None = None
) -> Solution:
    """Drop the run's empty clusters, order the others, and assess the result."""
    if not np.isfinite(run.objective):
        raise FloatingPointError(
            "The likelihood is not finite at the fitted parameters. Check the family's "
            "declaration, and the scale of the data and of any covariates."
        )
    state, orders = run.state, _orders(task, run.partition)
    folded, effects = task.problem.folded(state)
    memberships, weights, params = ordered(
        task, run.partition, state.memberships, state.weights, folded
    )
    if run.partition.empty:
        memberships = tuple(each / each.sum(1, keepdims=True) for each in memberships)
        sets = zip(task.problem.priors, state.tallies, orders, strict=False)
        tallies = tuple(x if x is None else prior.taken(x, order) for prior, x, order in sets)
        kept = state.replace(
            memberships=memberships, weights=weights, params=params, tallies=tallies
        )
        criteria = assess(task, kept, tuple(map(len, orders)), effects)
    else:  # with its padding, so that a search compiles for few shapes
        criteria = assess(task, state, run.partition.sizes)
    coefficients = {side: x for side, x in enumerate(weights) if x.ndim > 1}
    shares = (
        memberships[s].mean(0, dtype=float) if x.ndim > 1 else x for s, x in enumerate(weights)
    )
    return Solution(
        memberships,
        tuple(shares),
        params,
        criteria,
        np.array(run.history) + task.constant,
        run.converged,
        run.origin,
        _select_draws(task, orders, draws),
        _select_draws(task, orders, spread),
        coefficients,
        effects,
    )
