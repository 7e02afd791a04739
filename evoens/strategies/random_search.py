"""Random search."""

from dataclasses import dataclass

import numpy as np

from evoens._checks import check_count
from evoens.problems.base import Problem
from evoens.strategies.budget import Budget


@dataclass(frozen=True)
class RandomSearch:
    """Independent random genomes, `batch_size` in a step. The result is the archive."""

    batch_size: int = 100

    def __post_init__(self) -> None:
        check_count("batch_size", self.batch_size)

    def run(self, problem: Problem, budget: Budget, rng: np.random.Generator) -> None:
        genomes = budget.first_genomes(self.batch_size, rng)
        while budget.remaining:
            budget._evaluate_columns(genomes[: budget.remaining])
            best, values = budget._archive.members()
            budget.report(best, values, np.zeros(len(best)))
            genomes = budget._problem.sample(self.batch_size, rng)
