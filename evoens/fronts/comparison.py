"""Indicators of fronts that are scaled together, so that they can be compared."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import moocore
import numpy as np
import pandas as pd

from evoens._types import Array
from evoens._warning import warn
from evoens.fronts.points import (
    Directions,
    FrontLike,
    ObjectiveSpace,
    label_fronts,
    score_front,
    selection_basis,
)
from evoens.fronts.preferences import utility
from evoens.fronts.regions import share_of_box
from evoens.fronts.scaling import Bounds, Limits, Point, Scale, check_limits
from evoens.measures.objectives import check_objectives
from evoens.problems import Problem

ON_SELECTION_ROWS = ("hypervolume", "igd_plus", "epsilon")
ON_TEST_ROWS = ("test_hypervolume", "pessimistic_hypervolume", "test_utility")
INDICATORS = (*ON_SELECTION_ROWS, *ON_TEST_ROWS)


def indicators(
    fronts: FrontLike | Iterable[FrontLike] | Mapping[Any, FrontLike],
    test: Problem | Iterable[Any] | Mapping[Any, Any] | None = None,
    *,
    directions: Directions = None,
    bounds: Bounds = None,
    reference_point: Point = None,
    selected_on: Sequence[Hashable] | None = None,
    sets_scale: Sequence[bool] | None = None,
) -> pd.DataFrame:
    """Compare fronts by hypervolume, IGD+, epsilon and what they give a user on test rows.

    Each objective is scaled from 0, its best value in any of the fronts, to 1, its worst.
    Selection values and test values are scaled apart, so no test row affects a choice. The results
    therefore compare within one call only, unless `bounds` fixes the scale. Pass together only
    fronts of the same objectives, loss and test rows.

    Parameters
    ----------
    fronts : Result, or list or dict of Result or of array-like of shape (points, objectives)
        Each front's values on the rows that it was selected on. A front without points counts as
        the reference point, and so comes last.
    test : Problem, or list or dict of array-like of shape (points, objectives), optional
        Each front's values on test rows, row for row. For results, the problem on test rows
        will do. A front with a test value of NaN gets NaN for its test indicators.
    directions : sequence or dict of {"min", "max"}, optional
        For arrays, whether each column is minimised (the default) or maximised. A dict names the
        columns too.
    bounds : sequence or dict of (float, float), optional
        The two ends of each objective's scale in its own units, in order or by name. A dict may
        leave some out.
    reference_point : sequence or dict of float, optional
        The worst value of each objective that still adds to a hypervolume, in its own units. By
        default it is 1.1 on the scale.
    selected_on : sequence, optional
        For each front, a label for the rows and loss behind its selection values. Only fronts
        with equal labels share a scale for those values. All share the scale for test values.
        By default, results whose problems differ in rows or loss are kept apart, with a warning.
    sets_scale : sequence of bool, optional
        For each front, whether it takes part in setting the scale and the best known points; by
        default all do. Pass False for a search's earlier fronts, to score them on the final scale.

    Returns
    -------
    DataFrame
        A row for each front, with these columns. The last three need `test`.

        - ``hypervolume``: the share of the box up to the reference point that the front dominates
          on selection rows. Higher is better.
        - ``igd_plus``, ``epsilon``: the mean and the largest amount by which it falls short of the
          best points of all the fronts, on selection rows. Lower is better.
        - ``test_hypervolume``: the hypervolume of the test values. It picks points with
          hindsight, and so favours large fronts.
        - ``pessimistic_hypervolume``: that of the points that dominate no other on test rows.
        - ``test_utility``: for each of about a hundred weightings of the objectives, the point
          with the least weighted Chebyshev distance from the ideal is chosen on selection rows.
          This is 1 minus the mean of those points' distances on test rows. Higher is better.

    Notes
    -----
    "test_utility" is the R2 indicator, with the choice and the score on different rows. The
    weightings `w` are evenly spaced and sum to 1, and a point's distance is `max(w * scaled
    values)`. The other indicators come from moocore. Hypervolumes are approximate above seven
    objectives.

    References
    ----------
    Feurer, Eggensperger, Bergman, Pfisterer, Bischl and Hutter (2023), "Mind the gap: measuring
    generalization performance across multiple objectives", IDA.

    Examples
    --------
    The first front looks better where it was selected, but not on test rows:

    >>> from evoens.fronts import indicators
    >>> selection = {"a": [[0.10, 9], [0.20, 1]], "b": [[0.15, 9], [0.25, 1]]}
    >>> test = {"a": [[0.30, 9], [0.25, 1]], "b": [[0.15, 9], [0.25, 1]]}
    >>> indicators(selection, test)[["hypervolume", "test_utility"]].round(2)
       hypervolume  test_utility
    a         0.45          0.56
    b         0.15          0.79
    """
    labelled = label_fronts(fronts)
    space = ObjectiveSpace.of(labelled.values(), directions)
    limits = check_limits(space, bounds, reference_point)
    costs = [space.costs(front) for front in labelled.values()]
    if selected_on is None:
        selected_on = _known_bases(labelled.values())
    groups = _for_each_front("selected_on", selected_on, None, len(costs))
    leading = _for_each_front("sets_scale", sets_scale, True, len(costs))
    test_costs = {} if test is None else _test_costs(labelled, costs, test, space)
    rows = compare_costs(costs, test_costs, groups, leading, dict.fromkeys(groups, limits), limits)
    columns = [*ON_SELECTION_ROWS, *(() if test is None else ON_TEST_ROWS)]
    return pd.DataFrame(rows, index=list(labelled), dtype=float)[columns]


def compare_costs(
    costs: list[Array],
    test_costs: dict[int, Array],
    selected_on: list[Any],
    sets_scale: list[bool],
    selection_limits: Mapping[Any, Limits],
    test_limits: Limits,
) -> list[dict[str, float]]:
    """The indicators of each front. `test_costs` are by position, and may lack some fronts."""
    rows = [dict.fromkeys(INDICATORS, np.nan) for _ in costs]
    scaled_selection: dict[int, Array] = {}
    for group in dict.fromkeys(selected_on):
        members = {index: costs[index] for index, own in enumerate(selected_on) if own == group}
        scaled, reference, leading = _scale_together(members, sets_scale, selection_limits[group])
        best_known = leading[moocore.is_nondominated(leading)]
        scaled_selection |= scaled
        for index, points in scaled.items():
            rows[index] |= _on_selection_rows(points, reference, best_known)
    scaled, reference, _ = _scale_together(test_costs, sets_scale, test_limits)
    for index, points in scaled.items():
        rows[index] |= _on_test_rows(points, reference, scaled_selection[index])
    return rows


def _known_bases(fronts: Iterable[FrontLike]) -> list[Hashable] | None:
    bases = [selection_basis(front) for front in fronts]
    if len(set(bases) - {None}) < 2:
        return None
    warn(
        "these fronts were selected on different rows or by different losses, so they are scaled "
        f"apart and their {', '.join(ON_SELECTION_ROWS)} do not compare; "
        "pass selected_on= to say which belong together"
    )
    return bases


def _for_each_front(argument: str, given: Any, default: Any, n_fronts: int) -> list[Any]:
    entries = [default] * n_fronts if given is None else list(given)
    if len(entries) != n_fronts:
        raise ValueError(f"{argument} must have {n_fronts} entries, got {len(entries)}")
    return entries


def _scale_together(
    costs: dict[int, Array], leading: list[bool], limits: Limits
) -> tuple[dict[int, Array], Array, Array]:
    """The scaled fronts, the reference point, and all the scaled points that set the scale."""
    setting = [points for index, points in costs.items() if leading[index]] or costs.values()
    everything = np.concatenate([np.empty((0, len(limits.best))), *setting])
    scale = Scale.over(everything, limits)
    # An empty front stands at a corner than which no point is worse.
    corner = np.vstack([scale.reference, np.ones_like(limits.best), scale(everything)]).max(axis=0)

    def scaled(points: Array) -> Array:
        return scale(points) if len(points) else corner[None]

    return {i: scaled(points) for i, points in costs.items()}, scale.reference, scaled(everything)


def _on_selection_rows(points: Array, reference: Array, best_known: Array) -> dict[str, float]:
    return {
        "hypervolume": share_of_box(points, reference),
        "igd_plus": moocore.igd_plus(points, ref=best_known),
        "epsilon": moocore.epsilon_additive(points, ref=best_known),
    }


def _on_test_rows(points: Array, reference: Array, selection: Array) -> dict[str, float]:
    dominates_no_other = moocore.is_nondominated(-points)
    return {
        "test_hypervolume": share_of_box(points, reference),
        "pessimistic_hypervolume": share_of_box(points[dominates_no_other], reference),
        "test_utility": utility(selection, points),
    }


def _test_costs(
    fronts: dict[Any, Any], costs: list[Array], test: Any, space: ObjectiveSpace
) -> dict[int, Array]:
    """By the position of its front, each set of test values that is complete."""
    if isinstance(test, Problem):
        columns = space.columns_in(check_objectives(test.objectives))
        tables = [score_front(front, test)[:, columns] for front in fronts.values()]
    else:
        given = label_fronts(test)
        if not isinstance(test, Mapping) and len(given) == len(fronts):
            given = dict(zip(fronts, given.values(), strict=True))
        if given.keys() != fronts.keys():
            raise ValueError(f"test must have values for each of the fronts {list(fronts)}")
        tables = [space.test_values(front, given[label]) for label, front in fronts.items()]
    for label, selection, table in zip(fronts, costs, tables, strict=True):
        if len(table) != len(selection):
            raise ValueError(
                f"front {label!r} has {len(selection)} points but {len(table)} rows of test values"
            )
    return {i: space.costs(table) for i, table in enumerate(tables) if not np.isnan(table).any()}
