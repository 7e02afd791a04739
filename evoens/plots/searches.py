"""Plots of what a search found."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from evoens._checks import check_name
from evoens.plots.drawing import axes, draw_front, draw_progress, legend
from evoens.strategies import Result


def plot_front(
    result: Result,
    objectives: Sequence[str] | None = None,
    *,
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a front: one objective upwards, against another.

    A line joins the points only if the front has just these two objectives.

    Parameters
    ----------
    result : Result
        What a search found.
    objectives : pair of str, optional
        The objectives to draw upwards and across; by default the first two.
    label : str, optional
        Its name in the legend, for drawing several on one `ax`.
    ax : Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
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
    result: Result,
    objective: str | None = None,
    *,
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the best value of an objective against the evaluations spent.

    Parameters
    ----------
    result : Result
        What a search found.
    objective : str, optional
        Its name; by default the first.
    label : str, optional
        Its name in the legend, for drawing several on one `ax`.
    ax : Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    column = 0 if objective is None else _column(result, objective)
    chosen = result.objectives[column]
    best = min if chosen.direction == "min" else max
    steps = [(spent, best(values[:, column])) for spent, values in result.history if len(values)]
    if not steps:
        raise ValueError("the search found no feasible genome, so there is nothing to plot")
    ax = axes(ax)
    run = np.array([*steps, (result.evaluations, steps[-1][1])])
    draw_progress(ax, [run], chosen.name, label=label)
    legend(ax)
    return ax


def _column(result: Result, name: str) -> int:
    names = [objective.name for objective in result.objectives]
    check_name("objective", name, names)
    return names.index(name)
