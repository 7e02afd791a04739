"""Guinea and Villanueva, 2.3 and 3: the two worked examples, and the Monte Carlo study over k."""

import numpy as np
import pandas as pd
from common import NO_VALIDATION, start
from scipy.spatial.distance import squareform
from scipy.stats import skew, trim_mean

from evoens import decompose, diversity, plots
from evoens.measures import truth_distances
from evoens.pruners import qp_weights

# The upper triangles of the paper's matrices 9 and 11, and the weights that it gives for them.
EXAMPLES = {
    "matrix 9": (
        [0.31, 0.15, 0.15, 1, 0.85, 0.31, 0.31, 0.85, 0.85, 0.15, 0.92, 0.92, 1, 1, 1],
        [0, 0.01, 0, 0.33, 0.33, 0.33],
    ),
    "matrix 11": (
        [0.27, 0.1, 0.18, 0.18, 0.24, 0.21, 0.15, 0.2, 0.27, 0.1, 0.13, 0.24, 0.18, 0.18, 0.25],
        [0.25, 0.29, 0, 0, 0.16, 0.3],
    ),
}
SETS = ["alon_colon", "golub_leukemia", "gravier_breast", "shipp_lymphoma", "singh_prostate"]


def examples(run):
    rows = {}
    with run.figure("maps", 1, 2, panel=(4.5, 4)) as axes:
        for ax, (name, (triangle, published)) in zip(axes.flat, EXAMPLES.items(), strict=True):
            rows[name, "paper"], rows[name, "ours"] = published, qp_weights(squareform(triangle))
            plots.plot_map(squareform(triangle), ax=ax).set_title(name)
    run.table("examples", pd.DataFrame(rows, index=range(1, 7)).T)


def against_baseline(outcome):
    """The kept members beside as many random ones, by hard vote."""
    test, training = outcome.pool("test"), outcome.pool("training")
    distances = truth_distances(test, "nvi")
    found = {"pruned": np.mean(outcome.weights == 0)}
    baseline = outcome.rng().permutation(outcome.weights)
    for name, weights in {"diverse": outcome.weights, "baseline": baseline}.items():
        parts, kept = decompose(test, "zero_one", weights), distances[weights > 0]
        found |= {
            f"{name}_accuracy": 1 - parts.error,
            f"{name}_member_accuracy": 1 - parts.member_error,
            f"{name}_diversity": diversity(test, "nvi", weights),
            f"{name}_training_diversity": diversity(training, "nvi", weights),
            f"{name}_skewness": skew(kept) if np.ptp(kept) > 1e-6 else 0.0,
        }
    return found | {"increment": found["diverse_accuracy"] / found["baseline_accuracy"] - 1}


def monte_carlo(run):
    results = run.study(
        "monte_carlo",
        datasets=run.pick(["cancer", "gmm5"], SETS),
        pools=[{"learner": "evoens.ImpurityForestClassifier", "size": run.pick(30, 100)}],
        methods=[
            {"name": "qp", "k": k, "label": f"{k}", "sized": False} for k in (1, 1.5, 2, np.inf)
        ],
        split=NO_VALIDATION,
        select_on="training",
        repeats=run.pick(3, 1500),
        measures=[against_baseline],
    )
    results["k"] = results["method"].astype(float)
    columns = ["increment", "pruned", *results.filter(regex="^(diverse|baseline)_")]
    sets = results.groupby(["k", "dataset"])[columns].agg(lambda values: trim_mean(values, 0.05))
    run.table("increments_by_set", sets["increment"].unstack("k"))
    run.table("pure_diversity_by_set", sets.loc[np.inf].T)

    rows = {}
    for k, each in sets.groupby("k"):
        rows[k] = {
            "mean_increment": each["increment"].mean(),
            "median_increment": each["increment"].median(),
            "pruned": each["pruned"].mean(),
            "more_diverse": (each["diverse_diversity"] > each["baseline_diversity"]).mean(),
            "more_diverse_on_training": each.eval(
                "diverse_training_diversity > baseline_training_diversity"
            ).mean(),
            "r_diversity_member_accuracy": each["diverse_diversity"].corr(
                each["diverse_member_accuracy"]
            ),
            "r_diversity_increment": each["baseline_diversity"].corr(each["increment"]),
        }
    run.table("by_k", pd.DataFrame(rows))
    if (published := run.published("paper_accuracy_increments")) is not None:
        run.table("paper", published.set_index("k").T)
    with run.figure("diversity", 1, 3) as axes:
        for ax, y in zip(axes.flat, ["member_accuracy", "increment", "skewness"], strict=True):
            x = "baseline_diversity" if y == "increment" else "diverse_diversity"
            for k, each in sets.groupby("k"):
                ax.plot(each[x], each.get(y, each.get(f"diverse_{y}")), "o", label=f"k = {k:g}")
            ax.set(xlabel=x, ylabel=y)
        axes[0, 0].legend()


def main(run):
    examples(run)
    monte_carlo(run)


if __name__ == "__main__":
    main(start(__file__, __doc__))
