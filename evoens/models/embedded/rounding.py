"""Rounding a model's thresholds and leaves to those that a device holds."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import count, islice

import numpy as np

from evoens._types import Array
from evoens.models.embedded.packing import Packing, additions
from evoens.models.embedded.scales import HIGHEST, Scale
from evoens.models.families import LARGEST_FLOAT32
from evoens.models.table_model import TableModel
from evoens.models.tree_sum import LEAF, TreeSum

_STEPS_TRIED = 4  # as a coarser one may happen to lie nearer to the leaves
_LARGEST_START = 2**30  # steps, of a regression
_FEWEST_STEPS = 64  # across a regression's values


def round_thresholds(model: TableModel, scales: Mapping[int, Scale]) -> TableModel:
    """The model with each threshold halfway between two of its column's integers."""
    trees = model.trees
    threshold, exact = trees.threshold.copy(), []
    for column in scales.keys() & set(trees.feature.tolist()):
        # The largest threshold parts all numbers from a missing value, and stays as it is.
        nodes = np.flatnonzero((trees.feature == column) & (threshold != LARGEST_FLOAT32))
        scale = scales[column]
        threshold[nodes] = scale.threshold(scale.integer_below(threshold[nodes]))
        if scale.needs_float64:
            exact += nodes.tolist()
    trees = replace(trees, threshold=threshold, exact=tuple(sorted(exact)))
    plain = {column: (scale.offset, scale.factor) for column, scale in scales.items()}
    return replace(model, trees=trees, scales=plain)


def round_leaves(model: TableModel, node_bytes: int) -> TableModel:
    """The model with its leaves and bias in whole steps, as fine as splits of these bytes allow."""
    trees, most = model.trees, 2 ** Packing(model).value_bits(node_bytes) - 1
    spread = _spread(additions(trees))
    largest_start = HIGHEST / 2 if trees.family.classifies else _LARGEST_START
    finest_for_bias = np.abs(trees.bias).max() / largest_start
    if not trees.family.classifies and 0 < spread < _FEWEST_STEPS * finest_for_bias:
        raise ValueError(
            'the format "embedded" adds in 32 bits, which are too few for a target that varies so '
            f"little around {trees.bias[0]:.3g}. Subtract a typical value from the target"
        )

    def fitting() -> Iterator[TableModel]:
        for step in _steps_from(max(spread / most, finest_for_bias) or 1.0):
            rounded = _in_steps(trees, step)
            fits_a_split = _spread(additions(rounded)) <= most * step
            if fits_a_split and _largest_sum(rounded) <= HIGHEST * step:
                yield replace(model, trees=rounded, step=step)

    return min(islice(fitting(), _STEPS_TRIED), key=lambda own: rounding_error(trees, own.trees))


def rounding_error(trees: TreeSum, rounded: TreeSum) -> float:
    """The mean squared change of a row's scores, if the trees' changes are independent."""
    changes, means, variance = rounded.value - trees.value, rounded.bias - trees.bias, 0.0
    for output, leaves, shares in _leaves_of(trees):
        mean = shares @ changes[leaves]
        means[output] += mean
        variance += shares @ np.square(changes[leaves] - mean)
    return float(variance + means @ means)


def _steps_from(least: float) -> Iterator[float]:
    """Ever larger steps of three binary digits, whose multiples floats hold and add exactly."""
    for exponent in count(int(np.log2(least)) - 4):
        steps = (float(np.ldexp(digits, exponent)) for digits in range(4, 8))
        yield from (step for step in steps if step >= least)


def _in_steps(trees: TreeSum, step: float) -> TreeSum:
    """The trees with rounded leaves, which keep their order and so keep a tree monotone.

    A tree's leaves may all shift, as the bias makes up for it. They shift so that those with the
    most rows fall on whole steps.
    """
    value, bias = np.zeros(len(trees.value)), trees.bias / step
    for output, leaves, shares in _leaves_of(trees):
        exact = trees.value[leaves] / step
        shift = np.angle(shares @ np.exp(2j * np.pi * exact)) / (2 * np.pi)  # a circular mean
        value[leaves] = np.rint(exact - shift)
        bias[output] += shares @ (exact - value[leaves])
    return replace(trees, bias=bias.round() * step, value=value * step)


def _leaves_of(trees: TreeSum) -> Iterator[tuple[int, Array, Array]]:
    """Each tree's output, its leaves, and their shares of the rows."""
    for nodes, output in zip(trees.tree_nodes, trees.outputs.tolist(), strict=True):
        leaves = nodes.start + np.flatnonzero(trees.feature[nodes] == LEAF)
        counts = np.ones(len(leaves)) if trees.counts is None else trees.counts[leaves]
        yield output, leaves, counts / counts.sum()


def _spread(values: Array) -> float:
    return float(values.max(initial=0) - values.min(initial=0))


def _largest_sum(trees: TreeSum) -> float:
    """A bound on what the device holds in an `int`. A regression's start is added in 32 bits."""
    totals = np.abs(trees.bias) * trees.family.classifies
    for nodes, output in zip(trees.tree_nodes, trees.outputs, strict=True):
        totals[output] += _spread(trees.value[nodes])
    return float(totals.max())
