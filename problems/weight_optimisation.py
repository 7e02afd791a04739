"""How much say each member of a pool has."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, softmax

from evoens._checks import check_count
from evoens._indexes import in_member_order
from evoens._targets import encode
from evoens._ties import ROUNDING
from evoens._types import Array
from evoens.measures.constraints import Constraints
from evoens.measures.evaluator import ObjectiveEvaluator
from evoens.measures.losses import LossLike
from evoens.measures.objectives import Objective, Objectives, check_costs, metric_of
from evoens.operators.weights import Logits, SparseWeights
from evoens.pool import Pool, check_pool
from evoens.problems.base import Crossover, Mutation
from evoens.problems.built_in import PoolProblem, affordable

_COUNT_MEMBERS = ("size", "cost")  # objectives that change only if members are dropped
_RATES = ("false_positive_rate", "false_negative_rate")


class WeightOptimisation(PoolProblem):
    """Weight the members of a pool, and drop some if that is asked for.

    The space is a `Box` with a gene for each member, and the weights are the genes' softmax. In
    the sparse form they are the positive genes, scaled to sum to 1, and the other members are
    dropped. So are the lightest ones, until `size` and `max_cost` are met.

    Parameters
    ----------
    pool : Pool
        The members' predictions on the selection rows.
    objectives : sequence of str, Objective or Metric, default=("error", "ambiguity")
        What to optimise: names in `evoens.measures.OBJECTIVES`, metrics, or functions.
    loss : str or Metric, optional
        The loss behind "error" and "ambiguity": by default "cross_entropy", or "squared" for
        regression.
    size : int, optional
        The most members to keep.
    max_cost : float, optional
        The most that the kept members' `pool.costs` may sum to.
    sparse : bool, optional
        Whether members can be dropped. By default they can if there is a `size` or a `max_cost`,
        or if "size" or "cost" is an objective or has a constraint.
    constraints : sequence of Constraint, optional
        Limits on anything that could be an objective.
    mutation : callable, optional
        `mutation(genomes, rng)` replaces the space's own.
    crossover : callable, optional
        `crossover(a, b, rng)` replaces the space's own.

    Notes
    -----
    For the softmax, genes start standard normal. The operators are our choice: mutation adds normal
    noise of a log-uniform scale to a few genes, and crossover blends.

    References
    ----------
    Ivascu (2023), section 4.5.

    Examples
    --------
    >>> from evoens import Pool, search
    >>> from evoens.problems import WeightOptimisation
    >>> pool = Pool([[0, 0], [4, 4], [9, 0]], [1, 1], task="regression")
    >>> problem = WeightOptimisation(pool, "error", size=2)
    >>> problem.decode(search(problem, "one_plus_one", 2000, random_state=0).best()).round(2)
    array([0.75, 0.25, 0.  ])
    """

    sparse = False

    def __init__(
        self,
        pool: Pool,
        objectives: Objectives = ("error", "ambiguity"),
        loss: LossLike = None,
        *,
        size: int | None = None,
        max_cost: float | None = None,
        sparse: bool | None = None,
        constraints: Constraints = (),
        mutation: Mutation | None = None,
        crossover: Crossover | None = None,
    ) -> None:
        super().__init__(objectives, constraints, mutation, crossover)
        self._bind(pool, loss, self._columns)
        self.size = None if size is None else check_count("size", size, most=len(pool))
        self.max_cost, limited = max_cost, size is not None or max_cost is not None
        if sparse is None:
            sparse = limited or any(column.name in _COUNT_MEMBERS for column in self._columns)
        elif limited and not sparse:
            raise ValueError("size and max_cost drop members, which sparse=False forbids")
        self.sparse = bool(sparse)
        self.space = self._make_space()
        self._choose_lookahead(len(pool) * pool.n_rows, most=64)

    def mutate(self, genomes: Array, rng: np.random.Generator) -> Array:
        if self.sparse and self._mutation is None:  # so that no change is spent on a dropped member
            genomes = self.encode(self._weights(self.space._check(genomes)))
        return super().mutate(genomes, rng)

    def encode(self, weights: ArrayLike) -> Array:
        """Turn member weights into genomes, such as the `initial` ones of a search.

        Parameters
        ----------
        weights : array-like of shape (n, members) or (members,)
            In any scale, with 0 for the dropped.

        Returns
        -------
        ndarray
            Genomes of the same shape. Unless the problem is sparse, a dropped member keeps a
            weight that is too small to matter.
        """
        assert isinstance(self.space, Logits | SparseWeights)
        weights = in_member_order("weights", weights, self.pool.names)
        return self.space.genes(np.asarray(weights, dtype=float))

    def _make_space(self) -> Logits | SparseWeights:
        if not self.sparse:
            return Logits(len(self.pool))
        most = len(self.pool) if self.max_cost is None else affordable(self.pool, self.max_cost)
        return SparseWeights(len(self.pool), min(most, self.size or most))

    def _pruning_settings(self) -> dict[str, Any]:
        return super()._pruning_settings() | {"size": None}  # here it is only an upper limit

    def _weights(self, genomes: Array) -> Array:
        if not self.sparse:
            return np.ascontiguousarray(softmax(genomes, axis=1))
        if self.max_cost is not None:
            budget = self.max_cost * (1 + ROUNDING)
            genomes = np.where(check_costs(self.pool) <= budget, genomes, -np.inf)
        weights = genomes.clip(min=0)
        unweighted = np.flatnonzero(~weights.any(axis=1))
        weights[unweighted, genomes[unweighted].argmax(axis=1)] = 1

        if self.size is not None or self.max_cost is not None:
            heaviest = np.argsort(-weights, axis=1, kind="stable")
            fits = np.broadcast_to(np.arange(len(self.pool)) < (self.size or np.inf), weights.shape)
            if self.max_cost is not None:
                fits = fits & (check_costs(self.pool)[heaviest].cumsum(axis=1) <= budget)
            weights[np.arange(len(weights))[:, None], heaviest] *= fits
        shares: Array = weights / weights.sum(axis=1, keepdims=True)
        return shares


class ROCOptimisation(PoolProblem):
    """Trade false positives against false negatives.

    A row is called positive when its weighted probability exceeds a threshold. The space is a
    `Box` with a gene for each member, whose softmax gives the weights, and one more whose sigmoid
    is the threshold. The objectives are "false_positive_rate" and "false_negative_rate".

    Parameters
    ----------
    pool : Pool
        The members' predictions on the selection rows.
    threshold : float, optional
        Fixes the threshold, which then has no gene.
    positive : label, optional
        The class that is set against the rest; by default the second of two.
    constraints : sequence of Constraint, optional
        Limits on either rate, or on anything that could be an objective. A metric is measured on
        the positive class against the rest, and one that reads labels uses the threshold.
    mutation : callable, optional
        `mutation(genomes, rng)` replaces the space's own.
    crossover : callable, optional
        `crossover(a, b, rng)` replaces the space's own.

    Notes
    -----
    The operators are those of `WeightOptimisation`.

    References
    ----------
    Ivascu (2023), section 6.2.2.
    """

    def __init__(
        self,
        pool: Pool,
        *,
        threshold: float | None = None,
        positive: object = None,
        constraints: Constraints = (),
        mutation: Mutation | None = None,
        crossover: Crossover | None = None,
    ) -> None:
        super().__init__(
            [Objective(name=name) for name in _RATES], constraints, mutation, crossover
        )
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
        self.pool, self.threshold = pool, threshold
        self.space = self._make_space()
        self._measure(self.space.sample(0, np.random.default_rng(0)), self._columns)  # fails early
        self._choose_lookahead(len(pool) * pool.n_rows, most=64)

    def evaluate(self, genomes: Array) -> Array:
        return self._measure(genomes, self._columns)

    def decode(self, genome: Array) -> tuple[Array, float]:  # type: ignore[override]
        """Give the member weights and the threshold that a genome stands for.

        Parameters
        ----------
        genome : ndarray
            One genome.

        Returns
        -------
        weights : ndarray of shape (members,)
            They sum to 1.
        threshold : float
            The probability above which a row is called positive.
        """
        genomes = self.space._check([genome])
        return self._weights(genomes)[0], float(self._thresholds(genomes)[0])

    def encode(self, weights: ArrayLike) -> Array:
        """Turn member weights into genomes, with a threshold of 1/2 unless it is fixed.

        Parameters
        ----------
        weights : array-like of shape (n, members) or (members,)
            In any scale. A member with 0 keeps a weight that is too small to matter.

        Returns
        -------
        ndarray
            The genomes.
        """
        weights = in_member_order("weights", weights, self.pool.names)
        genes = Logits.genes(np.asarray(weights, dtype=float))
        threshold_gene = np.zeros((*genes.shape[:-1], int(self.threshold is None)))
        return np.concatenate([genes, threshold_gene], axis=-1)

    def _make_space(self) -> Logits:
        return Logits(len(self.pool) + (self.threshold is None))

    def _pruning_settings(self) -> dict[str, Any]:
        return {}

    def _loss(self) -> LossLike:
        return None

    def _weights(self, genomes: Array) -> Array:
        return np.ascontiguousarray(softmax(genomes[:, : len(self.pool)], axis=1))

    def _thresholds(self, genomes: Array) -> Array:
        free: Array = expit(genomes[:, -1])
        return free if self.threshold is None else np.full(len(genomes), self.threshold)

    def _measure(self, genomes: Array, objectives: tuple[Objective, ...]) -> Array:
        genomes = self.space._check(genomes)
        weights = self._weights(genomes)
        scores = weights @ self._scores
        called = scores > self._thresholds(genomes)[:, None]
        rates = dict(
            zip(_RATES, (called @ self._negatives, ~called @ self._positives), strict=True)
        )

        columns, further = np.empty((len(genomes), len(objectives))), []
        for i, objective in enumerate(objectives):
            if objective.function is None and objective.name in rates:
                columns[:, i] = rates[objective.name]
            elif metric := metric_of(objective):
                is_positive = (self._positives > 0).astype(int)
                measure = metric.bind(is_positive, self.pool.sample_weight, np.arange(2))
                predictions = called.astype(float) if metric.reads_labels else scores.clip(0, 1)
                columns[:, i] = [measure(prediction) for prediction in predictions]
            else:
                further.append(i)
        if further:
            evaluator = ObjectiveEvaluator(
                self.pool, [objectives[i] for i in further], reused=False
            )
            columns[:, further] = evaluator.values(weights, genomes)
        return columns
