"""How much of a 256-tree forest's quality a few trees keep, with a third of the rows for testing.

Needs the named classification sets (see docs/data.md). The studies resume where they were stopped.
"copy" is the estimator's default for a given forest, and "auto" is the same with use_labels=True.
"""

import argparse
import pickle
import time
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from evoens import Metric, PrunedEnsembleClassifier, PrunedEnsembleRegressor
from evoens.datasets import Dataset, load_dataset
from evoens.studies import run_study

SMALL = (
    "australian breast_wisconsin german german_categorical heart hepatitis ionosphere liver sonar"
)
MEDIUM = "hypothyroid satimage segment"
LARGE = "adult letter magic spambase"
CLASSICAL = [
    "reduce_error",
    "backfitting",
    "complementariness",
    "margin_distance",
    "kappa",
    "fes",
    "qp",
]
COPY = {"name": "auto", "use_labels": False, "label": "copy"}
COMMON = {
    "split": {"train": 2 / 3, "validation": 0, "test": 1 / 3},
    "select_on": "training",
    "loss": "brier",
}


def load(name):
    data = load_dataset(name)
    rows = np.sort(np.random.default_rng(0).permutation(len(data.y))[:20_000])
    return Dataset.from_arrays(data.X.iloc[rows], data.y[rows], name=name)


def estimate(outcome):
    """What the estimator's own summary expects the shrinking to cost."""
    summary = getattr(outcome.model, "summary_", None)
    return {} if summary is None else {"expected": summary["score"].diff().iloc[1]}


def means(options, part, groups, **study):
    """Mean scores by size, method and data set. `groups` pairs data sets with their repeats."""
    results = []
    for names, repeats in [("cancer", 1)] if options.quick else groups:
        for name in names.split():
            settings = COMMON | {"datasets": [load(name)], "repeats": repeats} | study
            out = options.out / part / name
            results.append(
                run_study(settings, out, jobs=options.jobs, report=False, progress=False)
            )
    results = pd.concat(results)
    if results["error"].notna().any():
        raise SystemExit(results["error"].dropna().iloc[0])
    columns = results.columns.intersection(["brier", "accuracy", "nodes", "expected"])
    return results.groupby(["size", "method", "dataset"])[columns].mean().astype(float)


def show(title, table):
    print(f"\n{title}\n{table.to_string(float_format='{:.4f}'.format)}", flush=True)


def copies(options):
    """The copy beside use_labels=True, on the labels and against the forest's own predictions."""
    records = []
    groups = [("cancer", 1)] if options.quick else [(SMALL, 10), (f"{MEDIUM} {LARGE}", 5)]
    for names, repeats in groups:
        for name, seed in product(names.split(), range(repeats)):
            records += try_copies(name, seed, options.trees)
    keys = ["size", "method", "dataset"]
    runs = pd.DataFrame(records, columns=[*keys, "brier", "accuracy", "fidelity", "changed"])
    by_set = runs.groupby(keys).mean()
    show("Copies, means over data sets", by_set.groupby(["size", "method"]).mean())
    show("By data set, 8 trees", by_set.loc[8, ["brier", "changed"]].unstack("method"))


def try_copies(name, seed, trees):
    """A record for each size and method, from one forest."""
    data = load(name)
    X = pd.get_dummies(data.X).to_numpy(np.float32)
    X, X_test, y, y_test = train_test_split(
        X, data.y, test_size=1 / 3, stratify=data.y, random_state=seed
    )
    forest = RandomForestClassifier(trees, random_state=seed).fit(X, y)
    whole = forest.predict_proba(X_test)
    methods = {"first": {"method": "first"}, "copy": {}, "auto": {"use_labels": True}}
    for size in 8, 16:
        models = {"full": forest} | {
            method: PrunedEnsembleClassifier(forest, size, random_state=seed, **settings).fit(X, y)
            for method, settings in methods.items()
        }
        for method, model in models.items():
            own = model.predict_proba(X_test)
            scores = [
                Metric(m)(y_test, own, classes=forest.classes_) for m in ("brier", "accuracy")
            ]
            fidelity = np.square(own - whole).sum(axis=1).mean()
            changed = np.mean(own.argmax(axis=1) != whole.argmax(axis=1))
            yield size, method, name, *scores, fidelity, changed


def quality(options):
    refitted = [
        {"name": "auto", "method": m, "refit": True, "label": f"{m} + refit"}
        for m in ("first", "greedy")
    ]
    rivals = ["first", "fresh", "greedy", *CLASSICAL]
    pools, groups = [{"size": options.trees}], [(SMALL, 10), (f"{MEDIUM} {LARGE}", 5)]
    methods = ["full", "auto", *rivals, *refitted]
    scores = means(
        options, "quality", groups, pools=pools, sizes=[8, 16], methods=methods, measures=[estimate]
    )
    draw(scores.loc[8, "brier"].unstack(), options.out / "shrinking.png")
    for size in 8, 16:
        by_set = scores.loc[size]
        table = by_set.groupby("method").mean()[["brier", "accuracy"]]
        first, full = table.loc["first"], table.loc["full"]
        table = table.join(((first - table) / (first - full)).add_suffix(" gap closed"))
        table["nodes / first"] = (
            (by_set["nodes"] / by_set.loc["first", "nodes"]).groupby("method").mean()
        )
        table["Brier rank"] = by_set["brier"].unstack().loc[["auto", *rivals]].rank().mean(axis=1)
        show(f"{size} trees, means over data sets", table.sort_values("brier"))
        chosen = ["full", "first", "fresh", "greedy", "auto"]
        show("By data set", by_set.loc[chosen, ["brier", "accuracy"]].unstack("method"))
        actual = (by_set.loc["auto", "brier"] - by_set.loc["full", "brier"]).mean()
        expected = by_set.loc["auto", "expected"].mean()
        print(f"Rise in the Brier score: {actual:.4f} on the test rows, {expected:.4f} in summary_")


def draw(brier, path):
    """Each data set's Brier score with 8 trees, above the whole forest's."""
    rise = (brier - brier.loc["full"]).T.sort_values("first")
    labels = {"first": "the first 8", "greedy": "greedy selection", "auto": "evoens"}
    figure = Figure(figsize=(7.5, 4.5), layout="constrained")
    ax = figure.subplots()
    ax.axvline(0, color="0.3", linewidth=1)
    for (method, label), marker in zip(labels.items(), "sxo", strict=True):
        ax.plot(rise[method], rise.index, marker, label=label)
    ax.set(xlabel="Test Brier score above the whole forest's (lower is better)")
    ax.set_title("8 trees in place of 256")
    ax.grid(axis="y", color="0.9")
    ax.legend(loc="lower right")
    figure.savefig(path, dpi=100)


def capped(options):
    pools = [{"size": options.trees, "parameters": {"max_leaf_nodes": 64}}]
    scores = means(
        options,
        "capped",
        [(LARGE, 5)],
        pools=pools,
        sizes=[16],
        methods=["full", "first", COPY, "auto"],
    )
    show("16 trees of at most 64 leaves", scores.loc[16][["brier", "accuracy"]].unstack("method"))


def evolved(options):
    budget = {"evaluations": 20} if options.quick else {}
    forest = {"name": "evoens.EvolvedForestClassifier", "size_parameter": "size", **budget}
    alike = {"name": "fresh", "label": "alike", "min_samples_leaf": 3, "max_features": 0.5}
    methods = ["fresh", alike, forest | {"label": "evolved"}]
    scores = means(
        options, "evolved", [(f"{SMALL} {MEDIUM} {LARGE}", 5)], sizes=[5], methods=methods
    )
    table = scores.loc[5].unstack("method")
    table.loc["mean"] = table.mean()
    show("EvolvedForestClassifier against a random forest, 5 trees", table)


def rows_for_tolerance(name, seed):
    """Up to 4,000 rows to fit on, as many to hold out, and the rest for testing."""
    if name == "2% positives":
        settings = {"n_informative": 6, "weights": [0.98], "flip_y": 0.003, "random_state": seed}
        X, y = make_classification(30_000, 12, **settings)
    elif name == "friedman":
        X, y = make_friedman1(3000, noise=1, random_state=seed)
    else:
        data = load(name)
        X, y = pd.get_dummies(data.X).to_numpy(np.float32), data.y
    n = min(4000, len(y) // 3)
    parts = np.split(np.random.default_rng(seed).permutation(len(y)), [n, 2 * n])
    return [(X[rows], y[rows]) for rows in parts]


def try_tolerances(name, limits, seed, trees):
    """A record for each metric, kind of rows and use of the labels, from one forest."""
    training, held_out, (X, y) = rows_for_tolerance(name, seed)
    large, pruned, predict = RandomForestClassifier, PrunedEnsembleClassifier, "predict_proba"
    if "squared" in limits:
        large, pruned, predict = RandomForestRegressor, PrunedEnsembleRegressor, "predict"
    forest = large(trees, random_state=seed).fit(*training)
    given = {"training": training, "held_out": held_out}
    for (metric, limit), rows, use_labels in product(limits.items(), given, (False, True)):
        small = pruned(
            forest,
            tolerance=limit,
            metric=metric,
            rows=rows,
            use_labels=use_labels,
            random_state=seed,
        )
        with warnings.catch_warnings(record=True) as told:
            warnings.simplefilter("always")
            small.fit(*given[rows])
        before, after = (Metric(metric)(y, getattr(m, predict)(X)) for m in (forest, small))
        gap = Metric(metric).sign * (after - before)
        yield name, metric, limit, rows, use_labels, gap <= limit, gap, len(small.kept_), bool(told)


def tolerance(options):
    cases = {
        "2% positives": {"average_precision": 0.05},
        "friedman": {"squared": 0.5, "r2": 0.03},
        "german": {"brier": 0.02, "roc_auc": 0.03},
        "magic": {"brier": 0.01, "accuracy": 0.02},
    }
    if options.quick:
        cases = {"cancer": {"accuracy": 0.1}}
    records = [
        record
        for (name, limits), seed in product(cases.items(), range(1 if options.quick else 5))
        for record in try_tolerances(name, limits, seed, min(100, options.trees))
    ]
    keys = ["dataset", "metric", "tolerance", "rows", "use_labels"]
    runs = pd.DataFrame(records, columns=[*keys, "held", "test gap", "members", "warned"])
    show("How often a tolerance holds on the test rows", runs.groupby(keys).mean())
    for use_labels, held in runs.groupby("use_labels")["held"]:
        print(f"With {use_labels=}, over all {len(held)} runs: {held.mean():.0%}")


def timing(options):
    def seconds(function, *arguments):
        start = time.perf_counter()
        function(*arguments)
        return time.perf_counter() - start

    rows = {}
    for name in (
        ["cancer"] * 2 if options.quick else ["cancer", *LARGE.split()]
    ):  # the first compiles
        data = load(name)
        X = pd.get_dummies(data.X).to_numpy(np.float32)
        X, unseen, y, _ = train_test_split(X, data.y, test_size=1 / 3, random_state=0)
        forest = RandomForestClassifier(options.trees, random_state=0)
        fit = seconds(forest.fit, X, y)
        whole = min(seconds(forest.predict_proba, unseen) for _ in range(3))
        for size in 8, 16:
            small = PrunedEnsembleClassifier(forest, size, use_labels=True, random_state=0)
            rows[name, size] = {
                "fit seconds": fit,
                "shrink / fit": seconds(small.fit, X, y) / fit,
                "predicts faster, x": whole
                / min(seconds(small.predict_proba, unseen) for _ in range(3)),
                "forest MB": len(pickle.dumps(forest)) / 1e6,
                "small MB": len(pickle.dumps(small)) / 1e6,
            }
    show("Time and size, on one thread", pd.DataFrame(rows).T.iloc[0 if options.quick else 2 :])


PARTS = {part.__name__: part for part in (quality, copies, capped, evolved, tolerance, timing)}


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--quick", action="store_true", help="one small set, to see that it runs")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "results" / "shrinking")
    options = parser.parse_args(arguments)
    options.trees = 20 if options.quick else 256
    options.out /= "quick" if options.quick else "full"
    with threadpool_limits(1):
        for name in options.only:
            PARTS[name](options)


if __name__ == "__main__":
    main()
