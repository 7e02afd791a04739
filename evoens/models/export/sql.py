"""A small model as one SQL expression, for SQLite, DuckDB and PostgreSQL.

A user's text appears only in quoted names and string literals, never in a comment.
"""

from collections import Counter
from contextlib import suppress
from math import isinf
from numbers import Integral, Real
from textwrap import fill
from typing import Any, NamedTuple

import numpy as np

from evoens.models.export.common import left_codes, name_columns
from evoens.models.packed_trees import largest_going_left
from evoens.models.table_model import TableModel
from evoens.models.tree_sum import LEAF

_LONGEST_SUM = 100  # each + is a level, and SQLite and DuckDB allow 1,000
_FREE_NESTING = 4  # of CASE, beyond which a test is negated to nest less; SQLite parses about 15
_WHOLE_IN_FLOAT64 = 2**53  # from here on, neighbouring whole numbers merge

_FORMULAS = {"identity": "{}", "log": "exp({})", "logistic": "1 / (1 + exp(-({})))"}

# SQLite has no GREATEST, and comparing each pair of scores would repeat the trees.
_BEST_LABEL = """(WITH scores(place, label, score) AS (VALUES
  {})
  SELECT label FROM scores ORDER BY score DESC, place LIMIT 1)"""


class _Tree(NamedTuple):
    """The WHEN clauses of one CASE, its ELSE, and how many CASEs deep it is."""

    clauses: list[tuple[str, "_Tree"]]
    otherwise: str
    nesting: int


def to_sql(model: TableModel, name: str) -> bytes:
    """The bytes of the expression, which has no use for a name."""
    columns = _column_names(model)
    scores = _scores(model, columns)
    if model.trees.link == "softmax":
        labels = np.asarray(model.classes).tolist()
        rows = [f"({i}, {_label(labels[i])}, {score})" for i, score in enumerate(scores)]
        body = _BEST_LABEL.format(",\n  ".join(rows))
    else:
        body = _FORMULAS[model.trees.link].format(scores[0])
    guards = "".join(_guard(model, column, text) for column, text in columns.items())
    expression = f"CASE\n{guards}  ELSE {body}\nEND" if guards else body
    return f"{_comment(model)}\n({expression})\n".encode()


def _comment(model: TableModel) -> str:
    gives = {
        "logistic": "the probability of the second class, which is the predicted one where this "
        f"is above {float(model.threshold)!r}",
        "softmax": "the predicted label",
    }.get(model.trees.link, "the predicted value")
    text = f"Made by evoens. This expression gives {gives}. A missing value is NULL or NaN."
    if model.names is None:
        text += " The columns are x0, x1 and so on."
    text += " A result of NULL means that a column is absent, or has empty text for a number."
    return f"/* {fill(text, 94, subsequent_indent='   ')} */"


def _column_names(model: TableModel) -> dict[int, str]:
    """The name of each column that the trees test."""
    names = [str(name) for name in model.names or ()]
    names = names or [f"x{column}" for column in range(model.trees.n_features)]
    tested = sorted(set(model.trees.feature.tolist()) - {LEAF})
    if blank := [column for column in tested if not names[column]]:
        raise ValueError(f"SQL needs a name for the column at position {blank[0]}")
    folded = [name.encode(errors="replace").lower() for name in names]  # only A to Z, as in SQL
    counts = Counter(folded)
    if alike := [column for column in tested if counts[folded[column]] > 1]:
        raise ValueError(
            f"SQLite and DuckDB ignore case, so cannot tell {name_columns(model, alike)} from "
            "another column. Rename it and fit again"
        )
    return {column: names[column] for column in tested}


def _guard(model: TableModel, column: int, name: str) -> str:
    """A clause that gives NULL where SQLite would go on with a wrong cell.

    It reads the name of an absent column as a string, and the empty text of a CSV's gap as 0.
    """
    signs = [] if _could_be_a_cell(name, model.categories.get(column, ())) else [name]
    if not _holds_text(model, column):
        signs.append("")
    listed = ", ".join(_quoted(sign, "'") for sign in signs)
    return f"  WHEN {_cast(name, 'TEXT')} IN ({listed}) THEN NULL\n" if signs else ""


def _could_be_a_cell(text: str, categories: tuple[Any, ...]) -> bool:
    with suppress(ValueError):
        float(text)
        return True
    return text in ("true", "false", *categories)


def _scores(model: TableModel, columns: dict[int, str]) -> list[str]:
    """Each output's bias plus its trees."""
    trees = model.trees
    is_exact = np.isin(np.arange(len(trees.feature)), trees.exact)
    limits = np.where(is_exact, trees.threshold, largest_going_left(trees.threshold))
    text = {column for column in columns if _holds_text(model, column)}
    built: dict[int, _Tree] = {}
    for node in reversed(range(len(trees.feature))):  # children first
        column = int(trees.feature[node])
        if column == LEAF:
            built[node] = _Tree([], _value(trees.value[node]), 0)
            continue
        if node in trees.categories:
            test = _set_test(model, node, columns[column], column in text)
        else:
            test = _limit_test(columns[column], limits[node], trees.missing_left[node])
        left, right = built[trees.left[node]], built[trees.right[node]]
        sides = (right, left) if trees.missing_left[node] else (left, right)
        built[node] = _choice(test, *sides)
    terms = [[_value(bias)] for bias in trees.bias]
    for root, output in zip(trees.roots, trees.outputs, strict=True):
        terms[output].append(_case(built[root], 2))
    return [_sum(each) for each in terms]


def _limit_test(name: str, limit: float, missing_left: bool) -> str:
    """True on the side of a split that a gap does not take."""
    x = _cast(name, "DOUBLE PRECISION")
    # In DuckDB and PostgreSQL, NaN is above every number, and so is its negative.
    return f"-{x} < {_exact(-limit)}" if missing_left else f"{x} <= {_exact(limit)}"


def _set_test(model: TableModel, node: int, name: str, is_text: bool) -> str:
    """The same for a category split."""
    known = model.categories.get(int(model.trees.feature[node]))
    values: list[Any] = [known[code] if known else code for code in left_codes(model, node)]
    if is_text:
        x = _cast(name, "TEXT")  # which an ENUM needs for a text that it does not list
        listed, present = [_quoted(value, "'") for value in values], f"{x} IS NOT NULL"
    else:
        x = _cast(name, "DOUBLE PRECISION")
        listed, present = [_number(value) for value in values], f"({x} <= 0 OR -{x} < 0)"
        if any(abs(int(v)) >= _WHOLE_IN_FLOAT64 for v in values if isinstance(v, Integral)):
            x = _quoted(name, '"')
    if not model.trees.missing_left[node]:
        return f"{x} IN ({', '.join(listed)})" if listed else "1 = 0"
    if not listed:
        return present
    unlisted = f"{x} NOT IN ({', '.join(listed)})"
    return unlisted if is_text else f"{present} AND {unlisted}"


def _holds_text(model: TableModel, column: int) -> bool:
    """Whether a column holds text, as against numbers or truth values."""
    if column not in model.categories:
        return False
    known = [value for value in model.categories[column] if value is not None]
    if not known:
        return np.dtype(model.category_types.get(column, "object")).kind not in "biuf"
    is_text = all(isinstance(value, str) for value in known)
    if not is_text and not all(isinstance(value, Real | np.bool_) for value in known):
        kinds = " and ".join(sorted({type(value).__name__ for value in known}))
        raise ValueError(
            f"SQL needs categories that are all text or all numbers, but those of "
            f"{name_columns(model, [column])} are {kinds}. Convert them to text and fit again"
        )
    return is_text


def _choice(test: str, then: _Tree, otherwise: _Tree) -> _Tree:
    """Put a clause before those of `otherwise`, so that only `then` is nested."""
    if then.nesting >= _FREE_NESTING and then.nesting > otherwise.nesting:
        test, then, otherwise = f"NOT COALESCE({test}, 1 = 0)", otherwise, then
    nesting = max(then.nesting + 1, otherwise.nesting)
    return _Tree([(test, then), *otherwise.clauses], otherwise.otherwise, nesting)


def _case(tree: _Tree, indent: int) -> str:
    if not tree.clauses:
        return tree.otherwise
    clauses = [f"WHEN {test} THEN {_case(then, indent + 1)}" for test, then in tree.clauses]
    gap = " " if len(clauses) == tree.nesting == 1 else "\n" + "  " * indent
    return gap.join(["CASE", *clauses, f"ELSE {tree.otherwise} END"])


def _sum(terms: list[str]) -> str:
    while len(terms) > _LONGEST_SUM:
        starts = range(0, len(terms), _LONGEST_SUM)
        terms = [f"({_sum(terms[start : start + _LONGEST_SUM])})" for start in starts]
    return "\n  + ".join(terms)


def _cast(name: str, kind: str) -> str:
    return "CAST({} AS {})".format(_quoted(name, '"'), kind)


def _label(label: Any) -> str:
    return _number(label) if isinstance(label, Real) else _quoted(str(label), "'")


def _number(number: Any) -> str:
    return str(int(number)) if isinstance(number, Integral | np.bool_) else _exact(number)


def _exact(number: float) -> str:
    """With 17 digits, as SQLite may read a shorter spelling as the neighbouring float."""
    if isinf(number):
        return "1e999" if number > 0 else "-1e999"
    return _as_double(f"{float(number):.17g}")


def _value(number: float) -> str:
    return _as_double(repr(float(number)))


def _as_double(digits: str) -> str:
    """Without an exponent, DuckDB would read a DECIMAL or an integer."""
    return digits if "e" in digits else f"{digits}e0"


def _quoted(text: str, quote: str) -> str:
    if any(char == "\0" or "\ud800" <= char <= "\udfff" for char in text):
        raise ValueError(f"SQL cannot hold {text!r:.60}, which has a NUL or is not valid Unicode")
    return quote + text.replace(quote, 2 * quote) + quote
