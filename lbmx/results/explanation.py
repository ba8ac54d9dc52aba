"""What the judge compared and why it chose, as a table and in words."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from lbmx.model.spec import CellSpec
from lbmx.selection.judging.choosing import Choice
from lbmx.selection.judging.trials import Trial


def _described(cells: Sequence[CellSpec], names: Sequence[str | None]) -> str:
    pairs = zip(cells, names, strict=True)
    return "; ".join(
        x.describe() + (name and f" in {name}") for x, name in pairs if name is not None
    )


def candidates_table(choice: Choice, names: Sequence[str | None]) -> pd.DataFrame:
    """A line for each candidate that was tried. `names` are the terms', with None for a mask."""

    def line(trial: Trial) -> dict:
        sizes = trial.level.sizes if trial.level else trial.best.sizes if trial.best else [np.nan]
        return {
            "model": _described(trial.cells, names),
            "clusters": sizes[0],
            "icl": trial.icl if trial.best else np.nan,
            "fits": trial.fits,
            "neighbours": trial.score,
            "chosen": trial.cells == choice.spec.cells,
        }

    table = pd.DataFrame(map(line, choice.tried or [choice.verdict.winner]))
    table.loc[table["chosen"], "clusters"] = choice.fit.outcome.solution.sizes[0]
    return table.astype({"clusters": float, "fits": float})


def about_level(criterion: str | None) -> str:
    """Why ICL did not choose the numbers of clusters of a model that was given, if it did not."""
    level = {
        "neighbours": "is the one that best keeps each row with its nearest neighbours",
        "residuals": "has the fewest clusters that leave no pattern in them",
    }.get(criterion or "", "")
    return level and (
        "The cells vary or go together more than the model allows, so ICL would find too many "
        f"clusters. The level {level}."
    )


def explain(choice: Choice, names: Sequence[str | None]) -> str:
    """A sentence or two; none, if the settings chose everything."""
    verdict, outcome = choice.verdict, choice.fit.outcome
    several = len(choice.tried) > 1 or any(cells.cells for cells in choice.spec.cells)
    model, sentences = _described(choice.spec.cells, names), []
    if several and verdict.rule == "icl":
        fits = "fits the cells, and it " if verdict.winner.fits else ""
        sentences.append(f"The model is {model}. It {fits}has the highest ICL of its kind.")
    elif verdict.rule == "residuals":
        sentences.append(
            "No candidate fits the cells at the size that ICL chooses. The model is "
            f"{model}. It has the fewest clusters that leave no pattern in them."
        )
    elif sum(np.isfinite(trial.score) for trial in choice.tried) > 1:
        sentences.append(
            "No candidate fits the cells exactly, so the model is the one whose clusters best "
            f"keep each row with its nearest neighbours: {model}."
        )
    else:
        sentences += [f"The model is {model}."] * several + [about_level(outcome.criterion)]
    if verdict.continuum and outcome.solution.sizes[0] > 1:
        sentences.append("There is no block structure: these clusters only cut up a continuum.")
    return " ".join(filter(None, sentences))
