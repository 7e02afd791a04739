"""A split of the rows that the user has fixed."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from evoens._options import option
from evoens._types import Array
from evoens.datasets.dialect import some

_PART_OF = {
    **dict.fromkeys(("training", "train"), "training"),
    **dict.fromkeys(("validation", "valid", "val", "selection"), "validation"),
    "test": "test",
}


def read_split(split: Any, n_rows: int, has_training: bool) -> Array:
    """Each row's part, from a word for each row or from the row numbers of each part.

    A row in no part gets "". Without training, those rows join the validation rows.
    """
    if isinstance(split, Mapping):
        parts = np.full(n_rows, "", dtype=object)
        for word, rows in split.items():
            try:
                taken = (parts[np.asarray(rows)] != "").any()
            except IndexError as error:
                raise ValueError(f"split: {word!r} must hold row numbers: {error}") from None
            if taken:
                raise ValueError(f"split: some rows of {word!r} are in another part too")
            parts[np.asarray(rows)] = _part(word)
    elif np.shape(split) != (n_rows,):
        raise ValueError(f"split must have shape ({n_rows},), got {np.shape(split)}")
    else:
        parts = np.array([_part(word) for word in split], dtype=object)
    if not has_training:
        parts[parts == "training"] = "validation"
    for needed in "training" if has_training else "validation", "test":
        if needed not in parts:
            raise ValueError(
                f"{option('split')} marks no row as {needed!r}, only as {some(sorted(set(parts)))}"
            )
    return parts.astype(str)


def masks_of(split: Any) -> Any:
    """The split without its lists of row numbers, which have no entry for each row."""
    if not isinstance(split, Mapping):
        return split
    return {word: rows for word, rows in split.items() if np.asarray(rows).dtype == bool}


def _part(word: object) -> str:
    if (part := _PART_OF.get(str(word).strip().lower())) is None:
        raise ValueError(
            f"{option('split')}: {str(word)!r:.40} is none of training, validation and test"
        )
    return part
