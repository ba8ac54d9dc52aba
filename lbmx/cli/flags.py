"""The flags that commands share, and the parsing of typed numbers."""

import csv
import inspect
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import lbmx
from lbmx.io.options import Options

File = Annotated[
    Path,
    Argument(
        metavar="FILE",
        help="A table (CSV, TSV, Excel, Parquet, ARFF), a matrix (.mtx, a 10x folder, .npy, .npz, "
        ".mat, .h5ad, .rds, .rda, svmlight, CLUTO) or a graph (edge list, GML, GraphML, GEXF, "
        "Pajek).",
    ),
]
Out = Annotated[Path, Option(metavar="DIR", help="The folder for the results.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, metavar="S", help="Fixes the random starts.")]

Rows = Annotated[
    str, Option(metavar="K", help="Row or node clusters: a number, a range such as 2-10, or auto.")
]
Columns = Annotated[str, Option(metavar="L", help="Column clusters, likewise.")]
Label = Annotated[
    str | None,
    Option(metavar="COLUMN", help="Known classes: left out of the fit, and scored against."),
]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="Of a text file that is not UTF-8, such as cp1252.")
]
Spellings = Annotated[
    Literal["merge", "keep"] | None, Option(help="Names that differ only as Oak and oak. do.")
]
Levels = Annotated[
    str | None,
    Option(
        metavar="A,B,C",
        help="The levels of an ordinal or categorical family, in order. In a mixed table, the "
        "columns of categories that hold only these are ordinal.",
    ),
]
Features = Annotated[
    Path | None,
    Option(
        "--row-features",
        "--features",
        metavar="FILE",
        help="A table of numbers or categories that explain the rows' or the nodes' clusters.",
    ),
]
Batch = Annotated[
    str | None,
    Option(
        metavar="COLUMN|FILE",
        help="Each row's batch, such as its donor. Each batch gets its own column effects.",
    ),
]
Offset = Annotated[
    str | None,
    Option(
        metavar="COLUMN|FILE",
        help="Known exposures of counts, or else known means: a column, or a file with a value "
        "for each row, column or cell.",
    ),
]
Tables = Annotated[
    list[str],
    Argument(
        metavar="FILE...",
        help="A file. A model of linked tables takes several, each perhaps as ROWS:COLUMNS=FILE.",
    ),
]
SavedModel = Annotated[
    Path, Argument(metavar="MODEL", help="A saved model, or the folder that lbmx fit wrote.")
]
Modelling = Callable[[Any], tuple[Any, dict[str, Any]]]

_MOST_LINES = 1_000_000


def groups(**functions: Callable[..., Any]) -> Callable[[Callable], Callable]:
    """Give a command, or another group, each function's flags, and its result by that name."""

    def decorate(command: Callable) -> Callable:
        flags = {name: inspect.signature(each).parameters for name, each in functions.items()}

        def run(**given: Any) -> Any:
            for name, function in functions.items():
                given[name] = function(**{flag: given.pop(flag) for flag in flags[name]})
            return command(**given)

        parameters = [
            each.replace(kind=each.KEYWORD_ONLY)
            for name, own in inspect.signature(command).parameters.items()
            for each in flags.get(name, {name: own}).values()
        ]
        vars(run)["__signature__"] = inspect.Signature(parameters)
        run.__name__, run.__doc__, run.__annotations__ = command.__name__, command.__doc__, {}
        return run

    return decorate


def reading(
    graph: Annotated[
        bool, Option("--graph", help="The file is an edge list or an adjacency matrix.")
    ] = False,
    directed: Annotated[
        bool | None,
        Option("--directed/--undirected", help="Whether the graph's edges have a direction."),
    ] = None,
    transpose: Annotated[bool, Option("--transpose", help="Swap rows and columns.")] = False,
    label: Label = None,
    drop: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Leave out columns, by name or number from 1: a,b,c."),
    ] = None,
    layout: Annotated[
        str | None,
        Option(
            metavar="table|long|edges",
            help="A column per variable; a line per row, column and value; or a line per edge.",
        ),
    ] = None,
    values: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN",
            help="The values of a long table, or the weights of edges. In a plain table, columns "
            "that are data though they look like ids or classes.",
        ),
    ] = None,
    unstored: Annotated[
        Literal["zero", "missing"] | None,
        Option(help="What a sparse file's absent cells are; in ratings they are missing."),
    ] = None,
    repeats: Annotated[
        Literal["sum", "mean", "last"] | None, Option(help="What a repeated pair's values come to.")
    ] = None,
    select: Annotated[
        str | None,
        Option(metavar="NAME", help="The sheet, variable, R object, layer or type of feature."),
    ] = None,
    header: Annotated[
        bool | None, Option("--header/--no-header", help="Whether the first row names the columns.")
    ] = None,
    row_names: Annotated[
        str | None, Option(metavar="COLUMN", help="The column that names the rows.")
    ] = None,
    no_row_names: Annotated[
        bool, Option("--no-row-names", help="No column names the rows.")
    ] = False,
    skip_lines: Annotated[
        list[str] | None,
        Option(metavar="LINES", help="Lines to leave out, from 1, such as 1-3,40."),
    ] = None,
    categorical: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Keep a column as categories. Repeatable.")
    ] = None,
    missing: Annotated[
        list[str] | None, Option(metavar="TEXT", help="Another mark of a missing cell. Repeatable.")
    ] = None,
    blank: Annotated[
        str | None,
        Option(metavar="missing|zero", help="What a table's empty cells are."),
    ] = None,
    totals: Annotated[
        Literal["drop", "keep"] | None, Option(help="A row or column that could be totals.")
    ] = None,
    spellings: Spellings = None,
    separator: Annotated[
        str | None,
        Option(metavar="MARK", help="Between fields: a mark such as ; or ::, tab or space."),
    ] = None,
    decimal: Annotated[
        str | None, Option(metavar="MARK", help="The decimal mark: '.' or ','.")
    ] = None,
    encoding: Encoding = None,
) -> Options:
    """The arguments of `lbmx.read`."""
    given = {name: value for name, value in locals().items() if value is not None}
    if given.pop("no_row_names") and given.setdefault("row_names", False):
        raise ValueError("--row-names and --no-row-names contradict each other")
    given["skip_lines"] = line_numbers(",".join(skip_lines or ()))
    return Options(**given)


@groups(options=reading)
def timed_reading(
    time: Annotated[
        str | None,
        Option(
            metavar="COLUMN",
            help="Each pair's time, a number or a date. Items may then change cluster over time.",
        ),
    ] = None,
    period: Annotated[
        str | None,
        Option(
            metavar="WIDTH",
            help="The length of a period, such as 3600, or for dates 6h or 7d. By default each "
            "time is a period.",
        ),
    ] = None,
    *,
    options: Options,
) -> Options:
    """Those, and how a file is divided into periods."""
    if period is not None and time is None:
        raise ValueError("--period needs --time COLUMN")
    return replace(options, time=time, period=period)


def fitting(
    engine: Annotated[
        str,
        Option(
            metavar="NAME",
            help="The inference method: vem, cem, sem-gibbs, sgd-gibbs, gibbs, v-bayes, "
            "mean-field, or collapsed-gibbs, which samples the numbers of clusters too. "
            "Several with commas run one after another.",
        ),
    ] = "vem",
    criterion: Annotated[
        Literal["auto", "icl", "icl_exact", "icl_bic", "bic", "held_out"],
        Option(
            help="What chooses the numbers of clusters. auto is ICL where the model fits, and "
            "elsewhere the rows' nearest neighbours."
        ),
    ] = "auto",
    max_time: Annotated[
        float | None,
        Option(metavar="SECONDS", help="Stop the search then, and keep the best model so far."),
    ] = None,
) -> dict[str, Any]:
    """An estimator's arguments that concern the search."""
    chain = words(engine)
    return {
        "engine": chain[0] if len(chain) == 1 else chain,
        "criterion": criterion,
        "max_time": max_time,
    }


def modelling(
    family: Annotated[
        str,
        Option(
            metavar="NAME",
            help="The cells' distribution: gaussian, student_t, bernoulli, poisson, "
            "negative_binomial, hurdle, categorical or ordinal. auto chooses from the values, and "
            "mixed chooses for each column.",
        ),
    ] = "auto",
    effects: Annotated[
        str,
        Option(
            metavar="NAMES",
            help="What each row or column has of its own: some of row, column and column_scale, "
            "with commas; or none. auto is none, unless --family is auto.",
        ),
    ] = "auto",
    shared_variance: Annotated[
        bool, Option("--shared-variance", help="Gaussian cells, with one variance for all blocks.")
    ] = False,
    levels: Levels = None,
    degree_corrected: Annotated[
        bool | None,
        Option(
            "--degree-corrected/--no-degree-corrected",
            help="Hold each row's and column's size at its total, or have no sizes. By default, "
            "sizes are random effects, where the data call for them.",
        ),
    ] = None,
    informative_gaps: Annotated[
        bool,
        Option(
            "--informative-gaps",
            help="The chance that a cell is missing depends on its block and its value.",
        ),
    ] = False,
    max_iter: Annotated[
        int | None, Option(min=1, metavar="N", help="The most iterations of the final run.")
    ] = None,
    dtype: Annotated[
        Literal["float32", "float64"], Option(help="The precision of the fit's arithmetic.")
    ] = "float32",
    seed: Seed = 0,
) -> Modelling:
    """The data and an estimator's arguments. They need JAX, so they wait for the file."""

    def settle(matrix: Any) -> tuple[Any, dict[str, Any]]:
        from lbmx.cli import inputs

        name = family.strip().lower()
        by_column = levels is not None and name in ("auto", "mixed")
        if levels is not None and by_column:
            matrix = inputs.with_order(matrix, _level_names(levels))
        if name == "auto" and not (matrix.graph or shared_variance):
            name = "mixed" if inputs.has_answers_among_measurements(matrix.data) else name
        return matrix, {
            "family": named_family(name, None if by_column else levels, shared_variance),
            "effects": {"auto": "auto", "none": None}.get(effects.strip().lower(), words(effects)),
            "degree_corrected": degree_corrected,
            "unstored": "missing" if matrix.unstored == "missing" else "zero",
            "missing": "informative" if informative_gaps else "at_random",
            "max_iter": max_iter,
            "dtype": dtype,
            "random_state": seed,
        }

    return settle


def _level_names(levels: str) -> list[str]:
    return [level.strip() for level in next(csv.reader([levels], skipinitialspace=True))]


def named_family(name: str, levels: str | None, shared_variance: bool = False) -> Any:
    name = name.strip().lower()
    if name not in (names := ["auto", "mixed", *lbmx.families.BY_NAME]):
        raise ValueError(f"--family is one of {', '.join(names)}, not {name!r}")
    if shared_variance and name not in ("auto", "gaussian"):
        raise ValueError(f"--shared-variance is for Gaussian cells, not --family {name}")
    if levels is None:
        return lbmx.families.gaussian(shared_variance=True) if shared_variance else name
    if name not in ("ordinal", "categorical"):
        raise ValueError("--levels needs --family ordinal or --family categorical")
    listed: list[Any] = _level_names(levels)
    if all(re.fullmatch(r"-?\d+(\.\d+)?", level) for level in listed):
        listed = [float(level) if "." in level else int(level) for level in listed]
    return lbmx.families.BY_NAME[name](listed)


def cluster_counts(rows: str, columns: str) -> tuple[Any, Any]:
    return cluster_count(rows, "--rows"), cluster_count(columns, "--columns")


def node_count(counts: tuple[Any, Any], file: object) -> Any:
    if counts[1] not in ("auto", counts[0]):
        raise ValueError(f"{file} is a graph, whose clusters --rows counts; omit --columns")
    return counts[0]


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


def line_numbers(text: str) -> list[int]:
    spans = [_span(part) for part in text.split(",") if text]
    if not all(spans) or sum(span.stop - span.start for span in spans) > _MOST_LINES:
        raise ValueError(
            f"--skip-lines takes up to {_MOST_LINES:,} line numbers, such as 1-3,40, not {text!r}"
        )
    return [line for span in spans for line in span]


def _span(text: str) -> range:
    """Empty if the text is neither a number from 1 nor a rising range."""
    match = re.fullmatch(r"\s*0*([1-9]\d*)\s*(?:(?:[-:\N{EN DASH}]|\.\.)\s*(\d+)\s*)?", text)
    return range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)


def words(text: str) -> list[str]:
    return re.findall(r"[^,\s]+", text.lower())
