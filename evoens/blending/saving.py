"""What the JSON files of blends and of cascades share."""

import json
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from evoens._types import Array
from evoens.blending.scores import Scale
from evoens.blending.thresholds import Thresholds

Content: TypeAlias = dict[str, Any]


def plain(value: Any) -> Any:
    """Arrays as lists, and named tuples as dicts."""
    if hasattr(value, "_asdict"):
        return {key: plain(own) for key, own in value._asdict().items()}
    return np.asarray(value).tolist()


def as_json(content: Content) -> bytes:
    return (json.dumps(content, indent=2, ensure_ascii=False) + "\n").encode()


def read_fields(
    path: str | PathLike[str], fields: Callable[[Content], dict[str, Any]], what: str
) -> dict[str, Any]:
    """What `fields` makes of the file, or an error that says why it does not hold `what`."""
    try:
        return fields(json.loads(Path(path).read_bytes()))
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} does not hold {what} as JSON: {reason}") from None


def numbers(key: str, values: Any, count: int, above: float = -np.inf) -> Array:
    array = np.array(values, dtype=float, ndmin=1)
    if array.shape != (count,) or not (np.isfinite(array) & (array > above)).all():
        bound = f" above {above:g}" * (above > -np.inf)
        raise ValueError(f"{key} must hold {count} finite number{'s' * (count > 1)}{bound}")
    return array


def read_threshold(threshold: Any, n_classes: int) -> Thresholds:
    if isinstance(threshold, list):
        return numbers("threshold", threshold, n_classes, above=0)
    return None if threshold is None else float(threshold)


def read_scale(centre: Any, spread: Any, signed: Any) -> Scale:
    checked = numbers("centre", centre, 1).item(), numbers("spread", spread, 1, 0).item()
    return Scale(*checked, bool(signed))
