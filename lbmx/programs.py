"""The LBM and the SBM as whole NumPyro programs, on which `Predictive` and `log_density` work."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

from lbmx.families.family import Family, Params, in_pairs
from lbmx.model.column_sets import check_structure

__all__ = ["lbm", "sbm"]


class _Grid(dist.Distribution):
    """Independent draws from `law(i, j)` over a grid, of which only the `kept` ones count.

    A symmetric grid copies its upper triangle. Axes in `dropped` have length 1, and are left out.
    """

    def __init__(
        self,
        distribution: Callable,
        kept: Any,
        symmetric: bool,
        dropped: tuple[int, ...] = (),
        hollow: bool = False,
    ) -> None:
        self.distribution, self.kept, self.symmetric, self.dropped, self.hollow = (
            distribution,
            kept,
            symmetric,
            dropped,
            hollow,
        )
        self.first = distribution(0, 0)
        batch_shape = tuple(size for axis, size in enumerate(kept.shape) if axis not in dropped)
        super().__init__(batch_shape, self.first.shape(), validate_args=False)

    @property
    def support(self) -> Any:
        return dist.constraints.independent(self.first.support, len(self.first.batch_shape))

    def _over(self, function: Callable, argument: Array) -> Array:
        rows, columns = np.indices(self.kept.shape)
        return jax.vmap(jax.vmap(lambda i, j, x: function(self.distribution(i, j), x)))(
            rows, columns, argument
        )

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        if sample_shape:
            keys = jax.random.split(key, sample_shape[0])
            return jax.vmap(lambda key: self.sample(key, sample_shape[1:]))(keys)
        values = self._over(
            lambda distribution, key: distribution.sample(key),
            jax.random.split(key, self.kept.shape),
        )
        i, j = np.indices(self.kept.shape).reshape(2, *self.kept.shape, *(1,) * self.event_dim)
        if self.symmetric:
            values = jnp.where(i <= j, values, values.swapaxes(0, 1))
        return jnp.where(self.hollow & (i == j), 0, values).reshape(self.shape())

    def log_prob(self, value: Array) -> Array:
        if jnp.ndim(value) > len(self.shape()):
            return jax.vmap(self.log_prob)(value)
        value = jnp.reshape(value, self.kept.shape + self.event_shape)
        gaps = jnp.isnan(value)
        value = jnp.where(
            gaps, self.first.support.feasible_like(jnp.zeros(self.event_shape)), value
        )
        value = value.astype(int) if self.first.support.is_discrete else value
        counted = self.kept & ~gaps.reshape(*self.kept.shape, -1).any(2)
        terms = self._over(lambda distribution, x: distribution.log_prob(x).sum(), value)
        return jnp.where(counted, terms, 0).reshape(self.batch_shape)


def parameters(family: Family, rows: int, columns: int, symmetric: bool) -> Params:
    """Sample each site once for each value that its scope gives it. Return a value per block."""
    found: Params = {}
    for site in family.sites:
        shape = tuple(1 if axis in site.axes else size for axis, size in enumerate((rows, columns)))

        def prior(k: Any, l: Any, name: str = site.name, before: Params = found) -> Any:
            return family.prior(name, {key: x[k, l] for key, x in before.items()}, jnp.equal(k, l))

        if site.paired:
            one = getattr(both := prior(0, 0), "base_dist", both).expand(both.batch_shape[1:])
            values = numpyro.sample(site.name, one.expand((rows, *one.batch_shape)).to_event())
            found = found | {site.name: in_pairs(values)}
            continue
        kept = np.triu(np.ones(shape, bool)) if symmetric else np.ones(shape, bool)
        value = numpyro.sample(site.name, _Grid(prior, kept, symmetric, site.axes))
        found = found | {
            site.name: jnp.broadcast_to(
                jnp.reshape(value, shape + site.shape), (rows, columns, *site.shape)
            )
        }
    return found


def _labels(
    prefix: str, plate: str, n: int, size: int, concentration: float, proportions: str
) -> Array:
    weights = jnp.full(size, 1 / size)
    if proportions != "equal":
        weights = numpyro.sample(prefix + "weights", dist.Dirichlet(jnp.full(size, concentration)))
    with numpyro.plate(plate, n):
        return jnp.asarray(numpyro.sample(prefix + "labels", dist.Categorical(weights)))


def _cells(
    family: Family,
    labels: tuple[Array, Array],
    sizes: tuple[int, int],
    kept: np.ndarray,
    symmetric: bool,
    hollow: bool,
    data: Any,
    covariates: Mapping[str, Any] | None,
) -> Array:
    given = {name: jnp.asarray(x) for name, x in (covariates or {}).items()}
    family = family.bind(given)  # type: ignore[arg-type]
    if absent := set(family.held) - set(given):
        raise ValueError(f"Give the effects {sorted(absent)} as covariates, (n, 1) or (1, d).")
    check_structure(family, hollow)
    params = parameters(family, *sizes, symmetric)

    def distribution(i: Array, j: Array) -> Any:
        k, l = labels[0][i], labels[1][j]
        inputs = {name: x[i % x.shape[0], j % x.shape[1]] for name, x in given.items()}
        return family.cell({name: x[k, l] for name, x in params.items()}, diagonal=k == l, **inputs)

    with (
        numpyro.plate("cell_rows", len(kept), dim=-2),
        numpyro.plate("cell_columns", kept.shape[1], dim=-1),
    ):
        return numpyro.sample(
            "cells", _Grid(distribution, kept, symmetric, hollow=hollow), obs=data
        )


def lbm(
    shape: tuple[int, int],
    n_clusters: tuple[int, int],
    family: Family,
    data: Any = None,
    *,
    covariates: Mapping[str, Any] | None = None,
    concentration: float = 4.0,
    proportions: str = "free",
) -> Array:
    """The latent block model as a NumPyro program.

    Its sites are `row_weights`, `row_labels`, the same for columns, the family's own, and `cells`.

    Parameters
    ----------
    shape : (n, d)
        The numbers of rows and of columns.
    n_clusters : (K, L)
        The numbers of row and column clusters.
    family : Family
        The distribution of a block's cells, with its priors.
    data : array, optional
        The observed cells, as a dense array with NaN for missing ones. Without it they are drawn.
    covariates : dict, optional
        The family's arguments. An (n, d) `exposure` may be among them.
    concentration : float
        That of the Dirichlet prior on the proportions.
    proportions : "free" or "equal"
        Whether the clusters' proportions are drawn from that prior, or fixed and equal.

    Returns
    -------
    array
        The cells.

    Examples
    --------
    >>> import jax, lbmx
    >>> from numpyro.infer import Predictive
    >>> prior = Predictive(lbm, num_samples=3)
    >>> draws = prior(jax.random.key(0), (5, 4), (2, 2), lbmx.families.poisson())
    >>> draws["cells"].shape, draws["rate"].shape
    ((3, 5, 4), (3, 2, 2))
    """
    rows = _labels("row_", "rows", shape[0], n_clusters[0], concentration, proportions)
    columns = _labels("column_", "columns", shape[1], n_clusters[1], concentration, proportions)
    return _cells(
        family, (rows, columns), n_clusters, np.ones(shape, bool), False, False, data, covariates
    )


def sbm(
    n_nodes: int,
    n_clusters: int,
    family: Family,
    data: Any = None,
    *,
    directed: bool = False,
    covariates: Mapping[str, Any] | None = None,
    concentration: float = 4.0,
    proportions: str = "free",
) -> Array:
    """The stochastic block model as a NumPyro program.

    Its sites are `weights`, `labels`, the family's own, and `cells`. The diagonal is drawn as 0 and
    never scored. In an undirected graph, a pair or a block is scored once.

    Parameters
    ----------
    n_nodes : int
        The number of nodes.
    n_clusters : int
        The number of clusters.
    family : Family
        The distribution of a block's cells, with its priors.
    data : array, optional
        The observed cells, as a dense array with NaN for missing ones. Without it they are drawn.
    directed : bool
        Whether the graph is directed.
    covariates : dict, optional
        The family's arguments. An (n, d) `exposure` may be among them.
    concentration : float
        That of the Dirichlet prior on the proportions.
    proportions : "free" or "equal"
        Whether the clusters' proportions are drawn from that prior, or fixed and equal.

    Returns
    -------
    array
        The cells.

    Examples
    --------
    >>> import jax, lbmx, numpyro
    >>> def draw(key):
    ...     return numpyro.handlers.seed(sbm, key)(5, 2, lbmx.families.bernoulli())
    >>> jax.eval_shape(draw, jax.random.key(0)).shape
    (5, 5)
    """
    labels = _labels("", "nodes", n_nodes, n_clusters, concentration, proportions)
    kept = (
        ~np.eye(n_nodes, dtype=bool) if directed else np.triu(np.ones((n_nodes, n_nodes), bool), 1)
    )
    return _cells(
        family,
        (labels, labels),
        (n_clusters, n_clusters),
        kept,
        not directed,
        True,
        data,
        covariates,
    )
