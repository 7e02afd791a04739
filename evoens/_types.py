"""Type names shared by every part."""

from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Task: TypeAlias = Literal["classification", "regression"]
Direction: TypeAlias = Literal["min", "max"]
Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None

# scikit-learn has no types of its own for these two.
Model: TypeAlias = Any  # anything with fit or predict
Table: TypeAlias = Any  # an array, a DataFrame or a sparse matrix, one row per sample
