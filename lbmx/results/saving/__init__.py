"""Saved models: the `save` that every estimator has, and `load`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from lbmx import atomic, storage
from lbmx.families.family import Family
from lbmx.results.saving import version1, version2
from lbmx.results.saving.documents import Reader, Writer


class SavedEstimator(BaseEstimator):
    """The base of every estimator. `lbmx.results.saving.layout` says what its file holds."""

    def save(self, path: str | Path) -> None:
        """Write the fitted model to one file, which `lbmx.load` opens.

        The file holds the settings and everything that was learnt, but not the data.

        Parameters
        ----------
        path : str or Path
            An earlier file there is replaced only once the new one is complete.
        """
        check_is_fitted(self)
        writer = Writer()
        model = writer.write(self)
        storage.write(path, model | {"declarations": writer.declarations()}, writer.arrays)


def load(path: str | Path, family: Any = None) -> Any:
    """Open a model that `save` wrote. Nothing in the file is run.

    Parameters
    ----------
    path : str or Path
        A file from this version of lbmx or from an earlier one.
    family : family, list or dict, optional
        The declared families that the model was fitted with, which a file cannot hold: one, a
        list, or the mapping that `family` was. Built-in families are in the file.

    Returns
    -------
    estimator
        The fitted model, with its settings and all its attributes.

    Raises
    ------
    ValueError
        If the file is foreign, damaged or of a later version, or a declared family is missing.

    Examples
    --------
    >>> import lbmx, numpy as np, tempfile
    >>> model = lbmx.multiway.MFA(2).fit(np.random.default_rng(0).normal(size=(20, 3, 4)))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     model.save(f"{folder}/mfa.lbmx")
    ...     lbmx.load(f"{folder}/mfa.lbmx").scores_.shape
    (20, 2)
    """
    path = Path(path).expanduser()
    atomic.restore(path.parent)
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder, not a saved model")
    if not path.exists():
        raise FileNotFoundError(f"{path}: no such file")
    try:
        document, arrays, version = storage.read(path)
        for migration in (version1, version2)[version - 1 :]:
            document = migration.migrate(document, arrays)
        reader = Reader(arrays)
        reader.declare(document.pop("declarations"), _families(family))
        return reader.read(document)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    except (LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(
            f"{path}: it is damaged, or from a later version of lbmx ({error!r})"
        ) from error


def _families(given: Any) -> list[Family]:
    if isinstance(given, Mapping):
        given = list(given.values())
    if isinstance(given, list | tuple):
        return [family for item in given for family in _families(item)]
    return [given] if isinstance(given, Family) else []
