"""Plots of pools, searches, fronts, studies and trees. Each returns its optional `ax`."""

from evoens.plots.fronts import (
    plot_attainment,
    plot_hypervolume,
    plot_parallel_coordinates,
    plot_selection_and_test,
)
from evoens.plots.pools import plot_kappa_error, plot_map, plot_members, plot_paths, plot_roc
from evoens.plots.searches import plot_convergence, plot_front
from evoens.plots.sizes import plot_bias_variance, plot_sizes, plot_trade_off
from evoens.plots.trees import plot_trees

__all__ = [
    "plot_attainment",
    "plot_bias_variance",
    "plot_convergence",
    "plot_front",
    "plot_hypervolume",
    "plot_kappa_error",
    "plot_map",
    "plot_members",
    "plot_parallel_coordinates",
    "plot_paths",
    "plot_roc",
    "plot_selection_and_test",
    "plot_sizes",
    "plot_trade_off",
    "plot_trees",
]
