"""Starting a search from the answers of pruning methods."""

from pkgutil import resolve_name
from typing import Any

import numpy as np

from evoens._types import Array
from evoens.pool import Pool
from evoens.problems.checked import CheckedProblem
from evoens.strategies.budget import check_initial
from evoens.strategies.population import unseen

# Pruners are built on `search`, so it cannot import them. Like a plug-in, they are found by path,
# and only when a user names them.
_BASELINE_WEIGHTS = "evoens.pruners.baselines:baseline_weights"


def names_baselines(initial: object) -> bool:
    names = initial if isinstance(initial, list | tuple) and initial else [initial]
    return all(isinstance(name, str) for name in names)


def baseline_genomes(
    checked: CheckedProblem, names: Any, evaluations: int, rng: np.random.Generator
) -> Array:
    """The distinct genomes of the methods' answers; if too many, enough for half the budget."""
    problem = checked.problem
    pool = getattr(problem, "pool", None)
    if not isinstance(pool, Pool):
        raise ValueError(
            f"initial={names!r} needs a problem with a `pool` to prune, and {checked.name} has none"
        )
    methods = [names] if isinstance(names, str) else list(names)
    weights = resolve_name(_BASELINE_WEIGHTS)(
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
