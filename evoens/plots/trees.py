"""The picture of a small model's trees.

A tree lies on its side, with each question inside its own fork. Every node has a strip of the
picture to itself, so no two texts can overlap. Lengths are in points, and y runs downwards.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import accumulate, groupby
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from evoens._checks import check_count
from evoens.models.questions import Question
from evoens.models.rules import Rules, wrapped
from evoens.models.table_model import TableModel
from evoens.models.tree_sum import LEAF, TreeSum
from evoens.plots.drawing import axes, shortened

_USUAL_LEAVES, _MOST_LEAVES = 128, 1024  # that are drawn by default, and on request
_MOST_CATEGORIES = 12  # that a question lists
_FONT, _LINE = 9, 12  # the size of the text, and the height of a line of it
_STEP, _GAP, _PAD = 15, 22, 5  # from a fork to the next, between trees, and around a text
_QUESTION_WIDTH, _LEAST_WIDTH = 230, 440
_USUAL_ROOM = 4, 3  # the shape that a new figure aims at
_POINTS = 72  # in an inch
_YES, _NO, _FAINT = "0.2", "0.72", "0.4"


class _Branch(NamedTuple):
    """From a fork at (x, y) to a child."""

    corners: list[tuple[float, float]]
    is_yes: bool
    width: float


@dataclass
class _Sketch:
    """One tree, from its top left corner. Its leaves lie at `width`, where its texts end."""

    root: int
    heading: str
    width: float = 0
    height: float = 1.5 * _LINE
    questions: list[tuple[float, float, str]] = field(default_factory=list)
    leaves: list[tuple[float, int]] = field(default_factory=list)
    branches: list[_Branch] = field(default_factory=list)


def plot_trees(model: Any, trees: Iterable[int] | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw a compressed model: its questions, what each leaf adds, and how many rows reach it.

    Parameters
    ----------
    model : CompressedClassifier, CompressedRegressor or TreeSum
        A fitted model.
    trees : iterable of int, optional
        The trees to draw, numbered from 1 as in ``describe()``. By default as many of the first as
        have 128 leaves together; the picture says if that is not all.
    ax : Axes, optional
        Where to draw, with text as small as it must be to fit; by default a new figure of the size
        that the trees need.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    rules = _rules_of(model)
    headings = rules.headings()
    roots = _chosen_roots(rules.model.trees, list(headings), trees)
    sketches = [_sketch(rules, root, headings[root]) for root in roots]
    leaves = [leaf for sketch in sketches for _, leaf in sketch.leaves]
    effect_width = max((_width(rules.effect(leaf)) for leaf in leaves), default=0) + 2 * _PAD
    share_width = 0 if rules.model.trees.counts is None else _width(">99%")
    room = _USUAL_ROOM if ax is None else _size_of(ax)
    corners, width, height = _arrange(sketches, effect_width + share_width, room)
    width = max(width, _LEAST_WIDTH)
    caption = _caption(rules, len(roots), width)
    top = _LINE * (len(caption) + bool(sketches))
    height += top

    if ax is None:
        ax = axes(None)
        figure = ax.get_figure(root=True)
        assert figure is not None
        figure.set_layout_engine("none")
        figure.set_size_inches((width + _GAP) / _POINTS, (height + _GAP) / _POINTS)
        across, down = _GAP / (width + _GAP), _GAP / (height + _GAP)
        ax.set_position((across / 2, down / 2, 1 - across, 1 - down))
    room = _size_of(ax)
    scale = min(room[0] / width, room[1] / height, 1)
    ax.set(xlim=(0, room[0] / scale), ylim=(room[1] / scale, 0))
    ax.set_axis_off()
    for number, line in enumerate(caption):
        _write(ax, scale, 0, (number + 0.5) * _LINE, line)
    for sketch, (x, y) in zip(sketches, corners, strict=True):
        _draw(ax, scale, rules, sketch, x, y + top, effect_width)
    return ax


def _rules_of(model: Any) -> Rules:
    if isinstance(model, TreeSum):
        return Rules(TableModel(model))
    if not hasattr(type(model), "_rules"):
        raise TypeError(
            "model must be a CompressedClassifier, a CompressedRegressor or a TreeSum, got "
            f"{type(model).__name__}"
        )
    rules: Rules = model._rules
    return rules


def _chosen_roots(trees: TreeSum, roots: list[int], numbers: Iterable[int] | None) -> list[int]:
    leaves = {nodes[0]: int(np.sum(trees.feature[nodes] == LEAF)) for nodes in trees.tree_nodes}
    if numbers is None:
        fitting = sum(
            total <= _USUAL_LEAVES for total in accumulate(map(leaves.__getitem__, roots))
        )
        chosen = roots[: max(1, fitting)]
    elif isinstance(numbers, Iterable):
        chosen = [roots[check_count("each of trees", number, len(roots)) - 1] for number in numbers]
    else:
        raise TypeError(f"trees must be a list of numbers, such as [1, 2], got {numbers!r}")
    if (total := sum(leaves[root] for root in chosen)) > _MOST_LEAVES:
        raise ValueError(
            f"these trees have {total:,} leaves, and a picture holds {_MOST_LEAVES:,}; choose "
            "fewer with trees="
        )
    return chosen


def _sketch(rules: Rules, root: int, heading: str) -> _Sketch:
    heading, counts = shortened(heading), rules.model.trees.counts
    sketch = _Sketch(root, heading, _width(heading, "bold") + _PAD)

    def take_strip(n_lines: int) -> float:
        sketch.height += n_lines * _LINE
        return sketch.height - n_lines * _LINE / 2

    def place(node: int, x: float) -> tuple[float, float]:
        """Lay out a subtree below all that is there, and return where a branch joins it."""
        if (question := rules.question(node)) is None:
            sketch.leaves.append((take_strip(1), node))
            return np.inf, sketch.leaves[-1][0]
        lines = _lines_of(question)
        yes, y = place(question.yes, x + _STEP), take_strip(len(lines))
        no = place(question.no, x + _STEP)
        for number, line in enumerate(lines):
            sketch.questions.append((x + _PAD, y + (number - (len(lines) - 1) / 2) * _LINE, line))
            sketch.width = max(sketch.width, x + _width(line) + 2 * _PAD)
        for child, end in (question.no, no), (question.yes, yes):
            share = 0.1 if counts is None else counts[child] / counts[root]
            corners = [(x, y), (x, end[1]), end]
            sketch.branches.append(_Branch(corners, child == question.yes, 0.6 + 3.4 * share))
        return x, y

    place(root, 2)
    return sketch


def _lines_of(question: Question) -> list[str]:
    words = [shortened(word) for word in question.categories]
    if len(words) > _MOST_CATEGORIES:
        words[_MOST_CATEGORIES - 1 :] = [f"and {len(words) - _MOST_CATEGORIES + 1} more"]
    short = question._replace(column=shortened(question.column), categories=words)
    return wrapped(short.phrases(), _QUESTION_WIDTH, _width)


def _arrange(
    sketches: list[_Sketch], leaf_width: float, room: tuple[float, float]
) -> tuple[list[tuple[float, float]], float, float]:
    """Each tree's corner and the whole size, in the columns that fill a room of this shape best."""

    def in_columns(most_height: float) -> tuple[list[tuple[float, float]], float, float]:
        corners, x, y, width, height = [], 0.0, 0.0, 0.0, 0.0
        for sketch in sketches:
            if y and y + sketch.height > most_height:
                x, y = width + _GAP, 0.0
            corners.append((x, y))
            width = max(width, x + sketch.width + leaf_width)
            height = max(height, y + sketch.height)
            y += sketch.height + _LINE
        return corners, width, height

    total = sum(sketch.height + _LINE for sketch in sketches)
    layouts = map(in_columns, np.linspace(0, total, 100))
    return min(layouts, key=lambda layout: max(layout[1] / room[0], layout[2] / room[1]))


def _caption(rules: Rules, n_drawn: int, width: float) -> list[str]:
    trees = rules.model.trees
    # The classes' start values are indented lines, which run on here.
    runs = groupby(rules.arithmetic(), lambda line: line.startswith(" "))
    paragraphs = [[", ".join(lines)] if is_list else list(lines) for is_list, lines in runs]
    key = ["The dark, upper branch is yes."] * bool(n_drawn)
    if n_drawn and trees.counts is not None:
        key.append("Percentages and the branches' widths show the share of rows.")
    paragraphs.append(key + rules.notes())
    if n_drawn < trees.n_trees:
        paragraphs.append([f"Only {n_drawn} of the {trees.n_trees} trees are drawn."])
    words = (map(shortened, " ".join(paragraph).split()) for paragraph in paragraphs)
    return [line for paragraph in words for line in wrapped(paragraph, width, _width)]


def _draw(
    ax: Axes, scale: float, rules: Rules, sketch: _Sketch, x: float, y: float, effect_width: float
) -> None:
    _write(ax, scale, x, y + _LINE / 2, sketch.heading, weight="bold")
    branches = LineCollection(
        [[(x + min(a, sketch.width), y + b) for a, b in each.corners] for each in sketch.branches],
        colors=[_YES if each.is_yes else _NO for each in sketch.branches],
        linewidths=[scale * each.width for each in sketch.branches],
        joinstyle="round",
        clip_on=False,
    )
    ax.add_collection(branches, autolim=False)
    forks = np.reshape([each.corners[0] for each in sketch.branches if each.is_yes], (-1, 2))
    ax.plot(x + forks[:, 0], y + forks[:, 1], "o", color=_YES, ms=4.5 * scale, mew=0, clip_on=False)
    for across, down, line in sketch.questions:
        _write(ax, scale, x + across, y + down, line)
    values, left = rules.model.trees.value, x + sketch.width
    largest = np.abs(values).max() or 1.0
    for down, leaf in sketch.leaves:
        colour = colormaps["RdBu_r"](0.5 + 0.3 * values[leaf] / largest)  # pale enough for text
        box = {"color": colour, "edgecolor": _NO, "linewidth": scale / 2, "clip_on": False}
        ax.barh(y + down, effect_width, 1.25 * _LINE, left, **box)
        effect = rules.effect(leaf).replace("x", "\N{MULTIPLICATION SIGN}")
        _write(ax, scale, left + effect_width - _PAD, y + down, effect, ha="right")
        if share := rules.share(leaf, sketch.root):
            _write(ax, scale, left + effect_width + _PAD, y + down, share, color=_FAINT)


def _write(ax: Axes, scale: float, x: float, y: float, text: str, **style: Any) -> None:
    style |= {"parse_math": False, "usetex": False}  # a name is never a formula
    ax.text(x, y, text, size=scale * _FONT, va="center_baseline", **style)


def _width(text: str, weight: str = "normal") -> float:
    font = FontProperties(size=_FONT, weight=weight)
    width = text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]
    return 1.05 * width  # letters that are fitted to pixels can be wider


def _size_of(ax: Axes) -> tuple[float, float]:
    box = ax.get_window_extent()
    return box.width * _POINTS / ax.figure.dpi, box.height * _POINTS / ax.figure.dpi
