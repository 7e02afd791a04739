"""From a model, rows and a budget to a front of small models, their scores, and the choice."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from evoens._checks import draw_seed
from evoens._types import Model, Table, Task
from evoens.measures.metrics import Metric, check_metric
from evoens.models.sizes import count_leaves, count_pickled_bytes
from evoens.shrinking.budgets import Budget, climb
from evoens.shrinking.large_model import LargeModel
from evoens.shrinking.small_model import Grower, Rows, SmallModel
from evoens.shrinking.tolerance import Gap, smallest_within
from evoens.shrinking.trials import (
    NoTrialError,
    Scorer,
    can_start_afresh,
    fit_copy,
    has_been_fitted,
    rows_to_score,
    set_up_trial,
)
from evoens.shrinking.warning import warn

# The remedy comes first, as pandas prints only the start of a long text.
_SEEN = (
    "Scores need unseen rows, with rows='held_out', or an unfitted model. The large model was "
    "fitted on these rows, which flatters both scores."
)
_COPIED = "The scores are those of a copy of the large model, fitted without the rows held out."


class Point(NamedTuple):
    """A small model with the size of its file and its score."""

    small: SmallModel
    n_bytes: int | None
    score: float


class _Tried(NamedTuple):
    """A point, the model that stood for it in the trial, and how that scored."""

    point: Point
    scored: SmallModel
    gap: Gap


@dataclass(frozen=True, eq=False)
class Compression:
    """What a fit leaves: the front, from the smallest model, and the large model's figures."""

    points: list[Point]
    large_leaves: int | None
    large_bytes: int | None
    large_score: float
    metric: str
    scored_on: str  # "held_out" or "training"
    note: str

    def table(self) -> pd.DataFrame:
        return pd.DataFrame(
            {
                "leaves": [point.small.n_leaves for point in self.points],
                "bytes": pd.array([point.n_bytes for point in self.points], "Int64"),
                "loss": [point.score for point in self.points],
                "scored_on": self.scored_on,
            }
        )

    def summary(self, point: Point) -> pd.DataFrame:
        honest = self.scored_on == "held_out"
        return pd.DataFrame(
            {
                "leaves": pd.array([self.large_leaves, point.small.n_leaves], "Int64"),
                "bytes": pd.array([self.large_bytes, point.n_bytes], "Int64"),
                "score": [self.large_score, point.score] if honest else np.nan,
                "metric": self.metric,
                "scored_on": self.scored_on,
                "note": self.note,
            },
            index=["before", "after"],
        )


def compress_model(
    model: Model,
    task: Task,
    rows: Rows,
    unlabelled: Table | None,
    *,
    budget: Budget,
    metric: Metric,
    held_out: bool,
    progress: bool,
    rng: np.random.Generator,
) -> tuple[Compression, Point]:
    """Compress a model, fitting it first if need be. Returns the front and its chosen point."""
    seed = draw_seed(rng)
    if held_out and not has_been_fitted(model) and can_start_afresh(model):
        raise ValueError("rows='held_out' needs a fitted estimator")
    fitted_here = not has_been_fitted(model)
    fitted = fit_copy(model, rows, seed) if fitted_here else model
    large = LargeModel(fitted, task, rows.X, rows.y)
    grower = Grower(large, rows, unlabelled, budget.for_file, seed, fitted_here)

    trial_grower = None
    try:
        model_for, note = _source_of_trial_model(model, large, budget, held_out, seed)
        trial = set_up_trial(model_for, task, rows, metric, rng)
    except NoTrialError as reason:
        scorer, note = Scorer(large, rows_to_score(rows, task, rng), metric), str(reason)
        if budget.tolerance is not None:
            warn(f"The tolerance is judged on the training rows, so it may not hold. {note}")
    else:
        scorer = trial.scorer
        trial_grower = Grower(
            trial.large, trial.rows, unlabelled, budget.for_file, seed, fitted_here
        )

    tried: list[_Tried] = []

    def judged() -> Iterator[tuple[Point, Gap]]:
        for small, max_leaves, n_bytes in climb(grower, budget, progress):
            scored = small if trial_grower is None else trial_grower.grow(max_leaves)
            gap = scorer.gap(scored, budget.tolerance)
            tried.append(_Tried(Point(small, n_bytes, gap.score), scored, gap))
            yield tried[-1].point, gap

    candidates, chosen = judged(), None
    if budget.tolerance is not None:
        chosen = smallest_within(budget.tolerance, candidates, metric.name, _in_words)
    if chosen is None or budget.limits_size:
        deque(candidates, maxlen=0)  # the front goes on to the limit
    if chosen is None:
        chosen = tried[-1].point if trial_grower is None else _largest_sound(tried, scorer)

    by_leaves = {point.small.n_leaves: point for point in [*(t.point for t in tried), chosen]}
    compression = Compression(
        [by_leaves[n_leaves] for n_leaves in sorted(by_leaves)],
        count_leaves(large.final),
        count_pickled_bytes(fitted),
        scorer.before,
        metric.name,
        "training" if trial_grower is None else "held_out",
        note,
    )
    return compression, chosen


def score_both(
    fitted: Model, task: Task, rows: Rows, small: SmallModel, test: Rows, metric: str
) -> list[float]:
    """The scores on `test` of a large model, and of the small one that was made with `rows`."""
    large = LargeModel(fitted, task, rows.X, rows.y)
    scorer = Scorer(large, test, check_metric(metric, task))
    return [scorer.before, scorer.gap(small).score]


def _source_of_trial_model(
    model: Model, large: LargeModel, budget: Budget, held_out: bool, seed: int
) -> tuple[Callable[[Rows], Model], str]:
    """How to get a large model that has not seen a trial's held rows, and a note for the user.

    A forest's out-of-bag rows would not do: the small model learns of them from the other trees.
    """
    refit = partial(fit_copy, model, seed=seed)
    if held_out:
        return (lambda _: model) if has_been_fitted(model) else refit, ""
    if not can_start_afresh(model) or (has_been_fitted(model) and budget.tolerance is None):
        raise NoTrialError(_SEEN)
    if not has_been_fitted(model):
        return refit, ""
    if not getattr(large.final, "bootstrap", False):  # a forest costs less than the search
        warn(
            "A tolerance is judged on rows that the large model has not seen, so a copy of it is "
            "fitted without some rows. To avoid that, pass other rows with rows='held_out'."
        )
    return refit, _COPIED


def _largest_sound(tried: list[_Tried], scorer: Scorer) -> Point:
    """The largest model, unless the trial clearly shows that it overfits; then the best."""
    largest, best = tried[-1], min(reversed(tried), key=lambda one: one.gap.measured)
    overfits = best is not largest and scorer.is_clearly_worse(largest.scored, best.scored)
    return best.point if overfits else largest.point


def _in_words(point: Point) -> str:
    return f"{point.small.n_leaves} leaves"
