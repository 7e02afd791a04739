"""`search`, which runs any strategy on any problem."""

import os
from contextlib import ExitStack
from functools import partial

from numpy.typing import ArrayLike
from tqdm.auto import tqdm

from evoens._checks import make_rng
from evoens._types import Seed
from evoens.problems.base import Problem
from evoens.strategies.baselines import baseline_genomes, names_baselines
from evoens.strategies.budget import Budget, Callback
from evoens.strategies.catalogue import StrategyLike, as_strategy, describe_strategy
from evoens.strategies.checkpoint import Checkpoint, sole_use
from evoens.strategies.result import Result

__all__ = ["Budget", "Callback", "search"]


def search(
    problem: Problem,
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
    problem : Problem
        What to search.
    strategy : str, pymoo algorithm or Strategy
        A name in `evoens.strategies.STRATEGIES`, or an object. A pymoo algorithm is left
        unchanged, and runs with the problem's operators wherever it has pymoo's defaults.
    evaluations : int, default=25000
        How many genomes to score. The initial ones and repeats count. Fewer are scored only if
        the search is stopped, or can breed no new genome.
    random_state : int or Generator, optional
        The source of all randomness.
    initial : array-like, "baselines" or list of str, optional
        A genome, or a batch of them, to start from. On a pool, "baselines" starts from the
        answers of quick pruning methods, and a list of names from those of the methods named.
    max_time : float, optional
        Seconds after which no further step begins.
    callback : callable, optional
        Gets the `Result` so far after each step, and stops the search by returning True.
    progress : bool, default=False
        Whether to show a progress bar.
    checkpoint : path, optional
        A file that keeps the search's progress. Called again in the same way, the search goes on
        from there and ends as an unbroken one. `evaluations` may be raised. A file from another
        problem, strategy or seed is refused, as is one that another search is using.
    **options
        Those of a strategy that is given by name, such as `population`.

    Returns
    -------
    Result
        The survivors; its `archive` has the best of all that was evaluated.

    Examples
    --------
    >>> from evoens import Pool, search
    >>> from evoens.problems import TreeSelection
    >>> pool = Pool([[1, 2], [3, 4], [9, 9]], [2, 3], task="regression")
    >>> problem = TreeSelection(pool, objectives=("error", "size"))
    >>> search(problem, "sms_emoa", 50, random_state=0, population=10).archive.genomes[0]
    array([ True,  True, False])
    """
    strategy = as_strategy(strategy, **options)
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function, got {callback!r}")
    from_baselines = names_baselines(initial)
    budget = Budget(problem, evaluations, None if from_baselines else initial, max_time, callback)

    with ExitStack() as stack:
        if checkpoint is None:
            rng = make_rng(random_state)
        else:
            stack.enter_context(sole_use(checkpoint))
            name = describe_strategy(strategy)
            saved = Checkpoint(checkpoint, budget._problem, name, random_state, budget.remaining)
            budget._checkpoint, rng = saved, saved.rng
            stack.callback(saved.save)
        if from_baselines:
            budget._initial = baseline_genomes(budget._problem, initial, budget.remaining, rng)
        if progress:
            bar = stack.enter_context(tqdm(total=evaluations, unit="evaluation"))
            budget._callback = partial(_show, bar, callback)
        strategy.run(problem, budget, rng)
    return budget._close()


def _show(bar: tqdm, callback: Callback | None, result: Result) -> bool | None:
    bar.update(result.evaluations - bar.n)
    return None if callback is None else callback(result)
