"""The format "embedded": its scales, its rounding, and its header as compiled for this machine."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from devicekit import LINKS, SHAPES, rounded_model, rows_near_thresholds, run_header, write_header
from exportkit import AWKWARD, random_model, stumps
from pytest import approx
from runtimes import GCC, STRICT, c_string, run_c_main

from evoens.models.embedded.inputs import to_integers
from evoens.models.embedded.packing import Packing
from evoens.models.embedded.rounding import round_leaves, round_thresholds, rounding_error
from evoens.models.embedded.scales import Scale, choose_scales
from evoens.models.export.formats import serialise
from evoens.models.foreign.large_model import decide
from evoens.models.table_model import TableModel, encode

CPP = ["g++", "-std=c++11", "-x", "c++", *STRICT]
CHECKED = [*GCC, "-fsanitize=undefined", "-fno-sanitize-recover=all"]
CASES = [(shape, list(LINKS)[i % 4]) for i, shape in enumerate(SHAPES)]
CASES += [("plain", "logistic"), ("sets", "softmax"), ("no tree", "identity")]


@pytest.mark.parametrize(("shape", "link"), CASES)
def test_the_header_gives_exactly_the_models_scores_and_labels(shape, link, tmp_path):
    model = rounded_model(link, **SHAPES[shape])
    X = rows_near_thresholds(model, 600)
    compiler = CPP if link in ("softmax", "log") else CHECKED
    scores, labels, shares = run_header(
        write_header(model, tmp_path), to_integers(model, X), compiler
    )
    matrix = encode(X, range(X.shape[1]), model.categories)
    assert np.array_equal(scores, model.trees.decision_function(matrix))
    assert len(np.unique(scores, axis=0)) > 10 or shape == "no tree"
    if model.classes is not None:
        assert np.array_equal(labels, decide(model.predict(X), 0.3))
        assert shares == approx(model.predict(X), abs=3e-4)


def test_the_shapes_have_every_width_of_field():
    packings = [Packing(rounded_model("logistic", **shape)) for shape in SHAPES.values()]
    assert {packing.cut_bytes for packing in packings} == {2, 3, 4}
    assert {packing.node_bytes for packing in packings} == {2, 3}
    assert {6, 7, 9} <= {packing.test_bits for packing in packings}


def test_tied_classes_give_the_first(tmp_path):
    trees = replace(stumps([(0, 0.5, True)], "softmax"), bias=[0, 1, 1], outputs=[0])
    model = TableModel(trees, classes=np.arange(3))
    model = round_leaves(round_thresholds(model, {0: Scale()}), 2)
    assert run_header(write_header(model, tmp_path), np.int16([[0], [1]]))[1].tolist() == [0, 1]


def test_a_shared_test_is_stored_once():
    def table(thresholds):
        model = TableModel(stumps([(0, threshold, True) for threshold in thresholds]))
        return Packing(round_leaves(round_thresholds(model, {0: Scale()}), 2)).table

    # A test of two bytes; a length and a split of two for each tree; and a last zero.
    assert len(table([3.5, 3.2, 3.9])) == 2 + 3 * 3 + 1
    assert len(table([3.5, 4.5, 5.5])) == 3 * 2 + 3 * 3 + 1
    assert len(table([3.5, 4.5, 5.5, -32000])) == 4 * 2 + 4 * 3 + 1  # one column leaves 15 bits


def test_the_header_has_no_floats_and_includes_only_types(tmp_path):
    header = serialise(rounded_model("softmax", **SHAPES["sets"]), "embedded").decode()
    assert not re.search("float|double|alloc", header)
    assert re.findall("#include <(.*)>", header) == ["stdint.h", "avr/pgmspace.h"]


def test_awkward_names_and_categories_stay_text(tmp_path):
    splits = [(0, (0, 2), False), (0, (1, 2, 4), True), *((c, 0.5, True) for c in range(1, 7))]
    trees = replace(stumps(splits, "softmax", 7), bias=np.zeros(7))
    model = TableModel(trees, AWKWARD, {0: AWKWARD}, np.array(AWKWARD))
    model = round_leaves(round_thresholds(model, dict.fromkeys(range(1, 7), Scale(1, 2))), 2)
    texts = [*AWKWARD, AWKWARD[0] + "more", AWKWARD[0][:3], ""]
    body = "".join(f'printf("%d ", model_code(0, {c_string(text)}));' for text in texts)
    body += """printf("%d %d|", model_code(0, 0), model_code(1, "%s"));
        for (int i = 0; i < 7; i++) printf("%s|%s|", model_class_name(i), model_column_name(i));"""
    X = pd.DataFrame({0: [*texts, None]} | dict.fromkeys(range(1, 7), 0))
    expected = " ".join(map(str, [*to_integers(model, X)[:, 0], -1]))
    assert expected.split()[:6] == ["0", "1", "2", "-1", "1", "-1"]  # no split parts 1 and 4
    for compiler in GCC, CPP:
        printed = run_c_main(write_header(model, tmp_path), body, compiler=compiler).decode()
        assert printed.split("|") == [expected, *np.repeat(AWKWARD, 2), ""]


def test_the_comments_formulas_give_the_integers():
    model = rounded_model("identity", n_trees=20)
    formulas = re.findall(
        r"x\[(\d+)\] = (.*)", serialise(model, "embedded").decode().split("*/")[0]
    )
    assert len(formulas) == 7
    X = rows_near_thresholds(model, 1)
    for column, (offset, factor) in model.scales.items():
        X[column] = offset + 123.2 / factor
    integers = to_integers(model, X)[0]
    for column, formula in formulas:
        value = eval(formula.replace(f"column {column}", repr(float(X.iloc[0, int(column)]))))
        assert round(value) == integers[int(column)] == 123


def test_a_model_that_is_not_rounded_is_refused():
    with pytest.raises(ValueError, match='Fit with format="embedded"'):
        serialise(random_model("two", {}), "embedded")


def test_the_rounding_error_is_that_on_rows():
    trees = stumps([(0, 0.5, True), (1, 0.5, True)], n_features=2)
    trees = replace(trees, value=[0, 0.31, -1.7, 0, 2.9, 0.013], counts=[4, 1, 3, 4, 2, 2])
    rounded = round_leaves(round_thresholds(TableModel(trees), {0: Scale(), 1: Scale()}), 2)
    X = np.array([[a, b] for a in (0, 1, 1, 1) for b in (0, 1)], dtype=float)
    change = rounded.predict(X) - trees.predict(X)
    assert rounding_error(trees, rounded.trees) == approx(np.mean(change**2))
    assert 0 < np.abs(change).max() < 3 / 255


def test_many_large_leaves_cannot_overflow_16_bits(tmp_path):
    trees = replace(stumps([(0, 0.5, True)] * 20), value=np.tile([0, 1, 0], 20))
    model = round_leaves(round_thresholds(TableModel(trees), {0: Scale()}), 3)
    assert model.predict(np.zeros((1, 1))) == approx(20, rel=1e-3)
    assert 2**13 < 20 / model.step < 2**15


def test_a_target_that_varies_little_around_a_huge_value_is_refused():
    model = round_thresholds(
        TableModel(replace(stumps([(0, 0.5, True)]), bias=[1e9])), {0: Scale()}
    )
    with pytest.raises(ValueError, match="Subtract a typical value"):
        round_leaves(model, 2)


def scale_of(values, narrow_bits):
    return choose_scales({0: values}, np.ones(len(values)), [0], narrow_bits)[0]


@pytest.mark.parametrize(
    ("values", "scale"),
    [
        (np.arange(-32767, 32768), Scale()),
        (np.arange(-400, 850) / 10, Scale(0, 10)),
        (np.arange(-400, 850, dtype=np.float32) / np.float32(100), Scale(0, 100)),
        (np.arange(0, 100_000), Scale(0, 0.2)),
        (np.array([np.nan, np.inf]), Scale()),
    ],
)
def test_readings_and_decimals_get_plain_scales(values, scale):
    assert scale_of(values.astype(float), 0) == scale


@pytest.mark.parametrize("narrow_bits", [0, 12])
def test_any_column_keeps_its_percentiles_apart(narrow_bits):
    rng = np.random.default_rng(0)
    normal = rng.normal(size=3000)
    marked = np.where(rng.random(3000) < 0.1, -1e12, normal)
    columns = [normal * 1e-20, normal * 1e25, 47.5 + normal / 100, 1.7e9 + normal, marked]
    for values in [*columns, np.exp(2 * normal)]:
        scale = scale_of(values, narrow_bits)
        integers = scale.to_integers(np.percentile(values, range(11, 100), method="nearest"))
        assert np.mean(np.diff(integers.astype(int)) > 0) > 0.94


def test_scales_are_narrow_only_if_every_usable_column_allows():
    smooth, readings = np.random.default_rng(0).normal(size=500), np.arange(500.0) * 20
    for usable, is_narrow in ([0], True), ([0, 1], False):
        scales = choose_scales({0: smooth, 1: readings}, np.ones(500), usable, 12)
        assert (np.ptp(scales[0].to_integers(smooth).astype(int)) < 2**12) == is_narrow
        assert scales[1] == Scale()


@pytest.mark.parametrize("decimals", [0, 1, 2])
@pytest.mark.parametrize("span", [5000, 90_000, 700_000, 3_000_000])
def test_no_value_of_a_coarse_grid_is_halfway_between_integers(span, decimals):
    values = (np.random.default_rng(0).integers(span, size=3000) + 40_000) / 10**decimals
    offset, factor = scale = scale_of(values, 12 if span == 5000 else 0)
    for kind in np.float32, np.float64:
        scaled = (values.astype(kind) - kind(offset)) * kind(factor)
        assert np.mean(np.floor(scaled + 0.5) != scale.to_integers(values)) < 0.004
        assert np.mean(np.ceil(scaled - 0.5) != scale.to_integers(values)) < 0.004


def test_the_comment_lists_the_codes_of_categories():
    splits = [(0, (0, 2), False), (1, (100,), False), (2, (), True)]
    model = TableModel(stumps(splits, n_features=3), None, {0: (200.0, 0.5, 7.0), 2: (None,)})
    header = serialise(round_leaves(model, 2), "embedded").decode()
    assert 'x[0] = the code of column 0: 0 for "200", 0 for "7", -1 for any other' in header
    assert 'x[1] = the code of column 1: 0 for "100", -1 for any other' in header
    assert "x[2] = the code of column 2: -1 for any other" in header
