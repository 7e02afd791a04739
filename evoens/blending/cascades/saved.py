"""A cascade as the plain values of its JSON file, and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from evoens._checks import check_amounts, check_name
from evoens._targets import check_classes, encode
from evoens._types import Array
from evoens.blending.cascades.confidence import Reliability
from evoens.blending.saving import Content, numbers, plain, read_scale, read_threshold
from evoens.models import Stages


def content(fields: Mapping[str, Any]) -> Content:
    """From the fields of a `Cascade`."""
    rule, names = fields["rule"], fields["costs"].index.tolist()
    stages = []
    for stage, member in enumerate(rule.members):
        name, margin = names[member], rule.margins[stage]
        own = {
            "model": str(name),
            "share": fields["shares"][stage],
            "margin": margin if margin < np.inf else None,
            "keep": rule.keeps[stage],
            "weight": rule.weights[stage],
            "offsets": rule.offsets[stage],
            "scores": fields["scores"].get(name),
            "reliability": fields["reliabilities"].get(name),
        }
        stages.append({key: plain(value) for key, value in own.items()})
    return {
        "metric": fields["metric"],
        "form": "cascade",
        "costs": {str(name): cost for name, cost in fields["costs"].items()},
        "stages": stages,
        "floors": plain(rule.floors),
        "handicaps": plain(rule.handicaps),
        **{key: plain(fields[key]) for key in ("classes", "threshold", "positive")},
    }


def fields(content: Content) -> dict[str, Any]:
    """The checked fields of a `Cascade`."""
    check_name("form", content["form"], ("cascade",))
    costs = pd.Series(dict(content["costs"]), name="cost", dtype=float)
    check_amounts("costs", costs, len(costs))
    classes, stages = np.array(list(content["classes"])), list(content["stages"])
    check_classes(classes, None, max(2, len(classes)))
    if content["positive"] is not None:
        encode(np.array([content["positive"]]), classes, "positive")
    names = [stage["model"] for stage in stages]
    members = costs.index.get_indexer(names)
    if not names or members.min() < 0 or len(set(names)) < len(names):
        raise ValueError(f"its stages must be of distinct models that have a cost, got {names}")

    reliabilities = {
        stage["model"]: _reliability(len(classes), **stage["reliability"])
        for stage in stages
        if stage["reliability"] is not None
    }
    are_shortlisted = [own.mistakes is None for own in reliabilities.values()]
    if any(are_shortlisted) and sum(are_shortlisted) < len(stages):
        raise ValueError("its stages must all have mistakes or probabilities, or none of them")
    n_columns = len(costs) + 1 if any(are_shortlisted) else len(classes)

    def of_stages(key: str, above: float = -np.inf) -> Array:
        return numbers(key, [stage[key] for stage in stages], len(stages), above)

    margins = np.array(
        [np.inf if own["margin"] is None else own["margin"] for own in stages], float
    )
    if margins[0] < np.inf or not (margins >= 0).all():
        raise ValueError("its margins must be numbers from 0 or null, and the first null")
    rule = Stages(
        members,
        margins,
        of_stages("keep"),
        of_stages("weight"),
        np.array([numbers("offsets", stage["offsets"], n_columns) for stage in stages]),
        numbers("floors", content["floors"], n_columns, above=0),
        numbers("handicaps", content["handicaps"], n_columns),
    )
    return {
        "rule": rule,
        "costs": costs,
        "shares": of_stages("share", above=-1e-12),
        "metric": str(content["metric"]),
        "classes": classes,
        "threshold": read_threshold(content["threshold"], len(classes)),
        "positive": content["positive"],
        "scores": {own["model"]: read_scale(**own["scores"]) for own in stages if own["scores"]},
        "reliabilities": reliabilities,
    }


def _reliability(
    n_classes: int, levels: Any, ranks: Any, curve: Any, offsets: Any, slopes: Any, mistakes: Any
) -> Reliability:
    n_levels = max(1, len(levels))
    if list(levels) != sorted(levels):
        raise ValueError("levels must rise")
    if mistakes is not None:
        flat = numbers("mistakes", np.ravel(mistakes), n_classes**2, above=-1e-12)
        mistakes = flat.reshape(n_classes, n_classes)
    return Reliability(
        numbers("levels", levels, n_levels),
        numbers("ranks", ranks, n_levels),
        numbers("curve", curve, n_levels),
        numbers("offsets", offsets, n_classes),
        numbers("slopes", slopes, n_classes),
        mistakes,
    )
