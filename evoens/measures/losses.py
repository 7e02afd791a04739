"""Metrics in the role of a loss, and the split of a loss into member error and ambiguity."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from evoens._checks import check_name, check_positive
from evoens._ties import tied
from evoens._types import Array, Task
from evoens.measures import foreign
from evoens.measures.catalogue import DEFINITIONS, LOSSES, split_level
from evoens.measures.metrics import Metric, MetricLike, bind_to_pool, check_metric
from evoens.measures.scorers import MappedScorer, Scorer
from evoens.pool import Pool, check_pool, member_shares


@dataclass(frozen=True, eq=False)
class Loss(Metric):
    """A metric that has an ambiguity, with its parameters.

    Wherever one is taken, its bare name means the defaults.

    Parameters
    ----------
    name : str
        One of `LOSSES`.
    eps : float, default=1e-15
        The floor on each member's probabilities in "cross_entropy" and "hinge".
    quantile : float, default=0.5
        The level of "quantile", unless the name gives one, as "quantile@0.9" does.

    Examples
    --------
    >>> from evoens import Loss
    >>> Loss("quantile", quantile=0.75)([1.0, 3.0], [1.0, 1.0])
    0.75
    """

    name: str
    eps: float = 1e-15
    quantile: float = 0.5

    def __post_init__(self) -> None:
        name, level = split_level(self.name)
        check_name("loss", name, LOSSES)
        object.__setattr__(self, "quantile", level or self.quantile)
        check_positive("quantile", self.quantile, most=1)
        if check_positive("eps", self.eps, most=0.5) < 1e-37:
            raise ValueError(f"eps must be at least 1e-37, as float32 holds no less: {self.eps}")


LossLike: TypeAlias = "MetricLike | None"


class Decomposition(NamedTuple):
    """An ensemble's loss, split so that `error` is `member_error` minus `ambiguity`.

    Parameters
    ----------
    error : float
        The loss of the combined prediction.
    member_error : float
        The members' weighted mean loss.
    ambiguity : float
        What combining the members gains.
    """

    error: float
    member_error: float
    ambiguity: float


def decompose(pool: Pool, loss: LossLike = None, weights: ArrayLike | None = None) -> Decomposition:
    """Split an ensemble's loss into its members' mean loss and their ambiguity.

    Parameters
    ----------
    pool : Pool
        The members' predictions and the true values.
    loss : str or Loss, optional
        One of `LOSSES`; by default "cross_entropy", or "squared" for regression.
    weights : array of shape (members,), optional
        The members' weights; by default the pool's own.

    Returns
    -------
    Decomposition
        The `error`, `member_error` and `ambiguity`.

    References
    ----------
    .. [1] Krogh and Vedelsby, "Neural network ensembles, cross validation, and active learning",
       NIPS 1994.

    Examples
    --------
    >>> from evoens import Pool, decompose
    >>> decompose(Pool([[0.0], [4.0]], [1.0], task="regression"))
    Decomposition(error=1.0, member_error=5.0, ambiguity=4.0)
    """
    check_pool(pool)
    scorer = make_scorer(pool, check_ambiguity(check_loss(loss, pool.task)), reused=False)
    shares = pool.weights if weights is None else member_shares(pool, weights)
    error, member_error = scorer.errors(shares[None]), shares[None] @ scorer.member_errors
    return Decomposition(error.item(), member_error.item(), ambiguity(member_error, error).item())


def member_errors(pool: Pool, loss: LossLike = None) -> Array:
    """Give each member's own loss.

    Parameters
    ----------
    pool : Pool
        The members' predictions and the true values.
    loss : str or Metric, optional
        By default "cross_entropy", or "squared" for regression. For a metric to maximise, the
        error is 1 minus its value if it is in `METRICS`, and otherwise minus its value.

    Returns
    -------
    ndarray of shape (members,)
        The errors; lower is better.

    Examples
    --------
    >>> from evoens import Pool
    >>> from evoens.measures import member_errors
    >>> member_errors(Pool([[0.0], [4.0]], [1.0], task="regression"), "mae")
    array([1., 3.])
    """
    return make_scorer(pool, loss, reused=False).member_errors


def ambiguity(member_error: Array, error: Array) -> Array:
    return np.where(tied(member_error, error), 0.0, member_error - error)


def check_loss(loss: LossLike, task: Task) -> Metric:
    if loss is None:
        loss = "squared" if task == "regression" else "cross_entropy"
    if isinstance(loss, str) and split_level(loss)[0] in LOSSES:
        loss = Loss(loss)
    return check_metric(loss, task, "loss")


def check_ambiguity(loss: Metric) -> Metric:
    if not loss.has_ambiguity:
        raise ValueError(
            f"metric {loss.name!r} has no ambiguity; the losses that have one are "
            f"{', '.join(LOSSES)}"
        )
    return loss


def pinball_level(metric: Metric) -> float | None:
    """The quantile that a metric rewards, if it is a pinball loss or the absolute error."""
    if metric._definition is DEFINITIONS["quantile"]:
        return metric.quantile
    if metric._definition is DEFINITIONS["mae"]:
        return 0.5
    return foreign.pinball_level(metric.function)


def make_scorer(pool: Pool, loss: LossLike, reused: bool = True) -> Scorer:
    """A scorer of errors, for which lower is better whatever the metric's direction."""
    check_pool(pool)
    metric = check_loss(loss, pool.task)
    scorer = bind_to_pool(metric, pool, reused)
    if metric.direction == "max":
        scorer = MappedScorer(scorer, partial(np.subtract, metric._definition.best))
    return scorer
