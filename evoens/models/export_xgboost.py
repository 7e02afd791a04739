"""A small model as XGBoost's own JSON file."""

import json
import re
from itertools import accumulate
from typing import Any

import numpy as np

from evoens.models.table_model import (
    TableModel,
    check_even_threshold,
    check_float32_output,
    describe,
    trees_with_bias,
)
from evoens.models.tree_sum import LEAF, TreeSum

_VERSION = [3, 1, 0]  # the first that keeps the names of categories
_NO_PARENT = 2**31 - 1
_INT64 = 15  # XGBoost's number for this type of category


def to_xgboost(model: TableModel, name: str) -> bytes:
    """The bytes of the file, which has no place for `name`."""
    check_even_threshold(model, "XGBoost")
    check_float32_output(model, "XGBoost")
    trees = model.trees
    listed = trees_with_bias(trees)
    n_classes = str(len(trees.bias) if trees.link == "softmax" else 0)
    unweighted = {"reg_loss_param": {"scale_pos_weight": "1"}}
    objectives: dict[str, dict[str, Any]] = {
        "identity": {"name": "reg:squarederror", **unweighted},
        "logistic": {"name": "binary:logistic", **unweighted},
        "softmax": {"name": "multi:softprob", "softmax_multiclass_param": {"num_class": n_classes}},
    }
    booster = {
        "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": str(len(listed))},
        "iteration_indptr": [0, len(listed)],
        "tree_info": [output for output, _, _ in listed],
        "trees": [_tree(trees, number, *tree[1:]) for number, tree in enumerate(listed)],
    }
    categorical = {*model.categories, *trees.feature[list(trees.categories)].tolist()}
    types = ["c" if column in categorical else "float" for column in range(trees.n_features)]
    # XGBoost takes no table with such names, so it then goes by position alone.
    usable = model.names and not any(re.search(r"[\[\]<\0-\x1f]", text) for text in model.names)
    learner = {
        "attributes": {key: json.dumps(names) for key, names in describe(model).items()},
        "feature_names": model.names if usable else [],
        "feature_types": types if categorical else [],
        "gradient_booster": {"name": "gbtree", "model": booster | _category_names(model)},
        "learner_model_param": {
            "base_score": "0.5" if trees.link == "logistic" else "0",  # both add nothing
            "boost_from_average": "0",
            "num_class": n_classes,
            "num_feature": str(trees.n_features),
            "num_target": "1",
        },
        "objective": objectives[trees.link],
    }
    file = {"learner": learner, "version": _VERSION}
    return json.dumps(file, separators=(",", ":"), ensure_ascii=False).encode()


def _tree(trees: TreeSum, number: int, root: int | None, bias: float) -> dict[str, Any]:
    """One tree. XGBoost needs each right child to follow its left one."""
    nodes = [] if root is None else [root]
    parents, rows = [_NO_PARENT], [] if nodes else [(LEAF, LEAF, 0, _short(bias), 0)]
    sets = {}
    for place, node in enumerate(nodes):
        if trees.feature[node] == LEAF:
            rows.append((LEAF, LEAF, 0, _short(trees.value[node] + bias), 0))
            continue
        children = [int(trees.left[node]), int(trees.right[node])]
        with np.errstate(over="ignore"):  # XGBoost goes left below its threshold, not on it
            condition = _short(np.nextafter(trees.threshold[node], np.float32(np.inf)))
        missing_left = int(trees.missing_left[node])
        if node in trees.categories:  # and sends the categories that it lists to the right
            sets[place], condition, missing_left = sorted(trees.categories[node]), 0.0, 1
            children.reverse()
        rows.append((len(nodes), len(nodes) + 1, int(trees.feature[node]), condition, missing_left))
        nodes += children
        parents += [place, place]
    left, right, features, conditions, defaults = zip(*rows, strict=True)
    sizes, zeros = [len(codes) for codes in sets.values()], [0.0] * len(rows)
    return {
        "id": number,
        "tree_param": {
            "num_deleted": "0",
            "num_feature": str(trees.n_features),
            "num_nodes": str(len(rows)),
            "size_leaf_vector": "1",
        },
        "parents": parents,
        "left_children": left,
        "right_children": right,
        "split_indices": features,
        "split_conditions": conditions,
        "split_type": [int(place in sets) for place in range(len(rows))],
        "default_left": defaults,
        "categories": [int(code) for codes in sets.values() for code in codes],
        "categories_nodes": list(sets),
        "categories_segments": [0, *accumulate(sizes)][:-1],
        "categories_sizes": sizes,
        "base_weights": zeros,
        "loss_changes": zeros,
        "sum_hessian": zeros,
    }


def _category_names(model: TableModel) -> dict[str, Any]:
    """The table by which XGBoost gives the categories of a DataFrame their codes."""
    if not model.categories:
        return {}
    columns = [model.categories.get(column, ()) for column in range(model.trees.n_features)]
    encoded: list[dict[str, Any]] = []
    for column, values in enumerate(columns):
        if all(isinstance(value, str) and value.isascii() for value in values):
            offsets = [0, *accumulate(map(len, values))] if values else []
            encoded.append({"offsets": offsets, "values": list("".join(values).encode())})
        elif all(type(value) is int for value in values):
            encoded.append({"type": _INT64, "values": values})
        else:
            raise ValueError(
                "XGBoost reliably matches only whole numbers or ASCII text as categories, and "
                f"column {model.names[column] if model.names else column!r} has others. Export to "
                "another format"
            )
    order = [i for values in columns for i in sorted(range(len(values)), key=values.__getitem__)]
    segments = [0, *accumulate(map(len, columns))]
    return {"cats": {"enc": encoded, "feature_segments": segments, "sorted_idx": order}}


def _short(value: float | np.float32) -> float:
    """The float with the fewest digits that is read back as the same float32."""
    return float(str(np.float32(value)))
