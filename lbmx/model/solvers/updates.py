"""The updates of a term's parameters, so that no engine asks how they are found."""

import inspect
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from lbmx.data.compiling import jit
from lbmx.data.operators import in_host_memory, small
from lbmx.data.operators.sparse import FEW_ITEMS
from lbmx.families.family import Params
from lbmx.model.cells.chunks import Cells
from lbmx.model.cells.products import ProductCells
from lbmx.model.solvers import metropolis, newton
from lbmx.model.solvers.blocks import Blocks, Free
from lbmx.model.solvers.posteriors import Conjugate, Gaussian
from lbmx.model.sums import block_sums

FIRST_STEPS = 50  # of an iterative M step, from nowhere


class NumericalBlocks(Blocks):
    """Any family: Newton's method, Metropolis moves and a Gaussian factor."""

    direct: ClassVar[bool] = False  # whether a draw is independent of the one before
    curved: ClassVar[bool] = True  # whether `expand` gives whole Hessians, for standard errors

    def first(self) -> Params:
        """Where the first M step begins."""
        return newton.central(self, FIRST_STEPS)

    def maximise(self, params: Params, prior: bool, steps: int | None) -> Params:
        declared = inspect.isfunction(self.family.declaration)
        if steps == FIRST_STEPS and declared and "block" in self.coordinates("scope").tolist():
            return newton.probed(self, params, steps)
        # In chunks a Newton step costs several label updates, so they take turns.
        most = steps or (1 if walked(self.cells) else 5)
        return newton.maximise(self, params, "density" if prior else "none", most)

    def bound(self, params: Params, distribution: Any) -> Array:
        """Terms of what `maximise` raises, with no prior."""
        return self.log_likelihood(distribution).sum(1)

    def prior_terms(self, params: Params) -> Array:
        """What the prior adds to those."""
        return self.log_prior(self.free(params), params, "density").sum(1)

    def draw(self, key: Array, params: Params) -> Params:
        return metropolis.draw(key, self, params)

    def factor(self, params: Params) -> Any:
        """The posterior given the memberships; or Laplace's, at the mode that `params` is near."""
        return Gaussian.around(self, newton.maximise(self, params, "free", 30))

    def no_curvature(self, params: Params) -> Array:
        free = self.free(params)
        return jnp.zeros((*free.shape, free.shape[2]))

    def natural_step(self, gradient: Free, curvature: Array) -> Free:
        return newton.direction(self, gradient, curvature) if gradient.size else gradient

    def pooled(self, gradient: Free) -> Free:
        """The gradient with each shared coordinate's total in every block that shares it."""
        for own, axes in metropolis.groups(self):
            gradient = gradient.at[..., own].set(self.pool(gradient[..., own], axes))
        return gradient

    def moved(self, free: Free, params: Params) -> Params:
        """The sites at `free`, with the discrete ones at their best values there."""
        return self.params(free, newton.best_choices(self, free, params, "none"))

    @staticmethod
    def assess(cells: Cells, rows: np.ndarray, columns: np.ndarray, params: Params) -> float:
        """The expected log-likelihood of the cells, less their constant, in float64."""
        scores = np.asarray(item_scores(cells, 0, columns, params), float)
        return float(((scores - cells.gain(0) if has_effects(cells) else scores) * rows).sum())

    @staticmethod
    def assess_labels(
        cells: Cells, rows: np.ndarray, columns: np.ndarray, params: Params, symmetric: bool
    ) -> tuple[float, float | None]:
        """The same for hard labels; and with the parameters integrated out, where they can be."""
        return NumericalBlocks.assess(cells, rows, columns, params), None


class ExactBlocks(NumericalBlocks):
    """A family with closed forms."""

    direct = True

    def first(self) -> Params:
        return {}

    def maximise(self, params: Params, prior: bool, steps: int | None) -> Params:
        kind = "mode" if prior else "likelihood"
        return self.cells.family.closed_forms.estimate(self.sums, self.weight, kind)

    def draw(self, key: Array, params: Params) -> Params:
        return self.mirror(self.cells.family.closed_forms.draw(key, self.sums, self.weight))

    def factor(self, params: Params) -> Any:
        return Conjugate()

    @staticmethod
    def assess(cells: Cells, rows: np.ndarray, columns: np.ndarray, params: Params) -> float:
        return _total(cells, block_sums(cells, rows, columns), params)

    @staticmethod
    def assess_labels(
        cells: Cells, rows: np.ndarray, columns: np.ndarray, params: Params, symmetric: bool
    ) -> tuple[float, float | None]:
        sums = block_sums(cells, rows, columns)
        if not cells.family.conjugate:
            return _total(cells, sums, params), None
        blocks = Blocks.given(cells, sums, (rows.any(0), columns.any(0)), symmetric)
        return _total(cells, sums, params), float(blocks.evidence())


def _total(cells: Cells, sums: np.ndarray, params: Params) -> float:
    natural = cells.family.closed_forms.natural({k: x.astype(float) for k, x in params.items()})
    return float((sums * natural).sum())


def solver(cells: Cells) -> type[NumericalBlocks]:
    """Cells with updates of their own name them."""
    return getattr(cells, "solver", ExactBlocks if cells.family.closed_forms else NumericalBlocks)


def has_effects(cells: Cells) -> bool:
    """Whether the cells have random effects, and keep the plain ones as their `base`."""
    return hasattr(cells, "base")


def plain(cells: Cells) -> Cells:
    return cells.base if has_effects(cells) else cells


def walked(cells: Cells) -> bool:
    """Whether a pass is more than one product, so that starts share no work and padding costs."""
    return not isinstance(plain(cells), ProductCells)


def on_host(cells: Cells) -> bool:
    """Whether NumPy has the cells' formulas, and would run them sooner than they compile."""
    if type(plain(cells)) is not ProductCells:
        return False
    few = max(map(len, cells.sizes)) <= FEW_ITEMS
    return small(cells.operator) or (few and in_host_memory(cells.operator))


def work(cells: Cells, rows: int, columns: int) -> float:
    """The rough cost of an iteration with these clusters, in a sparse product's multiplications."""
    if hasattr(cells, "work"):
        return cells.work(rows, columns)
    n, d = map(len, cells.sizes)
    if walked(cells):
        return 50.0 * n * d * rows * columns
    return (cells.operator.entries + 4 * (n + d) * cells.operator.depth) * max(rows, columns)


def _item_scores(cells: Cells, axis: int, other: Any, params: Params) -> Any:
    return cells.scores(axis, cells.project(axis, other), cells.distribution(params))


_compiled_scores = jit(1)(_item_scores)


def item_scores(cells: Cells, axis: int, other: Any, params: Params) -> Any:
    """Each row's (axis 0) or column's expected log-likelihood in each cluster, less a constant."""
    return (_item_scores if on_host(cells) else _compiled_scores)(cells, axis, other, params)


def take_blocks(values: Any, rows: Any, columns: Any, lead: tuple = ()) -> Any:
    """`values[*lead, rows, columns]`. A large site that all blocks share has axes of length 1."""
    if values.shape[len(lead) : len(lead) + 2] == (1, 1):
        return values
    return values[(*lead, rows[..., :, None], columns[..., None, :])]
