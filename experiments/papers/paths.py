"""Thesis 5.2: seven pruning paths on German, and the classical pruners on Australian."""

import numpy as np
import pandas as pd
from common import QUARTERS, score_paths, stack, start
from table_5_2 import RATES, RULES

METHODS = [f"backward:{rule}" for rule in RULES]
CURVES = [(p, t) for p in ("test", "training") for t in ("error", "member_error", "ambiguity")]
CLASSICAL = [
    *("backward:most_ambiguous", "margin_distance", "fes", "backfitting", "kappa"),
    *("complementariness", "reduce_error", "kl_divergence", "first", "random"),
]
KEYS = {"split": QUARTERS, "select_on": "training"}


def paths(outcome):
    return score_paths(outcome, METHODS, CURVES, "cross_entropy")


def backward(run):
    results = run.study(
        "paths",
        details=True,
        datasets=[run.pick("cancer", "german")],
        pools=[{"learner": "tree", "sampling_rate": run.pick([0.05], RATES)}],
        methods=[{"name": "full", "sized": False}],
        repeats=run.pick(3, 50),
        measures=[paths],
        **KEYS,
    )
    sizes, names, rows = np.arange(1, 101), [" ".join(curve) for curve in CURVES], {}
    for rate, cells in results.groupby("rate"):
        with run.figure(f"paths_{rate}", 2, 3) as axes:
            for method in METHODS:
                low, median, high = np.quantile(stack(cells, method), [0.25, 0.5, 0.75], axis=0)
                rows |= {(rate, method, size): median[size - 1] for size in (5, 20, 100)}
                for i, ax in enumerate(axes.flat):
                    ax.plot(sizes, median[:, i], label=method.removeprefix("backward:"))
                    ax.fill_between(sizes, low[:, i], high[:, i], alpha=0.15)
                    ax.set(xlabel="size", ylabel=names[i], xscale="log")
            axes[0, 0].legend(fontsize="small")
    table = pd.DataFrame(rows, index=names).T.rename_axis(["rate", "method", "size"])
    run.table("paths", table.loc[0.05])


def classical(run):
    results = run.study(
        "classical",
        datasets=[run.pick("cancer", "australian")],
        pools=[{"learner": "tree", "sampling_rate": [0.1, 0.5]}],
        methods=[*CLASSICAL, *({"name": name, "sized": False} for name in ("adp", "kappa_hull"))],
        sizes=run.pick([5, 10], [3, 5, 10, 20, 50]),
        repeats=run.pick(2, 50),
        **KEYS,
    )
    sized, unsized = results[results["size"].notna()], results[results["size"].isna()]
    with run.figure("classical", 2, 2, panel=(5, 3.5)) as axes:
        for panels, column in zip(axes, ["cross_entropy", "accuracy"], strict=True):
            table = sized.pivot_table(column, "method", ["rate", "size"], "median").loc[CLASSICAL]
            run.table(f"classical_{column}", table)
            for ax, rate in zip(panels, [0.1, 0.5], strict=True):
                table[rate].T.plot(ax=ax, title=f"rate {rate}", ylabel=column, legend=False)
        axes[0, 0].legend(fontsize="small")
    scores = ["members", "cross_entropy", "accuracy"]
    run.table("own_size", unsized.groupby(["method", "rate"])[scores].median())


def main(run):
    backward(run)
    classical(run)


if __name__ == "__main__":
    main(start(__file__, __doc__))
