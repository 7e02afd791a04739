"""Every public function, class and method has a valid numpydoc docstring whose examples run."""

import doctest
import importlib
import inspect
import pkgutil
import tomllib
from functools import cached_property
from pathlib import Path
from types import FunctionType

import matplotlib.pyplot as plt
import pytest
from numpydoc.validate import get_validation_checks, validate

import evoens

SETTINGS = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))
CHECKS = get_validation_checks(set(SETTINGS["tool"]["numpydoc_validation"]["checks"]))
METHOD_TYPES = (FunctionType, classmethod, staticmethod, property, cached_property)


def public_objects(module):
    for name in getattr(module, "__all__", ()):
        member, path = getattr(module, name), f"{module.__name__}.{name}"
        if inspect.ismodule(member):
            yield from public_objects(member)
        elif inspect.isfunction(member):
            yield member, path
        elif inspect.isclass(member):
            yield member, path
            yield from public_methods(member, path)


def public_methods(cls, path):
    for name in dir(cls):
        owner = next((base for base in cls.__mro__ if name in vars(base)), object)
        generated = name.startswith("set_") and name.endswith("_request")  # by scikit-learn
        ours = owner.__module__.startswith("evoens") and not generated
        if ours and not name.startswith("_") and isinstance(vars(owner)[name], METHOD_TYPES):
            yield vars(owner)[name], f"{path}.{name}"


PARTS = [info.name for info in pkgutil.iter_modules(evoens.__path__) if info.name[0] != "_"]
MODULES = [evoens, *(importlib.import_module(f"evoens.{part}") for part in PARTS)]
PUBLIC = {member: path for module in MODULES for member, path in public_objects(module)}
EXAMPLES = {
    path: text for member, path in PUBLIC.items() if ">>>" in (text := inspect.getdoc(member) or "")
}


def test_the_docstrings_are_valid():
    assert {"search", "Pool.from_estimator", "Pool.n_rows"} <= {
        path.split(".", 2)[-1] for path in PUBLIC.values()
    }
    faults = [
        f"{path}: {code} {message}"
        for path in PUBLIC.values()
        for code, message in validate(path)["errors"]
        if code in CHECKS
    ]
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("path", EXAMPLES)
def test_the_examples_give_what_they_show(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = doctest.DocTestParser().get_doctest(EXAMPLES[path], {}, path, None, 0)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    failed = runner.run(examples).failed
    plt.close("all")
    assert not failed
