"""How a column of numbers becomes 16-bit integers, and the choice of each column's scale."""

from collections.abc import Collection, Mapping
from itertools import product
from typing import NamedTuple

import numpy as np

from evoens._types import Array
from evoens.models.families import LARGEST_FLOAT32
from evoens.models.packed_trees import largest_going_left
from evoens.models.tree_sum import in_float32

MISSING, HIGHEST = -(2**15), 2**15 - 1  # numbers lie between -HIGHEST and HIGHEST

_MOST_DECIMALS = 6
_HARMLESS_MERGING = 0.01  # of the rows' weight, in one integer
_OFFSET_SHIFTS = (0, 0.25, 0.005)  # in integers
_HARMLESS_TIES, _TIE_WIDTH = 0.003, 0.0004  # a share of the rows, and of an integer
_CLIPPED_SHARES = (0, 0.001, 0.01, 0.05, 0.25)  # of the rows at one end


class Scale(NamedTuple):
    """A value's integer is `round((value - offset) * factor)`, clipped to +-`HIGHEST`."""

    offset: float = 0.0
    factor: float = 1.0

    @property
    def needs_float64(self) -> bool:
        """Whether float32 is too coarse to tell the integers apart."""
        farthest = in_float32(np.array(abs(self.offset) + HIGHEST / self.factor))
        return not (np.isfinite(farthest) and np.spacing(farthest) <= 0.5 / self.factor)

    def to_integers(self, values: Array) -> Array:
        """An integer is at most `n` exactly if a tree sends its value left of `threshold(n)`."""
        with np.errstate(over="ignore"):
            nearest = np.rint((values - self.offset) * self.factor).clip(-HIGHEST, HIGHEST)
        # Trees round to float32 first, which can carry a value across a threshold.
        nearest += values > self._limit(nearest)
        nearest -= values <= self._limit(nearest - 1)
        return np.where(np.isnan(values), MISSING, nearest.clip(-HIGHEST, HIGHEST)).astype(np.int16)

    def threshold(self, integers: Array) -> Array:
        """The value halfway between each integer and the next."""
        halfway = self.offset + (integers + 0.5) / self.factor
        return halfway if self.needs_float64 else in_float32(halfway).astype(float)

    def integer_below(self, thresholds: Array) -> Array:
        """The integer whose `threshold` is nearest to each; `HIGHEST` if all numbers go left."""
        with np.errstate(over="ignore"):
            integers = np.floor((thresholds - self.offset) * self.factor)
        integers = integers.clip(-HIGHEST, HIGHEST - 1)
        return np.where(thresholds == LARGEST_FLOAT32, HIGHEST, integers).astype(int)

    def _limit(self, integers: Array) -> Array:
        thresholds = self.threshold(integers)
        return thresholds if self.needs_float64 else largest_going_left(thresholds)


def choose_scales(
    columns: Mapping[int, Array], weights: Array, usable: Collection[int], narrow_bits: int
) -> dict[int, Scale]:
    """A scale for each of these columns' values. Whole numbers that fit stay as they are.

    `weights` say how much it matters to keep each row apart from others. If the `usable` columns
    lose next to nothing by it, their integers span only `narrow_bits`.
    """
    finite = {column: _finite(values) for column, values in columns.items()}
    whole = {column for column, values in finite.items() if _are_readings(values)}
    wide = {c: Scale() if c in whole else _wide_scale(columns[c], weights) for c in columns}

    readings = [finite[column] for column in whole.intersection(usable)]
    low = min([0, *map(np.min, readings)])
    high = low + 2**narrow_bits - 1
    if not narrow_bits or any(values.max() > high for values in readings):
        return wide
    narrow = {c: _scale_within(finite[c], low, high) for c in set(finite) - whole if c in usable}
    if all(merged_share(columns[c], weights, narrow[c]) <= _HARMLESS_MERGING for c in narrow):
        return wide | narrow
    return wide


def merged_share(values: Array, weights: Array, scale: Scale) -> float:
    """The largest share of the weight that gets the integer of some other, heavier value."""
    is_known = ~np.isnan(values)
    distinct, places = np.unique(values[is_known], return_inverse=True)
    if not len(distinct):
        return 0.0
    shares = np.bincount(places, weights[is_known]) / weights.sum()
    return float(merged_weights(scale.to_integers(distinct), shares).max())


def merged_weights(rounded: Array, weights: Array) -> Array:
    """For each run of rising values that round alike, the weight of all but its heaviest."""
    firsts = np.unique(rounded, return_index=True)[1]
    return np.asarray(np.add.reduceat(weights, firsts) - np.maximum.reduceat(weights, firsts))


def _finite(values: Array) -> Array:
    """The finite values, or a zero if there are none."""
    is_finite = np.isfinite(values)
    return values[is_finite] if is_finite.any() else np.zeros(1)


def _are_readings(values: Array) -> bool:
    return bool(((values == values.round()) & (values >= MISSING) & (values <= HIGHEST)).all())


def _has_decimals(values: Array, decimals: int) -> bool:
    """Whether the values have no more than these, but for float32's noise."""
    rounded = values.round(decimals)
    is_near = np.array_equal(in_float32(rounded), in_float32(values))
    return is_near and len(np.unique(rounded)) == len(np.unique(values))


def _wide_scale(values: Array, weights: Array) -> Scale:
    """A scale for all 16 bits. Long tails are clipped, if that merges less than keeping them."""
    finite, merged = _finite(values), {}
    for below, above in sorted(product(_CLIPPED_SHARES, repeat=2), key=sum):
        low, high = np.quantile(finite, [below, 1 - above], method="nearest")
        scale = _scale_within(finite[(low <= finite) & (finite <= high)], 1 - HIGHEST, HIGHEST - 1)
        merged[scale] = merged_share(values, weights, scale)
        if merged[scale] <= _HARMLESS_MERGING:
            break
    return min(merged, key=merged.__getitem__)


def _scale_within(values: Array, low: float, high: float) -> Scale:
    """A scale of round numbers that puts the values between two integers, of which `low` <= 0.

    Values of a few decimals get the factor that makes them whole, and others the largest that fits.
    """
    least, most = float(values.min()), float(values.max())
    half_span = most / 2 - least / 2 or abs(most) or 1.0
    # A tenth of the room is spare, so that the offset can be a round number.
    largest = min(0.45 * (high - low) / half_span, 1e300)
    exponent = int(np.floor(np.log10(largest)))
    factors = [float(f"{digit}e{exponent - less}") for less in (0, 1) for digit in (5, 2, 1)]
    factors = [factor for factor in factors if factor <= largest][:2]
    for decimals in range(min(exponent, _MOST_DECIMALS) + 1):
        if _has_decimals(values, decimals):
            factors = [10.0**decimals]
            break
    for factor in factors:  # the second is worth it if no offset is then needed
        if low <= least * factor and most * factor <= high:
            return _without_ties(values, Scale(0.0, factor))
    factor = factors[0]
    centred = least / 2 + most / 2 - (low + high) / 2 / factor
    digits = -int(np.floor(np.log10((high - low) / 10 / factor)))
    return _without_ties(values, Scale(round(centred, digits), factor))


def _without_ties(values: Array, scale: Scale) -> Scale:
    """Shift the offset if many values lie halfway, where a device might round the other way."""
    for shift in _OFFSET_SHIFTS:
        shifted = scale._replace(offset=float(f"{scale.offset + shift / scale.factor:.15g}"))
        fractions = (values - shifted.offset) * scale.factor % 1
        if np.mean(np.abs(fractions - 0.5) < _TIE_WIDTH) <= _HARMLESS_TIES:
            break
    return shifted
