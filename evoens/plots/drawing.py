"""What the plots and the report's figures share."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator
from numpy.typing import ArrayLike

from evoens._types import Array
from evoens.plots.words import in_words

LONGEST_LABEL = 44
WIDE_RANGE = 30  # the ratio of largest to smallest from which an axis is logarithmic
MAX_LEGEND_INSIDE = 6
BAND: dict[str, Any] = {"alpha": 0.13, "linewidth": 0}
BESIDE = {"loc": "upper left", "bbox_to_anchor": (1, 1.02)}


def axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # chooses a backend, so only for those who pass no axes

    return pyplot.subplots(layout="constrained")[1]


def plain(name: object) -> str:
    """A user's text as a label: one short line, and never a formula."""
    return shortened(name).replace("$", r"\$")


def axis_label(name: str, table: pd.DataFrame | None = None) -> str:
    return plain(in_words(name, table))


def shortened(name: object, longest: int = LONGEST_LABEL) -> str:
    """A user's text as one short line."""
    text = "".join(character if character.isprintable() else " " for character in str(name))
    if len(text) > longest:
        text = f"{text[: longest // 2]}…{text[1 - longest // 2 :]}"
    return text


def legend(ax: Axes, **options: Any) -> None:
    """A legend of the labelled lines; a long one stands beside the axes."""
    # Named explicitly, since matplotlib would skip a label that starts with an underscore.
    lines = [line for line in ax.get_lines() if not str(line.get_label()).startswith("_child")]
    labels = [plain(line.get_label()) for line in lines]
    place = BESIDE if len(lines) > MAX_LEGEND_INSIDE and "loc" not in options else {}
    if lines:
        ax.legend(lines, labels, **{"frameon": False, "fontsize": "small", **place, **options})


def choose_scale(ax: Axes, values: ArrayLike, logarithmic_from: float = WIDE_RANGE) -> None:
    """Make the x axis logarithmic for positive values of a wide range, or tick whole numbers."""
    values = np.asarray(values, dtype=float)
    values = values[np.isfinite(values)]
    if len(values) and values.min() > 0 and values.max() >= logarithmic_from * values.min():
        ax.set_xscale("log")
        if values.max() < 1000 * values.min():
            ax.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        ax.xaxis.set_major_formatter("{x:,.10g}")  # the default is typeset as a formula, slowly
        ax.xaxis.set_minor_locator(NullLocator())
    elif (values == values.round()).all():
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))


def draw_front(ax: Axes, values: Array, names: Sequence[str], **options: Any) -> None:
    """The first objective upwards, against the second."""
    y, x = values[np.argsort(values[:, 1])].T
    ax.plot(x, y, **{"marker": ".", "linewidth": 1, **options})
    ax.set(xlabel=axis_label(names[1]), ylabel=axis_label(names[0]))


def draw_progress(
    ax: Axes, runs: Iterable[Array], name: str, band: bool = False, **options: Any
) -> None:
    """The median of some runs, each given as rows of (evaluations, value).

    With `band` the runs were measured only now and then: they are interpolated, and their quartiles
    shaded. Otherwise they list every change, and are drawn as steps.
    """
    runs = list(runs)
    spent = np.unique(np.concatenate([run[:, 0] for run in runs]))
    spent = spent[spent >= max(run[0, 0] for run in runs)]
    if band:
        values = [np.interp(np.log1p(spent), np.log1p(run[:, 0]), run[:, 1]) for run in runs]
    else:
        values = [run[np.searchsorted(run[:, 0], spent, side="right") - 1, 1] for run in runs]
    lower, median, upper = np.quantile(values, [0.25, 0.5, 0.75], axis=0)
    if len(spent) == 1:  # a line of one point would not show
        options.setdefault("marker", "o")
    (line,) = ax.plot(spent, median, drawstyle="default" if band else "steps-post", **options)
    if band and len(runs) > 1:
        ax.fill_between(spent, lower, upper, color=line.get_color(), **BAND)
    ax.set(xlabel="evaluations", ylabel=axis_label(name))
    choose_scale(ax, ax.dataLim.intervalx, logarithmic_from=5)
