import io
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics import cohen_kappa_score, log_loss, roc_auc_score

from evoens import NSGA2, OnePlusOne, Pool, decompose, plots, prune, pruning_path, search
from evoens.problems import ROCOptimisation, TreeSelection


@pytest.fixture(scope="module")
def pool():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=80)
    p = 1 / (1 + np.exp(-rng.normal(y - 0.5, 1, (8, 80))))
    return Pool(np.stack([1 - p, p], axis=2), y)


@pytest.fixture
def ax():
    axes = Figure().add_subplot()
    yield axes
    axes.figure.savefig(io.BytesIO(), format="svg")  # some faults show only when drawn


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_a_path_shows_the_error_at_each_size(pool, ax):
    assert plots.plot_paths(pool, "margin_distance", ax=ax) is ax
    expected = [log_loss(pool.y, pool.predict(w)) for w in pruning_path(pool, "margin_distance")]
    assert np.allclose(ax.lines[0].get_xydata(), np.column_stack([range(1, 9), expected]))
    assert legend_of(ax) == ["margin_distance", "error", "ambiguity"]


def test_labels_are_never_hidden_or_typeset(pool, ax):
    plots.plot_paths(pool, dict.fromkeys(["_a", r"$\no$"], np.tri(8)), "error", ax=ax)
    assert legend_of(ax) == ["_a", r"\$\no\$"]


def test_members_own_ambiguities_sum_to_the_ensembles(pool, ax):
    x, y = plots.plot_members(pool, ax=ax).lines[0].get_data()
    assert x.sum() == pytest.approx(decompose(pool).ambiguity)
    assert np.allclose(y, [log_loss(pool.y, p) for p in pool.predictions])


def test_the_kappa_error_diagram_has_a_point_for_each_pair(pool, ax):
    every, kept = plots.plot_kappa_error(pool, prune(pool, "first", 3), ax=ax).lines
    expected = [
        (cohen_kappa_score(a, b), np.mean([a != pool.y, b != pool.y]))
        for a, b in combinations(pool.predictions.argmax(axis=2), 2)
    ]
    assert np.allclose(every.get_xydata(), expected)
    assert np.allclose(kept.get_xydata(), np.array(expected)[[0, 1, 7]])


def test_the_map_of_points_in_a_plane_keeps_their_distances(ax):
    points = np.random.default_rng(0).random((6, 2))
    distances = squareform(pdist(points))
    plots.plot_map(distances[:5, :5], [0, 0, 1, 1, 2], to_truth=distances[5, :5], ax=ax)
    drawn = np.vstack([group.get_offsets() for group in ax.collections])
    assert np.allclose(pdist(drawn), pdist(points))


@pytest.mark.parametrize("members", [range(8), [0], [0, 0]])
def test_the_map_of_a_pool_marks_the_members_that_qp_keeps(pool, ax, members):
    pool = pool.subset(members)
    _, kept, truth = plots.plot_map(pool, ax=ax).collections
    assert len(kept.get_offsets()) == np.count_nonzero(prune(pool, "qp"))
    assert len(truth.get_offsets()) == 1


def test_roc_shows_the_curve_and_a_searched_front(pool, ax):
    problem = ROCOptimisation(pool)
    result = search(problem, NSGA2(population=10), evaluations=50, random_state=0)
    curve, front, _ = plots.plot_roc(pool, front=result.values, ax=ax).lines
    area = np.trapezoid(curve.get_ydata(), curve.get_xdata())
    assert area == pytest.approx(roc_auc_score(pool.y, pool.predict()[:, 1]))
    weights, threshold = problem.decode(result.genomes[-1])
    called = pool.predict(weights)[:, 1] > threshold
    assert np.allclose(front.get_xydata()[-1], [called[pool.y == c].mean() for c in (0, 1)])
    with pytest.raises(ValueError, match="two classes"):
        plots.plot_roc(Pool(np.ones((2, 3)), [1, 2, 3], task="regression"))


def test_a_front_is_drawn_with_its_objectives_names(pool, ax):
    result = search(TreeSelection(pool, 3), NSGA2(population=10), evaluations=100, random_state=0)
    (line,) = plots.plot_front(result, ax=ax).lines
    assert sorted(line.get_xydata()[:, ::-1].tolist()) == sorted(result.values.tolist())
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("ambiguity", "error")


def test_convergence_ends_at_the_result(pool, ax):
    problem = TreeSelection(pool, 3, objectives="ambiguity")
    result = search(problem, OnePlusOne(), evaluations=100, random_state=0)
    spent, best = plots.plot_convergence(result, ax=ax).lines[0].get_data()
    assert (spent[-1], best[-1]) == (result.evaluations, result.values[0, 0])
    assert (np.diff(best) >= 0).all()
    with pytest.raises(ValueError, match="two objectives"):
        plots.plot_front(result)


def test_without_axes_a_plot_opens_its_own_figure():
    table = pd.DataFrame({"members": [2, 1], "cost": [30, 10], "loss": [0.2, 0.3]})
    ax = plots.plot_trade_off(SimpleNamespace(table=table, against="cost", whole=0.1, loss="brier"))
    assert ax is pyplot.gca()
    pyplot.close(ax.figure)
    assert ax.lines[0].get_xydata().tolist() == [[10, 0.3], [30, 0.2]]
    assert list(ax.lines[1].get_ydata()) == [0.1, 0.1]
