"""Reads ARFF, and KEEL, which adds ranges and lists of inputs and outputs to it."""

import re
from collections.abc import Iterator
from itertools import takewhile

import numpy as np
import pandas as pd

from evoens._checks import check_memory
from evoens.datasets.cells import Cells, find
from evoens.datasets.dialect import Dialect, some

TOKEN = re.compile(
    r"""'(?:[^'\\]|\\.)*+' | "(?:[^"\\]|\\.)*+"  # quoted
    | %.* | [{}]                                 # a comment; a brace
    | (?:[^\s,{}%] | %(?=[,}]|$))+               # a word, which may end in a percent sign
    | (?<![^,])(?=\s*,) | (?<=,)$                # nothing, beside a comma""",
    re.VERBOSE,
)
NUMERIC_TYPES = ("numeric", "real", "integer")
# Java's date patterns, as strptime spells them.
DATE_FIELDS = {"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "M": "%m", "d": "%d"}
DATE_FIELDS |= {"H": "%H", "h": "%I", "m": "%M", "s": "%S", "S": "%f", "a": "%p", "E": "%a"}
DATE_FIELDS |= {"EEEE": "%A", "D": "%j", "Z": "%z", "X": "%z", "z": "%Z"}


def read_arff(content: bytes, dialect: Dialect) -> Cells:
    text = dialect.decode(content)
    lines = _tokenize(text)
    types: dict[str, list[str]] = {}
    roles: dict[str, list[str]] = {"@input": [], "@output": []}
    for line, (keyword, *words) in lines:
        words = [_unquote(word) for word in words if word]
        if (keyword := keyword.lower().removesuffix("s")) == "@data":
            break
        if keyword in roles:
            roles[keyword] = words
        elif keyword == "@attribute" and len(words) > 1 and words[0] not in types:
            types[words[0]] = words[1:]
        elif keyword != "@relation":
            raise ValueError(f"not valid ARFF or KEEL: line {line} is no new attribute, nor @data")
    # What a sparse row leaves out is 0, or an attribute's first value.
    zeros = [repr(words[1]) if words[0] == "{" and words[1:] else "0" for words in types.values()]
    check_memory("this table", 70 * text.count("\n") * len(zeros))
    rows = {line: _values(line, tokens, zeros) for line, tokens in lines}
    grid = np.array(list(rows.values()), dtype=object).reshape(len(rows), len(types))
    cells = Cells(dict(zip(types, grid.T, strict=True)), np.array(list(rows)), has_nulls=True)
    cells.is_sparse = bool(re.search(r"(?m)^[ \t]*\{\s*\d+\s", text))
    for name, words in types.items():
        _apply_type(cells, name, words)
    inputs, outputs = ([find(role, name, types) for name in roles[role]] for role in roles)
    if len(outputs) > 1:
        raise ValueError(f"the file has several outputs ({some(outputs)}); list only one")
    cells.target = outputs[0] if outputs else None
    if inputs and outputs:
        cells.columns = {name: cells.columns[name] for name in types if name in inputs + outputs}
    return cells


def _tokenize(text: str) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(text.split("\n"), 1):
        if tokens := list(takewhile(lambda token: token[:1] != "%", TOKEN.findall(line.strip()))):
            yield number, tokens


def _unquote(token: str) -> str:
    if len(token) < 2 or token[0] not in "'\"" or token[-1] != token[0]:
        return "" if token in ("?", "<null>") else token
    escapes = {"n": "\n", "r": "\r", "t": "\t"}
    return re.sub(r"\\(.)", lambda match: escapes.get(match[1], match[1]), token[1:-1])


def _values(line: int, tokens: list[str], zeros: list[str]) -> list[str]:
    if len(tokens) > 3 and tokens[-3] == "{":  # the row's weight, which a data set does not hold
        tokens = tokens[:-3]
    if tokens[0] == "{" and tokens[-1] == "}":
        given = dict(zip(tokens[1:-1:2], tokens[2::2], strict=True))
        tokens = [given.pop(str(i), zero) for i, zero in enumerate(zeros)] + list(given)
    if len(tokens) < len(zeros) or any(tokens[len(zeros) :]):
        problem = f"line {line} has {len(tokens)} values for {len(zeros)} attributes"
        raise ValueError(f"not valid ARFF or KEEL: {problem}")
    return [_unquote(token) for token in tokens[: len(zeros)]]


def _apply_type(cells: Cells, name: str, words: list[str]) -> None:
    column, kind = cells.columns[name], words[0].lower().partition("[")[0]
    if kind == "{" and "}" in words:
        cells.declared.add(name)
        is_valid = pd.Series(column).isin(words[1:-1]).to_numpy()
    elif kind in NUMERIC_TYPES:
        is_valid = pd.notna(pd.to_numeric(column, errors="coerce")) | (column == "NaN")
    elif kind == "date":
        pattern = re.sub(r"'(.*?)'|([a-zA-Z])\2*", _date_field, " ".join(words[1:])) or "ISO8601"
        dates = pd.to_datetime(column, format=pattern, errors="coerce", utc=True)
        is_valid = dates.notna()
        cells.columns[name] = np.where(is_valid, dates.astype(str), "").astype(object)
    elif kind == "string":
        return
    else:
        raise ValueError(f"cannot read the type or the values of {name}: {some(words, 3)}")
    if (invalid := ~is_valid & (column != "")).any():
        problem = f"{column[invalid][0]!r:.40} does not fit the attribute's declaration"
        cells.refuse(name, invalid, f"not valid ARFF or KEEL: {problem}")


def _date_field(match: re.Match[str]) -> str:
    """A run of one letter as its strptime field, and quoted text as itself."""
    return match[1] or DATE_FIELDS.get(match[0]) or DATE_FIELDS.get(match[2], match[0])
