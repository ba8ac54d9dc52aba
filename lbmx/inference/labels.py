"""Updates of the labels given the parameters, set by set. A set that meets itself needs care."""

from itertools import zip_longest
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from lbmx.data.arrays import einsum, libraries
from lbmx.inference.state import State
from lbmx.model.solvers.updates import has_effects

if TYPE_CHECKING:
    from lbmx.inference.problem import Problem

_LEAST = -60.0  # the logarithm of a membership; a smaller one would make subnormal products

# A graph's cells, the axis on which its nodes are being updated, and the cells' distribution.
Links = list[tuple[Any, int, Any]]


def soften(scores: Array) -> tuple[Array, Array]:
    """The softmax of each row, and its logarithm."""
    # With a few clusters on the last axis, a CPU's vector units would be nearly idle.
    xp, _ = libraries(scores)
    scores = np.ascontiguousarray(scores.T) if xp is np else scores.T  # type: ignore[assignment]
    shifted = scores - scores.max(0)
    mass = xp.exp(xp.maximum(shifted, _LEAST)) * (shifted > _LEAST)
    total = mass.sum(0)
    return (mass / total).T, (shifted - xp.log(total)).T


def _entropy(memberships: Array) -> Array:
    xp, _ = libraries(memberships)
    return -(memberships * xp.log(xp.maximum(memberships, 1e-30))).sum(0)


def harden(scores: Array) -> Array:
    return jax.nn.one_hot(scores.argmax(-1), scores.shape[-1], dtype=scores.dtype)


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
    key: Array | None = None,
) -> State:
    """Update each set in turn, given the others: its items' effects, and then their labels.

    With no temperature labels are hard, and with no priors they stay. A key draws the effects.
    A term's statistics come from the product that served the later of its two sets.
    """
    memberships, entropy = list(state.memberships), list(state.entropy)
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
            if temperature is None:
                new = node_by_node(links, new, scores) if links else harden(scores)
                kept[side], entropy[side] = _project(links, new), jnp.zeros(new.shape[1])
            elif links:
                new, kept[side] = damped(links, new, kept[side], scores, temperature)
                entropy[side] = _entropy(new)
            else:
                new, logs = soften(scores / temperature)
                entropy[side] = -(new.T * logs.T).sum(1)
        memberships[side] = new
        for (term, axis, other), projection in zip(
            across + within, (*seen, *kept[side]), strict=True
        ):
            if other < side or (other == side and axis == 0):
                both = problem.symmetric[term]
                statistics[term] = _statistics(parts[term], both, axis, projection, new)
    return state.replace(
        memberships=tuple(memberships),
        entropy=tuple(entropy),
        statistics=tuple(statistics),
        projections=tuple(kept),
        effects=tuple(getattr(cells, "effects", None) for cells in parts),
    )


def _project(links: Links, memberships: Array) -> tuple:
    return tuple(cells.project(axis, memberships) for cells, axis, _ in links)


def damped(
    links: Links, old: Array, projections: tuple, offsets: Array, temperature: Any
) -> tuple[Array, tuple]:
    """Move all of a graph's nodes towards their mean-field update, as far as is sure to gain.

    Along the step, the ELBO is a concave part that gains at least `share * promise`, plus
    `share**2 * curvature / 2` from the nodes' effects on each other. Projections are linear, so
    any share of the step costs no further product.
    """

    def scores(projections: tuple) -> Any:
        return sum(
            cells.scores(axis, projection, distribution)
            for (cells, axis, distribution), projection in zip(links, projections, strict=True)
        )

    before = scores(projections)
    target, log_target = soften((before + offsets) / temperature)
    there = _project(links, target)
    promise = -temperature * (_entropy(old).sum() + (old * log_target).sum())
    curvature, xp = ((target - old) * (scores(there) - before)).sum(), libraries(old)[0]
    share = xp.where(curvature < -promise, xp.maximum(promise, 0) / -curvature, 1)
    share = xp.where(curvature < 0, share, 1).astype(old.dtype)
    return jax.tree.map(
        lambda a, b: (1 - share) * a + share * b, (old, projections), (target, there)
    )


def node_by_node(links: Links, start: Array, offsets: Array) -> Array:
    """Give each node in turn its best label. `offsets` has its prior, its other terms and noise."""
    # With random effects, a node meets the others through several moments of theirs.
    weights = [
        cells.weights(axis) if hasattr(cells, "weights") else jnp.ones((len(start), 1, 1))
        for cells, axis, _ in links
    ]

    def write(weighted: list[Array], node: Array, marks: Array) -> list[Array]:
        pairs = zip(weighted, weights, strict=True)
        return [lax.dynamic_update_index_in_dim(x, own[node] * marks, node, 0) for x, own in pairs]

    def visit(carry: tuple, node: Array) -> tuple[tuple, Array]:
        weighted, totals, pending = carry
        # Writing the last node's label first lets the arrays be updated in place.
        weighted = write(weighted, jnp.maximum(node - 1, 0), pending)
        scores = offsets[node] + sum(
            cells.line_scores(axis, node, others, total, distribution)
            for (cells, axis, distribution), others, total in zip(
                links, weighted, totals, strict=True
            )
        )
        new = harden(scores)
        totals = [
            total + cells.sizes[1 - axis][node] * own[node] * (new - start[node])
            for (cells, axis, _), own, total in zip(links, weights, totals, strict=True)
        ]
        return (weighted, totals, new), new

    weighted = [own * start[:, None] for own in weights]
    totals = [
        einsum("n,nrk->rk", cells.sizes[1 - axis], x)
        for (cells, axis, _), x in zip(links, weighted, strict=True)
    ]
    return lax.scan(visit, (weighted, totals, start[0]), jnp.arange(len(start)))[1]
