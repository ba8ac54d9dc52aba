"""A study's means and their Monte Carlo errors, as a table for a paper."""

import io
import re
from pathlib import Path
from typing import Any

import pandas as pd

from lbmx.arguments import at_least, one_of
from lbmx.atomic import replacing
from lbmx.io.output import write_csv
from lbmx.studies.grids import shown, title
from lbmx.studies.summary import axes_of, summarise, with_bayes

_FORMATS = {".md": "markdown", ".tex": "latex", ".csv": "csv"}
# In braces, `[` and `*` are no argument of the line break before them.
_LATEX = str.maketrans(
    {x: f"\\{x}" for x in "#$%&_{}"}
    | {x: f"{{{x}}}" for x in "[*"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


def _cell(line: Any, digits: int) -> str:
    parts = {
        f"{line['mean']:z.{digits}f}": pd.notna(line["mean"]),
        f"({line['std_error']:.{digits}f})": pd.notna(line["std_error"]),
        f"({line['failures']} failed)": line["failures"],
    }
    return " ".join(text for text, known in parts.items() if known)


def _markdown(lines: list[list[str]], left: int) -> str:
    lines = [[re.sub(r"([\\`*_\[\]<>|$&~])", r"\\\1", x) for x in line] for line in lines]
    rule = ["---"] * left + ["---:"] * (len(lines[0]) - left)
    return "".join(f"| {' | '.join(line)} |\n" for line in [lines[0], rule, *lines[1:]])


def _latex(lines: list[list[str]], left: int) -> str:
    head, *body = (" & ".join(x.translate(_LATEX) for x in line) + r" \\" for line in lines)
    begin = f"\\begin{{tabular}}{{{('l' * left).ljust(len(lines[0]), 'r')}}}"
    return "\n".join([begin, r"\hline", head, r"\hline", *body, r"\hline", "\\end{tabular}\n"])


def _lines(means: pd.DataFrame, places: list[str], across: str, digits: int) -> tuple[list, int]:
    """The head and the body as text, and how many of their columns are labels."""
    others = [name for name in places if name != across]
    down = [name for name in others if means[name].nunique(dropna=False) > 1] or others[:1]
    labels = means[places].astype(object).where(means[places].notna(), "")
    rows: dict[tuple, dict] = {}
    for at, line in means.iterrows():
        rows.setdefault(tuple(labels.loc[at, down]), {})[labels[across][at]] = _cell(line, digits)
    heads = labels[across].unique()
    lines = [[*down, *(title({across: x}) for x in heads)]]
    lines += [[*map(shown, row), *(own.get(x, "") for x in heads)] for row, own in rows.items()]
    return [[" ".join(x.split()) for x in line] for line in lines], len(down)


def table(
    table: pd.DataFrame,
    value: str = "error",
    *,
    format: str | None = None,
    path: str | Path | None = None,
    across: str = "method",
    digits: int = 3,
) -> str:
    """Means over the replicates, each with its Monte Carlo standard error and its failed fits.

    Parameters
    ----------
    table, value
        As in `summarise`. Errors are shown beside the Bayes error, where that is known.
    format : {"markdown", "latex", "csv"}, optional
        By default, what the suffix of `path` says, or else Markdown. LaTeX needs no package. CSV
        has a line for each mean, with the numbers in full and in columns of their own.
    path : path, optional
        A file to write the table to.
    across : str
        What has a column for each of its values: `method`, `design`, `n`, `d` or a name in the
        grid. The others that vary have a line for each combination.
    digits : int
        The number of decimals.

    Returns
    -------
    str
        The table.

    Examples
    --------
    >>> from sklearn.cluster import KMeans
    >>> from lbmx.studies import DESIGNS, run
    >>> fits = run({"M1": DESIGNS["M1"]}, {"k-means": KMeans(2)}, n=30, d=99, replicates=4)
    >>> print(table(fits, digits=2), end="")
    | design | k-means | Bayes error |
    | --- | ---: | ---: |
    | M1 | 0.00 (0.00) | 0.00 |
    """
    if format is None:
        format = _FORMATS.get(Path(path or "").suffix.lower(), "markdown")
    one_of("format", format, list(_FORMATS.values()))
    at_least(0, digits=digits)
    means, axes = summarise(table, value), axes_of(table)
    one_of("across", across, places := [*axes, "method"])
    if format == "csv":
        columns = ["mean", "std_error", "fits", "failures", *["bayes_error"] * (value == "error")]
        write_csv(means[places + columns], out := io.StringIO())  # type: ignore[arg-type]
        text = out.getvalue()
    else:
        write = _latex if format == "latex" else _markdown
        text = write(*_lines(with_bayes(means, axes, value), places, across, digits))
    if path is not None:
        with replacing(path) as file:
            file.write(text.encode())
    return text
