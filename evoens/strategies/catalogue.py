"""The strategies by name."""

from collections.abc import Callable
from dataclasses import Field, dataclass, fields, is_dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np
from pymoo.core.algorithm import Algorithm

from evoens._checks import look_up
from evoens.problems.base import Problem
from evoens.strategies.bridges.cma_es import CMAES
from evoens.strategies.bridges.map_elites import MAPElites
from evoens.strategies.bridges.mu_plus_lambda import MuPlusLambda
from evoens.strategies.bridges.pymoo_named import (
    MOEAD,
    NSGA3,
    SMSEMOA,
    SPEA2,
    DifferentialEvolution,
)
from evoens.strategies.bridges.pymoo_strategy import PymooStrategy
from evoens.strategies.budget import Budget
from evoens.strategies.gsemo import GSEMO
from evoens.strategies.nsga2 import NSGA2
from evoens.strategies.one_plus_one import OnePlusOne
from evoens.strategies.random_search import RandomSearch


class Strategy(Protocol):  # numpydoc ignore=PR01
    """A way to search: any object with a method `run`."""

    def run(self, problem: Problem, budget: Budget, rng: np.random.Generator) -> None:
        """Search the problem until `budget.remaining` is 0.

        Parameters
        ----------
        problem : Problem
            Supplies the operators.
        budget : Budget
            Evaluates genomes, and takes the report of each step.
        rng : numpy.random.Generator
            The source of all randomness.
        """


StrategyLike: TypeAlias = Strategy | Algorithm | str


@dataclass(frozen=True)
class NamedStrategy:
    """An entry of `STRATEGIES`. Called with options, it makes the strategy.

    `trade_off` is False for a strategy that reads the objectives in order. `needs` says what it
    asks of the problem or the installation, if anything.
    """

    make: Callable[..., Strategy]
    summary: str
    trade_off: bool = True
    needs: str = ""

    @property
    def options(self) -> dict[str, Any]:
        """Each option's default."""
        if not is_dataclass(self.make):
            return {}
        return {option.name: option.default for option in fields(self.make)}

    def __call__(self, **options: object) -> Strategy:
        if unknown := sorted(options.keys() - self.options.keys()):
            known = f"choose from {', '.join(self.options)}" if self.options else "it has none"
            raise TypeError(f"unknown option {unknown[0]!r} for this strategy; {known}")
        return self.make(**options)


_REALS = "real genes within bounds (a Box)"

STRATEGIES = {
    "one_plus_one": NamedStrategy(
        OnePlusOne, "One parent, which a better child replaces", trade_off=False
    ),
    "nsga2": NamedStrategy(NSGA2, "NSGA-II: fronts, spread by crowding distance"),
    "gsemo": NamedStrategy(GSEMO, "GSEMO: mutates a random member of the front so far"),
    "nsga3": NamedStrategy(NSGA3, "NSGA-III: fronts, spread along reference directions"),
    "sms_emoa": NamedStrategy(SMSEMOA, "SMS-EMOA: drops what adds least hypervolume"),
    "moead": NamedStrategy(MOEAD, "MOEA/D: a genome for each weighting of the objectives"),
    "spea2": NamedStrategy(SPEA2, "SPEA2: strength of dominance, and density"),
    "mu_plus_lambda": NamedStrategy(MuPlusLambda, "DEAP's (mu + lambda), selecting as NSGA-II"),
    "cma_es": NamedStrategy(
        CMAES, "CMA-ES: adapts a normal distribution", trade_off=False, needs=_REALS
    ),
    "differential_evolution": NamedStrategy(
        DifferentialEvolution,
        "Differential evolution: steps by differences between genomes",
        trade_off=False,
        needs=_REALS,
    ),
    "map_elites": NamedStrategy(
        MAPElites, "MAP-Elites: the best genome in each cell of a grid", needs="the package ribs"
    ),
    "random_search": NamedStrategy(RandomSearch, "Independent random genomes, as a yardstick"),
}


def as_strategy(strategy: StrategyLike, /, **options: object) -> Strategy:
    """Turn whatever `search` takes as a strategy into an object with `run`.

    Parameters
    ----------
    strategy : str, pymoo algorithm or Strategy
        A name in `STRATEGIES`, or an object.
    **options
        Those of a strategy that is given by name.

    Returns
    -------
    Strategy
        The strategy, with its options checked.

    Notes
    -----
    These are the named strategies, with their options and defaults.

    - "one_plus_one" has no options.
    - "nsga2" (`population=100`, `crossover_rate=0.9`) has the tournament and survival of pymoo's.
    - "gsemo" is the textbook GSEMO, with the problem's own sampling and mutation. For the
      textbook's rate on M bits, give the problem `mutation=Subset(M, rate=1 / M).mutate`.
    - "nsga3" (`population=100`) uses the finest set of Das and Dennis's directions that the
      population can fill.
    - "sms_emoa" (`population=100`, and as many `offspring`) and "spea2" (`population=100`) are
      pymoo's.
    - "moead" (`population=100`, `neighbours=15`) has the directions of "nsga3", and Tchebycheff
      distances on objectives scaled to their present range. A child replaces at most two
      neighbours. The result includes the external population.
    - "mu_plus_lambda" (`population=50`, as many `offspring`, `crossover_rate=0.3`) is DEAP's
      `varOr` and `selNSGA2`.
    - "cma_es" has a `population` of 4 + 3 ln(genes), and as `sigma` the spread of random genomes.
      Once converged, it starts again from its best genome with twice the population. Above 300
      genes it adapts only the diagonal of its matrix.
    - "differential_evolution" (`population=50`, `base="best"`, `weight=0.5`, `crossover_rate=0.7`)
      is pymoo's variant, which also gives a tenth of the children polynomial mutation. `base` may
      be "rand", or "target-to-best" for `target + weight * (best - random)`, which is not the
      textbook rule.
    - "random_search" has `batch_size=100`.
    - "map_elites" (`batch_size=50`, `crossover_rate=0.3`) has a grid with an axis for each of its
      `descriptors`: names of objectives, or one function of a batch of genomes. Each axis has 100,
      20 or 8 `cells` for one, two or three axes, and stretches to cover what is found unless
      `ranges` gives its ends. With the default axes, a share `front_rate=0.5` of the parents are
      non-dominated elites; 0 gives the original algorithm.

    phem, the package of Purucker et al. (2023), differs from "map_elites" on size and correlation:
    it correlates the members' losses rather than their hits, moves the borders of its 49 cells to
    follow what it finds, and searches discrete weights.

    Examples
    --------
    >>> from evoens.strategies import as_strategy
    >>> as_strategy("nsga2", population=50)
    NSGA2(population=50, crossover_rate=0.9)
    """
    if isinstance(strategy, str):
        return look_up("strategy", strategy, STRATEGIES)(**options)
    if isinstance(strategy, NamedStrategy):
        return strategy(**options)
    if isinstance(strategy, type) or not hasattr(strategy, "run"):
        raise TypeError(
            "strategy must be an object such as NSGA2(), a pymoo algorithm, or one of "
            f"{', '.join(STRATEGIES)}; got {strategy!r}"
        )
    if options:
        raise TypeError(
            f"unknown argument {next(iter(options))!r}; options go only with a strategy's name"
        )
    return PymooStrategy(strategy) if isinstance(strategy, Algorithm) else strategy


def describe_strategy(strategy: Strategy) -> str:
    """Its class and plain options, in words that are the same in every process."""
    if isinstance(strategy, PymooStrategy):
        return repr(strategy)
    # Only a dataclass declares its options. Other attributes may be state, which a run changes.
    options: tuple[Field[Any], ...] = fields(strategy) if is_dataclass(strategy) else ()
    settings: dict[str, object] = {
        one.name: getattr(strategy, one.name) for one in options if one.init
    }
    plain = [f"{k}={v!r}" for k, v in settings.items() if isinstance(v, int | float | str)]
    return f"{type(strategy).__name__}({', '.join(plain)})"
