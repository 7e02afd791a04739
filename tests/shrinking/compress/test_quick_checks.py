"""The quick checks of a prediction's rows pass nothing that the full ones refuse or warn of."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor

from evoens import CompressedRegressor
from evoens.shrinking.compress.small_model import SmallModel

X = np.random.default_rng(0).normal(size=(100, 3))
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
TABLES = [
    *(X, X[:1], X[:0], X[0], X[:, :2], X[:, [0, 1, 2, 2]], X[:, :, None], X.tolist()),
    *(X.astype(dtype) for dtype in (np.float32, int, bool, complex, str, object)),
    *(np.where(X > 1, odd, X) for odd in (np.nan, np.inf)),
    *(FRAME, FRAME[:0], FRAME[["b", "a", "c"]], FRAME[["a", "b"]], FRAME["a"]),
    *(FRAME.assign(a=odd) for odd in (np.nan, np.inf, "text", 1j, pd.Timestamp(0), True)),
    *(FRAME.set_axis(names, axis=1) for names in (range(3), ["a", "b", "d"], ["a", "b", 2])),
    *(pd.DataFrame(X[:, :2]), pl.from_pandas(FRAME), sparse.csr_matrix(X), None),
]


def outcome(model, table):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = model.predict(table).tolist()
        except (TypeError, ValueError) as error:
            result = repr(error)
    return result, [str(warning.message) for warning in caught]


@pytest.mark.parametrize("large", [LinearRegression, DecisionTreeRegressor])
@pytest.mark.parametrize("rows", [X, FRAME], ids=["array", "frame"])
def test_the_quick_checks_change_no_answer_error_or_warning(large, rows, monkeypatch):
    small = CompressedRegressor(large().fit(rows, X.sum(axis=1)), 8, random_state=0).fit(rows)
    stored = pickle.dumps(small)
    quick = [outcome(small, table) for table in TABLES]
    assert pickle.dumps(small) == stored
    monkeypatch.setattr(SmallModel, "plainly_accepts", lambda self, X: False)
    assert quick == [outcome(small, table) for table in TABLES]
