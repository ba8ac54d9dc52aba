"""Features that explain membership: their design matrix, and their coefficients."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.special import log_softmax, ndtri

from lbmx.data.alignment import rows_by_name
from lbmx.data.intake import as_named, is_text
from lbmx.model.label_priors import SCALE

MOST_COLUMNS = 100  # of a design: a step of the fit takes the square of their number
_SWAYED = 0.5  # log-odds by which a wider prior would move an item


def _frame(given: Any, names: Any, length: int | None, what: str) -> pd.DataFrame:
    """A line for each item, in the order of `names`."""
    if isinstance(given, pd.Series):
        given = given.to_frame("x0" if given.name is None else given.name)
    elif isinstance(given, dict):
        given = pd.DataFrame(given)
    elif isinstance(given, list | tuple | np.ndarray | pd.Categorical) and np.ndim(given) < 3:
        given = pd.DataFrame(given).infer_objects().add_prefix("x")
        names = None
    named = as_named(given)
    if len(named.shape) != 2 or not 0 < named.shape[1] < MOST_COLUMNS:
        raise ValueError(
            f"`{what}` must be a table of 1 to {MOST_COLUMNS - 1} columns; got the shape "
            f"{named.shape}. Many attributes are better modelled as a table of their own, in "
            "MultipartiteBlockModel."
        )
    frame = pd.DataFrame(named.data.toarray() if sp.issparse(named.data) else named.data)
    labels = frame.add_prefix("x").columns if named.column_names is None else named.column_names
    frame = frame.set_axis([str(label) for label in labels], axis=1)
    if not frame.columns.is_unique:
        raise ValueError(
            f"`{what}` has two columns {frame.columns[frame.columns.duplicated()][0]!r}."
        )
    frame = frame.iloc[rows_by_name(names, named.row_names, f"`{what}`")]
    if length not in (None, len(frame)):
        raise ValueError(f"`{what}` needs a line for each of {length} items; got {len(frame)}.")
    return frame


def _numbers(column: pd.Series, what: str) -> np.ndarray:
    if is_text(column) or column.dtype.kind in "mMc":
        raise ValueError(
            f"The feature {column.name!r} of `{what}` holds {column.dtype}, not numbers."
        )
    values = column.to_numpy(float, na_value=np.nan)
    if np.isinf(values).any():
        raise ValueError(f"The feature {column.name!r} of `{what}` is infinite for some item.")
    return values


def _texts(column: pd.Series) -> np.ndarray:
    return np.where(column.isna(), "missing", column.astype(object).map(str)).astype(object)


@dataclass(frozen=True, eq=False)
class Design:
    """How features become standard columns, after a column of ones.

    A category has an indicator for each of its `levels` but the first. A number that had gaps in
    the fit has an indicator of those, and a gap counts as the mean.
    """

    features: list[str]
    levels: dict[str, list[str]]
    gapped: list[str]
    centre: Any = 0.0
    scale: Any = 1.0
    errors: np.ndarray | None = None  # of the chosen model's coefficients
    values: Any = None  # the fitted items' standard columns

    @classmethod
    def learn(
        cls, given: Any, names: Any, length: int, what: str, kept: Any = slice(None)
    ) -> "Design":
        """The design of the `kept` items."""
        frame, levels = _frame(given, names, length, what).iloc[kept], {}
        for name, column in frame.items():
            if is_text(column):
                found = set(_texts(column))
                declared = map(str, getattr(column.dtype, "categories", ()))
                order = dict.fromkeys([*declared, *sorted(found)])
                levels[name] = [level for level in order if level in found]
        gapped = [name for name in frame if name not in levels and frame[name].isna().any()]
        design = cls(list(frame.columns), levels, gapped)
        if len(design.names) > MOST_COLUMNS:
            name = max(levels, key=lambda name: len(levels[name]), default=None)
            many = (
                f" {name!r} has {len(levels[name])} levels: drop it, or pool some." if name else ""
            )
            raise ValueError(
                f"`{what}` makes {len(design.names)} coefficients for each cluster, and the limit "
                f"is {MOST_COLUMNS}.{many}"
            )
        raw = pd.DataFrame(design._raw(frame, what))
        flat = ~(raw.max() > raw.min()).to_numpy()
        # An indicator keeps a step of 2, so that the prior of a rare level is not wider.
        scale = np.where(flat, 1, np.where(raw.isin([0, 1]).all(), 0.5, raw.std(ddof=0)))
        design = replace(design, centre=raw.mean().fillna(0).to_numpy(), scale=scale)
        values = design._standard(frame, what)
        constant = [
            *np.array(design.names[1:])[flat],
            *(k for k, x in levels.items() if len(x) < 2),
        ]
        if constant:
            warnings.warn(
                f"In `{what}`, {_listed(constant)} constant, and explain nothing.", stacklevel=6
            )
        varying = values[:, 1:][:, ~flat]
        sizes, directions = np.linalg.eigh(varying.T @ varying / len(values))
        if (tied := (np.abs(directions[:, sizes < 1e-8]) > 1e-3).any(1)).any():
            warnings.warn(
                f"In `{what}`, {_listed(np.array(design.names[1:])[~flat][tied])} collinear: the "
                "clusters stand, but the data cannot tell these coefficients apart.",
                stacklevel=6,
            )
        return replace(design, values=values)

    @property
    def names(self) -> list[str]:
        names = ["intercept"]
        for name in self.features:
            levels = self.levels.get(name)
            names += [name] if levels is None else [f"{name}[{level}]" for level in levels[1:]]
            names += [f"{name}[missing]"] * (name in self.gapped)
        return names

    def _raw(self, frame: pd.DataFrame, what: str) -> np.ndarray:
        columns = [np.zeros((len(frame), 0))]
        for name in self.features:
            if name not in frame:
                raise ValueError(f"`{what}` lacks {name!r}; the fit had {self.features}.")
            if name in self.levels:
                texts, levels = _texts(frame[name]), self.levels[name]
                if new := set(texts) - set(levels):
                    raise ValueError(
                        f"The feature {name!r} has the level {min(new)!r}, and the fit saw only "
                        f"{levels}."
                    )
                columns.append(texts[:, None] == np.array(levels[1:], object))
            else:
                values = _numbers(frame[name], what)[:, None]
                columns += [values, np.isnan(values)][: 1 + (name in self.gapped)]
        return np.hstack(columns, dtype=float)

    def _standard(self, frame: pd.DataFrame, what: str) -> np.ndarray:
        values = np.nan_to_num((self._raw(frame, what) - self.centre) / self.scale)
        return np.c_[np.ones(len(values)), values]

    def log_proba(
        self, weights: np.ndarray, given: Any, names: Any, length: int | None, what: str
    ) -> np.ndarray:
        """The prior of new items' labels."""
        frame = _frame(given, names, length, what)
        if isinstance(given, list | tuple | np.ndarray) and frame.shape[1] == len(self.features):
            frame = frame.set_axis(self.features, axis=1)
        return log_softmax(self._standard(frame, what) @ weights, 1)

    @property
    def _units(self) -> np.ndarray:
        """From weights of the standard columns to those of the features."""
        units = np.diag(np.r_[1, 1 / self.scale])
        units[0, 1:] = -self.centre / self.scale
        return units

    def coefficients(self, weights: np.ndarray) -> np.ndarray:
        """(..., P, K - 1): log-odds against cluster 0, in the features' own units."""
        return self._units @ (weights[..., 1:] - weights[..., :1])

    def assessed(self, weights: np.ndarray, memberships: np.ndarray, what: str) -> "Design":
        """With standard errors, from the information that doubt about the labels leaves (Louis)."""
        values, prior = self.values, np.eye(weights.size) / SCALE**2
        complete = _information(values, np.exp(log_softmax(values @ weights, 1))) + prior
        sizes, directions = np.linalg.eigh(complete - _information(values, memberships))
        root = directions / np.sqrt(np.maximum(sizes, SCALE**-2))
        errors = np.sqrt((self.coefficients(root.T.reshape(-1, *weights.shape)) ** 2).sum(0))
        # Under separation only the prior holds the weights, so they grow with its variance.
        drift = np.linalg.solve(complete, prior @ weights.ravel()).reshape(weights.shape)
        if len(drift) > 1 and np.ptp(values @ drift, axis=1).max() > _SWAYED:
            reach = (np.ptp(values, axis=0) * np.ptp(drift, axis=1))[1:]
            names = np.array(self.names[1:])[reach > reach.max() / 2]
            warnings.warn(
                f"In `{what}`, {_listed(names)} enough to separate some cluster from the others. "
                "The clusters stand, but the prior alone keeps those coefficients finite.",
                stacklevel=6,
            )
        return replace(self, errors=errors)

    def table(self, weights: np.ndarray, chosen: bool) -> pd.DataFrame:
        estimate = self.coefficients(weights)
        errors = self.errors if chosen and self.errors is not None else estimate * np.nan
        index = [self.names, range(1, weights.shape[1])]
        lower, upper = (estimate + ndtri(level) * errors for level in (0.025, 0.975))
        columns = {"estimate": estimate, "std_error": errors, "lower": lower, "upper": upper}
        return pd.DataFrame(
            {name: x.ravel() for name, x in columns.items()},
            pd.MultiIndex.from_product(index, names=["feature", "cluster"]),
        )


def _listed(names: Any) -> str:
    return ", ".join(repr(str(name)) for name in names) + (" is" if len(names) == 1 else " are")


def _information(values: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """The variance of the logit's score, when the labels have these chances."""
    width, size = values.shape[1], chances.shape[1]
    total = np.empty((width, size, width, size))
    for k, l in zip(*np.triu_indices(size), strict=True):
        variance = chances[:, k].astype(float) * ((k == l) - chances[:, l])
        total[:, k, :, l] = total[:, l, :, k] = values.T @ (values * variance[:, None])
    return total.reshape(width * size, -1)
