"""A checked study as plain values, for its store and for those who read it."""

import hashlib
from typing import Any

import numpy as np
import pandas as pd

from evoens.datasets import Dataset
from evoens.fronts.comparison import INDICATORS
from evoens.measures import Loss, Metric, direction_of
from evoens.store.database import Json
from evoens.studies.methods.base import Method
from evoens.studies.run.measures import METRIC_ERROR, is_suite, score_names
from evoens.studies.sources.scope import Scope
from evoens.studies.sources.splits import split_rows
from evoens.studies.spec.description import PoolSettings, Study, plain
from evoens.studies.spec.fingerprints import holds_own_code


def describe_settings(given: Study, scopes: list[Scope], measures: list[Any]) -> Json:
    """The keys that are not lists of entries. Names stay as given, with their modules."""
    bound = scopes[0].study
    shared = _terms(bound)
    if is_suite(bound):  # each data set's entry has them
        shared = {"task": given.task, "loss": given.loss, "aim": given.aim}
    settings = dict(given) | shared
    del settings["groups"], settings["time"]  # each data set's fingerprint covers them
    return settings | {
        "metric": bound.metric,
        "higher_is_better": bound.higher_is_better,
        "objectives": bound.objectives and [objective.name for objective in bound.objectives],
        "measures": measures,
    }


def describe_dataset(dataset: Dataset, bound: Study, timings: Json) -> Json:
    entry: Json = {
        "label": dataset.name,
        "description": dataset.describe(),
        "fingerprint": dataset.fingerprint,
        "target": dataset.target,
    }
    if is_suite(bound):
        [metric] = (measure.loss for measure in bound.measures if measure.key == METRIC_ERROR)
        entry["terms"] = _terms(bound) | {"metric": _stored_loss(metric)}
        entry["description"] += f"; judged by {metric.name}"
    return entry | ({"measured_costs": timings} if timings else {})


def describe_pool(pool: PoolSettings) -> Json:
    # Stored weights go by the members' order, which a comparison of dicts would miss.
    return dict(plain(pool)) | ({"names": list(pool.members)} if pool.members else {})


def _terms(bound: Study) -> Json:
    return {"task": bound.task, "loss": _stored_loss(bound.loss), "aim": _stored_loss(bound.aim)}


def _stored_loss(loss: Metric | None) -> Any:
    if loss is None or not isinstance(loss.function, str):
        return loss
    if loss == Metric(loss.function):
        return loss.name
    return vars(loss) if isinstance(loss, Loss) else loss


def notes_for_readers(scopes: list[Scope], methods: dict[str, Method]) -> Json:
    """What a reader of the store needs beside the settings."""
    study, datasets = scopes[0].study, [data for scope in scopes for data in scope.datasets]
    measures = [measure for scope in scopes for measure in scope.study.measures]
    named = {m.name: m.objective.direction for m in measures if m.objective is not None}
    usual = [name for data in datasets for name in score_names(data)]
    scores = list(dict.fromkeys([*usual, *named]))
    indicators = INDICATORS if study.objectives else ()
    directions = {name: direction_of(name) for name in (*scores, *indicators)}
    for objective in study.objectives or ():
        directions |= dict.fromkeys([objective.name, f"test_{objective.name}"], objective.direction)
    directions |= named | {study.metric: "max" if study.higher_is_better else "min"}
    could_be_copies = datasets if len(datasets) > 1 else []
    return {
        "scores": scores,
        "directions": directions,
        "methods": {
            label: {
                "role": method.role,
                "summary": method.summary,
                "own": not isinstance(method.settings.name, str) or holds_own_code(method.code),
                "select_on": method.goal.select_on,
                "selects": method.selects,
                "fitted_on": method.fitted_on,
            }
            for label, method in methods.items()
        },
        "test_shares": {data.name: _test_share(study, data) for data in datasets},
        "fixed_splits": {data.name: _is_fixed(study, data) for data in datasets},
        "test_sets": {
            data.name: _number_test_sets(study, data)
            for data in datasets
            if data.groups is not None and not _is_fixed(study, data)
        },
        "contents": {data.name: _digest_of_rows(data) for data in could_be_copies},
    }


def _is_fixed(study: Study, dataset: Dataset) -> bool:
    """Whether every repeat divides the rows alike."""
    return study.fixed_split or dataset.time is not None or dataset.split is not None


def _test_share(study: Study, dataset: Dataset) -> float | None:
    """The share of rows that a split tests on; None if there is only one split."""
    if _is_fixed(study, dataset) and not study.folds:
        return None
    return len(split_rows(study, dataset, 0, 0)["test"]) / len(dataset.y)


def _number_test_sets(study: Study, dataset: Dataset) -> list[list[int]]:
    """By repeat and fold. Few groups can be tested on in only a few ways, so these recur."""
    numbers: dict[bytes, int] = {}

    def number(repeat: int, fold: int) -> int:
        rows = split_rows(study, dataset, repeat, fold)["test"]
        return numbers.setdefault(hashlib.sha256(rows.tobytes()).digest(), len(numbers))

    folds = range(study.folds or 1)
    return [[number(repeat, fold) for fold in folds] for repeat in range(study.repeats)]


def _digest_of_rows(dataset: Dataset) -> str:
    """The same for the same rows, in any order and however they are split."""
    columns = [pd.Series(dataset.y), *(column for _, column in dataset.X.items())]
    if dataset.predictions is not None:
        last = dataset.predictions.reshape(*dataset.predictions.shape[:2], -1)[..., -1]
        columns += map(pd.Series, last)
    of_rows = sum(pd.util.hash_pandas_object(column, index=False).to_numpy() for column in columns)
    return hashlib.sha256(np.sort(of_rows).tobytes()).hexdigest()
