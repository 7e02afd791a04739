"""A user's own strategy, and what `check_strategy` makes of it."""

import random

import numpy as np
import pytest
from searchkit import POOL, Knapsack

from evoens import check_problem, check_strategy, search
from evoens.problems import TreeSelection


class Sampler:
    """A strategy that uses only the budget's first interface, with a fault if one is asked for."""

    def __init__(self, fault=None):
        self.fault = fault

    def run(self, problem, budget, rng):
        rng = np.random.default_rng() if self.fault == "unseeded" else rng
        genomes = problem.sample(1, rng) if self.fault == "fresh" else budget.first_genomes(1, rng)
        values = budget.evaluate(genomes)
        budget.report(genomes, values)
        while budget.remaining > (self.fault == "lazy"):
            children = problem.sample(1, rng)
            if self.fault == "alone":
                budget.spend(1)
                scores = problem.evaluate(children)[:, :2]
            else:
                scores = budget.evaluate(children)
            genomes, values = np.vstack([genomes, children]), np.vstack([values, scores])
            budget.report(genomes, -values if self.fault == "negated" else values)
        if self.fault == "global":
            random.random()


@pytest.mark.parametrize("fault", [None, "alone"])
def test_a_strategy_that_knows_nothing_of_constraints_gives_only_feasible_genomes(fault):
    problem = Knapsack()
    result = search(problem, Sampler(fault), 60, random_state=0)
    assert problem.feasible(result.genomes).all()
    assert np.array_equal(result.genomes, result.archive.genomes)
    assert fault or len(problem.seen) == 60
    check_strategy(Sampler(fault), evaluations=30)
    check_problem(problem)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("unseeded", "not deterministic"),
        ("fresh", "ignores the initial genomes"),
        ("lazy", "spends 29 evaluations of a budget of 30"),
        ("negated", "values that are not those of its genomes"),
        ("global", "global random generator"),
    ],
)
def test_check_strategy_names_the_mistake(fault, message):
    with pytest.raises(ValueError, match=message):
        check_strategy(Sampler(fault), evaluations=30)


class Climber:
    """Varies one genome by `step(problem, genomes, rng)`, and may ask for too much at the end."""

    def __init__(self, step, overshoots=False):
        self.step, self.overshoots = step, overshoots

    def run(self, problem, budget, rng):
        genomes = budget.first_genomes(1, rng)
        while budget.remaining or self.overshoots:
            budget.report(genomes, budget.evaluate(genomes))
            genomes = self.step(problem, genomes, rng)


ONE_KIND = {
    "bits, by xor": lambda _, x, rng: x ^ (rng.random(x.shape) < 0.1),
    "bits, as a mask": lambda _, x, rng: rng.random(x.shape) < rng.random(x.shape)[x].sum() / 40,
    "reals": lambda p, x, rng: (x + rng.normal(size=x.shape)).clip(p.space.lower, p.space.upper),
}


@pytest.mark.parametrize("step", ONE_KIND.values(), ids=ONE_KIND)
def test_check_strategy_judges_a_strategy_on_the_kind_of_genome_that_it_is_for(step):
    check_strategy(Climber(step), evaluations=30)
    with pytest.raises(ValueError, match="0 remain"):
        check_strategy(Climber(step, overshoots=True), evaluations=30)


def test_check_strategy_notices_steps_without_survivors():
    class Silent:
        def run(self, problem, budget, rng):
            budget.evaluate(budget.first_genomes(budget.remaining, rng))
            budget.report()

    with pytest.raises(ValueError, match="does not report its survivors"):
        check_strategy(Silent(), evaluations=30)


def test_check_strategy_excuses_no_failure_on_the_users_own_problem():
    with pytest.raises(ValueError, match="must be of type bool"):
        check_strategy(Climber(ONE_KIND["reals"]), TreeSelection(POOL), evaluations=30)
