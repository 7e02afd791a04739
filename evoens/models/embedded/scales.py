"""How a column of numbers becomes 16-bit integers, and the choice of each column's scale."""

from collections.abc import Collection, Iterator, Mapping
from itertools import product
from typing import NamedTuple

import numpy as np

from evoens._types import Array
from evoens.models.packed_trees import largest_going_left
from evoens.models.tree_sum import in_float32

MISSING, HIGHEST = -(2**15), 2**15 - 1  # numbers lie between -HIGHEST and HIGHEST

_MOST_DECIMALS = 6
_ENOUGH_APART = 0.95  # of a column's percentiles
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
        """The integer whose `threshold` is nearest to each of these."""
        with np.errstate(over="ignore"):
            integers = np.floor((thresholds - self.offset) * self.factor)
        return np.asarray(integers.clip(-HIGHEST, HIGHEST - 1), dtype=int)

    def _limit(self, integers: Array) -> Array:
        thresholds = self.threshold(integers)
        return thresholds if self.needs_float64 else largest_going_left(thresholds)


def choose_scales(
    columns: Mapping[int, Array], usable: Collection[int], narrow_bits: int
) -> dict[int, Scale]:
    """A scale for each of these columns' values. Whole numbers that fit stay as they are.

    If the `usable` columns lose next to nothing by it, their integers span only `narrow_bits`.
    """
    finite = {column: _finite(values) for column, values in columns.items()}
    whole = {column for column, values in finite.items() if _are_readings(values)}
    wide = {c: Scale() if c in whole else _wide_scale(values) for c, values in finite.items()}

    readings = [finite[column] for column in whole.intersection(usable)]
    low = min([0, *map(np.min, readings)])
    high = low + 2**narrow_bits - 1
    if not narrow_bits or any(values.max() > high for values in readings):
        return wide
    narrow = {c: _scale_within(finite[c], low, high) for c in set(finite) - whole if c in usable}
    if all(share_apart(finite[c], narrow[c]) >= _ENOUGH_APART for c in narrow):
        return wide | narrow
    return wide


def share_apart(values: Array, scale: Scale) -> float:
    """The share of the distinct percentiles of some values that get different integers."""
    percentiles = np.unique(np.percentile(_finite(values), range(101), method="nearest"))
    return len(np.unique(scale.to_integers(percentiles))) / len(percentiles)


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


def _wide_scale(values: Array) -> Scale:
    """A scale for all 16 bits. Long tails are clipped, if they leave too few for the rest."""

    def ever_more_clipped() -> Iterator[Scale]:
        for below, above in sorted(product(_CLIPPED_SHARES, repeat=2), key=sum):
            low, high = np.quantile(values, [below, 1 - above], method="nearest")
            yield _scale_within(
                values[(low <= values) & (values <= high)], 1 - HIGHEST, HIGHEST - 1
            )

    shares = {}
    for scale in ever_more_clipped():
        shares[scale] = share_apart(values, scale)
        if shares[scale] >= _ENOUGH_APART:
            break
    return max(shares, key=shares.__getitem__)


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
            return Scale(0.0, factor)
    factor = factors[0]
    centred = least / 2 + most / 2 - (low + high) / 2 / factor
    digits = -int(np.floor(np.log10((high - low) / 10 / factor)))
    return Scale(round(centred, digits), factor)
