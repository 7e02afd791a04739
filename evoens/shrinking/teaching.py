"""Making, labelling and weighting the rows on which a few trees learn to stand in for many."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from evoens._types import Array, Table
from evoens.shrinking.validation import Validation
from evoens.trees import synthetic

_MAX_REAL_ROWS = 100_000
_SYNTHETIC_ROWS = (30_000, 50_000)  # five per real row, within these limits
_MAX_SYNTHETIC_PER_REAL = 200
_MAX_SYNTHETIC_ENTRIES = 800_000  # rows times classes
_CALIBRATION_ROWS = 4000
_UNSEEN_FAVOUR = 0.7  # see `_label_rows`


class TeachingRows(NamedTuple):
    """Synthetic rows with the whole ensemble's output, then any real rows with their labels."""

    X: Table
    targets: Array
    weight: Array
    held: Array  # the held rows, and the synthetic ones that were made from them
    n_synthetic: int
    exponent: float  # to which the output was raised


class _Synthetic(NamedTuple):
    """New rows, and the two source rows of each. Sources are real rows, then unlabelled ones."""

    X: Array
    starts: Array
    partners: Array
    n_unlabelled: int

    def per_source(self, per_real_row: Array, unlabelled_value: float) -> Array:
        padding = [(0, 0)] * (per_real_row.ndim - 1) + [(0, self.n_unlabelled)]
        return np.asarray(np.pad(per_real_row, padding, constant_values=unlabelled_value))

    def comes_from(self, marked: Array) -> Array:
        """Which new rows have a source among the real rows that are marked."""
        return np.asarray(self.per_source(marked, False)[[self.starts, self.partners]].any(axis=0))


def rows_to_imitate(
    validation: Validation, unlabelled: Table | None, rng: np.random.Generator
) -> TeachingRows:
    """Synthetic rows with exactly the whole's output. Only `held` depends on the labels."""
    real, weight = _draw_real_rows(validation.row_weight, rng)
    made = _make_rows(validation, validation.X[real], unlabelled, rng)
    return TeachingRows(
        made.X,
        validation.output(made.X),
        made.per_source(weight, 1)[made.starts],
        made.comes_from(validation.held[real]),
        len(made.X),
        exponent=1.0,
    )


def rows_with_labels(
    validation: Validation,
    unlabelled: Table | None,
    rng: np.random.Generator,
    exponent: float | None = None,
) -> TeachingRows:
    """Synthetic rows with the whole's output brought nearer the labels, and the labelled rows.

    Without an `exponent`, the one that suits the out-of-bag or held-out output is found.
    """
    real, weight = _draw_real_rows(validation.label_weight, rng)
    held, X = validation.held[real], validation.X[real]
    made = _make_rows(validation, X, unlabelled, rng)
    exponent = exponent or _fit_exponent(validation, real, weight)
    taught = _label_rows(validation, real, made, exponent)
    return TeachingRows(
        synthetic.stack([made.X, X]),
        np.vstack([taught, validation.as_output(validation.targets[real])]),
        np.concatenate([made.per_source(weight, 1)[made.starts], weight]),
        np.concatenate([made.comes_from(held), held]),
        len(made.X),
        exponent,
    )


def _draw_real_rows(weight: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Rows that have any weight, and their weights scaled to a mean of 1."""
    real = rng.permutation(np.flatnonzero(weight))[:_MAX_REAL_ROWS]
    return real, weight[real] / weight[real].mean()


def _make_rows(
    validation: Validation, X: Table, unlabelled: Table | None, rng: np.random.Generator
) -> _Synthetic:
    sources = X if unlabelled is None else synthetic.stack([X, unlabelled])
    n_sources, whole = sources.shape[0], validation.whole
    n_rows = min(
        int(np.clip(5 * n_sources, *_SYNTHETIC_ROWS)),
        _MAX_SYNTHETIC_PER_REAL * n_sources,
        _MAX_SYNTHETIC_ENTRIES // whole.n_outputs,
    )
    return _Synthetic(*synthetic.near(whole, sources, n_rows, rng), n_sources - X.shape[0])


def _label_rows(validation: Validation, real: Array, made: _Synthetic, exponent: float) -> Array:
    """The whole's output on the new rows, sharpened.

    Near a row, the trees fitted on it echo its label. That misleads where labels are noisy, which
    shows in a forest that needs no sharpening; there the other trees count for more.
    """
    unseen = np.ones((len(validation.whole), len(real)), dtype=bool)
    if validation.unseen is not None:
        unseen = validation.unseen[:, real]
    unseen = made.per_source(unseen, True)[:, made.starts]
    favour = _UNSEEN_FAVOUR * max(0, 2 - exponent)
    output = validation.output(made.X, unseen, favour)
    return output if exponent == 1 else _sharpen(output, exponent)


def _fit_exponent(validation: Validation, real: Array, weight: Array) -> float:
    """Averaging makes a forest too unsure of itself; the power that best undoes that."""
    if validation.unseen is None or validation.whole.classes is None:
        return 1.0
    places = np.flatnonzero(validation.unseen[:, real].any(axis=0))[:_CALIBRATION_ROWS]
    rows = real[places]
    output = validation.output(validation.X[rows], validation.unseen[:, rows])
    truth = validation.as_output(validation.targets[rows])

    def loss(exponent: float) -> float:
        return float(weight[places] @ np.square(_sharpen(output, exponent) - truth).sum(axis=1))

    found = minimize_scalar(loss, bounds=(1, 4), options={"xatol": 0.02})
    return float(found.x) if found.fun < loss(1) else 1.0


def _sharpen(probabilities: Array, exponent: float) -> Array:
    powers: Array = probabilities**exponent
    powers /= powers.sum(axis=1, keepdims=True)
    return powers
