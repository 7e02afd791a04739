"""The diversity measures."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import entr

from evoens._checks import check_name, look_up
from evoens._types import Array, Direction
from evoens.measures import kernels, pairs
from evoens.measures.pairs import ratio
from evoens.pool import Pool, check_pool, member_shares

OfWeights: TypeAlias = Callable[[Array], Array]  # (n, members) weights to n values
DISTANCES = ("nvi", "label_disagreement")


class Measure(NamedTuple):
    summary: str
    direction: Direction  # towards more diversity
    bind: Callable[[Pool], OfWeights]
    matrix: Callable[[Pool], Array] | None = None


def diversity(pool: Pool, measure: str, weights: ArrayLike | None = None) -> float:
    """Measure how much a pool's members differ.

    Parameters
    ----------
    pool : Pool
        The members' predictions and the true labels.
    measure : str
        A name in `MEASURES`.
    weights : array of shape (members,), optional
        The members' weights; equal by default.

    Returns
    -------
    float
        Identical or perfect members give the value that means no diversity, never NaN.

    Notes
    -----
    A lone member is paired with itself. With unequal weights, the share of members that are wrong
    on a row is a weighted share, the number of members is that of those kept, and a pair counts as
    the product of its weights.

    References
    ----------
    .. [1] Kuncheva and Whitaker, "Measures of diversity in classifier ensembles and their
       relationship with the ensemble accuracy", Machine Learning 51, 2003.

    Examples
    --------
    >>> from evoens import Pool
    >>> from evoens.measures import diversity
    >>> pool = Pool({"a": [0, 0, 1, 1], "b": [0, 1, 1, 1]}, [0, 0, 1, 1])
    >>> diversity(pool, "disagreement")
    0.25
    """
    values = check_measure(pool, measure).bind(pool)
    return float(values(member_shares(pool, weights)[None])[0])


def pairwise(pool: Pool, measure: str) -> Array:
    """Measure the diversity of every pair of members.

    Parameters
    ----------
    pool : Pool
        The members' predictions and the true labels.
    measure : str
        The name of a pairwise measure in `MEASURES`, such as "kappa" or "q_statistic".

    Returns
    -------
    ndarray of shape (members, members)
        A symmetric matrix.

    Examples
    --------
    >>> from evoens import Pool
    >>> from evoens.measures import pairwise
    >>> pool = Pool({"a": [0, 0, 1, 1], "b": [0, 1, 1, 1]}, [0, 0, 1, 1])
    >>> pairwise(pool, "disagreement")
    array([[0.  , 0.25],
           [0.25, 0.  ]])
    """
    matrix = check_measure(pool, measure).matrix
    if matrix is None:
        names = ", ".join(name for name, entry in MEASURES.items() if entry.matrix)
        raise ValueError(f"measure {measure!r} is not pairwise; choose from {names}")
    return matrix(pool)


def truth_distances(pool: Pool, distance: str = "nvi") -> Array:
    """Measure each member's distance to the true labels.

    Parameters
    ----------
    pool : Pool
        The members' predictions and the true labels.
    distance : {"nvi", "label_disagreement"}, default="nvi"
        The normalised variation of information, or the share of rows that differ.

    Returns
    -------
    ndarray of shape (members,)
        Distances from 0 to 1.

    Examples
    --------
    >>> from evoens import Pool
    >>> from evoens.measures import truth_distances
    >>> pool = Pool({"a": [0, 0, 1, 1], "b": [0, 1, 1, 1]}, [0, 0, 1, 1])
    >>> truth_distances(pool, "label_disagreement")
    array([0.  , 0.25])
    """
    check_name("distance", distance, DISTANCES)
    check_measure(pool, distance)
    if distance == "label_disagreement":
        return np.array([pool.row_shares @ (own != pool.targets) for own in pool.labels])
    n = pool.n_classes
    joint = np.array(
        [np.bincount(pool.targets * n + p, pool.row_shares, n * n) for p in pool.labels]
    )
    table = joint.reshape(-1, n, n)
    entropies = (entr(p).sum(axis=1) for p in (table.sum(axis=1), table.sum(axis=2), joint))
    return pairs.normalised_variation(*entropies)


def check_measure(pool: Pool, name: str) -> Measure:
    check_pool(pool)
    if name == "hamming":
        raise ValueError("measure 'hamming' compares bit strings: it is for PatternSelection")
    measure = look_up("measure", name, MEASURES)
    if pool.task == "regression":
        raise ValueError(
            f"measure {name!r} compares predicted classes, so it does not apply to a regression "
            "pool; use the ambiguity instead"
        )
    return measure


def member_coherence(pool: Pool, agreement: Array, weights: Array) -> Array:
    """The coherence of each member whose weight is not zero."""
    members = np.flatnonzero(weights)
    others = agreement[np.ix_(members, members)]
    np.fill_diagonal(others, 0 if len(members) > 1 else 1)
    votes = kernels.tally(pool.labels, weights, pool.n_classes)
    wins = votes >= votes.max(axis=1, keepdims=True) - kernels.VOTE_TIE
    signs = (2 * wins - 1) * (pool.row_shares * (wins.sum(axis=1) == 1))[:, None]
    coherence: Array = (
        2 * others.max(axis=1) - 1 + kernels.sum_by_label(signs, pool.labels, members)
    )
    return coherence


def _coherence(pool: Pool) -> OfWeights:
    agreement = pairs.agreement(pool)
    return lambda weights: np.array(
        [w[w > 0] @ member_coherence(pool, agreement, w) for w in weights]
    )


def _over_pairs(summary: str, direction: Direction, matrix: Callable[[Pool], Array]) -> Measure:
    """The mean of a matrix over pairs of distinct members; a lone member is paired with itself."""

    def bind(pool: Pool) -> OfWeights:
        distinct = matrix(pool)
        own = distinct.diagonal().copy()
        np.fill_diagonal(distinct, 0)

        def mean(weights: Array) -> Array:
            total = 1 - np.square(weights).sum(axis=1)
            means: Array = weights @ own
            np.divide(kernels.quadratic_forms(distinct, weights), total, out=means, where=total > 0)
            return means

        return mean

    return Measure(summary, direction, bind, matrix)


Mean: TypeAlias = Callable[[Array], Array]


def _over_rows(
    summary: str, direction: Direction, formula: Callable[[Array, Array, Mean], Array]
) -> Measure:
    """A formula of f, the share of members wrong on each row, of M, and of the mean over rows."""

    def bind(pool: Pool) -> OfWeights:
        rows = np.arange(pool.n_rows)

        def value(w: Array) -> Array:
            votes = kernels.tally(pool.labels, w, pool.n_classes)
            votes[rows, pool.targets] = 0
            size = np.array(np.count_nonzero(w), dtype=float)
            return formula(votes.sum(axis=1).clip(max=1), size, pool.row_shares.dot)

        return lambda weights: np.array([value(w) for w in weights])

    return Measure(summary, direction, bind)


MEASURES = {
    "coincident_failure": _over_rows(
        "How few members fail on the rows where any fails",
        "max",
        lambda f, M, mean: ratio(M * mean((1 - f) * (f > 0)), (M - 1) * mean(f > 0), 0),
    ),
    "disagreement": _over_pairs(
        "Share of rows where one of a pair is right and the other wrong", "max", pairs.disagreement
    ),
    "double_fault": _over_pairs(
        "Share of rows where both of a pair are wrong", "min", pairs.double_fault
    ),
    "kohavi_wolpert": _over_rows(
        "Variance of the right/wrong outcomes on a row", "max", lambda f, M, mean: mean(f * (1 - f))
    ),
    "generalised": _over_rows(
        "Chance that a second member is right where a first is wrong",
        "max",
        lambda f, M, mean: ratio(M * mean(f * (1 - f)), (M - 1) * mean(f), 0),
    ),
    "interrater": _over_rows(
        "Agreement of right/wrong outcomes beyond chance",
        "min",
        lambda f, M, mean: 1 - ratio(M * mean(f * (1 - f)), (M - 1) * mean(f) * (1 - mean(f)), 0),
    ),
    "kappa": _over_pairs("Cohen's kappa of a pair's predicted labels", "min", pairs.kappa),
    "q_statistic": _over_pairs("Yule's Q of a pair's outcomes", "min", pairs.q_statistic),
    "correlation": _over_pairs("Phi coefficient of a pair's outcomes", "min", pairs.correlation),
    "entropy": _over_rows(
        "How evenly the members split into right and wrong",
        "max",
        lambda f, M, mean: ratio(M * mean(np.minimum(f, 1 - f)), M // 2, 0),
    ),
    "difficulty": _over_rows(
        "Variance over rows of the share of members that are wrong",
        "min",
        lambda f, M, mean: mean((f - mean(f)) ** 2),
    ),
    "coherence": Measure(
        "A member's likeness to its nearest peer plus that to the vote", "min", _coherence
    ),
    "label_disagreement": _over_pairs(
        "Share of rows where a pair predicts different labels", "max", pairs.label_disagreement
    ),
    "nvi": _over_pairs("Normalised variation of information of a pair's labels", "max", pairs.nvi),
}
