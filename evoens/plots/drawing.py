"""What the plots and the report's figures share."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from evoens._types import Array

MARKERS = "osD^vPX"  # seven against ten colours: seventy series before a pair repeats
LONGEST_LABEL = 44


def axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # chooses a backend, so only for those who pass no axes

    return pyplot.subplots(layout="constrained")[1]


def plain(name: object) -> str:
    """A user's text as a label: one short line, and never a formula."""
    text = "".join(character if character.isprintable() else " " for character in str(name))
    if len(text) > LONGEST_LABEL:
        text = f"{text[: LONGEST_LABEL // 2]}…{text[1 - LONGEST_LABEL // 2 :]}"
    return text.replace("$", r"\$")


def style(index: int) -> dict[str, Any]:
    return {"color": f"C{index % 10}", "marker": MARKERS[index % len(MARKERS)]}


def legend(ax: Axes, **options: Any) -> None:
    # Named explicitly, since matplotlib would skip a label that starts with an underscore.
    lines = [line for line in ax.get_lines() if not str(line.get_label()).startswith("_child")]
    labels = [plain(line.get_label()) for line in lines]
    if lines:
        ax.legend(lines, labels, **{"frameon": False, "fontsize": "small", **options})


def draw_front(ax: Axes, values: Array, names: Sequence[str], **options: Any) -> None:
    """The first objective upwards, against the second."""
    y, x = values[np.argsort(values[:, 1])].T
    ax.plot(x, y, **{"marker": ".", "linewidth": 1, **options})
    ax.set(xlabel=plain(names[1]), ylabel=plain(names[0]))


def draw_convergence(ax: Axes, runs: Iterable[Array], name: str, **options: Any) -> None:
    """The median of some runs, each given as rows of (evaluations, best value)."""
    runs = list(runs)
    spent = np.unique(np.concatenate([run[:, 0] for run in runs]))
    spent = spent[spent >= max(run[0, 0] for run in runs)]
    best = [run[np.searchsorted(run[:, 0], spent, side="right") - 1, 1] for run in runs]
    ax.step(spent, np.median(best, axis=0), where="post", **options)
    ax.set(xlabel="evaluations", ylabel=plain(name), xscale="log")
    ax.xaxis.set_major_formatter("{x:,.0f}")  # the default is typeset as a formula, slowly
    ax.tick_params(axis="x", which="minor", labelbottom=False)
