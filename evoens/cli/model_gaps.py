"""Asking a model that does not list its categories whether it knows texts such as NA and None."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from evoens._spacing import evenly_spaced
from evoens._types import Array, Table
from evoens.cli.model_spellings import answer_to

_PROBED_ROWS = 200
_UNSEEN = "a text that no model has seen"


def respell_gaps(X: Table, written: dict[str, Array], predict: Callable[[Table], Array]) -> Table:
    """The table with each gap in the text columns `written` as the model knows it.

    The model knows a value if it predicts otherwise for it than for an unseen text. A gap becomes
    the first that it knows of the file's own text, NaN and "nan", or else the first that it takes.
    """
    gapped = [name for name in written if X[name].hasnans]
    if not gapped:
        return X
    probe = X.iloc[evenly_spaced(len(X), _PROBED_ROWS)].copy()
    for name in gapped:  # so that no other column's gap makes the model refuse the rows
        probe[name] = probe[name].where(probe[name].notna(), [*X[name].mode(), _UNSEEN][0])

    def answer(name: str, value: Any) -> bytes | None:
        changed = probe.assign(**{name: pd.Series(value, probe.index, dtype=object)})
        prediction = answer_to(predict, changed)
        return None if prediction is None else prediction.tobytes()

    X = X.copy()
    for name in gapped:
        is_gap = X[name].isna().to_numpy()
        texts = pd.unique(written[name][is_gap])
        spaced = [f" {text}" for text in texts]  # as pandas reads a text after a comma and a space
        tried = _UNSEEN, np.nan, "nan", *texts, *spaced
        answers = {value: answer(name, value) for value in tried}
        for text in texts:
            spellings = text, f" {text}", np.nan, "nan"
            known = [v for v in spellings if answers[v] not in (None, answers[_UNSEEN])]
            taken = [v for v in (np.nan, text) if answers[v] is not None]
            X.loc[is_gap & (written[name] == text), name] = [*known, *taken, np.nan][0]
    return X
