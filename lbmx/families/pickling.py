"""Send a family that a script or a notebook declares to another process."""

import sys
from dataclasses import replace
from functools import lru_cache
from typing import Any

import cloudpickle


def from_main(family: Any) -> tuple[Any, ...]:
    """What `__reduce__` returns. A worker's `__main__` is not the script, so the code goes too."""
    code = cloudpickle.dumps(family.declaration)
    return _revive, (type(family), family.name, code, family.scope, family.covariates)


def _revive(cls: type, name: str, code: bytes, scope: tuple, covariates: tuple) -> Any:
    known: Any = getattr(sys.modules["__main__"], name, None)
    if isinstance(known, cls):
        return replace(known, covariates=covariates)  # type: ignore[type-var]
    return cls(_declaration(code), scope, covariates)


@lru_cache(64)
def _declaration(code: bytes) -> Any:
    """One function for all the tasks of a worker, which then compiles it once."""
    return cloudpickle.loads(code)
