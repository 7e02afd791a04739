"""Choosing a cascade that keeps a promise, by rows that took no part in the search."""

from collections.abc import Iterable
from itertools import takewhile

import numpy as np
from scipy.optimize import brentq
from scipy.stats import beta

from evoens._options import option
from evoens._types import Array
from evoens._warning import warn
from evoens.blending.cascades.cascader import Cascader, Trial
from evoens.blending.cascades.tables import Part
from evoens.blending.thresholds import Thresholds, class_thresholds, decide, positive_column
from evoens.measures import Metric
from evoens.models import Stages
from evoens.models.stages import leads_of
from evoens.problems.stack_fit import FLOOR
from evoens.shrinking.gaps import GapEstimator

CONFIDENCE = 0.95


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
    return (
        f"{option('max_changed', max_changed)} needs about {2 * needed:,} {unit}, of which "
        f"{needed:,} check it with {CONFIDENCE:.0%} confidence, and here {count:,.0f} can"
    )


def _independent_rows(weights: Array, groups: Array | None) -> float:
    """Kish's effective number, with each group as one row."""
    totals = weights if groups is None else np.bincount(groups, weights)
    return float(totals.sum() ** 2 / (totals @ totals)) if totals.any() else 0.0


def within_max_changed(
    rules: Iterable[Stages], cascader: Cascader, parts: tuple[Part, Part], max_changed: float
) -> Trial:
    """Cheap stages, and then the last member's own decision for the rows that they leave unsure.

    The labels of the `parts` are that member's decisions. The first chooses the cheap stages, and
    the second sets the last margin. A narrower margin only ever adds changes, so the narrowest
    whose count passes a binomial test keeps the promise at that test's level.
    """
    (choosing, judging), threshold = parts, cascader.metric.threshold
    costs, full = choosing.pool.costs, len(choosing.pool) - 1
    assert costs is not None
    assert not isinstance(threshold, str)

    def changes(probabilities: Array, part: Part) -> Array:
        is_changed = decide(probabilities, threshold) != part.pool.targets
        return np.asarray(part.pool.row_shares * is_changed)

    last = alone(full, choosing.pool.n_classes)
    strays = changes(judging.run(last)[0], judging).sum()
    if (allowed := _share_that_passes(max_changed, judging) - strays) < 0:
        raise ValueError(
            f"the full model's predict differs from its probabilities on {strays:.1%} of the rows, "
            f"so no cascade of probabilities can promise {option('max_changed', max_changed)}"
        )

    def completed(cheap: Stages, part: Part) -> tuple[float, Stages]:
        probabilities, reached = part.run(cheap)
        leads = leads_of(np.log(probabilities.clip(min=1e-300)) - cheap.handicaps)
        margin = _narrowest_margin(leads, changes(probabilities, part), allowed)
        row_costs = costs[cheap.members] @ reached + costs[full] * (leads < margin)
        rule = cheap._then(last._replace(margins=np.array([margin])))
        return float(part.pool.row_shares @ row_costs), rule

    beginnings = [rule._select(np.cumsum(rule.members == full) == 0) for rule in rules]
    if beginnings := [cheap for cheap in beginnings if len(cheap.members)]:
        best = min(beginnings, key=lambda cheap: completed(cheap, choosing)[0])
        cost, rule = completed(best, judging)
        if cost < costs[full]:
            return cascader.try_out(rule, judging)
    return cascader.try_out(last, judging)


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


def within_tolerance(
    rules: Iterable[Stages], cascader: Cascader, parts: tuple[Part, Part], tolerance: float
) -> Trial:
    """The cheapest cascade that scores within the tolerance of the best member, or that member."""
    (choosing, judging), metric = parts, cascader.metric
    pool = judging.pool
    singles = (cascader.try_out(alone(m, pool.n_classes), choosing) for m in range(len(pool)))
    best = min(singles, key=lambda trial: metric.sign * trial.score)

    def prediction(trial: Trial) -> Array:
        return _with_threshold_built_in(
            judging.run(trial.rule)[0], trial.threshold, metric, judging
        )

    at_a_half = Metric(metric, threshold=0.5) if metric.threshold is not None else metric
    gaps = GapEstimator(
        at_a_half, prediction(best), pool.targets, pool.classes, pool.sample_weight, judging.groups
    )
    trials = (cascader.try_out(rule, choosing) for rule in rules)
    chosen, judged = best, None
    for judged in takewhile(lambda trial: trial.cost < best.cost, trials):
        if gaps.gap(prediction(judged), tolerance).is_within(tolerance):
            chosen = judged
            break
    error = 0.0 if judged is None else gaps.gap(prediction(judged), np.inf).error
    if 0 < tolerance < error < np.inf:
        needed = (pool.n_rows + choosing.pool.n_rows) * (error / tolerance) ** 2
        warn(
            f"The rows are too few to judge {option('tolerance', float(tolerance))}: a difference "
            f"in {metric.name} has a standard error of about {error:.2g} on them. The cascade may "
            f"cost more than it need, or miss the tolerance. About {needed:,.0f} rows would do."
        )
    return chosen


def _with_threshold_built_in(
    probabilities: Array, threshold: Thresholds, metric: Metric, part: Part
) -> Array:
    """Rescaled so that the most probable class is the one that the thresholds give."""
    if threshold is None:
        return probabilities
    scaled = probabilities / class_thresholds(
        threshold, positive_column(metric.positive, part.pool.classes)
    )
    return np.asarray(scaled / scaled.sum(axis=1, keepdims=True))
