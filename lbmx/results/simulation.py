"""Data drawn from a block model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpyro import handlers

from lbmx import programs
from lbmx.arguments import as_generator, at_least, by_side
from lbmx.data.arrays import host_precision
from lbmx.data.compiling import jit
from lbmx.data.intake import as_covariates
from lbmx.data.named import NamedMatrix
from lbmx.families import as_family, cellwise
from lbmx.families._categorical import Bernoulli
from lbmx.families._hurdle import Hurdle
from lbmx.families._poisson import Poisson
from lbmx.families.family import Family, Params, per_block
from lbmx.families.scatter import scatter
from lbmx.families.sites import using_numpyro
from lbmx.model.column_sets import (
    check_structure,
    check_undirected,
    column_sets,
    levels_of,
    own_covariates,
)
from lbmx.results.parameters import reported
from lbmx.results.result import FitResult

_MOST_DRAWN = 2**30  # cells drawn one by one


@dataclass(frozen=True)
class Simulation:
    """Drawn data with its truth. In a mixed table, all that concerns columns is keyed by set.

    Attributes
    ----------
    data : ndarray, CSR array or DataFrame
    row_labels, column_labels : ndarray
        A graph's are the same, and so is `labels`.
    params : dict
        Shaped as an estimator's `params_`.
    row_weights, column_weights : ndarray
    """

    data: Any
    row_labels: np.ndarray
    column_labels: Any
    params: Any
    row_weights: np.ndarray
    column_weights: Any

    @property
    def labels(self) -> np.ndarray:
        return self.row_labels


@dataclass(frozen=True)
class _Blocks:
    """All that one set of columns is drawn from."""

    family: Family
    params: Params  # one value per block
    labels: tuple[np.ndarray, np.ndarray]
    sizes: tuple[np.ndarray, np.ndarray]
    covariates: Mapping[str, np.ndarray]
    graph: bool
    symmetric: bool

    def at(self, rng: np.random.Generator, count: int, place: Any) -> np.ndarray:
        """Draw `count` cells, whose rows and columns `place(numbers)` gives."""
        if count > _MOST_DRAWN:
            raise ValueError(
                f"{count:,} cells are too many to draw one by one; the limit is {_MOST_DRAWN:,}."
            )

        def take(at: np.ndarray) -> dict:
            i, j = place(at)
            seeds = rng.integers(2**32, size=(len(at), 2), dtype=np.uint32)
            inputs = cellwise.inputs_at(i, j, self.sizes, self.covariates)
            row, column = self.labels[0][i], self.labels[1][j]
            return {"row": row, "column": column, "inputs": inputs, "seed": seeds}

        width = 4 * int(np.prod(self.family.cell_shape)) ** 2
        values = cellwise.over_cells(cellwise.draw, self.family, self.params, count, take, width)
        levels = levels_of(self.family)
        if not levels:
            return values.astype(float, copy=False)
        dtype = object if any(isinstance(x, str) for x in levels) else float
        return np.array(levels, dtype)[values.astype(int)]

    def _some(self, rng: np.random.Generator, groups: Any, chances: np.ndarray) -> sp.csr_array:
        """Draw only the cells that are picked, with a chance for each pair of groups."""
        picked = scatter(rng, groups, chances, None, self.graph, self.symmetric)
        i, j = (sp.triu(picked) if self.symmetric else picked.tocoo()).coords
        values = self.at(rng, len(i), lambda at: (i[at], j[at]))
        if self.symmetric:
            i, j, values = np.r_[i, j], np.r_[j, i], np.r_[values, values]
        return sp.csr_array((values, (i, j)), picked.shape)

    def draw(self, rng: np.random.Generator, missing: float, sparse: bool | None) -> Any:
        n, d = map(len, self.labels)
        declaration, (table, *_) = self.family.declaration, self.params.values()
        if sparse and missing:
            nobody = tuple(np.zeros(size, int) for size in (n, d))
            return self._some(rng, nobody, np.array([[1 - missing]]))
        if isinstance(declaration, Hurdle) and (
            n * d > 10**6 and not missing if sparse is None else sparse
        ):
            chances = self.params["probability"]
            linked = replace(self, params=self.params | {"probability": np.ones_like(chances)})
            return linked._some(rng, self.labels, chances)
        if isinstance(declaration, Bernoulli | Poisson) and not self.covariates:
            sizes = self.sizes if isinstance(declaration, Poisson) else None
            masses = [
                np.bincount(*each)
                for each in zip(self.labels, sizes or (None, None), table.shape, strict=True)
            ]
            density = masses[0] @ table @ masses[1] / (n * d)
            if sparse is None:
                sparse = n * d > 10**6 and density < 0.1 and not missing
            if sparse and density < 1:
                drawn = scatter(rng, self.labels, table, sizes, self.graph, self.symmetric)
                # A law that differs from its Poisson family is that of links.
                return drawn if type(self.family) is Family else drawn.sign()
        values = self.at(rng, n * d, lambda at: np.divmod(at, d))
        values = values.reshape(n, d, *self.family.cell_shape)
        if missing:
            values[rng.random((n, d)) < missing] = np.nan
        if self.symmetric:
            lower = np.tri(n, dtype=bool)
            values[lower] = values.swapaxes(0, 1)[lower]
        if self.graph:
            values[range(n), range(n)] = np.nan if levels_of(self.family) else 0
        return sp.csr_array(values) if sparse else values


def _join(blocks: list[Any], columns: Sequence[Any]) -> Any:
    """The sets' cells in one table."""
    if columns[0] is None:
        return pd.DataFrame(blocks[0]) if blocks[0].dtype == object else blocks[0]
    order = np.argsort(np.concatenate(columns))
    if all(map(sp.issparse, blocks)):
        return sp.hstack(blocks, "csr")[:, order]
    joined = np.hstack([x.toarray() if sp.issparse(x) else x for x in blocks])[:, order]
    return pd.DataFrame(joined).infer_objects() if joined.dtype == object else joined


def _weights(given: Any, size: int, name: str) -> np.ndarray:
    weights = np.ones(size) if given is None else np.asarray(given, float)
    if weights.shape != (size,) or not (
        np.isfinite(weights).all() and weights.min() >= 0 < weights.sum()
    ):
        raise ValueError(f"`{name}` must be {size} numbers that are not negative; got {given!r}.")
    return weights


def _true_params(
    family: Family, given: Any, sizes: tuple[int, int], symmetric: bool, rng: np.random.Generator
) -> Params:
    with host_precision():
        if given is None:
            with using_numpyro(validate=False), handlers.seed(rng_seed=int(rng.integers(2**31))):
                drawn = programs.parameters(family, *sizes, symmetric)
            return jax.device_get(drawn)
        whole = {site.name for site in family.sites if site.choices is not None}
        params = family.by_block(
            {k: np.asarray(x, int if k in whole else float) for k, x in given.items()}, *sizes
        )
        for name, x in params.items():

            def allowed(block: Params, diagonal: Any, name: str = name) -> Any:
                support, value = family.prior(name, block, diagonal).support, block[name]
                ends = (getattr(support, end, np.nan) for end in ("lower_bound", "upper_bound"))
                return support.check(value).all() | (sum((value == end).any() for end in ends) > 0)

            if not (fine := np.asarray(jit(0)(per_block)(allowed, params))).all():
                raise ValueError(f"The parameter {name!r} cannot be {x[~fine][0]}.")
            if symmetric and name not in family.paired and not np.allclose(x, x.swapaxes(0, 1)):
                raise ValueError(
                    f"In an undirected graph {name!r} must be symmetric; or use directed=True."
                )
    return params


def _true_effects(family: Family, given: Mapping, shape: tuple[int, int]) -> dict[str, np.ndarray]:
    """The sites of scope "row" or "column", shaped as covariates."""
    for name, axis in family.held.items():
        if np.shape(given.get(name, 0))[:1] != shape[axis : axis + 1]:
            raise ValueError(
                f"The site {name!r} is an effect, so `params` must give its value for each of the "
                f"{shape[axis]} {('rows', 'columns')[axis]}."
            )
    return {x: np.expand_dims(np.asarray(given[x], float), 1 - a) for x, a in family.held.items()}


def simulate(
    shape: Any,
    n_clusters: Any,
    family: Any = None,
    params: Mapping[str, Any] | None = None,
    *,
    row_weights: Any = None,
    column_weights: Any = None,
    row_sizes: Any = None,
    column_sizes: Any = None,
    covariates: Mapping[str, Any] | None = None,
    directed: bool | None = None,
    missing: float = 0.0,
    sparse: bool | None = None,
    random_state: Any = None,
) -> Simulation:
    """Draw labels, then cells, from a latent or a stochastic block model.

    Parameters
    ----------
    shape : (n, d), or n for a graph
        The numbers of rows and columns, or of nodes.
    n_clusters : (K, L), or K
        The numbers of row and column clusters. One number serves both sides, or a graph.
    family : str, family or dict
        As in the estimators. By default Gaussian for a matrix, and Bernoulli for a graph.
    params : dict, optional
        Site name -> array shaped (K, L, ...), or as its scope says. By default, from the prior.
        A site of scope "row" or "column" must be given, with a value for each.
    row_weights, column_weights : array, optional
        The clusters' proportions, equal by default. A graph's are the rows'.
    row_sizes, column_sizes : array, optional
        A cell's `exposure` is their product. A graph's columns take the rows' by default.
    covariates : dict, optional
        The family's arguments: arrays shaped (n, 1), (1, d) or (n, d), with any trailing axes.
    directed : bool, optional
        Makes a square `shape` a graph. A graph is undirected by default, and has no loop.
    missing : float
        The chance that a cell is NaN; with `sparse=True`, that it is unstored.
    sparse : bool, optional
        Whether to give CSR. By default, for Bernoulli and Poisson matrices of over a million cells
        that are mostly zeros; they are drawn in time that follows their entries.
    random_state : int, Generator or RandomState, optional
        Seeds every random choice. A whole number gives the same result on every call.

    Returns
    -------
    Simulation
        The `data`, with the true `row_labels`, `column_labels`, `params`, `row_weights` and
        `column_weights`. A graph's labels are also in `labels`.

    Examples
    --------
    >>> chances = [[0.9, 0.1], [0.2, 0.7]]
    >>> drawn = simulate((30, 20), 2, "bernoulli", {"probability": chances}, random_state=0)
    >>> drawn.data.shape, drawn.column_labels.shape
    ((30, 20), (20,))
    """
    rng, graph = as_generator(random_state), np.size(shape) == 1 or directed is not None
    n, d = _shape(shape, graph)
    symmetric = graph and not directed
    if not 0 <= missing < 1:
        raise ValueError(f"`missing` must be at least 0 and under 1; got {missing!r}.")
    if not isinstance(family, Mapping):
        family = as_family(family or ("bernoulli" if graph else "gaussian"))
    sets = column_sets(NamedMatrix(sp.coo_array((n, d))), family)
    names, given = [each.name for each in sets], as_covariates(covariates, (n, d))
    pair = n_clusters if isinstance(n_clusters, tuple | list) else (n_clusters,) * 2
    K, *groups = by_side(pair, names, "n_clusters")
    for size in K, *groups:
        at_least(1, n_clusters=size)
    if graph and (groups != [K] or names != [None]):
        raise ValueError("A graph has one number of clusters, and one family.")

    def side(weights: Any, size: int, length: int, name: str) -> tuple[np.ndarray, np.ndarray]:
        weights = _weights(weights, size, name)
        return rng.choice(size, length, p=weights / weights.sum()), weights / weights.sum()

    rows = side(row_weights, K, n, "row_weights")
    column_sizes = row_sizes if graph and (column_sizes is None or symmetric) else column_sizes
    sizes = _weights(row_sizes, n, "row_sizes"), _weights(column_sizes, d, "column_sizes")
    found, shares = [], by_side((None, column_weights), names, "column_weights")[1:]
    for each, L, weights in zip(sets, groups, shares, strict=True):
        own = as_family(each.family).bind(given)
        places = np.arange(d) if each.columns is None else each.columns
        check_structure(own, graph)
        if symmetric:
            check_undirected(own, given)
        columns = rows if graph else side(weights, L, len(places), "column_weights")
        asked = params if each.name is None else (params or {}).get(each.name)
        effects = _true_effects(own, asked or {}, (n, len(places)))
        asked = asked and {name: x for name, x in asked.items() if name not in own.held}
        true = _true_params(own, asked, (K, L), symmetric, rng)
        ends, exposures = (rows[0], columns[0]), (sizes[0], sizes[1][places])
        inputs = own_covariates(own, each.columns, given) | effects
        blocks = _Blocks(own, true, ends, exposures, inputs, graph, symmetric)
        cells = blocks.draw(rng, missing, sparse)
        found.append((cells, columns[0], own.by_scope(true), columns[1]))
    data, *keyed = zip(*found, strict=True)
    labels, truth, weights = (
        x[0] if names == [None] else dict(zip(names, x, strict=True)) for x in keyed
    )
    joined = _join(list(data), [each.columns for each in sets])
    return Simulation(joined, rows[0], labels, truth, rows[1], weights)


def _shape(shape: Any, graph: bool) -> tuple[int, int]:
    if np.ndim(shape) > 1 or np.size(shape) not in (1, 2):
        raise ValueError(f"`shape` must be (n, d), or n for a graph; got {shape!r}.")
    n, d = np.resize(shape, 2).tolist()
    at_least(1, rows=n, columns=d)
    if graph and n != d:
        raise ValueError(f"A graph's matrix is square; got the shape {shape!r}.")
    return n, d


def replicate(
    fitted: FitResult, shape: Any, covariates: Any, rng: np.random.Generator
) -> Simulation:
    """Data from a fitted model. Each item takes the memberships and the size of a fitted one."""
    solution = fitted.solution
    n, d = fitted.shape if shape is None else _shape(shape, fitted.graph)
    if fitted.mixed and d != fitted.shape[1]:
        raise ValueError(
            f"A mixed table keeps its {fitted.shape[1]} columns; got the shape {shape!r}."
        )
    picks, labels = [], []
    for side, memberships in enumerate(solution.memberships):
        length = len(memberships) if side and fitted.mixed else d if side else n
        same = length == len(memberships)
        picks.append(np.arange(length) if same else rng.integers(len(memberships), size=length))
        labels.append((memberships[picks[-1]].cumsum(1)[:, :-1] < rng.random((length, 1))).sum(1))
    given, data = as_covariates(covariates, (n, d)), []
    for part, params, side in zip(fitted.parts, fitted.params, fitted.sides, strict=True):
        rows, columns = part.encoding.sizes or (
            np.ones(len(solution.memberships[s])) for s in (0, side)
        )
        sizes = rows[picks[0]], columns[picks[side]]
        blocks = _Blocks(
            part.encoding.distribution,
            params,
            (labels[0], labels[side]),
            sizes,
            own_covariates(part.family.bind(given), part.columns, given)
            | part.encoding.effects.pick(picks[0], picks[side]).inputs,
            fitted.graph,
            fitted.symmetric,
        )
        data.append(blocks.draw(rng, 0.0, None))
    return Simulation(
        _join(data, [part.columns for part in fitted.parts]),
        labels[0],
        fitted.keyed(labels[side] for side in fitted.sides),
        fitted.keyed(reported(fitted, i) for i in range(len(fitted.parts))),
        solution.weights[0],
        fitted.keyed(solution.weights[side] for side in fitted.sides),
    )
