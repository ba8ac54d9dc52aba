"""The points of a study: each design, at every combination of its arguments."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import product
from numbers import Real
from typing import Any, NamedTuple

from lbmx.arguments import at_least
from lbmx.studies.designs import Design, configured

COLUMNS = {
    "design": str,
    "n": int,
    "d": int,
    "method": str,
    "replicate": int,
    "seed": int,
    "error": float,
    "bayes_error": float,
    "clusters": "Int64",
    "converged": "boolean",
    "batched": bool,
    "failure": "string",
}
_SUMMARY = "grid", "mean", "std_error", "lower", "upper", "fits", "failures", "difference"


class Point(NamedTuple):
    design: Design
    n: int
    d: int
    labels: dict[str, Any]  # the first columns of its rows


def shown(label: Any) -> str:
    return f"{label:g}" if isinstance(label, float) else str(label)


def title(labels: Mapping[str, Any]) -> str:
    bare, names = ("design", "method"), (name for name in labels if name != "grid")
    return ", ".join(str(labels[x]) if x in bare else f"{x} = {shown(labels[x])}" for x in names)


@contextmanager
def drawing(labels: Mapping[str, Any]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        error.add_note(f"While drawing the design {title(labels)}.")
        raise


def _labelled(name: str, given: Any) -> dict[Any, Any]:
    """An argument's values, by what the table shows for each."""
    several = isinstance(given, Iterable) and not isinstance(given, str)
    values: dict[Any, Any] = {}
    for x in given if several else [given]:
        label = x if isinstance(x, Real) else getattr(x, "__name__", str(x))
        value = given[x] if isinstance(given, Mapping) else x
        if values.setdefault(label, value) is not value and not isinstance(value, Real | str):
            raise ValueError(
                f"Two values of `{name}` read {label!r}: give a dict that labels them."
            )
        if name in ("n", "d"):
            at_least(1, **{name: x})
    if not values:
        raise ValueError(f"`{name}` lists no {'size' if name in ('n', 'd') else 'value'}.")
    return values


def points(designs: Mapping[str, Design], n: Any, d: Any, grid: Mapping[str, Any]) -> list[Point]:
    """Every point. A design that cannot take its arguments is refused here, before any fit."""
    if not (isinstance(grid, Mapping) and all(isinstance(name, str) for name in grid)):
        raise TypeError("`grid` must be a dict from the names of arguments to their values.")
    for name, size in ("n", n), ("d", d):
        if (size is None) != (name in grid):
            raise TypeError(f"Give `{name}` once: as an argument, or in `grid`.")
    axes = {name: _labelled(name, x) for name, x in {"n": n, "d": d, **grid}.items()}
    # An argument that is named as one of the tables' own columns gets a column of another name.
    columns = [f"design_{x}" if x in (*COLUMNS, *_SUMMARY) else x for x in list(axes)[2:]]
    listed, found = {"grid": ",".join(columns)} if columns else {}, []
    for name, n, d, *others in product(designs, *axes.values()):
        labels = dict(zip(["design", "n", "d", *columns], [name, n, d, *others], strict=True))
        arguments = {x: axes[x][label] for x, label in zip(list(axes)[2:], others, strict=True)}
        with drawing(labels):
            found.append(Point(configured(designs[name], arguments), n, d, labels | listed))
    return found
