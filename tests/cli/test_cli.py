import subprocess
import sys
import warnings
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from studykit import assert_same, make_table, write_study

from evoens.cli import main
from evoens.measures import METRICS, OBJECTIVES
from evoens.pruners import METHODS
from evoens.strategies import STRATEGIES
from evoens.studies import compare, load_fronts, load_results


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_table().to_csv("data.csv", index=False)


def status(*arguments):
    try:
        return main(list(map(str, arguments)))
    except SystemExit as stop:
        return stop.code


def test_help_imports_nothing_heavy():
    script = """
import contextlib, sys
from evoens.cli import main
for command in ([], ["compare"], ["run"], ["report"], ["list"]):
    with contextlib.suppress(SystemExit):
        main([*command, "--help"])
print(sorted({"numpy", "pandas", "pydantic", "sklearn"} & set(sys.modules)))
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.count("usage: evoens") == 5
    assert output.endswith("[]\n")


def test_compare_reads_as_told_prints_a_table_and_writes_a_report(tmp_path, capsys):
    table = make_table()[["y", "a", "b", "colour"]]
    table.to_csv("euro.csv", sep=";", decimal=",", index_label="id")
    flags = ["--target", "y", "--drop", "id", "--decimal", ",", "--size", 3, "--pool-size", 8]
    flags += ["--repeats", 2, "--methods", "first,evolve_trees", "--evaluations", 20]
    assert status("compare", "euro.csv", *flags) == 0
    first = capsys.readouterr()
    assert "euro: 120 rows, 2 numeric and 1 text columns" in first.err
    assert "evolve_trees 20" in first.err
    assert "evolve_trees" in first.out

    out = tmp_path / "evoens-results"
    columns = "dataset repeat method size members evaluations accuracy cross_entropy brier seconds"
    assert len(pd.read_csv(out / "results.csv")[columns.split()].dropna()) == 4
    same = {"pools": [{"size": 8}], "repeats": 2, "evaluations": 20, "target": "y"}
    expected = compare("data.csv", size=3, methods=["first", "evolve_trees"], **same)
    assert_same(load_results(out).drop(columns="dataset"), expected.drop(columns="dataset"))

    assert status("compare", "euro.csv", *flags) == 0
    again = capsys.readouterr()
    assert "0 cells to run, 4 already done" in again.err
    assert again.out == first.out

    (out / "report.html").unlink()
    assert status("report") == 0
    assert "evolve_trees" in (out / "report.html").read_text()


def test_failed_cells_end_with_status_1_and_are_in_the_report(tmp_path, capsys):
    study = write_study(tmp_path / "study", repeats=1, more='"bad:pruner"')
    (study.parent / "bad.py").write_text("def pruner(pool, size, rng): raise OSError('no luck')")
    assert status("run", study, "--out", "out", "--quiet") == 1
    errors = capsys.readouterr().err
    assert "1 of 4 cells failed" in errors
    assert "bad:pruner: OSError: no luck" in errors
    assert "no luck" in (tmp_path / "out" / "report.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "required"),
        ("compare absent.csv", "no file or data set"),
        ("compare data.csv --target z", "--target"),
        ("compare data.csv --target a", "regression"),
        ("compare --methods first,best", "error: --methods: unknown method 'best'; choose from"),
        ("compare --size 0", "--size: must be a whole number"),
        ("compare --size 101", "--size: size 101 is above the pool's 100 members"),
        ("compare --pool-size 100001", "--pool-size: "),
        ("compare --folds 1", "--folds: "),
        ("compare --objectives error,nodez", "--objectives: unknown objective"),
        ("compare --loss squared", "--loss: "),
        ("compare --metric best", "--metric: "),
        ("compare --control qp --methods first", "--control: "),
        ("compare data.csv --groups z", "--groups: "),
        ("compare data.csv --time colour", "--time "),
        ("compare data.csv --drop z", "--drop: "),
        ("compare data.csv --positive z", "--positive: "),
        ("compare data.csv --positive-share 2", "--positive-share "),
        ("compare data.csv --skip-rows -1", "--skip-rows "),
        ("compare data.csv --separator ab", "--separator "),
        ("compare data.csv --decimal x", "--decimal "),
        ("compare data.csv --encoding x", "--encoding"),
        ("compare data.csv --format x", "--format"),
        ("compare data.csv --split colour", "--split: "),
        ("compare --seed -1", "--seed: "),
        ("compare --jobs 0", "jobs must be"),
        ("compare --repeats 1000000", "the limit is 5,000,000"),
        ("compare --out data.csv", "--out must be a folder"),
        ("run absent.toml", "absent.toml"),
        ("run data.csv", "data.csv is not a TOML file"),
        ("report .", "holds no study"),
    ],
)
def test_bad_input_is_one_line_and_status_2(tmp_path, capsys, arguments, message):
    assert status(*arguments.split()) == 2
    errors = capsys.readouterr().err
    assert message in errors
    assert errors.count("\n") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["data.csv"]


def test_list_has_a_line_on_every_name(capsys):
    assert status("list") == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines() if line[:1] == " "]
    assert {*METHODS, *STRATEGIES, *METRICS, *OBJECTIVES, "fresh", "cancer"} <= {
        line[0] for line in lines
    }
    assert all(len(line) > 1 for line in lines)


def test_a_warning_is_one_line_and_is_shown_once(monkeypatch, capsys):
    def noisy(_):
        for _ in range(3):
            with warnings.catch_warnings():  # as in a fit; it makes Python forget what it showed
                warnings.warn("mind\nthe gap", stacklevel=1)
        return 0

    monkeypatch.setattr("evoens.cli.studies._list", noisy)
    assert status("list") == 0
    assert capsys.readouterr().err == "evoens: warning: mind the gap\n"


@pytest.mark.parametrize(
    ("handler", "arguments", "advice"),
    [
        ("studies._compare", ["compare"], "; the same command resumes from here"),
        ("studies._report", ["report"], ""),
        ("compress._compress", ["compress", "model.txt", "data.csv"], ""),
        ("blending._combine", ["blend"], ""),
    ],
)
def test_only_a_study_promises_to_resume(monkeypatch, capsys, handler, arguments, advice):
    monkeypatch.setattr(f"evoens.cli.{handler}", Mock(side_effect=KeyboardInterrupt))
    assert status(*arguments) == 130
    assert capsys.readouterr().err == f"evoens: interrupted{advice}\n"


@pytest.mark.parametrize("flag", ["--metric", "--loss", "--objectives"])
def test_a_study_takes_a_quantiles_level_in_its_name(flag, capsys):
    y = np.arange(40.0)
    arrays = {"predictions": [y - 1, y + 2], "y": y, "costs": [1, 2], "names": ["low", "high"]}
    np.savez("pool.npz", **arrays)
    size = ["quantile@0.9,cost"] if flag == "--objectives" else ["quantile@0.9", "--size", 1]
    flags = ["--task", "regression", "--methods", "greedy", "--repeats", 1, flag, *size]
    assert status("compare", "pool.npz", *flags) == 0
    assert "target 'y'" in capsys.readouterr().err
    # Two too high costs 2 * 0.1 at this level, and one too low 0.9; the median prefers the second.
    points = load_fronts("evoens-results")
    assert points["weights"][0][1] > 0
    if flag == "--metric":
        assert load_results("evoens-results")["quantile@0.9"][0] == pytest.approx(0.2)
