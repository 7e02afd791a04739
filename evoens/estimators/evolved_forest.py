"""Pattern selection as an estimator."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags, get_tags

from evoens._checks import check_count, check_positive, draw_seed, make_rng
from evoens._types import Model, Seed, Table
from evoens.estimators.ensembles import EnsembleClassifier
from evoens.estimators.impurity_forest import ImpurityForestClassifier
from evoens.measures import score
from evoens.measures.losses import LossLike
from evoens.measures.objectives import Objectives, check_objectives
from evoens.models import Ensemble
from evoens.pool import Pool
from evoens.problems import PatternSelection
from evoens.rows import Rows
from evoens.strategies import OnePlusOne, Result, search
from evoens.trees import TreeLearner, synthetic

_TAUGHT_ROWS = 2000
_LEARNER = TreeLearner(min_samples_leaf=3, max_features=0.5)  # a few trees need graded leaves


class EvolvedForestClassifier(EnsembleClassifier):
    """A small forest whose members' training rows are chosen by (1+1) evolution.

    By default it is evolved to imitate a large random forest on synthetic rows. For Ivascu's (2023)
    Algorithm 2, pass `objectives=("ambiguity", "error"), loss="cross_entropy",
    learner=TreeLearner(), sampling_rate=(0.05, 0.1, 0.2, 0.3, 0.5), evaluations=25_000`.

    Parameters
    ----------
    size : int, default=5
        The number of members.
    sampling_rate : float or sequence of floats, default=(0.3, 0.6)
        Each member's share of the rows. Of several, the one whose forest has the best `loss` on a
        held-out quarter of the rows is evolved again on all of them.
    objectives : str, Objective or sequence of them, default="fidelity"
        What the search improves, the first before the others. "fidelity" is the distance to the
        large forest's output, and predicts better than aiming at the labels. "ambiguity" alone can
        ruin accuracy.
    loss : str, Loss or Metric, default="brier"
        The loss behind the objectives "error" and "ambiguity", and the choice of sampling rate.
    learner : TreeLearner or scikit-learn classifier, optional
        What grows each member; by default ``TreeLearner(min_samples_leaf=3, max_features=0.5)``.
    evaluations : int, default=300
        The budget of the final search. The trials of the sampling rates share as many again.
    n_jobs : int, optional
        How many members to grow at once. It does not change the result.
    random_state : int, RandomState or Generator, optional
        The seed of all draws.

    Attributes
    ----------
    ensemble_ : Ensemble
        The members.
    sampling_rate_ : float
        The rate that was chosen.
    result_ : Result
        The final search.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from evoens import EvolvedForestClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> forest = EvolvedForestClassifier(size=3, evaluations=50, random_state=0).fit(X, y)
    >>> forest.ensemble_
    Ensemble(3 members, classification)
    """

    def __init__(
        self,
        size: int = 5,
        *,
        sampling_rate: float | Sequence[float] = (0.3, 0.6),
        objectives: Objectives = "fidelity",
        loss: LossLike = "brier",
        learner: TreeLearner | Model = None,
        evaluations: int = 300,
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.size = size
        self.sampling_rate = sampling_rate
        self.objectives = objectives
        self.loss = loss
        self.learner = learner
        self.evaluations = evaluations
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: Table,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Choose the sampling rate, and evolve the members' training rows.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (rows, features)
            The training rows, as numbers. They may have missing values.
        y : array-like of shape (rows,)
            Their labels.
        sample_weight : array-like of shape (rows,), optional
            The weight of each row.
        groups : array-like of shape (rows,), optional
            The source of each row, such as a customer. A group is held out whole or not at all.
            Without it, related rows are looked for, with a warning.

        Returns
        -------
        self
            The fitted estimator.
        """
        rows = self._training_rows(X, y, sample_weight, groups)
        classes, rows = np.unique(rows.targets), rows.take(rows.weights > 0)
        rng, rates = make_rng(self.random_state), np.ravel(self.sampling_rate).tolist()
        check_count("the number of sampling rates", len(rates))
        rates = [check_positive("sampling_rate", rate, most=1) for rate in rates]
        self.sampling_rate_ = self._best_rate(rows, rates, rng) if len(rates) > 1 else rates[0]
        ((forest, self.result_),) = self._evolve(rows, [self.sampling_rate_], rng)
        present = np.searchsorted(classes, np.unique(rows.targets))  # a class may have no weight
        members = [replace(member, columns=present[member.columns]) for member in forest.members]
        names = getattr(self, "feature_names_in_", None)
        self.ensemble_ = replace(
            forest, members=members, classes=classes, feature_names=names, takes_arrays=True
        )
        return self

    def _best_rate(self, rows: Rows, rates: list[float], rng: np.random.Generator) -> float:
        """The rate whose forest, evolved without some rows, scores best on them."""
        held = rows.split("classification", rng)[1]
        if not held.any():
            return rates[-1]
        X, y, weight, _ = rows.take(held)
        errors = []
        for forest, _result in self._evolve(rows.take(~held), rates, rng):
            pool = Pool.from_estimator(forest, X, y, sample_weight=weight)
            errors.append(score(pool, "error", loss=self.loss).item())
        return rates[np.argmin(errors)]

    def _evolve(
        self, rows: Rows, rates: list[float], rng: np.random.Generator
    ) -> list[tuple[Ensemble, Result]]:
        X, y, weight = rows.X, rows.targets, rows.sample_weight
        teacher = scored_on = None
        names = {objective.name for objective in check_objectives(self.objectives)}
        if "fidelity" in names:
            forest = ImpurityForestClassifier(n_jobs=self.n_jobs, random_state=draw_seed(rng))
            teacher = forest.fit(X, y, weight).ensemble_
        if teacher is not None and names <= {"fidelity", "cost"}:  # the others need labels
            scored_on = synthetic.near(teacher, teacher.prepare(X), _TAUGHT_ROWS, rng)[0], None
        evolved, budget = [], -(-check_count("evaluations", self.evaluations) // len(rates))
        for rate in rates:
            problem = PatternSelection(
                X,
                y,
                self.size,
                max(rate, len(np.unique(y)) / len(y)),  # at least a row of each class
                self.objectives,
                self.loss,
                learner=_LEARNER if self.learner is None else self.learner,
                task="classification",
                sample_weight=weight,
                scored_on=scored_on,
                teacher=teacher,
                n_jobs=self.n_jobs,
            )
            result = search(problem, OnePlusOne(), budget, random_state=rng)
            evolved.append((problem.decode(result.best()), result))
        return evolved

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.learner, "__sklearn_tags__"):
            inner = get_tags(self.learner).input_tags
            tags.input_tags.allow_nan, tags.input_tags.sparse = inner.allow_nan, inner.sparse
        return tags
