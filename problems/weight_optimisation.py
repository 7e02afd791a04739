"""How much say each member of a pool has."""

import numpy as np
from scipy.special import expit, softmax

from evoens._types import Array
from evoens.measures.losses import LossLike
from evoens.measures.objectives import Judge, Objective, Objectives, check_objectives
from evoens.operators import vectors
from evoens.pool import Pool, check_pool, encode
from evoens.problems.base import Crossover, Mutation, Problem, cheap, check_genomes


class _VectorProblem(Problem):
    objectives: tuple[Objective, ...]

    def __init__(
        self, pool: Pool, length: int, mutation: Mutation | None, crossover: Crossover | None
    ) -> None:
        self.pool, self._length = pool, length
        self._mutation, self._crossover = mutation or vectors.mutate, crossover or vectors.crossover
        self.lookahead = cheap(self.objectives, len(pool) * pool.n_rows, most=64)

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        return vectors.sample(n, self._length, rng)

    def mutate(self, genomes: Array, rng: np.random.Generator) -> Array:
        return self._mutation(genomes, rng)

    def crossover(
        self, a: Array, b: Array, rng: np.random.Generator
    ) -> tuple[Array, Array] | Array:
        return self._crossover(a, b, rng)

    def _weights(self, genomes: Array) -> Array:
        genes = check_genomes(genomes, (self._length,), float)[:, : len(self.pool)]
        return np.ascontiguousarray(softmax(genes, axis=1))


class WeightOptimisation(_VectorProblem):
    """Weight every member of a pool (Ivascu 2023, section 4.5).

    A genome is (members,) floats, whose softmax gives the weights. `mutation(genomes, rng)` and
    `crossover(a, b, rng)` replace the operators of `evoens.operators.vectors`.
    """

    def __init__(
        self,
        pool: Pool,
        objectives: Objectives = ("error", "ambiguity"),
        loss: LossLike = None,
        *,
        mutation: Mutation | None = None,
        crossover: Crossover | None = None,
    ) -> None:
        self.objectives = check_objectives(objectives)
        self._judge = Judge(pool, self.objectives, loss).checked()
        super().__init__(pool, len(pool), mutation, crossover)

    def evaluate(self, genomes: Array) -> Array:
        return self._judge.values(self._weights(genomes), np.asarray(genomes))

    def decode(self, genome: Array) -> Array:
        """The member weights."""
        weights: Array = self._weights(np.array([genome]))[0]
        return weights


class ROCOptimisation(_VectorProblem):
    """Trade false positives against false negatives (Ivascu 2023, section 6.2.2).

    A row is called positive when the weighted probability of `positive`, by default the second
    class, exceeds the threshold. A genome is a float per member, whose softmax gives the weights,
    and one more whose sigmoid is the threshold, unless a `threshold` is fixed.
    """

    def __init__(
        self,
        pool: Pool,
        *,
        threshold: float | None = None,
        positive: object = None,
        mutation: Mutation | None = None,
        crossover: Crossover | None = None,
    ) -> None:
        check_pool(pool)
        if pool.classes is None or (positive is None and len(pool.classes) != 2):
            raise ValueError(
                "ROCOptimisation needs a pool with two classes, or positive= to set one class "
                f"against the rest; got {pool}"
            )
        if threshold is not None and not 0 <= threshold <= 1:
            raise ValueError(f"threshold must be from 0 to 1, got {threshold}")
        label = pool.classes[1] if positive is None else positive
        column = encode(np.array([label]), pool.classes, "positive")[0]
        self._scores = pool.predictions[..., column].astype(float)
        shares = pool.row_shares * np.array([pool.targets != column, pool.targets == column])
        if not shares.any(axis=1).all():
            raise ValueError(
                "ROCOptimisation needs both positive and negative rows in the pool's y"
            )
        self._negatives, self._positives = shares / shares.sum(axis=1, keepdims=True)
        self.threshold = threshold
        self.objectives = tuple(Objective(name=f"false_{s}_rate") for s in ("positive", "negative"))
        super().__init__(pool, len(pool) + (threshold is None), mutation, crossover)

    def evaluate(self, genomes: Array) -> Array:
        called = self._weights(genomes) @ self._scores > self._thresholds(genomes)[:, None]
        return np.column_stack([called @ self._negatives, ~called @ self._positives])

    def decode(self, genome: Array) -> tuple[Array, float]:
        """The member weights and the threshold."""
        genomes = np.array([genome])
        return self._weights(genomes)[0], float(self._thresholds(genomes)[0])

    def _thresholds(self, genomes: Array) -> Array:
        free: Array = expit(np.asarray(genomes)[:, -1])
        return free if self.threshold is None else np.full(len(genomes), self.threshold)
