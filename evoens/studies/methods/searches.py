"""The method that runs any strategy on any problem."""

from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from evoens._checks import check_shares
from evoens._types import Array
from evoens.measures import Objective
from evoens.measures.constraints import check_constraints
from evoens.measures.losses import pinball_level
from evoens.measures.objectives import check_objectives, is_computable
from evoens.models import Ensemble
from evoens.pool import Pool
from evoens.problems import PatternSelection, Problem
from evoens.problems.base import combines
from evoens.problems.combining import check_combine
from evoens.pruners import baseline_weights
from evoens.searching import search
from evoens.store.database import Json
from evoens.store.fronts import Points
from evoens.strategies import Result
from evoens.studies.methods.base import Job, Method, Proposal
from evoens.studies.methods.own_objectives import OwnObjectives, Sample
from evoens.studies.methods.predictors import Combination, OwnModel, Predictor
from evoens.studies.methods.recipes import ROWS_WITHOUT_LABELS, Recipe
from evoens.studies.methods.weight_genomes import COUNTS, reads_weights, vouches_for_decode
from evoens.studies.sources.encoding import Encoder
from evoens.studies.sources.pools import Fitted
from evoens.studies.sources.source import FittedSource, Source
from evoens.studies.spec.description import plain

N_STAGES = 12  # earlier fronts that are kept of a search, at geometric steps
_FIRST_STAGE = 0.01  # of the budget
_PATTERN_SAMPLING_RATE = 0.1


@dataclass(frozen=True, kw_only=True)
class Search(Method):
    """`make` builds the problem from `options` and from what it `asks` the study for."""

    make: Any
    strategy: Any
    evaluations: int
    max_time: float | None
    asks: frozenset[str]
    assigned: frozenset[str]  # of `asks`, what is set on the problem once it is built
    columns: dict[str, str]  # the column that each parameter gets
    columns_digest: str | None
    recipe: Recipe
    is_built_in: bool  # so it can be trusted with the pool itself
    start: Callable[[Any, int], Array | None] | None = None  # at most so many genomes of a problem

    @property
    def has_cell_per_size(self) -> bool:
        return self.takes_size

    @property
    def runs_once(self) -> bool:
        """Rather than once for each size, as its problem takes none."""
        return super().has_cell_per_size and not self.takes_size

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
    def code(self) -> list[Any]:
        return [self.make, self.strategy]

    @property
    def built_in_settings(self) -> dict[str, Any] | None:
        if not self.is_built_in:
            return None
        settings = {"name": "search", "problem": self.make.__name__, **self.options}
        if self.make._learns_from_labels:  # so that a genome is fitted again as it was
            settings["select_on"] = self.goal.select_on
            if self.recipe.search_on:
                settings["search_on"] = self.recipe.search_on
            if level := pinball_level(self.recipe.search_loss or self.goal.search_loss):
                settings["loss"] = f"quantile@{level}"
        return settings

    @property
    def selects_members(self) -> bool:
        return "pool" in self.needs and "size" in self.asks

    @property
    def fitted_on(self) -> list[str]:
        return ["training"] if "X" in self.asks else []

    @property
    def selects(self) -> bool:
        return "pool" in self.needs or self.goal.wants_front

    def propose(self, job: Job) -> Proposal:
        problem, rng = self.problem(job), job.rng()
        recorder = _StageRecorder(self.evaluations) if self.goal.wants_front else None
        result = search(
            problem,
            deepcopy(self.strategy),
            self.evaluations,
            random_state=rng,
            initial=self._start(job, problem, rng),
            max_time=self.max_time,
            callback=recorder,
        )
        found = result if recorder is None else result.archive
        if combines(problem):
            check_combine(problem.combine, found.genomes, job.source.pool(self.goal.select_on))
        points, objectives = self._decode(job, found.genomes), self.objectives_of_front(job)
        proposal = Proposal(points, objectives, result.evaluations, result)
        if recorder is None:
            is_scored_as_searched = not (self.recipe.steers or combines(problem))
            return proposal._replace(values=result.values if is_scored_as_searched else None)
        earlier = [stage for stage in recorder.stages if stage[0] < result.evaluations]
        stages = tuple((spent, self._decode(job, genomes)) for spent, genomes in earlier)
        return proposal._replace(stages=stages)

    def objectives_of_front(self, job: Job) -> tuple[Objective, ...]:
        """The goal's, else the problem's; of those just the study's, if it has them all."""
        if self.goal.objectives:
            return self.goal.objectives
        own = check_objectives(self.problem(job).objectives)
        by_name = {objective.name: objective for objective in own}
        wanted = [objective.name for objective in job.source.study.objectives or ()]
        has_them = wanted and by_name.keys() >= {*wanted}
        return tuple(by_name[name] for name in wanted) if has_them else own

    def _start(self, job: Job, problem: Problem, rng: np.random.Generator) -> Any:
        names = self.recipe.start_from
        if names is None and self.start is not None:
            return self.start(problem, max(1, self.evaluations // 2))
        if names is None or self.recipe.search_on != "synthetic":
            return names
        # The pruners need labels, so they answer on the selection rows.
        weights = baseline_weights(
            job.source.pool(self.goal.select_on),
            None if names == ("baselines",) else list(names),
            size=job.size,
            loss=self.goal.search_loss,
            random_state=rng,
        )
        genomes = np.unique(problem.encode(weights), axis=0)
        return rng.permutation(genomes)[: max(1, self.evaluations // 2)]

    def problem(self, job: Job) -> Problem:
        if "problem" not in job.made:
            goal, (rows, objectives, loss, _) = self.goal, self.recipe
            is_judged_later = rows in ROWS_WITHOUT_LABELS or not goal.constraints
            job.made["problem"] = self._build(
                job,
                rows or goal.select_on,
                objectives=objectives or goal.objectives or None,
                loss="squared" if rows == "combined" else loss or goal.search_loss,
                constraints=None if is_judged_later else goal.constraints,
            )
        problem: Problem = job.made["problem"]
        return problem

    def _build(self, job: Job, part: str, sample: Sample | None = None, **offered: Any) -> Problem:
        """The problem on a part of the rows, or a sample of it. By default as it is scored."""
        source = job.source
        rows = source.rows_of(part) if part not in ROWS_WITHOUT_LABELS else np.arange(0)
        of_X = of_y = source.rows["training"]
        if sample is not None:
            rows, of_X, of_y = rows[sample.inputs], rows[sample.inputs], rows[sample.targets]
        makers: dict[str, Callable[[], Any]] = {
            "pool": lambda: self._pool(source, part, sample),
            "rows": rows.copy,
            "features": lambda: source.dataset.X.iloc[rows].reset_index(drop=True),
            "X": lambda: self._encoded(job).X[of_X],
            "y": lambda: source.y[of_y],
            "task": lambda: source.dataset.task,
            "size": lambda: job.size,
            "sampling_rate": lambda: self._sampling_rate(source),
            "objectives": lambda: self.goal.objectives or None,
            "loss": lambda: self.goal.loss,
        }
        offered |= {key: makers[key]() for key in makers.keys() & self.asks - offered.keys()}
        arguments = {k: v for k, v in offered.items() if k in self.asks and v is not None}
        attributes = {key: arguments.pop(key) for key in self.assigned & arguments.keys()}
        for parameter, column in self.columns.items():
            arguments[parameter] = source.dataset.column(column)[rows]
        with job.global_generators("problem"):
            problem: Problem = self.make(**arguments | self.options)
        if "constraints" in attributes:
            attributes["constraints"] += check_constraints(problem.constraints)
        vars(problem).update(attributes)
        return problem

    def _pool(self, source: Source, part: str, sample: Sample | None) -> Pool:
        if sample is not None:
            pool = source.sample_of(part, *sample)
        elif part == "combined" and isinstance(source, FittedSource):
            pool = source.combined_pool(self.goal.select_on)
        else:
            pool = source.pool(part)
        return pool if self.is_built_in else pool.read_only()

    def _encoded(self, job: Job) -> Fitted:
        if "encoded" not in job.made:
            table, learner = job.source.dataset.X, self.options.get("learner")
            encoder = Encoder(
                table, job.source.rows["training"], learner if hasattr(learner, "fit") else None
            )
            job.made["encoded"] = Fitted(None, encoder, encoder(table))
        encoded: Fitted = job.made["encoded"]
        return encoded

    def _sampling_rate(self, source: Source) -> float | None:
        if self.make is not PatternSelection or source.settings.sampling_rate is not None:
            return source.settings.sampling_rate
        n_strata = 1 if source.classes is None else len(source.classes)  # each string has them all
        return max(_PATTERN_SAMPLING_RATE, n_strata / len(source.rows["training"]))

    def _decode(self, job: Job, genomes: Array) -> Points:
        """The points, with weights if the genomes stand for weights over the shared pool."""
        problem, points = self.problem(job), Points(genomes=genomes)
        if not len(genomes) or combines(problem):
            return points
        first = problem.decode(genomes[0])
        has_threshold = isinstance(first, tuple) and isinstance(first[0], np.ndarray)
        if not has_threshold and not isinstance(first, np.ndarray):
            return points
        if not vouches_for_decode(problem) and not self._reads_weights(job):
            return points
        decoded: list[Any] = [problem.decode(genome) for genome in genomes]
        weights, thresholds = zip(*decoded, strict=True) if has_threshold else (decoded, None)
        n_members = len(job.source.pool("test"))
        shares = np.array([check_shares("decode's weights", row, n_members) for row in weights])
        return Points(shares, genomes, None if thresholds is None else np.array(thresholds))

    def _reads_weights(self, job: Job) -> bool:
        def make(pool: Pool) -> Problem:
            return self._build(job, self.goal.select_on, pool=pool)

        if "reads weights" not in job.made:
            job.made["reads weights"] = False
            if "pool" in self.needs:
                pool, rng = job.source.pool(self.goal.select_on), job.source.rng("genomes")
                with suppress(Exception):  # the problem may refuse another pool in any way
                    job.made["reads weights"] = reads_weights(make, pool, self.goal.loss, rng)
        return bool(job.made["reads weights"])

    def predictor(self, job: Job, points: Points, index: int) -> Predictor | None:
        if points.weights is not None:
            return super().predictor(job, points, index)
        assert points.genomes is not None
        source, problem, genome = job.source, self.problem(job), points.genomes[index]
        if combines(problem):
            rows = self.goal.select_on
            return Combination(source=source, problem=problem, genome=genome, selected_on=rows)
        if "X" not in self.asks:
            return None
        with job.global_generators("decode"):
            model = problem.decode(genome)
        members = model if isinstance(model, list | tuple) else [model]
        if not (isinstance(model, Ensemble) or all(hasattr(each, "fit") for each in members)):
            return None
        return OwnModel(source=source, own=self._encoded(job)._replace(model=model), genome=genome)

    def front_values(
        self, job: Job, points: Points, part: str, objectives: tuple[Objective, ...]
    ) -> Array:
        values = np.full((points.n_points, len(objectives)), np.nan)
        if points.genomes is None or not points.n_points:
            return values
        is_own = np.array([self._only_problem_scores(job, o) for o in objectives])
        shared = tuple(o for o, own in zip(objectives, is_own, strict=True) if not own)
        values[:, ~is_own] = self.score(job, points, part, shared)
        is_own |= np.isnan(values).any(axis=0)  # there is no predictor
        if not is_own.any():
            return values
        problem = self._scoring_problem(job, self.goal.select_on if part == "test" else part)
        columns = np.flatnonzero(is_own)
        if not (self.goal.objectives and "objectives" in self.asks):
            names = [objective.name for objective in check_objectives(problem.objectives)]
            columns = np.array([names.index(objectives[i].name) for i in columns])
        if part == "test":
            values[:, is_own] = self._own_objectives(job, problem).test_values(
                points.genomes, columns
            )
        else:
            values[:, is_own] = np.asarray(problem.evaluate(points.genomes))[:, columns]
        return values

    def _only_problem_scores(self, job: Job, objective: Objective) -> bool:
        """A user's problem that states a size or a cost may count it in its own way."""
        is_ours = self.is_built_in or combines(self.problem(job)) or "objectives" in self.asks
        return not is_computable(objective) or (objective.name in COUNTS and not is_ours)

    def _scoring_problem(self, job: Job, part: str) -> Problem:
        """The problem as no recipe alters it. One that fits models keeps to its training rows."""
        goal = self.goal
        part = goal.select_on if "X" in self.asks else part
        if not self.recipe.steers and (part, goal.loss) == (goal.select_on, goal.search_loss):
            return self.problem(job)
        if part not in job.made:
            job.made[part] = self._build(job, part)
        problem: Problem = job.made[part]
        return problem

    def _own_objectives(self, job: Job, problem: Problem) -> OwnObjectives:
        if "own objectives" not in job.made:
            fits_members = "X" in self.asks
            part = "training" if fits_members else self.goal.select_on
            build = partial(self._build, job)
            job.made["own objectives"] = OwnObjectives(
                problem, build, job.source, part, fits_members
            )
        found: OwnObjectives = job.made["own objectives"]
        return found

    def violations(self, job: Job, points: Points) -> Array:
        if "constraints" in self.asks and self.recipe.search_on is None:
            return np.zeros(points.n_points)  # the search has seen to them
        return super().violations(job, points)


class _StageRecorder:
    """A search's callback, which keeps the archive's genomes as each stage is reached."""

    def __init__(self, evaluations: int) -> None:
        self._due = list(evaluations * np.geomspace(_FIRST_STAGE, 1, N_STAGES))
        self.stages: list[tuple[int, Array]] = []

    def __call__(self, result: Result) -> None:
        if self._due and result.evaluations >= self._due[0]:
            self.stages.append((result.evaluations, result.archive.genomes))
            self._due = [due for due in self._due if due > result.evaluations]
