"""Gathers the runs of each method, from a study's tables or from plain `Result` objects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd

from evoens._checks import check_name
from evoens._types import Array
from evoens.fronts import indicators, score_front
from evoens.fronts.points import ObjectiveSpace
from evoens.measures.objectives import check_objectives
from evoens.plots.tables import Methods, direction_in, require_one, without_notes
from evoens.plots.words import in_words
from evoens.problems import Problem
from evoens.strategies import Result

Results: TypeAlias = Result | Sequence[Result] | Mapping[str, Result | Sequence[Result]]
RUN = ("repeat", "fold", "run")
MOMENTS = 30  # of a search's history that are measured


@dataclass(frozen=True)
class Fronts:
    """A table with a row for each point, as `load_fronts` gives, and what its columns mean."""

    table: pd.DataFrame
    objectives: list[str]
    n_objectives: int  # of the fronts themselves; `objectives` may be a selection
    directions: list[str]
    methods: Methods

    @classmethod
    def of(
        cls, source: pd.DataFrame | Results, objectives: Sequence[str] | None, test: Problem | None
    ) -> "Fronts":
        table = source if isinstance(source, pd.DataFrame) else _table_of_points(source, test)
        own = list(table.attrs.get("objectives") or [])
        names = own if objectives is None else list(objectives)
        if len(names) < 2 or isinstance(objectives, str):
            raise ValueError(f"a front needs two objectives or more, got {objectives or own!r}")
        for name in names:
            check_name("objective", name, table.select_dtypes("number").columns)
        directions = [direction_in(table, name) for name in names]
        points = without_notes(table).dropna(subset=names)
        if points.empty:
            raise ValueError("the fronts have no point to plot")
        require_one(points, "dataset", "pool", "basis")
        return cls(points, names, max(len(own), len(names)), directions, Methods.of(table))

    @property
    def labels(self) -> list[str]:
        return list(self.table["method"].unique())

    def columns(self, rows: str | None) -> list[str]:
        """The objectives' columns on "selection" or "test" rows; by default test, if known."""
        on_test_rows = [f"test_{name}" for name in self.objectives]
        known = set(on_test_rows) <= set(self.table.columns)
        rows = rows or ("test" if known else "selection")
        check_name("rows", rows, ("selection", "test"))
        if rows == "test" and not known:
            raise ValueError("the fronts have no test values; pass the test problem as test=")
        return on_test_rows if rows == "test" else self.objectives

    def runs(self, label: str, columns: list[str]) -> list[Array]:
        points = self.table[self.table["method"] == label].dropna(subset=columns)
        return split_runs(points, columns)

    def axis_label(self, index: int, columns: list[str]) -> str:
        name = self.objectives[index]
        words = in_words(name, self.table)
        depends_on_rows = not self.table[name].equals(self.table[columns[index]])
        return f"{words} on test rows" if depends_on_rows else words


def split_runs(table: pd.DataFrame, columns: list[str], also: Sequence[str] = ()) -> list[Array]:
    values = table[columns].to_numpy(dtype=float)
    if not (keys := [key for key in (*RUN, *also) if key in table]):
        return [values]
    return [values[rows] for rows in table.groupby(keys, dropna=False).indices.values()]


def _label_runs(source: Results) -> list[tuple[str, int, Result]]:
    by_method = source if isinstance(source, Mapping) else {"front": source}
    runs = [
        (label, run, result)
        for label, results in by_method.items()
        for run, result in enumerate(results if isinstance(results, Sequence) else [results])
    ]
    if not runs or not all(isinstance(result, Result) for *_, result in runs):
        raise TypeError("pass a study's table, or a dict of Results or of lists of Results")
    return runs


def _table_of_points(source: Results, test: Problem | None) -> pd.DataFrame:
    runs = _label_runs(source)
    space = ObjectiveSpace.of([result for *_, result in runs], None)
    tables = []
    for label, run, result in runs:
        columns = dict(zip(space.names, (space.costs(result) * space.signs).T, strict=True))
        if test is not None:
            values = score_front(result, test)
            order = space.columns_in(check_objectives(test.objectives))
            columns |= {f"test_{n}": values[:, i] for n, i in zip(space.names, order, strict=True)}
        tables.append(pd.DataFrame(columns).assign(method=label, run=run))
    table = pd.concat(tables, ignore_index=True)
    directions = {objective.name: objective.direction for objective in runs[0][2].objectives}
    table.attrs = {"objectives": list(space.names), "directions": directions}
    return table


def table_of_history(source: Results) -> pd.DataFrame:
    """As `load_history` gives: each search's indicators so far, on the scale of the last fronts."""
    runs = _label_runs(source)
    space = ObjectiveSpace.of([result for *_, result in runs], None)
    keys, fronts, is_last = [], [], []
    for label, run, result in runs:
        archive = result.archive
        moments = [snapshot.evaluations for snapshot in archive.history]
        wanted = np.geomspace(max(moments[0], 1), max(moments[-1], 1), MOMENTS).round()
        for index in np.unique(np.searchsorted(moments, wanted, side="right") - 1):
            keys.append((label, run, moments[index]))
            fronts.append(archive.history[index].values[:, space.columns_in(result.objectives)])
            is_last.append(index == len(moments) - 1)
    directions = [objective.direction for objective in runs[0][2].objectives]
    scores = indicators(fronts, directions=directions, sets_scale=is_last)
    return pd.DataFrame(keys, columns=["method", "run", "evaluations"]).join(scores)
