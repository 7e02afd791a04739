"""Plots of a pool's members, and of the ways to prune it."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from sklearn.metrics import auc, roc_curve

from evoens._checks import check_shares
from evoens._indexes import check_same_index, in_member_order
from evoens._types import Array
from evoens.measures import decompose, member_errors, pairwise, score, truth_distances
from evoens.measures.losses import LossLike
from evoens.plots.drawing import axes, legend, plain
from evoens.pool import Pool, check_pool, member_shares
from evoens.pruners import pruning_path, qp_weights

LINES = ("-", "--", ":", "-.")


def plot_paths(
    pool: Pool,
    paths: str | Iterable[str] | Mapping[str, ArrayLike],
    objectives: str | Sequence[str] = ("error", "ambiguity"),
    *,
    loss: LossLike = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw error and ambiguity against size, along pruning paths.

    Parameters
    ----------
    pool : Pool
        The members' predictions, with the targets.
    paths : str, list of str, or dict of array-like
        Names of pruning methods, or results of `evoens.pruning_path` by label. The second form can
        score paths on other rows than those that chose them.
    objectives : str or sequence of str, default=("error", "ambiguity")
        What to draw for each path.
    loss : str or Loss, optional
        The loss behind error and ambiguity; by default cross-entropy, or the squared error.
    ax : Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    objectives = [objectives] if isinstance(objectives, str) else objectives
    if not isinstance(paths, Mapping):
        names = [paths] if isinstance(paths, str) else paths
        paths = {name: pruning_path(pool, name, loss=loss, random_state=0) for name in names}
    scores = {label: score(pool, objectives, path, loss) for label, path in paths.items()}
    ax = axes(ax)
    for index, (label, values) in enumerate(scores.items()):
        for column, curve in enumerate(values.T):
            sizes = np.arange(1, len(curve) + 1)
            line = LINES[column % len(LINES)]
            ax.plot(sizes, curve, line, color=f"C{index % 10}", label=None if column else label)
    if len(objectives) > 1:
        for column, objective in enumerate(objectives):
            ax.plot([], [], LINES[column % len(LINES)], color="0.4", label=objective)
    ax.set(xlabel="size", ylabel=plain(", ".join(objectives)))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    legend(ax)
    return ax


def plot_members(
    pool: Pool, weights: ArrayLike | None = None, *, loss: LossLike = None, ax: Axes | None = None
) -> Axes:
    """Draw each member's error against its ambiguity.

    A member's ambiguity is its weight times its error less the ensemble's, so members of equal
    weight lie on a line. These sum to the ensemble's ambiguity.

    Parameters
    ----------
    pool : Pool
        The members' predictions, with the targets.
    weights : array-like of shape (members,), optional
        A pruner's answer. The members that it keeps are marked.
    loss : str or Loss, optional
        The loss behind error and ambiguity; by default cross-entropy, or the squared error.
    ax : Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    errors = member_errors(pool, loss)
    ambiguities = pool.weights * (errors - decompose(pool, loss).error)
    kept = _kept(pool, weights)
    ax = axes(ax)
    _cloud(ax, ambiguities, errors, kept, "kept")
    ax.set(xlabel="member's ambiguity", ylabel="member's error")
    return ax


def plot_kappa_error(
    pool: Pool, weights: ArrayLike | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw a point for each pair of members: their mean 0-1 error against their kappa.

    Parameters
    ----------
    pool : Pool
        The members' predictions, with the targets.
    weights : array-like of shape (members,), optional
        A pruner's answer. The pairs that it keeps are marked.
    ax : Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    kappa, errors = pairwise(pool, "kappa"), member_errors(pool, "zero_one")
    i, j = np.triu_indices(len(pool), 1)
    kept = _kept(pool, weights)
    ax = axes(ax)
    _cloud(ax, kappa[i, j], (errors[i] + errors[j]) / 2, kept[i] & kept[j], "both kept")
    ax.set(xlabel="kappa", ylabel="mean error of the pair")
    return ax


def plot_map(
    pool: Pool | ArrayLike,
    weights: ArrayLike | None = None,
    *,
    to_truth: ArrayLike | None = None,
    distance: str = "nvi",
    k: float = 2,
    ax: Axes | None = None,
) -> Axes:
    """Draw the members and the truth in two principal coordinates, sized by their weights.

    Parameters
    ----------
    pool : Pool or array-like of shape (members, members)
        The members' predictions, or the distances between them.
    weights : array-like of shape (members,), optional
        By default those of the quadratic programme.
    to_truth : array-like of shape (members,), optional
        With a matrix of distances, each member's distance to the truth.
    distance : str, default="nvi"
        With a pool, the diversity measure that gives the distances.
    k : float, default=2
        The exponent of the quadratic programme.
    ax : Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    if isinstance(pool, Pool):
        to_truth = None if pool.y is None else truth_distances(pool, distance)
        distances = pairwise(pool, distance)
        weights = in_member_order("weights", weights, pool.names)
    else:
        check_same_index(distances=pool, to_truth=to_truth, weights=weights)
        distances = np.asarray(pool, dtype=float)
    n = len(distances)
    if distances.shape != (n, n) or not np.isfinite(distances).all():
        raise ValueError(f"distances must be a finite square matrix, got shape {distances.shape}")
    if to_truth is not None and np.shape(to_truth) != (n,):
        raise ValueError(f"to_truth must have shape ({n},), got {np.shape(to_truth)}")
    if weights is None:
        weights = qp_weights(distances, to_truth, np.inf if to_truth is None else k)
    shares = check_shares("weights", weights, n)
    if to_truth is not None:
        distances = np.pad(distances, (0, 1))
        distances[n, :n] = distances[:n, n] = to_truth
    x, y = _principal_coordinates(distances).T
    kept = shares.round(3) > 0
    ax = axes(ax)
    ax.scatter(x[:n][~kept], y[:n][~kept], s=12, color="0.7", linewidths=0, label="dropped")
    areas = 12 + 200 * shares[kept] / shares.max()
    ax.scatter(x[:n][kept], y[:n][kept], s=areas, color="C0", alpha=0.7, label="kept, by weight")
    if to_truth is not None:
        ax.scatter(x[n:], y[n:], s=160, color="C3", marker="*", label="truth")
    ax.set(xlabel="first principal coordinate", ylabel="second principal coordinate")
    ax.set_aspect("equal", adjustable="datalim")
    ax.legend(fontsize="small", markerscale=0.7)
    return ax


def plot_roc(
    pool: Pool,
    weights: ArrayLike | None = None,
    *,
    front: ArrayLike | None = None,
    label: str = "ensemble",
    ax: Axes | None = None,
) -> Axes:
    """Draw the ROC curve of a weighted ensemble, with the second class as the positive one.

    Parameters
    ----------
    pool : Pool
        The members' predictions, with the targets.
    weights : array-like of shape (members,), optional
        The members' weights; by default the pool's own.
    front : array-like of shape (points, 2), optional
        False positive and false negative rates to mark, as a search of `ROCOptimisation` gives.
    label : str, default="ensemble"
        The curve's name in the legend.
    ax : Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    check_pool(pool)
    if pool.classes is None or len(pool.classes) != 2 or np.ptp(pool.targets) == 0:
        raise ValueError("a ROC curve needs a pool of two classes, with rows of both")
    scores = pool.predict(weights)[:, 1]
    fpr, tpr, _ = roc_curve(pool.targets, scores, sample_weight=pool.sample_weight)
    ax = axes(ax)
    ax.plot(fpr, tpr, label=f"{label} (AUC {auc(fpr, tpr):.3f})")
    if front is not None:
        rates = np.asarray(front)
        ax.plot(rates[:, 0], 1 - rates[:, 1], "o", markersize=4, label="front")
    ax.plot([0, 1], [0, 1], ":", color="0.7")
    ax.set(xlabel="false positive rate", ylabel="true positive rate", aspect="equal")
    legend(ax, loc="lower right")
    return ax


def _kept(pool: Pool, weights: ArrayLike | None) -> Array:
    return np.zeros(len(pool), dtype=bool) if weights is None else member_shares(pool, weights) > 0


def _cloud(ax: Axes, x: Array, y: Array, marked: Array, label: str) -> None:
    many = len(x) > 1000
    ax.plot(x, y, ".", color="0.55", alpha=0.3 if many else 0.8, rasterized=many, mew=0)
    if marked.any():
        ax.plot(x[marked], y[marked], "o", markersize=4, label=label)
    legend(ax)


def _principal_coordinates(distances: Array) -> Array:
    """Classical scaling; a direction with a negative eigenvalue counts for nothing."""
    centring = np.eye(len(distances)) - 1 / len(distances)
    values, vectors = np.linalg.eigh(-0.5 * centring @ distances**2 @ centring)
    points = (vectors * np.sqrt(values.clip(min=0)))[:, ::-1]
    return np.pad(points, ((0, 0), (0, 1)))[:, :2]
