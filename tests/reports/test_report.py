import base64
import csv
import html
import re
import shutil
import subprocess
from xml.etree import ElementTree

import matplotlib
import pandas as pd
import pytest
from matplotlib.figure import Figure
from reportkit import make_store, page_of
from studykit import summary_of

from evoens.reports import (
    figures,
    findings,
    plot_critical_difference,
    report,
    write_report,
)
from evoens.reports.formats import Grid
from evoens.reports.pictures import report_style
from evoens.store.tables import load_results


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(report, "DRAWN_SETTINGS", 0)
    monkeypatch.setattr(report, "DRAWN_DATASETS", 0)


def test_a_report_opens_with_the_picture_and_the_advice_and_needs_no_other_file(tmp_path):
    before = dict(matplotlib.rcParams)
    page = page_of(make_store(tmp_path, searching=["b", "c"]))
    order = ["trade-off plot", "Use 'a'", "what that saves", "That is fairly sure", "<table>"]
    places = [html.unescape(page).index(text) for text in order]
    assert places == sorted(places)
    assert "not independent" in page
    assert "c 500." in page
    assert re.findall(r'(?:src|srcset|href)="(.{5})', page) == ["data:"] * 7
    assert {path.name for path in tmp_path.glob("*/*")} == {
        *("ranking-1.tex", "hypervolume-1.tex", "boxes-1.pdf", "critical-difference-1.pdf"),
        *("front-1.pdf", "convergence-1.pdf", "effects-1.tex", "sizes-1.pdf", "trade-off-1.pdf"),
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
    assert len(pictures) == 7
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
    "one method": ({"methods": ["a"]}, "'a' is the only way to a small model"),
    "no cells": ({"repeats": 0, "still_to_run": 5}, "0 of 5 cells have run"),
    "all failed": ({"fails": lambda method, repeat: True}, "30 of 30 cells failed"),
    "one method failed": ({"fails": lambda method, _: method == "a"}, "lack of scores: 'a'."),
    "one cell failed": ({"fails": lambda *cell: cell == ("b", 2)}, "over 9 repeats"),
    "unfinished": ({"still_to_run": 10}, "30 of 40 cells have run"),
    "regression": ({"scores": ("squared", "absolute")}, "it ranks first by squared error"),
    "no size": ({"sizes": [0]}, "Use 'a'"),
    "several sizes": ({"sizes": [1, 2, 3, 4]}, "in 4 of 4 settings"),
    "several data sets": ({"datasets": "uvw"}, "Too few data sets"),
}


@pytest.mark.parametrize("case", ODD_STUDIES)
def test_the_page_and_the_summary_say_what_is_odd_about_a_study(tmp_path, monkeypatch, case):
    monkeypatch.setattr(report, "DRAWN_SETTINGS", int(case in ("one repeat", "one method")))
    monkeypatch.setattr(report, "DRAWN_DATASETS", report.DRAWN_SETTINGS)
    options, phrase = ODD_STUDIES[case]
    assert phrase in html.unescape(page_of(make_store(tmp_path, **options)))
    assert phrase in summary_of(load_results(tmp_path))


def test_the_studys_control_is_the_reports(tmp_path, no_figures):
    page = html.unescape(page_of(make_store(tmp_path, control="b")))
    assert "Significantly better than the control 'b': 'a'; worse: 'c'." in page


@pytest.mark.parametrize(
    ("options", "bold"),
    [
        ({"repeats": 3}, set()),
        ({"repeats": 3, "split": {"test": 0.25}}, set()),
        ({"repeats": 3, "datasets": "uv"}, set()),
        ({"noise": 1}, set()),
        ({}, {"a"}),
    ],
)
def test_bold_is_for_what_a_test_supports(tmp_path, no_figures, options, bold):
    write_report(make_store(tmp_path, **options))
    latex = "".join(path.read_text(encoding="utf-8") for path in tmp_path.glob("tables/*"))
    assert set(re.findall(r"textbf\{([a-c])\}", latex)) == bold
    assert ("textbf" in latex) == bool(bold)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_pdflatex_compiles_the_tables(tmp_path, no_figures):
    names = [r"a_b & 50% #1 {x} $\y$", "[1]~^<|>", "(μ+λ) ε≥½", "*naïve--`Ω`"]
    write_report(make_store(tmp_path, names, datasets=["(u)", "[v_1]"], sizes=[1, 2]))
    tables = "\n\n".join(rf"\input{{tables/{path.name}}}" for path in tmp_path.glob("tables/*"))
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "paper.tex").write_text(start + tables + r"\end{document}")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]


def test_latex_has_true_minus_signs_and_leaves_hyphens():
    cells = pd.DataFrame({"name": ["nsga-2"], "value": ["-0.1 ± 1e-05 -"]})
    assert r"nsga-2 & $-$0.1 $\pm$ 1e-05 $-$ \\" in Grid.of("t", "", cells).latex()


@pytest.mark.parametrize("options", [{"repeats": 6}, {"noise": 1}])
def test_a_diagram_that_shows_no_difference_is_left_out(tmp_path, options):
    (setting,), _ = findings.compare(load_results(make_store(tmp_path, **options)))
    assert figures.ranks(setting, 1) is None


def test_the_users_own_method_is_never_left_out(tmp_path, monkeypatch):
    monkeypatch.setattr(figures, "MAX_METHODS", 2)
    results = load_results(make_store(tmp_path, ["best", "second", "mine"]))
    results.attrs["methods"] = {"mine": {"own": True}}
    (setting,), _ = findings.compare(results)
    with report_style():
        text = "".join(ElementTree.fromstring(figures.boxes(setting, 1).svg).itertext())
    assert [name in text for name in ("best", "second", "mine")] == [True, False, True]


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
    assert {path.name for path in tmp_path.glob("tables/*")} == {
        "mine.tex",
        "ranking-1.tex",
        "effects-1.tex",
    }


def test_a_full_disk_leaves_the_earlier_report_whole(tmp_path, monkeypatch, no_figures):
    write_report(make_store(tmp_path))
    before = {path: path.read_bytes() for path in tmp_path.glob("*.*") if "sqlite" not in path.name}

    def run_out_of_space(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr("os.fsync", run_out_of_space)
    with pytest.raises(OSError, match="No space"):
        write_report(tmp_path)
    assert {p: p.read_bytes() for p in tmp_path.glob("*.*") if "sqlite" not in p.name} == before
