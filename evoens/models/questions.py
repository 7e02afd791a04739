"""A split as a question that a person can answer for a row, in the user's own terms."""

from collections.abc import Sequence
from decimal import ROUND_FLOOR, Context
from typing import NamedTuple

import numpy as np

from evoens.models.export.lightgbm_text import NEARLY_ZERO
from evoens.models.families import LARGEST_FLOAT32
from evoens.models.packed_trees import largest_going_left
from evoens.models.table_model import TableModel
from evoens.models.tree_sum import LEAF, WHOLE_IN_FLOAT32, TreeSum

_OPPOSITE = {"<=": ">", "<": ">="}
_MOVED_ZERO = 1.1 * float(NEARLY_ZERO)  # a split at 0 is moved this far at most, for LightGBM
_SURE_DIGITS = 6  # that float32 always keeps
_ALL_DIGITS = Context(prec=9, rounding=ROUND_FLOOR)  # tell any two float32 apart


class Question(NamedTuple):
    """Reads as `column`, `test`, the `categories` if it has any, and `ending`.

    `yes` and `no` are the nodes to go on to. For a missing value and an unseen category the answer
    is no, unless the question says otherwise.
    """

    column: str
    test: str
    yes: int
    no: int
    categories: Sequence[str] = ()
    ending: str = ""

    def phrases(self) -> list[str]:
        """The text, cut where a line may break."""
        words = list(self.categories)
        if len(words) > 1:
            words = [f"{word}," for word in words[:-1]] + [f"{words[-1]}}}"]
            words[0] = f"{{{words[0]}"
        return list(filter(None, [f"{self.column} {self.test}", *words, self.ending]))


def question_at(model: TableModel, node: int, takes_gaps: bool = True) -> Question:
    """`takes_gaps` is False for a model that refuses missing values, which then go unmentioned."""
    trees = model.trees
    column, left, right = (int(part[node]) for part in (trees.feature, trees.left, trees.right))
    name = f"x[{column}]" if model.names is None else _column_text(model.names[column])
    gap_left = bool(trees.missing_left[node])
    if node in trees.categories:
        codes, gap_arrives = _arriving(trees, node)
        values = model.categories.get(column)
        listed = codes if values is None else [values[code] for code in codes]
        words = [value_text(value) for value in listed if value is not None]
        if not words:
            return Question(name, "is missing" if gap_left else "is in {}", left, right)
        ending = "or missing" if gap_left and gap_arrives and takes_gaps else ""
        return Question(name, "is in" if len(words) > 1 else "is", left, right, words, ending)
    if trees.threshold[node] == LARGEST_FLOAT32 and not gap_left:
        return Question(name, "is missing", right, left)
    sign, number = _left_side(trees, node)
    if gap_left:
        return Question(name, f"{_OPPOSITE[sign]} {number}", right, left)
    return Question(name, f"{sign} {number}", left, right)


def value_text(value: object) -> str:
    """A category or a label on one line. Text is quoted, so that "3" differs from 3."""
    if isinstance(value, str):
        return repr(str(value))
    return str(value) if str(value).isprintable() else repr(str(value))


def number_text(number: float | np.floating) -> str:
    """The fewest digits that give the number back, in its own precision."""
    if number == 0 or 1e-5 <= abs(float(number)) < 1e16:
        return np.format_float_positional(number, trim="-")
    return np.format_float_scientific(number, trim="-")


def _arriving(trees: TreeSum, node: int) -> tuple[Sequence[int], bool]:
    """A split's codes that the splits above it let through, and whether they let a gap through."""
    codes, gap_arrives, child = list(trees.categories[node]), True, node
    root = trees.roots[trees.roots.searchsorted(node, side="right") - 1]
    for above in range(node - 1, root - 1, -1):
        if trees.feature[above] == LEAF or child not in (trees.left[above], trees.right[above]):
            continue
        is_left, child = trees.left[above] == child, above
        if trees.feature[above] == trees.feature[node] and above in trees.categories:
            codes = [code for code in codes if (code in trees.categories[above]) == is_left]
            gap_arrives &= bool(trees.missing_left[above] == is_left)
    return codes, gap_arrives


def _column_text(name: str) -> str:
    is_plain = name.isprintable() and name == name.strip() and set(name).isdisjoint("'\"<>={}|")
    return name if name and is_plain else repr(str(name))


def _left_side(trees: TreeSum, node: int) -> tuple[str, str]:
    """The comparison that sends a number left, such as ("<=", "2.45")."""
    threshold = trees.threshold[node]
    if node in trees.exact:
        return _exactly(threshold)
    limit = float(largest_going_left(threshold))
    has_close_values = trees.feature[node] in trees.feature[list(trees.exact)]
    if has_close_values or abs(threshold) >= WHOLE_IN_FLOAT32:
        return _exactly(limit)  # real values may lie between the threshold and its limit
    if abs(threshold) <= _MOVED_ZERO:
        return "<" if threshold < 0 else "<=", "0"
    # A threshold lies midway between two real values. If those are short decimals then so is their
    # middle, which may have one more digit, a 5, and which rounding may have moved by one step.
    single = np.float32(threshold)
    below, above = (np.nextafter(single, np.float32(end)) for end in (-np.inf, np.inf))
    for sign, number in ("<=", single), ("<", above), ("<=", below):
        if len(_digits(number).removesuffix("5")) <= _SURE_DIGITS:
            return sign, number_text(number)
    return "<=", number_text(float(_ALL_DIGITS.create_decimal(limit)))


def _exactly(limit: float) -> tuple[str, str]:
    """The shorter of two ways to say "at most this float64"."""
    ways = ("<=", number_text(limit)), ("<", number_text(np.nextafter(limit, np.inf)))
    return min(ways, key=lambda way: len(way[1]))


def _digits(number: np.float32) -> str:
    """The significant ones."""
    return np.format_float_scientific(abs(number)).partition("e")[0].replace(".", "")
