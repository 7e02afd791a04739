"""Cutting columns into a few bins, most finely where a helper forest splits them."""

import zlib
from collections.abc import Collection, Mapping
from dataclasses import astuple, dataclass
from types import MappingProxyType

import numpy as np
from scipy.stats import rankdata

from evoens._checks import check_count
from evoens._types import Array, Model
from evoens.models.tree_sum import WHOLE_IN_FLOAT32
from evoens.rows.sampling import even_step
from evoens.trees.sums.split_kernels import N_BINS

MISSING_BIN = 0
MAX_COLUMNS = 128  # of a wider table, the search reads the most promising
_VALUE_BINS = N_BINS - 1
_RARE_ROWS, _RARE_SHARE = 30, 0.01  # a rare category has less than both
MAX_MAGNITUDE = 1e30  # larger values share the outer bins, so that float32 sums stay finite


@dataclass(frozen=True)
class NumberBins:
    """Bin b holds the values above `edges[b - 2]` and up to `edges[b - 1]`."""

    column: int
    edges: Array

    @property
    def n_bins(self) -> int:
        return len(self.edges) + 2

    def transform(self, values: Array) -> Array:
        return np.where(np.isnan(values), MISSING_BIN, 1 + np.searchsorted(self.edges, values))

    def threshold(self, mask: int) -> float:
        """The threshold of a split whose left side holds the lowest values."""
        return float(np.append(self.edges, np.finfo(np.float32).max)[mask.bit_length() - 2])


@dataclass(frozen=True)
class CategoryBins:
    """`codes[i]` lies in `bins[i]`. Any other code counts as missing."""

    column: int
    codes: Array
    bins: Array

    @property
    def n_bins(self) -> int:
        return int(self.bins.max(initial=0)) + 1

    def transform(self, values: Array) -> Array:
        places = np.searchsorted(self.codes, values)
        known = np.append(self.codes, np.nan)[places] == values
        return np.where(known, np.append(self.bins, MISSING_BIN)[places], MISSING_BIN)

    def left_codes(self, mask: int) -> tuple[int, ...]:
        return tuple(int(code) for code in self.codes[(mask >> self.bins) & 1 == 1])


class Binning:
    """The bins of the columns that a search may split.

    `helper` is a scikit-learn forest fitted to `prediction`, (rows, outputs), on the float32 `X`.
    `columns` are those that may be split; by default the most promising. Some may have `cuts`:
    rising numbers, of which one must lie between any two values that a split parts.
    """

    def __init__(
        self,
        X: Array,
        categorical: Collection[int],
        helper: Model,
        prediction: Array,
        columns: Array | None = None,
        cuts: Mapping[int, Array] = MappingProxyType({}),
    ) -> None:
        self.n_features = X.shape[1]
        features, thresholds, gains = _splits_of(helper)
        used = choose_columns(X, prediction, helper) if columns is None else columns
        self.columns: list[NumberBins | CategoryBins] = [
            _bin_categories(column, X[:, column], prediction)
            if column in categorical
            else _bin_numbers(
                column,
                X[:, column],
                thresholds[features == column],
                gains[features == column],
                cuts.get(column),
            )
            for column in used.tolist()
        ]
        self.n_bins = np.array([column.n_bins for column in self.columns], dtype=np.int64)
        self.is_category = np.array([isinstance(column, CategoryBins) for column in self.columns])
        self.has_missing = np.array([np.isnan(X[:, column]).any() for column in used])
        described = [np.hstack(astuple(column)).astype(float) for column in self.columns]
        self.checksum = zlib.crc32(np.concatenate(described).tobytes())

    def transform(self, X: Array) -> Array:
        """The bins of some rows, with shape (columns, rows)."""
        bins = np.empty((len(self.columns), len(X)), dtype=np.uint8)
        for binned, column in zip(bins, self.columns, strict=True):
            binned[:] = column.transform(as_float32(X[:, column.column]))
        return bins


def check_category_codes(X: Array, categorical: Collection[int]) -> None:
    for column in categorical:
        codes = X[:, check_count("a categorical column", column, X.shape[1] - 1, least=0)]
        codes = codes[~np.isnan(codes)]
        if ((codes < 0) | (codes % 1 != 0) | (codes >= WHOLE_IN_FLOAT32)).any():
            raise ValueError(f"categorical column {column} must hold whole numbers from 0, or NaN")


def as_float32(values: Array) -> Array:
    """The values as trees compare them."""
    return np.asarray(np.clip(values, -MAX_MAGNITUDE, MAX_MAGNITUDE), dtype=np.float32)


def choose_columns(X: Array, prediction: Array, helper: Model) -> Array:
    """The best by use in the helper or by correlation. Among many columns, a forest misses some."""
    if X.shape[1] <= MAX_COLUMNS:
        return np.arange(X.shape[1])
    features, _, gains = _splits_of(helper)
    usefulness = np.bincount(features, gains, minlength=X.shape[1])
    centred, correlations = prediction - prediction.mean(axis=0), []
    for block in np.array_split(X, X.shape[1] // MAX_COLUMNS, axis=1):
        known = ~np.isnan(block)
        values = np.where(known, block, 0).astype(float)
        values -= known * values.sum(axis=0) / known.sum(axis=0).clip(min=1)
        spread = np.linalg.norm(values, axis=0).clip(min=1e-300)
        correlations.append(np.linalg.norm(centred.T @ values, axis=0) / spread)
    by_correlation = rankdata(-np.concatenate(correlations))
    by_use = np.where(usefulness > 0, rankdata(-usefulness), np.inf)
    return np.sort(np.argsort(np.minimum(by_correlation, by_use), kind="stable")[:MAX_COLUMNS])


def _splits_of(forest: Model) -> tuple[Array, Array, Array]:
    """The column, threshold and fall in impurity of each split of a forest."""
    splits = []
    for tree in (member.tree_ for member in forest.estimators_):
        inner, impurity = tree.children_left >= 0, tree.impurity * tree.weighted_n_node_samples
        fall = impurity - impurity[tree.children_left] - impurity[tree.children_right]
        splits.append((tree.feature[inner], tree.threshold[inner], fall[inner].clip(min=0)))
    features, thresholds, gains = map(np.concatenate, zip(*splits, strict=True))
    return features, thresholds, gains


def _bin_numbers(
    column: int, values: Array, thresholds: Array, gains: Array, cuts: Array | None
) -> NumberBins:
    """Edges at quantiles of an even mix of the rows and the helper's thresholds."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    gaps = np.arange(max(len(distinct) - 1, 0))  # gap i lies between distinct[i] and the next
    allowed = gaps if cuts is None else np.flatnonzero(np.diff(np.searchsorted(cuts, distinct)))
    if len(allowed) >= _VALUE_BINS:
        split_gaps = (np.searchsorted(distinct, thresholds, side="right") - 1).clip(0, gaps[-1])
        interest = np.bincount(split_gaps, gains, minlength=len(gaps))
        mass = counts[:-1] / counts[:-1].sum() + interest / (interest.sum() or 1)
        allowed = allowed[_spread_over(np.add.reduceat(mass, allowed), _VALUE_BINS - 1)]
    lower, upper = distinct[allowed], distinct[allowed + 1]
    middle = lower / 2 + upper / 2
    return NumberBins(column, np.where((lower <= middle) & (middle < upper), middle, lower))


def _spread_over(mass: Array, n: int) -> Array:
    """`n` positions at even steps of the cumulative `mass`."""
    cumulative = np.cumsum(np.minimum(mass, even_step(mass, n)))
    return np.unique(np.searchsorted(cumulative, (np.arange(n) + 0.5) / n * cumulative[-1]))


def _bin_categories(column: int, values: Array, prediction: Array) -> CategoryBins:
    """A bin for each category, but one for all that are rare and unremarkable.

    If that leaves too many, categories with like predictions share a bin.
    """
    known = ~np.isnan(values)
    codes, category, counts = np.unique(values[known], return_inverse=True, return_counts=True)
    if not len(codes):
        return CategoryBins(column, codes, category)
    centred = prediction[known] - prediction[known].mean(axis=0)
    sums = np.column_stack([np.bincount(category, output) for output in centred.T])
    stands_out = (np.abs(sums) > np.sqrt(counts[:, None]) * centred.std(axis=0)).any(axis=1)
    is_rare = (counts < min(_RARE_ROWS, _RARE_SHARE * len(values))) & ~stands_out
    group = np.unique(np.where(is_rare, -1, np.arange(len(codes))), return_inverse=True)[1]
    if group.max() >= _VALUE_BINS:
        means = sums / (counts[:, None] + 1)  # a rare category is drawn towards the middle
        main_direction = np.linalg.svd(means, full_matrices=False)[2][0]
        order = np.argsort(means @ main_direction, kind="stable")
        last_of_bin = _spread_over(counts[order][:-1].astype(float), _VALUE_BINS - 1)
        group[order] = np.searchsorted(last_of_bin, np.arange(len(codes)))
    return CategoryBins(column, codes, 1 + group)
