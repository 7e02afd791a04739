"""Backward elimination and one-in-one-out, and their rules (Ivascu 2023, 3.6, 5.2 and 5.3)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from evoens._ties import first_highest
from evoens._types import Array
from evoens.measures import pairs
from evoens.measures.diversities import member_coherence
from evoens.measures.losses import ambiguity, make_scorer
from evoens.measures.metrics import Metric
from evoens.measures.scorers import Scorer, VoteScorer
from evoens.pool import Pool
from evoens.pruners.paths import Path, equal_weights


@dataclass
class Evidence:
    """What a rule may ask about each of the current members."""

    pool: Pool
    loss: Metric
    rng: np.random.Generator

    def error_without(self, members: Array) -> Array:
        return self._scorer.without_each(members)

    def ambiguity_without(self, members: Array) -> Array:
        # Summed from both ends, so that one huge loss cannot swamp the others by subtraction.
        errors = self.own_error(members)
        before, after = np.cumsum([0, *errors[:-1]]), np.cumsum([0, *errors[:0:-1]])[::-1]
        return ambiguity((before + after) / (len(members) - 1), self.error_without(members))

    def own_error(self, members: Array) -> Array:
        errors: Array = self._scorer.member_errors[members]
        return errors

    def own_zero_one(self, members: Array) -> Array:
        errors: Array = self._votes.member_errors[members]
        return errors

    def error_minus_coherence(self, members: Array) -> Array:
        coherence = member_coherence(self.pool, self._agreement, equal_weights(self.pool, members))
        difference: Array = self.own_zero_one(members) - coherence
        return difference

    def chance(self, members: Array) -> Array:
        return self.rng.random(len(members))

    @cached_property
    def _scorer(self) -> Scorer:
        return make_scorer(self.pool, self.loss)

    @cached_property
    def _votes(self) -> VoteScorer:
        return VoteScorer(self.pool)

    @cached_property
    def _agreement(self) -> Array:
        return pairs.agreement(self.pool)


Question: TypeAlias = Callable[[Evidence, Array], Array]  # a value for each current member


class Rule(NamedTuple):
    summary: str
    drop_highest: Question
    regression: bool = True
    needs_ambiguity: bool = False


def _lowest(question: Question) -> Question:
    return lambda evidence, members: -question(evidence, members)


RULES = {
    "most_ambiguous": Rule(
        "keep the most ambiguous ensemble", Evidence.ambiguity_without, needs_ambiguity=True
    ),
    "least_ambiguous": Rule(
        "keep the least ambiguous ensemble",
        _lowest(Evidence.ambiguity_without),
        needs_ambiguity=True,
    ),
    "lowest_ensemble_error": Rule("keep the best ensemble", _lowest(Evidence.error_without)),
    "highest_ensemble_error": Rule("keep the worst ensemble", Evidence.error_without),
    "drop_highest_error": Rule("drop the worst member", Evidence.own_error),
    "drop_lowest_error": Rule("drop the best member", _lowest(Evidence.own_error)),
    "random": Rule("drop a random member", Evidence.chance),
    # Error minus own ambiguity is an increasing function of the error alone (Theorem 2).
    "drop_worst_zero_one": Rule(
        "drop the largest 0-1 error minus ambiguity", Evidence.own_zero_one, regression=False
    ),
    "drop_best_zero_one": Rule(
        "drop the smallest 0-1 error minus ambiguity",
        _lowest(Evidence.own_zero_one),
        regression=False,
    ),
    "drop_worst_coherence": Rule(
        "drop the largest 0-1 error minus coherence",
        Evidence.error_minus_coherence,
        regression=False,
    ),
    "drop_best_coherence": Rule(
        "drop the smallest 0-1 error minus coherence",
        _lowest(Evidence.error_minus_coherence),
        regression=False,
    ),
}


def backward(rule: Rule, pool: Pool, rng: np.random.Generator, *, loss: Metric) -> Path:
    evidence, members = Evidence(pool, loss, rng), np.arange(len(pool))
    yield equal_weights(pool, members)
    while len(members) > 1:
        members = _drop_one(rule, evidence, members)
        yield equal_weights(pool, members)


def one_in_one_out(
    rule: Rule, pool: Pool, size: int, rng: np.random.Generator, *, loss: Metric
) -> Array:
    evidence, order = Evidence(pool, loss, rng), rng.permutation(len(pool))
    members = order[:size]
    for newcomer in order[size:]:
        members = _drop_one(rule, evidence, np.sort(np.append(members, newcomer)))
    return equal_weights(pool, members)


def _drop_one(rule: Rule, evidence: Evidence, members: Array) -> Array:
    return np.delete(members, first_highest(rule.drop_highest(evidence, members)))
