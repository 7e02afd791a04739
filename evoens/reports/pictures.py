"""Renders a figure twice: as SVG for the page, and as PDF for print."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names
from matplotlib.layout_engine import ConstrainedLayoutEngine

from evoens.plots.drawing import BESIDE, legend

WIDTH = 8  # inches
LEGEND_LINE = 0.17  # inches
CJK_FONTS = ("Noto Sans CJK SC", "Droid Sans Fallback", "Microsoft YaHei", "Arial Unicode MS")


class Picture(NamedTuple):
    name: str
    caption: str
    svg: bytes
    pdf: bytes
    narrow_svg: bytes | None = None  # for a phone's screen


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


def new_figure(height: float = 3.6) -> Figure:
    return Figure((WIDTH, height))


def legend_beside(figure: Figure, ax: Axes) -> None:
    """Keep the legend clear of the data, in a figure that is tall enough for it."""
    if ax.get_legend() is None:
        legend(ax)
    if (drawn := ax.get_legend()) is not None:
        drawn.set(**BESIDE)
        needed = 0.6 + LEGEND_LINE * len(drawn.get_texts())
        figure.set_figheight(max(figure.get_figheight(), needed))


def render(figure: Figure, name: str, caption: str) -> Picture:
    svg, pdf = to_svg(figure), io.BytesIO()
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Picture(name, caption, svg, pdf.getvalue())


def to_svg(figure: Figure) -> bytes:
    """Also lays the figure out. Left to savefig, that would cost a further draw for each format."""
    svg = io.BytesIO()
    ConstrainedLayoutEngine().execute(figure)
    figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return svg.getvalue()
