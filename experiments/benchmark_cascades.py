"""Cascades against blends, against simple cascades and FrugalML, and in front of a forest.

    python experiments/benchmark_cascades.py [--only pools services forests time] [--splits 10 11]

EVOENS_DATA must name a folder with the named sets and `pools/`. Settings were tuned on splits from
100. Every point is chosen on the selection rows; test rows only score it.
"""

import argparse
import os
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from prediction_tables import cached_tables, load
from scipy.special import softmax
from scipy.stats import wilcoxon
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from evoens import CascadeClassifier, Ensemble, Metric, blend, cascade
from evoens.blending.cascades.cascader import Cascader
from evoens.blending.cascades.searches import SIMPLE_WAYS, GuidedCascades
from evoens.blending.cascades.tables import read_outputs

LARGE = ("adult", "magic", "spambase", "credit_default", "segment", "satimage", "letter")
SMALL = ("german", "australian", "cancer", "ionosphere")  # 175 to 500 selection rows
MIXED = (*LARGE, *SMALL)
LABELLED = ("frugalml_rafdb", "frugalml_ferplus", "frugalml_yelp", "frugalml_fluent", "imagenet")
BUDGETS = (1, 2.5, 5, 10, 15)  # dollars for 10,000 rows of RAF-DB
MAX_CHANGED = 0.01


def shared_pool(name):
    with np.load(Path(os.environ["EVOENS_DATA"], "pools", f"{name}.npz")) as file:
        return dict(file)


def halves(n_rows, seed):
    """As FrugalML splits its rows."""
    return np.split(np.random.RandomState(seed).permutation(n_rows), [n_rows // 2])


def both_parts(name, split, folder):
    """The arguments of `cascade` for all rows, and which rows select and which test."""
    if name in LABELLED:
        pool = shared_pool(name)
        given = pool["predictions"], pool["confidence"], pool["y"], pool["costs"]
        return *given, *halves(len(pool["y"]), split)
    tables = cached_tables(name, split, folder)
    predictions = np.concatenate([tables.out_of_fold, tables.test], axis=1)
    y = np.append(tables.y, tables.test_y)
    return predictions, None, y, tables.costs, *np.split(np.arange(len(y)), [len(tables.y)])


def curves(name, split, folder):
    """For each method, its front's costs, and a function from a point's number to its test loss."""
    predictions, confidence, y, costs, own, test = both_parts(name, split, folder)
    metric = Metric("brier" if confidence is None else "accuracy")
    with warnings.catch_warnings(action="ignore"):
        table = read_outputs(predictions, confidence, y, metric, None, None, costs)
    reliabilities = table.reliabilities(own)  # the rivals get the same reading of the labels
    selection, testing = table.part(own, reliabilities), table.part(test, reliabilities)

    def loss(prediction, threshold=None):
        return metric.sign * testing.score(metric, prediction, threshold)

    def of_rules(costs, rules):
        return np.array(costs), lambda point: loss(testing.run(rules[point])[0])

    form = "mean" if selection.shortlists else "auto"
    pool, settings = selection.pool, {"costs": costs, "folds": 0, "random_state": 0}
    blends = blend(pool.stored, pool.y, metric, form=form, classes=pool.classes, **settings).front
    found = {
        "blend": (
            blends.table["cost"].to_numpy(),
            lambda i: loss(
                blends[i].predict(testing.pool.stored),
                None if selection.shortlists else blends[i].threshold,
            ),
        )
    }
    sure = None if confidence is None else confidence[:, own]
    front = cascade(
        predictions[:, own], y[own], metric, confidence=sure, classes=np.unique(y), **settings
    ).front
    found["evolved"] = of_rules(front.table["cost"], [point.rule for point in front])

    problem = GuidedCascades(pool, metric.reads_labels, calibrate=not selection.shortlists)
    for way, find in SIMPLE_WAYS.items():
        rules = map(problem.decode, find(problem).genomes)
        trials = sorted(
            (Cascader(metric).try_out(r, selection) for r in rules), key=lambda t: t.cost
        )
        errors = np.array([metric.sign * trial.score for trial in trials])
        kept = [trials[i] for i in np.flatnonzero(errors <= np.minimum.accumulate(errors))]
        found[way] = of_rules([trial.cost for trial in kept], [trial.rule for trial in kept])
    if name.startswith("frugalml"):  # one of its four models is next to free
        return found, np.geomspace(costs.sum() / 30, costs.sum() / 2, 8)
    return found, np.geomspace(max(2 * costs.min(), costs.sum() / 500), costs.sum() / 4, 8)


def log_cost_ratios(found, budgets):
    """The budget that the blend needs for each method's test loss, over that method's budget."""
    blend_costs, blend_loss = found["blend"]
    blend_losses = np.array([blend_loss(point) for point in range(len(blend_costs))])
    ratios = {}
    for method, (costs, loss) in found.items():
        losses = [loss(point) for point in costs.searchsorted(budgets, side="right") - 1]
        needed = [blend_costs[blend_losses <= own + 1e-12].min(initial=np.inf) for own in losses]
        ratios[method] = np.log(np.clip(needed / budgets, 1 / 8, 8)).mean()
    return {method: own - ratios["blend"] for method, own in ratios.items() if method != "blend"}


def pools(arguments):
    rows = {}
    for name in (*MIXED, *LABELLED):
        splits = arguments.splits[: 3 if name == "imagenet" else None]
        runs = [log_cost_ratios(*curves(name, split, arguments.out)) for split in splits]
        rows[name] = pd.DataFrame(runs).mean()
        print(name, np.exp(rows[name]).round(2).to_dict(), flush=True)
    table = pd.DataFrame(rows).T
    table["best on each"] = table[list(SIMPLE_WAYS)].max(axis=1)  # known only from the test rows
    groups = {
        "all": table.index,
        "mixed": MIXED,
        "large": LARGE,
        "small": SMALL,
        "labels": LABELLED,
    }
    for title, group in groups.items():
        names = list(group)
        print(f"\nCost ratio, {title}:", np.exp(table.loc[names].mean()).round(2).to_dict())
        for rival in (*SIMPLE_WAYS, "best on each"):
            leads = (table["evolved"] - table[rival])[names]
            print(f"  over {rival}: {np.exp(leads.mean()):.2f}, p = {wilcoxon(leads).pvalue:.2g}")


def services(arguments):
    pool, rows = shared_pool("frugalml_rafdb"), []
    labels, sure, y, costs = (pool[key] for key in ("predictions", "confidence", "y", "costs"))
    for seed, published in zip(pool["published_seeds"], pool["published_accuracy"], strict=True):
        own, test = halves(len(y), seed)
        for budget in BUDGETS:
            settings = {"costs": costs, "max_cost": budget, "folds": 0, "random_state": 0}
            found = cascade(labels[:, own], y[own], confidence=sure[:, own], **settings)
            right = found.predict_labels(labels[:, test], sure[:, test]) == y[test]
            spent = found.called(labels[:, test], sure[:, test]).mean() @ costs
            theirs = np.interp(budget, pool["published_budget"], published)
            rows.append((budget, 100 * right.mean(), 100 * theirs, spent / budget))
    table = pd.DataFrame(rows, columns=["budget", "evoens", "FrugalML", "spent"])
    table["lead"] = table["evoens"] - table["FrugalML"]
    print(table.groupby("budget").mean().round(2), f"\nMean lead: {table['lead'].mean():.2f}")
    print(
        f"Over budget in {(table['spent'] > 1).sum()} runs, by {table['spent'].max():.3f} at most"
    )


def best_times(*functions, turns=5):
    """Interleaved, since a machine's speed drifts."""
    seconds = np.empty((turns, len(functions)))
    for turn in seconds:
        for place, function in enumerate(functions):
            start = time.perf_counter()
            function()
            turn[place] = time.perf_counter() - start
    return seconds.min(axis=0)


def forests(arguments):
    rows = []
    for name in LARGE:
        data = load(name)
        X = pd.get_dummies(data.X).to_numpy(dtype=float)
        for split in arguments.splits[:3]:
            sizes = {"train_size": min(12_000, 2 * len(X) // 3), "random_state": split}
            own_X, test_X, own_y, _ = train_test_split(X, data.y, stratify=data.y, **sizes)
            fit_X, held_X, fit_y, _ = train_test_split(own_X, own_y, test_size=0.5, random_state=0)
            forest = RandomForestClassifier(100, random_state=split).fit(fit_X, fit_y)
            batch = test_X[np.arange(10_000) % len(test_X)]
            for kind, given in ("held_out", (held_X,)), ("training", (fit_X, fit_y)):
                quick = CascadeClassifier(
                    forest, max_changed=MAX_CHANGED, rows=kind, random_state=0
                )
                with warnings.catch_warnings(action="ignore"):
                    quick.fit(*given)
                changed = np.mean(quick.predict(test_X) != forest.predict(test_X))
                rivals = forest, Ensemble.from_estimator(forest), quick
                slow, plain, fast = best_times(*(partial(own.predict, batch) for own in rivals))
                speed_ups = slow / fast, plain / fast
                rows.append((kind, name, *speed_ups, 100 * changed, changed <= MAX_CHANGED))
                print(name, kind, repr(quick.cascade_), flush=True)
    table = pd.DataFrame(
        rows, columns=["rows", "set", "speed-up", "over Ensemble", "changed %", "holds"]
    )
    print(table.groupby(["rows", "set"]).mean().round(2))
    print(
        table.groupby("rows")
        .agg({"speed-up": "median", "over Ensemble": "median", "holds": "mean"})
        .round(2)
    )


def fit_time(arguments):
    rng, costs = np.random.default_rng(0), np.geomspace(1, 300, 30)
    for n_classes in 2, 10:
        logits = rng.normal(0, 2, (20_000, n_classes))
        y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
        noise = rng.normal(0, 2, (len(costs), *logits.shape)) / costs[:, None, None] ** 0.25
        predictions = softmax(logits + noise, axis=2)
        for folds in 0, 5:
            calls = (partial(f, predictions, y, costs=costs, folds=folds) for f in (blend, cascade))
            theirs, ours = best_times(*calls, turns=3)
            print(f"{n_classes} classes, {folds} folds: {ours:.1f} s, {ours / theirs:.1f} blends")


PARTS = {"pools": pools, "services": services, "forests": forests, "time": fit_time}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--splits", nargs="+", type=int, default=range(10, 20), help="their seeds")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "results" / "blending")
    arguments = parser.parse_args()
    with threadpool_limits(1):
        for part in arguments.only:
            PARTS[part](arguments)


if __name__ == "__main__":
    main()
