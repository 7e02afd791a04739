"""The report's figures for a study of fronts, one data set at a time."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from evoens import plots
from evoens.reports.figures import left_out
from evoens.reports.findings import Setting
from evoens.reports.pictures import Picture, legend_beside, new_figure, render

MAX_OF_ROLE = {"strategy": 6, "baseline": 5, "yardstick": 4}  # on one attainment plot
MAX_OF_ROLE_AS_POINTS = {"strategy": 2, "baseline": 1}  # where every point is drawn
MAX_SEARCHES = 12
MAX_LEVELS = 3  # baselines beside the searches' progress


def attainment(fronts: pd.DataFrame, setting: Setting, where: str, index: int) -> Picture:
    shown = setting.leading(fronts, MAX_OF_ROLE)
    if len(fronts.attrs["objectives"]) == 2:
        caption = (
            f"Attainment surfaces on the test rows of {where}: what half of a method's runs match "
            "or beat. Bands span a quarter to three quarters of a search's runs, baselines are "
            "dashed, and a marker is a method that gives one model."
        )
    else:
        caption = (
            f"What half of a method's runs match or beat on the test rows of {where}, in the first "
            "two objectives alone."
        )
    caption += left_out(shown, fronts["method"].nunique())
    return _draw(plots.plot_attainment, fronts, shown, f"attainment-{index}", caption)


def selection_and_test(fronts: pd.DataFrame, setting: Setting, where: str) -> Picture | None:
    if not (shown := setting.leading(fronts, MAX_OF_ROLE_AS_POINTS)):
        return None
    caption = (
        f"The first run's fronts on {where}, as they were selected (hollow) and as the same models "
        f"score on test rows (filled).{left_out(shown, fronts['method'].nunique())}"
    )
    return _draw(plots.plot_selection_and_test, fronts, shown, "selection-and-test-1", caption)


def parallel(fronts: pd.DataFrame, setting: Setting, where: str, index: int) -> Picture | None:
    shown = setting.leading(fronts, MAX_OF_ROLE_AS_POINTS)
    if len(fronts.attrs["objectives"]) < 3 or not shown:
        return None
    caption = (
        f"The first run's fronts on the test rows of {where}. Each line is one model, and every "
        f"axis has its best value at the bottom.{left_out(shown, fronts['method'].nunique())}"
    )
    return _draw(plots.plot_parallel_coordinates, fronts, shown, f"parallel-{index}", caption)


def progress(
    history: pd.DataFrame, cells: pd.DataFrame, setting: Setting, where: str
) -> Picture | None:
    if not (shown := setting.leading(history, {"strategy": MAX_SEARCHES})):
        return None
    figure = new_figure(3.2)
    left, right = figure.subplots(1, 2)
    steps = history[history["method"].isin(shown)]
    baselines = [m for m in setting.leading(cells, {"baseline": MAX_LEVELS}) if m not in shown]
    for ax, indicator in ((left, "hypervolume"), (right, "test_utility")):
        if steps[indicator].notna().any():
            plots.plot_hypervolume(steps, indicator, ax=ax).get_legend().remove()  # type: ignore[union-attr]
        levels = cells.groupby("method")[indicator].median()
        for label in baselines:
            ax.axhline(levels[label], label=label, **setting.methods.line(label))
    legend_beside(figure, right)
    caption = (
        f"The searches' progress on {where}: the median run, in a band of quartiles. Left, on the "
        "rows that each selects on; right, what a user who stopped there would get on test rows. "
        "Level lines are the medians of the best baselines."
    )
    return render(figure, "hypervolume-1", caption + left_out(shown, history["method"].nunique()))


def _draw(
    plot: Callable[..., Any], table: pd.DataFrame, shown: list[str], name: str, caption: str
) -> Picture:
    figure = new_figure(4)
    ax = figure.add_subplot()
    plot(table[table["method"].isin(shown)], ax=ax)
    legend_beside(figure, ax)
    return render(figure, name, caption)
