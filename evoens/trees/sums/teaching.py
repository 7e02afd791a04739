"""The rows on which a large model teaches a small one: real ones, and synthetic ones near them."""

import warnings
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from evoens._checks import draw_seed
from evoens._types import Array, Model
from evoens.models import Ensemble
from evoens.models.families import Family, usual_family
from evoens.trees import synthetic
from evoens.trees.sums.binned_rows import BinnedRows
from evoens.trees.sums.binning import (
    MAX_COLUMNS,
    MAX_MAGNITUDE,
    Binning,
    as_float32,
    choose_columns,
)

Teacher: TypeAlias = Callable[[Array], Array]

_FULL_RIDGE_ROWS = 2000  # with fewer real rows the ridge shrinks too, lest it flatten the model
_SYNTHETIC_ROWS = 40_000
_MAX_TARGETS = 4_000_000  # synthetic rows times classes
_MAX_SYNTHETIC_PER_ROW = 20
_HELPER_TREES = 8
_HELPER_ROWS = 10_000


class Columns(NamedTuple):
    """What a search must know of a matrix's columns."""

    categorical: Collection[int] = ()
    usable: Collection[int] | None = None  # that may be split; by default the most promising
    directions: Mapping[int, int] | None = None  # 1 or -1 for each monotone one
    cuts: Mapping[int, Array] = {}  # the only thresholds that some may have


def make_rows(
    X: Array,
    prediction: Array,
    weights: Array,
    columns: Columns,
    teacher: Teacher | None,
    rng: np.random.Generator,
    family: Family | None = None,
    steps: synthetic.Steps = synthetic.SHORT_STEPS,
) -> BinnedRows:
    """The rows of X with `prediction` as their target, and synthetic ones if there is a teacher.

    A synthetic row has the weight of the real row that it starts from. A row of no weight only
    influences the bins.
    """
    family = family or usual_family(prediction)
    centre, scale = family.units(prediction, weights)
    targets = (prediction.reshape(len(X), -1) - centre) / scale
    # Under a log link, a step among small values matters as much as one among large values.
    guide = targets if family.classifies else family.link(targets)
    visible, weighted = _usable_part(X, columns), weights > 0
    helper = fit_helper(visible[weighted], guide[weighted], rng)
    usable = None if columns.usable is None else np.array(sorted(columns.usable) or [0])
    binning = Binning(visible, columns.categorical, helper, guide, usable, columns.cuts)
    bins = binning.transform(visible)
    n_real = int(weighted.sum())
    if teacher is not None:
        n = min(_SYNTHETIC_ROWS, _MAX_SYNTHETIC_PER_ROW * n_real, _MAX_TARGETS // targets.shape[1])
        new, starts = synthesise(X[weighted], helper, columns.categorical, n, rng, steps)
        taught = (ask(teacher, new).reshape(len(new), -1) - centre) / scale
        bins = np.hstack([bins, binning.transform(_usable_part(new, columns))])
        targets = np.vstack([targets, taught])
        weights = np.append(weights, weights[weighted][starts])
    outputs = np.ascontiguousarray(targets.T[0 if family.couples_outputs else -1 :], np.float32)
    ridge = family.ridge * min(1, n_real / _FULL_RIDGE_ROWS)
    directions = np.array([(columns.directions or {}).get(c.column, 0) for c in binning.columns])
    return BinnedRows(
        binning,
        bins,
        outputs,
        weights.astype(np.float32),
        family,
        ridge,
        centre,
        scale,
        directions if directions.any() else None,
    )


def promising_columns(
    X: Array, teacher: Teacher, columns: list[int], rng: np.random.Generator
) -> list[int]:
    """The most useful of the columns, as many as a search can split."""
    if len(columns) <= MAX_COLUMNS:
        return columns
    rounded, targets = as_float32(X[:, columns]), ask(teacher, X).reshape(len(X), -1)
    targets = targets / (np.abs(targets).max() or 1)
    chosen = choose_columns(rounded, targets, fit_helper(rounded, targets, rng))
    return [columns[place] for place in chosen]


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


def _usable_part(X: Array, columns: Columns) -> Array:
    """The rows as trees compare them, with zeros in the columns that may not be split."""
    visible = as_float32(X)
    if columns.usable is not None:
        visible[:, np.setdiff1d(range(X.shape[1]), list(columns.usable))] = 0
    return visible


def fit_helper(X: Array, targets: Array, rng: np.random.Generator) -> Model:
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


def synthesise(
    X: Array,
    helper: Model,
    categorical: Collection[int],
    n: int,
    rng: np.random.Generator,
    steps: synthetic.Steps,
) -> tuple[Array, Array]:
    """Up to `n` rows near those of X, and the row that each starts from."""
    finite = X.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)
    new, starts, partners = synthetic.near(Ensemble.from_estimator(helper), finite, n, rng, steps)
    for column in categorical:  # a code between two others is no nearer to either
        donors = np.where(rng.random(len(new)) < steps.category_swaps, partners, starts)
        new[:, column] = X[donors, column]
    return new, starts
