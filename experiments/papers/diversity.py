"""Thesis 3.3 and 3.4: six diversity measures against test error, as the sampling rate varies."""

import pandas as pd
from common import NO_VALIDATION, pool_setting, start

NAMES = ["coincident_failure", "disagreement", "kohavi_wolpert", "generalised", "coherence"]
AMBIGUITY, ERROR = "ambiguity:zero_one", "test:error:zero_one"
PARTS = ["test", "training"]
DIVERSITIES = [f"{part}:{name}" for part in PARTS for name in (AMBIGUITY, *NAMES)]
TERMS = [f"{part}:{t}:zero_one" for part in PARTS for t in ("error", "member_error", "ambiguity")]


def forests(run, name, datasets, pool, measures, **keys):
    """Mean scores of whole forests, a row for each data set and pool."""
    results = run.study(
        name,
        datasets=datasets,
        pools=[{"learner": "tree", **pool}],
        methods=[{"name": "full", "sized": False}],
        measures=measures,
        select_on="training",
        **{"folds": run.pick(2, 5), "split": NO_VALIDATION} | keys,
    )
    results["replacement"] = pool_setting(results, "replacement").eq(True)
    results["features"] = pool.get("parameters", {}).get("max_features", "all")
    results["trees"] = results["members"]
    settings = ["dataset", "features", "replacement", "trees", "rate"]
    return results.groupby(settings)[[*measures, "auc"]].mean()


def spearman(means, by, columns, target):
    """Over the rates from 0.1 up, for each data set; then the mean of those."""
    each = means.query("rate >= 0.1").groupby(["dataset", *by])
    each = each.apply(lambda curve: curve[columns].corrwith(curve[target], method="spearman"))
    return each.groupby(by).mean().T


def main(run):
    datasets = run.pick(["cancer"], ["australian", "cancer", "heart", "ionosphere", "sonar"])
    rates = run.pick([0.1, 0.5, 0.9, 1.0], [step / 20 for step in range(1, 21)])
    measures = list(dict.fromkeys([*DIVERSITIES, *TERMS]))
    pool = {"sampling_rate": rates, "replacement": [False, True]}
    means = pd.concat(
        forests(run, name, datasets, pool | keys, measures, repeats=repeats)
        for name, keys, repeats in [
            ("all_features", {}, run.pick(1, 20)),
            ("feature_subsets", {"parameters": {"max_features": "sqrt"}}, run.pick(1, 2, 20)),
        ]
    )
    by = ["features", "replacement"]
    run.table("spearman_error", spearman(means, by, DIVERSITIES, ERROR))
    run.table("spearman_auc", spearman(means, by, DIVERSITIES, "auc"))
    if (published := run.published("thesis_tables_3_2_and_3_3")) is not None:
        run.table("thesis", published.set_index(["measured_on", "measure"]))
    run.table("error_by_rate", means[ERROR].groupby([*by, "rate"]).mean().unstack(by))
    with run.figure("curves", 4, len(DIVERSITIES) // 2, panel=(3, 2.6)) as axes:
        for replacement, panels in zip([False, True], axes.reshape(2, -1), strict=True):
            cells = means.query("features == 'all' and replacement == @replacement")
            for ax, column in zip(panels, DIVERSITIES, strict=True):
                for dataset, curve in cells.groupby("dataset"):
                    ax.plot(curve[column], curve[ERROR], ".-", label=dataset)
                ax.set(xlabel=column, ylabel="test error", title=f"{replacement=}")
        ax.figure.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=5)

    zones = means.loc[datasets[0], "all", False, 100][TERMS]
    run.table("zones", zones)
    with run.figure("zones", 1, 2) as axes:
        for ax, part in zip(axes.flat, PARTS, strict=True):
            zones.filter(like=part).plot(ax=ax, title=datasets[0], ylim=(0, 0.35))

    ambiguities = [f"{part}:{AMBIGUITY}" for part in PARTS]
    pool = {"sampling_rate": rates[1::2], "size": run.pick([10, 30], [10, 100, 1000])}
    sizes = forests(run, "trees", datasets, pool, [ERROR, *ambiguities], repeats=run.pick(1, 1, 20))
    table = spearman(sizes, ["trees"], ambiguities, ERROR).T
    run.table("trees", table.assign(error=sizes[ERROR].groupby("trees").mean()))

    shares = {}
    for share in run.pick([4, 1], [16, 8, 4, 2, 1]):
        split = {"train": 0.8 / share, "validation": 0, "test": 0.2}
        keys = {"folds": None, "split": split, "repeats": run.pick(2, 20)}
        pool = {"sampling_rate": rates[1::2]}
        curve = forests(run, f"rows_{share}", datasets[:1], pool, [ERROR, *ambiguities], **keys)
        curve = curve.reset_index().set_index("rate")[ERROR]
        shares[f"1/{share}"] = {"mean_error": curve.mean(), "best_rate": curve.idxmin()}
    run.table("training_rows", pd.DataFrame(shares).T)


if __name__ == "__main__":
    main(start(__file__, __doc__))
