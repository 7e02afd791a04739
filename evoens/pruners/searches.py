"""Pruners that search: by evolution for a subset, or by BFGS for weights."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from evoens._types import Array
from evoens.measures.losses import Loss, make_scorer
from evoens.measures.objectives import check_costs
from evoens.measures.scorers import MeanScorer
from evoens.operators import subsets
from evoens.pool import Pool
from evoens.problems import TreeSelection
from evoens.problems.tree_selection import affordable
from evoens.pruners.paths import equal
from evoens.strategies import NSGA2, OnePlusOne, Strategy, search
from evoens.strategies.driver import Callback


def subset_search(
    strategy: Callable[[], Strategy], objectives: tuple[str, ...], free: bool = False
) -> Callable[..., Array]:
    """A pruner that takes the best genome, by the first objective, of at most `size` members."""

    def pruner(
        pool: Pool,
        size: int | None,
        rng: np.random.Generator,
        *,
        loss: Loss,
        max_cost: float | None,
        evaluations: int = 25_000,
        max_time: float | None = None,
        callback: Callback | None = None,
        progress: bool = False,
    ) -> Array:
        if size is not None and max_cost is not None:
            size = min(size, affordable(pool, max_cost))
        problem = TreeSelection(pool, None if free else size, objectives, loss, max_cost=max_cost)
        initial = None
        if max_cost is not None:  # the cheapest members, so that a feasible genome is always held
            cheapest = np.argsort(check_costs(pool), kind="stable")[: problem.size or 1]
            initial = equal(pool, cheapest)[None] > 0
        if free:  # small sizes first, as a uniform draw would seldom meet them
            sizes = np.geomspace(1, min(len(pool), 2 * (size or len(pool))), 50).round()
            small = [subsets.sample(1, len(pool), rng, int(s)) for s in sizes]
            initial = np.vstack(small if initial is None else [initial, *small])
        result = search(
            problem,
            strategy(),
            evaluations,
            random_state=rng,
            initial=initial,
            max_time=max_time,
            callback=callback,
            progress=progress,
        )
        return problem.decode(result.genomes[result.genomes.sum(axis=1) <= (size or len(pool))][0])

    return pruner


evolve_trees = subset_search(OnePlusOne, ("ambiguity", "error"))
nsga2 = subset_search(NSGA2, ("error", "ambiguity"))
pareto_size = subset_search(NSGA2, ("error", "size"), free=True)


def bfgs_weights(pool: Pool, size: int | None, rng: np.random.Generator, *, loss: Loss) -> Array:
    """Maximise the ambiguity over softmax weights. Every member is kept, whatever `size`."""
    scorer = make_scorer(pool, loss, reused=False)
    if not isinstance(scorer, MeanScorer):
        raise ValueError(f"method 'bfgs_weights' needs a gradient, and {loss.name!r} has none")
    found = minimize(
        negative_ambiguity, rng.standard_normal(len(pool)), (scorer,), "BFGS", jac=True
    )
    weights: Array = softmax(found.x).clip(min=1e-300)
    return weights


def negative_ambiguity(genes: Array, scorer: MeanScorer) -> tuple[float, Array]:
    """Its value and gradient at the softmax of `genes`."""
    w = softmax(genes)
    slope = scorer.gradient(w) - scorer.member_errors
    return scorer.errors(w[None])[0] - w @ scorer.member_errors, w * (slope - w @ slope)
