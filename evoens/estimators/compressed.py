"""Estimators that compress any model into a small sum of trees."""

import copy
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted, validate_data

from evoens._files import write_files
from evoens._types import Array, Model, Seed, Table
from evoens._warning import warn
from evoens.estimators.base import Classifier, Regressor
from evoens.estimators.explaining import Explaining
from evoens.estimators.shrinking import ShrinkingEstimator
from evoens.fronts.trade_off import TradeOff
from evoens.measures.metrics import MetricLike
from evoens.migrations import pickles_0_2
from evoens.migrations.versioned_state import State
from evoens.models.embedded.inputs import to_integers
from evoens.models.export.formats import (
    DEFAULT_NAME,
    export_warning,
    format_of,
    serialise,
)
from evoens.models.foreign.large_model import decide
from evoens.models.tree_sum import TreeSum
from evoens.rows.tables import as_table
from evoens.shrinking.choosing import tabulate
from evoens.shrinking.compress.compressor import compress_model, summarise
from evoens.shrinking.compress.guarantees import MonotonicCst, check_directions
from evoens.shrinking.compress.label_forest import default_model
from evoens.shrinking.compress.limits import SizeLimits
from evoens.shrinking.compress.small_model import SmallModel
from evoens.shrinking.request import Request


class _Compressed(Explaining, ShrinkingEstimator):
    _upgrades = (pickles_0_2.compressed_estimator,)

    def __init__(
        self,
        estimator: Model = None,
        max_leaves: int | None = None,
        *,
        max_bytes: int | None = None,
        format: str | None = None,
        tolerance: float | None = None,
        metric: "MetricLike | None" = None,
        use_labels: bool | None = None,
        monotonic_cst: MonotonicCst = None,
        rows: Literal["training", "held_out"] = "training",
        progress: bool = False,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.max_leaves = max_leaves
        self.max_bytes = max_bytes
        self.format = format
        self.tolerance = tolerance
        self.metric = metric
        self.use_labels = use_labels
        self.monotonic_cst = monotonic_cst
        self.rows = rows
        self.progress = progress
        self.random_state = random_state

    def export(
        self, path: str | PathLike[str], *, format: str | None = None, name: str = DEFAULT_NAME
    ) -> Path:
        """Write the small model to a file that runs without evoens, on the columns of `X`.

        What the format cannot hold exactly raises a ValueError that says why. The file is written
        whole or not at all. A warning says if it is larger than a `max_bytes` that was for a file,
        as it may be in another format than that of the fit.

        Parameters
        ----------
        path : str or path
            The file.
        format : {"onnx", "c", "embedded", "lightgbm", "xgboost", "sql"}, optional
            By default the ending tells it: ``.onnx``, ``.h``, ``.txt`` (LightGBM), ``.json``
            (XGBoost) or ``.sql``. A ``.h`` file is "embedded" if the fit was for that format,
            which needs such a fit, and otherwise "c".
        name : str
            How the C names start, so that one program can hold several models; and the name of the
            ONNX graph.

        Returns
        -------
        pathlib.Path
            The file.

        Notes
        -----
        **ONNX** needs ``ai.onnx.ml`` opset 5. If any column holds text, each is a string or float32
        input of shape (rows, 1), under its name. The outputs are ``label`` and ``probabilities``,
        or ``prediction`` of shape (rows, 1). Here and in C, number categories that float32 cannot
        hold are passed as text.

        **C** also has ``model_label(x)``, which gives the class's index without the large routines
        for doubles. Where two classes tie to about six digits, it may choose the other.

        **LightGBM and XGBoost** take only a decision threshold of 0.5. In an array, a category is
        its position among the column's pandas categories or sorted texts; the file lists those
        that it does not need as ``~0`` and so on. LightGBM's names have ``_`` for spaces and JSON's
        punctuation. XGBoost goes by position if a name has ``[``, ``]`` or ``<``, and needs NaN for
        unlisted categories (use ``cat.set_categories``) and for a text column that is never split.

        **SQL** needs only the columns that the trees test. SQLite gives NULL for an unseen category
        that is spelt like its column's name, and reads a word among numbers as 0. In PostgreSQL,
        cast booleans to integers. More than two classes need a subquery, which a generated column
        cannot hold.

        The names of the columns and classes are behind ``model_column_name`` and
        ``model_class_name`` in C, and are JSON under ``columns`` and ``classes`` in ONNX's
        metadata, LightGBM's header and XGBoost's attributes.
        """
        path = Path(path).expanduser()
        is_rounded = bool(self._small.model.step)
        format = format_of(path, format, is_rounded)
        model = self._small.exportable(format)
        content = serialise(model, format, name)
        if self.max_bytes is not None and len(content) > self.max_bytes and not is_rounded:
            remedy = "Use a shorter name" if format == self.format else f"Fit with {format=}"
            warn(
                f"{path.name} takes {len(content):,} bytes, which is above "
                f"max_bytes={self.max_bytes}. {remedy} to keep this file within it."
            )
        if difference := export_warning(model, format):
            warn(difference)
        write_files({path: content})
        return path

    def to_integers(self, X: Table) -> Array:
        """Turn rows into those that the functions of the format "embedded" take.

        The header's first comment says how a device makes the same integers.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (rows, features)
            Rows with the columns that `fit` was given.

        Returns
        -------
        ndarray of int16, of shape (rows, features)
            Whole numbers as they are, if those of `fit` were within 16 bits; other numbers scaled;
            categories as codes; and -32768 for a missing value.
        """
        return to_integers(self._small.model, as_table(self._checked(X)))

    @property
    def n_leaves_(self) -> int:
        """The number of leaves in all the small model's trees."""
        return self._small.n_leaves

    @property
    def trees_(self) -> TreeSum:
        """The trees, which read the columns by position and categories as codes."""
        return self._small.model.trees

    @property
    def preprocessing_(self) -> Model:
        """The steps that run before the trees, or None if the trees read the raw columns."""
        return self._small.preprocessing

    @property
    def summary_(self) -> pd.DataFrame:
        """Size, closeness and score before and after; a score is NaN if its `note` says why."""
        check_is_fitted(self)
        return summarise(self._front, self._chosen, self._large)

    @property
    def front_(self) -> TradeOff:
        """A fitted model of each size, with its size, score and closeness in ``front_.table``."""
        check_is_fitted(self)
        models = [copy.copy(self) for _ in self._front]
        for row, model in enumerate(models):
            model._chosen, model.max_leaves, model.tolerance = row, self._front[row].n_leaves, None
        return replace(self._front, table=self._front.table.copy(), models=models)

    @property
    def _small(self) -> SmallModel:
        if not self.__sklearn_is_fitted__():  # scikit-learn's check takes longer than a prediction
            check_is_fitted(self)
        small: SmallModel = self._front[self._chosen]
        return small

    def _default_model(self, X: Table) -> Model:
        return default_model(self._task, X)

    def _fit(self, request: Request) -> None:
        limits = SizeLimits(self.max_leaves, self.max_bytes, self.format)
        if request.unlabelled is not None:
            validate_data(self, request.unlabelled, reset=False, skip_check_array=True)
        directions = check_directions(self.monotonic_cst, request.rows.X)
        found = compress_model(request, limits, directions, self.progress)
        self._front, self._chosen, self._large = found

    def _output(self, X: Table) -> Array:
        return self._small.predict(self._checked(X))

    def _checked(self, X: Table) -> Table:
        """The rows in the form that the small model reads, if they are like those of `fit`."""
        small = self._small
        if self._has_fitted_columns(X) and small.plainly_accepts(X):
            return X
        rows = small.check(X)
        validate_data(self, X, reset=False, skip_check_array=True)
        return rows

    def _has_fitted_columns(self, X: Table) -> bool:
        """A quick way to pass the usual tables. The slow checks judge the rest, and say why."""
        names = getattr(self, "feature_names_in_", None)
        if type(X) is pd.DataFrame and names is not None:
            return bool(X.columns.tolist() == names.tolist())
        is_nameless = type(X) is np.ndarray or (
            type(X) is pd.DataFrame and isinstance(X.columns, pd.RangeIndex)
        )
        n_columns = getattr(self, "n_features_in_", None)  # a list of documents has none
        return is_nameless and names is None and X.shape[1:] == (n_columns,)

    def _to_state(self) -> State:
        state = super()._to_state()
        if front := state.get("_front"):
            models = [small.to_state() for small in front]
            state["_front"] = vars(front) | {
                "table": front.table.to_dict("records"),
                "models": models,
            }
        return state

    def _from_state(self, state: State) -> None:
        super()._from_state(state)
        if front := state.get("_front"):
            models = [SmallModel.from_state(small) for small in front["models"]]
            self._front = TradeOff(**front | {"table": tabulate(front["table"]), "models": models})

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_front")


_SHARED_DOCSTRING = """

    The small model is a sum of trees with evolved splits. Given an `estimator`, it is a copy: it
    imitates that model, which is only asked for predictions and never changed, and it keeps the
    model's unused columns, monotone constraints, log link and handling of gaps. Given none, it is
    the best small model for the labels. With no budget, it has at most 256 leaves, or 16 for each
    class if that is more.

    Parameters
    ----------
    estimator : estimator, optional
        Any model that predicts, or a pipeline that ends in one. A fitted model is used as it is,
        as is a LightGBM or XGBoost ``Booster``, and is left out of a pickle; `sklearn.clone` unfits
        it unless it is frozen. An unfitted one is cloned and fitted. By default a random forest.
    max_leaves : int, optional
        The most leaves in all trees together, up to 100,000. From 2,048 on, the fit ends as soon
        as more leaves no longer help. Without it, `max_bytes` and `tolerance` go up to 2,048
        (4,096 if embedded), or 32 for each class if that is more.
    max_bytes : int, optional
        The largest size of the file that `export` writes in `format`. For "embedded" it is the
        linked flash of the call that gives the label or value, on a Cortex-M0 or an ATmega.
    format : {{"onnx", "c", "embedded", "lightgbm", "xgboost", "sql"}}, optional
        The format in which bytes are counted, by default ONNX. With `format` or `max_bytes`, the
        fit makes a model that this format can hold, or says at once why there is none. For
        "embedded" the model is rounded to integers, and predicts exactly as the device will.
    tolerance : float, optional
        Keep the smallest model whose `metric` is at most this much worse than the large model's,
        allowing for the noise of the rows that judge it. If no model within the size limits is,
        the nearest is kept, with a warning. Without a tolerance the largest is kept, unless a
        smaller model of the labels is clearly better on held-out rows.
    metric : str, Metric or scikit-learn scorer, optional
        What `tolerance`, `summary_` and `front_` measure; by default "{metric}". "fidelity" is
        the mean squared distance to the large model's output. It needs no labels, and is the
        default where there are none, or the model is a ranker.
    use_labels : bool, optional
        Whether to make the best model for the labels instead of a copy. By default only if no
        `estimator` is given. Such a model keeps only the large one's log link, its declared
        constraints, and its pipeline's dropping of columns.
    monotonic_cst : dict or array-like of shape (columns,), optional
        1 for a column with which the prediction may only rise, and -1 where it may only fall; a
        dict goes by the columns' names or positions. These add to the large model's constraints,
        and a 0 lifts one. For regression, and for the probability of the second of two classes.
        A category column must be an ordered pandas ``Categorical``; a constraint behind an
        ``OrdinalEncoder`` is inherited in the encoder's order.
    rows : {{"training", "held_out"}}
        What `fit` is given: rows that a fitted `estimator` learnt from, or others.
    progress : bool
        Whether to show a progress bar.
    random_state : int, numpy.random.Generator or numpy.random.RandomState, optional
        The source of every random choice.

    Attributes
    ----------
    n_leaves_ : int
        The leaves of the small model.
    trees_ : TreeSum
        Its trees.
    preprocessing_ : Pipeline or None
        The steps that run before the trees. None if all of them were folded into the splits.
    summary_ : pandas.DataFrame
        Leaves, bytes and score, before and after, and how close the small model is: the share of
        decisions ``changed``, or the median ``typical_difference`` and the ``largest_difference``;
        and ``fidelity``. ``bytes_of`` says whether the bytes are a pickle's, a file's or flash.
    front_ : TradeOff
        A fitted model of each size that the search passed, even if a smaller one scored better.
    feature_importances_ : ndarray
        Each column's share of the splits' gain. Absent if there is a `preprocessing_`.{attributes}
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray
        Their names, if they had any.

    Notes
    -----
    A classifier without ``predict_proba`` is imitated by its ``decision_function``, or else by its
    labels. The raw scores of LightGBM's custom objectives count as log odds. The sorted labels of
    `y` name the classes of a ``Booster`` or an ``XGBClassifier``. A ranker needs the regressor.

    Without a trial, 15% of the rows, at most 3,000, are kept from a copy's search to measure
    closeness. A large model echoes its training labels, so those rows are also mixed with their
    neighbours, and the lower figure is reported. A model of the labels is compared on mixes alone.

    A missing value or unseen category that the large model refuses counts as the median or the
    most common category. In a monotone column, a rare category joins its neighbour. Numbers that
    float32 would merge, such as yyyymmdd dates, stay apart, but then ONNX, C and XGBoost refuse.
    Categories that are negative or fractional numbers, or are encoded only inside a member of a
    vote or stack, are split as numbers; free text inside such a member counts as unseen. Beyond
    62 categories, those with like predictions are grouped. Of a sparse matrix, the 1,000 columns
    that vary most with the prediction are read. `predict` reads the text "3" as the category 3.

    Examples
    --------
    >>> from sklearn.datasets import {loader}
    >>> from evoens import {name}
    >>> X, y = {loader}(return_X_y=True)
    >>> small = {name}(max_leaves=8, random_state=0).fit(X, y)
    >>> small.n_leaves_ <= 8
    True
    >>> list(small.summary_.index)
    ['before', 'after']
    """


class CompressedClassifier(Classifier, _Compressed):
    __doc__ = "A classifier of a few leaves that predicts like a large one." + (
        _SHARED_DOCSTRING.format(
            name="CompressedClassifier",
            metric="brier",
            loader="load_iris",
            attributes="\n    classes_ : ndarray\n        The labels.",
        )
    )

    @property
    def classes_(self) -> Array:
        """The labels, in the order of the columns of `predict_proba`."""
        return np.asarray(self._small.model.classes)

    def _predict_proba(self, X: Table) -> Array:
        return self._output(X)

    def _predict(self, X: Table) -> Array:
        model = self._small.model
        return np.asarray(model.classes).take(decide(self._output(X), model.threshold))


class CompressedRegressor(Regressor, _Compressed):
    __doc__ = "A regressor of a few leaves that predicts like a large one." + (
        _SHARED_DOCSTRING.format(
            name="CompressedRegressor", metric="squared", loader="load_diabetes", attributes=""
        )
    )

    def _predict(self, X: Table) -> Array:
        return self._output(X)
