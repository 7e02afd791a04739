"""Thesis 6: forests with symmetric, asymmetric and mixed impurities, on imbalanced data."""

from itertools import product

import numpy as np
import pandas as pd
from common import NO_VALIDATION, QUARTERS, p_value, stack, start
from sklearn.metrics import roc_auc_score, roc_curve

from evoens.problems import ROCOptimisation
from evoens.trees import Impurity

HYPOTHYROID = [f"{kind}_hypothyroid" for kind in ("compensated", "primary", "secondary")]
IMBALANCED = [
    {"source": "hepatitis", "positive": 1},
    {"source": "satimage", "positive": 4},
    {"source": "hypothyroid", "positive": HYPOTHYROID, "drop": ["TBG"]},
    {"source": "segment", "positive": "brickface"},  # the thesis does not say which
    {"source": "breast_wisconsin", "positive": 4},
]
POWERS = [3, 4, 5, 6, 7, 8, 9]
GRID = np.linspace(0, 1, 101)  # of false positive rates
RATES = ["auc", "tpr", "fnr", "fpr", "tnr"]


def forest(run, label, impurity="gini", weight=1, **parameters):
    parameters = {"impurity": impurity, "impurity_params": parameters, "positive_weight": weight}
    learner = "evoens.ImpurityForestClassifier"
    return {"learner": learner, "size": run.pick(20, 100), "parameters": parameters, "label": label}


def curve_of(pool):
    return roc_curve(pool.targets, pool.predict()[:, 1])[:2]


def roc(outcome):
    """The four rates at a threshold of 0.5, and the whole curve."""
    pool = outcome.pool("test")
    called = pool.predict()[:, 1].round(12) > 0.5
    fpr, tpr = (called[pool.targets == label].mean() for label in (0, 1))
    curve = np.interp(GRID, *curve_of(pool)).round(4)
    return {"tpr": tpr, "fnr": 1 - tpr, "fpr": fpr, "tnr": 1 - fpr, "roc": curve}


def compare(run, name, datasets, pools, repeats, drawn=None):
    """Each forest's mean rates, and a test of its AUC against the first's."""
    results = run.study(
        name,
        details=True,
        datasets=datasets,
        pools=pools,
        methods=[{"name": "full", "sized": False}],
        folds=2,
        split=NO_VALIDATION,
        select_on="training",
        repeats=repeats,
        measures=[roc],
    )
    table = results.groupby(["dataset", "pool"], sort=False)[RATES].mean()
    auc = results.pivot_table("auc", ["dataset", "repeat", "fold"], "pool")
    gains = auc.sub(auc[pools[0]["label"]], axis=0)
    table["auc_p_value"] = gains.groupby("dataset").agg(p_value).stack()
    run.table(name, table)
    with run.figure(name, 1, len(datasets), panel=(4, 4)) as axes:
        for ax, (dataset, cells) in zip(axes.flat, results.groupby("dataset"), strict=True):
            for label in [pool["label"] for pool in pools[:drawn]]:
                ax.plot(GRID, stack(cells[cells["pool"] == label], "roc").mean(axis=0), label=label)
            ax.set(xlabel="false positive rate", ylabel="true positive rate", title=dataset)
        axes[0, 0].legend(fontsize="small")


def by_power(outcome):
    """The trees of a mixed forest that share an exponent, at the thesis's threshold of 0.1."""
    pool, rows = outcome.pool("test"), []
    powers = np.array([impurity.a for impurity in outcome.model.impurities_])
    for power in np.unique(powers):
        scores = pool.predict(powers == power)[:, 1].round(12)
        rates = [(scores[pool.targets == label] > 0.1).mean() for label in (1, 0)]
        rows.append([power, roc_auc_score(pool.targets, scores), *rates])
    return {"powers": rows}


def sub_ensembles(run, datasets, mixed):
    method = {"name": mixed["learner"], "sized": False, **mixed["parameters"]}
    keys = {"folds": run.pick(2, 10), "split": NO_VALIDATION, "select_on": "training"}
    results = run.study(
        "mixed", True, datasets=datasets, methods=[method], measures=[by_power], repeats=1, **keys
    )
    rows = [[cell.dataset, *row] for cell in results.itertuples() for row in cell.details["powers"]]
    table = pd.DataFrame(rows, columns=["dataset", "a", "auc", "tpr", "fpr"])
    run.table("sub_ensembles", table.groupby(["dataset", "a"]).mean())


def front(outcome):
    """A front's rates on the test rows, and how far they lie above the unweighted ROC curve."""
    pool = outcome.pool("test")
    problem = ROCOptimisation(pool, threshold=outcome.problem.threshold)
    fpr, fnr = problem.evaluate(outcome.result.genomes).T
    above = 1 - fnr - np.interp(fpr, *curve_of(pool))
    found = {"tpr_above_roc": above.mean(), "tpr_range": np.ptp(fnr), "fpr_range": np.ptp(fpr)}
    return found | {"rates": [fpr, 1 - fnr], "roc": np.interp(GRID, *curve_of(pool))}


def weights_and_threshold(run, dataset, pools):
    search = {"name": "search", "problem": "ROCOptimisation", "strategy": "NSGA2", "sized": False}
    results = run.study(
        "fronts",
        details=True,
        datasets=[dataset],
        pools=pools,
        methods=[
            search | {"label": "weights", "threshold": 0.5},
            search | {"label": "threshold too"},
        ],
        evaluations=run.pick(300, 5000),
        split=QUARTERS,
        repeats=run.pick(1, 10),
        measures=[front],
    )
    columns = ["tpr_above_roc", "tpr_range", "fpr_range"]
    run.table("fronts", results.groupby(["pool", "method"])[columns].mean())
    with run.figure("fronts", 1, len(pools), panel=(4, 4)) as axes:
        for ax, (label, cells) in zip(axes.flat, results.groupby("pool"), strict=True):
            first = cells[cells["repeat"] == 0]
            ax.plot(GRID, stack(first, "roc")[0], color="0.5", label="equal weights")
            for cell in first.itertuples():
                ax.plot(*cell.details["rates"], "o", alpha=0.6, label=cell.method)
            ax.set(xlabel="false positive rate", ylabel="true positive rate", title=label)
            ax.legend()


def bracket(run):
    """p - p^8 between two multiples of Gini with a positive weight of 1/7."""
    p = np.linspace(0, 1, 1001)[1:-1]
    power, gini = Impurity("power", a=8)(p), Impurity(positive_weight=1 / 7)(p)
    scales = pd.Series({"lower": (power / gini).min(), "upper": (power / gini).max()}, name="scale")
    run.table("bracket", scales)
    with run.figure("bracket") as ((ax,),):
        ax.plot(p, power, label="$p - p^8$")
        for scale in scales:
            ax.plot(p, scale * gini, "--", label=f"{scale:.2f} x weighted Gini")
        ax.set(xlabel="p", ylabel="impurity")
        ax.legend()


def main(run):
    names = run.pick(["gmm5"], ["gmm5", "australian"])
    thinned = [{"source": name, "positive_share": 0.1} for name in names]
    pairs = [(1.5, 1.5), (1.9, 1.1), (1.6, 1.6), (1.2, 1.8)]
    pairs += product(run.pick([], [1.0, 1.3, 1.7, 2.0]), repeat=2)
    pools = [forest(run, f"beta {a} {b}", "beta", a=a, b=b) for a, b in pairs]
    compare(run, "beta", thinned, pools, run.pick(1, 30), drawn=4)

    gini, mixed = forest(run, "gini"), forest(run, "power mixed", "power", a=POWERS)
    pools = [gini, forest(run, "h_m", "h_m", m=0.12), mixed]
    pools += [forest(run, "off_centred", "off_centred", m=0.12)]
    pools += [forest(run, f"power {a}", "power", a=a) for a in run.pick([3], POWERS[:5])]
    imbalanced = run.pick(thinned, IMBALANCED)
    compare(run, "imbalanced", imbalanced, pools, run.pick(1, 30))
    sub_ensembles(run, imbalanced[:2], mixed)

    weighted = [forest(run, f"weight {w}", weight=w) for w in ("random", 0.001, 1000)]
    compare(run, "class_weights", thinned[:1], [gini, *weighted], run.pick(1, 30))
    weights_and_threshold(run, thinned[0], [gini, weighted[0]])
    bracket(run)


if __name__ == "__main__":
    main(start(__file__, __doc__))
