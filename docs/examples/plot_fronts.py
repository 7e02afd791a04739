"""
Compare algorithms and baselines on fronts
==========================================

Does evolution find better trade-offs between error and size than a greedy pruner does? This
example runs the experiment, and ends with the table and the figure that a paper would print.
"""

# %%
# Describe the study
# ------------------
# Every method picks trees from one forest of 40, to make both the Brier score and the number of
# nodes small. The three strategies search; the two baselines give a front by their paths over
# sizes. ``greedy`` is named as the control before any result is seen.

import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
from sklearn.datasets import make_classification

from evoens import plots, reports
from evoens.datasets import Dataset
from evoens.studies import load_fronts, load_history, run_study

X, y = make_classification(1200, 12, n_informative=6, flip_y=0.1, random_state=0)
study = {
    "datasets": [Dataset.from_arrays(X, y, name="noisy"), "cancer"],
    "pools": [{"size": 40}],
    "objectives": ["error", "cost"],
    "loss": "brier",
    "methods": ["nsga2", "sms_emoa", "random_search", "greedy", "margin_distance", "full"],
    "control": "greedy",
    "evaluations": 1000,
    "repeats": 6,
}
folder = tempfile.TemporaryDirectory()
out = Path(folder.name)
results = run_study(study, out, report=False)

# %%
# Three ways to score a front
# ---------------------------
# ``hypervolume`` is measured on the rows that the front was selected on, and flatters whoever
# fits them most closely. ``test_hypervolume`` is on new rows, but counts points that only hindsight
# could pick. ``test_utility`` chooses on selection rows and scores on test rows, as a user must.

columns = ["points", "hypervolume", "test_hypervolume", "test_utility"]
print(results.groupby(["dataset", "method"], sort=False)[columns].mean().round(3))

# %%
# The paper's table
# -----------------
# Means and standard deviations of ``test_utility``. A mark says whether a method is significantly
# better than the control (+), worse (-) or neither (=). The repeats share rows, so the test is
# Nadeau and Bengio's corrected t-test.

print(reports.dataset_table(results).T.to_string())

# %%
# An "=" does not mean equal. The interval says how large a difference the data still allow:

ranking = reports.rank_methods(results[results["dataset"] == "noisy"])
print(ranking[["method", "effect", "effect_lower", "effect_upper", "wins", "losses"]].round(3))

# %%
# The paper's figure
# ------------------
# On the left is what half of each method's runs reach on the test rows. On the right, the searches
# improve on their own rows for as long as they run.

fronts = load_fronts(out, weights=False, dataset="noisy")
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
plots.plot_attainment(fronts, ax=left)
plots.plot_hypervolume(load_history(out, dataset="noisy"), ax=right)
left.set(xlabel="nodes", ylabel="Brier score on test rows")
figure.savefig(out / "figure.pdf")

# %%
# Why test rows matter
# --------------------
# Here are the same models twice. The smooth front on the selection rows is partly luck, which new
# rows do not repeat.

plots.plot_selection_and_test(fronts[fronts["method"].isin(["nsga2", "greedy"])])
plt.show()

# %%
# The files
# ---------
# ``write_report`` writes a page, with each table as LaTeX and each figure as PDF.

reports.write_report(out)
print(*sorted(path.name for path in [*out.glob("tables/*"), *out.glob("figures/*")]), sep="\n")
print((out / "tables" / "datasets-1.tex").read_text(encoding="utf-8"))
folder.cleanup()
