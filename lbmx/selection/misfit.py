"""How far the cells depart from a fitted partition's blocks."""

import contextlib
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from lbmx.data.arrays import one_hot
from lbmx.data.compiling import jit
from lbmx.families.family import Params
from lbmx.model.cells.chunks import ChunkedCells
from lbmx.selection.merges import BlockSums
from lbmx.selection.solution import Solution
from lbmx.selection.splits import item_sums
from lbmx.selection.task import Task

_DISPERSED, _CORRELATED = 1.1, 1.15  # the most that a model which fits may show
_SLIGHTLY_DISPERSED, _SLIGHTLY_CORRELATED = 2.0, 1.3
_MOST_ROWS = 2**16  # that are judged: more would take memory, and change little
_ROWS = 500  # on which a family with no closed forms is judged


class Misfit(NamedTuple):
    """Two ratios that are about 1 where the model fits, from the rows' sums over column clusters.

    `dispersion` is those sums' variance over the model's. `correlation` is their largest variance
    in any one direction, each sum scaled by its own, over what independent sums would show.
    """

    dispersion: float
    correlation: float
    error: float = 0.0  # the dispersion's standard error

    @property
    def slight(self) -> bool:
        return self.dispersion < _SLIGHTLY_DISPERSED and self.correlation < _SLIGHTLY_CORRELATED

    @property
    def fits(self) -> bool:
        return (
            not self.dispersion >= max(_DISPERSED, 1 + 2.5 * self.error)
            and self.correlation < _CORRELATED
        )


def summarise(residuals: np.ndarray, variances: np.ndarray, taken: Any, clusters: int) -> Misfit:
    """From (n, L) residuals and their variances, of which a row's own size takes a share."""
    n, total = len(residuals), variances.sum(0)
    expected = (variances * (1 - taken)).sum(0) * (n - clusters) / n
    kept = expected > 1e-6 * total + 1e-12
    if not kept.any():
        return Misfit(1.0, 1.0)
    residuals, total = residuals[:, kept], total[kept]
    ratios = (residuals**2).sum(0) / expected[kept]
    scaled = residuals / np.sqrt(total * np.maximum(ratios, 1))
    edge = (1 + np.sqrt(kept.sum() / n)) ** 2  # Marchenko and Pastur's
    largest = np.linalg.eigvalsh(scaled.T @ scaled)[-1]
    return Misfit(float(ratios.mean()), float(largest / edge), float(np.sqrt(2 / residuals.size)))


def misfit(table: BlockSums) -> Misfit:
    """That of a partition under closed forms, by the first set's cells' first statistic."""
    problem, partition, pieces = table.problem, table.partition(""), []
    labels, projections = partition.labels[0], item_sums(problem, partition, 0)
    if len(labels) > _MOST_ROWS:
        some = np.sort(np.random.default_rng(0).choice(len(labels), _MOST_ROWS, replace=False))
        labels, projections = labels[some], [(forms, x[some]) for forms, x in projections]
    for (term, axis, other), (closed_forms, projection) in zip(
        problem.contacts(0), projections, strict=True
    ):
        cells, sums = problem.parts[term], table.sums[term].swapaxes(1, 1 + axis)
        if cells.family.cell_shape or (axis and not other):  # a graph is judged by its rows
            continue
        means = sums[1] / np.maximum(sums[0], 1e-30)
        noise = closed_forms.noise(closed_forms.estimate(sums, np.ones(means.shape), "likelihood"))
        exposure = np.maximum(projection[:, 0], 0).astype(float)
        variances = exposure * (means * (1 - means) if noise is None else noise)[labels]
        weights = 1 / np.maximum(exposure.sum(1, keepdims=True), 1e-30)
        sized = len(np.setdiff1d(cells.sizes[axis], 0)) > 1
        taken = sized * variances / np.maximum(variances.sum(1, keepdims=True), 1e-30)
        residuals = projection[:, 1] - exposure * means[labels]
        pieces.append((residuals * np.sqrt(weights), variances * weights, taken))
    if not pieces:  # vectors are not judged, and ICL chooses for them
        return Misfit(float("nan"), 1.0)
    residuals, variances, taken = map(np.hstack, zip(*pieces, strict=True))
    return summarise(residuals, variances, taken, partition.sizes[0])


@jit()
def _moments(cells: Any, params: Params, labels: tuple[Array, Array], row: Array) -> tuple:
    """One row's residuals and their variances, under a family that is walked in chunks."""
    values, inputs, seen = jax.tree.map(lambda x: x[0], cells.window(0, row, 1))

    def cell(column: Array, inputs: dict) -> tuple[Array, Array]:
        own = jax.tree.map(lambda x: x[labels[0][row], column], params)
        distribution = cells.family.cell(own, diagonal=labels[0][row] == column, **inputs)
        return distribution.mean, distribution.variance

    means, variances = jax.vmap(cell)(labels[1], inputs)
    return jnp.where(seen, values - means, 0), jnp.where(seen, variances, 0)


def dispersion(task: Task, solution: Solution) -> Misfit:
    """A solution's misfit under its own family; under the proposal, if that gives no variance."""
    partition, cells = solution.partition, task.problem.parts[0]
    if len(task.encoded) == 1 and type(cells) is ChunkedCells and not cells.family.cell_shape:
        side, n = task.problem.ends[0][1], len(partition.labels[0])
        labels = partition.labels[0], partition.labels[side]
        rows = np.random.default_rng(0).choice(n, min(n, _ROWS), replace=False)
        with contextlib.suppress(NotImplementedError):
            lines = [_moments(cells, solution.params[0], labels, row) for row in rows]
            marks = one_hot(labels[1], partition.sizes[side])
            residuals, variances = np.array(lines, float).swapaxes(0, 1)
            if np.isfinite(variances).all():
                residuals, variances = residuals @ marks, variances @ marks
                weights = 1 / np.maximum(variances.sum(1, keepdims=True), 1e-30)
                taken = (task.encoded[0].encoding.sizes is not None) * variances * weights
                return summarise(residuals * np.sqrt(weights), variances * weights, taken, 0)
    return misfit(BlockSums.of(task.proposal, partition))
