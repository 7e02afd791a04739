"""Scoring an ensemble, and any part of it, on rows that the members have not seen."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evoens._types import Array, Table
from evoens.models import Ensemble
from evoens.models.members import take_rows


@dataclass(frozen=True)
class Validation:
    """Labelled rows, of which the `held` ones are kept out of a trial run to judge it.

    `unseen[m, n]` says that member m was not fitted on row n. It is None when all members were
    fitted on all rows; then nothing is held, and scores are on the training rows.
    """

    whole: Ensemble
    X: Table
    targets: Array  # class indices or values
    sample_weight: Array
    unseen: Array | None
    held: Array

    @property
    def scored_on(self) -> str:
        if self.unseen is None:
            return "training"
        return "held_out" if self.unseen[:, self.held].all() else "out_of_bag"

    @cached_property
    def truth(self) -> Array:
        """The targets as an ensemble would output them: one-hot, or a column of values."""
        if self.whole.classes is None:
            return self.targets[:, None]
        return np.take(np.eye(len(self.whole.classes)), self.targets, axis=0)

    @cached_property
    def whole_losses(self) -> Array:
        return self.losses(self.whole, np.arange(len(self.whole)))

    @property
    def whole_loss(self) -> float:
        return self.mean(self.whole_losses)[0]

    @cached_property
    def memorised(self) -> bool:
        """Whether the members that saw the scoring rows make the whole look twice as good."""
        return self.unseen is None or 2 * self.mean(self.losses(self.whole))[0] < self.whole_loss

    def gaps(self, ensemble: Ensemble, members: Array) -> tuple[float, float]:
        """How much higher an ensemble's loss is than the whole's: as measured, and cautiously.

        On few rows the measurement is mostly noise. The squared distance to the whole's output is
        steady, and is the true gap if the whole is calibrated. The cautious figure is that
        distance plus its standard error, unless the measurement is higher or clearly lower.
        """
        # As a difference, since the rows that can be scored depend on the members.
        gap, error = self.mean(self.losses(ensemble, members) - self.whole_losses)
        distance, doubt = self.mean(self.losses(ensemble, members, self._whole_output))
        return gap, float(np.clip(distance + doubt, gap, gap + 3 * error))

    def losses(
        self, ensemble: Ensemble, members: Array | None = None, truth: Array | None = None
    ) -> Array:
        """An ensemble's squared error on each scoring row, by default from the labels.

        That error is a weighted sum of products of two members' misses. Given which `members` of
        the whole they are, the products are averaged over just those that have not seen the row,
        which estimates the error of all of them. It is NaN where too few are left, unless that
        is everywhere.
        """
        rows, w = self._rows, ensemble.weights
        truth = self.truth[rows] if truth is None else truth
        unseen = self._unseen[members] if members is not None else np.zeros((len(w), len(rows)))
        if not (unseen.sum(axis=0) >= min(2, len(w))).any():
            unseen = np.ones_like(unseen)
        shares, total, own = w[:, None] * unseen, np.zeros(truth.shape), np.zeros(len(rows))
        for share, output in zip(shares, ensemble.outputs(take_rows(self.X, rows)), strict=True):
            miss = share[:, None] * (output - truth)
            total += miss
            own += np.einsum("nc,nc->n", miss, miss)
        own_mass = np.square(shares).sum(axis=0)
        with np.errstate(divide="ignore", invalid="ignore"):
            losses: Array = own / own_mass * (w @ w)
            if len(w) > 1:
                cross = (np.square(total).sum(axis=1) - own) / (shares.sum(axis=0) ** 2 - own_mass)
                losses += np.where(unseen.sum(axis=0) > 1, cross, np.nan) * (1 - w @ w)
        return losses

    def mean(self, values: Array) -> tuple[float, float]:
        """The weighted mean of the values known for the scoring rows, and its standard error."""
        weights = self.sample_weight[self._rows] * ~np.isnan(values)
        if not weights.any():
            return np.nan, np.nan
        shares, known = weights / weights.sum(), np.nan_to_num(values)
        mean = float(shares @ known)
        return mean, float(np.linalg.norm(shares * (known - mean)))

    @cached_property
    def _whole_output(self) -> Array:
        return unseen_output(self.whole, take_rows(self.X, self._rows), self._unseen, favour=1.0)

    @cached_property
    def _unseen(self) -> Array:
        everyone = np.ones((len(self.whole), len(self._rows)), dtype=bool)
        return everyone if self.unseen is None else self.unseen[:, self._rows]

    @cached_property
    def _rows(self) -> Array:
        return np.flatnonzero(self.held | (self.unseen is None))


def unseen_output(whole: Ensemble, X: Table, unseen: Array, favour: float) -> Array:
    """The whole's output, moved by `favour` towards that of each row's `unseen` members."""
    mass = sum(weight * rows for weight, rows in zip(whole.weights, unseen, strict=True))
    favours = np.where(mass, favour, 0)
    bonus, total = favours / np.where(mass, mass, 1), np.zeros((X.shape[0], whole.n_outputs))
    for weight, rows, output in zip(whole.weights, unseen, whole.outputs(X), strict=True):
        total += output * (weight * (1 - favours + bonus * rows))[:, None]
    return total
