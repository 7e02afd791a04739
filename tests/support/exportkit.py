"""Made-up models, rows that are hard for their exported files, and a check of those files."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from runtimes import RUNTIMES, run

from evoens._files import write_files
from evoens.models.export.formats import format_of, serialise
from evoens.models.table_model import TableModel
from evoens.models.tree_sum import TreeSum

LARGEST = np.finfo(np.float32).max
THRESHOLDS = np.array([0.1, -0.3, 1e-35, 1.0, 2.5, 16777216, -1e20, LARGEST], dtype=np.float32)
WORDS = tuple(f"w{i}" for i in range(70))
TASKS = {
    "regression": ("identity", 1, None),
    "positive": ("log", 1, None),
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
RARE = {2: (None, "a", "~0", None, "d", "e", None), 3: (-1, None, 9, 4, None), 4: None, 5: None}
AWKWARD = ("a */ b /* c", 'say "hi"\\', "two\nlines\r", "what??/", "größe 名", "a=b, [c]<{d}", "%s")


def random_model(task, layout, n_trees=9, any_sets=False):
    """Random trees, of which the last class of several gets none.

    With `any_sets`, a category split may send gaps left, and list no category or all of them.
    """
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
                size = rng.choice([0, 1, n // 2, n]) if any_sets else rng.integers(1, n)
                sets[node] = tuple(sorted(rng.choice(n, size, False).tolist()))
            missing_left = (any_sets or column not in layout) and rng.random() < 0.5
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
            unseen = "new" if any(isinstance(value, str) for value in values) else 77
            drawn = pd.Categorical([*values, unseen, None])
            columns.append(drawn[rng.integers(len(drawn), size=n)])
    return pd.DataFrame(dict(zip(model.names, columns, strict=True)))


def stumps(splits, link="identity", n_features=1, **fields):
    """A stump for each (column, threshold or codes, missing_left), adding 2**i on its left."""
    nodes, sets = [], {}
    for i, (column, test, missing_left) in enumerate(splits):
        if isinstance(test, tuple):
            sets[3 * i], test = test, 0
        nodes += [(column, test, missing_left, 3 * i + 1, 3 * i + 2, 0)]
        nodes += [(-1, 0, 0, -1, -1, 2**i), (-1, 0, 0, -1, -1, 0)]
    roots = np.arange(0, len(nodes), 3)
    return TreeSum(link, n_features, [0], roots, 0 * roots, *np.transpose(nodes), sets, **fields)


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
