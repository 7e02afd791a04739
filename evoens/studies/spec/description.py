"""What a study file may say. Whether the names in it exist is checked when it is run."""

import functools
import itertools
import os
import pickle
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import PurePath
from typing import Annotated, Any, Literal, Self, TypeAlias

import joblib
import numpy as np
import pydantic
from pydantic import BeforeValidator, ConfigDict, Field, field_validator, model_validator

from evoens._types import Task
from evoens.measures import Metric

MAX_CELLS = 5_000_000
MEASURED = "measured"  # as a pool's costs
TABLE, MIXED = "predictions", "mixed"  # the `learner` of a pool that has no one learner
_USUAL_POOL_SIZE = 100
_KEYS_OF_ONE_LEARNER = ("sampling_rate", "replacement", "feature_share", "parameters")


def _as_list(value: object) -> object:
    if isinstance(value, np.ndarray):
        return value.tolist()
    return list(value) if isinstance(value, tuple | range) else value


Count: TypeAlias = Annotated[int, Field(ge=1, le=MAX_CELLS)]
Share: TypeAlias = Annotated[float, Field(gt=0, le=1)]
Label: TypeAlias = Annotated[str, Field(min_length=1)]
Selection: TypeAlias = Literal["validation", "training", "out_of_bag"]
Listed = BeforeValidator(_as_list)
PoolGrid: TypeAlias = Annotated[
    dict[str, Any],
    BeforeValidator(lambda pool: pool if isinstance(pool, dict) else {"learner": pool}),
]


class _Table(pydantic.BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)


class Split(_Table):
    """Shares of the rows. Whatever they leave over is not used."""

    train: Share = 0.5
    validation: Annotated[float, Field(ge=0, le=1)] = 0.25
    test: Share = 0.25

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if (total := self.train + self.validation + self.test) > 1 + 1e-9:
            raise ValueError(f"train, validation and test add up to {total:g}, which is above 1")
        return self


class DataSettings(_Table):
    """A data set. Other keys are its `metric` and `loss`, and the options of `load_dataset`."""

    model_config = ConfigDict(extra="allow")

    source: Any = None
    label: Label | None = None

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, value: object) -> object:
        return value if isinstance(value, dict | cls) else {"source": value}

    @property
    def terms(self) -> dict[str, Any]:
        """What it is judged by, where that is not the study's."""
        own = self.model_extra or {}
        return {key: own[key] for key in ("metric", "loss") if own.get(key) is not None}

    @property
    def options(self) -> dict[str, Any]:
        return {k: v for k, v in (self.model_extra or {}).items() if k not in ("metric", "loss")}


class PoolSettings(_Table):
    """How the members that a repeat's methods share are fitted."""

    learner: Any = "random_forest"
    members: Annotated[dict[Label, Any], Field(min_length=1)] | None = None
    costs: Any = None
    size: Annotated[int, Field(ge=1, le=100_000)] | None = None  # None is all that there are
    sampling_rate: Share | None = None
    replacement: bool | None = None
    feature_share: Share | None = None
    parameters: dict[str, Any] = {}
    label: Label | None = None


class MethodSettings(_Table):
    """A method. The other keys are its own options."""

    model_config = ConfigDict(extra="allow")

    name: Any
    label: Label | None = None
    select_on: Any = None
    loss: Any = None
    sized: bool = True
    size_parameter: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, value: object) -> object:
        return value if isinstance(value, dict | cls) else {"name": value}

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class Study(_Table):
    """Describe a study: data sets x pools x methods x sizes x repeats x folds x runs.

    The parameters are the keys of a study file. Where a file has an import path, Python may pass
    the object itself. Only their form is checked here; `run_study` checks the rest before any work.

    Parameters
    ----------
    datasets : list
        Each a path, a name, a `Dataset`, or a dict with `source`, `label`, options of
        `load_dataset`, and its own `metric` (at which methods then aim) or `loss`.
    pools : list, optional
        Each a learner's name or a dict, in which a list in place of a value makes a grid.

        - `learner`: "random_forest" (the default), "extra_trees", "adaboost" (for classes), "tree"
          (unpruned, on stratified samples: half of the rows, or as many as there are with
          replacement), "mlp" (bagged, of 16 hidden units), an estimator, or "predictions" (the
          members of a table of predictions; implied if all the data sets are such tables).
        - `size`: 100 by default. Of `members` or a table, each repeat draws this many, or all.
        - `sampling_rate`, `replacement`: each member's share of the rows, and how they are drawn.
        - `feature_share`: the features tried at each split, or given to each bagged member.
        - `parameters`, `label`: the learner's own parameters, and the name in the results.
        - `members`: in place of `learner`, a dict of estimators, learners' names, or dicts with
          `learner` and `parameters`. One with a `ColumnTransformer` gets the table as it was read.
          Other pipelines get one-hot text, then unscaled numbers, with medians for gaps if needed.
        - `costs`: a number for each of `members`, by name; or "measured", the microseconds for a
          row in a batch of 1,000. Only then do a method's own models have a cost too.
    methods : list, optional
        Each a name, function, estimator or strategy, or a dict with `name`, its own options and
        the keys below; by default those of `compare`. A list in place of an option makes a grid,
        unless the option takes a list, or is your own and defaults to neither number nor string.

        - `label`, `grid`: the name in the results, and a dict of options with lists of values.
        - `select_on`, `loss`: in place of the study's. An estimator's `loss` is its own parameter.
        - `sized`: False to run it once, with no size. Your pruner then gets ``size=None``.
        - `size_parameter`: the parameter of an estimator that receives the size.

        Strategies and "search" also take the keys of `recipe`, and these:

        - `problem`: "TreeSelection", "WeightOptimisation", "ROCOptimisation", "PatternSelection",
          "StackSelection", "CascadeSelection" or your own. Unknown keys go to its constructor.
        - `strategy`: for "search", a name or a dict; "one_plus_one", or for fronts "nsga2".
        - `objectives`, `constraints`: in place of the study's, and in addition to the study's.
        - `size`, `evaluations`, `max_time`: fixed members, the budget, and a limit in seconds.
        - `choose_by`, `choose_within`, `choose_on`: as below, and other rows to choose on, where
          the loss chooses by default. In a study of fronts every method takes these three.
    sizes : list of int, default=[10]
        The numbers of members to keep. The default is never more than a pool has.
    repeats : int, default=10
        How many splits to draw, each with new pools.
    folds : int, optional
        Test on each fold in turn within a repeat. The other rows are divided as in `split`.
    seed : int, default=0
        The seed of every random choice. A cell's own seed also depends on its keys and labels.
    task : {"classification", "regression"}, optional
        By default that of each data set.
    split : dict, optional
        The shares `train`, `validation` (which may be 0) and `test`; by default 0.5, 0.25 and 0.25.
        Their sum may be below 1. A class too rare for every part goes to training, then to test.
    fixed_split : bool, default=False
        Whether every repeat has the same split. Such repeats count as one observation.
    select_on : {"validation", "training", "out_of_bag"}, default="validation"
        The rows on which methods judge members. Out of bag, a member's prediction for a row or
        group that it saw is replaced by the mean of those that did not, which flatters small sets.
    loss : str, Metric or dict, optional
        What methods optimise; by default cross-entropy, or squared error. A dict is such as
        ``{"name": "cross_entropy", "eps": 0.001}`` or ``{"function": f, "direction": "max"}``.
    evaluations : int, optional
        The budget of each search that sets none itself; by default 5,000, or 1,000 for a problem
        that fits members, 300 for "stack" and 10,000 for "cascade".
    measures : list, optional
        Further columns: metrics or scorers, on the test rows; functions of an `Outcome`; or any
        metric, objective or diversity measure as "ROWS:NAME" or "ROWS:NAME:LOSS", such as
        "test:error:zero_one". ROWS is training, validation, out_of_bag or test.
    metric : str or Metric, optional
        The column or metric that ranks; by default "brier", "squared" or for fronts "test_utility".
    higher_is_better : bool, optional
        The direction of `metric`, if one of your measures returns it.
    aim : str or Metric, optional
        Replaces `loss` in a front's "error" and in the methods, except that most classical pruners
        keep the loss of their papers. "metric" stands for the metric that ranks.
    control : str, optional
        The label of the method that the others are tested against.
    runs : int, default=1
        How often each method runs on one pool, each time with another seed.
    groups, time : str or array-like, optional
        The column that tells related rows, and the one that puts rows in time order. Rows of one
        moment stay together. With both, a row whose group is in an earlier part is left out.
    objectives : list, optional
        Two or more objectives, with which every method gives a front.
    constraints : list of Constraint or dict, optional
        Limits that searches, and all fronts, keep to. The column `feasible` says who else did.
    recipe : dict, optional
        How named strategies, except "random_search", look for a front. The default is "combined"
        and "baselines", where they apply; a method that sets any of these keys gets no default.

        - `search_on`: "validation", "training", "out_of_bag", "synthetic" (4,000 unlabelled rows
          near the non-test ones) or "combined": fidelity on synthetic rows, weighted 0.6, and equal
          parts of the squared error out of bag and, if they are the selection rows, on validation.
        - `search_objectives`: a list, or stand-ins such as ``{"error": "fidelity"}``.
        - `search_loss`: the loss behind "error" during the search.
        - `start_from`: "baselines", or a list of pruners, whose answers start the search.
    choose_by : str, Metric or callable, optional
        What picks the point of a front that the ordinary scores describe: an objective (by default
        the first), "knee", a metric, or a function of a candidate, which is minimised.
    choose_within : dict or list of Constraint, optional
        The worst values allowed in that point's objectives. If none qualifies, scores are empty.
    reference_point : list or dict of float, optional
        That of the hypervolume, in the objectives' units; by default 1.1 on their scales.
    bounds : list or dict of (float, float), optional
        The two ends of a linear scale for each objective, in place of those in `load_results`.

    Notes
    -----
    Without `objectives`, a strategy keeps `size` members and its lowest error wins. One that trades
    objectives off searches error and ambiguity, or member error if the loss has no ambiguity.

    Your function may return weights, a row of them for each point of a front, or a pair of either
    and the evaluations spent. Without `objectives`, its best feasible point within `size` counts.
    Its `evaluations`, `objectives`, `loss` and `constraints` get the study's if they lack defaults.

    "auto" and "compressed" default to ``use_labels=True``. Without `max_leaves`, "compressed" has
    at most the nodes of `size` average members, and the estimator's default leaves. "stack"
    searches `StackSelection` from forward selection. "evolve_patterns" searches `PatternSelection`
    for ambiguity, then error, at the pool's `sampling_rate` or 0.1. Cascades lower expected loss.

    Examples
    --------
    >>> from evoens.studies import Study
    >>> study = Study(datasets=["cancer"], methods=["first", "greedy"], sizes=[10, 5])
    >>> study.sizes, study.repeats
    ([5, 10], 10)
    """

    datasets: Annotated[list[DataSettings], Listed, Field(min_length=1)]
    pools: Annotated[list[PoolGrid], Listed, Field(min_length=1)] = [{}]
    methods: Annotated[list[MethodSettings], Listed, Field(min_length=1)] | None = None
    sizes: Annotated[list[Count], Listed, Field(min_length=1)] = [10]
    repeats: Count = 10
    folds: Annotated[int, Field(ge=2)] | None = None
    seed: Annotated[int, Field(ge=0)] = 0
    task: Task | None = None
    split: Split = Split()
    fixed_split: bool = False
    select_on: Selection = "validation"
    loss: Any = None
    evaluations: Annotated[int, Field(ge=1)] | None = None
    measures: Annotated[list[Any], Listed] = []
    metric: Any = None
    higher_is_better: bool | None = None
    aim: Any = None
    control: Label | None = None
    runs: Count = 1
    groups: Any = None
    time: Any = None
    objectives: Annotated[list[Any], Listed, Field(min_length=2)] | None = None
    constraints: Annotated[list[Any], Listed] | None = None
    recipe: dict[str, Any] | None = None
    choose_by: Any = None
    choose_within: Any = None
    reference_point: Annotated[Any, Listed] = None
    bounds: Annotated[Any, Listed] = None

    def __init__(self, /, **keys: Any) -> None:
        with located(""):
            super().__init__(**keys)

    @field_validator("sizes")
    @classmethod
    def _distinct(cls, sizes: list[int]) -> list[int]:
        return sorted(set(sizes))


def expand_grid(table: Mapping[str, Any], most: int = 10_000) -> Iterator[PoolSettings]:
    """One labelled pool for each combination of the table's list values."""
    axes = {key: value if isinstance(value, list) else [value] for key, value in table.items()}
    if not 0 < np.prod([len(axis) for axis in axes.values()], dtype=float) <= most:
        raise ValueError(f"its lists must make from 1 to {most:,} combinations")
    for values in itertools.product(*axes.values()):
        chosen = dict(zip(axes, values, strict=True))
        pool = _of_its_kind(PoolSettings(**chosen))
        shown = [
            key
            for key in ("size", *_KEYS_OF_ONE_LEARNER)
            if (isinstance(table.get(key), list) if pool.label else key in table)
        ]
        words = [pool.label or name_of(pool.learner)]
        for key in shown:
            pairs = pool.parameters if key == "parameters" else {key: getattr(pool, key)}
            words += [f"{name}={plain(value)}" for name, value in pairs.items()]
        yield pool.model_copy(update={"label": " ".join(words)})


def _of_its_kind(pool: PoolSettings) -> PoolSettings:
    """The pool with the defaults of its kind: of one learner, mixed, or drawn from a table."""
    given = pool.model_fields_set
    if pool.members is not None:
        kind, unused = "a pool of named members", {"learner", *_KEYS_OF_ONE_LEARNER}
        defaults: dict[str, Any] = {"learner": MIXED}
    elif isinstance(pool.learner, str) and pool.learner == TABLE:
        kind, unused, defaults = "a table of predictions", {"costs", *_KEYS_OF_ONE_LEARNER}, {}
    else:
        kind, unused = "a pool of one learner", {"costs"}
        defaults = {"size": pool.size or _USUAL_POOL_SIZE}
    if wrong := sorted(given & unused):
        raise KeyedError(f"{wrong[0]}: {kind} does not take this key")
    return pool.model_copy(update=defaults)


class KeyedError(ValueError):
    """An error whose message starts with the key that caused it."""


@contextmanager
def located(key: str) -> Iterator[None]:
    """Turn a complaint into one line that starts with the full key, as in `methods[2].k: `."""
    try:
        yield
    except pydantic.ValidationError as error:
        first = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
        path = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in first["loc"])
        message = {
            "extra_forbidden": "unknown key",
            "missing": "this key is required",
            "value_error": first["msg"].removeprefix("Value error, "),
        }.get(first["type"], f"{first['msg'].lower()}, got {first['input']!r:.60}")
        raise KeyedError(f"{(key + path).lstrip('.')}: {message}") from None
    except KeyedError as error:
        raise KeyedError(f"{key}{'' if str(error)[0] == '[' else '.'}{error}") from None
    except (ValueError, TypeError) as error:
        raise KeyedError(f"{key}: {error}") from None


def check_keys(options: Mapping[str, Any], known: Collection[str]) -> None:
    for key in options:
        if key not in known:
            listed = ", ".join(sorted(known)) or "none"
            raise KeyedError(f"{key}: unknown key; the options are: {listed}")


def name_of(thing: object) -> str:
    if isinstance(thing, str):
        return thing
    if isinstance(thing, Metric):
        return thing.name
    if isinstance(thing, functools.partial):
        return name_of(thing.func)
    return str(getattr(thing, "__name__", type(thing).__name__))


def plain(value: Any) -> Any:
    """Settings as JSON values that are the same in every process, so that they can be compared."""
    if value is None or isinstance(value, str | int | float):
        return str(value) if isinstance(value, float) and not np.isfinite(value) else value
    if isinstance(value, np.generic):
        return plain(value.item())
    if isinstance(value, PurePath):
        return os.fspath(value)
    if isinstance(value, Mapping | pydantic.BaseModel):
        return {str(key): plain(item) for key, item in dict(value).items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, functools.partial):
        return plain({"name": value.func, "arguments": value.args, **value.keywords})
    if hasattr(value, "__qualname__"):
        return value.__qualname__
    if hasattr(value, "get_params"):
        return {"name": name_of(value), **plain(value.get_params(deep=False))}
    if fields := getattr(value, "__dataclass_fields__", None):
        return {"name": name_of(value), **{key: plain(getattr(value, key)) for key in fields}}
    if isinstance(value, Metric):
        keys = ("name", "function", "direction", "response", "threshold", "positive")
        return {key: plain(getattr(value, key)) for key in keys}
    if type(value).__module__.startswith("evoens."):  # its pickle may change with any release
        return name_of(value)
    try:
        return f"{name_of(value)} {joblib.hash(value)}"
    except (pickle.PicklingError, TypeError, AttributeError):  # it holds a lambda, or a lock
        return name_of(value)
