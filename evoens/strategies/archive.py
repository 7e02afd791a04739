"""The best of everything that a search has evaluated."""

import copy
from typing import Self

import numpy as np

from evoens._ties import ROUNDING
from evoens._types import Array
from evoens.operators.space import flatten
from evoens.problems.checked import CheckedProblem
from evoens.strategies.dominance import drop_rounding, front, is_non_dominated
from evoens.strategies.population import unseen
from evoens.strategies.result import Result, Snapshot, describe

MOST_TIES = 100  # genomes kept for one point, so that a plateau cannot fill the memory
_SNAPSHOTS_PER_DECADE = 20
_WORTH_SCREENING = 16  # genomes in a batch
_MOST_WAITING_ROWS, _MOST_WAITING_BYTES, _MOST_LOGGED_ROWS = 400, 2**22, 2**13


class Archive:
    """Keeps the feasible, non-dominated genomes, and how their front grew.

    Genomes wait until there are many, because comparing them together is far cheaper. The outcome
    does not depend on when that happens. Arrays and lists that `frozen` shares are never edited.
    """

    def __init__(self, problem: CheckedProblem, example: Array) -> None:
        self._problem = problem
        self._genomes = example[:0]
        self._values = np.empty((0, len(problem.objectives)))  # best first
        self._first_costs = self._second_bars = np.empty(0)
        self._waiting: list[tuple[Array, Array, Array]] = []
        self._waiting_rows = self._evaluations = 0
        self._most_waiting = min(_MOST_WAITING_ROWS, _MOST_WAITING_BYTES // example.nbytes)
        self._history = _History(problem.signs)

    def add(self, genomes: Array, columns: Array, evaluations: int) -> None:
        """Offer genomes and all their columns, the last of which was evaluation `evaluations`."""
        rows = self._hopeful(genomes, columns)
        if len(rows):
            found_at = np.maximum(rows + (evaluations + 1 - len(genomes)), self._evaluations)
            self._waiting.append((genomes[rows], columns[rows], found_at))
            self._waiting_rows += len(rows)
        self._evaluations = evaluations
        if self._waiting_rows > max(self._most_waiting, len(self._genomes) // 2):
            self.take_in()

    def frozen(self) -> Self:
        """A copy that later batches do not change."""
        frozen = copy.copy(self)
        frozen._waiting, frozen._history = self._waiting.copy(), copy.copy(self._history)
        return frozen

    def members(self) -> tuple[Array, Array]:
        """The genomes and their values, best first by the first objective."""
        self.take_in()
        kept = front(self._values * self._problem.signs)
        return self._genomes[kept], self._values[kept]

    def result(self, evaluations: int) -> Result:
        genomes, values = self.members()
        history = [one for one in self._history.until(evaluations) if one.evaluations < evaluations]
        if len(values):
            history.append(Snapshot(evaluations, values))
        return Result(genomes, values, describe(self._problem.objectives), evaluations, history)

    def take_in(self) -> None:
        if not self._waiting:
            return
        genomes, columns, found_at = map(np.concatenate, zip(*self._waiting, strict=True))
        self._waiting, self._waiting_rows = [], 0
        feasible = self._problem.total_violation(genomes, columns) == 0
        values = columns[feasible, : len(self._problem.objectives)]
        self._history.log(values, found_at[feasible], self._evaluations)

        genomes = np.concatenate([self._genomes, genomes[feasible]])
        values = np.concatenate([self._values, values])
        costs = drop_rounding(values * self._problem.signs)
        kept = np.flatnonzero(is_non_dominated(costs))
        kept = kept[unseen(genomes[kept], set())]
        kept = kept[_first_of_ties(costs[kept], MOST_TIES)]
        self._genomes, self._values = genomes[kept], values[kept]

        first, second = (self._values * self._problem.signs).T[[0, -1]]
        self._first_costs = np.maximum.accumulate(first)  # sorted, whatever the rounding
        # The last bar is for a genome that has no rival.
        self._second_bars = np.append(second + 2 * ROUNDING * np.abs(second), np.inf)

    def _hopeful(self, genomes: Array, columns: Array) -> Array:
        """The rows that a quick test, for one or two objectives, cannot turn away."""
        signs = self._problem.signs
        if len(genomes) < _WORTH_SCREENING or len(signs) > 2 or not len(self._genomes):
            return np.arange(len(genomes))
        # Of the kept rows that are no worse in the first objective, the last is best in the second.
        rivals = self._first_costs.searchsorted(columns[:, 0] * signs[0], side="right") - 1
        rows = (columns[:, len(signs) - 1] * signs[-1] <= self._second_bars[rivals]).nonzero()[0]
        is_new = flatten(genomes[rows] != self._genomes[rivals[rows]]).any(axis=1)
        hopeful: Array = rows[is_new]
        return hopeful


class _History:
    """Snapshots of the best front so far, due at evenly growing numbers of evaluations."""

    def __init__(self, signs: Array) -> None:
        self._signs, self._step = signs, 0
        self._snapshots: list[Snapshot] = []
        self._values, self._found_at = np.empty((0, len(signs))), np.empty(0, dtype=int)

    def log(self, values: Array, found_at: Array, evaluations: int) -> None:
        self._values = np.concatenate([self._values, values])
        self._found_at = np.concatenate([self._found_at, found_at])
        if np.count_nonzero(self._found_at) > _MOST_LOGGED_ROWS:
            self.until(evaluations)

    def until(self, evaluations: int) -> list[Snapshot]:
        """Take the snapshots that are due, and shorten the log to its own front."""
        costs, best, seen = drop_rounding(self._values * self._signs), np.arange(0), 0

        def with_rows_until(stop: int) -> Array:
            rows = np.concatenate([best, np.arange(seen, stop)])
            rows = rows[is_non_dominated(costs[rows])]
            return np.asarray(rows[_first_of_ties(costs[rows], 1)])

        while (due := round(10 ** (self._step / _SNAPSHOTS_PER_DECADE))) <= evaluations:
            self._step += 1
            if (found := int(self._found_at.searchsorted(due, side="right"))) > seen:
                best, seen = with_rows_until(found), found
                points = self._values[best]
                if not self._snapshots or not np.array_equal(points, self._snapshots[-1].values):
                    self._snapshots = [*self._snapshots, Snapshot(due, points)]
        best = with_rows_until(len(costs))
        self._values, self._found_at = self._values[best], np.zeros(len(best), dtype=int)
        return self._snapshots


def _first_of_ties(costs: Array, most: int) -> Array:
    """The indices that sort the rows, with only the first `most` of equal ones."""
    order = np.lexsort(costs.T[::-1])
    ordered, kept = costs[order], np.ones(len(costs), dtype=bool)
    kept[most:] = (ordered[most:] != ordered[:-most]).any(axis=1)
    return order[kept]
