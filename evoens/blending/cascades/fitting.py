"""`cascade`: from out-of-fold predictions to stages, a front and a cross-validated summary."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from evoens._checks import check_count, make_rng
from evoens._indexes import check_same_index
from evoens._options import option, options_of
from evoens._types import Array, Seed, Table
from evoens.blending.blender import check_limits
from evoens.blending.cascades.cascader import Candidates, Cascader, ScoredRule
from evoens.blending.cascades.confidence import Reliability
from evoens.blending.cascades.results import Cascade, CascadeFront
from evoens.blending.cascades.searches import EVALUATIONS
from evoens.blending.cascades.tables import ModelOutputs, Part, read_outputs
from evoens.blending.forms import BLEND, BLEND_EVALUATIONS, Blender, Combiner, predict
from evoens.blending.results import best_for_their_cost
from evoens.blending.sampling import ENOUGH_OF_A_CLASS, ROWS_OF_A_FOLD
from evoens.blending.validation import BEST_SINGLE, check_folds, summarise
from evoens.measures.metrics import METRICS, MetricLike, check_metric
from evoens.models import Stack
from evoens.rows.holding_out import check_groups

CASCADE, BEST_BLEND = "cascade", "best blend"


def cascade(
    predictions: Table | Mapping[Any, ArrayLike],
    y: ArrayLike,
    metric: "MetricLike | None" = None,
    *,
    costs: ArrayLike | Mapping[Any, float] | None = None,
    max_cost: float | None = None,
    max_models: int | None = None,
    confidence: Table | Mapping[Any, ArrayLike] | None = None,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    folds: int = 5,
    evaluations: int = EVALUATIONS,
    random_state: Seed = None,
) -> Cascade:
    """Find which classifiers to call, and in which order, so that easy rows stop early.

    Evolution searches the order, the weights, and how unsure a row must be to take each stage.
    The whole method is then cross-validated, beside the best single model and the best blend that
    the same limits allow. Regression is refused, as a value does not say how sure it is.

    Parameters
    ----------
    predictions : DataFrame, dict or array
        Each model's out-of-fold predictions, in any form that `blend` takes but ranks; or its
        labels, if it has a `confidence`.
    y : array-like of shape (rows,)
        The true labels, in the same order of rows.
    metric : str, Metric, function or scikit-learn scorer, optional
        What to optimise; by default "log_loss", or "accuracy" if there is a `confidence`. For a
        metric of labels, such as "f1", the thresholds are found too.
    costs : dict, Series or array-like, optional
        What a call of each model costs for one row, in any unit; by name or in order. By default 1.
    max_cost : float, optional
        The most that a row may cost on average. The best cascade that is a standard error within
        it is kept, so that the limit holds on new rows, both with and without `sample_weight`.
        With none, it is the cheapest whose expected loss is within 1% of the best's.
    max_models : int, optional
        The most stages; by default 8.
    confidence : DataFrame, dict or array, optional
        For each model that gives labels, a number for each row that says how sure it is, on any
        scale, rising or not. A constant will do for a model that has none. A label that is no
        class counts as no opinion, with a warning. Models not named here give probabilities.
    sample_weight : array-like of shape (rows,), optional
        The weight of each row in the metric and in the mean cost.
    groups : array-like of shape (rows,), optional
        Rows with the same value stay in one fold of the cross-validation.
    classes : array-like, optional
        The label of each predicted column; by default the sorted labels. Give them all if `y`
        lacks one.
    folds : int, default=5
        The folds of the cross-validation, or 0 for none.
    evaluations : int, default=10000
        How many cascades evolution tries, after the simple ones that it starts from. A fold
        needs no front, and tries a fifth as many, so the summary is a little pessimistic.
    random_state : int or Generator, optional
        Seeds the folds and the searches.

    Returns
    -------
    Cascade
        With the `stages`, the `summary`, the `front`, and `predict` for new rows.

    Notes
    -----
    `evoens.models.Stages` gives the rule that a cascade follows, and `CascadeSelection` is the
    problem that is searched.

    **The expected loss.** A search on the labels alone would fit their noise. So a cascade is
    judged by the loss to expect if a guide is right, which is 85% the stack of all models and 15%
    the labels. For a metric of labels that loss is the error rate, with classes weighted by their
    thresholds, and otherwise it is the Brier score. `metric` then filters the front.

    **The search** starts from small stacks, called cheapest first with one margin. It keeps every
    non-dominated cascade, and draws parents evenly over the loss and the logarithm of the cost, and
    near `max_cost`. It sees a sample of 2,000 rows for each class, up to 8,000 in all, but with at
    least 150 of each.

    **A label and a confidence** become probabilities by a logistic regression of being right, on
    the label and the rank of the confidence. The other classes share the rest as that label's past
    mistakes did. If all models give labels and there are over 32 classes, memory is saved by a
    shortlist for each row: the labels named for it, with the other classes sharing evenly. There
    are then no thresholds, the summary's blend is a mean, and ``evoens cascade`` writes no
    probabilities.

    References
    ----------
    .. [1] Viola and Jones, "Rapid object detection using a boosted cascade of simple features",
       CVPR 2001.
    .. [2] Chen, Zaharia and Zou, "FrugalML: how to use ML prediction APIs more accurately and
       cheaply", NeurIPS 2020.

    Examples
    --------
    >>> import numpy as np
    >>> from evoens import cascade
    >>> signal, noise = np.random.default_rng(0).normal(size=(2, 2000))
    >>> y = signal + 0.2 * noise > 0
    >>> rough, fine = 1 / (1 + np.exp([-4 * signal, -8 * signal - 1.2 * noise]))
    >>> out_of_fold, costs = {"rough": rough, "fine": fine}, {"rough": 1, "fine": 100}
    >>> found = cascade(out_of_fold, y, costs=costs, max_cost=30, folds=0, random_state=0)
    >>> list(found.stages.index), found.cost <= 30
    (['rough', 'fine'], True)
    >>> found.predict_labels({"rough": [0.01, 0.5], "fine": [np.nan, 0.9]})
    array([False,  True])
    """
    rng = make_rng(random_state)
    check_folds(folds)
    check_count("evaluations", evaluations, least=0)
    if y is None:
        raise ValueError("cascade needs the true labels, y")
    check_same_index(
        predictions=predictions,
        confidence=confidence,
        y=y,
        sample_weight=sample_weight,
        groups=groups,
    )
    checked = check_metric(metric or ("log_loss" if confidence is None else "accuracy"))
    with options_of(cascade):
        table = read_outputs(predictions, confidence, y, checked, classes, sample_weight, costs)
    table = replace(table, groups=check_groups(groups, table.truth.n_rows))
    if max_cost is not None and costs is None:
        raise ValueError(f"{option('max_cost')} needs {option('costs')}, one for each model")
    if max_models is not None:
        check_count("max_models", max_models)
    return fit_cascade(table, Cascader(checked, max_cost, max_models, evaluations), folds, rng)


def fit_cascade(
    given: ModelOutputs, cascader: Cascader, folds: int, rng: np.random.Generator
) -> Cascade:
    """What `cascade` does once its arguments are checked."""
    # Ties and random draws follow the order of the models, so theirs in the table must not count.
    order = np.lexsort([np.array(list(map(str, given.names))), given.costs])
    outputs = {given.names[model]: given.outputs[given.names[model]] for model in order}
    table = replace(given, outputs=outputs, costs=given.costs[order])
    metric, every_row = cascader.metric, np.arange(table.truth.n_rows)
    reliabilities = table.reliabilities(every_row)
    part = table.part(every_row, reliabilities)
    blender = _rival(part, cascader)

    in_a_fold = replace(cascader, evaluations=cascader.evaluations // 5, wants_front=False)

    def fit(
        cascader: Cascader, part: Part, rng: np.random.Generator
    ) -> tuple[Candidates, ScoredRule, dict[str, Combiner]]:
        candidates = cascader.search(part, rng)
        blends, _ = blender.fit(part.pool, part.groups, rng)
        rivals = {BEST_SINGLE: blends[BEST_SINGLE], BEST_BLEND: blends[BLEND]}
        return candidates, cascader.choose(candidates, part), rivals

    def score_rival(rival: Combiner, training: Part, scored: Part) -> float:
        threshold = training.threshold(metric, predict(training.pool, rival))
        return scored.score(metric, predict(scored.pool, rival), threshold)

    def score_fold(training_rows: Array, held_rows: Array) -> dict[str, float]:
        rows = part.sample(training_rows, ROWS_OF_A_FOLD, ENOUGH_OF_A_CLASS, fold_rng)
        own_reliabilities = table.reliabilities(rows)
        training, held_out = (table.part(own, own_reliabilities) for own in (rows, held_rows))
        _, chosen, rivals = fit(in_a_fold.for_rows(training), training, fold_rng)
        scores = {name: score_rival(rival, training, held_out) for name, rival in rivals.items()}
        prediction, _ = held_out.run(chosen.rule)
        return scores | {CASCADE: held_out.score(metric, prediction, chosen.threshold)}

    search_rng, fold_rng = rng.spawn(2)  # so that the stages do not depend on the folds
    cascader = cascader.for_rows(part)
    candidates, chosen, rivals = fit(cascader, part, search_rng)
    figures = {CASCADE: _figures(chosen)}
    for name, rival in rivals.items():
        is_kept = (rival.weights if isinstance(rival, Stack) else rival) != 0
        sizes = {"members": int(is_kept.sum()), "cost": float(table.costs @ is_kept)}
        figures[name] = sizes | {"loss": score_rival(rival, part, part)}
    fitted = pd.DataFrame(figures.values(), list(figures))
    summary = summarise(table.truth, table.groups, score_fold, folds, fold_rng, metric, fitted)

    tried = (cascader.try_out(rule, part) for rule in candidates.thinned())
    trials = [chosen, *(trial for trial in tried if trial.is_affordable)]
    in_given_order = (
        trial._replace(rule=trial.rule._replace(members=order[trial.rule.members]))
        for trial in trials
    )
    points = [describe(given, reliabilities, cascader, trial) for trial in in_given_order]
    points_table, on_front = best_for_their_cost(
        pd.DataFrame(map(_figures, trials)), points, metric
    )
    whole = figures[BEST_SINGLE]["loss"]
    front = CascadeFront(points_table, "cost", metric.name, whole, on_front)
    return replace(points[0], summary=summary, front=front)


def describe(
    table: ModelOutputs,
    reliabilities: Mapping[Any, Reliability],
    cascader: Cascader,
    trial: ScoredRule,
) -> Cascade:
    """A trial of the table's models as the result that users get."""
    used = [table.names[member] for member in trial.rule.members]
    assert table.truth.classes is not None
    return Cascade(
        trial.rule,
        pd.Series(table.costs, table.names, name="cost"),
        trial.shares,
        cascader.metric.name,
        table.truth.classes,
        trial.threshold,
        cascader.metric.positive,
        scores={name: table.scores[name] for name in used if name in table.scores},
        reliabilities={name: reliabilities[name] for name in used if name in reliabilities},
    )


def _figures(trial: ScoredRule) -> dict[str, float]:
    return {"members": len(trial.shares), "cost": trial.cost, "loss": trial.score}


def _rival(part: Part, cascader: Cascader) -> Blender:
    """What `blend` would do within the same limits. A stack cannot weigh a shortlist's places."""
    metric, in_order = cascader.metric, np.arange(len(part.pool))
    limits = check_limits(part.pool, in_order, cascader.max_cost, cascader.max_models)
    if part.shortlists is None:
        return Blender.of(part.pool, metric, "auto", limits, BLEND_EVALUATIONS)
    of_places = METRICS["accuracy" if metric.reads_labels else "log_loss"]
    return Blender.of(part.pool, of_places, "mean", limits, BLEND_EVALUATIONS)
