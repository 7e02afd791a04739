"""Opens a file, and reads ARFF, KEEL, libsvm and NumPy archives."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import arff
import numpy as np
import pandas as pd

from evoens._checks import check_memory
from evoens._types import Array
from evoens.datasets.cells import Cells, option, some

MAX_BYTES = 500_000_000
FORMATS = ("csv", "tsv", "arff", "keel", "libsvm", "npz")
OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
UNREADABLE = {
    ".soft": "a GEO SOFT file",
    ".json": "a JSON file",
    ".parquet": "a Parquet file",
    ".zip": "a ZIP archive",
    **dict.fromkeys((".xls", ".xlsx", ".ods"), "a spreadsheet"),
    **dict.fromkeys((".pkl", ".pickle", ".joblib"), "a pickle"),
}
_VALUE = r"""\s*+(?>'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[^\s,}]*+)\s*+"""
NOMINAL = re.compile(rf"\{{{_VALUE}(?:,{_VALUE})*+\}}\s*")
DAMAGED = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def uncompressed(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in OPENERS else path


def read_text(path: Path, encoding: str, skip_rows: int) -> str:
    if kind := UNREADABLE.get(uncompressed(path).suffix.lower()):
        raise ValueError(f"{kind} cannot be read; save its table, with the labels, as CSV")
    try:
        _check_size(path.stat().st_size)
        with OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
            content = file.read(MAX_BYTES + 1)
        _check_size(len(content))
        text = io.TextIOWrapper(io.BytesIO(content), encoding).read()
    except DAMAGED as error:
        raise ValueError(f"cannot read the file: {error}") from None
    except (UnicodeError, LookupError):
        text = "\0"
    if "\0" in text:
        raise ValueError(
            f"the file is not text in the encoding {encoding!r}; save it as UTF-8, or name its "
            f"encoding, as in {option('encoding', 'cp1252')}"
        )
    return text.split("\n", skip_rows)[-1]


def _check_size(n_bytes: int) -> None:
    if n_bytes > MAX_BYTES:
        raise ValueError(f"the file is over the limit of {MAX_BYTES / 1e6:g} MB, uncompressed")


def format_of(path: Path, text: str) -> str:
    """By the extension, else by the first line that is no comment."""
    if (suffix := uncompressed(path).suffix.lower()[1:]) in FORMATS:
        return suffix
    first = re.search(r"^[ \t]*([^%#\s].*)", text, re.MULTILINE)
    line = first[1].partition("#")[0].strip() if first else ""
    if line.lower().startswith("@relation"):
        return "arff"
    return "libsvm" if re.fullmatch(r"\S+(\s+(qid|\d+):[^\s:]+)+", line) else "csv"


def read_arff(text: str) -> Cells:
    """ARFF, and KEEL, which adds ranges and lists of inputs and outputs to it."""
    flags = re.IGNORECASE | re.MULTILINE
    roles = {
        role.lower(): [name.strip(" \t'\"") for name in names.split(",")]
        for role, names in re.findall(r"^[ \t]*@(input|output)s?[ \t]+(.*)", text, flags)
    }
    for pattern, replacement in (
        (r"^[ \t]*(@\w+)[ \t]+", r"\1 "),
        (r"^@relation .*", "@relation data"),
        (r"^(@attribute .*?[\w}\]])[ \t]+%[^'\"}\n]*$", r"\1"),  # a comment
        # The parser knows no ranges, and would round down a fraction in an integer column.
        (r"^(@attribute .*\S)[ \t]+(integer|real|numeric)[ \t]*(\[.*\])?[ \t]*$", r"\1 real"),
        (r"^(@attribute [^\s{'\"]+)\{", r"\1 {"),
        (r"<null>", "?"),
    ):
        text = re.sub(pattern, replacement, text, flags=flags)
    for name, values in re.findall(r"^@attribute ('.*?'|\".*?\"|\S+)[ \t]+(\{.*)", text, flags):
        if not NOMINAL.fullmatch(values):  # the parser would take hours to find that out
            raise ValueError(f"not valid ARFF or KEEL: check the quotes in the values of {name}")
    try:
        content = arff.load(io.StringIO(text))
    except arff.ArffException as error:
        # Its messages are %-templates that quote the file, so a % in the file breaks str().
        reason = error.message.replace("%d", str(error.line))[:200]
        raise ValueError(f"not valid ARFF or KEEL: {reason}") from None
    except ValueError as error:
        raise ValueError(f"not valid ARFF or KEEL: {error}") from None
    kinds = {
        name: "category" if isinstance(kind, list) else float if kind == "REAL" else object
        for name, kind in content["attributes"]
    }
    cells = Cells.from_frame(pd.DataFrame(content["data"], columns=list(kinds)).astype(kinds))
    if len(outputs := roles.get("output", [])) == 1:
        cells.target = cells.find("@outputs", outputs[0])
    if outputs and "input" in roles:
        used = {cells.find("@inputs", name) for name in roles["input"] + outputs}
        cells.columns = {name: column for name, column in cells.columns.items() if name in used}
    if len(outputs) > 1:
        raise ValueError(f"the file has several outputs ({some(outputs)}); list only one")
    return cells


def read_libsvm(text: str) -> Cells:
    from sklearn.datasets import load_svmlight_file  # slow to import, and seldom needed

    try:
        X, y = load_svmlight_file(io.BytesIO(text.encode()))
    except (ValueError, OverflowError) as error:
        raise ValueError(f"not valid libsvm: {error}") from None
    check_memory("this sparse file as a full table", (24 * X.shape[0] + 1000) * X.shape[1])
    columns = {str(number): column for number, column in enumerate(X.T.toarray(), 1)}
    return Cells({**columns, "class": y})


def read_npz(path: Path) -> tuple[Array, Array]:
    """Members' predictions, with classes in sorted order, and the targets."""
    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(sum(entry.file_size for entry in archive.infolist()))
        with np.load(path, allow_pickle=False) as arrays:
            if not {"predictions", "y"} <= set(arrays):
                raise ValueError(f"needs the arrays 'predictions' and 'y', but has {some(arrays)}")
            predictions, y, classes = arrays["predictions"], arrays["y"], arrays.get("classes")
    except (*DAMAGED, MemoryError) as error:
        raise ValueError(f"cannot read the file: {error}") from None
    except ValueError as error:
        if "allow_pickle" in str(error):
            raise ValueError("holds Python objects; save text labels as y.astype(str)") from None
        raise
    if classes is None:
        return predictions, y
    if predictions.shape[2:] != classes.shape or not np.array_equal(np.sort(classes), np.unique(y)):
        raise ValueError("'classes' must list the labels of 'y', one for each predicted column")
    return predictions[..., np.argsort(classes)], y
