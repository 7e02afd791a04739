"""Does a point chosen on validation rows from NSGA-II's front beat the papers' methods?"""

import numpy as np
import pandas as pd
from common import p_value, start

SETS = ["australian", "cancer", "german", "gmm5", "heart", "ionosphere", "liver", "sonar"]
RIVALS = ["evolve_trees", "reduce_error", "margin_distance", "kappa", "complementariness", "qp"]
SCORES = {"accuracy": 1, "brier": -1, "cross_entropy": -1}  # which way is better


def main(run):
    front = {"name": "search", "problem": "TreeSelection", "strategy": "NSGA2"}
    front |= {"select_on": "training", "choose_on": "validation"}
    fronts = [
        front | {"loss": loss, "label": f"front {loss}"} for loss in ("cross_entropy", "brier")
    ]
    # The front uses both parts of the rows, so each rival gets a turn on either.
    rivals = [
        {"name": name, "select_on": part, "label": f"{name} {part}"}
        for name in RIVALS
        for part in ("training", "validation")
    ]
    results = run.study(
        "front",
        datasets=run.pick(["cancer"], SETS),
        pools=[{"learner": "tree", "sampling_rate": run.pick([0.1], [0.1, 0.5])}],
        methods=[*fronts, *rivals, "random", "full", "prior"],
        sizes=run.pick([10], [10], [5, 10, 20]),
        evaluations=run.pick(300, 5000, 25_000),
        repeats=run.pick(3, 20, 50),
    )
    means = results.groupby("method", sort=False)[["members", *SCORES]].mean()
    run.table("means", means)
    run.table("accuracy_by_rate", results.pivot_table("accuracy", "method", "rate", sort=False))

    # In how many settings is the front better, and worse, by a Wilcoxon test over the repeats?
    settings = ["dataset", "rate", "size"]
    for label in [method["label"] for method in fronts]:
        counts = {}
        for score, sign in SCORES.items():
            scores = results.pivot_table(score, [*settings, "repeat"], "method")
            gains = (-sign * scores.sub(scores.pop(label), axis=0)).round(12).groupby(settings)
            verdicts = np.sign(gains.mean()) * (gains.agg(p_value) < 0.05)
            counts |= {
                (score, "wins"): (verdicts > 0).sum(),
                (score, "losses"): (verdicts < 0).sum(),
            }
        counts["settings", ""] = len(verdicts)
        run.table(label.replace(" ", "_"), pd.DataFrame(counts))


if __name__ == "__main__":
    main(start(__file__, __doc__))
