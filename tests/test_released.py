"""What the released code wrote opens, whole, with today's."""

import io
import os
import pickle
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import released
from sklearn.base import BaseEstimator, clone

import evoens
from evoens.studies import load_results, run_study, write_report

ROOT = Path(__file__).parents[1]
RELEASE = "5cfe03a"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """The folder in which the release, taken from git, has run `released.py`."""
    archive = subprocess.run(
        ["git", "archive", "--format=zip", RELEASE], cwd=ROOT, capture_output=True
    )
    if archive.returncode and "CI" not in os.environ:
        pytest.skip(f"this copy has no git history back to {RELEASE}")
    folder = tmp_path_factory.mktemp("released")
    zipfile.ZipFile(io.BytesIO(archive.stdout)).extractall(folder / "source")
    package = folder / "source" / "evoens"
    for name in "operators", "problems":  # as installing does
        (package / name).unlink()
        (package.parent / name).rename(package / name)
    # So little work is done that optimising the kernels would not repay its time.
    environment = os.environ | {"PYTHONPATH": str(package.parent), "NUMBA_OPT": "0"}
    command = [sys.executable, released.__file__, folder]
    printed = subprocess.check_output(command, cwd=folder, env=environment, text=True)
    assert Path(printed.splitlines()[-1]).parent == package
    return folder


@pytest.fixture
def made(saved):
    return pickle.loads((saved / "made.pickle").read_bytes())


@pytest.fixture
def expected(saved):
    return pickle.loads((saved / "expected.pickle").read_bytes())


def test_pickles_give_the_answers_that_they_gave(made, expected):
    before, genomes, _ = expected
    for objects in made, pickle.loads(pickle.dumps(made)):
        for name, answer in released.answers(objects, genomes).items():
            if isinstance(answer, pd.DataFrame):
                pd.testing.assert_frame_equal(answer, before[name], obj=name)
            elif answer.dtype.kind == "f":
                np.testing.assert_allclose(answer, before[name], atol=1e-12, err_msg=name)
            else:
                np.testing.assert_array_equal(answer, before[name], err_msg=name)


def test_pickled_estimators_have_todays_parameters(made):
    for estimator in made.values():
        if isinstance(estimator, BaseEstimator):
            assert (
                clone(estimator).get_params(False).keys() == type(estimator)().get_params().keys()
            )
            assert repr(estimator).startswith(type(estimator).__name__)


def test_pickled_problems_and_strategies_still_search(made):
    for problem in made["problems"]:
        for strategy in made["strategies"]:
            result = evoens.search(problem, strategy, 30, random_state=0)
            assert result.evaluations == 30
            np.testing.assert_allclose(problem.evaluate(result.genomes), result.values, atol=1e-12)


def test_a_pickled_result_has_its_front_as_its_archive(made):
    np.testing.assert_array_equal(made["result"].archive.values, made["result"].values)


def test_a_store_opens_whole_and_resumes_with_the_same_seeds(saved, expected, tmp_path):
    before, store = expected[2], shutil.copytree(saved / "study", tmp_path / "study")
    pd.testing.assert_frame_equal(load_results(store)[before.columns], before)
    assert "evolve_trees" in write_report(store).read_text("utf-8")

    longer = released.STUDY | {"repeats": 3}
    resumed = run_study(longer, store, report=False, progress=False)
    kept = resumed[resumed["repeat"] < 2].reset_index(drop=True)
    pd.testing.assert_frame_equal(kept[before.columns], before)  # the seconds too: nothing reran
    fresh = run_study(longer, report=False, progress=False)
    pd.testing.assert_frame_equal(resumed.drop(columns="seconds"), fresh.drop(columns="seconds"))


def test_the_released_program_still_runs():
    made = released.make()
    assert made["pruned"].score(released.X, released.y) > 0.9
    assert len(made["pruned"].kept_) == 3
