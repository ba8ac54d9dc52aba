"""The manual as a site: `sphinx-build -W docs build/manual`."""

import inspect
import shutil
from pathlib import Path
from types import ModuleType
from typing import Any

import lbmx

project, release = "lbmx", lbmx.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "numpydoc"]
html_theme, html_title, html_show_copyright = "furo", f"lbmx {release}", False
default_role, highlight_language = "py:obj", "none"
smartquotes = False  # "auto" in a docstring is code
myst_enable_extensions, myst_heading_anchors = ["dollarmath"], 3
autodoc_typehints, autodoc_preserve_defaults = "none", True
autosummary_generate = numpydoc_show_class_members = False


def _entry(path: str, thing: Any) -> str:
    """A class comes with the methods that lbmx wrote, and without those of scikit-learn."""
    if not inspect.isclass(thing):
        return f".. autofunction:: {path}\n"
    methods = [
        name
        for name, method in inspect.getmembers(thing, inspect.isroutine)
        if name[0] != "_" and getattr(method, "__module__", "").startswith("lbmx")
    ]
    return f".. autoclass:: {path}\n\n" + "".join(f"   .. automethod:: {x}\n" for x in methods)


def _write_reference(module: ModuleType, folder: Path) -> None:
    """A page for the module, and for each public module in it, with all that it exports."""
    things = {name: getattr(module, name) for name in sorted(module.__all__)}
    for inner in things.values():
        if isinstance(inner, ModuleType):
            _write_reference(inner, folder)
    own = {
        name: thing
        for name, thing in things.items()
        if callable(thing) and thing.__module__.startswith("lbmx")
    }
    title = module.__name__
    parts = [
        f"{title}\n{'=' * len(title)}\n\n.. automodule:: {title}\n",
        ".. autosummary::\n   :signatures: none\n\n" + "".join(f"   {name}\n" for name in own),
        *(_entry(name, thing) for name, thing in own.items()),
    ]
    if others := [x for x in things if x not in own and not isinstance(things[x], ModuleType)]:
        parts.append(f"The module also exports {', '.join(f'``{x}``' for x in others)}.\n")
    (folder / f"{title}.rst").write_text("\n".join(parts), encoding="utf-8")


_folder = Path(__file__).parent / "reference"
shutil.rmtree(_folder, ignore_errors=True)
_folder.mkdir()
_write_reference(lbmx, _folder)
