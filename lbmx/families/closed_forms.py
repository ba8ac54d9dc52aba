"""What a built-in family adds to its declaration."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from lbmx.data.matrix import Matrix

Kind = Literal["likelihood", "mode", "mean"]
RATE_FLOOR = 1e-10  # keeps the logarithm of a rate or a probability finite


class Units(NamedTuple):
    """The centre and scale in which a family is fitted, so that results do not depend on them."""

    centre: Any = 0.0  # for vector cells, a vector and a matrix
    scale: Any = 1.0


class ClosedForms(ABC):
    """A declaration whose log-density is `sum_m T_m(x) * eta_m`, with a conjugate prior.

    Calling it is the declaration. T_0 is the exposure, and `sums` are the (M, K, L) sums of the
    statistics over blocks. `weight` is 1 on the blocks that count, else 0. The formulas take NumPy
    or JAX arrays; only `draw` and `expected` need JAX.
    """

    # Whether T_1 is a non-negative mass, whose row profiles are worth embedding.
    massive: ClassVar[bool] = False
    # False where the parameters are constrained: of the formulas, only the likelihood's are exact.
    conjugate: ClassVar[bool] = True

    @abstractmethod
    def __call__(self, *arguments: Any) -> Any: ...

    @abstractmethod
    def statistics(self, values: np.ndarray, units: Units) -> Iterable[np.ndarray]:
        """T_1 to T_(M-1)."""

    @abstractmethod
    def natural(self, params: dict[str, Any]) -> Any:
        """eta, shaped (M, K, L)."""

    @abstractmethod
    def estimate(self, sums: Any, weight: Any, kind: Kind) -> dict[str, Any]:
        """The maximum of the likelihood, or the posterior's mode or mean."""

    @abstractmethod
    def draw(self, key: Any, sums: Any, weight: Any) -> dict[str, Any]:
        """A draw from the posterior."""

    @abstractmethod
    def expected(self, sums: Any, weight: Any) -> Any:
        """The posterior mean of eta."""

    @abstractmethod
    def evidence_terms(self, sums: Any) -> Any:
        """Terms along a new first axis that add up over blocks, and are 0 on an empty one."""

    def evidence(self, terms: Any) -> Any:
        """The log marginal likelihood, less `constant`, from the totals of `evidence_terms`."""
        return terms[0]

    def for_cells(self, shape: tuple[int, ...]) -> Self:
        """The same declaration, with what it leaves to the shape of the cells settled."""
        return self

    def n_constraints(self) -> int:
        """How many of a block's coordinates the others determine."""
        return 0

    def check(self, matrix: Matrix) -> tuple[int, int, float] | None:
        """The first cell that the family cannot hold."""
        return None

    def units(self, matrix: Matrix, corrected: bool) -> Units:
        return Units()

    def exposure(self, units: Units) -> float:
        """What T_0 is multiplied by."""
        return 1.0

    def standard(self) -> Self:
        """The same declaration with its priors in the units of the fit."""
        return self

    def restore(self, params: dict[str, Any], units: Units) -> dict[str, Any]:
        """Parameters in the data's units."""
        return params

    def constant(self, matrix: Matrix, units: Units, sizes: tuple[np.ndarray, ...]) -> float:
        """The part of the log-likelihood that no parameter enters."""
        return 0.0

    def noise(self, params: dict[str, Any]) -> Any:
        """The variance of T_1 in each block, for a unit of exposure; None if it is an indicator."""
        return None

    def salience(self) -> Any:
        """The weight of T_1 to T_(M-1) in a spectral embedding."""
        return 1.0

    def warning(self, matrix: Matrix, params: dict[str, Any]) -> str | None:
        """What the user should know about a fit."""
        return None
