"""One column of a user's table as the float32 numbers that a search reads, and back."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from evoens._types import Array
from evoens.models.embedded.scales import Scale, merged_weights
from evoens.models.export.lightgbm_text import NEARLY_ZERO
from evoens.models.table_model import numbers_of
from evoens.models.tree_sum import in_float32
from evoens.trees.sums.binning import as_float32

Cells: TypeAlias = Any  # an array of NumPy or pandas

_FEW_VALUES = 64  # a column is cut into no more bins than this
_MIN_CATEGORY_ROWS = 5
_UNSEEN_TEXT = "<unseen>"
_UNSEEN_STEP = 1000  # past the largest category, where the model is unlikely to know another
_MERGED_VALUES, _MERGED_ROWS = 0.25, 0.005  # the shares from which float32 is too coarse


class Split(NamedTuple):
    """A split on a raw column. `swap` says that the children change sides."""

    missing_left: bool
    threshold: float = 0.0
    exact: bool = False
    codes: tuple[int, ...] | None = None
    swap: bool = False


class NumberColumn:
    """Numbers as float32, or if `ranked`, as their ranks, which float32 keeps apart.

    `gap` is the value that stands in for a missing one, or NaN if gaps are learnt as such.
    """

    def __init__(self, raw: pd.Series, numbers: Array, ranked: bool = False) -> None:
        self._raw, self.gap = raw, np.nan
        self._distinct = np.unique(numbers[~np.isnan(numbers)]) if ranked else None
        self.values = self.code(numbers)
        seen, rows = np.unique(self.values, return_index=True)
        self.known = seen[~np.isnan(seen)]
        self._keys = as_float32(self.known)  # as synthetic rows have infinity
        self._cells, self._numbers = raw.array.take(rows), numbers[rows]  # NaN is sorted last
        self.has_gaps = len(self.known) < len(seen)
        self.is_continuous = not ranked and len(self.known) > _FEW_VALUES

    def code(self, numbers: Array) -> Array:
        if self._distinct is None:
            return in_float32(numbers)
        ranks = np.searchsorted(self._distinct[:-1] / 2 + self._distinct[1:] / 2, numbers)
        return np.where(np.isnan(numbers), np.nan, ranks).astype(np.float32)

    def with_stand_ins(self, values: Array) -> Array:
        return np.where(np.isnan(values), self.gap, values)

    @property
    def is_ranked(self) -> bool:
        return self._distinct is not None

    @property
    def raw_numbers(self) -> Array:
        return numbers_of(self._raw)

    def unranked(self) -> "NumberColumn":
        return NumberColumn(self._raw, self.raw_numbers)

    def cuts(self, scale: Scale) -> Array:
        """The known values that a device can tell from the next."""
        integers = scale.to_integers(self._numbers[: len(self.known)]).astype(int)
        return np.asarray(self._keys[:-1][np.diff(integers) > 0])

    def to_raw(self, values: Array, vary: bool) -> Cells:
        """Real cells with these values, or else the values, in the column's dtype if it fits."""
        values = as_float32(values)
        places = np.searchsorted(self._keys, values).clip(max=len(self._numbers) - 1)
        places[np.isnan(values)] = len(self._numbers) - 1
        is_real = np.append(self._keys, np.nan)[places] == values
        is_real |= np.isnan(values) & self.has_gaps
        if is_real.all():
            return self._cells.take(places)
        numbers, dtype = np.where(is_real, self._numbers[places], values), self._raw.dtype
        if dtype.kind not in "fO":
            is_whole = ((numbers == numbers.round()) & (np.abs(numbers) < 2**53)).all()
            dtype = np.dtype(np.int64 if is_whole else float)
        return numbers.astype(dtype) if isinstance(dtype, np.dtype) else pd.array(numbers, dtype)

    def to_split(self, threshold: float, missing_left: bool) -> Split:
        if not np.isnan(self.gap):
            missing_left = bool(self.gap <= threshold)
        if self._distinct is None or threshold >= len(self._distinct) - 1:
            return Split(missing_left, _away_from_zero(threshold))
        low, high = self._distinct[int(threshold) : int(threshold) + 2]
        rounded_low, middle, rounded_high = in_float32(np.array([low, low / 2 + high / 2, high]))
        if rounded_low == rounded_high:
            return Split(missing_left, low + (high - low) / 2, exact=True)
        return Split(
            missing_left, _away_from_zero(min(middle, np.nextafter(rounded_high, -np.inf)))
        )


class CategoryColumn:
    """The categories that are common enough to learn from as 0, 1, 2..., and the others as `rare`.

    `codes` are the rows' categories as a `TableModel` codes them, and `order` lists those codes in
    their natural order; those `listed` are known to the small model. The value `novel` is a made-up
    category that no model has seen. `gap` and `unseen` are the values that stand in for a missing
    category, and for a rare or an unseen one.
    """

    def __init__(self, raw: pd.Series, codes: Array, order: Sequence[int]) -> None:
        self._raw, self._codes, self._order = raw, codes, np.array(order, dtype=float)
        counts = pd.Series(codes).value_counts().reindex(order, fill_value=0).to_numpy()
        self._is_common = counts >= least_category_rows(len(codes))
        self.known = np.arange(self._is_common.sum(), dtype=np.float32)
        self.listed, self._listed_values = self._order[self._is_common], self.known
        self.rare, self.novel = float(len(self.known)), len(self.known) + 1.0
        self.gap, self.unseen = np.nan, self.rare
        self.values = self.code(codes)
        self._rare_rows = np.flatnonzero(self.values == self.rare)
        self.has_gaps, self.has_rare = bool(np.isnan(codes).any()), bool(len(self._rare_rows))
        seen, rows = np.unique(self.values, return_index=True)
        self._rows = rows[seen != self.rare]  # NaN is sorted last

    def keep_in_order(self) -> None:
        """Let a rare category join its neighbour in the order, as a monotone column needs."""
        if len(self.known):
            self.listed = self._order
            self._listed_values = (self._is_common.cumsum() - 1).clip(min=0)
            self.values, self.has_rare = self.code(self._codes), False

    def code(self, codes: Array) -> Array:
        places = pd.Index(self.listed).get_indexer(codes)  # -1 if it is not listed
        values = np.append(self._listed_values, self.rare)[places]
        return np.where(np.isnan(codes), np.nan, values).astype(np.float32)

    def with_stand_ins(self, values: Array) -> Array:
        return np.select([np.isnan(values), values >= self.rare], [self.gap, self.unseen], values)

    def to_raw(self, values: Array, vary: bool) -> Cells:
        """Real or made-up cells with these values. Unless they `vary`, rare ones are alike."""
        is_rare, is_gap = values == self.rare, np.isnan(values)
        rows = np.append(self._rows, 0)[np.searchsorted(self.known, values)]
        if self.has_rare:
            rows[is_rare] = np.resize(self._rare_rows[: None if vary else 1], is_rare.sum())
        cells = self._raw.take(rows).reset_index(drop=True)
        if (is_novel := values == self.novel).any():
            cells = _with_cell(cells, is_novel, self._unseen_cell())
        if not self.has_gaps and is_gap.any():
            cells = _with_cell(cells, is_gap, np.nan)
        return cells.array

    def to_split(self, goes_left: Array, missing_left: bool) -> Split:
        """From the side of each value from 0 to `novel`. Unseen categories can only go right."""
        gap_left, unseen_left = (
            missing_left if np.isnan(value) else bool(goes_left[int(value)])
            for value in (self.gap, self.unseen)
        )
        codes = self.listed[goes_left[self._listed_values.astype(int)] != unseen_left].astype(int)
        return Split(gap_left != unseen_left, codes=tuple(sorted(codes.tolist())), swap=unseen_left)

    def _unseen_cell(self) -> Any:
        raw = self._raw
        listed = raw.cat.categories if isinstance(raw.dtype, pd.CategoricalDtype) else raw.dropna()
        if (listed := listed.infer_objects()).dtype.kind in "iuf":
            return listed.to_numpy().max().item() + _UNSEEN_STEP
        return _UNSEEN_TEXT


def least_category_rows(n_rows: int) -> int:
    """The rows that a category needs to be learnt. A rarer one counts as unseen."""
    return int(np.clip(n_rows // 50, 2, _MIN_CATEGORY_ROWS))


def is_blurred(numbers: Array) -> bool:
    """Whether float32 merges many of a column's values, as it does dates written as yyyymmdd."""
    distinct, counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
    if not len(distinct):
        return False
    merged_rows = merged_weights(in_float32(distinct), counts)
    many_values = 1 - len(merged_rows) / len(distinct) >= _MERGED_VALUES
    return bool(many_values or merged_rows.max() >= max(2, _MERGED_ROWS * len(numbers)))


def _with_cell(cells: pd.Series, rows: Array, cell: Any) -> pd.Series:
    """The cells with some replaced, in a wider dtype if theirs cannot hold the new one."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        cells = cells if pd.isna(cell) else cells.cat.add_categories([cell])
    elif cells.dtype.kind in "biu":
        cells = cells.astype(float if pd.isna(cell) or cells.hasnans else np.int64)
    return cells.mask(rows, cell)


def _away_from_zero(threshold: float) -> float:
    """A threshold that every format can hold, for the same split of all but the tiniest values."""
    if abs(threshold) > NEARLY_ZERO:
        return float(threshold)
    return float(np.nextafter(-NEARLY_ZERO, np.float32(-1)) if threshold < 0 else NEARLY_ZERO)
