"""A small model as XGBoost's own JSON file."""

import json
import re
from itertools import accumulate
from typing import Any

import numpy as np

from evoens.models.export.common import (
    check_default_threshold,
    check_float32_input,
    check_float32_output,
    integer_type,
    known_codes,
    name_columns,
    names_for_json,
    trees_with_bias,
    with_gaps_as_unseen,
    with_placeholders,
)
from evoens.models.families import LARGEST_FLOAT32, Family, Logistic, LogLink, Softmax
from evoens.models.node_statistics import Statistics, node_statistics
from evoens.models.table_model import TableModel
from evoens.models.tree_sum import LEAF, TreeSum

_VERSION = [3, 1, 0]  # the first that keeps the names of categories
_NO_PARENT = 2**31 - 1
_UNWEIGHTED = {"reg_loss_param": {"scale_pos_weight": "1"}}
# For each family: the objective, its parameters, and the base score that adds nothing.
_OBJECTIVES: dict[type[Family], tuple[str, dict[str, Any], str]] = {
    Family: ("reg:squarederror", _UNWEIGHTED, "0"),
    LogLink: ("count:poisson", {"poisson_regression_param": {"max_delta_step": "0.7"}}, "1"),
    Logistic: ("binary:logistic", _UNWEIGHTED, "0.5"),
    Softmax: ("multi:softprob", {}, "0"),
}
_CATEGORY_TYPES = {
    "int8": 9,
    "uint8": 10,
    "int16": 11,
    "uint16": 12,
    "int32": 13,
    "uint32": 14,
    "int64": 15,
    "uint64": 16,
}


def to_xgboost(model: TableModel, name: str) -> bytes:
    """The bytes of the file, which has no place for `name`."""
    check_default_threshold(model, "XGBoost")
    check_float32_input(model, "XGBoost")
    check_float32_output(model, "XGBoost")
    trees = with_gaps_as_unseen(model)
    listed = trees_with_bias(trees)
    objective, parameters, base_score = _OBJECTIVES[type(trees.family)]
    n_classes = "0"
    if trees.family.couples_outputs:
        n_classes = str(len(trees.bias))
        parameters = {"softmax_multiclass_param": {"num_class": n_classes}}
    statistics = None if trees.counts is None else node_statistics(trees)
    booster = {
        "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": str(len(listed))},
        "iteration_indptr": [0, len(listed)],
        "tree_info": [output for output, _, _ in listed],
        "trees": [
            _tree(trees, statistics, number, *tree[1:]) for number, tree in enumerate(listed)
        ],
    }
    categorical = {*model.categories, *trees.feature[list(trees.categories)].tolist()}
    types = ["c" if column in categorical else "float" for column in range(trees.n_features)]
    # XGBoost takes no table with such names, so it then goes by position alone.
    usable = model.names and not any(re.search(r"[\[\]<\0-\x1f]", text) for text in model.names)
    learner = {
        "attributes": {key: json.dumps(names) for key, names in names_for_json(model).items()},
        "feature_names": model.names if usable else [],
        "feature_types": types if categorical else [],
        "gradient_booster": {"name": "gbtree", "model": booster | _category_names(model)},
        "learner_model_param": {
            "base_score": base_score,
            "boost_from_average": "0",
            "num_class": n_classes,
            "num_feature": str(trees.n_features),
            "num_target": "1",
        },
        "objective": {"name": objective, **parameters},
    }
    file = {"learner": learner, "version": _VERSION}
    return json.dumps(file, separators=(",", ":"), ensure_ascii=False).encode()


def _tree(
    trees: TreeSum, statistics: list[Statistics] | None, number: int, root: int | None, bias: float
) -> dict[str, Any]:
    """One tree. XGBoost needs each right child to follow its left one."""
    nodes = [] if root is None else [root]
    parents, rows = [_NO_PARENT], [] if nodes else [(LEAF, LEAF, 0, _short(bias), 0)]
    sets = {}
    for place, node in enumerate(nodes):
        if trees.feature[node] == LEAF:
            rows.append((LEAF, LEAF, 0, _short(trees.value[node] + bias), 0))
            continue
        children = [int(trees.left[node]), int(trees.right[node])]
        missing_left = int(trees.missing_left[node])
        if node not in trees.categories:
            with np.errstate(over="ignore"):  # XGBoost goes left below its threshold, not on it
                above = np.nextafter(np.float32(trees.threshold[node]), np.float32(np.inf))
            condition = _short(above)
        elif trees.categories[node]:  # it sends the categories that it lists to the right
            sets[place], condition, missing_left = trees.categories[node], 0.0, 1 - missing_left
            children.reverse()
        else:  # and cannot load an empty list
            condition = -np.inf
        rows.append((len(nodes), len(nodes) + 1, int(trees.feature[node]), condition, missing_left))
        nodes += children
        parents += [place, place]
    left, right, features, conditions, defaults = zip(*rows, strict=True)
    sizes = [len(codes) for codes in sets.values()]
    if statistics is None:  # zeros say that they are not known
        own = [Statistics(0, -bias)] * len(rows)
    elif root is None:  # all rows reach a single leaf, and XGBoost divides by their number
        own = [Statistics(statistics[0].rows if statistics else 1, 0)]
    else:
        own = [statistics[node] for node in nodes]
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
        "categories": [code for codes in sets.values() for code in codes],
        "categories_nodes": list(sets),
        "categories_segments": [0, *accumulate(sizes)][:-1],
        "categories_sizes": sizes,
        "base_weights": [_rounded(node.mean + bias) for node in own],
        "loss_changes": [_rounded(min(node.gain, LARGEST_FLOAT32)) for node in own],
        "sum_hessian": [float(node.rows) for node in own],
    }


def _category_names(model: TableModel) -> dict[str, Any]:
    """The table by which XGBoost gives the categories of a DataFrame their codes.

    It must cover every category column or none. Without it, XGBoost takes any categories.
    """
    if set(model.categories).isdisjoint(model.trees.feature.tolist()):
        return {}
    columns: list[list[Any]] = [[] for _ in range(model.trees.n_features)]
    for column in model.categories:
        columns[column] = with_placeholders(model, column, known_codes(model, column))
    encoded: list[dict[str, Any]] = []
    for column, values in enumerate(columns):
        if all(isinstance(value, str) and value.isascii() for value in values):
            offsets = [0, *accumulate(map(len, values))] if values else []
            encoded.append({"offsets": offsets, "values": list("".join(values).encode())})
        elif all(type(value) is int for value in values):
            dtype = integer_type(model, column)
            signed = np.array(values, dtype=dtype).astype(np.int64)  # as XGBoost reads integers
            encoded.append({"type": _CATEGORY_TYPES[dtype], "values": signed.tolist()})
        else:
            raise ValueError(
                "XGBoost reliably matches only whole numbers or ASCII text as categories, and "
                f"{name_columns(model, [column])} has others. Export to another format"
            )
    order = [i for values in columns for i in sorted(range(len(values)), key=values.__getitem__)]
    segments = [0, *accumulate(map(len, columns))]
    return {"cats": {"enc": encoded, "feature_segments": segments, "sorted_idx": order}}


def _rounded(value: float) -> float:
    """To six digits, for a number on which no prediction depends."""
    return float(f"{value:g}")


def _short(value: float | np.float32) -> float:
    """The float with the fewest digits that is read back as the same float32."""
    return float(str(np.float32(value)))
