"""The command `blend`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from evoens.cli.arguments import AddCommand, name_list, positive_count
from evoens.cli.reading import READING_FLAGS, add_reading_flags, reading_options

if TYPE_CHECKING:
    from evoens.blending import Blend
    from evoens.cli.prediction_files import File, Layout

_READING = (
    "header",
    "row_names",
    "skip_rows",
    "separator",
    "decimal",
    "categorical",
    "encoding",
    "format",
)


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
    add("--save", default="blend.json", metavar="FILE", help="the weights (default: %(default)s)")
    add("--plot", metavar="FILE", help="a picture of score against cost: .png, .svg or .pdf")
    add("--test", nargs="+", default=[], metavar="FILE", help="predictions to apply the weights to")
    add(
        "--out",
        metavar="FILE",
        help="their blend: .csv, .tsv, .xlsx or .parquet (default: blended.csv)",
    )
    add("--weights", metavar="FILE", help="apply these saved weights to --test; fit nothing")
    add_reading_flags(parser, without=tuple(set(READING_FLAGS) - set(_READING)))


def _check_mode(arguments: argparse.Namespace) -> None:
    if arguments.weights and (arguments.predictions or not arguments.test):
        raise ValueError("--weights applies saved weights: give the predictions with --test alone")
    if not arguments.weights and not arguments.predictions:
        raise ValueError("name the files of out-of-fold predictions, or saved --weights")
    if arguments.weights and arguments.plot:
        raise ValueError("--plot draws the front of a fit, and saved --weights have none")
    if arguments.out and not arguments.test:
        raise ValueError("--out is for the blend of --test; the weights go to --save")


def _blend(arguments: argparse.Namespace) -> int:
    _check_mode(arguments)
    from evoens._files import write_files
    from evoens.blending import Blend
    from evoens.blending.results import as_json
    from evoens.cli import blended_files, prediction_files

    options = {key: value for key, value in reading_options(arguments).items() if key in _READING}
    layout = prediction_files.Layout(arguments.id, arguments.drop, {"header": True} | options)
    save = None if arguments.weights else Path(arguments.save).expanduser()
    plot = Path(arguments.plot).expanduser() if arguments.plot else None
    out = Path(arguments.out or "blended.csv").expanduser() if arguments.test else None
    inputs = [*arguments.predictions, *arguments.test]
    inputs += [arguments.truth, arguments.costs, arguments.weights]
    blended_files.check_outputs(save, plot, out, inputs)
    tests = layout.read(arguments.test)  # now, so that a fault in them wastes no search
    if out:
        ids = layout.test_ids(tests)
        blended_files.check_texts([ids.name, *ids], out)

    contents, lines = {}, []
    if save:
        found, truth = _fit(arguments, layout, tests, out)
        contents[save] = as_json(found)
        lines += [_as_text(found), truth, f"\nWrote the weights to {save}"]
    else:
        found = Blend.load(Path(arguments.weights).expanduser())
    if plot:
        contents[plot] = blended_files.draw_front(found, plot.suffix)
        lines += [f"Wrote the front to {plot}"]
    if out:
        table = blended_files.blended_table(found, ids, layout.test_predictions(tests, found))
        contents[out] = blended_files.as_bytes(table, out)
        lines += [f"Wrote {len(table):,} blended predictions to {out}"]
    write_files(contents)
    print(*lines, sep="\n")
    return 0


def _fit(
    arguments: argparse.Namespace, layout: "Layout", tests: "list[File]", out: Path | None
) -> tuple["Blend", str]:
    """The blend, and a line that says where its true values came from."""
    from evoens.blending import blend
    from evoens.cli.blended_files import check_texts
    from evoens.cli.prediction_files import read_costs
    from evoens.measures.metrics import check_metric

    metric = check_metric(arguments.metric) if arguments.metric else None
    task = arguments.task or (metric.task if metric else None)
    columns = {role: getattr(arguments, role) for role in ("target", "groups", "sample_weight")}
    rows, truth = layout.training_rows(arguments.predictions, arguments.truth, task, columns, tests)
    if arguments.costs:
        rows["costs"] = read_costs(arguments.costs)
    if out and rows["y"].dtype.kind == "U":
        labels = sorted(set(rows["y"].tolist()))
        if len(labels) > 2 or (metric and metric.reads_labels):  # only then are they written
            check_texts(labels, out)
    try:
        found = blend(
            **rows,
            metric=metric,
            task=task,
            max_cost=arguments.max_cost,
            max_models=arguments.max_models,
            folds=arguments.folds,
            random_state=arguments.seed,
        )
    except ValueError as error:
        raise ValueError(f"{error} (the true values are {truth})") from None
    return found, f"The true values are {truth}."


def _as_text(found: "Blend") -> str:
    kept = found.weights[found.weights > 0].sort_values(ascending=False, kind="stable")
    lines = [f"Weights ({len(kept)} of {len(found.weights)} models kept)"]
    lines += [f"  {weight:.4f}  {name}" for name, weight in kept.items()]
    if found.threshold is not None:
        lines += [f"Threshold: {found.threshold:.6g}"]
    summary = found.summary.to_string(float_format="{:.5g}".format, na_rep="-")
    caption = (
        "score and gain are cross-validated; fitted_score is on the rows that chose the weights."
    )
    return "\n".join([*lines, "", summary, "", caption])
