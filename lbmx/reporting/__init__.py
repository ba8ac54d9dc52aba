"""A fitted block model as HTML: a page that works offline, and a summary for notebooks."""

from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

import lbmx
from lbmx.reporting import drawings, texts
from lbmx.storage import replacing
from lbmx.views.blocks import deciding, fitted_of
from lbmx.views.cells import picture
from lbmx.views.panel import MISSING

_BINS = 460


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"count": "{:,}".format, "decimal": "{:,.1f}".format}
    environment.filters["figure"] = lambda x: f"{x:,.1f}" if abs(x) >= 10 or not x else f"{x:.3g}"
    environment.globals.update(WIDTH=drawings.WIDTH, HEIGHT=drawings.HEIGHT)
    return environment


def report(
    model: Any,
    X: Any,
    path: str | Path,
    *,
    title: str = "Block model",
    facts: Mapping[str, Any] | None = None,
    warnings: Iterable[str] = (),
    covariates: Mapping[str, Any] | None = None,
) -> None:
    """Write the page that `lbmx fit` writes: one HTML file, with no script and no link.

    Parameters
    ----------
    model : fitted block model
    X : the data that it was fitted on
    path : str or Path
    title : str
    facts : dict, optional
        More lines for the table of what was fitted.
    warnings : list of str
        To show at the top, before those that the fit itself calls for.
    covariates : dict, optional
        Those of the fit.

    Examples
    --------
    >>> import numpy as np, tempfile
    >>> X = np.kron(np.ones((6, 4)), np.eye(2))
    >>> model = lbmx.LatentBlockModel(2, random_state=0).fit(X)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     report(model, X, f"{folder}/report.html", title="A chessboard")
    """
    fitted = fitted_of(model)
    before, after = (picture(model, X, _BINS, ordered) for ordered in (False, True))
    keys = [drawings.key(panel) for panel in [*after.panels, after.classes] if panel]
    if any((panel.values != panel.values).any() for panel in [*before.panels, *after.panels]):
        keys.append({"title": "", "levels": [("missing", MISSING)]})
    page = _templates().get_template("page.html")
    text = page.render(
        title=title,
        headline=texts.headline(model),
        warnings=list(dict.fromkeys([*warnings, *texts.doubts(model)])),
        before=drawings.matrix(fitted, before, False),
        after=drawings.matrix(fitted, after, True),
        keys=keys,
        binned=max(fitted.shape) > _BINS,
        sides=texts.sides(model, X, covariates),
        markers=texts.marker_columns(model, X),
        numbered=fitted.column_names is None,
        graph=fitted.graph,
        blocks=drawings.block_tables(fitted),
        criterion=deciding(model).upper().replace("_", " "),
        search=drawings.search(model),
        facts={**(facts or {}), **texts.facts(model)},
        version=lbmx.__version__,
    )
    with replacing(path) as file:
        file.write(text.encode(errors="replace"))


def brief(model: Any, path: Path, title: str) -> None:
    """Write a page that needs no data: what a notebook shows."""
    page = _templates().get_template("parts.html").module
    with replacing(path) as file:
        file.write(str(page.brief(title, notebook(model))).encode(errors="replace"))  # type: ignore[attr-defined]


def notebook(model: Any) -> str:
    """What was fitted and the blocks' main parameter, which need no data."""
    parts: Any = _templates().get_template("parts.html").module
    tables = drawings.block_tables(model._fitted)
    return str(parts.notebook(texts.headline(model), texts.facts(model), tables))
