import base64
import csv
import html
import json
import re
from itertools import product
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure

from evoens.studies import findings, report, store
from evoens.studies.figures import plot_critical_difference
from evoens.studies.findings import summarise
from evoens.studies.report import write_report
from evoens.studies.store import Cell, Group, Record, load_results

CLASSIFICATION = ("brier", "accuracy", "cross_entropy")


def search_details(rng):
    error = np.sort(rng.random(6))
    return {
        "objectives": ["error", "ambiguity"],
        "directions": ["min", "max"],
        "front": np.column_stack([error, np.sqrt(error)]).tolist(),
        "history": [[10 * 2**i, [error[-1 - i], error[i]]] for i in range(6)],
        "shared_pool": True,
    }


def make_store(
    folder,
    methods=("a", "b", "c"),
    repeats=10,
    datasets=("d",),
    sizes=(10,),
    scores=CLASSIFICATION,
    fails=lambda method, repeat: False,
    searching=(),
    still_to_run=0,
    noise=0.002,
):
    """A store in which each method scores 0.01 worse than the one before."""
    rng = np.random.default_rng(0)
    cells = list(product(datasets, range(repeats), enumerate(methods), sizes))
    study = {
        "datasets": [{"label": name, "description": f"{name}: 100 rows"} for name in datasets],
        "pools": [{"label": "forest"}],
        "methods": [
            {"label": m} | ({"evaluations": 500} if m in searching else {}) for m in methods
        ],
        **{"seed": 0, "repeats": repeats, "folds": None, "select_on": "validation"},
        **{"metric": scores[0], "higher_is_better": False},
    }
    with store.writing(folder) as writer:
        writer.begin(study=study, scores=scores, expected_cells=len(cells) + still_to_run)
        for dataset, repeat, (place, method), size in cells:
            score = 0.2 + 0.01 * place + rng.normal(0, noise)
            details = {}
            if searching:
                details = search_details(rng) if method in searching else {}
                details["position"] = {"error": score, "ambiguity": rng.random() / 3}
            values = json.dumps(dict.fromkeys(scores, score))
            record = Record(size or 3, 9, 500, 0.1, None, values, json.dumps(details), '{"x": "1"}')
            if fails(method, repeat):
                record = Record(error=f"=ValueError: <b>{method}</b> broke")
            writer.add(Group(dataset, "forest", repeat, 0), Cell(method, size), record)
    return folder


def page_of(folder):
    return write_report(folder).read_text(encoding="utf-8")


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(report, "DRAWN_SETTINGS", 0)


def test_a_report_opens_with_the_finding_and_needs_no_other_file(tmp_path):
    before = dict(matplotlib.rcParams)
    page = page_of(make_store(tmp_path, searching=["b"]))
    opening = r"<body>\s*<h1>'a' ranks first by brier .* ahead of every other method"
    assert re.search(opening, html.unescape(page))
    assert "not independent" in page
    assert "b 500." in page
    assert re.findall(r'(?:src|href)="(.{5})', page) == ["data:"] * 4
    assert {path.name for path in tmp_path.glob("*/*")} == {
        *("ranking-1.tex", "hypervolume-1.tex", "boxes-1.pdf", "critical-difference-1.pdf"),
        *("front-1.pdf", "convergence-1.pdf"),
    }
    with (tmp_path / "results.csv").open() as file:
        written = [float(row["brier"]) for row in csv.DictReader(file)]
    assert written == load_results(tmp_path)["brier"].tolist()
    assert dict(matplotlib.rcParams) == before


def test_users_text_stays_text_everywhere(tmp_path):
    names = ["<script>x</script>", r"$\nonsense$", "_a", "=1+1", "a&b%", "[日本語]", "Ωж"]
    folder = make_store(tmp_path, names, datasets=["@<i>"], searching=names[:3])
    page = page_of(folder)
    assert not re.search("<script|<i>", page)
    assert all(name in html.unescape(page) for name in names)
    pictures = re.findall(r"base64,([^\"]+)", page)
    assert len(pictures) == 4
    for picture in pictures:
        text = "".join(ElementTree.fromstring(base64.b64decode(picture)).itertext())
        assert all(name in text for name in names[:3])
    latex = (folder / "tables/ranking-1.tex").read_text(encoding="utf-8")
    for escaped in (r"\$\textbackslash{}nonsense\$", r"\_a", r"a\&b\%", "{[}日本語{]}"):
        assert escaped in latex
    with (folder / "results.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert (rows[3]["dataset"], rows[3]["method"]) == ("'@<i>", "'=1+1")


ODD_STUDIES = {
    "one repeat": ({"repeats": 1}, "takes at least 7, and there is 1"),
    "one method": ({"methods": ["a"]}, "'a' is the only method ranked"),
    "no cells": ({"repeats": 0, "still_to_run": 5}, "0 of 5 cells have run"),
    "all failed": ({"fails": lambda method, repeat: True}, "30 of 30 cells failed"),
    "one method failed": ({"fails": lambda method, _: method == "a"}, "lack of scores: 'a'."),
    "one cell failed": ({"fails": lambda *cell: cell == ("b", 2)}, "over 9 repeats"),
    "unfinished": ({"still_to_run": 10}, "30 of 40 cells have run"),
    "regression": ({"scores": ("squared", "absolute")}, "'a' ranks first by squared"),
    "no size": ({"sizes": [0]}, "'a' ranks first"),
    "several sizes": ({"sizes": [1, 2, 3, 4]}, "in 4 of 4 settings"),
    "several data sets": ({"datasets": "uvw"}, "Too few data sets"),
}


@pytest.mark.parametrize("case", ODD_STUDIES)
def test_the_page_and_the_summary_say_what_is_odd_about_a_study(tmp_path, monkeypatch, case):
    monkeypatch.setattr(report, "DRAWN_SETTINGS", int(case in ("one repeat", "one method")))
    options, phrase = ODD_STUDIES[case]
    assert phrase in html.unescape(page_of(make_store(tmp_path, **options)))
    assert phrase in summarise(load_results(tmp_path))


def test_the_finding_names_the_best_method_within_the_size(tmp_path):
    results = load_results(make_store(tmp_path))
    results.loc[results["method"] == "a", "members"] = 100
    assert "With at most 10 members, 'b' leads." in summarise(results)


def test_a_diagram_without_power_says_so(tmp_path):
    page = page_of(make_store(tmp_path, [f"m{i}" for i in range(30)], repeats=12))
    assert "cannot detect any difference among 30 methods: it takes at least 15" in page


def test_a_bar_joins_only_methods_that_do_not_differ(tmp_path):
    results = load_results(make_store(tmp_path, "abcd", repeats=12))
    results.loc[results["method"] == "b", "brier"] -= 0.01
    ax = plot_critical_difference(results, ax=Figure().add_subplot())
    (bar,) = [line for line in ax.lines if line.get_linewidth() == 3]
    assert len(bar.get_xdata()) == 2
    assert sum(bar.get_xdata()) == pytest.approx(1 + 2)


def test_a_rebuild_removes_only_its_own_stale_files(tmp_path, monkeypatch, no_figures):
    write_report(make_store(tmp_path, sizes=[1, 2]))
    (tmp_path / "tables/mine.tex").touch()
    monkeypatch.setattr(findings, "MAX_SETTINGS", 1)
    assert "Only the first 1 settings" in page_of(tmp_path)
    assert {path.name for path in tmp_path.glob("tables/*")} == {"mine.tex", "ranking-1.tex"}


def test_a_full_disk_leaves_the_earlier_report_whole(tmp_path, monkeypatch, no_figures):
    write_report(make_store(tmp_path))
    before = {path: path.read_bytes() for path in tmp_path.glob("*.*") if "sqlite" not in path.name}

    def write_half(path, content):
        path.write_text("half")
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_half)
    with pytest.raises(OSError, match="No space"):
        write_report(tmp_path)
    assert {p: p.read_bytes() for p in tmp_path.glob("*.*") if "sqlite" not in p.name} == before
