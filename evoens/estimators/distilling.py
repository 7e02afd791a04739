"""Teaching a few trees to stand in for many, by choosing them and refitting their leaves."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.optimize import minimize_scalar

from evoens._types import Array, Table
from evoens.estimators.validation import Validation
from evoens.models import Ensemble
from evoens.trees import synthetic
from evoens.trees.leaves import explained, refit_values

RIDGE = 3.0  # how many rows an old leaf value counts for
LABEL_SHARES = (0.0, 0.3, 0.6, 0.9, 0.98)  # of the refit's weight, tried in turn
_SWEEPS = 10
_SYNTHETIC_ROWS = (30_000, 60_000)  # five per real row, within these limits
_MOST_REAL = 100_000  # labelled rows in a refit
_TRIAL_ROWS = 10_000  # synthetic rows on which every tree is tried
_TRIAL_RIDGE = 10.0


class Distiller:
    """Rows and targets for refitting: synthetic rows with the whole's output, real ones with labels."""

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
        rows, starts, partners = synthetic.near(self.whole, sources, n, rng)
        # Trees echo the label of a row they were fitted on, noise and all; so those count less.
        fresh = np.pad(unseen, ((0, 0), extra), constant_values=True)[:, starts]
        taught = _output(self.whole, rows, fresh, favour=0.5)
        if validation.unseen is not None and self.whole.classes is not None:
            some = np.flatnonzero(unseen.any(axis=0))[:_TRIAL_ROWS]
            honest = _output(self.whole, X[some], unseen[:, some], favour=1.0)
            taught = _sharpen(taught, _exponent(honest, validation.truth[real[some]], weight[some]))

        self._X, self._n_synthetic = synthetic.stack([rows, X]), len(rows)
        self._targets = np.vstack([taught, validation.truth[real]])
        self._weight = np.concatenate([np.pad(weight, extra, constant_values=1)[starts], weight])
        self._held = np.concatenate([np.pad(held, extra)[[starts, partners]].any(axis=0), held])
        self._trial = np.argsort(self._held[: len(rows)], kind="stable")[
            : min(_TRIAL_ROWS, len(rows) // 2 + 1)
        ]
        self.trial_rows = rows[self._trial]

    def exchange(self, members: Array, costs: Array, budget: float) -> Array:
        """Offer each place to the tree whose refitted leaves would best mend what the rest miss."""
        leaves, targets, weight = (
            self._trial_leaves,
            self._targets[self._trial],
            self._weight[self._trial],
        )
        members, k = members.copy(), len(members)
        values = [self._node_values(m) for m in members]
        for place in np.tile(np.arange(k), 2 if k <= 16 else 1):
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

    def rehearse(self, members: Array) -> tuple[float, Array]:
        """The label share that does best without the held rows, and its losses on them.

        Labels are noisier than the whole's output, so they must win by a standard error.
        """
        best, losses = 0.0, self.validation.losses(self.refit(members, 0.0, trial=True), members)
        for share in LABEL_SHARES[1:] if self.validation.unseen is not None else ():
            trial = self.validation.losses(self.refit(members, share, trial=True), members)
            gain, error = self.validation.mean(losses - trial)
            if not gain > (error if best == 0 else 0):
                break
            best, losses = share, trial
        return best, losses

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
        return self.whole.leaves(self.trial_rows)


def _output(whole: Ensemble, X: Table, unseen: Array, favour: float) -> Array:
    """The whole's output, moved by `favour` towards that of each row's `unseen` members."""
    mass = sum(weight * rows for weight, rows in zip(whole.weights, unseen, strict=True))
    favours = np.where(mass, favour, 0)
    bonus, total = favours / np.where(mass, mass, 1), np.zeros((X.shape[0], whole.n_outputs))
    for weight, rows, output in zip(whole.weights, unseen, whole.outputs(X), strict=True):
        output *= (weight * (1 - favours + bonus * rows))[:, None]
        total += output
    return total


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
