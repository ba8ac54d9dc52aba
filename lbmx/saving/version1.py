"""Turn the document of a version 1 file into one of version 2. Both are plain JSON.

Version 1 wrote every value that JSON lacks as `{kind: content}`, and named the fields of lbmx 0.1's
classes. Its arrays keep their names.
"""

from typing import Any

from lbmx.saving.documents import tagged
from lbmx.saving.values import VALUES

_MODELS = {
    "LatentBlockModel": "latent_block_model",
    "StochasticBlockModel": "stochastic_block_model",
    "FunctionalBlockModel": "functional_block_model",
    "TopicBlockModel": "topic_block_model",
    "DynamicBlockModel": "dynamic_block_model",
    "UnfoldedPCA": "unfolded_pca",
    **{x: x.lower() for x in ("MFA", "STATIS", "CPCA", "GCCA", "MCIA", "CCSWA", "CP", "Tucker")},
}
_FIT = {"weights": "label_weights", "params": "parameters", "history": "objectives"}
_JOINS = ""  # a field whose own keys join its parent's
# Each record's fields whose key has changed. Records were tagged then, and are not now.
_RECORDS = {
    "fitted": {"parts": "terms", "outcome": _JOINS},
    "fitted_curves": {"parts": "terms", "outcome": _JOINS, "smoother": _JOINS},
    "smoother": {name: f"curves/{name}" for name in ("basis", "mean", "covariance", "noise")},
    "part": {"encoding": _JOINS},
    "encoding": {
        "units": _JOINS,
        "sizes": "degrees",
        "floors": "degree_floors",
        "root": "degree_unit",
    },
    "units": {},
    "outcome": {
        "solution": _JOINS,
        "asked": "search/asked",
        "starts": "search/starts",
        "visited": "search/models",
        "interrupted": "search/interrupted",
    },
    "solution": _FIT | {"origin": "start", "draws": "iterates", "spread": "uncertainty"},
    "draws": _FIT,
    "start": {"partition": _JOINS, "n_iter": "iterations"},
    "partition": {"sizes": "clusters", "origin": "start"},
    "searched": {"fit": _JOINS, "third_axis": "words_or_times", "visited": "search/icl"},
    "searched_fit": _FIT | {"sizes": "clusters"},
}


def migrate(tree: dict) -> dict:
    declarations = [
        {"name": each["name"], "covariates": _value(each["bound"]), "sites": each["sites"]}
        for each in tree["declarations"]
    ]
    return _value(tree["model"]) | {"declarations": declarations}


def _value(node: Any) -> Any:
    if isinstance(node, list):
        return tagged("list", *map(_value, node))
    if not isinstance(node, dict):
        return node
    ((kind, content),) = node.items()
    match kind:
        case "tuple":
            return list(map(_value, content))
        case "dict":
            return tagged(kind, *(list(map(_value, pair)) for pair in content))
        case "array" | "unsaved":
            return tagged(kind, content)
        case "names":
            return tagged(kind, *content[:2], list(map(_value, content[2])))
        case "declared":
            return tagged(kind, content["number"], _value(content["bound"]))
        case "family":
            return {"$": kind} | _fields(content, {"declaration": "distribution"})
    if kind in VALUES or kind == "times":
        return tagged(kind, *map(_value, content))
    if kind in _RECORDS:
        return _fields(content, _RECORDS[kind])
    if kind in _MODELS:
        learnt = _fields(content["learnt"], {"fitted": _JOINS})
        return {"$": _MODELS[kind], "settings": _fields(content["settings"], {})} | learnt
    return {"$": kind} | _fields(content, {})  # a family's distribution, or an engine


def _fields(content: dict, keys: dict[str, str]) -> dict:
    found: dict = {}
    for name, node in content.items():
        key = keys.get(name, name)
        if key == _JOINS:
            found |= _value(node)
        elif key in ("search/starts", "search/models"):
            found[key] = list(map(_value, node))
        else:
            found[key] = _value(node)
    return found
