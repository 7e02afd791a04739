"""How few leaves a compressed model needs, against a tuned LightGBM, and what compressing costs.

Needs the named data sets (see docs/data.md), LightGBM, XGBoost, onnxruntime and a C compiler.
Each result is kept under --out, so a run resumes where it stopped; delete the folder `evoens`
there after a change to the search. `--only timing large files` measures afresh each time.
"""

import argparse
import functools
import resource
import subprocess
import sys
import tempfile
import time
import timeit
import warnings
from itertools import product
from pathlib import Path

import joblib
import numpy as np
import onnxruntime
import pandas as pd
from compression_rivals import (
    LARGE_MODELS,
    fit_large,
    leaf_ratio,
    predict,
    scores,
    split,
    tuned_lightgbm,
)
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter
from sklearn.datasets import make_classification
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

from evoens import CompressedClassifier, CompressedRegressor, Metric, PrunedEnsembleClassifier
from evoens.shrinking.compression import compress, leaf_budgets

SETS = {
    "two classes": ["adult", "magic", "spambase"],
    "several classes": ["hypothyroid", "letter", "satimage", "segment"],
    "regression": ["abalone"],
    "generated regression": ["friedman"],
}
TOLERANCES = [("roc_auc", 0.005), ("brier", 0.01), ("accuracy", 0.01)]  # one for each split
REGRESSION_TOLERANCE = ("r2", 0.01)
LATENCY_PROGRAM = """#include <stdio.h>
#include <time.h>
#include "model.h"
int main(void) {
    static float rows[%(rows)d][%(columns)d];
    double out[2], total = 0;
    if (!fread(rows, sizeof rows, 1, stdin)) return 1;
    clock_t start = clock();
    for (int i = 0; i < 200000; i++) {
        model_predict(rows[i %% %(rows)d], out);
        total += out[0];
    }
    printf("%%f %%f", 5.0 * (clock() - start) / CLOCKS_PER_SEC, total);
}
"""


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
        path = self.options.out / folder / "-".join(map(str, [function.__name__, *key]))
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            joblib.dump(function(*key), partial := path.with_name(path.name + "-partial"))
            partial.replace(path)
        return joblib.load(path)

    def large(self, name, seed, kind):
        return self.kept("rivals", fit_large, name, seed, kind)[0]

    def lightgbm(self, name, seed):
        return self.kept("rivals", tuned_lightgbm, name, seed, 4 * self.most)

    def evolved(self, name, seed, kind):
        """The test scores along the front, and last the large model's."""
        data, large = split(name, seed), self.large(name, seed, kind)
        small = compressed(large, data, seed, max_leaves=self.most)
        sizes = [*small.front_.table["leaves"], small.summary_["leaves"].iloc[0]]
        X, y = data.test
        found = [scores(predict(model, X), y) for model in [*small.front_, large]]
        return pd.DataFrame(found).assign(leaves=sizes)

    def greedy(self, name, seed, kind):
        """The same search with no evolution, which the estimators do not offer."""
        data, large = split(name, seed), self.large(name, seed, kind)
        (X, y), (X_test, y_test) = data.training, data.test
        categorical = range(X.select_dtypes("category").shape[1])  # the encoder puts them first
        if isinstance(large, Pipeline):
            X, X_test, large = large[0].transform(X), large[0].transform(X_test), large[-1]
        names = getattr(large, "feature_names_in_", None)

        def teacher(rows):
            return predict(large, rows if names is None else pd.DataFrame(rows, columns=names))

        matrix, sizes = np.array(X, dtype=float), leaf_budgets(4 * max(self.bands["16-64"]))
        matrix[:, categorical] = np.where(
            matrix[:, categorical] < 0, np.nan, matrix[:, categorical]
        )
        models = compress(
            matrix, y, teacher, sizes, categorical=categorical, evolve=False, random_state=seed
        )
        return pd.DataFrame(
            {"leaves": model.n_leaves} | scores(model.predict(X_test), y_test) for model in models
        )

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
        data, forest = split(name, seed), FrozenEstimator(self.large(name, seed, "forest"))
        (X, y), points = data.test, []
        for size in (1, 2) if self.options.quick else (1, 2, 4, 8, 16):
            small = PrunedEnsembleClassifier(forest, size=size, random_state=seed)
            trees = small.fit(*data.training).ensemble_.models
            leaves = sum(tree.get_n_leaves() for tree in trees)
            points.append({"leaves": leaves} | scores(small.predict_proba(X), y))
        return pd.DataFrame(points)


def compressed(large, data, seed, **budget):
    estimator = CompressedClassifier if data.n_classes else CompressedRegressor
    return estimator(FrozenEstimator(large), random_state=seed, **budget).fit(*data.training)


def show(title, table, digits=2):
    print(f"\n{title}\n{table.to_string(float_format=f'{{:.{digits}f}}'.format)}", flush=True)


def geometric_mean(values):
    return np.exp(np.log(values).mean())


def at_budget(front, budget):
    """The largest model on a front within a budget."""
    return front[front["leaves"] <= budget].iloc[-1]


def ratios(bench):
    """The leaves that tuned LightGBM needs for our test score, over our budget of leaves."""
    found = []
    for seed, name, large in product(bench.seeds, bench.names, LARGE_MODELS):
        front, rival = (
            bench.kept("evoens", bench.evolved, name, seed, large),
            bench.lightgbm(name, seed),
        )
        for score in front.columns.intersection(["loss", "log_loss"]):
            for band, budgets in bench.bands.items():
                for budget in budgets:
                    ours = at_budget(front[:-1], budget)[score]
                    ratio = leaf_ratio(rival["leaves"], rival[score], budget, ours)
                    found.append((score, bench.kinds[name], name, large, band, budget, ratio))
    table = pd.DataFrame(
        found, columns=["score", "kind", "set", "large", "band", "leaves", "ratio"]
    )
    for score, part in table.groupby("score"):
        title = {"loss": "Brier score or squared error", "log_loss": "log loss"}[score]
        for rows, columns in (
            ("kind", "band"),
            ("kind", ["band", "large"]),
            ("set", ["band", "large"]),
        ):
            means = part.pivot_table("ratio", rows, columns, geometric_mean, sort=False)
            show(f"Leaf ratio against tuned LightGBM, by {title}", means)
    by_size = table[table["score"] == "loss"].pivot_table("ratio", "set", "leaves", geometric_mean)
    show("Leaf ratio at each size", by_size)


def greedy(bench):
    found = []
    for seed, name, large in product(bench.seeds, bench.names, LARGE_MODELS):
        front = bench.kept("evoens", bench.evolved, name, seed, large)[:-1]
        start = bench.kept("evoens", bench.greedy, name, seed, large)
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
    keys = [(name, seed) for seed in bench.seeds for name in bench.names]
    runs = [bench.kept("evoens", bench.within_tolerance, *key) for key in keys]
    table = pd.DataFrame(runs, pd.MultiIndex.from_tuples(keys)).sort_index()
    show("Tolerances on test rows, from the forest", table, 4)
    print(f"holds in {table['holds'].sum()} of {len(table)} runs")


def cpu_seconds(function, *arguments, **options):
    start = time.process_time()
    function(*arguments, **options)
    return time.process_time() - start


@functools.cache
def warm_up():
    """Load the compiled kernels, which a process does once."""
    compressed(fit_large("quick", 0, "forest")[0], split("quick", 0), 0, max_leaves=8)


def timing(bench):
    warm_up()
    found = {}
    for name in bench.names:
        forest, fitting = fit_large(name, 0, "forest")
        data, leaves = split(name, 0), min(256, bench.most)
        found[name] = fitting, cpu_seconds(compressed, forest, data, 0, max_leaves=leaves)
    table = pd.DataFrame(found, ["forest", "front"]).T
    table["ratio"] = table["front"] / table["forest"]
    show("CPU-seconds for the front to 256 leaves, and for the forest's fit", table, 1)
    print(f"median: {table['ratio'].median():.1f}")


def large(bench):
    """The peak is the whole process's so far, so it includes the data and any earlier part."""
    warm_up()
    most_rows, found = 600 if bench.options.quick else 500_000, {}
    X, y = make_classification(most_rows, 50, n_informative=20, random_state=0)
    model = XGBClassifier(n_jobs=1).fit(X[: most_rows // 10], y[: most_rows // 10])
    small = CompressedClassifier(FrozenEstimator(model), min(256, bench.most), random_state=0)
    for n in most_rows // 10, most_rows:
        seconds = cpu_seconds(small.fit, X[:n], y[:n])
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        found[n] = seconds, peak / (1e9 if sys.platform == "darwin" else 1e6)
    show("Rows of 50 columns, to 256 leaves", pd.DataFrame(found, ["seconds", "peak GB"]).T)


def microseconds(function, calls):
    return (
        min(timeit.repeat(function, number=calls, repeat=3, timer=time.process_time)) / calls * 1e6
    )


def measure_files(small, rows, folder):
    """File sizes in bytes, and the microseconds for one row in each runtime."""
    onnx, header = small.export(folder / "model.onnx"), small.export(folder / "model.h")
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(onnx, settings)
    one_row = {session.get_inputs()[0].name: rows[:1]}
    (folder / "main.c").write_text(
        LATENCY_PROGRAM % dict(zip(("rows", "columns"), rows.shape, strict=True))
    )
    subprocess.run(["cc", "-O2", "main.c", "-o", "main", "-lm"], cwd=folder, check=True)
    output = subprocess.run(folder / "main", input=rows.tobytes(), capture_output=True, check=True)
    return {
        "leaves": small.n_leaves_,
        "ONNX bytes": onnx.stat().st_size,
        "C bytes": header.stat().st_size,
        "ONNX us": microseconds(lambda: session.run(None, one_row), 2000),
        "C us": float(output.stdout.split()[0]),
    }


def files(bench):
    data, forest = split(bench.example, 0), bench.large(bench.example, 0, "forest")
    whole = compressed(forest, data, 0, max_leaves=min(256, bench.most))
    X = data.test[0]
    rows = np.ascontiguousarray(X, dtype=np.float32)
    with tempfile.TemporaryDirectory() as folder:
        chosen = [small for small in whole.front_ if small.n_leaves_ in (16, 64, 256)]
        found = [measure_files(small, rows, Path(folder)) for small in chosen or [whole]]
    show(f"Files and single-row latency on {bench.example}", pd.DataFrame(found))
    print(f"{whole.summary_.iloc[0]['bytes']:.0f} bytes in the forest's pickle, and", end=" ")
    print(f"{microseconds(lambda: forest.predict_proba(X[:1]), 5):.0f} us in scikit-learn")


def picture(bench):
    name, seeds = bench.example, bench.seeds

    def mean(curves):
        return pd.concat(curves).groupby(level=0).mean()

    fronts = [bench.kept("evoens", bench.evolved, name, seed, "forest") for seed in seeds]
    budgets = [budget for budget in leaf_budgets(bench.most) if budget >= 8]
    ours = mean([pd.DataFrame([at_budget(f[:-1], b) for b in budgets], budgets) for f in fronts])
    forest = pd.concat([front[-1:] for front in fronts]).mean()
    pruned = mean([bench.kept("evoens", bench.pruned, name, seed) for seed in seeds])
    lines = {
        "CompressedClassifier": (ours, "#0072B2"),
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
    part.__name__: part for part in (ratios, greedy, auc, picture, tolerance, timing, large, files)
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
