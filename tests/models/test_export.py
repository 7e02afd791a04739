"""Each format, in its real runtime, against the model that it was written from."""

import json
import os
import pickle
import re
import subprocess
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from exportkit import (
    AWKWARD,
    LAYOUTS,
    RARE,
    TASKS,
    THRESHOLDS,
    assert_same,
    each_format,
    export,
    hard_rows,
    random_model,
    stumps,
)
from pytest import approx
from runtimes import GCC, STRICT, onnx_feed, run, run_c, run_c_main

from evoens._files import write_files
from evoens.models.export.formats import FORMATS, export_warning, serialise
from evoens.models.table_model import TableModel
from evoens.models.tree_sum import TreeSum


@each_format
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("task", TASKS)
def test_the_runtime_predicts_the_same(task, layout, suffix, tmp_path):
    model = random_model(task, LAYOUTS[layout])
    X = hard_rows(model, LAYOUTS[layout])
    assert len(np.unique(model.predict(X), axis=0)) > 20
    assert_same(model, export(model, tmp_path, suffix), X)


@each_format
@pytest.mark.parametrize(("task", "layout"), [("regression", "text"), ("several", "numbers")])
def test_a_model_without_trees(task, layout, suffix, tmp_path):
    model = random_model(task, LAYOUTS[layout], n_trees=0)
    assert_same(model, export(model, tmp_path, suffix), hard_rows(model, LAYOUTS[layout], 200))


@each_format
def test_a_tree_of_one_leaf(suffix, tmp_path):
    nodes = [
        (-1, 0, 0, -1, -1, 5),
        (0, 0.5, 0, 2, 3, 0),
        (-1, 0, 0, -1, -1, 1),
        (-1, 0, 0, -1, -1, 2),
    ]
    model = TableModel(TreeSum("identity", 1, [10], [0, 1], [0, 0], *np.transpose(nodes)))
    assert run(export(model, tmp_path, suffix), [[0.0], [1.0]])[1].tolist() == [16, 17]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("task", ["regression", "positive", "two"])
def test_onnxs_reference_runtime_agrees(task, layout):
    import onnx
    from onnx.reference import ReferenceEvaluator

    model = random_model(task, LAYOUTS[layout], any_sets=True)
    X = hard_rows(model, LAYOUTS[layout], 60)
    file = onnx.load_from_string(serialise(model, "onnx"))
    output = ReferenceEvaluator(file).run(None, onnx_feed(file, X))[-1]
    assert output.squeeze() == approx(model.predict(X), abs=3e-6, rel=3e-6)


def test_onnx_roots_have_children_of_different_numbers(tmp_path):
    """onnxruntime 1.21 to 1.23 take any other root for a leaf."""
    import onnx

    for n_trees in range(1, 30):
        model = random_model("regression", {}, n_trees)
        nodes = onnx.load_from_string(serialise(model, "onnx")).graph.node
        [node] = [node for node in nodes if node.op_type == "TreeEnsemble"]
        ids = {attribute.name: attribute.ints for attribute in node.attribute}
        for root in ids["tree_roots"]:
            assert ids["nodes_truenodeids"][root] != ids["nodes_falsenodeids"][root]
    # Numbered in the order of the nodes, the second root's leaf and split would both be 2.
    leaves = [(-1, 0, 0, -1, -1, value) for value in (1, 2, 10, 20, 30)]
    nodes = [
        (0, 1, 0, 1, 2, 0),
        *leaves[:2],
        (0, 1, 0, 4, 5, 0),
        leaves[2],
        (0, 2, 0, 6, 7, 0),
        *leaves[3:],
    ]
    model = TableModel(TreeSum("identity", 1, [0], [0, 3], [0, 0], *np.transpose(nodes)))
    assert run(export(model, tmp_path, ".onnx"), [[1], [2], [3]])[1].tolist() == [11, 22, 32]


@pytest.mark.parametrize("suffix", [".h", ".txt"])
@pytest.mark.parametrize("bias", [-600, -100, 100, 600])
def test_the_log_link_reaches_past_float32_in_c_and_lightgbm(bias, suffix, tmp_path):
    model = TableModel(replace(stumps([(0, 0.5, False)], "log"), bias=[bias]))
    output = run(export(model, tmp_path, suffix), [[0.0], [1.0]])[1]
    assert output == approx(np.exp([bias + 1, bias]), rel=1e-12, abs=0)


@pytest.mark.parametrize("format", ["onnx", "xgboost"])
@pytest.mark.parametrize(
    ("link", "bias", "factor"), [("log", 83, 1), ("log", -83, -1), ("identity", 0, 8e37)]
)
def test_a_sum_beyond_float32_is_refused(link, bias, factor, format):
    trees = stumps([(0, 0.5, False)] * 3, link)  # no one leaf is too large
    with pytest.raises(ValueError, match=r"float32.*beyond its range"):
        serialise(TableModel(replace(trees, bias=[bias], value=factor * trees.value)), format)


def days_model():
    splits = [(1, 20240216.5, False), (1, 20240217, True), (1, 20240216, False), (0, 0.1, False)]
    return TableModel(stumps(splits, n_features=2, exact=(0, 3)), ("rate", "day"))


def test_lightgbm_compares_in_float64_where_the_model_does(tmp_path):
    days = [20240216, 20240216.5, 20240217, np.nextafter(20240217, np.inf), np.nan]
    X = pd.DataFrame({"rate": np.float32(0.1), "day": days})
    path = export(days_model(), tmp_path, ".txt")
    assert run(path, X)[1].tolist() == [15, 15, 14, 8, 10]
    assert_same(days_model(), path, X[:3].astype({"day": int}))


@pytest.mark.parametrize("format", ["onnx", "c", "xgboost"])
def test_float32_formats_refuse_to_compare_in_float64(format):
    with pytest.raises(ValueError, match=r"float32.*column 'day'.*LightGBM.*subtract a typical"):
        serialise(days_model(), format)


@pytest.mark.parametrize("format", sorted(set(FORMATS) - {"embedded"}))
def test_a_model_pickled_before_the_newer_fields_gives_the_same_file(format):
    new, old = (random_model("two", LAYOUTS["text"]) for _ in range(2))
    del vars(old)["had_gaps"], vars(old)["category_types"], vars(old.trees)["exact"]
    old = type(old)(**vars(old))  # as its holder's upgrade makes it
    vars(old.trees)["threshold"] = old.trees.threshold.astype(np.float32)
    old = pickle.loads(pickle.dumps(old))
    assert serialise(old, format) == serialise(new, format)
    assert export_warning(old, format) == ""
    assert pickle.loads(pickle.dumps(replace(old))).category_types == {}


@each_format
@pytest.mark.parametrize("task", ["regression", "positive", "two"])
@pytest.mark.parametrize("bias", [-3, -0.5, 0, 1.1])
def test_a_monotone_model_stays_exactly_monotone(bias, task, suffix, tmp_path):
    """Leaves rise by steps so small that rounding decides, in the sum and in the link."""
    rng, nodes = np.random.default_rng(0), []

    def grow(cuts, values):
        node, half = len(nodes), len(values) // 2
        nodes.append((-1, 0, False, -1, -1, values[0]))
        if half:
            sides = grow(cuts[: half - 1], values[:half]), grow(cuts[half:], values[half:])
            nodes[node] = (0, cuts[half - 1], False, *sides, 0)
        return node

    roots = []
    for step in 1e-16, 1e-9, 1e-7, 1e-7:
        values = step * rng.random(128).cumsum()
        values[-1] = 1
        roots.append(grow(np.sort(rng.uniform(1, 2, 127)), values))
    link, _, classes = TASKS[task]
    trees = TreeSum(link, 1, [bias], roots, [0] * 4, *np.transpose(nodes))
    X = np.linspace(1, 2, 2000)[:, None]
    output = run(export(TableModel(trees, classes=classes), tmp_path, suffix), X)[1]
    rising = output if classes is None else output[:, 1]
    assert np.all(np.diff(rising) >= 0)
    assert len(np.unique(rising)) > 10


@pytest.mark.parametrize("standard", ["c99", "c++11", "c++14"])
@pytest.mark.parametrize("task", TASKS)
def test_the_header_compiles_without_warnings(task, standard, tmp_path):
    model = random_model(task, RARE, any_sets=True)
    X = hard_rows(model, RARE, 200)
    compiler = ["gcc" if standard == "c99" else "g++", f"-std={standard}", "-O2", *STRICT]
    output = run_c(export(model, tmp_path, ".h"), X, [*compiler, "-Wshadow"])[1]
    assert output == approx(model.predict(X), rel=1e-12)


def test_the_thresholds_in_c_need_no_rounding():
    cuts = np.array([*THRESHOLDS, 1e-45, 32768], dtype=np.float32).tolist()
    header = serialise(TableModel(stumps([(0, cut, False) for cut in cuts])), "c").decode()
    assert list(map(Fraction, re.findall(r"x\[0\] <= (\S+?)f? ", header))) == cuts


def test_a_table_model_is_its_trees_on_codes():
    model = random_model("two", LAYOUTS["text"])
    X = hard_rows(model, LAYOUTS["text"])
    codes = X.astype(object)
    for column, values in model.categories.items():
        codes.iloc[:, column] = [values.index(v) if v in values else -1 for v in X.iloc[:, column]]
    assert np.array_equal(model.predict(X), model.trees.predict(codes.to_numpy(dtype=float)))


def awkward_model():
    model = random_model("several", {})
    trees = replace(model.trees, n_features=len(AWKWARD))
    return TableModel(trees, AWKWARD, classes=np.array(AWKWARD[:4]))


def test_names_stay_text_in_c(tmp_path):
    model = replace(awkward_model(), categories={6: AWKWARD})
    path = export(model, tmp_path, ".h")
    body = """for (int i = 0; model_column_name(i); i++) printf("%s|", model_column_name(i));
        for (int i = 0; model_class_name(i); i++) printf("%s|", model_class_name(i));"""
    assert run_c_main(path, body).decode().split("|")[:-1] == [*AWKWARD, *AWKWARD[:4]]
    assert path.read_text().isascii()
    assert "#include" not in path.read_text()
    subprocess.run([*GCC, "-Wconversion", "-Wshadow", "-fsyntax-only", "-xc", path], check=True)


@pytest.mark.parametrize("suffix", [".onnx", ".txt", ".json"])
def test_names_stay_text_in_the_other_formats(suffix, tmp_path):
    import lightgbm
    import onnx
    import xgboost

    model = awkward_model()
    path = export(model, tmp_path, suffix)
    assert_same(model, path, np.random.default_rng(0).normal(size=(50, len(AWKWARD))))
    if suffix == ".onnx":
        notes = {note.key: note.value for note in onnx.load(path).metadata_props}
    elif suffix == ".txt":
        notes = dict(line.partition("=")[::2] for line in path.read_text("utf-8").split("\n"))
        assert len(lightgbm.Booster(model_file=path).dump_model()["feature_names"]) == len(AWKWARD)
    else:
        notes = xgboost.Booster(model_file=path).attributes()
    assert json.loads(notes["columns"]) == list(AWKWARD)
    assert json.loads(notes["classes"]) == list(AWKWARD[:4])


@pytest.mark.parametrize("suffix", [".onnx", ".h", ".txt"])
def test_awkward_categories_and_columns_named_like_outputs(suffix, tmp_path):
    model = replace(random_model("two", {2: AWKWARD}), names=("label", "n0", "größe"))
    assert_same(model, export(model, tmp_path, suffix), hard_rows(model, {2: AWKWARD}))


@pytest.mark.parametrize("labels", [[False, True], [-1.0, 1.0], np.array([1, 2], dtype=object)])
def test_onnx_keeps_the_type_of_the_labels(labels, tmp_path):
    model = replace(random_model("two", {}), classes=np.array(labels))
    assert_same(model, export(model, tmp_path, ".onnx"), hard_rows(model, {}))


@pytest.mark.parametrize("suffix", [".onnx", ".h"])
def test_a_decision_threshold_is_kept(suffix, tmp_path):
    model = replace(random_model("two", {}), threshold=0.2)
    X = hard_rows(model, {})
    labels, probabilities = run(export(model, tmp_path, suffix), X)
    assert probabilities == approx(model.predict(X), abs=3e-6)
    assert np.array_equal(labels == "yes", probabilities[:, 1] > 0.2)
    assert not np.array_equal(labels == "yes", probabilities[:, 1] > 0.5)


@pytest.mark.parametrize(
    ("format", "change", "reason"),
    [
        ("lightgbm", {"threshold": 0.2}, "decision threshold of 0.2"),
        ("xgboost", {"threshold": 0.2}, "decision threshold of 0.2"),
        ("xgboost", {"categories": {2: ("é", "b")}}, "ASCII"),
        ("lightgbm", {"categories": {2: (pd.Interval(0, 1), "b")}}, "text and numbers"),
        ("onnx", {"names": ("a", "", "b")}, "its own name"),
        ("c", {"names": ("a", "b\0", "c")}, "NUL"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(format, change, reason):
    with pytest.raises(ValueError, match=reason):
        serialise(replace(random_model("two", {2: ("a", "b")}), **change), format)


@pytest.mark.parametrize("format", ["onnx", "xgboost"])
def test_a_target_too_far_from_zero_for_float32_is_refused(format):
    model = random_model("regression", {})
    with pytest.raises(ValueError, match="too coarse"):
        serialise(replace(model, trees=replace(model.trees, bias=[1e9])), format)


def test_two_headers_need_two_names(tmp_path):
    def compiles(second_name):
        first = serialise(random_model("two", {}), "c")
        both = first + serialise(random_model("two", {}, n_trees=2), "c", second_name)
        command = [*GCC, "-fsyntax-only", "-xc", "-"]
        return subprocess.run(command, input=both, capture_output=True).returncode == 0

    assert compiles("other")
    assert not compiles("model")
    with pytest.raises(ValueError, match="C identifier"):
        compiles("a b")


def test_onnx_takes_under_30_bytes_a_leaf():
    model = random_model("two", {}, n_trees=100)
    assert len(serialise(model, "onnx")) < 800 + 30 * model.trees.n_leaves


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError("no space left")

    path = tmp_path / "model.h"
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        write_files({path: b"new"})
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [("model.h", b"old")]
