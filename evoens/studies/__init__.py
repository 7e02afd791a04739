"""Studies: many methods on many splits, stored as they finish, then compared."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from evoens.studies.description import Study
    from evoens.studies.figures import plot_critical_difference
    from evoens.studies.findings import summarise
    from evoens.studies.report import write_report
    from evoens.studies.runner import compare, run_study
    from evoens.studies.statistics import hypervolumes, paired_scores, pairwise_tests, rank_methods
    from evoens.studies.store import load_results
    from evoens.studies.trials import Outcome

__all__ = [
    "Outcome",
    "Study",
    "compare",
    "hypervolumes",
    "load_results",
    "paired_scores",
    "pairwise_tests",
    "plot_critical_difference",
    "rank_methods",
    "run_study",
    "summarise",
    "write_report",
]

_HOMES = {
    "description": ("Study",),
    "figures": ("plot_critical_difference",),
    "findings": ("summarise",),
    "report": ("write_report",),
    "runner": ("compare", "run_study"),
    "statistics": ("hypervolumes", "paired_scores", "pairwise_tests", "rank_methods"),
    "store": ("load_results",),
    "trials": ("Outcome",),
}


def __getattr__(name: str) -> object:
    # A worker needs no matplotlib, and reading results needs no numba.
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
