"""Unlabelled rows near the real ones, on which a large model can teach a small one."""

import numpy as np
from scipy import sparse

from evoens._types import Array, Table
from evoens.models import Ensemble
from evoens.models.nodes import leaf_ranks

_TREES = 12  # that are asked which rows are neighbours
_REACH = 10  # how many places apart in a tree's order of leaves two neighbours may be
_STRANGERS = 0.1  # the share of partners that are any row at all
_WAY = 0.3  # the most that a row moves towards its partner, and each column's spread around that
_MOST_CELLS = 2**25


def near(trees: Ensemble, X: Table, n: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Up to `n` new rows, with the row of X that each starts from and the one it moves towards.

    Every value is one that its column has in X, so codes stay codes. One-hot columns move
    together, and each row keeps its own missing values.
    """
    most = max(1, _MOST_CELLS // X.shape[1])
    used = rng.permutation(X.shape[0])[:most]
    X = X[used].toarray() if sparse.issparse(X) else X[used]
    starts, partners = _neighbours(trees, X, min(n, most), rng)
    way, rows = (
        rng.uniform(0, _WAY, len(starts)),
        np.empty((X.shape[1], len(starts)), dtype=X.dtype),
    )
    taken = None  # the rows with a 1 in the current run of one-hot columns
    for column, new in zip(X.T, rows, strict=True):
        values, ranks = np.unique(column, return_inverse=True)
        flag = ((values == 0) | (values == 1) | np.isnan(values)).all()
        if taken is None or not flag or (taken & (column == 1)).any():
            step = (way + _WAY * rng.standard_normal(len(way))).clip(0, 1)
            taken = np.zeros(len(X), dtype=bool)
        taken = taken | (column == 1) if flag else None
        a, b, missing = ranks[starts], ranks[partners], np.isnan(values)
        new[:] = values[
            np.where(missing[a] | missing[b], a, np.rint(a + (b - a) * step).astype(int))
        ]
    # Like rows side by side take like branches, which makes running them through trees faster.
    order = np.argsort(trees.subset(np.arange(len(trees)) < 1).leaves(rows.T)[0], kind="stable")
    return np.ascontiguousarray(rows.T[order]), used[starts[order]], used[partners[order]]


def stack(blocks: list[Table]) -> Table:
    if not any(map(sparse.issparse, blocks)):
        return np.vstack(blocks)
    return sparse.vstack([sparse.csr_matrix(block) for block in blocks], "csr")


def _neighbours(trees: Ensemble, X: Array, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """`n` rows, and for each one that lies near it in some tree.

    Trees know which features matter, and need no scaling, categories or missing values resolved.
    """
    few, n_rows = trees.subset(np.arange(len(trees)) < _TREES), len(X)
    pairs = zip(few.models, few.leaves(X), strict=True)
    leaves = np.array([leaf_ranks(tree)[reached] for tree, reached in pairs])
    orders = np.argsort(leaves + rng.random(leaves.shape), axis=1)
    tree, place = rng.integers(len(leaves), size=n), rng.integers(n_rows, size=n)
    nearby = place + rng.integers(1, _REACH + 1, n) * rng.choice([-1, 1], n)
    nearby = np.where(rng.random(n) < _STRANGERS, rng.integers(n_rows, size=n), nearby)
    return orders[tree, place], orders[tree, np.abs(nearby).clip(max=n_rows - 1)]
