"""A fitted model as HTML: a page to explore, which works offline, and a summary for notebooks."""

import base64
import hashlib
import html
import zlib
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

import lbmx
from lbmx.atomic import replacing
from lbmx.reporting import measures, payload, still, texts
from lbmx.reporting.gathering import gather
from lbmx.views import matrices

PAGE_BYTES = 9_800_000
_SCRIPTS = (
    "data",
    "measures",
    "widgets",
    "matrix",
    "charts",
    "moves",
    "details",
    "search",
    "explorer",
)


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "page"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"count": "{:,}".format, "decimal": "{:,.1f}".format}
    environment.filters["figure"] = texts.figure
    environment.globals.update(still=still, texts=texts)
    return environment


@cache
def _scripts() -> dict[str, str]:
    """The page's own code, plotly.js, and the hashes that let these two alone run."""
    folder = files(__name__) / "page"
    own = "\n".join((folder / f"{name}.js").read_text(encoding="utf-8") for name in _SCRIPTS)
    library = (files("plotly") / "package_data" / "plotly.min.js").read_bytes()
    hashes = (
        base64.b64encode(hashlib.sha256(x).digest()).decode() for x in (own.encode(), library)
    )
    return {
        "own": own,
        "library": base64.b64encode(zlib.compress(library)).decode(),
        "allowed": " ".join(f"'sha256-{each}'" for each in hashes),
    }


class Page:
    """The explorer's `html`, which a notebook shows in a frame of its own."""

    def __init__(self, text: str) -> None:
        self.html = text

    def _repr_html_(self) -> str:
        text = html.escape(self.html).encode("ascii", "xmlcharrefreplace").decode()
        return (
            '<iframe title="lbmx explorer" sandbox="allow-scripts allow-downloads" '
            f'style="width: 100%; height: 900px; border: 0" srcdoc="{text}"></iframe>'
        )


def report(
    model: Any,
    X: Any = None,
    path: str | Path | None = None,
    *,
    title: str = "Block model",
    facts: Mapping[str, Any] | None = None,
    warnings: Iterable[str] = (),
    covariates: Mapping[str, Any] | None = None,
) -> Page | None:
    """Make the page that `lbmx fit` writes: one HTML file to explore a fit in, which works offline.

    The page holds the names and the cells, up to 10 MB. Share it as you would share the data.

    Parameters
    ----------
    model : fitted block model or WordClusterer
        The page opens at this model's level, and has the other levels of its hierarchy.
    X : optional
        The data that the model was fitted on, which for linked tables is their dict.
        For a `WordClusterer`, the words, or a table with the
        column `word` and perhaps `sentence` and `label`. Without it, the page has the clusters and
        the blocks, but neither cells nor markers.
    path : str or Path, optional
        The file to write. Without it, the page is returned.
    title : str
        The page's heading.
    facts : dict, optional
        More lines for the table of what was fitted.
    warnings : list of str
        To show at the top, before those that the fit itself calls for.
    covariates : dict, optional
        Those of the fit.

    Returns
    -------
    Page or None
        Without a `path`, an object that a notebook shows inline. Its `html` is the page's text.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.kron(np.ones((6, 4)), np.eye(2))
    >>> model = lbmx.LatentBlockModel(2, random_state=0).fit(X)
    >>> "<h1>A chessboard</h1>" in report(model, X, title="A chessboard").html
    True
    """
    contents = gather(model, X, covariates)
    markers = list(map(measures.markers, contents.scenes))
    template = _templates().get_template("page.html")
    page = template.render(
        title=title,
        contents=contents,
        markers=markers,
        warnings=list(dict.fromkeys([*warnings, *contents.doubts])),
        quality=list(texts.quality(model, contents)),
        steps=list(texts.next_steps(model, contents)),
        facts={**(facts or {}), **contents.facts},
        scripts=_scripts(),
        version=lbmx.__version__,
    ).encode(errors="replace")
    content = payload.content(contents, markers, PAGE_BYTES - len(page))
    data = str(jinja2.utils.htmlsafe_json_dumps(content, separators=(",", ":")))
    # A user's text cannot hold this mark, since its "<" would have been escaped.
    page = page.replace(b"<!-- content -->", data.encode())
    if path is None:
        return Page(page.decode())
    with replacing(path) as file:
        file.write(page)
    return None


def notebook(model: Any) -> str:
    """What was fitted and the blocks' main parameter, which need no data."""
    parts: Any = _templates().get_template("parts.html").module
    fitted = model._fitted
    tables = [
        table | {"title": prefix + table["title"]}
        for i, prefix in enumerate(fitted.prefixes or [""])
        for table in still.blocks(matrices.view(model, i))
    ]
    return str(
        parts.notebook(texts.headline(model), fitted.explanation, texts.facts(model), tables)
    )
