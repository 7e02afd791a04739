"""The critical-difference diagram."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from evoens.plots.drawing import axes, plain
from evoens.plots.tables import Methods
from evoens.reports.pairing import Paired, Question, only_setting
from evoens.reports.significance import ALPHA
from evoens.reports.statistics import best_first


def plot_critical_difference(
    results: pd.DataFrame,
    metric: str | None = None,
    *,
    higher_is_better: bool | None = None,
    test: str | None = None,
    test_share: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the methods' mean ranks, with a bar joining those of which no two differ.

    The differences are those of `pairwise_tests`, at 0.05.

    Parameters
    ----------
    results : DataFrame
        The results of one pool and size.
    metric : str, optional
        The column to rank by; by default the study's.
    higher_is_better : bool, optional
        Needed only for a column whose direction evoens does not know.
    test : {"wilcoxon", "corrected_t"}, optional
        The test for splits of one data set, as in `rank_methods`.
    test_share : float, optional
        The share of the rows that each split tests on; by default the study's.
    ax : Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    question = Question.of(results, metric, higher_is_better, test=test, test_share=test_share)
    paired = question.pair(only_setting(results, question.metric))
    if paired.scores.shape[1] < 2:
        raise ValueError("a critical-difference diagram needs two methods with scores")
    paired, ax = best_first(paired), axes(ax)
    draw_ranks(ax, paired, paired.p_values_of_all_pairs(), Methods.of(results))
    return ax


def draw_ranks(ax: Axes, paired: Paired, p_values: pd.DataFrame, methods: Methods) -> None:
    from scikit_posthocs import critical_difference_diagram  # slow to import, and often not needed

    names, mean_ranks = paired.scores.columns.tolist(), paired.ranks().mean(axis=0)
    # A bar seems to cover all that lies between its ends, so give each pair the least p-value
    # found between them.
    between = np.where(np.tri(len(names), dtype=bool), 1, p_values)
    between = np.minimum.accumulate(np.minimum.accumulate(between[::-1])[::-1], axis=1)
    parts = critical_difference_diagram(
        dict(enumerate(mean_ranks)),
        pd.DataFrame(np.minimum(between, between.T)),
        ax=ax,
        alpha=ALPHA,
        label_fmt_left="{label}",
        label_fmt_right="{label}",
        color_palette={index: methods.colour(name) for index, name in enumerate(names)},
        elbow_props={"linewidth": 0.9},
        marker_props={"s": 12},
        crossbar_props={"color": "0.15", "linewidth": 3},
    )
    for label in parts["labels"]:
        index = int(label.get_text())
        text = f"{plain(names[index])} ({mean_ranks[index]:.1f})"
        label.set(text=f"\N{NO-BREAK SPACE}{text}\N{NO-BREAK SPACE}", color="black")
