"""A model with its data, ready to be fitted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from lbmx.data.arrays import cast, float_type
from lbmx.data.matrix import Matrix
from lbmx.data.operators.stacking import Placement
from lbmx.inference.problem import Problem
from lbmx.model.embedding import Sources, embed_cells, embed_encoding, in_place
from lbmx.model.encoding import Encoded
from lbmx.model.label_priors import Differentiated, LabelPrior
from lbmx.model.proportions import Prior, Proportions
from lbmx.model.proposals import proposal_parts
from lbmx.model.solvers.updates import ExactBlocks, has_effects, solver


@dataclass(frozen=True, eq=False)
class Task:
    """`proposal` has closed forms and plain proportions. It is `problem`, if that has them."""

    problem: Problem
    proposal: Problem
    encoded: tuple[Encoded, ...]
    counts: bool  # whether some cell of a massive family is neither 0 nor 1
    guide: Any = None  # has `start` and `mend`, where the usual starts and moves miss a structure

    @property
    def constant(self) -> float:
        terms = zip(self.encoded, self.problem.symmetric, strict=True)
        return sum(part.constant / (1 + symmetric) for part, symmetric in terms)

    @property
    def exact(self) -> bool:
        """Whether the proposal is the model itself."""
        return self.proposal is self.problem

    @property
    def same_cells(self) -> bool:
        """Whether the proposal differs from the model in its label priors at most."""
        return self.proposal.parts is self.problem.parts

    @property
    def summable(self) -> bool:
        """Whether block sums give the parameters of any partition, once the effects are held."""
        return all(solver(cells) is ExactBlocks for cells in self.problem.parts)

    def holding(self, effects: tuple) -> Problem:
        """The problem with plain proportions, and with the effects that a fit estimated."""
        pairs = zip(self.problem.parts, effects or [None] * len(self.encoded), strict=True)
        parts = tuple(cells.given(own) if own else cells for cells, own in pairs)
        return replace(self.problem, parts=parts, priors=self.proposal.priors)

    def levels(self, side: int) -> np.ndarray | None:
        """The level of each item of a set, where random effects keep it from the proposal."""
        for term, axis, _ in self.problem.contacts(side):
            if has_effects(cells := self.problem.parts[term]):
                own = cells.sides[axis]
                if np.ptp(values := (own.anchors + own.start)[:, :1]) > 0:
                    return values
        return None

    @property
    def plain(self) -> "Task":
        """The same cells, with plain proportions for every label set."""
        if self.same_cells:
            return replace(self, problem=self.proposal)
        return replace(self, problem=replace(self.problem, priors=self.proposal.priors))

    @property
    def conjugate(self) -> bool:
        """Whether exact ICL exists."""
        return all(cells.family.conjugate for cells in self.problem.parts)

    @property
    def paired(self) -> bool:
        """Whether row cluster k and column cluster k go together, through `diagonal`."""
        terms = zip(self.problem.parts, self.problem.ends, strict=True)
        return any(a != b and "diagonal" in cells.family.arguments for cells, (a, b) in terms)


class Term(NamedTuple):
    """Cells, the label sets of their rows and columns, and their stand-ins with closed forms."""

    encoded: Encoded
    ends: tuple[int, int]
    symmetric: bool
    proposals: Sequence
    counts: bool = False

    @classmethod
    def of(
        cls, matrix: Matrix, encoded: Encoded, ends: tuple[int, int], placement: Placement
    ) -> "Term":
        proposals = proposal_parts(matrix, encoded, placement)
        massive = any(cells.family.closed_forms.massive for cells in proposals)
        counts = massive and not matrix.profile.binary
        return cls(encoded, ends, placement.symmetric, proposals, counts)

    def embedded(self, sources: Sources) -> "Term":
        """The same term over label sets that have more items, or another order."""
        if in_place(sources):
            return self
        old = self.encoded.cells
        new = embed_cells(old, sources)
        proposals = [new if each is old else embed_cells(each, sources) for each in self.proposals]
        encoding = embed_encoding(self.encoded.encoding, sources)
        encoded = replace(self.encoded, cells=new, encoding=encoding, sources=sources)
        return self._replace(encoded=encoded, proposals=proposals)


def make_task(
    terms: Sequence[Term],
    proportions: Proportions,
    priors: Sequence[LabelPrior | Prior | None] | None = None,
    known: Sequence[np.ndarray | None] | None = None,
) -> Task:
    """A label set has its entry of `priors`, or else `proportions`."""
    count = 1 + max(max(term.ends) for term in terms)
    concentration = np.asarray(proportions.concentration, float_type())
    plain = replace(proportions, concentration=concentration)
    own = [
        cast(Differentiated(prior) if isinstance(prior, LabelPrior) else prior)
        for prior in priors or [None] * count
    ]
    problem = proposal = Problem(
        tuple(term.encoded.cells for term in terms),
        tuple(prior or plain for prior in own),
        tuple(known or [None] * count),  # type: ignore[arg-type]
        tuple(term.ends for term in terms),
        tuple(term.symmetric for term in terms),
    )
    if any(own):
        proposal = replace(proposal, priors=(plain,) * count)
    if any(cells is not term.encoded.cells for term in terms for cells in term.proposals):
        each = ((cells, term.ends, term.symmetric) for term in terms for cells in term.proposals)
        parts, ends, symmetric = zip(*each, strict=True)
        proposal = replace(proposal, parts=parts, ends=ends, symmetric=symmetric)
    encoded = tuple(term.encoded for term in terms)
    return Task(problem, proposal, encoded, any(term.counts for term in terms))
