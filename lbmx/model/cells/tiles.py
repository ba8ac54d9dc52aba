"""Loops over the cells in tiles of one shape, whose number follows the memberships."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap


def negligible(shares: Array) -> Any:
    """The membership below which rounding would lose it."""
    return jnp.finfo(shares.dtype).eps / 8


@custom_vmap
def most_of(count: Array) -> Array:
    """Under `vmap`, the largest of the batch: one loop then serves all its members."""
    return count


most_of.def_vmap(lambda size, batched, count: (most_of(count.max()), False))


def tile_count(entries: Array, length: int) -> Array:
    return lax.div(entries + (length - 1), jnp.asarray(length, entries.dtype))


def even_height(n: int, most: int) -> int:
    """The height of the fewest equal windows that cover n items."""
    return -(-n // -(-n // max(1, most)))


def tile_length(expected: int, most: int) -> int:
    """Of a tile: a few of them hold a little more than `expected` entries, with little to spare."""
    pieces = max(-(-expected // max(most, 1)), min(4, -(-expected // 32)))
    return max(1, min(most, -(-expected * 17 // (16 * pieces))))


def tiles_of(shares: Array, group: int, length: int, skip: bool) -> tuple[Any, Callable]:
    """The members of each cluster in groups, and the groups in tiles of `length`.

    Returns the number of tiles, and a function from a tile's number to its groups' clusters,
    members and their shares. With `skip`, shares that rounding would lose are left out.
    """
    n, shares = len(shares), jnp.pad(shares.T, ((0, 0), (0, -len(shares) % group)))
    least = negligible(shares) if skip else -1
    members = jnp.broadcast_to(jnp.arange(shares.shape[1]), shares.shape)
    if group > 1:
        _, members, shares = lax.sort((jnp.abs(shares) <= least, members, shares), num_keys=1)
    per_cluster = shares.shape[1] // group
    members, shares = jnp.minimum(members, n - 1).reshape(-1, group), shares.reshape(-1, group)
    idle = jnp.abs(shares[:, 0]) <= least
    order = jnp.argsort(idle, stable=True)

    def tile(number: Array) -> tuple[Array, Array, Array]:
        places = number * length + jnp.arange(length)
        at = take(order, places)
        return (
            lax.div(at, jnp.asarray(per_cluster, at.dtype)),
            take(members, at),
            take(shares, at) * (places < len(order))[:, None],
        )

    return tile_count(most_of((~idle).sum()), length) if skip else -(-len(order) // length), tile


def take(array: Array, places: Array, axis: int = 0) -> Array:
    return jnp.take(array, places, axis, mode="clip")


def add_up(carry: tuple[Any, Any], found: Any) -> tuple[Any, Any]:
    """Kahan's compensated sum, as (total, error): many float32 additions would blur the total."""
    total, lost = carry
    found = jax.tree.map(jnp.subtract, found, lost)
    new = jax.tree.map(jnp.add, total, found)
    return new, jax.tree.map(lambda a, b, c: (a - b) - c, new, total, found)
