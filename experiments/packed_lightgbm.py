"""A tuned LightGBM, rounded and packed as evoens packs its own trees: a rival on a Cortex-M0."""

from dataclasses import replace
from itertools import product

import lightgbm
import numpy as np
import pandas as pd
from compression_rivals import SHAPES, split
from device_rivals import COLUMNS, score
from devices import label_call, link

from evoens.models import TreeSum
from evoens.models.embedded.packing import NODE_BYTES, Packing, narrow_threshold_bits
from evoens.models.embedded.rounding import round_leaves, round_thresholds
from evoens.models.embedded.scales import choose_scales
from evoens.models.export.formats import serialise
from evoens.models.table_model import TableModel

BINS = 15, 63  # with fewer, more splits share a threshold
USUAL_CODE = 150  # bytes, to guess which models are worth linking


def flash_of(model):
    return link(label_call(serialise(model, "embedded").decode(), model.classes is None)).flash


def packed_lightgbm(name, seed, budgets):
    """For each budget, width of value and number of bins, the best shape on validation rows."""
    data = split(name, seed)
    X, y = data.training
    n_outputs = data.n_classes if data.n_classes > 2 else 1
    numbers = {i: X[c].to_numpy(float) for i, c in enumerate(X) if X[c].dtype != "category"}
    scales = choose_scales(numbers, np.ones(len(X)), numbers, narrow_threshold_bits(X.shape[1]))

    def validation(model):
        return score(model.predict(data.validation[0]), data.validation[1])

    def first(dumped, rounds):
        return round_thresholds(as_model(dumped[: rounds * n_outputs], data), scales)

    best = {}
    for bins, (leaves, rate) in product(BINS, SHAPES):
        settings = {"objective": {0: "regression", 2: "binary"}.get(data.n_classes, "multiclass")}
        settings |= {"num_class": n_outputs, "num_leaves": leaves, "learning_rate": rate}
        settings |= {"max_bin": bins, "num_threads": 1, "seed": seed, "verbose": -1}
        most = max(1, max(budgets) // ((2 * leaves - 1) * n_outputs))
        booster = lightgbm.train(settings, lightgbm.Dataset(X, y, params=settings), most)
        dumped = booster.dump_model()["tree_info"]
        ladder = np.unique(np.geomspace(1, len(dumped) // n_outputs, 7).astype(int))
        # With an endless step every value is 0, and so narrow.
        packings = [Packing(replace(first(dumped, n), step=np.inf)) for n in ladder]
        for budget, width in product(budgets, NODE_BYTES):
            sizes = [USUAL_CODE + len(p.table) + (width - 2) * len(p.test_of) for p in packings]
            if rounds := int(np.interp(budget, sizes, ladder, left=0)):
                merit = validation(first(dumped, rounds))
                found = merit, rounds, dumped, f"{leaves} leaves, rate {rate}, {bins} bins"
                key = budget, width, bins
                best[key] = max(best.get(key, found), found, key=lambda each: each[0])

    table = []
    for (budget, width, _), (_, rounds, dumped, shape) in best.items():
        while rounds:
            model = round_leaves(first(dumped, rounds), width)
            if (flash := flash_of(model)) <= budget:
                test = score(model.predict(data.test[0]), data.test[1])
                table.append((f"{rounds} rounds of {shape}", flash, validation(model), test))
                break
            rounds = min(rounds - 1, rounds * budget // flash)
    return pd.DataFrame(table, columns=COLUMNS)


def as_model(dumped, data):
    """Some of the trees of `Booster.dump_model`, as a `TableModel`."""
    X, nodes, counts, sets = data.training[0], [], [], {}

    def add(node):
        place = len(nodes)
        nodes.append((-1, 0, False, -1, -1, node.get("leaf_value", 0)))
        counts.append(node.get("leaf_count") or node.get("internal_count") or 1)
        if "split_feature" in node:
            threshold = node["threshold"]
            gap_left = node["default_left"] or node["missing_type"] == "None"
            if node["decision_type"] == "==":
                sets[place], threshold, gap_left = tuple(map(int, threshold.split("||"))), 0, False
            children = add(node["left_child"]), add(node["right_child"])
            nodes[place] = (node["split_feature"], min(threshold, 1e38), gap_left, *children, 0)
        return place

    roots = [add(tree["tree_structure"]) for tree in dumped]
    family = {0: "identity", 2: "logistic"}.get(data.n_classes, "softmax")
    bias = np.zeros(data.n_classes if data.n_classes > 2 else 1)
    outputs = np.arange(len(roots)) % len(bias)
    trees = TreeSum(
        family, X.shape[1], bias, roots, outputs, *np.transpose(nodes), sets, (), counts
    )
    categories = {
        i: tuple(X[c].cat.categories) for i, c in enumerate(X) if X[c].dtype == "category"
    }
    return TableModel(
        trees, None, categories, np.arange(data.n_classes) if data.n_classes else None
    )
