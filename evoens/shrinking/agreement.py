"""Whether the labels agree with a large model, so that they may help to teach a small one.

A model fitted with weights, on undersampled rows or on a transformed target answers another
question than its labels ask. Nothing need be known about the fit: it shows in the model's output.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import special, stats
from scipy.optimize import minimize

from evoens._types import Array
from evoens.shrinking.warning import warn

_FALSE_ALARMS = 0.01  # how often labels that do agree are said not to, at worst
_MIN_CLASS_SHIFT = 0.1  # smaller differences in a class's share, relative to it, do not matter
_MIN_MEAN_SHIFT = 0.05  # nor do these in the mean target, in standard deviations
_MIN_STRETCH = 1.25  # nor these factors in its spread
_MAX_MEMBER_SHIFT = 0.5  # standard deviations; a median seldom lies so far from the mean
_MAX_OVERFIT = 1.25  # an ensemble fitted to noise errs at most this much more than a constant
_MAX_FITTED_ENTRIES = 200_000  # rows times classes


class Agreement(NamedTuple):
    """What to use wherever labels shape a small model. If they agree, these are as given."""

    agrees: bool
    targets: Array  # class indices; or values, which are the model's own if the labels disagree
    sample_weight: Array  # reweighted by class, so that the labels share the model's decisions
    comparable: bool = True  # False if even a score against the given labels means nothing


def check_agreement(
    prediction: Array,
    targets: Array,
    sample_weight: Array | None = None,
    fitted_spread: float | None = None,
    same_scale: bool = False,
) -> Agreement:
    """Compare a large model's prediction, out of bag or held out if possible, with the labels.

    `prediction` is (rows, classes) probabilities with class indices as `targets`, or (rows,)
    values. `fitted_spread` is the standard deviation of the model's own training target, if known.
    `same_scale` says that it was fitted on these very values, so a narrow output is only caution.
    Warns if the labels cannot be what the model predicts.
    """
    weight = np.ones(len(targets)) if sample_weight is None else sample_weight
    if prediction.ndim == 1:
        found = _compare_values(prediction, targets, weight, fitted_spread, same_scale)
        if not found.comparable:
            warn(
                f"The model predicts on another scale than y: {_describe(prediction, weight)}, "
                f"against {_describe(targets, weight)}. It is imitated on its own scale, and "
                "scored against its own output. If it was fitted on a transformed target, pass y "
                "transformed in the same way, or a TransformedTargetRegressor."
            )
        return found
    if contradicts(prediction, targets, weight):
        warn(
            "The model predicts one class where y has another, so it seems to have been fitted on "
            "other labels. It is imitated as it is, and scored against its own output. Pass y "
            "encoded as it was in the model's own fit."
        )
        return Agreement(False, prediction.argmax(axis=1), weight, comparable=False)
    if _has_class_shares(prediction, targets, weight):
        truth = 1.0 * (targets[:, None] == np.arange(prediction.shape[1]))
        return Agreement(not _is_worse_than_a_constant(prediction, truth, weight), targets, weight)
    offsets = _fit_calibration(prediction, targets, weight)[1]
    reweighted = weight * np.exp(-offsets)[targets]
    return Agreement(False, targets, reweighted * weight.sum() / reweighted.sum())


def members_agree(predictions: Iterable[Array], targets: Array, weight: Array) -> bool:
    """Whether regressors that were fitted one by one predict these values.

    A weak member narrows or shifts the mean, and dropping it is the point of pruning. So the best
    member must agree, and the middle one must not be shifted. Warns of a member that is far off.
    """
    shifts, errors, best, least_loss = [], [], targets, np.inf
    for prediction in predictions:
        shift, error = mean_and_error(prediction - targets, weight)
        shifts.append(shift)
        errors.append(error)
        if (loss := weight @ np.square(prediction - targets)) < least_loss:
            best, least_loss = prediction, loss
    if not _compare_values(best, targets, weight, None).agrees:
        return False
    spread, chance = _spread(targets, weight), stats.norm.isf(_FALSE_ALARMS / 2) * np.array(errors)
    beyond_chance = np.abs(shifts) - chance - 1e-6 * np.abs(targets).max()
    if beyond_chance.max() > _MAX_MEMBER_SHIFT * spread:
        member = beyond_chance.argmax()
        warn(
            f"Member {member} of estimator misses y by {shifts[member]:.3g} on average, where "
            "others predict it; fit every member on the target as y gives it."
        )
        return True
    return bool(abs(np.median(shifts)) <= max(_MIN_MEAN_SHIFT * spread, chance.min()))


def calibrate(probabilities: Array, targets: Array, weight: Array) -> Array:
    """The probabilities, sharpened and shifted by class to fit the labels."""
    exponent, offsets = _fit_calibration(probabilities, targets, weight)
    return np.asarray(special.softmax(exponent * _logarithm(probabilities) + offsets, axis=1))


def contradicts(probabilities: Array, targets: Array, weight: Array) -> bool:
    """Whether classes get clearly more probability on other classes' rows than on their own."""
    n_classes = probabilities.shape[1]
    counts = np.bincount(targets[weight > 0], minlength=n_classes)
    sums = np.zeros((n_classes, n_classes))
    np.add.at(sums, targets[weight > 0], probabilities[weight > 0])
    present = np.flatnonzero(counts)
    given = sums[np.ix_(present, present)] / counts[present, None]  # [true class, predicted class]
    variance = 0.25 / counts[present]  # the most that a mean of probabilities can have
    noise = np.sqrt(variance[:, None] + variance)
    own = given.diagonal()
    swapped = (given - own > 0.15 + 3 * noise) & (given > 2 * own)
    # A weak model shows it only over all the classes together.
    usual = np.average(probabilities, axis=0, weights=weight)
    lift = probabilities[np.arange(len(targets)), targets] - usual[targets]
    mean_lift, error = mean_and_error(lift, weight)
    return bool(swapped.any() or (len(targets) >= 50 and mean_lift < -0.01 - 4 * error))


def mean_and_error(values: Array, weight: Array) -> tuple[Array, Array]:
    """The weighted mean over the rows, and its standard error."""
    shares = weight / weight.sum()
    mean = shares @ values
    return mean, np.sqrt(np.square(shares) @ np.square(values - mean))


def _has_class_shares(probabilities: Array, targets: Array, weight: Array) -> bool:
    """Whether each class gets, on average, the probability that its share of the rows calls for."""
    n_classes = probabilities.shape[1]
    misses = probabilities - (targets[:, None] == np.arange(n_classes))
    excess, error = mean_and_error(misses, weight)
    shares = np.bincount(targets, weight, n_classes) / weight.sum()
    # A few rows of a rare class are often missed, and sometimes none, which shows no variance.
    row_share = np.square(weight).sum() / weight.sum() ** 2
    clear = np.abs(excess) > stats.norm.isf(_FALSE_ALARMS / n_classes) * error + row_share
    return not (clear & (np.abs(excess) > _MIN_CLASS_SHIFT * shares)).any()


def _is_worse_than_a_constant(output: Array, truth: Array, weight: Array) -> bool:
    """Whether a (rows, outputs) prediction is so far off that it must be of something else."""
    constant = np.average(truth, axis=0, weights=weight)
    excess = np.square(output - truth) - _MAX_OVERFIT * np.square(constant - truth)
    mean, error = mean_and_error(excess.sum(axis=1), weight)
    return bool(mean > stats.norm.isf(_FALSE_ALARMS) * error)


def _fit_calibration(probabilities: Array, targets: Array, weight: Array) -> tuple[float, Array]:
    """The exponent and class offsets of the best fit of softmax(exponent * log p + offsets).

    An exponent changes no decision, so the offsets alone say how far the labels' decisions are
    from the model's. Weighting each class by exp(-offset) undoes them.
    """
    n_classes = probabilities.shape[1]
    most = max(2000, _MAX_FITTED_ENTRIES // n_classes)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(weight))[:most]
    logs, shares = _logarithm(probabilities[rows]), weight[rows] / weight[rows].sum()
    truth = targets[rows, None] == np.arange(n_classes)
    ridge = 0.1 / len(rows)  # keeps the offsets finite where the classes separate

    def loss(parameters: Array) -> tuple[float, Array]:
        exponent, offsets = parameters[0], parameters[1:]
        fitted = special.log_softmax(exponent * logs + offsets, axis=1)
        misses = shares[:, None] * (np.exp(fitted) - truth)
        gradient = np.append((misses * logs).sum(), misses.sum(axis=0) + ridge * offsets)
        return -shares @ fitted[truth] + ridge * offsets @ offsets / 2, gradient

    bounds = [(1, 10)] + [(None, None)] * n_classes
    found = minimize(loss, np.append(1, np.zeros(n_classes)), jac=True, bounds=bounds).x
    return float(found[0]), found[1:]


def _logarithm(probabilities: Array) -> Array:
    return np.asarray(np.log(probabilities + 0.002 / probabilities.shape[1]))


def _spread(values: Array, weight: Array) -> float:
    centred = values - np.average(values, weights=weight)
    return float(np.sqrt(np.average(centred**2, weights=weight)))


def _describe(values: Array, weight: Array) -> str:
    return f"mean {np.average(values, weights=weight):.3g} and spread {_spread(values, weight):.3g}"


def _compare_values(
    prediction: Array,
    targets: Array,
    weight: Array,
    fitted_spread: float | None,
    same_scale: bool = False,
) -> Agreement:
    def mean(values: Array) -> float:
        return float(np.average(values, weights=weight))

    def exceeds(values: Array, limit: float = 0.0) -> bool:
        """Whether the mean of the values is above the limit, and clearly above zero."""
        estimate, error = mean_and_error(values, weight)
        return bool(estimate > max(limit, stats.norm.isf(_FALSE_ALARMS / 2) * error))

    centred, predicted = targets - mean(targets), prediction - mean(prediction)
    spread, misses = _spread(targets, weight), targets - prediction
    rounding = 1e-6 * np.abs(targets).max()
    least_shift = max(_MIN_MEAN_SHIFT * spread, rounding)
    shifted = exceeds(misses, least_shift) or exceeds(-misses, least_shift)

    slope = mean(predicted * centred) / (mean(predicted**2) or 1)
    if same_scale:
        too_narrow = too_wide = False
    elif fitted_spread is None:  # a cautious model's output is narrow too, so this proves less
        too_narrow = exceeds(predicted * (centred - _MIN_STRETCH * predicted))
        too_wide = exceeds(predicted**2 - (_MIN_STRETCH * centred) ** 2)
    else:
        too_narrow = exceeds(centred**2 - (_MIN_STRETCH * fitted_spread) ** 2)
        # Heavy tails make most samples too narrow, but do not make the predictions overshoot.
        too_wide = exceeds(fitted_spread**2 - (_MIN_STRETCH * centred) ** 2) and exceeds(
            predicted * (predicted - _MIN_STRETCH * centred)
        )
    unrelated = _is_worse_than_a_constant(prediction[:, None], targets[:, None], weight)
    if not (shifted or too_narrow or too_wide or unrelated) or np.abs(misses).max() <= rounding:
        return Agreement(True, targets, weight)

    # A change of units removes most of the error, or the output all but ignores the units of y.
    rescaled_misses = centred - slope * predicted
    other_scale = exceeds(misses**2 - 2 * rescaled_misses**2) or (
        exceeds(predicted * centred) and not 1 / 5 < slope < 5 and fitted_spread is not None
    )
    return Agreement(False, prediction, weight, comparable=same_scale or not other_scale)
