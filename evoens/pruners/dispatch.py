"""`prune` and `pruning_path`: one way to call every method, at a size or within a cost."""

import inspect
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice, takewhile
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from evoens._checks import check_amounts, check_count, check_shares, make_rng
from evoens._indexes import in_member_order
from evoens._ties import ROUNDING
from evoens._types import Array, Seed
from evoens._warning import warn
from evoens.measures.losses import LossLike, check_ambiguity, check_loss
from evoens.measures.objectives import check_costs
from evoens.measures.scorers import check_pairs
from evoens.pool import Pool, check_pool
from evoens.problems.built_in import affordable
from evoens.pruners.catalogue import METHODS, NamedPruner, check_method

Pruner: TypeAlias = Callable[..., ArrayLike]
Options: TypeAlias = dict[str, Any]

_MOST_PICKS = 100_000  # a size above the pool's only adds picks, each a pass over the pool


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
    """Choose members of a pool.

    Parameters
    ----------
    pool : Pool
        The members' predictions on the rows to choose by.
    method : str or callable
        A name in `METHODS`, or ``function(pool, size, rng) -> weights``. A function gets a
        read-only pool, and also `loss` or `max_cost` if it has a keyword-only parameter so named.
    size : int, optional
        The most members to keep. Some methods find their own size, and need none. For "greedy" it
        is also the number of picks, unless `picks` is given, and may exceed the pool's size.
    max_cost : float, optional
        The most that the kept members' `pool.costs` may sum to.
    loss : str, Metric or callable, optional
        For the methods that use one; by default "cross_entropy", or "squared" for regression. A
        method that only compares scores takes any metric, in either direction.
    random_state : int or Generator, optional
        The source of all randomness.
    **options
        The method's own: `picks` for "greedy", `target` for "margin_distance", `learning_rate` for
        "kl_divergence", and `k`, `distance` and `raw` for "qp". The evolutionary methods
        ("evolve_trees", "nsga2", "pareto_size" and "pep") take `max_time`, `callback`, `progress`
        and `evaluations`, which is 25,000 by default, or 1,000,000 for "pep".

    Returns
    -------
    ndarray of shape (members,)
        Weights that sum to 1, with 0 for the members dropped.

    Notes
    -----
    - Ties go to the lowest index. Kept members get equal weights, unless the method weights them.
      But "first", "random", "kl_divergence", "kappa" and "kappa_hull" never score a combination, so
      they keep the ensemble's own weights, such as AdaBoost's.
    - Under `max_cost`, members that exceed it alone are set aside, and a method gives its largest
      answer that fits. The evolutionary methods take it as a constraint.
    - "greedy", "pareto_size", "pep" and the rules by error take any metric as their `loss`.
      "nsga2", "evolve_trees", "bfgs_weights" and the two rules by ambiguity need one of
      `evoens.measures.LOSSES`. The others use no loss.
    - Regression takes "first", "random", "greedy", "bfgs_weights", the evolutionary methods, and
      the rules other than those by "zero_one" and "coherence". No answer depends on the target's
      units, except under "log_cosh".

    Examples
    --------
    >>> from evoens import Pool, prune
    >>> pool = Pool([[0.0, 1.0], [9.0, 9.0], [4.0, 5.0]], [1.0, 2.0], task="regression")
    >>> prune(pool, "greedy", size=2, loss="mae", picks=4)
    array([0.75, 0.  , 0.25])
    """
    entry, options = prepare(pool, method, loss, options)
    if size is not None:
        size = check_count("size", size, most=_MOST_PICKS if entry.with_replacement else len(pool))
    if size is None and max_cost is None and entry.needs_size and "picks" not in options:
        raise ValueError(f"method {method!r} needs a size or a max_cost")
    return run_pruner(pool, method, entry, size, max_cost, make_rng(random_state), options)


def run_pruner(
    pool: Pool,
    method: str | Pruner,
    entry: NamedPruner,
    size: int | None,
    max_cost: float | None,
    rng: np.random.Generator,
    options: Options,
) -> Array:
    """`prune` after its checks. A study lets a user's function go without a size."""
    if entry.takes_max_cost:
        found = entry.function(pool, size, rng, max_cost=max_cost, **options)
    elif max_cost is None:
        found = _largest_that_fits(entry, pool, size, rng, options, lambda _: True)
    else:
        found = _within_cost(entry, pool, size, rng, options, max_cost)
    name = getattr(method, "__name__", method)
    if found is None:
        raise ValueError(f"method {name!r} sets its own size, which costs more than max_cost")
    weights = check_shares("weights", found, len(pool))
    if entry.needs_size and size is not None and np.count_nonzero(weights) > size:
        warn(
            f"method {name!r} kept {np.count_nonzero(weights)} "
            f"members, more than size={size}. It must return a weight for each member, with 0 for "
            "those dropped, and not their indices or ranks"
        )
    if max_cost is not None and not within_cost(pool, weights, max_cost):
        warn(f"method {name!r} kept more than max_cost={max_cost:g} buys")
    return weights


def pruning_path(
    pool: Pool,
    method: str,
    *,
    loss: LossLike = None,
    random_state: Seed = None,
    **options: object,
) -> Array:
    """Give the weights at every size, from one run of a method that orders members.

    Parameters
    ----------
    pool : Pool
        The members' predictions on the rows to choose by.
    method : str
        Any name in `METHODS` but "kappa_hull", "bfgs_weights", the "oioo:" methods and the
        evolutionary ones.
    loss : str, Metric or callable, optional
        As for `prune`.
    random_state : int or Generator, optional
        The source of all randomness.
    **options
        The method's own. With `picks`, "greedy" gives a row for each pick.

    Returns
    -------
    ndarray of shape (members, members)
        Row k - 1 is what `prune` gives for size k.

    Examples
    --------
    >>> from evoens import Pool, pruning_path
    >>> pruning_path(Pool([[3.0], [0.0]], [1.0], task="regression"), "greedy")
    array([[0. , 1. ],
           [0.5, 0.5]])
    """
    entry, options = prepare(pool, method, loss, options)
    if entry.path is None:
        names = ", ".join(name for name, other in METHODS.items() if other.path)
        raise ValueError(f"method {method!r} does not order members; these have a path: {names}")
    check_pairs(len(pool), matrices=2)
    steps = [w / w.sum() for w in entry.function(pool, make_rng(random_state), **options)]
    if not entry.with_replacement:
        steps += steps[-1:] * (len(pool) - len(steps))  # for the methods that stop early
    return np.array(steps if entry.path == "up" else steps[::-1])


def prepare(
    pool: Pool, method: str | Pruner, loss: LossLike, options: Options
) -> tuple[NamedPruner, Options]:
    """The method's entry, and its options with the checked loss among them if it takes one."""
    check_pool(pool)
    loss = check_loss(loss, pool.task)
    entry = _own_method(method) if callable(method) else check_method(method, pool.task, options)
    if entry.needs_ambiguity:
        check_ambiguity(loss)
    return entry, options | {"loss": loss} if entry.takes_loss else options


def within_cost(pool: Pool, weights: Array, max_cost: float) -> bool:
    return bool(check_costs(pool) @ (weights > 0) <= max_cost * (1 + ROUNDING))


def _own_method(function: Pruner) -> NamedPruner:
    """The entry of a user's function, whose keyword-only parameters say what else it wants."""

    def on_read_only_pool(pool: Pool, *arguments: object, **options: object) -> ArrayLike:
        try:
            weights = function(pool.read_only(), *arguments, **options)
            ordered: ArrayLike = in_member_order("the method's answer", weights, pool.names)
            return ordered
        except ValueError as error:
            if "read-only" not in str(error):
                raise
            raise ValueError(
                f"a method cannot change the pool, which others share; work on a copy ({error})"
            ) from error

    wanted = [
        parameter.name
        for parameter in inspect.signature(function).parameters.values()
        if parameter.kind is parameter.KEYWORD_ONLY
    ]
    return NamedPruner(
        "", on_read_only_pool, takes_loss="loss" in wanted, takes_max_cost="max_cost" in wanted
    )


def _largest_that_fits(
    method: NamedPruner,
    pool: Pool,
    size: int | None,
    rng: np.random.Generator,
    options: Options,
    fits: Callable[[Array], bool],
) -> Array | None:
    """The method's largest answer of at most `size` members that fits."""
    if method.path is None:
        sizes = range(size, 0, -1) if size and method.needs_size else [size]
        answers = (method.function(pool, s, rng, **options) for s in sizes)
        checked = (check_amounts("the weights from method", w, len(pool)) for w in answers)
        return next(filter(fits, checked), None)
    if method.with_replacement:
        return _last(takewhile(fits, method.function(pool, rng, size=size, **options)))
    path = method.function(pool, rng, **options)
    if method.path == "up":
        return _last(takewhile(fits, islice(path, size)))
    too_large = len(pool) - (size or len(pool))
    return next(filter(fits, islice(path, too_large, None)), None)


def _last(steps: Iterator[Array]) -> Array | None:
    return next(iter(deque(steps, maxlen=1)), None)


def _within_cost(
    method: NamedPruner,
    pool: Pool,
    size: int | None,
    rng: np.random.Generator,
    options: Options,
    max_cost: float,
) -> Array | None:
    most = affordable(pool, max_cost)
    # Without the members that break the budget alone, every path has a step that fits.
    usable = check_costs(pool) <= max_cost * (1 + ROUNDING)
    part = pool if usable.all() else pool.subset(usable)
    if not (method.with_replacement and size and size > len(pool)):
        size = min(size or len(part), len(part) if method.path else most)
    found = _largest_that_fits(
        method, part, size, rng, options, lambda weights: within_cost(part, weights, max_cost)
    )
    if found is None:
        return None
    weights = np.zeros(len(pool))
    weights[usable] = found
    return weights
