"""The rows on which a sum of trees is fitted, and its loss in one output at a time."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from evoens._types import Array
from evoens.migrations import pickles_0_2
from evoens.migrations.versioned_state import VersionedState
from evoens.models.families import FAMILIES, Family
from evoens.trees.sums.binning import Binning
from evoens.trees.sums.prices import Prices


@dataclass(frozen=True, eq=False)
class BinnedRows(VersionedState):
    """Binned rows with the targets to imitate.

    `bins` is (columns, rows). `targets` is float32 (outputs, rows): probabilities, or values less
    `centre` and divided by `scale`. `ridge` is the penalty on squared leaf values, in the units of
    the float32 `weights`. `directions` has 1 for each column with which the score may only rise,
    -1 where it may only fall, and 0 elsewhere; it is None if no column is constrained. `prices`
    say what a sum of trees costs.
    """

    binning: Binning
    bins: Array
    targets: Array
    weights: Array
    family: Family
    ridge: float
    centre: float = 0.0
    scale: float = 1.0
    directions: Array | None = None
    prices: Prices = Prices()  # noqa: RUF009

    _upgrades = (partial(pickles_0_2.binned_rows, families=FAMILIES),)

    def __len__(self) -> int:
        return len(self.weights)

    def as_targets(self, prediction: Array) -> Array:
        """(rows, classes) probabilities or (rows,) values, in the form of `targets`."""
        outputs = (prediction.reshape(len(prediction), -1).T - self.centre) / self.scale
        return np.ascontiguousarray(outputs[-len(self.targets) :], dtype=np.float32)

    def take(self, rows: Array, weights: Array) -> Self:
        """Some of the rows, with new weights."""
        return replace(
            self,
            bins=self.bins.take(rows, axis=1),
            targets=self.targets.take(rows, axis=1),
            weights=weights.astype(np.float32),
        )


class OutputLoss(NamedTuple):
    """A family's loss in one output's score, while the other outputs' are fixed."""

    family: Family
    target: Array
    weight: Array
    others: Array

    def of_rows(self, score: Array, rows: Array | slice = slice(None)) -> Array:
        return self.family.loss(score, self.target[rows], self.weight[rows], self.others[rows])

    def derivatives(self, score: Array) -> tuple[Array, Array]:
        return self.family.derivatives(score, self.target, self.weight, self.others)
