"""Set `blend` beside the weighted mean, hill climbing and two stacks: score, cost, time, memory.

Needs the named data sets, and the JARVIS leaderboard's predictions in `pools/` of the folder
EVOENS_DATA. The prediction tables are kept in --out. Everything runs on one thread.
"""

import argparse
import time
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from prediction_tables import Tables, cached_tables
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, softmax
from scipy.stats import wilcoxon
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from threadpoolctl import threadpool_limits

from evoens import Metric, blend

SMALL = ["australian", "cancer", "german", "heart", "ionosphere", "liver", "sonar", "diabetes"]
LARGE = [
    *("adult", "magic", "segment", "spambase", "satimage", "letter"),
    *("abalone", "friedman", "jarvis_bandgap", "jarvis_formation_energy"),
]
FEW_ROWS = 200  # each large set is also blended from this many of its rows
PICKS = 50
RIDGE, CLIP = 10, 0.001  # of the plain ridge stack
COST_SHARES = 0.5, 0.25
LEAST_LOSS = 1e-4  # a perfect AUC leaves a loss of 0, which has no ratio


def quick_loss(metric, y):
    """scikit-learn's values in a fraction of the time; for AUC, 1 minus it."""
    measure, is_score = Metric(metric).bind(y), Metric(metric).direction == "max"
    return lambda prediction: 1 - measure(prediction) if is_score else measure(prediction)


def plain_hill_climbing(predictions, loss):
    """What people write: add the model that helps most, again and again, and keep the best step."""
    counts, total, best = np.zeros(len(predictions)), 0, (np.inf, None)
    for size in range(1, PICKS + 1):
        losses = [loss((total + own) / size) for own in predictions]
        counts[np.argmin(losses)] += 1
        total = total + predictions[np.argmin(losses)]
        best = min(best, (min(losses), counts / size), key=lambda step: step[0])
    return best[1]


def ridge_stack(tables):
    """Test predictions of signed weights and offsets, with a ridge towards equal weights."""
    given, y, test = tables.out_of_fold, tables.y, tables.test
    if y.dtype.kind == "f":
        model = Ridge(RIDGE).fit(given.T, y - given.mean(axis=0))
        return test.mean(axis=0) + model.predict(test.T)
    if given.ndim == 2:
        given, test = (np.stack([1 - p, p], axis=2) for p in (given, test))
    logs, test_logs = (np.log(p.clip(min=CLIP)) for p in (given, test))
    n_models, truth = len(logs), np.eye(logs.shape[2])[y]

    def scores(change, logs):
        return np.tensordot(1 / n_models + change[:n_models], logs, 1) + change[n_models:]

    def penalised_loss(change):
        log_probabilities = log_softmax(scores(change, logs), axis=1)
        misses = np.exp(log_probabilities) - truth
        gradient = np.append(np.tensordot(logs, misses, 2), misses.sum(axis=0))
        loss = -(truth * log_probabilities).sum()
        return loss + RIDGE * change @ change / 2, gradient + RIDGE * change

    start = np.zeros(n_models + truth.shape[1])
    change = minimize(penalised_loss, start, jac=True, method="L-BFGS-B").x
    return softmax(scores(change, test_logs), axis=1)


def sklearn_stack(tables):
    """Test predictions of what StackingClassifier or StackingRegressor fits on these tables."""
    given, test = (np.column_stack(list(p)) for p in (tables.out_of_fold, tables.test))
    if tables.y.dtype.kind == "f":
        return RidgeCV().fit(given, tables.y).predict(test)
    return LogisticRegression(max_iter=1000).fit(given, tables.y).predict_proba(test)


def load(name, split, out, n_rows=None):
    tables = cached_tables(name, split, out)
    out_of_fold, test = tables.out_of_fold[:, :n_rows], tables.test
    if test.shape[2:] == (2,):
        out_of_fold, test = out_of_fold[..., 1].copy(), test[..., 1].copy()
    return Tables(out_of_fold, tables.y[:n_rows], test, tables.test_y, tables.costs)


def compare(tables, metric):
    """Each method's test loss, also within some shares of hill climbing's cost."""
    on_test = quick_loss(metric, tables.test_y)
    fit = partial(
        blend, tables.out_of_fold, tables.y, metric, costs=tables.costs, folds=0, random_state=0
    )

    def loss_of(found):
        return on_test(found.predict(tables.test))

    climbed = plain_hill_climbing(tables.out_of_fold, quick_loss(metric, tables.y))
    found = fit()
    row = {
        "stacked": found.form == "stack",
        "blend": loss_of(found),
        "mean": loss_of(fit(form="mean")),
        "stack": loss_of(fit(form="stack")),
        "hill climbing": on_test(np.tensordot(climbed, tables.test, 1)),
        "ridge stack": on_test(ridge_stack(tables)),
        "scikit-learn": on_test(sklearn_stack(tables)),
    }
    for share in COST_SHARES:
        max_cost = max(share * (climbed > 0) @ tables.costs, tables.costs.min())
        row[f"at {share}"] = loss_of(fit(max_cost=max_cost))
        row[f"at {share}, no evolution"] = loss_of(fit(max_cost=max_cost, evaluations=0))
    return row


def run_cases(sets, splits, out):
    rows = []
    for name in sets:
        for n_rows in [None, FEW_ROWS] if name in LARGE else [None]:
            for split in splits:
                tables = load(name, split, out, n_rows)
                is_regression = tables.y.dtype.kind == "f"
                for metric in ["rmse", "mae"] if is_regression else ["log_loss", "roc_auc"]:
                    case = {"metric": metric, "set": name, "rows": len(tables.y), "split": split}
                    rows.append(case | compare(tables, metric))
    return pd.DataFrame(rows)


def against(changes):
    """The geometric mean of the pools' log ratios, with Wilcoxon's test over the data sets.

    Two pools of one data set share their test rows, so they count once in the test.
    """
    by_set = changes.groupby("set").mean().round(6)
    p = wilcoxon(by_set).pvalue if by_set.any() else 1.0
    return f"{np.expm1(changes.mean()):+.1%} ({(by_set < 0).sum()}/{len(by_set)}, p={p:.3f})"


def scores(arguments):
    sets, splits = (["cancer"], [0]) if arguments.quick else (SMALL + LARGE, arguments.splits)
    cases = run_cases(sets, splits, arguments.out)
    cases.to_csv(arguments.out / "cases.csv", index=False)
    report(cases)


def report(cases):
    cases = cases.set_index(["metric", "set", "rows", "split"])
    losses = cases.drop(columns="stacked").clip(lower=LEAST_LOSS)
    logs = np.log(losses).groupby(["metric", "set", "rows"]).mean()

    def table(pairs):
        changes = {f"{ours} / {theirs}": logs[ours] - logs[theirs] for ours, theirs in pairs}
        return pd.DataFrame(changes).groupby("metric").agg(against).T

    rivals = ["mean", "hill climbing", "ridge stack", "scikit-learn", "stack"]
    title = "Change in test loss (data sets won, and the p-value)"
    show(title, table([*(("blend", rival) for rival in rivals), ("mean", "hill climbing")]))
    show("Share of cases that are stacked", cases["stacked"].groupby("metric").mean().round(2))
    methods = ["blend", "stack", "ridge stack", "scikit-learn"]
    per_cent = 100 * np.expm1(logs[methods].sub(logs["mean"], axis=0))
    show("Each pool's change against the mean, in per cent", per_cent.round(1))
    enough = per_cent.query("rows >= @FEW_ROWS")
    show(f"The worst of those from {FEW_ROWS} rows", enough.groupby("metric").max().round(1))
    limited = [
        (f"at {share}", rival)
        for share in COST_SHARES
        for rival in ("hill climbing", f"at {share}, no evolution")
    ]
    show("Within a share of hill climbing's cost", table(limited))


def synthetic(n_models, n_rows):
    rng = np.random.default_rng(0)
    signal = rng.normal(0, 1.5, n_rows)
    noise = rng.normal(size=(n_models, n_rows)) * rng.uniform(0.5, 2, (n_models, 1))
    return expit(signal + noise), (rng.random(n_rows) < expit(signal)).astype(int)


def seconds(function):
    start = time.process_time()
    function()
    return time.process_time() - start


def timing(arguments):
    cases = {"synthetic": synthetic(*(4, 200) if arguments.quick else (50, 20_000))}
    for name in [] if arguments.quick else ["heart", "german", "magic", "segment"]:
        tables = load(name, 0, arguments.out)
        cases[name] = tables.out_of_fold, tables.y
    blend(*synthetic(4, 200), "roc_auc")  # compiles
    rows, auc = {}, partial(metrics.roc_auc_score, multi_class="ovr")
    for name, (predictions, y) in cases.items():
        costs = np.linspace(1, 10, len(predictions))
        ours = partial(blend, predictions, y, "roc_auc", costs=costs, random_state=0)
        theirs = partial(plain_hill_climbing, predictions, lambda p, y=y: -auc(y, p))
        shape = f"{name}: {len(predictions)} models x {len(y):,} rows"
        rows[shape] = {"blend": seconds(ours), "hill climbing": seconds(theirs)}
    table = pd.DataFrame(rows).T
    table["ratio"] = table["blend"] / table["hill climbing"]
    show("Seconds under AUC, with the front and the summary", table.round(2))


def memory(arguments):
    predictions, y = synthetic(*(4, 200) if arguments.quick else (200, 200_000))
    table, rows = (
        pd.DataFrame(np.ascontiguousarray(predictions.T), copy=False),
        {},
    )  # the worst layout
    for metric in "roc_auc", "log_loss":
        blend(table.iloc[:200, :4], y[:200], metric)  # compiles
        tracemalloc.start()
        spent = seconds(partial(blend, table, y, metric, random_state=0))
        peak = tracemalloc.get_traced_memory()[1] + predictions.nbytes
        tracemalloc.stop()
        rows[metric] = {"peak over table": peak / predictions.nbytes, "seconds": spent}
    title = f"Memory for {table.shape[1]} models x {len(y):,} rows, the table included"
    show(title, pd.DataFrame(rows).T.round(2))


def show(title, table):
    print(f"{title}\n{table.to_string()}\n", flush=True)


PARTS = {"scores": scores, "timing": timing, "memory": memory}


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only check that it runs")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--splits", nargs="+", type=int, default=range(10, 20), help="their seeds")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "results" / "blending")
    arguments = parser.parse_args(argv)
    arguments.out.mkdir(parents=True, exist_ok=True)
    with threadpool_limits(1):
        for part in arguments.only:
            PARTS[part](arguments)


if __name__ == "__main__":
    main()
