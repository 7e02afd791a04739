"""Cross-validation of any ways to combine a pool's models."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from evoens._checks import check_count
from evoens._types import Array
from evoens._warning import warn
from evoens.measures import Metric
from evoens.pool import Pool
from evoens.rows.holding_out import deal_folds

BEST_SINGLE = "best single model"

# Fits on the first rows, and gives each way's score on the second.
ScoreFold: TypeAlias = Callable[[Array, Array], dict[str, float]]


class FoldScores(NamedTuple):
    """The score of each way, in a column, on each fold that could be scored."""

    table: pd.DataFrame
    shares: Array  # of the rows' weight, in each of those folds
    refusal: str  # what the metric said of a fold that it could not score


def check_folds(folds: int) -> None:
    if check_count("folds", folds, least=0) == 1:
        raise ValueError("folds must be at least 2, or 0 for no cross-validation")


def assign_folds(pool: Pool, groups: Array | None, n_folds: int, rng: np.random.Generator) -> Array:
    """Each row's fold, of no more folds than can each hold two classes."""
    if pool.classes is None:
        return deal_folds(np.zeros(pool.n_rows), groups, n_folds, rng)
    second_largest = np.sort(np.bincount(pool.targets, minlength=2))[-2]
    return deal_folds(pool.targets, groups, np.clip(second_largest, 1, n_folds), rng)


def score_folds(pool: Pool, score_fold: ScoreFold, folds: Array) -> FoldScores:
    scores, fold_weights, refusal = [], [], ""
    for fold in np.unique(folds):
        held = folds == fold
        if _can_score(pool, held) and _can_score(pool, ~held):
            try:
                scores.append(score_fold(np.flatnonzero(~held), np.flatnonzero(held)))
                fold_weights.append(pool.row_shares[held].sum())
            except ValueError as error:  # the metric took all the rows, but may need every class
                refusal = f"; on a fold the metric said: {error}"
    return FoldScores(pd.DataFrame(scores), np.divide(fold_weights, sum(fold_weights)), refusal)


def summarise(
    pool: Pool,
    groups: Array | None,
    score_fold: ScoreFold,
    n_folds: int,
    rng: np.random.Generator,
    metric: Metric,
    fitted: pd.DataFrame,
) -> pd.DataFrame:
    """The table that users see. `fitted` has each way's "loss", "members" and perhaps "cost"."""
    summary = pd.DataFrame()
    if n_folds:
        folds = assign_folds(pool, groups, n_folds, rng)
        summary = _cross_validate(pool, score_fold, folds, metric.sign)
    summary = summary.reindex(index=fitted.index, columns=["score", "gain", "gain_error"])
    summary["fitted_score"], summary["models"] = fitted["loss"], fitted["members"]
    return summary.join(fitted.filter(["cost"])).rename_axis(columns=metric.name)


def _cross_validate(pool: Pool, score_fold: ScoreFold, folds: Array, sign: float) -> pd.DataFrame:
    """Each way's mean `score`, its `gain` on the best single model, and that's `gain_error`.

    `sign` is the metric's. Folds that cannot be scored are left out, with a warning.
    """
    table, shares, refusal = score_folds(pool, score_fold, folds)
    if table.empty:
        warn(f"there are too few rows or groups of each class to cross-validate{refusal}")
        return pd.DataFrame()
    if refusal:
        warn(f"the summary rests on only {len(table)} of the folds{refusal}")
    gains = sign * table.rsub(table[BEST_SINGLE], axis=0)
    return pd.DataFrame(
        {"score": shares @ table, "gain": shares @ gains + 0.0, "gain_error": gains.sem()}
    )


def _can_score(pool: Pool, rows: Array) -> bool:
    targets = pool.targets[rows & (pool.row_shares > 0)]
    return len(targets) > 1 and (pool.classes is None or bool(np.ptp(targets)))
