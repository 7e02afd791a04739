"""Checking a search or a named strategy, and working out what its problem asks for."""

from collections.abc import Mapping
from typing import Any

import joblib

from evoens import problems
from evoens._checks import check_count, check_positive
from evoens.measures import Metric, Objective
from evoens.measures.losses import check_loss
from evoens.measures.objectives import check_objectives
from evoens.pool import Pool
from evoens.strategies import NSGA2, STRATEGIES, OnePlusOne, as_strategy, search
from evoens.strategies.catalogue import NamedStrategy
from evoens.studies.description import KeyedError, Method, check_keys, located, name_of
from evoens.studies.genomes import is_computable
from evoens.studies.imports import parameters_of, resolve, takes_any_keyword
from evoens.studies.pool_methods import SUBSET_BUDGET
from evoens.studies.pools import make_estimator
from evoens.studies.recipes import Recipe, bind_recipe, default_recipe
from evoens.studies.scope import Scope
from evoens.studies.searches import Search

PATTERN_BUDGET = 1_000
PROBLEMS = {
    name: getattr(problems, name)
    for name in ("TreeSelection", "WeightOptimisation", "ROCOptimisation", "PatternSelection")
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
_SEARCH_KEYS = ("problem", "strategy", "evaluations", *Recipe._fields)


def bind_strategy(given: Method, shared: dict[str, Any], scope: Scope) -> Search:
    """A strategy's name, class or instance. Options that are not its own are those of a search."""
    source, options = given.name, given.options
    if "strategy" in options:
        raise KeyedError(f"strategy: {name_of(source)} is the strategy; use name = 'search'")
    if isinstance(source, str):
        entry = STRATEGIES[source]
        own_keys = tuple(entry.options)
    else:
        entry = NamedStrategy(source if isinstance(source, type) else lambda: source, "")
        own_keys = tuple(parameters_of(entry.make))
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
        objectives = shared.get("objectives") or _objectives_at_a_size(entry, shared["loss"])
        shared = shared | {"objectives": objectives}
        if scope.makes_fronts and given.name not in _CONTROLS and "objectives" not in options:
            recipe = scope.study.recipe
            if recipe is None and options.keys().isdisjoint(Recipe._fields):
                is_constrained = bool(shared.get("constraints") or options.get("constraints"))
                recipe = default_recipe(objectives, shared["loss"], is_constrained, scope)
            options = (recipe or {}) | options
    return _bind(options, shared, scope, given.sized, own_keys, limits_weights=True)


def _objectives_at_a_size(entry: Any, loss: Metric) -> tuple[Objective, ...]:
    if not entry.trade_off:
        return check_objectives("error")
    return check_objectives(["error", "ambiguity" if loss.has_ambiguity else "member_error"])


def bind_search(given: Method, shared: dict[str, Any], scope: Scope) -> Search:
    return _bind(given.options, shared, scope, given.sized)


def bind_evolve_patterns(given: Method, shared: dict[str, Any], scope: Scope) -> Search:
    # The thesis's objectives steer the search, even where its front is scored on the study's.
    key = "search_objectives" if scope.makes_fronts else "objectives"
    defaults = {"problem": "PatternSelection", key: ["ambiguity", "error"]}
    return _bind(defaults | given.options, shared, scope, given.sized)


def _bind(
    options: dict[str, Any],
    shared: dict[str, Any],
    scope: Scope,
    sized: bool,
    own_keys: tuple[str, ...] = (),
    limits_weights: bool = False,
) -> Search:
    with located("problem"):
        make = _problem_maker(options, scope)
    takes = parameters_of(make)
    if not takes_any_keyword(make):
        check_keys(options, {*takes.keys() - _NOT_OPTIONS, *_SEARCH_KEYS, "constraints", *own_keys})
    problem_options = {key: value for key, value in options.items() if key not in _SEARCH_KEYS}
    aims = _objectives_and_loss(make, problem_options, shared, scope)
    columns = _columns_asked_for(make, problem_options, scope)
    _bind_problem_options(problem_options, scope)
    required = {key for key, parameter in takes.items() if parameter.default is parameter.empty}
    asks = (takes.keys() & _OFFERED | required & _OFFERED_IF_REQUIRED) - problem_options.keys()
    if make is problems.WeightOptimisation and not limits_weights:
        asks -= {"size"}  # as in the thesis, it weights every member
    if takes_any_keyword(make):
        asks |= options.keys() & {"objectives", "constraints"}

    shared = shared | aims
    recipe = {key: options[key] for key in Recipe._fields if key in options}
    _check_recipe_applies(recipe, asks, make)
    with located("strategy"):
        strategy = _strategy(
            options.get("strategy", NSGA2() if scope.makes_fronts else OnePlusOne())
        )
    with located("evaluations"):
        budget = scope.study.evaluations or (PATTERN_BUDGET if "X" in takes else SUBSET_BUDGET)
        evaluations = check_count("evaluations", options.get("evaluations", budget))
    if "X" in takes:
        shared["select_on"] = scope.rows_for_own_members(shared["select_on"])
    # A front is over all sizes, unless the problem cannot do without one.
    needs_size = "size" in asks and not (scope.makes_fronts and takes["size"].default is None)
    data_read = [[data.column(name) for data in scope.datasets] for name in columns.values()]
    shared["sized"] = sized and needs_size
    method = Search(
        **shared,
        make=make,
        strategy=strategy,
        evaluations=evaluations,
        asks=frozenset(asks),
        columns=columns,
        columns_digest=joblib.hash([[v.tolist() for v in c] for c in data_read])
        if columns
        else None,
        recipe=bind_recipe(recipe, shared["objectives"], shared["loss"], scope),
        options=problem_options,
        runs_once=sized and not needs_size and not scope.makes_fronts,
        is_built_in=make in PROBLEMS.values() and type(strategy) in _OUR_STRATEGIES,
        uses_pool="pool" in takes,
        needs_features=bool(asks & {"X", "features"}) or recipe.get("search_on") is not None,
    )
    _try_on_a_small_pool(method, scope)
    return method


def _problem_maker(options: dict[str, Any], scope: Scope) -> Any:
    if "problem" not in options:
        raise ValueError(f"this key is required: {', '.join(PROBLEMS)} or an import path")
    make = resolve("problem", options["problem"], PROBLEMS)
    if not parameters_of(make).keys() & {"pool", "X"}:
        raise TypeError(f"{name_of(make)} must have a parameter `pool`, or `X` and `y`")
    if make is problems.ROCOptimisation and scope.n_classes != 2 and "positive" not in options:
        raise ValueError("ROCOptimisation needs two classes, or the number of a positive one")
    return make


def declared_objectives(given: Method) -> tuple[Objective, ...]:
    """The objectives that a method's problem class states, which may be its own."""
    try:
        make = resolve("problem", given.options["problem"], PROBLEMS)
        if make is problems.ROCOptimisation:  # only an instance states them
            make = make(Pool([[0.0, 1.0]], [0, 1]))
        return check_objectives(make.objectives)
    except (KeyError, AttributeError, ValueError, TypeError):  # binding will name any fault
        return ()


def _objectives_and_loss(
    make: Any, options: dict[str, Any], shared: dict[str, Any], scope: Scope
) -> dict[str, Any]:
    """What the method's front is scored on. No objectives means the problem's own."""
    takes = parameters_of(make)
    found = {"objectives": shared.get("objectives", ()) if "objectives" in takes else ()}
    with located("objectives"):
        if (given := options.pop("objectives", None)) is not None:
            found["objectives"] = scope.objectives(given)
    with located("constraints"):
        if (given := options.pop("constraints", None)) is not None:
            found["constraints"] = shared["constraints"] + scope.constraints(given)
            if not (scope.makes_fronts or "constraints" in takes or takes_any_keyword(make)):
                raise ValueError(f"{name_of(make)} has no parameter `constraints`")
    if "loss" not in takes and "X" not in takes:  # it computes its "error" with the default
        found["loss"] = found["search_loss"] = check_loss(None, scope.task)
    return found


def _columns_asked_for(make: Any, options: dict[str, Any], scope: Scope) -> dict[str, str]:
    """Options written as { column = NAME }, and required parameters that are named after one."""
    columns = {
        key: options.pop(key)["column"]
        for key, value in list(options.items())
        if isinstance(value, Mapping) and value.keys() == {"column"}
    }
    filled = {*options, *columns, *_OFFERED, *_OFFERED_IF_REQUIRED}
    for key, parameter in parameters_of(make).items():
        is_named = parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if is_named and parameter.default is parameter.empty and key not in filled:
            columns[key] = key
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
        if method.make in PROBLEMS.values() and not all(map(is_computable, method.objectives)):
            raise ValueError(f"{name_of(method.make)} cannot compute another problem's objective")
        scope.check_scorable(method.objectives if method.uses_pool else (), method.loss)
    if not (method.is_built_in and method.uses_pool):
        return
    objectives = method.recipe.search_objectives or method.objectives
    named = [o if o.function is None else Objective(_stand_in) for o in objectives]
    offered = {"objectives": named, "loss": method.loss}
    arguments = {key: value for key, value in offered.items() if key in method.asks and value}
    if "positive" in method.options:
        arguments["positive"] = 0
    with located("objectives"):
        method.make(scope.small_pool(), **arguments)
    with located("constraints"):
        limits = [c for c in method.constraints if c.objective.function is None]
        problem = method.make(scope.small_pool(scope.has_costs), **arguments, constraints=limits)
    with located("strategy"):
        search(problem, method.strategy, 2, random_state=0)


def _stand_in(candidate: Any) -> float:
    """Stands in for a user's objective, which may need the real rows."""
    return len(candidate.genome)
