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
from evoens.fronts import indicators
from evoens.measures import decompose_predictions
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


def test_a_trade_off_can_have_a_band_and_no_large_model(ax):
    table = pd.DataFrame({"leaves": [4, 400], "loss": [0.7, 0.9], "lower": 0.6, "upper": 1.0})
    front = SimpleNamespace(table=table, against="leaves", whole=None, loss="roc_auc")
    plots.plot_trade_off(front, ax=ax)
    assert (len(ax.lines), len(ax.collections)) == (1, 1)
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_xscale()) == ("leaves", "ROC AUC", "log")


def test_sizes_are_medians_with_a_line_for_a_method_of_several(ax):
    results = pd.DataFrame(
        {"method": method, "size": size, "nodes": nodes, "repeat": repeat, "brier": score + repeat}
        for method, size, nodes, score in [("a", 2, 20, 5), ("a", 4, 40, 3), ("b", None, None, 9)]
        for repeat in range(3)
    ).assign(dataset="d", pool="p", fold=0)
    curve, level = plots.plot_sizes(results, against="nodes", ax=ax).lines
    assert curve.get_xydata().tolist() == [[20, 6], [40, 4]]
    assert list(level.get_ydata()) == [10, 10]
    with pytest.raises(ValueError, match="one dataset"):
        plots.plot_sizes(results.assign(dataset=results["repeat"]), against="nodes")


def test_bias_and_variance_are_drawn_against_size(ax):
    table = decompose_predictions(np.random.default_rng(0).random((3, 4, 5)), np.ones(5))
    lines = plots.plot_bias_variance(table, ax=ax).lines
    assert np.array_equal([line.get_ydata() for line in lines], table.iloc[:, 1:].T)


def fronts_table(objectives=("error", "cost")):
    """Three runs of a search, each 0.1 worse than the last, a baseline and a yardstick."""
    rows = [("search", r, e + r / 10, c) for r in range(3) for e, c in [(0.1, 8), (0.5, 2)]]
    rows += [("path", 0, 0.3, 6), ("path", 0, 0.8, 1), ("full", 0, 0.05, 10)]
    table = pd.DataFrame(rows, columns=["method", "run", "error", "cost"])
    table = table.assign(recall=1 - table["error"] / 2)
    for name in objectives:
        table[f"test_{name}"] = table[name] + (name == "error")
    roles = {"search": "strategy", "path": "baseline", "full": "yardstick"}
    table.attrs["objectives"] = list(objectives)
    table.attrs["methods"] = {label: {"role": role} for label, role in roles.items()}
    return table


def test_attainment_is_the_median_staircase_on_test_rows(ax):
    searched, baseline, whole = plots.plot_attainment(fronts_table(), ax=ax).lines
    assert np.allclose(searched.get_xydata(), [[10, 1.2], [8, 1.2], [8, 1.6], [2, 1.6], [2, 1.8]])
    assert (baseline.get_linestyle(), whole.get_xydata().tolist()) == ("--", [[10, 1.05]])
    (band,) = ax.patches
    assert {1.1, 1.3} <= set(band.get_xy()[:, 1].round(9))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("mean cost of a row", "error on test rows")


def test_a_method_keeps_its_colour_in_every_plot_and_selection():
    table = fronts_table()
    colours = []
    for plot in (
        plots.plot_attainment,
        plots.plot_selection_and_test,
        plots.plot_parallel_coordinates,
    ):
        for rows in (table, table[table["method"] == "path"]):
            lines = plot(rows, ax=Figure().add_subplot()).lines
            colours += [line.get_color() for line in lines if line.get_label() == "path"]
    assert colours == [colours[0]] * 6


@pytest.mark.parametrize("plot", [plots.plot_attainment, plots.plot_selection_and_test])
def test_no_line_joins_a_front_of_three_objectives(plot, ax):
    plot(fronts_table(["error", "cost", "recall"]), ["cost", "recall"], ax=ax)
    assert {line.get_linestyle() for line in ax.lines} == {"None"}


def test_parallel_axes_have_the_best_at_the_bottom(ax):
    table = fronts_table(["error", "cost", "recall"])
    plots.plot_parallel_coordinates(table[table["method"] == "search"], ax=ax)
    heights = [line[:, 1] for line in ax.collections[0].get_segments()]
    assert np.allclose(heights, [[0, 1, 0], [1, 0, 1]])


def test_plain_results_are_drawn_as_a_studys_tables_are(pool):
    seen, unseen = (TreeSelection(pool.take_rows(rows), 3) for rows in np.split(np.arange(80), 2))
    runs = {"a": [search(seen, NSGA2(6), 60, random_state=seed) for seed in range(3)]}
    ax = plots.plot_selection_and_test(runs, test=unseen, ax=Figure().add_subplot())
    on_test_rows = unseen.evaluate(runs["a"][0].genomes)
    assert np.allclose(np.sort(ax.lines[1].get_ydata()), np.sort(on_test_rows[:, 0]))
    ax = plots.plot_hypervolume(runs, ax=Figure().add_subplot())
    spent, volumes = ax.lines[0].get_data()
    final = indicators([run.archive for run in runs["a"]])["hypervolume"]
    assert (spent[-1], volumes[-1]) == (60, pytest.approx(final.median()))
    assert len(ax.collections) == 1
    with pytest.raises(ValueError, match="no test values"):
        plots.plot_attainment(runs, rows="test")
