"""Starting partitions for EM, which read no label."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from lbmx.data.eigen import top_eigenpairs
from lbmx.selection.starting.kmeans import candidates, find_centres, nearness


def starting_labels(
    key: Array, X: Float[Array, "n d"], n_clusters: int, n_init: int
) -> Int[Array, "n_init n"]:
    """Partitions of centred rows, of three kinds in turn.

    K-means on the K - 1 leading principal components, which hold the means while noise fills many
    columns; k-means with twice the clusters, merged by Ward's rule, which finds small clusters;
    and plain k-means.
    """
    n, d = X.shape
    if d > n:
        values, vectors = top_eigenpairs(X @ X.T, n)
        components = vectors * jnp.sqrt(jnp.maximum(values, 0))
    else:
        components = X @ top_eigenpairs(X.T @ X, d)[1]
    leading = jnp.arange(min(n, d)) < n_clusters - 1

    def start(key: Array, kind: Array) -> Array:
        rows = components * (leading | (kind != 0))
        slots, keys = 2 * n_clusters, jax.random.split(key)
        live = jnp.arange(slots) < jnp.where(kind == 1, min(slots, n), n_clusters)
        first = jax.random.randint(keys[0], (1,), 0, n)
        draws = jax.random.uniform(keys[1], (slots - 1, 1, candidates(n_clusters), 1), X.dtype)
        distances = nearness(rows, find_centres(rows, first, draws, live))
        return _merge(rows, jnp.where(live[:, None], distances, jnp.inf).argmin(0), n_clusters)

    keys, kinds = jax.random.split(key, n_init), jnp.arange(n_init) % 3
    return jax.lax.map(lambda pair: start(*pair), (keys, kinds))


def _centres(X: Array, labels: Array, slots: int) -> tuple[Array, Array]:
    members = jax.nn.one_hot(labels, slots, dtype=X.dtype)
    sizes = members.sum(0)
    return members.T @ X / jnp.maximum(sizes, 1)[:, None], sizes


def _merge(X: Float[Array, "n d"], labels: Int[Array, " n"], n_clusters: int) -> Int[Array, " n"]:
    """Join the pair that adds least inertia, until `n_clusters` are left; number them from 0."""
    slots = 2 * n_clusters

    def join(_: Array, labels: Array) -> Array:
        centres, sizes = _centres(X, labels, slots)
        pairs = jnp.triu(jnp.outer(sizes, sizes), 1)
        distances = jnp.square(centres[:, None] - centres).sum(2)
        cost = distances * pairs / jnp.maximum(sizes[:, None] + sizes, 1)
        kept, lost = jnp.divmod(jnp.where(pairs > 0, cost, jnp.inf).argmin(), slots)
        return jnp.where((labels == lost) & ((sizes > 0).sum() > n_clusters), kept, labels)

    labels = jax.lax.fori_loop(0, n_clusters, join, labels)
    return (jnp.cumsum(_centres(X, labels, slots)[1] > 0) - 1)[labels]
