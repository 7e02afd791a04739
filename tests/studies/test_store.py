import contextlib
import dataclasses
import os
import signal
import sqlite3
import sys
import threading
import time
from concurrent.futures import Future
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest
from studykit import assert_same, callers, make_table, start, wait_for, write_study

from evoens import OnePlusOne
from evoens.datasets import Dataset
from evoens.store import database as store
from evoens.studies import load_fronts, load_results, run_study
from evoens.studies.run import workers
from evoens.studies.run.changes import merge_settings
from evoens.studies.spec.description import plain

TABLE = make_table()
DATA = Dataset.from_arrays(TABLE.drop(columns="y"), TABLE["y"])
SMALL = {
    "datasets": [DATA],
    "pools": [{"size": 6, "label": "six"}],
    "methods": ["random", {"name": "qp", "k": 1}, "evolve_trees"],
    "sizes": [3],
    "repeats": 2,
    "evaluations": 10,
}
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")


def run(out=None, **keys):
    return run_study(SMALL | keys, out, report=False)


def edit(path, script):
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return run_study(write_study(tmp_path_factory.mktemp("unbroken")))


def test_a_grown_study_computes_only_what_is_new_and_equals_one_run_at_once(tmp_path):
    grown = {
        "datasets": ["gmm5", DATA],
        "pools": [{"size": 5}, *SMALL["pools"]],
        "methods": ["first", *SMALL["methods"]],
        "sizes": [2, 3],
        "repeats": 3,
    }
    before, after = run(tmp_path), run(tmp_path, **grown)
    assert set(before["seconds"]) < set(after["seconds"])
    assert_same(after, run(**grown))
    assert len(after) == after.attrs["expected_cells"] == 96


def test_results_are_everything_stored(tmp_path):
    run(tmp_path)
    results = run(tmp_path, methods=["first"], repeats=1, metric="auc")
    assert len(results) == results.attrs["expected_cells"] == 7
    assert results.attrs["study"]["repeats"] == 2
    assert results.attrs["study"]["metric"] == "auc"
    assert results.attrs["versions"][0]["numpy"] == np.__version__


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "seed was 0 and is now 1"),
        ({"split": {"train": 0.4}}, "split was"),
        ({"folds": 2}, "folds was"),
        ({"loss": "brier"}, "loss was 'cross_entropy' and is now 'brier'"),
        ({"objectives": ["error", "cost"], "methods": ["random"]}, "objectives was"),
        ({"sizes": [4]}, "results for size 3"),
        ({"evaluations": 20}, "method 'evolve_trees': evaluations was 10 and is now 20"),
        ({"methods": ["qp"]}, "method 'qp': k was 1 and is now unset"),
        ({"pools": [{"size": 7, "label": "six"}]}, "pool 'six': size was 6"),
        ({"pools": [{"size": 7}]}, "the pool 'six', which is now left out"),
        ({"datasets": ["gmm5"]}, "the data set 'data', which is now left out"),
        ({"datasets": [dataclasses.replace(DATA, y=DATA.y[::-1])]}, "the data in 'data' changed"),
    ],
)
def test_a_changed_study_is_refused_and_nothing_is_overwritten(tmp_path, change, message):
    run(tmp_path)
    stored = (tmp_path / "study.sqlite").read_bytes()
    with pytest.raises(ValueError, match=message):
        run(tmp_path, **change)
    assert (tmp_path / "study.sqlite").read_bytes() == stored


def test_a_finished_study_is_not_written_again(tmp_path):
    run(tmp_path)
    stored = (tmp_path / "study.sqlite").read_bytes()
    run(tmp_path)
    assert (tmp_path / "study.sqlite").read_bytes() == stored


def test_a_failed_cell_is_recorded_then_retried_or_dropped(tmp_path):
    broken = True

    def flaky(pool, size, rng):
        if broken:
            raise RuntimeError("not\ntoday")
        return np.arange(len(pool)) < size

    results = run(tmp_path, methods=[flaky, "first", lambda pool, size, rng: sys.exit(1)])
    assert results["error"][:3].tolist() == ["RuntimeError: not today", None, "SystemExit: 1"]
    assert results["brier"][:2].isna().tolist() == [True, False]
    assert "in flaky" in load_results(tmp_path, details=True)["details"][0]["traceback"]
    broken = False
    assert_same(run(tmp_path, methods=[flaky, "first"]), run(methods=[flaky, "first"]))


def test_labels_stay_text(tmp_path):
    labels = ["007", "'); DROP TABLE cells; --", "né\N{SNOWMAN}"]
    results = run(tmp_path, methods=[{"name": "first", "label": label} for label in labels])
    assert results["method"].tolist() == 2 * labels


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("results.csv", lambda path: path.write_text("mine"), "belongs to no study"),
        ("report.html", lambda path: path.write_text("mine"), "belongs to no study"),
        ("study.sqlite", lambda path: path.write_text("mine" * 99), "is not an evoens store"),
        ("study.sqlite", lambda path: edit(path, "CREATE TABLE t (a)"), "is not an evoens store"),
    ],
)
def test_someone_elses_files_are_left_alone(tmp_path, name, make, message):
    make(tmp_path / name)
    content = (tmp_path / name).read_bytes()
    with pytest.raises(ValueError, match=message):
        run(tmp_path)
    assert (tmp_path / name).read_bytes() == content


def test_a_newer_format_is_refused(tmp_path):
    run(tmp_path)
    edit(tmp_path / "study.sqlite", "PRAGMA user_version = 4")
    for use in (run, load_results):
        with pytest.raises(ValueError, match=r"has format 4.*upgrade"):
            use(tmp_path)


def test_a_format_1_store_opens_whole(tmp_path):
    edit(tmp_path / "study.sqlite", Path(__file__).with_name("store_format_1.sql").read_text())
    results = load_results(tmp_path, details=True)
    assert results["method"].tolist() == ["evolve_trees", "qp", "broken"]
    assert results["size"].isna().tolist() == [False, True, False]
    assert results["error"].notna().tolist() == [False, False, True]
    assert results["accuracy"][:2].between(0.5, 1).all()
    assert results["details"][0]["objectives"] == ["ambiguity", "error"]
    assert results.attrs["budgets"] == {"evolve_trees": 5}
    assert results.attrs["versions"][0]["evoens"] == "0.1.0"


def test_a_format_1_store_is_read_in_place_and_migrates_when_it_resumes(tmp_path, monkeypatch):
    path = tmp_path / "study.sqlite"
    edit(path, Path(__file__).with_name("store_format_1.sql").read_text())
    edit(path, "PRAGMA journal_mode = WAL")  # as a killed run left it
    content, before = path.read_bytes(), load_results(tmp_path, details=True)
    assert load_fronts(tmp_path).empty
    with monkeypatch.context() as patch:
        patch.setattr(os, "access", lambda *_: False)  # a mode would not stop root
        with store.reading(tmp_path) as opened:
            assert opened.count() == (2, 1)
            assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == content

    methods = ["evolve_trees", {"name": "qp", "sized": False}]
    study = {"datasets": ["gmm5"], "pools": [{"size": 6}], "evaluations": 5, "methods": methods}
    run(tmp_path, **study)
    assert path.read_bytes()[18:20] == b"\x01\x01"  # SQLite's mark for no write-ahead log
    after = load_results(tmp_path, details=True)
    assert after[:2].astype(object).equals(before[:2].astype(object))
    # These cells kept no weights, so a new measure needs their seeds to give the same scores.
    grown = run(tmp_path, **study, measures=["test:kappa"])
    columns = ["brier", "cross_entropy", "test:kappa"]
    np.testing.assert_allclose(grown[columns], run(**study, measures=["test:kappa"])[columns])


def test_format_1_knew_objects_by_their_pickles_which_only_a_users_own_still_match():
    def merge(before, after):
        old, new = (
            {"sizes": [], "repeats": 1, "runs": 1, "datasets": [], "pools": []}
            | {"methods": [{"label": "m", "strategy": strategy}]}
            for strategy in (before, plain(after))
        )
        in_use = {"method": {"m"}, "size": set(), "repeat": {0}, "run": {0}}
        return merge_settings(old, new, in_use, code={})["methods"][0]["strategy"]

    assert "OnePlusOne" in str(merge(f"OnePlusOne {'0' * 32}", OnePlusOne()))
    with pytest.raises(ValueError, match="strategy was"):
        merge(plain(np.zeros(2)), np.ones(2))


def test_a_store_cut_short_anywhere_is_named_as_damaged(tmp_path):
    run(tmp_path)
    path = tmp_path / "study.sqlite"
    whole = path.read_bytes()
    for length in [1, 50, *range(100, len(whole), 999), 4096, len(whole) - 4096, len(whole) - 1]:
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"study\.sqlite is damaged"):
            load_results(tmp_path)
    with pytest.raises(ValueError, match="cut short"):
        run(tmp_path)
    assert path.read_bytes() == whole[:-1]


def test_quick_cells_share_a_commit_and_none_is_lost(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "_COMMIT_SECONDS", -1e9)
    assert len(run(tmp_path)) == 6


def test_a_worker_that_loky_replaces_fails_no_cell(monkeypatch):
    class ReplacedAfterEachCell:
        def __init__(self, *_, **__):
            pass

        def submit(self, function, *arguments):
            future = Future()
            future.set_result(function(*arguments))
            workers._repeat = None
            return future

        def shutdown(self, kill_workers):
            pass

    monkeypatch.setattr(workers, "ProcessPoolExecutor", ReplacedAfterEachCell)
    monkeypatch.setattr(workers, "_start_worker", lambda parent: None)
    assert_same(run_study(SMALL, jobs=2), run())


@contextlib.contextmanager
def held_run(folder, *flags):
    """A real `evoens run`, hanging in the middle of its study."""
    study = write_study(folder)
    (folder / "hold").touch()
    # A shell's background job ignores Ctrl-C, and so would its children.
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    options = {"start_new_session": True, "preexec_fn": listen}
    with start("run", study, "--out", folder / "out", *flags, **options) as process:
        try:
            wait_for(lambda: len(callers(folder)) >= 4 or process.poll() is not None)
            yield process
        finally:
            process.kill()
            (folder / "hold").unlink()


def assert_resumes(folder, unbroken):
    kept = load_results(folder / "out")
    assert 0 < len(kept) < len(unbroken)
    results = run_study(folder / "study.toml", folder / "out", report=False)
    assert_same(results, unbroken)
    assert set(kept["seconds"]) < set(results["seconds"])


@posix
def test_ctrl_c_ends_with_130_and_the_study_resumes(tmp_path, unbroken):
    with held_run(tmp_path, "--quiet", "--jobs", 2) as process:
        os.killpg(process.pid, signal.SIGINT)
        _, errors = process.communicate(timeout=180)
    assert process.returncode == 130
    assert errors == "evoens: interrupted; the same command resumes from here\n"
    assert_resumes(tmp_path, unbroken)


def test_a_run_that_stops_just_after_it_gave_out_a_cell_ends_quietly(monkeypatch):
    class Slow(workers.ProcessPoolExecutor):
        def submit(self, *arguments):
            future = super().submit(*arguments)
            # This holds up loky's thread after each result, as a busy machine may.
            future.add_done_callback(lambda done: done.exception() or time.sleep(1))
            return future

    def interrupt(*_):
        raise KeyboardInterrupt

    failures = []
    monkeypatch.setattr(threading, "excepthook", failures.append)
    monkeypatch.setattr(workers, "ProcessPoolExecutor", Slow)
    monkeypatch.setattr(store.Store, "add", interrupt)
    with pytest.raises(KeyboardInterrupt):
        run_study(SMALL, jobs=2)
    assert failures == []


@posix
def test_a_second_writer_is_refused_until_the_first_is_killed(tmp_path, unbroken):
    def is_gone(worker):
        with contextlib.suppress(psutil.NoSuchProcess):
            return psutil.Process(worker).status() == psutil.STATUS_ZOMBIE
        return True

    with held_run(tmp_path, "--jobs", 2) as process:
        with pytest.raises(ValueError, match="another run is writing"):
            run_study(tmp_path / "study.toml", tmp_path / "out")
        assert len(load_results(tmp_path / "out")) > 0
        process.kill()
        wait_for(lambda: all(map(is_gone, callers(tmp_path))))
    assert_resumes(tmp_path, unbroken)


@posix
def test_a_full_disk_is_one_line_and_the_study_resumes(tmp_path, unbroken):
    import resource

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (44_000, 44_000))

    out = tmp_path / "out"
    process = start("run", write_study(tmp_path), "--out", out, "--quiet", preexec_fn=limit)
    _, errors = process.communicate(timeout=180)
    assert process.returncode == 2
    assert "If the disk is full" in errors
    assert errors.count("\n") == 1
    assert_resumes(tmp_path, unbroken)


def test_ctrl_c_that_a_method_swallows_still_stops_the_study(tmp_path):
    def deaf(pool, size, rng):
        with contextlib.suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
        return np.ones(len(pool))

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, methods=["first", deaf])
    assert signal.signal(signal.SIGINT, previous) is signal.default_int_handler
    assert load_results(tmp_path)["method"].tolist() == ["first"]


def test_two_jobs_give_the_same_results(tmp_path, unbroken):
    def release():  # held until both have worked, or the one that starts first might do it all
        try:
            wait_for(lambda: len(set(callers(tmp_path))) > 1)
        finally:
            (tmp_path / "hold").unlink()

    (tmp_path / "hold").touch()
    threading.Thread(target=release).start()
    assert_same(run_study(write_study(tmp_path), jobs=2), unbroken)
    assert len(set(callers(tmp_path)) - {os.getpid()}) == 2


def test_a_method_that_kills_the_process_is_named_and_then_fails_only_its_cell(
    tmp_path, unbroken, capsys
):
    study, out = write_study(tmp_path, repeats=1, more='"mine:crash", "first"'), tmp_path / "out"
    with start("run", study, "--out", out, "--quiet") as process:
        assert process.wait(180) == 3
    results = run_study(study, out, report=False)
    assert "died in the method 'mine:crash'" in capsys.readouterr().err
    assert results["error"].notna().tolist() == [False, False, False, True, False]
    assert "the worker process died" in results["error"][3]
    assert_same(results[:3], unbroken[:3])
