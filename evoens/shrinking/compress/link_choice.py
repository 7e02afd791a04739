"""Whether a log link suits a regressor that has none of its own.

Prices and counts often depend on their columns by factors. A sum of trees needs many leaves for
a product, and its exponential few.

A model for a device gets no such link, as undoing it would need floats.
"""

from dataclasses import replace

import numpy as np

from evoens.models.families import LogLink
from evoens.trees.sums.binned_rows import BinnedRows
from evoens.trees.sums.edits import grow_greedily
from evoens.trees.sums.sum_fit import SumFit

_SQUARED_ERROR = LogLink(power=0.0)
_TRIED_ROWS, _TRIED_LEAVES = 5000, (8, 16, 32)
_MOST_NEGATIVE = 0.001  # of the variance, that may lie below 0
_MOST_ERROR = 0.95  # under the log link, as a share of that without it


def with_better_link(rows: BinnedRows, rng: np.random.Generator) -> BinnedRows:
    """Rows of the identity link, or the same under a log link if greedy trees fit that better."""
    values = rows.targets.astype(float) * rows.scale + rows.centre
    negative_part = np.average(np.square(values[0].clip(max=0) / rows.scale), weights=rows.weights)
    if rows.centre <= 0 or negative_part > _MOST_NEGATIVE:
        return rows
    logged = replace(
        rows,
        targets=(values.clip(min=0) / rows.centre).astype(np.float32),
        family=_SQUARED_ERROR,
        centre=0.0,
        scale=rows.centre,
    )
    some = rng.permutation(np.flatnonzero(rows.weights))[:_TRIED_ROWS]

    def greedy_error(whole: BinnedRows) -> float:
        """In the units of `rows`."""
        tried = whole.take(some, whole.weights[some])
        fit = SumFit.constant(tried)
        for size in _TRIED_LEAVES:
            grow_greedily(fit, size, rng)
        misses = (tried.family.mean(fit.scores[0]) - tried.targets[0]) * (whole.scale / rows.scale)
        return float(tried.weights @ np.square(misses))

    return logged if greedy_error(logged) < _MOST_ERROR * greedy_error(rows) else rows
