"""A small model as LightGBM's own text file."""

import json
import re
from itertools import chain, zip_longest
from typing import Any

import numpy as np

from evoens.models.export.common import (
    check_default_threshold,
    names_for_json,
    trees_with_bias,
    with_gaps_as_unseen,
    with_placeholders,
)
from evoens.models.families import LARGEST_FLOAT32, Family, Logistic, LogLink, Softmax
from evoens.models.node_statistics import Statistics, of_split
from evoens.models.packed_trees import largest_going_left
from evoens.models.table_model import TableModel
from evoens.models.tree_sum import LEAF, TreeSum

NEARLY_ZERO = np.float32(1e-35)  # LightGBM reads any value up to this size as 0

_OBJECTIVES = {
    Family: "regression",
    LogLink: "poisson",
    Logistic: "binary sigmoid:1",
    Softmax: "multiclass num_class:{}",
}
_CATEGORICAL, _MISSING_LEFT, _NAN_IS_MISSING = 1, 2, 8  # the bits of a decision_type
_MOST_ROWS = 2**31 - 1


def to_lightgbm(model: TableModel, name: str) -> bytes:
    """The bytes of the file, which has no place for `name`."""
    check_default_threshold(model, "LightGBM")
    trees, n_outputs = with_gaps_as_unseen(model), len(model.trees.bias)
    names = model.names or [f"Column_{column}" for column in range(trees.n_features)]
    header = {
        "version": "v4",
        "num_class": n_outputs,
        "num_tree_per_iteration": n_outputs,
        "label_index": 0,
        "max_feature_idx": trees.n_features - 1,
        "objective": _OBJECTIVES[type(trees.family)].format(n_outputs),
        # As LightGBM does with spaces. The line `columns` has the names as they are.
        "feature_names": [re.sub(r'[\s\0-\x1f",:\[\]{}\\]|^$', "_", text) for text in names],
        "feature_infos": _feature_infos(trees),
    } | {
        key: json.dumps(texts).replace("=", r"\u003d")
        for key, texts in names_for_json(model).items()
    }

    by_output: list[list[dict[str, object]]] = [[] for _ in range(n_outputs)]
    for output, root, bias in trees_with_bias(trees):
        by_output[output].append(_single_leaf(bias) if root is None else _tree(trees, root, bias))
    # Each round of boosting must have a tree for every class.
    rounds = zip_longest(*by_output, fillvalue=_single_leaf(0))
    listed = [tree for trees_of_round in rounds for tree in trees_of_round]
    blocks = [_lines({"Tree": number} | tree) + "\n" for number, tree in enumerate(listed)]
    header["tree_sizes"] = [len(block) for block in blocks]
    footer = _footer(model, trees)
    return f"tree\n{_lines(header)}\n{''.join(blocks)}end of trees\n\n{footer}".encode()


def _single_leaf(value: float) -> dict[str, object]:
    return {"num_leaves": 1, "num_cat": 0, "leaf_value": value}


def _tree(trees: TreeSum, root: int, bias: float) -> dict[str, object]:
    splits: list[list[Any]] = []
    at_splits: dict[int, Statistics] = {}
    leaves: list[Statistics] = []
    words: list[int] = []
    boundaries = [0]

    def add(node: int, is_gap: dict[int, bool], share: float, halves: bool = False) -> int:
        """Write a subtree, for rows of which it is known whether some columns hold a gap.

        It stands for this `share` of the node's rows; with `halves`, its left side for half that.
        """
        column, gap_left = int(trees.feature[node]), bool(trees.missing_left[node])
        if column == LEAF:
            rows = 1 if trees.counts is None else int(trees.counts[node])
            leaves.append(Statistics(share * rows, float(trees.value[node] + bias)))
            return -len(leaves)
        left, right = int(trees.left[node]), int(trees.right[node])
        children: list[tuple[Any, ...]]
        children = [(left, is_gap, share / 2 if halves else share), (right, is_gap, share)]
        if node not in trees.categories:
            split = [column, _threshold(trees, node), _NAN_IS_MISSING | _MISSING_LEFT * gap_left]
        elif gap_left and column not in is_gap:
            # A category split can only send NaN right, so another split takes it out first. The
            # left subtree is then written twice, each time for half its rows.
            split = [column, np.inf, _NAN_IS_MISSING]
            children = [
                (node, is_gap | {column: False}, share, True),
                (left, is_gap | {column: True}, share / 2),
            ]
        elif gap_left and is_gap[column]:
            # No row takes the other side, but SHAP values weigh it.
            split = [column, np.inf, _NAN_IS_MISSING]
            children.reverse()
        else:
            split = [column, len(boundaries) - 1, _CATEGORICAL | _NAN_IS_MISSING]
            words.extend(_bit_set(trees.categories[node]))
            boundaries.append(len(words))
        number = len(splits)
        splits.append(split)
        below = [add(*child) for child in children]
        split += below
        at_splits[number] = of_split(*(leaves[~i] if i < 0 else at_splits[i] for i in below))
        return number

    add(root, {}, 1.0)
    keys = "split_feature", "threshold", "decision_type", "left_child", "right_child"
    inner = [at_splits[number] for number in range(len(splits))]
    return {
        "num_leaves": len(leaves),
        "num_cat": len(boundaries) - 1,
        **{key: [split[place] for split in splits] for place, key in enumerate(keys)},
        "leaf_value": [leaf.mean for leaf in leaves],
        **({} if trees.counts is None else _statistics(inner, leaves)),
    } | ({"cat_boundaries": boundaries, "cat_threshold": words} if words else {})


def _statistics(splits: list[Statistics], leaves: list[Statistics]) -> dict[str, object]:
    """What SHAP values, importances and plots read. A weight is a number of rows.

    Counts must be whole, so in a tree with halved rows they are a multiple of the weights.
    """
    total = max(node.rows for node in splits + leaves)
    multiple = max(leaf.rows.as_integer_ratio()[1] for leaf in leaves)
    scale = min(multiple, _MOST_ROWS / total)
    fields: dict[str, object] = {
        "split_gain": [f"{min(split.gain, LARGEST_FLOAT32):g}" for split in splits],
        "internal_value": [f"{split.mean:g}" for split in splits],
    }
    for kind, nodes in ("leaf", leaves), ("internal", splits):
        fields[f"{kind}_weight"] = [f"{node.rows:.15g}" for node in nodes]
        fields[f"{kind}_count"] = [max(1, round(scale * node.rows)) for node in nodes]
    return fields


def _bit_set(codes: tuple[int, ...]) -> list[int]:
    words = [0] * (max(codes, default=0) // 32 + 1)
    for code in codes:
        words[code // 32] |= 1 << code % 32
    return words


def _threshold(trees: TreeSum, node: int) -> float:
    """The largest float64 that goes left, since LightGBM does not round its input."""
    threshold = float(trees.threshold[node])
    if -float(NEARLY_ZERO) <= threshold < float(NEARLY_ZERO):
        raise ValueError(f"LightGBM cannot split at {threshold:g}: it reads values so small as 0")
    if node in trees.exact:
        return threshold
    return float(largest_going_left(trees.threshold[node]))


def _feature_infos(trees: TreeSum) -> list[str]:
    """The codes or the range of each column, as far as the trees know them."""
    infos = ["none"] * trees.n_features
    for column in np.unique(trees.feature[trees.feature != LEAF]):
        nodes = np.flatnonzero(trees.feature == column).tolist()
        if any(node in trees.categories for node in nodes):
            infos[column] = ":".join(map(str, [-1, *sorted(_named_codes(trees, column))]))
        else:
            is_exact = any(node in trees.exact for node in nodes)
            cuts = trees.threshold[nodes].astype(np.float64 if is_exact else np.float32)
            infos[column] = f"[{cuts.min()!s}:{cuts.max()!s}]"
    return infos


def _footer(model: TableModel, trees: TreeSum) -> str:
    """The line by which LightGBM gives the categories of a DataFrame their codes.

    One that it lacks becomes NaN, and so goes the same way as one that no split lists.
    """
    categories = [
        with_placeholders(model, column, _named_codes(trees, column))
        for column in sorted(model.categories)
    ]
    try:
        return f"pandas_categorical:{json.dumps(categories or None)}\n"
    except TypeError as error:
        raise ValueError(f"LightGBM holds only text and numbers as categories: {error}") from None


def _named_codes(trees: TreeSum, column: int) -> set[int]:
    """The codes that some split on the column lists."""
    sets = (codes for node, codes in trees.categories.items() if trees.feature[node] == column)
    return set(chain.from_iterable(sets))


def _lines(fields: dict[str, object]) -> str:
    return "".join(
        f"{key}={' '.join(map(str, value)) if isinstance(value, list) else value}\n"
        for key, value in fields.items()
    )
