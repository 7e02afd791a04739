"""How a file writes text, numbers, dates and missing values."""

import io
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd

from evoens._checks import check_count, check_name
from evoens._options import advice, option
from evoens._types import Array

MISSING = frozenset({"", "?", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "<null>", "\\n"})
# What a person would call a number: 1,5 or 1 200 or $3 or (4) or 12% or 7 kg.
NUMBER_LIKE = re.compile(
    r"[-+\u2212('$€£\s]*+[.,]?\d[\d.,'\u2019\s]*(e[-+]?\d+'?|[-%$€£)]|\s\w{1,3})?|[-+]?inf(inity)?"
)
TIME = re.compile(r"([01]?\d|2[0-3]):[0-5]\d(:\d\d([.,]\d+)?)?(Z|[-+]\d\d:?\d\d)?")
ISO_DATE = re.compile(r"\d{4}(-(0\d|1[012])|[-/]\d\d?[-/]\d\d?([T ]\d.*)?|\d{4}T\d{4}.*)")
NAMED_MONTH = re.compile(r"(\d\d?[- ][A-Z][a-z]{2,8}[- ]|[A-Z][a-z]{2,8} \d\d?, )\d{4}( \d\d?:.*)?")
LOCAL_DATE = re.compile(r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4}|(?<=/)\d\d)( \d\d?:.*)?$")

OneOrMany: TypeAlias = str | float | Iterable[str | float]


def listed(values: OneOrMany) -> list[str]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        return [str(values)]
    return [str(value) for value in values]


@dataclass
class Dialect:
    """The options of `load_dataset` that say how a file is written; None is yet to be told."""

    transpose: bool = False
    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    skip_rows: int = 0
    missing: OneOrMany = ()
    categorical: OneOrMany = ()
    encoding: str = "utf-8-sig"
    format: str | None = None
    row_names: bool = False

    def __post_init__(self) -> None:
        check_name(option("decimal"), self.decimal or ".", (".", ","))
        check_count(option("skip_rows"), self.skip_rows, least=0)
        given = self.separator
        self.separator = {"\\t": "\t", "tab": "\t", "space": " "}.get(given or "", given)
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise ValueError(
                f"{option('separator')} must be one character, 'tab' or 'space', got {given!r}"
            )
        self.marks = set(listed(self.missing))

    def decode(self, content: bytes) -> str:
        """The text, with the skipped lines left blank so that the others keep their numbers."""
        try:
            text = io.TextIOWrapper(io.BytesIO(content), self.encoding).read()
        except (UnicodeError, LookupError):
            raise ValueError(
                f"the file is not text in the encoding {self.encoding!r}; save it as UTF-8"
                + advice(", or name its encoding, as in", "encoding", "cp1252")
            ) from None
        if "\0" in text:
            line = text.count("\n", 0, text.index("\0")) + 1
            mend = "remove it"
            if "\0" in text[:2]:
                mend = "save the file as UTF-8" + advice(", or pass", "encoding", "utf-16")
            raise ValueError(f"line {line} holds a NUL character (a zero byte); {mend}")
        *skipped, rest = text.split("\n", self.skip_rows)
        return "\n" * len(skipped) + rest

    def is_missing(self, cell: str) -> bool:
        return cell.lower() in MISSING or cell in self.marks

    @property
    def other_mark(self) -> str:
        return "." if self.decimal == "," else ","

    def number(self, cell: str) -> float | None:
        if "_" in cell or self.other_mark in cell:  # Python would read 1_2 as 12
            return None
        unquoted = cell[1:-1] if cell.startswith("'") and cell.endswith("'") else cell
        try:
            return float(unquoted.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
        except ValueError:
            return None


def looks_numeric(cell: str) -> bool:
    return bool(NUMBER_LIKE.fullmatch(cell.lower()))


def looks_like_date(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in (ISO_DATE, TIME, NAMED_MONTH, LOCAL_DATE))


def seconds(texts: Array, day_first: bool) -> Array:
    """Dates as seconds since 1970, and times of day since midnight; NaN for anything else."""
    iso_order = r"\3-\2-\1\4" if day_first else r"\3-\1-\2\4"
    written = pd.Series(texts, dtype=object).dropna()
    written = written[written.map(looks_like_date)].str.replace(LOCAL_DATE, iso_order, regex=True)
    written = written.str.removesuffix(" UTC").str.replace(r"(?<=:\d\d),", ".", regex=True)
    if written.str.fullmatch(TIME).all():
        written = "1970-01-01 " + written
    format = "mixed" if written.str.fullmatch(NAMED_MONTH).all() else "ISO8601"
    moments = pd.to_datetime(written, format=format, utc=True, errors="coerce").dt.tz_localize(None)
    since_1970 = moments.reindex(range(len(texts))).to_numpy() - np.datetime64("1970-01-01")
    return np.asarray(since_1970 / np.timedelta64(1, "s"))


def some(values: Iterable[object], most: int = 10) -> str:
    shown = [repr(str(value)[:40]) for value in values]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")
