"""Compressing any model into a small sum of trees, by evolving its splits.

At each size, splits are added greedily on a fresh sample of the rows: a split may divide a leaf,
start a tree, or go above any node and lead some of its rows to a new leaf. (1+1) evolution follows.
Last, the leaves are refitted on all rows, and trees that part the rows alike are added into one.
"""

from dataclasses import replace

import numpy as np

from evoens._checks import check_count
from evoens.models.tree_sum import TreeSum
from evoens.problems.binned_splits import BinnedSplitSelection
from evoens.shrinking.choosing import size_ladder
from evoens.shrinking.compress.search_rows import CompressionRows, sample_rows
from evoens.strategies import OnePlusOne, search
from evoens.trees.sums import genome as sum_genome
from evoens.trees.sums.edits import grow_greedily, merge_twins
from evoens.trees.sums.prices import Bill, Prices
from evoens.trees.sums.sum_fit import SumFit

_MAX_GENERATIONS = 150  # at each size
_ROWS_PER_GENERATION = 45
_BUSIEST_SIZE = 32
_LITTLE_LEFT = 0.12  # of the targets' variance, below which the effort falls
_MANY_TREES = 12
_FINAL_EFFORT = 4  # once the bytes are spent, as only evolution can then add leaves
_THRIFT = 1.5  # a byte counts for more than it has just gained, as later splits can share its test


def leaf_budgets(max_leaves: int) -> list[int]:
    """The sizes of a front: 1, 2, 3, 4, 6, 8, 12, 16, 24 and so on, and last `max_leaves`."""
    return size_ladder(check_count("max_leaves", max_leaves), steps_per_doubling=2)


class SplitSearch:
    """A sum of trees that is taken from size to size, each time from where the last one ended.

    Given the teacher's decision `threshold`, it predicts each class about as often as the teacher.
    """

    def __init__(
        self, source: CompressionRows, rng: np.random.Generator, threshold: float | None = None
    ) -> None:
        self._source, self._rng, self._threshold = source, rng, threshold
        self._whole = self._previous = SumFit.constant(source.for_size(1))
        self.prices = Prices()

    @property
    def last_gain(self) -> float:
        """The share that the last `resize` added to all the loss that the trees remove."""
        rows, loss = self._whole.rows, self._whole.loss()
        removed = SumFit.constant(rows).loss() - loss
        return (self._previous.on(rows).loss() - loss) / removed if removed > 0 else 0.0

    def bill(self) -> Bill:
        """Of the last model, at the present `prices`."""
        return Bill(self._whole.trees.values(), self._whole.rows.binning, self.prices)

    def price_of_noise(self, mean_square: float) -> float:
        """What must be spent on the last model to make up for noise in its scores."""
        fit, rows = self._whole, self._whole.rows
        curvature = np.mean([fit.derivatives(output)[1].sum(dtype=float) for output in fit.outputs])
        factor = rows.family.score_units(rows.centre, rows.scale)[1]
        return float(curvature / 2 * mean_square / factor**2 / (self.prices.unit_loss or np.inf))

    def resize(self, max_leaves: int) -> TreeSum:
        """Grow or prune the trees greedily, evolve them, and refit their leaves on all rows."""
        n_real, rng = self._source.n_real, self._rng
        # Each size has rows of its own, so that no sample's noise is learnt for long.
        whole = self._whole.on(replace(self._source.for_size(max_leaves), prices=self.prices))
        fit = whole.on(sample_rows(whole, _count_rows(n_real, max_leaves), rng))
        self._grow(fit, max_leaves)
        if fit.trees:
            unexplained = _squared_error(fit) / (_squared_error(SumFit.constant(fit.rows)) or 1)
            generations = _count_generations(n_real, max_leaves, unexplained, len(fit.outputs))
            generations *= _FINAL_EFFORT if fit.bill().is_full else 1
            fit = evolve(fit, max_leaves, generations, rng)
        whole = fit.on(whole.rows)
        self._previous, self._whole = self._whole, whole
        whole.refit_all(rng, sweeps=1 if len(whole.trees) > _MANY_TREES else 2)
        whole.settle()
        merge_twins(whole)
        trees = sum_genome.to_tree_sum(whole, self._source.real_weights)
        if self._threshold is None:
            return trees
        offsets = self._source.offsets_for_rates(whole, self._threshold)
        return replace(trees, bias=trees.bias + offsets)

    def _grow(self, fit: SumFit, max_leaves: int) -> None:
        """Grow greedily, and learn from that what a unit of price is worth at this size."""
        start = fit.copy()
        grow_greedily(fit, max_leaves, self._rng)
        if (spent := fit.bill().total - start.bill().total) > 0:
            gained = max(start.loss() - fit.loss(), 0) * float(fit.rows.weights.sum())
            self.prices = self.prices._replace(unit_loss=_THRIFT * gained / spent)
            fit.rows = replace(fit.rows, prices=self.prices)


def evolve(start: SumFit, size: int, generations: int, rng: np.random.Generator) -> SumFit:
    problem, initial = BinnedSplitSelection(start.rows, size), sum_genome.encode(start, size)
    result = search(problem, OnePlusOne(), 1 + generations, initial=initial, random_state=rng)
    return sum_genome.decode(result.best(), start.rows)


def _count_rows(n_real: int, size: int) -> int:
    """The rows on which splits are chosen: more for more leaves, as far as the data warrant."""
    return int(np.clip(min(200 * size, 3 * n_real), 5000, max(20_000, min(20 * size, 60_000))))


def _count_generations(n_real: int, size: int, unexplained: float, n_outputs: int) -> int:
    """The effort follows the amount of data, and the share of the targets that is unexplained.

    A few leaves leave little to try. With many, a generation costs more and gains less; so it
    does with several classes, whose trees are small.
    """
    difficulty = np.clip(unexplained / _LITTLE_LEFT, 0.2, 1)
    most = min(difficulty * n_real / _ROWS_PER_GENERATION, _MAX_GENERATIONS) / min(n_outputs, 2)
    return 1 + int(min(most, size**2 / 2, most * (_BUSIEST_SIZE / size) ** 1.3))


def _squared_error(fit: SumFit) -> float:
    weights = fit.rows.weights
    misses = (fit.derivatives(output)[0] / weights for output in fit.outputs)
    return sum(float(weights @ np.square(miss)) for miss in misses)
