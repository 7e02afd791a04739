"""The report's figures of scores, and of the searches in an ordinary study."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from evoens._types import Array
from evoens.plots import plot_sizes
from evoens.plots.drawing import axis_label, draw_front, draw_progress, plain
from evoens.plots.tables import Methods
from evoens.plots.words import in_words
from evoens.reports.findings import Setting
from evoens.reports.pictures import Picture, legend_beside, new_figure, render
from evoens.reports.rank_diagram import draw_ranks
from evoens.reports.significance import ALPHA, SignedRankTest

MAX_METHODS = 40
MAX_FRONTS = 10
MAX_RUNS = 30


def boxes(setting: Setting, index: int) -> Picture | None:
    if setting.paired.relative:  # scores in different units share no axis
        return None
    # As a front, a yardstick's one point often comes last, so far off that it squeezes the rest.
    yardsticks = setting.with_role("yardstick") if setting.of_fronts else []
    ranked = list(setting.scores)
    last = next((label for label in reversed(ranked) if label not in yardsticks), ranked[-1])
    shown = setting.methods.at_most(MAX_METHODS, ranked[: ranked.index(last) + 1])
    figure = new_figure(0.8 + 0.22 * len(shown))
    ax = figure.add_subplot()
    parts = ax.boxplot(
        setting.scores[shown].to_numpy(),
        orientation="horizontal",
        tick_labels=[plain(label) for label in shown],
        widths=0.6,
        patch_artist=True,
        showcaps=False,
        medianprops={"color": "black"},
        flierprops={"markersize": 2},
    )
    for label, box in zip(shown, parts["boxes"], strict=True):
        box.set(facecolor=setting.methods.colour(label), alpha=0.75, linewidth=0.6)
    ax.invert_yaxis()
    ax.grid(axis="x", color="0.92")
    ax.set(xlabel=axis_label(setting.metric), axisbelow=True)
    caption = (
        f"The spread of {setting.metric} over {setting.units} at {setting.title}, best first. The "
        "tests are paired, so boxes that overlap may still differ."
    )
    return render(figure, f"boxes-{index}", caption + left_out(shown, len(ranked)))


def ranks(setting: Setting, index: int) -> Picture | None:
    """The critical-difference diagram, unless it could not or would not show a difference."""
    n_methods = len(setting.ranking)
    needed = SignedRankTest().units_needed(n_methods * (n_methods - 1) // 2)
    if not 2 <= n_methods <= MAX_METHODS or len(setting.paired.observed) < needed:
        return None
    p_values = setting.paired.p_values_of_all_pairs()
    if (p_values > ALPHA).all(axis=None):
        return None
    figure = new_figure()
    ax = figure.add_subplot()
    ax.spines["top"].set_visible(True)
    draw_ranks(ax, setting.paired, p_values, setting.methods)
    figure.set_figheight(0.7 + 0.17 * ax.dataLim.height)
    caption = (
        f"Mean ranks at {setting.title}; lower is better. A bar joins methods of which no two "
        f"differ ({setting.paired.test.title}, with Holm's correction over all pairs, at {ALPHA})."
    )
    return render(figure, f"critical-difference-{index}", caption)


def sizes(cells: pd.DataFrame, setting: Setting, where: str, index: int) -> Picture | None:
    """Score against size on one data set and pool, at every size of the study."""
    cells = cells.dropna(subset=setting.metric)
    against = setting.size_column
    if against == setting.metric or cells[against].nunique() < 2:
        return None
    ranked, methods = setting.in_ranked_order(cells[has_size(cells, setting)]), setting.methods
    shown = methods.at_most(MAX_METHODS, ranked)
    figure = new_figure()
    ax = figure.add_subplot()
    plot_sizes(cells[cells["method"].isin(shown)], setting.metric, against=against, ax=ax)
    legend_beside(figure, ax)
    caption = f"Score against size on {where}: medians of {setting.metric}, with quartiles."
    return render(figure, f"sizes-{index}", caption + left_out(shown, len(ranked)))


def has_size(cells: pd.DataFrame, setting: Setting) -> pd.Series:
    """False for a yardstick of no size, such as the class shares: far off, it squeezes the rest."""
    is_yardstick = cells["method"].map(setting.methods.role) == "yardstick"
    return cells[setting.size_column].notna() | ~is_yardstick


def front(searches: pd.DataFrame, methods: Methods, where: str) -> Picture | None:
    """The first split's fronts over the shared pool, and where each pruner's choice lies."""
    keys = [key for key in ("repeat", "fold", "run") if key in searches]
    first_split = searches[(searches[keys] == searches[keys].iloc[0]).all(axis="columns")]
    cells = dict(zip(first_split["method"], first_split["details"], strict=True))
    fronts = {label: cell for label, cell in cells.items() if len(cell.get("front", ())) > 1}
    names = ["error", "ambiguity"]
    marks = {
        label: cell["position"]
        for label, cell in cells.items()
        # A yardstick of one member has no ambiguity, and would squeeze the rest into a corner.
        if "position" in cell
        and (cell["position"]["ambiguity"] or methods.role(label) != "yardstick")
    }
    drawn = {
        label: cell
        for label, cell in fronts.items()
        if _shares_axes_with_marks(cell) and set(names) <= set(cell["objectives"])
    }
    # A study that was begun by an earlier release can have positions in two losses.
    terms = [cells[label].get("position_terms") for label in (*drawn, *marks)]
    marks = {m: at for m, at in marks.items() if cells[m].get("position_terms") == terms[0]}
    if fronts and not drawn:  # other objectives or other members: no place for the pruners
        leading = fronts[methods.at_most(1, fronts)[0]]
        names, marks = leading["objectives"][:2], {}
        drawn = {label: cell for label, cell in fronts.items() if _terms(cell) == _terms(leading)}
    if len(names) < 2 or not (drawn or marks):
        return None
    figure = new_figure(4)
    ax = figure.add_subplot()
    for label in methods.at_most(MAX_FRONTS, drawn):
        objectives = drawn[label]["objectives"]
        values = np.array(drawn[label]["front"])[:, [objectives.index(name) for name in names]]
        style = {"color": methods.colour(label), "linestyle": "-" if len(objectives) == 2 else ""}
        draw_front(ax, values, names, label=f"front of {label}", **style)
    for label in methods.at_most(MAX_METHODS, marks):
        point = marks[label]["ambiguity"], marks[label]["error"]
        ax.plot(*point, label=label, fillstyle="none", mew=1.4, **methods.points(label))
    loss = next(iter(drawn.values())).get("loss") if drawn else (terms[0] or [None])[0]
    meanings = {"error": loss} if loss else {}
    upwards, across = (in_words(meanings.get(name, name)) for name in names)
    ax.set(xlabel=plain(across), ylabel=plain(upwards))
    legend_beside(figure, ax)
    caption = f"On the selection rows of the first split of {where}: {upwards} against {across}."
    if marks:
        caption += " Marks are the pruners' choices, which need not be of the front's size."
    return render(figure, "front-1", caption)


def _shares_axes_with_marks(cell: dict[str, Any]) -> bool:
    own_terms = [cell.get("loss"), cell.get("select_on")]
    return bool(cell.get("shared_pool")) and cell.get("position_terms", own_terms) == own_terms


def _terms(cell: dict[str, list[str]]) -> tuple[object, ...]:
    """What two fronts must have in common to share axes."""
    return cell["objectives"][:2], cell.get("loss"), cell.get("select_on")


def convergence(searches: pd.DataFrame, methods: Methods, where: str) -> Picture | None:
    runs: dict[str, dict[str, list[Array]]] = defaultdict(lambda: defaultdict(list))
    for cell in searches.groupby("method", sort=False).head(MAX_RUNS).itertuples():
        if history := cell.details.get("history"):
            steps = np.array([[spent, *values] for spent, values in history], dtype=float)
            steps = np.vstack([steps, [max(cell.evaluations, steps[-1, 0]), *steps[-1, 1:]]])
            for column, name in enumerate(cell.details["objectives"], 1):
                runs[name][cell.method].append(steps[:, [0, column]])
    if not runs:
        return None
    names = sorted(runs, key=lambda name: -len(runs[name]))[:2]
    searched = dict.fromkeys(label for by_method in runs.values() for label in by_method)
    for label in filter(methods.is_own, searched):  # it may have objectives that no other has
        if not any(label in runs[name] for name in names):
            names.append(next(name for name in runs if label in runs[name]))
    labels = [label for label in searched if any(label in runs[name] for name in names)]
    shown = methods.at_most(MAX_METHODS, labels)
    figure = new_figure(3)
    panels = figure.subplots(1, len(names), squeeze=False)[0]
    for label in shown:
        panels[-1].plot([], [], label=label, **methods.line(label))
        for ax, name in zip(panels, names, strict=True):
            if label in runs[name]:
                words = "each method's own loss" if name == "error" else name
                draw_progress(ax, runs[name][label], words, **methods.line(label))
    legend_beside(figure, panels[-1])
    caption = (
        f"The searches' progress on {where}: medians of up to {MAX_RUNS} runs, each on the rows "
        "and by the loss that its method selects on. These are not test scores. A search that "
        "takes its objectives in order may let the later ones worsen."
    )
    return render(figure, "convergence-1", caption)


def left_out(shown: list[str], n_methods: int) -> str:
    if len(shown) >= n_methods:
        return ""
    return (
        f" Of {n_methods} methods, {len(shown)} are shown: the leading ones, and any of your own."
    )
