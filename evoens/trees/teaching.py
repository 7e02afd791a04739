"""The rows on which a large model teaches a small one: real ones, and synthetic ones near them."""

import warnings
from collections.abc import Callable, Collection
from typing import TypeAlias

import numpy as np
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from evoens._checks import draw_seed
from evoens._types import Array, Model
from evoens.models import Ensemble
from evoens.models.families import Family, usual_family
from evoens.trees import synthetic
from evoens.trees.binned_rows import BinnedRows
from evoens.trees.binning import MAX_MAGNITUDE, Binning, as_float32

Teacher: TypeAlias = Callable[[Array], Array]

_FULL_RIDGE_ROWS = 2000  # with fewer real rows the ridge shrinks too, lest it flatten the model
_SYNTHETIC_ROWS = 40_000
_MAX_TARGETS = 4_000_000  # synthetic rows times classes
_CATEGORY_SWAPS = 0.25  # how often a synthetic row takes its partner's category
_MAX_SYNTHETIC_PER_ROW = 20
_HELPER_TREES = 8
_HELPER_ROWS = 10_000


def make_rows(
    X: Array,
    prediction: Array,
    weights: Array,
    categorical: Collection[int],
    teacher: Teacher | None,
    rng: np.random.Generator,
    family: Family | None = None,
) -> BinnedRows:
    """The rows of X with `prediction` as their target, and synthetic ones if there is a teacher.

    A synthetic row has the weight of the real row that it starts from.
    """
    rounded = as_float32(X)
    family = family or usual_family(prediction)
    centre, scale = family.units(prediction, weights)
    targets = (prediction.reshape(len(X), -1) - centre) / scale
    helper = _fit_helper(rounded, targets, rng)
    binning = Binning(rounded, categorical, helper, targets)
    bins = binning.transform(rounded)
    if teacher is not None:
        n = min(_SYNTHETIC_ROWS, _MAX_SYNTHETIC_PER_ROW * len(X), _MAX_TARGETS // targets.shape[1])
        new, starts = _synthesise(X, helper, categorical, n, rng)
        taught = (ask(teacher, new).reshape(len(new), -1) - centre) / scale
        bins = np.hstack([bins, binning.transform(new)])
        targets, weights = np.vstack([targets, taught]), np.append(weights, weights[starts])
    outputs = np.ascontiguousarray(targets.T[0 if family.couples_outputs else -1 :], np.float32)
    ridge = family.ridge * min(1, len(X) / _FULL_RIDGE_ROWS)
    return BinnedRows(
        binning, bins, outputs, weights.astype(np.float32), family, ridge, centre, scale
    )


def ask(teacher: Teacher, X: Array) -> Array:
    """The large model's (rows, classes) probabilities or (rows,) values."""
    prediction = np.asarray(teacher(X), dtype=float)
    if prediction.ndim not in (1, 2) or len(prediction) != len(X):
        raise ValueError(
            f"the model must predict a value or class probabilities for each of {len(X)} rows, "
            f"got shape {prediction.shape}"
        )
    if not np.isfinite(prediction).all():
        raise ValueError("the model predicted NaN or infinity, so it cannot be imitated")
    return prediction


def _fit_helper(X: Array, targets: Array, rng: np.random.Generator) -> Model:
    """A small forest that shows which rows are neighbours and where columns need fine bins."""
    rows, has_classes = rng.permutation(len(X))[:_HELPER_ROWS], targets.shape[1] > 2
    helper = (RandomForestClassifier if has_classes else RandomForestRegressor)(
        _HELPER_TREES,
        min_samples_leaf=3,
        max_features=min(X.shape[1], max(round(2 * np.sqrt(X.shape[1])), X.shape[1] // 6)),
        random_state=draw_seed(rng),
    )
    with warnings.catch_warnings():  # of many classes in few rows, which does not matter here
        warnings.simplefilter("ignore", UserWarning)
        return helper.fit(
            X[rows], targets[rows].argmax(axis=1) if has_classes else targets[rows, -1]
        )


def _synthesise(
    X: Array, helper: Model, categorical: Collection[int], n: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Up to `n` rows near those of X, and the row that each starts from."""
    finite = X.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)
    new, starts, partners = synthetic.near(Ensemble.from_estimator(helper), finite, n, rng)
    for column in categorical:  # a code between two others is no nearer to either
        donors = np.where(rng.random(len(new)) < _CATEGORY_SWAPS, partners, starts)
        new[:, column] = X[donors, column]
    return new, starts
