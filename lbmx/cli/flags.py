"""The flags of every command that reads a matrix, and the parsing of typed numbers."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

File = Annotated[
    Path,
    Argument(
        metavar="FILE",
        help="A table (CSV, TSV, Excel, Parquet, ARFF), a matrix (.mtx, a 10x folder, .npy, .npz, "
        ".mat, .h5ad) or a graph (edge list, GML, GraphML).",
    ),
]
Out = Annotated[Path, Option(metavar="DIR", help="The folder for the results.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, metavar="S", help="Fixes the random starts.")]

Graph = Annotated[bool, Option("--graph", help="The file is an edge list or an adjacency matrix.")]
Directed = Annotated[
    bool | None,
    Option("--directed/--undirected", help="Whether the graph's edges have a direction."),
]
Transpose = Annotated[bool, Option("--transpose", help="Swap rows and columns.")]
Label = Annotated[
    str | None,
    Option(metavar="COLUMN", help="Known classes: left out of the fit, and scored against."),
]
Drop = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="Leave out a column, by name or number from 1. Repeatable."),
]
Layout = Annotated[
    str | None,
    Option(
        metavar="table|long|edges",
        help="A column per variable; a line per row, column and value; or a line per edge.",
    ),
]
Select = Annotated[str | None, Option(metavar="NAME", help="The sheet, variable or layer to read.")]
Header = Annotated[
    bool | None, Option("--header/--no-header", help="Whether the first row names the columns.")
]
RowNames = Annotated[str | None, Option(metavar="COLUMN", help="The column that names the rows.")]
NoRowNames = Annotated[bool, Option("--no-row-names", help="No column names the rows.")]
SkipLines = Annotated[
    str | None, Option(metavar="LINES", help="Lines to leave out, from 1, such as 1-3,40.")
]
Categorical = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="Keep a column as categories. Repeatable.")
]
Missing = Annotated[
    list[str] | None, Option(metavar="TEXT", help="Another mark of a missing cell. Repeatable.")
]
Separator = Annotated[
    str | None, Option(metavar="MARK", help="Between fields: a character, tab or space.")
]
Decimal = Annotated[str | None, Option(metavar="MARK", help="The decimal mark: '.' or ','.")]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="Of a text file that is not UTF-8, such as cp1252.")
]

_MOST_LINES = 1_000_000


def cluster_count(text: str, flag: str) -> int | range | str:
    """`3`, `2-10` with both ends included, or `auto`."""
    if text.strip().lower() == "auto":
        return "auto"
    span = _span(text)
    if not span:
        raise ValueError(
            f"{flag} takes a number from 1, a range such as 2-10, or auto, not {text!r}"
        )
    return span if span.stop - span.start > 1 else span.start


def line_numbers(text: str | None) -> list[int]:
    spans = [] if text is None else [_span(part) for part in text.split(",")]
    if not all(spans) or sum(span.stop - span.start for span in spans) > _MOST_LINES:
        raise ValueError(
            f"--skip-lines takes up to {_MOST_LINES:,} line numbers, such as 1-3,40, not {text!r}"
        )
    return [line for span in spans for line in span]


def row_names(column: str | None, none: bool) -> str | bool | None:
    if none and column is not None:
        raise ValueError("--row-names and --no-row-names contradict each other")
    return False if none else column


def _span(text: str) -> range:
    """Empty if the text is neither a number from 1 nor a rising range."""
    match = re.fullmatch(r"\s*0*([1-9]\d*)\s*(?:(?:[-:\N{EN DASH}]|\.\.)\s*(\d+)\s*)?", text)
    return range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
