"""The public `search`, which can also start from the answers of pruning methods."""

import os
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from evoens._types import Array, Seed
from evoens.pool import Pool
from evoens.problems.checked import CheckedProblem
from evoens.pruners import baseline_weights
from evoens.strategies import driver
from evoens.strategies.bridges.from_pymoo import ProblemLike
from evoens.strategies.budget import Callback, check_initial
from evoens.strategies.catalogue import StrategyLike
from evoens.strategies.population import unseen
from evoens.strategies.result import Result


def search(
    problem: ProblemLike,
    strategy: StrategyLike,
    evaluations: int = 25_000,
    *,
    random_state: Seed = None,
    initial: ArrayLike | None = None,
    max_time: float | None = None,
    callback: Callback | None = None,
    progress: bool = False,
    checkpoint: str | os.PathLike[str] | None = None,
    **options: object,
) -> Result:
    """Search a problem with a strategy.

    Parameters
    ----------
    problem : Problem or pymoo problem
        What to search. A pymoo problem needs bounds, and its genomes are its rows of `X`.
    strategy : str, pymoo algorithm or Strategy
        A name in `evoens.strategies.STRATEGIES`, or an object. A pymoo algorithm is left
        unchanged, and runs with the problem's operators wherever it has pymoo's defaults.
    evaluations : int, default=25000
        How many genomes to score. The initial ones and repeats count. Fewer are scored only if
        the search is stopped, or can breed no new genome.
    random_state : int or Generator, optional
        The source of all randomness. The global generators are never touched.
    initial : array-like, "baselines" or list of str, optional
        A genome, or a batch of them, to start from. On a pool, "baselines" starts from the
        answers of quick pruning methods, and a list of names from those of the methods named.
        If the answers outnumber `evaluations`, they are thinned to half of it.
    max_time : float, optional
        Seconds after which no further step begins.
    callback : callable, optional
        Gets the `Result` so far after each step, and stops the search by returning True.
    progress : bool, default=False
        Whether to show a progress bar.
    checkpoint : path, optional
        A file that keeps the search's progress. Called again in the same way, the search goes on
        from there and ends as an unbroken one. `evaluations` may be raised. A file from another
        problem, data, strategy or seed is refused, as is one that another search is using. It
        holds 8 bytes for each computed value, and reading it runs no code.
    **options
        Those of a strategy that is given by name, such as `population`. They are listed in
        `evoens.strategies.as_strategy`.

    Returns
    -------
    Result
        The survivors; its `archive` has the best of all that was evaluated.

    Notes
    -----
    Values that differ by less than one part in 10**12 are ties. Threads can share a problem.

    A pymoo algorithm gets its seed and termination from this function. One that refuses
    constraints, such as `MOEAD`, sees infeasible genomes as the worst. One that moves through real
    vectors starts again if it converges early. pymoo's own operators cannot make an `Expression`.

    A pymoo problem may be vectorised or elementwise, and must give finite values. A genome is
    feasible when each `G` is at most 0 and each `H` within 1e-4 of 0. The operators depend on the
    problem's `vtype`:

    - float, or none: pymoo's `SBX(eta=15)`, and `PM(eta=20)` on at least one gene.
    - int: those of `Integers`.
    - bool: uniform crossover, and flips with probability 1 / `n_var`. All bits may be false.
    - With `vars` of `Real`, `Integer`, `Binary` or `Choice`: those of a `Product`. A genome has a
      number for each variable in order, which for a `Choice` is the option's index.

    Examples
    --------
    >>> from evoens import Pool, search
    >>> from evoens.problems import TreeSelection
    >>> pool = Pool([[1, 2], [3, 4], [9, 9]], [2, 3], task="regression")
    >>> problem = TreeSelection(pool, objectives=("error", "size"))
    >>> search(problem, "sms_emoa", 50, random_state=0, population=10).archive.genomes[0]
    array([ True,  True, False])
    """
    return driver.search(
        problem,
        strategy,
        evaluations,
        random_state=random_state,
        initial=partial(_pruned_genomes, initial) if _names_pruners(initial) else initial,
        max_time=max_time,
        callback=callback,
        progress=progress,
        checkpoint=checkpoint,
        **options,
    )


def _names_pruners(initial: object) -> bool:
    names = initial if isinstance(initial, list | tuple) and initial else [initial]
    return all(isinstance(name, str) for name in names)


def _pruned_genomes(
    names: Any, checked: CheckedProblem, evaluations: int, rng: np.random.Generator
) -> Array:
    """The distinct genomes of the methods' answers; if too many, enough for half the budget."""
    problem = checked.problem
    pool = getattr(problem, "pool", None)
    if not isinstance(pool, Pool):
        raise ValueError(
            f"initial={names!r} needs a problem with a `pool` to prune, and {checked.name} has none"
        )
    methods = [names] if isinstance(names, str) else list(names)
    weights = baseline_weights(
        pool,
        None if methods == ["baselines"] else methods,
        random_state=rng,
        **problem._pruning_settings(),
    )
    genomes = check_initial(problem.encode(weights), checked.example())
    genomes = genomes[unseen(genomes, set())]
    if len(genomes) <= evaluations:
        return genomes
    rows = np.linspace(0, len(genomes) - 1, (evaluations + 1) // 2).round().astype(int)
    return genomes.take(rows, axis=0)
