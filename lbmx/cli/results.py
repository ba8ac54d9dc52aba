"""Fit a model for a command, say what came out, and write the result files."""

import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import typer
from scipy import sparse

import lbmx
from lbmx.cli.messages import in_flags, warned
from lbmx.data.named import NamedMatrix
from lbmx.io import output
from lbmx.io.destination import Destination

MODEL = "model.lbmx"
PROBABILITY, NUMBER = "%.6f", "%.10g"
_TABLES = {
    **dict.fromkeys(("rows.csv", "columns.csv", "items.csv"), PROBABILITY),
    **dict.fromkeys(("blocks.csv", "coefficients.csv", "strays.csv"), NUMBER),
    **dict.fromkeys(("sizes.csv", "transitions.csv"), PROBABILITY),
}
# Every file that a fit may write. One that an earlier fit left and this one lacks is removed.
FILES = (*_TABLES, "summary.json", MODEL, "report.html")
# A dict has linked tables, a list has periods, and a DataFrame has texts.
Data: TypeAlias = NamedMatrix | dict[tuple, NamedMatrix] | list[NamedMatrix] | pd.DataFrame
_INTERRUPTED = 130  # the shell's status for Ctrl-C


def destination(out: Path, *inputs: Path | None) -> Destination:
    """The folder for a fit's results, once it is seen that they can be written there."""
    return Destination.checked(out, "fit", FILES, *inputs)


def announce(model: Any, matrix: Data, name: str) -> None:
    """Say what was read, so that a misread shows before a long fit."""
    from lbmx.cli.advice import advice
    from lbmx.estimators.reading import read_table

    if isinstance(matrix, dict):
        for key, table in matrix.items():
            announce(model._plain(key), table, ":".join(key))
        return
    if isinstance(matrix, list):
        typer.echo(f"Read {name}: {describe(matrix)}.")
        return
    with warnings.catch_warnings(action="ignore"):  # the fit gives them
        reading = read_table(model, matrix, matrix.graph)
    sets = ", ".join(
        f"{part.name} for {count:,} column{'s' * (count > 1)}"
        for part, term in zip(reading.table.parts, reading.terms, strict=False)
        if part.name and (count := term.matrix.shape[1])
    )
    typer.echo(f"Read {name}: {describe(matrix)}{sets and '; family '}{sets}.")
    for text in advice(reading):
        warnings.warn(text, stacklevel=2)


def fit_and_write(model: Any, matrix: Data, name: str, out: Destination, **given: Any) -> None:
    """Ctrl-C during a search writes the best model so far."""
    from lbmx.reporting import texts

    announce(model, matrix, name)
    started, interrupted = time.perf_counter(), False
    try:
        model.fit(matrix, **given)
    except KeyboardInterrupt:
        if not hasattr(model, "_fitted"):
            typer.echo("Stopped before any model was fitted; nothing was written.", err=True)
            raise typer.Exit(_INTERRUPTED) from None
        interrupted = True
    summary: dict[str, Any] = summarise(model, matrix, name) | {
        "interrupted": interrupted,
        "seconds": round(time.perf_counter() - started, 2),
    }
    found = "Stopped early; the best so far has" if interrupted else "Found"
    typer.echo(
        f"{found} {texts.clusters(model)} (ICL {model.icl_:,.1f}, {summary['seconds']:.1f} s)."
    )
    if model.explanation_:
        typer.echo(in_flags(model.explanation_))
    write(out, model, matrix, summary)
    if interrupted:
        raise typer.Exit(_INTERRUPTED)


def describe(matrix: Data) -> str:
    if isinstance(matrix, dict):
        return "; ".join(f"{':'.join(key)}, {describe(table)}" for key, table in matrix.items())
    if isinstance(matrix, list):
        return f"{len(matrix):,} periods; in the first, {describe(matrix[0])}"
    if isinstance(matrix, pd.DataFrame):
        return f"{len(matrix):,} records"
    data, (n, d) = matrix.data, matrix.shape[:2]
    if matrix.graph:
        direction = {True: "directed ", False: "undirected ", None: ""}[matrix.directed]
        parts = [f"{direction}graph of {n:,} nodes"]
    else:
        parts = [f"{n:,} rows x {d:,} columns"]
    if sparse.issparse(data) and matrix.graph and matrix.directed is not None:
        parts.append(f"{(data if matrix.directed else sparse.triu(data)).nnz:,} edges")
    elif sparse.issparse(data):
        parts.append(f"{data.nnz:,} stored cells")
    if sparse.issparse(data) and matrix.unstored == "missing":
        parts.append("the others missing")
    if absent := np.asarray(pd.isna(data.data if sparse.issparse(data) else data)).sum():
        parts.append(f"{absent:,} missing")
    return ", ".join(parts) + (f" ({matrix.source})" if matrix.source else "")


def _flat(model: Any) -> Any:
    return model._flat() if hasattr(model, "_flat") else model


def _tables(model: Any) -> Iterator[tuple[str, pd.DataFrame | None]]:
    if isinstance(model, lbmx.MultipartiteBlockModel):
        yield "items.csv", model.item_table()
    else:
        yield "rows.csv", model.row_table()
        yield "columns.csv", None if model._fitted.graph else model.column_table()
    sides = enumerate(model._fitted.side_names)
    own = {name[:-1] or "node": model._side(side)[-1] for side, name in sides}
    if isinstance(model, lbmx.DynamicBlockModel):
        yield "transitions.csv", model._transitions()
    elif own := {name: table for name, table in own.items() if table is not None}:
        yield "coefficients.csv", pd.concat(own, names=["side"]).reset_index()
    yield "strays.csv", model.stray_cells_ if len(model.stray_cells_) else None
    yield "sizes.csv", model.size_posterior_
    yield "blocks.csv", _flat(model).summary()


def write(out: Destination, model: Any, matrix: Data | None, summary: dict[str, Any]) -> None:
    """Write every result file. Without the data, the report has only the blocks."""
    facts = {"Input": summary["input"], "Read as": summary["read_as"]}
    if matrix is None:
        facts["Read as"] = (
            "a saved model; to draw the cells too, give lbmx cut the file with --data"
        )
    if summary["scores"]:
        facts["Against the known classes"] = agreement(summary["scores"])
    title = Path(summary["input"]).name or summary["input"]
    with out.writing() as folder:
        for file, table in _tables(model):
            if table is not None:
                output.write_csv(table, folder / file, _TABLES[file])
        output.write_json(summary, folder / "summary.json")
        model.save(folder / MODEL)
        lbmx.report(
            model, matrix, folder / "report.html", title=title, facts=facts, warnings=warned
        )
        written = [file for file in FILES if (folder / file).exists()]
    if summary["scores"]:
        typer.echo(f"Against the known classes: {agreement(summary['scores'])}.")
    typer.echo(f"Wrote {', '.join(written)} in {out.folder}")


def summarise(model: Any, matrix: Data | None, name: str) -> dict[str, Any]:
    from lbmx.reporting import texts
    from lbmx.results.parameters import effects

    def about(model: Any) -> dict[str, Any]:
        fitted = model._fitted
        return {
            "shape": fitted.shape,
            "family": fitted.keyed(part.family.name for part in fitted.parts),
            "degree_corrected": model.degree_corrected_,
            "effects": fitted.keyed(list(effects(fitted, part)) for part in fitted.parts),
            "observed": model.observed_,
            "unstored": fitted.table.unstored,
        }

    if isinstance(model, lbmx.MultipartiteBlockModel):
        tables = {":".join(map(str, key)): about(model.table(key)) for key in model.params_}
        own = {"tables": tables, "matched": model.matched_}
    elif isinstance(model, lbmx.DynamicBlockModel):
        own = about(model._flat()) | {"shape": (*model._fitted.shape, len(model.times_))}
        own["transitions"] = model.transitions
    else:
        own = about(_flat(model))
    return {
        "lbmx": lbmx.__version__,
        "input": name,
        "read_as": None if matrix is None else describe(matrix),
        "model": type(model).__name__,
        **own,
        "engine": texts.engine(model),
        "explanation": in_flags(model.explanation_),
        "criterion": model.criterion_,
        "dispersion": model.dispersion_,
        "seed": model.random_state,
        "n_clusters": model.n_clusters_,
        "elbo": model.elbo_,
        "icl": model.icl_,
        "criteria": model.criteria_,
        "converged": model.converged_,
        "n_iter": model.n_iter_,
        "scores": scores(
            matrix.classes if isinstance(matrix, NamedMatrix) else None,
            getattr(model, "labels_", None),
        ),
        "candidates": model.candidates_,
        "search": model.search_,
        "levels": model.levels_,
        "warnings": warned,
    }


def scores(classes: np.ndarray | None, labels: Any) -> dict[str, float] | None:
    """Rows whose class is unknown are not scored."""
    if classes is None or not (known := classes.astype(str) != "").any():
        return None
    true, found = classes[known].astype(str), labels[known]
    values = {name: getattr(lbmx.metrics, name)(true, found) for name in ("nmi", "ari", "accuracy")}
    return values | {"rows": int(known.sum())}


def agreement(found: dict[str, float]) -> str:
    return "NMI {nmi:.3f}, ARI {ari:.3f}, accuracy {accuracy:.3f}, on {rows:,} rows".format(**found)
