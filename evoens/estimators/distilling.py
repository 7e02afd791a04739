"""Teaching a few trees to stand in for many, by choosing them and refitting their leaves."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.optimize import minimize_scalar

from evoens._types import Array, Table
from evoens.estimators.validation import Validation, unseen_output
from evoens.models import Ensemble
from evoens.trees import synthetic
from evoens.trees.leaves import explained, refit_values

RIDGE = 3.0  # how many rows an old leaf value counts for
LABEL_SHARES = (0.3, 0.7, 0.95)  # of the refit's weight, tried in turn
_SWEEPS = 8
_SYNTHETIC_ROWS = (30_000, 50_000)  # five per real row, within these limits
_MOST_TARGETS = 800_000  # synthetic rows times classes
_FAVOUR = 0.7
_CALIBRATION_ROWS = 4000
_MOST_REAL = 100_000  # labelled rows in a refit
_TRIAL_ROWS = 10_000  # on which every tree is tried; labelled ones join unless memorised
_TRIAL_RIDGE = 10.0


class Distiller:
    """The rows of a refit: synthetic ones with the whole's output, real ones with labels."""

    def __init__(
        self, validation: Validation, unlabelled: Table | None, rng: np.random.Generator
    ) -> None:
        self.whole, self.validation = validation.whole, validation
        real = rng.permutation(np.flatnonzero(validation.sample_weight))[:_MOST_REAL]
        X, held = validation.X[real], validation.held[real]
        weight = validation.sample_weight[real] / validation.sample_weight[real].mean()
        unseen = np.ones((len(self.whole), len(real)), dtype=bool)
        if validation.unseen is not None:
            unseen = validation.unseen[:, real]

        sources = X if unlabelled is None else synthetic.stack([X, unlabelled])
        extra = (0, sources.shape[0] - len(real))  # unlabelled rows: unseen, never held, weight 1
        n = min(200 * sources.shape[0], np.clip(5 * sources.shape[0], *_SYNTHETIC_ROWS))
        n = min(n, _MOST_TARGETS // self.whole.n_outputs)
        rows, starts, partners = synthetic.near(self.whole, sources, n, rng)
        exponent = 1.0
        if validation.unseen is not None and self.whole.classes is not None:
            some = np.flatnonzero(unseen.any(axis=0))[:_CALIBRATION_ROWS]
            honest = unseen_output(self.whole, X[some], unseen[:, some], favour=1.0)
            exponent = _exponent(honest, validation.truth[real[some]], weight[some])
        # Near a row, the trees fitted on it echo its label. That misleads where labels are noisy,
        # which shows in a forest that needs no sharpening; there the other trees count for more.
        fresh = np.pad(unseen, ((0, 0), extra), constant_values=True)[:, starts]
        taught = unseen_output(self.whole, rows, fresh, favour=_FAVOUR * max(0, 2 - exponent))
        taught = taught if exponent == 1 else _sharpen(taught, exponent)

        self._X, self._n_synthetic = synthetic.stack([rows, X]), len(rows)
        self._targets = np.vstack([taught, validation.truth[real]])
        self._weight = np.concatenate([np.pad(weight, extra, constant_values=1)[starts], weight])
        self._held = np.concatenate([np.pad(held, extra)[[starts, partners]].any(axis=0), held])
        shuffled = np.argsort(self._held[: len(rows)] + rng.random(len(rows)))  # held ones last
        free = shuffled[: min(_TRIAL_ROWS, len(rows) // 2 + 1)]
        labelled = np.flatnonzero(~held & (not validation.memorised))[:_TRIAL_ROWS]
        self.taught_rows = rows[free]
        self._trial = np.sort([*free[: _TRIAL_ROWS - len(labelled) // 2], *(len(rows) + labelled)])

    def exchange(self, members: Array, costs: Array, budget: float) -> Array:
        """Offer each place to the tree whose refitted leaves would best mend what the rest miss."""
        leaves, targets, weight = (
            self._trial_leaves,
            self._targets[self._trial],
            self._weight[self._trial],
        )
        members, k = members.copy(), len(members)
        values = [self._node_values(m) for m in members]
        for place in np.tile(np.arange(k), 2 if k * self.whole.n_outputs <= 128 else 1):
            values = refit_values(
                values, leaves[members], np.full(k, 1 / k), targets, weight, RIDGE, 2
            )
            others = np.delete(np.arange(k), place)
            missed = targets - sum(values[i][leaves[members[i]]] for i in others) / k
            gains = explained(leaves, missed - missed.mean(axis=0), _TRIAL_RIDGE)
            gains[members[others]] = -1
            gains[costs > max(budget - costs[members[others]].sum(), costs[members[place]])] = -1
            if gains.max() > gains[members[place]]:
                members[place] = gains.argmax()
                values[place] = self._node_values(members[place])
        return np.sort(members)

    def rehearse(self, members: Array) -> tuple[float, Ensemble]:
        """The label share that does best without the held rows, and the ensemble that it gave.

        Labels are noisier than the whole's output, so they must win by a standard error. Trees that
        have memorised the held rows are judged out of bag, which is noisier still, and need two.
        """
        judge = self.validation
        out_of_bag, margin = (members, 2) if judge.memorised else (None, 1)
        best, winner = 0.0, self.refit(members, 0.0, trial=True)
        for share in LABEL_SHARES if judge.unseen is not None else ():
            rival = self.refit(members, share, trial=True)
            gain, error = judge.mean(
                judge.losses(winner, out_of_bag) - judge.losses(rival, out_of_bag)
            )
            if not gain > margin * error:
                break
            best, winner = share, rival
        return best, winner

    def refit(self, members: Array, label_share: float, trial: bool = False) -> Ensemble:
        """Copies of the members, equally weighted, with new leaves. A trial omits the held rows."""
        weight = self._weight * ~(self._held & trial)
        taught, labelled = np.split(weight, [self._n_synthetic])
        total = taught.sum() or labelled.sum()
        taught *= 1 - label_share
        labelled *= label_share * total / labelled.sum()
        rows = np.flatnonzero(weight)
        small = self.whole.subset(np.bincount(members, minlength=len(self.whole))).plain_trees()
        if len(rows):
            old = [member.node_values(small.n_outputs) for member in small.members]
            new = refit_values(
                old,
                small.leaves(self._X[rows]),
                small.weights,
                self._targets[rows],
                weight[rows],
                RIDGE,
                _SWEEPS,
            )
            for tree, values in zip(small.models, new, strict=True):
                tree.tree_.value[:, 0] = values
        return replace(small, is_forest=True)

    def _node_values(self, member: int) -> Array:
        return self.whole.members[member].node_values(self.whole.n_outputs)

    @cached_property
    def _trial_leaves(self) -> Array:
        return self.whole.leaves(self._X[self._trial])


def _exponent(output: Array, truth: Array, weight: Array) -> float:
    """Averaging makes a forest too unsure of itself; the power that best undoes that."""

    def loss(exponent: float) -> float:
        return float(weight @ np.square(_sharpen(output, exponent) - truth).sum(axis=1))

    found = minimize_scalar(loss, bounds=(1, 4), options={"xatol": 0.02})
    return float(found.x) if found.fun < loss(1) else 1.0


def _sharpen(probabilities: Array, exponent: float) -> Array:
    powers: Array = probabilities**exponent
    powers /= powers.sum(axis=1, keepdims=True)
    return powers
