"""
Read digits at a fraction of the cost
=====================================

The models that read handwritten digits best are costly, yet a cheap one will do for most images.
This example cascades four models within a limit on the mean cost of an image, and checks the
result on images that played no part.
"""

# %%
# Predict out of fold
# -------------------
# A cost can be in any unit, such as seconds or money. Here it is roughly the number of
# multiplications or comparisons that a model needs for one image of 64 pixels.

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score
from sklearn.model_selection import cross_val_predict, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from evoens import blend, cascade

X, y = load_digits(return_X_y=True)
X, X_test, y, y_test = train_test_split(X / 16, y, train_size=1000, stratify=y, random_state=0)
models = {
    "tree": DecisionTreeClassifier(max_depth=10, min_samples_leaf=5, random_state=0),
    "linear": LogisticRegression(C=10, max_iter=1000),
    "quadratic": make_pipeline(
        PCA(20, svd_solver="full"), QuadraticDiscriminantAnalysis(reg_param=0.01)
    ),
    "neighbours": KNeighborsClassifier(3),
}
costs = {
    "tree": 10,  # its depth
    "linear": 64 * 10,  # a weight for each pixel and digit
    "quadratic": 64 * 20 + 20 * 20 * 10,  # 20 components, then a matrix for each digit
    "neighbours": 64 * 1000,  # the distance to each training image
}
out_of_fold = {
    name: cross_val_predict(model, X, y, method="predict_proba") for name, model in models.items()
}

# %%
# Find the cascade
# ----------------
# An image may cost 2,000 on average. A single model or a blend pays in full for every image, so
# within that limit it can use neither of the two costly models. The cascade can, for the few images
# that need them.

found = cascade(out_of_fold, y, "accuracy", costs=costs, max_cost=2000, random_state=0)
print(found)

# %%
# Check on the test images
# ------------------------
# The cascade is now fixed. For comparison, a blend with no limit is fitted on the same predictions.

blended = blend(out_of_fold, y, "accuracy", costs=costs, folds=0, random_state=0)
test = {name: model.fit(X, y).predict_proba(X_test) for name, model in models.items()}


def cost_and_accuracy(stages):
    cost_of_each_image = stages.called(test) @ stages.costs
    return cost_of_each_image.mean(), accuracy_score(y_test, stages.predict_labels(test))


results = pd.DataFrame(
    {name: (costs[name], model.score(X_test, y_test)) for name, model in models.items()}
    | {
        "blend": (
            blended.summary.loc["blend", "cost"],
            accuracy_score(y_test, blended.predict_labels(test)),
        ),
        "cascade": cost_and_accuracy(found),
    },
    index=["cost", "accuracy"],
).T
print(results.to_string(formatters={"cost": "{:,.0f}".format, "accuracy": "{:.1%}".format}))

# %%
# The cascade is about as accurate as the costly models and the blend, for far less. One test image
# is worth 0.13 points of accuracy, so the small differences between them may be chance. The same
# search also gave ``found.front``, which holds a cascade for each smaller budget.

_, ax = plt.subplots(layout="constrained")
ax.plot(*zip(*map(cost_and_accuracy, found.front), strict=True), ".", label="cascades of the front")
ax.plot(*results.loc["cascade"], "*", markersize=15, label="chosen cascade")
ax.plot(*results.loc[list(models)].to_numpy().T, "ks", label="single models")
ax.plot(*results.loc["blend"], "D", label="blend with no limit")
ax.axvline(2000, color="0.4", linestyle="--", label="cost limit")
for name in models:
    ax.annotate(name, results.loc[name], xytext=(2, -14), textcoords="offset points")
ax.set(xscale="log", xlim=(5, 500_000), ylim=(0.8, 1))
ax.set(xlabel="Mean cost of a test image (operations)", ylabel="Accuracy on the test images")
ax.legend(loc="lower right")
plt.show()

# %%
# Which images reach which model
# ------------------------------
# ``called`` marks the models that each image needs. Each row of the picture is a stage, and shows
# the first test images that go no further, each under its true digit.

called = found.called(test)[found.stages.index]
last_call = called.iloc[:, ::-1].idxmax(axis=1)

figure = plt.figure(figsize=(7, 1.3 * called.shape[1]), layout="constrained")
for name, row in zip(called, figure.subfigures(called.shape[1], squeeze=False).flat, strict=True):
    images = last_call.index[last_call == name]
    row.suptitle(f"{name}: {called[name].sum()} images reach it, and {len(images)} stop there")
    axes = row.subplots(1, 10)
    for ax in axes:
        ax.set_axis_off()
    for ax, image in zip(axes, images, strict=False):
        ax.imshow(X_test[image].reshape(8, 8), cmap="gray_r")
        ax.set_title(y_test[image], fontsize="medium")
plt.show()

# %%
# Use it as a scikit-learn model
# ------------------------------
# Above, every model predicted every test image, for the comparison. The estimator makes the saving
# real: it calls each model only on the images that reach it.

reader = found.to_estimator(models)
print("First ten digits:", reader.predict(X_test[:10]))
print(f"Test accuracy: {reader.score(X_test, y_test):.1%}")
