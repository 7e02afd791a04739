"""Puts objectives of different units on one scale, from 0 (best) to 1 (worst)."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from evoens._ties import tied
from evoens._types import Array
from evoens.fronts.points import ObjectiveSpace

DEFAULT_REFERENCE = 1.1  # a little beyond the worst point, so that a front's ends count

Bounds: TypeAlias = Sequence[Sequence[float] | None] | Mapping[str, Sequence[float]] | None
Point: TypeAlias = Sequence[float] | Mapping[str, float] | Array | None


class Limits(NamedTuple):
    """What is fixed in advance, as costs. NaN leaves an objective to the points."""

    best: Array
    worst: Array
    reference: Array
    is_logarithmic: Array  # which needs a positive `best`


def check_limits(space: ObjectiveSpace, bounds: Bounds, reference_point: Point) -> Limits:
    ends = np.full((len(space.names), 2), np.nan)
    for column, pair in enumerate(space.in_order("bounds", bounds)):
        if pair is None:
            continue
        if np.shape(pair) != (2,) or not np.isfinite(pair).all() or pair[0] == pair[1]:
            raise ValueError(
                f"bounds of {space.names[column]} must be two different numbers, got {pair!r}"
            )
        ends[column] = pair
    best, worst = np.sort(ends * space.signs[:, None], axis=1).T
    reference = np.array(space.in_order("reference_point", reference_point), dtype=float)
    if reference.shape != best.shape or np.isinf(reference).any():
        raise ValueError(f"reference_point must hold finite numbers, got {reference_point!r}")
    if (reference * space.signs <= best).any():
        raise ValueError("reference_point must be worse than the better end of each of the bounds")
    return Limits(best, worst, reference * space.signs, np.zeros(len(best), dtype=bool))


class Scale(NamedTuple):
    """A map of costs that is linear in them or in their logarithms."""

    limits: Limits
    best: Array
    extent: Array

    @classmethod
    def over(cls, points: Array, limits: Limits) -> "Scale":
        """From the best to the worst value of the points, unless `limits` fixes them."""
        if not len(points):
            points = np.zeros((1, len(limits.best)))
        best = _linear(np.where(np.isnan(limits.best), points.min(axis=0), limits.best), limits)
        worst = _linear(np.where(np.isnan(limits.worst), points.max(axis=0), limits.worst), limits)
        # An objective that never varies maps to 0 on any scale, so take one of its own magnitude.
        extent = np.where(tied(worst, best), np.where(best == 0, 1, np.abs(best)), worst - best)
        return cls(limits, best, extent)

    @property
    def reference(self) -> Array:
        """The hypervolume's reference point on this scale."""
        given = self(self.limits.reference)
        return np.where(np.isnan(given), DEFAULT_REFERENCE, given)

    def __call__(self, costs: Array) -> Array:
        """The scaled costs, rounded so that values which differ only by rounding tie."""
        scaled: Array = ((_linear(costs, self.limits) - self.best) / self.extent).round(12)
        return scaled


def _linear(costs: Array, limits: Limits) -> Array:
    """The costs, or their logarithms where the scale has those. What is free is at the best end."""
    columns, linear = limits.is_logarithmic, costs.astype(float)
    amounts = linear[..., columns]
    linear[..., columns] = np.log(np.where(amounts <= 0, limits.best[columns], amounts))
    return linear
