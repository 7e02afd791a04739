"""Thesis 4.5: pattern selection on seven sets, the rows that it chooses, and BFGS weights."""

import numpy as np
import pandas as pd
from common import QUARTERS, p_value, stack, start
from scipy.special import softmax

from evoens.datasets import make_gmm5

SETS = ["gmm5", "australian", "cancer", "liver", "heart", "sonar", "ionosphere"]
GENERATIONS = 25_000
KEYS = {"sizes": [5], "split": QUARTERS}


def pools(rates):
    return [{"learner": "tree", "size": 5, "sampling_rate": rates}]


def evolve(run, name, datasets, rates, repeats):
    """The initial ensemble is five trees on random rows: the whole pool."""
    return run.study(
        name,
        datasets=datasets,
        pools=pools(rates),
        methods=["full", "evolve_patterns"],
        evaluations=run.pick(100, GENERATIONS),
        repeats=repeats,
        measures=["validation:error"],
        **KEYS,
    )


def table(run):
    """Each set's rate is chosen on the validation rows of the first runs, and then run in full."""
    datasets = run.pick(["gmm5", "cancer"], SETS)
    rates, n_trials = run.pick([0.05, 0.3], [0.05, 0.1, 0.2, 0.3, 0.5]), run.pick(3, 10, 30)
    trials = evolve(run, "rates", datasets, rates, n_trials)
    rows = {}
    for dataset, cells in trials.groupby("dataset", sort=False):
        evolved = cells[cells["method"] == "evolve_patterns"]
        rate = float(evolved.groupby("rate")["validation:error"].mean().idxmin())
        results = evolve(run, f"table_{dataset}", [dataset], [rate], run.pick(4, 30))
        scores = results.set_index(["method", "repeat"])
        initial, final = scores.loc["full"], scores.loc["evolve_patterns"]
        rows[dataset] = {"rate": rate}
        for stage, found in {"initial": initial, "final": final}.items():
            rows[dataset] |= {
                f"{stage}_mean": found["cross_entropy"].mean(),
                f"{stage}_q1": found["cross_entropy"].quantile(0.25),
                f"{stage}_q3": found["cross_entropy"].quantile(0.75),
                f"{stage}_accuracy": found["accuracy"].mean(),
                f"{stage}_brier": found["brier"].mean(),
            }
        rows[dataset]["p_value"] = p_value(final["cross_entropy"] - initial["cross_entropy"])
    run.table("table_4_2", pd.DataFrame(rows).T)
    if (published := run.published("thesis_table_4_2")) is not None:
        run.table("thesis", published.set_index("dataset"))
    scores = ["cross_entropy", "accuracy", "brier"]
    run.table("by_rate", trials.pivot_table(scores, "rate", "method"))


def chosen(outcome):
    posterior = make_gmm5(1000, random_state=0)[2][outcome.rows("training")]
    own = np.where(outcome.data("training")[1] == 1, posterior, 1 - posterior)
    return {"own_posterior": own, "chosen": outcome.genome.mean(axis=0)}


def rows_chosen(run):
    results = run.study(
        "rows",
        details=True,
        datasets=["gmm5"],
        pools=pools(0.1),
        methods=["evolve_patterns"],
        evaluations=run.pick(200, GENERATIONS),
        repeats=run.pick(2, 30),
        measures=[chosen],
        **KEYS,
    )
    own, share = (
        stack(results, "own_posterior").ravel(),
        pd.Series(stack(results, "chosen").ravel()),
    )
    largest = np.maximum(own, 1 - own)
    bins = share.groupby(pd.cut(largest, np.linspace(0.5, 1, 6)), observed=True)
    run.table("chosen_by_posterior", bins.agg(["mean", "size"]))
    sides = share.groupby(np.where(own < 0.5, "wrong side of the boundary", "right side"))
    run.table("chosen_by_side", sides.agg(["mean", "size"]))
    correlation = share.corr(pd.Series(largest), method="spearman")
    run.table("chosen_correlation", pd.Series({"largest posterior": correlation}, name="spearman"))


def random_weights(pool, size, rng):
    """Weights drawn as those that BFGS starts from."""
    return softmax(rng.standard_normal(len(pool)))


def weights(run):
    results = run.study(
        "weights",
        datasets=["gmm5"],
        pools=pools(run.pick([0.05], [0.05, 0.1, 0.2, 0.3, 0.4, 0.5])),
        methods=["full", {"name": random_weights, "label": "random_weights"}, "bfgs_weights"],
        repeats=run.pick(3, 20),
        measures=["validation:ambiguity"],
        **KEYS,
    )
    scores = ["validation:ambiguity", "cross_entropy", "accuracy"]
    run.table("bfgs", results.groupby(["rate", "method"])[scores].mean())


def main(run):
    table(run)
    rows_chosen(run)
    weights(run)


if __name__ == "__main__":
    main(start(__file__, __doc__))
