"""Optimise and shrink ensembles by evolution."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from evoens.estimators import (
        EvolvedForestClassifier,
        ImpurityForestClassifier,
        PrunedEnsembleClassifier,
        PrunedEnsembleRegressor,
    )
    from evoens.measures import Loss, Objective, decompose, diversity
    from evoens.models import Ensemble
    from evoens.pool import Pool
    from evoens.problems import check_problem
    from evoens.pruners import prune, pruning_path
    from evoens.strategies import NSGA2, OnePlusOne, Result, search, to_deap, to_pymoo

__version__ = "0.1.0"

__all__ = [
    "NSGA2",
    "Ensemble",
    "EvolvedForestClassifier",
    "ImpurityForestClassifier",
    "Loss",
    "Objective",
    "OnePlusOne",
    "Pool",
    "PrunedEnsembleClassifier",
    "PrunedEnsembleRegressor",
    "Result",
    "check_problem",
    "decompose",
    "diversity",
    "prune",
    "pruning_path",
    "search",
    "to_deap",
    "to_pymoo",
]

_PARTS = ("models", "pool", "measures", "problems", "strategies", "pruners", "estimators")


def __getattr__(name: str) -> object:
    # scikit-learn and numba take seconds to import, and `evoens --help` needs neither.
    if name in __all__:
        for part in _PARTS:
            module = import_module(f"evoens.{part}")
            if name in module.__all__:
                return globals().setdefault(name, getattr(module, name))
    raise AttributeError(f"module 'evoens' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
