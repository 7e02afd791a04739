"""Categories and gaps in exported files, each in its real runtime."""

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from exportkit import (
    LAYOUTS,
    RARE,
    assert_same,
    each_format,
    export,
    hard_rows,
    random_model,
    stumps,
)
from pytest import approx
from runtimes import run

from evoens.models.export.formats import export_warning, format_of, serialise
from evoens.models.table_model import TableModel


@each_format
@pytest.mark.parametrize("categories", [(20240216, 20240217, 20240218), (20240216, None, 20240218)])
def test_number_categories_that_float32_would_merge_stay_apart(categories, suffix, tmp_path):
    model = TableModel(stumps([(0, (0,), False), (0, (2,), False)]), ("day",), {0: categories})
    X = pd.DataFrame({"day": pd.Categorical([20240216, 20240217, 20240218, 20240219])})
    rows = X.astype(str) if suffix == ".h" else X
    assert run(export(model, tmp_path, suffix), rows)[1].tolist() == [1, 0, 2, 0]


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
