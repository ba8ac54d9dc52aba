"""`lbmx simulate`: data with known clusters."""

import json
import re
from pathlib import Path
from typing import Annotated, Any

from typer import Option, echo

import lbmx
from lbmx.cli import flags

FILES = "data.csv", "data.mtx", "true_rows.csv", "true_columns.csv", "truth.json"


def simulate(
    out: flags.Out,
    shape: Annotated[
        str | None,
        Option(metavar="NxD", help="Rows and columns, such as 200x100; one number for a graph."),
    ] = None,
    rows: Annotated[
        int | None, Option(min=1, max=1000, metavar="K", help="Row or node clusters; 3 by default.")
    ] = None,
    columns: Annotated[
        int | None, Option(min=1, max=1000, metavar="L", help="Column clusters; K by default.")
    ] = None,
    family: Annotated[
        str | None,
        Option(metavar="NAME", help="By default gaussian for a matrix, and bernoulli for a graph."),
    ] = None,
    levels: flags.Levels = None,
    param: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=VALUES",
            help="Such as rate=[[5,1],[1,5]], a list for each row cluster, or variance=1. Give "
            "each of the family's, or none to draw them from its prior.",
        ),
    ] = None,
    directed: Annotated[bool, Option("--directed", help="A directed graph.")] = False,
    missing: Annotated[float, Option(metavar="SHARE", help="The chance of a missing cell.")] = 0.0,
    model: Annotated[
        Path | None,
        Option("--model", metavar="MODEL", help="Draw from a saved model, or a fit's folder."),
    ] = None,
    seed: flags.Seed = 0,
) -> None:
    """Draw a matrix or a graph from a block model.

    Writes data.csv, or data.mtx if it is large and sparse, with true_rows.csv, true_columns.csv
    and truth.json.
    """
    from lbmx.cli import results
    from lbmx.io.destination import Destination

    size, params = None if shape is None else _shape(shape), _params(param or [])
    destination = Destination.checked(out, "simulate", FILES, model)
    if model is not None:
        if rows or columns or family or levels or params or directed or missing:
            raise ValueError("--model settles everything but --shape and --seed")
        from lbmx.cli.linked import open_model

        source = open_model(model)
        if isinstance(source, lbmx.MultipartiteBlockModel):
            raise ValueError(
                f"{model} has linked tables; in Python, `table(key).sample` draws each"
            )
        drawn, graph = source.sample(size, random_state=seed), source._fitted.graph
        names = source._fitted.column_names
        places = source._fitted.parts
    elif size is None:
        raise ValueError("give --shape, such as 200x100 or 500 for a graph, or else --model")
    else:
        graph, names, places = len(size) == 1 or directed, None, None
        chosen = flags.named_family(family or ("bernoulli" if graph else "gaussian"), levels)
        if chosen in ("auto", "mixed", "categorical", "ordinal"):
            hint = "takes a distribution" if chosen in ("auto", "mixed") else "needs --levels"
            raise ValueError(f"--family {chosen} has no data to go by here; it {hint}")
        drawn = lbmx.simulate(
            size,
            (rows or 3, columns or rows or 3),
            chosen,
            params or None,
            directed=directed or None,
            missing=missing,
            random_state=seed,
        )
    written = _write(drawn, graph, names, places, destination)
    echo(f"Drew {results.describe(lbmx.NamedMatrix(drawn.data, graph=graph))}.")
    echo(f"Wrote {', '.join(written)} in {out}")


def _shape(text: str) -> tuple[int, ...]:
    from lbmx.io.limits import check_shape

    match = re.fullmatch(
        r"\s*([1-9]\d*)\s*(?:[xX*,\N{MULTIPLICATION SIGN} ]\s*([1-9]\d*)\s*)?", text
    )
    if not match:
        raise ValueError(f"--shape is like 200x100, or 500 for a graph, not {text!r}")
    size = tuple(int(side) for side in match.groups() if side)
    check_shape((size[0], size[-1]), 0)
    return size


def _params(texts: list[str]) -> dict[str, Any]:
    import numpy as np

    params = {}
    for text in texts:
        name, _, values = text.partition("=")
        try:
            # JSON wants the zero of 0.5, which people leave out.
            params[name.strip()] = np.array(json.loads(re.sub(r"(?<!\d)\.", "0.", values)), float)
        except (ValueError, TypeError):
            raise ValueError(
                f"--param is like rate=[[5,1],[1,5]] or variance=1, not {text!r}"
            ) from None
    return params


def _write(drawn: Any, graph: bool, names: Any, parts: Any, out: Any) -> list[str]:
    import pandas as pd
    import scipy.io
    import scipy.sparse as sp

    from lbmx.io import output

    data, (n, d) = drawn.data, drawn.data.shape[:2]
    if data.ndim > 2:
        raise ValueError("a table cannot hold vector cells; draw them with lbmx.simulate in Python")
    row_names: Any
    column_names: Any
    if sp.issparse(data):  # Matrix Market has no names, so a fit gives positions too
        row_names, column_names = range(n), range(d)
    else:
        row_names = [f"{'node' if graph else 'row'}{i}" for i in range(n)]
        kept = names is not None and len(names) == d
        column_names = row_names if graph else names if kept else [f"column{j}" for j in range(d)]
    columns = drawn.column_labels
    if isinstance(columns, dict):
        columns = pd.concat(
            pd.DataFrame({"cluster": columns[part.name], "set": part.name}, part.columns)
            for part in parts
        ).sort_index()
    else:
        columns = pd.DataFrame({"cluster": columns})
    columns.insert(0, "name", column_names)
    truth = {name: getattr(drawn, name) for name in ("params", "row_weights", "column_weights")}
    with out.writing() as folder:
        if sp.issparse(data):
            scipy.io.mmwrite(folder / "data.mtx", data, symmetry="general")
        else:
            table = pd.DataFrame(data).set_axis(list(column_names), axis=1)
            table.insert(0, "", row_names, allow_duplicates=True)
            output.write_csv(table, folder / "data.csv", float_format="%.10g")
        output.write_csv(
            pd.DataFrame({"name": row_names, "cluster": drawn.labels}), folder / "true_rows.csv"
        )
        if not graph:
            output.write_csv(columns, folder / "true_columns.csv")
        output.write_json(truth, folder / "truth.json")
        return [name for name in FILES if (folder / name).exists()]
