"""Thesis 3.5 and 3.6: pruning by 0-1 ambiguity and by coherence, against random pruning."""

import numpy as np
import pandas as pd
from common import NO_VALIDATION, p_value, score_paths, stack, start
from sklearn.ensemble import RandomForestClassifier

from evoens import Pool, plots
from evoens.datasets import load_dataset

RULES = [f"drop_{end}_{by}" for by in ("zero_one", "coherence") for end in ("worst", "best")]
METHODS = [f"backward:{rule}" for rule in ("random", *RULES)]


def paths(outcome):
    return score_paths(outcome, METHODS, [("test", "error")], "zero_one")


def main(run):
    datasets = run.pick(["gmm5"], ["gmm5", "heart", "ionosphere", "sonar"])
    keys = {
        "datasets": datasets,
        "pools": [{"learner": "tree", "sampling_rate": [0.1, 0.75]}],
        "methods": [{"name": "full", "sized": False}],
        "select_on": "training",
        "measures": [paths],
        "details": True,
    }
    fifths = {"train": 0.8, "validation": 0, "test": 0.2}
    fixed = run.study("fixed", fixed_split=True, split=fifths, repeats=run.pick(3, 20), **keys)
    folds = run.study("folds", folds=5, split=NO_VALIDATION, repeats=run.pick(1, 20), **keys)
    results = pd.concat([fixed.assign(split="fixed"), folds.assign(split="folds")])

    rows, sizes = [], np.arange(1, 101)
    with run.figure("paths", len(datasets), 4) as axes:
        groups = results.groupby(["dataset", "split", "rate"])
        for ax, ((dataset, split, rate), cells) in zip(axes.flat, groups, strict=True):
            errors = {method: stack(cells, method)[..., 0] for method in METHODS}
            for method, error in errors.items():
                ax.plot(sizes, error.mean(axis=0), label=method)
                ax.fill_between(sizes, *np.quantile(error, [0.25, 0.75], axis=0), alpha=0.1)
                for size in (5, 10, 40):
                    excess = (error - errors["backward:random"])[:, size - 1]
                    differs = np.sign(excess.mean()) * (p_value(excess) < 0.05)
                    values = (error[:, size - 1].mean(), differs < 0, differs > 0)
                    rows.append((split, rate, size, method.removeprefix("backward:"), *values))
            ax.set(title=f"{dataset}, {split}, rate {rate}", xlabel="size", ylabel="test error")
        axes[0, 0].legend(fontsize="small")
    index = ["split", "rate", "size"]
    table = pd.DataFrame(rows, columns=[*index, "rule", "error", "better", "worse"])
    run.table("test_error", table.pivot_table("error", index, "rule"))
    counts = table.query("rule != 'random'").groupby(["split", "rate", "rule"])
    run.table("against_random", counts[["better", "worse"]].sum().assign(of=counts.size()))

    # Theorem 2: the members' errors and ambiguities lie on a line.
    data = load_dataset(datasets[0])
    forest = RandomForestClassifier(max_samples=0.1, random_state=0).fit(data.X, data.y)
    with run.figure("members", panel=(5, 4)) as ((ax,),):
        plots.plot_members(Pool.from_estimator(forest, data.X, data.y), loss="zero_one", ax=ax)


if __name__ == "__main__":
    main(start(__file__, __doc__))
