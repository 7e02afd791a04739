"""A blend's weights, and how they are applied, saved and read back."""

import json
from collections.abc import Mapping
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
from evoens.blending import describing
from evoens.blending.estimators import as_estimator
from evoens.blending.forms import Form, predict
from evoens.blending.scores import Reading, Scale
from evoens.blending.tables import select_models, with_probabilities
from evoens.blending.thresholds import Thresholds, decide
from evoens.fronts.trade_off import TradeOff
from evoens.models import Stack
from evoens.pool import Pool


class BlendFront(TradeOff):
    """A `TradeOff` of blends, whose `whole` is the best single model's score."""

    models_label = "blends"
    whole_label = "best single model"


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
        the weights fitted on all rows.
    front : TradeOff, optional
        The best blends for their cost, or for their number of models. ``front.table`` lists them,
        ``front[i]`` is a `Blend`, and `evoens.plots.plot_trade_off` draws them.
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
        positive = 1 if self.positive is None else self.classes.tolist().index(self.positive)
        return np.asarray(self.classes[decide(self.predict(predictions), self.threshold, positive)])

    def to_estimator(self, models: Mapping[Any, Model]) -> Model:
        """Join the blend with its models, to predict from rows of features.

        Parameters
        ----------
        models : dict
            Fitted models by name; only those with a weight are needed, kept and called. Each is
            asked for `predict_proba`, for `decision_function` if the blend was given its scores,
            or for `predict` in regression. A function of the rows can stand for a model.

        Returns
        -------
        scikit-learn classifier or regressor
            It is ready to predict, and shares the models with you. Its `fit` refits copies of
            them, and keeps the weights.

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
        if not isinstance(models, Mapping):
            raise TypeError(f"models must be a dict of models by name, got {type(models).__name__}")
        by_text = {str(name): model for name, model in models.items()}
        kept = self.weights.index[self.weights != 0]
        if absent := [name for name in kept if str(name) not in by_text]:
            raise ValueError(f"the blend needs the models {absent}, and got {list(models)!r:.200}")
        for name in kept:
            reading = (self.scores or {}).get(name)
            if reading == "ranks":
                raise ValueError(
                    f"the blend was fitted on the ranks of {name!r}, which no model can give for "
                    "one row; blend its scores instead"
                )
            is_unsigned = isinstance(reading, Scale) and not reading.signed
            if is_unsigned and hasattr(by_text[str(name)], "predict"):
                raise ValueError(
                    f"what the blend was given for {name!r} was neither probabilities nor like a "
                    "decision_function; give a function of X that returns the same"
                )
        bare = replace(self, summary=None, front=None)
        return as_estimator(bare, {name: by_text[str(name)] for name in kept})

    def save(self, path: str | PathLike[str]) -> None:
        """Write the blend as JSON, with a description of how to apply it.

        Parameters
        ----------
        path : str or path
            The file. One that exists is replaced only once the new one is whole.
        """
        write_files({Path(path): as_json(self)})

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
        try:
            return cls(**_fields(json.loads(Path(path).read_bytes())))
        except (KeyError, TypeError, ValueError, RecursionError) as error:
            reason = f"it has no {error}" if isinstance(error, KeyError) else error
            raise ValueError(f"{path} does not hold a blend's weights as JSON: {reason}") from None


def as_json(found: Blend) -> bytes:
    """The file that `Blend.save` writes."""
    content = _content(found)
    content["how_to_apply"] = list(describing.how_to_apply(content))
    if found.form == "stack" or found.scores:  # so that 0.2 refuses it, and applies no plain mean
        content["positive_class"] = content.pop("positive")
    return (json.dumps(content, indent=2, ensure_ascii=False) + "\n").encode()


def _content(found: Blend) -> describing.Content:
    numbers = "classes", "threshold", "positive", "offsets", "floors"
    return {
        "metric": found.metric,
        "form": found.form,
        "weights": {str(name): weight for name, weight in found.weights.items()},
        **{key: np.asarray(getattr(found, key)).tolist() for key in numbers},
        "scores": {
            str(name): reading._asdict() if isinstance(reading, Scale) else reading
            for name, reading in (found.scores or {}).items()
        },
    }


def _fields(content: describing.Content) -> dict[str, Any]:
    """The checked fields of a saved blend. A file that names no form holds a mean."""
    weights = pd.Series(dict(content["weights"]), name="weight", dtype=float)
    classes = None if content["classes"] is None else np.array(list(content["classes"]))

    def numbers(key: str, values: Any, count: int, above: float = -np.inf) -> Array:
        array = np.array(values, dtype=float, ndmin=1)
        if array.shape != (count,) or not (np.isfinite(array) & (array > above)).all():
            bound = f" above {above:g}" * (above > -np.inf)
            raise ValueError(f"{key} must hold {count} finite number{'s' * (count > 1)}{bound}")
        return array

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
    if isinstance(threshold := content["threshold"], list):
        fields["threshold"] = numbers("threshold", threshold, n_outputs, above=0)
    elif threshold is not None:
        fields["threshold"] = float(threshold)

    def scale(centre: Any, spread: Any, signed: Any) -> Scale:
        checked = numbers("centre", centre, 1).item(), numbers("spread", spread, 1, 0).item()
        return Scale(*checked, bool(signed))

    given = dict(content.get("scores", {}))
    scores = {name: own if own == "ranks" else scale(**own) for name, own in given.items()}
    positive = content["positive_class" if "positive_class" in content else "positive"]
    return fields | {"positive": positive, "scores": scores or None}
