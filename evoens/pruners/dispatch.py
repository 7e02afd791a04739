"""`prune` and `pruning_path`: one way to call every method, at a size or within a cost."""

from collections.abc import Callable
from itertools import islice
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from evoens._checks import check_amounts, check_count, check_shares, make_rng
from evoens._types import Array, Seed
from evoens.measures.losses import LossLike, check_loss
from evoens.pool import Pool, check_pool
from evoens.problems.tree_selection import affordable, excess
from evoens.pruners.catalogue import METHODS, Method, check_method

Pruner: TypeAlias = Callable[..., ArrayLike]


def prune(
    pool: Pool,
    method: str | Pruner,
    size: int | None = None,
    *,
    max_cost: float | None = None,
    loss: LossLike = None,
    random_state: Seed = None,
    **options: object,
) -> Array:
    """Choose members of a pool. Returns (members,) weights that sum to 1, with 0 for the dropped.

    Parameters
    ----------
    method : str or function
        A name from `evoens list`, or `function(pool, size, rng) -> weights`.
    size : int, optional
        The most members to keep. Some methods find their own size, and need none.
    max_cost : float, optional
        The most that the kept members' `pool.costs` may sum to.
    loss : str or Loss, optional
        For the methods that use one: "cross_entropy", or "squared" for regression, by default.
    **options
        The method's own, such as `k` for "qp" or `evaluations` for the evolutionary ones.
    """
    entry, options = _prepare(pool, method, loss, options)
    size = None if size is None else check_count("size", size, most=len(pool))
    if size is None and max_cost is None and entry.needs_size:
        raise ValueError(f"method {method!r} needs a size or a max_cost")
    rng = make_rng(random_state)
    if "max_cost" in entry.keywords:
        weights = entry.function(pool, size, rng, max_cost=max_cost, **options)
    elif max_cost is None:
        weights = _run(entry, pool, size, rng, options, lambda _: True)
    else:
        weights = _within_cost(entry, pool, size, rng, options, max_cost)
    if weights is None:
        raise ValueError(f"method {method!r} sets its own size, which costs more than max_cost")
    return check_shares("weights", weights, len(pool))


def pruning_path(
    pool: Pool,
    method: str,
    *,
    loss: LossLike = None,
    random_state: Seed = None,
    **options: object,
) -> Array:
    """The weights at every size, from one run of a method that orders members.

    Row k - 1 of the (members, members) result is what `prune` gives for size k.
    """
    entry, options = _prepare(pool, method, loss, options)
    if entry.path is None:
        names = ", ".join(name for name, other in METHODS.items() if other.path)
        raise ValueError(f"method {method!r} does not order members; these have a path: {names}")
    steps = [w / w.sum() for w in entry.function(pool, make_rng(random_state), **options)]
    steps += steps[-1:] * (len(pool) - len(steps))  # for the methods that stop early
    return np.array(steps if entry.path == "up" else steps[::-1])


def _prepare(
    pool: Pool, method: str | Pruner, loss: LossLike, options: dict[str, object]
) -> tuple[Method, dict[str, object]]:
    check_pool(pool)
    loss = check_loss(loss, pool.task)
    entry = Method("", method) if callable(method) else check_method(method, pool.task, options)
    return entry, options | {"loss": loss} if "loss" in entry.keywords else options


def _run(
    method: Method,
    pool: Pool,
    size: int | None,
    rng: np.random.Generator,
    options: dict[str, object],
    fits: Callable[[Array], bool],
) -> Array | None:
    """The method's largest answer of at most `size` members that fits."""
    if method.path is None:
        sizes = range(size, 0, -1) if size and method.needs_size else [size]
        answers = (method.function(pool, s, rng, **options) for s in sizes)
        checked = (check_amounts("the weights from method", w, len(pool)) for w in answers)
        return next(filter(fits, checked), None)
    path = method.function(pool, rng, **options)
    if method.path == "down":
        return next(filter(fits, islice(path, len(pool) - (size or len(pool)), None)), None)
    last = None
    for weights in islice(path, size):
        if not fits(weights):
            break
        last = weights
    return last


def _within_cost(
    method: Method,
    pool: Pool,
    size: int | None,
    rng: np.random.Generator,
    options: dict[str, object],
    max_cost: float,
) -> Array | None:
    most = affordable(pool, max_cost)
    # Without the members that break the budget alone, every path has a step that fits.
    usable = excess(pool, np.eye(len(pool), dtype=bool), max_cost) == 0
    part = pool if usable.all() else pool.subset(usable)
    size = min(size or len(part), len(part) if method.path else most)
    found = _run(method, part, size, rng, options, lambda w: not excess(part, w > 0, max_cost))
    if found is None:
        return None
    weights = np.zeros(len(pool))
    weights[usable] = found
    return weights
