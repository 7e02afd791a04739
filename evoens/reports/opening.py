"""The picture that opens a report: the leading methods' test scores against their cost."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from evoens._types import Array
from evoens.plots.drawing import choose_scale, plain
from evoens.plots.runs import split_runs
from evoens.plots.tables import direction_in, without_notes
from evoens.plots.words import in_words
from evoens.reports.advice import SIZE_OBJECTIVES
from evoens.reports.figures import has_size, left_out
from evoens.reports.findings import Setting
from evoens.reports.pictures import LEGEND_LINE, Picture, render, to_svg

MAX_OF_ROLE = {"strategy": 4, "baseline": 1, "yardstick": 1}
_BUDGET_STEP = 2**0.5
_MOST_BUDGETS = 60
_MARKS_ON_A_LINE = 6
_WIDE, _NARROW = (6.8, 4.4), (3.8, 3.8)  # inches, without the legend
_LEGEND_CHARACTERS = 15  # to an inch
_LEGEND_HANDLE = 8  # in characters


class _Curves(NamedTuple):
    """Each method's rows of (size, test score), best method first, and what those mean."""

    of_method: dict[str, Array]
    size: str
    score: str
    higher_is_better: bool
    are_fronts: bool = False


def of_fronts(points: pd.DataFrame, setting: Setting, method: str, dataset: str) -> Picture | None:
    """None unless the fronts trade a score against a cost or a size."""
    size = next((name for name in setting.objectives if name in SIZE_OBJECTIVES), None)
    score = next((name for name in setting.objectives if name not in SIZE_OBJECTIVES), None)
    if size is None or score is None:
        return None
    is_max, columns = direction_in(points, score) == "max", [size, score]
    columns += [f"test_{name}" for name in columns]
    points = without_notes(points).dropna(subset=columns)
    found = {
        label: within_budgets(split_runs(points[points["method"] == label], columns), is_max)
        for label in _shown(points, setting, method)
    }
    caption = (
        f"What each budget buys on {dataset}: the model is chosen on the selection rows and scored "
        "on the test rows, and a line joins the means over the splits."
    )
    curves = _Curves(
        found, in_words(size, points), in_words(score, points), is_max, are_fronts=True
    )
    return _picture(curves, setting, caption + left_out(list(found), points["method"].nunique()))


def within_budgets(runs: list[Array], higher_is_better: bool) -> Array:
    """The mean test size and test score of each run's choice, at the budgets that all can meet.

    A run has a row for each point: its size and score on the selection rows, then on test rows.
    """
    least, most = max(run[:, 0].min() for run in runs), max(run[:, 0].max() for run in runs)
    start = least if least > 0 else max(most, 1e-9) / _BUDGET_STEP**_MOST_BUDGETS
    n_steps = int(np.log(max(most / start, 1)) / np.log(_BUDGET_STEP)) + 2
    budgets = np.append(least, np.geomspace(start, max(most, start), min(n_steps, _MOST_BUDGETS)))
    chosen = []
    for run in runs:
        losses = -run[:, 1] if higher_is_better else run[:, 1]
        is_affordable = run[:, 0] <= budgets[:, None]
        chosen.append(run[np.where(is_affordable, losses, np.inf).argmin(axis=1), 2:])
    return np.unique(np.mean(chosen, axis=0), axis=0)


def of_sizes(cells: pd.DataFrame, setting: Setting, method: str, dataset: str) -> Picture | None:
    """From one data set's results, at every size of the study."""
    size, score = setting.size_column, setting.metric
    if size == score:
        return None
    cells = without_notes(cells).dropna(subset=score)
    n_methods = cells["method"].nunique()
    cells = cells[has_size(cells, setting) | (cells["method"] == method)]
    values = cells[[size, score]].astype(float)
    means = values.groupby([cells["method"], cells["size"].astype(float).fillna(0)]).mean()
    found = {label: means.loc[label].to_numpy() for label in _shown(cells, setting, method)}
    caption = f"Each model's test score and size on {dataset}, as means over the splits."
    curves = _Curves(
        found, in_words(size, cells), in_words(score), setting.question.higher_is_better
    )
    return _picture(curves, setting, caption + left_out(list(found), n_methods))


def _shown(table: pd.DataFrame, setting: Setting, method: str) -> list[str]:
    """The leading methods and the advised one, best first, and last the whole pool."""
    small = table[table["method"] != setting.whole_pool]
    shown = {*setting.leading(small, MAX_OF_ROLE), method, setting.named_control}
    labels = [label for label in setting.in_ranked_order(small) if label in shown]
    return labels + list(table["method"].drop(small.index).unique())


def _picture(curves: _Curves, setting: Setting, caption: str) -> Picture | None:
    if not curves.of_method:
        return None
    picture = render(_figure(curves, setting, *_WIDE), "trade-off-1", caption)
    return picture._replace(narrow_svg=to_svg(_figure(curves, setting, *_NARROW)))


def _figure(curves: _Curves, setting: Setting, width: float, height: float) -> Figure:
    names = [f"{plain(label)} ({_kind(label, setting)})" for label in curves.of_method]
    longest = max(map(len, names)) + _LEGEND_HANDLE
    n_columns = max(1, int(width * _LEGEND_CHARACTERS / longest))
    figure = Figure((width, height + LEGEND_LINE * np.ceil(len(names) / n_columns)))
    ax = figure.add_subplot()
    choose_scale(ax, np.concatenate(list(curves.of_method.values()))[:, 0], logarithmic_from=10)
    lines = [
        _draw(ax, label, curve, setting, place / len(curves.of_method))
        for place, (label, curve) in enumerate(curves.of_method.items())
    ]
    if curves.are_fronts:
        _zoom_in(ax, curves)
    better = "higher" if curves.higher_is_better else "lower"
    ax.set(xlabel=plain(curves.size), axisbelow=True)
    ax.set_ylabel(f"{plain(curves.score)} on test rows ({better} is better)")
    ax.grid(color="0.93")
    figure.legend(
        lines, names, loc="outside lower center", ncols=n_columns, frameon=False, handlelength=3
    )
    return figure


def _draw(ax: Axes, label: str, curve: Array, setting: Setting, phase: float) -> Any:
    """`phase` staggers the marks, so that lines which coincide can still be told apart."""
    (x, y), methods = curve.T, setting.methods
    if label == setting.whole_pool:
        ax.axhline(y[0], color="0.35", linewidth=0.7)
        return ax.plot(x, y, "k*", markersize=11, zorder=4)[0]
    if np.isnan(x).all():
        return ax.axhline(y.mean(), **methods.line(label))
    if len(curve) == 1:
        style: dict[str, Any] = {"markersize": 7, "fillstyle": "none", "markeredgewidth": 1.6}
        return ax.plot(x, y, **methods.points(label) | style)[0]
    spacing = max(1, len(curve) // _MARKS_ON_A_LINE)
    style = {"markersize": 5, "markevery": (int(phase * spacing), spacing)}
    return ax.plot(x, y, **methods.points(label) | methods.line(label) | style)[0]


def _zoom_in(ax: Axes, curves: _Curves) -> None:
    """Cut off the poor scores of the tiniest models, but keep the better part of every line."""
    sign = -1 if curves.higher_is_better else 1
    losses = [sign * curve[:, 1] for curve in curves.of_method.values()]
    best, worst = min(map(np.min, losses)), max(np.quantile(own, 0.7) for own in losses)
    if worst > best:
        margin = 0.06 * (worst - best)
        ax.set_ylim(*sorted([sign * (best - margin), sign * (worst + margin)]))


def _kind(label: str, setting: Setting) -> str:
    if label == setting.whole_pool:
        return "whole ensemble"
    if setting.methods.is_own(label):
        return "yours"
    return setting.methods.role(label).replace("strategy", "search")
