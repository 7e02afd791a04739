"""From a path or a name to a checked data set."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import TypeAlias, get_args

import pandas as pd

from evoens._checks import check_count, check_name
from evoens._types import Array, Task
from evoens.datasets import formats
from evoens.datasets.cells import Cells, Spelling, looks_numeric, option
from evoens.datasets.dataset import Dataset, features, one_against_rest, targets, thin_positives
from evoens.datasets.delimited import read_delimited
from evoens.datasets.named import NAMED, locate

OneOrMany: TypeAlias = str | float | Iterable[str | float]


def load_dataset(
    source: str | PathLike[str],
    *,
    task: Task | None = None,
    target: str | int | None = None,
    drop: OneOrMany = (),
    positive: OneOrMany | None = None,
    positive_share: float | None = None,
    transpose: bool = False,
    header: bool | None = None,
    separator: str | None = None,
    decimal: str = ".",
    skip_rows: int = 0,
    missing: OneOrMany = (),
    categorical: OneOrMany = (),
    encoding: str = "utf-8-sig",
    format: str | None = None,
) -> Dataset:
    """Read a file, or one of the sets in `NAMED`.

    Whatever is doubtful raises a one-line ValueError that names the option that settles it.

    Parameters
    ----------
    task : "classification" or "regression"
        By default a named set's own, else classification.
    target, drop, categorical : column names, in any case
        The target (by default the last column), columns to leave out, and columns to read as
        text. Without a header the columns are named 1, 2, 3...
    positive : one label or several
        The positive class; all others become one negative class.
    positive_share : float
        Drop positive rows, always the same ones, until they are this share of the rows.
    transpose : bool
        The file has a row for each variable and a column for each sample.
    header, separator, format
        Told from the file by default. The formats are csv, tsv, arff, keel, libsvm and npz.
    decimal, skip_rows, missing, encoding
        The decimal mark, lines above the table, further marks for a missing value, and the
        text encoding.
    """
    check_name("decimal", decimal, (".", ","))
    check_count("skip_rows", skip_rows, least=0)
    if task is not None:
        check_name("task", task, get_args(Task))
    if format is not None:
        check_name("format", format, formats.FORMATS)
    separator = {"\\t": "\t", "tab": "\t", "space": " "}.get(separator or "", separator)
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise ValueError(f"separator must be one character, 'tab' or 'space', got {separator!r}")
    spelling = Spelling(decimal, frozenset(_listed(missing)))

    def read(path: Path) -> Cells:
        text = formats.read_text(path, encoding, skip_rows)
        kind = format or formats.format_of(path, text)
        if kind in ("csv", "tsv"):
            return read_delimited(text, spelling, separator, header, skip_rows, transpose)
        if transpose:
            raise ValueError(f"transpose applies to delimited text, not to {kind}")
        return formats.read_libsvm(text) if kind == "libsvm" else formats.read_arff(text)

    path = Path(source).expanduser()
    name = formats.uncompressed(path).stem
    is_named = str(source) in NAMED and not path.is_file()
    if not is_named and (path.is_dir() or not path.exists()):
        raise ValueError(f"no file or data set {str(source)!r}; the names are {', '.join(NAMED)}")
    task = task or (NAMED[name].task if is_named else "classification")
    try:
        if (format or path.suffix.lower()[1:]) == "npz":
            if target is not None or transpose or _listed(drop):
                raise ValueError("target, drop and transpose do not apply to predictions")
            predictions, y = formats.read_npz(path)
            y = targets(y, task)
            dataset = Dataset(name, pd.DataFrame(index=range(len(y))), y, task, None, predictions)
        else:
            found = locate(name) if is_named else path
            cells = replace(read(found) if isinstance(found, Path) else found, spelling=spelling)
            cells.declared |= {cells.find("categorical", c) for c in _listed(categorical)}
            dataset = _assemble(name, cells, task, target, _listed(drop), transpose)
        if positive is not None and (labels := _listed(positive)):
            dataset = one_against_rest(dataset, labels)
        return dataset if positive_share is None else thin_positives(dataset, positive_share)
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from None


def _listed(values: OneOrMany) -> list[str]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        return [str(values)]
    return [str(value) for value in values]


def _names_samples(cells: Array) -> bool:
    """Whether these are distinct texts, or serial numbers."""
    if all(cell.strip().isdecimal() for cell in cells):
        return all(int(a) < int(b) for a, b in pairwise(cells))
    return len(set(cells)) == len(cells) and not any(map(looks_numeric, cells))


def _assemble(
    name: str, cells: Cells, task: Task, target: str | int | None, drop: list[str], transposed: bool
) -> Dataset:
    dropped = {cells.find("drop", column) for column in drop}
    kept = [column for column in cells.columns if column not in dropped]
    if not kept or not len(cells.columns[kept[0]]):
        raise ValueError("there are no rows or no columns of data")
    target = (cells.target or kept[-1]) if target is None else cells.find("target", target)
    if target in dropped:
        raise ValueError(f"the target {target!r} is also in drop")
    kept.remove(target)
    if transposed and kept and _names_samples(cells.columns[kept[0]]):
        del kept[0]
    for column in kept:
        if column in cells.unnamed:
            raise ValueError(
                f"column {column} has no name, so may be row numbers; name it, or leave it out "
                f"with {option('drop', column)}"
            )
        if f"{target} (2)" == column or f"{column} (2)" == target:
            raise ValueError(f"two columns have the target's name; see {option('drop', column)}")
    y = cells.targets(target, task)
    return Dataset(name, features(cells, kept, len(y)), y, task, target=target)
