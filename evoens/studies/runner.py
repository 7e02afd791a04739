"""Running a study: check it, see what is left to do, do it, report."""

import os
import sys
import tempfile
import tomllib
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import joblib
import pandas as pd
from tqdm import tqdm

from evoens._checks import check_count
from evoens.datasets import load_dataset
from evoens.studies import workers
from evoens.studies.changes import merge_settings
from evoens.studies.description import Study
from evoens.studies.imports import importing_from
from evoens.studies.methods import parameters_of
from evoens.studies.plan import Plan, make_plan
from evoens.studies.store import OUTPUTS, Cell, Group, Record, Store, load_results, writing

PathLike: TypeAlias = str | os.PathLike[str]
StudyLike: TypeAlias = Study | Mapping[str, Any] | PathLike


def run_study(
    study: StudyLike,
    out: PathLike | None = None,
    *,
    jobs: int = 1,
    scheduler: str | None = None,
    progress: bool = False,
    report: bool = True,
) -> pd.DataFrame:
    """Run the cells of a study that `out` does not hold yet, and return all its results.

    A cell that fails does not raise: its text is in the column `error`, and a rerun retries it.

    Parameters
    ----------
    study : a `Study`, a dict of its keys, or the path of a TOML file
    out : the folder for the store and the report. Without one nothing is kept.
    jobs : processes on this machine; -1 for one per core
    scheduler : the address of a Dask scheduler, whose workers then run the cells
    progress : show what was read, the budgets and a progress bar on standard error
    report : write results.csv, report.html, the tables and the figures
    """
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()) if out is None else out)
        execute(study, folder, jobs, scheduler, progress, report and out is not None)
        return load_results(folder)


def compare(
    data: Any = "cancer",
    *,
    size: int = 10,
    methods: Iterable[Any] | None = None,
    out: PathLike | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    progress: bool = False,
    **settings: Any,
) -> pd.DataFrame:
    """Compare ways of making an ensemble of `size` members on one data set.

    `data` is a path, a name or a `Dataset`. Further keywords are those of `Study`, such as
    `repeats` and `seed`, or of `load_dataset`, such as `target`; the rest are as in `run_study`.
    """
    listed = None if methods is None else [methods] if isinstance(methods, str) else list(methods)
    size = check_count("size", size)
    options = parameters_of(load_dataset) - Study.model_fields.keys()
    reading = {key: settings.pop(key) for key in options & settings.keys()}
    study = Study(
        datasets=[{"source": data, **reading}], methods=listed, **{"sizes": [size], **settings}
    )
    return run_study(study, out, jobs=jobs, scheduler=scheduler, progress=progress)


class Tally(NamedTuple):
    summary: str | None  # of the report, if there is one
    finished: int
    failed: int
    first_error: str | None


def execute(
    study: StudyLike,
    out: Path,
    jobs: int,
    scheduler: str | None,
    progress: bool,
    report: bool = True,
) -> Tally:
    """`run_study` without loading the results."""
    jobs = joblib.cpu_count() if jobs == -1 else check_count("jobs", jobs, most=1024)
    if scheduler is not None and jobs > 1:
        raise ValueError("give either jobs or a scheduler, not both")
    with ExitStack() as stack:
        folder = Path()
        if isinstance(study, str | os.PathLike):
            folder, study = Path(study).parent, _read_toml(Path(study))
            stack.enter_context(importing_from(folder.absolute()))
        plan = make_plan(study if isinstance(study, Study) else Study(**study), folder)
        store = stack.enter_context(writing(out))
        left = _begin(plan, store, out)
        if progress:
            _announce(plan, left)
        with tqdm(total=left, unit="cell", disable=None if progress and left else True) as bar:

            def save(group: Group, cell: Cell, record: Record) -> None:
                store.add(group, cell, record)
                bar.update()

            if left and scheduler is not None:
                workers.run_on_cluster(plan, _unfinished(plan, store), save, scheduler)
            elif left and jobs > 1:
                workers.run_in_processes(plan, _unfinished(plan, store), save, min(jobs, left))
            elif left:
                workers.run_here(plan, _unfinished(plan, store), save)
        current = store.notes()["summary"] and all((out / name).exists() for name in OUTPUTS)
        if report and not current:
            from evoens.studies.report import summarise, write_report  # workers need no matplotlib

            write_report(out)
            store.note(summary=summarise(load_results(out)))
        finished, failed = store.count()
        return Tally(
            store.notes()["summary"], finished, failed, store.first_error() if failed else None
        )


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise ValueError(f"{path} is not a TOML file: {error}") from None


def _unfinished(plan: Plan, store: Store) -> workers.Work:
    for group in plan.groups():
        finished = store.finished(group)
        if cells := [cell for cell in plan.cells if cell not in finished]:
            yield group, cells


def _begin(plan: Plan, store: Store, out: Path) -> int:
    """Record the study unless it conflicts with what is stored; the number of cells left."""
    notes = store.notes()
    try:
        settings = merge_settings(notes.get("study", {}), plan.settings, store.in_use())
    except ValueError as error:
        raise ValueError(
            f"{out} holds a different study: {error}; undo the change or choose another --out"
        ) from None
    left = sum(len(cells) for _, cells in _unfinished(plan, store))
    finished, failed = store.count()
    new = {"study": settings, "scores": plan.scores, "expected_cells": finished + left}
    if left or failed or any(notes.get(key) != value for key, value in new.items()):
        store.begin(**new, summary=None)
    return left


def _announce(plan: Plan, left: int) -> None:
    lines = [dataset.describe() for dataset in plan.datasets.values()]
    budgets = [
        f"{label} {method.options['evaluations']:,}"
        for label, method in plan.methods.items()
        if isinstance(method.options.get("evaluations"), int)
    ]
    if budgets:
        lines.append(f"Evaluations per search: {', '.join(budgets)}")
    total = sum(1 for _ in plan.groups()) * len(plan.cells)
    lines.append(f"{left:,} cells to run" + f", {total - left:,} already done" * (left < total))
    print(*lines, sep="\n", file=sys.stderr, flush=True)
