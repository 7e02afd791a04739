"""What the labels add to a large model's predictions, for a small model to imitate.

Labels are too noisy to fit directly: a search that tries hard learns their noise. Nor can they
judge the large model, which may have memorised them. So they act through models that cannot
memorise: a pilot that imitates the large model with a few leaves, a booster stopped early and, for
regression, a kernel smoother.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import expit, log_softmax, softmax
from threadpoolctl import threadpool_limits

from evoens._types import Array
from evoens.trees.binned_rows import BinnedRows
from evoens.trees.boosting import boost
from evoens.trees.smoothing import smooth
from evoens.trees.sum_edits import grow_greedily
from evoens.trees.sum_fit import SumFit

MIN_LABELS = 250  # fewer say too little to improve on the large model
_PILOT_ROWS = 6000
_PILOT_LEAVES = 32
_EXPONENTS = (0.7, 3.0)
_MAX_OFFSET = 0.5  # in log odds, between the labels' decisions and the pilot's
_FOLDS = 5
_TRUSTED, _DISTRUSTED = 1.2, 1.6  # the denoised labels' error on held rows, over the pilot's


class Advice(NamedTuple):
    """The power that calibrates the large model, and a denoised label for every row.

    `noise` is the share of a regression's variance that none of the models explains.
    """

    exponent: float = 1.0
    denoised: Array | None = None
    trust: float = 0.0
    noise: float = 0.0


def consult_labels(
    rows: BinnedRows, n_real: int, y: Array, groups: Array | None, rng: np.random.Generator
) -> Advice:
    """`y` belongs to the first of `rows`, and those from `n_real` on are synthetic."""
    if len(y) < MIN_LABELS:
        return Advice()
    labelled = rows.take(np.arange(len(y)), rows.weights[: len(y)])
    labelled = replace(labelled, targets=_as_targets(y, rows))
    pilot = _fit_pilot(rows, n_real, rng)
    judged = pilot.on(labelled)

    exponent = 1.0
    if rows.family.name != "identity":
        slope, offsets = _calibrate(judged)
        if np.ptp(offsets) > _MAX_OFFSET * slope and rows.family.name == "logistic":
            return Advice()  # the large model favours a class, but hid that by memorising
        exponent = _matching_exponent(pilot, slope)
    if rows.family.name == "softmax":
        return Advice(exponent)  # a booster for each class would cost more than the search

    with threadpool_limits(1, "blas"):  # so that sums round alike, whatever the cores
        denoised, out_of_fold = _denoise(labelled, _deal_folds(len(y), groups, rng), rows, rng)
    denoised_error, pilot_error = (
        float(labelled.weights @ np.square(prediction - labelled.targets[0]))
        for prediction in (out_of_fold, _predict(judged.scores[0], rows))
    )
    trust = np.interp(denoised_error / max(pilot_error, 1e-30), (_TRUSTED, _DISTRUSTED), (1, 0))
    noise = 0.0
    if rows.family.name == "identity":
        total_error = float(labelled.weights @ np.square(labelled.targets[0]))
        noise = min(denoised_error, pilot_error, total_error) / max(total_error, 1e-30)
    return Advice(exponent, denoised[None], float(trust), noise)


def sharpened(rows: BinnedRows, exponent: float) -> BinnedRows:
    """The rows with their probabilities raised to a power, which changes no decision."""
    if exponent == 1:
        return rows
    powers = _probabilities(rows).clip(min=0) ** np.float32(exponent)
    powers /= powers.sum(axis=0)
    return replace(rows, targets=powers[-len(rows.targets) :])


def _as_targets(y: Array, rows: BinnedRows) -> Array:
    classes = np.arange(max(2, len(rows.targets)))
    return rows.as_targets(y if rows.family.name == "identity" else y[:, None] == classes)


def _fit_pilot(rows: BinnedRows, n_real: int, rng: np.random.Generator) -> SumFit:
    some = n_real + rng.permutation(len(rows) - n_real)[:_PILOT_ROWS]
    weights = rows.weights[some]
    pilot = SumFit.constant(rows.take(some, weights * n_real / weights.sum()))
    grow_greedily(pilot, min(_PILOT_LEAVES + 4 * len(rows.targets), n_real // 20), rng)
    return pilot


def _calibrate(fit: SumFit) -> tuple[float, Array]:
    """The factor on the scores, and the offset for each class, that best fit the rows' labels."""
    some = slice(4 * _PILOT_ROWS)  # the labelled rows are in random order
    scores, truth = _class_scores(fit)[:, some], _probabilities(fit.rows)[:, some]
    weights = fit.rows.weights[some]

    def loss(changes: Array) -> tuple[float, Array]:
        fitted = log_softmax((1 + changes[0]) * scores + changes[1:, None], axis=0)
        misses = weights * (np.exp(fitted) - truth)
        gradient = np.append((misses * scores).sum(), misses.sum(axis=1))
        return changes @ changes - (weights * truth * fitted).sum(), 2 * changes + gradient

    changes = minimize(loss, np.zeros(1 + len(scores)), jac=True, method="L-BFGS-B", tol=1e-5).x
    return 1 + float(changes[0]), changes[1:]


def _matching_exponent(pilot: SumFit, slope: float) -> float:
    """The power at which the large model's targets would make the pilot `slope` times as sure."""
    scores = _class_scores(pilot)
    wanted = softmax(slope * scores, axis=0)

    def excess(exponent: float) -> float:
        taught = _probabilities(sharpened(pilot.rows, exponent))
        return float(((taught - wanted) * scores).sum(axis=0) @ pilot.rows.weights)

    low, high = _EXPONENTS
    if not pilot.trees:
        return 1.0
    if excess(low) < 0 < excess(high):
        return float(brentq(excess, low, high, xtol=0.01))
    return low if excess(low) >= 0 else high


def _deal_folds(n_rows: int, groups: Array | None, rng: np.random.Generator) -> Array:
    """A fold for each row, with groups kept whole if there are enough of them."""
    units = np.unique(groups, return_inverse=True)[1] if groups is not None else np.zeros(1, int)
    if units.max() + 1 < _FOLDS:
        units = np.arange(n_rows)
    fold: Array = rng.permutation(units.max() + 1)[units] % _FOLDS
    return fold


def _denoise(
    labelled: BinnedRows, fold: Array, rows: BinnedRows, rng: np.random.Generator
) -> tuple[Array, Array]:
    """A prediction of every row's label, and of the labelled rows' out of fold."""
    labelled = replace(labelled, ridge=3 * labelled.ridge)
    boosted, boosted_held = _cross_fit(
        lambda training, held: boost(training, held, rng).on(rows).scores[0], labelled, fold
    )
    if rows.family.name == "logistic":
        return expit(boosted), expit(boosted_held)
    smoothed, smoothed_held = _cross_fit(partial(smooth, rows=rows), labelled, fold)
    step, residual = smoothed_held - boosted_held, labelled.targets[0] - boosted_held
    weighted_step = labelled.weights * step
    best_share = float(np.clip(weighted_step @ residual / max(weighted_step @ step, 1e-30), 0, 1))
    return boosted + best_share * (smoothed - boosted), boosted_held + best_share * step


def _cross_fit(
    score_rows: Callable[[BinnedRows, BinnedRows], Array], labelled: BinnedRows, fold: Array
) -> tuple[Array, Array]:
    """The mean over folds of `score_rows(training, held)`, and each label's score out of fold."""
    by_fold = []
    for held_fold in range(_FOLDS):
        parts = np.flatnonzero(fold != held_fold), np.flatnonzero(fold == held_fold)
        by_fold.append(score_rows(*(labelled.take(part, labelled.weights[part]) for part in parts)))
    scores: Array = np.array(by_fold, dtype=np.float32)
    return scores.mean(axis=0), scores[fold, np.arange(len(fold))].astype(float)


def _predict(score: Array, rows: BinnedRows) -> Array:
    return score if rows.family.name == "identity" else np.asarray(expit(score))


def _class_scores(fit: SumFit) -> Array:
    scores = np.array(fit.scores, dtype=float)
    return np.vstack([-scores / 2, scores / 2]) if fit.rows.family.name == "logistic" else scores


def _probabilities(rows: BinnedRows) -> Array:
    return np.vstack([1 - rows.targets, rows.targets]) if rows.family.name == "logistic" else rows.targets
