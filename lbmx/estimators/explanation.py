"""What a fit chose for itself, why, and how to overrule it."""

from collections.abc import Iterable, Sequence

from lbmx.estimators.fitted import Part
from lbmx.estimators.modelling import Model
from lbmx.model.distributions import located
from lbmx.selection.fitting import Outcome

_ELBOW = (
    "The cells vary or go together more than the model allows, so ICL would find too many "
    "clusters, and the level is one after which a further cluster gains much less. For another "
    "level, use `cut`."
)
_RAISED = (
    "The links are too few for ICL to see every group, so the search began at the number that the "
    "graph's spectrum shows. For fewer, use `cut`."
)


def _listed(items: Sequence[str], last: str) -> str:
    return last.join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def _family(table: str | None, name: str | None, model: Model) -> str:
    choice = model.choice
    family, moved = choice.family, choice.effects if located(choice.family) else ()
    features = {
        "one variance for all blocks": ("variance", "shared") in family.scope,
        "a size for each row and column": all(model.sized),
        "a level for each row": "row" in moved,
        "a centre for each column": "column" in moved,
        "a scale for each column": "column_scale" in moved,
        "a dispersion for each column": "column_scale" in choice.effects and not moved,
        "far cells pulled in": choice.wild > 0,
    }
    has = _listed([text for text, present in features.items() if present], " and ")
    subject = "The family is" if name is None else f"The set {name!r} has the family"
    subject = f"In {table}, t{subject[1:]}" if table else subject
    why = _listed(choice.reasons, ", and ")
    return f"{subject} {family.name}{has and ', with '}{has}, because {why}."


def explain(parts: Iterable[tuple[str | None, Part, Model]], outcome: Outcome | None = None) -> str:
    """A few sentences; none, if the settings chose everything. A part follows its table's name."""
    sentences = [_family(table, part.name, x) for table, part, x in parts if x.choice.reasons]
    if sentences:
        sentences.append("To overrule that, give `family` or `effects`.")
    if outcome and outcome.criterion == "elbow":
        sentences.append(_ELBOW)
    if outcome and outcome.raised:
        sentences.append(_RAISED)
    return " ".join(sentences)
