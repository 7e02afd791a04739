"""Shrinking a fitted ensemble: choose members, refit them, and score the outcome."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from evoens._checks import check_count
from evoens._types import Array, Table
from evoens.estimators.distilling import Distiller
from evoens.estimators.validation import Validation
from evoens.measures.losses import LossLike
from evoens.models import Ensemble
from evoens.models.members import take_rows
from evoens.pool import Pool
from evoens.problems import TreeSelection
from evoens.pruners import METHODS, prune, pruning_path
from evoens.pruners.dispatch import Pruner
from evoens.pruners.searches import subset_search
from evoens.strategies import NSGA2, OnePlusOne, search

NODE_ALLOWANCE = 1.15  # auto's trees may be this much larger than the pool's mean
_SEARCH_ENTRIES = 20_000  # rows times classes of synthetic output in the search for fidelity
_EVALUATIONS = 10_000


class Choice(NamedTuple):
    """Members and their weights, with what a trial run without the held rows made of them."""

    weights: Array
    label_share: float | None  # None without a refit
    loss: float
    cautious_gap: float = 0.0


class Shrinker:
    def __init__(
        self,
        validation: Validation,
        method: str | Pruner,
        options: Mapping[str, Any],
        loss: LossLike,
        refit: bool,
        costs: Array | None,
        unlabelled: Table | None,
        rng: np.random.Generator,
    ) -> None:
        self.validation, self.whole, self.costs = validation, validation.whole, costs
        self.method, self.options, self.loss, self.refit = method, options, loss, refit
        self.unlabelled, self.rng = unlabelled, rng
        self._seed = int(rng.integers(2**63))  # one for a method's trial and final runs

    def choose(self, size: int | None, max_cost: float | None = None) -> Choice:
        trial = self._select(size, max_cost, trial=True)
        if self.method == "auto" and self.whole.all_trees:
            return self._judge(self._exchange(trial, max_cost))
        return self._judge(trial)._replace(weights=self._select(size, max_cost, trial=False))

    def smallest_within(self, tolerance: float) -> Choice:
        """The first of ever larger choices whose loss is near the whole's; else the whole."""
        choices = map(self.choose, _ladder(len(self.whole) - 1, every=16))
        whole = Choice(self.whole.weights, None, self.validation.whole_loss)
        return next((choice for choice in choices if choice.cautious_gap <= tolerance), whole)

    def sweep(self, most: int, against: str) -> Iterator[Choice]:
        """Choices from one member to `most`, from a single search or path where there is one."""
        sizes = _ladder(most, every=4)
        if self.method == "auto":
            yield from map(self._judge, self._front(sizes, against))
        elif isinstance(self.method, str) and METHODS[self.method].path:
            settings = {"loss": self.loss, "random_state": self._seed, **self.options}
            pools = self._pool(trial=True), self._pool(trial=False)
            trial, final = (pruning_path(pool, self.method, **settings) for pool in pools)
            yield from (self._judge(trial[k - 1])._replace(weights=final[k - 1]) for k in sizes)
        else:
            yield from map(self.choose, sizes)

    def build(self, choice: Choice) -> Ensemble:
        if choice.label_share is None:
            return self.whole.subset(choice.weights)
        return self._distiller.refit(np.flatnonzero(choice.weights), choice.label_share)

    def _judge(self, weights: Array) -> Choice:
        members, label_share, trial = np.flatnonzero(weights), None, self.whole.subset(weights)
        if self.refit:
            label_share, trial = self._distiller.rehearse(members)
        gap, cautious_gap = self.validation.gaps(trial, members)
        if self.refit and self.validation.scored_on == "out_of_bag":
            gap = cautious_gap  # the other flatters: trees that saw the rows taught the leaves
        return Choice(weights, label_share, max(self.validation.whole_loss + gap, 0), cautious_gap)

    def _select(self, size: int | None, max_cost: float | None, trial: bool) -> Array:
        method, pool, loss, options = self.method, self._pool, self.loss, dict(self.options)
        if method == "auto":
            method, pool, loss = (
                subset_search(OnePlusOne, (self._aim,)),
                self._aim_pool,
                self._aim_loss,
            )
            options.setdefault("evaluations", _EVALUATIONS)
        return prune(
            pool(trial),
            method,
            size,
            max_cost=max_cost,
            loss=loss,
            random_state=self._seed,
            **options,
        )

    def _exchange(self, weights: Array, max_cost: float | None) -> Array:
        if not self.refit or self.costs is None:
            return weights
        members = np.flatnonzero(weights)
        budget = max_cost or NODE_ALLOWANCE * len(members) * self.costs.mean()
        kept = self._distiller.exchange(members, self.costs, budget)
        return np.bincount(kept, minlength=len(weights)) / len(kept)

    def _front(self, sizes: list[int], against: str) -> Iterator[Array]:
        """Auto's choices, from one run of NSGA-II that starts with a random subset of each size."""
        objectives = (self._aim, "size" if against == "members" else "cost")
        problem = TreeSelection(self._aim_pool(True), None, objectives, self._aim_loss)
        start = self.rng.permutation(len(self.whole))
        initial = np.array([start < size for size in np.geomspace(1, sizes[-1], 100).round()])
        evaluations = check_count("evaluations", self.options.get("evaluations", 2 * _EVALUATIONS))
        found = search(
            problem, NSGA2(), evaluations, random_state=self.rng, initial=initial
        ).genomes
        counts = found.sum(axis=1)
        # The front is sorted best first, so this is the best that each size allows.
        for i in np.unique([np.argmax(counts <= max(size, counts.min())) for size in sizes])[::-1]:
            spent = None if against == "members" or self.costs is None else found[i] @ self.costs
            yield self._exchange(problem.decode(found[i]), spent)

    @property
    def _aim(self) -> str:
        """Members that are not trees may differ in quality, so honest labels beat their mean."""
        honest = self.validation.scored_on == "held_out" and self.validation.unseen.all()  # type: ignore[union-attr]
        return "error" if honest and not self.whole.all_trees else "fidelity"

    @property
    def _aim_loss(self) -> LossLike:
        return self.loss or ("squared" if self.whole.classes is None else "brier")

    def _aim_pool(self, trial: bool) -> Pool:
        unlabelled = self.whole.all_trees or (
            self._aim == "fidelity" and self.unlabelled is not None
        )
        return self._unlabelled_pool if unlabelled else self._pool(trial)

    @cached_property
    def _unlabelled_pool(self) -> Pool:
        rows = self.unlabelled
        if self.whole.all_trees:
            rows = self._distiller.taught_rows[: max(500, _SEARCH_ENTRIES // self.whole.n_outputs)]
        return Pool.from_estimator(self.whole, rows, costs=self.costs)

    def _pool(self, trial: bool) -> Pool:
        return self._trial_pool if trial and self.validation.held.any() else self._final_pool

    @cached_property
    def _trial_pool(self) -> Pool:
        return self._pool_on(np.flatnonzero(~self.validation.held))

    @cached_property
    def _final_pool(self) -> Pool:
        return self._pool_on(np.arange(len(self.validation.held)))

    def _pool_on(self, rows: Array) -> Pool:
        given, classes = self.validation, self.whole.classes
        y = given.targets[rows] if classes is None else classes[given.targets[rows]]
        weight = given.sample_weight[rows] if np.ptp(given.sample_weight) else None
        X = take_rows(given.X, rows)
        return Pool.from_estimator(self.whole, X, y, sample_weight=weight, costs=self.costs)

    @cached_property
    def _distiller(self) -> Distiller:
        return Distiller(self.validation, self.unlabelled, self.rng)


def _ladder(most: int, every: int) -> list[int]:
    """Every size up to `every`, then steps of a quarter, and `most`."""
    sizes, size = [], 1
    while size < most:
        sizes.append(size)
        size += 1 if size < every else max(1, round(size / 4))
    return [*sizes, most] if most else []
