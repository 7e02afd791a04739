"""The steps of the search for splits, each against a plain statement of the same thing."""

from itertools import product

import numpy as np
import pytest
from pytest import approx
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.isotonic import isotonic_regression
from sklearn.linear_model import Ridge, TweedieRegressor

from evoens.models.families import LogLink
from evoens.models.tree_sum import TreeSum
from evoens.rows.sampling import even_step
from evoens.trees.sums import binned_tree, monotone
from evoens.trees.sums import edits as sum_edits
from evoens.trees.sums import genome as sum_genome
from evoens.trees.sums import split_kernels as kernels
from evoens.trees.sums import variation as sum_variation
from evoens.trees.sums.prices import cut_of, for_each_cut
from evoens.trees.sums.sum_fit import SumFit
from evoens.trees.sums.teaching import Columns, make_rows

N = 300


def make(n_classes=0, seed=0, directions=None, family=None):
    """Columns of numbers, numbers with gaps, and categories with gaps; and a fit of 14 leaves."""
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 5, (N, 3)).astype(float)
    signal = X[:, 0] * (X[:, 1] > 2) + 2 * (X[:, 2] % 2) + rng.normal(size=N)
    X[:, 1:][rng.random((N, 2)) < 0.15] = np.nan
    logits = signal[:, None] * np.arange(n_classes) / 2 + rng.normal(size=(N, n_classes))
    target = np.exp(log_softmax(logits, axis=1)) if n_classes else signal
    target = np.exp(target / 2) if family else target
    rows = make_rows(
        X, target, rng.uniform(0.5, 2, N), Columns([2], None, directions), None, rng, family
    )
    return X, sum_variation.sample(rows, 14, rng), rng


def walk(tree, bins, row, node=0):
    while tree.feature[node] >= 0:
        goes_left = int(tree.mask[node]) >> int(bins[tree.feature[node], row]) & 1
        node = node + 1 if goes_left else tree.end[node + 1]
    return node


def explained(leaf, weight, target, ridge):
    return np.sum(np.bincount(leaf, target) ** 2 / (np.bincount(leaf, weight) + ridge))


def every_mask(rows, column):
    """Any set of categories; or the numbers on one side of a cut, with or without the gaps."""
    n = int(rows.binning.n_bins[column])
    if rows.binning.is_category[column]:
        return list(range(1 << n))
    lower = [(1 << cut) - 2 + missing for cut in range(1, n + 1) for missing in (0, 1)]
    return lower + [mask ^ ((1 << n) - 1) for mask in lower]


def largest_tree(fit):
    key = max(fit.trees, key=lambda key: fit.trees[key].n_leaves)
    return key, fit.trees[key]


def test_subtrees_end_after_their_last_leaf():
    assert kernels.subtree_ends(np.array([0, 1, -1, -1, 2, -1, -1])).tolist() == [
        7,
        4,
        3,
        4,
        7,
        6,
        7,
    ]


def test_rows_descend_as_each_would_walk():
    _, fit, _ = make()
    for tree in fit.trees.values():
        assert tree.leaf.tolist() == [walk(tree, fit.rows.bins, row) for row in range(N)]


def test_sums_and_orders():
    rng = np.random.default_rng(0)
    first, second = rng.integers(0, 4, (2, N), dtype=np.uint8)
    a, b = rng.normal(size=(2, N)).astype(np.float32)
    sums, expected, score = np.zeros((4, 4, 2)), np.zeros((4, 4, 2)), a.copy()
    kernels.add_by_pair(sums, first, second, a, b)
    np.add.at(expected, (first, second), np.column_stack([a, b]))
    assert sums == approx(expected)
    kernels.add_leaf_values(score, first, b[:4])
    assert score == approx(a + b[first])
    keys, order = rng.integers(0, 9, 20).astype(float), np.zeros(20, np.int64)
    kernels.order_bins(keys, order)
    assert order.tolist() == np.argsort(keys, kind="stable").tolist()


def test_overlaps_are_the_weighted_gram_matrix_of_the_leaves():
    rng = np.random.default_rng(0)
    leaves, hessian = rng.integers(0, 3, (4, N), dtype=np.uint8), rng.random(N, np.float32)
    design = np.hstack([np.eye(3)[leaf] for leaf in leaves])
    places = np.arange(12, dtype=np.uint32).reshape(4, 3)
    expected = design.T @ (hessian[:, None] * design)
    assert kernels.leaf_overlaps(leaves, places, hessian, 12) == approx(expected)


@pytest.mark.parametrize(("seed", "column"), list(product(range(2), range(3))))
def test_insertions_match_brute_force(seed, column):
    _, fit, _ = make(seed=seed)
    rows, (key, tree) = fit.rows, largest_tree(fit)
    weight, target = fit.least_squares(key)
    before = explained(tree.leaf, weight, target, rows.ridge)

    def gain(node, mask):
        under = (node <= tree.leaf) & (tree.leaf < tree.end[node])
        moved = under & (mask >> rows.bins[column].astype(int) & 1 == 1)
        return explained(np.where(moved, 255, tree.leaf), weight, target, rows.ridge) - before

    gains, features, masks = sum_edits.find_insertions(
        rows, tree, np.array([column]), weight, target
    )
    for node in range(len(gains)):
        best = max(gain(node, mask) for mask in every_mask(rows, column))
        assert gains[node] == approx(gain(node, masks[node]), abs=1e-6)
        # Sorting the categories finds the best set for a leaf, but not always above a subtree.
        if column < 2 or tree.feature[node] < 0:
            assert gains[node] == approx(best, abs=1e-6, rel=0.02 * (column == 2))
    penalties = np.full(3, np.median(gains))
    net, _, _ = sum_edits.find_insertions(rows, tree, np.array([column]), weight, target, penalties)
    assert net == approx((gains - penalties[0]).clip(min=0))
    node = int(gains.argmax())
    grown = binned_tree.with_new_leaves(rows.bins, tree, [node], features, masks)
    assert explained(grown.leaf, weight, target, rows.ridge) == approx(before + gains[node])


@pytest.mark.parametrize("column", range(3))
def test_the_best_split_matches_brute_force(column):
    _, fit, rng = make()
    rows, binning = fit.rows, fit.rows.binning
    for _ in range(10):
        some, saving = np.flatnonzero(rng.random(N) < 0.5), rng.normal(size=N).astype(np.float32)
        bins, saving = rows.bins[column, some].astype(int), saving[some]
        totals = {mask: saving @ (mask >> bins & 1) for mask in every_mask(rows, column)}
        charges = for_each_cut(binning, 1.0)
        if not binning.is_category[column]:
            charges *= 10 * rng.random(charges.shape)
            charges[:, :, 0] = charges[:, :, binning.n_bins[column] - 1] = 100  # these cut nothing
        totals = {mask: totals[mask] - charges[cut_of(binning, column, mask)] for mask in totals}
        total, _, mask = kernels.best_split(
            rows.bins,
            np.array([column]),
            binning.n_bins,
            binning.is_category,
            some.view("u8"),
            saving,
            charges,
        )
        assert total == approx(max(totals.values())) == totals[mask]


def test_removal_costs_match_removing_each_leaf():
    _, fit, _ = make()
    rows, (key, tree) = fit.rows, largest_tree(fit)
    problem = *fit.least_squares(key), rows.ridge
    costs = sum_edits.removal_costs(rows.bins, tree, *problem)
    for leaf in np.flatnonzero(tree.feature < 0):
        pruned = binned_tree.without_leaf(rows.bins, tree, leaf)
        assert costs[leaf] == approx(
            explained(tree.leaf, *problem) - explained(pruned.leaf, *problem)
        )


def design_of(fit, output):
    trees = [fit.trees[key] for key in fit.keys_of(output)]
    return np.hstack(
        [np.eye(len(t.end))[t.leaf][:, t.feature < 0] for t in trees] or [np.zeros((N, 0))]
    )


def test_a_refit_is_ridge_regression_on_the_leaves():
    _, fit, _ = make()
    fit.refit(0, list(fit.trees), steps=3)
    design, rows = design_of(fit, 0), fit.rows
    ridge = Ridge(rows.ridge).fit(design, rows.targets[0], rows.weights)
    assert fit.scores[0] == approx(ridge.predict(design), abs=1e-3)


@pytest.mark.parametrize("power", [0, 1, 1.5, 2])
def test_a_refit_under_a_log_link_is_scikit_learns_tweedie_regression(power):
    X, fit, _ = make(family=LogLink(power))
    for _ in range(30):
        fit.refit(0, list(fit.trees))
    design, rows = design_of(fit, 0), fit.rows
    glm = TweedieRegressor(power=power, alpha=rows.ridge / rows.weights.sum(), link="log", tol=1e-8)
    glm.set_params(max_iter=2000).fit(design, rows.targets[0].astype(float), rows.weights)
    expected = rows.scale * glm.predict(design)
    assert sum_genome.to_tree_sum(fit).predict(X) == approx(expected, rel=0.02)


def test_putting_a_chain_in_order_is_isotonic_regression():
    values, weights = np.random.default_rng(0).uniform(0.5, 2, (2, 12))
    pairs = np.column_stack([np.arange(11), np.arange(1, 12)])
    ordered = monotone.nearest_in_order(values, pairs, np.diag(np.sqrt(weights)))
    assert ordered == approx(isotonic_regression(values, sample_weight=weights))


@pytest.mark.parametrize("n_classes", [0, 2])
def test_mutants_stay_monotone_on_every_possible_row(n_classes):
    _, fit, rng = make(n_classes, directions={0: 1, 1: -1})
    grid = np.array(list(product(range(5), *[[*range(5), np.nan]] * 2)))
    for size in rng.integers(2, 30, 60):
        fit = sum_variation.mutate(fit, size, rng)
        scores = sum_genome.to_tree_sum(fit).decision_function(grid).reshape(5, 6, 6)
        assert (np.diff(scores, axis=0) >= 0).all()
        assert (np.diff(scores[:, :5], axis=1) <= 0).all()
        assert size < 10 or np.ptp(scores, axis=0).max() > 0


@pytest.mark.parametrize("n_classes", [2, 3])
def test_refits_reach_the_least_log_loss(n_classes):
    _, fit, rng = make(n_classes)
    fit.refit_all(rng, sweeps=30)
    rows, designs = fit.rows, [design_of(fit, output) for output in fit.outputs]
    truth = np.vstack([1 - rows.targets, rows.targets]) if n_classes == 2 else rows.targets
    bounds = np.cumsum([len(designs), *(design.shape[1] for design in designs)])

    def loss(parameters):
        bias, *values = np.split(parameters, bounds[:-1])
        scores = [b + design @ v for b, design, v in zip(bias, designs, values, strict=True)]
        logs = log_softmax([np.zeros(N)] * (n_classes == 2) + scores, axis=0)
        penalty = rows.ridge / 2 * np.sum(parameters[len(bias) :] ** 2)
        return (penalty - np.sum(rows.weights * truth * logs)) / rows.weights.sum()

    assert fit.loss() == approx(minimize(loss, np.zeros(bounds[-1])).fun, rel=1e-3)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_moving_splits_mends_a_spoilt_tree(n_classes):
    _, fit, _ = make(n_classes)
    (key, tree), good = largest_tree(fit), fit.loss()
    mask = np.where(np.arange(len(tree.mask)) == 0, 0, tree.mask)
    fit.replace(key, tree._replace(mask=mask).on(fit.rows.bins))
    assert fit.loss() > good * 1.001
    sum_edits.resplit(fit, key, [0], np.arange(3))
    assert fit.loss() <= good * 1.00001


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_mutants_mean_the_same_as_genomes_and_on_raw_rows(n_classes):
    X, fit, rng = make(n_classes)
    for size in rng.integers(1, 20, 40):
        parent, before = fit, fit.loss()
        fit = sum_variation.mutate(parent, size, rng)
        assert parent.loss() == before
        assert fit.n_leaves <= size
        assert sum_genome.decode(sum_genome.encode(fit, 20), fit.rows).loss() == fit.loss()
        model = sum_genome.to_tree_sum(fit)
        expected = np.transpose(fit.scores) * fit.rows.scale + fit.rows.centre
        assert model.decision_function(X) == approx(expected, abs=1e-4)
        assert not model.missing_left[list(model.categories)].any()


def test_bins_find_a_sharp_edge_and_group_many_categories():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.exponential(size=3000), rng.integers(0, 200, 3000)])
    y = 3.0 * (X[:, 0] > 3.21) + (X[:, 1] % 2)
    fit = SumFit.constant(make_rows(X, y, np.ones(3000), Columns([1]), None, rng))
    sum_edits.grow_greedily(fit, 4, rng)
    assert fit.rows.bins.max() < kernels.N_BINS
    model = sum_genome.to_tree_sum(fit)
    assert model.threshold[model.feature == 0] == approx(3.21, abs=0.02)
    assert np.mean(np.abs(model.predict(X) - y) < 0.2) > 0.95


def test_the_telling_column_of_a_wide_table_is_kept():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 3000))
    X[:5, :10], X[:, 10] = np.nan, np.nan
    binning = make_rows(X, X[:, 2500], np.ones(60), Columns(), None, rng).binning
    assert len(binning.columns) == 128
    assert 2500 in [bins.column for bins in binning.columns]


def test_an_even_step_gives_heavy_places_one_part():
    assert even_step(np.array([100.0, 1, 1, 1, 1]), 3) == 2


def test_a_tree_sum_rounds_to_float32_and_sends_strange_codes_right():
    model = TreeSum(
        "softmax",
        n_features=2,
        bias=[0, 0, 1],
        roots=[0, 3],
        outputs=[0, 1],
        feature=[0, -1, -1, 1, -1, -1],
        threshold=[0.1, 0, 0, 0, 0, 0],
        missing_left=[True] + [False] * 5,
        left=[1, -1, -1, 4, -1, -1],
        right=[2, -1, -1, 5, -1, -1],
        value=[0, 1, 2, 0, 3, 4],
        categories={3: (0, 2)},
    )
    X = [[0.1 + 1e-9, 2], [0.1001, 1], [np.nan, np.nan], [1e300, 7]]
    scores = np.array([[1, 3, 1], [2, 4, 1], [1, 4, 1], [2, 4, 1]])
    assert model.decision_function(X).tolist() == scores.tolist()
    assert model.predict(X) == approx(np.exp(log_softmax(scores, axis=1)))
    assert (model.n_trees, model.n_leaves) == (2, 4)
    with pytest.raises(ValueError, match=r"shape \(rows, 2\)"):
        model.predict([[1.0]])
