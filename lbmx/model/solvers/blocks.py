"""One part's parameters at given memberships: their objective and its derivatives."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from lbmx.data.arrays import einsum, libraries
from lbmx.families.family import Family, Params, in_pairs, per_block
from lbmx.families.sites import PAIRED
from lbmx.model.cells.chunks import Cells
from lbmx.model.cells.products import without_nan

_STRENGTHS = np.geomspace(1e-3, 1e3, 7)  # of a learnt prior, in blocks

Free = Float[Array, "K L P"]


class Expansion(NamedTuple):
    """Each block's objective to second order, in that block's unconstrained coordinates."""

    value: Float[Array, "K L"]
    gradient: Float[Array, "K L P"]
    curvature: Float[Array, "K L P P"]  # the Hessian's negative


def block_weights(rows: Any, columns: Any, symmetric: bool) -> tuple[Any, Any]:
    """From the live clusters: which blocks count, and the share of their cells that does.

    In an undirected graph block (l, k) repeats (k, l), and a diagonal block holds each pair twice.
    """
    xp, _ = libraries(rows)
    weight = (rows[:, None] & columns) * 1.0
    return (xp.triu(weight), 1 - xp.eye(len(rows)) / 2) if symmetric else (weight, 1.0)


def irrelevant_cluster(forms: Any, sums: Any, weight: Any) -> Any:
    """Mark the cluster of columns whose cells depend least on the rows' labels."""
    xp, _ = libraries(sums)
    pooled = sums.sum(1, keepdims=True)
    cells = xp.maximum(pooled[0, 0], 1e-10)
    law = forms.natural(forms.estimate(sums, weight, "mean"))
    divergence = (law * (sums - sums[0] * pooled / cells)).sum((0, 1)) / cells
    return xp.arange(len(cells)) == xp.where(weight[0] * cells > 1e-6, divergence, xp.inf).argmin()


def tie_blocks(cells: Cells, sums: Any, weight: Any) -> tuple[Any, Any, Any]:
    """Give the blocks of irrelevant columns their total, and a weight that counts it once.

    With the sums and the weights comes the mark of those columns' cluster, if the model has one.
    """
    if getattr(cells, "blocks", "") != "irrelevant":
        return sums, weight, None
    xp, tied = libraries(sums)[0], irrelevant_cluster(cells.family.closed_forms, sums, weight)
    shared = weight / xp.maximum(weight.sum(0), 1)
    return xp.where(tied, sums.sum(1, keepdims=True), sums), xp.where(tied, shared, weight), tied


def _by_coordinate(family: Family, attribute: str) -> np.ndarray:
    return np.repeat([getattr(s, attribute) for s in family.sites], [s.size for s in family.sites])


def _places(family: Family, size: int) -> np.ndarray:
    """(K, K, P): where each coordinate of a block's sites lies among the solvers'.

    The sites of the clusters tie all the blocks together. So the solvers see those of every
    cluster, one cluster after another, as shared coordinates that follow the other sites'.
    """
    paired = _by_coordinate(family, "paired")
    ends = np.concatenate([np.arange(2).repeat(s.size // 2) for s in family.sites if s.paired])
    within = np.where(ends, ends.cumsum(), (1 - ends).cumsum()) - 1
    places = np.tile((~paired).cumsum() - 1, (size, size, 1))
    clusters = in_pairs(np.arange(size))[..., ends]
    places[..., paired] = (~paired).sum() + clusters * len(ends) // 2 + within
    return places


@dataclass(frozen=True)
class Blocks:
    """`prior` is "none", "density", or "free" for the density of the unconstrained coordinates."""

    cells: Cells
    statistics: Any
    weight: Float[Array, "K L"]
    fold: Any
    symmetric: bool
    tied: Any = None  # marks the cluster of irrelevant columns

    @classmethod
    def given(cls, cells: Cells, statistics: Any, live: tuple[Any, Any], symmetric: bool) -> Self:
        weight, fold = block_weights(*live, symmetric)
        statistics, weight, tied = tie_blocks(cells, statistics, weight)
        return cls(cells, statistics, weight, fold, symmetric, tied)

    @property
    def family(self) -> Family:
        return self.cells.family

    @property
    def sums(self) -> Array:
        """The statistics of a closed form, with each pair of an undirected graph counted once."""
        return self.statistics * self.fold

    @property
    def evidence_terms(self) -> Array:
        return self.family.closed_forms.evidence_terms(self.sums) * self.weight  # type: ignore[union-attr]

    def evidence(self) -> Any:
        """The marginal log-likelihood of a conjugate family's cells, less their constant."""
        return self.family.closed_forms.evidence(self.evidence_terms.sum((1, 2)))  # type: ignore[union-attr]

    def prior_gain(self) -> float:
        """What a learnt prior adds to that, where the blocks are "pooled".

        The blocks inside a graph's groups have one prior, and those between them another. Each is
        the family's, after as many cells like those of its blocks as fits best.
        """
        forms: Any = self.family.closed_forms
        if self.cells.blocks != "pooled":
            return 0.0
        inside, fixed, total = np.eye(len(self.weight), dtype=bool), self.evidence_terms[0], 0.0
        for group in inside & (self.weight > 0), ~inside & (self.weight > 0):
            if group.sum() > 1:
                sums = self.sums[:, group].clip(0)
                prior = sums.mean(1)[:, None, None] * _STRENGTHS[:, None]
                gains = forms.evidence_terms(sums[:, None] + prior) - forms.evidence_terms(prior)
                price = np.log1p(sums[1].sum()) / 2 + np.log(len(_STRENGTHS))
                total += max(gains[0].sum(1).max() - price - fixed[group].sum(), 0)
        return total

    def mirror(self, tree: Any) -> Any:
        """Give blocks that are one the same value: that of the upper triangle, or the first row."""

        def copy(x: Array) -> Array:
            xp, own = libraries(x)[0], (..., *[None] * (x.ndim - 2))
            if self.tied is not None:
                return xp.where(self.tied[own], x[:1], x)
            return xp.where(np.triu(np.ones(x.shape[:2], bool))[own], x, x.swapaxes(0, 1))

        return jax.tree.map(copy, tree) if self.symmetric or self.tied is not None else tree

    def share(self, axes: tuple[int, ...]) -> Array:
        """Weights that count a value once, however many blocks along `axes` hold it."""
        return self.weight / jnp.maximum(self.weight.sum(axes, keepdims=True), 1)

    def pool(self, x: Array, axes: tuple[int, ...]) -> Array:
        """Give every block the total over the blocks along `axes`."""
        return self.mirror(jnp.broadcast_to(x.sum(axes, keepdims=True), x.shape))

    def spread(self, x: Array, axes: tuple[int, ...]) -> Array:
        """Give every block the value of the first block along `axes`: for noise."""
        first = x[tuple(slice(1) if axis in axes else slice(None) for axis in (0, 1))]
        return self.mirror(jnp.broadcast_to(first, x.shape))

    def coordinates(self, attribute: str) -> np.ndarray:
        """An attribute of the site to which each unconstrained coordinate belongs."""
        own = _by_coordinate(self.family, attribute)
        if not self.family.paired:
            return own
        places = _places(self.family, len(self.weight))
        found = np.empty(places.max() + 1, own.dtype)
        found[places] = own
        return np.where(found == PAIRED, "shared", found) if attribute == "scope" else found

    def own(self, free: Any) -> Any:
        """The coordinates of each block's own sites, after any leading axes."""
        if not self.family.paired:
            return free
        k, l = np.indices((*self.weight.shape, 1))[:2]
        return free[..., k, l, _places(self.family, len(self.weight))]

    def free(self, params: Params) -> Free:
        own = per_block(self.family.unconstrain, params)
        if not self.family.paired:
            return own
        places, paired = _places(self.family, len(own)), _by_coordinate(self.family, "paired")
        every = jnp.zeros(places.max() + 1).at[places].set(own)
        return (
            jnp.tile(every, (*own.shape[:2], 1)).at[..., : (~paired).sum()].set(own[..., ~paired])
        )

    def params(self, free: Free, params: Params) -> Params:
        """The sites at `free`, with the discrete ones as they are in `params`."""
        return per_block(self.family.constrain, self.own(free), params).params

    def log_likelihood(self, distribution: Any) -> Float[Array, "K L"]:
        return self.cells.log_likelihood(self.statistics, distribution) * self.weight * self.fold

    def log_prior(self, free: Free, params: Params, prior: str) -> Float[Array, "K L"]:
        return self._log_prior(self.own(free), params, prior)

    def _log_prior(self, free: Free, params: Params, prior: str) -> Float[Array, "K L"]:
        total = jnp.zeros_like(self.weight)
        if prior != "none":
            point = per_block(self.family.constrain, free, params)
            for site in self.family.sites:
                term = (
                    point.log_prior[site.name] + (prior == "free") * point.log_jacobian[site.name]
                )
                # A block on the diagonal holds its cluster's value twice.
                share = np.eye(len(total)) / 2 if site.paired else self.share(site.axes)
                total += jnp.where(self.weight > 0, share * term, 0)
        return total

    def value(self, free: Free, params: Params, prior: str) -> Float[Array, "K L"]:
        distribution = self.cells.distribution(self.params(free, params))
        return self.log_likelihood(distribution) + self.log_prior(free, params, prior)

    def expand(self, free: Free, params: Params, prior: str) -> Expansion:
        value, gradient, curvature = self._expand(self.own(free), params, prior)
        if self.family.paired:
            marks = jax.nn.one_hot(_places(self.family, len(free)), free.shape[2])
            gradient = einsum("klp,klpa->kla", gradient, marks)
            curvature = einsum("klpa,klpq,klqb->klab", marks, curvature, marks)
        return Expansion(value, gradient, curvature)

    def _expand(self, free: Free, params: Params, prior: str) -> Expansion:
        """Where a density is piecewise linear in a site, its squared score is the curvature."""

        # The sites' own derivatives are found once, and stand for the transform in every tile.
        def real(free: Free) -> Params:
            found = per_block(self.family.constrain, free, params).params
            return {site.name: found[site.name] for site in self.family.sites if site.size}

        point, slope, bend = _derivatives(real, free)

        def likelihood(table: Callable, reduce: Callable) -> Array:
            def along(point: Params, slope: Params) -> tuple[Array, Array]:
                return jax.jvp(lambda x: table(params | x), (point,), (slope,))

            def twice(slope: Params, other: Params, bend: Params) -> tuple:
                return jax.jvp(along, (point, slope), (other, bend))

            inner = jax.vmap(twice, (0, None, 0), ((None, 0), (None, 0)))
            (value, score), (_, second) = jax.vmap(inner, (None, 0, 0), (None, 0))(
                slope, slope, bend
            )
            tables = value[None], score, score**2, second.reshape(-1, *value.shape)
            return jnp.concatenate([jax.vmap(reduce)(table) for table in tables])

        sums, size = self.cells.accumulate(self.statistics, likelihood), free.shape[2]
        sums = jnp.moveaxis(sums * (self.weight * self.fold), 0, -1)
        value, gradient, squares, second = jnp.split(sums, [1, 1 + size, 1 + 2 * size], -1)
        expansion = Expansion(value[..., 0], gradient, -second.reshape(*free.shape, size))
        flat = jnp.diagonal(expansion.curvature, 0, -2, -1) == 0
        filled = expansion.curvature + (flat * squares)[..., None] * np.eye(free.shape[2])
        expansion = expansion._replace(curvature=filled)
        if prior == "none":
            return expansion
        extra = _expand(lambda x: self._log_prior(x, params, prior), free)
        return jax.tree.map(jnp.add, expansion, without_nan(extra))

    def choices(self, site: Any, free: Free, params: Params, prior: str) -> Float[Array, "V K L"]:
        """The objective at each value of a discrete site, over the blocks that share it."""

        def value(choice: Array) -> Array:
            trial = params | {site.name: jnp.broadcast_to(choice, params[site.name].shape)}
            return self.pool(self.value(free, trial, prior), site.axes)

        return jax.lax.map(value, jnp.asarray(site.choices, params[site.name].dtype))


def _derivatives(function: Callable, free: Free) -> tuple[Any, Any, Any]:
    """A value, then its derivatives on one and on two leading axes of length P.

    Blocks do not interact, so P forward passes give the derivatives of them all.
    """
    basis = jnp.broadcast_to(jnp.eye(free.shape[2])[:, None, None], (free.shape[2], *free.shape))

    def derivative(function: Callable) -> Callable:
        return lambda x: jax.vmap(lambda v: jax.jvp(function, (x,), (v,)), out_axes=(None, 0))(
            basis
        )

    (value, first), (_, second) = derivative(derivative(function))(free)
    return value, first, second


def _expand(function: Callable, free: Free) -> Expansion:
    value, first, second = _derivatives(function, free)
    return Expansion(value, jnp.moveaxis(first, 0, -1), -jnp.moveaxis(second, (0, 1), (2, 3)))
