"""The quadratic programme of Guinea and Villanueva."""

import numpy as np
import piqp
from numpy.typing import ArrayLike

from evoens._checks import check_name, check_positive
from evoens._compiled import kernel
from evoens._indexes import check_same_index
from evoens._types import Array
from evoens.measures.diversities import DISTANCES, pairwise, truth_distances
from evoens.measures.scorers import check_pairs
from evoens.pool import Pool
from evoens.pruners.paths import Path, equal_weights

_OPTIMAL = 1e-10  # the largest gain in slope that is left between two members
_MOST_STEPS = 10**7
_MATRICES = 10  # of members by members, that the eigenvalues and the solver hold at once


def qp(
    pool: Pool, rng: np.random.Generator, *, k: float = 2, distance: str = "nvi", raw: bool = False
) -> Path:
    """Members by their weight. Unless `raw`, those that round to 0.000 go, the rest are equal."""
    check_name("distance", distance, DISTANCES)
    check_pairs(len(pool), _MATRICES)
    to_truth = None if check_positive("k", k) == np.inf else truth_distances(pool, distance)
    weights = qp_weights(pairwise(pool, distance), to_truth, k)
    order = np.argsort(-weights.round(7), kind="stable")
    kept = max(1, int(np.count_nonzero(weights if raw else weights.round(3))))
    for size in range(1, kept + 1):
        yield equal_weights(pool, order[:size]) * (weights if raw else 1)


def qp_weights(distances: ArrayLike, to_truth: ArrayLike | None = None, k: float = 2) -> Array:
    """Find the weights w on the simplex that maximise ``w @ D @ w - w @ to_truth ** k``.

    The maximum is global if the first term is concave on the simplex; otherwise it is a point
    that meets the optimality conditions.

    Parameters
    ----------
    distances : array of shape (members, members)
        D, the symmetric distances between members.
    to_truth : array of shape (members,), optional
        Each member's distance to the true labels. Without it the second term is dropped.
    k : float, default=2
        The power of `to_truth`. Infinity drops the second term.

    Returns
    -------
    ndarray of shape (members,)
        Weights that are not negative and sum to 1.

    References
    ----------
    .. [1] Guinea and Villanueva, "On diverse classifier's ensemble building by normalized
       variation of information and its link to its accuracy".

    Examples
    --------
    >>> from evoens.pruners import qp_weights
    >>> qp_weights([[0, 1], [1, 0]], to_truth=[0, 1]).round(3)
    array([0.75, 0.25])
    """
    check_same_index(distances=distances, to_truth=to_truth)
    check_pairs(len(np.atleast_1d(distances)), _MATRICES)
    D = np.array(distances, dtype=float, order="C")
    if (
        D.ndim != 2
        or not D.size
        or D.shape != D.T.shape
        or not np.allclose(D, D.T)
        or np.isinf(D).any()
    ):
        raise ValueError("distances must be a square, symmetric matrix of finite numbers")
    penalty = np.zeros(len(D))
    if check_positive("k", k) < np.inf and to_truth is not None:
        d = np.asarray(to_truth, dtype=float)
        if d.shape != (len(D),) or not (np.isfinite(d) & (d >= 0)).all():
            raise ValueError(f"to_truth must be {len(D)} finite distances, one per member")
        penalty = d**k
    scale = max(np.abs(D).max(), penalty.max()) or 1.0
    D, penalty = (D + D.T) / (2 * scale), penalty / scale
    weights = _solve_concave_part(D, penalty)
    if not _ascend(D, penalty, weights):
        raise ArithmeticError("the quadratic programme did not converge")
    weights /= weights.sum()
    return weights


def _solve_concave_part(D: Array, penalty: Array) -> Array:
    """Solve exactly, but for any convex directions, on which solvers return nonsense."""
    n, means = len(D), D.mean(axis=0)
    values, vectors = np.linalg.eigh(D - means - means[:, None] + means.mean())
    curvature = -2 * (vectors * values.clip(max=0)) @ vectors.T
    solver = piqp.DenseSolver()
    solver.settings.eps_abs = solver.settings.eps_duality_gap_abs = 1e-11
    solver.settings.eps_rel = solver.settings.eps_duality_gap_rel = 1e-11
    solver.setup(
        np.asfortranarray(curvature),
        penalty - 2 * means,
        np.ones((1, n), order="F"),
        np.ones(1),
        x_l=np.zeros(n),
    )
    solver.solve()
    weights: Array = np.where(solver.result.x > 1e-9, solver.result.x, 0)
    return weights / weights.sum() if weights.any() else np.full(n, 1 / n)


@kernel
def _ascend(D: Array, penalty: Array, w: Array) -> bool:
    """Climb the true objective, moving weight from the flattest member to the steepest."""
    slope = -penalty
    for i in range(len(w)):
        for j in range(len(w)):
            slope[i] += 2 * D[i, j] * w[j]
    for _ in range(_MOST_STEPS):
        up, down = 0, -1
        for i in range(len(w)):
            if slope[i] > slope[up]:
                up = i
            if w[i] > 0 and (down < 0 or slope[i] < slope[down]):
                down = i
        gain = slope[up] - slope[down]
        if gain <= _OPTIMAL:
            return True
        bend = 2 * (2 * D[up, down] - D[up, up] - D[down, down])
        step = min(w[down], gain / bend) if bend > 0 else w[down]
        w[up] += step
        w[down] -= step
        for i in range(len(w)):
            slope[i] += 2 * step * (D[up, i] - D[down, i])
    return False
