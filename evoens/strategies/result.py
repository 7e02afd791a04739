"""What a search found."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from evoens._checks import check_name
from evoens._ties import merge_ties
from evoens._types import Array
from evoens.measures import Objective
from evoens.problems.base import Checked, Problem, signs


class Snapshot(NamedTuple):
    """The survivor's values, or the front's, from the moment that they were found."""

    evaluations: int
    values: Array


@dataclass(frozen=True, eq=False)
class Result:
    """The survivor of a search, or its non-dominated set, best first by the first objective.

    `values` has shape (genomes, objectives), in each objective's own sign. `history` has a
    `Snapshot` for each change, and one at the end. Only feasible genomes are held, so a search
    that found none gives an empty result.
    """

    genomes: Array = field(repr=False)
    values: Array
    objectives: tuple[Objective, ...]
    evaluations: int
    history: list[Snapshot] = field(repr=False)

    def best(self, by: str | Objective | Callable[[Array], float] | None = None) -> Array:
        """The best genome by the first objective, by a named one, or by lowest function(genome)."""
        if not len(self.genomes):
            raise ValueError(f"no feasible genome was found in {self.evaluations} evaluations")
        if callable(by):
            costs = np.array([float(by(genome)) for genome in self.genomes])
            if np.isnan(costs).any():
                raise ValueError("the function given to best returned NaN")
        else:
            names = [objective.name for objective in self.objectives]
            name = by.name if isinstance(by, Objective) else by or names[0]
            check_name("objective", name, names)
            if by is not None and names.count(name) > 1:
                raise ValueError(f"several objectives are called {name!r}; give each a name=")
            costs = np.take(self.values * signs(self.objectives), names.index(name), axis=1)
        genome: Array = self.genomes[merge_ties(costs).argmin()]
        return genome

    def rescore(self, problem: Problem) -> Self:
        """The same genomes, sorted by their values in another problem, such as on other rows."""
        checked = Checked(problem)
        values = checked.evaluate(self.genomes)
        order = ranking(values * checked.signs)
        return replace(
            self,
            genomes=self.genomes[order],
            values=values[order],
            objectives=describe(checked.objectives),
        )


def describe(objectives: tuple[Objective, ...]) -> tuple[Objective, ...]:
    """Names and directions only, so that a result pickles whatever the functions were."""
    return tuple(replace(objective, function=None) for objective in objectives)


def ranking(costs: Array) -> Array:
    """The order by the first column, then the next."""
    return np.lexsort([merge_ties(column) for column in costs.T[::-1]])


def front(costs: Array) -> Array:
    """The indices of the non-dominated rows, in the order of `ranking`."""
    if len(costs) < 2:
        return np.arange(len(costs))
    columns = [merge_ties(column) for column in costs.T]
    no_worse = np.logical_and.reduce([column[:, None] <= column for column in columns])
    order, dominated = np.lexsort(columns[::-1]), (no_worse & ~no_worse.T).any(axis=0)
    return np.compress(~dominated[order], order)
