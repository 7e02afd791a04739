"""The SQL expression, run by SQLite and DuckDB, against the model's own predictions."""

import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest
from exportkit import AWKWARD, LAYOUTS, RARE, TASKS, hard_rows, random_model, stumps
from numpy.testing import assert_allclose

from evoens import CompressedClassifier
from evoens.models.export.sql import to_sql
from evoens.models.table_model import TableModel
from evoens.models.tree_sum import TreeSum

TEXTS = (*AWKWARD, "it's", "\\'", "a -- b", "'); DROP TABLE t; --", "{0} ? $1 :x", "no\xa0break")


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def in_sqlite(X, query):
    cells = X.astype(object).where(X.notna(), None).reset_index(drop=True)
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE t (row_id, {', '.join(map(quoted, X))})")
        database.executemany(f"INSERT INTO t VALUES (?{', ?' * X.shape[1]})", cells.itertuples())
        return [row[0] for row in database.execute(query)]


@pytest.fixture(scope="module")
def in_duckdb():
    with pytest.importorskip("duckdb").connect(config={"threads": 1}) as database:

        def run(X, query):
            database.register("frame", X.assign(row_id=range(len(X))))
            database.execute("CREATE OR REPLACE TABLE t AS FROM frame")
            for name in map(quoted, X.select_dtypes("floating")):  # half of the gaps become NaN
                database.execute(f"UPDATE t SET {name} = 'NaN' WHERE {name} IS NULL AND row_id % 2")
            return [row[0] for row in database.execute(query).fetchall()]

        yield run


@pytest.fixture(params=["sqlite", "duckdb"])
def engine(request):
    return in_sqlite if request.param == "sqlite" else request.getfixturevalue("in_duckdb")


def select(engine, model, X, around="{}"):
    expression = around.format(to_sql(model, "model").decode().strip())
    return engine(X, f"SELECT {expression} AS prediction FROM t ORDER BY row_id")


def assert_agrees(engine, model, X):
    found, expected = select(engine, model, X), model.predict(X)
    if model.trees.link == "softmax":
        assert found == model.classes[expected.argmax(axis=1)].tolist()
    else:
        assert {type(value) for value in found} == {float}
        assert_allclose(found, expected if expected.ndim == 1 else expected[:, 1], rtol=1e-11)


def set_splits(column=0):
    """Lists of none, one and two categories, with gaps on either side."""
    return [(column, codes, left) for codes in [(), (0,), (0, 1)] for left in (False, True)]


@pytest.mark.parametrize("layout", [LAYOUTS["text"], RARE], ids=["text", "rare"])
@pytest.mark.parametrize("task", TASKS)
def test_agrees_on_hard_rows(engine, task, layout):
    model = random_model(task, layout, any_sets=True)
    assert_agrees(engine, model, hard_rows(model, layout, 600))


@pytest.mark.parametrize("exact", [False, True])
def test_each_threshold_parts_neighbouring_floats(engine, exact):
    rng = np.random.default_rng(0)
    cuts = np.append(rng.normal(size=28) * 10.0 ** rng.integers(-30, 30, 28), [0, 20240101])
    splits = [(0, cut, i % 2) for i, cut in enumerate(cuts)]
    model = TableModel(stumps(splits, exact=range(0, 90, 3) if exact else ()))
    on = cuts.astype(np.float32)
    points = np.append(cuts, (on.astype(float) + np.nextafter(on, np.float32(np.inf))) / 2)
    points = [*points, *np.nextafter(points, np.inf), *np.nextafter(points, -np.inf), np.nan]
    X = pd.DataFrame({"x0": points})
    assert select(engine, model, X) == model.predict(X).tolist()


@pytest.mark.parametrize(
    "cells",
    [
        pd.array([True, False, None], "boolean"),
        np.array([0.1, 0.10000001, np.nan, np.nan], np.float32),
        np.array([-128, 0, 1], np.int8),
        np.array([-(2**63), 2**24 + 1, 2**24 + 2]),
        np.array([0, 200], np.uint8),
    ],
    ids=lambda cells: str(cells.dtype),
)
def test_number_columns_of_any_type(engine, cells):
    splits = [(0, cut, left) for cut in (0.1, 0.5, 2**24) for left in (False, True)]
    assert_agrees(engine, TableModel(stumps(splits)), pd.DataFrame({"x0": cells}))


@pytest.mark.parametrize(
    ("categories", "cells"),
    [
        ((True, False), pd.array([True, False, None], "boolean")),
        ((0.1, np.inf), [0.1, np.inf, -np.inf, 0.10000000000000002, np.nan, np.nan]),
        ((2**60 + 1, -3), [2**60 + 1, 2**60, -3]),
        ((3, 4), ["3", "4", "5", None]),
        (("", "a"), ["", "a", "A", "a ", None]),
        (("a", "not in the ENUM"), pd.Categorical(["a", "b", None])),
        (("x0", "b"), ["x0", "b", "c"]),
        ((None, None), ["a", None]),
    ],
)
def test_categories_of_any_type(engine, categories, cells):
    model = TableModel(stumps(set_splits()), categories={0: categories})
    assert_agrees(engine, model, pd.DataFrame({"x0": cells}))


def test_a_gap_among_numbers_that_are_all_rare(engine):
    model = TableModel(stumps(set_splits()), None, {0: (None, None)}, category_types={0: "float64"})
    assert_agrees(engine, model, pd.DataFrame({"x0": [1, np.nan, np.nan]}))


def test_names_and_categories_stay_text(engine):
    n = len(TEXTS)
    trees = stumps([(i, ((i + 1) % n,), i % 2) for i in range(n)], n_features=n)
    model = TableModel(trees, TEXTS, dict.fromkeys(range(n), TEXTS))
    assert_agrees(engine, model, pd.DataFrame(dict.fromkeys(TEXTS, (*TEXTS, "new", None))))


@pytest.mark.parametrize("names", [("score", "label"), ("place", "scores"), ("1", "true")])
def test_names_that_look_like_something_else(engine, names):
    trees = stumps([(0, 0.5, False), (1, 0.5, True)], "softmax", 2)
    trees = replace(trees, bias=[0.5, 0, 0], outputs=[1, 2])
    X = pd.DataFrame(zip([0, 1, 1], [True, True, False], strict=True), columns=names)
    assert select(engine, TableModel(trees, names, classes=np.array(TEXTS[-3:])), X) == [
        TEXTS[-2],
        TEXTS[-3],
        TEXTS[-1],
    ]


def test_the_first_of_many_tied_classes_wins_and_each_tree_is_written_once(engine):
    trees = replace(stumps([(0, 0, False)], "softmax"), bias=np.arange(600) >= 7, outputs=[3])
    model = TableModel(trees, classes=np.arange(600, 0, -1))
    assert select(engine, model, pd.DataFrame({"x0": [0, 1]})) == [597, 593]
    assert to_sql(model, "model").count(b"<=") == 1


@pytest.mark.parametrize("task", TASKS)
def test_a_model_without_trees(engine, task):
    assert_agrees(engine, random_model(task, {}, n_trees=0), pd.DataFrame({"a": [1], "b": [2]}))


@pytest.mark.parametrize(("link", "expected"), [("logistic", [0, 1]), ("log", [0, np.inf])])
def test_exp_may_overflow(engine, link, expected):
    model = TableModel(replace(stumps([(0, 0, False)], link), value=[0, -1000, 1000]))
    assert select(engine, model, pd.DataFrame({"x0": [0, 1]})) == expected


def test_more_trees_than_an_expression_may_have_levels(engine):
    n, one = 1100, stumps([(0, 0, False)])
    roots = np.arange(0, 3 * n, 3)
    shifted = (np.tile(side, n) + roots.repeat(3) for side in (one.left, one.right))
    tests = np.tile(one.feature, n), np.arange(3 * n), np.zeros(3 * n)
    trees = TreeSum("identity", 1, [0], roots, 0 * roots, *tests, *shifted, np.tile(one.value, n))
    assert select(engine, TableModel(trees), pd.DataFrame({"x0": [-1, 301]})) == [n, n - 101]


@pytest.mark.parametrize("missing_left", [False, True])
def test_a_tree_deeper_than_the_parser_s_stack(engine, missing_left):
    n, nodes = 120, []
    for i in range(n):  # each split cuts off the largest value
        nodes += [(0, n - i, missing_left, 2 * i + 2, 2 * i + 1, 0), (-1, 0, 0, -1, -1, i)]
    trees = TreeSum("identity", 1, [0], [0], [0], *np.transpose([*nodes, (-1, 0, 0, -1, -1, n)]))
    assert_agrees(engine, TableModel(trees), pd.DataFrame({"x0": [*range(n + 2), None, None]}))


@pytest.mark.parametrize("categories", [{}, {0: ("a", "b")}])
def test_sqlite_gives_null_for_a_misspelt_column(categories):
    model = TableModel(stumps(set_splits()), ("age",), categories)
    assert select(in_sqlite, model, pd.DataFrame({"aeg": [1, 2]})) == [None, None]


def test_sqlite_reads_numbers_from_text_but_not_a_blank_as_zero():
    model = TableModel(stumps([(0, 5, False)]))
    assert select(in_sqlite, model, pd.DataFrame({"x0": ["4.5", "10", ""]})) == [1, 0, None]


@pytest.mark.parametrize(
    ("names", "categories", "message"),
    [
        (("age", "Age"), ("a", "b"), "ignore case.*'age'"),
        (("", "b"), ("a", "b"), "needs a name"),
        (("a\0", "b"), ("a", "b"), "NUL"),
        (("a", "b"), ("x\0", "y"), "NUL"),
        (("a", "b"), ("\ud800", "y"), "Unicode"),
        (("a", "b"), ("x", 1), "column 'a' are int and str"),
        (("a", "b"), (date(2020, 1, 1), None), "are date"),
    ],
)
def test_refuses_what_sql_cannot_hold(names, categories, message):
    model = TableModel(stumps(set_splits(), n_features=2), names, {0: categories})
    with pytest.raises(ValueError, match=message):
        to_sql(model, "model")


def test_columns_that_no_tree_tests_may_be_absent_or_badly_named(engine):
    model = TableModel(stumps([(0, 0, False)], n_features=5), ("é", "É", "", "b\0", "B\0"))
    assert select(engine, model, pd.DataFrame({"é": [0, 1]}), "2 * ({}) - 1") == [1, -1]


@pytest.fixture(scope="module")
def fitted():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"it's": rng.normal(size=200), 'a "b"': rng.choice([*TEXTS[:3], None], 200)})
    y = (X["it's"] > 0) ^ (X['a "b"'] == TEXTS[1]) ^ (rng.random(200) < 0.2)
    return X, CompressedClassifier(max_leaves=4, random_state=0).fit(X, y)


def test_the_comment_gives_the_threshold_of_a_fitted_model_s_labels(engine, fitted):
    X, small = fitted
    model = replace(small._small.model, threshold=0.375)
    assert b"0.375" in to_sql(model, "model").split(b"*/")[0]
    expected = small.predict_proba(X)[:, 1] > 0.375
    assert 0 < expected.mean() < 1
    assert select(engine, model, X, "{} > 0.375") == expected.tolist()
