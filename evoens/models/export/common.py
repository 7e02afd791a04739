"""What several export formats need to know about a model, and to refuse."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import chain, count
from numbers import Real
from typing import Any

import numpy as np

from evoens._types import Array
from evoens.models.table_model import TableModel
from evoens.models.tree_sum import LEAF, WHOLE_IN_FLOAT32, TreeSum, in_float32


def names_for_json(model: TableModel) -> dict[str, list[Any]]:
    """The names of the columns and classes, as JSON holds them."""
    labels = None if model.classes is None else model.classes.tolist()
    parts = {"columns": model.names, "classes": labels}
    return {key: [_plain(name) for name in names] for key, names in parts.items() if names}


def name_columns(model: TableModel, columns: Iterable[int]) -> str:
    """Such as "column 'age'" or "columns 0, 2", for a message."""
    names = [repr(model.names[c] if model.names else c) for c in sorted(set(columns))]
    return f"column{'s' * (len(names) > 1)} {', '.join(names)}"


def check_default_threshold(model: TableModel, library: str) -> None:
    """Refuse a model whose decision threshold the library would replace with 0.5."""
    if model.threshold != 0.5:
        raise ValueError(
            f"{library}'s files cannot hold this model's decision threshold of "
            f"{model.threshold:.4g}. Export to ONNX or C, or compress the model without its "
            "threshold"
        )


def check_float32_input(model: TableModel, library: str) -> None:
    """Refuse splits that compare in float64."""
    if model.trees.exact:
        columns = name_columns(model, model.trees.feature[list(model.trees.exact)].tolist())
        raise ValueError(
            f"{library} takes its input as float32, which cannot tell apart values that the model "
            f"separates in {columns}. Export to LightGBM, or subtract a typical value from the "
            "column and fit again"
        )


def check_float32_output(model: TableModel, library: str) -> None:
    """Refuse a regression whose predictions float32 would overflow or blur."""
    trees = model.trees
    if trees.family.classifies:
        return
    low, high = _score_bounds(trees)
    least, most = trees.family.float32_scores
    if low < least or high > most:
        reach = trees.family.formula.format(f"{high if high > most else low:.3g}")
        raise ValueError(
            f"{library} predicts in float32, and this model may reach {reach}, which is beyond "
            "its range. Export to C or LightGBM, or scale the target"
        )
    step = np.spacing(np.float32(np.abs(trees.bias).max()))
    if trees.family.is_identity and 0 < np.abs(trees.value).max(initial=0) < 100 * step:
        raise ValueError(
            f"{library} predicts in float32, whose steps of {step:.3g} are too coarse for this "
            "target. Export to C or LightGBM, or subtract a typical value from the target"
        )


def trees_with_bias(trees: TreeSum) -> list[tuple[int, int | None, float]]:
    """Each tree's output, root and an amount to add to its leaves, for files without a bias.

    The first tree of each output takes in the bias. An output that has no tree gets a single
    leaf, whose root is None.
    """
    listed: list[tuple[int, int | None, float]] = []
    for output, bias in enumerate(trees.bias.tolist()):
        first, *others = trees.roots[trees.outputs == output].tolist() or [None]
        listed += [(output, first, bias), *((output, root, 0.0) for root in others)]
    return listed


def text_columns(model: TableModel) -> set[int]:
    """The category columns that ONNX and C take as text, as float32 cannot stand for them."""
    return {column for column in model.categories if _is_text(model, column)}


def known_codes(model: TableModel, column: int) -> set[int]:
    """The codes of a column's categories, but for those that were too rare to learn from."""
    return {code for code, value in enumerate(model.categories[column]) if value is not None}


def left_codes(model: TableModel, node: int) -> tuple[int, ...]:
    """The codes that go left at a category split. A rare one never does, as it is unseen."""
    codes = model.trees.categories[node]
    values = model.categories.get(int(model.trees.feature[node]))
    return tuple(sorted(int(code) for code in codes if not values or values[code] is not None))


def columns_with_gap_splits(model: TableModel) -> set[int]:
    """The category columns in which a split sends a missing value and an unseen category apart."""
    trees = model.trees
    columns = {int(trees.feature[node]) for node in trees.categories if trees.missing_left[node]}
    return columns & set(model.categories)


def with_gaps_as_unseen(model: TableModel) -> TreeSum:
    """Trees for a library that gets both a gap and an unseen category as NaN.

    In the columns of `model.categories`, both go right. Where the fit met gaps and a split sends
    them left, its sides change places, so that both go the way of a gap.
    """
    trees = model.trees
    left, right, missing_left = trees.left.copy(), trees.right.copy(), trees.missing_left.copy()
    sets = {node: left_codes(model, node) for node in trees.categories}
    for node in sets:
        column = int(trees.feature[node])
        if column in model.categories and missing_left[node]:
            missing_left[node] = False
            if column in model.had_gaps:
                sets[node] = tuple(sorted(known_codes(model, column).difference(sets[node])))
                left[node], right[node] = right[node], left[node]
    return replace(trees, left=left, right=right, missing_left=missing_left, categories=sets)


def with_placeholders(model: TableModel, column: int, needed: Collection[int]) -> list[Any]:
    """A column's categories up to the last needed one, with made-up values for the others.

    No placeholder equals a known category. Should one equal an unseen category, no harm is done,
    since no split lists its position.
    """
    values = model.categories[column]
    known = set(values) - {None}
    spare: Iterator[Any]
    if all(type(value) is int for value in known):
        limits = np.iinfo(integer_type(model, column))
        largest = min(limits.max, 2**31 - 1)  # XGBoost 3.4 takes nothing past int64
        spare = chain(range(-1, limits.min - 1, -1), range(largest, -1, -1))
    else:
        spare = (f"~{number}" for number in count())
    unused = (value for value in spare if value not in known)
    codes = range(max(needed, default=-1) + 1)
    return [values[code] if code in needed else next(unused) for code in codes]


def integer_type(model: TableModel, column: int) -> str:
    """The name of the dtype of a column's whole-number categories."""
    name = model.category_types.get(column, "int64")
    return name if np.dtype(name).kind in "iu" else "int64"


def _is_text(model: TableModel, column: int) -> bool:
    values = model.categories[column]
    known = [value for value in values if value is not None]
    if not known:
        return np.dtype(model.category_types.get(column, "object")).kind not in "biuf"
    if not all(isinstance(value, Real) for value in known):
        return True
    rare_may_merge = len(known) < len(values) and max(map(abs, known)) >= WHOLE_IN_FLOAT32
    return bool(rare_may_merge or in_float32(np.array(known, dtype=float)).tolist() != known)


def _score_bounds(trees: TreeSum) -> tuple[float, float]:
    """Bounds on the score of a model with one output."""
    leaves: list[Array] = [
        trees.value[nodes][trees.feature[nodes] == LEAF] for nodes in trees.tree_nodes
    ]
    bias = float(trees.bias[0])
    return bias + sum(map(np.min, leaves)), bias + sum(map(np.max, leaves))


def _plain(name: object) -> object:
    return name if isinstance(name, str | int | float) else str(name)
