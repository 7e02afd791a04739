import itertools
import pickle

import numpy as np
import pytest
from pytest import approx
from scipy.optimize import minimize
from scipy.special import expit, softmax
from sklearn.linear_model import LinearRegression, LogisticRegression, QuantileRegressor
from sklearn.metrics import log_loss

from evoens import Pool, check_problem, search
from evoens.problems import StackSelection, stack_quadratic
from evoens.problems.stack_quadratic import Quadratic


def classifiers(n_rows=300, n_classes=3, n_members=4, seed=0, **keys):
    rng = np.random.default_rng(seed)
    y = rng.integers(n_classes, size=n_rows)
    shared = np.eye(n_classes)[y] + rng.normal(size=(n_rows, n_classes))
    noise = rng.normal(size=(n_members, n_rows, n_classes))
    return Pool(softmax(shared + noise * rng.uniform(0.3, 2, (n_members, 1, 1)), axis=2), y, **keys)


def regressors(n_rows=4000, **keys):
    y, shared, *own = np.random.default_rng(0).normal(size=(5, n_rows))
    predictions = np.array([y + shared, y + 2 * shared, 0.5 * y]) + 0.3 * np.array(own) + 7
    return Pool(predictions, y, task="regression", **keys)


def of_all(pool, **keys):
    return StackSelection(pool, **keys).decode(np.ones(len(pool), dtype=bool))


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_fit_is_the_minimum_of_the_documented_objective(n_classes):
    pool = classifiers(n_classes=n_classes)
    logs, n = np.log(pool.predictions + 0.002), len(pool)

    def log_cosh(x, width):
        return 3 * width * np.log(np.cosh(x / width)).sum()

    def objective(weights, offsets):
        offsets = np.append(0, offsets) if n_classes == 2 else offsets
        probabilities = softmax(np.tensordot(weights, logs, 1) + offsets, axis=1)
        ridge = 2.5 * ((weights - 1 / n) ** 2).sum() - 10 * weights.clip(max=0).sum()
        smooth = log_cosh(weights.sum() - 1, 0.2) + log_cosh(offsets, 0.1)
        return log_loss(pool.y, probabilities, normalize=False) + ridge + smooth

    n_offsets = 1 if n_classes == 2 else n_classes
    best = minimize(
        lambda x: objective(x[:n] - x[n : 2 * n], x[2 * n :]),
        np.full(2 * n + n_offsets, 0.1),
        bounds=[(0, 5)] * (2 * n) + [(-5, 5)] * n_offsets,
    )
    stack = of_all(pool)
    assert objective(stack.weights, stack.offsets[-n_offsets:]) == approx(best.fun, abs=1e-3)
    expected = softmax(np.tensordot(stack.weights, logs, 1) + stack.offsets, axis=1)
    assert stack.predict(pool.predictions) == approx(expected)


def test_on_many_rows_it_is_scikit_learns_unpenalised_fit():
    pool = regressors()
    stack, line = of_all(pool), LinearRegression().fit(pool.stored.T, pool.y)
    assert stack.weights == approx(line.coef_, abs=0.02)
    assert stack.weights[1] < -0.2
    assert stack.predict(pool.stored) == approx(line.predict(pool.stored.T), abs=0.05)

    pool = Pool(expit(pool.stored - 7), np.random.default_rng(1).random(4000) < expit(pool.y - 1))
    odds = np.log((pool.stored + 0.002) / (1.002 - pool.stored)).T
    expected = LogisticRegression().fit(odds, pool.y).predict_proba(odds)[:, 1]
    assert np.abs(of_all(pool).predict(pool.stored) - expected).mean() < 0.02


@pytest.mark.parametrize(("loss", "level"), [("quantile@0.9", 0.9), ("mae", 0.5)])
def test_a_pinball_loss_gets_a_quantile_regression(loss, level):
    rng = np.random.default_rng(0)
    signal = rng.normal(size=1500)
    y, members = signal + rng.exponential(size=1500), signal + rng.normal(0, 0.3, (2, 1500))
    expected = QuantileRegressor(quantile=level, alpha=0).fit(members.T, y).predict(members.T)
    pool = Pool(members, y, task="regression")
    found = of_all(pool, loss=loss).predict(members)
    assert of_all(pool, objectives=(loss, "size")).predict(members) == approx(found)
    assert np.abs(found - expected).mean() < 0.05
    assert np.mean(y < found) == approx(level, abs=0.01)


def test_rows_count_by_their_weights():
    pool = classifiers(6000)
    weight = 1 + 4 * (pool.y == 0)
    weighted = of_all(Pool(pool.predictions, pool.y, sample_weight=weight))
    repeated = of_all(pool.take_rows(np.arange(6000).repeat(weight)))
    assert weighted.weights == approx(repeated.weights, abs=0.02)
    assert np.diff(weighted.offsets) == approx(np.diff(repeated.offsets), abs=0.02)


@pytest.mark.parametrize("make", [classifiers, regressors])
def test_blocks_of_rows_change_nothing(monkeypatch, make):
    whole = of_all(make(2000))
    monkeypatch.setattr("evoens.measures.scorers._BLOCK", 1)
    assert of_all(make(2000)).weights == approx(whole.weights)


@pytest.mark.parametrize(
    "members",
    [
        lambda y, noise: [y, y, y + noise],
        lambda y, noise: [y + noise / 100, 1e12 * noise, 1e12 * noise],
        lambda y, noise: [0 * y, 3 * y + 5],
    ],
    ids=["perfect twins", "huge twins", "a constant"],
)
@pytest.mark.parametrize("loss", ["squared", "mae"])
def test_awkward_members_do_no_harm(members, loss):
    y, noise = np.random.default_rng(0).normal(size=(2, 500))
    pool = Pool(members(y, noise), y, task="regression")
    assert of_all(pool, loss=loss).predict(pool.stored) == approx(y, abs=0.05)


@pytest.mark.parametrize("seed", range(5))
def test_both_solvers_find_the_best_of_all_patterns_of_signs(monkeypatch, seed):
    rng = np.random.default_rng(seed)
    inputs = 5 * rng.normal(size=(4, 6))
    hessian, pull = inputs @ inputs.T, 30 * rng.normal(size=4)

    def value(w):
        penalty = 2.5 * ((w - 0.25) ** 2).sum() - 10 * w.clip(max=0).sum()
        return w @ hessian @ w / 2 - pull @ w + penalty

    def given(signs):
        free, w = np.flatnonzero(signs), np.zeros(4)
        own = (hessian + 5 * np.eye(4))[np.ix_(free, free)]
        w[free] = np.linalg.solve(own, (pull + 1.25 + 10 * (np.array(signs) < 0))[free])
        return w

    best = min(map(given, itertools.product([-1, 0, 1], repeat=4)), key=value)
    for guesses in 8, 0:
        monkeypatch.setattr(stack_quadratic, "_MOST_GUESSES", guesses)
        weights, loss = Quadratic(hessian, pull).minimise(np.arange(4))
        assert (weights, loss) == (approx(best), approx(value(best)))


def test_a_search_finds_the_best_subset_within_a_cost():
    pool = classifiers(n_members=6, costs=[5, 4, 3, 2, 1, 1])
    problem = StackSelection(pool, objectives=("log_loss", "cost"), max_cost=7)
    check_problem(problem)
    subsets = np.array(list(itertools.product([False, True], repeat=6))[1:])
    losses = [
        log_loss(pool.y, problem.decode(kept).predict(pool.predictions))
        for kept in subsets[subsets @ pool.costs <= 7]
    ]
    start = problem.forward_selection()
    assert (start @ pool.costs <= 7).all()
    assert problem.evaluate(start)[:, 0].min() == approx(min(losses), rel=0.01)
    found = search(problem, "nsga2", 300, initial=start, random_state=0)
    assert found.values[:, 0].min() == approx(min(losses))
    assert pickle.loads(pickle.dumps(problem)).evaluate(found.genomes) == approx(found.values)


def test_a_member_that_the_fit_leaves_at_zero_is_not_paid_for():
    pool = classifiers(n_members=1)
    rng = np.random.default_rng(0)
    blurred = softmax(np.log(pool.predictions) + rng.normal(0, 0.2, (8, 300, 3)), axis=2)
    problem = StackSelection(Pool([*pool.predictions, *blurred], pool.y))
    everyone = np.ones((1, 9), dtype=bool)
    needed = np.count_nonzero(problem.decode(everyone[0]).weights)
    assert problem.evaluate(everyone)[0, 1] == needed < 9
