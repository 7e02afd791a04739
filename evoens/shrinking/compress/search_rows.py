"""The rows and targets to which a compressed model is fitted, at each size."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evoens._types import Array
from evoens.models.families import Family
from evoens.rows.sampling import thin
from evoens.shrinking.compress.class_rates import offsets_for_rates
from evoens.shrinking.compress.denoising import (
    LabelGuidance,
    consult_labels,
    probabilities_of,
    sharpened,
)
from evoens.shrinking.compress.link_choice import with_better_link
from evoens.shrinking.compress.probing import Absence
from evoens.trees.sums.binned_rows import BinnedRows
from evoens.trees.sums.sum_fit import SumFit
from evoens.trees.sums.teaching import Columns, Teacher, ask, make_rows
from evoens.trees.synthetic import SHORT_STEPS, Steps

_ROWS_PER_LEAF = 100  # at which the real rows weigh as much as the synthetic ones
_CAUTION_PER_NOISE = 15  # noisy labels call for a stronger ridge, and less weight on real rows
_DENOISED_SHARES = (0.7, 0.95)  # of a small model's target, without noise and with much
_DENOISED_LEAVES = 2000  # the size at which that share has halved, as the booster is no larger
_ABSENT_ROWS = 1000, 4000  # for each absence that is taught, and for all together
_ABSENT_WEIGHT = 0.03  # of those rows together, beside the others


class CompressionRows:
    """Real rows, and synthetic ones near them, with a teacher's predictions as their targets.

    `X` holds numbers, NaN and the codes of categories, and its `weights` have a mean of about 1.
    Each of the `absences` gets some rows that have it, so that it is learnt too.
    """

    def __init__(
        self,
        X: Array,
        weights: Array,
        teacher: Teacher,
        columns: Columns,
        rng: np.random.Generator,
        family: Family | None = None,
        absences: Sequence[Absence] = (),
        steps: Steps = SHORT_STEPS,
    ) -> None:
        self.n_real = len(X)
        X = np.vstack([X, _with_absences(X, weights, absences, rng)])
        weights = np.pad(weights, (0, len(X) - self.n_real))
        self._absent = slice(self.n_real, len(X))
        self._rows = make_rows(X, ask(teacher, X), weights, columns, teacher, rng, family, steps)
        self._guidance = LabelGuidance()

    @property
    def real_weights(self) -> Array:
        """The weight of each row, with 0 for those that were made up."""
        weights = self._rows.weights
        return np.where(np.arange(len(weights)) < self.n_real, weights, 0)

    def offsets_for_rates(self, fit: SumFit, threshold: float) -> Array:
        """From the synthetic rows alone, as the teacher may have memorised the real ones."""
        rows, new = self._rows, slice(self._absent.stop, None)
        scores, taught = np.array(fit.scores)[:, new], probabilities_of(rows)[:, new]
        return offsets_for_rates(scores, taught, rows.weights[new], threshold)

    def try_log_link(self, rng: np.random.Generator) -> None:
        self._rows = with_better_link(self._rows, rng)

    def use_labels(self, y: Array, groups: Array | None, rng: np.random.Generator) -> None:
        """Improve the targets by the class indices or values of the first rows."""
        self._guidance = consult_labels(self._rows, self.n_real, y, groups, rng)
        self._rows = sharpened(self._rows, self._guidance.exponent)

    def for_size(self, n_leaves: int) -> BinnedRows:
        """All rows. The more leaves could fit the real ones too closely, the less those weigh."""
        rows, n, guidance, absent = self._rows, self.n_real, self._guidance, self._absent
        caution = 1 + _CAUTION_PER_NOISE * guidance.noise
        real_share, weights = n / (n + caution * _ROWS_PER_LEAF * n_leaves), rows.weights.copy()
        weights[:n] *= real_share
        weights[n:] *= (1 - real_share) * n / weights[n:].sum()
        weights[absent] = _ABSENT_WEIGHT * n / max(absent.stop - absent.start, 1)
        if guidance.denoised is None:
            return replace(rows, weights=weights)
        most = float(np.interp(guidance.noise, (0, 0.5), _DENOISED_SHARES))
        share = guidance.trust * most / (1 + n_leaves / _DENOISED_LEAVES)
        targets = (1 - share) * rows.targets + share * guidance.denoised
        return replace(rows, weights=weights, targets=targets, ridge=caution * rows.ridge)


def sample_rows(fit: SumFit, n: int, rng: np.random.Generator) -> BinnedRows:
    """About `n` rows, mostly where the model is wrong or unsure, weighted to stand for all."""
    rows, variance = fit.rows, np.zeros(len(fit.rows))
    for output in fit.outputs:
        gradient, hessian = fit.derivatives(output)
        variance += gradient**2 + 0.1 * hessian * rows.weights
    importance = np.sqrt(variance)
    importance += 0.2 * rows.weights * (importance.sum() or 1) / rows.weights.sum()
    kept, chances = thin(importance, n, rng)
    return rows.take(kept, rows.weights[kept] / chances)


def _with_absences(
    X: Array, weights: Array, absences: Sequence[Absence], rng: np.random.Generator
) -> Array:
    """Copies of random rows, each with one of the absences."""
    each = min(_ABSENT_ROWS[0], _ABSENT_ROWS[1] // max(len(absences), 1))
    rows = X[rng.choice(len(X), each * len(absences), p=weights / weights.sum())]
    for number, (column, value) in enumerate(absences):
        rows[number * each : (number + 1) * each, column] = value
    return rows
