"""The names of `evoens.reports` that `evoens.studies` offers too; imported on first use."""

from evoens.reports import (
    hypervolumes,
    paired_scores,
    pairwise_tests,
    plot_critical_difference,
    rank_methods,
    summarise,
    write_report,
)

__all__ = [
    "hypervolumes",
    "paired_scores",
    "pairwise_tests",
    "plot_critical_difference",
    "rank_methods",
    "summarise",
    "write_report",
]
