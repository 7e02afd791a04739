"""A contract check that the author of a pruner can run."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import softmax

from evoens._checks import global_random_state, look_up, make_rng
from evoens._types import Array, Seed, Task
from evoens.pool import Pool, check_pool
from evoens.pruners.catalogue import METHODS
from evoens.pruners.dispatch import Pruner, prepare, prune, pruning_path

_MEMBERS, _ROWS = 8, 60
_UNITS = (2.0**-20, 2.0**20)  # about 1e-6 and 1e6, and multiplying by them rounds nothing


def check_pruner(
    method: str | Pruner, pool: Pool | None = None, random_state: Seed = 0, **options: Any
) -> None:
    """Try a pruning method, and raise a ValueError that names its first mistake.

    At several sizes, it must give a weight for each member, keep at most `size`, leave the pool
    and the global random generators alone, and repeat its answer for the same seed. Its path must
    agree with its answers, and in regression those must not depend on the target's units.

    Parameters
    ----------
    method : str or callable
        A name in `METHODS`, or ``function(pool, size, rng) -> weights``.
    pool : Pool, optional
        The pool to try it on. By default small generated ones: of two and of three classes, and
        for a named method that takes it, of regression.
    random_state : int or Generator, default=0
        The source of all randomness.
    **options
        Passed on to `prune`, such as `loss` or the method's own.

    Examples
    --------
    >>> from evoens.pruners import check_pruner
    >>> check_pruner(lambda pool, size, rng: rng.permutation(len(pool)) < size)
    >>> def indices(pool, size, rng):
    ...     return rng.permutation(len(pool))
    >>> check_pruner(indices)
    Traceback (most recent call last):
    ValueError: pruner 'indices' keeps 7 members at size 1; return weights, not indices
    """
    rng = make_rng(random_state)
    tasks = ("classification",) if callable(method) else look_up("method", method, METHODS).tasks
    for tried in _generated_pools(tasks, rng) if pool is None else [pool]:
        check_pool(tried)
        for size in sorted({1, (len(tried) + 1) // 2, len(tried)}):
            for fault in _faults(method, tried, size, int(rng.integers(2**31)), options):
                raise ValueError(f"pruner {getattr(method, '__name__', method)!r} {fault}")


def _faults(
    method: str | Pruner, pool: Pool, size: int, seed: int, options: dict[str, Any]
) -> Iterator[str]:
    def run(on: Pool) -> Array:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*more than size=")
            return prune(on, method, size, random_state=seed, **options)

    entry, _ = prepare(pool, method, options.get("loss"), {})
    global_state = global_random_state()
    weights = run(pool)
    if global_random_state() != global_state:
        yield "draws from a global random generator; use the rng that it is given"
    kept = np.count_nonzero(weights)
    if entry.needs_size and kept > size:
        yield f"keeps {kept} members at size {size}; return weights, not indices"
    if not np.allclose(weights, run(pool)):
        yield "is not deterministic; draw only from the rng that it is given"
    if isinstance(method, str) and entry.path and not {"max_cost", "picks"} & options.keys():
        path = pruning_path(pool, method, random_state=seed, **options)
        if not np.allclose(weights, path[size - 1]):
            yield f"gives other weights at size {size} than its path does"
    for unit in _UNITS if pool.task == "regression" else ():
        if not np.allclose(weights, run(_in_units(pool, unit)), atol=1e-6):
            yield f"gives other weights when the target is multiplied by {unit:.0e}"


def _in_units(pool: Pool, unit: float) -> Pool:
    return Pool(
        pool.predictions * unit,
        None if pool.y is None else pool.y * unit,
        task="regression",
        sample_weight=pool.sample_weight,
        costs=pool.costs,
        weights=pool.weights,
        names=pool.names,
    )


def _generated_pools(tasks: tuple[Task, ...], rng: np.random.Generator) -> Iterator[Pool]:
    """Pools whose members see the truth through noise of different strengths."""
    costs, noise = rng.integers(1, 20, _MEMBERS), rng.uniform(0.5, 1.5, (_MEMBERS, 1))
    for n_classes in 2, 3:
        y = np.arange(_ROWS) % n_classes
        errors = noise[..., None] * rng.normal(size=(_MEMBERS, _ROWS, n_classes))
        yield Pool(softmax(np.eye(n_classes)[y] + errors, axis=2), y, costs=costs)
    if "regression" in tasks:
        values = rng.normal(size=_ROWS)
        predictions = values + noise * rng.normal(size=(_MEMBERS, _ROWS))
        yield Pool(predictions, values, task="regression", costs=costs)
