"""Turn the document of a version 2 file into one of version 3. Both are plain JSON.

In version 2 each kind of block model had keys of its own, where now they all have `tables` and
`extras`.
"""

from typing import Any

import numpy as np

from lbmx.results.saving.documents import tagged

_TABLE = "terms", "shape", "row_names", "column_names", "symmetric", "masks", "masks_mark_gaps"
_EXTRAS = {
    "matched": "matched",
    "times": "times",
    "search/icl": "visited",
    "topic_order": "topic_order",
    "word_frequencies": "word_frequencies",
    **{f"curves/{name}": name for name in ("basis", "mean", "covariance", "noise")},
}


def migrate(node: Any, arrays: dict[str, np.ndarray]) -> Any:
    """A block model may lie inside another estimator."""
    if isinstance(node, list):
        return [migrate(item, arrays) for item in node]
    if not isinstance(node, dict) or node.get("$") == "names":
        return node
    node = {key: migrate(item, arrays) for key, item in node.items()}
    if node.get("$") == "family" and node["distribution"]["$"] == "logit_bernoulli":
        own = {"$": "bernoulli", "concentration": node["distribution"]["concentration"]}
        return node | {"distribution": own, "scope": [], "covariates": []}
    if str(node.get("$")).endswith("_block_model") and "memberships" in node:
        return _model(node, arrays)
    return node


def _entry(mapping: Any, key: Any, default: Any = None) -> Any:
    """A value of a saved dict, whose keys need not be text."""
    if not isinstance(mapping, dict):
        return mapping
    pairs = mapping["value"] if "$" in mapping else mapping.items()
    return next((value for own, value in pairs if own == key), default)


def _length(names: dict, arrays: dict[str, np.ndarray]) -> int:
    inner = names["value"][-1] if names["$"] == "times" else names
    return len(arrays[inner["value"][0]]) if inner["$"] == "array" else inner["value"][0][0]


def _model(model: dict, arrays: dict[str, np.ndarray]) -> dict:
    settings, names = model["settings"], model.pop("names", None)
    model.pop("search/raised", None)
    extras = {new: own for old, new in _EXTRAS.items() if (own := model.pop(old, None)) is not None}
    if "words_or_times" in model:
        texts = "topic_order" in extras
        extras["words" if texts else "times"] = model.pop("words_or_times")
        shape = [_length(each, arrays) for each in names]
        table = {
            "label_sets": [0, 1],
            "shape": shape,
            "row_names": names[0],
            "column_names": names[1],
        }
        model["tables"] = [table | {"kind": "texts" if texts else "periods"}]
    elif "tables" in model:
        for table in model["tables"]:
            table["row_names"], table["column_names"] = (_entry(names, x) for x in table["key"][:2])
    else:
        table = {key: model.pop(key) for key in _TABLE if key in model}
        sides = [0] if model.pop("graph") else range(1, len(table["terms"]) + 1)
        model["tables"] = [table | {"label_sets": [0, *sides]}]
    for table in model["tables"]:
        table["unstored"] = _entry(settings.get("unstored", "zero"), table.get("key"), "zero")
        for term in table.get("terms", []) + table.get("masks", []):
            if limits := term.pop("cell_limits", None):  # cells were pulled in to these
                if table["label_sets"][0] == table["label_sets"][1]:
                    arrays[name := f"added/{len(arrays)}"] = arrays[limits["value"][0]][:, :1]
                    limits = tagged("array", name)
                term["view"] = {"kind": "limits", "knots": limits, "heights": limits}
    dtype = settings.get("dtype", "float32")
    return model | {
        "extras": extras,
        "precision": dtype if isinstance(dtype, str) else dtype["value"][0],
    }
