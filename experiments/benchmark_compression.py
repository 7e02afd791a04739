"""How few leaves a compressed model needs, against a tuned LightGBM, and what compressing costs.

Needs the named data sets (see docs/data.md), LightGBM, XGBoost, onnxruntime and a C compiler.
The jobs are a copy of a booster, a copy of a forest, and use_labels=True given that forest.
Each result is kept under --out, so a run resumes where it stopped; delete the folder `evoens`
there after a change to the search. `--only timing large files` measures afresh each time.
"""

import argparse
import warnings
from itertools import product
from pathlib import Path
from unittest import mock

import joblib
import numpy as np
import pandas as pd
from compression_costs import files, large, timing
from compression_rivals import (
    closeness,
    compressed,
    distilled_lightgbm,
    fit_large,
    leaf_ratio,
    predict,
    scores,
    show,
    split,
    tuned_lightgbm,
)
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter
from threadpoolctl import threadpool_limits

from evoens import Metric, PrunedEnsembleClassifier
from evoens.shrinking.compress import split_search as compression

SETS = {
    "two classes": ["adult", "credit_default", "magic", "spambase"],
    "several classes": ["hypothyroid", "letter", "satimage", "segment"],
    "regression": ["abalone", "bike", "diamonds", "house_sales"],
    "generated regression": ["friedman"],
}
JOBS = {  # the large model, and use_labels
    "booster": ("booster", False),
    "forest": ("forest", False),
    "labels": ("forest", True),
}
TOLERANCES = [("roc_auc", 0.005), ("brier", 0.01), ("accuracy", 0.01)]  # one for each split
REGRESSION_TOLERANCE = ("r2", 0.01)


def kept(folder, function, *key, **settings):
    """The function's result, which is read from the folder if it has been worked out before."""
    path = folder / "-".join(map(str, [function.__name__, *key]))
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        joblib.dump(function(*key, **settings), partial := path.with_name(path.name + "-partial"))
        partial.replace(path)
    return joblib.load(path)


class Bench:
    """The settings of a run, and its store of results."""

    def __init__(self, options):
        self.options, quick = options, options.quick
        sets = {"two classes": ["quick"]} if quick else SETS
        self.kinds = {name: kind for kind, names in sets.items() for name in names}
        self.names = options.sets or list(self.kinds)
        self.seeds = range(1 if quick else options.splits)
        self.bands = (
            {"16-64": [8]} if quick else {"16-64": [16, 32, 64], "128-512": [128, 256, 512]}
        )
        self.most = max(map(max, self.bands.values()))
        self.example = "quick" if quick else "magic"

    def kept(self, folder, function, *key):
        return kept(self.options.out / folder, function, *key)

    def large(self, name, seed, kind):
        return self.kept("rivals", fit_large, name, seed, kind)[0]

    def lightgbm(self, name, seed, *other_objectives):
        return self.kept("rivals", tuned_lightgbm, name, seed, 4 * self.most, *other_objectives)

    def evolved(self, name, seed, job, most=None):
        """The test scores along the front, and last the large model's."""
        kind, use_labels = JOBS[job]
        data, large = split(name, seed), self.large(name, seed, kind)
        small = compressed(large, data, seed, max_leaves=most or self.most, use_labels=use_labels)
        told = small.front_.table
        sizes = [*told["leaves"], small.summary_["leaves"].iloc[0]]
        X, y = data.test
        outputs = [predict(model, X) for model in [*small.front_, large]]
        found = [scores(output, y) | closeness(output, outputs[-1]) for output in outputs]
        return pd.DataFrame(found).assign(leaves=sizes, told=told.get("changed"))

    def greedy(self, name, seed, job):
        """The same search with no evolution, which the estimators do not offer."""
        with mock.patch.object(compression, "evolve", lambda start, *_: start):
            return self.evolved(name, seed, job, 4 * max(self.bands["16-64"]))[:-1]

    def distilled(self, name, seed, kind):
        budgets = [budget for band in self.bands.values() for budget in band]
        return distilled_lightgbm(self.large(name, seed, kind), split(name, seed), budgets)

    def within_tolerance(self, name, seed):
        data, large = split(name, seed), self.large(name, seed, "forest")
        metric, tolerance = TOLERANCES[seed % 3] if data.n_classes else REGRESSION_TOLERANCE
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            small = compressed(large, data, seed, tolerance=tolerance, metric=metric)
        (X, y), measure = data.test, Metric(metric)
        classes = getattr(large, "classes_", None)
        before, after = (measure(y, predict(model, X), classes=classes) for model in (large, small))
        lost = measure.sign * (after - before)
        return {
            "metric": metric,
            "tolerance": tolerance,
            "leaves": small.n_leaves_,
            "lost": lost,
            "holds": lost <= tolerance,
            "warned": any("tolerance" in str(warning.message) for warning in caught),
        }

    def pruned(self, name, seed):
        data, forest = split(name, seed), self.large(name, seed, "forest")
        (X, y), points = data.test, []
        for size in (1, 2) if self.options.quick else (1, 2, 4, 8, 16):
            small = PrunedEnsembleClassifier(forest, size=size, random_state=seed)
            trees = small.fit(*data.training).ensemble_.models
            leaves = sum(tree.get_n_leaves() for tree in trees)
            points.append({"leaves": leaves} | scores(small.predict_proba(X), y))
        return pd.DataFrame(points)


def geometric_mean(values):
    return np.exp(np.log(values).mean())


def at_budget(front, budget):
    """The largest model on a front within a budget."""
    return front[front["leaves"] <= budget].iloc[-1]


def ratios(bench):
    """The leaves that tuned LightGBM needs for our test score, over our budget of leaves."""
    found = []
    for seed, name, job in product(bench.seeds, bench.names, JOBS):
        front = bench.kept("evoens", bench.evolved, name, seed, job)[:-1]
        rivals = {"tuned LightGBM": bench.lightgbm(name, seed)}
        if bench.kinds[name] == "regression":  # ours may choose a log link, so it may too
            rivals["the same, free to be Poisson"] = bench.lightgbm(name, seed, "poisson")
        for (title, rival), (band, budgets) in product(rivals.items(), bench.bands.items()):
            for budget in budgets:
                ours = at_budget(front, budget)["loss"]
                ratio = leaf_ratio(rival["leaves"], rival["loss"], budget, ours)
                found.append((title, bench.kinds[name], name, job, band, ratio))
    table = pd.DataFrame(found, columns=["rival", "kind", "set", "job", "band", "ratio"])
    for (title, part), rows in product(table.groupby("rival", sort=False), ("set", "kind")):
        means = part.pivot_table("ratio", rows, ["job", "band"], geometric_mean, sort=False)
        show(f"Leaf ratio against {title}", means)


def decisions(bench):
    """The test decisions that a copy changes, against a LightGBM distilled to the same leaves."""
    found = []
    for seed, name, kind in product(bench.seeds, bench.names, ("booster", "forest")):
        front = bench.kept("evoens", bench.evolved, name, seed, kind)[:-1]
        if "changed" in front:
            for budget, theirs in bench.kept("rivals", bench.distilled, name, seed, kind).items():
                found.append((kind, name, budget, at_budget(front, budget)["changed"], theirs))
    table = pd.DataFrame(found, columns=["large", "set", "leaves", "copy", "distilled"])
    means = 100 * table.groupby(["large", "set", "leaves"]).mean()
    by_set = means.groupby(["large", "set"]).mean()
    by_set["ratio"] = by_set["copy"] / by_set["distilled"]
    show("Per cent of decisions changed, mean over sizes", by_set)
    show("Medians over sets", by_set.groupby("large").median())
    ratio_at_size = (means["copy"] / means["distilled"]).groupby(["large", "leaves"]).median()
    show("The median ratio at each size", ratio_at_size.unstack())


def told(bench):
    """The changed decisions that `front_` reports, beside those on test rows; with no evolution."""
    found = {}
    for name, job in product(bench.names, ("booster", "forest")):
        if "classes" in bench.kinds[name]:
            front = bench.kept("evoens", bench.greedy, name, 0, job)
            found[job, name] = 100 * front[front["leaves"] >= 8][["told", "changed"]].mean()
    table = pd.DataFrame(found).T.sort_index()
    table["ratio"] = table["told"] / table["changed"]
    show(f"Per cent, reported and real; the median ratio is {table['ratio'].median():.2f}", table)


def greedy(bench):
    found = []
    for seed, name in product(bench.seeds, bench.names):
        front = bench.kept("evoens", bench.evolved, name, seed, "booster")[:-1]
        start = bench.kept("evoens", bench.greedy, name, seed, "booster")
        for budget in bench.bands["16-64"]:
            ours = at_budget(front, budget)["loss"]
            ratio = leaf_ratio(start["leaves"], start["loss"], budget, ours)
            found.append((bench.kinds[name], name, ratio))
    table = pd.DataFrame(found, columns=["kind", "set", "ratio"])
    for key in "set", "kind":
        means = table.groupby(key)["ratio"].agg(geometric_mean)
        show("Leaf ratio against the greedy start, 16 to 64 leaves", means)
    print(f"all: {geometric_mean(table['ratio']):.2f}")


def auc(bench):
    """The smallest model on the front that loses at most 0.005 of the forest's AUC on test rows."""
    found = []
    for seed, name in product(bench.seeds, bench.names):
        front = bench.kept("evoens", bench.evolved, name, seed, "forest")
        if "auc" in front:
            forest, small = front.iloc[-1], front[:-1]
            leaves = small["leaves"][small["auc"] >= forest["auc"] - 0.005].min()
            found.append((name, forest["leaves"], np.nan_to_num(leaves, nan=np.inf)))
    table = pd.DataFrame(found, columns=["set", "forest", "leaves"])
    table["fewer"] = table["forest"] / table["leaves"]
    show("Leaves for 0.005 of AUC (inf: not on the front)", table.groupby("set").median(), 0)
    print(f"median: {table['fewer'].median():.0f} times fewer")


def tolerance(bench):
    """One split of each set, in turn."""
    keys = [(name, list(bench.kinds).index(name) % len(bench.seeds)) for name in bench.names]
    runs = [bench.kept("evoens", bench.within_tolerance, *key) for key in keys]
    table = pd.DataFrame(runs, pd.MultiIndex.from_tuples(keys)).sort_index()
    show("Tolerances on test rows, from the forest", table, 4)
    print(f"holds in {table['holds'].sum()} of {len(table)} runs")


def picture(bench):
    name, seeds = bench.example, bench.seeds

    def mean(curves):
        return pd.concat(curves).groupby(level=0).mean()

    fronts = {
        job: [bench.kept("evoens", bench.evolved, name, seed, job) for seed in seeds]
        for job in ("forest", "labels")
    }
    budgets = [budget for budget in compression.leaf_budgets(bench.most) if budget >= 8]
    copies, of_labels = (
        mean([pd.DataFrame([at_budget(f[:-1], b) for b in budgets], budgets) for f in by_seed])
        for by_seed in fronts.values()
    )
    forest = pd.concat([front[-1:] for front in fronts["forest"]]).mean()
    pruned = mean([bench.kept("evoens", bench.pruned, name, seed) for seed in seeds])
    lines = {
        "CompressedClassifier, a copy": (copies, "#0072B2"),
        "The same with use_labels=True": (of_labels, "#56B4E9"),
        "LightGBM, tuned at each size": (
            mean([bench.lightgbm(name, s)[1:] for s in seeds]),
            "#E69F00",
        ),
        "PrunedEnsembleClassifier": (pruned, "#009E73"),
    }
    figure = Figure(figsize=(7, 4), layout="constrained")
    ax = figure.subplots()
    for label, (line, colour) in lines.items():
        ax.plot(line["leaves"], line["loss"], "o-", color=colour, markersize=4, label=label)
    ax.axhline(forest["loss"], color="0.4", linestyle=":", linewidth=1)
    ax.plot(forest["leaves"], forest["loss"], "k*", markersize=11, label="Random forest, 100 trees")
    ax.set(xscale="log", xlabel="Leaves", ylabel="Brier score on test rows (lower is better)")
    ax.set_title(f"Shrinking a random forest on the {name.capitalize()} data", loc="left")
    ax.xaxis.set(major_formatter=StrMethodFormatter("{x:,.0f}"), minor_formatter=NullFormatter())
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False)
    figure.savefig(bench.options.picture or bench.options.out / "compression.png", dpi=150)


PARTS = {
    part.__name__: part
    for part in (ratios, decisions, told, greedy, auc, picture, tolerance, timing, large, files)
}


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--sets", nargs="+", choices=[n for names in SETS.values() for n in names])
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "results/compression")
    parser.add_argument("--picture", type=Path, help="such as docs/images/compression.png")
    parser.add_argument("--quick", action="store_true", help="one small generated set, as a test")
    bench = Bench(parser.parse_args(arguments))
    with threadpool_limits(1):
        for part in bench.options.only:
            PARTS[part](bench)


if __name__ == "__main__":
    main()
