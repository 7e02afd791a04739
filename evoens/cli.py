"""The command line. The library is imported only after the arguments are read, so help is quick."""

import argparse
import sys
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NoReturn

from evoens import __version__

DEFAULT_OUT = Path("evoens-results")
FAILED_CELLS, BAD_INPUT, INTERRUPTED = 1, 2, 130

_STUDY_FLAGS = ("methods", "repeats", "folds", "evaluations", "seed", "select_on", "loss", "metric")
_DATA_FLAGS = (
    *("task", "target", "drop", "positive", "positive_share", "transpose", "header", "separator"),
    *("decimal", "skip_rows", "missing", "categorical", "encoding", "format"),
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(BAD_INPUT, f"{self.prog}: error: {message} (see {self.prog} --help)\n")


def _names(text: str) -> list[str]:
    if names := [name.strip() for name in text.split(",") if name.strip()]:
        return names
    raise argparse.ArgumentTypeError("expected one or more names")


def _count(text: str) -> int:
    if text.isdecimal() and int(text) > 0:
        return int(text)
    raise argparse.ArgumentTypeError(f"must be a whole number of at least 1, got {text!r}")


def _add_compare_flags(parser: argparse.ArgumentParser) -> None:
    many: dict[str, Any] = {"type": _names, "action": "extend", "metavar": "A,B"}
    count: dict[str, Any] = {"type": _count, "metavar": "N"}
    add = parser.add_argument
    add("data", nargs="?", default="cancer", help="a file or a named data set (default: cancer)")
    add = parser.add_argument_group("what to compare").add_argument
    add("--size", **count, default=10, help="members to keep (default: 10)")
    add("--methods", **many, help="names from `evoens list`, or import paths (default: 15 of them)")
    add("--repeats", **count, help="random splits (default: 10)")
    add("--folds", **count, help="cross-validate within each repeat")
    add("--evaluations", **count, help="of each search (default: 5000; 1000 for patterns)")
    add("--pool-size", **count, help="trees in the shared forest (default: 100)")
    add("--select-on", choices=("validation", "training"), help="rows that pruners select on")
    add("--loss", metavar="NAME", help="what methods optimise (default: cross_entropy or squared)")
    add("--metric", metavar="NAME", help="what ranks them (default: brier or squared)")
    add("--seed", type=int, metavar="N", help="of every random choice (default: 0)")
    add = parser.add_argument_group("how to read the file").add_argument
    add("--target", metavar="COLUMN", help="the column to predict (default: the last)")
    add("--task", choices=("classification", "regression"))
    add("--drop", **many, help="columns to leave out")
    add("--categorical", **many, help="columns to read as text")
    add("--positive", **many, help="the positive class; all others become one class")
    add("--positive-share", type=float, metavar="SHARE", help="thin the positives to this share")
    add("--missing", action="append", metavar="MARK", help="a further mark for a missing value")
    add("--header", action=argparse.BooleanOptionalAction, help="whether row 1 names the columns")
    add("--skip-rows", type=int, metavar="N", help="lines above the table")
    add("--separator", metavar="CHAR", help="one character, tab or space")
    add("--decimal", metavar="CHAR", help="the decimal mark (default: .)")
    add("--transpose", action="store_true", default=None, help="each column is a sample")
    add("--encoding", metavar="NAME", help="of the text (default: UTF-8)")
    add("--format", metavar="NAME", help="csv, tsv, arff, keel, libsvm or npz")


def _add_running_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("where to run").add_argument
    add("--out", type=Path, default=DEFAULT_OUT, metavar="DIR", help="(default: %(default)s)")
    add("--jobs", type=int, default=1, metavar="N", help="processes; -1 for one per core")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    add("--quiet", action="store_true", help="show no progress")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="evoens", description="Compare ways to build or shrink an ensemble.")
    parser.add_argument("--version", action="version", version=f"evoens {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, handler: object, summary: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        added.set_defaults(handler=handler)
        return added

    compare = command("compare", _compare, "rank methods on one data set")
    _add_compare_flags(compare)
    _add_running_flags(compare)
    run = command("run", _run, "run or resume the study in a file")
    run.add_argument("study", type=Path, metavar="STUDY.toml")
    _add_running_flags(run)
    report = command("report", _report, "rebuild a study's report from its store")
    report.add_argument("out", type=Path, nargs="?", default=DEFAULT_OUT, metavar="DIR")
    command("list", _list, "show the methods, losses, measures and data sets")
    return parser


def _compare(arguments: argparse.Namespace) -> int:
    from evoens.studies.description import KeyedError
    from evoens.studies.imports import importing_from

    def given(flags: Sequence[str]) -> dict[str, Any]:
        return {flag: value for flag in flags if (value := getattr(arguments, flag)) is not None}

    arguments.study = given(_STUDY_FLAGS) | {
        "datasets": [{"source": arguments.data, **given(_DATA_FLAGS)}],
        "pools": [{"size": arguments.pool_size} if arguments.pool_size else {}],
        "sizes": [arguments.size],
    }
    try:
        with importing_from(Path.cwd()) if arguments.methods else nullcontext():
            return _run(arguments)
    except KeyedError as error:  # there is no file for a key such as datasets[0] to point into
        key, _, message = str(error).partition(": ")
        raise ValueError(
            f"--{key.replace('_', '-')}: {message}" if key in _STUDY_FLAGS else message
        ) from None


def _run(arguments: argparse.Namespace) -> int:
    from evoens.studies.runner import execute

    out = arguments.out
    tally = execute(arguments.study, out, arguments.jobs, arguments.scheduler, not arguments.quiet)
    print(
        tally.summary, f"\nResults: {out / 'results.csv'}\nReport:  {out / 'report.html'}", sep="\n"
    )
    if tally.failed:
        print(
            f"evoens: {tally.failed:,} of {tally.failed + tally.finished:,} cells failed, and the "
            f"same command retries them. The first was {tally.first_error}",
            file=sys.stderr,
        )
    return FAILED_CELLS if tally.failed else 0


def _report(arguments: argparse.Namespace) -> int:
    from evoens.studies import load_results
    from evoens.studies.report import summarise, write_report

    path = write_report(arguments.out)
    print(summarise(load_results(arguments.out)), f"\nReport: {path}", sep="\n")
    return 0


def _list(_: argparse.Namespace) -> int:
    from evoens.datasets import NAMED
    from evoens.measures import LOSSES, MEASURES, OBJECTIVES
    from evoens.pruners import METHODS
    from evoens.studies.methods import KINDS

    catalogues: dict[str, Mapping[str, Any]] = {
        "Pruners": METHODS,
        "Other methods of a study": KINDS,
        "Losses": LOSSES,
        "Diversity measures": MEASURES,
        "Other objectives": {name: e for name, e in OBJECTIVES.items() if name not in MEASURES},
        "Data sets": NAMED,
    }
    sections = []
    for title, entries in catalogues.items():
        width = max(map(len, entries))
        lines = [f"  {name:{width}}  {entry.summary}" for name, entry in entries.items()]
        sections.append("\n".join([title, *lines]))
    print(*sections, sep="\n\n")
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        return int(arguments.handler(arguments))
    except KeyboardInterrupt:
        print("evoens: interrupted; the same command resumes from here", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:  # as in `evoens list | head`
        sys.stdout = None
        return 0
    except (ValueError, TypeError, OSError, MemoryError) as error:
        print("evoens: error:", " ".join(str(error).splitlines()) or repr(error), file=sys.stderr)
        return BAD_INPUT
