"""Thesis 5.3, 5.4 and A.4: seventeen ways to a small ensemble, on German and four more sets."""

import pandas as pd
from common import QUARTERS, start

from evoens.reports import plot_critical_difference, rank_methods

RULES = [
    *("most_ambiguous", "least_ambiguous", "random", "drop_highest_error", "drop_lowest_error"),
    *("highest_ensemble_error", "lowest_ensemble_error"),
]
PRUNERS = [f"{scheme}:{rule}" for rule in RULES for scheme in ("backward", "oioo")]
RATES = [0.05, 0.1, 0.2, 0.3, 0.4, 0.5]
GENERATIONS = 25_000


def compare(run, name, datasets, sizes, repeats, pattern_repeats, pattern_generations):
    """Pattern selection costs the most, so joins the store afterwards with its own repeats."""
    keys = {
        "datasets": datasets,
        "pools": [{"learner": "tree", "sampling_rate": run.pick([0.05, 0.5], RATES)}],
        "sizes": sizes,
        "split": QUARTERS,
        "select_on": "training",
        "metric": "cross_entropy",
    }
    trees = {"name": "evolve_trees", "evaluations": run.pick(300, GENERATIONS)}
    patterns = {"name": "evolve_patterns", "evaluations": pattern_generations}
    methods = [*PRUNERS, trees, {"name": "full", "sized": False}]
    run.study(name, methods=methods, repeats=repeats, **keys)
    return run.study(name, methods=[patterns], repeats=pattern_repeats, **keys)


def medians(results, column):
    table = results.pivot_table(column, ["size", "rate"], "method", aggfunc="median")
    return table[[*PRUNERS, "evolve_trees", "evolve_patterns"]]


def beside(ours, published):
    thesis = published.rename(columns={"sampling_rate": "rate"})
    thesis = thesis.set_index(["size", "rate", "method"])["median_test_cross_entropy"]
    cells = pd.DataFrame({"ours": ours.stack(), "thesis": thesis}).dropna()
    return cells.assign(deviation=(cells["ours"] / cells["thesis"] - 1).abs())


def agreement(cells):
    return {
        "cells": len(cells),
        "median_deviation": cells["deviation"].median(),
        "within_15_percent": (cells["deviation"] <= 0.15).mean(),
        "spearman": cells["ours"].corr(cells["thesis"], method="spearman"),
    }


def against_thesis(run, ours, published):
    cells = beside(ours, published)
    family = cells.index.get_level_values("method").str.split(":").str[0]
    groups = dict(list(cells.groupby(family)))
    groups["backward and oioo"] = cells[family.isin(["backward", "oioo"])]
    summary = {name: agreement(group) for name, group in groups.items()}
    run.table("deviation", pd.DataFrame(summary).T)
    run.table("misses", groups["backward and oioo"].query("deviation > 0.15"))
    evolved = cells.loc[family.str.startswith("evolve"), ["ours", "thesis"]]
    run.table("evolved", evolved.unstack("method").swaplevel(axis=1).sort_index(axis=1))
    with run.figure("against_thesis", panel=(5, 4.2)) as ((ax,),):
        ax.axline((1, 1), (2, 2), color="0.7", linewidth=1)
        for name, group in cells.groupby(family):
            ax.loglog(group["thesis"], group["ours"], ".", label=name, alpha=0.7)
        ticks = {tick: str(tick) for tick in (0.5, 1, 2, 4, 8)}
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_ticks(list(ticks), ticks.values())
            axis.set_ticks([], minor=True)
        ax.set(xlabel="Table 5.2", ylabel="evoens", title="Median test cross-entropy")
        ax.legend()


def rankings(run, name, results, shown):
    """Wilcoxon-Holm among the selections of trees, then among all seventeen methods."""
    repeats = results.loc[results["method"] == "evolve_patterns", "repeat"]
    analyses = {
        "trees": results[~results["method"].isin(["evolve_patterns", "full"])],
        "all": results[results["repeat"].isin(repeats)],
    }
    pruned = {key: cells[cells["method"] != "full"] for key, cells in analyses.items()}
    summary = {}
    for key, cells in pruned.items():
        ranks = rank_methods(cells, by_dataset=True, test="wilcoxon").groupby("method")
        summary[f"{key}_mean_rank"] = ranks["mean_rank"].mean()
        summary[f"{key}_among_best"] = ranks["among_best"].sum()
    summary = pd.DataFrame(summary).sort_values("all_mean_rank")
    scores = results.groupby("method")[["cross_entropy", "accuracy", "brier"]].mean()
    run.table(f"{name}_ranks", summary.join(scores, how="right").sort_values("all_mean_rank"))
    for dataset, rate, size in shown:
        with run.figure(f"{dataset}_{rate}_{size}", 2, panel=(10, 4)) as axes:
            for ax, cells in zip(axes.flat, analyses.values(), strict=True):
                setting = (cells["rate"] == rate) & (cells["size"].fillna(size) == size)
                chosen = cells[setting & (cells["dataset"] == dataset)]
                plot_critical_difference(chosen, ax=ax, test="wilcoxon")


def five_trees(run, results):
    """What the gain in cross-entropy costs in the other scores."""
    methods = ["evolve_trees", "backward:random", "backward:lowest_ensemble_error", "full"]
    cells = results[results["method"].isin(methods) & (results["size"].fillna(5) == 5)]
    table = cells.pivot_table(["cross_entropy", "brier", "accuracy"], "rate", "method", "median")
    run.table("five_trees", table.T)
    with run.figure("five_trees", 1, 3, panel=(3, 3)) as axes:
        for ax, score in zip(axes.flat, ["cross_entropy", "brier", "accuracy"], strict=True):
            table[score][methods].plot(ax=ax, style=".-", legend=False, title=f"test {score}")
            ax.set_xlabel("sampling rate")
        ax.figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=4)


def rounded_down(run, published):
    """Why cells at rate 0.05 differ: a tree gets 8 + 4 rows here, and 8 + 3 if both round down."""
    results = run.study(
        "rounded_down",
        datasets=["german"],
        pools=[{"learner": "tree", "sampling_rate": 11 / 250}],
        methods=PRUNERS,
        sizes=[5, 10, 20, 50],
        split=QUARTERS,
        select_on="training",
        repeats=50,
    )
    ours = results.assign(rate=0.05).pivot_table(
        "cross_entropy", ["size", "rate"], "method", "median"
    )
    run.table("rounded_down", pd.Series(agreement(beside(ours, published)), name="rate 0.05"))


def main(run):
    first = run.pick("cancer", "german")
    sizes, repeats = run.pick([5], [5, 10, 20, 50]), run.pick(3, 50)
    results = compare(
        run, "table", [first], sizes, repeats, run.pick(3, 15, 50), run.pick(30, 500, GENERATIONS)
    )
    for score in ("cross_entropy", "accuracy"):
        run.table(score, medians(results, score))
    if (published := run.published("thesis_table_5_2")) is not None:
        against_thesis(run, medians(results, "cross_entropy"), published)
        rounded_down(run, published)
    shown = run.pick([(0.05, 5)], [(0.05, 5), (0.3, 10), (0.5, 20)])
    rankings(run, "table", results, [(first, *setting) for setting in shown])
    five_trees(run, results)

    others = run.pick(["gmm5"], ["australian", "cancer", "liver", "sonar"])
    repeats = run.pick(2, 20, 50)
    results = compare(run, "others", others, [5], repeats, repeats, run.pick(30, 500, GENERATIONS))
    rankings(run, "others", results, [(name, run.pick(0.05, 0.1), 5) for name in others])


if __name__ == "__main__":
    main(start(__file__, __doc__))
