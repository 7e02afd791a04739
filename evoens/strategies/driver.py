"""`search`, and the budget through which a strategy spends evaluations and reports progress."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from tqdm.auto import tqdm

from evoens._checks import check_count, check_positive, make_rng
from evoens._types import Array, Seed
from evoens.problems.base import Checked, Problem
from evoens.strategies.result import Result, Snapshot, describe, front

Callback: TypeAlias = Callable[[Result], bool | None]


class Budget:
    """A strategy's account. It goes on while `remaining`, and calls `report` after each step."""

    def __init__(
        self,
        problem: Problem,
        evaluations: int,
        initial: ArrayLike | None = None,
        max_time: float | None = None,
        callback: Callback | None = None,
    ) -> None:
        self._problem, self._callback = Checked(problem), callback
        self._limit = check_count("evaluations", evaluations)
        seconds = np.inf if max_time is None else check_positive("max_time", max_time)
        self._deadline = time.monotonic() + seconds
        example = self._problem.sample(1, np.random.default_rng(0))
        self._initial = example[:0] if initial is None else _check_initial(initial, example)
        self._genomes, self._values = example[:0], np.empty((0, len(self._problem.objectives)))
        self._history: list[Snapshot] = []
        self._objectives = describe(self._problem.objectives)
        self._stopped = False
        self.spent = 0

    @property
    def remaining(self) -> int:
        """The evaluations left; 0 once a report finds the time up or the callback says stop."""
        return 0 if self._stopped else self._limit - self.spent

    def first_genomes(self, n: int, rng: np.random.Generator) -> Array:
        """The user's initial genomes, and random ones to make up `n`, as the budget allows."""
        missing = min(n, self.remaining) - len(self._initial)
        if missing <= 0:
            return self._initial[: self.remaining]
        return np.concatenate([self._initial, self._problem.sample(missing, rng)])

    def evaluate(self, genomes: Array) -> Array:
        """The values of a batch, each genome counted."""
        self.spend(len(genomes))
        return self._problem.evaluate(genomes)

    def spend(self, n: int) -> None:
        """Count evaluations that the strategy makes itself."""
        if n > self.remaining:
            raise ValueError(f"strategy asked for {n} evaluations, and {self.remaining} remain")
        self.spent += n

    def report(self, genomes: Array | None = None, values: Array | None = None) -> None:
        """End a step. The feasible, non-dominated ones among `genomes` become the result."""
        if genomes is not None and values is not None:
            feasible = np.flatnonzero(self._problem.violation(genomes) == 0)
            kept = feasible[front(values[feasible] * self._problem.signs)]
            if not np.array_equal(values[kept], self._values):
                self._history.append(Snapshot(self.spent, values[kept]))
            self._genomes, self._values = genomes[kept], values[kept]
        if (self._callback and self._callback(self._so_far())) or time.monotonic() > self._deadline:
            self._stopped = True

    def _so_far(self) -> Result:
        return Result(self._genomes, self._values, self._objectives, self.spent, self._history)

    def _close(self) -> Result:
        if self._history and self._history[-1].evaluations < self.spent:
            self._history.append(Snapshot(self.spent, self._values))
        return self._so_far()


class Strategy(Protocol):
    def run(self, problem: Problem, budget: Budget, rng: np.random.Generator) -> None:
        """Search the problem until `budget.remaining` is 0."""


def search(
    problem: Problem,
    strategy: Strategy,
    evaluations: int = 25_000,
    *,
    random_state: Seed = None,
    initial: ArrayLike | None = None,
    max_time: float | None = None,
    callback: Callback | None = None,
    progress: bool = False,
) -> Result:
    """Search a problem with a strategy.

    Parameters
    ----------
    evaluations : int
        The most genomes to score. The initial ones and repeats count.
    random_state : int or Generator, optional
    initial : array, optional
        A genome, or a batch of them, to start from.
    max_time : float, optional
        Seconds after which no further step begins.
    callback : function, optional
        Gets the `Result` so far after each step, and stops the search by returning True.
    progress : bool
        Whether to show a progress bar.
    """
    if isinstance(strategy, type) or not hasattr(strategy, "run"):
        raise TypeError(f"strategy must be an object such as OnePlusOne() or NSGA2(): {strategy!r}")
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function, got {callback!r}")

    with ExitStack() as stack:
        if progress:
            bar = stack.enter_context(tqdm(total=evaluations, unit="evaluation"))
            callback = partial(_show, bar, callback)
        budget = Budget(problem, evaluations, initial, max_time, callback)
        strategy.run(problem, budget, make_rng(random_state))
    return budget._close()


def _show(bar: tqdm, callback: Callback | None, result: Result) -> bool | None:
    bar.update(result.evaluations - bar.n)
    return None if callback is None else callback(result)


def _check_initial(initial: ArrayLike, example: Array) -> Array:
    given = np.asarray(initial)
    genomes = given[None] if given.shape == example.shape[1:] else given
    if genomes.shape[1:] != example.shape[1:]:
        raise ValueError(f"initial must hold genomes of shape {example.shape[1:]}: {given.shape}")
    converted = genomes.astype(example.dtype)
    if not np.allclose(converted, genomes):
        raise ValueError(f"initial must hold genomes of type {example.dtype}, got {given.dtype}")
    return converted
