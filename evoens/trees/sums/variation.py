"""Random sums of trees, their mutation and their crossover. No function changes a parent.

A blind change to a fitted sum almost never helps, so each mutation also refits around it.
Its randomness lies in the trees, the nodes and the few columns that it may use.
"""

import numpy as np

from evoens._types import Array
from evoens.models.tree_sum import LEAF
from evoens.trees.sums import binned_tree
from evoens.trees.sums.binned_rows import BinnedRows
from evoens.trees.sums.edits import grow, prune, resplit
from evoens.trees.sums.sum_fit import SumFit

_COLUMNS = (4, 12)  # the fewest and most that a mutation looks at
_MOVED_SPLITS = 6  # in one tree
_NEW_TREE_PRICES = (0.8, 1.6)
_LEAVES_PER_STEP = 48  # for every so many leaves, a mutation changes one more tree


def sample(rows: BinnedRows, n_leaves: int, rng: np.random.Generator) -> SumFit:
    """A sum that is grown on a few random columns."""
    fit = SumFit.constant(rows)
    _Mutation(fit, n_leaves, rng).fill([], list(fit.outputs))
    fit.settle()
    return fit


def mutate(parent: SumFit, n_leaves: int, rng: np.random.Generator) -> SumFit:
    """A child with at most `n_leaves`, and fewer only if the splits that it tried do not help."""
    if not parent.trees:
        return sample(parent.rows, n_leaves, rng)
    child = parent.copy()
    mutation = _Mutation(child, n_leaves, rng)
    change = list(_CHANGES)[rng.choice(len(_CHANGES), p=list(_CHANGES.values()))]
    change(mutation)
    mutation.finish()
    return child


def cross(first: SumFit, second: SumFit, n_leaves: int, rng: np.random.Generator) -> SumFit:
    """About half of each parent's trees, refitted together and pruned to at most `n_leaves`."""
    trees = [tree for fit in (first, second) for tree in fit.trees.values() if rng.random() < 0.5]
    # From leaves of 0, Newton steps are safe however the trees overlap.
    blank = [tree._replace(value=np.zeros_like(tree.value)) for tree in trees]
    child = SumFit(first.rows, SumFit.constant(first.rows).bias, blank)
    child.refit_all(rng, sweeps=3)
    if prune(child, n_leaves, list(child.trees)):
        child.refit_all(rng, sweeps=1)
    child.settle()
    return child


class _Mutation:
    """The steps that change one child in place. `changed` lists the trees that they touched."""

    def __init__(self, fit: SumFit, n_leaves: int, rng: np.random.Generator) -> None:
        self.fit, self.n_leaves, self.rng = fit, n_leaves, rng
        self.columns = self._draw_columns()
        self.reach = 1 + fit.n_leaves // _LEAVES_PER_STEP
        self.extra_leaves = int(rng.geometric(1 / (2 + self.reach)))
        self.changed: list[int] = []

    def move_splits(self) -> None:
        """Give some nodes of some trees better splits."""
        self._move(self._draw_trees(self.reach))

    def exchange_leaves(self) -> None:
        """Grow a tree past the budget, and prune it and some others back."""
        self._overgrow(self._draw_trees(1)[0], self.extra_leaves)

    def add_tree(self) -> None:
        """Grow a new tree past the budget, and prune it and some others back."""
        output = int(self.rng.integers(len(self.fit.outputs)))
        key = self.fit.add(binned_tree.single_leaf(self.fit.rows.bins, output))
        self._overgrow(key, self.extra_leaves + 2 * self.reach)

    def regrow_subtree(self) -> None:
        """Collapse any subtree, and grow the leaves back in its tree or another."""
        keys = self._draw_trees(2)
        self._collapse(keys[0], self.fit.trees[keys[0]].splits)
        self.fit.refit_around(keys[0], self.rng)
        self._move(self.fill(keys, []))

    def rebuild_trees(self) -> None:
        """Cut two trees back to near their roots, and grow them or new trees past the budget."""
        keys = self._draw_trees(3)
        for key in keys[:2]:
            self._collapse(key, self.fit.trees[key].splits[:3])
        self.fit.refit_around(keys[0], self.rng)
        self._move(self.fill(keys, [self.fit.trees[keys[0]].output], self.extra_leaves))
        self.changed += prune(self.fit, self.n_leaves, self.changed + self._draw_trees(4))

    def fill(self, keys: list[int], new_trees: list[int], extra: int = 0) -> list[int]:
        """Grow these trees, or new ones for these outputs, to `extra` leaves past the budget."""
        price = self.rng.uniform(*_NEW_TREE_PRICES)
        size, refit = self.n_leaves, bool(new_trees)
        grown = grow(self.fit, size, keys, self.columns, self.rng, new_trees, price, refit, extra)
        self.changed += grown
        return grown

    def finish(self) -> None:
        """Meet the budget, and refit around the first changed tree of each output."""
        fit = self.fit
        self.changed += prune(fit, self.n_leaves, list(fit.trees))
        self.fill(self.changed, [])
        for key in {fit.trees[key].output: key for key in reversed(self.changed)}.values():
            fit.refit_around(key, self.rng, steps=2)
        fit.settle()

    def _overgrow(self, key: int, extra: int) -> None:
        others = self._draw_trees(4)
        self.fill([key], [], extra)
        self._move([key])
        self.fit.refit_around(key, self.rng)
        self.changed += prune(self.fit, self.n_leaves, [key, *others])

    def _move(self, keys: list[int]) -> None:
        for key in keys:
            nodes = self.rng.permutation(self.fit.trees[key].splits)[:_MOVED_SPLITS]
            resplit(self.fit, key, sorted(nodes.tolist()), self.columns)
        self.changed += keys

    def _collapse(self, key: int, nodes: Array) -> None:
        fit = self.fit
        smaller = binned_tree.collapsed(fit.rows.bins, fit.trees[key], int(self.rng.choice(nodes)))
        fit.reshape(key, smaller, *fit.least_squares(key))
        self.changed.append(key)

    def _draw_trees(self, n: int) -> list[int]:
        """Up to `n` trees, of which larger ones are more likely."""
        keys = [key for key, tree in self.fit.trees.items() if tree.n_leaves]
        weights = np.sqrt([self.fit.trees[key].n_leaves for key in keys])
        return [keys[i] for i in draw_weighted(weights, n, self.rng)]

    def _draw_columns(self) -> Array:
        """A few columns, drawn half uniformly and half by how often the trees split them."""
        n = len(self.fit.rows.bins)
        features = np.concatenate([[LEAF], *(tree.feature for tree in self.fit.trees.values())])
        uses = np.bincount(features[features != LEAF], minlength=n)
        n_drawn = min(int(self.rng.integers(*_COLUMNS, endpoint=True)), n - n // 4)
        return draw_weighted(uses + (1 + uses.sum()) / n, n_drawn, self.rng)


def draw_weighted(weights: Array, n: int, rng: np.random.Generator) -> Array:
    """Up to `n` different indices, each drawn in proportion to its weight."""
    return np.argsort(rng.exponential(size=len(weights)) / weights)[:n]


_CHANGES = {  # and how often each is made
    _Mutation.move_splits: 0.3,
    _Mutation.exchange_leaves: 0.25,
    _Mutation.add_tree: 0.15,
    _Mutation.regrow_subtree: 0.1,
    _Mutation.rebuild_trees: 0.2,
}
