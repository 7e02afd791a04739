"""A blend's weights, and how they are applied, saved and read back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from evoens._checks import check_amounts, check_name
from evoens._files import write_files
from evoens._indexes import check_same_index
from evoens._options import options_of
from evoens._predictions import read_each_model
from evoens._types import Array, Model, Table, Task
from evoens.blending import describing, saving
from evoens.blending.estimators import as_estimator, pick_models
from evoens.blending.forms import Form, predict
from evoens.blending.saving import Content, numbers, plain, read_scale, read_threshold
from evoens.blending.scores import Reading
from evoens.blending.tables import select_models, with_probabilities
from evoens.blending.thresholds import Thresholds, column_of_threshold, decide
from evoens.fronts.trade_off import TradeOff
from evoens.measures import Metric
from evoens.models import Stack
from evoens.models.foreign.outputs import check_output, model_output
from evoens.pool import Pool
from evoens.strategies.dominance import front


class BlendFront(TradeOff):
    """A `TradeOff` of blends, whose `whole` is the best single model's score."""

    models_label = "blends"
    whole_label = "best single model"


def best_for_their_cost(
    table: pd.DataFrame, models: Sequence[Model], metric: Metric
) -> tuple[pd.DataFrame, list[Model]]:
    """The rows that no cheaper one matches, and the models that the table's index gives them."""
    kept = front(np.column_stack([table["cost"], metric.sign * table["loss"]]))
    table = table.iloc[kept].drop_duplicates("cost")
    return table.reset_index(drop=True), [models[row] for row in table.index]


@dataclass(frozen=True, eq=False, repr=False)
class Blend:
    """Weights for some models, as `blend` finds them. Print it to see how they are applied.

    Parameters
    ----------
    weights : pandas.Series
        Each model's weight, by name. A model with 0 is not needed. In a mean they sum to 1, and
        in a stack they have any sign and sum.
    metric : str
        The name of the metric that they were chosen for.
    classes : ndarray, optional
        The labels, in the order of the predicted columns; None for regression.
    threshold : float or ndarray of shape (classes,), optional
        For a metric of labels. Of two classes, a row is called `positive` if that class's
        probability is above this. Of more, it gets the class with the highest ratio of
        probability to threshold.
    positive : label, optional
        The class that a lone threshold applies to; by default the second.
    summary : pandas.DataFrame, optional
        A row for the blend, for each form that it chose between, and for the best single model,
        the plain mean and hill climbing. `score` is cross-validated; `gain` is how much better
        that is than the best single model's, and `gain_error` its standard error. `fitted_score`
        is on the rows that chose the weights, so it flatters. `models` and `cost` are those of
        the weights fitted on all rows. Hill climbing makes 25 picks, and all but the plain mean
        keep to the limits.
    front : TradeOff, optional
        The best blends for their cost, or for their number of models. ``front.table`` lists them,
        ``front[i]`` is a `Blend`, and `evoens.plots.plot_trade_off` draws them. They have the
        blend's form, except for the best single model. With no limit, a stack there has at most 40
        models, unless it is the blend itself.
    offsets : ndarray, optional
        Those of a `Stack`, for each class or for the value; None for a mean.
    floors : ndarray, optional
        What a `Stack` adds to each class's probability before it takes the logarithm.
    scores : dict, optional
        For each model that gives scores in place of probabilities, "ranks"; or the `centre` and
        `spread` by which they become logits, and whether they are `signed`, as margins are.

    Examples
    --------
    >>> import pandas as pd
    >>> from evoens.blending import Blend
    >>> found = Blend(pd.Series({"forest": 0.75, "linear": 0.25, "slow": 0.0}), "rmse")
    >>> found.predict({"linear": [0.0, 4.0], "forest": [4.0, 4.0]})
    array([3., 4.])
    """

    weights: pd.Series
    metric: str
    classes: Array | None = None
    threshold: Thresholds = None
    positive: Any = None
    summary: pd.DataFrame = None
    front: TradeOff | None = None
    offsets: Array | None = None
    floors: Array | None = None
    scores: Mapping[Any, Reading] | None = None

    @property
    def form(self) -> Form:
        """How the weights are applied: "mean" or "stack"."""
        return "mean" if self.offsets is None else "stack"

    def __repr__(self) -> str:
        return describing.in_one_line(_content(self))

    def __str__(self) -> str:
        return describing.in_full(_content(self), self.summary)

    def predict(self, predictions: Table | Mapping[Any, Any]) -> Array:
        """Blend the models' predictions for new rows.

        Parameters
        ----------
        predictions : DataFrame, dict or array
            In any form that `blend` takes. Models are matched by name, and only those with a
            weight are needed. An array must hold all the models, in the order of `weights`.

        Returns
        -------
        ndarray of shape (rows,) or (rows, classes)
            Values or probabilities, shaped like one model's predictions.
        """
        task: Task = "regression" if self.classes is None else "classification"
        selected = select_models(predictions, self.weights, self.classes)
        if self.scores:
            check_same_index(predictions=selected)
            readings = {str(name): reading for name, reading in self.scores.items()}
            selected = with_probabilities(read_each_model(selected, None, self.classes), readings)
        with options_of(self.predict):
            pool = Pool(selected, task=task, classes=self.classes)
        weights = self.weights[self.weights != 0].to_numpy()
        if self.offsets is None:
            return predict(pool, weights)
        return predict(pool, Stack(weights, self.offsets, self.floors))

    def predict_labels(self, predictions: Table | Mapping[Any, Any]) -> Array:
        """Give the class of each new row: by the thresholds, or else the most probable.

        Parameters
        ----------
        predictions : DataFrame, dict or array
            As for `predict`.

        Returns
        -------
        ndarray of shape (rows,)
            The labels.
        """
        if self.classes is None:
            raise ValueError("a blend for regression has no labels; use predict")
        positive = column_of_threshold(self.positive, self.classes)
        return np.asarray(self.classes[decide(self.predict(predictions), self.threshold, positive)])

    def to_estimator(self, models: Mapping[Any, Model]) -> Model:
        """Join the blend with its models, to predict from rows of features.

        Parameters
        ----------
        models : dict
            Fitted models by name; only those with a weight are needed, kept and called. Each is
            asked for `predict_proba`, for `decision_function` if the blend was given its scores,
            or for `predict` in regression. A function of the rows can stand for a model, and must
            do so for scores that did not have both signs.

        Returns
        -------
        scikit-learn classifier or regressor
            It is ready to predict, follows the thresholds, and shares the models with you. Its
            `fit` refits copies of them and keeps the weights, so its cross-validated score still
            flatters a little. The models' parameters are not its own: tune them before you blend.

        Examples
        --------
        >>> import pandas as pd
        >>> from sklearn.linear_model import LinearRegression
        >>> from evoens.blending import Blend
        >>> line = LinearRegression().fit([[0], [1]], [0, 2])
        >>> found = Blend(pd.Series({"line": 0.5, "own": 0.5, "slow": 0.0}), "rmse")
        >>> found.to_estimator({"line": line, "own": lambda X: [4.0] * len(X)}).predict([[3]])
        array([5.])
        """
        kept = pick_models(models, self._used, self.scores or {})
        return as_estimator(replace(self, summary=None, front=None), kept)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the blend as JSON, with a description of how to apply it.

        Parameters
        ----------
        path : str or path
            The file. One that exists is replaced only once the new one is whole.
        """
        write_files({Path(path): self._as_json()})

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read what `save` or ``evoens blend`` wrote.

        Parameters
        ----------
        path : str or path
            The JSON file.

        Returns
        -------
        Blend
            It predicts as the saved one did, and has no summary or front.
        """
        return cls(**saving.read_fields(path, _fields, "a blend's weights"))

    @property
    def _used(self) -> list[Any]:
        return list(self.weights.index[self.weights != 0])

    def _as_json(self) -> bytes:
        content = _content(self)
        content["how_to_apply"] = list(describing.how_to_apply(content))
        if self.form == "stack" or self.scores:  # so that 0.2 refuses it, and applies no plain mean
            content["positive_class"] = content.pop("positive")
        return saving.as_json(content)

    def _check_model(self, name: Any, model: Model) -> None:
        check_output(name, model, self.classes, name in (self.scores or ()))

    def _outputs_of(self, models: Mapping[Any, Model], X: Table) -> dict[Any, Array]:
        return {
            name: model_output(name, model, X, self.classes, name in (self.scores or ()))
            for name, model in models.items()
        }


def _content(found: Blend) -> Content:
    keys = "classes", "threshold", "positive", "offsets", "floors"
    return {
        "metric": found.metric,
        "form": found.form,
        "weights": {str(name): weight for name, weight in found.weights.items()},
        **{key: plain(getattr(found, key)) for key in keys},
        "scores": {str(name): plain(reading) for name, reading in (found.scores or {}).items()},
    }


def _fields(content: Content) -> dict[str, Any]:
    """The checked fields of a saved blend. A file that names no form holds a mean."""
    weights = pd.Series(dict(content["weights"]), name="weight", dtype=float)
    classes = None if content["classes"] is None else np.array(list(content["classes"]))
    n_outputs = 1 if classes is None else len(classes)
    fields = {"weights": weights, "metric": str(content["metric"]), "classes": classes}
    check_name("form", form := content.get("form", "mean"), ("mean", "stack"))
    if form == "mean":
        check_amounts("weights", weights, len(weights))
    else:
        check_amounts("the sizes of the weights", weights.abs(), len(weights))
        fields["offsets"] = numbers("offsets", content["offsets"], n_outputs)
        if classes is not None:
            fields["floors"] = numbers("floors", content["floors"], n_outputs, above=0)
    fields["threshold"] = read_threshold(content["threshold"], n_outputs)
    given = dict(content.get("scores", {}))
    scores = {name: own if own == "ranks" else read_scale(**own) for name, own in given.items()}
    positive = content["positive_class" if "positive_class" in content else "positive"]
    return fields | {"positive": positive, "scores": scores or None}
