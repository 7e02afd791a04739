"""Made-up small models inside real estimators, for the tests of their explanations."""

import numpy as np
import pandas as pd

from evoens import CompressedClassifier, CompressedRegressor
from evoens.models import TreeSum
from evoens.models.table_model import TableModel
from evoens.shrinking.compress.small_model import SmallModel

CLASSES = {"identity": None, "log": None, "logistic": ["no", "yes"], "softmax": ["a", "b", "c"]}
NAMES = ("age", "debt", "town", "grade", "floor", "unused")
TOWNS = ("Ayr", "Bath", "Cork", "Derby")
THRESHOLDS = (-0.3, 0.1, 0.5, 1.25)


def estimator_of(trees, names=None, categories=None, threshold=0.5):
    labels = CLASSES[trees.link]
    classes = None if labels is None else np.array(labels)
    model = TableModel(trees, names, categories or {}, classes, threshold)
    small = CompressedRegressor() if labels is None else CompressedClassifier()
    small._front, small._chosen, small.n_features_in_ = [SmallModel(model)], 0, trees.n_features
    if names:
        small.feature_names_in_ = np.array(names, dtype=object)
    return small


def random_estimator(link="identity", n_trees=6, counted=True, threshold=0.5):
    """Columns of numbers, text and plain codes. The last of three classes has no tree."""
    rng, nodes, sets, counts = np.random.default_rng(3), [], {}, {}

    def grow(depth):
        node = len(nodes)
        nodes.append((-1, 0, False, -1, -1, rng.integers(-200, 200) / 100))
        counts[node] = rng.integers(1, 50)
        if depth == 0 or (depth < 5 and rng.random() < 0.65):
            column = rng.integers(5)
            if column >= 2:
                sets[node] = tuple(sorted(rng.choice(4, rng.integers(1, 4), False).tolist()))
            # The boosters' files cannot part a gap in a text column from an unseen category.
            split = column, rng.choice(THRESHOLDS), column != 2 and rng.random() < 0.6
            left, right = grow(depth + 1), grow(depth + 1)
            nodes[node], counts[node] = (*split, left, right, 0), counts[left] + counts[right]
        return node

    roots, n_outputs = [grow(0) for _ in range(n_trees)], 3 if link == "softmax" else 1
    outputs = (np.arange(n_trees) % 3 == 1) * (link == "softmax")
    arrays = np.reshape(nodes, (-1, 6)).T
    bias = [0.25, -0.5, 1][:n_outputs]
    known = list(counts.values()) if counted else None
    trees = TreeSum(link, len(NAMES), bias, roots, outputs, *arrays, sets, counts=known)
    return estimator_of(trees, NAMES, {2: TOWNS}, threshold)


def random_rows(n):
    rng = np.random.default_rng(1)
    numbers = rng.choice([*THRESHOLDS, -2, 0.3, 0.9, 3, np.nan], (2, n))
    towns = pd.Categorical(rng.choice(np.array([*TOWNS, "Ely", None]), n))
    codes = rng.choice([0, 1, 2, 3, 9, np.nan, np.nan], (2, n))
    columns = dict(zip(NAMES, [*numbers, towns, *codes, np.zeros(n)], strict=True))
    return pd.DataFrame(columns, index=np.arange(n)[::-1] + 100)


def stump(threshold=0.5, missing_left=False, values=(1, 2), link="identity", **fields):
    nodes = [0, -1, -1], [threshold, 0, 0], [missing_left] * 3, [1, -1, -1], [2, -1, -1]
    return TreeSum(link, 1, [0], [0], [0], *nodes, [0, *values], **{"counts": [4, 1, 3]} | fields)
