"""What the estimators share: each fits an `Ensemble`, and predicts and exports through it."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from evoens._checks import check_amounts
from evoens._types import Array, Model, Table
from evoens.models import Ensemble


class EnsembleEstimator(BaseEstimator):
    ensemble_: Ensemble

    def predict(self, X: Table) -> Array:
        X = self._rows(X)
        return self.ensemble_.predict(X)

    def to_sklearn(self) -> Model:
        """A plain scikit-learn model with the same predictions, which loads without evoens.

        Trees become a random forest. Where no model would be exact, a ValueError says why.
        """
        check_is_fitted(self)
        return self.ensemble_.to_sklearn()

    @property
    def estimators_(self) -> list[Model]:
        return self.ensemble_.models

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _rows(self, X: Table) -> Table:
        check_is_fitted(self)
        # The members' own needs are checked by the ensemble.
        loose = {"accept_sparse": "csr", "dtype": None, "ensure_all_finite": False}
        skip = not self.ensemble_.takes_arrays
        return validate_data(self, X, reset=False, skip_check_array=skip, **loose)


class EnsembleClassifier(ClassifierMixin, EnsembleEstimator):
    def predict_proba(self, X: Table) -> Array:
        X = self._rows(X)
        return self.ensemble_.predict_proba(X)

    @property
    def classes_(self) -> Array | None:
        return self.ensemble_.classes

    def _training_rows(
        self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> tuple[Table, Array, Array | None]:
        X, labels = validate_data(self, X, y, accept_sparse="csr", ensure_all_finite="allow-nan")
        check_classification_targets(labels)
        return X, labels, check_sample_weight(sample_weight, len(labels))


def check_sample_weight(sample_weight: ArrayLike | None, n_rows: int) -> Array | None:
    return None if sample_weight is None else check_amounts("sample_weight", sample_weight, n_rows)


def hold_out(strata: Array, rng: np.random.Generator) -> Array:
    """Booleans that mark about a quarter of each stratum's rows, but never all of them."""
    held = np.zeros(len(strata), dtype=bool)
    for stratum in np.unique(strata):
        rows = rng.permutation(np.flatnonzero(strata == stratum))
        held[rows[: min(len(rows) - 1, round(len(rows) / 4))]] = True
    return held
