"""From a large model and limits to a front of small sums of trees, and the choice among them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from evoens._checks import draw_seed
from evoens.fronts.trade_off import TradeOff
from evoens.models.export.formats import bytes_of
from evoens.models.foreign.fitting import can_start_afresh, fit_copy, has_been_fitted
from evoens.models.foreign.large_model import LargeModel
from evoens.models.foreign.sizes import count_leaves, count_pickled_bytes
from evoens.shrinking.choosing import (
    SizedModel,
    largest_sound,
    make_front,
    smallest_within,
    tabulate,
    try_sizes,
)
from evoens.shrinking.compress.growing import Grown, grow_within
from evoens.shrinking.compress.limits import SizeLimits
from evoens.shrinking.compress.split_search import leaf_budgets
from evoens.shrinking.compress.table_search import TableSearch
from evoens.shrinking.compress.trials import Judging, set_up_judging
from evoens.shrinking.judging import FIDELITY
from evoens.shrinking.request import NEEDS_A_FITTED_MODEL, Request


def compress_model(
    request: Request, limits: SizeLimits, directions: Mapping[int, int], progress: bool
) -> tuple[TradeOff, int, dict[str, Any]]:
    """Compress a model, fitting it first if need be.

    Returns the front of `SmallModel`, the row that is chosen, and the large model's "leaves" and
    "bytes" with a "note" on the scores.
    """
    model, rows, tolerance = request.model, request.rows, request.tolerance
    seed = draw_seed(request.rng)
    if not has_been_fitted(model):
        if request.held_out and can_start_afresh(model):
            raise ValueError(NEEDS_A_FITTED_MODEL)
        model = fit_copy(model, rows, seed)
    large = LargeModel(model, request.task, rows.X, rows.y)
    judging = set_up_judging(request, large, seed)
    search = TableSearch(large, judging.rows, request, directions, limits, seed)
    trial = judging.trial and TableSearch(*judging.trial, request, directions, limits, seed)

    n_classes = 0 if large.classes is None else len(large.classes)
    sizes = leaf_budgets(limits.most_leaves(n_classes, tolerance))
    # With a limit on the size, the front goes on to it even once the tolerance is met.
    stop_within = None if limits.max_leaves or limits.max_bytes else tolerance
    with tqdm(total=len(sizes), desc="compressing", unit="size", disable=not progress) as bar:
        models = _score_each(grow_within(limits, search, sizes), trial, judging, tolerance, bar)
        tried = try_sizes(models, stop_within)
        bar.total = bar.n

    score = judging.score
    metric, large_score = (FIDELITY, 0.0) if score is None else (score.name, score.before)
    chosen = tried[-1]
    if tolerance is not None:
        chosen = smallest_within(tolerance, tried, metric, unit="leaves")
    elif trial and score and request.use_labels:  # labels never choose a copy
        chosen = largest_sound(tried, score.is_clearly_worse)

    by_leaves = {small.size: small for small in [*tried, chosen]}
    leaves = sorted(by_leaves)
    front = make_front([by_leaves[size] for size in leaves], "leaves", metric, large_score)
    front.table.insert(2, "bytes_of", bytes_of(limits.counted_format))
    front.table["scored_on"] = judging.scored_on
    large_sizes = {"leaves": count_leaves(large.final), "bytes": count_pickled_bytes(model)}
    return front, leaves.index(chosen.size), large_sizes | {"note": judging.note}


def _score_each(
    models: Iterable[Grown],
    trial: TableSearch | None,
    judging: Judging,
    tolerance: float | None,
    bar: tqdm,
) -> Iterator[SizedModel]:
    """The models with their figures, which are those of the trial's models if there is one."""
    for small, max_leaves, n_bytes in models:
        scored = trial.grow(max_leaves) if trial else small
        gap, closeness = judging.closeness.measure(scored)
        if judging.score is not None:
            gap = judging.score.gap(scored, tolerance)
        bar.set_postfix(leaves=max_leaves, refresh=False)
        bar.update()
        yield SizedModel(
            small, {"leaves": small.n_leaves, "bytes": n_bytes}, gap, closeness, scored
        )


def summarise(front: TradeOff, row: int, large: Mapping[str, Any]) -> pd.DataFrame:
    """The large model beside one row of the front. Scores on the training rows would flatter."""
    after = front.table.to_dict("records")[row]
    score, scored_on = after.pop("loss"), after.pop("scored_on")
    before = dict.fromkeys(after, 0.0) | {"leaves": large["leaves"], "bytes": large["bytes"]}
    before["bytes_of"] = "pickle"
    table = tabulate([before, after], index=["before", "after"]).astype({"leaves": "Int64"})
    scores = [front.whole, score] if scored_on == "held_out" else np.nan
    return table.assign(score=scores, metric=front.loss, scored_on=scored_on, note=large["note"])
