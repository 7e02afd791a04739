import math
import pickle

import numpy as np
import pytest
from cascadekit import COSTS, ladder
from pytest import approx
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.metrics import accuracy_score, log_loss

from evoens import Constraint, Pool, check_problem, search
from evoens.blending.cascades.searches import (
    MARGINS,
    SIMPLE_WAYS,
    GuidedCascades,
    evolve,
)
from evoens.problems import CascadeSelection, Problem


def make_pool(n_rows=300, n_classes=3, **settings):
    return Pool(*ladder(n_rows, n_classes), costs=COSTS, **settings)


def literal(stages, predictions):
    """One row at a time, as the docstring of `Stages` says it."""
    n_members, n_rows, n_classes = predictions.shape
    probabilities, called = np.empty((n_rows, n_classes)), np.zeros((n_members, n_rows), bool)
    for row in range(n_rows):
        scores = [0.0] * n_classes
        for member, margin, keep, weight, offsets in zip(*stages[:5], strict=True):
            second, first = sorted(scores - stages.handicaps)[-2:]
            if first - second < margin:
                called[member, row] = True
                logs = np.log(predictions[member, row] + stages.floors)
                scores = [
                    keep * s + weight * v + o for s, v, o in zip(scores, logs, offsets, strict=True)
                ]
        probabilities[row] = [math.exp(s) / sum(map(math.exp, scores)) for s in scores]
    return probabilities, called


@pytest.mark.parametrize(
    "settings", [{}, {"calibrate": False}, {"thresholds": [0.6, 0.3, 0.1]}], ids=str
)
def test_the_kernel_and_combine_follow_the_literal_rule(settings):
    weights = np.random.default_rng(0).integers(3, size=300)
    pool, rng = make_pool(sample_weight=weights), np.random.default_rng(0)
    problem = CascadeSelection(
        pool, objectives=("log_loss", "accuracy", "cost", "size"), **settings
    )
    genomes = problem.mutate(problem.sample(12, rng), rng)
    for genome, values in zip(genomes, problem.evaluate(genomes), strict=True):
        probabilities, called = literal(problem.decode(genome), pool.predictions)
        combined, marked = problem.combine(genome, pool.predictions)
        assert combined == approx(probabilities)
        assert np.array_equal(marked, called)
        expected = [
            log_loss(pool.y, probabilities, sample_weight=weights),
            accuracy_score(pool.y, probabilities.argmax(axis=1), sample_weight=weights),
            np.average(pool.costs @ called, weights=weights),
        ]
        assert values[:3] == approx(expected)
        assert values[3] == called.any(axis=1).sum()


@pytest.mark.parametrize("n_classes", [2, 5])
def test_the_kernel_scores_any_genome_as_the_plain_combine_does(n_classes):
    limit = Constraint("roc_auc", at_least=0.5)
    problem = CascadeSelection(make_pool(200, n_classes), 3, ("brier", "cost"), constraints=limit)
    genomes = np.random.default_rng(0).uniform(-3, 5, (60, 12))  # repeats, and out of bounds
    assert problem.evaluate(genomes) == approx(Problem.evaluate(problem, genomes))


def test_it_keeps_the_contract_of_a_problem():
    check_problem(CascadeSelection(make_pool()))
    check_problem(CascadeSelection(make_pool().subset([0])))


@pytest.mark.parametrize("strategy", ["one_plus_one", "nsga2", "gsemo", "sms_emoa"])
def test_a_search_keeps_its_limits(strategy):
    pool = make_pool()
    problem = CascadeSelection(pool, size=2, max_cost=6)
    found = search(problem, strategy, 300, random_state=0, initial="baselines")
    for genome in found.genomes:
        called = problem.combine(genome, pool.predictions)[1]
        assert (pool.costs @ called).mean() <= 6
        assert called.any(axis=1).sum() <= 2
    assert found.values[:, 0].min() < log_loss(pool.y, pool.predictions[0])


def test_a_pickled_problem_scores_the_same_and_holds_no_copy_of_the_pool():
    problem = CascadeSelection(make_pool())
    genomes = problem.sample(5, np.random.default_rng(0))
    values, stored = problem.evaluate(genomes), pickle.dumps(problem)
    assert pickle.loads(stored).evaluate(genomes) == approx(values)
    assert len(stored) < 1.7 * len(pickle.dumps(problem.pool))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: CascadeSelection(Pool([[1.0]], [2.0], task="regression")), "how sure it is"),
        (lambda: CascadeSelection(make_pool(), max_cost=0.5), "below 1"),
        (lambda: CascadeSelection(make_pool(), thresholds=[1, 0, 1]), "above 0"),
        (lambda: CascadeSelection(make_pool()).evaluate(np.full((1, 16), np.nan)), "NaN"),
    ],
)
def test_bad_input_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize("of_labels", [False, True])
def test_the_expected_loss_is_that_under_the_guides_probabilities(of_labels):
    pool, thresholds = make_pool(), np.array([1, 0.5, 0.25])
    guide = pool.predictions[-1]
    problem = GuidedCascades(pool, of_labels, guide, thresholds=thresholds)
    genomes = problem.sample(8, np.random.default_rng(0))
    for genome, (loss, cost) in zip(genomes, problem.evaluate(genomes), strict=True):
        probabilities, called = problem.combine(genome, pool.predictions)
        if of_labels:
            is_wrong = (probabilities / thresholds).argmax(axis=1)[:, None] != np.arange(3)
            by_truth = is_wrong / thresholds
        else:
            by_truth = ((probabilities[:, None] - np.eye(3)) ** 2).sum(axis=2)
        assert loss == approx((guide * by_truth).sum(axis=1).mean(), rel=1e-4)
        assert cost == approx((pool.costs @ called).mean())


def test_a_stages_weights_are_those_of_the_least_log_loss():
    pool = make_pool()
    guide, (first, second) = pool.predictions[-1], np.log(pool.predictions[:2] + 0.002)
    problem = GuidedCascades(pool, False, guide, calibrate=False)
    stages = problem.decode(problem._chains([[0, 1]], [20])[0])

    def loss(genes):
        scores = genes[0] * stages.weights[0] * first + genes[1] * second
        return -(guide * log_softmax(scores, axis=1)).sum() + 2 * ((genes - 0.5) ** 2).sum()

    assert [stages.keeps[1], stages.weights[1]] == approx(minimize(loss, [1, 1]).x, abs=0.01)


def test_every_pair_finds_the_best_pair_and_margin_for_each_cost():
    problem = GuidedCascades(make_pool(), False)
    found = SIMPLE_WAYS["pairs"](problem)
    pairs = [(a, b) for a in range(4) for b in range(a + 1, 4)]
    for loss, cost in problem.evaluate(problem._chains(pairs, MARGINS)):
        assert found.losses[found.costs <= cost].min() <= loss
    assert max(len(problem.decode(genome).members) for genome in found.genomes) == 2


def test_one_threshold_calls_the_cheapest_first_with_one_margin():
    problem = GuidedCascades(make_pool(), False)
    cascades = [problem.decode(genome) for genome in SIMPLE_WAYS["one_threshold"](problem).genomes]
    assert max(len(stages.members) for stages in cascades) > 2
    for stages in cascades:
        assert (np.diff(stages.members) > 0).all()
        assert len(set(stages.margins[1:])) <= 1


@pytest.mark.parametrize("way", SIMPLE_WAYS)
def test_evolution_beats_each_simple_way_across_the_budgets(way):
    problem, budgets = GuidedCascades(make_pool(600), False), np.geomspace(2, 60, 8)
    fronts = evolve(problem, 3000, np.random.default_rng(0)), SIMPLE_WAYS[way](problem)
    ours, theirs = (f.losses[f.costs.searchsorted(budgets, "right") - 1] for f in fronts)
    assert ours.mean() < theirs.mean()
    assert (np.diff(fronts[1].losses) < 0).all()
