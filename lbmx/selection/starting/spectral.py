"""Coordinates for rows and columns, from the leading singular vectors of the centred cells."""

from dataclasses import replace
from typing import Any

import numpy as np

from lbmx.data.arrays import libraries, pytree
from lbmx.data.compiling import jit, remote
from lbmx.data.operators import multiply, small
from lbmx.inference.problem import Problem
from lbmx.model.cells.products import ProductCells
from lbmx.model.sums import projected_statistics

_DEAR = 1e6  # entries, from which saving rounds is worth a slightly rougher embedding
_SETTLED = 1.01  # the growth of the squared singular values at which the rounds may end
_WIDE = 512  # columns, past which a Gram matrix is too dear; cells of many levels give thousands
_CLEAR = 1.3  # a singular value over the least, at which it is no noise


def presence(cells: ProductCells) -> ProductCells:
    """Counts reduced to whether they are positive."""
    rows, columns = (np.ones(len(size), size.dtype) for size in cells.sizes)
    return replace(cells, operator=cells.operator.signs(), sizes=(rows, columns))  # type: ignore[arg-type]


@pytree
class Residuals:
    """Statistics less what one block predicts, over the square roots of regularised margins."""

    cells: ProductCells
    mixing: np.ndarray  # (residuals, M)
    scales: tuple[np.ndarray, ...]

    @classmethod
    def of(cls, cells: ProductCells) -> "Residuals":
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

    def times(self, axis: int, basis: Any) -> Any:
        """(n, residuals * width), on the host or on the device as `basis` is."""
        xp, cells = libraries(basis)[0], self.cells
        other, sizes = basis * self.scales[1 - axis][:, None], tuple(map(xp.asarray, cells.sizes))
        stored: Any
        if xp is np:
            stored = multiply(cells.operator, axis, other)
        else:
            stored = cells.operator.product(axis, other)
        common = (self.mixing @ xp.asarray(cells.background))[:, None] * (sizes[1 - axis] @ other)
        mixed = xp.einsum("rm,nml->nrl", self.mixing[:, -stored.shape[1] :], stored)
        mixed += sizes[axis][:, None, None] * common
        return mixed.reshape(len(mixed), -1) * self.scales[axis][:, None]


def _visit(axes: tuple[int, ...], seen: list[tuple[Residuals, Any, Any]]) -> tuple[Any, Any]:
    """Residuals times bases, side by side, and their Gram matrix. A basis comes as two factors."""
    pairs = zip(axes, seen, strict=True)
    blocks = [part.times(axis, tall @ turn) for axis, (part, tall, turn) in pairs]
    joined = libraries(blocks[0])[0].hstack(blocks) if len(blocks) > 1 else blocks[0]
    return joined, joined.T @ joined if joined.shape[1] <= _WIDE else None


_visit_on_device = jit(0)(_visit)


def _sketch(wide: np.ndarray, count: int) -> np.ndarray:
    """An orthonormal basis that about holds the leading right singular vectors."""
    basis = np.random.default_rng(0).standard_normal((wide.shape[1], count), wide.dtype)
    for _ in range(2):
        basis = np.linalg.qr(wide.T @ np.linalg.qr(wide @ basis)[0])[0]
    return basis


def _principal(joined: Any, gram: Any, width: int) -> tuple[np.ndarray, np.ndarray]:
    """What turns a matrix into its leading left singular vectors, and their singular values."""
    if gram is None:
        basis = _sketch(wide := np.asarray(joined), width + 16)
        narrow = wide @ basis
        turn, singular = _principal(narrow, narrow.T @ narrow, width)
        return basis @ turn, singular
    values, vectors = np.linalg.eigh(np.asarray(gram, float))
    values, vectors = values[::-1][:width], vectors[:, ::-1][:, :width]
    singular = np.sqrt(np.where(values > max(1e-6 * values[0], 1e-12), values, 0))
    inverse = np.divide(1, singular, out=np.zeros_like(singular), where=singular > 0)
    return (vectors * inverse).astype(gram.dtype), singular.astype(gram.dtype)


def _nearby(noise: Any, near: Any) -> Any:
    """A start on another embedding's directions, with a little of every other direction."""
    xp, near = libraries(near)[0], near[:, 0, : noise.shape[1]]
    near = near / xp.maximum(xp.linalg.norm(near, axis=0), 1e-30)
    return noise * (0.1 / len(noise) ** 0.5) + _widened(near, noise.shape[1])


def _widened(matrix: Any, width: int) -> Any:
    return libraries(matrix)[0].pad(matrix, ((0, 0), (0, max(width - matrix.shape[1], 0))))


def _coordinates(factors: list[tuple[Any, Any]], width: int) -> Any:
    found = [_widened(tall @ turn, width) for tall, turn in factors]
    return libraries(found[0])[0].stack(found, 1)


_coordinates_on_device = jit(1)(_coordinates)


def embed(
    problem: Problem,
    parts: list[ProductCells],
    rank: int,
    rng: np.random.Generator,
    near: Any = None,
) -> list[Any]:
    """For each side, (n, directions, `rank` or more) coordinates, scaled by singular values.

    Subspace iteration visits the sets in turn; with several statistics or terms it is the
    orthogonal iteration of a Tucker model. Where a set meets itself, its columns take a turn of
    their own, which in a directed graph gives a second direction. On large data it begins from
    `near`, the first set's coordinates in another embedding, and then needs fewer rounds.
    The coordinates of large data stay on a device that has its own memory.
    """
    lengths, width = problem.lengths, (rank + 11) // 8 * 8
    large = not all(small(cells.operator) for cells in parts)
    links: dict[int, list] = {}  # by role: a set's number, or its complement for those columns
    for part, (a, b) in zip(map(Residuals.of, parts), problem.ends, strict=True):
        b = ~b if a == b else b
        links.setdefault(a, []).append((part, 0, b))
        links.setdefault(b, []).append((part, 1, a))

    def span(role: int) -> int:
        """A short set has no more directions than items."""
        return min(width, lengths[max(role, ~role)]) if role else width

    def random(role: int) -> np.ndarray:
        return rng.standard_normal((lengths[max(role, ~role)], width), np.float32)

    first, singular, energy = random(0), {}, 0.0
    dear = sum(cells.operator.entries for cells in parts) > _DEAR
    near = near if dear else None
    first = first if near is None else _nearby(first, near)
    # As tall as a visit of the first set will make it, so that one program serves every round.
    joint = sum(len(part.mixing) * span(by) for part, _, by in links[0]) if large else width
    first = _widened(first, joint)
    bases = {0: (first, np.eye(first.shape[1], width, dtype=np.float32))}
    # A random start overlaps the signal by 1 / sqrt(n), so the rounds grow with log n.
    for _ in range(max(4, round(1.5 * np.log(max(lengths)) - 8))):
        for role in sorted(links, key=lambda role: role == 0):
            if own := [link for link in links[role] if link[2] in bases]:
                axes, seen = tuple(x[1] for x in own), [(part, *bases[by]) for part, _, by in own]
                joined, gram = (_visit_on_device if large else _visit)(axes, seen)
            else:
                gram = (joined := random(role)).T @ joined
            turn, singular[role] = _principal(joined, gram, span(role))
            bases[role] = joined, turn
        before, energy = energy, float((singular[0][:rank] ** 2).sum())
        # From a random start, a direction may yet rise out of the noise, unless all have done so.
        risen = singular[0][: max(rank - 1, 1)][-1] > _CLEAR * singular[0][-1]
        if dear and energy < _SETTLED * before and (near is not None or risen):
            break
    stay = large and remote()
    factors = {
        role: (x if stay else np.asarray(x), turn * singular[role])
        for role, (x, turn) in bases.items()
    }
    pairs = zip(problem.ends, problem.symmetric, strict=True)
    directed = {a for (a, b), symmetric in pairs if a == b and not symmetric}
    roles = ((side, ~side)[: 1 + (side in directed)] for side in range(len(lengths)))
    join = _coordinates_on_device if stay else _coordinates
    return [join([factors[role] for role in own], width) for own in roles]
