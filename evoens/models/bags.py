"""Which training rows each member of a fitted ensemble has not seen."""

import numpy as np

from evoens._types import Array, Model, Table
from evoens.models.ensemble import Ensemble
from evoens.models.members import BAGGING, FORESTS, thaw

_CHECKED_TREES = 3


def out_of_bag(estimator: Model, X: Table, targets: Array) -> Array:
    """(members, rows) booleans, all False unless the model records its members' samples.

    Raises if X and `targets` (class indices or values) cannot be the rows it was fitted on.
    """
    model, ensemble = thaw(estimator), Ensemble.from_estimator(estimator)
    unseen = np.zeros((len(ensemble), len(targets)), dtype=bool)
    # A forest that was assembled or sliced rather than fitted has no usable record.
    samples = (
        getattr(model, "estimators_samples_", []) if isinstance(model, FORESTS + BAGGING) else []
    )
    if len(samples) != len(ensemble):
        return unseen
    if max(rows.max() for rows in samples) >= len(targets) or not _replays(
        ensemble, samples, X, targets
    ):
        raise ValueError(
            "X and y are not the rows that the frozen model was fitted on, in the same order; "
            "pass those, or say rows='held_out'"
        )
    unseen[:] = True
    for member, rows in zip(unseen, samples, strict=True):
        member[rows] = False
    return unseen


def _replays(ensemble: Ensemble, samples: list[Array], X: Table, targets: Array) -> bool:
    """Whether a few trees' own samples fall into their leaves as they did in fitting."""
    if not ensemble.all_trees:
        return True
    X = ensemble.prepare(X)
    for member, rows in list(zip(ensemble.members, samples, strict=True))[:_CHECKED_TREES]:
        tree, rows = member.model.tree_, np.unique(rows)
        leaves = tree.apply(member.select(X[rows]))
        if ensemble.classes is not None:
            # Rows of weight zero were left out of the tree, and may land anywhere.
            leaves = leaves[member.node_values(ensemble.n_outputs)[leaves, targets[rows]] > 0]
        elif not _alike(tree.value[leaves, 0, 0], targets[rows]):
            return False
        arrived = np.bincount(leaves, minlength=tree.node_count)
        if (arrived < tree.n_node_samples)[tree.children_left < 0].any():
            return False
    return True


def _alike(fitted: Array, targets: Array) -> bool:
    """Whether a regression tree's values could have come from these targets."""
    return bool(np.var(targets - fitted) <= 1.5 * np.var(targets) + 1e-20 * np.mean(targets**2))
