"""What a large model guarantees of each column, and a small one must keep."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.compose import ColumnTransformer

from evoens._types import Model, Table
from evoens.models.members import unwrap_frozen
from evoens.models.table_model import column_of
from evoens.shrinking.column_coding import CategoryColumn, NumberColumn
from evoens.shrinking.large_model import LargeModel
from evoens.shrinking.probing import Prober
from evoens.shrinking.reading import Reading
from evoens.shrinking.table_coding import as_table, find_categories, names_of
from evoens.shrinking.training_settings import declares_monotone
from evoens.trees.teaching import Columns, promising_columns

MonotonicCst: TypeAlias = Mapping[str | int, int] | ArrayLike | None

_PROBED_ROWS = 2000
_LEAST_AFFECTED = 0.8  # a column that moves fewer rows is easily monotone by chance
_NEGLIGIBLE = 0.01  # of the predictions' spread


def check_directions(monotonic_cst: MonotonicCst, X: Table) -> dict[int, int]:
    """The user's constraints by the columns' positions. A 0 lifts an inherited one."""
    if monotonic_cst is None:
        return {}
    table = as_table(X)
    names, n_columns = names_of(table) or (), table.shape[1] if table.ndim == 2 else 0
    if hasattr(monotonic_cst, "items"):
        given = dict(monotonic_cst.items())
    elif np.shape(monotonic_cst) == (n_columns,):
        given = dict(enumerate(np.asarray(monotonic_cst).tolist()))
    else:
        raise ValueError(
            f"monotonic_cst must be a dict by column, or have a value for each of the {n_columns} "
            f"columns; got {monotonic_cst!r:.60}"
        )
    directions, categories = {}, find_categories(table) if n_columns else {}
    for key, direction in given.items():
        column = names.index(key) if key in names else key
        if not isinstance(column, Integral) or not 0 <= int(column) < n_columns:
            raise ValueError(f"monotonic_cst names {key!r}, which is no column of X")
        if direction not in (-1, 0, 1):
            raise ValueError(f"monotonic_cst must be 1, 0 or -1, got {direction!r} for {key!r}")
        if direction and int(column) in categories and not _is_ordered(table, int(column)):
            raise ValueError(
                f"monotonic_cst constrains {key!r}, whose categories have no order; make it an "
                "ordered pandas Categorical"
            )
        directions[int(column)] = int(direction)
    return directions


def keep_apart_what_the_model_does(reading: Reading) -> None:
    """Go back to float32 for a column whose finer steps make no difference to the large model."""
    for place, column in enumerate(reading.coding.columns):
        if isinstance(column, NumberColumn) and column.is_ranked:
            rows, rounded = reading.coding.matrix[:_PROBED_ROWS], column.unranked()
            prediction = reading.ask(rows)
            _, firsts, like = np.unique(rounded.values, return_index=True, return_inverse=True)
            rows[:, place] = column.values[firsts[like[:_PROBED_ROWS]]]
            change = np.abs(reading.ask(rows) - prediction).max()
            if change <= _NEGLIGIBLE * prediction.std(axis=0).max():
                reading.coding.columns[place] = rounded


def describe_columns(
    large: LargeModel,
    reading: Reading,
    prober: Prober,
    given_directions: Mapping[int, int],
    copies: bool,
    rng: np.random.Generator,
) -> Columns:
    """The columns that may be split, and in which way.

    A copy keeps all that the model is seen to do. A model of the labels keeps only what was asked
    of the large one: its declared constraints, and the columns that its pipelines drop.
    """
    coding = reading.coding
    usable = list(prober.witnesses)
    if not (copies or _may_drop_columns(large.fitted)):
        usable = list(range(len(coding.read)))
    usable = promising_columns(coding.matrix, reading.ask, usable, rng)
    categories = {
        i for i, column in enumerate(coding.columns) if isinstance(column, CategoryColumn)
    }

    given = {i: given_directions[c] for i, c in enumerate(coding.read) if c in given_directions}
    directions: dict[int, int] = {}
    if large.family.couples_outputs:
        if any(given_directions.values()):
            raise ValueError("monotonic_cst is for regression and for two classes, not for more")
    elif (declared := declares_monotone(large.fitted)) or copies:
        ordinal = reading.use.ordinal if declared else ()
        ordered = [i for i in usable if i not in categories or coding.read[i] in ordinal]
        directions = prober.directions(ordered, 0 if declared else _LEAST_AFFECTED)
    directions = {place: sign for place, sign in (directions | given).items() if sign}
    return Columns(sorted(categories - set(directions)), usable, directions)


def _is_ordered(table: Table, column: int) -> bool:
    return bool(getattr(column_of(table, column).dtype, "ordered", False))


def _may_drop_columns(model: Model) -> bool:
    """Whether a `ColumnTransformer` lies anywhere within a model, such as a stack of pipelines."""
    model = unwrap_frozen(model)
    parts: Sequence[Model] = [model, *getattr(model, "get_params", dict)().values()]
    frozen = (part for part in parts if unwrap_frozen(part) is not part)
    return any(isinstance(part, ColumnTransformer) for part in parts) or any(
        map(_may_drop_columns, frozen)
    )
