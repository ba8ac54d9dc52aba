"""Starting partitions for EM, which read no label."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

_LLOYD_STEPS = 20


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
        values, vectors = jnp.linalg.eigh(X @ X.T)
        components = vectors * jnp.sqrt(jnp.maximum(values, 0))
    else:
        components = X @ jnp.linalg.eigh(X.T @ X)[1]
    leading = jnp.arange(min(n, d), 0, -1) < n_clusters

    def start(key: Array, kind: Array) -> Array:
        rows = components * (leading | (kind != 0))
        count = jnp.where(kind == 1, min(2 * n_clusters, n), n_clusters)
        return _merge(rows, _kmeans(key, rows, count, 2 * n_clusters), n_clusters)

    keys, kinds = jax.random.split(key, n_init), jnp.arange(n_init) % 3
    return jax.lax.map(lambda pair: start(*pair), (keys, kinds))


def _distances(X: Float[Array, "n d"], centres: Float[Array, "m d"]) -> Float[Array, "n m"]:
    squares = jnp.square(X).sum(1)[:, None] + jnp.square(centres).sum(1)
    return jnp.maximum(squares - 2 * X @ centres.T, 0)


def _centres(X: Array, labels: Array, slots: int) -> tuple[Array, Array]:
    members = jax.nn.one_hot(labels, slots, dtype=X.dtype)
    sizes = members.sum(0)
    return members.T @ X / jnp.maximum(sizes, 1)[:, None], sizes


def _kmeans(key: Array, X: Float[Array, "n d"], count: Array, slots: int) -> Int[Array, " n"]:
    """Greedy k-means++, then Lloyd's steps, with the first `count` of `slots` centres."""

    def seed(nearest: Array, key: Array) -> tuple[Array, Array]:
        odds = jnp.where(jnp.isinf(nearest), 1, nearest + jnp.finfo(X.dtype).tiny)
        tried = X[jax.random.choice(key, len(X), (3,), p=odds)]
        after = jnp.minimum(nearest[:, None], _distances(X, tried))
        # The first centre is left to chance, or every start would begin in the middle.
        best = jnp.where(jnp.isinf(nearest[0]), 0, after.sum(0).argmin())
        return after[:, best], tried[best]

    def assign(centres: Array, live: Array) -> Array:
        return jnp.where(live, _distances(X, centres), jnp.inf).argmin(1)

    def lloyd(_: Array, labels: Array) -> Array:
        centres, sizes = _centres(X, labels, slots)
        return assign(centres, sizes > 0)

    _, centres = jax.lax.scan(
        seed, jnp.full(len(X), jnp.inf, X.dtype), jax.random.split(key, slots)
    )
    return jax.lax.fori_loop(0, _LLOYD_STEPS, lloyd, assign(centres, jnp.arange(slots) < count))


def _merge(X: Float[Array, "n d"], labels: Int[Array, " n"], n_clusters: int) -> Int[Array, " n"]:
    """Join the pair that adds least inertia, until `n_clusters` are left; number them from 0."""
    slots = 2 * n_clusters

    def join(_: Array, labels: Array) -> Array:
        centres, sizes = _centres(X, labels, slots)
        pairs = jnp.triu(jnp.outer(sizes, sizes), 1)
        cost = _distances(centres, centres) * pairs / jnp.maximum(sizes[:, None] + sizes, 1)
        kept, lost = jnp.divmod(jnp.where(pairs > 0, cost, jnp.inf).argmin(), slots)
        return jnp.where((labels == lost) & ((sizes > 0).sum() > n_clusters), kept, labels)

    labels = jax.lax.fori_loop(0, n_clusters, join, labels)
    return (jnp.cumsum(_centres(X, labels, slots)[1] > 0) - 1)[labels]
