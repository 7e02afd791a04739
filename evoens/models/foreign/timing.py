"""The time that a model takes to predict."""

import timeit
from collections.abc import Callable

import numpy as np

from evoens._types import Table
from evoens.rows import Rows
from evoens.rows.tables import take_rows

_TIMED_ROWS, _TIMINGS = 1000, 5


def time_per_row(predict: Callable[[Table], object], X: Table) -> float:
    """Microseconds, to three digits: the best of a few predictions of one batch."""
    batch = take_rows(X, np.arange(_TIMED_ROWS) % Rows(X).n_rows)
    seconds = min(timeit.repeat(lambda: predict(batch), number=1, repeat=_TIMINGS))
    return float(f"{1e6 * seconds / _TIMED_ROWS:.3g}")
