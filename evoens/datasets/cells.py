"""Turns a table's cells into numbers, categories and labels, and refuses what is doubtful."""

import re
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NoReturn, Self
from unicodedata import normalize

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from evoens._checks import check_memory
from evoens._options import advice, option
from evoens._types import Array, Table, Task
from evoens.datasets.dialect import Dialect, looks_like_date, looks_numeric, seconds, some

MAX_CATEGORIES = 1_000
MAX_CLASSES = 1_000
_FEWEST_ROWS_SUMMED = 5  # a sum of fewer may equal the next row by chance
LARGEST = float(np.finfo(np.float32).max)  # trees compare in single precision

# Real labels in some files and marks for a missing one in others.
DOUBTFUL_LABELS = {"?", "-", "--", ".", "\u2013", "\u2014", "None", "missing", "unknown"}
IDENTIFIER = re.compile(r"^\s*(0\d+|\d{16,})\s*$", re.MULTILINE)  # as a number it would lose digits


@dataclass
class Cells:
    """A table as read: each column holds numbers, or strings yet to be interpreted."""

    columns: dict[str, Array]
    lines: Array | None = None  # each row's line in its file
    declared: set[str] = field(default_factory=set)  # columns known to hold categories
    unnamed: list[str] = field(default_factory=list)  # columns that a header left blank
    row_names: list[str] = field(default_factory=list)  # columns that only name the rows
    target: str | None = None
    predictions: Array | None = None  # made elsewhere; the columns are then no features
    confidence: Array | None = None  # in each of those, which are then labels
    member_names: list[str] | None = None  # of the models behind the predictions
    costs: Array | None = None  # of those models
    matrix: Table = None  # a libsvm file's features, each in the column that its index says
    is_sparse: bool = False  # the file leaves out its zeros
    dialect: Dialect = field(default_factory=Dialect)
    has_nulls: bool = False  # the format marks missing values itself, so the text NA is text
    notes: list[str] = field(default_factory=list)  # what the reader passed over

    @classmethod
    def from_frame(cls, frame: Table, has_nulls: bool = False) -> Self:
        cells = cls({}, has_nulls=has_nulls)
        for name, (_, column) in zip(distinct(map(str, frame.columns)), frame.items(), strict=True):
            if column.dtype.kind == "m":
                column = column.dt.total_seconds()
            if column.dtype.kind in "biuf":
                cells.columns[name] = column.to_numpy(float if column.hasnans else None)
                continue
            text = column.astype(object).map(str).where(column.notna(), "")
            cells.columns[name] = text.to_numpy(dtype=object)
            if column.dtype == "category":
                cells.declared.add(name)
        return cells

    @classmethod
    def from_column(cls, name: str, values: ArrayLike) -> Self:
        if np.ndim(values) != 1:
            raise ValueError(f"{name} must have one dimension, got shape {np.shape(values)}")
        cells = cls.from_frame(pd.Series(values).to_frame(name))
        if cells.columns[name].dtype == object:
            cells.declared.add(name)  # the caller chose text
        return cells

    @property
    def n_rows(self) -> int:
        if not self.columns and self.predictions is not None:
            return int(self.predictions.shape[1])
        return len(next(iter(self.columns.values()), ()))

    def dense(self, first_index: int | None = None) -> Self:
        """The same cells, with any matrix as the columns 1, 2, 3...; index 0 only if in use."""
        if self.matrix is None:
            return self
        X = self.matrix if first_index == 0 or 0 in self.matrix.indices else self.matrix[:, 1:]
        check_memory("this sparse file as a full table", (24 * X.shape[0] + 1000) * X.shape[1])
        features = {str(number): column for number, column in enumerate(X.T.toarray(), 1)}
        return replace(self, columns=features | self.columns, matrix=None)

    def check_named(self, names: Iterable[str]) -> None:
        """Values under a blank title most often mean that a row's fields have shifted."""
        if unnamed := [name for name in names if name in self.unnamed]:
            raise ValueError(
                f"column {unnamed[0]} has no name; if decimal commas split the numbers, quote "
                f"those, and otherwise name it{advice(', or pass', 'drop', unnamed[0])}"
            )

    def check_no_labels(self) -> None:
        """Refuse predicted labels, but for 0 and 1, which serve as probabilities."""
        if self.confidence is not None and not np.isin(np.asarray(self.predictions), (0, 1)).all():
            raise ValueError(
                "its predictions are labels with a confidence, which only a cascade can combine; "
                "see `evoens cascade`"
            )

    def check_no_totals(self) -> None:
        """Refuse a last row in which every number is the sum of those above it."""
        summed = None
        for name in self.columns if self.n_rows > _FEWEST_ROWS_SUMMED else ():
            values = self.as_read(name)
            if values.dtype.kind in "iuf" and np.isfinite(values[-1]):
                if not np.isclose(values[-1], np.nansum(values[:-1]), rtol=1e-3, atol=0):
                    return
                summed = name if values[-1] not in values[:-1] else summed
        if summed is not None:
            is_last = np.arange(self.n_rows) == self.n_rows - 1
            self.refuse(summed, is_last, "this row holds the totals of those above it; remove it")

    def as_read(self, name: str) -> Array:
        """Numbers if every value is a plain number, and otherwise the text; never an error."""
        cells = self.columns[name]
        if cells.dtype != object and name not in self.declared and not self.dialect.marks:
            return cells
        written = "\n".join(cells.astype(str))
        if name not in self.declared and not IDENTIFIER.search(written):
            numbers, is_stray = self._numbers(name)
            if not is_stray.any():
                is_whole = not re.search(r"[^-+\d\s]", written) and np.isfinite(numbers).all()
                return numbers.astype(np.int64) if is_whole else numbers
        return self._texts(name)

    def feature(self, name: str) -> Array:
        values = self.interpret(name)
        if values.dtype == object and (count := pd.Series(values).nunique()) > MAX_CATEGORIES:
            raise ValueError(
                f"column {name!r} has {count:,} different texts, and the limit is "
                f"{MAX_CATEGORIES:,} categories; leave it out{advice(' with', 'drop', name)}"
            )
        return values

    def targets(self, name: str, task: Task) -> Array:
        if task == "regression":
            self.declared.discard(name)
        y = self.check_complete(name, self.interpret(name, dates=task == "regression"), "target")
        if task == "regression":
            if y.dtype == object:
                raise ValueError(f"regression needs numbers, but {name!r} holds {some(y[:3])}")
            return y
        if name not in self.declared:
            self._check_labels(name, y)
        if y.dtype != object:
            return y.astype(np.int64)
        whole = all(re.fullmatch(r"0|-?[1-9]\d{0,15}", label) for label in set(y))
        return y.astype(np.int64 if whole else str)

    def groups(self, name: str) -> Array:
        return self.check_complete(name, self.as_read(name), "groups")

    def times(self, name: str) -> Array:
        self.declared.discard(name)
        times = self.check_complete(name, self.interpret(name), "time")
        if times.dtype == object:
            raise ValueError(
                f"{option('time')} needs numbers or ISO dates; {name!r} holds {some(times[:3])}"
            )
        return times

    def interpret(self, name: str, dates: bool = True) -> Array:
        """Floats, or an object array of strings; NaN where a value is missing."""
        if name in self.declared:
            return self._texts(name)
        numbers, is_stray = self._numbers(name)
        if is_stray.any():
            texts = self._texts(name)
            if dates and _mostly(looks_like_date, texts):
                return self._dates(name, texts)
            if _mostly(looks_numeric, texts):
                self._refuse_stray(name, is_stray, texts[is_stray][0])
            self._check_spellings(name, texts)
            return texts
        if (huge := np.abs(numbers) > LARGEST).any():
            value = numbers[huge][0]
            problem = f"{value} is infinite or beyond {LARGEST:.1e}; correct it"
            self.refuse(name, huge, problem + advice(", or pass", "missing", str(value)))
        return numbers

    def check_complete(self, name: str, values: Array, role: str) -> Array:
        if (absent := pd.isna(values)).any():
            problem = f"the {role.removesuffix('s')} is missing ({absent.sum():,} in all)"
            self.refuse(
                name, absent, f"{problem}; remove or fill such rows{advice(', or see', role, None)}"
            )
        return values

    def refuse(self, name: str, rows: Array, problem: str) -> NoReturn:
        """Raise an error about the first of these rows."""
        row = int(rows.argmax())
        place = f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"
        raise ValueError(f"{place}, column {name!r}: {problem}")

    def _numbers(self, name: str) -> tuple[Array, Array]:
        """The column as floats, and where it holds something that is neither number nor missing."""
        cells, dialect = self.columns[name], self.dialect
        if cells.dtype == object and dialect.decimal != "," and "_" not in "".join(cells):
            with suppress(ValueError):  # most columns are plain numbers, and this is far quicker
                cells = np.where(cells == "", "nan", cells).astype(float)
        is_stray = np.zeros(len(cells), dtype=bool)
        if cells.dtype == object:
            cells = _each(lambda c: np.nan if dialect.is_missing(c) else dialect.number(c), cells)
            is_stray = np.array([number is None for number in cells], dtype=bool)
        numbers = cells.astype(float)
        for mark in dialect.marks:
            numbers[numbers == dialect.number(mark)] = np.nan
        return numbers, is_stray

    def _texts(self, name: str) -> Array:
        cells = self.columns[name]
        if cells.dtype != object:
            cells = np.array(["" if pd.isna(n) else f"{n:.15g}" for n in cells.tolist()], object)
        marks = {"", *self.dialect.marks}
        is_missing = marks.__contains__ if self.has_nulls else self.dialect.is_missing
        return _each(lambda cell: np.nan if is_missing(cell) else normalize("NFC", cell), cells)

    def _dates(self, name: str, texts: Array) -> Array:
        mend = "write dates as 2024-12-31" + advice(", or for categories pass", "categorical", name)
        readings = [seconds(texts, day_first) for day_first in (True, False)]
        best, other = sorted(readings, key=lambda values: np.isnan(values).sum())
        if (invalid := pd.notna(texts) & np.isnan(best)).any():
            problem = f"{texts[invalid][0]!r:.40} is not a date, or its day and month are in doubt"
            self.refuse(name, invalid, f"{problem}; {mend}")
        if (np.isnan(best) == np.isnan(other)).all() and (swapped := abs(best - other) > 0).any():
            problem = f"cannot tell day, month and year apart in {texts[swapped][0]!r:.40}"
            self.refuse(name, swapped, f"{problem}; {mend}")
        return best

    def _refuse_stray(self, name: str, rows: Array, cell: str) -> NoReturn:
        other_mark = self.dialect.other_mark
        if Dialect(decimal=other_mark).number(cell) is not None:
            mend = (
                f"if {other_mark!r} is the decimal mark, change it"
                f"{advice(' or pass', 'decimal', other_mark)}, and if it separates "
                "thousands, remove it"
            )
        elif looks_numeric(cell):
            mend = "write numbers without units, signs of currency or thousands separators"
        else:
            mend = "correct it" + advice(", or if it means no value pass", "missing", cell[:40])
        problem = f"{cell[:40]!r} is not a plain number, in a column of numbers; {mend}"
        self.refuse(name, rows, problem + advice("; for categories pass", "categorical", name))

    def _check_labels(self, name: str, y: Array) -> None:
        labels = set(y)
        crowded = len(labels) > min(MAX_CLASSES, max(20, len(y) / 2))
        if y.dtype != object and (crowded or (y % 1).any() or np.abs(y).max() > 2**53):
            raise ValueError(
                f"the target {name!r} is continuous ({len(labels):,} different numbers)"
                + advice("; for a quantity pass", "task", "regression")
                + advice("; another column is named with", "target")
            )
        if "+" not in labels and (doubtful := labels & DOUBTFUL_LABELS):
            label = min(doubtful)
            mend = "remove or label such rows" + advice(
                ", or for a class pass", "categorical", name
            )
            self.refuse(name, y == label, f"{label!r} looks like a missing label; {mend}")

    def _check_spellings(self, name: str, texts: Array) -> None:
        seen: dict[str, str] = {}
        for text in pd.unique(texts[pd.notna(texts)])[:MAX_CATEGORIES]:
            key = "".join(normalize("NFKC", text).casefold().split()).removesuffix(".")
            if (first := seen.setdefault(key, text)) != text:
                problem = f"{text!r} and {first!r} differ only by case, spaces or a full stop"
                mend = "spell them alike" + advice(", or keep them apart with", "categorical", name)
                self.refuse(name, texts == text, f"{problem}; {mend}")


def _each(read: Callable[[str], object], cells: Array) -> Array:
    """Each cell read without the spaces around it, by one call for each spelling."""
    codes, spellings = pd.factorize(cells)
    return np.asarray(np.array([read(cell.strip()) for cell in spellings], dtype=object)[codes])


def _mostly(test: Callable[[str], bool], texts: Array) -> bool:
    """Whether at least half of the texts pass the test."""
    counts = pd.Series(texts).value_counts()
    return bool(2 * sum(count for text, count in counts.items() if test(text)) >= counts.sum() > 0)


def find(argument: str, name: object, columns: Collection[str]) -> str:
    """The column of that name, whatever its case."""
    name = str(name).strip()
    matches = [column for column in columns if column.casefold() == name.casefold()]
    if name in matches or len(matches) == 1:
        return name if name in matches else matches[0]
    raise ValueError(f"{option(argument)}: no column {name!r}; the columns are {some(columns)}")


def frame_of(columns: dict[str, Array], n_rows: int) -> Table:
    # Naming the dtype of text stops pandas 3 from inferring one that pandas 2 lacks.
    typed = {name: pd.Series(v, dtype=object) for name, v in columns.items() if v.dtype == object}
    return pd.DataFrame(columns | typed, index=pd.RangeIndex(n_rows))


def distinct(names: Iterable[str]) -> list[str]:
    """The names, with a number after each repeat: gene, gene (2)."""
    result: dict[str, None] = {}
    counts: dict[str, int] = {}
    for name in names:
        candidate = name
        while candidate in result:
            counts[name] = counts.get(name, 1) + 1
            candidate = f"{name} ({counts[name]})"
        result[candidate] = None
    return list(result)
