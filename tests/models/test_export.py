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
    hard_rows,
    random_model,
    stumps,
)
from pytest import approx
from runtimes import GCC, RUNTIMES, STRICT, onnx_feed, run, run_c, run_c_main

from evoens._files import write_files
from evoens.models.export.formats import FORMATS, export_warning, format_of, serialise
from evoens.models.table_model import TableModel
from evoens.models.tree_sum import TreeSum

each_format = pytest.mark.parametrize("suffix", RUNTIMES)


def export(model, folder, suffix):
    path = folder / f"model{suffix}"
    write_files({path: serialise(model, format_of(path))})
    return path


def assert_same(model, path, X):
    labels, output = run(path, X)
    expected = model.predict(X)
    tolerance = 1e-12 if path.suffix in (".h", ".txt") else 3e-6
    assert output == approx(expected, **{"rel" if model.trees.link == "log" else "abs": tolerance})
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


@each_format
@pytest.mark.parametrize("categories", [(20240216, 20240217, 20240218), (20240216, None, 20240218)])
def test_number_categories_that_float32_would_merge_stay_apart(categories, suffix, tmp_path):
    model = TableModel(stumps([(0, (0,), False), (0, (2,), False)]), ("day",), {0: categories})
    X = pd.DataFrame({"day": pd.Categorical([20240216, 20240217, 20240218, 20240219])})
    rows = X.astype(str) if suffix == ".h" else X
    assert run(export(model, tmp_path, suffix), rows)[1].tolist() == [1, 0, 2, 0]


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


@pytest.mark.parametrize("suffix", [".onnx", ".h"])
@pytest.mark.parametrize("layout", [RARE, LAYOUTS["categories"]], ids=["text", "numbers"])
def test_onnx_and_c_tell_gaps_from_unseen_categories(layout, suffix, tmp_path):
    model = random_model("regression", layout, 30, any_sets=True)
    path = export(model, tmp_path, suffix)
    assert_same(model, path, hard_rows(model, layout))
    assert export_warning(model, format_of(path)) == ""


@pytest.mark.parametrize("suffix", [".txt", ".json"])
@pytest.mark.parametrize("had_gaps", [(), (2,), (2, 3, 4)])
def test_boosters_send_gaps_and_unseen_categories_one_way(had_gaps, suffix, tmp_path):
    """Plain number columns stay exact, as an unseen number does not become NaN."""
    import lightgbm
    import xgboost

    model = replace(random_model("regression", RARE, 30, any_sets=True), had_gaps=had_gaps)
    X = hard_rows(model, RARE)
    merged, positions = X.copy(), X.copy()
    for column, unseen in (2, "new"), (3, 77):
        name, values = model.names[column], RARE[column]
        known = X[name].notna() & (X[name] != unseen)
        merged[name] = X[name].where(known, None if column in had_gaps else unseen)
        rare = [code for code, value in enumerate(values) if value is None]
        positions[name] = np.resize([*rare, len(values), np.nan], len(X))
        positions.loc[known, name] = [values.index(value) for value in X[name][known]]
    expected = model.predict(merged)
    assert not np.allclose(expected, model.predict(X))
    path = export(model, tmp_path, suffix)
    assert run(path, X)[1] == approx(expected, abs=1e-5)
    if suffix == ".txt":
        from_array = lightgbm.Booster(model_file=path).predict
    else:
        from_array = xgboost.Booster(model_file=path).inplace_predict
    assert from_array(positions.to_numpy()) == approx(expected, abs=1e-5)


@each_format
@pytest.mark.parametrize("categories", [("a", "b"), (1, 2), (None, None), None], ids=str)
def test_a_split_of_gaps_from_all_else(categories, suffix, tmp_path):
    listed = {0: categories} if categories else {}
    model = TableModel(stumps([(0, (), True)]), ("c",), listed, had_gaps=(0,))
    values = [*(categories or (1, 2)), np.nan]
    X = pd.DataFrame({"c": pd.Categorical(values) if categories else values})
    assert_same(model, export(model, tmp_path, suffix), X)


def test_an_empty_text_that_is_a_category_is_no_gap_in_onnx(tmp_path):
    model = TableModel(stumps([(0, (1,), True)]), ("c",), {0: ("", "b")})
    X = pd.DataFrame({"c": ["", "b", "new"]})
    assert run(export(model, tmp_path, ".onnx"), X)[1].tolist() == [0, 1, 0]
    assert "missing value in column 'c'" in export_warning(model, "onnx")


def test_the_warning_names_each_column_that_differs():
    splits = [(0, (0,), True), (1, (0,), True), (2, (0,), False), (3, (0,), True)]
    categories = {0: ("a", "b"), 1: ("a", "b"), 2: ("a", None), 4: ("a", None)}
    model = TableModel(stumps(splits, n_features=5), tuple("pqrst"), categories, had_gaps=(0, 2))
    assert export_warning(model, "lightgbm") == (
        "Unlike the model, the file treats a rare or unseen category in column 'p' as missing. "
        "Unlike the model, the file treats a missing value in column 'q' as an unseen category."
    )
    extra = export_warning(model, "xgboost").removeprefix(export_warning(model, "lightgbm"))
    assert "rare categories of column 'r': pass NaN" in extra


@each_format
def test_large_whole_numbers_as_plain_categories(suffix, tmp_path):
    model = TableModel(stumps([(0, (0, 40_000, 2**20), False), (0, (2**20 - 1,), True)]))
    X = [[0], [-0.0], [40_000], [2**20 - 1], [2**20], [2**20 + 1], [-1], [np.nan]]
    assert run(export(model, tmp_path, suffix), X)[1].tolist() == [1, 1, 1, 2, 1, 0, 0, 2]


@each_format
def test_a_file_lists_only_the_categories_that_it_needs(suffix, tmp_path):
    towns = ("Bern", None, "Lyon", "Oslo", None)
    model = TableModel(stumps([(1, (2,), False)], n_features=2), ("id", "town"), {0: (), 1: towns})
    X = pd.DataFrame({"id": list("pqrs"), "town": ["Bern", "Graz", "Lyon", "Oslo"]})
    path = export(model, tmp_path, suffix)
    assert run(path, X)[1].tolist() == [0, 0, 1, 0]
    content = path.read_bytes()
    if suffix == ".json":
        listed = json.loads(content)["learner"]["gradient_booster"]["model"]["cats"]["enc"]
        assert [bytes(column["values"]) for column in listed] == [b"", b"Bern~0LyonOslo"]
    else:
        assert re.findall(rb"Bern|Lyon|Oslo|None|null", content) == [b"Lyon"]
    if suffix == ".txt":
        assert content.endswith(b'pandas_categorical:[[], ["~0", "~1", "Lyon"]]\n')


@pytest.mark.parametrize("suffix", [".onnx", ".h", ".txt"])
@pytest.mark.parametrize("categories", [(False, True), (0.5, 1.5), (-1, -2)], ids=str)
def test_placeholders_beside_categories_that_are_not_text(categories, suffix, tmp_path):
    model = TableModel(stumps([(0, (1,), False)]), ("c",), {0: categories})
    X = pd.DataFrame({"c": pd.Categorical([*categories, None])})
    assert run(export(model, tmp_path, suffix), X)[1].tolist() == [0, 1, 0]


def test_an_ignored_column_of_number_categories_stays_a_number_in_onnx():
    import onnx

    trees = stumps([(0, 0.5, False)], n_features=2)
    model = TableModel(trees, categories={1: ()}, category_types={1: "int64"})
    [given] = onnx.load_from_string(serialise(model, "onnx")).graph.input
    assert given.name == "X"


def test_xgboost_takes_any_categories_if_it_splits_none(tmp_path):
    import xgboost

    trees = stumps([(0, 0.5, False)], n_features=3)
    model = TableModel(trees, ("x", "id", "town"), {1: (), 2: ("Zürich", "Bern")})
    X = pd.DataFrame(
        {"x": [0, 1], "id": pd.Categorical([7, 8]), "town": pd.Categorical(["p", "q"])}
    )
    booster = xgboost.Booster(model_file=export(model, tmp_path, ".json"))
    assert booster.inplace_predict(X).tolist() == [1, 0]


@pytest.mark.parametrize("dtype", [f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)])
def test_xgboost_takes_number_categories_of_the_width_of_the_fit(dtype, tmp_path):
    import xgboost

    least, most = np.iinfo(dtype).min, min(np.iinfo(dtype).max, 2**63 - 1)
    trees = stumps([(0, (0,), False), (0, (2,), False)])
    model = TableModel(trees, ("c",), {0: (most, None, least, 20)}, category_types={0: dtype})
    X = pd.DataFrame({"c": pd.Categorical(np.array([least, 20, most], dtype=dtype))})
    booster = xgboost.Booster(model_file=export(model, tmp_path, ".json"))
    assert booster.inplace_predict(X).tolist() == [2, 0, 1]
    [(_, listed)] = booster.get_categories(export_to_arrow=True).to_arrow()
    X["c"] = X["c"].cat.set_categories(listed.to_numpy())  # with the placeholder
    assert booster.inplace_predict(X).tolist() == [2, 0, 1]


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
