import random
import sys
import tomllib
import warnings
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import moocore
import numpy as np
import pytest
from literal import random_pool
from pymoo.algorithms.moo import moead, nsga2
from pymoo.core.population import Population as PymooPopulation
from pymoo.core.problem import Problem as PymooProblem
from pymoo.operators.survival.rank_and_crowding import RankAndCrowding
from pytest import approx
from searchkit import (
    FOR_ANY,
    POOL,
    TRADING_OFF,
    Knapsack,
    WeightedSelection,
    costs,
    non_dominated,
    same,
    small,
)
from sklearn.datasets import load_wine

from evoens import Constraint, Objective, check_strategy, diversity, prune, search
from evoens.measures import score
from evoens.operators import Box, Subset
from evoens.problems import (
    PatternSelection,
    Problem,
    ROCOptimisation,
    TreeSelection,
    WeightOptimisation,
)
from evoens.strategies import STRATEGIES
from evoens.strategies.nsga2 import tournament
from evoens.strategies.population import Population
from evoens.studies import run_study

every_name = pytest.mark.parametrize("name", STRATEGIES)


@every_name
def test_every_strategy_keeps_the_contract(name):
    filters = list(warnings.filters)
    check_strategy(small(name), evaluations=101)
    assert ("ignore", None, Warning, None, 0) not in set(warnings.filters) - set(filters)


@every_name
def test_the_archive_is_the_front_of_exactly_the_budget(name):
    problem = Knapsack()
    result = search(problem, small(name), 157, random_state=0)
    seen = np.array(problem.seen)
    assert len(seen) == result.evaluations == 157
    seen = seen[problem.feasible(seen)]
    expected = seen[non_dominated(costs(problem.columns(seen)[:, :2], problem.objectives))]
    assert sorted(result.archive.genomes.tolist()) == np.unique(expected, axis=0).tolist()
    assert problem.feasible(result.genomes).all()
    assert (len(result.genomes) > 1) == STRATEGIES[name].trade_off


@every_name
def test_no_strategy_depends_on_units(name):
    units = 2.0 ** np.array([-20, 20, 20, -20])
    plain, scaled = (
        search(Knapsack(units=u), small(name), 150, random_state=0) for u in (units**0, units)
    )
    assert np.array_equal(plain.genomes, scaled.genomes)


@pytest.mark.parametrize("name", FOR_ANY)
def test_a_product_of_spaces_with_three_objectives_runs(name):
    problem = WeightedSelection(POOL)
    result = search(problem, small(name), 100, random_state=0)
    assert result.values == approx(problem.evaluate(result.genomes))
    assert not problem.space.violation(result.archive.genomes).any()
    assert non_dominated(costs(result.archive.values, result.objectives)).all()


@every_name
@pytest.mark.parametrize("objectives", ["error", ("error", "cost", "size", "kappa", "mcc")])
def test_one_objective_and_five(name, objectives):
    problem = WeightOptimisation(POOL, objectives, sparse=True)
    result = search(problem, small(name), 60, random_state=0)
    assert result.evaluations == 60
    assert result.values == approx(problem.evaluate(result.genomes))


@pytest.mark.parametrize("name", [name for name in STRATEGIES if name != "random_search"])
def test_a_narrow_feasible_region_is_found(name):
    problem = Knapsack()
    problem.constraints = [Constraint("bulk", at_most=0.7), Constraint("food", at_least=0.1)]
    assert not problem.feasible(problem.sample(1000, np.random.default_rng(0))).any()
    assert len(search(problem, small(name), 500, random_state=0).genomes)


@pytest.mark.parametrize("name", sorted(STRATEGIES.keys() - TRADING_OFF))
def test_a_later_objective_decides_among_ties(name):
    class Plateau(Problem):
        objectives, space = (Objective(name="side"), Objective(name="miss")), Box(-5, 5, 3)

        def evaluate(self, genomes):
            return np.column_stack([genomes[:, 0] < 0, ((genomes - [-1, 2, 3]) ** 2).sum(axis=1)])

    result = search(Plateau(), small(name), 900, random_state=0)
    assert result.genomes == approx(np.array([[0, 2, 3]]), abs=0.15)


@pytest.fixture(scope="module")
def enumerated():
    problem = TreeSelection(random_pool(2, 16), None, ("error", "cost"))
    values = problem.evaluate(np.array(list(product([False, True], repeat=16)))[1:])
    return problem, values[moocore.is_nondominated(values)]


def share_of_hypervolume(values, true_front):
    best, extent = true_front.min(axis=0), np.ptp(true_front, axis=0)
    volumes = [moocore.hypervolume((v - best) / extent, ref=1.1) for v in (values, true_front)]
    return volumes[0] / volumes[1]


@pytest.mark.parametrize("name", [name for name in TRADING_OFF if name != "random_search"])
def test_95_percent_of_the_true_hypervolume_from_3_percent_of_the_subsets(name, enumerated):
    problem, true_front = enumerated
    result = search(problem, name, 2000, random_state=0)
    assert share_of_hypervolume(result.values, true_front) > 0.95


def test_nsga2_searches_as_well_as_pymoos():
    problem = TreeSelection(random_pool(3, 60), 8)

    def mean_volume(strategy):
        results = [search(problem, strategy, 400, random_state=seed) for seed in range(8)]
        return np.mean([moocore.hypervolume(r.values * [1, -1], ref=[1, 0]) for r in results])

    ours, theirs = mean_volume(STRATEGIES["nsga2"](population=20)), mean_volume(nsga2.NSGA2(20))
    assert ours == approx(theirs, rel=0.02)
    assert ours > 1.04 * mean_volume("random_search")


@pytest.mark.parametrize("n_objectives", [2, 3, 4])
@pytest.mark.parametrize("seed", range(3))
def test_nsga2_keeps_the_survivors_that_pymoo_keeps(n_objectives, seed):
    rng = np.random.default_rng(seed)
    F, violations = rng.random((80, n_objectives)), (rng.random(80) - 0.2 - 0.3 * seed).clip(0)
    theirs = PymooPopulation.new(X=np.arange(80), F=F, G=violations[:, None])
    kept = RankAndCrowding().do(PymooProblem(n_ieq_constr=1), theirs, n_survive=45)
    ours = Population(np.arange(80), F, F, violations).fittest(45)
    # Both break ties between the ends of a front arbitrarily.
    differing = set(ours.genomes) ^ set(kept.get("X"))
    assert all(theirs[i].get("crowding") == np.inf for i in differing)


def test_a_tournament_goes_by_violation_then_dominance_then_crowding():
    def share_of_second(costs, violations, crowding):
        costs = np.array(costs)
        parents = Population(costs, costs, costs, np.array(violations), None, np.array(crowding))
        return tournament(parents, 4000, np.random.default_rng(0)).mean()

    # A quarter of the time it meets itself.
    assert share_of_second([[1, 1], [0, 0]], [0, 1], [0, 0]) == approx(0.25, abs=0.03)
    assert share_of_second([[0, 1], [1, 1]], [0, 0], [0, 9]) == approx(0.25, abs=0.03)
    assert share_of_second([[0, 1], [1, 0]], [0, 0], [1, np.inf]) == approx(0.75, abs=0.03)


def test_the_whole_grid_of_elites_can_be_read():
    problem = Knapsack(Subset(10))
    options = {"descriptors": lambda genomes: genomes.sum(axis=1), "ranges": (0.5, 10.5)}
    elites = search(problem, "map_elites", 400, random_state=0, cells=10, **options).elites
    seen = np.array(problem.seen)
    seen = seen[problem.feasible(seen)]
    best = [
        max(problem.columns(seen[seen.sum(axis=1) == size])[:, 0], default=np.nan)
        for size in range(1, 11)
    ]
    assert elites.grid == approx(np.array(best), nan_ok=True)
    assert np.array_equal(elites.cells + 1, elites.genomes.sum(axis=1, keepdims=True))
    assert elites.edges == approx(np.array([np.arange(0.5, 11)]))


def test_named_descriptors_put_the_best_of_each_size_and_correlation_in_its_cell():
    pool, seen = random_pool(0, 8), []

    def recorded(genomes, rng):
        seen.extend(children := problem.space.mutate(genomes, rng))
        return children

    def described(genome):
        return [genome.sum(), diversity(pool, "correlation", genome / genome.sum())]

    problem = TreeSelection(pool, None, "error", mutation=recorded)
    seen.extend(first := problem.sample(50, np.random.default_rng(0)))
    options = {"descriptors": ["size", "correlation"], "ranges": [[0.5, 8.5], [-1, 1]], "cells": 8}
    elites = search(problem, "map_elites", 300, random_state=0, initial=first, **options).elites
    expected = np.full((8, 8), np.nan)
    for genome in seen[:300]:
        size, correlation = described(genome)
        cell = size - 1, min(7, int(4 * (correlation + 1) + 1e-6))
        expected[cell] = np.fmin(expected[cell], score(pool, "error", genome)[0])
    assert elites.grid == approx(expected, nan_ok=True)
    assert elites.descriptors == approx(np.array([described(g) for g in elites.genomes]))


def test_the_grid_finds_its_own_ranges_and_reads_a_problems_own_objective_by_name():
    sparse = WeightOptimisation(POOL, "error", sparse=True)
    result = search(sparse, "map_elites", 600, random_state=0, descriptors=("size", "correlation"))
    assert result.elites.edges[0, [0, -1]].tolist() == [1, len(POOL)]
    assert len(result.elites) > 30
    assert result.values[0, 0] == result.archive.values[0, 0]
    elites = search(Knapsack(), "map_elites", 100, random_state=0, descriptors="weight").elites
    assert np.array_equal(elites.descriptors, elites.values[:, 1:])


def test_a_study_file_names_descriptors():
    def grid_axes(outcome):
        return len(outcome.result.elites.edges) if outcome.result else 0

    study = """
    repeats = 1
    datasets = ["cancer"]
    pools = [{ size = 10 }]
    sizes = [4]

    [[methods]]
    name = "search"
    problem = "WeightOptimisation"
    strategy = { name = "map_elites", descriptors = ["size", "correlation"] }
    evaluations = 100
    """
    results = run_study(tomllib.loads(study) | {"measures": [grid_axes]}, progress=False)
    assert results.loc[results["method"].eq("search"), "grid_axes"].tolist() == [2]


@pytest.mark.parametrize(
    ("problem", "descriptors", "message"),
    [
        (TreeSelection(POOL), ["size", "corelation"], "unknown objective 'corelation'"),
        (TreeSelection(POOL), [], "descriptors must be a function of genomes, or names"),
        (Knapsack(), "size", "Knapsack cannot measure 'size'"),
    ],
)
def test_a_descriptor_that_cannot_be_had_is_named(problem, descriptors, message):
    with pytest.raises((ValueError, TypeError), match=message):
        search(problem, "map_elites", 100, random_state=0, descriptors=descriptors)


def test_map_elites_names_the_package_that_it_needs(monkeypatch):
    monkeypatch.setitem(sys.modules, "ribs.archives", None)
    with pytest.raises(ImportError, match="pip install ribs"):
        search(Knapsack(), "map_elites", 10)


def test_cma_es_on_one_gene_and_on_many_leaves_the_global_generator_alone():
    before = np.random.get_state()[1:3]  # noqa: NPY002
    for genes in 1, 320:
        assert search(Knapsack(Box(0, 1, genes)), "cma_es", 170, random_state=0).evaluations == 170
    assert np.random.get_state()[2] == before[1]  # noqa: NPY002
    assert np.array_equal(np.random.get_state()[1], before[0])  # noqa: NPY002


@pytest.mark.parametrize(
    ("problem", "name"),
    [
        (PatternSelection(*load_wine(return_X_y=True), 3), "nsga2"),
        (TreeSelection(POOL, 4, ("roc_auc", "kappa")), "mu_plus_lambda"),
        (WeightOptimisation(POOL, size=4), "cma_es"),
        (ROCOptimisation(POOL), "nsga3"),
    ],
)
def test_threads_share_a_problem_and_a_strategy(problem, name):
    def run(seed):
        return search(
            problem, strategy, 300, random_state=seed, callback=lambda _: not random.random()
        )

    strategy, interval = small(name), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(2) as threads:
            together = list(threads.map(run, range(2)))
    finally:
        sys.setswitchinterval(interval)
    assert all(map(same, together, map(run, range(2))))


@pytest.mark.parametrize("name", ["nsga2", "moead", "one_plus_one"])
@pytest.mark.parametrize("initial", ["baselines", ["margin_distance"]])
def test_a_search_from_the_baselines_misses_none_of_their_points(name, initial):
    pool, objectives = random_pool(1, 40), ("error", "size")
    problem = TreeSelection(pool, None, objectives)
    found = search(problem, small(name), 300, random_state=0, initial=initial).archive.values
    for size in range(1, 41):
        point = score(pool, objectives, prune(pool, "margin_distance", size))
        assert (found <= point + 1e-12).all(axis=1).any()


def test_baselines_suit_a_fixed_size_and_weights():
    greedy = score(POOL, "error", prune(POOL, "greedy", 3))[0]
    for problem in WeightOptimisation(POOL, "error", size=3), WeightOptimisation(POOL, "error"):
        assert search(problem, "cma_es", 20, initial="greedy").values[0, 0] < greedy + 1e-4
    start = search(TreeSelection(POOL, 3), "nsga2", 1, initial="margin_distance").best()
    assert np.array_equal(start, prune(POOL, "margin_distance", 3) > 0)


def test_baselines_suit_a_mask_with_weights():
    problem, weights = WeightedSelection(POOL), prune(POOL, "greedy", 5)
    point = score(POOL, problem.objectives, weights)
    assert problem.evaluate(problem.encode([weights]))[0] == approx(point)
    found = search(problem, "nsga2", 100, random_state=0, initial="baselines")
    assert found.archive.values[:, 0].min() <= point[0] + 1e-12
    problem.space = Box(-1, 1, len(POOL))
    with pytest.raises(ValueError, match=r"give it a method encode\(weights\)"):
        search(problem, "nsga2", initial="baselines")


def test_a_refusal_names_what_the_user_chose():
    with pytest.raises(ValueError, match="pymoo's DE needs continuous genes"):
        search(TreeSelection(POOL), "differential_evolution")
    with pytest.raises(ValueError, match="for 2 objectives, and WeightedSelection has 3"):
        search(WeightedSelection(POOL), moead.MOEAD(np.eye(2)))


@pytest.mark.parametrize("name", ["nsga2", "nsga3", "mu_plus_lambda", "differential_evolution"])
def test_a_population_that_could_never_be_made_is_refused(name):
    with pytest.raises(ValueError, match="population must be from"):
        search(Knapsack(), name, 100, population=10**9)
