"""Seeds, the numbering of classes, and the division of rows."""

import hashlib
import json
from itertools import pairwise

import numpy as np

from evoens._targets import rarest_in_group
from evoens._types import Array
from evoens.datasets import Dataset
from evoens.studies.description import Study

PARTS = ("test", "validation", "training")
_FIRST_SERVED = (
    "training",
    "test",
    "validation",
)  # by a class with fewer rows than there are parts
_UNUSED = -1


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
    split = study.split
    shares = {"test": split.test, "validation": split.validation, "training": split.train}
    taken = shares.pop("test") if study.folds else 0
    if dataset.predictions is not None:  # its members were trained elsewhere
        taken += shares.pop("training")
    return {part: share / (1 - taken) for part, share in shares.items() if share}


def check_splittable(study: Study, dataset: Dataset) -> None:
    """Refuse data that would leave a part of the split without rows."""
    if dataset.split is not None:
        if study.folds:
            raise ValueError(f"{dataset.name} has a split of its own, so it takes no folds")
        return
    wanted = {"test", *_shares(study, dataset)}
    for fold in {0, (study.folds or 1) - 1}:
        rows = split_rows(study, dataset, 0, fold)
        if empty := [part for part in PARTS if part in wanted and not len(rows[part])]:
            raise ValueError(f"{dataset.name} has no {empty[0]} rows: {_too_few(dataset)}")


def _too_few(dataset: Dataset) -> str:
    if dataset.time is not None and dataset.groups is not None:
        return "all their groups occur at earlier times too; give either groups or time"
    for noun, values in {"distinct times": dataset.time, "groups": dataset.groups}.items():
        if values is not None:
            return f"its {len(np.unique(values))} {noun} are too few to split"
    return f"its {len(dataset.y)} rows are too few to split"


def rare_classes(study: Study, dataset: Dataset) -> list[object]:
    """The classes that have too few rows to be in every part."""
    if dataset.task == "regression":
        return []
    labels, counts = np.unique(dataset.y, return_counts=True)
    return list(labels[counts < len(_shares(study, dataset)) + bool(study.folds)].tolist())


def split_rows(study: Study, dataset: Dataset, repeat: int, fold: int) -> dict[str, Array]:
    """The row numbers of each part."""
    if dataset.split is not None:
        return {part: np.flatnonzero(dataset.split == part) for part in PARTS}
    shares = _shares(study, dataset)
    if dataset.time is not None:
        part_of = _in_time_order(dataset.time, shares, study.folds, fold)
        if dataset.groups is not None:
            part_of = _first_part_only(part_of, dataset.groups)
    else:
        unit_of, strata = _units(dataset)
        # Classes that each lie in a group or two can leave a part empty; then they are ignored.
        for tried in strata, np.zeros_like(strata):
            rng = rng_for(study.seed, "split", 0 if study.fixed_split else repeat)
            part_of = _stratified(tried, shares, study.folds, fold, rng)[unit_of]
            if all(PARTS.index(part) in part_of for part in shares):
                break
    return {part: np.flatnonzero(part_of == index) for index, part in enumerate(PARTS)}


def _units(dataset: Dataset) -> tuple[Array, Array]:
    """What is shuffled, rows or whole groups: each row's unit, and each unit's stratum."""
    labels = dataset.y if dataset.task == "classification" else np.zeros(len(dataset.y))
    if dataset.groups is None:
        return np.arange(len(labels)), np.unique(labels, return_inverse=True)[1]
    unit_of = np.unique(dataset.groups, return_inverse=True)[1]
    return unit_of, rarest_in_group(labels, unit_of)


def _stratified(
    strata: Array, shares: dict[str, float], folds: int | None, fold: int, rng: np.random.Generator
) -> Array:
    """Each unit's position in PARTS, with every stratum in every part that it can reach."""
    order = rng.permutation(len(strata))
    order = order[np.argsort(strata[order], kind="stable")]
    part_of = np.full(len(order), _UNUSED)
    if folds:
        part_of[order[fold::folds]] = PARTS.index("test")
        order = order[part_of[order] == _UNUSED]
    scarce_first = [PARTS.index(part) for part in _FIRST_SERVED if part in shares]
    for units in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1):
        if len(units) < len(shares):
            part_of[units] = scarce_first[: len(units)]
            continue
        edges = np.round(np.cumsum(list(shares.values())) * len(units)).astype(int)
        counts = np.diff(edges, prepend=0).clip(min=1)
        while counts.sum() > len(units):
            counts[counts.argmax()] -= 1
        part_of[units[: counts.sum()]] = np.repeat([PARTS.index(part) for part in shares], counts)
    return part_of


def _in_time_order(time: Array, shares: dict[str, float], folds: int | None, fold: int) -> Array:
    """The latest rows test, and the earliest train. Each fold tests on a later block."""
    _, moment_of, counts = np.unique(time, return_inverse=True, return_counts=True)
    # Rows of one moment share the middle of their span, so that no boundary divides them.
    position = ((counts.cumsum() - counts / 2) / len(time))[moment_of]
    part_of, end = np.full(len(time), _UNUSED), 1.0
    if folds:
        end = (fold + 1) / (folds + 1)
        part_of[(position >= end) & (position < (fold + 2) / (folds + 1))] = PARTS.index("test")
    edges = end * (1 - np.cumsum([0, *shares.values()]))
    for part, (later, earlier) in zip(shares, pairwise(edges), strict=True):
        part_of[(position >= earlier) & (position < later)] = PARTS.index(part)
    return part_of


def _first_part_only(part_of: Array, groups: Array) -> Array:
    """Leave out the rows whose group is also in an earlier part."""
    group_of = np.unique(groups, return_inverse=True)[1]
    earliest = np.full(group_of.max() + 1, _UNUSED)
    np.maximum.at(earliest, group_of, part_of)  # PARTS runs from the latest to the earliest
    return np.where(part_of == earliest[group_of], part_of, _UNUSED)
