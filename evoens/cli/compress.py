"""The command `compress`."""

import argparse
import re
import sys
from collections.abc import Iterable, Mapping
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

from evoens.cli.arguments import AddCommand, name_list, noting, positive_count, user_path
from evoens.cli.reading import READING_FLAGS, add_reading_flags, reading_options

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "ki": 2**10, "mi": 2**20}


def add_commands(command: AddCommand) -> None:
    parser = command("compress", _compress, "compress a saved model into a small file")
    parser.epilog = (
        "The model's columns are picked from DATA by name. If it has no names, DATA must have them "
        "in order; leave others out with --drop. A run that fails leaves --out as it was."
    )
    add = parser.add_argument
    add(
        "model",
        type=user_path,
        metavar="MODEL",
        help="a .skops, .joblib or .pkl file, or what save_model of LightGBM, XGBoost or CatBoost "
        "writes (.txt, .json, .ubj, .cbm, .model, .bin or .bst); use only files that you trust, "
        "as reading a pickle runs code, and skops does not check trees",
    )
    add("data", metavar="DATA", help="rows with the model's columns, and any target")
    add(
        "--out",
        type=user_path,
        metavar="FILE",
        help="ends in .onnx, .h (C), .txt (LightGBM), .json (XGBoost) or .sql "
        "(default: model.onnx, or the ending of --format)",
    )
    add(
        "--format",
        dest="formats",
        action="append",
        default=[],
        metavar="NAME",
        help="of --out, if not that of its ending: embedded, for a microcontroller; or onnx, c, "
        f"lightgbm, xgboost or sql. Or of DATA: {READING_FLAGS['format']['help']}. "
        "Give it twice for both",
    )
    add("--trust", type=name_list, default=[], metavar="A,B", help="more types of a skops file")
    add("--seed", type=int, default=0, metavar="N", help="of every random choice (default: 0)")
    add("--quiet", action="store_true", help="show no progress")
    add = parser.add_argument_group("the small model (default: a copy of MODEL)").add_argument
    add("--use-labels", action="store_true", help="make the best model for the target instead")
    for flag, direction, way in ("--rising", 1, "fall"), ("--falling", -1, "rise"):
        add(
            flag,
            dest="monotonic_cst",
            type=partial(_constrained, direction),
            action="extend",
            default=[],
            metavar="A,B",
            help=f"columns with which the prediction may never {way}",
        )
    add = parser.add_argument_group("the budget (default: 256 leaves, or 16 a class)").add_argument
    add(
        "--max-bytes",
        type=byte_count,
        metavar="SIZE",
        help="of the file, or of flash if it is embedded; such as 20k (20,000) or 20KiB (20,480)",
    )
    add("--max-leaves", type=positive_count, metavar="N", help="in all trees together")
    add("--tolerance", type=float, metavar="AMOUNT", help="by which the metric may get worse")
    add(
        "--metric",
        metavar="NAME",
        help="fidelity, or any metric, such as quantile@0.9 (default: brier or squared)",
    )
    add = parser.add_argument_group("the rows").add_argument
    add(
        "--held-out",
        dest="rows",
        action="store_const",
        const="held_out",
        default="training",
        help="the model was not fitted on DATA",
    )
    add("--no-target", dest="has_target", action="store_false", help="DATA has no labels")
    add("--test", metavar="FILE", help="other rows, used only to score both models")
    add("--weights", metavar="COLUMN", help="how much each row counts")
    add = parser.add_argument_group("how the model was given its rows").add_argument
    add("--model-missing", type=float, metavar="NUMBER", help="XGBoost's missing=, such as -999")
    add(
        "--sparse",
        action=argparse.BooleanOptionalAction,
        help="as a sparse matrix (default: told from DATA and its labels)",
    )
    add("--first-index", type=int, choices=(0, 1), help="of a libsvm file (default: told likewise)")
    add("--force", action="store_true", help="go on though the labels suggest a misreading")
    add_reading_flags(parser, without=("format", "time", "positive", "positive_share"))


def byte_count(text: str) -> int:
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?([km]i?|)b?", text.strip().lower())
    if found and (count := int(Decimal(found[1]) * _UNITS[found[2]])):
        return count
    raise argparse.ArgumentTypeError(
        f"must be a size such as 900, 20k, 64KiB or 1.5M, got {text!r}"
    )


def _constrained(direction: int, text: str) -> list[tuple[str, int]]:
    return [(name, direction) for name in name_list(text)]


def _compress(arguments: argparse.Namespace) -> int:
    from evoens._files import check_outputs
    from evoens.datasets.for_model.layouts import Layout
    from evoens.datasets.for_model.misreadings import refuse_misread
    from evoens.datasets.for_model.reader import read_rows
    from evoens.estimators import CompressedClassifier, CompressedRegressor
    from evoens.models.export.formats import EMBEDDED
    from evoens.models.foreign.large_model import LargeModel
    from evoens.models.foreign.model_files import read_fitted_model
    from evoens.shrinking.compress.scoring import compare

    source = arguments.model
    out, format, arguments.format = _output_and_formats(arguments.out, arguments.formats)
    data_files = map(user_path, filter(None, [arguments.data, arguments.test]))
    check_outputs({"out": out}, [source, *data_files])
    directions = dict(arguments.monotonic_cst)
    if both := [name for name, way in arguments.monotonic_cst if directions[name] != way]:
        raise ValueError(f"{both[0]!r} is in both --rising and --falling")

    model = read_fitted_model(source, arguments.trust, arguments.model_missing)
    options = reading_options(arguments)
    options |= {"weights": arguments.weights, "has_target": arguments.has_target}
    layout = Layout(arguments.first_index, arguments.sparse)
    data = read_rows(model, arguments.data, layout, **options)
    task = data.task
    if arguments.use_labels and data.rows.y is None:
        raise ValueError(f"--use-labels needs a target column, and {arguments.data} has none")
    if not arguments.force:
        with noting(data.describe()):
            refuse_misread(model, data.rows, task, arguments.metric, arguments.rows == "held_out")
    options["groups"] = None  # which only a split needs
    test = arguments.test and read_rows(model, arguments.test, data.layout, **options)

    small = (CompressedClassifier if task == "classification" else CompressedRegressor)(
        model,
        arguments.max_leaves,
        max_bytes=arguments.max_bytes,
        format=format,
        tolerance=arguments.tolerance,
        metric=arguments.metric,
        use_labels=arguments.use_labels,
        monotonic_cst=directions,
        rows=arguments.rows,
        progress=not arguments.quiet and sys.stderr.isatty(),
        random_state=arguments.seed,
    ).fit(*data.rows)

    summary, front = small.summary_, small.front_
    scores = [front.whole, front.table.set_index("leaves")["loss"][small.n_leaves_]]
    scored_on, note = summary.loc["after", ["scored_on", "note"]]
    caption = f"Scored on {scored_on.replace('_', '-')} rows of {arguments.data}. {note}"
    metric, closeness = front.loss, summary.loc["after"].to_dict()
    if test:
        large = LargeModel(model, task, data.rows.X, data.rows.y)
        metric, scores, closeness = compare(large, small._small, test.rows, task, arguments.metric)
        caption = f"{test.describe()}\nScored on {arguments.test}."
    written = small.export(out, format=format)
    sizes = {
        "leaves": summary["leaves"],
        "file bytes": [f.stat().st_size for f in (source, written)],
    }
    if format == EMBEDDED:
        sizes["flash bytes"] = [None, summary.loc["after", "bytes"]]
    print(_as_text(sizes, metric, scores))
    print(f"\n{_in_words(closeness)}\n{data.describe()}")
    print(f"{caption.strip()}\nWrote {out}")
    return 0


def _output_and_formats(out: Path | None, names: list[str]) -> tuple[Path, str, str | None]:
    """The file to write, its format and that of the data. `--format` may name either, or both."""
    from evoens._checks import check_name
    from evoens.datasets.formats import READERS
    from evoens.models.export.formats import FORMATS, format_of

    for name in names:
        check_name("format", name, [*FORMATS, *READERS])
    of_out = next((name for name in reversed(names) if name in FORMATS), None)
    of_data = next((name for name in reversed(names) if name in READERS), None)
    out = out or Path(f"model{FORMATS[of_out or 'onnx'].suffix}")
    return out, format_of(out, of_out), of_data


def _in_words(closeness: dict[str, float]) -> str:
    if "changed" in closeness:
        return f"The small model changes {closeness['changed']:.1%} of the decisions."
    return (
        f"The small model's predictions typically differ by {closeness['typical_difference']:.3g}, "
        f"and by at most {closeness['largest_difference']:.3g}."
    )


def _as_text(sizes: Mapping[str, Iterable[Any]], metric: str, scores: list[float]) -> str:
    import pandas as pd

    columns = [
        [title, *("-" if pd.isna(count) else f"{count:,}" for count in counts)]
        for title, counts in sizes.items()
    ]
    columns.append([metric, *(f"{score:.4g}" for score in scores)])
    padded = [[cell.rjust(2 + max(map(len, column))) for cell in column] for column in columns]
    return "\n".join(map("".join, zip(["      ", "before", "after "], *padded, strict=True)))
