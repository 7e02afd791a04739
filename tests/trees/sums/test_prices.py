"""The search's bill for some trees, against the table that they are packed into."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from evoens.models.embedded.packing import Packing
from evoens.models.embedded.rounding import round_leaves, round_thresholds
from evoens.models.embedded.scales import Scale
from evoens.models.table_model import TableModel
from evoens.trees.sums import binned_tree, edits, genome, variation
from evoens.trees.sums.prices import Bill, Prices, cut_of
from evoens.trees.sums.sum_fit import SumFit
from evoens.trees.sums.teaching import Columns, make_rows

PRICES = Prices(split=2, fork=1, cut=2, set=2, fixed=1, unit_loss=0.1)


def grown(seed, n_leaves, prices=PRICES):
    """On numbers with gaps, and categories with gaps."""
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 6, (400, 3)).astype(float)
    y = np.sin(X[:, 0] * X[:, 1]) + X[:, 2] % 2 * X[:, 0] / 3
    X[rng.random(X.shape) < 0.1] = np.nan
    rows = make_rows(X, y, np.ones(400), Columns([2]), None, rng)
    fit = SumFit.constant(replace(rows, prices=prices))
    edits.grow_greedily(fit, n_leaves, rng)
    return fit, rng


def table_bytes(fit):
    scales = {0: Scale(), 1: Scale()}
    packing = Packing(
        round_leaves(round_thresholds(TableModel(genome.to_tree_sum(fit)), scales), 2)
    )
    return len(packing.table) - (packing.cut_bytes - 2) * len(packing.cuts)


@pytest.mark.parametrize("seed", range(4))
def test_the_bill_is_the_length_of_the_table(seed):
    fit, rng = grown(seed, 30)
    for _ in range(5):
        assert fit.bill().total == approx(table_bytes(fit), abs=2)  # a gap test has two forms
        fit = variation.mutate(fit, 30, rng)


def test_by_default_the_bill_counts_leaves():
    fit, _ = grown(0, 30, Prices())
    assert fit.bill().total == fit.n_leaves == 30


@pytest.mark.parametrize("most", [5, 9, 40, 41, 90])
def test_growth_and_mutation_keep_within_the_limit_and_fill_it(most):
    fit, rng = grown(1, 1000, PRICES._replace(most=most, first_set=7))
    assert fit.bill().total > most - 5
    for _ in range(12):
        assert fit.bill().total <= most
        fit = variation.mutate(fit, 100, rng)


def test_a_split_is_priced_at_what_its_removal_saves():
    fit, _ = grown(2, 40, PRICES._replace(fork=0, first_set=7))
    rows, bill, saved = fit.rows, fit.bill(), set()
    for key, tree in fit.trees.items():
        freed = bill.freed_without_leaves(tree, rows.weights) * PRICES.split
        for leaf in np.flatnonzero(tree.feature < 0):
            rest = fit.trees | {key: binned_tree.without_leaf(rows.bins, tree, leaf)}
            assert freed[leaf] == bill.total - Bill(rest.values(), rows.binning, rows.prices).total
            saved.add(freed[leaf])
    assert {2, 4} <= saved


def test_only_a_cut_in_use_is_worth_its_whole_gain():
    fit, _ = grown(3, 8)
    splits = [(t.feature[node], int(t.mask[node])) for t in fit.trees.values() for node in t.splits]
    used = {cut_of(fit.rows.binning, column, mask) for column, mask in splits if column != 2}
    worth = fit.bill().worth(0)
    assert set(map(tuple, np.argwhere(worth == 1))) == used
    assert set(worth.flat) == {0.5, 1}
