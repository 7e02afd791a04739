"""What a study's tables say about themselves: their columns' directions, and their methods."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import pandas as pd
from matplotlib.colors import TABLEAU_COLORS

from evoens._checks import check_name
from evoens.measures import direction_of

CELL = ["dataset", "pool", "repeat", "fold", "method", "size", "run"]
COLOURS = [  # the pale ones come last, so that few studies need them
    *list(TABLEAU_COLORS.values())[:7],
    *("#00897b", "#111111", "#17becf", "#1b2a6b", "#b8860b", "#c2007f", "#7b1020"),
    *("#bcbd22", "#7f7f7f", "#8ec1ef", "#8fd744", "#ff9896", "#c5b0d5"),
]
MARKERS = "osD^vPX"  # seven against twenty colours: 140 methods before a pair repeats
LINE_OF_ROLE = {"strategy": "-", "baseline": "--", "yardstick": ":"}


def choose_metric(
    results: pd.DataFrame, metric: str | None = None, higher_is_better: bool | None = None
) -> tuple[str, bool]:
    """The metric, by default the study's, and whether more of it is better."""
    if not isinstance(results, pd.DataFrame):
        raise TypeError(f"results must be a DataFrame, got {type(results).__name__}")
    if missing := [key for key in CELL if key != "run" and key not in results]:
        raise ValueError(f"results lacks the columns {', '.join(missing)}")
    study = results.attrs.get("study", {})
    usual = next((name for name in ("test_utility", "brier") if name in results), "squared")
    metric = metric or study.get("metric") or usual
    check_name("metric", metric, [name for name in results if name not in (*CELL, "error")])
    if higher_is_better is None and metric == study.get("metric"):
        higher_is_better = study.get("higher_is_better")
    if higher_is_better is None:
        higher_is_better = direction_in(results, metric) == "max"
    return metric, higher_is_better


def direction_in(table: pd.DataFrame, column: str) -> str:
    """As the study recorded it, else as evoens knows the name, else "min"."""
    return str(table.attrs.get("directions", {}).get(column) or direction_of(column) or "min")


def require_one(table: pd.DataFrame, *keys: str) -> None:
    for key in keys:
        if key in table and len(values := table[key].dropna().unique()) > 1:
            raise ValueError(
                f"a plot shows one {key}, and the table has {len(values)}; select its rows, "
                f"as in table[table[{key!r}] == {values[0]!r}]"
            )


def without_notes(table: pd.DataFrame) -> pd.DataFrame:
    """The same table without `attrs`, which pandas would copy in every operation."""
    bare = table.copy(deep=False)
    bare.attrs = {}
    return bare


@dataclass(frozen=True)
class Methods:
    """A study's methods. Each keeps its colour whichever of them a figure shows."""

    notes: dict[str, dict[str, Any]]

    @classmethod
    def of(cls, table: pd.DataFrame) -> "Methods":
        listed = [entry["label"] for entry in table.attrs.get("study", {}).get("methods", [])]
        known = table.attrs.get("methods", {})
        labels = [*listed, *known, *table["method"].unique()]
        return cls({label: known.get(label, {}) for label in labels})

    def role(self, label: str) -> str:
        return str(self.notes[label].get("role", "strategy"))

    def is_own(self, label: str) -> bool:
        return bool(self.notes[label].get("own"))

    def colour(self, label: str) -> Any:
        return COLOURS[list(self.notes).index(label) % len(COLOURS)]

    def marker(self, label: str) -> str:
        return MARKERS[list(self.notes).index(label) % len(MARKERS)]

    def line(self, label: str) -> dict[str, Any]:
        return {
            "color": self.colour(label),
            "linestyle": LINE_OF_ROLE.get(self.role(label), "-"),
            "linewidth": 2.2 if self.is_own(label) else 1.3,
        }

    def points(self, label: str) -> dict[str, Any]:
        return {"color": self.colour(label), "marker": self.marker(label), "linestyle": ""}

    def at_most(self, most: int, ranked: Iterable[str]) -> list[str]:
        """The first of the methods, in their order, with every one of the user's own among them."""
        ranked = list(ranked)
        own = [label for label in ranked if self.is_own(label)]
        others = [label for label in ranked if label not in own][: max(most - len(own), 0)]
        return [label for label in ranked if label in own or label in others]
