"""The commands `blend` and `cascade`, which read and write the same files."""

import argparse
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evoens._files import check_outputs, write_files
from evoens.cli.arguments import AddCommand, name_list, noting, positive_count, user_path
from evoens.cli.reading import READING_FLAGS, add_reading_flags, reading_options

if TYPE_CHECKING:  # the library is slow to import, and `evoens --help` does not need it
    import pandas as pd

    from evoens.blending import Blend, Cascade
    from evoens.datasets.prediction_files import PredictionFile

# The reading flags that mean something else here, and those that do not apply.
_OWN_FLAGS = ("target", "task", "drop", "groups")
_UNUSED_FLAGS = ("time", "positive", "positive_share", "missing", "transpose")


def add_commands(command: AddCommand) -> None:
    parser = command("blend", _combine, "weight models by their out-of-fold predictions")
    _add_arguments(
        parser, "blend", "blended.csv", "log_loss or rmse", "of the kept models together"
    )
    parser.epilog = (
        "--out has the first --test file's ids, in its order, and a column prediction, or one for "
        "each of more than two classes. A column label follows if there is a threshold or more "
        "than two classes. A run that fails replaces none of its files."
    )
    add = parser.add_argument
    add(
        "--form",
        choices=("auto", "mean", "stack"),
        default="auto",
        help="a weighted mean, a stack, or whichever cross-validates better (default: auto)",
    )
    add("--task", **READING_FLAGS["task"], help="(default: told from the metric or the values)")

    parser = command("cascade", _combine, "call cheap models first, and stop once a row is sure")
    metrics = "log_loss, or accuracy for labels"
    _add_arguments(parser, "cascade", "cascaded.csv", metrics, "of a row, on average")
    parser.epilog = (
        "A model that gives labels has its confidence in a column NAME_confidence; or in a column "
        "confidence of its own file, or an array of that name and of shape (models, rows) in an "
        ".npz. In --test, a model's cell may be empty, or its own file lack the id, for a row that "
        "does not reach it. --out has the longest --test file's ids, and each row's probabilities, "
        "label and cost. A run that fails replaces none of its files."
    )
    parser.set_defaults(form="auto", task=None)


def _add_arguments(
    parser: argparse.ArgumentParser, kind: str, usual_out: str, metrics: str, cost: str
) -> None:
    parser.set_defaults(is_cascade=kind == "cascade", usual_out=Path(usual_out))
    add = parser.add_argument
    add(
        "predictions",
        nargs="*",
        metavar="FILE",
        help="one file with a column for each model, a file for each ([NAME=]FILE), or an .npz",
    )
    add("--truth", metavar="FILE", help="the true values (default: a column of the first FILE)")
    add("--target", metavar="COLUMN", help="their column (default: the last of --truth)")
    add("--id", metavar="COLUMN", help="what joins the files (default: id, or the first column)")
    add("--drop", type=name_list, default=[], metavar="A,B", help="columns that are no models")
    add("--metric", metavar="NAME", help=f"from `evoens list` (default: {metrics})")
    add("--groups", metavar="COLUMN", help="of the true values; its rows stay in one fold")
    add("--sample-weight", metavar="COLUMN", help="of the true values; how much each row counts")
    add("--folds", type=int, default=5, metavar="N", help="of the summary, or 0 (default: 5)")
    add("--seed", type=int, default=0, metavar="N", help="of every random choice (default: 0)")
    add = parser.add_argument_group("limits").add_argument
    add("--costs", metavar="FILE", help="of names and costs; or NAME=COST,NAME=COST")
    add("--max-cost", type=float, metavar="AMOUNT", help=cost)
    add("--max-models", type=positive_count, metavar="N", help="the most models to keep")
    add = parser.add_argument_group("results").add_argument
    add(
        "--save",
        type=user_path,
        default=f"{kind}.json",
        metavar="FILE",
        help=f"the {kind} (default: %(default)s)",
    )
    add(
        "--plot",
        type=user_path,
        metavar="FILE",
        help="a picture of score against cost: .png, .svg or .pdf",
    )
    add("--test", nargs="+", default=[], metavar="FILE", help=f"predictions to apply the {kind} to")
    add(
        "--out",
        type=user_path,
        metavar="FILE",
        help=f"the result: .csv, .tsv, .xlsx or .parquet (default: {usual_out})",
    )
    add(
        "--weights",
        type=user_path,
        metavar="FILE",
        help=f"apply this saved {kind} to --test; fit nothing",
    )
    add_reading_flags(parser, without=_OWN_FLAGS + _UNUSED_FLAGS)


def _check_mode(arguments: argparse.Namespace) -> None:
    if arguments.weights and (arguments.predictions or not arguments.test):
        raise ValueError("--weights applies saved weights: give the predictions with --test alone")
    if not arguments.weights and not arguments.predictions:
        raise ValueError("name the files of out-of-fold predictions, or saved --weights")
    if arguments.weights and arguments.form != "auto":
        raise ValueError("--form is for a fit; saved --weights keep the form that they have")
    limits = arguments.costs, arguments.max_cost, arguments.max_models
    if arguments.weights and any(limit is not None for limit in limits):
        raise ValueError("costs and limits are for a fit; saved --weights stay as they are")
    if arguments.weights and arguments.plot:
        raise ValueError("--plot draws the front of a fit, and saved --weights have none")
    if arguments.out and not arguments.test:
        raise ValueError("--out is for the result on --test; the weights go to --save")


def _check_suffix(flag: str, path: Path, suffixes: Collection[str]) -> None:
    if path.suffix.lower() not in suffixes:
        raise ValueError(f"{flag} must end in one of {', '.join(suffixes)}, got {path}")


def _combine(arguments: argparse.Namespace) -> int:
    _check_mode(arguments)
    from evoens.blending import Blend, Cascade, output
    from evoens.datasets.prediction_files import PredictionFile, name_and_path
    from evoens.datasets.prediction_joins import new_ids

    # Whatever can be refused is refused before the search.
    save, plot = None if arguments.weights else arguments.save, arguments.plot
    out = (arguments.out or arguments.usual_out) if arguments.test else None
    if plot:
        from evoens.plots import image_files, plot_trade_off

        _check_suffix("--plot", plot, image_files.IMAGE_SUFFIXES)
    given = *arguments.predictions, *arguments.test, arguments.truth, arguments.costs
    inputs = [name_and_path(str(each))[1] for each in (*given, arguments.weights) if each]
    check_outputs({"save": save, "plot": plot, "out": out}, inputs)
    options = {k: v for k, v in reading_options(arguments).items() if k not in _OWN_FLAGS}
    options.setdefault("header", True)
    is_cascade = arguments.is_cascade
    read = partial(PredictionFile.read, drop=arguments.drop, may_have_labels=is_cascade, **options)
    tests = list(map(partial(read, may_have_gaps=is_cascade), arguments.test))
    if is_cascade:  # the file of the first stage has every row
        tests.sort(key=lambda file: -file.cells.n_rows)
    if out:
        _check_suffix("--out", out, output.TABLE_WRITERS)
        ids = new_ids(tests, arguments.id)
        output.check_texts([ids.name, *ids], out)

    contents, lines = {}, []
    if save:
        found, origin = _fit(arguments, read, tests, out)
        contents[save] = found._as_json()
        lines += [
            str(found),
            origin,
            f"\nWrote the {'stages' if is_cascade else 'weights'} to {save}",
        ]
    else:
        found = (Cascade if is_cascade else Blend).load(arguments.weights)
    if plot:
        contents[plot] = image_files.as_image(plot_trade_off, found.front, plot.suffix)
        lines += [f"Wrote the front to {plot}"]
    if out:
        table, what = _apply(found, tests, arguments.id, ids)
        contents[out] = output.as_bytes(table, out)
        lines += [f"Wrote {len(ids):,} {what} to {out}"]
    write_files(contents)
    print(*lines, sep="\n")
    return 0


def _apply(
    found: "Blend | Cascade", tests: "list[PredictionFile]", id_name: str | None, ids: "pd.Index"
) -> tuple["pd.DataFrame", str]:
    """The table to write, and what it holds in words."""
    from evoens.blending import Blend, output
    from evoens.datasets.prediction_joins import join_new_rows, split_off_confidence

    kept = list(map(str, found._used))
    predictions = join_new_rows(tests, id_name, kept, found.classes).set_axis(ids)
    if isinstance(found, Blend):
        return output.blended_table(found, predictions), "blended predictions"
    table = output.cascaded_table(found, *split_off_confidence(predictions))
    return table, f"predictions, at a mean cost of {table.iloc[:, -1].mean():.4g},"


def _fit(
    arguments: argparse.Namespace,
    read: "Callable[[str], PredictionFile]",
    tests: "list[PredictionFile]",
    out: Path | None,
) -> tuple["Blend | Cascade", str]:
    """The result, and a line that says where its true values came from."""
    from evoens.blending import blend, cascade, output
    from evoens.datasets.prediction_files import read_costs
    from evoens.datasets.prediction_joins import check_drop, join_with_truth, split_off_confidence
    from evoens.measures.metrics import check_metric

    metric = check_metric(arguments.metric) if arguments.metric else None
    task = arguments.task or (metric.task if metric else None)
    files = list(map(read, arguments.predictions))
    truth = read(arguments.truth) if arguments.truth else None
    check_drop(arguments.drop, [truth or files[0], *files, *tests])
    columns = {role: getattr(arguments, role) for role in ("target", "groups", "sample_weight")}
    rows, costs, origin = join_with_truth(files, truth, arguments.id, task, **columns)
    costs = read_costs(arguments.costs) if arguments.costs else costs
    assert rows.y is not None
    if out:
        output.check_labels(
            rows.y, arguments.is_cascade or bool(metric and metric.reads_labels), out
        )
    settings: dict[str, Any] = {
        "costs": costs,
        "max_cost": arguments.max_cost,
        "max_models": arguments.max_models,
        "sample_weight": rows.sample_weight,
        "groups": rows.groups,
        "folds": arguments.folds,
        "random_state": arguments.seed,
    }
    with noting(note := f"The true values are {origin}."):
        if arguments.is_cascade:
            predictions, confidence = split_off_confidence(rows.X)
            return cascade(predictions, rows.y, metric, confidence=confidence, **settings), note
        return blend(rows.X, rows.y, metric, form=arguments.form, task=task, **settings), note
