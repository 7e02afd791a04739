"""Compressing any model into a small sum of trees, by evolving its splits."""

from collections.abc import Collection, Iterable, Iterator

import numpy as np

from evoens._checks import check_count, make_rng
from evoens._types import Array, Seed
from evoens.models.tree_sum import TreeSum
from evoens.problems.split_selection_base import BinnedSplitSelection
from evoens.shrinking.compression_rows import CompressionRows, sample_rows
from evoens.strategies import OnePlusOne, search
from evoens.trees import sum_genome
from evoens.trees.sum_edits import grow_greedily
from evoens.trees.sum_fit import SumFit
from evoens.trees.teaching import Teacher

_MAX_GENERATIONS = 150  # at each size
_ROWS_PER_GENERATION = 45
_BUSIEST_SIZE = 32
_LITTLE_LEFT = 0.12  # of the targets' variance, below which the effort falls
_MANY_TREES = 12


def leaf_budgets(max_leaves: int) -> list[int]:
    """The sizes of a front: 1, 2, 3, 4, 6, 8, 12, 16, 24 and so on, and last `max_leaves`."""
    max_leaves = check_count("max_leaves", max_leaves)
    ladder = {step << power for power in range(max_leaves.bit_length()) for step in (1, 3)}
    return [*sorted(size for size in ladder if size < max_leaves), max_leaves]


def compress(
    X: Array,
    y: Array | None,
    teacher: Teacher,
    sizes: Iterable[int],
    *,
    categorical: Collection[int] = (),
    sample_weight: Array | None = None,
    groups: Array | None = None,
    unlabelled: Array | None = None,
    fitted_on_y: bool = False,
    evolve: bool = True,
    random_state: Seed = None,
) -> Iterator[TreeSum]:
    """Yield, for each size in turn, a sum of trees with at most that many leaves.

    `X` holds numbers, NaN and the codes of the `categorical` columns. `teacher(rows)` gives
    (rows, classes) probabilities or (rows,) values. `y` holds class indices or values; with None
    the teacher is imitated exactly as it is. Each size starts from the one before, grown or pruned
    greedily, and is then evolved. `sizes` is read one at a time, so the caller may show progress,
    choose the next size or stop between any two. `fitted_on_y` says that the teacher is known to
    share the scale of `y`, however narrow its predictions are.
    """
    rng = make_rng(random_state)
    source = CompressionRows(
        X, y, teacher, categorical, sample_weight, groups, unlabelled, fitted_on_y, rng
    )
    whole = SumFit.constant(source.for_size(1))
    for size in sizes:
        # Each size has rows of its own, so that no sample's noise is learnt for long.
        whole = whole.on(source.for_size(size))
        fit = whole.on(sample_rows(whole, _count_rows(source.n_real, size), rng))
        grow_greedily(fit, size, rng)
        if evolve and fit.trees:
            unexplained = _squared_error(fit) / (_squared_error(SumFit.constant(fit.rows)) or 1)
            fit = _evolve(fit, size, _count_generations(source.n_real, size, unexplained), rng)
        whole = fit.on(whole.rows)
        whole.refit_all(rng, sweeps=1 if len(whole.trees) > _MANY_TREES else 2)
        whole.settle()
        yield sum_genome.to_tree_sum(whole)


def _evolve(start: SumFit, size: int, generations: int, rng: np.random.Generator) -> SumFit:
    problem, initial = BinnedSplitSelection(start.rows, size), sum_genome.encode(start, size)
    result = search(problem, OnePlusOne(), 1 + generations, initial=initial, random_state=rng)
    return sum_genome.decode(result.best(), start.rows)


def _count_rows(n_real: int, size: int) -> int:
    """The rows on which splits are chosen: more for more leaves, as far as the data warrant."""
    return int(np.clip(min(200 * size, 3 * n_real), 5000, max(20_000, min(20 * size, 60_000))))


def _count_generations(n_real: int, size: int, unexplained: float) -> int:
    """The effort follows the amount of data, and the share of the targets that is unexplained.

    A few leaves leave little to try. With many, a generation costs more and gains less.
    """
    difficulty = np.clip(unexplained / _LITTLE_LEFT, 0.2, 1)
    most = min(difficulty * n_real / _ROWS_PER_GENERATION, _MAX_GENERATIONS)
    return 1 + int(min(most, size**2 / 2, most * (_BUSIEST_SIZE / size) ** 1.3))


def _squared_error(fit: SumFit) -> float:
    weights = fit.rows.weights
    misses = (fit.derivatives(output)[0] / weights for output in fit.outputs)
    return sum(float(weights @ np.square(miss)) for miss in misses)
