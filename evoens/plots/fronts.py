"""Plots that compare the fronts of several methods, over repeated runs."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from evoens._checks import check_name
from evoens._types import Array
from evoens.fronts import attainment_surface
from evoens.plots.drawing import (
    BAND,
    BESIDE,
    axes,
    axis_label,
    choose_scale,
    draw_progress,
    legend,
    plain,
)
from evoens.plots.runs import Fronts, Results, split_runs, table_of_history
from evoens.plots.tables import Methods, require_one, without_notes
from evoens.problems import Problem


def plot_attainment(
    fronts: pd.DataFrame | Results,
    objectives: Sequence[str] | None = None,
    *,
    rows: Literal["selection", "test"] | None = None,
    test: Problem | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each method's median attainment surface: what half of its runs match or beat.

    A band spans what a quarter and what three quarters of a search's runs reach. A study's
    baselines are dashed, and a method that gives one point is a marker at its median. Fronts of
    more than two objectives get markers at the surface's corners, and no line.

    Each repeat, fold and run of a study counts as a run, unless it found no feasible point. A
    method has one colour in every plot of its study, and your own are drawn thicker. A surface on
    test rows shows where points lie, not whether they could have been picked beforehand.

    Parameters
    ----------
    fronts : DataFrame, or dict of Result or of list of Result
        One data set and pool from `evoens.studies.load_fronts`, or each method's runs by its name.
    objectives : pair of str, optional
        The objectives to draw upwards and across; by default the first two.
    rows : {"selection", "test"}, optional
        Whose values to draw; by default the test rows', if there are any.
    test : Problem, optional
        For `Result` objects, the problem on test rows.
    ax : Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    found = _two_objectives(fronts, objectives, test)
    columns, directions = found.columns(rows)[:2], found.directions[:2]
    ax = axes(ax)
    values = found.table[columns].to_numpy(dtype=float)
    choose_scale(ax, values[:, 1])
    worst = np.where(np.equal(directions, "min"), np.nanmax(values, 0), np.nanmin(values, 0))
    for label in found.labels:
        if not (runs := found.runs(label, columns)):
            continue
        best_quarter, median, worst_quarter = (
            attainment_surface(runs, share, directions=directions) for share in (0.25, 0.5, 0.75)
        )
        if max(map(len, runs)) == 1:
            y, x = np.median(np.concatenate(runs), axis=0)
            ax.plot(x, y, label=label, zorder=3, **found.methods.points(label))
        elif found.n_objectives > 2:
            ax.plot(*median.T[::-1], label=label, markersize=4, **found.methods.points(label))
        else:
            ax.plot(*_staircase(median, worst), label=label, **found.methods.line(label))
            if len(runs) > 1 and found.methods.role(label) == "strategy":
                edges = _staircase(best_quarter, worst), _staircase(worst_quarter, worst)[:, ::-1]
                ax.fill(*np.hstack(edges), color=found.methods.colour(label), **BAND)
    ax.set(xlabel=plain(found.axis_label(1, columns)), ylabel=plain(found.axis_label(0, columns)))
    legend(ax)
    return ax


def plot_selection_and_test(
    fronts: pd.DataFrame | Results,
    objectives: Sequence[str] | None = None,
    *,
    test: Problem | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each method's first front twice: as it was selected, and as it scores on test rows.

    Hollow markers are the selection values and filled ones the test values. The gap between them
    is what the selection rows promised and new rows do not give.

    Parameters
    ----------
    fronts : DataFrame, or dict of Result or of list of Result
        One data set and pool from `evoens.studies.load_fronts`, or each method's runs by its name.
    objectives : pair of str, optional
        The objectives to draw upwards and across; by default the first two.
    test : Problem, optional
        For `Result` objects, the problem on test rows.
    ax : Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    found = _two_objectives(fronts, objectives, test)
    columns = [*found.columns("selection")[:2], *found.columns("test")[:2]]
    ax = axes(ax)
    choose_scale(ax, found.table[columns[1::2]])
    for label in found.labels:
        for run in found.runs(label, columns)[:1]:
            y, x, test_y, test_x = run[np.argsort(run[:, 1])].T
            style: dict[str, Any] = found.methods.points(label) | {
                "markersize": 4.5,
                "linewidth": 0.8,
            }
            joined: dict[str, Any] = {"linestyle": "-"} if found.n_objectives == 2 else {}
            ax.plot(x, y, markerfacecolor="white", **style | joined)
            ax.plot(test_x, test_y, label=label, **style)
    ax.plot([], [], "o", color="0.4", markerfacecolor="white", label="on selection rows")
    ax.plot([], [], "o", color="0.4", label="on test rows")
    ax.set(xlabel=axis_label(columns[1], found.table), ylabel=axis_label(columns[0], found.table))
    legend(ax)
    return ax


def plot_parallel_coordinates(
    fronts: pd.DataFrame | Results,
    objectives: Sequence[str] | None = None,
    *,
    rows: Literal["selection", "test"] | None = None,
    test: Problem | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each method's first front across an upright axis for each objective.

    Each line is one point of a front. Every axis has its best value at the bottom, so lines that
    cross show a trade-off.

    Parameters
    ----------
    fronts : DataFrame, Result, or dict of Result or of list of Result
        One data set and pool from `evoens.studies.load_fronts`, or each method's runs by its name.
    objectives : sequence of str, optional
        The objectives from left to right; by default all.
    rows : {"selection", "test"}, optional
        Whose values to draw; by default the test rows', if there are any.
    test : Problem, optional
        For `Result` objects, the problem on test rows.
    ax : Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    found = Fronts.of(fronts, objectives, test)
    columns = found.columns(rows)
    first_runs = {label: run for label in found.labels for run in found.runs(label, columns)[:1]}
    values = np.concatenate(list(first_runs.values()))
    extremes = np.array([values.min(axis=0), values.max(axis=0)])
    best, worst = np.where(np.equal(found.directions, "min"), extremes, extremes[::-1])
    extent = np.where(worst != best, worst - best, 1)
    positions = list(range(len(columns)))
    ax = axes(ax)
    for label, points in first_runs.items():
        lines = [np.column_stack([positions, heights]) for heights in (points - best) / extent]
        style = found.methods.line(label)
        opacity = float(np.clip(3 / np.sqrt(len(points)), 0.25, 1))
        ax.add_collection(LineCollection(lines, alpha=opacity, **style | {"linewidth": 0.9}))
        ax.plot([], [], label=label, **style)
    ax.vlines(positions, 0, 1, color="0.2", linewidth=0.8)
    for position in positions:
        ax.text(position, -0.02, _short(best[position]), ha="center", va="top", size="small")
        ax.text(position, 1.02, _short(worst[position]), ha="center", va="bottom", size="small")
    ax.set_xticks(positions, [plain(found.axis_label(i, columns)) for i in positions])
    ax.set_yticks([0, 1], ["best", "worst"])
    ax.set(xlim=(-0.2, positions[-1] + 0.2), ylim=(-0.08, 1.08))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    legend(ax, **BESIDE)
    return ax


def plot_hypervolume(
    history: pd.DataFrame | Results, indicator: str = "hypervolume", *, ax: Axes | None = None
) -> Axes:
    """Draw each search's hypervolume against evaluations: the median run, in a band of quartiles.

    Parameters
    ----------
    history : DataFrame, or dict of Result or of list of Result
        One data set and pool from `evoens.studies.load_history`, or each method's runs on one
        problem by its name.
    indicator : str, default="hypervolume"
        What to draw. A study's history also has "test_hypervolume" and "test_utility", and
        `Result` objects have "igd_plus" and "epsilon".
    ax : Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    table = history if isinstance(history, pd.DataFrame) else table_of_history(history)
    check_name("indicator", indicator, table.select_dtypes("float").columns)
    methods = Methods.of(table)
    steps = without_notes(table).dropna(subset=indicator).sort_values("evaluations", kind="stable")
    if steps.empty:
        raise ValueError("the history is empty: only the searches in a study of fronts have one")
    require_one(steps, "dataset", "pool", "basis")
    ax = axes(ax)
    for label in table["method"].unique():
        own = steps[steps["method"] == label]
        if runs := split_runs(own, ["evaluations", indicator], also=["size", "cell_size"]):
            draw_progress(ax, runs, indicator, band=True, label=label, **methods.line(label))
    legend(ax)
    return ax


def _two_objectives(source: Any, objectives: Sequence[str] | None, test: Problem | None) -> Fronts:
    if objectives is not None and len(objectives) != 2:
        raise ValueError(f"objectives must name two objectives, got {objectives!r}")
    return Fronts.of(source, objectives, test)


def _staircase(corners: Array, worst: Array) -> Array:
    """Rows x and y of the edge of what the corners dominate, out to the worst values drawn.

    The corners are best first by the first objective, which is drawn upwards.
    """
    y = np.append(corners[:, 0].repeat(2), worst[0])
    x = np.append(worst[1], corners[:, 1].repeat(2))
    return np.array([x, y])


def _short(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
