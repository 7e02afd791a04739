"""A cascade of named models, and how it is applied to new rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from evoens._files import write_files
from evoens._options import options_of
from evoens._types import Array, Model, Table
from evoens.blending import saving
from evoens.blending.cascades import describing, new_rows, saved
from evoens.blending.cascades.confidence import Answers, Reliability, Shortlists
from evoens.blending.cascades.new_rows import NewRows
from evoens.blending.estimators import as_estimator, pick_models
from evoens.blending.scores import Reading
from evoens.blending.thresholds import Thresholds, column_of_threshold, decide
from evoens.fronts.trade_off import TradeOff
from evoens.models import Stages
from evoens.models.foreign.outputs import check_output


class CascadeFront(TradeOff):
    """A `TradeOff` of cascades, whose `whole` is the best single model's score."""

    models_label = "cascades"
    whole_label = "best single model"


class _Outcome(NamedTuple):
    probabilities: Array  # of the classes, or of the places in `shortlists`
    reached: Array
    shortlists: Shortlists | None
    is_one_column: bool  # whether the first model gave only the second of two classes


@dataclass(frozen=True, eq=False, repr=False)
class Cascade:
    """Models to call in turn, as `cascade` finds them. Print it to see its stages in words.

    Parameters
    ----------
    rule : Stages
        The margins and weights. Its members are positions in `costs`.
    costs : pandas.Series
        What a call of each model costs, by name, unused models included.
    shares : ndarray of shape (stages,)
        The share of the fit's rows that took each stage.
    metric : str
        The name of the metric that it was chosen for.
    classes : ndarray
        The labels, in the order of the predicted columns.
    threshold : float or ndarray of shape (classes,), optional
        For a metric of labels, as in a `Blend`.
    positive : label, optional
        The class that a lone threshold applies to; by default the second.
    summary : pandas.DataFrame, optional
        A row for the cascade, and for the best single model and the best blend within the same
        limits. Its columns are those of a `Blend`'s summary.
    front : TradeOff, optional
        The best cascades for their mean cost of a row. ``front.table`` lists them, ``front[i]`` is
        a `Cascade`, and `evoens.plots.plot_trade_off` draws them.
    scores : dict, optional
        For each model that gives scores in place of probabilities, as in a `Blend`.
    reliabilities : dict, optional
        For each model that gives labels, how often it is right, by its label and its confidence.

    Examples
    --------
    >>> import numpy as np
    >>> from evoens import cascade
    >>> signal, noise = np.random.default_rng(0).normal(size=(2, 2000))
    >>> out_of_fold = 1 / (1 + np.exp([-4 * signal, -8 * signal - 1.2 * noise]))
    >>> y = signal + 0.2 * noise > 0
    >>> found = cascade(out_of_fold, y, costs=[1, 100], max_cost=30, folds=0, random_state=0)
    >>> found.called({0: [0.01, 0.5]})
          0      1
    0  True  False
    1  True   True
    """

    rule: Stages
    costs: pd.Series
    shares: Array
    metric: str
    classes: Array
    threshold: Thresholds = None
    positive: Any = None
    summary: pd.DataFrame = None
    front: TradeOff | None = None
    scores: Mapping[Any, Reading] = field(default_factory=dict)
    reliabilities: Mapping[Any, Reliability] = field(default_factory=dict)

    @property
    def stages(self) -> pd.DataFrame:
        """For each model in turn: the share of rows that reach it, its cost, margin and weights."""
        columns = {
            "share": self.shares,
            "cost": self.costs.to_numpy()[self.rule.members],
            "margin": self.rule.margins,
            "keep": self.rule.keeps,
            "weight": self.rule.weights,
        }
        return pd.DataFrame(columns, pd.Index(self._used, name="model", tupleize_cols=False))

    @property
    def cost(self) -> float:
        """The mean cost of a row, on the rows of the fit."""
        return float(self.costs.to_numpy()[self.rule.members] @ self.shares)

    def __repr__(self) -> str:
        return describing.in_one_line(self._content())

    def __str__(self) -> str:
        return describing.in_full(self._content(), self.summary)

    def predict(self, predictions: Table | Mapping[Any, Any], confidence: Table = None) -> Array:
        """Give the probabilities of new rows.

        Parameters
        ----------
        predictions : DataFrame, dict or array
            In any form that `cascade` takes. Models are matched by name; an array must hold them
            all, in the order of `costs`. A model's prediction for a row that does not reach it is
            never read, and may be missing.
        confidence : DataFrame, dict or array, optional
            Likewise, for the models that give labels.

        Returns
        -------
        ndarray of shape (rows, classes) or (rows,)
            One column, for the second of two classes, if the first model gives just that.
        """
        outcome = self._run(self._read(predictions, confidence))
        if outcome.shortlists:
            return outcome.shortlists.over_classes(outcome.probabilities)
        return (
            outcome.probabilities[:, 1].copy() if outcome.is_one_column else outcome.probabilities
        )

    def predict_labels(
        self, predictions: Table | Mapping[Any, Any], confidence: Table = None
    ) -> Array:
        """Give the class of each new row: by the thresholds, or else the most probable.

        Parameters
        ----------
        predictions, confidence : DataFrame, dict or array
            As for `predict`.

        Returns
        -------
        ndarray of shape (rows,)
            The labels.
        """
        probabilities, _, shortlists, _ = self._run(self._read(predictions, confidence))
        if shortlists:
            return np.asarray(self.classes[shortlists.most_probable(probabilities)])
        positive = column_of_threshold(self.positive, self.classes)
        return np.asarray(self.classes[decide(probabilities, self.threshold, positive)])

    def called(
        self, predictions: Table | Mapping[Any, Any], confidence: Table = None
    ) -> pd.DataFrame:
        """Say which models each new row calls.

        A row that reaches a model whose prediction is missing is marked for that model and for no
        later one. So this also says which predictions to fetch next.

        Parameters
        ----------
        predictions, confidence : DataFrame, dict or array
            As for `predict`.

        Returns
        -------
        pandas.DataFrame of bool, shape (rows, models)
            With a column for every model in `costs`, and a DataFrame's own index.
        """
        rows = self._read(predictions, confidence)
        called = np.zeros((len(rows.index), len(self.costs)), dtype=bool)
        called[:, self.rule.members] = self._run(rows, allow_gaps=True).reached.T
        return pd.DataFrame(called, rows.index, self.costs.index)

    def to_estimator(self, models: Mapping[Any, Model]) -> Model:
        """Join the cascade with its models, each to be called only on the rows that reach it.

        Parameters
        ----------
        models : dict
            Fitted models by name, as for `Blend.to_estimator`; only those with a stage are needed.
            One that gives labels is a function of the rows that returns ``labels, confidence``.

        Returns
        -------
        scikit-learn classifier
            It is ready to predict, and shares the models with you. Its `fit` refits copies of
            them, and keeps the stages.
        """
        kept = pick_models(models, self._used, self.scores)
        return as_estimator(replace(self, summary=None, front=None), kept)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the cascade as JSON, with a description of how to apply it.

        Parameters
        ----------
        path : str or path
            The file. One that exists is replaced only once the new one is whole.
        """
        write_files({Path(path): self._as_json()})

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read what `save` or ``evoens cascade`` wrote.

        Parameters
        ----------
        path : str or path
            The JSON file.

        Returns
        -------
        Cascade
            It predicts as the saved one did, and has no summary or front.
        """
        return cls(**saving.read_fields(path, saved.fields, "a cascade"))

    @property
    def _used(self) -> list[Any]:
        names = self.costs.index.tolist()
        return [names[member] for member in self.rule.members]

    @property
    def _is_shortlisted(self) -> bool:
        return len(self.rule.floors) != len(self.classes)

    def _content(self) -> saving.Content:
        return saved.content(vars(self))

    def _as_json(self) -> bytes:
        content = self._content()
        return saving.as_json(content | {"how_to_apply": list(describing.how_to_apply(content))})

    def _check_model(self, name: Any, model: Model) -> None:
        if name in self.reliabilities:
            new_rows.check_gives_labels(name, model)
        else:
            check_output(name, model, self.classes, name in self.scores)

    def _outputs_of(self, models: Mapping[Any, Model], X: Table) -> NewRows:
        return new_rows.from_models(models, X, self.scores, self.reliabilities, self.classes)

    def _read(self, predictions: Any, confidence: Any) -> NewRows:
        if isinstance(predictions, NewRows):
            return predictions
        names = self.costs.index.tolist()
        with options_of(self.predict):
            return new_rows.from_tables(
                predictions, confidence, names, self._used, self.reliabilities, self.classes
            )

    def _run(self, source: NewRows, allow_gaps: bool = False) -> _Outcome:
        names, n_columns = self.costs.index.tolist(), len(self.rule.floors)
        shortlists, dimensions = None, []
        if self._is_shortlisted:
            shortlists = Shortlists(len(source.index), len(names), len(self.classes))

        def probabilities(member: int, rows: Array, output: Array | Answers) -> Array:
            name = names[member]
            if not isinstance(output, Answers):
                with options_of(self.predict):
                    reading = self.scores.get(name)
                    return new_rows.checked_probabilities(name, output, reading, self.classes)
            if shortlists is None:
                return self.reliabilities[name].probabilities(output)
            chances = self.reliabilities[name].chances(output)
            return shortlists.probabilities(member, rows, output.labels, chances)

        def ask(member: int, rows: Array) -> Array:
            output = source.ask(names[member], rows)
            dimensions.append(getattr(output, "ndim", 2))
            is_answered = new_rows.is_answered(output, len(rows))
            if output is not None and is_answered.all():
                return probabilities(member, rows, output)
            if not allow_gaps:
                raise ValueError(
                    f"the prediction of {names[member]!r} is missing for {np.sum(~is_answered):,} "
                    f"of the rows that reach it, the first being row "
                    f"{source.index[rows[~is_answered][0]]}"
                )
            found = np.full((len(rows), n_columns), np.nan)
            if is_answered.any():
                found[is_answered] = ask(member, rows[is_answered])
            return found

        return _Outcome(*self.rule.run(ask, len(source.index)), shortlists, dimensions[:1] == [1])
