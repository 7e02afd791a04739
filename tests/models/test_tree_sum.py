"""The compiled prediction, against a literal walk of the trees."""

import copy
import json
import pickle
from dataclasses import asdict, fields, replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import sparse
from scipy.special import expit, softmax

from evoens.models import TreeSum
from evoens.models.table_model import TableModel

LARGEST = float(np.finfo(np.float32).max)
THRESHOLDS = np.array([0, 0.1, -0.3, 1e-45, 2.5, 2**24 + 1, -1e20, LARGEST, -LARGEST])
CODES = [-1, 0, 1, 2, 3, 70, 2**24 + 1]
N_OUTPUTS = {"identity": 1, "log": 1, "logistic": 1, "softmax": 4}
LINKS = {
    "identity": lambda scores: scores[:, 0],
    "log": lambda scores: np.exp(scores[:, 0]),
    "logistic": lambda scores: expit(np.hstack([-scores, scores])),
    "softmax": lambda scores: softmax(scores, axis=1),
}


def random_trees(link="softmax", n_trees=12):
    """Columns 1 and 4 are numbers, 3 holds codes, and 0 and 2 are not tested."""
    rng = np.random.default_rng(0)
    nodes, categories, exact = [], {}, []

    def grow(depth):
        node = len(nodes)
        nodes.append((-1, 0, False, -1, -1, rng.normal()))
        if depth < 5 and rng.random() < 0.75:
            column = rng.choice([1, 3, 4])
            if column == 3:
                categories[node] = tuple(rng.choice(CODES, rng.integers(5), False).tolist())
            elif rng.random() < 0.3:
                exact.append(node)
            children = rng.permutation([grow(depth + 1), grow(depth + 1)])
            nodes[node] = (column, rng.choice(THRESHOLDS), rng.random() < 0.5, *children, 0)
        return node

    roots = [grow(0) for _ in range(n_trees)]
    bias, outputs = rng.normal(size=N_OUTPUTS[link]), rng.integers(N_OUTPUTS[link], size=n_trees)
    arrays = np.reshape(nodes, (-1, 6)).T
    return TreeSum(link, 5, bias, roots, outputs, *arrays, categories, tuple(exact))


@np.errstate(over="ignore")
def hard_rows(n_rows):
    """Values on each threshold, a step away and where rounding turns; and codes that are none."""
    rng = np.random.default_rng(1)
    single = THRESHOLDS.astype(np.float32)
    steps = [np.nextafter(single, np.float32(end)).astype(float) for end in (-np.inf, np.inf)]
    halfway = [(single + step.clip(-(2.0**128), 2.0**128)) / 2 for step in steps]
    points = np.concatenate([THRESHOLDS, single, *steps, *halfway])
    points = np.concatenate([points, np.nextafter(points, -np.inf), np.nextafter(points, np.inf)])
    odd = [np.nan, np.inf, -np.inf, -0.0, 1e300, -1e300]
    X = rng.choice([*points, *odd * 5], (n_rows, 5))
    X[:, 3] = rng.choice([*CODES * 3, *odd, 1.5, 2**24, 2**31, -7], n_rows)
    return X


@np.errstate(over="ignore")
def walk(trees, X):
    scores = np.tile(trees.bias, (len(X), 1))
    for row, cells in enumerate(np.asarray(X, dtype=float)):
        for node, output in zip(trees.roots, trees.outputs, strict=True):
            while trees.feature[node] != -1:
                cell = cells[trees.feature[node]]
                if np.isnan(cell):
                    goes_left = trees.missing_left[node]
                elif node in trees.categories:
                    goes_left = cell in trees.categories[node]
                else:
                    compared = cell if node in trees.exact else float(np.float32(cell))
                    goes_left = compared <= trees.threshold[node]
                node = trees.left[node] if goes_left else trees.right[node]
            scores[row, output] += trees.value[node]
    return scores


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("n_rows", [0, 2, 127, 128, 129, 1500])
@pytest.mark.parametrize("n_trees", [0, 12])
def test_any_number_of_rows_gets_what_a_walk_gives(link, n_rows, n_trees):
    trees, X = random_trees(link, n_trees), hard_rows(n_rows)
    scores = walk(trees, X)
    np.testing.assert_array_equal(trees.decision_function(X), scores, strict=True)
    np.testing.assert_allclose(trees.predict(X), LINKS[link](scores), rtol=1e-13, strict=True)


def test_a_row_alone_gets_what_it_gets_in_a_batch():
    trees, X = random_trees(), hard_rows(300)
    np.testing.assert_array_equal([trees.predict(row[None])[0] for row in X], trees.predict(X))


def whole(X):
    return np.nan_to_num(X).clip(-(2**30), 2**30).astype(int)


FORMS = {
    "float32": lambda X: X.astype(np.float32),
    "by columns": np.asfortranarray,
    "strided": lambda X: X[::-2],
    "read-only": lambda X: np.broadcast_to(X, X.shape),
    "other byte order": lambda X: X.astype(X.dtype.newbyteorder()),
    "integers": whole,
    "objects": lambda X: X.astype(object),
    "frame": pd.DataFrame,
    "mixed frame": lambda X: pd.DataFrame(whole(X)).astype({0: bool, 1: "f4", 3: "i4"}),
    "nullable frame": lambda X: pd.DataFrame(whole(X)).astype("Int64"),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_rows_gets_what_a_walk_gives(form):
    with np.errstate(over="ignore"):
        trees, X = random_trees(), FORMS[form](hard_rows(300))
    expected = softmax(walk(trees, X), axis=1)
    assert trees.predict(X) == approx(expected, rel=1e-13)
    assert TableModel(trees).predict(X) == approx(expected, rel=1e-13)


def test_sparse_rows_and_long_frames_get_what_an_array_gets():
    trees, X = random_trees(), hard_rows(220_000)
    for table in sparse.csr_matrix(X), pd.DataFrame(X):
        np.testing.assert_array_equal(TableModel(trees).predict(table), trees.predict(X))


@pytest.mark.parametrize("dtype", [object, "string", "category"])
@pytest.mark.parametrize("cells", [["d", "a", None, "c"], ["d", "rare", None, "new", "a"]])
def test_text_is_read_as_its_codes(dtype, cells):
    trees, X = random_trees(), hard_rows(200)
    text = np.resize(np.array(cells, dtype=object), len(X))
    X[:, 3] = [{"a": 0, "c": 2, "d": 3, None: np.nan}.get(cell, -1) for cell in text]
    table = pd.DataFrame(X)
    table[3] = pd.Series(text, dtype=dtype)
    model = TableModel(trees, categories={3: ("a", None, "c", "d")})
    assert model.predict(table) == approx(softmax(walk(trees, X), axis=1), rel=1e-13)


@pytest.mark.parametrize("link", ["logistic", "softmax"])
@pytest.mark.parametrize("size", [50, 1e4])
def test_large_scores_keep_their_small_probabilities(link, size):
    trees, X = random_trees(link), hard_rows(50)
    trees = replace(trees, value=size * trees.value)
    expected = LINKS[link](walk(trees, X))
    np.testing.assert_allclose(trees.predict(X), expected, rtol=1e-13, atol=1e-300)


@pytest.mark.parametrize("shape", [(5,), (3, 4), (3, 6), (3, 5, 1)])
def test_rows_of_another_shape_are_refused(shape):
    with pytest.raises(ValueError, match=r"must have shape \(rows, 5\)"):
        random_trees().predict(np.zeros(shape))


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("bias", lambda old: []),
        ("roots", lambda old: old[::-1]),
        ("roots", lambda old: [*old[:-1], 10**6]),
        ("outputs", lambda old: old[1:]),
        ("outputs", lambda old: old + 1),
        ("outputs", lambda old: old - 1),
        ("feature", lambda old: np.where(old == 4, 5, old)),
        ("feature", lambda old: np.where(old == 4, -2, old)),
        ("left", lambda old: 0 * old),
        ("right", lambda old: old + 10**6),
        ("value", lambda old: old[1:]),
        ("categories", lambda old: {10**6: (1,)}),
    ],
)
def test_arrays_that_are_not_trees_never_reach_the_kernel(name, change):
    trees = random_trees()
    with pytest.raises(ValueError, match=name):
        replace(trees, **{name: change(getattr(trees, name))}).predict(hard_rows(3))


@pytest.mark.parametrize(
    "twin", [replace, copy.copy, copy.deepcopy, lambda trees: pickle.loads(pickle.dumps(trees))]
)
def test_trees_cannot_be_changed_behind_their_packed_form(twin):
    original, X = random_trees(), hard_rows(20)
    expected, trees = original.predict(X), twin(original)
    for value in vars(trees).values():
        if isinstance(value, np.ndarray):
            with pytest.raises(ValueError, match="read-only"):
                value[0] = 1
    with pytest.raises(TypeError, match="read-only"):
        trees.categories[0] = (1,)
    np.testing.assert_array_equal(trees.predict(X), expected)
    raised = replace(original, bias=original.bias + 1)
    assert raised.decision_function(X) == approx(original.decision_function(X) + 1)


def test_a_pickle_holds_the_plain_fields_alone():
    trees = random_trees()
    before = pickle.dumps(trees)
    trees.predict(hard_rows(3))
    assert pickle.dumps(trees) == before
    assert list(trees.__getstate__()) == [field.name for field in fields(trees)]
    assert b"ReadOnly" not in before
    assert json.dumps(asdict(trees)["categories"]) == json.dumps(trees.categories)
