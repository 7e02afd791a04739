"""Every example in the manual runs, in order, in a folder of its own."""

import re
import shlex
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer

from evoens.cli import main
from evoens.measures import LOSSES, OBJECTIVES
from evoens.pruners import METHODS
from evoens.trees import IMPURITIES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    return re.findall(
        r"^```(python|toml|sh)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "mine", raising=False)
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    table = X.iloc[:, :6].assign(site=np.resize(["north", "south"], len(y)), outcome=y)
    table.to_csv("data.csv", index_label="id")
    namespace = {"__name__": "example"}
    for language, text in blocks(page):
        if file := re.match(r"# (\w+\.(py|toml))\n", text):
            Path(file[1]).write_text(text, "utf-8")
        elif language == "python":
            exec(compile(text, page.name, "exec"), namespace)
        else:
            for command in re.findall(r"^evoens (.*)", text, re.MULTILINE):
                assert main(shlex.split(command, comments=True)) == 0
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_every_name_is_defined_on_the_methods_page():
    text = (ROOT / "docs" / "methods.md").read_text("utf-8")
    for name in *LOSSES, *OBJECTIVES, *METHODS, *IMPURITIES:
        assert f"`{name.split(':')[-1]}`" in text


def test_ci_runs_the_readmes_test_command():
    command = re.search(r"^python3 .*pytest$", PAGES[0].read_text("utf-8"), re.MULTILINE)[0]
    assert command in (ROOT / ".ci" / "run").read_text("utf-8")
