"""A small model as an ONNX file.

The trees become one `TreeEnsemble` operator, which takes a third of the bytes of the older tree
operators. Category splits are looked up in a table beforehand, because onnxruntime copies a
subtree for each member of a set, and so needs exponential memory for nested sets.
"""

import json
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import logit

from evoens._types import Array
from evoens.models.table_model import TableModel, check_float32_output, describe, is_text
from evoens.models.tree_sum import LEAF, TreeSum

_OPSETS = {"": 13, "ai.onnx.ml": 5}
_IR_VERSION = 10
_AT_MOST = 0  # BRANCH_LEQ
_IDLE_STUMP: dict[str, Any] = {
    "roots": [0],
    "outputs": [0],
    "feature": [0, LEAF, LEAF],
    "threshold": [0, 0, 0],
    "missing_left": [False, False, False],
    "left": [1, LEAF, LEAF],
    "right": [2, LEAF, LEAF],
    "value": [0, 0, 0],
}


def to_onnx(model: TableModel, name: str) -> bytes:
    """The bytes of the file."""
    check_float32_output(model, "ONNX")
    graph = _Graph(model.names or ())
    matrix, feature = _add_inputs(graph, model)
    scores = _add_trees(graph, model.trees, matrix, feature)
    if model.classes is None:
        bias = graph.constant(model.trees.bias.astype(np.float32))
        graph.output("prediction", np.dtype(np.float32), [1], "Add", scores, bias)
    else:
        _add_classes(graph, model, model.classes, scores)
    return graph.serialise(name, describe(model))


class _Graph:
    """Collects inputs, nodes and outputs, under short names that no column has."""

    def __init__(self, reserved: tuple[str, ...]) -> None:
        try:
            import onnx
        except ImportError as error:
            raise ImportError("ONNX files need onnx: pip install 'evoens[onnx]'") from error
        self.helper, self.tensor = onnx.helper, onnx.numpy_helper.from_array
        self.taken = set(reserved)
        self.inputs: list[Any] = []
        self.constants: list[Any] = []
        self.nodes: list[Any] = []
        self.outputs: list[Any] = []

    def input(self, name: str, dtype: type, width: int) -> str:
        self.inputs.append(self._typed(name, np.dtype(dtype), [width]))
        self.taken.add(name)
        return name

    def constant(self, values: Array) -> str:
        name = self._new_name(f"c{len(self.constants)}")
        self.constants.append(self.tensor(values, name))
        return name

    def node(self, operator: str, *inputs: str, name: str = "", **attributes: Any) -> str:
        name = self._new_name(name or f"n{len(self.nodes)}")
        self.nodes.append(self.helper.make_node(operator, inputs, [name], **attributes))
        return name

    def output(
        self, name: str, dtype: np.dtype[Any], shape: list[int], operator: str, *inputs: str
    ) -> None:
        self.outputs.append(self._typed(self.node(operator, *inputs, name=name), dtype, shape))

    def type_code(self, dtype: type | np.dtype[Any]) -> int:
        return int(self.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def serialise(self, name: str, notes: dict[str, list[Any]]) -> bytes:
        helper = self.helper
        graph = helper.make_graph(self.nodes, name, self.inputs, self.outputs, self.constants)
        opsets = [helper.make_opsetid(*opset) for opset in _OPSETS.items()]
        file = helper.make_model(
            graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="evoens"
        )
        texts = {key: json.dumps(names, separators=(",", ":")) for key, names in notes.items()}
        helper.set_model_props(file, texts)
        return bytes(file.SerializeToString())

    def _typed(self, name: str, dtype: np.dtype[Any], shape: list[int]) -> Any:
        return self.helper.make_tensor_value_info(name, self.type_code(dtype), [None, *shape])

    def _new_name(self, name: str) -> str:
        while name in self.taken:
            name += "_"
        self.taken.add(name)
        return name


def _add_inputs(graph: _Graph, model: TableModel) -> tuple[str, Array]:
    """Make the matrix that the trees read. Returns it, and the column that each node tests."""
    trees, feature = model.trees, model.trees.feature.copy()
    text = {column for column, values in model.categories.items() if is_text(values)}
    category_columns = sorted({int(trees.feature[node]) for node in trees.categories})
    if text:
        names = model.names or [f"x{column}" for column in range(trees.n_features)]
        if "" in names or len(set(names)) < len(names):
            raise ValueError("ONNX names an input after each column, so each needs its own name")
        inputs = [
            graph.input(name, object if column in text else np.float32, 1)
            for column, name in enumerate(names)
        ]
        by_threshold = feature != LEAF
        by_threshold[list(trees.categories)] = False
        numeric, feature[by_threshold] = np.unique(feature[by_threshold], return_inverse=True)
        parts, width = [inputs[column] for column in numeric], len(numeric)
        sources = {column: inputs[column] for column in category_columns}
        if not trees.n_trees:  # the trees must still be told the number of rows
            parts = [_look_up(graph, inputs[min(text)], [""], {"values_floats": [0.0]})]
    else:
        parts, width = [graph.input("X", np.float32, trees.n_features)], trees.n_features
        sources = {
            column: graph.node("Gather", "X", graph.constant(np.array([column])), axis=1)
            for column in category_columns
        }

    sides = []
    for column, source in sources.items():
        nodes = [node for node in trees.categories if trees.feature[node] == column]
        sets = sorted({trees.categories[node] for node in nodes})
        feature[nodes] = [width + sets.index(trees.categories[node]) for node in nodes]
        width += len(sets)
        sides.append(_add_sides(graph, source, sets, model.categories.get(column)))
    if sides:
        flat = graph.node("Flatten", graph.node("Concat", *sides, axis=2))
        parts.append(graph.node("Cast", flat, to=graph.type_code(np.float32)))
    return graph.node("Concat", *parts, axis=1) if len(parts) > 1 else parts[0], feature


def _add_sides(
    graph: _Graph, source: str, sets: list[tuple[int, ...]], categories: tuple[Any, ...] | None
) -> str:
    """For each row and set, 0 if the row's category is in the set, and 1 if it is not."""
    codes = sorted({code for members in sets for code in members})
    values = codes if categories is None else [categories[code] for code in codes]
    as_text = categories is not None and is_text(categories)
    keys = [str(value) if as_text else float(value) for value in values]
    if len(set(keys)) < len(keys):
        raise ValueError(f"two categories of column {source!r} have the same text")
    place = _look_up(graph, source, keys, {"values_int64s": range(len(keys))})
    # The last row serves every other value, whose place is -1.
    outside = [[code not in members for members in sets] for code in [*codes, None]]
    return graph.node("Gather", graph.constant(np.array(outside, dtype=np.uint8)), place)


def _look_up(graph: _Graph, source: str, keys: list[Any], values: dict[str, Any]) -> str:
    kind = "keys_strings" if isinstance(keys[0], str) else "keys_floats"
    attributes: dict[str, Any] = {kind: keys, **values}
    return graph.node("LabelEncoder", source, domain="ai.onnx.ml", **attributes)


def _add_trees(graph: _Graph, trees: TreeSum, matrix: str, feature: Array) -> str:
    """Sum the trees. Two classes get two scores, of which the first is always 0."""
    shift = int(trees.link == "logistic")
    if not trees.n_trees:  # the operator needs a split
        trees = replace(trees, **_IDLE_STUMP)
        feature = trees.feature
    is_leaf = trees.feature == LEAF
    is_split = ~is_leaf
    number = np.where(is_leaf, np.cumsum(is_leaf), np.cumsum(is_split)) - 1  # each kind from 0
    left, right = trees.left[is_split], trees.right[is_split]
    threshold = trees.threshold.copy()
    threshold[list(trees.categories)] = 0.5
    output = np.repeat(trees.outputs, [len(nodes) for nodes in trees.tree_nodes])
    return graph.node(
        "TreeEnsemble",
        matrix,
        domain="ai.onnx.ml",
        n_targets=len(trees.bias) + shift,
        tree_roots=number[trees.roots].tolist(),
        nodes_featureids=feature[is_split].tolist(),
        nodes_modes=graph.tensor(np.full(len(left), _AT_MOST, dtype=np.uint8)),
        nodes_splits=graph.tensor(threshold[is_split]),
        nodes_missing_value_tracks_true=trees.missing_left[is_split].astype(int).tolist(),
        nodes_truenodeids=number[left].tolist(),
        nodes_trueleafs=is_leaf[left].astype(int).tolist(),
        nodes_falsenodeids=number[right].tolist(),
        nodes_falseleafs=is_leaf[right].astype(int).tolist(),
        leaf_targetids=(output[is_leaf] + shift).tolist(),
        leaf_weights=graph.tensor(trees.value[is_leaf].astype(np.float32)),
    )


def _add_classes(graph: _Graph, model: TableModel, classes: Array, sums: str) -> None:
    bias = model.trees.bias if len(classes) > 2 else [0, model.trees.bias[0]]
    scores = ranked = graph.node("Add", sums, graph.constant(np.array(bias, dtype=np.float32)))
    if model.threshold != 0.5:
        handicap = np.array([logit(model.threshold), 0], dtype=np.float32)
        ranked = graph.node("Add", scores, graph.constant(handicap))
    labels = np.array(classes.tolist())  # numbers held as objects become int64 or float64
    if labels.dtype.kind not in "bif":
        labels = np.array([str(label) for label in classes], dtype=object)
    best = graph.node("ArgMax", ranked, axis=1, keepdims=0)
    graph.output("label", labels.dtype, [], "Gather", graph.constant(labels), best)
    graph.output("probabilities", np.dtype(np.float32), [len(classes)], "Softmax", scores)
