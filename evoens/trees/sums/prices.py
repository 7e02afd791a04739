"""What a sum of binned trees costs: its leaves, or bytes, where splits can share their tests."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from evoens._types import Array
from evoens.models.tree_sum import LEAF
from evoens.trees.sums.binned_tree import MAX_TREE_LEAVES, BinnedTree
from evoens.trees.sums.binning import Binning
from evoens.trees.sums.split_kernels import N_BINS

Test: TypeAlias = tuple[int, int]  # a column, and the mask of the side that has its first value

_UNLIMITED = 2**31


class Prices(NamedTuple):
    """What each part of a model costs, and the limits. By default only the leaves count."""

    split: int = 1
    tree: int = 1  # as it has one leaf more than it has splits
    fork: int = 0  # a split whose children are both splits
    cut: int = 0  # a test of a number, however many splits share it
    set: int = 0  # a test of a category, likewise
    first_set: int = 0  # the code that any set needs
    fixed: int = 0
    most: int | None = None  # in all
    most_tree_leaves: int = MAX_TREE_LEAVES
    time: float = 0.0  # by how much dearer a split counts if every row reaches it
    unit_loss: float = 0.0  # that a unit of price removes where it is well spent, over all rows


class Bill:
    """What some trees cost, and what a change to them would."""

    def __init__(self, trees: Iterable[BinnedTree], binning: Binning, prices: Prices) -> None:
        self._trees = [tree for tree in trees if tree.n_leaves]
        self._binning, self._prices = binning, prices

    @cached_property
    def total(self) -> int:
        prices = self._prices
        n_sets = sum(self._binning.is_category[column] for column, _ in self._uses)
        tests = prices.cut * (len(self._uses) - n_sets) + prices.set * n_sets
        shapes = sum(
            prices.tree + prices.split * (tree.n_leaves - 1) + prices.fork * _count_forks(tree)
            for tree in self._trees
        )
        return int(prices.fixed + shapes + tests + prices.first_set * (n_sets > 0))

    @property
    def is_full(self) -> bool:
        return self.surely_fitting() < 1

    def room(self, n_leaves: int) -> int:
        """How many of the cheapest leaves could be added; below 0 if a limit is passed."""
        by_leaves = n_leaves - sum(tree.n_leaves for tree in self._trees)
        return min(by_leaves, self._spare() // self._prices.split)

    def surely_fitting(self, extra: int = 0) -> int:
        """How many new splits fit, whatever their tests, up to `extra` leaves past the limit."""
        prices = self._prices
        return self._spare(extra) // (prices.split + prices.fork + max(prices.cut, prices.set))

    def worth(self, extra: int) -> Array:
        """For each cut, the cheapest split's price over its own; 0 if it cannot be afforded."""
        prices = self._prices.split + self._new_tests
        is_affordable = prices + max(self._prices.tree, self._prices.fork) <= self._spare(extra)
        return np.asarray(self._prices.split / prices * is_affordable)

    def slowness(self, tree: BinnedTree, weights: Array) -> Array:
        """For each node, the factor on a split's price for the time that rows spend in it."""
        if not self._prices.time:
            return np.ones(len(tree.feature))
        reaching = tree.totals_under(np.bincount(tree.leaf, weights, len(tree.feature)))
        return np.asarray(1 + self._prices.time * reaching / reaching[0])

    def freed_without_leaves(self, tree: BinnedTree, weights: Array) -> Array:
        """For each leaf of a tree, the price of the split above it, in the cheapest leaves."""
        prices = self._prices
        freed = np.full(len(tree.feature), prices.split + prices.tree * (tree.n_leaves == 2))
        if self._uses:
            freed[tree.splits] += [self._own_price(t) for t in _tests_of([tree], self._binning)]
        freed = freed * self.slowness(tree, weights) / prices.split
        return np.asarray(freed[tree.parents_and_siblings()[0]])

    def charges_for_moving(self, tree: BinnedTree, node: int) -> tuple[Array, float]:
        """The loss that each cut's price is worth if a split moves to it, and that of its own."""
        prices, own_price = self._new_tests.copy(), 0
        if self._uses:
            own = _tests_of([tree], self._binning)[int(tree.splits.searchsorted(node))]
            own_price = self._own_price(own)
            _set_price(prices, self._binning, own, own_price)
        return self._prices.unit_loss * prices, self._prices.unit_loss * own_price

    def _spare(self, extra: int = 0) -> int:
        if self._prices.most is None:
            return _UNLIMITED
        return self._prices.most - self.total + extra * self._prices.split

    @cached_property
    def _uses(self) -> Counter[Test]:
        """How many splits have each test. Where tests are free, they are not counted."""
        are_free = not (self._prices.cut or self._prices.set)
        return Counter(() if are_free else _tests_of(self._trees, self._binning))

    @cached_property
    def _n_set_splits(self) -> int:
        return sum(n for (column, _), n in self._uses.items() if self._binning.is_category[column])

    def _own_price(self, test: Test) -> int:
        """What a test adds to the split that uses it, which is nothing if another does too."""
        if self._uses[test] > 1:
            return 0
        if not self._binning.is_category[test[0]]:
            return self._prices.cut
        return self._prices.set + self._prices.first_set * (self._n_set_splits == 1)

    @cached_property
    def _new_tests(self) -> Array:
        """For each cut, what its test would add to a new split."""
        prices = for_each_cut(self._binning, self._prices.cut)
        first = self._prices.first_set * (self._n_set_splits == 0)
        prices[self._binning.is_category] = self._prices.set + first
        for test in self._uses:
            _set_price(prices, self._binning, test, 0)
        return prices


def for_each_cut(binning: Binning, value: float) -> Array:
    return np.full((len(binning.columns), 2, N_BINS), value, dtype=float)


def cut_of(binning: Binning, column: int, mask: int) -> tuple[int, int, int]:
    """A split's place in an array that has an entry for each cut."""
    lower = mask if mask & 2 else mask ^ ((1 << int(binning.n_bins[column])) - 1)
    return column, 1 - (lower & 1), lower.bit_length() - 1


def _set_price(prices: Array, binning: Binning, test: Test, price: float) -> None:
    column, side, last_bin = cut_of(binning, *test)
    if not binning.is_category[column]:
        prices[column, side if binning.has_missing[column] else slice(None), last_bin] = price
    elif binning.n_bins[column] <= 3:  # of more than two categories, a new set is seldom an old one
        prices[column] = price


def _tests_of(trees: list[BinnedTree], binning: Binning) -> list[Test]:
    """The test of each split, in the same form whichever side is on the left."""
    columns = np.concatenate([np.empty(0, int), *(tree.feature for tree in trees)])
    masks = np.concatenate([np.empty(0, np.int64), *(tree.mask for tree in trees)])
    columns, masks = columns[columns != LEAF], masks[columns != LEAF]
    all_bins = np.iinfo(np.int64).max >> (63 - binning.n_bins[columns])
    masks = np.where(masks & 2, masks, masks ^ all_bins) | ~binning.has_missing[columns]
    return list(zip(columns.tolist(), masks.tolist(), strict=True))


def _count_forks(tree: BinnedTree) -> int:
    """The splits whose children are both splits."""
    left = tree.splits + 1
    return int(np.sum((tree.feature[left] != LEAF) & (tree.feature[tree.end[left]] != LEAF)))
