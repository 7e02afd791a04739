"""The commands `compare`, `run`, `report` and `list`."""

import argparse
import inspect
import json
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from evoens.cli.arguments import FAILED_CELLS, AddCommand, as_flag, name_list, positive_count
from evoens.cli.reading import add_reading_flags, reading_options

DEFAULT_OUT = Path("evoens-results")

_SELECTION_ROWS = ("validation", "training", "out_of_bag")
_STUDY_FLAGS = (
    *("methods", "objectives", "repeats", "folds", "runs", "evaluations", "seed", "select_on"),
    *("loss", "metric", "control"),
)
# The flags behind the keys of a study that have other names.
_FLAG_OF_KEY = {"pools": "pool_size", "sizes": "size", "aim": "metric"}


def add_commands(command: AddCommand) -> None:
    compare = command("compare", _compare, "rank methods on one data set")
    _add_compare_flags(compare)
    _add_running_flags(compare)
    run = command("run", _run, "run or resume the study in a file")
    run.add_argument("study", type=Path, metavar="STUDY.toml")
    run.set_defaults(spelling=partial(_as_flag_or_key, run))
    _add_running_flags(run)
    report = command("report", _report, "rebuild a study's report from its store")
    report.add_argument("out", type=Path, nargs="?", default=DEFAULT_OUT, metavar="DIR")
    command("list", _list, "show the methods, strategies, metrics and data sets")


def _add_compare_flags(parser: argparse.ArgumentParser) -> None:
    many: dict[str, Any] = {"type": name_list, "action": "extend", "metavar": "A,B"}
    count: dict[str, Any] = {"type": positive_count, "metavar": "N"}
    add = parser.add_argument
    add("data", nargs="?", default="cancer", help="a file or a named data set (default: cancer)")
    add = parser.add_argument_group("what to compare").add_argument
    add("--size", **count, help="members to keep (default: 10)")
    add("--objectives", **many, help="compare whole fronts, such as error,cost, and not one size")
    add("--methods", **many, help="names from `evoens list`, or mine:pruner for one in ./mine.py")
    add("--repeats", **count, help="random splits (default: 10)")
    add("--folds", **count, help="cross-validate within each repeat")
    add("--runs", **count, help="runs of each method on one pool (default: 1)")
    add("--evaluations", **count, help="of each search (default: 5000; 1000 for patterns)")
    add("--pool-size", **count, help="trees in the shared forest (default: 100)")
    add("--select-on", choices=_SELECTION_ROWS, help="rows to select on (default: validation)")
    add(
        "--loss",
        metavar="NAME",
        help="what all methods optimise (default: the metric; classical pruners keep their own)",
    )
    add(
        "--metric",
        metavar="NAME",
        help="what ranks them, such as roc_auc (default: brier, squared or test_utility)",
    )
    add("--control", metavar="METHOD", help="test the others against this one")
    add("--seed", type=int, metavar="N", help="of every random choice (default: 0)")
    add_reading_flags(parser)
    add = parser.add_argument_group("a split or predictions made elsewhere").add_argument
    add("--split", metavar="COLUMN", help="marks each row as training, validation or test")
    add("--predictions", action="store_true", default=None, help="each column is a model's")


def _job_count(text: str) -> int:
    if text == "-1" or (text.isdecimal() and 1 <= int(text) <= 1024):
        return int(text)
    raise argparse.ArgumentTypeError(f"jobs must be from 1 to 1024, or -1, got {text!r}")


def _add_running_flags(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(resumes=True)
    add = parser.add_argument_group("where to run").add_argument
    add("--out", type=Path, default=DEFAULT_OUT, metavar="DIR", help="(default: %(default)s)")
    add("--jobs", type=_job_count, default=1, metavar="N", help="processes; -1 for one per core")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    add("--accept-edits", action="store_true", help="resume although your code has changed")
    add("--quiet", action="store_true", help="show no progress")


def _compare(arguments: argparse.Namespace) -> int:
    from evoens.studies.run.runner import aiming_at_metric
    from evoens.studies.spec.description import KeyedError
    from evoens.studies.spec.imports import importing_from

    def given(flags: Sequence[str]) -> dict[str, Any]:
        return {flag: value for flag in flags if (value := getattr(arguments, flag)) is not None}

    reading = reading_options(arguments) | given(("split", "predictions"))
    study = given(_STUDY_FLAGS) | {
        "datasets": [{"source": arguments.data, **reading}],
        "pools": [{"size": arguments.pool_size} if arguments.pool_size else {}],
    }
    arguments.study = aiming_at_metric(
        study | ({"sizes": [arguments.size]} if arguments.size else {})
    )
    may_name_code = bool(given(("methods", "objectives", "loss", "metric")))
    try:
        with importing_from(Path.cwd()) if may_name_code else nullcontext():
            return _run(arguments)
    except KeyedError as error:
        raise ValueError(_naming_the_flag(str(error))) from None


def _naming_the_flag(error: str) -> str:
    """A study's error, with a flag in place of a key such as pools[0].size."""
    path, _, message = error.partition(": ")
    key = re.split(r"[.\[]", path)[0]
    if key == "datasets":  # a reader's message names its own option
        return message
    return f"--{_FLAG_OF_KEY.get(key, key).replace('_', '-')}: {message}"


def _as_flag_or_key(parser: argparse.ArgumentParser, name: str, value: object) -> str:
    """How `run` spells an option: as its own flag, or as a key of the study's file."""
    from evoens.datasets import load_dataset
    from evoens.studies.spec.description import Study

    is_key = name in Study.model_fields or name in inspect.signature(load_dataset).parameters
    if not is_key:
        return as_flag(parser, name, value)
    if value is None:
        return name
    return f"{name} = {'...' if value is ... else json.dumps(value, ensure_ascii=False)}"


def _run(arguments: argparse.Namespace) -> int:
    from evoens.studies.run.runner import execute

    out, jobs = arguments.out, arguments.jobs
    tally = execute(
        arguments.study,
        out,
        jobs,
        arguments.scheduler,
        not arguments.quiet,
        accept_edits=arguments.accept_edits,
    )
    print(f"{tally.summary}\nResults: {out / 'results.csv'}\nReport:  {out / 'report.html'}")
    if tally.failed:
        print(
            f"evoens: {tally.failed:,} of {tally.failed + tally.finished:,} cells failed, and the "
            f"same command retries them. The first was {tally.first_error}",
            file=sys.stderr,
        )
    return FAILED_CELLS if tally.failed else 0


def _report(arguments: argparse.Namespace) -> int:
    from evoens.reports import summarise, write_report
    from evoens.studies import load_results

    path = write_report(arguments.out)
    print(f"{summarise(load_results(arguments.out))}\nReport: {path}")
    return 0


def _without(entries: Mapping[str, Any], others: Mapping[str, Any]) -> dict[str, Any]:
    return {name: entry for name, entry in entries.items() if name not in others}


def _list(_: argparse.Namespace) -> int:
    from evoens.datasets import NAMED
    from evoens.measures import LOSSES, MEASURES, METRICS, OBJECTIVES
    from evoens.pruners import METHODS
    from evoens.strategies import STRATEGIES
    from evoens.studies.methods.catalogue import KINDS

    catalogues: dict[str, Mapping[str, Any]] = {
        "Pruners": METHODS,
        "Strategies": STRATEGIES,
        "Other methods of a study": KINDS,
        "Losses": LOSSES,
        "Other metrics": _without(METRICS, LOSSES),
        "Diversity measures": MEASURES,
        "Other objectives": _without(OBJECTIVES, {**METRICS, **MEASURES}),
        "Data sets": NAMED,
    }
    sections = []
    for title, entries in catalogues.items():
        width = max(map(len, entries))
        lines = [f"  {name:{width}}  {entry.summary}" for name, entry in entries.items()]
        sections.append("\n".join([title, *lines]))
    print(*sections, sep="\n\n")
    return 0
