"""From a path or a name to a checked data set."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, get_args

import numpy as np

from evoens._checks import check_name
from evoens._indexes import in_member_order
from evoens._options import option, options_of
from evoens._types import Array, Task
from evoens._warning import warn
from evoens.datasets.cells import Cells, find, frame_of
from evoens.datasets.dataset import Dataset, one_against_rest, thin_positives
from evoens.datasets.dialect import Dialect, OneOrMany, listed, some
from evoens.datasets.formats import read_file, uncompressed
from evoens.datasets.named import NAMED, locate
from evoens.datasets.parts import read_split


def load_dataset(
    source: str | PathLike[str],
    *,
    task: Task | None = None,
    target: str | int | None = None,
    groups: str | int | None = None,
    time: str | int | None = None,
    split: str | int | None = None,
    predictions: bool = False,
    costs: Mapping[str, float] | Sequence[float] | None = None,
    drop: OneOrMany = (),
    positive: OneOrMany | None = None,
    positive_share: float | None = None,
    transpose: bool = False,
    header: bool | None = None,
    row_names: bool = False,
    separator: str | None = None,
    decimal: str | None = None,
    skip_rows: int = 0,
    missing: OneOrMany = (),
    categorical: OneOrMany = (),
    encoding: str = "utf-8-sig",
    format: str | None = None,
) -> Dataset:
    """Read a file, or one of the sets in `NAMED`.

    Whatever is doubtful raises a one-line ValueError that names the option that settles it.
    Columns are named in any case; without a header they are 1, 2, 3...

    Parameters
    ----------
    source : str or path
        The file or the name.
    task : {"classification", "regression"}, optional
        By default a named set's own, else classification.
    target : column, optional
        What to predict; by default the last column.
    groups, time : column, optional
        A value that related rows share, so that no split parts them; and dates or numbers, for
        splits in time order. Neither is a feature.
    split : column, optional
        What marks each row as training, validation or test, in place of a random split. With
        `predictions`, training rows count as validation rows.
    predictions : bool
        The other columns are no features but the predictions of models: values, or the positive
        class's probabilities.
    costs : dict or list of float, optional
        What keeping each of those models costs, by name or in order.
    drop : column or list of columns
        Columns to leave out.
    positive : label or list of labels, optional
        The positive class; all others become one negative class. Of two classes, it is by default
        the last in sorted order.
    positive_share : float, optional
        Drop positive rows, always the same ones, until they are this share of the rows.
    transpose : bool
        The file has a row for each variable and for the target, named in the first column, and a
        column for each sample. A top row of sample names or serial numbers is left out.
    header : bool, optional
        Whether the first row names the columns; told from the file by default.
    row_names : bool
        The first field of each row only names it. The header need have no title for it, as in R's
        ``write.table``. Only a comma-separated file needs this option.
    separator, decimal : str, optional
        The marks between fields and before a fraction; told from the file by default. A separator
        is one character, "tab" or "space", and a decimal mark is "." or ",".
    skip_rows : int
        Lines to pass over at the top.
    missing : str or list of str
        Further marks for a missing value, besides the usual ones in any case, such as an empty
        cell, "?", "NA", "N/A", "#N/A", "NaN" and "null". ARFF, KEEL and Parquet have their own
        mark, so there "NA" is text.
    categorical : column or list of columns
        Columns to read as text, exactly as spelt. Name the target here if its many whole numbers
        are classes.
    encoding : str
        The text encoding; by default UTF-8, with or without a byte-order mark. It is never guessed.
    format : {"csv", "tsv", "xlsx", "parquet", "arff", "keel", "libsvm", "npz"}, optional
        By default told from the extension, or else from how the file begins. A KEEL file's
        ``@inputs`` and its one ``@outputs`` are honoured.

    Returns
    -------
    Dataset
        The features and targets; its `describe` says what was read.

    Notes
    -----
    A date may be in ISO form, with or without a time; like ``4 Mar 2021``; or like ``31/12/2024``,
    if only one order of day and month fits the column. Numbers must be finite and within 3.4e38.
    First columns with no name, or named ``Unnamed: 0``, are row names and are left out.

    Examples
    --------
    >>> from evoens.datasets import load_dataset
    >>> load_dataset("cancer", drop="mean radius").X.shape
    (569, 29)
    """
    name = uncompressed(Path(source)).stem
    task = task or (NAMED[name].task if _is_named(source) else "classification")
    check_name("task", task, get_args(Task))
    dialect = Dialect(
        transpose,
        header,
        separator,
        decimal,
        skip_rows,
        missing,
        categorical,
        encoding,
        format,
        row_names,
    )
    with options_of(load_dataset):
        cells = read_cells(source, dialect)
    with options_of(load_dataset), about(source):
        given = {"target": target, "groups": groups, "time": time, "split": split}
        roles = {role: find(role, c, cells.columns) for role, c in given.items() if c is not None}
        dropped = {find("drop", column, cells.columns) for column in listed(drop)}
        if cells.predictions is not None and "y" not in cells.columns and target is None:
            raise ValueError("needs the arrays 'predictions' and a flat 'y', and has no 'y'")
        if task == "classification":
            cells.check_no_labels()
        dataset = _assemble(name, cells, task, roles, dropped)
        if positive is not None and (labels := listed(positive)):
            dataset = one_against_rest(dataset, labels)
        if predictions or dataset.predictions is not None:
            dataset = _as_predictions(dataset, costs)
        elif costs is not None:
            raise ValueError(f"costs are those of models, so need {option('predictions')}")
        for doubt in _doubts(dataset, cells):
            warn(f"{source}: {doubt}")
        if "split" in roles:
            words, is_fitted_here = cells.as_read(roles["split"]), dataset.predictions is None
            dataset = replace(dataset, split=read_split(words, len(words), is_fitted_here))
        return dataset if positive_share is None else thin_positives(dataset, positive_share)


@contextmanager
def about(source: str | PathLike[str]) -> Iterator[None]:
    """Start each complaint with the file that it is about."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from None


def read_cells(source: str | PathLike[str], dialect: Dialect, sparse: bool = False) -> Cells:
    """The cells of a file or a named set. With `sparse`, a libsvm file keeps its `matrix`."""
    path, is_named = Path(source).expanduser(), _is_named(source)
    if not is_named and (path.is_dir() or not path.exists()):
        raise ValueError(f"no file or data set {str(source)!r}; the names are {', '.join(NAMED)}")
    with about(source):
        found = locate(str(source)) if is_named else path
        cells = read_file(found, dialect) if isinstance(found, Path) else found
        if not cells.n_rows:
            raise ValueError("there are no rows or no columns of data")
        cells = cells if sparse else cells.dense()
        categorical = {find("categorical", c, cells.columns) for c in listed(dialect.categorical)}
        cells = replace(cells, dialect=dialect, declared=cells.declared | categorical)
        cells.check_no_totals()
    return cells


def _is_named(source: str | PathLike[str]) -> bool:
    return str(source) in NAMED and not Path(source).is_file()


def _assemble(
    name: str, cells: Cells, task: Task, roles: dict[str, str], dropped: set[str]
) -> Dataset:
    row_names = [column for column in cells.row_names if column not in roles.values()]
    aside = {*dropped, *row_names, roles.get("groups"), roles.get("time"), roles.get("split")}
    kept = [column for column in cells.columns if column not in aside]
    if not kept:
        raise ValueError("there are no columns of data")
    target = roles.get("target") or cells.target or kept[-1]
    if target in aside:
        use = next((role for role in roles if role != "target" and roles[role] == target), "drop")
        raise ValueError(f"the target {target!r} is also given to {option(use)}")
    features = [column for column in kept if column != target and cells.predictions is None]
    cells.check_named(features if "target" in roles else [*features, target])
    for column in features:
        if f"{target} (2)" == column or f"{column} (2)" == target:
            raise ValueError(f"two columns have the target's name; see {option('drop', column)}")
    y = cells.targets(target, task)
    used = {target, *features}
    left_out = {column: cells.as_read(column) for column in cells.columns if column not in used}
    notes = [f"left out the row names in column {column!r}" for column in row_names]
    return Dataset(
        name,
        frame_of({column: cells.feature(column) for column in features}, len(y)),
        y,
        task,
        predictions=cells.predictions,
        member_names=cells.member_names,
        costs=cells.costs,
        target=target,
        groups=cells.groups(roles["groups"]) if "groups" in roles else None,
        time=cells.times(roles["time"]) if "time" in roles else None,
        left_out=frame_of(left_out, len(y)),
        notes=(*cells.notes, *notes),
    )


def _as_predictions(dataset: Dataset, costs: Any) -> Dataset:
    """The data set with its members' costs, and any features read as their predictions."""
    if dataset.predictions is not None and costs is None:
        return dataset
    table = dataset.X if dataset.predictions is None else dataset.predictions
    if dataset.member_names:
        costs = in_member_order("costs", costs, dataset.member_names, allow_others=True)
    found = Dataset.from_predictions(table, dataset.y, task=dataset.task, costs=costs)
    assert found.predictions is not None
    # A pool takes a lone column as the last class's, and here it is the positive class's.
    is_lone = len(found.predictions) == dataset.X.shape[1] and dataset.positive is not None
    is_reversed = is_lone and dataset.positive != found.positive
    return replace(
        dataset,
        X=found.X,
        predictions=found.predictions[..., ::-1] if is_reversed else found.predictions,
        member_names=dataset.member_names or found.member_names,
        costs=found.costs,
    )


def _doubts(dataset: Dataset, cells: Cells) -> Iterator[str]:
    if counters := [column for column, values in dataset.X.items() if _counts_rows(values)]:
        yield (
            f"column {some(counters)} counts the rows, so a model can learn their order from it; "
            f"leave it out with {option('drop', counters[0])}"
        )
    has_numbered_classes = dataset.y.dtype.kind == "i" and dataset.target not in cells.declared
    n_classes = len(np.unique(dataset.y))
    if has_numbered_classes and dataset.X.shape[1] and n_classes > max(20, len(dataset.y) / 10):
        yield (
            f"the target {dataset.target!r} is read as {n_classes:,} classes; if it is a quantity, "
            f"pass {option('task', 'regression')}"
        )


def _counts_rows(column: Array) -> bool:
    """Whether these are serial numbers: in unbroken order, or in a long table with few gaps."""
    values = np.asarray(column)
    if values.dtype == object or len(values) < 5 or (values % 1 != 0).any():
        return False
    is_compact = len(np.unique(values)) == len(values) > np.ptp(values) / 2
    return bool((np.diff(values) == 1).all() or (len(values) >= 30 and is_compact))
