"""Seeds, the division of rows, and the encoding of columns."""

import hashlib
import json

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils import get_tags

from evoens._types import Array, Model, Table
from evoens.datasets import Dataset
from evoens.studies.description import Study

PARTS = ("test", "validation", "training")
MAX_LEVELS = 64  # columns that one text column may become; rarer levels share the last


def rng_for(seed: int, *labels: object) -> np.random.Generator:
    """A generator that depends on the seed and the labels, and on nothing else in the study."""
    digest = hashlib.sha256(json.dumps([seed, *labels]).encode()).digest()
    return np.random.default_rng(int.from_bytes(digest))


def class_order(dataset: Dataset) -> Array:
    """Positions of the sorted labels, rearranged so that the positive class is number 1."""
    labels = np.unique(dataset.y)
    order = np.arange(len(labels))
    return order[::-1] if dataset.positive is not None and labels[0] == dataset.positive else order


def number_targets(dataset: Dataset) -> Array:
    if dataset.task == "regression":
        return np.asarray(dataset.y, dtype=float)
    numbers: Array = class_order(dataset)[np.unique(dataset.y, return_inverse=True)[1]]
    return numbers


def _shares(study: Study, dataset: Dataset) -> dict[str, float]:
    """Each part's share of the rows that are left once a fold has taken its test rows."""
    shares = dict(zip(PARTS, [study.split.test, study.split.validation, study.split.train]))  # noqa: B905
    taken = shares.pop("test") if study.folds else 0
    if dataset.predictions is not None:  # its members were trained elsewhere
        taken += shares.pop("training")
    return {part: share / (1 - taken) for part, share in shares.items() if share}


def _strata(dataset: Dataset) -> Array:
    return dataset.y if dataset.task == "classification" else np.zeros(len(dataset.y))


def check_splittable(study: Study, dataset: Dataset) -> None:
    labels, counts = np.unique(_strata(dataset), return_counts=True)
    needed = len(_shares(study, dataset))
    if study.folds:
        needed = max(study.folds, -(-needed * study.folds // (study.folds - 1)))
    if counts.min() >= needed:
        return
    if dataset.task == "regression":
        raise ValueError(f"{counts.min()} rows are too few to split; it takes {needed}")
    raise ValueError(
        f"class {labels.tolist()[counts.argmin()]!r} is too small to split: it has {counts.min()} "
        f"of the {needed} rows it takes to be in every part; remove it, merge it with another, "
        "or set one class against the rest with --positive (positive in a study file)"
    )


def split_rows(study: Study, dataset: Dataset, repeat: int, fold: int) -> dict[str, Array]:
    """Row numbers of each part, with every class in every part that has a share."""
    rng = rng_for(study.seed, "split", 0 if study.fixed_split else repeat)
    strata = np.unique(_strata(dataset), return_inverse=True)[1]
    order = rng.permutation(len(strata))
    order = order[np.argsort(strata[order], kind="stable")]
    part_of = np.full(len(order), -1)
    if study.folds:
        part_of[order[fold :: study.folds]] = PARTS.index("test")
        order = order[part_of[order] < 0]
    shares = _shares(study, dataset)
    for rows in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1):
        edges = np.round(np.cumsum(list(shares.values())) * len(rows)).astype(int)
        counts = np.diff(edges, prepend=0).clip(min=1)
        while counts.sum() > len(rows):
            counts[counts.argmax()] -= 1
        part_of[rows[: counts.sum()]] = np.repeat([PARTS.index(part) for part in shares], counts)
    return {part: np.flatnonzero(part_of == index) for index, part in enumerate(PARTS)}


def encode(table: Table, fit_rows: Array, learner: Model = None) -> Array:
    """Every row as numbers, by an encoding learnt from `fit_rows` alone.

    A learner that cannot take missing values gets medians in their place, and standardised
    columns unless it needs positive ones.
    """
    text = np.flatnonzero([dtype.kind != "f" for dtype in table.dtypes])
    if len(text):
        one_hot = OneHotEncoder(
            handle_unknown="infrequent_if_exist", max_categories=MAX_LEVELS, sparse_output=False
        )
        encoder = ColumnTransformer([("text", one_hot, text)], remainder="passthrough")
        table = table.set_axis(range(table.shape[1]), axis="columns")
        table = encoder.fit(table.iloc[fit_rows]).transform(table)
    X = np.asarray(table, dtype=float)
    if learner is not None and not (needs := get_tags(learner).input_tags).allow_nan:
        X = SimpleImputer(strategy="median", keep_empty_features=True).fit(X[fit_rows]).transform(X)
        if not needs.positive_only:
            X = StandardScaler().fit(X[fit_rows]).transform(X)
    return X
