"""Thesis Table 5.2: pattern selection of 5 and 10 trees on German, for all 25,000 generations."""

import numpy as np
import pandas as pd
from common import QUARTERS, start
from scipy.stats import bootstrap

GENERATIONS = 25_000
RATES = [0.05, 0.1, 0.2, 0.3, 0.4, 0.5]


def median_with_interval(values):
    """The median over runs, with its 95% bootstrap interval."""
    low, high = bootstrap([values], np.median, method="percentile", rng=0).confidence_interval
    return pd.Series({"runs": len(values), "median": np.median(values), "low": low, "high": high})


def evolve(run, name, rates, sizes, repeats):
    return run.study(
        name,
        datasets=[run.pick("cancer", "german")],
        pools=[{"learner": "tree", "sampling_rate": rates}],
        methods=[{"name": "evolve_patterns", "evaluations": run.pick(100, GENERATIONS)}],
        sizes=sizes,
        repeats=repeats,
        split=QUARTERS,
        select_on="training",
        metric="cross_entropy",
    )


def table(run):
    rates, sizes = run.pick(([0.1, 0.5], [5]), (RATES, [5, 10]))
    cells = evolve(run, "table", rates, sizes, run.pick(4, 10, 50)).groupby(["size", "rate"])
    found = cells["cross_entropy"].apply(median_with_interval).unstack()
    found = found.join(cells[["accuracy", "brier"]].median())
    if (published := run.published("thesis_table_5_2")) is not None:
        theirs = published.query("method == 'evolve_patterns'").set_index(["size", "sampling_rate"])
        found["thesis"] = theirs["median_test_cross_entropy"].rename_axis(["size", "rate"])
    run.table("cells", found)


def noise(run):
    """One cell with the thesis's 50 runs, and how far the median of a few of them can stray."""
    results = evolve(run, "noise", [0.1], [5], run.pick(4, 50))
    errors, batch = results["cross_entropy"], results["repeat"] // run.pick(2, 10)
    run.table("one_cell", median_with_interval(errors).rename("cross_entropy"))
    run.table("medians_of_batches", errors.groupby(batch).median())


def main(run):
    table(run)
    noise(run)


if __name__ == "__main__":
    main(start(__file__, __doc__))
