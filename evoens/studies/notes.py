"""A checked study as plain values, for its store and for those who read it."""

import hashlib
from typing import Any

import numpy as np
import pandas as pd

from evoens.datasets import Dataset
from evoens.fronts.comparison import INDICATORS
from evoens.measures import Loss, Metric, direction_of
from evoens.studies import binding
from evoens.studies.description import Method, PoolSettings, Study, plain
from evoens.studies.fingerprints import holds_own_code
from evoens.studies.methods import StudyMethod
from evoens.studies.pools import GIVEN_POOL
from evoens.studies.scope import Scope
from evoens.studies.scores import score_names
from evoens.studies.splits import split_rows
from evoens.studies.store import Json


def describe_study(
    study: Study,
    scope: Scope,
    pools: list[PoolSettings],
    measures: list[Any],
    given: dict[str, Method],
    methods: dict[str, StudyMethod],
) -> Json:
    """Names are kept as the user gave them, so that an import path keeps its module."""
    settings = _settings(study, scope, pools, measures)
    settings["methods"] = [dict(given[label]) | m.resolved for label, m in methods.items()]
    return _for_readers(scope, methods, given) | {"study": plain(settings)}


def _stored_loss(loss: Metric | None) -> Any:
    if loss is None or not isinstance(loss.function, str):
        return loss
    if loss == Metric(loss.function):
        return loss.name
    return vars(loss) if isinstance(loss, Loss) else loss


def _settings(given: Study, scope: Scope, pools: list[PoolSettings], measures: list[Any]) -> Json:
    bound, has_tables = scope.study, any(d.predictions is not None for d in scope.datasets)
    settings = dict(given) | {
        key: getattr(bound, key) for key in ("task", "metric", "higher_is_better")
    }
    del settings["groups"], settings["time"]  # each data set's fingerprint covers them
    return settings | {
        "loss": _stored_loss(bound.loss),
        "aim": _stored_loss(bound.aim),
        "objectives": bound.objectives and [objective.name for objective in bound.objectives],
        "measures": measures,
        "datasets": [
            {
                "label": data.name,
                "description": data.describe(),
                "fingerprint": data.fingerprint,
                "target": data.target,
            }
            for data in scope.datasets
        ],
        "pools": pools * scope.has_features + [GIVEN_POOL] * has_tables,
    }


def _for_readers(scope: Scope, methods: dict[str, StudyMethod], given: dict[str, Method]) -> Json:
    """What a reader of the store needs beside the settings."""
    study = scope.study
    named = {m.name: m.objective.direction for m in study.measures if m.objective is not None}
    scores = list(dict.fromkeys([*max(map(score_names, scope.datasets), key=len), *named]))
    directions = {name: direction_of(name) for name in (*scores, *INDICATORS * scope.makes_fronts)}
    for objective in study.objectives or ():
        directions |= dict.fromkeys([objective.name, f"test_{objective.name}"], objective.direction)
    directions |= named | {study.metric: "max" if study.higher_is_better else "min"}
    could_be_copies = scope.datasets if len(scope.datasets) > 1 else []
    return {
        "scores": scores,
        "directions": directions,
        "methods": {
            label: {
                "role": method.role,
                "own": _is_own(given[label], method),
                "select_on": method.select_on,
                "selects": method.selects,
                "fitted_on": method.fitted_on,
            }
            for label, method in methods.items()
        },
        "test_shares": {data.name: _test_share(study, data) for data in scope.datasets},
        "fixed_splits": {data.name: _is_fixed(study, data) for data in scope.datasets},
        "test_sets": {
            data.name: _number_test_sets(study, data)
            for data in scope.datasets
            if data.groups is not None and not _is_fixed(study, data)
        },
        "contents": {data.name: _digest_of_rows(data) for data in could_be_copies},
    }


def _is_own(given: Method, method: StudyMethod) -> bool:
    is_named = isinstance(binding.resolve_name(given).name, str)
    return not is_named or holds_own_code([getattr(method, k, None) for k in ("make", "strategy")])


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
