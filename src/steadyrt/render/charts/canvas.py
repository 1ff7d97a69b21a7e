"""Turns a drawing into SVG that takes its colours and its font from the page."""

import io
import math
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from steadyrt.render.document import Topic
from steadyrt.render.text import shortened, text_width

# matplotlib takes only literal colours, so these are placeholders for the variables of page.css.
_VARIABLES = ("paper", "ink", "muted", "rule", "warning", *(f"series-{n}" for n in range(1, 7)))
_PLACEHOLDERS = {f"#0101{index:02x}": f"var(--{name})" for index, name in enumerate(_VARIABLES)}
PAPER, INK, MUTED, RULE, WARNING, *SERIES = _PLACEHOLDERS
SHADE_ALPHA = 0.18

_WIDE_PX, _NARROW_PX = 860, 328
_FONT_PX = 12
_CHARACTER_PX = 7
_STYLE = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "path.simplify": False,
    "font.size": _FONT_PX,
    "text.color": INK,
    "axes.edgecolor": RULE,
    "axes.labelcolor": MUTED,
    "axes.facecolor": "none",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-9, 12),
    "figure.constrained_layout.h_pad": 6 / 72,
    "grid.color": RULE,
    "xtick.color": RULE,
    "xtick.labelcolor": MUTED,
    "ytick.left": False,
    "ytick.labelcolor": MUTED,
    "legend.frameon": False,
    "legend.labelcolor": MUTED,
    "legend.handlelength": 1.2,
    "legend.handletextpad": 0.5,
    "legend.columnspacing": 1.2,
    "legend.borderpad": 0,
}


class Canvas:
    """A figure whose points are a page's pixels. Each chart is drawn wide, and for a phone."""

    def __init__(self, narrow: bool) -> None:
        self.narrow = narrow
        self.width = _NARROW_PX if narrow else _WIDE_PX
        self.figure = Figure(dpi=72, layout="constrained", facecolor="none")

    def stack(self, *heights: float, share_x: bool = True) -> list[Axes]:
        """Add panels above each other."""
        self._set_height(sum(heights) + 10 * len(heights) + 44)
        self.figure.subplots(len(heights), sharex=share_x, height_ratios=heights)
        return self.figure.axes

    def pair(self, height: float) -> list[Axes]:
        """Add two panels, side by side if the figure is wide."""
        if self.narrow:
            return self.stack(height * 0.8, height * 0.8, share_x=False)
        self._set_height(height + 44)
        return list(self.figure.subplots(1, 2, gridspec_kw={"wspace": 0.06}))

    def label_x(self, label: str, *, whole: bool = False) -> None:
        """Give the lowest panel its x label and round ticks, and align the panels' y labels."""
        axis = self.figure.axes[-1].xaxis
        axis.set_label_text(label)
        axis.set_major_locator(round_ticks(4 if self.narrow else 9, whole=whole))
        self.figure.align_ylabels()

    def legend(self, entries: Sequence[tuple[Artist, str]]) -> None:
        if not entries:
            return
        labels = [self.fitted(label, 0.85) for _, label in entries]
        sizes = [text_width(label) * _CHARACTER_PX + 34 for label in labels]
        columns = len(labels) if sum(sizes) < self.width else max(self.width // max(sizes), 1)
        self._set_height(self.figure.get_figheight() * 72 + 20 * math.ceil(len(labels) / columns))
        handles = [handle for handle, _ in entries]
        self.figure.legend(handles, labels, loc="outside upper left", ncols=columns)

    def fitted(self, name: str, share: float) -> str:
        """Shorten a name to a share of the figure's width."""
        return shortened(name, int(self.width * share / _CHARACTER_PX))

    def _set_height(self, height: float) -> None:
        self.figure.set_size_inches(self.width / 72, height / 72)


@dataclass(frozen=True)
class Chart:
    topic: Topic
    caption: str
    draw: Callable[[Canvas], object]


def series_colour(index: int) -> str:
    return SERIES[index % len(SERIES)]


def shade(axes: Axes, start: float, end: float) -> None:
    axes.axvspan(start, end, color=MUTED, alpha=SHADE_ALPHA, lw=0)


def format_tick(value: float, _: Any = None) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.6g}"


def round_ticks(most: int, *, whole: bool = False) -> MaxNLocator:
    return MaxNLocator(most, steps=[1, 2, 5, 10], integer=whole)


def to_svg(chart: Chart, name: str, *, narrow: bool) -> str:
    """Draw a chart. `name` makes its ids differ from those of the page's other charts."""
    text = io.StringIO()
    style: list[Any] = ["default", _STYLE | {"svg.hashsalt": name}]
    with matplotlib.style.context(style), warnings.catch_warnings():
        # The browser draws the text, with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        canvas = Canvas(narrow)
        chart.draw(canvas)
        canvas.figure.savefig(text, format="svg")
    return _inline(ElementTree.fromstring(text.getvalue()))


def _inline(root: ElementTree.Element) -> str:
    """Return compact SVG for a page. Only attributes change, since text can look like a colour."""
    for element in root.iter():
        element.tag = _local_name(element.tag)
        element[:] = [child for child in element if not child.tag.endswith(("}metadata", "}style"))]
        element.attrib = {_local_name(key): " ".join(text.split()) for key, text in element.items()}
        if element.tag == "g":
            element.attrib.pop("id", None)
        if style := element.get("style"):
            style = re.sub(r"font(-size|-family)?:[^;]*;? ?", "", style)
            element.set("style", re.sub("#0101..", lambda match: _PLACEHOLDERS[match[0]], style))
        if outline := element.get("d"):
            element.set("d", re.sub(r"(\.\d\d)\d+", r"\1", outline))
        element.tail = None
    root.attrib = {"viewBox": root.attrib["viewBox"], "font-size": str(_FONT_PX)}
    return ElementTree.tostring(root, encoding="unicode")


def _local_name(name: str) -> str:
    return name.rpartition("}")[2]
