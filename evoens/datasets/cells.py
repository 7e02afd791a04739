"""Turns a table's cells into numbers, categories and labels, and refuses what is doubtful."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self
from unicodedata import normalize

import numpy as np
import pandas as pd

from evoens._types import Array, Table, Task

MAX_CATEGORIES = 1_000
MAX_CLASSES = 1_000
LARGEST = float(np.finfo(np.float32).max)  # trees compare in single precision

MISSING = frozenset({"", "?", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "<null>", "\\n"})
# Real labels in some files and marks for a missing one in others.
DOUBTFUL_LABELS = frozenset({"-", "--", ".", "\u2013", "\u2014", "None", "missing", "unknown"})
# What a person would call a number: 1,5 or 1 200 or $3 or (4) or 12% or 7 kg.
NUMBER_LIKE = re.compile(
    r"[-+\u2212('$€£\s]*[.,]?\d[\d.,'\u2019\s]*(e[-+]?\d+|[-%$€£)]|\s\w{1,3})?"
)


def option(name: str, value: object = None) -> str:
    """An option as the command line spells it, and as a study file does."""
    shown = "" if value is None else f" {value!r}"
    return f"--{name.replace('_', '-')}{shown} ({name} in a study file)"


def some(values: Iterable[object], most: int = 10) -> str:
    shown = [repr(str(value)[:40]) for value in values]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


@dataclass(frozen=True)
class Spelling:
    """How a file writes numbers and missing values."""

    decimal: str = "."
    missing: frozenset[str] = frozenset()

    def is_missing(self, cell: str) -> bool:
        return cell.lower() in MISSING or cell in self.missing

    def number(self, cell: str) -> float | None:
        other_mark = "," if self.decimal == "." else "."
        if "_" in cell or other_mark in cell:  # Python would read 1_2 as 12
            return None
        try:
            return float(cell.replace(",", "."))
        except ValueError:
            return None


def looks_numeric(cell: str) -> bool:
    return bool(NUMBER_LIKE.fullmatch(cell.lower())) or Spelling().number(cell) is not None


@dataclass
class Cells:
    """A table as read: each column holds floats, or strings yet to be interpreted."""

    columns: dict[str, Array]
    places: Array | None = None  # each row's line in its file
    declared: set[str] = field(default_factory=set)  # columns known to hold categories
    unnamed: set[str] = field(default_factory=set)  # columns that a header left blank
    target: str | None = None
    spelling: Spelling = field(default_factory=Spelling)

    @classmethod
    def from_frame(cls, frame: Table, target: str | None = None) -> Self:
        cells = cls({}, target=target)
        for name, (_, column) in zip(distinct(map(str, frame.columns)), frame.items(), strict=True):
            if column.dtype.kind in "biuf":
                cells.columns[name] = column.to_numpy(dtype=float, na_value=np.nan)
                continue
            text = column.astype(object).map(str).where(column.notna(), "")
            cells.columns[name] = text.to_numpy(dtype=object)
            if column.dtype == "category":
                cells.declared.add(name)
        return cells

    def find(self, argument: str, name: str | int) -> str:
        """The column of that name, whatever its case."""
        name = str(name).strip()
        matches = [column for column in self.columns if column.casefold() == name.casefold()]
        if name in matches or len(matches) == 1:
            return name if name in matches else matches[0]
        raise ValueError(f"{argument}: no column {name!r}; the columns are {some(self.columns)}")

    def feature(self, name: str) -> Array:
        values = self._interpret(name)
        if values.dtype == object and (count := pd.Series(values).nunique()) > MAX_CATEGORIES:
            raise ValueError(
                f"column {name!r} has {count:,} different texts, and the limit is "
                f"{MAX_CATEGORIES:,} categories; leave it out with {option('drop', name)}"
            )
        return values

    def targets(self, name: str, task: Task) -> Array:
        if task == "regression":
            self.declared.discard(name)
        y = self._interpret(name)
        if (absent := pd.isna(y)).any():
            raise ValueError(
                f"{self._where(name, absent)}: the target is missing ({absent.sum()} of {len(y)} "
                f"rows); remove or label such rows, or name another column with {option('target')}"
            )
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

    def _check_labels(self, name: str, y: Array) -> None:
        labels = set(y)
        keep = f"if these are classes, pass {option('categorical', name)}"
        crowded = len(labels) > min(MAX_CLASSES, max(20, len(y) / 2))
        if y.dtype != object and (crowded or (y % 1).any() or np.abs(y).max() > 2**53):
            raise ValueError(
                f"the target {name!r} is continuous ({len(labels):,} different numbers); pass "
                f"{option('task', 'regression')}, or name another column with {option('target')}"
            )
        if y.dtype == object and "+" not in labels and (doubtful := labels & DOUBTFUL_LABELS):
            label = min(doubtful)
            raise ValueError(
                f"{self._where(name, y == label)}: {label!r} looks like a missing label; "
                f"remove or label such rows, or {keep}"
            )

    def _interpret(self, name: str) -> Array:
        """Floats, or an object array of strings; NaN where a value is missing."""
        values = self.columns[name]
        if values.dtype != object and name in self.declared:
            values = np.array([f"{value:.15g}" for value in values], dtype=object)
        if values.dtype == object:
            values = self._parse(name, values)
        if values.dtype == object:
            return values
        if marks := [self.spelling.number(mark) for mark in self.spelling.missing]:
            values = np.where(np.isin(values, np.array(marks, dtype=float)), np.nan, values)
        if (huge := np.abs(values) > LARGEST).any():
            raise ValueError(
                f"{self._where(name, huge)}: {values[huge][0]} is infinite or beyond {LARGEST:.1e};"
                f" correct it, or pass {option('missing', str(values[huge][0]))}"
            )
        return values

    def _parse(self, name: str, cells: Array) -> Array:
        if name not in self.declared and self.spelling == Spelling() and "_" not in "".join(cells):
            with suppress(ValueError):  # most columns are plain numbers, and this is far quicker
                return np.where(cells == "", "nan", cells).astype(float)
        codes, spellings = pd.factorize(cells)
        texts = np.array([normalize("NFC", cell.strip()) for cell in spellings], dtype=object)
        present = np.array([not self.spelling.is_missing(text) for text in texts])
        if name not in self.declared:
            numbers = [self.spelling.number(text) for text in texts]
            stray = present & [number is None for number in numbers]
            if not stray.any():
                return np.array(numbers, dtype=float).take(np.asarray(codes, dtype=int))
            numeric = present & [looks_numeric(text) for text in texts]
            if 2 * numeric[codes].sum() >= present[codes].sum():
                raise self._stray_error(name, stray[codes], texts[stray][0])
            self._check_spellings(name, texts[present], texts[codes])
        categories: Array = np.where(present, texts, np.nan)[codes]
        return categories

    def _stray_error(self, name: str, rows: Array, cell: str) -> ValueError:
        other_mark = "," if self.spelling.decimal == "." else "."
        if Spelling(other_mark).number(cell) is not None:
            mend = (
                f"if {other_mark!r} is the decimal mark, pass {option('decimal', other_mark)}, "
                "and if it separates thousands, remove it"
            )
        elif looks_numeric(cell):
            mend = "write numbers without units, signs of currency or thousands separators"
        else:
            mend = f"correct it, or if it means no value pass {option('missing', cell[:40])}"
        return ValueError(
            f"{self._where(name, rows)}: {cell[:40]!r} is not a plain number, in a column of "
            f"numbers; {mend}; for a column of categories pass {option('categorical', name)}"
        )

    def _check_spellings(self, name: str, texts: Array, column: Array) -> None:
        seen: dict[str, str] = {}
        for text in texts[:MAX_CATEGORIES]:
            key = "".join(normalize("NFKC", text).casefold().split()).removesuffix(".")
            if (first := seen.setdefault(key, text)) != text:
                raise ValueError(
                    f"{self._where(name, column == text)}: {text!r} and {first!r} differ only by "
                    f"case, spaces or a full stop; spell them alike, or keep them apart with "
                    f"{option('categorical', name)}"
                )

    def _where(self, name: str, rows: Array) -> str:
        row = int(rows.argmax())
        place = f"row {row + 1}" if self.places is None else f"line {self.places[row]}"
        return f"{place}, column {name!r}"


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
