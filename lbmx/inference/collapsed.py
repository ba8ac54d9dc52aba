"""Markov moves on hard labels, with the blocks' parameters and the proportions integrated out.

They keep the distribution in which a partition's probability is proportional to exp(exact ICL).
A set keeps `least` clusters or more, and no more than the state has room for.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from lbmx.inference.labels import Company, harden
from lbmx.inference.problem import Problem
from lbmx.inference.state import State
from lbmx.model.solvers.blocks import block_weights

_LAUNCH_STEPS = 5


def _with(values: tuple, place: int, value: Any) -> tuple:
    return (*values[:place], value, *values[place + 1 :])


def evidence(problem: Problem, state: State) -> Array:
    """Terms whose sum is the exact ICL of hard labels, less a constant."""
    cells = [blocks.evidence() for blocks in problem.blocks(state)]
    return jnp.stack(cells + [prior.evidence(*own) for prior, own in problem.sets(state)])


def _free(problem: Problem, side: int) -> Array:
    known = problem.known[side]
    return jnp.ones(problem.lengths[side], bool) if known is None else jnp.asarray(known) < 0


def _added(lines: dict[int, Array], marks: Array) -> Any:
    """What an item adds to a term's sums, from the cluster that is marked."""
    return sum(x * (marks if axis else marks[:, None]) for axis, x in lines.items())


def _gains(forms: Any, sums: Array, lines: dict[int, Array], symmetric: bool) -> Float[Array, " K"]:
    """A term's evidence once an item joins each cluster. In a graph it has two `lines`."""
    rows, columns = (jnp.ones(k, bool) for k in sums.shape[1:])
    weight, fold = block_weights(rows, columns, symmetric)
    old, inside = forms.evidence_terms(sums * fold), jnp.eye(*weight.shape) * (len(lines) - 1)
    total = (old * weight).sum((1, 2))[:, None]
    for axis in list(lines)[: 2 - symmetric]:
        new = sums + lines[axis] + inside * lines.get(1 - axis, 0)
        total += ((forms.evidence_terms(new * fold) - old) * (1 - axis * inside)).sum(2 - axis)
    return forms.evidence(total)


def reassign(problem: Problem, state: State, side: int, least: Any, key: Array) -> State:
    """Draw each item's label in turn, given all the others. It may fill any live cluster."""
    parts, start, free = problem.cells(state), state.memberships[side], _free(problem, side)
    prior: Any = problem.priors[side]
    (n, room), contacts = start.shape, problem.contacts(side)
    company = [Company.of(parts[term], axis, state.memberships[x]) for term, axis, x in contacts]
    # Of the labels' evidence, the part that depends on the number of clusters alone.
    together = n * jnp.eye(room)[0]
    by_size = jax.vmap(prior.count_evidence, (None, 0))(together, jnp.tri(room, dtype=bool))
    opening = jnp.diff(by_size, prepend=by_size[:1])

    def visit(carry: tuple, inputs: tuple) -> tuple[tuple, Array]:
        (sums, counts, moving, pending), (item, noise) = carry, inputs
        moving = {i: x.before(item, start, pending) for i, x in moving.items()}
        lines, scores = dict[int, dict[int, Array]](), noise
        for i, (term, axis, _) in enumerate(contacts):
            # A score is linear in the natural parameters, with the item's sums for its slope.
            own = moving.get(i, company[i])
            offset, slope = jax.vjp(
                lambda law, own=own, cells=parts[term], axis=axis: cells.line_scores(
                    axis, item, own.weighted, own.total, law
                ),
                jnp.zeros_like(sums[term]),
            )
            lines.setdefault(term, {})[axis], scores = slope(jnp.ones(room))[0], scores + offset
            if problem.symmetric[term]:
                lines[term][1] = lines[term][0].swapaxes(1, 2)
        for term, own in lines.items():
            sums = _with(sums, term, sums[term] - _added(own, start[item]))
            forms = parts[term].family.closed_forms
            scores += _gains(forms, sums[term], own, problem.symmetric[term])
        counts -= start[item]
        size, vacant = (counts > 0).sum(), (counts == 0) & state.live[side]
        scores += 0 if prior.equal else jnp.log(counts + prior.concentration)
        others = jnp.where(vacant & (vacant.cumsum() == 1), opening[size], -jnp.inf)
        scores += jnp.where(counts > 0, jnp.where(size < least, -jnp.inf, 0), others)
        new = jnp.where(free[item], harden(scores), start[item])
        for term, own in lines.items():
            sums = _with(sums, term, sums[term] + _added(own, new))
        return (sums, counts + new, moving, new), new

    moving = {i: company[i] for i, contact in enumerate(contacts) if contact.other == side}
    carry = state.statistics, start.sum(0), moving, start[0]
    found = lax.scan(visit, carry, (jnp.arange(n), jax.random.gumbel(key, start.shape)))[1]
    return problem.with_memberships(state, _with(state.memberships, side, found))


def split_or_merge(
    problem: Problem, state: State, side: int, least: int, tries: int, key: Array
) -> State:
    """Metropolis-Hastings moves that halve a cluster, or join it to one that is like it.

    As in Jain and Neal (2004), the halves are drawn from a launch state that depends on their
    union alone. Here a few steps of stochastic EM find it, so that all the items move at once.
    """
    parts, contacts, free = problem.cells(state), problem.contacts(side), _free(problem, side)
    prior: Any = problem.priors[side]
    n, room = state.memberships[side].shape
    across = {x: parts[x.term].project(x.axis, state.memberships[x.other]) for x in contacts}

    def at(labels: Array) -> tuple[State, list]:
        """The state as far as `evidence` reads it, and what each contact sees."""
        marks, sums = jax.nn.one_hot(labels, room), list(state.statistics)
        seen = [parts[x[0]].project(x[1], marks) if x[2] == side else across[x] for x in contacts]
        for (term, axis, _), projection in zip(contacts, seen, strict=True):
            sums[term] = parts[term].statistics(axis, projection, marks)
        own = _with(state.memberships, side, marks), _with(state.live, side, marks.any(0))
        return state.replace(memberships=own[0], live=own[1], statistics=tuple(sums)), seen

    def partners(here: State, first: Array) -> Array:
        """The log-probability of choosing each cluster to join the first."""

        def joined(second: Array) -> Any:
            into = jax.nn.one_hot(jnp.arange(room).at[second].set(first), room)
            sums = list(here.statistics)
            for term, ends in enumerate(problem.ends):
                sums[term] = into.T @ sums[term] if ends[0] == side else sums[term]
                sums[term] = sums[term] @ into if ends[1] == side else sums[term]
            return sum(x.evidence() for x in problem.blocks(here.replace(statistics=tuple(sums))))

        others = here.live[side] & (jnp.arange(room) != first)
        gains = jnp.where(others, jax.vmap(joined)(jnp.arange(room)), -1e30)
        return jax.nn.log_softmax(-2 * jnp.log1p(gains.max() - gains))

    def launch(merged: Array, first: Array, second: Array, key: Array) -> Array:
        """The log-odds that each member of the union goes to the second half."""

        def step(odds: Array, key: Array) -> tuple[Array, Array]:
            moved = (merged == first) & (jax.random.logistic(key, (n,)) < odds)
            here, seen = at(jnp.where(moved, second, merged))
            blocks, scores = problem.blocks(here), jnp.log(here.counts[side] + prior.concentration)
            for (term, axis, _), projection in zip(contacts, seen, strict=True):
                own: Any = blocks[term]
                mean = own.family.closed_forms.estimate(own.sums, own.weight, "mean")
                scores += parts[term].scores(axis, projection, parts[term].distribution(mean))
            return (odds := scores[:, second] - scores[:, first]), odds

        keys = jax.random.split(key, 2 + _LAUNCH_STEPS)
        steps = lax.scan(step, jnp.full(n, jax.random.logistic(keys[0])), keys[2:])[1]
        return jax.random.choice(keys[1], steps)

    def attempt(labels: Array, key: Array) -> tuple[Array, None]:
        keys, here = jax.random.split(key, 5), at(labels)[0]
        live, (kind, swap, chance) = here.live[side], jax.random.uniform(keys[0], (3,))
        first, splits = jax.random.categorical(keys[1], jnp.log(live * 1.0)), kind < 0.5
        choices = partners(here, first)
        second = jnp.where(splits, live.argmin(), jax.random.categorical(keys[2], choices))
        merged = jnp.where(labels == second, first, labels)
        odds, inside = launch(merged, first, second, keys[3]), merged == first
        drawn = inside & ((jax.random.logistic(keys[4], (n,)) < odds) ^ (swap < 0.5))
        moved = jnp.where(splits, drawn, labels == second)
        proposal = jnp.where(splits & moved, second, merged)
        there, fewer = at(proposal)[0], live.sum() - ~splits

        # The log-probability of proposing the merge, less that of proposing the split.
        either = jnp.where(moved, odds, -odds) * jnp.array([[1], [-1]])
        halves = jax.nn.logsumexp((jax.nn.log_sigmoid(either) * inside).sum(1), b=0.5)
        back = jnp.where(splits, partners(there, first), choices)[second]
        back -= jnp.log1p(1 / fewer) + halves
        gain = (evidence(problem, there) - evidence(problem, here)).sum()
        possible = there.live[side].sum() == jnp.where(splits, fewer + 1, fewer)
        possible &= (fewer >= least) & ~(moved & ~free).any() & ~(splits & live.all())
        accepted = possible & (jnp.log(chance) < gain + jnp.where(splits, back, -back))
        return jnp.where(accepted, proposal, labels), None

    labels = lax.scan(attempt, state.memberships[side].argmax(1), jax.random.split(key, tries))[0]
    found = at(labels)[0]
    return problem.with_memberships(found, found.memberships)
