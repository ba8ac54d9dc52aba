"""Updates of the labels given the parameters, set by set. A set that meets itself needs care."""

from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import entr

from lbmx.data.arrays import einsum
from lbmx.inference.state import State
from lbmx.model.label_priors import BARRED

if TYPE_CHECKING:
    from lbmx.inference.problem import Problem

# A graph's cells, the axis on which its nodes are being updated, and the cells' distribution.
Links = list[tuple[Any, int, Any]]


def soften(scores: Array) -> tuple[Array, Array]:
    """The softmax of each row, and its logarithm."""
    # With a few clusters on the last axis, a CPU's vector units would be nearly idle.
    top = scores.T.max(0)
    shifted = scores.T - top
    mass = jnp.exp(shifted)
    total = mass.sum(0)
    share = jnp.where(top < 1e-5 * BARRED, 0, 1 / total)  # padding may join no cluster
    return (mass * share).T, (shifted - jnp.log(total)).T


def harden(scores: Array) -> Array:
    return jax.nn.one_hot(scores.argmax(-1), scores.shape[-1], dtype=scores.dtype)


def _statistics(problem: "Problem", term: int, axis: int, projection: Any, own: Array) -> Any:
    found = problem.parts[term].statistics(axis, projection, own)
    if problem.symmetric[term] and isinstance(found, Array):
        return (found + found.swapaxes(1, 2)) / 2  # exactly symmetric, despite rounding
    return found


def replaced(problem: "Problem", state: State, memberships: tuple[Array, ...]) -> State:
    """The state with other memberships."""
    statistics, projections = list[Any]([None] * len(problem.parts)), []
    for side, own in enumerate(memberships):
        kept = []
        for term, axis, other in problem.contacts(side):
            if other <= side:
                projection = problem.parts[term].project(axis, memberships[other])
                kept += [projection] * (other == side)
                if other < side or axis == 0:
                    statistics[term] = _statistics(problem, term, axis, projection, own)
        projections.append(tuple(kept))
    return state.replace(
        memberships=memberships,
        entropy=tuple(entr(each).sum(0) for each in memberships),
        statistics=tuple(statistics),
        projections=tuple(projections),
    )


def sweep(problem: "Problem", state: State, laws: tuple, priors: list, temperature: Any) -> State:
    """Update each set in turn, given the others. With no temperature, labels are hard.

    A term's statistics come from the product that served the later of its two sets.
    """
    memberships, entropy = list(state.memberships), list(state.entropy)
    statistics, kept = list(state.statistics), list(state.projections)
    for side, scores in enumerate(priors):
        across, within = (
            [contact for contact in problem.contacts(side) if (contact.other == side) == inside]
            for inside in (False, True)
        )
        seen = [
            problem.parts[term].project(axis, memberships[other]) for term, axis, other in across
        ]
        for (term, axis, _), projection in zip(across, seen, strict=True):
            scores = problem.parts[term].scores(axis, projection, laws[term]) + scores
        links = [(problem.parts[term], axis, laws[term]) for term, axis, _ in within]
        if temperature is None:
            new = node_by_node(links, memberships[side], scores) if links else harden(scores)
            kept[side], entropy[side] = _project(links, new), jnp.zeros(new.shape[1])
        elif links:
            new, kept[side] = damped(links, memberships[side], kept[side], scores, temperature)
            entropy[side] = entr(new).sum(0)
        else:
            new, logs = soften(scores / temperature)
            entropy[side] = -(new.T * logs.T).sum(1)
        memberships[side] = new
        for (term, axis, other), projection in zip(
            across + within, (*seen, *kept[side]), strict=True
        ):
            if other < side or (other == side and axis == 0):
                statistics[term] = _statistics(problem, term, axis, projection, new)
    return state.replace(
        memberships=tuple(memberships),
        entropy=tuple(entropy),
        statistics=tuple(statistics),
        projections=tuple(kept),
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
    promise = temperature * (-entr(old) - old * log_target).sum()
    curvature = ((target - old) * (scores(there) - before)).sum()
    share = jnp.where(curvature < -promise, jnp.maximum(promise, 0) / -curvature, 1)
    share = jnp.where(curvature < 0, share, 1)
    return jax.tree.map(
        lambda a, b: (1 - share) * a + share * b, (old, projections), (target, there)
    )


def node_by_node(links: Links, start: Array, offsets: Array) -> Array:
    """Give each node in turn its best label. `offsets` has its prior, its other terms and noise."""
    sizes = jnp.stack([cells.sizes[1 - axis] for cells, axis, _ in links], 1)

    def visit(node: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        memberships, totals, pending = carry
        # Writing the last node's label first lets the array be updated in place.
        memberships = lax.dynamic_update_index_in_dim(
            memberships, pending, jnp.maximum(node - 1, 0), 0
        )
        scores = offsets[node] + sum(
            cells.line_scores(axis, node, memberships, totals[i], distribution)
            for i, (cells, axis, distribution) in enumerate(links)
        )
        new = harden(scores)
        return memberships, totals + sizes[node][:, None] * (new - start[node]), new

    carry = start, einsum("ni,nk->ik", sizes, start), start[0]
    memberships, _, last = lax.fori_loop(0, len(start), visit, carry)
    return memberships.at[-1].set(last)
