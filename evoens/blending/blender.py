"""`blend`: from out-of-fold predictions to weights, a front and a cross-validated summary."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from evoens._checks import check_count, check_name, make_rng
from evoens._indexes import check_same_index
from evoens._options import option, options_of
from evoens._types import Array, Seed, Table, Task
from evoens._warning import warn
from evoens.blending.climbing import ModelLimits
from evoens.blending.forms import BLEND, BLEND_EVALUATIONS, Blender, Combiner, Form
from evoens.blending.leaks import doubts
from evoens.blending.results import Blend, BlendFront, best_for_their_cost
from evoens.blending.sampling import ROWS_OF_A_FOLD, canonical_order, sample_rows, take
from evoens.blending.scores import Reading
from evoens.blending.tables import read_table
from evoens.blending.validation import BEST_SINGLE, check_folds, summarise
from evoens.measures.metrics import MetricLike, check_metric
from evoens.models import Stack
from evoens.pool import Pool
from evoens.problems.built_in import affordable
from evoens.rows.holding_out import check_groups


def blend(
    predictions: Table | Mapping[Any, ArrayLike],
    y: ArrayLike,
    metric: "MetricLike | None" = None,
    *,
    form: Form | Literal["auto"] = "auto",
    costs: ArrayLike | Mapping[Any, float] | None = None,
    max_cost: float | None = None,
    max_models: int | None = None,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    task: Task | None = None,
    classes: ArrayLike | None = None,
    folds: int = 5,
    evaluations: int = BLEND_EVALUATIONS,
    random_state: Seed = None,
) -> Blend:
    """Find the weighted mean or the stack of some models' predictions that scores best.

    The weights are regularised, the more so the fewer the rows. The whole method is then
    cross-validated, to show how much of the gain will hold on new rows. A model that scores
    suspiciously well, or worse than chance, gets a warning.

    Parameters
    ----------
    predictions : DataFrame, dict or array
        Each model's out-of-fold predictions: values, probabilities of the second of two classes,
        or those of every class. A pandas or polars table has a column for each model, or for
        each model and class, named ``model_class`` or in two levels. A dict maps names to arrays.
        An array has shape (rows, models), (models, rows) or (models, rows, classes). Logits may
        stand for probabilities, and so may margins or ranks under a metric such as "roc_auc" or
        "f1". The order of the models changes nothing.
    y : array-like of shape (rows,)
        The true labels or values, in the same order of rows.
    metric : str, Metric, function or scikit-learn scorer, optional
        What to optimise; by default "log_loss", or "rmse" for regression. For a metric of labels,
        such as "f1", the thresholds are found too, unless ``Metric("f1", threshold=0.5)`` fixes
        one. Accuracy with more than two classes needs none.
    form : {"auto", "mean", "stack"}, default="auto"
        A mean has weights from 0 that sum to 1. A stack has signed weights and offsets, on
        log-probabilities or values. "auto" takes the stack if it cross-validates clearly better,
        and never under a metric that refuses negative values, such as a Poisson deviance.
    costs : dict, Series or array-like, optional
        What each model costs if it is kept, such as its prediction time; by name or in order.
    max_cost : float, optional
        The most that the kept models may cost together.
    max_models : int, optional
        The most models to keep.
    sample_weight : array-like of shape (rows,), optional
        The weight of each row in the metric.
    groups : array-like of shape (rows,), optional
        Rows with the same value stay in one fold of the cross-validation.
    task : {"classification", "regression"}, optional
        By default told from the metric, or else from `y` and the predictions.
    classes : array-like, optional
        The label of each predicted column; by default the sorted labels of `y`.
    folds : int, default=5
        The folds of the cross-validation, or 0 for none.
    evaluations : int, default=100
        How many weightings evolution tries after hill climbing; ten times as many for the
        front, and under a limit.
    random_state : int or Generator, optional
        Seeds the folds and the searches.

    Returns
    -------
    Blend
        With the `form`, the `weights`, the `summary`, the `front`, and `predict` for new rows.

    Notes
    -----
    **A mean** minimises the metric plus a penalty that fades as the rows grow in number. For a
    smooth metric, that is the sum of the squared weights. For one that moves in steps, such as AUC
    or F1, it is the Brier score after the best linear recalibration, with a ridge of its own. Hill
    climbing [1]_ gives the starting points, and NSGA-II goes on from them. Only weights that score
    at least as well as the best single model are kept.

    **A stack** [2]_ has the convex fit of `StackSelection`. Under a limit, and for the front,
    forward selection and then NSGA-II choose its models. They rate subsets by a quadratic estimate
    from one fit of all the models, and the best subsets are then fitted in full.

    **The form.** Five-fold cross-validation, on about 3,000 rows at most, measures how much the
    fitted rows flatter the stack's lead. The stack is taken if the rest of its lead is over one
    standard error. Under a smooth metric of probabilities it is the safer form, so any lead will
    do.

    **Thresholds** for more than two classes are the classes' shares, raised to whichever power of
    0, 1/4, 1/2, 3/4 and 1 scores best; to move each by itself would fit noise. For two classes and
    a metric of your own, the search keeps the threshold that suits the plain mean, and the best one
    is found afterwards.

    **Scores** in place of probabilities go through a sigmoid or softmax. Under a metric of order,
    or of labels with a free threshold, they are first scaled to a standard deviation of 2, and
    ranks become ``(rank - 0.5) / rows`` instead.

    **The summary's** folds are stratified by class. Each chooses the form and the best single model
    anew, so the blend's score need not be that of either form. A fold is fitted on about 20,000
    rows at most, or enough to hold 1,000 of the rarest class, so with very many rows and models the
    summary understates a stack. The final weights use all rows.

    References
    ----------
    .. [1] Caruana, Niculescu-Mizil, Crew and Ksikes, "Ensemble selection from libraries of
       models", ICML 2004.
    .. [2] Breiman, "Stacked regressions", Machine Learning 24, 1996.

    Examples
    --------
    >>> import numpy as np
    >>> from evoens import blend
    >>> rng = np.random.default_rng(0)
    >>> y, error = rng.normal(size=(2, 2000))
    >>> out_of_fold = {"high": y + error, "low": y - error, "noisy": y + rng.normal(0, 3, 2000)}
    >>> found = blend(out_of_fold, y, metric="mae", random_state=0)
    >>> found.weights.round(2).to_dict()
    {'high': 0.5, 'low': 0.5, 'noisy': 0.0}
    >>> found.predict({"low": [1.0], "high": [2.0]}).round(2)
    array([1.5])
    """
    rng = make_rng(random_state)
    check_name("form", form, ("auto", "mean", "stack"))
    check_folds(folds)
    check_count("evaluations", evaluations, least=0)
    if y is None:
        raise ValueError("blend needs the true values, y")
    check_same_index(predictions=predictions, y=y, sample_weight=sample_weight, groups=groups)
    given = None if metric is None else check_metric(metric)
    with options_of(blend):
        settings = {"classes": classes, "sample_weight": sample_weight, "costs": costs}
        task = task or (None if given is None else given.task)
        pool, readings, counting = read_table(predictions, y, task, given, **settings)
    checked = check_metric(given or ("rmse" if pool.classes is None else "log_loss"), pool.task)
    order = canonical_order(pool)
    limits = check_limits(pool, order, max_cost, max_models)
    group_codes = check_groups(groups, pool.n_rows)
    for doubt in doubts(pool, _names(pool), counting):
        warn(doubt)

    blender = Blender.of(pool, checked, form, limits, evaluations)
    search_rng, fold_rng = rng.spawn(2)  # so that the weights do not depend on the folds
    found, points = _fit(pool, order, blender, group_codes, search_rng)
    blends, table = _describe(pool, readings, blender, [*found.values(), *points])
    fitted = table[: len(found)].set_axis(list(found))

    def score_fold(training_rows: Array, held_rows: Array) -> dict[str, float]:
        rows = sample_rows(pool, training_rows, ROWS_OF_A_FOLD, fold_rng)
        training = take(pool, rows, order)
        own_groups = None if group_codes is None else group_codes[rows]
        found, _ = blender.fit(training, own_groups, fold_rng)
        held_out = take(pool, held_rows, order)
        return {name: blender.scores(each, training, held_out)[1] for name, each in found.items()}

    shown = fitted.drop(columns="cost") if pool.costs is None else fitted
    summary = summarise(pool, group_codes, score_fold, folds, fold_rng, checked, shown)
    candidates = [*map(list(found).index, (BEST_SINGLE, BLEND)), *range(len(found), len(table))]
    points_table, on_front = best_for_their_cost(table.loc[candidates], blends, checked)
    against, whole = "members" if pool.costs is None else "cost", fitted.loc[BEST_SINGLE, "loss"]
    front = BlendFront(points_table, against, checked.name, whole, on_front)
    return replace(blends[0], summary=summary, front=front)


def _fit(
    pool: Pool, order: Array, blender: Blender, groups: Array | None, rng: np.random.Generator
) -> tuple[dict[str, Combiner], list[Combiner]]:
    """What stands behind each row of the summary, and the front of the blend's form."""
    found, searches = blender.fit(take(pool, np.arange(pool.n_rows), order), groups, rng)
    is_stack = isinstance(found[BLEND], Stack)
    points = searches.stack.front() if is_stack else searches.mean.front()
    places = order.argsort()

    def restored(combiner: Combiner) -> Combiner:
        if isinstance(combiner, Stack):
            return combiner._replace(weights=combiner.weights[places])
        return combiner[places]

    return {name: restored(each) for name, each in found.items()}, list(map(restored, points))


def check_limits(
    pool: Pool, order: Array, max_cost: float | None, max_models: int | None
) -> ModelLimits:
    if max_cost is not None:
        if pool.costs is None:
            raise ValueError(f"{option('max_cost')} needs {option('costs')}, one for each model")
        affordable(pool, max_cost)
    if max_models is not None:
        max_models = min(check_count("max_models", max_models), len(pool))
    costs = np.ones(len(pool)) if pool.costs is None else pool.costs[order]
    return ModelLimits(costs, max_cost, max_models)


def _names(pool: Pool) -> list[Any]:
    return pool.names or list(range(len(pool)))


def _describe(
    pool: Pool, readings: Mapping[Any, Reading], blender: Blender, combiners: list[Combiner]
) -> tuple[list[Blend], pd.DataFrame]:
    """Each as a `Blend`, and a table of their sizes, costs and scores on the pool's rows."""
    blends, rows = [], []
    for combiner in combiners:
        weights, offsets, floors = (
            combiner if isinstance(combiner, Stack) else (combiner, None, None)
        )
        threshold, score = blender.fitted(pool, combiner)
        blends.append(
            Blend(
                pd.Series(weights, index=_names(pool), name="weight"),
                blender.metric.name,
                pool.classes,
                threshold,
                blender.metric.positive,
                offsets=offsets,
                floors=floors,
                scores=readings or None,
            )
        )
        size = np.count_nonzero(weights)
        cost = size if pool.costs is None else math.fsum(pool.costs[weights != 0])
        rows.append({"members": size, "cost": float(cost), "loss": score})
    return blends, pd.DataFrame(rows)
