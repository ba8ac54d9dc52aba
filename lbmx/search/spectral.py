"""Coordinates for rows and columns, from the leading singular vectors of the centred cells."""

from dataclasses import dataclass, replace

import numpy as np

from lbmx.inference.problem import Problem
from lbmx.models.cells import ProductCells
from lbmx.models.sums import projected_statistics


def presence(cells: ProductCells) -> ProductCells:
    """Counts reduced to whether they are positive."""
    rows, columns = (np.ones(len(size), size.dtype) for size in cells.sizes)
    return replace(cells, operator=cells.operator.signs(), sizes=(rows, columns))  # type: ignore[arg-type]


@dataclass(frozen=True)
class _Residuals:
    """Statistics less what one block predicts, over the square roots of regularised margins."""

    cells: ProductCells
    mixing: np.ndarray  # (residuals, M)
    scales: tuple[np.ndarray, ...]

    @classmethod
    def of(cls, cells: ProductCells) -> "_Residuals":
        closed_forms = cells.family.closed_forms
        assert closed_forms
        margins = [
            projected_statistics(cells, axis, np.ones((len(cells.sizes[1 - axis]), 1), np.float32))[
                ..., 0
            ]
            for axis in (0, 1)
        ]
        totals = margins[0].sum(0, dtype=float)
        salience = np.broadcast_to(closed_forms.salience(), len(totals) - 1)
        mixing = np.c_[-totals[1:] / max(totals[0], 1e-30), np.eye(len(totals) - 1)]
        masses = (np.maximum(margin[:, int(closed_forms.massive)], 0) for margin in margins)
        scales = tuple((mass + mass.mean() + 1e-30) ** -0.5 for mass in masses)
        return cls(cells, (mixing * salience[:, None])[salience > 0].astype(np.float32), scales)

    def times(self, axis: int, basis: np.ndarray) -> np.ndarray:
        sums = projected_statistics(self.cells, axis, basis * self.scales[1 - axis][:, None])
        mixed = np.einsum("rm,nml->nrl", self.mixing, sums).reshape(len(sums), -1)
        return mixed * self.scales[axis][:, None]


def _principal(blocks: list[np.ndarray], width: int) -> tuple[np.ndarray, np.ndarray]:
    """The leading left singular vectors of the blocks side by side, and their singular values."""
    joined = np.hstack(blocks) if len(blocks) > 1 else blocks[0]
    values, vectors = np.linalg.eigh((joined.T @ joined).astype(float))
    values, vectors = values[::-1][:width], vectors[:, ::-1][:, :width]
    singular = np.sqrt(np.where(values > max(1e-6 * values[0], 1e-12), values, 0))
    inverse = np.divide(1, singular, out=np.zeros_like(singular), where=singular > 0)
    return joined @ (vectors * inverse).astype(joined.dtype), singular.astype(joined.dtype)


def embed(
    problem: Problem, parts: list[ProductCells], rank: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """For each side, (n, directions, at least `rank`) coordinates, scaled by singular values.

    Subspace iteration visits the sets in turn; with several statistics or terms it is the
    orthogonal iteration of a Tucker model. Where a set meets itself, its columns take a turn of
    their own, which in a directed graph gives a second direction.
    """
    lengths, width = problem.lengths, (rank + 11) // 8 * 8
    links: dict[int, list] = {}  # by role: a set's number, or its complement for those columns
    for part, (a, b) in zip(map(_Residuals.of, parts), problem.ends, strict=True):
        b = ~b if a == b else b
        links.setdefault(a, []).append((part, 0, b))
        links.setdefault(b, []).append((part, 1, a))
    bases = {0: rng.standard_normal((lengths[0], width), np.float32)}
    singular = {}
    # A random start overlaps the signal by 1 / sqrt(n), so the rounds grow with log n.
    for _ in range(max(4, round(1.5 * np.log(max(lengths)) - 8))):
        for role in sorted(links, key=lambda role: role == 0):
            seen = [part.times(axis, bases[by]) for part, axis, by in links[role] if by in bases]
            seen = seen or [rng.standard_normal((lengths[max(role, ~role)], width), np.float32)]
            bases[role], singular[role] = _principal(seen, width)
    pairs = zip(problem.ends, problem.symmetric, strict=True)
    directed = {a for (a, b), symmetric in pairs if a == b and not symmetric}
    return [
        np.stack(
            [bases[role] * singular[role] for role in (side, ~side)[: 1 + (side in directed)]], 1
        )
        for side in range(len(lengths))
    ]
