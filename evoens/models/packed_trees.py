"""A sum of trees as the arrays that its compiled prediction reads, and that prediction.

A tree is not walked row by row, as a processor guesses such branches wrongly. Each split in turn
moves on those rows of a block that have reached it, in a loop that handles several rows at once.
That is more comparisons, but less time for trees as small as compression makes.
"""

import numpy as np

from evoens._compiled import kernel
from evoens._types import Array

NO_PLACE = -1  # of a leaf, which tests no column
IDENTITY, LOG, LOGISTIC, SOFTMAX = range(4)
LINK_NUMBERS = {"identity": IDENTITY, "log": LOG, "logistic": LOGISTIC, "softmax": SOFTMAX}

_BLOCK = 128  # rows, whose tested columns should stay in the processor's cache
_PAST_FLOAT32 = 2.0**128  # where the next float32 would be, after the largest

TREE = np.dtype([("root", "i4"), ("end", "i4"), ("output", "i4")], align=True)
NODE = np.dtype(
    [
        ("place", "i4"),  # of its column, among those tested
        ("left", "i4"),
        ("right", "i4"),
        ("first_code", "i4"),  # its part of the codes: the categories that go left
        ("end_code", "i4"),
        ("missing_left", "?"),
        ("limit", "f8"),  # the largest float64 that goes left; NaN at a category split
        ("value", "f8"),
    ],
    align=True,
)


def largest_going_left(thresholds: Array) -> Array:
    """The largest float64 that, rounded to float32, is at most each float32 threshold."""
    with np.errstate(over="ignore"):
        above = np.nextafter(thresholds.astype(np.float32), np.float32(np.inf)).astype(float)
        halfway = (np.maximum(thresholds, -_PAST_FLOAT32) + np.minimum(above, _PAST_FLOAT32)) / 2
        rounds_down = halfway.astype(np.float32) == thresholds
    return np.asarray(np.where(rounds_down, halfway, np.nextafter(halfway, -np.inf)))


@kernel
def predict_rows(
    X: Array,
    columns: Array,
    link: int,
    predictions: Array,
    bias: Array,
    trees: Array,
    nodes: Array,
    codes: Array,
) -> None:
    """Fill (rows, outputs or classes) `predictions`. `columns` are the tested ones' places in X.

    The caller must have checked the indices in `columns`, `trees` and `nodes`; no cell of X is used
    as one. Of these kernels, only this is compiled again for each dtype and layout of X.
    """
    block = min(_BLOCK, len(X))
    cells, scores = np.empty((len(columns), block)), np.empty((len(bias), block))
    reached = np.empty(block, np.int32)
    for start in range(0, len(X), _BLOCK):
        n_rows = min(_BLOCK, len(X) - start)
        for tested in range(len(columns)):
            column = np.uint64(columns[tested])  # unsigned, so not checked for being negative
            for row in range(n_rows):
                cells[tested, row] = X[np.uint64(start + row), column]
        _add_up(cells, n_rows, reached, scores, bias, trees, nodes, codes)
        _apply_link(link, scores, n_rows, predictions, start)


@kernel
def _add_up(
    cells: Array,
    n_rows: int,
    reached: Array,
    scores: Array,
    bias: Array,
    trees: Array,
    nodes: Array,
    codes: Array,
) -> None:
    """From a block's (tested columns, rows) cells to its (outputs, rows) scores."""
    for output in range(len(bias)):
        for row in range(n_rows):
            scores[output, row] = bias[output]
    for tree in trees:
        root, output = tree.root, tree.output
        for row in range(n_rows):
            reached[row] = root
        for index in range(root, tree.end):
            node, here = nodes[index], np.int32(index)
            # For a single row, it is cheap to see that a split would move nothing.
            if (n_rows == 1 and reached[0] != here) or node.place == NO_PLACE:
                continue
            place, left, right = node.place, node.left, node.right
            for listed in range(node.first_code, node.end_code):
                code = codes[listed]
                for row in range(n_rows):
                    moves = (reached[row] == here) & (cells[place, row] == code)
                    reached[row] = left if moves else reached[row]
            limit, missing_left = node.limit, node.missing_left
            for row in range(n_rows):
                cell = cells[place, row]
                child = left if (cell <= limit) | (missing_left & (cell != cell)) else right
                reached[row] = child if reached[row] == here else reached[row]
        for row in range(n_rows):
            scores[output, row] += nodes[np.uint32(reached[row])].value


@kernel
def _apply_link(link: int, scores: Array, n_rows: int, predictions: Array, start: int) -> None:
    """From a block's (outputs, rows) scores to the predictions of the rows from `start`."""
    for row in range(n_rows):
        at = start + row
        if link == LOGISTIC:
            score = scores[0, row]
            odds = np.exp(-abs(score))  # of the less likely class, so that they cannot overflow
            likely = 1 / (1 + odds)
            predictions[at, 0] = odds * likely if score > 0 else likely
            predictions[at, 1] = likely if score > 0 else odds * likely
        elif link == SOFTMAX:
            highest, total = -np.inf, 0.0
            for output in range(len(scores)):
                highest = max(highest, scores[output, row])
            for output in range(len(scores)):
                predictions[at, output] = np.exp(scores[output, row] - highest)
                total += predictions[at, output]
            for output in range(len(scores)):
                predictions[at, output] /= total
        else:
            for output in range(len(scores)):
                score = scores[output, row]
                predictions[at, output] = np.exp(score) if link == LOG else score
