"""Asking a model that does not list its categories whether it knows 7, "07" or " a"."""

import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd

from evoens._spacing import evenly_spaced
from evoens._types import Array, Table

_PROBED_ROWS, _PROBED_VALUES = 25, 16


def answer_to(predict: Callable[[Table], Array], X: Table) -> Array | None:
    """A prediction that is rounded for comparing; None if the model refuses the rows."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return predict(X).round(12)
    except Exception:  # each library refuses a value with an error of its own
        return None


def spellings_of(as_pandas_reads: Array, as_text: Array) -> list[pd.Series]:
    """The likeliest first. pandas keeps the space after a comma as part of a text."""
    text = pd.Series(as_text, dtype=object)
    return [pd.Series(as_pandas_reads), text, text.map(" {}".format, na_action="ignore")]


def choose_spellings(
    X: Table, spellings: dict[str, list[pd.Series]], predict: Callable[[Table], Array]
) -> dict[str, int] | None:
    """For each column, the first spelling in which the model tells most of its values apart.

    In a wrong one, every value is alike unseen. None if the model takes the rows in no spelling.
    """
    rows = evenly_spaced(len(X), _PROBED_ROWS)
    # Gaps are for `respell_gaps`, and here could only make the model refuse the rows.
    filled = {name: [s.ffill().bfill() for s in own] for name, own in spellings.items()}

    def probe(chosen: dict[str, int]) -> Table:
        spelt = {name: filled[name][number].iloc[rows] for name, number in chosen.items()}
        return X.iloc[rows].assign(**spelt)

    def count_answers(chosen: dict[str, int], name: str) -> int:
        values = filled[name][chosen[name]].value_counts().index[:_PROBED_VALUES]
        every_row_with_each = pd.concat([probe(chosen)] * len(values), ignore_index=True)
        answers = answer_to(predict, every_row_with_each.assign(**{name: values.repeat(len(rows))}))
        return 0 if answers is None else len(np.unique(answers.reshape(len(values), -1), axis=0))

    as_read, as_text = dict.fromkeys(spellings, 0), dict.fromkeys(spellings, 1)
    starts = [as_read, as_text, *(as_read | {name: 1} for name in spellings)]
    taken = (start for start in starts if answer_to(predict, probe(start)) is not None)
    chosen = next(taken, None)
    if chosen is None:
        return None
    for name, own in spellings.items():
        counts = [count_answers(chosen | {name: number}, name) for number in range(len(own))]
        chosen[name] = int(np.argmax(counts))
    return chosen
