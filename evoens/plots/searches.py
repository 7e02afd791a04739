"""Plots of what a search found."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from evoens._checks import check_name
from evoens.plots.drawing import axes, draw_convergence, draw_front, legend, plain

if TYPE_CHECKING:
    from evoens.strategies import Result


def plot_front(
    result: "Result",
    objectives: Sequence[str] | None = None,
    *,
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """One objective against another, by default the first against the second."""
    names = [objective.name for objective in result.objectives]
    columns = [0, 1] if objectives is None else [_column(result, name) for name in objectives]
    if len(columns) != 2 or len(names) < 2:
        raise ValueError(f"a front needs two objectives; the result has {', '.join(names)}")
    ax = axes(ax)
    line = "-" if len(names) == 2 else ""  # seen in two of more objectives, a front is a cloud
    values = result.values[:, columns]
    draw_front(ax, values, [names[i] for i in columns], label=label, marker="o", linestyle=line)
    legend(ax)
    return ax


def plot_convergence(
    result: "Result",
    objective: str | None = None,
    *,
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The best value of an objective, by default the first, against evaluations spent."""
    column = 0 if objective is None else _column(result, objective)
    chosen = result.objectives[column]
    best = min if chosen.direction == "min" else max
    steps = [(spent, best(values[:, column])) for spent, values in result.history if len(values)]
    if not steps:
        raise ValueError("the search found no feasible genome, so there is nothing to plot")
    ax = axes(ax)
    run = np.array([*steps, (result.evaluations, steps[-1][1])])
    draw_convergence(ax, [run], chosen.name, label=label)
    legend(ax)
    return ax


def plot_trade_off(trade_off: Any, *, ax: Axes | None = None) -> Axes:
    """A fitted estimator's trade-off: loss against members or cost, and the whole ensemble's."""
    ax = axes(ax)
    points = trade_off.table.sort_values(trade_off.against)
    ax.plot(points[trade_off.against], points["loss"], marker="o", label="pruned")
    ax.axhline(trade_off.whole, color="0.4", linestyle="--", label="whole ensemble")
    ax.set(xlabel=trade_off.against, ylabel=plain(f"{trade_off.loss} loss"))
    if trade_off.against == "members":
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    legend(ax)
    return ax


def _column(result: "Result", name: str) -> int:
    names = [objective.name for objective in result.objectives]
    check_name("objective", name, names)
    return names.index(name)
