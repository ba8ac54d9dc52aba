"""All that a fit was given, and the result that it makes of the judge's choice."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from lbmx.estimators.label_sets import LabelSet
from lbmx.estimators.reading import Reading
from lbmx.model.strays import stray_cells
from lbmx.results.explanation import candidates_table, explain
from lbmx.results.result import FitResult, key_text
from lbmx.selection.dataset import Observed
from lbmx.selection.judging.choosing import Choice, Fit


@dataclass(frozen=True, eq=False)
class Given:
    """The tables and the label sets. The other fields go to the result as they are."""

    readings: tuple[Reading, ...]
    label_sets: tuple[LabelSet, ...]
    sets: tuple = ()
    explanation: str = ""
    extras: dict[str, Any] = field(default_factory=dict)
    data: Any = None  # the cells, where they have a third axis

    @property
    def terms(self) -> tuple[Observed, ...]:
        return tuple(term for reading in self.readings for term in reading.terms)

    def precision(self, dtype: Any) -> str:
        """The one that was asked for; but float32 cannot hold a total of counts beyond 2 ** 24."""
        for term in self.terms:
            profile, family = term.matrix.profile, term.asked.family
            counts = profile.counts and (family is None or family.discrete)
            if counts and profile.mean * profile.observed / min(term.matrix.shape) > 2**24:
                return "float64"
        return np.dtype(dtype).name

    def result(self, fit: Fit, dtype: str = "float32") -> FitResult:
        tables, encodings = [], iter(fit.encodings)
        for table in (reading.table for reading in self.readings):
            parts, masks = (
                tuple(replace(part, encoding=next(encodings)) for part in own)
                for own in (table.parts, table.masks)
            )
            tables.append(replace(table, parts=parts, masks=masks))
        solution = fit.outcome.solution
        return FitResult(
            tuple(tables),
            fit.outcome,
            self.sets,
            {i: x for i, each in enumerate(self.label_sets) if (x := each.assessed(solution, i))},
            tuple(each.known for each in self.label_sets),
            replace(self, label_sets=(), extras={}).result(fit.seen, dtype) if fit.seen else None,
            self.explanation,
            self.extras,
            dtype,
        )

    def chosen(self, choice: Choice, dtype: str) -> FitResult:
        """The result, with the judge's table, its reasons, and the cells that were set aside."""
        result, names, strays = self.result(choice.fit, dtype), list[str | None](), []
        for reading, view in zip(self.readings, result.views, strict=True):
            key = reading.table.key
            for part, term in zip(view.parts, reading.terms, strict=False):
                words = key_text(key or ()), part.name and repr(part.name)
                names.append(" ".join(filter(None, words)))
                if (bounds := part.encoding.bounds) is not None:
                    rows, columns = term.places()
                    i, j, values = stray_cells(term.matrix, bounds[:, columns]).T
                    found = {"table": key_text(key)} if key else {}
                    found["row"] = view.names(0)[rows[i.astype(int)]]
                    found["column"] = view.names(1)[view.columns(part)[columns[j.astype(int)]]]
                    strays.append(pd.DataFrame(found | {"value": values}))
            names += [None] * len(reading.table.masks)
        extras = self.extras | {"candidates": candidates_table(choice, names)}
        extras["cell_means"] = tuple(float(term.matrix.profile.mean) for term in self.terms)
        sentences = [self.explanation, explain(choice, names)]
        if strays:
            extras["stray_cells"] = table = pd.concat(strays, ignore_index=True)
            sentences.append(
                f"`stray_cells_` lists the {len(table):,} cell(s) that were set aside."
            )
        return replace(result, explanation=" ".join(filter(None, sentences)), extras=extras)
