"""The small model that compression makes."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from sklearn.utils import check_array

from evoens._types import Array, Model, Table
from evoens.migrations.versioned_state import State
from evoens.models.table_model import TableModel, as_floats
from evoens.rows.tables import as_table


@dataclass(frozen=True, eq=False)
class SmallModel:
    """Trees, and any preprocessing that could not be folded into them, with the reason why."""

    model: TableModel
    preprocessing: Model = None
    obstacle: str = ""
    needs_finite: bool = False  # if the large model refuses NaN, and so taught nothing about it

    def to_state(self) -> State:
        """What a pickle holds, which names no private class."""
        return vars(self) | {"model": dict(vars(self.model))}

    @classmethod
    def from_state(cls, state: State) -> Self:
        return replace(cls(**state), model=TableModel(**state["model"]))

    @property
    def n_leaves(self) -> int:
        return self.model.trees.n_leaves

    def check(self, X: Table) -> Table:
        """Refuse rows that the large model would refuse for their shape or their gaps.

        They are returned in the form that `predict` reads, so as to be converted only once.
        """
        if self.preprocessing is not None:
            return X
        table = as_table(X)
        finite = {"ensure_all_finite": self.needs_finite, "accept_sparse": "csr"}
        if self.needs_finite or not isinstance(table, pd.DataFrame):
            check_array(table, dtype=None, input_name="X", **finite)
        return table

    def plainly_accepts(self, X: Table) -> bool:
        """Whether `check` is sure to pass a 2-D array or a DataFrame; quicker than asking it."""
        if self.preprocessing is not None:
            return True
        if self.needs_finite:
            numbers = as_floats(X)
            return numbers is not None and numbers.size > 0 and bool(np.isfinite(numbers).all())
        return not isinstance(X, np.ndarray) or (X.size > 0 and X.dtype.kind in "biuf")

    def predict(self, X: Table) -> Array:
        rows = X if self.preprocessing is None else self.preprocessing.transform(X)
        return self.model.predict(rows if type(rows) is np.ndarray else as_table(rows))

    def exportable(self, format: str) -> TableModel:
        """The model, if it is all that a file in this format must hold."""
        if self.preprocessing is not None:
            raise ValueError(
                f"no file can hold this pipeline's preprocessing, as {self.obstacle}. Fit with "
                f"format={format!r} to imitate the whole pipeline from the raw columns, or "
                "compress its last step on preprocessed rows"
            )
        return self.model
