"""The methods by which a compressed estimator explains itself."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils.metaestimators import available_if

from evoens._checks import check_memory
from evoens._types import Array, Table
from evoens._warning import warn
from evoens.models.node_statistics import importances
from evoens.models.packed_trees import IDENTITY
from evoens.models.rules import Rules, as_text
from evoens.models.shapley import shapley_values
from evoens.models.table_model import encode
from evoens.rows.tables import as_table
from evoens.shrinking.compress.small_model import SmallModel


class Explaining:
    """For an estimator whose `_small` is a `SmallModel`, and whose `_checked` admits rows."""

    if TYPE_CHECKING:

        @property
        def _small(self) -> SmallModel: ...

        def _checked(self, X: Table) -> Table: ...

    def describe(self) -> str:
        """Write out the small model as rules that can be followed by hand.

        They are in the names, categories, labels and units of the rows that `fit` was given. If
        there is a `preprocessing_`, they are in those of its output. Under a log link, the leaves
        are factors to multiply by.

        A leaf is rounded to about three digits. A threshold keeps the digits that it needs: only a
        value that matches it to about seven digits can take the other branch in the model.

        Returns
        -------
        str
            How the leaves make a prediction, and then each tree, with what each leaf adds and the
            share of the fit's rows that reach it.

        See Also
        --------
        evoens.plots.plot_trees : The same as a picture.
        """
        return as_text(self._rules)

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the gain of all splits; they sum to 1, or are 0 with no split.

        A split's gain is the variance of its tree's output that it accounts for, over the fit's
        rows. A model with a `preprocessing_` has none, as its trees do not read the input columns.
        """
        if self._small.preprocessing is not None:
            raise AttributeError(
                "feature_importances_ is for the input columns, and these trees read the output of "
                "preprocessing_. abs(contributions(X)).mean(axis=0) ranks the columns of that"
            )
        self._warn_without_counts("importances")
        return importances(self._small.model.trees)

    # scikit-learn allows a regressor none.
    @available_if(is_classifier)  # type: ignore[untyped-decorator]
    def decision_function(self, X: Table) -> Array:
        """Add up the trees of a classifier, to the scores from which its probabilities follow.

        A decision threshold does not move them, just as in scikit-learn's
        ``FixedThresholdClassifier``. `predict` then changes at its log odds instead of at 0.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (rows, features)
            Rows with the columns that `fit` was given.

        Returns
        -------
        ndarray of shape (rows,) or (rows, classes)
            The log odds of the second of two classes. For more classes, the scores whose softmax
            is `predict_proba`.
        """
        cells = self._tested_cells(self._prepared(X))
        scores = self._small.model.trees._run(cells, np.arange(cells.shape[1]), IDENTITY)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def contributions(self, X: Table) -> pd.DataFrame | sparse.csr_array:
        """Share out each row's score among the columns, as exact SHAP values.

        The score is a classifier's `decision_function`, and a regressor's prediction, or under a
        log link its logarithm. The values are those of path-dependent TreeSHAP, which LightGBM's
        ``pred_contrib=True`` gives too. If there is a `preprocessing_`, they are for the columns
        of its output.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (rows, features)
            Rows with the columns that `fit` was given.

        Returns
        -------
        DataFrame of shape (rows, features + 1) or (rows, classes * (features + 1))
            A value for each column, and last the ``bias``, which is the mean score of the fit's
            rows. They add up to the row's score. With more than two classes, ``result[label]`` is
            such a table for one class. Sparse rows give a ``csr_array`` in the same layout.
        """
        table, model = self._prepared(X), self._small.model
        trees, n_rows = model.trees, table.shape[0]
        n_outputs, width = len(trees.bias), trees.n_features + 1
        filled = np.append(trees._tested, trees.n_features)
        places = (width * np.arange(n_outputs)[:, None] + filled).ravel()
        n_dense = 0 if sparse.issparse(table) else n_outputs * width
        check_memory("the contributions", 8 * n_rows * (4 * len(places) + n_dense))
        self._warn_without_counts("contributions")
        values = shapley_values(trees, self._tested_cells(table)).reshape(n_rows, len(places))
        if sparse.issparse(table):
            found = sparse.csr_array(values)
            parts = found.data, places[found.indices], found.indptr
            return sparse.csr_array(parts, shape=(n_rows, n_outputs * width))
        dense = np.zeros((n_rows, n_dense))
        dense[:, places] = values
        unnamed = table.columns if isinstance(table, pd.DataFrame) else range(trees.n_features)
        columns = _with_bias(self._names or unnamed)
        if n_outputs > 1:
            columns = pd.MultiIndex.from_product([model.classes, columns])
        is_indexed = isinstance(X, pd.DataFrame | pd.Series)
        return pd.DataFrame(dense, X.index if is_indexed else None, columns, copy=False)

    @property
    def _rules(self) -> Rules:
        small = self._small
        is_prepared = small.preprocessing is not None
        model = replace(small.model, names=self._names)
        return Rules(model, is_prepared or not small.needs_finite, is_prepared)

    @property
    def _names(self) -> tuple[str, ...] | None:
        """Those of the columns that the trees read, if they have any."""
        small = self._small
        if small.model.names is None and small.preprocessing is not None:
            with suppress(AttributeError, TypeError, ValueError):  # a step need not name its output
                names = tuple(map(str, small.preprocessing.get_feature_names_out()))
                return names if len(names) == small.model.trees.n_features else None
        return small.model.names

    def _prepared(self, X: Table) -> Table:
        """The table that the trees read."""
        rows, steps = self._checked(X), self._small.preprocessing
        return as_table(rows if steps is None else steps.transform(rows))

    def _tested_cells(self, table: Table) -> Array:
        model = self._small.model
        return encode(table, model.trees._tested.tolist(), model.categories)

    def _warn_without_counts(self, what: str) -> None:
        trees = self._small.model.trees
        if trees.counts is None and trees.n_trees:
            warn(
                f"This model holds no counts of rows, so its {what} take all leaves of a tree to "
                "be equally common. Fit it again for those of the real rows."
            )


def _with_bias(names: Sequence[Any]) -> pd.Index:
    """The names, and last one for the bias that is not among them."""
    bias = "bias"
    while bias in names:
        bias += "_"
    return pd.Index([*names, bias], tupleize_cols=False)
