"""The formats to which a small model is exported."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from evoens._checks import check_name
from evoens.models.embedded.packing import Packing
from evoens.models.export.c_header import to_c
from evoens.models.export.common import columns_with_gap_splits, name_columns
from evoens.models.export.embedded_header import to_embedded
from evoens.models.export.lightgbm_text import to_lightgbm
from evoens.models.export.onnx_graph import to_onnx
from evoens.models.export.sql import to_sql
from evoens.models.export.xgboost_json import to_xgboost
from evoens.models.families import LARGEST_FLOAT32
from evoens.models.table_model import TableModel

DEFAULT_NAME = "model"
EMBEDDED = "embedded"

_NO_GAP = 'The file cannot take a missing value in {}, where "" is a category.'
_UNSEEN_AS_GAP = "Unlike the model, the file treats a rare or unseen category in {} as missing."
_GAP_AS_UNSEEN = "Unlike the model, the file treats a missing value in {} as an unseen category."
_RARE_LEFT_OUT = (
    "The file leaves out the rare categories of {}: pass NaN for them, or XGBoost will raise an "
    "error or take them for other categories."
)


class Format(NamedTuple):
    """A file's ending, and the function from a model and its name to the file's bytes."""

    suffix: str
    write: Callable[[TableModel, str], bytes]


FORMATS = {
    "onnx": Format(".onnx", to_onnx),
    "c": Format(".h", to_c),
    EMBEDDED: Format(".h", to_embedded),
    "lightgbm": Format(".txt", to_lightgbm),
    "xgboost": Format(".json", to_xgboost),
    "sql": Format(".sql", to_sql),
}


def format_of(path: Path, given: str | None = None, is_rounded: bool = False) -> str:
    """The `given` format, unless the file's ending is another's; by default that of the ending."""
    fitting = [name for name, entry in FORMATS.items() if path.suffix.lower() == entry.suffix]
    if given is not None:
        check_name("format", given, FORMATS)
        if fitting and given not in fitting:
            raise ValueError(
                f"{path.name!r} has the ending of the format {fitting[0]!r}; for {given!r}, end "
                f"the name in {FORMATS[given].suffix}"
            )
        return given
    if not fitting:
        endings = ", ".join(f"{entry.suffix} ({name})" for name, entry in FORMATS.items())
        raise ValueError(
            f"cannot tell a format from {path.name!r}; end the name in one of {endings}"
        )
    return EMBEDDED if is_rounded and EMBEDDED in fitting else fitting[0]


def serialise(model: TableModel, format: str, name: str = DEFAULT_NAME) -> bytes:
    """The bytes of the model's file in one of the `FORMATS`."""
    largest = np.abs(model.trees.bias).max() + np.abs(model.trees.value).max(initial=0)
    if not largest <= LARGEST_FLOAT32:
        raise ValueError(f"values of {largest:.3g} are too large for float32; scale the target")
    return FORMATS[format].write(model, name)


def count_bytes(model: TableModel, format: str) -> int:
    """What `max_bytes` limits: the linked flash of an embedded model, or the size of the file."""
    content = serialise(model, format)  # in any case, to refuse now what could not be written
    return Packing(model).flash if format == EMBEDDED else len(content)


def bytes_of(format: str) -> str:
    """What `count_bytes` counts, in words."""
    return "flash" if format == EMBEDDED else f"{format} file"


def export_warning(model: TableModel, format: str) -> str:
    """Where the model's file in one of the `FORMATS` predicts otherwise; "" if nowhere."""
    separated, had_gaps = columns_with_gap_splits(model), set(model.had_gaps)
    split = set(model.trees.feature.tolist())
    rare = {c for c, values in model.categories.items() if any(value is None for value in values)}
    blank = {column for column in separated if "" in set(model.categories[column])}
    merged = [(_UNSEEN_AS_GAP, separated & had_gaps), (_GAP_AS_UNSEEN, separated - had_gaps)]
    differences = {
        "onnx": [(_NO_GAP, blank)],
        "lightgbm": merged,
        "xgboost": [*merged, (_RARE_LEFT_OUT, rare & split)],
    }.get(format, [])
    return " ".join(text.format(name_columns(model, found)) for text, found in differences if found)
