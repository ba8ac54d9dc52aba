"""Every public callable describes its parameters, attributes and result, with an example."""

import dataclasses
import inspect
import re
from types import ModuleType

from numpydoc.docscrape import NumpyDocString
from sklearn.base import BaseEstimator

import lbmx


def public(module=lbmx):
    """Each public function and class, and each method that lbmx wrote, by its public path."""
    for name in module.__all__:
        thing, path = getattr(module, name), f"{module.__name__}.{name}"
        if isinstance(thing, ModuleType):
            yield from public(thing)
        elif callable(thing):
            yield path, thing, False
        if inspect.isclass(thing):
            for member, method in inspect.getmembers(thing, inspect.isroutine):
                if member[0] != "_" and getattr(method, "__module__", "").startswith("lbmx"):
                    yield f"{path}.{member}", method, True


def described(doc, *sections):
    """The names that have words of their own, beyond a type."""
    entries = [entry for section in sections for entry in doc[section] if entry.desc]
    return {name for entry in entries for name in re.findall(r"\w+", entry.name or entry.type)}


def faults(thing, method=False):
    doc, signature = NumpyDocString(inspect.getdoc(thing) or ""), inspect.signature(thing)
    if not "".join(doc["Summary"]):
        yield "summary"
    record = dataclasses.is_dataclass(thing) or hasattr(thing, "_fields")
    record = record and not hasattr(thing, "get_params")
    known = described(doc, "Parameters", *["Attributes"] * record)
    taken = [name for name in signature.parameters if name != "self" and name[0] != "_"]
    yield from (name for name in taken if name not in known)
    if not any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values()):
        yield from (f"no longer takes {name}" for name in described(doc, "Parameters") - {*taken})
    if not inspect.isclass(thing):
        returns = signature.return_annotation not in (None, "None")
        if returns and not any(entry.desc for entry in doc["Returns"]):
            yield "Returns"
    elif issubclass(thing, BaseEstimator) and not described(doc, "Attributes"):
        yield "Attributes"
    yield from (entry.name or entry.type for entry in doc["Attributes"] if not entry.desc)
    if not method and not any(">>>" in line for line in doc["Examples"]):
        yield "Examples"


def test_every_public_callable_is_described():
    everything = list(public())
    assert len(everything) > 200
    assert {path: found for path, *each in everything if (found := list(faults(*each)))} == {}


def test_a_poor_docstring_is_caught():
    def poor(size, seed) -> int:
        """Draw.

        Parameters
        ----------
        size : int
        length : int
            Its old name.
        """

    assert list(faults(poor)) == ["size", "seed", "no longer takes length", "Returns", "Examples"]
