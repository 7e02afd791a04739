"""Set `blend` beside plain hill climbing and phem: test score, cost, time and memory.

Needs the named data sets. phem is used if it is installed: `pip install --no-deps phem`.
The prediction tables are kept in --out. Everything runs on one thread.
"""

import argparse
import time
import tracemalloc
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from prediction_tables import Tables, cached_tables
from scipy.special import expit
from scipy.stats import wilcoxon
from sklearn import metrics
from sklearn.dummy import DummyClassifier
from threadpoolctl import threadpool_limits

from evoens import Metric, blend

SMALL = ["australian", "cancer", "german", "heart", "ionosphere", "liver", "sonar", "diabetes"]
LARGE = ["adult", "magic", "segment", "spambase", "abalone", "friedman"]
FEW_ROWS = 200  # each large set is also blended from this many of its rows
PICKS = 50
SKLEARN_LOSSES = {
    "log_loss": metrics.log_loss,
    "roc_auc": lambda y, prediction: -metrics.roc_auc_score(y, prediction, multi_class="ovr"),
    "rmse": metrics.root_mean_squared_error,
}


def quick_loss(metric, y):
    """scikit-learn's values in a fraction of the time, for runs that are not timed."""
    measure, sign = Metric(metric).bind(y), Metric(metric).sign
    return lambda prediction: sign * measure(prediction)


def plain_hill_climbing(predictions, loss):
    """What people write: add the model that helps most, again and again, and keep the best step."""
    counts, total, best = np.zeros(len(predictions)), 0, (np.inf, None)
    for size in range(1, PICKS + 1):
        losses = [loss((total + own) / size) for own in predictions]
        counts[np.argmin(losses)] += 1
        total = total + predictions[np.argmin(losses)]
        best = min(best, (min(losses), counts / size), key=lambda step: step[0])
    return best[1]


def phem(predictions, y, name):
    from phem.base_utils.metrics import make_metric
    from phem.methods.ensemble_selection import EnsembleSelection

    metric = Metric(name)
    measure, is_maximised = metric.bind(y), metric.direction == "max"
    wrapped = make_metric(lambda _, p: measure(p), name, is_maximised, True, False, is_maximised)
    models = [DummyClassifier().fit([[0]], [0])] * len(predictions)
    selector = EnsembleSelection(models, PICKS, wrapped, n_jobs=1, random_state=0)
    return selector.ensemble_fit(list(predictions), y).weights_


def load(name, split, out, n_rows=None):
    tables = cached_tables(name, split, out)
    out_of_fold, test = tables.out_of_fold[:, :n_rows], tables.test
    if test.shape[2:] == (2,):
        out_of_fold, test = out_of_fold[..., 1].copy(), test[..., 1].copy()
    return Tables(out_of_fold, tables.y[:n_rows], test, tables.test_y, tables.costs)


def compare(tables, metric):
    """Each method's test loss, and what the front offers at a share of hill climbing's cost."""
    given = tables.out_of_fold, tables.y, metric
    loss, on_test = quick_loss(metric, tables.y), quick_loss(metric, tables.test_y)

    def test_loss(weights):
        return on_test(np.tensordot(np.asarray(weights), tables.test, 1))

    weights = {"hill climbing": plain_hill_climbing(tables.out_of_fold, loss)}
    if find_spec("phem"):
        weights["phem"] = phem(*given)
    weights["plain mean"] = np.full(len(tables.costs), 1 / len(tables.costs))
    losses = list(map(loss, tables.out_of_fold))
    weights["best single"] = np.eye(len(losses))[np.argmin(losses)]

    row, allowance = {}, (weights["hill climbing"] > 0) @ tables.costs
    for name, settings in {"blend": {}, "no evolution": {"evaluations": 0}}.items():
        found = blend(*given, costs=tables.costs, folds=0, random_state=0, **settings)
        weights[name] = found.weights
        shares = found.front.table["cost"].to_numpy() / allowance
        gaps = np.array([test_loss(point.weights) for point in found.front])
        gaps -= test_loss(weights["hill climbing"])
        row[f"{name}: cost"] = shares[gaps <= 0].min(initial=np.inf)
        for share in 0.5, 0.25:  # the best point that is cheap enough, chosen without test rows
            row[f"{name}: gap at {share}"] = gaps[max(np.sum(shares <= share) - 1, 0)]
    return row | {name: test_loss(own) for name, own in weights.items()}


def run_cases(sets, splits, out):
    rows = []
    for name in sets:
        for n_rows in [None, FEW_ROWS] if name in LARGE else [None]:
            size = "large" if name in LARGE and not n_rows else "small"
            label = f"{name}_{n_rows or 'all'}"
            for split in splits:
                tables = load(name, split, out, n_rows)
                for metric in ["rmse"] if tables.y.dtype.kind == "f" else ["log_loss", "roc_auc"]:
                    case = {"metric": metric, "size": size, "set": label, "split": split}
                    rows.append(case | compare(tables, metric))
    return pd.DataFrame(rows)


def against(gaps, sets):
    """The mean of some differences in loss, and Wilcoxon's test over the data sets' means."""
    by_set = gaps.groupby(sets).mean().round(5)
    p = wilcoxon(by_set).pvalue if by_set.any() else 1.0
    verdict = "tie" if p >= 0.05 else "better" if by_set.median() < 0 else "worse"
    return f"{by_set.mean():+.4f}, {(by_set < 0).sum()}/{len(by_set)} won, p={p:.3f}, {verdict}"


def scores(arguments):
    sets, splits = (["cancer"], [0]) if arguments.quick else (SMALL + LARGE, arguments.splits)
    cases = run_cases(sets, splits, arguments.out)
    cases.to_csv(arguments.out / "cases.csv", index=False)
    methods = [
        m for m in ("blend", "hill climbing", "phem", "best single", "plain mean") if m in cases
    ]
    ranks = cases[methods].round(4).rank(axis=1)  # closer than that is a tie
    keys = [cases["metric"], cases["size"]]
    show("Mean rank of the test score", ranks.groupby(keys).mean().round(2))
    show("Over all cases", ranks.mean().round(2))
    leads = (ranks["blend"] - ranks["hill climbing"]).groupby(cases["size"])
    by_size = leads.apply(lambda lead: against(lead, cases["set"]))
    show("Rank of the blend minus hill climbing's, over all metrics", by_size)

    def tests(differences):
        return pd.DataFrame(
            {
                key: {
                    name: against(gaps[part.index], part["set"])
                    for name, gaps in differences.items()
                }
                for key, part in cases.groupby(keys)
            }
        ).T

    rivals = [name for name in ("hill climbing", "phem", "no evolution") if name in cases]
    show(
        "Test loss of the blend minus that of",
        tests({r: cases["blend"] - cases[r] for r in rivals}),
    )
    costs = cases[["blend: cost", "no evolution: cost"]]
    reached = np.isfinite(costs).groupby(cases["metric"]).mean().add_suffix(" reached")
    medians = pd.concat([costs.groupby(cases["metric"]).median(), reached], axis=1)
    show("Cheapest point at hill climbing's test score, as a share of its cost", medians.round(2))
    show("Median over all cases", costs.median().round(2))
    gaps = {share: cases[f"blend: gap at {share}"] for share in (0.5, 0.25)}
    show("Test loss minus hill climbing's, at this share of its cost", tests(gaps))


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
    rows = {}
    for name, (predictions, y) in cases.items():
        costs = np.linspace(1, 10, len(predictions))
        ours = partial(blend, predictions, y, "roc_auc", costs=costs, random_state=0)
        theirs = partial(plain_hill_climbing, predictions, partial(SKLEARN_LOSSES["roc_auc"], y))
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
    parser.add_argument("--splits", nargs="+", type=int, default=range(5), help="their seeds")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "results" / "blending")
    arguments = parser.parse_args(argv)
    arguments.out.mkdir(parents=True, exist_ok=True)
    with threadpool_limits(1):
        for part in arguments.only:
            PARTS[part](arguments)


if __name__ == "__main__":
    main()
