"""Checking a search or a named strategy, and working out what its problem asks for."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import joblib

from evoens import problems
from evoens._checks import check_count, check_positive
from evoens._spacing import evenly_spaced
from evoens._types import Array
from evoens.measures import Metric, Objective
from evoens.measures.losses import check_loss
from evoens.measures.objectives import check_objectives, is_computable
from evoens.pool import Pool
from evoens.problems.base import combines
from evoens.strategies import NSGA2, STRATEGIES, OnePlusOne, as_strategy, search
from evoens.strategies.catalogue import NamedStrategy
from evoens.studies.methods.base import ERROR, Goal
from evoens.studies.methods.pruners import SUBSET_BUDGET
from evoens.studies.methods.recipes import ROWS_WITHOUT_LABELS, Recipe, bind_recipe, default_recipe
from evoens.studies.methods.searches import Search
from evoens.studies.sources.pools import make_estimator
from evoens.studies.sources.scope import Scope
from evoens.studies.spec.description import KeyedError, MethodSettings, check_keys, located, name_of
from evoens.studies.spec.imports import Signature, resolve

PATTERN_BUDGET = 1_000
STACK_BUDGET = 300  # each is a convex fit
PROBLEMS = {
    name: getattr(problems, name)
    for name in (
        "TreeSelection",
        "WeightOptimisation",
        "ROCOptimisation",
        "PatternSelection",
        "StackSelection",
        "CascadeSelection",
    )
}
_STRATEGY_CLASSES = {"OnePlusOne": OnePlusOne, "NSGA2": NSGA2}
_OUR_STRATEGIES = [entry.make for entry in STRATEGIES.values()]
_NEEDS_REALS = STRATEGIES["cma_es"].needs  # such strategies search weights, not subsets
_CONTROLS = ("random_search",)  # they show what the others' searching adds, so get no recipe

# Parameters that the study fills whenever a problem has them, and those that it fills only if
# they have no default: a problem may well have a `features` or `rows` of another meaning.
_OFFERED = {"pool", "X", "y", "task", "size", "loss", "sampling_rate", "objectives", "constraints"}
_OFFERED_IF_REQUIRED = {"features", "rows"}
_NOT_OPTIONS = {"pool", "X", "y", "task", "loss", "callback", "random_state"}
_SEARCH_KEYS = ("problem", "strategy", "evaluations", "max_time", *Recipe._fields)
_SET_FOR_COMBINE = {"objectives", "loss", "constraints"}  # which evoens scores for the problem


def bind_strategy(given: MethodSettings, goal: Goal, scope: Scope) -> Search:
    """A strategy's name, class or instance. Options that are not its own are those of a search."""
    source, options = given.name, given.options
    if "strategy" in options:
        raise KeyedError(f"strategy: {name_of(source)} is the strategy; use name = 'search'")
    if isinstance(source, str):
        entry = STRATEGIES[source]
        own_keys = tuple(entry.options)
    else:
        entry = NamedStrategy(source if isinstance(source, type) else lambda: source, "")
        own_keys = tuple(Signature.of(entry.make).names)
    own = {key: options.pop(key) for key in own_keys if key in options}
    for key, value in own.items() if isinstance(source, str) else ():
        with located(key):
            entry(**{key: value})
    with located("name"):
        options["strategy"] = entry.make(**own)
    if "problem" not in options:
        options["problem"] = (
            "WeightOptimisation" if entry.needs == _NEEDS_REALS else "TreeSelection"
        )
        goal = goal._replace(objectives=goal.objectives or _objectives_at_a_size(entry, goal.loss))
        if goal.wants_front and given.name not in _CONTROLS and "objectives" not in options:
            recipe = scope.study.recipe
            if recipe is None and options.keys().isdisjoint(Recipe._fields):
                measures_more = (
                    goal.constraints or options.get("constraints") or "descriptors" in own
                )
                recipe = default_recipe(goal.objectives, goal.loss, bool(measures_more), scope)
            options = (recipe or {}) | options
    return _bind(given, options, goal, scope, own_keys, limits_weights=True)


def _objectives_at_a_size(entry: Any, loss: Metric) -> tuple[Objective, ...]:
    if not entry.trade_off:
        return check_objectives("error")
    return check_objectives(["error", "ambiguity" if loss.has_ambiguity else "member_error"])


def bind_search(given: MethodSettings, goal: Goal, scope: Scope) -> Search:
    return _bind(given, given.options, goal, scope)


def bind_evolve_patterns(given: MethodSettings, goal: Goal, scope: Scope) -> Search:
    # The thesis's objectives steer the search, even where its front is scored on the study's.
    key = "search_objectives" if goal.objectives else "objectives"
    defaults = {"problem": "PatternSelection", key: ["ambiguity", "error"]}
    return _bind(given, defaults | given.options, goal, scope)


def bind_stack(given: MethodSettings, goal: Goal, scope: Scope) -> Search:
    if "problem" in given.options:
        raise KeyedError("problem: that of a stack is StackSelection; use name = 'search'")
    defaults = {"problem": "StackSelection", "evaluations": scope.study.evaluations or STACK_BUDGET}
    goal = goal._replace(objectives=goal.objectives or ERROR)
    return replace(_bind(given, defaults | given.options, goal, scope), start=_greedy_stacks)


def _greedy_stacks(problem: Any, most: int) -> Array | None:
    genomes = problem.forward_selection()
    return genomes[::-1][evenly_spaced(len(genomes), most)] if len(genomes) else None


def _bind(
    given: MethodSettings,
    options: dict[str, Any],
    goal: Goal,
    scope: Scope,
    own_keys: tuple[str, ...] = (),
    limits_weights: bool = False,
) -> Search:
    with located("problem"):
        make = _problem_maker(options, scope)
    signature = Signature.of(make)
    takes = set(signature.names)
    kind: Any = getattr(make, "func", make)  # it may be a partial
    is_scored_for_it = combines(kind) and kind.evaluate is problems.Problem.evaluate
    assigned = _SET_FOR_COMBINE - takes if is_scored_for_it else set()
    if not signature.takes_any_keyword:
        known = {*(takes | assigned) - _NOT_OPTIONS, *_SEARCH_KEYS, "constraints", *own_keys}
        check_keys(options, known)
    own_options = {key: value for key, value in options.items() if key not in _SEARCH_KEYS}
    asks = takes & _OFFERED | signature.required & _OFFERED_IF_REQUIRED | assigned
    if signature.takes_any_keyword:
        asks |= options.keys() & {"objectives", "constraints"}
    if make is problems.WeightOptimisation and not limits_weights:
        asks -= {"size"}  # as in the thesis, it weights every member
    goal = _goal_of_problem(kind, asks, own_options, goal, scope)
    columns = _columns_asked_for(make, own_options, scope)
    _bind_problem_options(own_options, scope)
    asks -= own_options.keys()

    recipe = {key: options[key] for key in Recipe._fields if key in options}
    _check_recipe_applies(recipe, asks, kind)
    of_real_rows = sorted({*columns, *asks & _OFFERED_IF_REQUIRED})
    if of_real_rows and (rows := recipe.get("search_on")) in ROWS_WITHOUT_LABELS:
        raise KeyedError(
            f"search_on: {rows} rows are not the data set's, so {name_of(kind)} cannot be given "
            f"their {of_real_rows[0]!r}"
        )
    with located("strategy"):
        strategy = _strategy(options.get("strategy", NSGA2() if goal.wants_front else OnePlusOne()))
    with located("evaluations"):
        budget = scope.study.evaluations or (PATTERN_BUDGET if "X" in takes else SUBSET_BUDGET)
        evaluations = check_count("evaluations", options.get("evaluations", budget))
    with located("max_time"):
        max_time = options.get("max_time") and check_positive("max_time", options["max_time"])
    # A front is over all sizes, unless the problem cannot do without one.
    may_go_without = goal.wants_front and signature.defaults.get("size", ...) is None
    data_read = [
        [data.column(name).tolist() for data in scope.datasets] for name in columns.values()
    ]
    needs = {
        "pool": "pool" in takes,
        "features": asks & {"X", "features"} or recipe.get("search_on"),
    }
    method = Search(
        settings=given,
        goal=goal,
        needs=frozenset(name for name, is_needed in needs.items() if is_needed),
        takes_size=given.sized and "size" in asks and not may_go_without,
        options=own_options,
        make=make,
        strategy=strategy,
        evaluations=evaluations,
        max_time=max_time,
        asks=frozenset(asks),
        assigned=frozenset(assigned),
        columns=columns,
        columns_digest=joblib.hash(data_read) if columns else None,
        recipe=bind_recipe(recipe, goal.objectives, goal.loss, scope),
        is_built_in=make in PROBLEMS.values() and type(strategy) in _OUR_STRATEGIES,
    )
    _try_on_a_small_pool(method, scope)
    return method


def _problem_maker(options: dict[str, Any], scope: Scope) -> Any:
    if "problem" not in options:
        raise ValueError(f"this key is required: {', '.join(PROBLEMS)} or an import path")
    make = resolve("problem", options["problem"], PROBLEMS)
    if {"pool", "X"}.isdisjoint(Signature.of(make).names):
        raise TypeError(f"{name_of(make)} must have a parameter `pool`, or `X` and `y`")
    if make is problems.ROCOptimisation and scope.n_classes != 2 and "positive" not in options:
        raise ValueError("ROCOptimisation needs two classes, or the number of a positive one")
    return make


def declared_objectives(given: MethodSettings) -> tuple[Objective, ...]:
    """The objectives that a method's problem class states, which may be its own."""
    try:
        make = resolve("problem", given.options["problem"], PROBLEMS)
        if make is problems.ROCOptimisation:  # only an instance states them
            make = make(Pool([[0.0, 1.0]], [0, 1]))
        return check_objectives(make.objectives)
    except (KeyError, AttributeError, ValueError, TypeError):  # binding will name any fault
        return ()


def _goal_of_problem(
    kind: Any, asks: set[str], options: dict[str, Any], goal: Goal, scope: Scope
) -> Goal:
    """What the method's front is scored on. Takes the keys that say so out of `options`."""
    if not (combines(kind) or "objectives" in asks):
        goal = goal._replace(objectives=())
    with located("objectives"):
        if (given := options.pop("objectives", None)) is not None:
            goal = goal._replace(objectives=scope.objectives(given))
    with located("constraints"):
        if (given := options.pop("constraints", None)) is not None:
            goal = goal._replace(constraints=goal.constraints + scope.constraints(given))
            if not (goal.wants_front or "constraints" in asks):
                raise ValueError(f"{name_of(kind)} has no parameter `constraints`")
    if "X" in asks:
        return goal._replace(select_on=scope.rows_for_own_members(goal.select_on))
    if "loss" in asks or combines(kind):
        return goal
    default = check_loss(None, scope.task)  # with which it computes its "error"
    return goal._replace(loss=default, search_loss=default)


def _columns_asked_for(make: Any, options: dict[str, Any], scope: Scope) -> dict[str, str]:
    """Options written as { column = NAME }, and required parameters that are named after one."""
    columns = {
        key: options.pop(key)["column"]
        for key, value in list(options.items())
        if isinstance(value, Mapping) and value.keys() == {"column"}
    }
    filled = {*options, *columns, *_OFFERED, *_OFFERED_IF_REQUIRED}
    columns |= {key: key for key in sorted(Signature.of(make).required - filled)}
    for key, column in columns.items():
        try:
            for dataset in scope.datasets:
                dataset.column(column)
        except ValueError as error:
            wanted = f"{name_of(make)} needs this key, or a column of this name: " * (key == column)
            raise KeyedError(f"{key}: {wanted}{error}") from None
    return columns


def _bind_problem_options(options: dict[str, Any], scope: Scope) -> None:
    with located("learner"):
        if isinstance(given := options.get("learner"), str):
            options["learner"] = make_estimator(resolve("learner", given, {}), {}, scope.task)
    with located("sampling_rate"):
        if "sampling_rate" in options:
            check_positive("sampling_rate", options["sampling_rate"], most=1)
    with located("size"):
        if "size" in options:
            check_count("size", options["size"], most=scope.fewest_members)


def _check_recipe_applies(recipe: dict[str, Any], asks: set[str], make: Any) -> None:
    if recipe.get("search_on") == "combined" and combines(make):
        raise KeyedError("search_on: combined rows can judge only a weighted mean of the members")
    if recipe.get("search_on") == "synthetic" and getattr(make, "_learns_from_labels", False):
        raise KeyedError(f"search_on: synthetic rows have no labels to fit {name_of(make)} to")
    needed = dict(zip(Recipe._fields, ("pool", "objectives", "loss", "pool"), strict=True))
    for key, value in recipe.items():
        if value and needed[key] not in asks:
            raise KeyedError(f"{key}: {name_of(make)} has no parameter `{needed[key]}`")


def _strategy(given: Any) -> Any:
    settings = dict(given) if isinstance(given, dict) else {"name": given}
    found = resolve("strategy", settings.pop("name", None), {**STRATEGIES, **_STRATEGY_CLASSES})
    if isinstance(found, type):
        return as_strategy(found(**settings))
    return as_strategy(found, **settings)


def _try_on_a_small_pool(method: Search, scope: Scope) -> None:
    """Refuse objectives that do not apply, and a strategy that cannot search a built-in problem."""
    with located("objectives"):
        if method.make in PROBLEMS.values() and not all(map(is_computable, method.goal.objectives)):
            raise ValueError(f"{name_of(method.make)} cannot compute another problem's objective")
        scope.check_scorable(
            method.goal.objectives if "pool" in method.needs else (), method.goal.loss
        )
    if not (method.is_built_in and "pool" in method.needs):
        return
    objectives = method.recipe.search_objectives or method.goal.objectives
    named = [o if o.function is None else Objective(_stand_in) for o in objectives]
    offered = {"objectives": named, "loss": method.goal.loss}
    arguments = {key: value for key, value in offered.items() if key in method.asks and value}
    if "positive" in method.options:
        arguments["positive"] = 0
    with located("objectives"):
        method.make(scope.small_pool(), **arguments)
    with located("constraints"):
        limits = [c for c in method.goal.constraints if c.objective.function is None]
        problem = method.make(
            scope.small_pool("costs" in scope.provides), **arguments, constraints=limits
        )
    with located("strategy"):
        search(problem, method.strategy, 2, random_state=0)


def _stand_in(candidate: Any) -> float:
    """Stands in for a user's objective, which may need the real rows."""
    return len(candidate.genome)
