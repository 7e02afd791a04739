"""
Blend twelve models within a time limit
=======================================

You have tried a dozen models, and want the best AUC that half of their prediction time can
buy. This example makes their out-of-fold predictions, blends them, and checks the result on rows
that played no part.
"""

# %%
# Predict out of fold
# -------------------
# Each training row is predicted by a copy of the model that has not seen it. A model's cost is
# the time that it takes to predict the training rows, in milliseconds.

import time

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.datasets import make_classification
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.ensemble import (
    ExtraTreesClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict, train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from evoens import blend
from evoens.plots import plot_trade_off

X, y = make_classification(
    8000, 14, n_informative=8, n_redundant=0, n_clusters_per_class=5, flip_y=0.05, random_state=0
)
X, X_test, y, y_test = train_test_split(X, y, train_size=2000, random_state=0)
models = {
    "linear": LogisticRegression(),
    "naive Bayes": GaussianNB(),
    "quadratic": QuadraticDiscriminantAnalysis(),
    "small tree": DecisionTreeClassifier(max_depth=4, random_state=0),
    "large tree": DecisionTreeClassifier(min_samples_leaf=10, random_state=0),
    "5 neighbours": KNeighborsClassifier(5),
    "30 neighbours": KNeighborsClassifier(30),
    "small forest": RandomForestClassifier(10, min_samples_leaf=5, random_state=0),
    "large forest": RandomForestClassifier(100, random_state=0),
    "extra trees": ExtraTreesClassifier(100, random_state=0),
    "short boosting": HistGradientBoostingClassifier(max_iter=20, learning_rate=0.3),
    "long boosting": HistGradientBoostingClassifier(),
}

out_of_fold, test, milliseconds = pd.DataFrame(), pd.DataFrame(), {}
for name, model in models.items():
    out_of_fold[name] = cross_val_predict(model, X, y, cv=3, method="predict_proba")[:, 1]
    test[name] = model.fit(X, y).predict_proba(X_test)[:, 1]
    start = time.process_time()
    model.predict_proba(X)
    milliseconds[name] = 1000 * (time.process_time() - start) + 0.01  # a coarse clock can read 0

# %%
# Blend with no limit
# -------------------
# ``score`` is cross-validated, so it is what to expect on new rows. ``gain`` sets it against the
# best single model; a gain of more than twice ``gain_error`` is unlikely to be chance.

found = blend(out_of_fold, y, metric="roc_auc", costs=milliseconds, random_state=0)
print(found.summary.round(4).to_string())

# %%
# See what each millisecond buys
# ------------------------------
# The front holds the best blend at each cost. Its scores come from the rows that chose the
# weights, so they flatter a little.

ax = plot_trade_off(found.front)
ax.set(xlabel="Milliseconds to predict 2,000 rows", ylabel="AUC on the rows that chose the weights")
plt.show()

# %%
# Blend within the limit
# ----------------------

limit = sum(milliseconds.values()) / 2
quick = blend(out_of_fold, y, "roc_auc", costs=milliseconds, max_cost=limit, random_state=0)
print(quick)

# %%
# Check on the test rows
# ----------------------
# As a scikit-learn model, the blend calls only the models that it keeps.

best_single = max(models, key=lambda name: roc_auc_score(y, out_of_fold[name]))
for name, prediction in {
    f"best single model ({best_single})": test[best_single],
    "blend with no limit": found.predict(test),
    "blend within the limit": quick.to_estimator(models).predict_proba(X_test)[:, 1],
}.items():
    print(f"{roc_auc_score(y_test, prediction):.4f}  {name}")
