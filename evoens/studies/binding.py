"""From a study's list of methods to checked ones: the kinds of method, their grids and defaults."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from evoens.measures.objectives import direction_of, is_named
from evoens.pruners import METHODS
from evoens.pruners.catalogue import Method as Entry
from evoens.strategies import STRATEGIES
from evoens.strategies.choice import KNEE
from evoens.studies import fitted_methods, pool_methods, search_binding
from evoens.studies.description import KeyedError, Method, located, name_of, plain
from evoens.studies.genomes import is_computable
from evoens.studies.imports import parameters_of, resolve
from evoens.studies.methods import ERROR, Choice, StudyMethod
from evoens.studies.scope import Scope
from evoens.studies.searches import Search

MAX_GRID = 1_000
DEFAULT_METHODS = (
    *("first", "random", "reduce_error", "margin_distance"),
    *("backward:lowest_ensemble_error", "oioo:most_ambiguous", "greedy", "qp"),
    *("evolve_trees", "nsga2", "evolve_patterns", "auto", "full", "fresh", "prior"),
)
FURTHER_YARDSTICKS = ("single_best", "boosted")
DEFAULT_FRONT_METHODS = (
    *("first", "reduce_error", "margin_distance", "greedy", "nsga2", "random_search"),
    *("auto", "full", "fresh", *FURTHER_YARDSTICKS),
)
CHOICE_KEYS = ("choose_on", "choose_by", "choose_within")
_LIST_OPTIONS = {"objectives", "search_objectives", "constraints", "choose_within", "start_from"}


@dataclass(frozen=True)
class Kind:
    """How a method is checked and made, and what holds for all methods of its kind."""

    summary: str
    bind: Callable[[Method, dict[str, Any], Scope], StudyMethod]
    role: Literal["strategy", "baseline", "yardstick"] = "baseline"
    free: bool = True  # to aim at the ranked metric, as no paper fixes its loss
    fits_model: bool = False  # then `loss` is the estimator's parameter, not the study's
    searches: bool = False
    needs: Callable[[Scope], bool] = lambda scope: True  # to be among the defaults


def _has_features(scope: Scope) -> bool:
    return scope.has_features


def _can_be_sized_in_nodes(scope: Scope) -> bool:
    """A boosted model is one member, so on a front only its nodes say how large it is."""
    names = [objective.name for objective in scope.study.objectives or ()]
    return scope.has_trees and (not names or "cost" in names)


KINDS = {
    "full": Kind("Yardstick: the whole pool", pool_methods.bind_whole_pool, "yardstick"),
    "single_best": Kind(
        "Yardstick: the best member alone", pool_methods.bind_single_best, "yardstick"
    ),
    "fresh": Kind(
        "Yardstick: a new random forest of the same size",
        fitted_methods.bind_fresh,
        "yardstick",
        fits_model=True,
        needs=_has_features,
    ),
    "boosted": Kind(
        "Yardstick: gradient boosting with as many nodes",
        fitted_methods.bind_boosted,
        "yardstick",
        fits_model=True,
        needs=_can_be_sized_in_nodes,
    ),
    "prior": Kind(
        "Yardstick: the class shares, or the mean target", fitted_methods.bind_prior, "yardstick"
    ),
    "auto": Kind(
        "What PrunedEnsembleClassifier does with use_labels=True, on the shared pool",
        fitted_methods.bind_auto,
        fits_model=True,
        needs=_has_features,
    ),
    "compressed": Kind(
        "What CompressedClassifier makes of the shared pool, with as many nodes",
        fitted_methods.bind_compressed,
        fits_model=True,
    ),
    "evolve_patterns": Kind(
        "New trees on training rows evolved for ambiguity by (1+1)",
        search_binding.bind_evolve_patterns,
        "strategy",
        free=False,
        searches=True,
        needs=lambda scope: scope.has_features and scope.study.loss.has_ambiguity,
    ),
    "search": Kind(
        "Any problem under any strategy", search_binding.bind_search, "strategy", searches=True
    ),
}
_STRATEGY = Kind("", search_binding.bind_strategy, "strategy", searches=True)
_ESTIMATOR = Kind("", fitted_methods.bind_estimator, fits_model=True)
_FUNCTION = Kind("", pool_methods.bind_function)


def _kind_of(given: Method, scope: Scope) -> Kind:
    name = given.name
    if not isinstance(name, str):
        if hasattr(name, "fit"):
            return _ESTIMATOR
        if hasattr(name, "run") and (isinstance(name, type) or not callable(name)):
            return _STRATEGY
        if not callable(name):
            raise KeyedError(
                f"name: {name_of(name)} is neither a function, an estimator nor a strategy"
            )
        return _FUNCTION
    if name in KINDS:
        return KINDS[name]
    if name not in METHODS:
        return _STRATEGY
    entry = METHODS[name]
    # A name in both tables is the paper's pruner, unless more is asked than that can do.
    if name in STRATEGIES and not _suits_pruner(given, entry, scope):
        return _STRATEGY
    return Kind(
        entry.summary,
        pool_methods.bind_pruner,
        "strategy" if "evaluations" in entry.options else "baseline",
        free=entry.free_loss,
        needs=lambda scope: (
            scope.task in entry.tasks
            and (scope.study.loss.has_ambiguity or not entry.needs_ambiguity)
        ),
    )


def _suits_pruner(given: Method, entry: Entry, scope: Scope) -> bool:
    study = scope.study
    with located("loss"):
        loss = study.loss if given.loss is None else scope.loss(given.loss)
    has_its_options = given.options.keys() <= {*entry.options, "max_cost"}
    has_a_limit = given.sized or "max_cost" in given.options
    is_one_model = not scope.makes_fronts and not study.constraints
    return has_its_options and has_a_limit and is_one_model and loss.has_ambiguity


def default_methods(scope: Scope, further_yardsticks: bool) -> list[Method]:
    names = DEFAULT_METHODS + FURTHER_YARDSTICKS * further_yardsticks
    methods = [
        Method(name=name) for name in (DEFAULT_FRONT_METHODS if scope.makes_fronts else names)
    ]
    return [method for method in methods if _kind_of(method, scope).needs(scope)]


def resolve_name(given: Method) -> Method:
    """The method with its label, and with an object in place of an import path."""
    with located("name"):
        known = {name: name for name in (*METHODS, *KINDS, *STRATEGIES)}
        name = resolve("method", given.name, known)
    return given.model_copy(update={"name": name, "label": given.label or name_of(given.name)})


def expand_options(given: Method, scope: Scope) -> Iterator[Method]:
    """One labelled method for each combination of the options that are lists of alternatives."""
    table = {key: value for key, value in dict(given).items() if key != "name"}
    explicit = table.pop("grid") if isinstance(table.get("grid"), Mapping) else {}
    resolved = resolve_name(given)
    axes = {key: value for key, value in table.items() if _is_axis(resolved, key, value, scope)}
    axes |= explicit
    count = 1
    for key, axis in axes.items():
        count *= len(axis) if isinstance(axis, list) else 0
        if not 0 < count <= MAX_GRID:
            raise KeyedError(f"{key}: lists must make from 1 to {MAX_GRID:,} combinations")
    for values in itertools.product(*axes.values()):
        chosen = dict(zip(axes, values, strict=True))
        words = [f"{key}={_brief(value)}" for key, value in chosen.items()]
        label = " ".join([str(resolved.label), *words])
        yield Method.model_validate(table | chosen | {"name": given.name, "label": label})


def _brief(value: Any) -> str:
    if isinstance(value, Mapping):
        return ",".join(f"{key}:{_brief(item)}" for key, item in value.items())
    if isinstance(value, list | tuple):
        return "+".join(map(_brief, value)) or "none"
    return str(plain(value)) if isinstance(value, str | int | float | None) else name_of(value)


def _is_axis(method: Method, key: str, value: object, scope: Scope) -> bool:
    """Whether a list holds alternatives, rather than being the value that the option takes."""
    if not isinstance(value, list):
        return False
    if key in _LIST_OPTIONS:
        return bool(value) and all(isinstance(item, list | tuple) for item in value)
    if key in ("loss", "select_on", "evaluations", "problem", "strategy"):
        return True
    taker = method.options.get("problem") if isinstance(method.name, str) else method.name
    if isinstance(taker, str):
        with located("problem"):
            taker = resolve("problem", taker, search_binding.PROBLEMS)
    if hasattr(taker, "fit"):
        return bool(fitted_methods.objection(taker, scope.task, key, value)) or _is_scalar(
            taker, key
        )
    if callable(taker) and taker not in search_binding.PROBLEMS.values():
        return key not in parameters_of(taker) or _is_scalar(taker, key)
    return key != "target"  # margin_distance's, which has a value for each row


def _is_scalar(taker: Any, key: str) -> bool:
    """Whether a parameter of a user's function or class has a single value as its default."""
    if hasattr(taker, "_parameter_constraints") and key in taker._parameter_constraints:
        return False  # scikit-learn has said that it takes the list
    is_instance = hasattr(taker, "get_params") and not isinstance(taker, type)
    parameter = None if is_instance else parameters_of(taker).get(key)
    default = taker.get_params().get(key) if is_instance else parameter and parameter.default
    return isinstance(default, str | int | float)


def bind_method(given: Method, scope: Scope) -> StudyMethod:
    given, study = resolve_name(given), scope.study
    kind = _kind_of(given, scope)
    with located("size_parameter"):
        if given.size_parameter and kind is not _ESTIMATOR:
            raise ValueError("only an estimator takes this key")
    with located("loss"):
        own_loss = None if given.loss is None or kind.fits_model else scope.loss(given.loss)
    with located("select_on"):
        select_on = scope.check_part(given.select_on or study.select_on)
    aim = study.aim if kind.free or scope.makes_fronts else None
    shared: dict[str, Any] = {
        "label": given.label,
        "role": kind.role,
        "select_on": scope.rows_for_own_members(select_on) if kind.fits_model else select_on,
        "loss": own_loss or aim or study.loss,
        "search_loss": own_loss or (study.aim if kind.free else None) or study.loss,
        "sized": given.sized and not scope.makes_fronts,
        "makes_front": scope.makes_fronts,
        "constraints": tuple(study.constraints or ()),
        "sizes": scope.sizes_on_front,
    }
    if scope.makes_fronts:
        shared["objectives"] = tuple(study.objectives or ERROR)
    choosing = {}
    if scope.makes_fronts or kind.searches:
        choosing = {key: value for key, value in given.options.items() if key in CHOICE_KEYS}
        given = Method(**{key: value for key, value in dict(given).items() if key not in choosing})
    method = kind.bind(given, shared, scope)
    if method.needs_features and not scope.has_features:
        raise ValueError(f"{method.label} needs features, and a data set of predictions has none")
    if not isinstance(method, Search):
        for objective in (*method.objectives, *(limit.objective for limit in method.constraints)):
            if not is_computable(objective):
                raise ValueError(f"only a problem that declares {objective.name!r} can compute it")
    if not (scope.makes_fronts or kind.searches):
        return method
    return replace(method, choice=bind_choice(choosing, method, scope))


def bind_choice(given: dict[str, Any], method: StudyMethod | None, scope: Scope) -> Choice:
    """A method's way of choosing, which falls back on the study's; with None, the study's own."""
    study = scope.study
    objectives = method.objectives if method else study.objectives or ()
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
            by = scope.objective(method.loss)
        elif not (by is None or may_be_own or (isinstance(by, str) and by in (KNEE, *names))):
            by = scope.objective(by)
            scope.check_scorable([by], method.loss if method else study.loss)
    with located("choose_within"):
        within = scope.constraints(given.get("choose_within", study.choose_within))
        for limit in within:
            if names and limit.name not in names:
                raise ValueError(f"{limit.name!r} is none of the objectives, {', '.join(names)}")
    return Choice(on, by, within)
