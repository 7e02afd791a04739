"""What a method made in one cell, as a user's measure sees it."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from evoens._checks import check_name
from evoens._types import Array, Model
from evoens.datasets import Dataset
from evoens.pool import Pool
from evoens.rows.splits import PARTS
from evoens.rows.tables import take_rows
from evoens.strategies import Result
from evoens.studies.methods.predictors import Combination, OwnModel, Predictor


class Outcome:
    """What a method made in one cell. A study's own measures are functions of this.

    Such a function returns a number, or a dict. The dict's numbers become columns, and its other
    values go to the column `details` of ``load_results(directory, details=True)``.

    Everything that an outcome hands out is a copy or read-only, so a measure cannot change a
    result. Classes are numbered from 0 in sorted order, except that a positive class is always 1.
    Text columns are one-hot, and beyond 64 levels the rarest share a column.

    Parameters
    ----------
    predictor : object
        The study's record of the model. A study makes outcomes; you only read them.
    result : Result or None
        The result of the method's search.
    make_problem : callable
        Returns the problem that was searched, or None.

    Attributes
    ----------
    result : Result or None
        The result of the method's search, if it made one. For a measure that is added to a
        finished study, it holds the stored points and no history.
    genome : ndarray or None
        The genome chosen, if the method has genomes.
    threshold : float or None
        The threshold on the positive class's probability, if the method found one.

    Examples
    --------
    >>> from evoens.studies import compare
    >>> def test_rows(outcome):
    ...     return len(outcome.rows("test"))
    >>> compare(methods=["prior"], repeats=1, measures=[test_rows])["test_rows"].tolist()
    [142.0]
    """

    def __init__(
        self, predictor: Predictor, result: Result | None, make_problem: Callable[[], Any]
    ) -> None:
        self._predictor, self._source = predictor, predictor.source
        self._make_problem = make_problem
        self.genome, self.threshold = deepcopy(predictor.genome), predictor.threshold
        self.result = result and replace(
            result, genomes=result.genomes.copy(), values=result.values.copy()
        )

    @cached_property
    def weights(self) -> Array:
        """The weights whose mean of the members is the model.

        Returns
        -------
        ndarray of shape (members,)
            The weight of each member of ``pool(part)``; 0 means dropped.

        Raises
        ------
        ValueError
            If the model is a problem's `combine`, which is no weighted mean.
        """
        if isinstance(self._predictor, Combination):
            raise ValueError("this model is no weighted mean; use outcome.predict(part)")
        return self._predictor.weights.copy()

    @property
    def problem(self) -> Any:
        """The problem that the method searched.

        Returns
        -------
        Problem or None
            None unless the method is a search or a strategy.
        """
        return self._make_problem()

    @cached_property
    def dataset(self) -> Dataset:
        """The data as they were read.

        Returns
        -------
        Dataset
            A copy of the whole data set.
        """
        return deepcopy(self._source.dataset)

    @cached_property
    def model(self) -> Model:
        """The model, which takes rows as `data` encodes them.

        Returns
        -------
        estimator, Ensemble or None
            A copy of the fitted model; None if the data set is a table of predictions.
        """
        return None if self._predictor.fitted is None else deepcopy(self._predictor.model)

    def predict(self, part: str) -> Array:
        """Give the model's prediction on a part, however it combines its members.

        Parameters
        ----------
        part : {"training", "validation", "test"}
            The part.

        Returns
        -------
        ndarray of shape (rows, classes), or (rows,) in regression
            The probabilities, or the values.
        """
        check_name("part", part, PARTS)
        return self._predictor.predict(part).copy()

    def rows(self, part: str) -> Array:
        """Say which rows of the data set are in a part of the split.

        Parameters
        ----------
        part : {"training", "validation", "test"}
            The part.

        Returns
        -------
        ndarray of int
            The row numbers, in ascending order.
        """
        check_name("part", part, PARTS)
        return self._source.rows[part].copy()

    def data(self, part: str) -> tuple[Array, Array]:
        """Give a part's rows, encoded as `model` expects them.

        Parameters
        ----------
        part : {"training", "validation", "test"}
            The part.

        Returns
        -------
        X : ndarray of shape (rows, encoded columns)
            The features.
        y : ndarray of shape (rows,)
            The targets. Classes are numbered from 0, and a positive class is 1.
        """
        rows, fitted = self.rows(part), self._predictor.fitted
        if fitted is None:
            raise ValueError("a data set of predictions has no features; use outcome.pool(part)")
        return take_rows(fitted.X, rows), self._source.y[rows]

    def pool(self, part: str) -> Pool:
        """Give the members' predictions on a part, dropped members included.

        Parameters
        ----------
        part : {"training", "validation", "test", "out_of_bag"}
            The part. Only the shared pool has out-of-bag rows.

        Returns
        -------
        Pool
            A read-only pool.
        """
        has_own_members = isinstance(self._predictor, OwnModel)
        check_name("part", part, PARTS if has_own_members else (*PARTS, "out_of_bag"))
        return self._predictor.pool(part).read_only()

    def rng(self) -> np.random.Generator:
        """Make a generator for a measure's own draws.

        Returns
        -------
        numpy.random.Generator
            A new one, in the same state for every method of a repeat.
        """
        return self._source.rng("measures")
