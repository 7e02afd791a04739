"""Models that give logits, margins or ranks, and how those are brought between 0 and 1."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from scipy.special import expit, softmax
from scipy.stats import rankdata

from evoens._predictions import (
    NotProbabilitiesError,
    are_probabilities_of_classes,
    check_finite,
    widen,
)
from evoens._types import Array
from evoens._warning import warn
from evoens.measures import Metric
from evoens.pool import Pool

_SPREAD = 2.0  # of standardised scores: about that of a good model's logits
_LOWEST_NON_LOGIT = -1.0  # a regressor's estimates of probabilities stay above this
_FEW = 0.1  # of a model's values
_TELLING_ROWS = 100
_FEWEST_DENSE_RANKS = 20  # fewer levels are more likely grades, which mean the same in any batch


class Scale(NamedTuple):
    """Scores become probabilities as the sigmoid or softmax of ``(score - centre) / spread``."""

    centre: float
    spread: float
    signed: bool  # whether they lie about 0, as logits and margins do


Reading: TypeAlias = Scale | Literal["ranks"]


def find_scores(models: Mapping[Any, Array]) -> dict[Any, Array]:
    """The models whose predictions are no probabilities. Of two classes, each gives one column."""
    scores = {}
    for name, own in models.items():
        check_finite(own, f"model {name!r}")
        if not are_probabilities_of_classes(own):
            _check_are_scores(name, own)
            scores[name] = _one_column_for_two(own)
    return scores


def _check_are_scores(name: Any, own: Array) -> None:
    if own.ndim == 1 and len(own) > 2 and (np.diff(own) == 1).all():
        raise ValueError(
            f"the values of {name!r} count the rows, as ids do; leave them out, or if they are "
            "ranks, do not sort the rows by them"
        )
    distances = np.abs(own - 0.5)
    if np.mean(distances > 0.5) < _FEW and distances.max() > 0.5 - _LOWEST_NON_LOGIT:
        raise NotProbabilitiesError(
            f"most predictions of model {name!r} are probabilities, but some are not "
            f"probabilities, such as {own.flat[distances.argmax()]:g}; replace any code for a "
            "missing value"
        )


def standardising(scores: Array, row_shares: Array) -> Reading:
    """A reading that gives any model's scores the same spread. It reads no label."""
    if _are_ranks(scores, _FEWEST_DENSE_RANKS):
        return "ranks"
    if scores.ndim == 2:  # a softmax ignores what is added to a whole row
        centre, variances = 0.0, scores.var(axis=1)
    else:
        centre = float(np.average(scores, weights=row_shares))
        variances = (scores - centre) ** 2
    deviation = float(np.sqrt(np.average(variances, weights=row_shares)))
    return Scale(centre, deviation / _SPREAD or 1.0, _are_signed(scores))


def _are_signed(scores: Array) -> bool:
    """Whether they go below 0 by more than a probability that has strayed."""
    return bool(np.mean(scores < 0) >= _FEW or scores.min() < _LOWEST_NON_LOGIT)


def check_logits(scores: Mapping[Any, Array], metric: Metric) -> None:
    """Refuse scores that may as well be percentages, ranks, or probabilities gone astray."""
    has_clear_logits = any(own.min() < _LOWEST_NON_LOGIT for own in scores.values())
    for name, own in scores.items():
        if not _are_signed(own) or not has_clear_logits:
            raise NotProbabilitiesError(
                f"the predictions of model {name!r} are not probabilities, and do not look like "
                f"logits, as they run from {own.min():g} to {own.max():g}; {metric.name!r} needs "
                "one of those, while a metric such as 'roc_auc' or 'f1' takes any scores"
            )


def ignores_scale(pool: Pool, metric: Metric) -> bool:
    """Whether the metric reads only the order of the rows, or labels whose threshold is fitted."""
    if metric.reads_labels:
        return metric.threshold in (None, "best")
    assert pool.y is not None
    measure = metric.bind(pool.y, pool.sample_weight, pool.classes)
    prediction = np.random.default_rng(0).dirichlet(np.ones(pool.n_classes), pool.n_rows)
    # Of two classes, this moves every row to one side of a half.
    anchor = np.eye(2)[0] if pool.n_classes == 2 else 1 / pool.n_classes
    return bool(np.isclose(measure(prediction), measure((prediction + 3 * anchor) / 4), 1e-9, 0))


def as_probabilities(name: Any, scores: Array, reading: Reading) -> Array:
    """One model's scores, brought between 0 and 1 in the same shape."""
    check_finite(scores, f"model {name!r}")
    column = _one_column_for_two(scores)
    if isinstance(reading, Scale):
        if reading.signed and len(scores) >= _TELLING_ROWS and are_probabilities_of_classes(scores):
            warn(f"this was fitted on scores of model {name!r}, and is given probabilities")
        logits = (column - reading.centre) / reading.spread
        shares = expit(logits) if column.ndim == 1 else softmax(logits, axis=1)
    elif _are_ranks(column, fewest_dense=1):
        shares = (rankdata(column, axis=0) - 0.5) / len(column)
        shares = shares if column.ndim == 1 else shares / shares.sum(axis=1, keepdims=True)
    else:
        raise ValueError(
            f"the blend was fitted on the ranks of model {name!r}, so it needs the ranks of these "
            f"{len(column):,} rows among themselves, got values from {column.min():g} to "
            f"{column.max():g}"
        )
    return np.asarray(shares if column.ndim == scores.ndim else widen(shares))


def _one_column_for_two(scores: Array) -> Array:
    return scores[:, 1] - scores[:, 0] if scores.shape[1:] == (2,) else scores


def _are_ranks(scores: Array, fewest_dense: int) -> bool:
    """Whether each column ranks its own rows, from 0 or 1, with ties settled in any way."""
    lowest, highest, dense = (rankdata(scores, ties, axis=0) for ties in ("min", "max", "dense"))
    are_dense = any(np.array_equal(scores, dense - start) for start in (0, 1))
    are_in_place = (
        not (2 * scores % 1).any() and ((lowest - 1 <= scores) & (scores <= highest)).all()
    )
    return bool(are_in_place or (are_dense and dense.max() >= fewest_dense))
