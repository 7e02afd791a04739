"""A store's contents as tables: results, the points of fronts, and the progress of searches."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from evoens._checks import check_name
from evoens._types import Array
from evoens.migrations import store_1
from evoens.store.database import (
    COST,
    RECORD_COLUMNS,
    Cell,
    Group,
    Json,
    PackedFront,
    Store,
    reading,
)
from evoens.store.fronts import Front

if TYPE_CHECKING:
    from evoens.store.front_indicators import Indicated

__all__ = ["load_fronts", "load_history", "load_results"]

CELL = (*Group._fields, *Cell._fields)
HISTORY_COLUMNS = ("hypervolume", "test_hypervolume", "test_utility")

_NOTES = ("directions", "test_shares", "fixed_splits", "test_sets", "contents")
_LABELS = ("dataset", "pool", "method")


def select_cells(
    store: Store, columns: Sequence[str], filters: dict[str, Any], condition: str = "1"
) -> list[tuple[Any, ...]]:
    """Rows that start with the cell's keys, in the order of the study's description."""
    conditions, labels = [condition], []
    for key, given in filters.items():
        check_name("key of a cell", key, CELL)
        several = isinstance(given, Iterable) and not isinstance(given, str)
        values = list(given) if several else [given]
        if key in _LABELS:
            labels += values
            conditions.append(f"{key} IN ({', '.join('?' * len(values))})")
        elif given is not None or key == "size":
            numbers = [0 if pd.isna(value) else int(value) for value in values]
            conditions.append(f"{key} IN ({', '.join(map(str, numbers))})")
    query = f"SELECT {', '.join(columns)} FROM cells WHERE {' AND '.join(conditions)}"
    rows = store.connection.execute(query, labels).fetchall()
    study = store.notes()["study"]  # after the cells, as a study that is running may have grown
    dataset, pool, method = (
        {entry["label"]: place for place, entry in enumerate(study[f"{key}s"])} for key in _LABELS
    )
    return sorted(rows, key=lambda r: (dataset[r[0]], pool[r[1]], r[2:4], method[r[4]], r[5:7]))


def _typed(cells: pd.DataFrame) -> pd.DataFrame:
    cells["size"] = cells["size"].where(cells["size"] != 0)
    types = dict.fromkeys(_LABELS, str) | dict.fromkeys(["repeat", "fold", "run"], int)
    return cells.astype(types | {"size": "Int64"})


def _attrs(store: Store) -> Json:
    notes = store.notes()
    study = notes["study"]
    versions = store.connection.execute("SELECT value FROM versions ORDER BY rowid").fetchall()
    return {
        "study": study,
        "datasets": {entry["label"]: entry["description"] for entry in study["datasets"]},
        "versions": [json.loads(value) for (value,) in versions],
        "budgets": {m["label"]: m["evaluations"] for m in study["methods"] if "evaluations" in m},
        "expected_cells": notes["expected_cells"],
        **{key: notes.get(key, {}) for key in _NOTES},
        "methods": {
            method["label"]: notes["methods"][method["label"]] for method in study["methods"]
        },
    }


def _read_fronts(
    store: Store, condition: str, values: Sequence[Any], blobs: Sequence[str] = ()
) -> dict[int, Front]:
    """By the id of their cells. Of the history and the models, only the `blobs` named are read."""
    optional = ", ".join(name if name in blobs else "NULL" for name in ("history", "models"))
    query = f"SELECT id, points, {optional} FROM cells JOIN fronts ON id = cell WHERE {condition}"
    rows = store.connection.execute(f"{query} ORDER BY method, size, run", values).fetchall()
    return {cell: Front.unpack(PackedFront(*packed)) for cell, *packed in rows}


def _compare_fronts(
    store: Store, groups: Iterable[Sequence[Any]], with_history: bool
) -> Iterator["Indicated"]:
    """Each cell's front with its indicators; with history, each earlier stage too."""
    # It imports numba, which plain results do not need.
    from evoens.store.front_indicators import indicators_of_group

    study = store.notes()["study"]
    in_group = " AND ".join(f"{key} = ?" for key in Group._fields)
    for group in groups:
        fronts = _read_fronts(store, in_group, group, ["history"] * with_history)
        yield from indicators_of_group(fronts, study)


def _details(store: Store, row: Sequence[Any], study: Json) -> Json:
    """A cell's details, and if it is a search, its front. The row ends with the stored details."""
    details = store_1.with_search_terms(json.loads(row[-1]), row[CELL.index("method")], study)
    if "shared_pool" in details and "front" not in details:
        [front] = _read_fronts(store, "id = ?", [row[len(CELL)]]).values()
        details |= {
            "objectives": list(front.objectives),
            "directions": list(front.objectives.values()),
            "front": front.values.tolist(),
        }
        details |= {"ends": front.ends} if front.ends else {}
    return details


def load_results(
    directory: str | os.PathLike[str], details: bool = False, **filters: Any
) -> pd.DataFrame:
    """Read a study's results so far, even while it runs.

    Parameters
    ----------
    directory : path
        The study's folder.
    details : bool
        Whether to add a column of dicts with a search's front and history, a failure's traceback,
        and measures that are not numbers.
    **filters : dict
        A value, or a list of them, for any of `dataset`, `pool`, `repeat`, `fold`, `method`,
        `size` and `run`. They change no value.

    Returns
    -------
    DataFrame
        A row for each cell, in the order of the study's description. Scores are on the test rows.

        - `dataset`, `pool`, `repeat`, `fold`, `method`, `size`, `run`: the cell's keys.
        - `members`, `nodes`: the members kept, and their tree nodes. A boosted or compressed model
          is one member.
        - `cost`: the mean cost of a test row; the nodes, unless members have costs of their own.
        - `evaluations`, `seconds`: what the method spent, without fitting the shared pool. Its
          first use in a process includes loading compiled code.
        - `error`: why the cell failed, if it did.
        - `feasible`: under constraints, whether a model of one size meets them.
        - `accuracy`, `cross_entropy` (of probabilities floored at 1e-15), `brier` (summed over
          classes) and for two classes `auc`; in regression the mean `squared` and `absolute` error.
        - `metric_error`: where data sets differ in task or metric, each one's own metric, or 1
          minus it if higher is better.
        - `points`, `basis` and those of `evoens.fronts.indicators`, in a study of fronts.

        Its `attrs` hold the settings of the "study", the library "versions" that ran it, and the
        "scales", which say what set the ends of each objective.

    Notes
    -----
    Indicators are computed on objectives scaled from 0 to 1, and a point may lie beyond the ends:

    - Error or a metric runs from a perfect prediction to a constant one (the class shares or mean
      target; the rarest class if those score perfectly), or to the whole pool's if that is worse.
    - Cost and size run from the cheapest member to the whole pool, on a log scale.
    - Ambiguity runs from the worst member's error to 0, and false positive or negative rates are
      not scaled.
    - Others run from their best to their worst over up to 50 members, 30 random subsets and the
      whole pool; or, if only a problem can compute them, over what the listed methods found.

    But for that last case, adding a method changes only `igd_plus` and `epsilon`. Fronts share a
    scale within a data set, pool, repeat, fold and `basis`, which is their objectives and loss.
    Selection values are also scaled apart for each `select_on`.

    Examples
    --------
    >>> import tempfile
    >>> from evoens.studies import load_results, run_study
    >>> study = {"datasets": ["cancer"], "methods": ["first", "prior"], "repeats": 2}
    >>> with tempfile.TemporaryDirectory() as out:
    ...     results = run_study(study, out, report=False)
    ...     print(len(results), len(load_results(out, method="first")))
    4 2
    """
    columns = [*CELL, "id", *RECORD_COLUMNS[: None if details else -1]]
    with reading(directory) as store:
        rows = select_cells(store, columns, filters)
        attrs, names = _attrs(store), store.notes()["scores"]
        compared, costs = {}, {}
        described = [_details(store, row, attrs["study"]) for row in rows] if details else []
        if attrs["study"].get("objectives"):
            groups = dict.fromkeys(row[:4] for row in rows)
            scales: dict[tuple[str, str], None] = {}
            for cell, front, _, row, set_by in _compare_fronts(store, groups, with_history=False):
                compared[cell] = {"points": len(front.values), "basis": front.basis, **row}
                if "cost" in front.objectives and front.chosen is not None:
                    costs[cell] = front.values[front.chosen, list(front.objectives).index("cost")]
                scales |= dict.fromkeys(set_by.items())
            attrs["scales"] = list(scales)
    cells = _typed(pd.DataFrame(rows, columns=columns, dtype=object))
    counts = dict.fromkeys(["members", "nodes", "evaluations"], "Int64")
    cells, ids = cells.astype(counts | {"seconds": float}), cells["id"]
    records = [json.loads(text) for text in cells.pop("scores")]
    # Cells of earlier formats have no cost, but their fronts or their nodes tell it.
    cost = [
        record.pop(COST, costs.get(cell, nodes))
        for record, cell, nodes in zip(records, ids, cells["nodes"].astype(float), strict=True)
    ]
    scores = pd.DataFrame(records, index=cells.index, dtype=float)
    if "cost" not in (*names, *scores):
        cells.insert(cells.columns.get_loc("nodes") + 1, "cost", np.array(cost, dtype=float))
    frame = cells.drop(columns="id").join(
        scores.reindex(columns=[*dict.fromkeys([*names, *scores])])
    )
    if attrs["study"].get("objectives"):
        from evoens.fronts.comparison import INDICATORS

        found = [compared.get(cell, {}) for cell in ids]
        table = pd.DataFrame(found, index=frame.index, columns=["points", "basis", *INDICATORS])
        frame = frame.join(table.astype({"points": "Int64"} | dict.fromkeys(INDICATORS, float)))
    if details:
        frame["details"] = pd.Series(described, frame.pop("details").index, dtype=object)
    frame.attrs = attrs
    return frame


def load_fronts(
    directory: str | os.PathLike[str], weights: bool = True, **filters: Any
) -> pd.DataFrame:
    """Read every stored point, with its values on the selection rows and on the test rows.

    A front holds the points that no other of it dominates on the selection rows. Outside a study
    of fronts, a search has its own objectives, and any other method one point.

    Parameters
    ----------
    directory : path
        The study's folder.
    weights : bool
        Whether to read `weights` and `genome`, which take most of the memory.
    **filters : dict
        A value, or a list of them, for any key of a cell, as in `load_results`.

    Returns
    -------
    DataFrame
        A row for each point, best first in the first objective. The columns are the keys of its
        cell; `basis`; `point`, its number in the cell; `chosen`; `members` and `nodes`; each
        objective, and ``test_`` with each objective; the study's named measures; `weights` over
        the pool, `genome` and `threshold`. If an objective is called `size`, the cell's size is
        in `cell_size`.

    Notes
    -----
    In a study of fronts, a pruner with a path, such as "greedy", answers at every size. Any other
    answers at up to 24 sizes, with its full budget at each, and a method that fits a model at up to
    8; the study's `sizes`, if given, replace those 24 or 8. Without them, "auto" stops at 32
    members, "boosted" goes on below one member's nodes, and "compressed" has every size that its
    search passes. Models are fitted without the validation rows when those select.

    A method with no size has one point, a problem that needs a size has a front for each of
    `sizes`, and cascades are thinned to steps of 3% in cost.

    A problem with `combine` gets the study's loss, objectives and constraints. Any other that
    states its own objectives searches for those. Its front is scored on the study's if they are
    among them. It is ranked apart if not, or if its error is not the study's loss, for lack of a
    parameter `loss`. Unless `decode` was written along with `evaluate`, genomes count as weights
    only if `evaluate` scores a few of them as their weighted mean.

    An objective that only `evaluate` can compute is first tried on shuffled non-test rows. If it
    does not depend on the rows, it keeps its value. If it ignores the targets, or is a mean,
    maximum or minimum over rows, the problem is built on the test rows to score it, and any named
    metric beside it. Anything else, such as a cross-validated score, gets no test value.

    Examples
    --------
    >>> import tempfile
    >>> from evoens.studies import load_fronts, run_study
    >>> study = {"datasets": ["cancer"], "objectives": ["error", "cost"], "methods": ["first"]}
    >>> with tempfile.TemporaryDirectory() as out:
    ...     results = run_study(study | {"repeats": 1}, out, report=False)
    ...     points = load_fronts(out)
    >>> points["error"].is_monotonic_increasing, points["cost"].is_monotonic_decreasing
    (True, True)
    """
    with reading(directory) as store:
        rows, attrs = select_cells(store, [*CELL, "id"], filters), _attrs(store)
        named = attrs["study"].get("objectives") or ()
        objectives = {name: attrs["directions"][name] for name in named}
        tables: dict[int, dict[str, Array]] = {}
        for place, row in enumerate(rows):
            for front in _read_fronts(store, "id = ?", row[-1:], ["models"] * weights).values():
                tables[place] = _point_columns(front, weights)
                objectives |= front.objectives
    lengths = [len(table["point"]) for table in tables.values()]
    cells = _typed(pd.DataFrame([rows[place][:-1] for place in tables], columns=CELL, dtype=object))
    cells = cells.rename(columns={"size": "cell_size"} if "size" in objectives else {})

    tested = {f"test_{name}": direction for name, direction in objectives.items()}
    first = ["basis", "point", "chosen", "members", "nodes", *objectives, *tested]
    last = ["weights", "genome", "threshold"] * weights
    others = [name for table in tables.values() for name in table if name not in last]
    columns = {}
    for name in dict.fromkeys([*first, *others, *last]):
        parts = [t.get(name, np.full(len(t["point"]), np.nan)) for t in tables.values()]
        columns[name] = np.concatenate(parts) if parts else np.empty(0)
    points = cells.take(np.repeat(cells.index, lengths)).reset_index(drop=True).assign(**columns)
    points = points.astype({"point": int, "chosen": bool, "members": "Int64"})
    directions = attrs["directions"] | objectives | tested
    own = {"cell": list(cells.columns), "objectives": list(named or objectives)}
    points.attrs = attrs | own | {"directions": directions}
    return points


def _point_columns(front: Front, with_models: bool) -> dict[str, Array]:
    numbers = np.arange(len(front.values))
    columns = {
        "basis": np.full(len(numbers), front.basis, dtype=object),
        "point": numbers,
        "chosen": numbers == front.chosen,
        **front.columns,
        **dict(zip(front.objectives, front.values.T, strict=True)),
        **{f"test_{n}": v for n, v in zip(front.objectives, front.test_values.T, strict=True)},
    }
    if with_models:
        for name, array in {
            "weights": front.points.weights,
            "genome": front.points.genomes,
        }.items():
            rows = [None] * len(numbers) if array is None else array
            columns[name] = np.fromiter(rows, dtype=object, count=len(numbers))
        if front.points.thresholds is not None:
            columns["threshold"] = front.points.thresholds
    return columns


def load_history(directory: str | os.PathLike[str], **filters: Any) -> pd.DataFrame:
    """Read how good each search's front was as it spent its evaluations, in a study of fronts.

    Parameters
    ----------
    directory : path
        The study's folder.
    **filters : dict
        A value, or a list of them, for any key of a cell, as in `load_results`.

    Returns
    -------
    DataFrame
        A row for each search and each of up to twelve moments, the last being its end: the keys
        of its cell, `basis`, `evaluations`, `hypervolume`, `test_hypervolume` and `test_utility`.
        The indicators are on the scale of those in the results.
    """
    with reading(directory) as store:
        rows, attrs = select_cells(store, [*CELL, "id", "evaluations"], filters), _attrs(store)
        searches = {
            row[-2]: row[-1] for row in rows if row[-1] and attrs["study"].get("objectives")
        }
        groups = dict.fromkeys(row[:4] for row in rows if row[-2] in searches)
        moments = defaultdict(list)
        for cell, front, stage, row, _ in _compare_fronts(store, groups, with_history=True):
            if cell in searches:
                spent = searches[cell] if stage is None else stage.evaluations
                moments[cell].append((front.basis, spent, *(row[n] for n in HISTORY_COLUMNS)))
    table = [(*row[:-2], *moment) for row in rows for moment in moments[row[-2]]]
    history = pd.DataFrame(
        table, columns=[*CELL, "basis", "evaluations", *HISTORY_COLUMNS], dtype=object
    )
    history = _typed(history).astype({"evaluations": int} | dict.fromkeys(HISTORY_COLUMNS, float))
    history.attrs = attrs
    return history
