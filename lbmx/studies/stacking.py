"""A pure function on many small inputs at once, laid out to suit the device."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from joblib import cpu_count


def side_by_side() -> bool:
    # Side by side every input waits for the slowest, and a CPU gains nothing from the width.
    return jax.default_backend() != "cpu"


def over(function: Callable, batch: tuple, wide: bool) -> Any:
    """Map over the first axis of the arguments, inside one compiled program."""
    return jax.vmap(function)(*batch) if wide else jax.lax.map(lambda one: function(*one), batch)


def _call(function: Callable, trees: list[Any], cores: int) -> list[Any]:
    """One call for each core. The pieces have one length, so that they share a compilation."""
    width, wide, x64 = -(-len(trees) // cores), side_by_side(), jax.enable_x64.value
    padded = trees + trees[: -len(trees) % width]

    def piece(at: int) -> list[Any]:
        batch = jax.tree.map(lambda *leaves: np.array(leaves), *padded[at : at + width])
        with jax.enable_x64(x64):  # each thread has its own setting
            leaves, structure = jax.tree.flatten(jax.device_get(function(batch, wide)))
        return [jax.tree.unflatten(structure, each) for each in zip(*leaves, strict=True)]

    if width == len(trees):
        return piece(0)
    with ThreadPoolExecutor(cores) as pool:
        return [x for each in pool.map(piece, range(0, len(trees), width)) for x in each]


def stacked(function: Callable, inputs: Sequence[Any], spread: bool = False) -> list[Any]:
    """`function(batch, wide)` on the inputs of each structure and shape; None stays None.

    With `spread`, a CPU's cores each take a share of the batch.
    """
    groups, results = defaultdict(list), dict[int, Any]()
    for place, each in enumerate(inputs):
        if each is not None:
            leaves, structure = jax.tree.flatten(each)
            groups[structure, tuple(leaf.shape for leaf in leaves)].append(place)
    cores = cpu_count() if spread and not side_by_side() else 1
    for places in groups.values():
        results |= zip(places, _call(function, [inputs[i] for i in places], cores), strict=False)
    return list(map(results.get, range(len(inputs))))
