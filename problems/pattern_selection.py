"""Which training rows each member sees."""

import zlib
from collections import OrderedDict

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_regressor

from evoens._checks import check_count, check_memory
from evoens._types import Array, Model, Table, Task
from evoens.measures import LOSSES, MEASURES
from evoens.measures.losses import LossLike, check_loss
from evoens.measures.objectives import Judge, Objective, Objectives, check_objectives
from evoens.models import Ensemble
from evoens.operators import strings
from evoens.pool import Pool, check_several_classes
from evoens.problems.base import Crossover, Mutation, Problem, cheap, check_genomes
from evoens.trees.foreign import ForeignGrower
from evoens.trees.learner import Grower, TreeLearner

_CACHE_BYTES = 2**27  # of members' predictions, so that only changed strings are refitted


class PatternSelection(Problem):
    """Choose the training rows of each of `size` members (Ivascu 2023, section 4.4).

    A genome is (size, rows) booleans; each string marks `sampling_rate` of the rows, stratified.
    The same string always gives the same member.

    Parameters
    ----------
    learner : TreeLearner or scikit-learn estimator, optional
        By default the compiled learner's unpruned trees.
    task : "classification" or "regression", optional
        By default regression if the learner or the loss is for regression.
    sample_weight : array of shape (rows,), optional
        Weights the rows in fitting, and in scoring unless `scored_on` is given.
    scored_on : (X, y), optional
        The rows that the objectives are measured on, by default all the training rows. This y may
        be None if the objectives need no labels.
    teacher : fitted model, optional
        The model whose output the "fidelity" objective measures the distance to.
    n_jobs : int, optional
        How many members are fitted at once. Results do not depend on it.
    mutation, crossover : functions, optional
        Replace the operators of `evoens.operators.strings`.
    """

    objectives: tuple[Objective, ...]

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
        mutation: Mutation | None = None,
        crossover: Crossover | None = None,
    ) -> None:
        self.size, self.objectives = check_count("size", size), check_objectives(objectives)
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
        self._strata = strings.Strata(_strata(y, task), sampling_rate)
        self._shape = (self.size, len(y))
        self._mutation = mutation or self._strata.mutate
        self._crossover = crossover or strings.crossover

        classes = None if task == "regression" else np.unique(y)
        rows, targets = (X, y) if scored_on is None else scored_on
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
        names = [objective.name for objective in self.objectives if objective.function is None]
        self._reference = _teach(teacher, rows, classes) if "fidelity" in names else None

        self._cache: OrderedDict[bytes, tuple[Array, float]] = OrderedDict()
        self._most_cached = max(3 * size, _CACHE_BYTES // blank.nbytes)
        # Compiled trees are so cheap that touching fresh memory rivals refitting them.
        self._capacity = size * (16 if compiled else 400)
        # A user's function gets a pool of one genome's members, and pairs across genomes are waste.
        alone = len(names) < len(self.objectives) or not MEASURES.keys().isdisjoint(names)
        self._at_once = 1 if alone else int(np.clip(2**16 // (size * blank.size), 1, 32))
        if compiled:
            steps = size * (self._grower.data.columns.size + 4 * blank.size)  # type: ignore[union-attr]
            self.lookahead = cheap(self.objectives, steps, most=32)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_cache": OrderedDict()}

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        return self._strata.sample(n, self.size, rng)

    def mutate(self, genomes: Array, rng: np.random.Generator) -> Array:
        return self._mutation(genomes, rng)

    def crossover(
        self, a: Array, b: Array, rng: np.random.Generator
    ) -> tuple[Array, Array] | Array:
        return self._crossover(a, b, rng)

    def violation(self, genomes: Array) -> Array:
        """1 for a genome with a string that does not have the class counts."""
        return 1.0 - self._strata.holds(check_genomes(genomes, self._shape, bool))

    def evaluate(self, genomes: Array) -> Array:
        genomes = check_genomes(genomes, self._shape, bool)
        self._capacity = min(max(self._capacity, 4 * self.size * len(genomes)), self._most_cached)
        values = np.empty((len(genomes), len(self.objectives)))
        for start in range(0, len(genomes), self._at_once):
            batch = genomes[start : start + self._at_once]
            pool = self._members(batch.reshape(-1, self._shape[1]))
            judge = Judge(pool, self.objectives, self.loss, self._reference, reused=False)
            weights = np.eye(len(batch)).repeat(self.size, axis=1) / self.size
            values[start : start + len(batch)] = judge.values(weights, batch)
        return values

    def decode(self, genome: Array) -> Ensemble:
        """The fitted ensemble that was scored."""
        rows = check_genomes([genome], self._shape, bool)[0]
        return self._grower.ensemble(rows, _seeds(_keys(rows)))

    def _members(self, rows: Array) -> Pool:
        """The pool of one member per string, fitting only those that are not remembered."""
        keys, cache = _keys(rows), self._cache
        new = {key: i for i, key in enumerate(keys) if key not in cache}
        if new:
            fitted = self._grower.predict(rows[list(new.values())], _seeds(list(new)), self._rows)
            # Copies, since a view would keep its whole batch alive.
            cache.update(
                zip(new, zip(map(np.copy, fitted[0]), fitted[1], strict=True), strict=True)
            )
        predictions, nodes = zip(*map(cache.__getitem__, keys), strict=True)
        for key in keys:
            cache.move_to_end(key)
        while len(cache) > self._capacity:
            cache.popitem(last=False)
        pool = self._pool._with_predictions(np.array(predictions))
        pool.costs = None if np.isnan(nodes[0]) else np.array(nodes)
        return pool


def _keys(rows: Array) -> list[bytes]:
    return [packed.tobytes() for packed in np.packbits(rows, axis=1)]


def _seeds(keys: list[bytes]) -> Array:
    return np.array([zlib.crc32(key) for key in keys], dtype=np.int64)


def _infer_task(learner: Model, loss: LossLike) -> Task:
    entry = LOSSES.get(getattr(loss, "name", str(loss)))
    if hasattr(learner, "__sklearn_tags__") and not isinstance(learner, type):
        return "regression" if is_regressor(learner) else "classification"
    return "classification" if entry is None else entry.task


def _strata(y: Array, task: Task) -> Array:
    if task == "regression":
        return np.zeros(len(y))
    if y.dtype.kind == "f" and (y % 1).any():
        raise ValueError("y is continuous, which is no set of classes; pass task='regression'")
    check_several_classes(np.unique(y))
    return y


def _teach(teacher: Model, rows: Table, classes: Array | None) -> Array:
    if teacher is None:
        raise ValueError("objective 'fidelity' needs teacher=, the fitted model to imitate")
    pool = Pool.from_estimator([teacher], rows, classes=classes)
    if (pool.classes is None) != (classes is None):
        raise ValueError(f"teacher is a model for {pool.task}, which is not this problem's task")
    return pool.predict()
