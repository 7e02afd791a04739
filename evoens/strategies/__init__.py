"""How a problem is searched: `search`, the two strategies, and the adapters to DEAP and pymoo."""

from evoens.strategies.deap_adapter import to_deap
from evoens.strategies.driver import Budget, Strategy, search
from evoens.strategies.nsga2 import NSGA2
from evoens.strategies.one_plus_one import OnePlusOne
from evoens.strategies.pymoo_adapter import to_pymoo
from evoens.strategies.result import Result

__all__ = ["NSGA2", "Budget", "OnePlusOne", "Result", "Strategy", "search", "to_deap", "to_pymoo"]
