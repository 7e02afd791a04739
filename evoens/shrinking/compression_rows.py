"""The rows and targets to which a compressed model is fitted, at each size."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from evoens._checks import check_amounts
from evoens._types import Array
from evoens.shrinking.agreement import check_agreement
from evoens.shrinking.compression_labels import Advice, consult_labels, sharpened
from evoens.trees.binned_rows import BinnedRows
from evoens.trees.binning import even_step
from evoens.trees.sum_fit import SumFit
from evoens.trees.teaching import Teacher, ask, make_rows

MAX_REAL_ROWS = 100_000  # labelled ones, and as many unlabelled
_MAX_REAL_CELLS = 2**25
_ROWS_PER_LEAF = 100  # at which the real rows weigh as much as the synthetic ones
_CAUTION_PER_NOISE = 15  # noisy labels call for a stronger ridge, and less weight on real rows
_DENOISED_SHARES = (0.7, 0.95)  # of a small model's target, without noise and with much
_DENOISED_LEAVES = 2000  # the size at which that share has halved, as the booster is no larger


class CompressionRows:
    """Real and synthetic rows, with the large model's prediction as improved by the labels."""

    def __init__(
        self,
        X: Array,
        y: Array | None,
        teacher: Teacher,
        categorical: Collection[int],
        sample_weight: Array | None,
        groups: Array | None,
        unlabelled: Array | None,
        fitted_on_y: bool,
        rng: np.random.Generator,
    ) -> None:
        given = np.ones(len(X)) if sample_weight is None else sample_weight
        most = min(MAX_REAL_ROWS, max(1000, _MAX_REAL_CELLS // X.shape[1]))
        kept, weights = _choose_real_rows(
            check_amounts("sample_weight", given, len(X)), y, most, rng
        )
        real = X[kept]
        if unlabelled is not None:
            real = np.vstack([real, unlabelled[rng.permutation(len(unlabelled))[:most]]])
        self.n_real = len(real)

        prediction = ask(teacher, real)
        all_weights = np.append(weights, np.ones(len(real) - len(kept)))
        self._rows = make_rows(real, prediction, all_weights, categorical, teacher, rng)
        self._advice = Advice()
        if y is None:
            return
        labelled = prediction[: len(kept)]
        if check_agreement(labelled, y[kept], weights, same_scale=fitted_on_y).agrees:
            kept_groups = None if groups is None else groups[kept]
            self._advice = consult_labels(self._rows, self.n_real, y[kept], kept_groups, rng)
            self._rows = sharpened(self._rows, self._advice.exponent)

    def for_size(self, n_leaves: int) -> BinnedRows:
        """All rows. The more leaves could fit the real ones too closely, the less those weigh."""
        rows, n, advice = self._rows, self.n_real, self._advice
        caution = 1 + _CAUTION_PER_NOISE * advice.noise
        real_share, weights = n / (n + caution * _ROWS_PER_LEAF * n_leaves), rows.weights.copy()
        weights[:n] *= real_share
        weights[n:] *= (1 - real_share) * n / weights[n:].sum()
        if advice.denoised is None:
            return replace(rows, weights=weights)
        most = float(np.interp(advice.noise, (0, 0.5), _DENOISED_SHARES))
        share = advice.trust * most / (1 + n_leaves / _DENOISED_LEAVES)
        targets = (1 - share) * rows.targets + share * advice.denoised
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


def thin(importance: Array, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """About `n` rows, drawn in proportion to their importance, and the chance that each had."""
    if np.count_nonzero(importance) <= n:
        chances = (importance > 0).astype(float)
    else:
        chances = np.minimum(importance / even_step(importance, n), 1)
    # Even steps along rows that lie in order of likeness leave less noise than separate draws.
    steps = np.floor(np.cumsum(chances) + rng.random())
    kept = rng.permutation(np.flatnonzero(np.diff(steps, prepend=0)))
    return kept, chances[kept]


def _choose_real_rows(
    weights: Array, y: Array | None, most: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """At most about `most` rows that have weight, sparing rare labels, and weights of mean 1."""
    importance = weights = weights / weights.max()
    if y is not None and y.dtype.kind in "iu":
        _, label, counts = np.unique(y, return_inverse=True, return_counts=True)
        importance = weights / np.sqrt(counts)[label]
    kept, chances = thin(importance, most, rng)
    kept_weights = weights[kept] / chances
    return kept, kept_weights / kept_weights.mean()
