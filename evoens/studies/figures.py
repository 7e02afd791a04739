"""The report's figures."""

import io
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names
from scikit_posthocs import critical_difference_diagram

from evoens.plots import drawing
from evoens.plots.drawing import plain
from evoens.studies import statistics
from evoens.studies.findings import Setting, counted
from evoens.studies.statistics import ALPHA

WIDTH = 8  # inches
MAX_METHODS = 40
MAX_RUNS = 30
CJK_FONTS = ("Noto Sans CJK SC", "Droid Sans Fallback", "Microsoft YaHei", "Arial Unicode MS")
BESIDE = {"loc": "upper left", "bbox_to_anchor": (1.01, 1)}


class Picture(NamedTuple):
    name: str
    caption: str
    svg: bytes
    pdf: bytes


def plot_critical_difference(
    results: pd.DataFrame,
    metric: str | None = None,
    *,
    higher_is_better: bool | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Mean ranks within one pool and size; a bar joins methods of which no two differ."""
    metric, higher = statistics.choose_metric(results, metric, higher_is_better)
    scores = statistics.paired_scores(results, metric)
    if scores.shape[1] < 2:
        raise ValueError("a critical-difference diagram needs two methods with scores")
    ax = drawing.axes(ax)
    _draw_ranks(ax, scores, statistics.rank(scores, higher))
    return ax


def _draw_ranks(ax: Axes, scores: pd.DataFrame, ranking: pd.DataFrame) -> None:
    names = ranking["method"].tolist()
    p = statistics.all_pairs(scores[names]).to_numpy()
    # A bar seems to cover all that lies between its ends, so give each pair the least p-value
    # found between them.
    between = np.where(np.tri(len(p), dtype=bool), 1, p)
    between = np.minimum.accumulate(np.minimum.accumulate(between[::-1])[::-1], axis=1)
    parts = critical_difference_diagram(
        dict(enumerate(ranking["mean_rank"])),
        pd.DataFrame(np.minimum(between, between.T)),
        ax=ax,
        alpha=ALPHA,
        label_fmt_left="{label}",
        label_fmt_right="{label}",
        color_palette=dict.fromkeys(range(len(names)), "0.2"),
        elbow_props={"linewidth": 0.7},
        marker_props={"s": 12},
        crossbar_props={"color": "C0", "linewidth": 3},
    )
    for label in parts["labels"]:
        index = int(label.get_text())
        text = f"{plain(names[index])} ({ranking['mean_rank'].iloc[index]:.1f})"
        label.set_text(f"\N{NO-BREAK SPACE}{text}\N{NO-BREAK SPACE}")


@contextmanager
def report_style() -> Iterator[None]:
    fonts = ["DejaVu Sans", *[name for name in CJK_FONTS if name in get_font_names()][:1]]
    settings = {
        "font.size": 9,
        "font.family": fonts,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "text.usetex": False,
        "svg.fonttype": "none",  # the browser's fonts then draw any script
        "svg.hashsalt": "evoens",
        "pdf.fonttype": 42,  # publishers refuse Type 3
    }
    with matplotlib.rc_context(settings), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def _figure(height: float) -> Figure:
    return Figure((WIDTH, height), layout="constrained")


def _picture(figure: Figure, name: str, caption: str) -> Picture:
    svg, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    figure.set_layout_engine(None)  # laid out once is enough
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Picture(name, caption, svg.getvalue(), pdf.getvalue())


def boxes(setting: Setting, index: int) -> Picture:
    scores = setting.scores.iloc[:, :MAX_METHODS]
    figure = _figure(0.8 + 0.22 * scores.shape[1])
    ax = figure.add_subplot()
    parts = ax.boxplot(
        scores.to_numpy(),
        orientation="horizontal",
        tick_labels=[plain(name) for name in scores],
        widths=0.6,
        patch_artist=True,
        showcaps=False,
        medianprops={"color": "black"},
        flierprops={"markersize": 2},
    )
    for box, among_best in zip(parts["boxes"], setting.ranking["among_best"], strict=False):
        box.set(facecolor="#9ecae1" if among_best else "0.93", linewidth=0.6)
    ax.invert_yaxis()
    ax.grid(axis="x", color="0.92")
    ax.set(xlabel=plain(f"test {setting.metric}"), axisbelow=True)
    caption = (
        f"Test {setting.metric} over {counted(len(scores), setting.unit)} at {setting.title}, best "
        "first. Blue: the best, and those not told apart from it. The tests are paired, so boxes "
        "that overlap may still differ."
    )
    if scores.shape != setting.scores.shape:
        caption += f" The first {MAX_METHODS} methods are shown."
    return _picture(figure, f"boxes-{index}", caption)


def ranks(setting: Setting, index: int) -> Picture | None:
    n = len(setting.ranking)
    if not 2 <= n <= MAX_METHODS:
        return None
    figure = _figure(3)
    ax = figure.add_subplot()
    ax.spines["top"].set_visible(True)
    _draw_ranks(ax, setting.scores, setting.ranking)
    figure.set_figheight(0.7 + 0.17 * ax.dataLim.height)
    caption = (
        f"Mean ranks at {setting.title}; lower is better. A bar joins methods of which no two "
        f"differ (Wilcoxon, with Holm's correction over all pairs, at {ALPHA})."
    )
    if len(setting.scores) < (needed := statistics.units_needed(n * (n - 1) // 2)):
        caption += (
            f" With {counted(len(setting.scores), setting.unit)} this cannot detect any "
            f"difference among {n} methods: it takes at least {needed}."
        )
    return _picture(figure, f"critical-difference-{index}", caption)


def front(searches: pd.DataFrame, where: str) -> Picture | None:
    """The first split's fronts over the shared pool, and where each pruner's choice lies."""
    first = searches.iloc[0]
    block = searches[(searches["repeat"] == first["repeat"]) & (searches["fold"] == first["fold"])]
    cells = dict(zip(block["method"], block["details"], strict=True))
    fronts = {name: cell for name, cell in cells.items() if len(cell.get("front", ())) > 1}
    names = ["error", "ambiguity"]
    marks = {name: cell["position"] for name, cell in cells.items() if "position" in cell}
    drawn = {
        name: cell
        for name, cell in fronts.items()
        if cell.get("shared_pool") and set(names) <= set(cell["objectives"])
    }
    if fronts and not drawn:  # other objectives or other members: no place for the pruners
        names, marks = next(iter(fronts.values()))["objectives"][:2], {}
        drawn = {name: cell for name, cell in fronts.items() if cell["objectives"][:2] == names}
    if len(names) < 2 or not (drawn or marks):
        return None
    marks = dict(list(marks.items())[:MAX_METHODS])
    figure = _figure(max(4, 0.5 + 0.16 * (len(marks) + min(len(drawn), 10))))
    ax = figure.add_subplot()
    for index, (name, cell) in enumerate(list(drawn.items())[:10]):
        values = np.array(cell["front"])[:, [cell["objectives"].index(axis) for axis in names]]
        colour = f"C{index}" if index else "0.3"
        drawing.draw_front(ax, values, names, label=f"front of {name}", color=colour)
    for index, (name, position) in enumerate(marks.items()):
        point = position["ambiguity"], position["error"]
        ax.plot(*point, linestyle="", label=name, fillstyle="none", mew=1.4, **drawing.style(index))
    ax.set(xlabel=plain(names[1]), ylabel=plain(names[0]))
    drawing.legend(ax, **BESIDE)
    caption = f"{names[0]} against {names[1]} on the selection rows of the first split of {where}."
    if marks:
        caption += " Marks are the pruners' choices, which need not be of the front's size."
    return _picture(figure, "front-1", caption[0].upper() + caption[1:])


def convergence(searches: pd.DataFrame, where: str) -> Picture | None:
    runs: dict[str, dict[str, list[np.ndarray]]] = defaultdict(lambda: defaultdict(list))
    for cell in searches.groupby("method", sort=False).head(MAX_RUNS).itertuples():
        if history := cell.details.get("history"):
            steps = np.array([[spent, *values] for spent, values in history], dtype=float)
            steps = np.vstack([steps, [max(cell.evaluations, steps[-1, 0]), *steps[-1, 1:]]])
            for column, name in enumerate(cell.details["objectives"], 1):
                runs[name][cell.method].append(steps[:, [0, column]])
    if not runs:
        return None
    names = sorted(runs, key=lambda name: -len(runs[name]))[:2]
    methods = list(dict.fromkeys(method for name in names for method in runs[name]))[:MAX_METHODS]
    figure = _figure(max(3, 0.5 + 0.16 * len(methods)))
    panels = figure.subplots(1, len(names), squeeze=False)[0]
    for index, method in enumerate(methods):
        line = {"color": f"C{index % 10}", "linestyle": ["-", "--", ":", "-."][index // 10]}
        panels[-1].plot([], [], label=method, **line)
        for ax, name in zip(panels, names, strict=True):
            if method in runs[name]:
                drawing.draw_convergence(ax, runs[name][method], name, **line)
    drawing.legend(panels[-1], **BESIDE)
    caption = (
        f"The searches' progress on {where}: medians of up to {MAX_RUNS} runs, each on the rows "
        "that its method selects on. These are not test scores. A search that takes its objectives "
        "in order may let the later ones worsen."
    )
    return _picture(figure, "convergence-1", caption)
