"""A small model as LightGBM's own text file."""

import json
import re
from itertools import zip_longest

import numpy as np

from evoens.models.table_model import (
    TableModel,
    check_even_threshold,
    describe,
    trees_with_bias,
)
from evoens.models.tree_sum import LEAF, TreeSum

NEARLY_ZERO = np.float32(1e-35)  # LightGBM reads any value up to this size as 0

_OBJECTIVES = {
    "identity": "regression",
    "logistic": "binary sigmoid:1",
    "softmax": "multiclass num_class:{}",
}
_CATEGORICAL, _MISSING_LEFT, _NAN_IS_MISSING = 1, 2, 8  # the bits of a decision_type


def to_lightgbm(model: TableModel, name: str) -> bytes:
    """The bytes of the file, which has no place for `name`."""
    check_even_threshold(model, "LightGBM")
    trees, n_outputs = model.trees, len(model.trees.bias)
    names = model.names or [f"Column_{column}" for column in range(trees.n_features)]
    header = {
        "version": "v4",
        "num_class": n_outputs,
        "num_tree_per_iteration": n_outputs,
        "label_index": 0,
        "max_feature_idx": trees.n_features - 1,
        "objective": _OBJECTIVES[trees.link].format(n_outputs),
        # As LightGBM does with spaces. The line `columns` has the names as they are.
        "feature_names": [re.sub(r'[\s\0-\x1f",:\[\]{}\\]|^$', "_", text) for text in names],
        "feature_infos": _feature_infos(model),
    } | {key: json.dumps(texts).replace("=", r"\u003d") for key, texts in describe(model).items()}

    by_output: list[list[dict[str, object]]] = [[] for _ in range(n_outputs)]
    for output, root, bias in trees_with_bias(trees):
        by_output[output].append(_single_leaf(bias) if root is None else _tree(trees, root, bias))
    # Each round of boosting must have a tree for every class.
    rounds = zip_longest(*by_output, fillvalue=_single_leaf(0))
    listed = [tree for trees_of_round in rounds for tree in trees_of_round]
    blocks = [_lines({"Tree": number} | tree) + "\n" for number, tree in enumerate(listed)]
    header["tree_sizes"] = [len(block) for block in blocks]
    return f"tree\n{_lines(header)}\n{''.join(blocks)}end of trees\n\n{_footer(model)}".encode()


def _single_leaf(value: float) -> dict[str, object]:
    return {"num_leaves": 1, "num_cat": 0, "leaf_value": value}


def _tree(trees: TreeSum, root: int, bias: float) -> dict[str, object]:
    nodes = next(nodes for nodes in trees.tree_nodes if nodes.start == root)
    splits = [node for node in nodes if trees.feature[node] != LEAF]
    leaves = [node for node in nodes if trees.feature[node] == LEAF]
    number = {node: i for i, node in enumerate(splits)}
    number |= {node: -1 - i for i, node in enumerate(leaves)}
    thresholds: list[float] = []
    kinds, words, boundaries = [], [], [0]
    for node in splits:
        if node in trees.categories:
            bits = sum(1 << int(code) for code in trees.categories[node])
            thresholds.append(len(boundaries) - 1)
            kinds.append(_CATEGORICAL | _NAN_IS_MISSING)
            words += [bits >> shift & 0xFFFFFFFF for shift in range(0, bits.bit_length(), 32)]
            boundaries.append(len(words))
        else:
            thresholds.append(_in_float64(trees.threshold[node]))
            kinds.append(_NAN_IS_MISSING | _MISSING_LEFT * int(trees.missing_left[node]))
    return {
        "num_leaves": len(leaves),
        "num_cat": len(boundaries) - 1,
        "split_feature": trees.feature[splits].tolist(),
        "threshold": thresholds,
        "decision_type": kinds,
        "left_child": [number[child] for child in trees.left[splits]],
        "right_child": [number[child] for child in trees.right[splits]],
        "leaf_value": (trees.value[leaves] + bias).tolist(),
    } | ({"cat_boundaries": boundaries, "cat_threshold": words} if words else {})


def _in_float64(threshold: np.float32) -> float:
    """The largest float64 that rounds to at most the threshold, since LightGBM does not round."""
    if -NEARLY_ZERO <= threshold < NEARLY_ZERO:
        raise ValueError(f"LightGBM cannot split at {threshold}: it reads values so small as 0")
    with np.errstate(over="ignore"):
        above = min(float(np.nextafter(threshold, np.float32(np.inf))), 2.0**128)
        halfway = (float(threshold) + above) / 2
        rounds_down = np.float32(halfway) == threshold
    return halfway if rounds_down else float(np.nextafter(halfway, -np.inf))


def _feature_infos(model: TableModel) -> list[str]:
    """The codes or the range of each column, as far as the trees know them."""
    trees, infos = model.trees, ["none"] * model.trees.n_features
    for column in np.unique(trees.feature[trees.feature != LEAF]):
        nodes = np.flatnonzero(trees.feature == column).tolist()
        codes = sorted({code for node in nodes for code in trees.categories.get(node, ())})
        span = f"[{trees.threshold[nodes].min()!s}:{trees.threshold[nodes].max()!s}]"
        infos[column] = ":".join(map(str, [-1, *codes])) if codes else span
    return infos


def _footer(model: TableModel) -> str:
    """The line by which LightGBM gives the categories of a DataFrame their codes."""
    categories = [model.categories[column] for column in sorted(model.categories)]
    try:
        return f"pandas_categorical:{json.dumps(categories or None)}\n"
    except TypeError as error:
        raise ValueError(f"LightGBM holds only text and numbers as categories: {error}") from None


def _lines(fields: dict[str, object]) -> str:
    return "".join(
        f"{key}={' '.join(map(str, value)) if isinstance(value, list) else value}\n"
        for key, value in fields.items()
    )
