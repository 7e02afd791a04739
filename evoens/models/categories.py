"""Finding a column's cells among a model's categories, whether they come as numbers or as text."""

from collections.abc import Container, Iterable
from contextlib import suppress
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from evoens._types import Array

UNSEEN = -1  # the code of a category that a model does not list


def codes_of(values: pd.Series, categories: tuple[Any, ...]) -> Array:
    """Each cell's position among the categories, or `UNSEEN`; NaN for a gap.

    The text "3" is the category 3, as it is in a column of numbers. A column of numbers is refused
    for categories that are text: 3 could be "3", "003" or the code of "York".
    """
    code_of = {category: code for code, category in enumerate(categories) if category is not None}
    places, distinct = _factorise(values)
    if all(cell in code_of for cell in distinct):
        return np.array([*map(code_of.get, distinct), np.nan]).take(places)
    cells, fitted = [_as_text(cell, code_of) for cell in distinct], kind_of(code_of)
    if fitted != "text":
        cells = [cell if cell in code_of else _as_number(cell) for cell in cells]
    given = kind_of(cell for cell in cells if not pd.isna(cell))
    if {given, fitted} == {"numbers", "text"}:
        raise ValueError(
            f"column {values.name!r} holds {given}, but was fitted as {fitted} such as "
            f"{next(iter(code_of))!r}"
        )
    spelt: dict[str, float] = {str(category): code for category, code in code_of.items()}
    spelt.setdefault("nan", UNSEEN if fitted == "text" else np.nan)  # what str makes of a gap
    codes = [code_of.get(cell, spelt.get(str(cell), UNSEEN)) for cell in cells]
    return np.array([*codes, np.nan]).take(places)


def kind_of(cells: Iterable[Any]) -> str | None:
    """Either "numbers" or "text" if all the cells are such, and otherwise None."""
    types = set(map(type, cells))
    for kind, allowed in ("numbers", (Number, np.bool_)), ("text", (str,)):
        if types and all(issubclass(each, allowed) for each in types):
            return kind
    return None


def _factorise(values: pd.Series) -> tuple[Array, list[Any]]:
    """Each cell's place among the distinct ones, or -1 for a gap; and those cells."""
    cells = values.array
    if isinstance(cells, pd.Categorical):  # pandas is slow to hand out its cells one by one
        places, used = cells.factorize()
        listed = cells.categories.tolist()
        return places, [listed[code] for code in used.codes.tolist()]
    if isinstance(values.dtype, pd.StringDtype):
        places, distinct = cells.factorize()
        return places, distinct.tolist()
    places, distinct = pd.factorize(values)
    return places, list(distinct)


def _as_text(cell: Any, known: Container[Any]) -> Any:
    """SciPy's ARFF reader and HDF5 give text as bytes."""
    return cell.decode() if isinstance(cell, bytes) and cell not in known else cell


def _as_number(cell: Any) -> Any:
    """The number, truth value or gap that a text spells; anything else as it is."""
    if not isinstance(cell, str):
        return cell
    for read in int, float:  # float alone would merge long ids
        with suppress(ValueError):
            return read(cell)
    return {"true": True, "false": False, "<na>": np.nan}.get(cell.strip().lower(), cell)
