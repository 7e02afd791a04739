"""The text of `describe`, followed as a person would, against the model's own predictions."""

import ast
import operator
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from explainkit import CLASSES, estimator_of, random_estimator, random_rows, stump
from pytest import approx
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

from evoens import CompressedRegressor

pytestmark = pytest.mark.filterwarnings("error")
SIGNS = {"<=": operator.le, "<": operator.lt, ">": operator.gt, ">=": operator.ge}


def passes(test, row):
    name, sign, rest = test.split(" ", 2)
    if pd.isna(row[name]):
        return rest.endswith("missing")
    if sign in SIGNS:
        return SIGNS[sign](row[name], float(rest))
    if rest in ("missing", "in {}"):
        return False
    listed = ast.literal_eval(rest.removeprefix("in ").removesuffix(" or missing"))
    return row[name] in listed if isinstance(listed, set) else row[name] == listed


def follow(text, X):
    """For each tree's heading, the number that each row gets."""
    found = {}
    for block in re.findall(r"^Tree .*(?:\n.+)+", text, re.MULTILINE):
        heading, *lines = re.sub(r"\n  (\|   )+    ", " ", block).splitlines()
        pattern = r"  ([| ]*)(?:(?:else )?if (.*?)|else)(?: \.+ +(?:x )?(\S+)(?: +\S+%)?)?"
        rules = [re.fullmatch(pattern, line).groups() for line in lines]
        found[heading] = np.array([leaf_of(rules, row) for row in X.to_dict("records")])
    return found


def leaf_of(rules, row):
    depth = 0
    for indent, test, number in rules:
        if len(indent) == 4 * depth and (test is None or passes(test, row)):
            if number:
                return float(number)
            depth += 1
    raise AssertionError("no rule applies")


def by_hand(small, X):
    text = small.describe()
    start = float(re.match(r"Start with (?:a score of )?([^,]+),", text)[1])
    numbers = np.array(list(follow(text, X).values()))
    return start * numbers.prod(axis=0) if "multiply" in text else start + numbers.sum(axis=0)


@pytest.mark.parametrize("counted", [True, False])
@pytest.mark.parametrize("link", ["identity", "log"])
def test_the_rules_give_the_prediction(link, counted):
    small, X = random_estimator(link, counted=counted), random_rows(300)
    assert by_hand(small, X) == approx(small.predict(X), rel=3e-3 * (link == "log"), abs=1e-9)
    assert ("%" in small.describe()) == counted == ("no counts" not in small.describe())


@pytest.mark.parametrize("threshold", [0.5, 0.2])
def test_the_rules_give_the_decision_between_two_classes(threshold):
    small, X = random_estimator("logistic", threshold=threshold), random_rows(300)
    pattern = r"Predict class 'yes' if the score is above ([-.\d]+).*otherwise class 'no'"
    cut, scores = float(re.search(pattern, small.describe())[1]), by_hand(small, X)
    assert "log odds of class 'yes'" in small.describe()
    assert 1 / (1 + np.exp(-scores)) == approx(small.predict_proba(X)[:, 1])
    assert cut == approx(np.log(threshold / (1 - threshold)), abs=1e-3)


def test_the_rules_give_each_classs_score():
    small, X = random_estimator("softmax"), random_rows(100)
    text = small.describe()
    for label, scores in zip(small.classes_, small.decision_function(X).T, strict=True):
        start = float(re.search(rf"class '{label}': (.*)", text)[1])
        own = [adds for heading, adds in follow(text, X).items() if f"'{label}'" in heading]
        assert scores == approx(start + sum(own))


def test_a_fitted_pipeline_is_described_in_raw_units():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"day": 20240101 + rng.integers(28, size=300), "kg": rng.normal(70, 9, 300)})
    y = 10 * (X["day"] > 20240116) + 3 * (X["kg"] > 72)
    large = make_pipeline(StandardScaler(), DecisionTreeRegressor(max_depth=2)).fit(X, y)
    small = CompressedRegressor(large, 4, random_state=0).fit(X)
    assert re.search(r"day (<=|>) 20240116.5 ", small.describe())
    assert by_hand(small, X) == approx(small.predict(X), abs=0.02)


def test_gaps_go_unmentioned_if_the_model_refuses_them():
    X = np.random.default_rng(0).normal(size=(60, 2))
    text = CompressedRegressor(LinearRegression(), 2, random_state=0).fit(X, X[:, 1]).describe()
    assert "missing" not in text
    assert "if x[1] " in text


@pytest.mark.parametrize(
    ("threshold", "exact", "test", "values"),
    [
        (2.45, (), "<= 2.45", [2.45, 2.46]),
        (7.1949997, (), "< 7.195", [7.19, 7.195]),
        (1.6500001, (), "<= 1.65", [1.65, 1.66]),
        (1e-35, (), "<= 0", [0, 1e-9]),
        (-1.0000001e-35, (), "< 0", [-1e-9, 0]),
        (-122.41942, (), "<= -122.419415", [-122.419415, -122.419414]),
        (20240116, (), "<= 20240117", [20240117, 20240118]),  # float32 rounds the first down
        (20240118, (), "< 20240119", [20240118, 20240119]),
        (20240116.5, (0,), "<= 20240116.5", [20240116, 20240117]),
        (np.finfo(np.float32).max, (), "is missing", [1e30, np.nan]),
    ],
)
def test_a_threshold_is_short_and_parts_the_same_values(threshold, exact, test, values):
    X = pd.DataFrame({"v": values})
    small = estimator_of(stump(threshold, exact=exact), ("v",))
    assert f"if v {test} ." in small.describe()
    assert by_hand(small, X).tolist() == small.predict(X).tolist() == [1, 2]


@pytest.mark.parametrize("size", [1e-30, 1e-4, 1e7, 1e200])
def test_amounts_keep_three_digits_at_any_scale(size):
    small = estimator_of(stump(values=(1.2345 * size, -6.789 * size)), ("v",))
    X = pd.DataFrame({"v": [0, 1]})
    assert by_hand(small, X) == approx(small.predict(X), rel=5e-3, abs=0)
    assert max(map(len, small.describe().splitlines())) < 80


def test_each_leaf_has_its_share_of_the_rows():
    assert estimator_of(stump(missing_left=True), ("v",)).describe().splitlines()[-3:] == [
        "Tree 1           adds  rows",
        "  if v > 0.5 .. +2.00   75%",
        "  else ........ +1.00   25%",
    ]


def test_awkward_names_stay_on_their_line():
    trees = stump(categories={0: (0, 1, 2)})
    plain = estimator_of(trees, ("v",), {0: ("a", "b", "c")}).describe()
    name, values = "two\nlines\x1b[0m", ("it's", "\r\u2028", 3)
    text = estimator_of(trees, (name,), {0: values}).describe()
    assert len(text.splitlines()) == len(plain.splitlines())
    assert all(line.isprintable() for line in text.split("\n"))
    assert f"if {name!r} is in {{\"it's\", '\\r\\u2028', 3}}" in text


def test_a_long_list_is_wrapped_and_whole():
    towns = tuple(f"town number {i}" for i in range(60))
    small = estimator_of(stump(categories={0: tuple(range(50))}), ("v",), {0: towns})
    assert max(map(len, small.describe().splitlines())) < 100
    assert by_hand(small, pd.DataFrame({"v": towns})).tolist() == [1] * 50 + [2] * 10


@pytest.mark.parametrize("link", CLASSES)
def test_a_model_without_trees(link):
    text = random_estimator(link, n_trees=0).describe()
    assert "There is no tree" in text
    assert ("1.284" if link == "log" else "0.25") in text


@pytest.mark.parametrize("counts", [[4, 1], [3, 0, 3]])
def test_impossible_counts_are_refused(counts):
    with pytest.raises(ValueError, match="counts must be at least 1 for each of the 3 nodes"):
        estimator_of(replace(stump(), counts=counts)).describe()
