"""The benchmarks run, and their baselines do the same work. Nothing here is timed."""

from pathlib import Path

import numpy as np
import pytest
from literal import random_pool
from pytest import approx

from evoens import OnePlusOne, search
from evoens.problems import TreeSelection


@pytest.fixture(autouse=True)
def experiments(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "experiments")


@pytest.mark.parametrize("tuned", [False, True])
def test_the_deap_scripts_reach_the_same_optimum(tuned):
    import deap_baselines

    pool = random_pool(0, 9)
    true_class = pool.predictions[:, np.arange(pool.n_rows), pool.targets]
    best = search(TreeSelection(pool, 3), OnePlusOne(), 2000, random_state=0).values[0, 0]
    assert deap_baselines.one_plus_one(true_class, 3, 2000, 0, tuned) == approx(best)
    assert deap_baselines.nsga2(true_class, 3, 1000, 0, tuned) == approx(best)


def test_the_speed_benchmark_runs(capsys):
    import benchmark_speed

    benchmark_speed.main(["--quick", "--only", "searches", "large"])
    assert capsys.readouterr().out.count("tuned script") == 4


def test_the_shrinking_benchmark_runs(capsys, tmp_path):
    import benchmark_shrinking

    benchmark_shrinking.main(["--quick", "--out", str(tmp_path)])
    assert capsys.readouterr().out.count("brier gap closed") == 2
