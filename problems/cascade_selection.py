"""Which members of a pool to call, in which order, and for which rows."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from evoens._checks import check_count, check_shares, check_switch
from evoens._compiled import stream_from
from evoens._indexes import in_member_order
from evoens._spacing import evenly_spaced
from evoens._types import Array
from evoens.measures.constraints import Constraint, Constraints
from evoens.measures.evaluator import ObjectiveEvaluator, Outputs
from evoens.measures.losses import LossLike
from evoens.measures.metrics import METRICS
from evoens.measures.objectives import Objectives
from evoens.migrations.versioned_state import State, VersionedState
from evoens.models.stack import stack_inputs
from evoens.models.stages import Stages
from evoens.operators import Box, Integers, Product
from evoens.pool import Pool, check_pool
from evoens.problems import cascade_kernels as kernels
from evoens.problems.base import Crossover, Mutation
from evoens.problems.built_in import BuiltInProblem, affordable
from evoens.problems.cascade_kernels import ALWAYS, KEEP, MARGIN, MEMBER, UNUSED, WEIGHT
from evoens.problems.cascade_mutation import mutate_tables
from evoens.problems.stack_fit import FLOOR, StackFit, fit_stack

MOST_STAGES = 8
NO_REGRESSION = (
    "a cascade is for classes, not for regression: a row stops once its prediction is sure, and a "
    "predicted value does not say how sure it is"
)

_LABELS_IN_GUIDE = 0.15  # chosen on splits that the benchmark leaves out, as was the next
_THRIFT = 0.3  # a member is drawn in inverse proportion to this power of its cost
_ENTRIES_AT_ONCE = 2**18
_FITTED_ROWS = 2_000
_NEXT_TO_NOTHING = 1e-200  # in place of a row weight of 0, so that the row is still predicted
_LEAST_RAW_WEIGHT = 0.01
_SOON_MADE_AGAIN = ("_evidence", "_fitted_on", "_guide", "_whole")


class CascadeSelection(BuiltInProblem, VersionedState):
    """Call some members of a pool in turn, each only for the rows that are still unsure.

    The space is a `Product`: for each stage, a genome has one of the "members" (-1 for none; a
    repeat is ignored), and its "margins", "keeps" and "weights", as `Stages` explains them. A
    margin of 20 takes every row. The "cost" is the mean over the rows.

    A mutation inserts, drops, moves or replaces a stage, and then fits the weights from there on;
    or it moves margins or weights. Crossover joins one parent's first stages to the other's last.

    Parameters
    ----------
    pool : Pool
        The members' probabilities on the selection rows, and their costs.
    size : int, optional
        The most stages; by default 8.
    objectives : sequence of str, Objective or Metric, default=("error", "cost")
        What to optimise: names in `evoens.measures.OBJECTIVES`, metrics, or functions.
    loss : str or Metric, optional
        The loss behind "error"; by default "cross_entropy".
    calibrate : bool, default=True
        Whether each member's log-probabilities first get a slope and offsets, fitted on the pool.
        Without, the rule treats all classes alike, and no weight is negative.
    thresholds : array-like of shape (classes,), optional
        If labels will go to the class with the highest ratio of probability to threshold, a row
        is unsure where those ratios are close. They are equal by default.
    max_cost : float, optional
        The most that a row may cost on average.
    constraints : sequence of Constraint, optional
        Limits on anything that could be an objective.
    mutation : callable, optional
        `mutation(genomes, rng)` replaces the problem's own.
    crossover : callable, optional
        `crossover(a, b, rng)` replaces the problem's own.

    Examples
    --------
    >>> import numpy as np
    >>> from evoens import Pool, search
    >>> from evoens.problems import CascadeSelection
    >>> signal, noise = np.random.default_rng(0).normal(size=(2, 1000))
    >>> rough, exact = 1 / (1 + np.exp([-4 * signal - noise, -20 * signal]))
    >>> pool = Pool([rough, exact], signal > 0, costs=[1, 100])
    >>> problem = CascadeSelection(pool, objectives="accuracy", max_cost=50)
    >>> found = search(problem, "one_plus_one", 500, random_state=0)
    >>> problem.decode(found.best()).members, bool(found.values[0, 0] > 0.99)
    (array([0, 1]), True)
    """

    space: Product
    _learns_from_labels = True
    _precision: type = np.float64  # in which the kernels read the members' scores

    def __init__(
        self,
        pool: Pool,
        size: int | None = None,
        objectives: Objectives = ("error", "cost"),
        loss: LossLike = None,
        *,
        calibrate: bool = True,
        thresholds: ArrayLike | None = None,
        max_cost: float | None = None,
        constraints: Constraints = (),
        mutation: Mutation | None = None,
        crossover: Crossover | None = None,
    ) -> None:
        super().__init__(objectives, constraints, mutation, crossover)
        check_pool(pool)
        if pool.classes is None:
            raise ValueError(NO_REGRESSION)
        check_switch("calibrate", calibrate)
        if max_cost is not None:
            affordable(pool, max_cost)
            self.constraints += (Constraint("cost", at_most=max_cost),)
        self.pool, self.loss, self.max_cost = pool, loss, max_cost
        self._evaluator = ObjectiveEvaluator(pool, self._columns, loss, reused=False).checked()
        self.size = min(MOST_STAGES if size is None else check_count("size", size), len(pool))
        self.space = Product(
            members=Integers([0] + [UNUSED] * (self.size - 1), len(pool) - 1),
            margins=Box(0, ALWAYS, self.size),
            keeps=Box(0, kernels.MOST_WEIGHT, self.size),
            weights=Box(-1.0 if calibrate else _LEAST_RAW_WEIGHT, kernels.MOST_WEIGHT, self.size),
        )
        shares = check_shares("thresholds", thresholds, pool.n_classes)
        if not shares.all():
            raise ValueError("thresholds must all be above 0")
        self._handicaps = np.log(shares / shares.max())
        self._calibrate = calibrate
        self._calibrations: dict[int, tuple[float, Array, Array]] = {}
        self._choose_lookahead(4 * pool.n_rows * pool.n_classes, most=32)

    def _to_state(self) -> State:
        return {key: value for key, value in vars(self).items() if key not in _SOON_MADE_AGAIN}

    def evaluate(self, genomes: Array) -> Array:
        genomes = self.space._check(genomes)
        values = np.empty((len(genomes), len(self._columns)))
        step = max(1, _ENTRIES_AT_ONCE // (self.pool.n_rows * self.pool.n_classes))
        for start in range(0, len(genomes), step):
            batch = genomes[start : start + step]
            scores, calls = kernels.run_cascades(self._evidence, self._tables(batch))
            masses = np.exp(scores, out=scores)
            masses /= masses.sum(axis=1, keepdims=True)
            predictions = np.ascontiguousarray(masses.transpose(0, 2, 1))
            outputs = Outputs(calls / calls.sum(axis=1, keepdims=True), predictions, calls)
            values[start : start + step] = self._evaluator.score(outputs, batch)
        return values

    def combine(self, genome: Array, predictions: Array) -> tuple[Array, Array]:
        return self.decode(genome).predict(predictions)

    def decode(self, genome: Array) -> Stages:
        """Give the stages that a genome stands for.

        Parameters
        ----------
        genome : ndarray
            One genome.

        Returns
        -------
        Stages
            With the members' calibration folded into the weights and offsets.
        """
        table = self._tables(np.asarray(genome)[None])[0]
        members, margins, keeps, weights = table[table[:, MEMBER] != UNUSED].T
        margins[0], keeps[0] = ALWAYS, 0
        members = members.astype(int)
        slopes, offsets, floors = map(np.array, zip(*map(self._calibration, members), strict=True))
        return Stages(
            members,
            np.where(margins < ALWAYS, margins, np.inf),
            keeps,
            weights * slopes,
            weights[:, None] * offsets,
            floors[0],
            self._handicaps.copy(),
        )

    def encode(self, weights: ArrayLike) -> Array:
        """Turn member weights into genomes, so that a search can start from a pruner's answers.

        Parameters
        ----------
        weights : array-like of shape (n, members)
            Weights for the pool's members, with 0 for the dropped.

        Returns
        -------
        ndarray
            For each row, a cascade that calls the heaviest members for every row, cheapest first.
        """
        rows = np.atleast_2d(np.asarray(in_member_order("weights", weights, self.pool.names)))
        heaviest = [np.argsort(-row, kind="stable")[: np.count_nonzero(row)] for row in rows]
        return self._chains([self._cheapest_first(own[: self.size]) for own in heaviest], [ALWAYS])

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        tables = self._tables(self.space.sample(n, rng))
        is_used = np.arange(self.size) < rng.integers(1, self.size + 1, (n, 1))
        tables[~is_used, MEMBER] = UNUSED
        tables[..., MARGIN] = ALWAYS * rng.random((n, self.size)) ** 3
        return self._fitted(tables)

    def mutate(self, genomes: Array, rng: np.random.Generator) -> Array:
        if self._mutation:
            return self._mutation(genomes, rng)
        tables, chances = self._tables(genomes), np.cumsum(self._prices**-_THRIFT)
        first_stale = mutate_tables(tables, self._prices, chances / chances[-1], stream_from(rng))
        kernels.fit_weights(*self._fitted_on, tables, first_stale)
        return self._genomes(tables)

    def crossover(
        self, a: Array, b: Array, rng: np.random.Generator
    ) -> tuple[Array, Array] | Array:
        if self._crossover:
            return self._crossover(a, b, rng)
        is_early = np.tile(np.arange(self.size) < rng.integers(1, self.size + 1, (len(a), 1)), 4)
        return np.where(is_early, a, b), np.where(is_early, b, a)

    def _order_of_calls(self, genome: Array, usual_calls: Array) -> Array:
        members, priorities = self.decode(genome).members, np.zeros(len(self.pool))
        priorities[members] = 1 / np.arange(1, len(members) + 1)
        return priorities

    def _pruning_settings(self) -> dict[str, object]:
        return super()._pruning_settings() | {"objectives": ("error", "size")}

    def _tables(self, genomes: Array) -> Array:
        within = np.clip(self.space._check(genomes), self.space.lower, self.space.upper)
        if np.isnan(within).any():
            raise ValueError("genomes must hold no NaN")
        return kernels.as_tables(within.reshape(len(within), 4, self.size), len(self.pool))

    def _genomes(self, tables: Array) -> Array:
        genomes = tables.transpose(0, 2, 1).reshape(len(tables), 4 * self.size)
        return np.asarray(genomes.clip(self.space.lower, self.space.upper))

    def _chains(self, orders: Sequence[Sequence[int]], margins: Sequence[float]) -> Array:
        """For each order of members and each margin, the cascade whose stages all have it."""
        tables = np.full((len(orders), len(margins), self.size, 4), float(UNUSED))
        for own, order in zip(tables, orders, strict=True):
            own[:, : len(order), MEMBER] = order
        tables[..., MARGIN] = np.array(margins)[:, None]
        return self._fitted(tables.reshape(-1, self.size, 4))

    def _fitted(self, tables: Array, first_fitted: int = 0) -> Array:
        """The genomes of these tables, with the weights fitted afresh from one stage on."""
        tables[:, first_fitted:, KEEP], tables[:, first_fitted:, WEIGHT] = 0.5, 0.5
        if first_fitted == 0:
            tables[:, 0, WEIGHT] = 1
        starts = np.full(len(tables), first_fitted)
        for _ in range(2):  # they start further off than after a mutation
            kernels.fit_weights(*self._fitted_on, tables, starts)
        return self._genomes(tables)

    def _cheapest_first(self, members: ArrayLike) -> list[int]:
        return sorted(np.asarray(members).tolist(), key=self._prices.__getitem__)

    def _calibration(self, member: int) -> tuple[float, Array, Array]:
        """The slope, offsets and floors of a member's log-probabilities."""
        n_classes = self.pool.n_classes
        if not self._calibrate:
            return 1.0, np.zeros(n_classes), np.full(n_classes, FLOOR)
        if member not in self._calibrations:
            stack = fit_stack(self.pool, METRICS["log_loss"], np.array([member])).stack
            assert stack.floors is not None
            self._calibrations[member] = stack.weights[member], stack.offsets, stack.floors
        return self._calibrations[member]

    @cached_property
    def _prices(self) -> Array:
        """The members' costs, or ones, with a little in place of nothing."""
        costs = np.ones(len(self.pool)) if self.pool.costs is None else self.pool.costs
        return np.asarray(np.maximum(costs, costs[costs > 0].min() / 100))

    @cached_property
    def _evidence(self) -> kernels.Evidence:
        pool = self.pool
        scores: Array = np.empty((len(pool), pool.n_classes, pool.n_rows), self._precision)
        for member, own in enumerate(scores):
            slope, offsets, floors = self._calibration(member)
            own[:] = (slope * stack_inputs(pool.predictions[member], floors) + offsets).T
        row_weights = (pool.n_rows * pool.row_shares).clip(min=_NEXT_TO_NOTHING)
        return kernels.Evidence(scores, self._handicaps, row_weights, self.space.lower[-1])

    @cached_property
    def _fitted_on(self) -> tuple[kernels.Evidence, Array]:
        """The evidence and the guide on a sample of the rows, which is enough to fit weights."""
        weighted = np.flatnonzero(self.pool.row_shares)
        rows, evidence = weighted[evenly_spaced(len(weighted), _FITTED_ROWS)], self._evidence
        sample = evidence._replace(
            scores=evidence.scores.take(rows, axis=2), row_weights=evidence.row_weights[rows]
        )
        return sample, self._guide.take(rows, axis=1)

    @cached_property
    def _whole(self) -> StackFit:
        return fit_stack(self.pool, METRICS["log_loss"], np.arange(len(self.pool)))

    @cached_property
    def _guide(self) -> Array:
        """What weights are fitted to: mostly the stack of all members, as labels are noisy."""
        stacked = self._whole.stack.predict(self.pool.predictions).T
        labels = self.pool.targets == np.arange(self.pool.n_classes)[:, None]
        return np.ascontiguousarray(stacked + _LABELS_IN_GUIDE * (labels - stacked))
