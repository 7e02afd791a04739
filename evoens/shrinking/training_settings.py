"""What a fitted model of another library says about how it was trained."""

from collections.abc import Iterator

import numpy as np
from sklearn import linear_model
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import StackingRegressor

from evoens._types import Array, Model
from evoens.models.boosters import as_booster, is_a, is_bare_catboost
from evoens.models.families import LogLink
from evoens.shrinking.wrappers import split_pipeline

_POWERS = {  # Tweedie's power for each objective that has a log link
    **dict.fromkeys(("poisson", "count:poisson", "cross_entropy_lambda"), 1.0),
    **dict.fromkeys(("gamma", "reg:gamma", "survival:aft", "survival:cox"), 2.0),
    **dict.fromkeys(("tweedie", "reg:tweedie", "reg:squaredlogerror"), 1.5),
}
_RANKING = ("lambdarank", "rank", "yetirank", "pairlogit", "query", "lambdamart", "stochastic")
_MONOTONE_SETTINGS = ("monotonic_cst", "monotone_constraints", "monotone_constraint", "mc")


def ranks(final: Model) -> bool:
    """Whether a model's scores only order the rows, on no scale of the labels."""
    return _objective(final).startswith(_RANKING)


def log_link_of(final: Model, prediction: Array) -> LogLink | None:
    """The family of a regressor with a log link or a log target; None for any other.

    `prediction` is the model's own, for some rows.
    """
    power = _declared_power(final, prediction)
    if power is None or prediction.max() <= 0:
        return None
    family = LogLink(float(np.clip(power, 1, 2)))
    return family if prediction.min() > 0 else family.allowing_zeros()


def declares_monotone(model: Model) -> bool:
    """Whether a model, or any model inside it, says that it may have monotone constraints."""
    if (booster := as_booster(split_pipeline(model)[1])) and booster.may_be_monotone:
        return True
    settings = map(_settings, _parts(model))
    return any(own.get(name) is not None for own in settings for name in _MONOTONE_SETTINGS)


def category_columns(final: Model) -> list[int]:
    """The columns that a model treats as categories by itself, though they may hold numbers."""
    if booster := as_booster(final):
        return booster.category_columns
    if is_a(final, "catboost", "CatBoost"):
        return list(final.get_cat_feature_indices())
    marks = getattr(final, "is_categorical_", None)
    return [] if marks is None else np.flatnonzero(marks).tolist()


def _objective(final: Model) -> str:
    if booster := as_booster(final):
        return booster.objective
    if is_a(final, "catboost", "CatBoost"):
        return str(final.get_all_params().get("loss_function", "")).partition(":")[0].lower()
    named = getattr(final, "loss", None) or getattr(final, "criterion", None)
    return named if isinstance(named, str) else ""


def _declared_power(final: Model, prediction: Array) -> float | None:
    if isinstance(final, TransformedTargetRegressor):
        if _is_like_a_logarithm(final.transformer_, prediction):
            # log(1 + y) gives no weight to ratios among values below 1.
            has_zero = np.isfinite(_transform(final.transformer_, np.zeros(1))).all()
            return 1.5 if has_zero and prediction.min() < 1 else 2.0
        inner = [final.regressor_] if prediction.min() >= 0 else []
    elif isinstance(final, linear_model.TweedieRegressor):
        has_log_link = final.link == "log" or (final.link == "auto" and final.power > 0)
        return final.power if has_log_link else None
    elif isinstance(final, linear_model.PoissonRegressor | linear_model.GammaRegressor):
        return 1.0 if isinstance(final, linear_model.PoissonRegressor) else 2.0
    elif _objective(final) in _POWERS and not is_bare_catboost(final):  # which gives logarithms
        return _POWERS[_objective(final)]
    elif isinstance(final, StackingRegressor):
        inner = [final.final_estimator_]
    else:
        inner = getattr(final, "estimators_", [])
    powers = set()
    for member in inner:  # a mean of positive members is positive too
        powers.add(_declared_power(split_pipeline(member)[1], prediction))
        if None in powers:
            return None
    return min(filter(None, powers), default=None)


def _is_like_a_logarithm(transformer: Model, prediction: Array) -> bool:
    """Whether, over these predictions, a transform is nearer to a logarithm than to a line."""
    values = np.unique(prediction[prediction > 0])
    if prediction.min() <= -1 or len(values) < 3:
        return False
    transformed = _transform(transformer, values)
    line, *logarithms = (
        abs(np.corrcoef(transformed, shape)[0, 1])
        for shape in (values, np.log(values), np.log1p(values))
    )
    return bool(max(logarithms) > line)


def _transform(transformer: Model, values: Array) -> Array:
    try:
        with np.errstate(all="ignore"):
            return np.ravel(transformer.transform(values[:, None]))
    except ValueError:  # as Box-Cox raises for a zero
        return np.full(len(values), np.nan)


def _settings(model: Model) -> dict[str, object]:
    return dict(model.get_params(deep=False)) if hasattr(model, "get_params") else {}


def _parts(model: object) -> Iterator[Model]:
    """A model, and those among its settings, however deep."""
    if isinstance(model, list | tuple):
        for item in model:
            yield from _parts(item)
    elif hasattr(model, "predict") and not isinstance(model, type):
        yield model
        inner = getattr(model, "best_estimator_", None), getattr(model, "estimator", None)
        yield from _parts([*inner, *(v for k, v in _settings(model).items() if k != "estimator")])
