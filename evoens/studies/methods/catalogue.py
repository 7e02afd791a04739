"""The kinds of method by name, and how a study's settings become a checked method."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any, Literal

from evoens.measures.objectives import direction_of, is_computable, is_named
from evoens.pruners import METHODS
from evoens.strategies import STRATEGIES
from evoens.strategies.choice import KNEE
from evoens.studies.methods import cascades, fitted, functions, pruners, search_settings
from evoens.studies.methods.base import ERROR, Choice, Goal, Method
from evoens.studies.methods.searches import Search
from evoens.studies.sources.scope import Scope
from evoens.studies.spec.description import KeyedError, MethodSettings, located, name_of
from evoens.studies.spec.imports import resolve

DEFAULT_METHODS = (
    *("first", "random", "reduce_error", "margin_distance"),
    *("backward:lowest_ensemble_error", "oioo:most_ambiguous", "greedy", "qp"),
    *("evolve_trees", "nsga2", "evolve_patterns", "auto", "compressed"),
    *("full", "fresh", "prior", "single_best", "boosted"),
)
DEFAULT_FRONT_METHODS = (
    *("first", "reduce_error", "margin_distance", "greedy", "nsga2", "random_search"),
    *("auto", "compressed", "full", "fresh", "single_best", "boosted"),
)
CHOICE_KEYS = ("choose_on", "choose_by", "choose_within")


@dataclass(frozen=True)
class Kind:
    """How a method is checked and made, and what holds for all methods of its kind."""

    summary: str
    bind: Callable[[MethodSettings, Goal, Scope], Method]
    role: Literal["strategy", "baseline", "yardstick"] | None = None  # None: the method says
    free: bool = True  # to aim at the ranked metric; otherwise it keeps its paper's loss
    fits_model: bool = False  # then `loss` is the estimator's parameter, not the study's
    searches: bool = False
    needs: tuple[str, ...] = ()  # with its default options, of what `Scope.provides`


_CASCADES: list[tuple[str, str, Literal["strategy", "baseline"]]] = [
    ("cascade", "Evolved stages, each called only for the rows still unsure", "strategy"),
    ("cascade_pairs", "Cascades of every pair of members, with every margin", "baseline"),
    ("cascade_one_threshold", "A small stack, cheapest member first, with one margin", "baseline"),
    ("cascade_greedy", "A cascade that gains the best further stage while one pays", "baseline"),
]
KINDS = {
    "full": Kind("Yardstick: the whole pool", pruners.bind_whole_pool, "yardstick"),
    "single_best": Kind("Yardstick: the best member alone", pruners.bind_single_best, "yardstick"),
    "fresh": Kind(
        "Yardstick: a new random forest of the same size",
        fitted.bind_fresh,
        "yardstick",
        fits_model=True,
        needs=("one learner",),
    ),
    "boosted": Kind(
        "Yardstick: scikit-learn's HistGradientBoosting, with at most as many nodes",
        fitted.bind_boosted,
        "yardstick",
        fits_model=True,
        needs=("trees",),
    ),
    "prior": Kind(
        "Yardstick: the class shares, or the mean target", fitted.bind_prior, "yardstick"
    ),
    "auto": Kind(
        "A few of the pool's trees, evolved and refitted as by PrunedEnsembleClassifier",
        fitted.bind_auto,
        "strategy",
        fits_model=True,
        needs=("one learner",),
    ),
    "compressed": Kind(
        "New small trees, evolved as by CompressedClassifier, with at most as many nodes",
        fitted.bind_compressed,
        "strategy",
        fits_model=True,
        needs=("one learner", "trees"),
    ),
    "evolve_patterns": Kind(
        "New trees on training rows evolved for ambiguity by (1+1)",
        search_settings.bind_evolve_patterns,
        "strategy",
        free=False,
        searches=True,
        needs=("one learner", "ambiguity"),
    ),
    "stack": Kind(
        "A linear model of the members' log-probabilities or values",
        search_settings.bind_stack,
        "baseline",
        searches=True,
    ),
    **{
        name: Kind(summary, cascades.bind_cascades, role, searches=True, needs=("classes",))
        for name, summary, role in _CASCADES
    },
    "search": Kind(
        "Any problem under any strategy", search_settings.bind_search, "strategy", searches=True
    ),
}
_STRATEGY = Kind("", search_settings.bind_strategy, "strategy", searches=True)
_ESTIMATOR = Kind("", fitted.bind_estimator, fits_model=True)
_FUNCTION = Kind("", functions.bind_function)
_PRUNERS = {
    name: Kind(
        entry.summary,
        pruners.bind_pruner,
        "strategy" if "evaluations" in entry.options else "baseline",
        free=entry.free_loss,
        needs=("classes",) * (not entry.regression) + ("ambiguity",) * entry.needs_ambiguity,
    )
    for name, entry in METHODS.items()
}
_STRATEGIES = {name: replace(_STRATEGY, summary=s.summary) for name, s in STRATEGIES.items()}
_BY_NAME = _PRUNERS | KINDS | _STRATEGIES


def _kind_of(name: Any) -> Kind:
    if isinstance(name, str):
        return _BY_NAME[name]
    if hasattr(name, "fit"):
        return _ESTIMATOR
    if hasattr(name, "run") and (isinstance(name, type) or not callable(name)):
        return _STRATEGY
    if not callable(name):
        raise KeyedError(
            f"name: {name_of(name)} is neither a function, an estimator nor a strategy"
        )
    return _FUNCTION


def default_methods(scopes: list[Scope], left_out: Collection[str]) -> list[MethodSettings]:
    """Those that suit any of the scopes."""
    objectives = [objective.name for objective in scopes[0].study.objectives or ()]
    if objectives and "cost" not in objectives:
        # Each is one member, so only its nodes give it a size.
        left_out = [*left_out, "boosted", "compressed"]
    return [
        MethodSettings(name=name)
        for name in (DEFAULT_FRONT_METHODS if objectives else DEFAULT_METHODS)
        if name not in left_out
        and any(scope.provides.issuperset(_BY_NAME[name].needs) for scope in scopes)
    ]


def resolve_name(given: MethodSettings) -> MethodSettings:
    """The method with its label, and with an object in place of an import path."""
    with located("name"):
        name = resolve("method", given.name, {name: name for name in _BY_NAME})
    return given.model_copy(update={"name": name, "label": given.label or name_of(given.name)})


def bind_method(given: MethodSettings, scope: Scope) -> Method:
    given = resolve_name(given)
    kind = _kind_of(given.name)
    with located("size_parameter"):
        if given.size_parameter and kind is not _ESTIMATOR:
            raise ValueError("only an estimator takes this key")
    goal, choosing = _goal(given, kind, scope), {}
    if has_points_to_choose := goal.wants_front or kind.searches:
        choosing = {key: value for key, value in given.options.items() if key in CHOICE_KEYS}
        given = MethodSettings(**{key: value for key, value in given if key not in choosing})
    method = kind.bind(given, goal, scope)

    goal = method.goal
    scored = [*goal.objectives, *(constraint.objective for constraint in goal.constraints)]
    is_priced = any(objective.function is None and objective.name == "cost" for objective in scored)
    prices_own_models = is_priced and "features" in method.needs and method.fitted_on
    scope.require([*method.needs, *["costs of models"] * bool(prices_own_models)], method.label)
    for objective in () if kind.searches else scored:
        if not is_computable(objective):
            raise ValueError(f"only a problem that declares {objective.name!r} can compute it")
    if has_points_to_choose:
        goal = goal._replace(choice=bind_choice(choosing, method, scope))
    return replace(method, goal=goal, role=kind.role or method.role, summary=kind.summary)


def _goal(given: MethodSettings, kind: Kind, scope: Scope) -> Goal:
    study = scope.study
    wants_front = study.objectives is not None
    with located("loss"):
        own_loss = None if given.loss is None or kind.fits_model else scope.loss(given.loss)
    with located("select_on"):
        select_on = scope.check_part(given.select_on or study.select_on)
    search_loss = own_loss or (study.aim if kind.free else None) or study.loss
    names_sizes = wants_front and "sizes" in study.model_fields_set
    return Goal(
        objectives=tuple(study.objectives or (() if kind.searches else ERROR)),
        wants_front=wants_front,
        # Fronts are compared in one loss, whatever a paper makes a method optimise.
        loss=(own_loss or study.aim or study.loss) if wants_front else search_loss,
        search_loss=search_loss,
        select_on=scope.rows_for_own_members(select_on) if kind.fits_model else select_on,
        constraints=tuple(study.constraints or ()),
        sizes=tuple(study.sizes) if names_sizes else None,
    )


def bind_choice(given: dict[str, Any], method: Method | None, scope: Scope) -> Choice:
    """A method's way of choosing, which falls back on the study's; with None, the study's own."""
    study = scope.study
    objectives = method.goal.objectives if method else study.objectives or ()
    names = [objective.name for objective in objectives]
    on, by = given.get("choose_on"), given.get("choose_by", study.choose_by)
    with located("choose_on"):
        on = on and scope.check_part(on)
    with located("choose_by"):
        # A problem with objectives of its own can be asked about them only once it is built.
        is_unknown = isinstance(by, str) and by.isidentifier() and not is_named(by)
        is_built_in = isinstance(method, Search) and method.is_built_in
        may_be_own = is_unknown and not names and (not is_built_in or direction_of(by))
        if by is None and on and method:
            by = scope.objective(method.goal.loss)
        elif not (by is None or may_be_own or (isinstance(by, str) and by in (KNEE, *names))):
            by = scope.objective(by)
            scope.check_scorable([by], method.goal.loss if method else study.loss)
    with located("choose_within"):
        within = scope.constraints(given.get("choose_within", study.choose_within))
        for limit in within:
            if names and limit.name not in names:
                raise ValueError(f"{limit.name!r} is none of the objectives, {', '.join(names)}")
    return Choice(on, by, within)
