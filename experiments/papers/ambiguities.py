"""Thesis 4.3 and A.3: three ambiguities against their losses; ensemble size by sampling rate."""

import numpy as np
import pandas as pd
from common import NO_VALIDATION, start

LOSSES = ["cross_entropy", "zero_one", "hinge"]
MEASURES = [f"{term}:{loss}" for loss in LOSSES for term in ("training:ambiguity", "test:error")]
SETS = ["australian", "cancer", "heart", "ionosphere", "liver", "sonar"]


def curves(run, name, datasets, rates, sizes, repeats):
    """The first trees of a pool are a forest of their own."""
    results = run.study(
        name,
        datasets=datasets,
        pools=[{"learner": "tree", "sampling_rate": rates}],
        methods=["first"],
        sizes=sizes,
        folds=2,
        split=NO_VALIDATION,
        select_on="training",
        repeats=repeats,
        measures=MEASURES,
    )
    return results.groupby(["dataset", "size", "rate"])[MEASURES].mean()


def main(run):
    rates = np.geomspace(0.01, 1, run.pick(5, 30)).round(4).tolist()
    larger = [rate for rate in rates if rate >= 0.02]  # half of Sonar then gives a tree two rows
    repeats = run.pick(1, 50)
    means = pd.concat(
        [
            curves(run, "gmm5", [run.pick("gmm5", "gmm5_2000")], rates, [5, 100], repeats),
            curves(run, "others", run.pick(["cancer"], SETS), larger, [5, 100], repeats),
        ]
    )
    rows = {}
    for dataset, both in means.groupby("dataset"):
        with run.figure(dataset, 3, 2) as axes:
            for panels, (size, curve) in zip(axes.T, both.groupby("size"), strict=True):
                curve = curve.droplevel(["dataset", "size"])
                for ax, loss in zip(panels, LOSSES, strict=True):
                    x, y = curve[f"training:ambiguity:{loss}"], curve[f"test:error:{loss}"]
                    best = y.idxmin()
                    ax.plot(x, y, ".-")
                    ax.plot(x[best], y[best], "o", color="C3", label=f"rate {best:.2f}")
                    ax.set(xlabel=x.name, ylabel=y.name, title=f"{dataset}, {size} trees")
                    ax.legend()
                    rows[loss, size, dataset] = {
                        "best_rate": best,
                        "best_error": y[best],
                        "spearman_above": x.loc[best:].corr(y, method="spearman"),
                        "spearman_below": x.loc[:best].corr(y, method="spearman"),
                    }
    table = pd.DataFrame(rows).T.rename_axis(["loss", "size", "dataset"]).sort_index()
    run.table("by_set", table)
    run.table("medians", table.groupby(["loss", "size"]).median())

    sizes = run.pick([2, 10, 100], [2, 3, 5, 10, 20, 30, 50, 100])
    grid = curves(run, "grid", [run.pick("cancer", "sonar")], larger[::2], sizes, run.pick(1, 10))
    with run.figure("size_by_rate", 1, 2, panel=(5, 4)) as axes:
        for ax, column in zip(axes.flat, MEASURES[:2], strict=True):
            table = grid[column].droplevel("dataset").unstack("size")
            mesh = ax.pcolormesh(table.to_numpy())
            ax.set_xticks(np.arange(len(sizes)) + 0.5, sizes)
            ax.set_yticks(np.arange(len(table)) + 0.5, table.index.round(2))
            ax.set(xlabel="trees", ylabel="sampling rate", title=column)
            ax.figure.colorbar(mesh)
    run.table("size_by_rate", table)


if __name__ == "__main__":
    main(start(__file__, __doc__))
