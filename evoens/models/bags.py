"""What a fitted ensemble recorded about its training rows."""

import copy
from typing import NamedTuple

import numpy as np
from scipy import sparse, stats
from sklearn.utils.class_weight import compute_sample_weight

from evoens._types import Array, Model, Table
from evoens.models.ensemble import Ensemble
from evoens.models.members import BAGGING, FORESTS

_CHECKED_TREES = 8  # from the first to the last, since a forest may have been grown in batches


class Bags(NamedTuple):
    """The rows that each member did not draw, and how far the record fits the given rows."""

    unseen: Array  # (members, rows) booleans
    fitting_share: float  # of the trees that were checked; the record is true only if this is 1


def read_bags(model: Model, X: Table, targets: Array) -> Bags | None:
    """The out-of-bag rows of a forest or bagging model, or None if it has no record of them.

    `targets` are class indices or values.
    """
    # The draws of imbalanced-learn's forests point into a resample, not into the user's rows.
    if not isinstance(model, FORESTS + BAGGING) or hasattr(model, "samplers_"):
        return None
    if (samples := getattr(model, "estimators_samples_", None)) is not None:
        return _check_samples(model, samples, X, targets)
    # Pickled by a scikit-learn that drew rows evenly, and so kept no weights to draw them by.
    patched = copy.copy(model)
    patched._sample_weight = None
    samples = getattr(patched, "estimators_samples_", [])
    bags = _check_samples(model, samples, X, targets)
    return bags if bags is not None and bags.fitting_share > 0 else None


def _check_samples(model: Model, samples: list[Array], X: Table, targets: Array) -> Bags | None:
    ensemble = Ensemble.from_estimator(model)
    if len(samples) != len(ensemble):  # assembled or sliced rather than fitted
        return None
    unseen = np.ones((len(ensemble), len(targets)), dtype=bool)
    if max(rows.max() for rows in samples) >= len(targets):
        return Bags(unseen, 0.0)
    for member, rows in zip(unseen, samples, strict=True):
        member[rows] = False
    if not ensemble.all_trees:
        return Bags(unseen, 1.0)
    X = ensemble.prepare(X)
    checked = np.unique(np.linspace(0, len(ensemble) - 1, _CHECKED_TREES).astype(int))
    astray = np.array(
        [_rows_astray(ensemble, i, X[~unseen[i]], targets[~unseen[i]]) for i in checked]
    )
    excused = 0
    if astray.min() == 0 and not hasattr(model, "_sample_weight") and not sparse.issparse(X):
        # Versions that keep no weights sometimes send a missing value another way than in fitting.
        excused = np.isnan(X).any(axis=1).sum()
    return Bags(unseen, float(np.mean(astray <= excused)))


def fitted_weights(model: Model, y: Array) -> Array | None:
    """The sample weights that a forest or bagging model kept from its fit on these labels."""
    kept: Array | None = getattr(model, "_sample_weight", None)  # in recent scikit-learn only
    if kept is None or len(kept) != len(y):
        return None
    if isinstance(getattr(model, "class_weight", None), dict):  # a forest folds these in
        by_class = compute_sample_weight(model.class_weight, y)
        kept = kept / np.where(by_class, by_class, 1)
    return np.asarray(kept, dtype=float)


def class_weights(model: Model, y: Array, targets: Array, sample_weight: Array) -> Array:
    """The weight that a forest, or the trees of a bagging model, gave to each row's class."""
    source, labels = (model.estimator_, targets) if isinstance(model, BAGGING) else (model, y)
    setting = getattr(source, "class_weight", None)
    if isinstance(setting, str):  # "balanced", which evens out the weighted counts
        totals = np.bincount(targets, sample_weight)
        even = totals.sum() / np.count_nonzero(totals)
        return np.asarray(even / np.where(totals, totals, even)[targets])
    return np.asarray(compute_sample_weight(setting, labels))


def fitted_spread(ensemble: Ensemble) -> float | None:
    """The standard deviation of the target that regression trees were fitted on, if they say."""
    criteria = {getattr(model, "criterion", None) for model in ensemble.models}
    if not (ensemble.all_trees and criteria <= {"squared_error", "friedman_mse"}):
        return None
    return float(np.sqrt(max(0, np.mean([tree.tree_.impurity[0] for tree in ensemble.models]))))


def _rows_astray(ensemble: Ensemble, index: int, X: Table, targets: Array) -> float:
    """How many of these rows fail to reach the leaves where a tree counted its training rows."""
    member = ensemble.members[index]
    tree = member.model.tree_
    leaves = tree.apply(member.select(X))
    if ensemble.classes is not None:
        # Rows of weight zero were left out of the tree, and may land anywhere.
        leaves = leaves[member.node_values(ensemble.n_outputs)[leaves, targets] > 0]
    elif not _could_come_from(tree.value[leaves, 0, 0], targets):
        return np.inf
    arrived = np.bincount(leaves, minlength=tree.node_count)
    return float((tree.n_node_samples - arrived)[tree.children_left < 0].clip(min=0).sum())


def _could_come_from(values: Array, targets: Array) -> bool:
    """Whether a regression tree's values are near these targets, or near a transform of them."""
    if np.var(targets - values) <= 1.5 * np.var(targets) + 1e-20 * np.mean(targets**2):
        return True
    varied = np.ptp(values) > 0 and np.ptp(targets) > 0
    return bool(varied and abs(stats.spearmanr(values, targets).statistic) > 0.2)
