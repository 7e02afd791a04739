"""Fitting with format="embedded"."""

import pickle

import devices
import numpy as np
import pandas as pd
import pytest
from devicekit import run_header
from pytest import approx
from runtimes import run
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from evoens import CompressedClassifier, CompressedRegressor
from evoens.models.embedded.packing import Packing

DEVICE = {"format": "embedded", "random_state": 0}


def sensors(n, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "adc": rng.integers(-512, 512, n),
            "celsius": np.where(rng.random(n) < 0.1, np.nan, rng.normal(20, 5, n).round(1)),
            "drift": rng.normal(0, 1e-4, n),
            "mode": rng.choice(np.array(["idle", "run", "fault", None], dtype=object), n),
            "gear": pd.Categorical(rng.choice([1, 2, 5], n)),
        }
    )
    score = X.adc / 300 + (X.celsius.fillna(30) - 20) / 5 + X.drift * 1e4
    return X, score + 2 * (X["mode"] == "fault") - (X.gear == 2)


@pytest.fixture(scope="module")
def fitted():
    X, score = sensors(400, 0)
    y = np.array(["low", "mid", "top"])[np.digitize(score, [-0.5, 1.5])]
    return CompressedClassifier(max_bytes=600, **DEVICE).fit(X, y)


def test_the_estimator_predicts_exactly_what_the_header_does(fitted, tmp_path):
    X, score = sensors(500, 1)
    X.loc[:20, "mode"], X.loc[20:40, "drift"] = "unheard of", np.nan
    for small in pickle.loads(pickle.dumps(fitted)), fitted.front_[3]:
        integers = small.to_integers(X)
        scores, labels, _ = run_header(small.export(tmp_path / "model.h"), integers)
        assert np.array_equal(scores, small.decision_function(X))
        assert np.array_equal(small.classes_[labels.astype(int)], small.predict(X))
    assert np.mean(fitted.predict(X) == fitted.classes_[np.digitize(score, [-0.5, 1.5])]) > 0.65


def test_readings_pass_as_they_are(fitted):
    X = sensors(50, 1)[0]
    integers = fitted.to_integers(X)
    assert integers.dtype == np.int16
    assert integers[:, [0, 4]].tolist() == X[["adc", "gear"]].to_numpy().tolist()
    assert integers[:, 1].tolist() == (X.celsius * 10).round().fillna(-32768).tolist()
    with pytest.raises(ValueError, match="feature names"):
        fitted.to_integers(X.iloc[:, ::-1])


def test_max_bytes_is_filled_and_kept(fitted):
    after = fitted.summary_.loc["after"]
    assert 585 < after["bytes"] <= 600
    assert fitted.summary_["bytes_of"].tolist() == ["pickle", "flash"]
    assert fitted.front_.table["bytes"].max() <= 600


@pytest.mark.skipif(not devices.have_toolchains(), reason="needs gcc for ARM and AVR")
def test_max_bytes_holds_when_linked(fitted, tmp_path):
    header = fitted.export(tmp_path / "any.inc", format="embedded").read_text()
    sizes = [devices.link(devices.label_call(header), target).flash for target in devices.TARGETS]
    assert 530 < max(sizes) <= 600


def test_other_formats_hold_the_same_rounded_model(fitted, tmp_path):
    X = sensors(200, 2)[0]
    path = fitted.export(tmp_path / "model.h", format="c")
    assert run(path, X)[1] == approx(fitted.predict_proba(X))
    with pytest.raises(ValueError, match="format"):
        fitted.export(tmp_path / "model.h", format="embeded")
    with pytest.raises(ValueError, match="has the ending of the format 'onnx'"):
        fitted.export(tmp_path / "model.onnx", format="embedded")


def test_the_search_trades_tests_for_leaves():
    X, y = make_classification(1000, 6, n_informative=5, n_redundant=0, random_state=0)
    forest = RandomForestClassifier(10, random_state=0).fit(X, y)
    free = CompressedClassifier(forest, 64, random_state=0).fit(X).trees_
    priced = CompressedClassifier(forest, 64, **DEVICE).fit(X).trees_
    tests = [len(set(zip(t.feature, t.threshold, strict=True))) for t in (free, priced)]
    assert priced.n_leaves == free.n_leaves == 64
    assert tests[1] < 0.8 * tests[0]


def test_values_widen_where_rounding_would_cost_more_than_leaves():
    X = np.arange(400.0)[:, None] % 20
    y = 1000 * (X[:, 0] > 9) + X[:, 0] % 10
    small = CompressedRegressor(DecisionTreeRegressor().fit(X, y), 24, **DEVICE).fit(X)
    assert Packing(small._small.model).node_bytes == 3


def test_a_monotone_regression_with_a_log_link(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.random((500, 2))
    y = rng.poisson(np.exp(1 + 2 * X[:, 0] + np.sin(6 * X[:, 1])))
    large = HistGradientBoostingRegressor(loss="poisson", max_iter=15, monotonic_cst=[1, 0])
    small = CompressedRegressor(large.fit(X, y), max_bytes=330, **DEVICE).fit(X)
    path = small.export(tmp_path / "model.h")
    grid = np.array([[a, b] for b in np.linspace(0, 1, 20) for a in np.linspace(-1, 2, 100)])
    scores = run_header(path, small.to_integers(grid))[0][:, 0]
    assert np.exp(scores) == approx(small.predict(grid), rel=1e-14)
    rises = np.diff(scores.reshape(20, 100))
    assert rises.min() == 0 < rises.max()
    assert "LOGARITHM" in path.read_text()


def test_a_regression_gets_no_log_link_unasked():
    X = np.random.default_rng(0).random((400, 3))
    large = DecisionTreeRegressor(random_state=0).fit(X, np.exp(2 * X.sum(axis=1)))
    assert CompressedRegressor(large, 4, random_state=0).fit(X).trees_.link == "log"
    assert CompressedRegressor(large, 4, **DEVICE).fit(X).trees_.link == "identity"


def test_times_that_float32_merges_and_sparse_rows(tmp_path):
    seconds = 1.7e9 + np.arange(200.0)[:, None]
    y = seconds[:, 0] > 1.7e9 + 77
    small = CompressedClassifier(max_leaves=2, **DEVICE).fit(seconds, y)
    rows = small.to_integers(sparse.csr_array(seconds))
    assert np.array_equal(run_header(small.export(tmp_path / "model.h"), rows)[1], y)


def test_no_split_parts_values_that_the_device_merges():
    x = np.exp(np.random.default_rng(0).uniform(-40, 40, (400, 1)))
    large = DecisionTreeRegressor(random_state=0).fit(x, np.log(x[:, 0]))
    with pytest.warns(UserWarning, match="Column 0 spans more than 16 bits"):
        small = CompressedRegressor(large, 6, **DEVICE).fit(x)
    integers, y = small.to_integers(x), large.predict(x)
    best = DecisionTreeRegressor(max_leaf_nodes=6).fit(integers, y)
    assert small.score(x, y) > best.score(integers, y) - 0.02


@pytest.mark.filterwarnings("ignore:Column 0 spans")
@pytest.mark.parametrize(
    ("least", "most", "share"), [(0.1, 300, 0.3), (1, 1e5, 0.3), (0.1, 300, 0.008)]
)
def test_zero_stays_apart_from_a_small_value_that_matters(least, most, share):
    X = np.zeros((1000, 40))
    X[: int(1000 * share), 0] = least
    X[-100:, 0] = np.linspace(least, most, 100).round(1 if least < 1 else 0)
    tree = DecisionTreeClassifier().fit(X, X[:, 0] == least)
    small = CompressedClassifier(tree, 4, **DEVICE).fit(X)
    assert len(set(small.to_integers(X)[[0, 500], 0])) == 2


@pytest.mark.filterwarnings("ignore:Column 0 spans")
def test_a_long_tail_is_kept_where_the_prediction_follows_it():
    x = np.random.default_rng(0).lognormal(3, 2.5, (1000, 1))
    tree = DecisionTreeRegressor(max_leaf_nodes=8).fit(x, x[:, 0])
    free, rounded = (
        CompressedRegressor(tree, 8, **s).fit(x) for s in ({"random_state": 0}, DEVICE)
    )
    assert rounded.score(x, x[:, 0]) > free.score(x, x[:, 0]) - 0.05


def test_a_saturated_reading_is_not_missing(tmp_path):
    X = np.tile([-32767, -5, 900, 32767, np.nan], 40)[:, None]
    y = np.isnan(X[:, 0])
    small = CompressedClassifier(max_leaves=2, **DEVICE).fit(X, y)
    assert np.array_equal(run_header(small.export(tmp_path / "m.h"), small.to_integers(X))[1], y)
    assert "is missing" in small.describe().split("Tree 1")[1].replace("not ", "")
    with pytest.raises(ValueError, match="column 0 holds infinity"):
        small.to_integers(np.array([[np.inf]]))


@pytest.mark.parametrize("limits", [{"max_bytes": 1024, **DEVICE}, {"random_state": 0}])
def test_one_threshold_takes_one_stump(limits):
    X = np.tile(np.arange(20.0), 20)[:, None]
    small = CompressedClassifier(DecisionTreeClassifier().fit(X, X[:, 0] > 7), **limits).fit(X)
    assert small.n_leaves_ == 2
    assert small.predict_proba(X)[:, 1] == approx(1.0 * (X[:, 0] > 7), abs=0.01)


def test_what_cannot_be_done_says_why(tmp_path):
    X, y = np.arange(40.0)[:, None], np.arange(40) > 9
    tree = DecisionTreeClassifier().fit(X, y)
    with pytest.raises(ValueError, match=r"smallest model takes 2\d\d bytes of flash"):
        CompressedClassifier(tree, max_bytes=100, **DEVICE).fit(X)
    unrounded = CompressedClassifier(tree, 2).fit(X)
    with pytest.raises(ValueError, match='Fit with format="embedded"'):
        unrounded.to_integers(X)
    with pytest.raises(ValueError, match='Fit with format="embedded"'):
        unrounded.export(tmp_path / "model.h", format="embedded")
    assert not list(tmp_path.iterdir())
