"""A cascade in words. Each function takes the plain values that a saved cascade holds."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import expit

from evoens.blending.describing import how_to_decide, how_to_read_scores, summary_lines
from evoens.blending.saving import Content


def in_one_line(content: Content) -> str:
    shown = " > ".join(f"{own['model']} {_percent(own['share'])}" for own in content["stages"])
    return f"<Cascade for {content['metric']}, at a cost of {_cost(content):.4g}: {shown}>"


def in_full(content: Content, summary: pd.DataFrame | None) -> str:
    stages, costs = content["stages"], content["costs"]
    lines = [
        f"A cascade for {content['metric']}, of {len(stages)} of the {len(costs)} models",
        f"A row costs {_cost(content):.4g} on average",
    ]
    for number, stage in enumerate(stages, 1):
        model = f"{stage['model']} (cost {costs[stage['model']]:.4g})"
        if stage["margin"] is None:
            lines += [f"  {number}. Call {model} for every row."]
        else:
            rows = f"the {_percent(stage['share'])} of rows {_unsure(content, stage['margin'])}"
            lines += [f"  {number}. Call {model} for {rows}."]
    if isinstance(threshold := content["threshold"], float):
        lines += [f"Threshold: {threshold:.6g}"]
    return "\n".join(lines + summary_lines(summary, "stages"))


def how_to_apply(content: Content) -> Iterator[str]:
    """The steps from the models' predictions for a row to the cascade's."""
    stages = content["stages"]
    yield from how_to_read_scores([stage["scores"] for stage in stages], content["classes"])
    if any(stage["reliability"] for stage in stages):
        yield (
            "A model's label has the probability sigmoid(curve + offsets[label] + slopes[label] * "
            "(rank - 0.5)), with curve and rank interpolated at its confidence between the levels."
        )
        if len(content["floors"]) == len(content["classes"]):
            yield "The other classes share the rest as mistakes[label] says."
        else:
            yield (
                f"A row has only {len(content['floors'])} classes here: the labels named for it, "
                "and blanks. A model's label gets at least 1.05 over that count, and the others "
                "share the rest evenly. At the end, all unnamed classes share what the blanks have."
            )
    yield "Every class starts with a score of 0. Then, for each stage in turn:"
    yield "lead = the highest of (score - handicap), less the second highest"
    yield "call the model if the margin is null, or the lead is below the margin"
    yield "if called, score = keep * score + weight * ln(probability + floor) + offset"
    yield "probabilities = softmax of the classes' scores"
    yield from how_to_decide(content)


def _unsure(content: Content, margin: float) -> str:
    classes, handicaps = content["classes"], np.array(content["handicaps"])
    if len(classes) == 2:
        low, high = expit(handicaps[1] - handicaps[0] + np.array([-margin, margin]))
        digits = int(np.clip(2 - np.log10(min(low, 1 - high)), 2, 9))
        return f"whose probability of {classes[1]!r} is from {low:.{digits}f} to {high:.{digits}f}"
    by_thresholds = ", for their thresholds" * bool(handicaps.any())
    times = f"{np.exp(margin):,.{2 if margin < 2.3 else 0}f}"
    return f"whose likeliest class is under {times} times as likely as the next{by_thresholds}"


def _cost(content: Content) -> float:
    return float(sum(own["share"] * content["costs"][own["model"]] for own in content["stages"]))


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"
