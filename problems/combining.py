"""Running a problem's `combine`: on a pool, on new rows, and to see that it keeps its contract."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from evoens._compiled import kernel
from evoens._predictions import widen
from evoens._types import Array
from evoens.measures.evaluator import ObjectiveEvaluator, Outputs
from evoens.pool import Pool, read_only

Combine: TypeAlias = Callable[[Array, Array], Any]

_ENTRIES_AT_ONCE = 2**16  # of combined predictions, so that they are scored from the cache


def score_combinations(combine: Combine, genomes: Array, evaluator: ObjectiveEvaluator) -> Array:
    """The evaluator's columns for each genome, on the evaluator's pool."""
    step = max(1, _ENTRIES_AT_ONCE // evaluator.pool.predictions[0].size)
    if len(genomes) <= step:
        return evaluator.score(outputs_of(combine, genomes, evaluator.pool), genomes)
    batches = (genomes[start : start + step] for start in range(0, len(genomes), step))
    return np.vstack([score_combinations(combine, batch, evaluator) for batch in batches])


def outputs_of(combine: Combine, genomes: Array, pool: Pool) -> Outputs:
    """What each genome predicts on the pool's rows, and how often it calls each member."""
    members = read_only(pool.predictions)
    predictions = np.empty((len(genomes), *members.shape[1:]))
    calls = np.empty((len(genomes), len(members)))
    for index, genome in enumerate(read_only(genomes)):
        predictions[index], called = _call(combine, genome, members)
        if called.ndim == 1:
            calls[index] = called
        elif pool.sample_weight is None:
            _share_of_rows(called.view(np.uint8), calls[index])
        else:
            calls[index] = called @ pool.row_shares
    _check_predictions(combine, predictions, is_probability=members.ndim == 3)
    return Outputs(_scaled_to_one(calls), predictions, calls)


def predict_on_demand(
    combine: Combine,
    genome: Array,
    ask: Callable[[int, Array], Array],
    n_rows: int,
    usual_calls: Array,
    placeholders: Array,
) -> Array:
    """Predict new rows, with `ask(member, rows)` only for what the genome calls.

    `combine` first sees each member's placeholder, and is run again as real predictions replace
    them. It reads only what it calls, so once all of that is real, so is its answer. Members are
    asked in the order of `usual_calls`, from the highest; those with 1, which every row calls, are
    asked together.
    """
    members = placeholders[:, None].repeat(n_rows, axis=1)
    is_real = np.zeros(members.shape[:2], dtype=bool)
    while True:
        prediction, called = _call(combine, read_only(genome), read_only(members))
        missing = called.reshape(len(members), -1) & ~is_real
        if not missing.any():
            _check_predictions(combine, prediction, is_probability=members.ndim == 3)
            return prediction.astype(float)
        priority = np.where(missing.any(axis=1), usual_calls, -1)
        always_called = np.flatnonzero(np.isclose(priority, 1))
        for member in always_called if len(always_called) else [priority.argmax()]:
            rows = np.flatnonzero(missing[member])
            members[member, rows], is_real[member, rows] = ask(int(member), rows), True


def check_combine(combine: Combine, genomes: Array, pool: Pool) -> None:
    """Refuse a `combine` that reads more than it calls, or more than the row that it predicts."""
    members = read_only(pool.predictions)
    for genome in genomes:
        prediction, called = _call(combine, genome, members)
        _check_calls(combine, genome, members, prediction, called)
        _check_rows_are_independent(combine, genome, members, prediction)


def _check_calls(
    combine: Combine, genome: Array, members: Array, prediction: Array, called: Array
) -> None:
    if called.all():
        return
    is_called = np.broadcast_to(called.reshape(len(members), -1), members.shape[:2])
    altered = members[:, ::-1].copy()
    altered[is_called] = members[is_called]
    new_prediction, new_called = _call(combine, genome, read_only(altered))
    if not (np.allclose(prediction, new_prediction) and np.array_equal(called, new_called)):
        raise ValueError(
            f"{_name(combine)} depends on predictions that it does not mark as called, so its "
            "cost would be too low"
        )


def _check_rows_are_independent(
    combine: Combine, genome: Array, members: Array, of_all: Array
) -> None:
    later_rows = slice(len(of_all) // 3, None)
    fault = f"{_name(combine)} must predict each row from that row's predictions alone"
    try:
        of_some, _ = _call(combine, genome, members[:, later_rows])
    except (ValueError, IndexError) as error:
        raise ValueError(f"{fault}, and fails on other rows than its pool's: {error}") from error
    if not np.allclose(of_all[later_rows], of_some):
        raise ValueError(fault)


def _call(combine: Combine, genome: Array, members: Array) -> tuple[Array, Array]:
    """The prediction, and booleans of shape (members,) or (members, rows) for the calls."""
    answer = combine(genome, members)
    if isinstance(answer, tuple) and len(answer) == 2:
        prediction, called = np.asarray(answer[0]), np.asarray(answer[1])
    else:
        prediction, called = np.asarray(answer), np.ones(len(members), dtype=bool)
    shape = members.shape
    if prediction.shape != shape[1:]:
        if shape[2:] != (2,) or prediction.shape != shape[1:2]:
            raise ValueError(
                f"{_name(combine)} must give a prediction of shape {shape[1:]}, "
                f"got {prediction.shape}"
            )
        prediction = widen(prediction.astype(float))
    if called.dtype != bool or called.shape not in (shape[:2], shape[:1]):
        raise ValueError(
            f"{_name(combine)} must mark the members called with booleans of shape {shape[:1]} "
            f"or {shape[:2]}, got {called.dtype} of shape {called.shape}"
        )
    return prediction, called


def _check_predictions(combine: Combine, predictions: Array, is_probability: bool) -> None:
    """A search would soon find that scores which sum to more than 1 have a lower log loss."""
    if is_probability and _are_distributions(predictions.reshape(-1, predictions.shape[-1])):
        return
    if not np.isfinite(predictions).all():
        raise ValueError(f"{_name(combine)} gave NaN or infinity")
    if is_probability:
        raise ValueError(
            f"{_name(combine)} must give probabilities: none negative, and a sum of 1 in each row"
        )


def _name(combine: Combine) -> str:
    return getattr(combine, "__qualname__", "combine").rpartition("<locals>.")[2]


@kernel
def _are_distributions(rows: Array) -> bool:
    are_proper = True
    for row in range(len(rows)):
        total = 0.0
        for column in range(rows.shape[1]):
            total += rows[row, column]
            are_proper &= rows[row, column] >= -1e-6
        are_proper &= abs(total - 1) <= 2e-3  # a pool's own rows may be off by half of this
    return are_proper


@kernel
def _scaled_to_one(calls: Array) -> Array:
    shares = calls.copy()
    for row in shares:
        row /= row.sum() or 1.0  # a constant calls no member
    return shares


@kernel
def _share_of_rows(called: Array, shares: Array) -> None:
    for member in range(len(called)):
        count = 0
        for row in range(called.shape[1]):
            count += called[member, row]
        shares[member] = count / called.shape[1]
