"""Choosing a cascade that keeps a promise, by rows that took no part in the search."""

from bisect import bisect_left
from collections.abc import Iterable

import numpy as np
from scipy.optimize import brentq
from scipy.stats import beta

from evoens._options import option
from evoens._types import Array
from evoens._warning import warn
from evoens.blending.cascades.cascader import Cascader, ScoredRule
from evoens.blending.cascades.tables import Part
from evoens.blending.thresholds import class_thresholds, decide
from evoens.measures import METRICS, Metric
from evoens.measures.metrics import bind_to_pool
from evoens.models import Stages
from evoens.models.stages import leads_of
from evoens.problems.stack_fit import FLOOR
from evoens.shrinking.gaps import GapEstimator

CONFIDENCE = 0.95
_ERRORS = 1.645  # standard errors, for that confidence on one side


def alone(member: int, n_classes: int) -> Stages:
    """The cascade that decides just as one member does."""
    return Stages(
        np.array([member]),
        np.array([np.inf]),
        np.zeros(1),
        np.ones(1),
        np.zeros((1, n_classes)),
        np.full(n_classes, FLOOR),
        np.zeros(n_classes),
    )


def floored(threshold: float) -> float:
    """Where a threshold on a member's probability lies, once `alone` has added its floor."""
    return (threshold + FLOOR) / (1 + 2 * FLOOR)


def too_few_to_promise(max_changed: float, weights: Array, groups: Array | None) -> str | None:
    """Why the rows that have weight cannot show that so few decisions change, if they cannot."""
    needed = int(np.ceil(np.log(1 - CONFIDENCE) / np.log1p(-max_changed)))
    if (count := _independent_rows(weights, groups)) >= needed - 1e-6:
        return None
    unit = "rows" if groups is None else "groups"
    if count < (actual := _independent_rows(1.0 * (weights > 0), groups)) - 1e-6:
        needed, count, unit = (
            int(np.ceil(needed * actual / count)),
            actual,
            f"{unit} of such weights",
        )
    return (
        f"{option('max_changed', max_changed)} needs about {2 * needed:,} {unit}, of which "
        f"{needed:,} check it with {CONFIDENCE:.0%} confidence, and here {count:,.0f} can"
    )


def _independent_rows(weights: Array, groups: Array | None) -> float:
    """Kish's effective number, with each group as one row."""
    totals = weights if groups is None else np.bincount(groups, weights)
    return float(totals.sum() ** 2 / (totals @ totals)) if totals.any() else 0.0


def within_max_changed(
    rules: Iterable[Stages],
    cascader: Cascader,
    choosing: Part,
    judging: list[Part],
    max_changed: float,
) -> ScoredRule:
    """Cheap stages, and then the last member alone for the rows that they leave unsure.

    The parts' labels are that member's decisions. `choosing` picks the cheap stages, and the last
    margin must suit each of `judging`. A narrower margin only ever adds changes, so the narrowest
    whose count passes a binomial test keeps the promise at that test's level.
    """
    costs, full, threshold = choosing.pool.costs, len(choosing.pool) - 1, cascader.metric.threshold
    assert costs is not None
    assert not isinstance(threshold, str)
    last, allowed = (
        alone(full, choosing.pool.n_classes),
        _share_that_passes(max_changed, judging[0]),
    )

    def completed(cheap: Stages, part: Part) -> ScoredRule:
        probabilities, _ = part.run(cheap)
        leads = leads_of(np.log(probabilities.clip(min=1e-300)) - cheap.handicaps)
        changes = part.pool.row_shares * (decide(probabilities, threshold) != part.pool.targets)
        margin = _narrowest_margin(leads, changes, allowed)
        return cascader.try_out(cheap._then(last._replace(margins=np.array([margin]))), part)

    def last_margin(trial: ScoredRule) -> float:
        return float(trial.rule.margins[trial.rule.members == full].sum())

    beginnings = [rule._select(np.cumsum(rule.members == full) == 0) for rule in rules]
    if beginnings := [cheap for cheap in beginnings if len(cheap.members)]:
        best = min((completed(cheap, choosing) for cheap in beginnings), key=lambda own: own.cost)
        cheap = best.rule._select(best.rule.members != full)
        trial = max((completed(cheap, part) for part in judging), key=last_margin)
        if trial.cost < costs[full]:
            return trial
    return cascader.try_out(last, choosing)


def _share_that_passes(max_changed: float, part: Part) -> float:
    """The most changes on these rows for which Clopper and Pearson's bound is `max_changed`."""
    n = _independent_rows(part.pool.row_shares, part.groups)

    def excess(count: float) -> float:
        return float(beta.ppf(CONFIDENCE, count + 1, n - count) - max_changed)

    return 0.0 if excess(0) >= 0 else float(brentq(excess, 0, n * max_changed) / n)


def _narrowest_margin(leads: Array, changes: Array, allowed: float) -> float:
    """Just wide enough that the rows which it lets stop hold no more changes than are allowed."""
    surest_first = np.argsort(-leads)
    is_too_many = np.cumsum(changes[surest_first]) > allowed + 1e-12
    return float(leads[surest_first][is_too_many.argmax()] + 1e-6) if is_too_many.any() else 0.0


def best_member(metric: Metric, cascader: Cascader, part: Part) -> int:
    """The last member, unless another is better both in the metric and in its probabilities."""
    briers = bind_to_pool(METRICS["brier"], part.pool).member_errors

    def error(member: int) -> float:
        prediction = _as_decided(alone(member, part.pool.n_classes), cascader, part, metric)
        return metric.sign * part.score(metric, prediction, None)

    return int(min(np.flatnonzero(briers <= briers[-1])[::-1].tolist(), key=error))


def within_tolerance(
    rules: Iterable[Stages],
    cascader: Cascader,
    member: int,
    parts: tuple[Part, Part],
    metric: Metric,
    tolerance: float,
) -> ScoredRule:
    """The cheapest cascade that scores within the tolerance of one member, or else that member."""
    (choosing, judging), pool = parts, parts[1].pool
    best = cascader.try_out(alone(member, pool.n_classes), choosing)

    def prediction(trial: ScoredRule) -> Array:
        return _as_decided(trial.rule, cascader, judging, metric)

    at_a_half = metric if metric.threshold is None else Metric(metric, threshold=0.5)
    gaps = GapEstimator(
        at_a_half, prediction(best), pool.targets, pool.classes, pool.sample_weight, judging.groups
    )
    trials = (cascader.try_out(rule, choosing) for rule in rules)
    cheaper = [trial for trial in trials if trial.cost < best.cost]

    def is_within(trial: ScoredRule) -> bool:
        gap = gaps.gap(prediction(trial), tolerance)
        return gap.is_within(tolerance) and gap.measured + _ERRORS * gap.error <= tolerance

    # To try them all from the cheapest would find one that passes by luck.
    place = bisect_left(cheaper, True, key=is_within)
    if cheaper and tolerance:
        error = gaps.gap(prediction(cheaper[min(place, len(cheaper) - 1)]), np.inf).error
        # A metric of labels shows no difference that is smaller than one row's.
        needed = max(pool.n_rows * (error / tolerance) ** 2, metric.reads_labels / tolerance)
        if pool.n_rows < needed < np.inf:
            warn(
                f"The rows are too few to judge {option('tolerance', float(tolerance))} in "
                f"{metric.name}. The cascade may cost more than it need, or miss the tolerance. "
                f"About {2 * needed:,.0f} rows would do."
            )
    return [*cheaper, best][place]


def _as_decided(rule: Stages, cascader: Cascader, part: Part, metric: Metric) -> Array:
    """The probabilities; for a metric of labels, rescaled so that the threshold lies at a half."""
    probabilities, threshold = part.run(rule)[0], cascader.metric.threshold
    if threshold is None or not metric.reads_labels:
        return probabilities
    scaled = probabilities / class_thresholds(float(threshold), 1)
    return np.asarray(scaled / scaled.sum(axis=1, keepdims=True))
