"""Teaching a few trees to stand in for many, by choosing them and refitting their leaves."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from evoens._types import Array
from evoens.models import Ensemble
from evoens.shrinking.teaching import TeachingRows
from evoens.shrinking.validation import Validation
from evoens.trees.leaves import explained, refit_values

_RIDGE = 3.0  # how many rows an old leaf value counts for
_SWEEPS = 8
_LABEL_SHARES = (0.3, 0.7, 0.95)  # of the refit's weight, tried in turn
_EXCHANGE_ROWS = 10_000  # on which every tree is tried
_EXCHANGE_RIDGE = 10.0
_EXCHANGE_SWEEPS = 2
_MAX_OUTPUTS_FOR_TWO_ROUNDS = 128  # members times classes


class Distiller:
    """Exchanges and refits trees on the teaching rows. `search_rows` are some synthetic ones."""

    def __init__(
        self, validation: Validation, rows: TeachingRows, rng: np.random.Generator
    ) -> None:
        self.whole, self.validation, self.rows = validation.whole, validation, rows
        synthetic_held, real_held = np.split(rows.held, [rows.n_synthetic])
        held_last = np.argsort(synthetic_held + rng.random(rows.n_synthetic))
        synthetic = held_last[: min(_EXCHANGE_ROWS, rows.n_synthetic // 2 + 1)]
        self.search_rows = rows.X[synthetic]
        use_labels = validation.labels.agrees and not validation.memorised
        labelled = rows.n_synthetic + np.flatnonzero(~real_held & use_labels)[:_EXCHANGE_ROWS]
        self._exchange_rows = np.sort(
            [*synthetic[: _EXCHANGE_ROWS - len(labelled) // 2], *labelled]
        )

    def exchange(self, members: Array, costs: Array, budget: float) -> Array:
        """Offer each place to the tree whose refitted leaves would best mend what the rest miss."""
        leaves = self._exchange_leaves
        targets = self.rows.targets[self._exchange_rows]
        weight = self.rows.weight[self._exchange_rows]
        members, size = members.copy(), len(members)
        values, shares = [self._node_values(m) for m in members], np.full(size, 1 / size)
        rounds = 2 if size * self.whole.n_outputs <= _MAX_OUTPUTS_FOR_TWO_ROUNDS else 1
        for place in np.tile(np.arange(size), rounds):
            values = refit_values(
                values, leaves[members], shares, targets, weight, _RIDGE, _EXCHANGE_SWEEPS
            )
            others = np.delete(np.arange(size), place)
            missed = targets - sum(values[i][leaves[members[i]]] for i in others) / size
            gains = explained(leaves, missed - missed.mean(axis=0), _EXCHANGE_RIDGE)
            affordable = max(budget - costs[members[others]].sum(), costs[members[place]])
            gains[members[others]] = gains[costs > affordable] = -np.inf
            if gains.max() > gains[members[place]]:
                members[place] = gains.argmax()
                values[place] = self._node_values(members[place])
        return np.sort(members)

    def choose_label_share(self, members: Array) -> tuple[float, Ensemble]:
        """The label share that does best without the held rows, and the ensemble that it gave.

        Labels are noisier than the whole's output, so they must win by a standard error. Trees that
        have memorised the held rows are judged out of bag, which is noisier still, and need two.
        """
        validation = self.validation
        best_share, best = 0.0, self.refit(members, 0.0, trial=True)
        if validation.unseen is None or not validation.labels.agrees:
            return best_share, best
        for share in _LABEL_SHARES:
            rival = self.refit(members, share, trial=True)
            gain, error = validation.gain(best, rival, members)
            if not gain > (2 if validation.memorised else 1) * error:
                break
            best_share, best = share, rival
        return best_share, best

    def refit(self, members: Array, label_share: float, trial: bool = False) -> Ensemble:
        """Copies of the members, equally weighted, with new leaves. A trial omits the held rows."""
        weight = self._weights(label_share, trial)
        used = np.flatnonzero(weight)
        small = self.whole.subset(np.bincount(members, minlength=len(self.whole))).plain_trees()
        if len(used):
            old = [member.node_values(small.n_outputs) for member in small.members]
            leaves, targets = small.leaves(self.rows.X[used]), self.rows.targets[used]
            new = refit_values(old, leaves, small.weights, targets, weight[used], _RIDGE, _SWEEPS)
            for tree, values in zip(small.models, new, strict=True):
                tree.tree_.value[:, 0] = values
        return replace(small, is_forest=True)

    def _weights(self, label_share: float, trial: bool) -> Array:
        """The rows' weights, scaled so that the labelled ones have this share of the total."""
        weight = self.rows.weight * ~(self.rows.held & trial)
        synthetic, labelled = np.split(weight, [self.rows.n_synthetic])
        total = synthetic.sum() or labelled.sum()
        label_scale = label_share * total / labelled.sum() if label_share else 0
        return np.concatenate([synthetic * (1 - label_share), labelled * label_scale])

    def _node_values(self, member: int) -> Array:
        return self.whole.members[member].node_values(self.whole.n_outputs)

    @cached_property
    def _exchange_leaves(self) -> Array:
        return self.whole.leaves(self.rows.X[self._exchange_rows])
