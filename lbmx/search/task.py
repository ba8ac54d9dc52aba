"""A model with its data, ready to be fitted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np

from lbmx.data.matrix import Matrix
from lbmx.data.stacking import Placement
from lbmx.inference.problem import Problem
from lbmx.models.encoding import Encoded, Encoding, encode
from lbmx.search.proposals import proposal_parts


@dataclass(frozen=True, eq=False)
class Task:
    """`proposal` has closed forms: it is `problem` itself when that has them."""

    problem: Problem
    proposal: Problem
    encoded: tuple[Encoded, ...]
    counts: bool  # whether some cell of a massive family is neither 0 nor 1

    @property
    def constant(self) -> float:
        return sum(part.constant for part in self.encoded) / (2 if self.problem.symmetric else 1)

    @property
    def exact(self) -> bool:
        """Whether every part has closed forms."""
        return self.proposal is self.problem

    @property
    def conjugate(self) -> bool:
        """Whether exact ICL exists."""
        return all(cells.family.conjugate for cells in self.problem.parts)

    @property
    def paired(self) -> bool:
        """Whether row cluster k and column cluster k go together, through `diagonal`."""
        families = (cells.family for cells in self.problem.parts)
        return not self.problem.graph and any("diagonal" in f.arguments for f in families)


def make_task(
    matrices: Sequence[Matrix],
    encodings: Sequence[Encoding],
    covariates: Sequence[dict[str, np.ndarray]],
    placement: Placement,
    *,
    graph: bool = False,
    known: Sequence[np.ndarray | None] | None = None,
    concentration: float = 4.0,
    equal: bool = False,
) -> Task:
    """One part for each matrix. They share their rows, and each has its own column clusters."""
    encoded = tuple(
        encode(*each, placement) for each in zip(matrices, encodings, covariates, strict=True)
    )
    sides = (0,) if graph else tuple(range(1, len(encoded) + 1))
    problem = proposal = Problem(
        tuple(part.cells for part in encoded),
        tuple(known or [None] * (1 if graph else 1 + len(sides))),  # type: ignore[arg-type]
        jax.device_put(np.asarray(concentration, jnp.result_type(float))),
        sides,
        placement.symmetric,
        equal,
    )
    stand_ins = [
        (cells, side, matrix)
        for matrix, part, side in zip(matrices, encoded, sides, strict=True)
        for cells in proposal_parts(matrix, part, placement)
    ]
    if not all(cells.family.closed_forms for cells in problem.parts):
        parts, own_sides, _ = zip(*stand_ins, strict=True)
        proposal = replace(problem, parts=parts, sides=own_sides)
    counts = any(c.family.closed_forms.massive and not m.profile.binary for c, _, m in stand_ins)
    return Task(problem, proposal, encoded, counts)
