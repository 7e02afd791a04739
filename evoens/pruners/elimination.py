"""Backward elimination and one-in-one-out, and their rules (Ivascu 2023, 3.6, 5.2 and 5.3)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from evoens._ties import first_highest
from evoens._types import Array
from evoens.measures import pairs
from evoens.measures.diversities import member_coherence
from evoens.measures.losses import Loss, ambiguity, make_scorer
from evoens.measures.scorers import Scorer, VoteScorer
from evoens.pool import Pool
from evoens.pruners.paths import Path, equal


@dataclass
class Evidence:
    """What a rule may ask about each of the current members."""

    pool: Pool
    loss: Loss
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

    def own_coherence(self, members: Array) -> Array:
        return member_coherence(self.pool, self._agreement, equal(self.pool, members))

    @cached_property
    def _scorer(self) -> Scorer:
        return make_scorer(self.pool, self.loss)

    @cached_property
    def _votes(self) -> VoteScorer:
        return VoteScorer(self.pool)

    @cached_property
    def _agreement(self) -> Array:
        return pairs.agreement(self.pool)


class Rule(NamedTuple):
    summary: str
    drop_highest: Callable[[Evidence, Array], Array]
    regression: bool = True


RULES = {
    "most_ambiguous": Rule("keep the most ambiguous ensemble", lambda e, m: e.ambiguity_without(m)),
    "least_ambiguous": Rule(
        "keep the least ambiguous ensemble", lambda e, m: -e.ambiguity_without(m)
    ),
    "lowest_ensemble_error": Rule("keep the best ensemble", lambda e, m: -e.error_without(m)),
    "highest_ensemble_error": Rule("keep the worst ensemble", lambda e, m: e.error_without(m)),
    "drop_highest_error": Rule("drop the worst member", lambda e, m: e.own_error(m)),
    "drop_lowest_error": Rule("drop the best member", lambda e, m: -e.own_error(m)),
    "random": Rule("drop a random member", lambda e, m: e.rng.random(len(m))),
    # Error minus own ambiguity is an increasing function of the error alone (Theorem 2).
    "drop_worst_zero_one": Rule(
        "drop the largest 0-1 error minus ambiguity", lambda e, m: e.own_zero_one(m), False
    ),
    "drop_best_zero_one": Rule(
        "drop the smallest 0-1 error minus ambiguity", lambda e, m: -e.own_zero_one(m), False
    ),
    "drop_worst_coherence": Rule(
        "drop the largest 0-1 error minus coherence",
        lambda e, m: e.own_zero_one(m) - e.own_coherence(m),
        False,
    ),
    "drop_best_coherence": Rule(
        "drop the smallest 0-1 error minus coherence",
        lambda e, m: e.own_coherence(m) - e.own_zero_one(m),
        False,
    ),
}


def backward(rule: Rule, pool: Pool, rng: np.random.Generator, *, loss: Loss) -> Path:
    evidence, members = Evidence(pool, loss, rng), np.arange(len(pool))
    yield equal(pool, members)
    while len(members) > 1:
        members = _drop_one(rule, evidence, members)
        yield equal(pool, members)


def one_in_one_out(
    rule: Rule, pool: Pool, size: int, rng: np.random.Generator, *, loss: Loss
) -> Array:
    evidence, order = Evidence(pool, loss, rng), rng.permutation(len(pool))
    members = order[:size]
    for newcomer in order[size:]:
        members = _drop_one(rule, evidence, np.sort(np.append(members, newcomer)))
    return equal(pool, members)


def _drop_one(rule: Rule, evidence: Evidence, members: Array) -> Array:
    return np.delete(members, first_highest(rule.drop_highest(evidence, members)))
