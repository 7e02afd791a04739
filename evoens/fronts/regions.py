"""The region that a front dominates: its volume, and its edge over several runs."""

from collections.abc import Iterable

import moocore
import numpy as np

from evoens._checks import check_positive
from evoens._types import Array
from evoens.fronts.points import Directions, FrontLike, ObjectiveSpace, label_fronts
from evoens.fronts.scaling import Point, check_limits

MAX_EXACT_OBJECTIVES = 7  # the exact volume's cost is exponential in their number


def hypervolume(
    front: FrontLike, reference_point: Point, *, directions: Directions = None
) -> float:
    """Measure the volume that a front dominates up to a reference point, in its own units.

    It is exact for up to seven objectives, and a deterministic approximation for more.

    Parameters
    ----------
    front : Result or array-like of shape (points, objectives)
        The points, each objective in its own sign.
    reference_point : sequence or dict of float
        The worst value that still counts, for each objective in order or by name.
    directions : sequence or dict of {"min", "max"}, optional
        For an array, whether each column is minimised (the default) or maximised. A dict names
        the columns too.

    Returns
    -------
    float
        The volume; higher is better.

    See Also
    --------
    indicators : Scaled indicators for comparing several fronts.

    Examples
    --------
    >>> from evoens.fronts import hypervolume
    >>> hypervolume([[1, 3], [2, 1]], reference_point=[4, 4])
    7.0
    """
    space = ObjectiveSpace.of([front], directions)
    reference = check_limits(space, None, reference_point).reference
    if np.isnan(reference).any():
        raise ValueError(f"reference_point needs a value for each of {', '.join(space.names)}")
    return _volume(space.costs(front), reference)


def share_of_box(scaled: Array, reference: Array) -> float:
    """The hypervolume of scaled costs, as a share of the box from 0 to the reference point."""
    return _volume(scaled, reference) / float(reference.prod()) if (reference > 0).all() else 0.0


def _volume(costs: Array, reference: Array) -> float:
    inside = costs[(costs < reference).all(axis=1)]
    if not len(inside):
        return 0.0
    if len(reference) > MAX_EXACT_OBJECTIVES:
        return float(moocore.hv_approx(inside, ref=reference, method="DZ2019-HW"))
    return float(moocore.hypervolume(inside, ref=reference))


def attainment_surface(
    runs: Iterable[FrontLike], share: float = 0.5, *, directions: Directions = None
) -> Array:
    """Find the best points that a given share of runs match or beat: a quantile of fronts.

    Parameters
    ----------
    runs : iterable of Result or of array-like of shape (points, objectives)
        The fronts of repeated runs, of two or three objectives.
    share : float, default=0.5
        The least share of the runs that must reach a point. 0.5 gives the median front, and 1
        what every run reached.
    directions : sequence or dict of {"min", "max"}, optional
        For arrays, whether each column is minimised (the default) or maximised.

    Returns
    -------
    ndarray of shape (corners, objectives)
        The corners of the surface, best first by the first objective. There are none if too many
        runs are empty.

    References
    ----------
    Grunert da Fonseca, Fonseca and Hall (2001), "Inferential performance assessment of stochastic
    optimisers and the attainment function", EMO.

    Examples
    --------
    >>> from evoens.fronts import attainment_surface
    >>> attainment_surface([[[1, 4], [3, 1]], [[2, 2]]], share=1).tolist()
    [[2.0, 4.0], [3.0, 2.0]]
    """
    fronts = list(label_fronts(runs).values())
    space = ObjectiveSpace.of(fronts, directions)
    if len(space.names) not in (2, 3):
        raise ValueError(f"an attainment surface needs 2 or 3 objectives, got {len(space.names)}")
    needed = max(1, int(np.ceil(check_positive("share", share, most=1) * len(fronts) - 1e-9)))
    costs = [points for points in map(space.costs, fronts) if len(points)]
    if needed > len(costs):
        return np.empty((0, len(space.names)))
    run_numbers = np.repeat(np.arange(len(costs)), [len(points) for points in costs])
    # moocore rounds a percentile up to whole runs; half a run less is safe from rounding errors.
    percentile = 100 * (needed - 0.5) / len(costs)
    corners = moocore.eaf(np.concatenate(costs), run_numbers, percentiles=[percentile])[:, :-1]
    surface: Array = corners[np.lexsort(corners.T[::-1])] * space.signs
    return surface
