"""The multipartite block model."""

import copy
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from lbmx.data.alignment import find_names, join_names
from lbmx.data.intake import as_named
from lbmx.data.named import NamedMatrix
from lbmx.estimators.base import BlockModel
from lbmx.estimators.given import Given
from lbmx.estimators.label_sets import LabelSet
from lbmx.estimators.lbm import LatentBlockModel
from lbmx.estimators.linked import Alignment, check_keys, rearranged
from lbmx.estimators.reading import read_table
from lbmx.estimators.sbm import StochasticBlockModel
from lbmx.estimators.searched import SearchedModel
from lbmx.estimators.settings import Settings, check_settings
from lbmx.results import parameters, placing, tables
from lbmx.results.result import FitResult, Key, key_text
from lbmx.results.rows import Rows, read_columns

_BY_TABLE = "family", "effects", "degree_corrected", "directed", "unstored", "missing"
_BY_SET = "n_clusters", "init", "proportions"


def _check_entries(value: Any, options: Any, name: str) -> None:
    for entry in value if isinstance(value, Mapping) else ():
        if entry not in options:
            raise ValueError(f"`{name}` names {entry!r}, which is not among {list(options)}.")


def _entry(value: Any, side: tuple, default: Any, name: str) -> Any:
    """A side's share of an argument that is keyed by set, and perhaps by part."""
    if not isinstance(value, Mapping):
        return value
    value = value.get(side[0], default)
    if side[1] and isinstance(value, Mapping):
        if side[1] not in value:
            raise ValueError(f"`{name}[{side[0]!r}]` has no entry for the columns {side[1]!r}.")
        return value[side[1]]
    return value


@contextmanager
def _about(key: Key) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"In the table {key!r}: {error}") from None


@dataclass(eq=False, repr=False, kw_only=True)
class MultipartiteBlockModel(Settings, SearchedModel):
    """Cluster several sets of items at once, from any tables and graphs that link them.

    Each set has one clustering, which all its tables share, and each table has its own family and
    blocks. That covers a graph with several layers, an ecological web, and a graph whose nodes have
    attributes (Bar-Hen, Barbillon and Donnet 2022).

    Parameters
    ----------
    n_clusters : int, range, "auto", or a dict of those by set
        A set that the dict leaves out is "auto".
    family, effects, degree_corrected, directed, unstored, missing
        As in `LatentBlockModel` and `StochasticBlockModel`: one value for all the tables, or a dict
        by key. A table that the dict leaves out has the default.
    init : str, or a dict of labels by set
        As in `LatentBlockModel`.
    proportions : "free", "equal", or a dict of `LabelPrior` by set
        As in `LatentBlockModel`.
    engine, n_init, max_iter, max_time, tol, criterion, search, concentration
        As in `LatentBlockModel`.
    dtype, verbose, random_state
        As in `LatentBlockModel`.

    Attributes
    ----------
    labels_, proba_, weights_, order_, n_clusters_, names_ : dict
        By set: as the rows' in `LatentBlockModel`, and the items' names in that order. The columns
        of a table of mixed types are keyed by type within their set.
    coefficients_ : dict
        By set, for those with features: as `LatentBlockModel.row_coefficients_`.
    params_, family_, effects_ : dict
        By key: as in `LatentBlockModel`.
    matched_ : DataFrame
        For each table and each set that it shares: its number of `items`, how many are `matched`
        in another table, and how many of the set's are `absent` from it.
    levels_ : DataFrame or None
        The hierarchy, with a column for each set. The set that most tables have leads it.
    explanation_, criterion_, dispersion_, elbo_, icl_, criteria_
        As in `LatentBlockModel`.
    history_, n_iter_, converged_, draws_, size_posterior_, search_, starts_
        As in `LatentBlockModel`.

    Examples
    --------
    Each layer shows half of the structure, and together they show four groups.

    >>> import numpy as np
    >>> group = np.arange(24) % 4
    >>> work, kin = ((x[:, None] == x) - np.eye(24) for x in (group // 2, group % 2))
    >>> layers = {("people", "people", "work"): work, ("people", "people", "kin"): kin}
    >>> MultipartiteBlockModel(random_state=0).fit(layers).n_clusters_
    {'people': 4}
    """

    directed: Any = None

    def _plain(self, key: Key) -> BlockModel:
        """The estimator that has one table's settings."""
        model = StochasticBlockModel() if key[0] == key[1] else LatentBlockModel()
        if key[0] != key[1]:  # a set's items cannot be irrelevant to one table alone
            model.set_params(irrelevant_columns=False, n_factors=0)
        for name, value in self.get_params(False).items():
            if name in _BY_TABLE and isinstance(value, Mapping):
                value = value.get(key, getattr(model, name, None))
            if name in model.get_params(False) and name not in _BY_SET:
                setattr(model, name, value)
        return model

    def fit(self, X: Any, y: Any = None, *, features: Any = None, known_labels: Any = None) -> Self:
        """Find each set's clusters and each table's blocks.

        Parameters
        ----------
        X : dict
            `(rows' set, columns' set)` -> anything that `LatentBlockModel.fit` takes. The same set
            twice makes a graph, and a third entry names a layer. Tables are aligned by their names,
            and an item that a table lacks is missing there. Without names they go by position.
        y : None
            Ignored. It is there for scikit-learn's pipelines.
        features : dict, optional
            By set, a table that explains membership, as in `LatentBlockModel.fit`.
        known_labels : dict, optional
            By set, labels to hold fixed, with -1 for unknown ones.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit(X, features, known_labels)

    def _given(self, X: Any, features: Any, known: Any) -> Given:
        check_keys(X)
        for name in _BY_TABLE:
            _check_entries(getattr(self, name), X, name)
        own = {}
        for key, table in X.items():
            with _about(key):
                check_settings(plain := self._plain(key))
                own[key] = read_table(plain, table, key[0] == key[1])
        aligned = Alignment.of({key: table.named for key, table in own.items()})
        by_set = {name: getattr(self, name) for name in _BY_SET}
        for name, value in (by_set | {"features": features, "known_labels": known}).items():
            _check_entries(value, aligned.names, name)
            shared = name == "n_clusters" or value is None or isinstance(value, str)
            if not (shared or isinstance(value, Mapping)):
                raise ValueError(
                    f"`{name}` must be a dict, keyed by the sets {list(aligned.names)}."
                )

        # The columns of a table of mixed types are a label set for each type.
        members: dict[tuple, Any] = {(name, None): None for name in aligned.names}
        for key, reading in own.items():
            table = reading.table
            arguments = getattr(reading.terms[0].asked.family, "arguments", ())
            if len(X) > 1 and key[0] != key[1] and "diagonal" in arguments:
                raise ValueError(
                    f"The family of {key!r} takes `diagonal`, so it must be fitted alone."
                )
            if table.parts[0].name is not None:
                if sum(key[1] in other[:2] for other in X) > 1:
                    raise ValueError(
                        f"The table {key!r} has columns of several types, so no other table can "
                        f"share its set {key[1]!r}."
                    )
                del members[key[1], None]
                members |= {(key[1], part.name): part.columns for part in table.parts}
        sides, lengths = list(members), dict[Hashable, int]()
        for key, reading in own.items():
            (rows, columns), parts = aligned.sources[key], reading.table.parts
            lengths |= {key[0]: len(rows), key[1]: len(columns)}
            ends = sides.index((key[0], None)), *(sides.index((key[1], p.name)) for p in parts)
            sources = [
                (rows, columns if p.columns is None else np.arange(len(p.columns))) for p in parts
            ]
            named: Any = {"row_names": aligned.names[key[0]], "column_names": aligned.names[key[1]]}
            reading = reading.over(ends, sources)
            own[key] = replace(reading, table=replace(reading.table, key=key, **named))
        sets = []
        for side, at in members.items():
            each = LabelSet(
                f"items of {side[0]!r}",
                lengths[side[0]],
                _entry(self.n_clusters, side, "auto", "n_clusters"),
                None if isinstance(self.init, str) else _entry(self.init, side, None, "init"),
                _entry(known, side, None, "known_labels"),
                _entry(self.proportions, side, None, "proportions"),
            )
            given = (features or {}).get(side[0])
            sets.append(each.checked(aligned.names[side[0]], given, f"features[{side[0]!r}]", at))
        matched = aligned.report()
        told = " ".join(
            f"The tables share {found['matched'].max():,} of the "
            f"{(found['items'] + found['absent']).max():,} {name}."
            for name, found in matched.groupby("set", sort=False)
        )
        return Given(tuple(own.values()), tuple(sets), tuple(sides), told, {"matched": matched})

    def _adopt(self, fitted: FitResult) -> None:
        super()._adopt(fitted)
        sides = zip(*map(self._side, range(len(fitted.sets))), strict=True)
        self.labels_, self.proba_, self.weights_, self.order_, own = map(fitted.by_set, sides)
        self.coefficients_ = {
            name: own[name]
            for side, (name, _) in enumerate(fitted.sets)
            if side in fitted.solution.coefficients
        }
        self.n_clusters_ = fitted.by_set(fitted.solution.sizes)
        self.matched_ = fitted.extras["matched"]
        views = self._views
        self.names_ = {
            key[axis]: view.names(axis).to_numpy() for key, view in views.items() for axis in (0, 1)
        }
        self.params_, self.family_, self.effects_ = (
            {key: parameters.described(view)[i] for key, view in views.items()} for i in range(3)
        )

    @property
    def _views(self) -> dict[Any, FitResult]:
        """The fit as each table sees it, by key."""
        fitted = self._fitted
        return {table.key: view for table, view in zip(fitted.tables, fitted.views, strict=True)}

    def _wanted(self, n_clusters: Any) -> tuple:
        fitted = self._fitted
        if not isinstance(n_clusters, Mapping):
            return n_clusters, *fitted.solution.sizes[1:]
        _check_entries(n_clusters, self.names_, "n_clusters")
        pairs = zip(fitted.sets, fitted.solution.sizes, strict=True)
        return tuple(_entry(n_clusters, side, size, "n_clusters") for side, size in pairs)

    def _tables(self, X: Any, covariates: Any) -> list[Rows]:
        tables = self.aligned(X)
        _check_entries(self.params_, tables, "the fit")
        return [self.table(key)._rows(tables[key], None, whole=True) for key in self.params_]

    def table(self, key: Key) -> BlockModel:
        """One table's part of the fit, for its plots, diagnostics, summary and predicted cells.

        Parameters
        ----------
        key : tuple
            One of the keys that `fit` was given.

        Returns
        -------
        LatentBlockModel or StochasticBlockModel
            A fitted model over the whole of both sets, so that it also predicts the cells of the
            items that the table lacked. Its data are `aligned(X)[key]`, and its criteria are the
            whole fit's.
        """
        _check_entries({key: None}, self._views, "key")
        model = self._plain(key)
        model._adopt(self._views[key])
        model.n_clusters = copy.copy(model.n_clusters_)
        return model

    def aligned(self, X: Any) -> dict[Key, NamedMatrix]:
        """Tables in the order of `names_`, with missing cells for the items that they lack.

        Parameters
        ----------
        X : dict
            Some or all of the fitted tables, by key.

        Returns
        -------
        dict
            A `NamedMatrix` for each key.
        """
        _check_entries(X, self._views, "X")
        return {key: self._arranged(key, as_named(table), {}) for key, table in X.items()}

    def _arranged(self, key: Key, table: NamedMatrix, new: dict[int, tuple]) -> NamedMatrix:
        """`new` has the names and the sources of an axis that is not the fitted set's."""
        view, given = self._views[key], (table.row_names, table.column_names)
        names, axes = (view.row_names, view.column_names), []
        with _about(key):
            for axis, name in enumerate(key[:2]):
                old = names[axis], view.shape[axis]
                if axis in new:
                    axes.append(new[axis])
                else:
                    axes.append((old[0], find_names(*old, given[axis], table.shape[axis], name)))
        return rearranged(table, *zip(*axes, strict=True), unstored=self._plain(key).unstored)

    def predict_proba(self, X: Any, *, on: Hashable = None, features: Any = None) -> np.ndarray:
        """The memberships of new items of one set, from their cells in any of its tables.

        Parameters
        ----------
        X : dict
            By key, the new items' cells with the fitted items, laid out as in `fit`. In a graph,
            new nodes are the rows. It may be empty, if the set has features.
        on : str, optional
            The set of the new items. By default, the one that leads `levels_`.
        features : table, optional
            Those of the new items, if the set had features.

        Returns
        -------
        (new items, clusters) array
            In the order in which the items first come in X.
        """
        fitted = self._fitted
        on = fitted.sets[0][0] if on is None else on
        _check_entries({on: None}, [name for name, part in fitted.sets if part is None], "on")
        _check_entries(X or {}, [key for key in self.params_ if on in key[:2]], "X")
        given = {key: (as_named(table), key.index(on)) for key, table in (X or {}).items()}
        axes = {
            repr(key): ((table.row_names, table.column_names)[axis], table.shape[axis])
            for key, (table, axis) in given.items()
        }
        names, sources = join_names(axes, on) if axes else (None, {})
        scores: Any = 0.0
        for key, (table, axis) in given.items():
            model = self.table(key)
            table = self._arranged(key, table, {axis: (names, sources[repr(key)])})
            with _about(key):
                if axis:
                    cells = read_columns(model._fitted, table, table.shape[1])
                else:
                    cells = model._rows(table, None)
                scores = scores + placing.cell_scores(model._fitted, cells)
        side, length = fitted.sets.index((on, None)), len(scores) if given else None
        scores = scores + placing.log_prior(fitted, side, features, names, length)
        return placing.memberships(fitted, side, scores)

    def predict(self, X: Any, *, on: Hashable = None, features: Any = None) -> np.ndarray:
        """The most probable cluster of each new item.

        Parameters
        ----------
        X, on, features
            As in `predict_proba`.

        Returns
        -------
        (n,) ndarray
            Each one's cluster, from 0.
        """
        return self.predict_proba(X, on=on, features=features).argmax(1)

    def item_table(self) -> pd.DataFrame:
        """Every item of every set.

        Returns
        -------
        DataFrame
            Each item's `set`, `name`, `cluster`, and `probability` of being in it.
        """
        frames = {}
        for key, view in self._views.items():
            for axis, name in enumerate(key[:2]):
                frame = tables.items(view, axis)
                within = f"{name}." + frame.pop("set") if "set" in frame else name
                frames[name] = frame.assign(set=within)[["set", *frame]]
        return pd.concat(frames.values(), ignore_index=True)

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """A line for each parameter of each block of each table.

        Parameters
        ----------
        level : float
            That of the intervals, where the engine gives any.

        Returns
        -------
        DataFrame
            The `table`, then the columns of `LatentBlockModel.summary`.
        """
        frames = {key_text(key): self.table(key).summary(level) for key in self._views}
        return pd.concat(frames, names=["table"]).reset_index(0).reset_index(drop=True)
