"""Updates of the labels given the parameters, set by set. A set that meets itself needs care."""

from collections.abc import Callable
from functools import partial
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from lbmx.data.arrays import by_item, einsum, libraries
from lbmx.inference.state import State
from lbmx.model.chains import Chain
from lbmx.model.label_priors import BARRED
from lbmx.model.solvers.updates import has_effects

if TYPE_CHECKING:
    from lbmx.inference.problem import Problem

_LEAST = -60.0  # the logarithm of a membership; a smaller one would make subnormal products

# A graph's cells, the axis on which its nodes are being updated, and the cells' distribution.
Links = list[tuple[Any, int, Any]]


class Belief(NamedTuple):
    """What a state holds of one set's labels. Only a chain has a `tally`."""

    memberships: Array
    entropy: Array
    tally: Any = None


def soften(scores: Array) -> tuple[Array, Array]:
    """The softmax of each row, and its logarithm."""
    # With a few clusters on the last axis, a CPU's vector units would be nearly idle.
    xp, _ = libraries(scores)
    scores = by_item(scores).T
    shifted = scores - scores.max(0)
    mass = xp.exp(xp.maximum(shifted, _LEAST)) * (shifted > _LEAST)
    total = mass.sum(0)
    return (mass / total).T, (shifted - xp.log(total)).T


def _entropy(memberships: Array) -> Array:
    xp, _ = libraries(memberships)
    return -(memberships * xp.log(xp.maximum(memberships, 1e-30))).sum(0)


def harden(scores: Array) -> Array:
    return jax.nn.one_hot(scores.argmax(-1), scores.shape[-1], dtype=scores.dtype)


def _tally(prior: Any, memberships: Array) -> Any:
    return prior.tally(memberships) if isinstance(prior, Chain) else None


def _by_colour(prior: Any, update: Callable, start: Any) -> Any:
    """Fold `update(old, marks)` over groups of items, in each of which no label sees another."""
    colours = jnp.asarray(prior.colours)[:, None]
    return lax.fori_loop(0, colours.max() + 1, lambda i, old: update(old, colours == i), start)


def _softened(
    prior: Any, given: tuple, old: Array, temperature: Any, scores: Array
) -> tuple[Belief, tuple]:
    """The best belief at these scores, and its logarithms: by item and, in a chain, by step.

    `given` are the weights and the live clusters. A chain's labels stay dependent on each other.
    """
    xp, _ = libraries(scores)
    new, logs = soften(scores / temperature)
    if isinstance(prior, Chain):
        steps = xp.maximum(prior.free(given[0]) / temperature, _LEAST / 2).astype(new.dtype)
        new, tally, totals = prior.smoothed(new, xp.exp(steps))
        logs -= totals[:, None]
        return Belief(new, -(new * logs).sum(0) - (tally * steps).sum(0), tally), (logs, steps)

    def update(own: tuple, marks: Array) -> tuple:
        found = soften((scores + prior.conditional(own[0], *given)) / temperature)
        return tuple(jnp.where(marks, a, b) for a, b in zip(found, own, strict=True))

    new, logs = _by_colour(prior, update, (old, logs)) if prior.linked else (new, logs)
    return Belief(new, -(new.T * logs.T).sum(1)), (logs, None)


def _picked(prior: Any, given: tuple, links: Links, old: Array, scores: Array) -> Array:
    """Hard labels, each the best given all the others."""
    if not prior.linked:
        return node_by_node(links, old, scores) if links else harden(scores)

    def update(old: Array, marks: Array) -> Array:
        own = jnp.where(marks, scores + prior.conditional(old, *given), BARRED * (1 - harden(old)))
        return node_by_node(links, old, own) if links else harden(own)

    return _by_colour(prior, update, old)


def _statistics(cells: Any, symmetric: bool, axis: int, projection: Any, own: Array) -> Any:
    found = cells.statistics(axis, projection, own)
    if symmetric and not isinstance(found, tuple):
        return (found + found.swapaxes(1, 2)) / 2  # exactly symmetric, despite rounding
    return found


def replaced(problem: "Problem", state: State, memberships: tuple[Array, ...]) -> State:
    """The state with other memberships."""
    parts, projections = problem.cells(state), []
    statistics = list[Any]([None] * len(parts))
    for side, own in enumerate(memberships):
        kept = []
        for term, axis, other in problem.contacts(side):
            if other <= side:
                projection = parts[term].project(axis, memberships[other])
                kept += [projection] * (other == side)
                if other < side or axis == 0:
                    both = problem.symmetric[term]
                    statistics[term] = _statistics(parts[term], both, axis, projection, own)
        projections.append(tuple(kept))
    return state.replace(
        memberships=memberships,
        entropy=tuple(map(_entropy, memberships)),
        tallies=tuple(map(_tally, problem.priors, memberships)),
        statistics=tuple(statistics),
        projections=tuple(projections),
    )


def _effects(cells: Any, axis: int, seen: Any, law: Any, own: Array, key: Array | None) -> Any:
    """The cells with one axis's effects updated, or drawn. A graph's are `seen` anew."""
    if key is None:
        return cells.updated(axis, cells.project(axis, own) if seen is None else seen, law, own)
    project = (lambda x: x.project(axis, own)) if seen is None else (lambda _: seen)
    return cells.drawn(axis, key, project, law, own)


def sweep(
    problem: "Problem",
    state: State,
    laws: tuple,
    priors: list | None,
    temperature: Any,
    weights: Any = (),
    key: Array | None = None,
) -> State:
    """Update each set in turn, given the others: its items' effects, and then their labels.

    With no temperature labels are hard, and with no priors they stay. A key draws the effects.
    A prior that depends on other labels is added here, at its `weights`.
    A term's statistics come from the product that served the later of its two sets.
    """
    memberships = list(state.memberships)
    beliefs = list(map(Belief, memberships, state.entropy, state.tallies))
    statistics, kept, parts = list(state.statistics), list(state.projections), problem.cells(state)
    for side, new in enumerate(state.memberships):
        across, within = (
            [contact for contact in problem.contacts(side) if (contact.other == side) == inside]
            for inside in (False, True)
        )
        seen = [parts[term].project(axis, memberships[other]) for term, axis, other in across]
        for (term, axis, _), projection in zip_longest(across + within, seen):
            if has_effects(parts[term]):
                own = None if key is None else jax.random.fold_in(key, 1000 + 2 * term + axis)
                parts[term] = _effects(parts[term], axis, projection, laws[term], new, own)
        links = [(parts[term], axis, laws[term]) for term, axis, _ in within]
        if any(has_effects(cells) for cells, *_ in links):
            kept[side] = _project(links, new)
        if priors is not None:
            scores = priors[side].astype(new.dtype)
            for (term, axis, _), projection in zip(across, seen, strict=True):
                scores = parts[term].scores(axis, projection, laws[term]) + scores
            prior, given = problem.priors[side], (weights[side], state.live[side])
            best = partial(_softened, prior, given, new, temperature)
            if temperature is None:
                new = _picked(prior, given, links, new, scores)
                kept[side] = _project(links, new)
                beliefs[side] = Belief(new, jnp.zeros(new.shape[1]), _tally(prior, new))
            elif links:
                old = beliefs[side], kept[side]
                beliefs[side], kept[side] = damped(links, *old, scores, best, temperature)
            else:
                beliefs[side] = best(scores)[0]
        memberships[side] = new = beliefs[side].memberships
        for (term, axis, other), projection in zip(
            across + within, (*seen, *kept[side]), strict=True
        ):
            if other < side or (other == side and axis == 0):
                both = problem.symmetric[term]
                statistics[term] = _statistics(parts[term], both, axis, projection, new)
    return state.replace(
        memberships=tuple(memberships),
        entropy=tuple(each.entropy for each in beliefs),
        tallies=tuple(each.tally for each in beliefs),
        statistics=tuple(statistics),
        projections=tuple(kept),
        effects=tuple(getattr(cells, "effects", None) for cells in parts),
    )


def _project(links: Links, memberships: Array) -> tuple:
    return tuple(cells.project(axis, memberships) for cells, axis, _ in links)


def damped(
    links: Links, old: Belief, projections: tuple, offsets: Array, best: Callable, temperature: Any
) -> tuple[Belief, tuple]:
    """Move all of a graph's nodes towards their mean-field update, as far as is sure to gain.

    Along the step, the ELBO is a concave part that gains at least `share * promise`, plus
    `share**2 * curvature / 2` from the nodes' effects on each other. Projections are linear, so
    any share of the step costs no further product. A chain keeps the mixture of the two
    entropies, which is a lower bound on that of the mixture.
    """

    def scores(projections: tuple) -> Any:
        return sum(
            cells.scores(axis, projection, distribution)
            for (cells, axis, distribution), projection in zip(links, projections, strict=True)
        )

    before = scores(projections)
    target, (logs, steps) = best(before + offsets)
    there, xp = _project(links, target.memberships), libraries(logs)[0]
    promise = -temperature * (old.entropy.sum() + (old.memberships * logs).sum())
    promise -= 0 if steps is None else temperature * (old.tally * steps).sum()
    curvature = ((target.memberships - old.memberships) * (scores(there) - before)).sum()
    share = xp.where(curvature < -promise, xp.maximum(promise, 0) / -curvature, 1)
    share = xp.where(curvature < 0, share, 1).astype(old.memberships.dtype)
    new, there = jax.tree.map(
        lambda a, b: (1 - share) * a + share * b, (old, projections), (target, there)
    )
    return new._replace(entropy=_entropy(new.memberships)) if steps is None else new, there


class Company(NamedTuple):
    """The items on the other axis of a term, as one item's `line_scores` take them.

    With random effects, an item meets the others through several moments of theirs.
    """

    moments: Array
    sizes: Array
    weighted: Array
    total: Array

    @classmethod
    def of(cls, cells: Any, axis: int, memberships: Array) -> "Company":
        none = jnp.ones((len(memberships), 1, 1))
        moments = cells.weights(axis) if hasattr(cells, "weights") else none
        sizes, weighted = cells.sizes[1 - axis], moments * memberships[:, None]
        return cls(moments, sizes, weighted, einsum("n,nrk->rk", sizes, weighted))

    def before(self, node: Array, start: Array, marks: Array) -> "Company":
        """With the previous node moved from its `start`. So late, the arrays change in place."""
        own = self.moments[node := jnp.maximum(node - 1, 0)]
        return self._replace(
            weighted=lax.dynamic_update_index_in_dim(self.weighted, own * marks, node, 0),
            total=self.total + self.sizes[node] * own * (marks - start[node]),
        )


def node_by_node(links: Links, start: Array, offsets: Array) -> Array:
    """Give each node in turn its best label. `offsets` has its prior, its other terms and noise."""

    def visit(carry: tuple, node: Array) -> tuple[tuple, Array]:
        company = [each.before(node, start, carry[1]) for each in carry[0]]
        scores = offsets[node] + sum(
            cells.line_scores(axis, node, others.weighted, others.total, distribution)
            for (cells, axis, distribution), others in zip(links, company, strict=True)
        )
        return (company, new := harden(scores)), new

    company = [Company.of(cells, axis, start) for cells, axis, _ in links]
    return lax.scan(visit, (company, start[0]), jnp.arange(len(start)))[1]
