"""Pruners that add, or drop, one member at a time."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax

from evoens._checks import check_count, check_positive
from evoens._ties import ROUNDING, first_highest
from evoens._types import Array
from evoens.measures import kernels
from evoens.measures.losses import make_scorer
from evoens.measures.metrics import Metric
from evoens.measures.scorers import MeanScorer, VoteScorer, blocks, check_pairs, speed_up
from evoens.pool import Pool
from evoens.pruners.paths import Path, equal_weights, in_order, own_weights

_BACKFITTING_PASSES = 100


def first(pool: Pool, rng: np.random.Generator) -> Path:
    return in_order(pool, range(len(pool)))


def random(pool: Pool, rng: np.random.Generator) -> Path:
    return in_order(pool, rng.permutation(len(pool)))


def greedy(
    pool: Pool,
    rng: np.random.Generator,
    *,
    loss: Metric,
    size: int | None = None,
    picks: int | None = None,
) -> Path:
    """Caruana et al. (2004). A member that is picked again gains weight.

    Once `size` members are in, the remaining picks are made among them.
    """
    picks = size or len(pool) if picks is None else check_count("picks", picks)
    scorer, counts = make_scorer(pool, loss), np.zeros(len(pool))
    for _ in range(picks):
        errors, is_full = scorer.with_each(counts), np.count_nonzero(counts) == size
        counts[lowest_outside(errors, counts == 0) if is_full else first_highest(-errors)] += 1
        yield counts.copy()


def reduce_error(pool: Pool, rng: np.random.Generator) -> Path:
    return forward_selection(pool, VoteScorer(pool).with_each)


def backfitting(pool: Pool, rng: np.random.Generator) -> Path:
    """After each addition, every place is offered to the members left out until none changes."""
    scorer, kept, places = VoteScorer(pool), np.zeros(len(pool)), []
    for size in range(1, len(pool) + 1):
        places.append(lowest_outside(scorer.with_each(kept), kept))
        kept[places[-1]] = 1
        for _ in range(_BACKFITTING_PASSES if 2 < size < len(pool) else 0):
            before = list(places)
            for place, member in enumerate(before):
                kept[member] = 0
                errors = scorer.with_each(kept)
                best = lowest_outside(errors, kept)
                places[place] = best if errors[best] < errors[member] - ROUNDING else member
                kept[places[place]] = 1
            if places == before:
                break
        yield kept.copy()


def complementariness(pool: Pool, rng: np.random.Generator) -> Path:
    """Add the member that is right most often where the vote so far is wrong or tied."""
    scorer = VoteScorer(pool)

    def cost(kept: Array) -> Array:
        return -scorer.sum_over_rows(scorer.row_losses(scorer.votes.at(kept)) > 0, 0.0)

    return forward_selection(pool, cost)


def margin_distance(pool: Pool, rng: np.random.Generator, *, target: ArrayLike = 1.0) -> Path:
    """Bring the mean of the members' signatures, +1 if right and -1 if wrong, near `target`."""
    goal = np.asarray(target, dtype=float)
    if goal.shape not in ((), (pool.n_rows,)) or not np.isfinite(goal).all():
        raise ValueError(f"target must be a finite number, or {pool.n_rows} of them, one per row")
    signatures = np.where(pool.labels == pool.targets, np.int8(1), np.int8(-1))
    distance = MeanScorer(signatures, pool.row_shares, kernels.SQUARE, np.full(pool.n_rows, goal))
    return forward_selection(pool, speed_up(distance).with_each)


def fes(pool: Pool, rng: np.random.Generator) -> Path:
    scorer, kept = VoteScorer(pool), np.ones(len(pool))
    yield kept.copy()
    for size in range(len(pool), 1, -1):
        votes = scorer.votes.at(kept)
        right = votes[scorer.is_target] / size
        stake = np.where(scorer.row_losses(votes) > 0, right, 1 - right)
        # Twice the stake where a member is right is its score plus a constant, and cannot cancel.
        kept[lowest_outside(scorer.sum_over_rows(2 * stake, 0.0), 1 - kept)] = 0
        yield kept.copy()


def kl_divergence(pool: Pool, rng: np.random.Generator, *, learning_rate: float = 1.0) -> Path:
    """Add the member whose AdaBoost row weights differ most from those of the members so far."""
    check_pairs(len(pool), matrices=5)
    logs = _replay_adaboost(pool, check_positive("learning_rate", learning_rate))
    cross = np.zeros((len(pool), len(pool)))
    for rows in blocks(logs.shape):
        cross += np.exp(logs[:, rows]) @ logs[:, rows].T
    one_way = cross.diagonal()[:, None] - cross
    divergences = np.where(one_way + one_way.T > 1e-10, one_way + one_way.T, 0)
    # With nothing kept all tie, so the path begins with AdaBoost's first member.
    path = forward_selection(pool, lambda kept: -(divergences @ kept))
    return (own_weights(pool, np.flatnonzero(kept)) for kept in path)


def _replay_adaboost(pool: Pool, learning_rate: float) -> Array:
    """The log of the row distribution that SAMME would have fitted each member on."""
    rows, n_classes = pool.row_shares > 0, pool.n_classes
    logs = np.empty((len(pool), rows.sum()))
    current = start = np.log(pool.row_shares[rows])
    for member, labels in enumerate(pool.labels):
        logs[member], wrong = current, (labels != pool.targets)[rows]
        error = np.exp(current[wrong]).sum()
        if error > 1 - 1 / n_classes + ROUNDING:
            current = start
        elif error > 0:
            say = learning_rate * np.log((1 - error) / error * (n_classes - 1))
            current = log_softmax(current + say * wrong)
    return logs


def forward_selection(pool: Pool, cost: Callable[[Array], Array]) -> Path:
    """Keep adding the member of lowest cost, which is a function of those kept so far."""
    kept = np.zeros(len(pool))
    for _ in range(len(pool)):
        kept = kept + equal_weights(pool, lowest_outside(cost(kept), kept))
        yield kept


def lowest_outside(costs: Array, kept: Array) -> int:
    """The first member of lowest cost among those not kept."""
    outside = (kept == 0).nonzero()[0]
    return int(outside[first_highest(-costs[outside])])
