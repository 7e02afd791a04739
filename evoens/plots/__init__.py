"""Plots of pools and searches. Each takes an optional `ax` and returns it."""

from evoens.plots.pools import plot_kappa_error, plot_map, plot_members, plot_paths, plot_roc
from evoens.plots.searches import plot_convergence, plot_front, plot_trade_off

__all__ = [
    "plot_convergence",
    "plot_front",
    "plot_kappa_error",
    "plot_map",
    "plot_members",
    "plot_paths",
    "plot_roc",
    "plot_trade_off",
]
