"""The columns of the results: scores on the test rows, and the measures that a study adds."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata

from evoens._checks import check_name
from evoens.datasets import Dataset
from evoens.measures import MEASURES, OBJECTIVES, Loss, decompose, score
from evoens.pool import Pool
from evoens.studies.binding import Scope
from evoens.studies.description import Study, name_of
from evoens.studies.imports import resolve
from evoens.studies.splits import PARTS
from evoens.studies.trials import Outcome


class NamedMeasure(NamedTuple):
    """A measure written as "ROWS:NAME" or "ROWS:NAME:LOSS"."""

    column: str
    part: str
    objective: str
    loss: Loss

    def __call__(self, outcome: Outcome) -> dict[str, float]:
        values = score(outcome.pool(self.part), [self.objective], outcome.weights, self.loss)
        return {self.column: values[0]}


def score_names(dataset: Dataset) -> list[str]:
    if dataset.task == "regression":
        return ["squared", "absolute"]
    return ["accuracy", "cross_entropy", "brier", *["auc"] * (dataset.positive is not None)]


def score_test_rows(outcome: Outcome, pool: Pool, loss: Loss) -> dict[str, float]:
    weights = outcome.weights
    if outcome._own is not None and outcome._estimator is not None:
        # An estimator answers for itself: AdaBoost, for one, is not the mean of its members.
        pool = outcome._trial.pool_of([outcome._estimator], outcome._own.X, "test")
        weights = pool.weights
    prediction, y = pool.predict(weights), pool.targets
    if pool.task == "regression":
        return {"squared": np.mean((prediction - y) ** 2), "absolute": np.mean(abs(prediction - y))}
    prediction = prediction.round(12)  # so that a tie does not depend on the order of a sum
    scores = {
        "accuracy": np.mean(prediction.argmax(axis=1) == y),
        "cross_entropy": decompose(pool, Loss("cross_entropy", loss.eps), weights).error,
        "brier": decompose(pool, "brier", weights).error,
    }
    if prediction.shape[1] == 2:  # from ranks, as roc_auc_score costs more than a quick cell
        ranks, n = rankdata(prediction[:, 1])[y == 1], y.sum()
        scores["auc"] = (ranks.sum() - n * (n + 1) / 2) / (n * (len(y) - n))
    return scores


def bind_measure(measure: Any, loss: Loss, scope: Scope) -> Any:
    if isinstance(measure, str) and measure.split(":")[0] in PARTS:
        part, _, rest = measure.partition(":")
        objective, _, own_loss = rest.partition(":")
        check_name("measure", objective, [name for name in OBJECTIVES if name != "hamming"])
        if scope.task == "regression" and objective in MEASURES:
            raise ValueError(f"{objective} needs predicted classes, and regression has none")
        loss = scope.loss(replace(loss, name=own_loss)) if own_loss else loss
        scope.check_part(part)
        return NamedMeasure(measure, part, objective, loss)
    if isinstance(measure, str) and not {".", ":"} & set(measure):
        raise ValueError(f'write ROWS:NAME, as in "test:{measure}", or an import path')
    function = resolve("measure", measure, {})
    if not callable(function):
        raise TypeError(f"{name_of(measure)} is not a function")
    return function


def choose_metric(study: Study, measures: list[Any], datasets: list[Dataset]) -> tuple[str, bool]:
    """The column that ranks the methods, and whether more of it is better."""
    names = min(map(score_names, datasets), key=len)
    # Not cross-entropy: for a few trees it mostly counts the rows on which all of them are wrong.
    metric = study.metric or ("brier" if "brier" in names else "squared")
    higher = {name: name in ("accuracy", "auc") for name in (*names, "members", "nodes", "seconds")}
    for measure in measures:
        if isinstance(measure, NamedMeasure):
            higher[measure.column] = OBJECTIVES[measure.objective].direction == "max"
    if all(isinstance(measure, NamedMeasure) for measure in measures):
        check_name("metric", metric, higher)
    if study.higher_is_better is not None:
        return metric, study.higher_is_better
    if metric not in higher:
        raise ValueError(f"{metric!r} is no built-in score, so set higher_is_better too")
    return metric, higher[metric]
