"""The manual as a site: `sphinx-build -W docs build/manual`."""

import inspect
import re
import shutil
from pathlib import Path
from types import ModuleType
from typing import Any

from docutils import nodes
from latex2mathml.converter import convert
from sphinx.addnodes import pending_xref

import lbmx

project, release = "lbmx", lbmx.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "numpydoc"]
html_theme, html_title, html_show_copyright = "furo", f"lbmx {release}", False
default_role, highlight_language = "py:obj", "none"
smartquotes = False  # "auto" in a docstring is code
myst_enable_extensions, myst_heading_anchors = ["dollarmath"], 3
autodoc_typehints, autodoc_preserve_defaults = "none", True
autosummary_generate = numpydoc_show_class_members = False
html_math_renderer = "mathml"  # which browsers draw with no script, and so offline
_documented: list[str] = []


def _entry(module: str, path: str, thing: Any) -> str:
    """A class comes with the methods that lbmx wrote, and without those of scikit-learn."""
    _documented.append(f"{module}.{path}")
    if not inspect.isclass(thing):
        return f".. autofunction:: {path}\n"
    methods = [
        name
        for name, method in inspect.getmembers(thing, inspect.isroutine)
        if name[0] != "_" and getattr(method, "__module__", "").startswith("lbmx")
    ]
    if path == "LatentBlockModel":
        _documented.extend(f"{module}.{path}.{name}" for name in methods)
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
        *(_entry(title, name, thing) for name, thing in own.items()),
    ]
    if others := [x for x in things if x not in own and not isinstance(things[x], ModuleType)]:
        parts.append(f"The module also exports {', '.join(f'``{x}``' for x in others)}.\n")
    (folder / f"{title}.rst").write_text("\n".join(parts), encoding="utf-8")


def _target(code: str) -> str | None:
    """The entry of the reference that some code names or calls, if only one can be meant."""
    if not (found := re.fullmatch(r"([\w.]+)(\(.*\))?", code)):
        return None
    name = re.sub(r"^model\.", "LatentBlockModel.", found[1])
    if name.islower() and "." not in name and not found[2]:
        return None  # as likely an argument or a column
    entries = [path for path in _documented if f".{path}".endswith(f".{name}")]
    return entries[0] if len(entries) == 1 else None


def _link_names(app: Any, page: nodes.document) -> None:
    """In the guides, the code of a public name links to its entry."""
    if app.env.docname.startswith("reference/"):
        return
    for code in list(page.findall(nodes.literal)):
        linked = isinstance(code.parent, nodes.reference | nodes.title | pending_xref)
        if not linked and (target := _target(code.astext())):
            options = {"refdomain": "py", "reftype": "obj", "reftarget": target, "refwarn": True}
            code.replace_self(pending_xref("", code.deepcopy(), **options))


def _formula(writer: Any, node: nodes.Element) -> None:
    display = "block" if isinstance(node, nodes.math_block) else "inline"
    writer.body.append(convert(node.astext(), display=display))
    raise nodes.SkipNode


def setup(app: Any) -> None:
    app.connect("doctree-read", _link_names)
    app.add_html_math_renderer("mathml", (_formula, None), (_formula, None))


_folder = Path(__file__).parent / "reference"
shutil.rmtree(_folder, ignore_errors=True)
_folder.mkdir()
_write_reference(lbmx, _folder)
