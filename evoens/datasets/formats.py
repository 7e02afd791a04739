"""Opens a file, tells its format, and reads those that a library reads whole."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evoens._checks import check_amounts, check_memory, check_name
from evoens._options import option
from evoens._types import Array
from evoens.datasets.cells import Cells
from evoens.datasets.delimited import INDEX_TITLE, find_table, read_delimited
from evoens.datasets.dialect import Dialect, some
from evoens.datasets.weka import read_arff

MAX_BYTES = 500_000_000
OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
UNREADABLE = {
    "soft": "a GEO SOFT file",
    "json": "a JSON file",
    "zip": "a ZIP archive",
    **dict.fromkeys(("xls", "ods"), "a spreadsheet that is not .xlsx"),
    **dict.fromkeys(("pkl", "pickle", "joblib"), "a pickle"),
}


def uncompressed(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in OPENERS else path


@contextmanager
def _refusing(problem: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a damaged file makes the libraries raise errors of any type
        raise ValueError(f"{problem}: {' '.join(str(error).split())[:200]}") from None


def read_file(path: Path, dialect: Dialect) -> Cells:
    opener = OPENERS.get(path.suffix.lower(), open)
    with _refusing("cannot read the file"), opener(path, "rb") as file:
        _check_size(path.stat().st_size)
        content = file.read(MAX_BYTES + 1)
        _check_size(len(content))
    format = dialect.format or _format_of(path, content)
    check_name(option("format"), format, READERS)
    if dialect.transpose and format not in ("csv", "tsv", "xlsx"):
        raise ValueError(
            f"{option('transpose')} applies to delimited text and sheets, not to {format}"
        )
    return READERS[format](content, dialect)


def _check_size(n_bytes: int) -> None:
    if n_bytes > MAX_BYTES:
        raise ValueError(f"it is over the limit of {MAX_BYTES / 1e6:g} MB, uncompressed")


def _open_archive(content: bytes) -> io.BytesIO:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        _check_size(sum(entry.file_size for entry in archive.infolist()))
    return io.BytesIO(content)


def _format_of(path: Path, content: bytes) -> str:
    """By the extension, else by the first line that is no comment."""
    suffix = uncompressed(path).suffix.lower()[1:]
    if suffix in UNREADABLE:
        raise ValueError(f"{UNREADABLE[suffix]} cannot be read; save its table as CSV")
    if suffix in READERS:
        return suffix
    if content.startswith(b"PAR1") and content.endswith(b"PAR1"):
        return "parquet"
    first = re.search(rb"(?m)^[ \t]*+([^%#\s].*)", content.removeprefix(b"\xef\xbb\xbf"))
    line = first[1].partition(b"#")[0].strip() if first else b""
    if line.lower().startswith(b"@relation"):
        return "arff"
    return "libsvm" if re.fullmatch(rb"[^\s,]+(\s+(qid|\d+):[^\s:,;]+)+", line) else "csv"


def read_sheet(content: bytes, dialect: Dialect) -> Cells:
    """The table on the largest of a workbook's sheets that are not hidden."""
    with (
        _refusing("cannot read the file as a spreadsheet"),
        pd.ExcelFile(_open_archive(content), engine="openpyxl") as file,
    ):
        shown = [sheet.title for sheet in file.book.worksheets if sheet.sheet_state == "visible"]
        sheets = pd.read_excel(file, shown, header=None, dtype=str, na_filter=False)
        n_hidden = len(file.book.worksheets) - len(shown)
    if n_hidden and all(sheet.empty for sheet in sheets.values()):
        raise ValueError("only hidden sheets hold anything; unhide the one with the table")
    name = max(sheets, key=lambda name: sheets[name].size)
    rows = sheets[name].fillna("").to_numpy().tolist()[dialect.skip_rows :]
    cells = find_table(dict(enumerate(rows, dialect.skip_rows + 1)), dialect)
    if len(sheets) > 1:
        cells.notes.append(f"read {name!r}, the largest of {len(sheets)} sheets")
    if n_hidden:
        cells.notes.append(f"passed over {n_hidden} hidden sheet{'s' * (n_hidden > 1)}")
    return cells


def read_parquet(content: bytes, dialect: Dialect) -> Cells:
    from pyarrow.parquet import read_metadata  # slow to import, and seldom needed

    with _refusing("cannot read the file as Parquet"):
        shape = read_metadata(io.BytesIO(content))
        check_memory("this table", 24 * shape.num_rows * shape.num_columns)
        frame = pd.read_parquet(io.BytesIO(content))
    if any(frame.index.names) or not frame.index.equals(pd.RangeIndex(len(frame))):
        names = [name or f"Unnamed: {level}" for level, name in enumerate(frame.index.names)]
        frame = frame.reset_index(names=names, allow_duplicates=True)
    cells = Cells.from_frame(frame, has_nulls=True)
    cells.row_names = list(filter(INDEX_TITLE.fullmatch, cells.columns))
    return cells


def read_libsvm(content: bytes, dialect: Dialect) -> Cells:
    from sklearn.datasets import load_svmlight_file  # slow to import, and seldom needed

    text = dialect.decode(content)
    with _refusing("not valid libsvm"):
        X, y = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
    return Cells({"class": y}, matrix=X, is_sparse=True)


def read_npz(content: bytes, dialect: Dialect) -> Cells:
    """Members' predictions, with classes in sorted order, and the arrays of one value a row."""
    with _refusing("cannot read the file as arrays (save Python objects with astype(str))"):
        arrays = dict(np.load(_open_archive(content), allow_pickle=False))
    if np.ndim(arrays.get("predictions", ())) < 2 or np.ndim(arrays.get("y", ())) != 1:
        raise ValueError(
            "needs the arrays 'predictions', with the members along its first axis, and a flat "
            f"'y', but has {some(arrays)}"
        )
    predictions = arrays.pop("predictions")
    if (classes := arrays.pop("classes", None)) is not None:
        labels = np.unique(arrays.get("y", classes))
        if predictions.shape[2:] != classes.shape or sorted(classes) != list(labels):
            raise ValueError("'classes' must list the labels of 'y', one for each predicted column")
        predictions = predictions[..., np.argsort(classes)]
    shape = arrays["y"].shape if "y" in arrays else predictions.shape[1:2]
    names, costs = (_of_members(arrays, key, len(predictions), shape) for key in ("names", "costs"))
    if names is not None and len(set(names)) < len(names):
        raise ValueError(f"'names' must all differ, and are {some(names)}")
    if costs is not None and costs.dtype.kind not in "iuf":
        raise ValueError(f"'costs' must be numbers, and are {some(costs)}")
    has_confidence = (
        predictions.ndim == 2 and np.shape(arrays.get("confidence", ())) == predictions.shape
    )
    columns = {name: values for name, values in arrays.items() if values.shape == shape}
    return replace(
        Cells.from_frame(pd.DataFrame(columns)),
        target="y",
        predictions=predictions,
        confidence=arrays["confidence"] if has_confidence else None,
        member_names=None if names is None else names.astype(str).tolist(),
        costs=None if costs is None else check_amounts("'costs'", costs, len(costs)),
        declared={name for name, values in columns.items() if values.dtype.kind in "US"},
    )


def _of_members(
    arrays: dict[str, Array], key: str, n_members: int, of_rows: tuple[int, ...]
) -> Array | None:
    """Take out the array of this name, unless it has a value for each row instead."""
    if key not in arrays or arrays[key].shape == of_rows != (n_members,):
        return None
    if (shape := arrays[key].shape) != (n_members,):
        raise ValueError(f"{key!r} must have a value for each of {n_members} members, not {shape}")
    return arrays.pop(key)


READERS = {"csv": read_delimited, "tsv": read_delimited, "arff": read_arff, "keel": read_arff}
READERS |= {"xlsx": read_sheet, "parquet": read_parquet, "libsvm": read_libsvm, "npz": read_npz}
