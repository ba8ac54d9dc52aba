"""The M step of a family with no closed forms: Newton's method in unconstrained space."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from lbmx.data.arrays import einsum
from lbmx.families.family import Params
from lbmx.model.solvers.blocks import Blocks, Expansion, Free

_RIDGE = 1e-3  # on constrained sites: ends the drift towards a boundary, such as a rate of 0
_LONGEST_STEP = 3.0  # on constrained sites, whose coordinates are logarithms
_ENOUGH = 1e-3  # nats
_MOST_TRIES = 7  # shorter ones, of one step
_PROBES = 12
_SCATTERS = np.array([0.1, 0.3, 0.3, 1])  # of the clusters' coordinates, at each start


def definite(curvature: Array, constrained: np.ndarray | Array) -> Array:
    """Turn negative curvature positive, and lift what is nearly flat, in scale-free coordinates."""
    # A coordinate with no effect here, such as a slope that is switched off, must stay apart.
    apart = (jnp.diagonal(curvature, 0, -2, -1) == 0)[..., None] & ~np.eye(
        len(constrained), dtype=bool
    )
    curvature = curvature + jnp.diag(jnp.where(constrained, _RIDGE, 1e-20))
    scale = jnp.sqrt(jnp.abs(jnp.diagonal(curvature, 0, -2, -1)) + 1e-20)
    scale = scale[..., None] * scale[..., None, :]
    if curvature.shape[-1] == 1:
        return scale
    values, vectors = jnp.linalg.eigh(curvature / scale)
    values = jnp.maximum(jnp.abs(values), 1e-4)
    positive = einsum("...pi,...i,...qi->...pq", vectors, values, vectors) * scale
    return jnp.where(apart | apart.mT, 0, positive)


def solve(matrix: Array, right: Array) -> Array:
    return right / matrix if matrix.shape[-1] == 1 else jnp.linalg.solve(matrix, right)


def positions(scopes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """For each block and coordinate, its place in the vector of distinct parameters."""
    rows, columns = np.indices(shape)
    places = {
        "block": rows * shape[1] + columns,
        "row_cluster": rows,
        "column_cluster": columns,
        "shared": 0 * rows,
    }
    offsets = np.cumsum([0, *(places[scope].max() + 1 for scope in scopes)])
    return np.stack([places[scope] + offsets[i] for i, scope in enumerate(scopes)], -1)


def direction(blocks: Blocks, gradient: Array, curvature: Array) -> Free:
    """The Newton step, cut short where it is long.

    Sites of block scope are eliminated first, which leaves one small system for the others.
    """
    constrained, scopes = map(blocks.coordinates, ("constrained", "scope"))
    curvature = definite(curvature, constrained)
    own, rest = np.flatnonzero(scopes == "block"), np.flatnonzero(scopes != "block")
    step = jnp.zeros_like(gradient)
    cross = curvature[:, :, own][..., rest]
    right = jnp.concatenate([gradient[..., own, None], cross], -1)
    solved = solve(curvature[:, :, own][..., own], right) if len(own) else right
    if len(rest):
        place = positions(scopes[rest], gradient.shape[:2])
        reduced = jnp.concatenate([gradient[..., rest, None], curvature[:, :, rest][..., rest]], -1)
        reduced = (reduced - einsum("klbr,klbj->klrj", cross, solved)) * blocks.weight[
            ..., None, None
        ]
        system = (
            (1e-20 * jnp.eye(place.max() + 1))
            .at[place[..., None], place[..., None, :]]
            .add(reduced[..., 1:])
        )
        total = jnp.zeros(len(system)).at[place].add(reduced[..., 0])
        step = step.at[..., rest].set(solve(system, total[:, None])[place, 0])
    own_step = solved[..., 0] - einsum("klbr,klr->klb", solved[..., 1:], step[..., rest])
    step = jnp.nan_to_num(step.at[..., own].set(own_step), posinf=0, neginf=0)
    excess = (jnp.abs(step) * constrained).max(-1, keepdims=True) / _LONGEST_STEP
    if len(rest):
        excess = (excess * blocks.weight[..., None]).max()
    return blocks.mirror(step / jnp.maximum(excess, 1))


def best_choices(blocks: Blocks, free: Free, params: Params, prior: str) -> Params:
    for site in blocks.family.sites:
        if site.choices is not None:
            best = blocks.choices(site, free, params, prior).argmax(0)
            params = params | {site.name: jnp.asarray(site.choices, params[site.name].dtype)[best]}
    return params


class _Climb(NamedTuple):
    free: Free
    here: Expansion  # at `free`
    step: Free  # to be tried next
    tries: Array  # of this step, so far
    done: Array
    going: Array
    gained: Array


def _climb(
    blocks: Blocks, free: Free, params: Params, prior: str, steps: int
) -> tuple[Free, Array]:
    """The end of at most `steps` Newton steps, and their gain to first order.

    Each group of linked blocks cuts its step until it loses nothing. A trial is judged by its
    expansion, which also gives the next step: one pass over the cells is compiled, and not two.
    """
    linked = tuple({axis for site in blocks.family.sites for axis in site.axes})

    def attempt(old: _Climb) -> _Climb:
        trial = old.free + old.step
        there, first = blocks.expand(trial, params, prior), old.done < 0
        slack = 4 * jnp.finfo(free.dtype).eps * jnp.abs(old.here.value)
        good = first | (blocks.pool(there.value - old.here.value + slack, linked) >= 0)
        promise = blocks.pool((old.step * old.here.gradient).sum(-1), linked)
        again = ~good & (promise > _ENOUGH) & (old.tries < _MOST_TRIES)
        new, here = jax.tree.map(
            lambda a, b: jnp.where(good.reshape(good.shape + (1,) * (a.ndim - 2)), a, b),
            (trial, there),
            (old.free, old.here),
        )
        # While some groups try a shorter step, the others wait.
        retry, onward = again.any(), direction(blocks, here.gradient, here.curvature)
        step = jnp.where(retry, again[..., None] * old.step / 3, onward)
        done = old.done + ~retry
        gain = (step * here.gradient * blocks.weight[..., None]).sum()
        going = retry | first | ((gain > _ENOUGH) & (done < steps) & (old.tries < _MOST_TRIES))
        gained = old.gained + ((new - old.free) * old.here.gradient).sum()
        return _Climb(new, here, step, retry * (old.tries + 1), done, going, gained)

    zero, curvature = jnp.zeros((), int), jnp.zeros((*free.shape, free.shape[2]))
    nowhere = Expansion(jnp.zeros(free.shape[:2]), jnp.zeros_like(free), curvature)
    start = _Climb(
        free, nowhere, jnp.zeros_like(free), zero, zero - 1, jnp.array(True), jnp.zeros(())
    )
    end = lax.while_loop(lambda climb: climb.going, attempt, start)
    return end.free, end.gained


def maximise(blocks: Blocks, params: Params, prior: str, steps: int, choose: bool = True) -> Params:
    """At most `steps` Newton steps; any discrete sites take their best values before each."""
    free = blocks.free(params)
    discrete = choose and any(site.choices is not None for site in blocks.family.sites)

    def climb(free: Free, params: Params, steps: int) -> tuple[Free, Array]:
        return _climb(blocks, free, params, prior, steps) if free.size else (free, jnp.zeros(()))

    def improve(carry: tuple[Free, Params, Array, int]) -> tuple[Free, Params, Array, int]:
        free, params, _, done = carry
        params = best_choices(blocks, free, params, prior)
        free, gain = climb(free, params, 1)
        return free, params, gain, done + 1

    if not discrete:
        return blocks.params(climb(free, params, steps)[0], params)
    start = free, params, jnp.full((), jnp.inf, float), 0
    free, params, *_ = lax.while_loop(lambda c: (c[2] > _ENOUGH) & (c[3] < steps), improve, start)
    return blocks.params(free, params)


def central(blocks: Blocks, steps: int) -> Params:
    """Where the search begins.

    A switch that is off hides its slope, and a slope of 0 leaves its switch indifferent. So real
    sites are first fitted with the discrete ones held at each end of their range.
    """
    family = blocks.family
    rows, columns = blocks.weight.shape
    params = jax.vmap(jax.vmap(family.central))(jnp.eye(rows, columns, dtype=bool))
    if set(blocks.coordinates("scope")) - {"block", "shared"} or family.paired:
        params = _scattered(blocks, params, steps)
    discrete = [site for site in family.sites if site.choices is not None]
    if not discrete or blocks.coordinates("constrained").all():
        return params

    def held(end: Array) -> Params:
        ends = {
            site.name: jnp.full_like(params[site.name], jnp.asarray(site.choices)[end])
            for site in discrete
        }
        return params | ends

    return _best_climb(blocks, held, jnp.array([0, -1]), steps)


def probed(blocks: Blocks, params: Params, steps: int) -> Params:
    """Climb; then climb again, from any point around the start at which a block is better still.

    A declared density may have a saddle or a lesser peak near the centre of its prior.
    """
    centre, own = blocks.free(params), blocks.coordinates("scope") == "block"
    noise = np.random.default_rng(0).standard_normal((_PROBES, len(own)))
    shifts = jnp.asarray(noise * np.linspace(0.5, 2, _PROBES)[:, None])

    def climb(done: Array, params: Params) -> Params:
        params = maximise(blocks, params, "none", steps)
        top = blocks.free(params)

        def probe(number: Array, best: tuple[Free, Array]) -> tuple[Free, Array]:
            point = jnp.where(own & (number > 0), centre + shifts[number], top)
            value = blocks.mirror(blocks.value(point, params, "none"))
            return jnp.where((value > best[1])[..., None], point, best[0]), jnp.fmax(value, best[1])

        lowest = jnp.full(top.shape[:2], -jnp.inf, top.dtype)
        return blocks.params(
            lax.fori_loop(0, _PROBES * (1 - done), probe, (top, lowest))[0], params
        )

    return lax.fori_loop(0, 2, climb, params)


def _scattered(blocks: Blocks, params: Params, steps: int) -> Params:
    """The best of several climbs, in which the clusters' sites begin apart from each other."""
    free, scopes = blocks.free(params), blocks.coordinates("scope")
    place = positions(scopes, free.shape[:2])
    noise = np.random.default_rng(0).standard_normal((len(_SCATTERS), place.max() + 1))
    own = blocks.coordinates("paired") | ~np.isin(scopes, ["block", "shared"])
    shifts = jnp.asarray((noise * _SCATTERS[:, None])[:, place] * own)
    return _best_climb(blocks, lambda x: blocks.params(free + x, params), shifts, steps)


def _best_climb(blocks: Blocks, start: Callable, options: Array, steps: int) -> Params:
    """The highest end among the climbs from each `start(option)`, with discrete sites held."""

    def climb(option: Array) -> tuple[Params, Array]:
        found = maximise(blocks, start(option), "none", steps, choose=False)
        return found, blocks.value(blocks.free(found), found, "none").sum()

    found, values = lax.map(climb, options)
    return jax.tree.map(lambda x: x[jnp.nan_to_num(values, nan=-jnp.inf).argmax()], found)
