"""Reads CSV and its relatives: finds the separator and the header, and checks the shape."""

import csv
import io
import re
from collections import Counter
from itertools import islice

import numpy as np

from evoens._checks import check_memory
from evoens._types import Array
from evoens.datasets.cells import Cells, Spelling, distinct, looks_numeric, option, some

SEPARATORS = "\t;|,"  # the comma last, as it is also a decimal mark
SAMPLE = 200  # rows that decide the separator and the header


def read_delimited(
    text: str,
    spelling: Spelling,
    separator: str | None,
    header: bool | None,
    skip_rows: int,
    transpose: bool,
) -> Cells:
    if separator is None:
        separator = _separator(text)
        if separator == ";" and spelling.decimal == ".":
            _check_points(text)
    check_memory("this table", 70 * text.count(separator))  # a string for each cell
    grid, lines = _grid(text, separator, skip_rows)
    if transpose:
        grid = grid.T
    if header is None:
        header = _has_header(grid, spelling)
    titles = [cell.strip() for cell in grid[0]] if header else [""] * grid.shape[1]
    body = grid[int(header) :]
    names = distinct(title or str(number) for number, title in enumerate(titles, 1))
    cells = Cells({}, places=None if transpose else lines[int(header) :], spelling=spelling)
    for title, name, column in zip(titles, names, body.T, strict=True):
        if title or any(map(str.strip, column)):  # spreadsheets pad with empty columns
            cells.columns[name] = column
            if header and not title:
                cells.unnamed.add(name)
    return cells


def _separator(text: str) -> str:
    """The one that splits most of the first rows into the same number of fields."""
    lines = list(islice(filter(str.strip, io.StringIO(text)), SAMPLE))

    def agreement(separator: str) -> int:
        try:
            widths = [len(row) for row in csv.reader(lines, delimiter=separator)]
        except csv.Error:
            return 0
        return max(Counter(width for width in widths if width > 1).values(), default=0)

    best = max(SEPARATORS, key=agreement)
    return best if 3 * agreement(best) >= len(lines) or not agreement(" ") else " "


def _check_points(text: str) -> None:
    """Where semicolons separate fields, a point often separates thousands."""
    pointed = re.findall(r'(?<![^;\n"])-?\d*\.\d+(?![^;\n"])', text)
    if pointed and all(re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", cell) for cell in pointed):
        raise ValueError(
            f"the point in {pointed[0]!r} may separate thousands; if so remove such points, "
            f"and if not confirm the layout with {option('separator', ';')}"
        )


def _grid(text: str, separator: str, skipped: int) -> tuple[Array, Array]:
    """The rows that are not blank, as a rectangle of strings, and the line each starts on."""
    source = io.StringIO(text)
    reader = csv.reader(
        (line.strip() + "\n" for line in source) if separator == " " else source,
        delimiter=separator,
        skipinitialspace=True,
        strict=True,
    )
    rows, lines, line = [], [], skipped + 1
    try:
        for row in reader:
            if any(map(str.strip, row)):
                rows.append(row)
                lines.append(line)
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line}: {error}; check its quotation marks") from None
    if len(rows) < 2:
        raise ValueError("the file has no rows of data")
    if all(len(row) == len(rows[0]) + 1 and not row[-1] for row in rows[1:]):
        rows[0].append("")  # every row but the header ends with a separator
    _check_shape(rows, lines, separator)
    return np.array(rows, dtype=object), np.array(lines)


def _check_shape(rows: list[list[str]], lines: list[int], separator: str) -> None:
    width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
    if width == 1:
        raise ValueError(f"found only one column; name the separator with {option('separator')}")

    def is_title(row: list[str]) -> bool:
        filled = sum(bool(cell.strip()) for cell in row)
        return (filled == 1 and width > 2) or 2 * len(row) <= width

    start = next(i for i, row in enumerate(rows) if not is_title(row) or i == len(rows) - 1)
    if start:
        raise ValueError(
            f"line {lines[0]} ({some(rows[0][:1])}) looks like a title above the table; "
            f"pass {option('skip_rows', lines[start] - 1)}"
        )
    for row, line in zip(rows, lines, strict=True):
        if len(row) != width:
            mend = (
                f"give every column a name, or if it is a title pass {option('skip_rows', line)}"
                if row is rows[0]
                else f"correct or remove it, or name another {option('separator')}"
            )
            raise ValueError(
                f"line {line} has {len(row)} fields separated by {separator!r}, where most "
                f"lines have {width}; {mend}"
            )


def _has_header(grid: Array, spelling: Spelling) -> bool:
    """True or False where every column that has a view agrees."""
    first = [cell.strip() for cell in grid[0]]
    votes = set()
    for top, column in zip(first, grid[1:].T, strict=True):
        below = [cell for cell in map(str.strip, column[:SAMPLE]) if not spelling.is_missing(cell)]
        if spelling.is_missing(top) or not below:
            continue
        if 2 * sum(map(looks_numeric, below[:20])) > len(below[:20]):
            votes.add(not looks_numeric(top))
        elif top in map(str.strip, column):
            votes.add(False)
        elif 2 * len(set(below)) <= len(below):  # categories, and the top cell is not one
            votes.add(True)
    counting = len(first) > 2 and any(
        first[:-1] == [str(start + i) for i in range(len(first) - 1)] for start in (0, 1)
    )
    if len(votes) != 1 or counting:
        raise ValueError(
            f"cannot tell whether the first row ({some(first, 4)}) names the columns; pass "
            f"--header or --no-header (header in a study file), or skip a title with "
            f"{option('skip_rows')}"
        )
    return votes.pop()
