"""
Fit a fault detector into 512 bytes of flash
============================================

A pump's controller must raise an alarm from six sensors, and has 512 bytes of flash to spare. This
example fits a model to that budget, compares it with a single tree and a whole forest, and writes
it as a C header that uses only integers.
"""

# %%
# The data
# --------
# The readings are generated. The pump tends to fail when it shakes more than its speed explains,
# runs hot under load, or has little pressure at a high flow. Such limits suit trees; on smooth
# data, try a small network too.

import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.tree import DecisionTreeClassifier

from evoens import CompressedClassifier

rng, n = np.random.default_rng(0), 8000
speed = rng.integers(900, 3000, n)
X = pd.DataFrame(
    {
        "speed": speed,  # revolutions a minute
        "vibration": (speed / 20 + rng.gamma(4, 12, n)).astype(int),  # a converter's counts
        "current": (speed / 400 + rng.gamma(6, 0.5, n)).round(2),  # amperes
        "temperature": rng.normal(60, 9, n).round(1),  # degrees Celsius
        "pressure": rng.normal(2.5, 0.6, n).round(2),  # bars
        "flow": (speed / 30 + rng.normal(0, 10, n)).astype(int),  # litres a minute
    }
)
risk = (
    (X["vibration"] - speed / 20 - 50).clip(lower=0) / 10
    + (X["temperature"] - 60).clip(lower=0) / 3 * (X["current"] > 7)
    + 5 * ((X["pressure"] < 2.1) & (X["flow"] > 60))
)
y = np.where(risk + 0.5 * rng.logistic(size=n) > 3, "fault", "sound")
X_train, X_test, y_train, y_test = train_test_split(X, y, train_size=3000, random_state=0)

# %%
# Fit to the budget
# -----------------
# With ``format="embedded"``, ``max_bytes`` counts the flash of the model and of the code that runs
# it. The fit rounds the model, so ``predict`` gives exactly the device's answers.

small = CompressedClassifier(max_bytes=512, format="embedded", random_state=0)
small.fit(X_train, y_train)
flash = small.summary_.loc["after", "bytes"]
print(f"{small.n_leaves_} leaves in {flash} bytes of flash")

# %%
# Compare on the test rows
# ------------------------
# The usual choice for so little room is a single decision tree. We charge it 3 bytes a split and
# nothing for its leaves or code, which is generous. At each budget, cross-validation on the
# training rows chooses among the trees that fit. The test rows influence no fit and no choice.


def best_tree(budget):
    sizes = np.geomspace(4, budget // 3 + 1, 4).round().astype(int)
    tree = DecisionTreeClassifier(criterion="entropy", random_state=0)
    return GridSearchCV(tree, {"max_leaf_nodes": sizes}, cv=3).fit(X_train, y_train)


def percent_wrong(model):
    return 100 * (1 - model.score(X_test, y_test))


budgets = [32, 64, 128, 256, 512]
tree_errors = [percent_wrong(best_tree(budget)) for budget in budgets]
forest = RandomForestClassifier(random_state=0).fit(X_train, y_train)
forest_leaves = sum(tree.get_n_leaves() for tree in forest)

print(f"evoens in 512 bytes:        {percent_wrong(small):.1f}% wrong")
print(f"A single tree in 512 bytes: {tree_errors[-1]:.1f}% wrong")
print(f"A forest of {forest_leaves:,} leaves:  {percent_wrong(forest):.1f}% wrong")

# %%
# The one fit also gave a model of every smaller size, in ``front_``. Their code takes 232 bytes
# before the first leaf, so the single tree is the better choice at the smallest budgets.

_, ax = plt.subplots(layout="constrained")
errors = [percent_wrong(model) for model in small.front_]
ax.plot(small.front_.table["bytes"], errors, "o-", label="evoens, with its code")
ax.plot(budgets, tree_errors, "s-", label="single tree, without code")
ax.axhline(percent_wrong(forest), color="k", linestyle="--", label="whole forest, far too large")
ax.set(xlabel="Flash (bytes)", ylabel="Test rows classified wrongly (%)", xlim=0, ylim=0)
ax.legend(loc="upper right")
plt.show()

# %%
# Export the header
# -----------------
# Its first comment says how to turn each reading into a 16-bit integer.

with tempfile.TemporaryDirectory() as folder:
    header = small.export(Path(folder) / "pump.h", name="pump").read_text()
print(header[header.index("/*") : header.index("*/") + 2])

# %%
# ``to_integers`` applies the same formulas, which gives you rows to test the firmware with.

rows = X_test[:4]
print(rows)
integers = pd.DataFrame(small.to_integers(rows), rows.index, X.columns)
print(integers.assign(label=small.predict(rows)))
print("Classes:", small.classes_)

# %%
# Call it from C
# --------------
# ``pump_label`` returns an index into ``classes_``, so 0 is a fault. Pass ``PUMP_MISSING`` for a
# reading that is absent.
#
# .. code-block:: c
#
#     #include "pump.h"
#
#     int has_fault(const int16_t x[PUMP_COLUMNS]) { /* a row of the integers above */
#       return pump_label(x) == 0;
#     }
