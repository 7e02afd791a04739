"""Splits an ensemble's expected loss into bias, variance and diversity (Wood et al., 2023)."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import log_softmax
from sklearn.base import clone, is_classifier
from sklearn.frozen import FrozenEstimator

from evoens._checks import (
    check_count,
    check_memory,
    check_positive,
    check_shares,
    draw_seed,
    make_rng,
)
from evoens._indexes import check_same_index, in_member_order
from evoens._types import Array, Model, Seed, Table, Task
from evoens.measures.losses import Loss
from evoens.models.foreign.wrappers import split_pipeline
from evoens.pool import Pool
from evoens.rows import Rows
from evoens.rows.holding_out import hold_out

N_SIZES = 12


class Geometry(NamedTuple):
    """How a loss combines predictions, in coordinates where that is a weighted mean."""

    task: Task
    coordinates: Callable[[Array, Loss], Array]
    normalise: Callable[[Array], Array]
    divergence: Callable[[Array, Array], Array]  # from a centre to a prediction, for each row
    loss: Callable[[Array, Array], Array]  # of a prediction, given one-hot or numeric targets


def _squared_distance(a: Array, b: Array) -> Array:
    return np.asarray(((a - b) ** 2).sum(axis=-1))


def _euclidean(task: Task) -> Geometry:
    return Geometry(task, lambda p, _: p, lambda p: p, _squared_distance, _squared_distance)


GEOMETRIES = {
    "squared": _euclidean("regression"),
    "brier": _euclidean("classification"),
    "cross_entropy": Geometry(
        "classification",
        coordinates=lambda p, loss: log_softmax(np.log(p.clip(min=loss.eps)), axis=-1),
        normalise=lambda logs: log_softmax(logs, axis=-1),
        divergence=lambda centre, logs: (np.exp(centre) * (centre - logs)).sum(axis=-1),
        loss=lambda one_hot, logs: -(one_hot * logs).sum(axis=-1),
    ),
}


def bias_variance_diversity(
    estimator: Model,
    X: Table,
    y: ArrayLike,
    *,
    loss: str | Loss | None = None,
    sizes: Iterable[int] | None = None,
    repeats: int = 20,
    test_share: float = 0.25,
    train_share: float = 0.8,
    groups: ArrayLike | None = None,
    random_state: Seed = None,
) -> pd.DataFrame:
    """Fit an ensemble on repeated training sets, and split its expected loss into three terms.

    Some rows are set aside for testing. Each repeat fits a copy of the ensemble, with new seeds,
    on a sample of the others. The samples overlap, so the variance is less than fresh data would
    give, and more so the higher `train_share` is.

    Parameters
    ----------
    estimator : estimator
        A forest, bagging, voting or other ensemble that `Pool.from_estimator` reads, or a pipeline
        that ends in one. It is cloned, and never changed.
    X : array-like of shape (rows, features)
        The features.
    y : array-like of shape (rows,)
        The labels or values.
    loss : {"squared", "brier", "cross_entropy"} or Loss, optional
        As in `decompose_predictions`.
    sizes : iterable of int, optional
        As in `decompose_predictions`.
    repeats : int, default=20
        The number of training sets.
    test_share : float, default=0.25
        The share of the rows set aside.
    train_share : float, default=0.8
        The share of the other rows in each training set, drawn without replacement.
    groups : array-like of shape (rows,), optional
        Labels of related rows. A group is set aside or drawn as a whole.
    random_state : int or Generator, optional
        Fixes the rows and the ensembles' seeds.

    Returns
    -------
    DataFrame
        The table of `decompose_predictions`, which `evoens.plots.plot_bias_variance` draws.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> from evoens.measures import bias_variance_diversity
    >>> X, y = load_iris(return_X_y=True)
    >>> forest = RandomForestClassifier(8)
    >>> table = bias_variance_diversity(forest, X, y, sizes=[1, 8], repeats=5, random_state=0)
    >>> table["diversity"].gt(0).tolist()
    [False, True]
    """
    if isinstance(estimator, FrozenEstimator) or not hasattr(estimator, "fit"):
        raise TypeError("estimator must be an ensemble that can be fitted again, not a frozen one")
    task: Task = "classification" if is_classifier(estimator) else "regression"
    loss, repeats = _check_loss(loss, task), check_count("repeats", repeats, least=2)
    check_positive("test_share", test_share, most=0.99)
    check_positive("train_share", train_share, most=1)
    rng, rows = make_rng(random_state), Rows.checked(X, y, None, groups, task)
    classes = np.unique(np.asarray(rows.y)) if task == "classification" else None

    def split(part: Rows, held_share: float) -> tuple[Rows, Rows]:
        strata = np.zeros(part.n_rows) if classes is None else np.asarray(part.y)
        held = hold_out(strata, rng, part.groups, held_share)
        return part.take(~held), part.take(held)

    available, test = split(rows, test_share)
    if not test.n_rows:
        raise ValueError(f"test_share={test_share} leaves no row or group to test on")
    pools = []
    for _ in range(repeats):
        training = split(available, 1 - train_share)[0]
        model = _reseeded(estimator, rng).fit(training.X, training.y)
        preprocessing, final = split_pipeline(model)
        prepared = test.X if preprocessing is None else preprocessing.transform(test.X)
        pools.append(Pool.from_estimator(final, prepared, test.y, classes=classes))
        if len(pools) == 1:
            check_memory(f"{repeats} pools", 4 * repeats * pools[0].predictions.nbytes)
    return _decompose(pools, loss, sizes)


def decompose_predictions(
    predictions: ArrayLike,
    y: ArrayLike,
    *,
    loss: str | Loss | None = None,
    sizes: Iterable[int] | None = None,
    weights: ArrayLike | None = None,
    classes: ArrayLike | None = None,
) -> pd.DataFrame:
    """Split the expected loss of ensembles fitted on repeated training sets into three terms.

    The expected loss is exactly ``bias + variance - diversity``, for the loss's own way of
    combining members: their mean for the squared losses, and their normalised geometric mean for
    cross-entropy. A forest takes the mean, so only "brier" and "squared" describe it as it is.

    Parameters
    ----------
    predictions : array-like of shape (repeats, members, rows) or (repeats, members, rows, classes)
        For each training set, each member's values or class probabilities on the same test rows.
    y : array-like of shape (rows,)
        The test rows' values or labels.
    loss : {"squared", "brier", "cross_entropy"} or Loss, optional
        By default "squared" for values and "brier" for probabilities. For members that give
        probabilities of 0, such as full-grown trees, cross-entropy depends on the floor: set it
        as in ``Loss("cross_entropy", eps=0.01)``.
    sizes : iterable of int, optional
        The ensembles to describe, each of the first so many members. By default about a dozen
        sizes from 1 to all.
    weights : array-like of shape (members,) or (repeats, members), optional
        The members' weights; equal by default.
    classes : array-like, optional
        The label of each column; needed when `y` lacks a class.

    Returns
    -------
    DataFrame
        A row for each ``size``, with its ``expected_loss`` and three means over the members:

        - ``bias``: the loss of a member's central prediction over the training sets. It includes
          the noise, from which one label for each row cannot separate it, and about 1 / repeats of
          the variance.
        - ``variance``: how far a member strays from that central prediction.
        - ``diversity``: how far a member strays from its ensemble.

    References
    ----------
    Wood, Mu, Webb, Reeve, Luján and Brown (2023), "A unified theory of diversity in ensemble
    learning", JMLR 24.

    Examples
    --------
    >>> from evoens.measures import decompose_predictions
    >>> decompose_predictions([[[0.0], [2.0]], [[2.0], [4.0]]], [1.0])
       size  expected_loss  bias  variance  diversity
    0     1            1.0   0.0       1.0        0.0
    1     2            2.0   2.0       1.0        1.0
    """
    repeated = np.asarray(predictions, dtype=float)
    if repeated.ndim not in (3, 4) or not repeated.size:
        raise ValueError(
            "predictions must have shape (repeats, members, rows) or "
            f"(repeats, members, rows, classes), got {repeated.shape}"
        )
    if isinstance(predictions, list | tuple):
        check_same_index(y=y, **{f"repeat {i}, member": own for i, own in enumerate(predictions)})
    weights = in_member_order("weights", weights, None)
    shape = repeated.shape[:2]
    if weights is not None and np.shape(weights) not in (shape, shape[1:]):
        raise ValueError(f"weights must have shape {shape[1:]} or {shape}, got {np.shape(weights)}")
    task: Task = "classification" if repeated.ndim == 4 else "regression"
    loss, all_weights = (
        _check_loss(loss, task),
        np.broadcast_to(1 if weights is None else weights, shape),
    )
    pools = [
        Pool(members, y, task=task, classes=classes, weights=own)
        for members, own in zip(repeated, all_weights, strict=True)
    ]
    return _decompose(pools, loss, sizes)


def _check_loss(loss: str | Loss | None, task: Task) -> Loss:
    names = [name for name, geometry in GEOMETRIES.items() if geometry.task == task]
    name = names[0] if loss is None else getattr(loss, "name", loss)
    if name not in names:
        raise ValueError(
            f"loss {name!r} has no exact decomposition for {task}; choose from {', '.join(names)}"
        )
    return loss if isinstance(loss, Loss) else Loss(str(name))


def _reseeded(estimator: Model, rng: np.random.Generator) -> Model:
    copy = clone(estimator)
    keys = [key for key in copy.get_params() if key.endswith("random_state")]
    return copy.set_params(**{key: draw_seed(rng) for key in keys})


def _decompose(pools: list[Pool], loss: Loss, sizes: Iterable[int] | None) -> pd.DataFrame:
    geometry, first, most = GEOMETRIES[loss.name], pools[0], max(map(len, pools))
    if sizes is None:
        sizes = np.unique(np.geomspace(1, most, N_SIZES).round().astype(int))
    sizes = sorted({check_count("sizes", size, most=most) for size in sizes})
    if first.classes is None:
        targets = first.targets[:, None]
    else:
        targets = np.eye(len(first.classes))[first.targets]
    # An ensemble that stopped early is filled up with members of no weight.
    points, weights = np.zeros((len(pools), most, *targets.shape)), np.zeros((len(pools), most))
    for repeat, pool in enumerate(pools):
        members = pool.predictions.reshape(len(pool), *targets.shape).astype(float, copy=False)
        points[repeat, : len(pool)] = geometry.coordinates(members, loss)
        weights[repeat, : len(pool)] = pool.weights
    rows = []
    for size in sizes:
        name = f"the weights of the first {size} members"
        shares = np.array([check_shares(name, own, size) for own in weights[:, :size]])
        rows.append((size, *_terms(geometry, points[:, :size], shares, targets)))
    table = pd.DataFrame(rows, columns=["size", "expected_loss", "bias", "variance", "diversity"])
    table.attrs["loss"] = loss.name
    return table


def _terms(geometry: Geometry, points: Array, shares: Array, targets: Array) -> list[float]:
    """The expected loss is the ensembles' loss, and the bias that of the members' centres."""
    weights = shares / len(shares)  # of each member in each repeat; they sum to 1
    expected_loss, diversity = _loss_and_spread(geometry, points, weights, targets)
    bias, variance = _loss_and_spread(geometry, points.swapaxes(0, 1), weights.T, targets)
    return [expected_loss, bias, variance, diversity]


def _loss_and_spread(
    geometry: Geometry, groups: Array, weights: Array, targets: Array
) -> tuple[float, float]:
    """Weighted means over groups of predictions: their centre's loss, and the spread around it."""
    loss = spread = 0.0
    for points, own_weights in zip(groups, weights, strict=True):
        if total := own_weights.sum():
            centre = geometry.normalise(np.tensordot(own_weights / total, points, axes=1))
            loss += total * geometry.loss(targets, centre).mean()
            spread += own_weights @ geometry.divergence(centre, points).mean(axis=1)
    return loss, max(spread, 0.0)
