"""The command `blend`."""

import argparse
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from evoens._files import check_outputs, write_files
from evoens.cli.arguments import AddCommand, name_list, noting, positive_count, user_path
from evoens.cli.reading import READING_FLAGS, add_reading_flags, reading_options

if TYPE_CHECKING:  # the library is slow to import, and `evoens --help` does not need it
    from evoens.blending import Blend
    from evoens.datasets.prediction_files import PredictionFile

# The reading flags that mean something else here, and those that do not apply.
_OWN_FLAGS = ("target", "task", "drop", "groups")
_UNUSED_FLAGS = ("time", "positive", "positive_share", "missing", "transpose")


def add_commands(command: AddCommand) -> None:
    parser = command("blend", _blend, "weight models by their out-of-fold predictions")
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
    add(
        "--metric",
        metavar="NAME",
        help="from `evoens list`, such as quantile@0.9 (default: log_loss or rmse)",
    )
    add(
        "--form",
        choices=("auto", "mean", "stack"),
        default="auto",
        help="a weighted mean, a stack, or whichever cross-validates better (default: auto)",
    )
    add("--task", **READING_FLAGS["task"], help="(default: told from the metric or the values)")
    add("--groups", metavar="COLUMN", help="of the true values; its rows stay in one fold")
    add("--sample-weight", metavar="COLUMN", help="of the true values; how much each row counts")
    add("--folds", type=int, default=5, metavar="N", help="of the summary (default: 5)")
    add("--seed", type=int, default=0, metavar="N", help="of every random choice (default: 0)")
    add = parser.add_argument_group("limits").add_argument
    add("--costs", metavar="FILE", help="of names and costs; or NAME=COST,NAME=COST")
    add("--max-cost", type=float, metavar="AMOUNT", help="of the kept models together")
    add("--max-models", type=positive_count, metavar="N", help="the most models to keep")
    add = parser.add_argument_group("results").add_argument
    add(
        "--save",
        type=user_path,
        default="blend.json",
        metavar="FILE",
        help="the weights (default: %(default)s)",
    )
    add(
        "--plot",
        type=user_path,
        metavar="FILE",
        help="a picture of score against cost: .png, .svg or .pdf",
    )
    add("--test", nargs="+", default=[], metavar="FILE", help="predictions to apply the weights to")
    add(
        "--out",
        type=user_path,
        metavar="FILE",
        help="their blend: .csv, .tsv, .xlsx or .parquet (default: blended.csv)",
    )
    add(
        "--weights",
        type=user_path,
        metavar="FILE",
        help="apply these saved weights to --test; fit nothing",
    )
    add_reading_flags(parser, without=_OWN_FLAGS + _UNUSED_FLAGS)


def _check_mode(arguments: argparse.Namespace) -> None:
    if arguments.weights and (arguments.predictions or not arguments.test):
        raise ValueError("--weights applies saved weights: give the predictions with --test alone")
    if not arguments.weights and not arguments.predictions:
        raise ValueError("name the files of out-of-fold predictions, or saved --weights")
    if arguments.weights and arguments.form != "auto":
        raise ValueError("--form is for a fit; saved --weights keep the form that they have")
    if arguments.weights and arguments.plot:
        raise ValueError("--plot draws the front of a fit, and saved --weights have none")
    if arguments.out and not arguments.test:
        raise ValueError("--out is for the blend of --test; the weights go to --save")


def _check_suffix(flag: str, path: Path, suffixes: Collection[str]) -> None:
    if path.suffix.lower() not in suffixes:
        raise ValueError(f"{flag} must end in one of {', '.join(suffixes)}, got {path}")


def _blend(arguments: argparse.Namespace) -> int:
    _check_mode(arguments)
    from evoens.blending import Blend, output
    from evoens.blending.results import as_json
    from evoens.datasets.prediction_files import PredictionFile, name_and_path
    from evoens.datasets.prediction_joins import join_new_rows, new_ids

    # Whatever can be refused is refused before the search.
    save, plot = None if arguments.weights else arguments.save, arguments.plot
    out = (arguments.out or Path("blended.csv")) if arguments.test else None
    if plot:
        from evoens.plots import image_files, plot_trade_off

        _check_suffix("--plot", plot, image_files.IMAGE_SUFFIXES)
    given = *arguments.predictions, *arguments.test, arguments.truth, arguments.costs
    inputs = [name_and_path(str(each))[1] for each in (*given, arguments.weights) if each]
    check_outputs({"save": save, "plot": plot, "out": out}, inputs)
    options = {k: v for k, v in reading_options(arguments).items() if k not in _OWN_FLAGS}
    options.setdefault("header", True)
    read = partial(PredictionFile.read, drop=arguments.drop, **options)
    tests = list(map(read, arguments.test))
    if out:
        _check_suffix("--out", out, output.TABLE_WRITERS)
        ids = new_ids(tests, arguments.id)
        output.check_texts([ids.name, *ids], out)

    contents, lines = {}, []
    if save:
        found, origin = _fit(arguments, read, tests, out)
        contents[save] = as_json(found)
        lines += [str(found), origin, f"\nWrote the weights to {save}"]
    else:
        found = Blend.load(arguments.weights)
    if plot:
        contents[plot] = image_files.as_image(plot_trade_off, found.front, plot.suffix)
        lines += [f"Wrote the front to {plot}"]
    if out:
        kept = [str(name) for name in found.weights.index[found.weights != 0]]
        predictions = join_new_rows(tests, arguments.id, kept, found.classes)
        contents[out] = output.as_bytes(output.blended_table(found, ids, predictions), out)
        lines += [f"Wrote {len(ids):,} blended predictions to {out}"]
    write_files(contents)
    print(*lines, sep="\n")
    return 0


def _fit(
    arguments: argparse.Namespace,
    read: "Callable[[str], PredictionFile]",
    tests: "list[PredictionFile]",
    out: Path | None,
) -> tuple["Blend", str]:
    """The blend, and a line that says where its true values came from."""
    from evoens.blending import blend, output
    from evoens.datasets.prediction_files import read_costs
    from evoens.datasets.prediction_joins import check_drop, join_with_truth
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
        output.check_labels(rows.y, metric, out)
    with noting(note := f"The true values are {origin}."):
        found = blend(
            rows.X,
            rows.y,
            metric,
            form=arguments.form,
            costs=costs,
            max_cost=arguments.max_cost,
            max_models=arguments.max_models,
            sample_weight=rows.sample_weight,
            groups=rows.groups,
            task=task,
            folds=arguments.folds,
            random_state=arguments.seed,
        )
    return found, note
