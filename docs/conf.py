"""The documentation site: `sphinx-build -W docs docs/_build`."""

import importlib
import inspect
import logging
from pathlib import Path

import evoens

project = "evoens"
release = evoens.__version__
extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_templates", "examples"]
templates_path = ["_templates"]
default_role = "literal"
myst_heading_anchors = 3
autodoc_typehints = "none"  # the docstrings give the types in words
numpydoc_show_class_members = False
sphinx_gallery_conf = {
    "examples_dirs": "examples",
    "gallery_dirs": "gallery",
    "abort_on_example_error": True,
    "download_all_examples": False,
    "within_subsection_order": "FileNameSortKey",
    "write_computation_times": False,
}
html_theme = "furo"
html_title = f"evoens {release}"
html_show_copyright = False

PACKAGES = [
    *("models", "measures", "trees", "operators", "problems", "strategies", "fronts", "pruners"),
    *("blending", "estimators", "datasets", "plots", "studies", "reports"),
]


def public_objects(module):
    """Each public function and class of a module, and of the modules that it exports."""
    for name in module.__all__:
        member = getattr(module, name)
        if inspect.ismodule(member):
            yield from public_objects(member)
        elif inspect.isclass(member) or inspect.isfunction(member):
            yield f"{module.__name__}.{name}", member


def write_reference():
    """List every public name once, under the shortest path that imports it."""
    modules = [evoens, *(importlib.import_module(f"evoens.{name}") for name in PACKAGES)]
    lines, listed = ["API reference", "=============", ""], set()
    for module in modules:
        paths = [path for path, member in public_objects(module) if member not in listed]
        listed.update(member for _, member in public_objects(module))
        if paths:
            lines += [module.__name__, "-" * len(module.__name__), ""]
            lines += [module.__doc__.split("\n\n")[0], ""]
            lines += [".. autosummary::", "   :toctree:", "   :nosignatures:", ""]
            lines += [*(f"   ~{path}" for path in paths), ""]
    folder = Path(__file__).parent / "api"
    folder.mkdir(exist_ok=True)
    (folder / "index.rst").write_text("\n".join(lines), "utf-8")


def skip_foreign_members(app, what, name, member, skip, options):
    """Leave what a class inherits from scikit-learn or Python to their own manuals."""
    function = getattr(member, "fget", None) or getattr(member, "func", member)
    is_ours = (getattr(function, "__module__", None) or "").startswith("evoens")
    return skip or (what == "class" and not is_ours)


def setup(app):
    logging.getLogger("fontTools").setLevel(logging.WARNING)  # the theme turns all logging on
    write_reference()
    app.connect("autodoc-skip-member", skip_foreign_members)
