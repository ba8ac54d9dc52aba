"""What to fit to one term's cells, and the encoding that follows from it."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from lbmx.data.eigen import random_start, top_eigenpairs
from lbmx.data.matrix import Matrix
from lbmx.families.family import Family
from lbmx.model.effects.batches import fit_batches
from lbmx.model.effects.distributions import link, located
from lbmx.model.effects.fitting import COORDINATES, anchored
from lbmx.model.effects.values import (
    BATCHES,
    FACTORS,
    LEVELS,
    NAMES,
    Effects,
    dispersions,
    learn_levels,
    log_odds,
    price,
    residuals,
)
from lbmx.model.encoding import Encoding, learn_encoding
from lbmx.model.strays import count_bounds, real_bounds
from lbmx.model.transforms import DESCRIPTIONS, Transform


@dataclass(frozen=True)
class CellSpec:
    """A family, and all that the cells have beside their blocks.

    The rows' and the columns' `effects` are random, unless they are `held` at the margins.
    The other fields are as in `Encoding`.
    """

    family: Family
    effects: tuple[str, ...] = ()
    held: bool = False
    n_factors: int = 0
    blocks: str = "free"
    transform: str | None = None
    strays: bool = False
    cells: Literal["binary", "counts", "reals"] | None = None

    @classmethod
    def of(cls, encoding: Encoding) -> "CellSpec":
        """The spec from which an encoding was learnt."""
        effects, sized = encoding.effects, encoding.sized if encoding.sizes else ()
        names = {
            *effects.rows,
            *effects.columns,
            *(x for x, on in zip(LEVELS, sized, strict=False) if on),
        }
        return cls(
            encoding.family,
            tuple(name for name in NAMES if name in names - set(encoding.family.held)),
            bool(encoding.sizes) and not effects.spreads,
            np.shape(effects.rows.get(FACTORS[0], [[]]))[1],
            encoding.blocks,
            kind if (kind := getattr(encoding.transform, "kind", None)) in DESCRIPTIONS else None,
            encoding.bounds is not None,
            encoding.cells,
        )

    @property
    def random(self) -> tuple[str, ...]:
        """The levels that are random. A column with a unit of its own has its own origin too."""
        fixed = LEVELS[1:] if located(self.family) and NAMES[2] in self.effects else ()
        return () if self.held else tuple(x for x in LEVELS if x in self.effects and x not in fixed)

    def describe(self) -> str:
        counts, (rows, columns) = link(self.family) == "log", (x in self.effects for x in LEVELS)
        whose = " and ".join(name for name, own in zip(LEVELS, (rows, columns), strict=True) if own)
        level = "fixed size" if counts and self.held else "size" if counts else "level"
        parts = {
            "one variance": ("variance", "shared") in self.family.scope,
            f"a {level} for each {whose}": whose,
            f"a {'dispersion' if counts else 'scale'} for each column": NAMES[2] in self.effects,
            f"{self.n_factors} factor{'s' * (self.n_factors > 1)}": self.n_factors,
            "a cluster of irrelevant columns": self.blocks == "irrelevant",
            "stray cells": self.strays,
        }
        *others, last = [text for text, present in parts.items() if present] or [""]
        having = last and f" with {', '.join(others)}{' and ' * bool(others)}{last}"
        return (
            self.family.name
            + having
            + (f", on {DESCRIPTIONS[self.transform]}" if self.transform else "")
        )

    def learn(
        self, matrix: Matrix, known: Effects, symmetric: bool, labels: Any = None
    ) -> Encoding:
        """The encoding with which a fit starts. `known` has the offset, and each row's batch.

        The batches' effects are those at `labels`, the memberships of the rows and of the columns.
        """
        bounds = None
        if self.strays:
            bounds = (count_bounds if link(self.family) == "log" else real_bounds)(matrix)
        shell = Encoding(self.family, None, bounds=bounds)  # type: ignore[arg-type]
        transform = Transform.learn(self.transform, shell.seen(matrix)) if self.transform else None
        seen = replace(shell, transform=transform).seen(matrix)
        encoding = self._effects(seen, known.without(*BATCHES), symmetric)
        if BATCHES[0] in known.rows:
            effects = replace(encoding.effects, rows=encoding.effects.rows | known.rows)
            labels = labels or tuple(np.ones((length, 1)) for length in matrix.shape)
            sizes = encoding.smoothed_sizes(matrix.shape)[0]
            effects = fit_batches(seen, effects, link(self.family) or "", sizes, *labels)
            known = replace(known, columns={BATCHES[1]: effects.columns[BATCHES[1]]})
            encoding = self._effects(seen, known, symmetric)
        if self.n_factors:
            encoding = _with_factors(encoding, seen, self.n_factors)
        found = {
            "cells": self.cells,
            "transform": transform,
            "bounds": bounds,
            "blocks": self.blocks,
        }
        return replace(anchored(encoding, matrix.shape), **found)  # type: ignore[arg-type]

    def _effects(self, seen: Matrix, known: Effects, symmetric: bool) -> Encoding:
        family, names, scale = self.family, self.effects, link(self.family)
        spreads = dict.fromkeys(self.random, np.nan)
        spreads |= {COORDINATES[axis]: np.nan for axis in family.held.values()}
        spreads |= dict.fromkeys(FACTORS if self.n_factors else (), np.nan)
        fixed = [
            name
            for name in names
            if name not in self.random and (not self.held or name == NAMES[2])
        ]
        effects = replace(known, spreads=spreads, cost=sum(price(seen, 1) for _ in fixed))
        if scale == "identity":
            effects = (
                learn_levels(seen, names, effects, symmetric)
                if names or known.beyond_levels
                else effects
            )
        elif scale == "logit":
            rows, columns = (
                {x: log_odds(seen, axis) for x in names if x == LEVELS[axis]} for axis in (0, 1)
            )
            effects = replace(effects, rows=known.rows | rows, columns=known.columns | columns)
        elif NAMES[2] in names:
            columns, pooled = {NAMES[2]: dispersions(seen)}, {"whole": seen.profile.whole}
            effects = replace(
                effects, columns=known.columns | columns, pooled=known.pooled | pooled
            )
        sized: Any = tuple(scale == "log" and name in names for name in LEVELS)
        return learn_encoding(seen, family, sized, effects)


def leading_directions(
    encoding: Encoding, seen: Matrix, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Factors and loadings, on the scale of the link, for what one block leaves of the cells."""
    if link(encoding.family) == "identity":
        left, unit = residuals(seen, encoding.effects).to_dense().values, encoding.scale
    else:  # the logarithm of each cell over its expectation, to first order
        left = seen.to_dense().values / np.outer(*encoding.smoothed_sizes(seen.shape))
        left, unit = 2 * np.sqrt(left / np.nanmean(left)), 1
    left = np.nan_to_num(left - np.nanmean(left)).astype(np.float32)
    left -= left.mean(0)
    start = random_start(len(left), count, left)
    vectors = top_eigenpairs(lambda x: left @ (left.T @ x), count, start, tol=1e-3)[1][:, :count]
    factors = np.pad(vectors, ((0, 0), (0, count - vectors.shape[1]))) * np.sqrt(len(left))
    return factors.astype(float), left.T @ factors / len(left) * np.reshape(unit, (-1, 1))


def _with_factors(encoding: Encoding, seen: Matrix, count: int) -> Encoding:
    factors, loadings = leading_directions(encoding, seen, count)
    effects = encoding.effects
    rows, columns = effects.rows | {FACTORS[0]: factors}, effects.columns | {FACTORS[1]: loadings}
    return replace(encoding, effects=replace(effects, rows=rows, columns=columns))
