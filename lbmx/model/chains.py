"""Priors on labels over time: proportions for each period, or a Markov chain for each row."""

import math
from collections.abc import Callable
from dataclasses import field
from typing import Any, ClassVar

import jax
import numpy as np
from jaxtyping import Float

from lbmx.data.arrays import libraries, pytree
from lbmx.data.timed import Grid
from lbmx.model.label_priors import Live
from lbmx.model.proportions import Proportions


@pytree
class ByPeriod(Proportions):
    """The weights are (T, K)."""

    grid: Grid = field(kw_only=True)

    spare: ClassVar[float] = 0.5

    def counts(self, memberships: Any) -> Any:
        return self.grid.spread(memberships).sum(1)

    def by_item(self, logs: Any) -> Any:
        return logs[self.grid.periods]

    def first(self, live: Live) -> Any:
        return super().first(live)[None].repeat(len(self.grid.numbers), 0)

    def penalty(self, size: int, length: int) -> float:
        return (size - 1) * float(np.log(self.grid.mask.sum(1).clip(1)).sum()) / 2


def _scan(step: Callable, carry: Any, steps: tuple, reverse: bool = False) -> Any:
    """The outputs of `lax.scan`, which on the host is a plain loop."""
    if isinstance(carry, jax.Array):
        return jax.lax.scan(step, carry, steps, reverse=reverse)[1]
    found, order = [], slice(None, None, -1 if reverse else 1)
    for own in zip(*(x[order] for x in steps), strict=True):
        carry, result = step(carry, own)
        found.append(result)
    return tuple(map(np.stack, zip(*found[order], strict=True)))


@pytree
class Chain(Proportions):
    """The weights are (1 + K, K): the chances of a first label, then those of each transition.

    Each row's items follow each other with no gap. In place of the memberships, the methods of
    `Proportions` take their `tally`, which is shaped as the weights.
    """

    grid: Grid = field(kw_only=True)

    spare: ClassVar[float] = 0.5
    linked: ClassVar[bool] = True

    @property
    def _follows(self) -> Any:
        """(T, n): whether an item has one before it."""
        mask = self.grid.mask
        return mask & libraries(mask)[0].concatenate([mask[:1] & False, mask[:-1]])

    @property
    def colours(self) -> Any:
        """Items of one colour are independent given the others."""
        return self.grid.periods % 2

    def tally(self, memberships: Any) -> Any:
        """The expected numbers of first labels and of transitions, among independent labels."""
        xp, own = libraries(memberships)[0], self.grid.spread(memberships)
        before, after = (x.reshape(-1, own.shape[2]) for x in (own[:-1], own[1:]))
        return xp.concatenate(
            [(own * ~self._follows[..., None]).sum((0, 1))[None], before.T @ after]
        )

    def counts(self, memberships: Any) -> Any:
        return memberships

    def first(self, live: Live) -> Any:
        return super().first(live)[None].repeat(1 + len(live), 0)

    def used(self, live: Live) -> Any:
        xp, _ = libraries(live)
        return xp.concatenate([live[None], live[:, None] & live])

    def taken(self, weights: Any, order: np.ndarray) -> Any:
        return weights[..., np.r_[0, 1 + order], :][..., order]

    def penalty(self, size: int, length: int) -> float:
        steps = int(self._follows.sum())
        return (size - 1) * (math.log(length - steps) + size * math.log(max(steps, 1))) / 2

    def conditional(self, memberships: Any, weights: Any, live: Live) -> Float[Any, "N K"]:
        """Each item's logits, given the labels before it and after it."""
        xp, logs, own = libraries(weights)[0], self.free(weights), self.grid.spread(memberships)
        before = xp.concatenate([0 * own[:1], own[:-1]]) @ logs[1:]
        after = xp.concatenate([own[1:], 0 * own[:1]]) @ logs[1:].T
        return self.grid.gather(xp.where(self._follows[..., None], before, logs[0]) + after)

    def smoothed(self, mass: Float[Any, "N K"], weights: Any) -> tuple[Any, Any, Any]:
        """The exact posterior of every chain, given each item's likelihoods, by forward-backward.

        Returns the memberships, their tally, and each item's term of the log-normaliser.
        """
        xp, first, moves = libraries(mass)[0], weights[0][:, None], weights[1:]
        # With the few clusters on the last axis, a CPU's vector units would be nearly idle.
        mass = (self.grid.spread(mass) + ~self.grid.mask[..., None]).swapaxes(1, 2).copy()
        follows = self._follows[:, None]

        def forward(before: Any, step: tuple) -> tuple:
            joint = xp.where(step[1], moves.T @ before, first) * step[0]
            return (now := joint / (total := joint.sum(0))), (now, total)

        def backward(rest: Any, step: tuple) -> tuple:
            return xp.where(step[1], moves @ (step[0] * rest), 1), (rest,)

        filtered, totals = _scan(forward, xp.ones_like(mass[0]), (mass, follows))
        mass = mass / totals[:, None]
        (rest,) = _scan(backward, xp.ones_like(mass[0]), (mass, follows), reverse=True)
        pairs = (filtered[:-1] @ (mass * rest * follows)[1:].swapaxes(1, 2)).sum(0) * moves
        own = filtered * rest * self.grid.mask[:, None] / (filtered * rest).sum(1, keepdims=True)
        tally = xp.concatenate([(own * ~follows).sum((0, 2))[None], pairs])
        return self.grid.gather(own.swapaxes(1, 2)), tally, self.grid.gather(xp.log(totals))
