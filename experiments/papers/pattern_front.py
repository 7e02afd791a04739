"""Our own study: pattern selection's front of error against ambiguity, scored on test rows."""

import moocore
import numpy as np
import pandas as pd
from common import p_value, start
from joblib import Parallel, delayed
from sklearn.model_selection import train_test_split

from evoens import NSGA2, OnePlusOne, Pool, search
from evoens.datasets import load_dataset
from evoens.measures import score
from evoens.problems import PatternSelection

TREES, RATE = 5, 0.1
OBJECTIVES = ("error", "ambiguity")
SCORES = ["test_error", "test_brier", "test_accuracy"]
CHOSEN = "front: chosen on validation rows"


def quarters(X, y, seed):
    """The thesis's stratified split: a quarter, a quarter and a half."""
    rest, test = train_test_split(np.arange(len(y)), test_size=0.5, stratify=y, random_state=seed)
    train, validation = train_test_split(rest, test_size=0.5, stratify=y[rest], random_state=seed)
    parts = {"training": train, "validation": validation, "test": test}
    return {name: (X[rows], y[rows]) for name, rows in parts.items()}


def measure(forest, parts):
    pools = {name: Pool.from_estimator(forest, *rows) for name, rows in parts.items()}
    values = {
        f"{name}_{objective}": value
        for name, pool in pools.items()
        for objective, value in zip(OBJECTIVES, score(pool, OBJECTIVES), strict=True)
    }
    X_test, y_test = parts["test"]
    values["test_brier"] = score(pools["test"], "error", loss="brier").item()
    values["test_accuracy"] = np.mean(forest.predict(X_test) == y_test)
    return values


def one_run(X, y, evaluations, seed):
    """Every point of the front, the thesis's own answer, and trees on random rows."""
    parts = quarters(X, y, seed)
    problem = PatternSelection(*parts["training"], TREES, RATE, OBJECTIVES)
    ambiguity_first = PatternSelection(*parts["training"], TREES, RATE, OBJECTIVES[::-1])
    climbed = search(ambiguity_first, OnePlusOne(), evaluations, random_state=seed)
    genomes = {
        "front": search(problem, NSGA2(), evaluations, random_state=seed).genomes,
        "(1+1) on ambiguity": climbed.genomes,
        "random rows": problem.sample(1, np.random.default_rng(seed)),
    }
    return pd.DataFrame(
        {"run": seed, "method": method, **measure(problem.decode(genome), parts)}
        for method, batch in genomes.items()
        for genome in batch
    )


def answers(points):
    """One row for each run and way to get a single forest."""
    fronts = points[points["method"] == "front"].groupby("run")
    picks = {
        "front: lowest training error": fronts["training_error"].idxmin(),
        "front: most ambiguous": fronts["training_ambiguity"].idxmax(),
        CHOSEN: fronts["validation_error"].idxmin(),
    }
    picked = [points.loc[rows].assign(method=name) for name, rows in picks.items()]
    return pd.concat([*picked, points[points["method"] != "front"]])


def share_still_undominated(front):
    values = front[["test_error", "test_ambiguity"]].to_numpy()
    return moocore.is_nondominated(values, maximise=[False, True], keep_weakly=True).mean()


def draw(run, points):
    styles = {
        "front": {"s": 6, "alpha": 0.3, "linewidths": 0, "label": "NSGA-II's fronts"},
        "(1+1) on ambiguity": {"s": 20, "marker": "^", "label": "(1+1) on ambiguity"},
        "random rows": {"s": 20, "marker": "x", "label": "Trees on random rows"},
    }
    with run.figure("pattern_front", 1, 2, panel=(4.2, 3.6)) as (axes,):
        for ax, part in zip(axes, ["training", "test"], strict=True):
            for method, style in styles.items():
                own = points[points["method"] == method]
                ax.scatter(own[f"{part}_ambiguity"], own[f"{part}_error"], **style)
            ax.set(xlabel="Ambiguity", ylabel="Cross-entropy", title=f"On the {part} rows")
        axes[1].sharey(axes[0])
        axes[0].autoscale()
        ax.figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=3)


def main(run):
    dataset = load_dataset(run.pick("cancer", "german"))
    X, y = np.asarray(dataset.X, dtype=float), np.asarray(dataset.y)
    runs = (delayed(one_run)(X, y, run.pick(400, 25_000), seed) for seed in range(run.pick(2, 30)))
    points = pd.concat(Parallel(run.jobs)(runs), ignore_index=True)
    points.to_csv(run.out / "points.csv", index=False)
    draw(run, points)

    fronts = points[points["method"] == "front"].groupby("run")
    kept = fronts[["test_error", "test_ambiguity"]].apply(share_still_undominated)
    summary = {"points": fronts.size().median(), "undominated_on_test_rows": kept.mean()}
    run.table("fronts", pd.Series(summary, name="value"))

    scores = answers(points).set_index(["method", "run"])[SCORES]
    table = scores.groupby("method", sort=False).median()
    for column in SCORES:
        by_run = scores[column].unstack("method")
        table[f"p_{column}"] = by_run.sub(by_run[CHOSEN], axis=0).apply(p_value)
    run.table("answers", table)


if __name__ == "__main__":
    main(start(__file__, __doc__))
