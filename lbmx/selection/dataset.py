"""The data of a fit, checked, from which the task of any candidate is made."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from lbmx.data.matrix import Matrix
from lbmx.data.operators.sharded import MeshPlacement
from lbmx.data.operators.stacking import Placement
from lbmx.families.family import Family
from lbmx.model import gaps
from lbmx.model.effects.fitting import encode_random
from lbmx.model.effects.values import Effects
from lbmx.model.embedding import Sources, places
from lbmx.model.encoding import Encoding
from lbmx.model.proportions import Proportions
from lbmx.model.spec import CellSpec
from lbmx.selection.starting.relevance import Agreeing
from lbmx.selection.task import Task, Term, make_task

# A sample has as many rows as hold this many cells, within these limits. A sparse entry counts for
# more, so that the candidates can be tried with nothing compiled.
_ENTRY = 2.4
_CELLS, _FEWEST_ROWS, _MOST_ROWS = 2**21, 500, 3000


@dataclass(frozen=True)
class Asked:
    """What the settings say of a term's cells. None leaves a choice to the judge."""

    family: Family | None = None
    effects: tuple[str, ...] | None = None
    held: bool = False
    n_factors: int | None = 0
    irrelevant: bool | None = False
    raw: bool = False  # whether the family must see the cells as they are
    pooled: bool = True  # whether a graph's blocks may have a learnt prior


@dataclass(frozen=True, eq=False)
class Observed:
    """The cells of one term, whose rows and columns belong to the label sets `ends`.

    `known` has the offset and each row's batch. `sources` place the cells among the sets' items, if
    they lack some. A `mask` says which cells of another term were observed.
    """

    matrix: Matrix
    asked: Asked
    ends: tuple[int, int]
    symmetric: bool = False
    covariates: dict[str, np.ndarray] = field(default_factory=dict)
    known: Effects = field(default_factory=Effects)
    sources: Sources | None = None
    mask: bool = False

    @property
    def graph(self) -> bool:
        return self.ends[0] == self.ends[1]

    @property
    def wide(self) -> bool:
        """Whether irrelevant columns and factors are tried unasked."""
        return self.matrix.shape[1] > self.matrix.shape[0]

    def places(self) -> list[np.ndarray]:
        """Where the rows and the columns are in their label sets."""
        return list(
            map(places, self.sources) if self.sources else map(np.arange, self.matrix.shape)
        )

    def settled(self) -> "Observed":
        """Without the options that only wide data get unasked, since a sample may be wider."""
        asked = self.asked
        plain = replace(asked, n_factors=asked.n_factors or 0, irrelevant=bool(asked.irrelevant))
        return self if self.wide else replace(self, asked=plain)

    def part(self, matrix: Matrix, rows: Any, columns: Any = slice(None)) -> "Observed":
        """With the cells of some rows and columns, and what goes with those."""
        given = {
            name: Effects(offset=x).pick(rows, columns).offset
            for name, x in self.covariates.items()
        }
        return replace(self, matrix=matrix, covariates=given, known=self.known.pick(rows, columns))  # type: ignore[arg-type]

    def learn(self, spec: CellSpec, memberships: Sequence[np.ndarray] | None = None) -> Encoding:
        labels = memberships and [
            memberships[s][at] for s, at in zip(self.ends, self.places(), strict=True)
        ]
        return spec.learn(self.matrix, self.known, self.symmetric, labels)

    def term(self, encoding: Encoding, mesh: Any = None) -> Term:
        placement = Placement(self.symmetric)
        if mesh is not None:
            placement = MeshPlacement(self.symmetric, devices=tuple(mesh.devices.flat))
        encoded = encode_random(self.matrix, encoding, self.covariates, placement)
        encoded = gaps.against_one_block(encoded, self.matrix) if self.mask else encoded
        term = Term.of(self.matrix, encoded, self.ends, placement)
        return term.embedded(self.sources) if self.sources else term


@dataclass(frozen=True, eq=False)
class Dataset:
    """The terms, with each label set's prior, if it has its own, and its known labels."""

    terms: tuple[Observed, ...]
    proportions: Proportions
    priors: tuple[Any, ...]
    known: tuple[np.ndarray | None, ...]
    mesh: Any = None

    def learn(self, cells: Sequence[CellSpec], memberships: Any = None) -> list[Encoding]:
        """Each term's encoding. Batches' effects are those at any `memberships`."""
        return [term.learn(x, memberships) for term, x in zip(self.terms, cells, strict=True)]

    def task(self, encodings: Sequence[Encoding]) -> Task:
        terms = [term.term(x, self.mesh) for term, x in zip(self.terms, encodings, strict=True)]
        task = make_task(terms, self.proportions, self.priors, self.known)
        sparse = any(encoding.blocks == "irrelevant" for encoding in encodings)
        return replace(task, guide=Agreeing(task.proposal)) if sparse else task

    def sample(self, least: int) -> tuple[np.ndarray | None, "Dataset"]:
        """A bounded number of rows, on one device, and their places; or the data themselves.

        A sample of a graph, or of tables that share their items, would lose most of their links.
        """
        if any(term.graph or term.sources or term.ends[0] for term in self.terms):
            return None, self
        n, matrices = self.terms[0].matrix.shape[0], [term.matrix for term in self.terms]
        stored = sum(
            (x.profile.observed - x.zeros * n // x.height) * _ENTRY**x.sparse for x in matrices
        )
        count = max(int(np.clip(_CELLS * n / max(stored, 1), _FEWEST_ROWS, _MOST_ROWS)), 10 * least)
        if n <= count and self.mesh is None and all(type(x) is Matrix for x in matrices):
            return None, self
        drawn = [matrix.sampled(count) for matrix in matrices]
        rows, labels = drawn[0][0], self.known[0]
        each = zip(self.terms, drawn, strict=True)
        terms = tuple(term.settled().part(x, rows) for term, (_, x) in each)
        known = None if labels is None else labels[rows], *self.known[1:]
        return rows, Dataset(terms, self.proportions, (None, *self.priors[1:]), known)
