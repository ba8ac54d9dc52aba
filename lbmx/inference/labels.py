"""Updates of the labels given the parameters: side by side in an LBM, with more care in a graph."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import entr

from lbmx.data.arrays import einsum
from lbmx.inference.state import State

if TYPE_CHECKING:
    from lbmx.inference.problem import Problem

BARRED = -1e30

# From a side's number and its scores to its memberships and their entropy.
Rule = Callable[[int, Array], tuple[Array, Array]]


def soften(scores: Array) -> tuple[Array, Array]:
    """The softmax of each row, and its logarithm."""
    # With a few clusters on the last axis, a CPU's vector units would be nearly idle.
    shifted = scores.T - scores.T.max(0)
    mass = jnp.exp(shifted)
    total = mass.sum(0)
    return (mass / total).T, (shifted - jnp.log(total)).T


def harden(scores: Array) -> Array:
    return jax.nn.one_hot(scores.argmax(-1), scores.shape[-1], dtype=scores.dtype)


def alternate(problem: "Problem", state: State, laws: tuple, priors: list, rule: Rule) -> State:
    """Update the rows given the columns, then each set of columns given the rows."""
    memberships, entropy = list(state.memberships), list(state.entropy)
    parts = list(zip(problem.parts, problem.sides, laws, strict=True))
    scores = sum(
        cells.scores(0, cells.project(0, memberships[side]), distribution)
        for cells, side, distribution in parts
    )
    memberships[0], entropy[0] = rule(0, scores + priors[0])
    projections = [cells.project(1, memberships[0]) for cells in problem.parts]
    for side in range(1, len(memberships)):
        scores = sum(
            cells.scores(1, projection, distribution)
            for (cells, own, distribution), projection in zip(parts, projections, strict=True)
            if own == side
        )
        memberships[side], entropy[side] = rule(side, scores + priors[side])
    statistics = tuple(
        cells.statistics(1, projection, memberships[side])
        for (cells, side, _), projection in zip(parts, projections, strict=True)
    )
    return state.replace(
        memberships=tuple(memberships), entropy=tuple(entropy), statistics=statistics
    )


def graph_projections(problem: "Problem", memberships: Array) -> tuple:
    return tuple(
        tuple(cells.project(a, memberships) for a in problem.axes) for cells in problem.parts
    )


def graph_state(problem: "Problem", state: State, memberships: Array, projections: tuple) -> State:
    statistics = []
    for cells, projection in zip(problem.parts, projections, strict=True):
        found = cells.statistics(0, projection[0], memberships)
        if problem.symmetric and isinstance(found, Array):
            found = (found + found.swapaxes(1, 2)) / 2  # exactly symmetric, despite rounding
        statistics.append(found)
    return state.replace(
        memberships=(memberships,),
        entropy=(entr(memberships).sum(0),),
        statistics=tuple(statistics),
        projections=projections,
    )


def damped(problem: "Problem", state: State, laws: tuple, prior: Array, temperature: Any) -> State:
    """Move all of a graph's nodes towards their mean-field update, as far as is sure to gain.

    Along the step, the ELBO is a concave part that gains at least `share * promise`, plus
    `share**2 * curvature / 2` from the nodes' effects on each other. Views are linear, so any
    share of the step costs no further product.
    """

    def scores(projections: tuple) -> Any:
        return sum(
            cells.scores(axis, projection[axis], distribution)
            for cells, projection, distribution in zip(
                problem.parts, projections, laws, strict=True
            )
            for axis in problem.axes
        )

    old, before = state.memberships[0], scores(state.projections)
    target, log_target = soften((before + prior) / temperature)
    projections = graph_projections(problem, target)
    promise = temperature * (-entr(old) - old * log_target).sum()
    curvature = ((target - old) * (scores(projections) - before)).sum()
    share = jnp.where(curvature < -promise, jnp.maximum(promise, 0) / -curvature, 1)
    share = jnp.where(curvature < 0, share, 1)
    mixed = jax.tree.map(
        lambda a, b: (1 - share) * a + share * b, (old, state.projections), (target, projections)
    )
    return graph_state(problem, state, *mixed)


def node_by_node(problem: "Problem", state: State, laws: tuple, offsets: Array) -> State:
    """Give each node in turn its best label, after `offsets`: its prior, plus any Gumbel noise."""
    links = [
        (cells, axis, distribution)
        for cells, distribution in zip(problem.parts, laws, strict=True)
        for axis in problem.axes
    ]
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

    start = state.memberships[0]
    carry = start, einsum("ni,nk->ik", sizes, start), start[0]
    memberships, _, last = lax.fori_loop(0, len(start), visit, carry)
    memberships = memberships.at[-1].set(last)
    return graph_state(problem, state, memberships, graph_projections(problem, memberships))
