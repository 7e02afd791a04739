"""What the tests of studies share."""

import subprocess
import sys
import time

import numpy as np
import pandas as pd

from evoens.datasets import Dataset
from evoens.reports import summarise
from evoens.studies import run_study

# A user's module. Its pruner logs each call, and hangs from the fourth on while `hold` exists.
USER_MODULE = """
import os, pathlib, time
import numpy as np

def logged(pool, size, rng, folder):
    log = pathlib.Path(folder, "calls")
    with log.open("a") as file:
        print(os.getpid(), file=file)
    calls = len(log.read_text().split())
    while calls >= 4 and pathlib.Path(folder, "hold").exists():
        time.sleep(0.02)
    return np.isin(np.arange(len(pool)), rng.permutation(len(pool))[:size]) / size

def crash(pool, size, rng):
    os._exit(3)
"""


def make_table(n=120):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, n))
    colour = rng.choice(["red", "green", "blue"], n)
    y = np.where(a + b + (colour == "red") + rng.normal(size=n) > 0.5, "yes", "no")
    return pd.DataFrame({"a": a, "b": np.where(b > 1.5, np.nan, b), "colour": colour, "y": y})


def write_study(folder, repeats=8, more=""):
    """A study file with its data and a user's module beside it."""
    folder.mkdir(exist_ok=True)
    make_table().to_csv(folder / "data.csv", index=False)
    (folder / "mine.py").write_text(USER_MODULE)
    (folder / "study.toml").write_text(
        f"""
        repeats = {repeats}
        sizes = [3]
        datasets = ["data.csv"]
        pools = [{{ size = 8 }}]
        methods = ["random", {{ name = "mine:logged", folder = '{folder}' }}, "full", {more}]
        """
    )
    return folder / "study.toml"


def callers(folder):
    """The process id behind each call of the logging pruner."""
    log = folder / "calls"
    return [int(pid) for pid in log.read_text().split()] if log.exists() else []


def start(*arguments, **options):
    command = [sys.executable, "-m", "evoens", *map(str, arguments)]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


def wait_for(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


def assert_same(a, b):
    a, b = (frame.drop(columns="seconds").reset_index(drop=True) for frame in (a, b))
    pd.testing.assert_frame_equal(a, b, check_exact=True)


def make_data(**keys):
    table = make_table()
    return Dataset.from_arrays(table.drop(columns="y"), table["y"], **keys)


def run_clean(study, out=None, **options):
    """The results of a study in which no cell may fail."""
    results = run_study(study, out, report=False, **options)
    assert results["error"].dropna().tolist() == []
    return results


def run_and_watch(study, out=None):
    """The results, and each cell's outcome as a measure sees it."""
    seen = []
    return run_clean(study | {"measures": [lambda outcome: seen.append(outcome) or 0]}, out), seen


def summary_of(results):
    """The terminal's summary, without its line breaks."""
    return " ".join(summarise(results).split())
