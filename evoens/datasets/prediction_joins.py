"""Joining files of predictions, and their true values, on an id column."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api.extensions import take

from evoens._options import option
from evoens._prediction_tables import class_columns
from evoens._types import Array, Task
from evoens.datasets.cells import Cells, find
from evoens.datasets.dialect import some
from evoens.datasets.loading import about
from evoens.datasets.prediction_files import CONFIDENCE, PredictionFile, is_confidence
from evoens.rows import Rows


class OutOfFold(NamedTuple):
    """Models' predictions with their true values, in the order of the file of true values."""

    rows: Rows  # X has a column for each model, or for each model and class
    costs: dict[str, float] | None  # those that .npz files give
    origin: str  # the column and the file of the true values, in words


def join_with_truth(
    files: list[PredictionFile],
    truth: PredictionFile | None,
    id_name: str | None,
    task: Task | None,
    **named: str | None,
) -> OutOfFold:
    """Join predictions to the true values, which by default are in the first file.

    `named` gives the columns of the "target", the "groups" and the "sample_weight".
    """
    if not (truth or named["target"] or files[0].cells.target in files[0].cells.columns):
        raise ValueError(
            f"name the file of true values with {option('truth')}, or their column with "
            + option("target")
        )
    is_alone, truth = truth is None and len(files) == 1, truth or files[0]
    id_name = id_name or _find_id([truth, *files], needed=not is_alone)
    roles = {role: truth.find(role, column) for role, column in named.items() if column}
    if "target" not in roles:
        roles["target"] = _find_target(truth, [id_name, *roles.values()])
    with about(truth.path):
        y = _true_values(truth.cells, roles["target"], task)
        groups = truth.cells.groups(roles["groups"]) if "groups" in roles else None
    weights = truth.numbers(roles["sample_weight"], "weight") if "sample_weight" in roles else None
    classes = None if y.dtype.kind == "f" else np.unique(y)

    def models_in(file: PredictionFile) -> dict[str, Array]:
        if file.cells.predictions is not None:
            return file.npz_models(classes)
        columns = file.other_columns([id_name, *roles.values()])
        is_bare = file.may_have_labels and len(columns) == 1 and is_confidence(columns[0])
        if file is not truth and (is_bare or not columns):  # a model's, under the target's name
            columns = file.other_columns([id_name])
        if not columns:
            raise ValueError(f"{file.path} has no column of predictions")
        return file.models(columns, classes, may_be_one=len(files) > 1)

    table = _join(truth, files, id_name, models_in)
    costs = {name: cost for file in files for name, cost in file.costs.items()}
    origin = f"column {roles['target']!r} of {truth.path}"
    return OutOfFold(Rows(table, y, weights, groups), costs or None, origin)


def new_ids(files: list[PredictionFile], id_name: str | None) -> pd.Index:
    """The first file's ids; for a lone .npz file without any, the numbers of its rows."""
    if id_name := id_name or _find_id_of_new_rows(files):
        return files[0].ids(id_name)
    return pd.RangeIndex(files[0].cells.n_rows, name="row")


def join_new_rows(
    files: list[PredictionFile], id_name: str | None, models: list[str], classes: Array | None
) -> pd.DataFrame:
    """These models' predictions, in the order of the `new_ids`. Other columns are not read."""
    id_name = id_name or _find_id_of_new_rows(files)
    needed = {name for model in models for name in (model, *class_columns(model, classes))}
    needed |= {model + CONFIDENCE for model in models if files[0].may_have_labels}

    def models_in(file: PredictionFile) -> dict[str, Array]:
        if file.cells.predictions is not None:
            return {name: own for name, own in file.npz_models(classes).items() if name in needed}
        return file.models(file.other_columns([id_name]), classes, file.model in models, needed)

    table = _join(files[0], files, id_name, models_in)
    for model in models[:1] if files[0].may_have_gaps else models:  # no row may reach the others
        if set(table).isdisjoint([model, *class_columns(model, classes)]):
            raise ValueError(
                f"{option('test')} has no predictions of {model!r}: no column has that name, and "
                f"no file holds that model alone; name its file as {model}=FILE"
            )
    return table


def split_off_confidence(table: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """The predictions, and the confidence of the models that give labels, if any do."""
    models = {name + CONFIDENCE: name for name in table if name + CONFIDENCE in table}
    confidence = table[list(models)].rename(columns=models) if models else None
    return table.drop(columns=list(models)), confidence


def check_drop(drop: Iterable[str], files: list[PredictionFile]) -> None:
    """Refuse a name that is in no file, since it would leave in what was meant to be left out."""
    names = [name for file in files for name in (*file.cells.columns, *file.member_names)]
    for name in drop:
        find("drop", name, {own.casefold(): own for own in names}.values())


def _join(
    reference: PredictionFile,
    files: list[PredictionFile],
    id_name: str | None,
    models_in: Callable[[PredictionFile], dict[str, Array]],
) -> pd.DataFrame:
    """All the files' models, in the order of the reference's rows. A lone file needs no id."""
    table: dict[str, Array] = {}
    wanted = None if id_name is None else reference.ids(id_name)
    for file in files:
        order = None if wanted is None else _match_ids(file, reference, wanted)
        for name, values in models_in(file).items():
            if name in table:
                raise ValueError(f"two files hold a model called {name!r}; use NAME=FILE")
            table[name] = values if order is None else take(values, order, allow_fill=True)
    return pd.DataFrame(table)


def _match_ids(file: PredictionFile, reference: PredictionFile, wanted: pd.Index) -> Array:
    """Which of the file's rows has each of the reference's ids; -1 for a gap."""
    ids = file.ids(wanted.name)
    order: Array = ids.get_indexer(wanted)
    absent, extra = wanted[(order < 0) & (not file.may_have_gaps)], ids[~ids.isin(wanted)]
    faults = [f"lacks {len(absent):,} of its ids ({some(absent, 3)})"] * (len(absent) > 0)
    faults += [f"has {len(extra):,} extra ids ({some(extra, 3)})"] * (len(extra) > 0)
    if faults:
        contrast = (
            f"has {len(ids):,} rows where {reference.path} has {len(wanted):,}"
            if len(ids) != len(wanted)
            else f"has different ids from {reference.path}"
        )
        raise ValueError(f"{file.path} {contrast}: it {' and '.join(faults)}")
    return order


def _find_id(files: list[PredictionFile], needed: bool) -> str | None:
    """A column called id; else a first column that all the files share."""
    if any(column.casefold() == "id" for file in files for column in file.cells.columns):
        return "id"
    firsts = [(file, column) for file in files for column in file.other_columns([])[:1]]
    is_shared = len(firsts) == len(files) and len({name.casefold() for _, name in firsts}) == 1
    if is_shared and all(_could_be_ids(file.cells.as_read(name)) for file, name in firsts):
        return firsts[0][1]
    if needed:
        raise ValueError(
            f"{files[0].path}: found no id column among {some(files[0].cells.columns)}; name it "
            f"with {option('id')}, since rows are never matched by their order"
        )
    return None


def _find_id_of_new_rows(files: list[PredictionFile]) -> str | None:
    return _find_id(files, needed=len(files) > 1 or files[0].cells.predictions is None)


def _could_be_ids(values: Array) -> bool:
    """Text, or whole numbers that mostly differ; unlike predictions and labels."""
    return values.dtype.kind != "f" and 2 * len(pd.unique(values)) > len(values)


def _find_target(truth: PredictionFile, used: list[str | None]) -> str:
    """The column that the file itself declares, else the last that has no other use."""
    if truth.cells.target in truth.cells.columns:
        return truth.cells.target
    if others := truth.other_columns(used):
        return others[-1]
    raise ValueError(f"{truth.path} has no column of true values; see {option('target')}")


def _true_values(cells: Cells, column: str, task: Task | None) -> Array:
    if task is None:
        values = cells.interpret(column, dates=False)
        if values.dtype != object:  # `blend` tells the task from the predictions
            cells.check_complete(column, values, "target")
            return values if (values % 1).any() else values.astype(np.int64)
    return cells.targets(column, task or "classification")
