"""Says what each method was given: which rows it saw, and where its search started."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from evoens.reports.wording import listed

_ROWS = {
    "validation": "the validation rows",
    "training": "the training rows",
    "out_of_bag": "the training rows, out of bag",
    "non_test": "the training and validation rows",
    "synthetic": "synthetic rows, made near the training and validation rows",
    "near_training": "synthetic rows made near them",
    "combined": "the selection rows, the training rows out of bag, and synthetic rows",
}


def conditions(attrs: Mapping[str, Any]) -> list[str]:
    """A line for each group of methods that were given the same."""
    groups = defaultdict(list)
    for method in attrs["study"]["methods"]:
        notes = attrs["methods"].get(method["label"], {})
        groups[_given_to(method, notes, attrs["study"])].append(method["label"])
    return [f"{', '.join(labels)}: {given}." for given, labels in groups.items()]


def head_starts(attrs: Mapping[str, Any]) -> str | None:
    """A caveat, if some searches were given more than other methods were."""
    study = attrs.get("study", {})
    methods = study.get("methods", [])
    recipes = {method["label"]: _recipe(method) for method in methods}
    started = [label for label, (_, start) in recipes.items() if start]
    widened = [label for label, (rows, _) in recipes.items() if rows in ("combined", "synthetic")]
    start, rows = "a start from baselines' answers", "rows beyond the selection rows"
    gifts = [(f"{start}, and {rows}", started)] if started == widened else []
    gifts = gifts or [(start, started), (rows, widened)]
    unequal = [
        f"{listed(labels)} had {gift}" for gift, labels in gifts if 0 < len(labels) < len(methods)
    ]
    return f"{'; '.join(unequal)}. So a lead need not come from the search." if unequal else None


def _recipe(method: Mapping[str, Any]) -> tuple[str | None, list[str] | None]:
    """The rows that a search was steered by, and the pruners that it started from."""
    search_on, *_, start_from = method.get("recipe") or [None, None]
    return search_on, start_from


def _given_to(method: Mapping[str, Any], notes: Mapping[str, Any], study: Mapping[str, Any]) -> str:
    select_on = notes.get("select_on") or method.get("select_on") or study["select_on"]
    search_on, start_from = _recipe(method)
    steps = []
    if fitted_on := notes.get("fitted_on"):
        steps.append(f"fitted on {' and '.join(_ROWS[part] for part in fitted_on)}")
    if start_from:
        source = "the baselines" if start_from == ["baselines"] else ", ".join(start_from)
        steps.append(f"started from the answers of {source}")
    if search_on:
        steps.append(f"searched on {_ROWS[search_on]}")
    if notes.get("selects", True):
        steps.append(f"selected on {_ROWS[select_on]}")
    return "; ".join(steps)
