"""Plots of a score against a model's size."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from evoens._checks import check_name
from evoens.plots.drawing import BAND, axes, axis_label, choose_scale, legend
from evoens.plots.tables import Methods, choose_metric, require_one, without_notes

TERMS: dict[str, dict[str, Any]] = {
    "expected_loss": {"label": "expected loss", "color": "black", "linewidth": 2},
    "bias": {"label": "bias, with noise", "color": "C0", "linestyle": "--"},
    "variance": {"label": "variance", "color": "C1", "linestyle": "-."},
    "diversity": {"label": "diversity", "color": "C2"},
}


def plot_sizes(
    results: pd.DataFrame,
    metric: str | None = None,
    *,
    against: str = "members",
    ax: Axes | None = None,
) -> Axes:
    """Draw each method's test score against the size of its model: medians, with quartiles.

    A method that ran at several sizes is a line in a band, and any other a marker on a bar.

    Parameters
    ----------
    results : DataFrame
        A study's results on one data set and pool.
    metric : str, optional
        The column to draw upwards; by default the study's metric.
    against : str, default="members"
        The column to draw across, such as "nodes", "size" or "seconds". A method that has no such
        value is a level line.
    ax : Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    metric, _ = choose_metric(results, metric)
    check_name("column", against, results.select_dtypes("number").columns)
    require_one(results, "dataset", "pool")
    methods, cells = Methods.of(results), without_notes(results).dropna(subset=metric)
    if cells.empty:
        raise ValueError(f"no cell has a value of {metric}")
    values = pd.DataFrame({"x": cells[against], "y": cells[metric]}).astype(float)
    groups = values.groupby([cells["method"], cells["size"].astype(float).fillna(0)])
    lower, median, upper = (groups.quantile(share) for share in (0.25, 0.5, 0.75))
    ax = axes(ax)
    choose_scale(ax, median["x"])
    for label in cells["method"].unique():
        x, y = median.loc[label].to_numpy().T
        ends, colour = (lower.loc[label, "y"], upper.loc[label, "y"]), methods.colour(label)
        if pd.isna(x).all():
            for index, level in enumerate(y):
                ax.axhline(level, label=None if index else label, **methods.line(label))
        elif len(x) == 1:
            ax.plot([x[0]] * 2, [end.iloc[0] for end in ends], color=colour, lw=0.8, alpha=0.6)
            ax.plot(x, y, label=label, zorder=3, **methods.points(label))
        else:
            style = methods.points(label) | methods.line(label)
            ax.plot(x, y, label=label, markersize=4, **style)
            ax.fill_between(x, *ends, color=colour, **BAND)
    ax.set(xlabel=axis_label(against, cells), ylabel=axis_label(metric))
    legend(ax)
    return ax


def plot_trade_off(trade_off: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a front of fitted models: their score against their size, and the large model's score.

    Parameters
    ----------
    trade_off : TradeOff
        From a pruned estimator's ``trade_off``, a compressed estimator's ``front_`` or a blend's
        ``front``.
    ax : Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    if not hasattr(trade_off, "against"):
        raise TypeError(f"trade_off must be a TradeOff, got {type(trade_off).__name__}")
    points = trade_off.table.sort_values(trade_off.against)
    sizes = points[trade_off.against]
    ax = axes(ax)
    (line,) = ax.plot(
        sizes,
        points["loss"],
        marker="o",
        markersize=4,
        label=getattr(trade_off, "models_label", "small models"),
    )
    if {"lower", "upper"} <= set(points.columns):
        ax.fill_between(sizes, points["lower"], points["upper"], color=line.get_color(), **BAND)
    if trade_off.whole is not None:
        label = getattr(trade_off, "whole_label", "large model")
        ax.axhline(trade_off.whole, color="0.4", linestyle="--", label=label)
    choose_scale(ax, sizes)
    ax.set(xlabel=axis_label(trade_off.against), ylabel=axis_label(trade_off.loss))
    legend(ax)
    return ax


def plot_bias_variance(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw an ensemble's expected loss, bias, variance and diversity against its size.

    Parameters
    ----------
    table : DataFrame
        From `evoens.measures.bias_variance_diversity` or `evoens.measures.decompose_predictions`.
    ax : Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    if not isinstance(table, pd.DataFrame) or not {"size", *TERMS} <= set(table.columns):
        raise ValueError(f"table must have the columns size, {', '.join(TERMS)}")
    ax = axes(ax)
    for column, style in TERMS.items():
        ax.plot(table["size"], table[column], marker=".", **style)
    choose_scale(ax, table["size"])
    ax.set(xlabel="members", ylabel=axis_label(table.attrs.get("loss", "loss")))
    legend(ax)
    return ax
