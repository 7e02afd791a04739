"""A sum of binned trees with its scores on the rows, and the refitting of its leaves."""

import copy
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Self

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from evoens._types import Array
from evoens.models.families import bounded
from evoens.models.tree_sum import LEAF
from evoens.trees.sums import monotone
from evoens.trees.sums import split_kernels as kernels
from evoens.trees.sums.binned_rows import BinnedRows, OutputLoss
from evoens.trees.sums.binned_tree import MAX_TREE_LEAVES, BinnedTree
from evoens.trees.sums.prices import Bill

JOINT_TREES = 6  # refitted at once; the cost grows with the square of this
_STEP_LENGTHS = (1.0, 0.5, 0.1)  # of a Newton step, tried until one lowers the loss


class SumFit:
    """A bias and trees, with their scores on `rows`. A tree keeps its key when it is edited."""

    def __init__(self, rows: BinnedRows, bias: Array, trees: Iterable[BinnedTree] = ()) -> None:
        self.rows, self.bias, self.trees = rows, bias.astype(float), dict(enumerate(trees))
        self.outputs = range(len(bias))
        self.scores: list[Array] = [np.empty(0)] * len(bias)
        self._exponentials = self.scores.copy()
        self._losses: dict[int, OutputLoss] = {}
        self._derivatives: dict[int, tuple[Array, Array]] = {}
        self._stale = set(self.outputs)
        self.settle()

    @classmethod
    def constant(cls, rows: BinnedRows) -> Self:
        """The best model with no tree."""
        mean = np.average(rows.targets, axis=1, weights=rows.weights.astype(float))
        return cls(rows, rows.family.link(mean))

    def copy(self) -> Self:
        """A copy to edit. It shares the trees and the arrays of rows, which are never changed."""
        twin = copy.copy(self)
        for name in "bias", "trees", "scores", "_exponentials", "_losses", "_derivatives", "_stale":
            setattr(twin, name, getattr(self, name).copy())
        return twin

    def on(self, rows: BinnedRows) -> Self:
        """The same model on other rows."""
        trees = list(self.trees.values())
        if rows.bins is not self.rows.bins:
            trees = [tree.on(rows.bins) for tree in trees]
        return type(self)(rows, self.bias, trees)

    @property
    def n_leaves(self) -> int:
        return sum(tree.n_leaves for tree in self.trees.values())

    def bill(self) -> Bill:
        return Bill(self.trees.values(), self.rows.binning, self.rows.prices)

    def keys_of(self, output: int) -> list[int]:
        return [key for key, tree in self.trees.items() if tree.output == output]

    def add(self, single_leaf: BinnedTree) -> int:
        """Take in a tree that adds nothing yet, and return its key."""
        key = max(self.trees, default=-1) + 1
        self.trees[key] = single_leaf
        return key

    def replace(self, key: int, tree: BinnedTree) -> None:
        old, score = self.trees[key], self.scores[tree.output].copy()
        kernels.add_leaf_values(score, old.leaf, -old.value.astype(np.float32))
        kernels.add_leaf_values(score, tree.leaf, tree.value.astype(np.float32))
        self.trees[key] = tree
        self._set_score(tree.output, score)

    def settle(self) -> None:
        """Fold trees with no split into the bias, and add up the edited scores afresh.

        The loss then depends on the model alone, and not on the rounding of the steps to it.
        """
        for key, tree in list(self.trees.items()):
            if not tree.n_leaves:
                self.bias[tree.output] += self.trees.pop(key).value[0]
        for output in sorted(self._stale):
            score = np.full(len(self.rows), self.bias[output], dtype=np.float32)
            for tree in map(self.trees.__getitem__, self.keys_of(output)):
                kernels.add_leaf_values(score, tree.leaf, tree.value.astype(np.float32))
            self._set_score(output, score)
        self._stale.clear()

    def loss(self, penalised: bool = True) -> float:
        """The family's mean loss, with the ridge penalty."""
        rows = self.rows
        losses = self.loss_in(0).of_rows(self.scores[0])
        for output in self.outputs[1:]:
            losses -= rows.weights * rows.targets[output] * bounded(self.scores[output])
        trees = self.trees.values() if penalised else ()
        penalty = rows.ridge / 2 * sum(tree.value @ tree.value for tree in trees)
        return float((losses.sum(dtype=float) + penalty) / rows.weights.sum(dtype=float))

    def loss_in(self, output: int) -> OutputLoss:
        """The loss as a function of one output's score."""
        if output not in self._losses:
            rows = self.rows
            others = np.full_like(rows.weights, not rows.family.couples_outputs)
            for other in self.outputs:
                if other != output:
                    others += self._exponentials[other]
            self._losses[output] = OutputLoss(
                rows.family, rows.targets[output], rows.weights, others
            )
        return self._losses[output]

    def derivatives(self, output: int) -> tuple[Array, Array]:
        if output not in self._derivatives:
            self._derivatives[output] = self.loss_in(output).derivatives(self.scores[output])
        return self._derivatives[output]

    def least_squares(self, key: int) -> tuple[Array, Array]:
        """Each row's weight and weighted target, to fit one tree while the others are fixed."""
        tree = self.trees[key]
        gradient, hessian = self.derivatives(tree.output)
        weight = self.rows.family.cautious_curvature(gradient, hessian, self.rows.weights)
        own = np.zeros(len(weight), dtype=weight.dtype)
        kernels.add_leaf_values(own, tree.leaf, tree.value.astype(np.float32))
        return weight, weight * own - gradient

    def reshape(self, key: int, tree: BinnedTree, weight: Array, target: Array) -> None:
        """Replace a tree by one of another shape, with leaves fitted to `least_squares(key)`."""
        self.replace(key, tree._replace(value=fit_leaves(self.rows, tree, weight, target)[0]))

    def refit_around(self, key: int, rng: np.random.Generator, steps: int = 1) -> None:
        """Refit a tree together with others of its output: all, or a random few."""
        others = [other for other in self.keys_of(self.trees[key].output) if other != key]
        if len(others) >= JOINT_TREES:
            others = [others[i] for i in rng.permutation(len(others))[: JOINT_TREES - 1]]
        self.refit(self.trees[key].output, [key, *others], steps)

    def refit_all(self, rng: np.random.Generator, sweeps: int = 2) -> None:
        """Refit every leaf and bias, a few trees at a time."""
        for output in list(self.outputs) * sweeps:
            keys = rng.permutation(self.keys_of(output)).tolist()
            for first in range(0, max(len(keys), 1), 2 * JOINT_TREES):
                self.refit(output, keys[first : first + 2 * JOINT_TREES])

    def refit(self, output: int, keys: Sequence[int], steps: int = 1) -> None:
        """Newton steps in the bias and all leaves of some trees, with one Hessian for all steps."""
        keys = [key for key in keys if self.trees[key].n_leaves]
        design = _LeafDesign([self.trees[key] for key in keys], len(self.rows))
        ridge, loss = self.rows.ridge, self.loss_in(output)

        def penalised_loss(score: Array, parameters: Array) -> float:
            penalty = ridge / 2 * parameters[:-1] @ parameters[:-1]
            return float(loss.of_rows(score).sum(dtype=float) + penalty)

        factor = dpotrf(design.hessian(self.derivatives(output)[1], ridge))[0]
        pairs = design.ordered_leaves(self.rows)
        parameters = np.append(design.values(), self.bias[output])
        current = penalised_loss(self.scores[output], parameters)
        for _ in range(steps):
            gradient = design.totals(self.derivatives(output)[0])
            gradient[:-1] += ridge * parameters[:-1]
            step = -dpotrs(factor, gradient)[0]
            if len(pairs):
                step = monotone.nearest_in_order(parameters + step, pairs, factor) - parameters
            change = design.score(step)
            for length in _STEP_LENGTHS:
                score, moved = self.scores[output] + length * change, parameters + length * step
                if (reached := penalised_loss(score, moved)) <= current:
                    break
            else:
                break
            parameters, current = moved, reached
            self._set_score(output, score)
        self.bias[output] = parameters[-1]
        for key, value in zip(keys, design.per_node(parameters), strict=True):
            self.trees[key] = self.trees[key]._replace(value=value)

    def _set_score(self, output: int, score: Array) -> None:
        self.scores[output] = score
        self._stale.add(output)
        self._derivatives = {}
        if self.rows.family.couples_outputs:
            self._exponentials[output] = np.exp(bounded(score))
            self._losses = {key: loss for key, loss in self._losses.items() if key == output}


def fit_leaves(
    rows: BinnedRows, tree: BinnedTree, weight: Array, target: Array
) -> tuple[Array, float]:
    """A tree's best values for a problem from `SumFit.least_squares`, and how much they explain."""
    sums = np.zeros((len(tree.feature), 2))
    kernels.add_by_leaf(sums, tree.leaf, weight, target)
    weights, targets = sums[:, 0] + rows.ridge, sums[:, 1]
    values = targets / weights
    if len(pairs := monotone.ordered_leaves(tree, rows)):
        values = monotone.nearest_in_order(values, pairs, np.diag(np.sqrt(weights)))
    return values, float(values @ (2 * targets - weights * values))


class _LeafDesign:
    """Some trees as a linear model, whose parameters are their leaves' values and last the bias."""

    def __init__(self, trees: list[BinnedTree], n_rows: int) -> None:
        self._trees, self._n_rows = trees, n_rows
        self._leaves = [np.flatnonzero(tree.feature == LEAF) for tree in trees]
        bounds = np.cumsum([0, *map(len, self._leaves)])
        self._places = [np.arange(first, last) for first, last in pairwise(bounds)]
        self._n_leaves = int(bounds[-1])
        self._reached = np.array([tree.leaf for tree in trees], np.uint8).reshape(-1, n_rows)
        self._place_of = np.zeros((len(trees), 2 * MAX_TREE_LEAVES), dtype=np.uint32)
        for of_tree, leaves, places in zip(self._place_of, self._leaves, self._places, strict=True):
            of_tree[leaves] = places

    def values(self) -> Array:
        values = [tree.value for tree in self._trees]
        return np.concatenate([[], *map(np.take, values, self._leaves)])

    def ordered_leaves(self, rows: BinnedRows) -> Array:
        """The pairs of parameters that must stay in order."""
        pairs: list[Array] = [np.empty((0, 2), dtype=np.int64)]
        if rows.directions is not None:
            for tree, place_of in zip(self._trees, self._place_of, strict=True):
                pairs.append(place_of[monotone.ordered_leaves(tree, rows)])
        return np.concatenate(pairs)

    def totals(self, per_row: Array) -> Array:
        """The sum over each parameter's rows."""
        totals = kernels.leaf_totals(self._reached, self._place_of, per_row, self._n_leaves + 1)
        totals[-1] = per_row.sum(dtype=float)
        return totals

    def per_node(self, parameters: Array) -> list[Array]:
        values = [np.zeros(len(tree.feature)) for tree in self._trees]
        for value, leaves, places in zip(values, self._leaves, self._places, strict=True):
            value[leaves] = parameters[places]
        return values

    def score(self, parameters: Array) -> Array:
        score = np.full(self._n_rows, parameters[-1], dtype=np.float32)
        for tree, value in zip(self._trees, self.per_node(parameters), strict=True):
            kernels.add_leaf_values(score, tree.leaf, value.astype(np.float32))
        return score

    def hessian(self, per_row: Array, ridge: float) -> Array:
        hessian = kernels.leaf_overlaps(self._reached, self._place_of, per_row, self._n_leaves + 1)
        hessian[-1] = hessian[:, -1] = hessian.diagonal().copy()
        hessian[-1, -1] = per_row.sum(dtype=float)
        # The bias has no penalty, but a little damping keeps it finite for an absent class.
        hessian += ridge * np.diag(np.append(np.ones(self._n_leaves), 1e-3))
        return hessian
