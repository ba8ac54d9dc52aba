"""An estimator's arguments, checked and turned into a plan."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any

import numpy as np

from lbmx.arguments import at_least, by_side, one_of
from lbmx.engines import as_chain
from lbmx.model.label_priors import LabelPrior
from lbmx.selection.criteria import NAMES
from lbmx.selection.starting.starts import KINDS

_NUMBER = int | float | np.floating | np.integer


@dataclass(eq=False, repr=False)
class Settings:
    """The arguments that matrices, graphs and linked tables share: see `LatentBlockModel`."""

    n_clusters: Any = "auto"
    _: KW_ONLY
    family: Any = "auto"
    engine: Any = "vem"
    effects: Any = "auto"
    degree_corrected: Any = None
    missing: Any = "at_random"
    init: Any = "auto"
    n_init: Any = "auto"
    max_iter: int | None = None
    max_time: float | None = None
    tol: float = 1e-5
    criterion: str = "auto"
    search: str = "greedy"
    proportions: Any = "free"
    concentration: float = 4.0
    unstored: Any = "zero"
    dtype: Any = "float32"
    verbose: int | bool | None = None
    random_state: Any = None


def check_settings(model: Any) -> None:
    """What can be checked with no data."""
    one_of("criterion", model.criterion, ("auto", *NAMES, "held_out"))
    given = model.proportions
    if not isinstance(given, Mapping | tuple | list | LabelPrior):
        one_of("proportions", given, ("free", "equal"))
    elif not isinstance(given, LabelPrior):
        for each in given.values() if isinstance(given, Mapping) else given:
            if not isinstance(each, LabelPrior):
                one_of("proportions", each, ("free", None))
    one_of("search", model.search, ("greedy", "grid"))
    if not isinstance(model.missing, Mapping):
        one_of("missing", model.missing, ("at_random", "informative"))
    for name in "degree_corrected", "directed":
        if not isinstance(getattr(model, name, None), np.bool_ | Mapping):
            one_of(name, getattr(model, name, None), (None, True, False))
    one_of("dtype", np.dtype(model.dtype).name, ("float32", "float64"))
    as_chain(model.engine)
    if isinstance(model.init, str):
        one_of("init", model.init, ("auto", *KINDS))
    if model.max_iter is not None:
        at_least(1, max_iter=model.max_iter)
    if model.n_init not in ("auto", None):
        at_least(1, n_init=model.n_init)
    if model.max_time is not None and not (
        isinstance(model.max_time, _NUMBER) and model.max_time > 0
    ):
        raise ValueError(
            f"`max_time` must be a positive number of seconds; got {model.max_time!r}."
        )
    if not (isinstance(model.tol, _NUMBER) and model.tol >= 0):
        raise ValueError(f"`tol` must be a number, 0 or more; got {model.tol!r}.")
    if not (isinstance(model.concentration, _NUMBER) and 0 < model.concentration < np.inf):
        raise ValueError(f"`concentration` must be a positive number; got {model.concentration!r}.")


def check_engines(model: Any, name: str, supported: Sequence[str]) -> None:
    """Refuse the engines that the model or the family called `name` cannot run on."""
    for engine in as_chain(model.engine):
        if engine.name not in supported:
            raise ValueError(
                f"{name} does not support the engine {engine.name or type(engine).__name__!r}; "
                f"it takes {list(supported)}."
            )


def as_labels(given: Any, length: int, items: str, name: str, least: int) -> np.ndarray:
    labels = np.asarray(given)
    if labels.shape != (length,):
        raise ValueError(
            f"`{name}` needs a label for each of the {length} {items}; got shape {labels.shape}."
        )
    if (
        labels.dtype.kind not in "biuf"
        or not ((labels >= least) & (labels == np.rint(labels.astype(float)))).all()
    ):
        unknown = ", and -1 for unknown" if least else ""
        raise ValueError(f"The labels in `{name}` must be whole numbers from 0{unknown}.")
    if labels.max() >= length:
        raise ValueError(
            f"`{name}` has the label {labels.max()}, but there are only {length} {items}."
        )
    return labels.astype(np.int32)


def sizes_by_side(n_clusters: Any, sets: Sequence[str | None] = (None,)) -> tuple:
    """An entry for the rows, and one for each set of columns. One value serves them all."""
    pair = isinstance(n_clusters, tuple | list | np.ndarray)
    return tuple(by_side(tuple(n_clusters) if pair else (n_clusters,) * 2, sets, "n_clusters"))


def allowed_sizes(
    asked: Any, length: int, items: str, least: int, name: str = "n_clusters"
) -> Sequence[int]:
    """The numbers of clusters that one side may take, in order."""
    sizes: Sequence[int]
    if isinstance(asked, str) and asked == "auto":
        sizes = range(1, length + 1)
    elif isinstance(asked, Integral) and not isinstance(asked, bool):
        sizes = range(int(asked), int(asked) + 1)
    elif isinstance(asked, range):
        sizes = asked if asked.step > 0 else asked[::-1]
    else:
        raise ValueError(f"`{name}` takes a whole number, a range or 'auto'; got {asked!r}.")
    if not sizes or sizes[0] < 1:
        raise ValueError(f"`{name}` must be 1 or more, and a range not empty; got {asked!r}.")
    if sizes[0] > length:
        raise ValueError(
            f"{sizes[0]} {name[2:]} were asked for, but there are only {length} {items}."
        )
    if sizes[-1] < least:
        raise ValueError(
            f"The labels given for the {items} need {least} clusters, not {sizes[-1]}."
        )
    return sizes[
        max(0, -((sizes[0] - least) // sizes.step)) : (length - sizes[0]) // sizes.step + 1
    ]
