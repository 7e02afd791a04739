"""A user's rows as the 16-bit integers that a device is given."""

from numbers import Real
from typing import Any

import numpy as np

from evoens._types import Array, Table
from evoens.models.embedded.scales import HIGHEST, MISSING, Scale
from evoens.models.export.common import known_codes, left_codes, name_columns
from evoens.models.families import LARGEST_FLOAT32
from evoens.models.table_model import TableModel, encode
from evoens.models.tree_sum import in_float32

UNLISTED = -1  # the integer of a category that no split lists
_LARGEST_PLAIN = 63  # category that is passed as it is, as a set has a bit for each below it


def to_integers(model: TableModel, X: Table) -> Array:
    """The (rows, columns) integers. A column that the model cannot read is all 0."""
    check_rounded(model)
    trees, recoded = model.trees, category_integers(model)
    tested_for_gaps = trees.feature[trees.threshold == LARGEST_FLOAT32]
    columns = sorted({*model.scales, *recoded})
    integers = np.zeros(X.shape, dtype=np.int16)
    for column, values in zip(columns, encode(X, columns, model.categories).T, strict=True):
        if column in tested_for_gaps and np.isposinf(in_float32(values)).any():
            raise ValueError(
                f"{name_columns(model, [column])} holds infinity, which this model tells from any "
                "number and a device cannot. Clip the column"
            )
        if column in model.scales:
            integers[:, column] = Scale(*model.scales[column]).to_integers(values)
            continue
        integers[:, column] = np.where(np.isnan(values), MISSING, UNLISTED)
        if column not in model.categories and is_plain(model, column):
            is_whole = (values == values.round()) & (np.abs(values) <= HIGHEST)
            integers[is_whole, column] = values[is_whole]
        for code, integer in recoded[column].items():
            integers[values == code, column] = integer
    return integers


def check_rounded(model: TableModel) -> None:
    if not model.step:
        raise ValueError(
            "this model is not rounded to integers, so a device would predict otherwise. "
            'Fit with format="embedded"'
        )


def category_integers(model: TableModel) -> dict[int, dict[int, int]]:
    """For each category column, the integer of each code that has one of its own.

    Small whole numbers stand for themselves. Other categories are numbered from 0, and share a
    number if no split parts them, which keeps the sets short.
    """
    trees = model.trees
    sets: dict[int, list[tuple[int, ...]]] = {column: [] for column in model.categories}
    for node in trees.categories:
        sets.setdefault(int(trees.feature[node]), []).append(left_codes(model, node))
    integers = {}
    for column, listed in sets.items():
        if is_plain(model, column):
            integers[column] = {code: int(value) for code, value in _known(model, column).items()}
            continue
        numbers: dict[tuple[bool, ...], int] = {}
        integers[column] = {
            code: numbers.setdefault(tuple(code in codes for codes in listed), len(numbers))
            for code in sorted(set().union(*listed))
        }
    return integers


def is_plain(model: TableModel, column: int) -> bool:
    """Whether a category column is passed as it is."""
    values = _known(model, column).values()
    are_small = (isinstance(value, Real) and value in range(_LARGEST_PLAIN + 1) for value in values)
    return bool(values) and all(are_small)


def _known(model: TableModel, column: int) -> dict[int, Any]:
    """A column's categories by code. Of plain numbers, a model knows those that its splits list."""
    if column in model.categories:
        return {code: model.categories[column][code] for code in known_codes(model, column)}
    trees = model.trees
    sets = (codes for node, codes in trees.categories.items() if trees.feature[node] == column)
    return {code: code for codes in sets for code in codes}
