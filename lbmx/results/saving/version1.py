"""Turn the document of a version 1 file into one of version 2. Both are plain JSON.

Version 1 wrote every value that JSON lacks as `{kind: content}`, and named the fields of lbmx 0.1's
classes. Its arrays keep their names, and a few are added to them.
"""

from typing import Any

import numpy as np

from lbmx.results.saving.documents import tagged
from lbmx.results.saving.values import VALUES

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
    "searched_fit": _FIT | {"sizes": "search/asked"},
}


def migrate(tree: dict, arrays: dict[str, np.ndarray]) -> dict:
    declarations = [
        {"name": each["name"], "covariates": _value(each["bound"]), "sites": each["sites"]}
        for each in tree["declarations"]
    ]
    document = _value(tree["model"]) | {"declarations": declarations}
    if "words_or_times" in document:
        document |= _three_way(document, arrays)
    return document


def _three_way(document: dict, arrays: dict[str, np.ndarray]) -> dict:
    """The topic and dynamic models kept arrays of their own shapes, where they now have terms."""

    def get(node: dict) -> np.ndarray:
        return arrays[node["value"][0]]

    def put(array: np.ndarray) -> dict:
        arrays[name := f"added/{len(arrays)}"] = array
        return tagged("array", name)

    own = dict(document["parameters"]["value"])
    shared = {
        "criteria": {"elbo": float(get(document["objectives"])[-1]), "icl": document.pop("icl")},
        "start": "given",
        "search/asked": document["search/asked"][:2],
    }
    if "topics" in own:
        topics = get(own["topics"])  # Dirichlet counts, as the shares are
        counts = {"topic_shares": get(own["topic_shares"]), "topics": topics[None, None]}
        words = {name: put(x / x.sum(-1, keepdims=True)) for name, x in counts.items()}
        return shared | {
            "parameters": [{"probability": own["probability"]}, words],
            "topic_order": put(np.arange(len(topics))),
            "word_frequencies": put(topics.sum(0)),
        }
    sparsity = get(own["sparsity"])
    shares = np.stack([sparsity, 1 - sparsity], -1)[None, None]
    memberships = [np.concatenate(get(each)) for each in document["memberships"]]
    return shared | {
        "parameters": [{"rate": own["rate"], "sparsity": put(shares)}],
        "memberships": list(map(put, memberships)),
        "label_weights": [put(each.mean(0, float)) for each in memberships],
        "coefficients": tagged("dict", *map(list, enumerate(document["label_weights"]))),
    }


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
