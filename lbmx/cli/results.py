"""Fit a model for a command, say what came out, and write the result files."""

import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import typer
from scipy import sparse

import lbmx
from lbmx.cli import flags
from lbmx.data.named import NamedMatrix
from lbmx.io import output
from lbmx.io.destination import Destination

# Every file that a fit may write. One that an earlier fit left and this one lacks is removed.
MODEL = "model.lbmx"
_TABLES = "rows.csv", "columns.csv", "items.csv", "blocks.csv", "coefficients.csv", "strays.csv"
FILES = (*_TABLES, "sizes.csv", "transitions.csv", "summary.json", MODEL, "report.html")
PROBABILITY = "%.6f"
# A dict has linked tables, a list has periods, and a DataFrame has texts.
Data: TypeAlias = NamedMatrix | dict[tuple, NamedMatrix] | list[NamedMatrix] | pd.DataFrame
_INTERRUPTED = 130  # the shell's status for Ctrl-C


def destination(out: Path, *inputs: Path | None) -> Destination:
    """The folder for a fit's results, once it is seen that they can be written there."""
    return Destination.checked(out, "fit", FILES, *inputs)


@contextmanager
def noting_warnings() -> Iterator[list[str]]:
    """Yield the list of warnings so far, which are still shown as they come."""
    noted: list[str] = []
    with warnings.catch_warnings():
        show = warnings.showwarning

        def note(message: Warning | str, *args: Any, **kwargs: Any) -> None:
            noted.append(flags.in_flags(message))
            show(message, *args, **kwargs)

        warnings.showwarning = note
        yield noted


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


def fit_and_write(
    model: Any, matrix: Data, name: str, out: Destination, noted: list[str], **given: Any
) -> None:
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
        "warnings": noted,
    }
    found = "Stopped early; the best so far has" if interrupted else "Found"
    typer.echo(
        f"{found} {texts.clusters(model)} (ICL {model.icl_:,.1f}, {summary['seconds']:.1f} s)."
    )
    if model.explanation_:
        typer.echo(flags.in_flags(model.explanation_))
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


def write(out: Destination, model: Any, matrix: Data | None, summary: dict[str, Any]) -> None:
    """Write every result file. Without the data, the report has only the blocks."""
    facts = {"Input": summary["input"], "Read as": summary["read_as"]}
    if matrix is None:
        facts["Read as"] = (
            "a saved model; to draw the cells too, give lbmx cut the file with --data"
        )
    if summary["scores"]:
        facts["Against the known classes"] = agreement(summary["scores"])
    title, noted = Path(summary["input"]).name or summary["input"], summary["warnings"]
    with out.writing() as folder:
        if isinstance(model, lbmx.MultipartiteBlockModel):
            output.write_csv(model.item_table(), folder / "items.csv", PROBABILITY)
        else:
            output.write_csv(model.row_table(), folder / "rows.csv", PROBABILITY)
            if not model._fitted.graph:
                output.write_csv(model.column_table(), folder / "columns.csv", PROBABILITY)
        sides = enumerate(model._fitted.side_names)
        own = {name[:-1] or "node": model._side(side)[-1] for side, name in sides}
        if isinstance(model, lbmx.DynamicBlockModel):
            if (table := model._transitions()) is not None:
                output.write_csv(table, folder / "transitions.csv", PROBABILITY)
        elif own := {name: table for name, table in own.items() if table is not None}:
            table = pd.concat(own, names=["side"]).reset_index()
            output.write_csv(table, folder / "coefficients.csv", "%.10g")
        if len(model.stray_cells_):
            output.write_csv(model.stray_cells_, folder / "strays.csv", "%.10g")
        if model.size_posterior_ is not None:
            output.write_csv(model.size_posterior_, folder / "sizes.csv", PROBABILITY)
        blocks = _flat(model).summary()
        output.write_csv(blocks, folder / "blocks.csv", "%.10g")
        output.write_json(summary, folder / "summary.json")
        model.save(folder / MODEL)
        lbmx.report(model, matrix, folder / "report.html", title=title, facts=facts, warnings=noted)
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

    search, levels, tried = model.search_, model.levels_, model.candidates_
    if isinstance(model, lbmx.MultipartiteBlockModel):
        tables = {":".join(map(str, key)): about(model.table(key)) for key in model.params_}
        own = {"tables": tables, "matched": model.matched_.to_dict("records")}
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
        "explanation": flags.in_flags(model.explanation_),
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
        "candidates": None
        if tried is None
        else tried.astype(object).where(pd.notna, None).to_dict("records"),
        "search": None if search is None else search.to_dict("records"),
        "levels": None if levels is None else levels.to_dict("records"),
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
