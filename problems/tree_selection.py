"""Which members of a pool to keep."""

import numpy as np

from evoens._checks import check_count, check_positive
from evoens._ties import ROUNDING
from evoens._types import Array
from evoens.measures.losses import LossLike
from evoens.measures.objectives import Judge, Objective, Objectives, check_costs, check_objectives
from evoens.operators import subsets
from evoens.pool import Pool
from evoens.problems.base import Crossover, Mutation, Problem, cheap, check_genomes


class TreeSelection(Problem):
    """Keep `size` members of a pool, of any kind, with equal weights (Ivascu 2023, section 5.4).

    A genome is (members,) booleans. With `size=None` any number but none may be kept. `max_cost`
    bounds the kept members' summed `pool.costs`. `mutation(genomes, rng)` and
    `crossover(a, b, rng)` replace the operators of `evoens.operators.subsets`.
    """

    objectives: tuple[Objective, ...]

    def __init__(
        self,
        pool: Pool,
        size: int | None = None,
        objectives: Objectives = ("error", "ambiguity"),
        loss: LossLike = None,
        *,
        max_cost: float | None = None,
        mutation: Mutation | None = None,
        crossover: Crossover | None = None,
    ) -> None:
        self.objectives = check_objectives(objectives)
        self._judge = Judge(pool, self.objectives, loss).checked()
        self.pool, self.max_cost = pool, max_cost
        self.size = None if size is None else check_count("size", size, most=len(pool))
        self._most = len(pool) if max_cost is None else affordable(pool, max_cost, size or 1)
        self._mutation, self._crossover = mutation, crossover
        steps = (self.size or self._most // 2 + 1) * pool.n_rows + 10 * len(pool)
        self.lookahead = cheap(self.objectives, steps, most=512)

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        if self.size is not None or self.max_cost is None:
            return subsets.sample(n, len(self.pool), rng, self.size)
        sizes = rng.integers(1, self._most + 1, n)
        return np.vstack([subsets.sample(1, len(self.pool), rng, size) for size in sizes])

    def mutate(self, genomes: Array, rng: np.random.Generator) -> Array:
        if self._mutation:
            return self._mutation(genomes, rng)
        return subsets.mutate(genomes, rng, self.size)

    def crossover(
        self, a: Array, b: Array, rng: np.random.Generator
    ) -> tuple[Array, Array] | Array:
        if self._crossover:
            return self._crossover(a, b, rng)
        return subsets.crossover(a, b, rng, self.size)

    def evaluate(self, genomes: Array) -> Array:
        genomes = check_genomes(genomes, (len(self.pool),), bool)
        return self._judge.values(_equal_weights(genomes), genomes)

    def violation(self, genomes: Array) -> Array:
        """The members too many or too few, plus the cost above `max_cost`."""
        genomes = check_genomes(genomes, (len(self.pool),), bool)
        amounts = np.zeros(len(genomes))
        if self.size is not None:
            amounts += np.abs(genomes.sum(axis=1, dtype=np.int32) - self.size)
        if self.max_cost is not None:
            amounts += excess(self.pool, genomes, self.max_cost)
        return amounts

    def decode(self, genome: Array) -> Array:
        """The member weights."""
        weights: Array = _equal_weights(check_genomes([genome], (len(self.pool),), bool))[0]
        return weights


def excess(pool: Pool, kept: Array, max_cost: float) -> Array:
    over: Array = np.maximum(kept @ check_costs(pool) - max_cost * (1 + ROUNDING), 0)
    return over


def affordable(pool: Pool, max_cost: float, least: int = 1) -> int:
    """The most members that `max_cost` can buy, which must be at least `least`."""
    totals = np.sort(check_costs(pool)).cumsum()
    most = int(np.sum(totals <= check_positive("max_cost", max_cost) * (1 + ROUNDING)))
    if most < least:
        raise ValueError(
            f"max_cost {max_cost:g} is below {totals[least - 1]:g}, "
            f"the cost of the cheapest {least} member{'s' * (least > 1)}"
        )
    return most


def _equal_weights(genomes: Array) -> Array:
    weights = genomes.astype(float)
    sizes = weights @ np.ones(weights.shape[1])
    if not sizes.all():
        raise ValueError("genomes must each keep at least one member")
    weights *= (1 / sizes)[:, None]
    return weights
