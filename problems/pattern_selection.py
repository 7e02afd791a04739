"""Which training rows each member sees."""

import threading
import zlib
from collections import OrderedDict
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_regressor

from evoens._checks import check_count, check_memory
from evoens._indexes import check_same_index
from evoens._targets import check_several_classes
from evoens._types import Array, Model, Table, Task
from evoens.measures import LOSSES, MEASURES
from evoens.measures.constraints import Constraints
from evoens.measures.evaluator import ObjectiveEvaluator
from evoens.measures.losses import LossLike, check_loss
from evoens.measures.objectives import Objective, Objectives
from evoens.migrations.pickles_0_1 import pattern_selection_without_space
from evoens.migrations.versioned_state import State, VersionedState
from evoens.models import Ensemble
from evoens.operators import Strings
from evoens.pool import Pool
from evoens.problems.base import Crossover, Mutation
from evoens.problems.built_in import BuiltInProblem
from evoens.trees.learner import Grower, TreeLearner
from evoens.trees.sklearn_learner import ForeignGrower

_CACHE_BYTES = 2**27  # of members' predictions, so that only changed strings are refitted
_CACHE_LOCK = threading.Lock()  # held to look up and to store, never while fitting
_NO_TEACHER = "objective 'fidelity' needs teacher=, the fitted model to imitate"


class PatternSelection(BuiltInProblem, VersionedState):
    """Choose the training rows of each member of an ensemble.

    The space is `Strings`: a genome is (size, rows) booleans, and each string marks a stratified
    sample of the rows. The same string always gives the same member.

    Parameters
    ----------
    X : array-like of shape (rows, features)
        The training rows.
    y : array-like of shape (rows,)
        Their labels or values.
    size : int, default=5
        The number of members.
    sampling_rate : float, default=0.1
        The share of the rows that each member sees.
    objectives : sequence of str, Objective or Metric, default=("error", "ambiguity")
        What to optimise: names in `evoens.measures.OBJECTIVES`, metrics, or functions.
    loss : str or Metric, optional
        The loss behind "error" and "ambiguity": by default "cross_entropy", or "squared" for
        regression.
    learner : TreeLearner or scikit-learn estimator, optional
        By default the compiled learner's unpruned trees.
    task : {"classification", "regression"}, optional
        By default regression if the learner or the loss is for regression.
    sample_weight : array-like of shape (rows,), optional
        Weights the rows in fitting, and in scoring unless `scored_on` is given.
    scored_on : tuple of X and y, optional
        The rows that the objectives are measured on, by default all the training rows. This y may
        be None if the objectives need no labels.
    teacher : fitted model, optional
        The model whose output the "fidelity" objective measures the distance to.
    n_jobs : int, optional
        How many members are fitted at once. Results do not depend on it.
    constraints : sequence of Constraint, optional
        Limits on anything that could be an objective.
    mutation : callable, optional
        `mutation(genomes, rng)` replaces the space's own.
    crossover : callable, optional
        `crossover(a, b, rng)` replaces the space's own.

    Notes
    -----
    A string has `round(sampling_rate * rows)` ones, shared among the classes by largest remainder.
    A mutation draws a number from 1 to `size`, and picks that many strings. It redraws them all or,
    with probability 1/2, swaps ones with zeros inside each class. Crossover exchanges whole
    strings.

    Where the thesis is silent, we decided as follows. Halves round to even, a tied remainder goes
    to the larger class, each class keeps a row, and regression has one stratum. A string makes from
    1 to `min(ones, zeros, rows / 4)` swaps, each in a class drawn by size. Ties between splits are
    broken from a seed that the string determines.

    References
    ----------
    Ivascu (2023), section 4.4.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from evoens import search
    >>> from evoens.problems import PatternSelection
    >>> problem = PatternSelection(*load_wine(return_X_y=True), size=3)
    >>> forest = problem.decode(search(problem, "one_plus_one", 20, random_state=0).best())
    >>> len(forest.models)
    3
    """

    _upgrades = (partial(pattern_selection_without_space, make_strings=Strings),)

    def __init__(
        self,
        X: Table,
        y: ArrayLike,
        size: int = 5,
        sampling_rate: float = 0.1,
        objectives: Objectives = ("error", "ambiguity"),
        loss: LossLike = None,
        *,
        learner: TreeLearner | Model = None,
        task: Task | None = None,
        sample_weight: ArrayLike | None = None,
        scored_on: tuple[Table, ArrayLike | None] | None = None,
        teacher: Model = None,
        n_jobs: int | None = None,
        constraints: Constraints = (),
        mutation: Mutation | None = None,
        crossover: Crossover | None = None,
    ) -> None:
        super().__init__(objectives, constraints, mutation, crossover)
        self.size = check_count("size", size)
        task = task or _infer_task(learner, loss)
        self.loss = check_loss(loss, task)
        learner = TreeLearner() if learner is None else learner
        compiled = isinstance(learner, TreeLearner)
        grower = Grower if compiled else ForeignGrower
        self._grower = grower(learner, X, y, task, sample_weight, n_jobs)
        if sample_weight is not None and not np.all(sample_weight):
            raise ValueError(
                "sample_weight has zeros, so a member could see no row; drop those rows"
            )
        y = np.ravel(y)
        self.space = Strings(_strata(y, task), size, sampling_rate)

        classes = None if task == "regression" else np.unique(y)
        rows, targets = (X, y) if scored_on is None else scored_on
        if scored_on is not None:
            check_same_index(X=rows, y=targets)
        self._rows = self._grower.prepare(rows)
        n_rows = self._rows.shape[compiled]
        blank = (
            np.zeros(n_rows)
            if classes is None
            else np.full((n_rows, len(classes)), 1 / len(classes))
        )
        weight = sample_weight if scored_on is None else None
        self._pool = Pool([blank], targets, task=task, classes=classes, sample_weight=weight)
        check_memory(f"a pool of shape {(size, *blank.shape)}", 4 * size * blank.nbytes)
        needs_teacher = "fidelity" in _built_in_names(self._columns)
        self._reference = _teach(teacher, rows, classes) if needs_teacher else None

        self._cache: OrderedDict[bytes, tuple[Array, float]] = OrderedDict()
        self._most_cached = max(3 * size, _CACHE_BYTES // blank.nbytes)
        # Compiled trees are so cheap that touching fresh memory rivals refitting them.
        self._capacity = size * (16 if compiled else 400)
        self._at_once = int(np.clip(2**16 // (size * blank.size), 1, 32))
        if compiled:
            steps = size * (self._grower.data.columns.size + 4 * blank.size)  # type: ignore[union-attr]
            self._choose_lookahead(steps, most=32)

    def _to_state(self) -> State:
        return vars(self) | {"_cache": OrderedDict()}

    def evaluate(self, genomes: Array) -> Array:
        return self._measure(genomes, self._columns)

    def decode(self, genome: Array) -> Ensemble:
        """Fit the ensemble that a genome stands for.

        Parameters
        ----------
        genome : ndarray
            One genome.

        Returns
        -------
        Ensemble
            The members that were scored.
        """
        rows = self.space._check([genome])[0]
        return self._grower.ensemble(rows, _seeds(_keys(rows)))

    def _data(self) -> list[object]:
        return [*super()._data(), self._rows]

    def _measure(self, genomes: Array, objectives: tuple[Objective, ...]) -> Array:
        genomes, names = self.space._check(genomes), _built_in_names(objectives)
        if "fidelity" in names and self._reference is None:
            raise ValueError(_NO_TEACHER)
        self._capacity = min(max(self._capacity, 4 * self.size * len(genomes)), self._most_cached)
        # A user's function gets a pool of one genome's members, and pairs across genomes are waste.
        alone = len(names) < len(objectives) or not MEASURES.keys().isdisjoint(names)
        at_once = 1 if alone else self._at_once
        values = np.empty((len(genomes), len(objectives)))
        for start in range(0, len(genomes), at_once):
            batch = genomes[start : start + at_once]
            pool = self._members(batch.reshape(-1, genomes.shape[2]))
            evaluator = ObjectiveEvaluator(
                pool, objectives, self.loss, self._reference, reused=False
            )
            weights = np.eye(len(batch)).repeat(self.size, axis=1) / self.size
            values[start : start + len(batch)] = evaluator.values(weights, batch)
        return values

    def _members(self, rows: Array) -> Pool:
        """The pool of one member per string, fitting only those that are not remembered."""
        keys, cache = _keys(rows), self._cache
        with _CACHE_LOCK:
            members = {key: cache[key] for key in keys if key in cache}
        new = {key: i for i, key in enumerate(keys) if key not in members}
        if new:
            fitted = self._grower.predict(rows[list(new.values())], _seeds(list(new)), self._rows)
            for key, prediction, n_nodes in zip(new, *fitted, strict=True):
                members[key] = prediction.copy(), n_nodes  # a view would keep its whole batch alive
        with _CACHE_LOCK:
            for key in keys:
                cache[key] = members[key]
                cache.move_to_end(key)
            while len(cache) > self._capacity:
                cache.popitem(last=False)
        predictions, nodes = zip(*map(members.__getitem__, keys), strict=True)
        pool = self._pool._with_predictions(np.array(predictions))
        pool.costs = None if np.isnan(nodes[0]) else np.array(nodes)
        return pool


def _built_in_names(objectives: tuple[Objective, ...]) -> list[str]:
    return [objective.name for objective in objectives if objective.function is None]


def _keys(rows: Array) -> list[bytes]:
    return [packed.tobytes() for packed in np.packbits(rows, axis=1)]


def _seeds(keys: list[bytes]) -> Array:
    return np.array([zlib.crc32(key) for key in keys], dtype=np.int64)


def _infer_task(learner: Model, loss: LossLike) -> Task:
    entry = LOSSES.get(getattr(loss, "name", str(loss)))
    if hasattr(learner, "__sklearn_tags__") and not isinstance(learner, type):
        return "regression" if is_regressor(learner) else "classification"
    return (entry and entry.task) or "classification"


def _strata(y: Array, task: Task) -> Array:
    if task == "regression":
        return np.zeros(len(y))
    if y.dtype.kind == "f" and (y % 1).any():
        raise ValueError("y is continuous, which is no set of classes; pass task='regression'")
    check_several_classes(np.unique(y))
    return y


def _teach(teacher: Model, rows: Table, classes: Array | None) -> Array:
    if teacher is None:
        raise ValueError(_NO_TEACHER)
    pool = Pool.from_estimator([teacher], rows, classes=classes)
    if (pool.classes is None) != (classes is None):
        raise ValueError(f"teacher is a model for {pool.task}, which is not this problem's task")
    return pool.predict()
