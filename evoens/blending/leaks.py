"""Notices predictions that look too good to be out of fold, reversed, or like none at all."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np

from evoens._types import Array
from evoens.blending.correlation import Correlations, truth
from evoens.pool import Pool, effective_rows

LEAP = 5  # how many times smaller a suspect's unexplained share is than the next model's
MOST_UNEXPLAINED = 0.15  # by a suspect
LEAST_UNEXPLAINED = 0.02  # by the next model; below this the task is simply easy
FEWEST_MISTAKES = 10  # the next model's, in rows; fewer can vanish by luck
HONEST_SLOPES = 0.5, 1.7
BEYOND_CHANCE = 4.5  # standard errors of a correlation


def doubts(pool: Pool, names: list[Any], counting: Collection[Any]) -> Iterator[str]:
    """A warning for each kind of fault that the models' predictions seem to have.

    `counting` names the classifiers whose scores were whole numbers.
    """
    correlations = Correlations(pool)
    evidence = _evidence(pool, correlations)

    def listed(models: Iterable[int]) -> str:
        return ", ".join(repr(names[model]) for model in models)

    if leaky := listed(_find_suspects(pool, correlations.unexplained)):
        yield (
            f"the predictions of {leaky} score suspiciously well, and may not be out of fold; if "
            "a model was fitted on these rows, its weight and the summary are both too high"
        )
    if backwards := listed(np.flatnonzero(evidence < -BEYOND_CHANCE)):
        yield f"the predictions of {backwards} are worse than chance{_expected_classes(pool)}"
    if evidence.max() > BEYOND_CHANCE:
        unrelated = np.flatnonzero(abs(evidence) < BEYOND_CHANCE).tolist()
        if counters := listed(
            model
            for model in unrelated
            if names[model] in counting or (pool.classes is None and counts(pool.stored[model]))
        ):
            yield (
                f"the values of {counters} look like ids or fold numbers, not predictions; leave "
                "them out, as they spoil the plain mean"
            )


def check_direction(pool: Pool, scored: Collection[Any]) -> None:
    """Refuse scores that are worse than chance, which a stack could turn into a perfect model.

    Left out of a weak model's fit, a row is marked by a slight shift away from its own class.
    """
    evidence = _evidence(pool, Correlations(pool))
    for name, own in zip(pool.names or (), evidence, strict=True):
        if name in scored and own < -BEYOND_CHANCE:
            raise ValueError(
                f"the scores of {name!r} are worse than chance{_expected_classes(pool)}, where a "
                "higher score or rank must mean a likelier class. If they are a weak model's "
                "leave-one-out predictions, they give the labels away: leave that model out"
            )


def _evidence(pool: Pool, correlations: Correlations) -> Array:
    """Each model's correlation with the target, in standard errors."""
    return np.asarray(correlations.with_target * np.sqrt(effective_rows(pool)))


def _expected_classes(pool: Pool) -> str:
    if pool.classes is None:
        return ""
    labels = pool.classes.tolist()
    return (
        f"; one column is read as the probability of {labels[1]!r}, and a column for each class "
        f"in the order {labels!r:.200}"
        if len(labels) == 2
        else f"; their columns are read in the order {labels!r:.200}"
    )


def counts(values: Array) -> bool:
    """Whether they are whole numbers that differ."""
    return bool(np.ptp(values) > 0 and not (values % 1).any())


def _find_suspects(pool: Pool, unexplained: Array) -> list[int]:
    """The models, at most half of all, that lie a leap ahead of the rest for no honest reason."""
    order = unexplained.argsort(kind="stable")
    ahead, behind = unexplained[order[:-1]], unexplained[order[1:]]
    is_leap = (LEAP * ahead < behind) & (ahead < MOST_UNEXPLAINED)
    is_leap &= behind > max(LEAST_UNEXPLAINED, FEWEST_MISTAKES / pool.n_rows)
    leaps = np.flatnonzero(is_leap[: len(pool) // 2])
    if not len(leaps):
        return []
    n_ahead = leaps[-1] + 1
    runner_up = order[n_ahead]
    return sorted(int(m) for m in order[:n_ahead] if not _leaves_only_noise(pool, m, runner_up))


def _leaves_only_noise(pool: Pool, model: int, other: int) -> bool:
    """Whether the other model's residuals hold this one's in full.

    What an honest model cannot predict, no other can, so the slope of the other's residuals on
    its own is 1. A model that has seen the answers has shrunk that shared part, or lost it.
    """
    target = truth(pool)
    own, others = (pool.stored[model] - target).ravel(), (pool.stored[other] - target).ravel()
    low, high = HONEST_SLOPES
    return bool(low * (own @ own) < own @ others < high * (own @ own))
