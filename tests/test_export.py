"""Each format, in its real runtime, against the model that it was written from."""

import json
import os
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from runtimes import GCC, RUNTIMES, onnx_feed, run, run_c_main

from evoens.models.export_formats import format_of, serialise, write_whole
from evoens.models.table_model import TableModel
from evoens.models.tree_sum import TreeSum

LARGEST = np.finfo(np.float32).max
THRESHOLDS = np.array([0.1, -0.3, 1e-35, 1.0, 2.5, 16777216, -1e20, LARGEST], dtype=np.float32)
WORDS = tuple(f"w{i}" for i in range(70))
TASKS = {
    "regression": ("identity", 1, None),
    "two": ("logistic", 1, np.array(["no", "yes"])),
    "several": ("softmax", 4, np.array([3, 5, 7, 11])),
}
# Columns 0 and 1 are numbers. Each layout gives the others' categories; None is for plain codes.
LAYOUTS = {
    "numbers": {},
    "codes": {2: None},
    "categories": {2: (30, -5, 9, 4), 3: None},
    "text": {2: WORDS, 3: (30, -5, 9, 4), 4: None},
}
AWKWARD = ("a */ b /* c", 'say "hi"\\', "two\nlines\r", "what??/", "größe 名", "a=b, [c]<{d}", "%s")

each_format = pytest.mark.parametrize("suffix", RUNTIMES)


def random_model(task, layout, n_trees=9):
    """Random trees, of which the last class of several gets none."""
    rng = np.random.default_rng(0)
    link, n_outputs, classes = TASKS[task]
    nodes, sets = [], {}

    def grow(depth):
        node = len(nodes)
        nodes.append((-1, 0, False, -1, -1, np.float32(rng.normal())))
        if depth == 0 or (depth < 4 and rng.random() < 0.6):
            column = rng.integers(2 + len(layout))
            if column in layout:
                n = len(layout[column] or range(40))
                sets[node] = tuple(sorted(rng.choice(n, rng.integers(1, n), False).tolist()))
            missing_left = column not in layout and rng.random() < 0.5
            split = column, rng.choice(THRESHOLDS), missing_left
            nodes[node] = (*split, grow(depth + 1), grow(depth + 1), 0)
        return node

    roots = [grow(0) for _ in range(n_trees)]
    outputs = rng.integers(max(1, n_outputs - 1), size=n_trees)
    arrays = np.reshape(nodes, (-1, 6)).T
    trees = TreeSum(
        link, 2 + len(layout), rng.normal(size=n_outputs), roots, outputs, *arrays, sets
    )
    names = tuple(f"column {i}" for i in range(trees.n_features))
    return TableModel(trees, names, {c: v for c, v in layout.items() if v}, classes)


def hard_rows(model, layout, n=1500):
    """Values on each threshold, a float32 or float64 step away, and where rounding turns."""
    rng = np.random.default_rng(1)
    with np.errstate(over="ignore"):
        steps = [np.nextafter(THRESHOLDS, np.float32(end)) for end in (-np.inf, np.inf)]
    on = THRESHOLDS.astype(float)
    points = np.concatenate([on, *steps, *((on + step) / 2 for step in steps)])
    points = np.concatenate([points, np.nextafter(points, -np.inf), np.nextafter(points, np.inf)])
    points = np.concatenate([points, [np.nan, np.inf, -np.inf, 0, -0.0, 1e-40, 1e300] * 4])
    columns = [rng.choice(points, n), rng.choice(points, n)]
    for values in layout.values():
        if values is None:
            columns.append(rng.choice([*range(45), -1, 1000, np.nan, np.nan], n))
        else:
            unseen = "new" if isinstance(values[0], str) else 77
            drawn = pd.Categorical([*values, unseen, None])
            columns.append(drawn[rng.integers(len(drawn), size=n)])
    return pd.DataFrame(dict(zip(model.names, columns, strict=True)))


def export(model, folder, suffix):
    path = folder / f"model{suffix}"
    write_whole(path, serialise(model, format_of(path)))
    return path


def assert_same(model, path, X):
    labels, output = run(path, X)
    expected = model.predict(X)
    assert output == approx(expected, abs=1e-12 if path.suffix in (".h", ".txt") else 3e-6)
    if model.classes is not None:
        assert list(map(str, labels)) == list(map(str, model.classes[expected.argmax(axis=1)]))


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


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("task", ["regression", "two"])
def test_onnxs_reference_runtime_agrees(task, layout):
    from onnx.reference import ReferenceEvaluator

    model = random_model(task, LAYOUTS[layout])
    X = hard_rows(model, LAYOUTS[layout], 60)
    evaluator = ReferenceEvaluator(serialise(model, "onnx"))
    output = evaluator.run(None, onnx_feed(evaluator.input_names, X))[-1]
    assert output.squeeze() == approx(model.predict(X), abs=3e-6)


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
        write_whole(path, b"new")
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [("model.h", b"old")]
