"""scikit-learn's `score`, with pandas arguments held to one index as they are in `fit`."""

from numpy.typing import ArrayLike

from evoens._indexes import check_same_index
from evoens._types import Table


class CheckedScore:
    """Stands before `ClassifierMixin` or `RegressorMixin` among an estimator's bases."""

    def score(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Score the predictions for some rows.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (rows, features)
            Rows with the columns that `fit` was given.
        y : array-like of shape (rows,)
            Their labels or values.
        sample_weight : array-like of shape (rows,), optional
            How much each row counts.

        Returns
        -------
        float
            The accuracy of a classifier, or the R² of a regressor.
        """
        check_same_index(X=X, y=y, sample_weight=sample_weight)
        return float(super().score(X, y, sample_weight))  # type: ignore[misc]
