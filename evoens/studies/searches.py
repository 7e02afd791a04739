"""The method that runs any strategy on any problem."""

from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from evoens._checks import check_shares
from evoens._types import Array
from evoens.measures import Objective
from evoens.measures.objectives import check_objectives
from evoens.models import Ensemble
from evoens.pool import Pool
from evoens.problems import PatternSelection, Problem
from evoens.pruners import baseline_weights
from evoens.strategies import Result, search
from evoens.studies.description import plain
from evoens.studies.encoding import Encoder
from evoens.studies.genomes import is_computable, reads_weights, vouches_for_decode
from evoens.studies.methods import Job, Proposal, StudyMethod, score_points
from evoens.studies.outcomes import Answer
from evoens.studies.packing import Points
from evoens.studies.pools import Members
from evoens.studies.recipes import ROWS_WITHOUT_LABELS, Recipe
from evoens.studies.store import Json
from evoens.studies.trials import Trial

N_STAGES = 12  # earlier fronts that are kept of a search, at geometric steps
_FIRST_STAGE = 0.01  # of the budget
_PATTERN_SAMPLING_RATE = 0.1


@dataclass(frozen=True, kw_only=True)
class Search(StudyMethod):
    """`make` builds the problem from `options` and from what it `asks` the study for."""

    make: Any
    strategy: Any
    evaluations: int
    asks: frozenset[str]
    columns: dict[str, str] = field(default_factory=dict)  # the column that each parameter gets
    columns_digest: str | None = None
    recipe: Recipe = Recipe()  # noqa: RUF009
    runs_once: bool = False  # rather than once for each size, as its problem takes none
    is_built_in: bool = False  # so it can be trusted with the pool itself

    @property
    def resolved(self) -> Json:
        optional = {
            "recipe": any(self.recipe) and plain(self.recipe),
            "columns": self.columns_digest,
            "runs_once": self.runs_once,
        }
        found = {key: value for key, value in optional.items() if value}
        return super().resolved | {"evaluations": self.evaluations} | found

    @property
    def selects_members(self) -> bool:
        return self.uses_pool and "size" in self.asks

    @property
    def fitted_on(self) -> list[str]:
        return ["training"] if "X" in self.asks else []

    @property
    def selects(self) -> bool:
        return self.uses_pool or self.makes_front

    def propose(self, job: Job) -> Proposal:
        problem, rng = self.problem(job), job.rng()
        recorder = _StageRecorder(self.evaluations) if self.makes_front else None
        result = search(
            problem,
            deepcopy(self.strategy),
            self.evaluations,
            random_state=rng,
            initial=self._start(job, problem, rng),
            callback=recorder,
        )
        objectives = self.objectives_of_front(job)
        if recorder is None:
            is_scored_as_searched = not any(self.recipe[:3])
            values = result.values if is_scored_as_searched else None
            points = self._decode(job, result.genomes)
            return Proposal(points, objectives, values, None, result.evaluations, result)
        earlier = [stage for stage in recorder.stages if stage[0] < result.evaluations]
        stages = tuple((spent, self._decode(job, genomes)) for spent, genomes in earlier)
        points = self._decode(job, result.archive.genomes)
        return Proposal(points, objectives, None, None, result.evaluations, result, stages)

    def objectives_of_front(self, job: Job) -> tuple[Objective, ...]:
        return self.objectives or _own_objectives(job, self.problem(job))

    def _start(self, job: Job, problem: Problem, rng: np.random.Generator) -> Any:
        names = self.recipe.start_from
        if names is None or self.recipe.search_on != "synthetic":
            return names
        # The pruners need labels, so they answer on the selection rows.
        weights = baseline_weights(
            job.trial.pool(self.select_on),
            None if names == ("baselines",) else list(names),
            size=job.size,
            loss=self.search_loss,
            random_state=rng,
        )
        genomes = np.unique(problem.encode(weights), axis=0)
        return rng.permutation(genomes)[: max(1, self.evaluations // 2)]

    def problem(self, job: Job) -> Problem:
        if "problem" not in job.made:
            rows, objectives, loss, _ = self.recipe
            is_judged_later = rows in ROWS_WITHOUT_LABELS or not self.constraints
            job.made["problem"] = self._build(
                job,
                rows or self.select_on,
                objectives=objectives or self.objectives or None,
                loss="squared" if rows == "combined" else loss or self.search_loss,
                constraints=None if is_judged_later else self.constraints,
            )
        problem: Problem = job.made["problem"]
        return problem

    def _build(self, job: Job, part: str, **offered: Any) -> Problem:
        """The problem on one part of the rows."""
        trial, training = job.trial, job.trial.rows["training"]
        makers: dict[str, Callable[[], Any]] = {
            "pool": lambda: self._pool(trial, part),
            "rows": lambda: trial.rows_of(part).copy(),
            "features": lambda: trial.dataset.X.iloc[trial.rows_of(part)].reset_index(drop=True),
            "X": lambda: self._encoded(job).X[training],
            "y": lambda: trial.y[training],
            "task": lambda: trial.dataset.task,
            "size": lambda: job.size,
            "sampling_rate": lambda: self._sampling_rate(trial),
        }
        offered |= {key: makers[key]() for key in makers.keys() & self.asks - offered.keys()}
        arguments = {
            k: value for k, value in offered.items() if k in self.asks and value is not None
        }
        for parameter, column in self.columns.items():
            arguments[parameter] = trial.dataset.column(column)[trial.rows_of(part)]
        with job.global_generators("problem"):
            problem: Problem = self.make(**arguments | self.options)
        return problem

    def _pool(self, trial: Trial, part: str) -> Pool:
        pool = trial.combined_pool(self.select_on) if part == "combined" else trial.pool(part)
        return pool if self.is_built_in else pool.read_only()

    def _encoded(self, job: Job) -> Members:
        if "encoded" not in job.made:
            table, learner = job.trial.dataset.X, self.options.get("learner")
            encoder = Encoder(
                table, job.trial.rows["training"], learner if hasattr(learner, "fit") else None
            )
            job.made["encoded"] = Members(None, encoder, encoder(table))
        encoded: Members = job.made["encoded"]
        return encoded

    def _sampling_rate(self, trial: Trial) -> float | None:
        if self.make is not PatternSelection or trial.settings.sampling_rate is not None:
            return trial.settings.sampling_rate
        n_strata = 1 if trial.classes is None else len(trial.classes)  # a string needs every class
        return max(_PATTERN_SAMPLING_RATE, n_strata / len(trial.rows["training"]))

    def _decode(self, job: Job, genomes: Array) -> Points:
        """The points, with weights if the genomes stand for weights over the shared pool."""
        problem, points = self.problem(job), Points(genomes=genomes)
        if not len(genomes):
            return points
        first = problem.decode(genomes[0])
        has_threshold = isinstance(first, tuple) and isinstance(first[0], np.ndarray)
        if not has_threshold and not isinstance(first, np.ndarray):
            return points
        if not vouches_for_decode(problem) and not self._reads_weights(job):
            return points
        decoded: list[Any] = [problem.decode(genome) for genome in genomes]
        weights, thresholds = zip(*decoded, strict=True) if has_threshold else (decoded, None)
        n_members = len(job.trial.pool("test"))
        shares = np.array([check_shares("decode's weights", row, n_members) for row in weights])
        return Points(shares, genomes, None if thresholds is None else np.array(thresholds))

    def _reads_weights(self, job: Job) -> bool:
        def make(pool: Pool) -> Problem:
            objectives = self.objectives or None
            return self._build(
                job, self.select_on, pool=pool, objectives=objectives, loss=self.loss
            )

        if "reads weights" not in job.made:
            job.made["reads weights"] = False
            if self.uses_pool:
                pool, rng = job.trial.pool(self.select_on), job.trial.rng("genomes")
                with suppress(Exception):  # the problem may refuse another pool in any way
                    job.made["reads weights"] = reads_weights(make, pool, self.loss, rng)
        return bool(job.made["reads weights"])

    def answer(self, job: Job, points: Points, index: int) -> Answer | None:
        assert points.genomes is not None
        trial, genome = job.trial, points.genomes[index]
        if points.weights is not None:
            threshold = None if points.thresholds is None else float(points.thresholds[index])
            positive = 1 if threshold is None else self.options.get("positive", 1)
            weights = points.weights[index]
            return Answer(trial, weights, genome=genome, threshold=threshold, positive=positive)
        if "X" not in self.asks:
            return None
        with job.global_generators("decode"):
            model = self.problem(job).decode(genome)
        members = model if isinstance(model, list | tuple) else [model]
        if not (isinstance(model, Ensemble) or all(hasattr(each, "fit") for each in members)):
            return None
        answer = Answer.of_model(trial, self._encoded(job)._replace(model=model))
        answer.genome = genome
        return answer

    def values(
        self, job: Job, points: Points, part: str, objectives: tuple[Objective, ...]
    ) -> Array:
        values = np.full((points.n_points, len(objectives)), np.nan)
        if points.genomes is None or not points.n_points:
            return values
        if "X" not in self.asks:
            # Outside a study of fronts no test value is worth failing a cell for.
            excused = [Exception] if part == "test" and not self.makes_front else []
            with suppress(*excused):
                values[:] = self._evaluate(self._problem_on(job, part), points.genomes, objectives)
            return values
        # This problem fits models, so it must never be given test rows: its models are scored.
        known = np.array([is_computable(objective) for objective in objectives])
        computable = tuple(filter(is_computable, objectives))
        values[:, known] = score_points(job, points, part, computable, self.loss)
        if part != "test" and np.isnan(values).any():
            own = self._evaluate(self.problem(job), points.genomes, objectives)
            values = np.where(np.isnan(values), own, values)
        return values

    def _evaluate(
        self, problem: Problem, genomes: Array, objectives: tuple[Objective, ...]
    ) -> Array:
        values = np.asarray(problem.evaluate(genomes))
        if self.objectives:  # the problem was built with them
            return values[:, : len(objectives)]
        names = [objective.name for objective in check_objectives(problem.objectives)]
        return values[:, [names.index(objective.name) for objective in objectives]]

    def _problem_on(self, job: Job, part: str) -> Problem:
        """The problem that scores points, which a recipe does not alter."""
        is_searched = (part, self.loss) == (self.select_on, self.search_loss)
        if is_searched and not any(self.recipe[:3]):
            return self.problem(job)
        if part not in job.made:
            job.made[part] = self._build(
                job, part, objectives=self.objectives or None, loss=self.loss
            )
        problem: Problem = job.made[part]
        return problem

    def violations(self, job: Job, points: Points) -> Array:
        if "constraints" in self.asks and self.recipe.search_on is None:
            return np.zeros(points.n_points)  # the search has seen to them
        return super().violations(job, points)


def _own_objectives(job: Job, problem: Problem) -> tuple[Objective, ...]:
    """A problem's objectives; if it has all the study's, just those, so that the fronts compare."""
    own = check_objectives(problem.objectives)
    by_name = {objective.name: objective for objective in own}
    wanted = [objective.name for objective in job.trial.study.objectives or ()]
    return (
        tuple(map(by_name.__getitem__, wanted)) if wanted and by_name.keys() >= {*wanted} else own
    )


class _StageRecorder:
    """A search's callback, which keeps the archive's genomes as each stage is reached."""

    def __init__(self, evaluations: int) -> None:
        self._due = list(evaluations * np.geomspace(_FIRST_STAGE, 1, N_STAGES))
        self.stages: list[tuple[int, Array]] = []

    def __call__(self, result: Result) -> None:
        if self._due and result.evaluations >= self._due[0]:
            self.stages.append((result.evaluations, result.archive.genomes))
            self._due = [due for due in self._due if due > result.evaluations]
