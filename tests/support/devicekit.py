"""Made-up models that are rounded for a device, and their headers run on this machine."""

import numpy as np
import pandas as pd
from runtimes import GCC, run_c_main

from evoens.models.embedded.rounding import round_leaves, round_thresholds
from evoens.models.embedded.scales import Scale
from evoens.models.export.formats import serialise
from evoens.models.table_model import TableModel
from evoens.models.tree_sum import TreeSum

LINKS = {"identity": 1, "log": 1, "logistic": 1, "softmax": 5}
SCALES = Scale(), Scale(0, 20), Scale(-7.5, 500), Scale(1.7e9, 2)
# Between them, these have each width of each field.
SHAPES = {
    "plain": {},
    "no gap fails": {"gaps_left": 1, "low": -300},
    "every gap fails": {"gaps_left": 0, "span": 30_000, "low": -10_000},
    "many tests": {"n_trees": 40, "n_columns": 200, "span": 200},
    "many columns": {"n_columns": 300, "node_bytes": 3},
    "sets": {"set_share": 0.4, "n_categories": 40, "n_trees": 12},
    "only sets": {"set_share": 1},
    "no tree": {"n_trees": 0},
}


def rounded_model(
    link,
    seed=0,
    n_trees=6,
    n_columns=9,
    low=0,
    span=900,
    gaps_left=0.5,
    set_share=0,
    n_categories=5,
    node_bytes=2,
):
    """Column 0 holds text, and column 1 categories that are small numbers."""
    rng, nodes, sets = np.random.default_rng(seed), [], {}
    scales = {column: SCALES[column % 4] for column in range(2, n_columns)}

    def grow(depth):
        node = len(nodes)
        nodes.append((-1, 0, False, -1, -1, rng.normal() / 2))
        if depth == 0 or (depth < 5 and rng.random() < 0.6):
            column = rng.integers(2, n_columns)
            threshold = scales[column].offset + (low + span * rng.random()) / scales[column].factor
            if rng.random() < set_share:
                column, size = rng.integers(2), rng.integers(n_categories + 1)
                sets[node] = tuple(sorted(rng.choice(n_categories, size, False).tolist()))
            split = column, threshold, rng.random() < gaps_left
            nodes[node] = (*split, grow(depth + 1), grow(depth + 1), 0)
        return node

    roots, n_outputs = [grow(0) for _ in range(n_trees)], LINKS[link]
    outputs = rng.integers(max(1, n_outputs - 1), size=n_trees)
    arrays, bias = np.reshape(nodes, (-1, 6)).T, rng.normal(size=n_outputs)
    trees = TreeSum(link, n_columns, bias, roots, outputs, *arrays, sets, range(len(nodes)))
    classes = np.arange(max(2, n_outputs)) if trees.family.classifies else None
    words = tuple(f"w{i}" for i in range(n_categories))
    model = TableModel(trees, None, {0: words}, classes, threshold=0.3)
    return round_leaves(round_thresholds(model, scales), node_bytes)


def rows_near_thresholds(model, n):
    """Values on the model's thresholds and a little off them, with gaps and unseen categories."""
    rng, trees, words = np.random.default_rng(1), model.trees, model.categories[0]
    columns = {
        0: rng.choice(np.array([*words, "new", None], dtype=object), n),
        1: rng.choice([*range(len(words) + 2), -1, 0.5, 1e6, np.nan], n),
    }
    for column, (_, factor) in model.scales.items():
        on = np.append(trees.threshold[trees.feature == column], 0)
        near = [on, np.nextafter(on, np.inf), on * (1 + 1e-7), on + 0.7 / factor, on - 1 / factor]
        columns[column] = rng.choice([*np.concatenate(near), np.nan, np.inf, -np.inf, 1e300], n)
    return pd.DataFrame(columns)


def write_header(model, folder):
    path = folder / "model.h"
    path.write_bytes(serialise(model, "embedded"))
    return path


def run_header(path, integers, compiler=GCC):
    """The (rows, outputs) scores in the model's units; and any labels and probabilities."""
    body = """
        int16_t x[MODEL_COLUMNS];
        while (fread(x, sizeof x, 1, stdin)) {
          int32_t out[MODEL_SCORES];
          model_scores(x, out);
          printf("%d", MODEL_SCORES);
          for (int i = 0; i < MODEL_SCORES; i++) printf(" %.17g", out[i] * MODEL_SCORE_STEP);
        #ifdef MODEL_CLASSES
          uint16_t p[MODEL_CLASSES];
          model_probabilities(x, p);
          printf(" %d", model_label(x));
          for (int i = 0; i < MODEL_CLASSES; i++) printf(" %d", p[i]);
        #endif
          puts("");
        }"""
    lines = run_c_main(path, body, integers.tobytes(), compiler).decode().splitlines()
    cells = np.array([line.split() for line in lines], dtype=float)
    scores, rest = np.hsplit(cells[:, 1:], [int(cells[0, 0])])
    return (scores, rest[:, 0], rest[:, 1:] / 32768) if rest.size else (scores, None, None)
