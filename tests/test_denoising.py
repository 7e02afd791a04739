"""The models that turn noisy labels into a target for compression."""

import numpy as np
import pytest
from pytest import approx
from sklearn.kernel_ridge import KernelRidge
from threadpoolctl import threadpool_limits

from evoens.shrinking.compression_labels import consult_labels
from evoens.trees import smoothing
from evoens.trees.boosting import boost
from evoens.trees.teaching import make_rows

N = 2000


def split(X, y, categorical=(), n=500):
    """Training rows, held rows and all rows, of which the second half is for testing."""
    rows = make_rows(X, y, np.ones(len(X)), categorical, None, np.random.default_rng(0))
    return *(rows.take(np.arange(n) + start, np.ones(n)) for start in (0, n)), rows


def error(prediction, rows):
    return np.mean((prediction - rows.targets[0])[N // 2 :] ** 2)


def boosted(training, held, rows):
    return boost(training, held, np.random.default_rng(0)).on(rows)


def slanted(n_idle=0):
    """Half of the target's variance is noise."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N, 4 + n_idle))
    return X, X[:, :4].sum(axis=1) + 2 * rng.normal(size=N)


def test_boosting_learns_signal_and_stops_on_noise():
    rng = np.random.default_rng(0)
    X, ones = rng.normal(size=(1000, 4)), np.ones(500)
    for y, low, high in (X[:, 0] * X[:, 1] + X[:, 2], 0, 0.3), (rng.normal(size=1000), 0.9, 1.1):
        rows = make_rows(X, y, np.ones(1000), [], None, rng)
        held = rows.take(np.arange(500, 1000), ones)
        fit = boost(rows.take(np.arange(500), ones), held, rng).on(held)
        assert low < np.mean((fit.scores[0] - held.targets[0]) ** 2) < high
    assert len(fit.trees) < 3


def test_boosting_spends_few_splits_on_an_idle_column_of_many_categories():
    X, y = slanted()
    idle = np.random.default_rng(1).integers(0, 50, N)
    fit = boosted(*split(np.column_stack([X, idle]), y, [4]))
    features = np.concatenate([tree.feature[tree.splits] for tree in fit.trees.values()])
    assert np.mean(features == 4) < 0.1


def test_boosting_finds_an_interaction_among_idle_columns():
    X = np.random.default_rng(0).uniform(-1, 1, (N, 40))
    fit = boosted(*split(X, np.sin(5 * X[:, 0]) * (X[:, 1] + 0.3)))
    assert error(fit.scores[0], fit.rows) < 0.3


def test_with_every_row_a_landmark_the_smoother_is_kernel_ridge_regression():
    X, y = slanted()
    weights = np.random.default_rng(1).uniform(0.5, 2, N)
    training, held = (
        smoothing._Sample(X[part], y[part], weights[part]) for part in (slice(100), slice(100, 200))
    )
    gamma = 0.5 / (smoothing._WIDTH**2 * X[:100].var(axis=0).sum())
    exact = [
        KernelRidge(ridge, kernel="rbf", gamma=gamma).fit(*training).predict(held.features)
        for ridge in smoothing._RIDGES
    ]
    best = min(exact, key=lambda prediction: held.weights @ (prediction - held.y) ** 2)
    assert smoothing._fit(np.eye(4), training, held).predict(held.features) == approx(
        best, abs=0.01
    )


@pytest.mark.parametrize("n_idle", [0, 20])
def test_the_smoother_follows_a_slant_better_than_trees(n_idle):
    *_, rows = parts = split(*slanted(n_idle))
    assert error(smoothing.smooth(*parts), rows) < 0.57 < error(boosted(*parts).scores[0], rows)


def test_the_smoother_ignores_units_and_columns_that_never_vary():
    X, y = slanted()
    plain = smoothing.smooth(*split(X, y))
    for changed in X * [2.0**-60, 2.0**80, 1, 4], np.column_stack([X, [[0.1, np.nan]] * N]):
        assert np.corrcoef(plain, smoothing.smooth(*split(changed, y)))[0, 1] > 0.995
    assert smoothing.smooth(*split(X, 0 * y)) == approx(0)
    assert np.ptp(smoothing.smooth(*split(0 * X, y))) == approx(0)


def test_the_smoother_fits_more_rows_than_it_learns_its_distance_from(monkeypatch):
    monkeypatch.setattr(smoothing, "_DISTANCE_ROWS", 60)
    *_, rows = parts = split(*slanted())
    all_rows = error(smoothing.smooth(*parts), rows)
    monkeypatch.setattr(smoothing, "_MAX_ROWS", 60)
    assert all_rows < error(smoothing.smooth(*parts), rows)


@pytest.mark.parametrize("idle", ["numbers", "categories"])
def test_idle_columns_do_not_make_the_labels_seem_less_noisy(idle):
    X, y = slanted(60 if idle == "numbers" else 0)
    rng, categorical = np.random.default_rng(1), range(4, 12) if idle == "categories" else ()
    X = np.column_stack([X, rng.integers(0, 40, (N, len(categorical)))])
    rows = make_rows(X, X[:, :4].sum(axis=1), np.ones(N), categorical, None, rng)
    advice = consult_labels(rows, 400, y[:400], None, rng)
    assert 0.45 < advice.noise < 0.65


def test_denoised_labels_do_not_depend_on_the_number_of_threads():
    X, _ = slanted()
    y = X.sum(axis=1)  # without noise the ridge is weak, and rounding shows
    rows, found = make_rows(X, y, np.ones(N), [], None, np.random.default_rng(0)), []
    for threads in 1, 2:
        with threadpool_limits(threads):
            found.append(consult_labels(rows, 600, y[:600], None, np.random.default_rng(0)))
    assert np.array_equal(found[0].denoised, found[1].denoised)
