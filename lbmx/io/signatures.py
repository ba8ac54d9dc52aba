"""Know lbmx's results by their content, in a folder that has no record, as in version 0.2."""

import csv
import re
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import lbmx

_RUN = 600  # seconds. A run writes its files together, so one that is much newer has been edited.
_LABELS = r"(set,)?name,cluster,probability(,set)?\n(?:(?s:.)+?,\d+,[01]\.\d{6}(?(2),.+)\n)++\Z"
_TRUTH = r"name,cluster(,set)?\n"
_PAGE = r"(?s)\s*<!doctype html>.*?<footer>Made by lbmx "
_FIGURE = r"(?s).PNG.{30,40}Software\0Matplotlib"
_WORDS = "nmi_by_layer", "factor_map", "top_words", "layer_contributions"
# How each file of a command begins. The first must be there for the others to count.
_SIGNS = {
    "fit": {
        "summary.json": r'\{\s*"lbmx": "\d',
        "model.lbmx": r'(?s).{8}\{"__metadata__":\{[^}]*"format":"lbmx-model"',
        "report.html": _PAGE,
        "blocks.csv": r"(table,)?(set,)?parameter,row_cluster,column_cluster,rows,columns,estimate"
        r"(,std_error,lower,upper|,r_hat,ess)*\n",
        "coefficients.csv": r"side,feature,cluster,estimate,std_error,lower,upper\n",
        **dict.fromkeys(("rows.csv", "columns.csv", "items.csv"), _LABELS),
    },
    "words": {
        "summary.json": r'\{\s*"n_words": \d+,\s*"n_labelled": ',
        "report.html": _PAGE,
        "clusters.csv": r"word,sentence,start,end,(label,)?cluster(,probability)?\n",
        "components.csv": r"word(,component_\d+)+\n",
        "layers.csv": r"layer,contribution,nmi,nmi_pca\n",
        "levels.csv": r"rows,[\w,]+,chosen\n",
        "hierarchy.csv": r"word(,cluster_of_\d+)+\n",
        **{f"{name}.png": _FIGURE for name in _WORDS},
    },
    "simulate": {
        "truth.json": r'(?s)\{\s*"params": .*"row_weights": .*"column_weights": ',
        "data.csv": r",.*\n(?:(row|node)\d+,.*\n)++\Z",
        "data.mtx": r"%%MatrixMarket matrix coordinate \w+ general\s+%\s+\d",
        **dict.fromkeys(("true_rows.csv", "true_columns.csv"), _TRUTH),
    },
    "compare": {
        "comparison.csv": r"engine,[\w,]*elbo,[\w,]*agreement,[\w,]*run_time\w*\n",
        "comparison.tex": r"(?s)\\begin\{tabular\}\{\w+\}\s+\\toprule\s+engine & .*tabular\}\s+\Z",
        "comparison.png": _FIGURE,
    },
    "predict": {"rows.csv": _LABELS},
}


def results(folder: Path) -> dict[str, str]:
    """The command that wrote each file which bears its signs."""
    found: dict[str, str] = {}
    for command, signs in _SIGNS.items():
        first = folder / next(iter(signs))
        if not _bears(first, signs[first.name]) or (command == "predict" and "model.lbmx" in found):
            continue
        latest = first.stat().st_mtime + _RUN
        own = [name for name, sign in signs.items() if _bears(folder / name, sign)]
        own = [name for name in own if (folder / name).stat().st_mtime <= latest]
        found |= {name: command for name in own if command != "fit" or _agrees(folder / name)}
    return found


def holds_embeddings(path: Path) -> bool:
    with suppress(OSError, BadZipFile), ZipFile(path) as archive:
        return {"key.npy", "states.npy", "n_pieces.npy"} <= set(archive.namelist())
    return False


def _bears(path: Path, sign: str) -> bool:
    return path.is_file() and bool(re.match(sign.encode(), path.read_bytes()))


def _agrees(path: Path) -> bool:
    """Whether a table of labels still has the clusters of the model beside it."""
    if path.stem not in ("rows", "columns", "items"):
        return True
    with suppress(OSError, ValueError, AttributeError):  # no model, or one with no such table
        table = getattr(lbmx.load(path.with_name("model.lbmx")), f"{path.stem[:-1]}_table")()
        with path.open(encoding="utf-8", newline="") as file:
            return table["cluster"].tolist() == [int(x["cluster"]) for x in csv.DictReader(file)]
    return False
