"""The losses, and their decomposition into member error and ambiguity."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from evoens._checks import check_name, check_positive, check_shares
from evoens._ties import tied
from evoens._types import Array, Task
from evoens.measures import kernels
from evoens.measures.scorers import GramScorer, MeanScorer, Scorer, VoteScorer
from evoens.pool import Pool, check_pool


@dataclass(frozen=True)
class Loss:
    """A loss with its parameters; wherever one is taken, its bare name means the defaults.

    `eps` is the floor on each member's probabilities in "cross_entropy" and "hinge", and
    `quantile` the level of "quantile".
    """

    name: str
    eps: float = 1e-15
    quantile: float = 0.5

    def __post_init__(self) -> None:
        check_name("loss", self.name, LOSSES)
        check_positive("quantile", self.quantile, most=1)
        if check_positive("eps", self.eps, most=0.5) < 1e-37:
            raise ValueError(f"eps must be at least 1e-37, as float32 holds no less: {self.eps}")


LossLike: TypeAlias = Loss | str | None


class Decomposition(NamedTuple):
    """`error` is `member_error` minus `ambiguity`."""

    error: float
    member_error: float
    ambiguity: float


def decompose(pool: Pool, loss: LossLike = None, weights: ArrayLike | None = None) -> Decomposition:
    """The ensemble's loss, its members' weighted mean loss, and the difference.

    `loss` defaults to "cross_entropy", or "squared" for regression; `weights` to the pool's own.
    """
    scorer = make_scorer(pool, loss, reused=False)
    shares = pool.weights if weights is None else check_shares("weights", weights, len(pool))
    error, member_error = scorer.errors(shares[None]), shares[None] @ scorer.member_errors
    return Decomposition(error.item(), member_error.item(), ambiguity(member_error, error).item())


def member_errors(pool: Pool, loss: LossLike = None) -> Array:
    """Each member's own loss."""
    return make_scorer(pool, loss).member_errors


def ambiguity(member_error: Array, error: Array) -> Array:
    return np.where(tied(member_error, error), 0.0, member_error - error)


def check_loss(loss: LossLike, task: Task) -> Loss:
    if loss is None:
        loss = "squared" if task == "regression" else "cross_entropy"
    loss = loss if isinstance(loss, Loss) else Loss(loss)
    if LOSSES[loss.name].task != task:
        names = ", ".join(name for name, entry in LOSSES.items() if entry.task == task)
        raise ValueError(f"loss {loss.name!r} does not apply to {task}; choose from {names}")
    return loss


def make_scorer(pool: Pool, loss: LossLike, reused: bool = True) -> Scorer:
    """`reused` says that enough combinations will be scored to repay a costly preparation."""
    check_pool(pool)
    loss = check_loss(loss, pool.task)
    scorer = LOSSES[loss.name].bind(pool, loss)
    return speed_up(scorer) if reused else scorer


def speed_up(scorer: Scorer) -> Scorer:
    if isinstance(scorer, MeanScorer) and scorer.kind == kernels.SQUARE:
        return GramScorer(scorer.terms, scorer.shares, scorer.centre)
    return scorer


def distance_to(pool: Pool, reference: Array) -> MeanScorer:
    """The squared distance to some predictions, summed over classes."""
    return MeanScorer(pool.predictions, pool.row_shares, kernels.SQUARE, reference)


def _true_class(pool: Pool, columns: Array, eps: float) -> Array:
    entries = np.arange(pool.n_rows) * pool.predictions.shape[2] + columns
    p: Array = pool.predictions.reshape(len(pool), -1).take(entries, axis=1)
    np.clip(p, eps, 1, out=p)
    return p


def _cross_entropy(pool: Pool, loss: Loss) -> Scorer:
    run = 1 if pool.sample_weight is not None else -200 // np.log10(loss.eps)
    terms = _true_class(pool, pool.targets, loss.eps)
    return MeanScorer(terms, pool.row_shares, kernels.LOG, parameter=run)


def _hinge(pool: Pool, loss: Loss) -> Scorer:
    if pool.predictions.shape[2] != 2:
        raise ValueError(
            f"loss 'hinge' needs two classes, since it scores their log odds; "
            f"the pool has {pool.predictions.shape[2]}"
        )
    odds = _true_class(pool, pool.targets, loss.eps)
    odds /= _true_class(pool, 1 - pool.targets, loss.eps)
    return MeanScorer(np.log(odds, out=odds), pool.row_shares, kernels.HINGE)


def _brier(pool: Pool, _: Loss) -> Scorer:
    return distance_to(pool, 1.0 * (pool.targets[:, None] == np.arange(pool.predictions.shape[2])))


def _of_residuals(kind: int) -> Callable[[Pool, Loss], Scorer]:
    return lambda pool, loss: MeanScorer(
        pool.predictions, pool.row_shares, kind, pool.targets, loss.quantile
    )


class _Entry(NamedTuple):
    summary: str
    task: Task
    bind: Callable[[Pool, Loss], Scorer]


LOSSES = {
    "cross_entropy": _Entry(
        "Minus the log of the true class's mean probability", "classification", _cross_entropy
    ),
    "zero_one": _Entry(
        "Share of rows that the weighted vote gets wrong",
        "classification",
        lambda pool, _: VoteScorer(pool),
    ),
    "brier": _Entry("Squared distance to the one-hot target", "classification", _brier),
    "hinge": _Entry("Hinge loss of the mean log odds; two classes", "classification", _hinge),
    "squared": _Entry("Squared residual", "regression", _of_residuals(kernels.SQUARE)),
    "log_cosh": _Entry("Log of the residual's cosh", "regression", _of_residuals(kernels.LOG_COSH)),
    "quantile": _Entry(
        "Pinball loss, of the median by default", "regression", _of_residuals(kernels.PINBALL)
    ),
}
