"""From (row, column, text) records to links and their word counts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer

from lbmx.data.intake import as_pandas


@dataclass(frozen=True, eq=False)
class Corpus:
    """Link e joins `ends[0][e]` to `ends[1][e]`, and `counts[e]` pools the words of its texts."""

    names: tuple[np.ndarray, np.ndarray]
    vocabulary: np.ndarray
    ends: tuple[np.ndarray, np.ndarray]
    counts: sp.csr_array
    unobserved: sp.csr_array  # (n, d): pairs that are neither linked nor known not to be

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.names[0]), len(self.names[1])

    def layer(self, values: np.ndarray) -> sp.csr_array:
        """The (n, d) matrix with a value on each link."""
        return sp.csr_array((values, self.ends), self.shape)

    def within(self, rows: np.ndarray, columns: np.ndarray) -> "Corpus":
        """The links among some rows and columns, which are given in order."""
        kept = np.isin(self.ends[0], rows) & np.isin(self.ends[1], columns)
        names = self.names[0][rows], self.names[1][columns]
        ends = (
            np.searchsorted(rows, self.ends[0][kept]),
            np.searchsorted(columns, self.ends[1][kept]),
        )
        return Corpus(
            names, self.vocabulary, ends, self.counts[kept], self.unobserved[rows][:, columns]
        )


def _frame(given: Any, name: str, fields: list[str]) -> pd.DataFrame:
    """Columns go by name where all the names are there, and else by position."""
    given = as_pandas(given)
    try:
        frame = given if isinstance(given, pd.DataFrame) else pd.DataFrame(list(given))
    except (TypeError, ValueError):
        raise ValueError(f"`{name}` must be a DataFrame or a list of tuples.") from None
    if set(fields) <= set(frame.columns):
        frame = frame[fields]
    if frame.empty:
        return pd.DataFrame(columns=fields)
    if frame.shape[1] != len(fields):
        raise ValueError(
            f"`{name}` must have the columns {fields}, by name or in that order; got "
            f"{list(frame.columns[:10])}."
        )
    frame = frame.set_axis(fields, axis=1)
    for field in fields[:2]:
        if (gaps := frame[field].isna().to_numpy()).any():
            raise ValueError(f"Record {gaps.argmax()} of `{name}` has no {field}.")
    return frame


def _names(column: pd.Series, others: pd.Series, known: Any) -> pd.Index:
    """A categorical column's categories, or the names in the order in which they come."""
    if known is not None:
        for each in column, others:
            if len(new := each[~each.isin(known)]):
                raise ValueError(f"The fit had no {column.name} {new.iloc[0]!r}.")
        return pd.Index(known)
    declared = isinstance(column.dtype, pd.CategoricalDtype)
    names = column.cat.categories if declared else pd.Index(column.unique())
    return (
        names.append(pd.Index(new)) if len(new := others[~others.isin(names)].unique()) else names
    )


def _count_words(texts: pd.Series, vectorizer: Any, known: Any) -> tuple[sp.csr_array, np.ndarray]:
    texts = texts.astype(object).where(texts.notna(), "")
    for number, text in enumerate(texts):
        if not isinstance(text, str):
            raise ValueError(f"The text of record {number} is {text!r}, not a string.")
    if not (known is None or vectorizer is None or isinstance(vectorizer, CountVectorizer)):
        raise ValueError("New texts need the fit's CountVectorizer: set it as `vectorizer`.")
    vectorizer = CountVectorizer() if vectorizer is None else clone(vectorizer)
    if known is not None:
        vectorizer.set_params(vocabulary=list(known))
    try:
        counts = sp.csr_array(vectorizer.fit_transform(texts.tolist()), dtype=float)
    except ValueError as error:
        raise ValueError(f"No words could be counted in the texts: {error}") from error
    if (known is None and not counts.nnz) or (counts.data != np.abs(np.rint(counts.data))).any():
        raise ValueError("`vectorizer` must find words and count them, as CountVectorizer does.")
    return counts, np.asarray(vectorizer.get_feature_names_out(), object)


def as_corpus(
    records: Any, unobserved: Any, vectorizer: Any, names: tuple = (None, None), words: Any = None
) -> Corpus:
    """`names` and `words` are a fit's, where the records must keep to them."""
    frame = _frame(records, "X", ["row", "column", "text"])
    hidden = _frame([] if unobserved is None else unobserved, "unobserved", ["row", "column"])
    if frame.empty:
        raise ValueError("`X` has no record.")
    rows, columns = (
        _names(frame[side], hidden[side], known)
        for side, known in zip(("row", "column"), names, strict=True)
    )
    shape = len(rows), len(columns)

    def places(pairs: pd.DataFrame) -> np.ndarray:
        ends = rows.get_indexer(pairs["row"]), columns.get_indexer(pairs["column"])
        return np.ravel_multi_index(ends, shape)

    (links, owner), unknown = (
        np.unique(places(frame), return_inverse=True),
        np.unique(places(hidden)),
    )
    if len(both := np.intersect1d(links, unknown)):
        i, j = np.unravel_index(both[0], shape)
        raise ValueError(f"The pair ({rows[i]}, {columns[j]}) has a record, yet is `unobserved`.")
    counts, vocabulary = _count_words(frame["text"], vectorizer, words)
    pooling = sp.csr_array((np.ones(len(owner)), (owner, np.arange(len(owner)))))
    return Corpus(
        (rows.to_numpy(), columns.to_numpy()),
        vocabulary,
        np.divmod(links, shape[1]),
        pooling @ counts,
        sp.csr_array((np.ones(len(unknown)), np.divmod(unknown, shape[1])), shape),
    )
