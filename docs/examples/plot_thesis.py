"""
Evolve a forest for ambiguity, and see what it costs
====================================================

Ivaşcu (2023) builds a small forest by evolving which training rows each tree sees, so that the
trees disagree as much as they can. The measure of that is the *ambiguity*: the trees' mean loss
minus the forest's. This example runs that method, and sets it beside trees on random rows and
beside the same search aimed at the error.
"""

# %%
# The problem
# -----------
# A genome has one string of bits for each of five trees, and each string marks a tenth of the
# training rows. The (1+1) strategy reads the objectives in order, so ``("ambiguity", "error")``
# is the thesis's Algorithm 2: the error only breaks ties.

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.metrics import accuracy_score, brier_score_loss
from sklearn.model_selection import train_test_split

from evoens import Pool, decompose, search
from evoens.datasets import make_gmm5
from evoens.problems import PatternSelection

X, y, _ = make_gmm5(2000, random_state=0)


def forests(X_train, y_train, seed):
    """Five trees, chosen in three ways."""
    found = {}
    for name, objectives in [("ambiguity", ("ambiguity", "error")), ("error", "error")]:
        problem = PatternSelection(X_train, y_train, 5, sampling_rate=0.1, objectives=objectives)
        result = search(problem, "one_plus_one", evaluations=5000, random_state=seed)
        found[f"evolved for {name}"] = problem.decode(result.best())
    (random_rows,) = problem.sample(1, np.random.default_rng(seed))
    return {"random rows": problem.decode(random_rows), **found}


# %%
# Score them on test rows
# -----------------------
# Single runs vary a lot, so there are fifteen, each on its own 250 training rows.

runs = []
for seed in range(15):
    X_train, X_test, y_train, y_test = train_test_split(
        X, y, train_size=250, stratify=y, random_state=seed
    )
    for name, forest in forests(X_train, y_train, seed).items():
        on_test = decompose(Pool.from_estimator(forest, X_test, y_test))
        scores = {
            "ambiguity": on_test.ambiguity,
            "cross-entropy": on_test.error,
            "accuracy": accuracy_score(y_test, forest.predict(X_test)),
            "Brier score": brier_score_loss(y_test, forest.predict_proba(X_test)[:, 1]),
        }
        runs.append({"forest": name, **scores})

by_forest = pd.DataFrame(runs).groupby("forest", sort=False)
print(by_forest.median().round(3).to_string())

# %%
# What ambiguity buys
# -------------------
# A full-grown tree answers with a probability of 0 or 1, so a row that all five trees miss has a
# huge cross-entropy. Ambiguous trees seldom all miss, and that is the gain that the thesis reports.
# But the cheapest way to disagree is to be wrong, so accuracy and the Brier score get worse.

titles = {
    "cross-entropy": "Cross-entropy (lower is better)",
    "accuracy": "Accuracy (higher is better)",
    "Brier score": "Brier score (lower is better)",
}
figure, axes = plt.subplots(1, 3, figsize=(9, 2.6), sharey=True, layout="constrained")
for ax, (column, title) in zip(axes, titles.items(), strict=True):
    for name, scores in by_forest[column]:
        ax.scatter(scores, [name] * len(scores), alpha=0.6)
    ax.set_title(title, fontsize="medium")
    ax.margins(y=0.25)

# %%
# For this reason the error comes first in evoens's defaults. To get diversity without the damage,
# search both objectives with ``"nsga2"``, and choose a point of the front on validation rows.
