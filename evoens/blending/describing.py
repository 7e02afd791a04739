"""A blend in words. Each function takes the plain values that a saved blend holds."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from evoens.blending.saving import Content


def in_one_line(content: Content) -> str:
    shown = ", ".join(f"{name} {weight:.3f}" for name, weight in _heaviest_first(content))
    threshold = content["threshold"]
    ending = f"; threshold {threshold:.4g}" if isinstance(threshold, float) else ""
    return f"<Blend for {content['metric']}, a {content['form']}: {shown}{ending}>"


def in_full(content: Content, summary: pd.DataFrame | None) -> str:
    """The weights and all else that a prediction needs, how to apply them, and the summary."""
    kept = _heaviest_first(content)
    # The offset of a stack of values may cancel large products, which magnifies any rounding.
    digits = 9 if content["form"] == "stack" and content["classes"] is None else 4
    lines = [
        f"A {'stack' if content['form'] == 'stack' else 'weighted mean'} for {content['metric']}",
        f"Weights ({len(kept)} of {len(content['weights'])} models kept)",
        *(f"  {weight: .{digits}f}  {name}{_reading(content, name)}" for name, weight in kept),
    ]
    parts = {"offset": "offsets", "floor": "floors", "threshold": "threshold"}
    numbers = {
        name: np.ravel(content[key]) for name, key in parts.items() if content[key] is not None
    }
    lines += [
        f"{name.title()}: {own[0]:.{digits + 2}g}" for name, own in numbers.items() if len(own) == 1
    ]
    if by_class := {name: own for name, own in numbers.items() if len(own) > 1}:
        table = pd.DataFrame(by_class, index=content["classes"]).rename_axis(columns="Class")
        lines += [table.to_string(float_format="{:.4g}".format)]
    lines += ["To apply", *(f"  {step}" for step in how_to_apply(content))]
    return "\n".join(lines + summary_lines(summary, "weights"))


def summary_lines(summary: pd.DataFrame | None, chosen: str) -> list[str]:
    if summary is None:
        return []
    caption = "score and gain are cross-validated; " * bool(summary["score"].notna().any())
    caption += f"fitted_score is on the rows that chose the {chosen}."
    return ["", summary.to_string(float_format="{:.5g}".format, na_rep="-"), "", caption]


def how_to_apply(content: Content) -> Iterator[str]:
    """The steps from the models' predictions for a row to the blend's."""
    classes = content["classes"]
    readings = [content["scores"].get(name) for name, _ in _heaviest_first(content)]
    yield from how_to_read_scores(readings, classes)
    if classes is None:
        offset = "offset + " if content["form"] == "stack" else ""
        yield f"prediction = {offset}sum over models of weight * value"
    elif content["form"] == "mean":
        yield "probability = sum over models of weight * probability"
    else:
        yield "score of a class = offset + sum over models of weight * ln(probability + floor)"
        yield "probabilities = softmax of the classes' scores"
    yield from how_to_decide(content)


def how_to_read_scores(readings: list[Any], classes: list[Any]) -> Iterator[str]:
    if any(isinstance(reading, dict) for reading in readings):
        link = "sigmoid" if len(classes) == 2 else "softmax"
        yield f"A model's scores give its probabilities as {link}((score - centre) / spread)."
    if "ranks" in readings:
        scaled = "" if len(classes) == 2 else ", scaled to sum to 1 over the classes"
        yield f"A model's ranks give its probabilities as (rank from 1 - 0.5) / rows{scaled}."


def how_to_decide(content: Content) -> Iterator[str]:
    classes, threshold = content["classes"], content["threshold"]
    if isinstance(threshold, list):
        yield "label = the class with the highest probability / threshold"
    elif threshold is not None:
        positive = classes[1] if content["positive"] is None else content["positive"]
        yield f"label = {positive!r} if its probability is above the threshold"


def _heaviest_first(content: Content) -> list[tuple[str, float]]:
    kept = [(name, weight) for name, weight in content["weights"].items() if weight]
    return sorted(kept, key=lambda pair: -pair[1])


def _reading(content: Content, name: str) -> str:
    reading = content["scores"].get(name)
    if isinstance(reading, dict):
        return "  (scores: centre {centre:.6g}, spread {spread:.6g})".format(**reading)
    return f"  ({reading})" if reading else ""
