"""Draws a chart with matplotlib. Margins are set in inches, since a layout engine would draw each figure twice."""

import io
import math
import re
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Literal

import matplotlib
import numpy as np
from matplotlib import colors, figure
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from wattbench.analysis.report.chart import INK, LIMIT, Bars, Chart, Heat, Look, Panel, Plot
from wattbench.analysis.report.scales import HEAT, Scale, Scales

_GREY, _RULE, _WARNING = "#59636e", "#e3e6ea", "#8a4b00"
_LETTER, _LINE, _ROW = 0.072, 0.19, 0.3  # inches
_DASHES = {"": "none", "solid": "-", "steps": "-", "dashed": (0, (4, 3)), "dotted": ":"}
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # users' text stays text
    "text.usetex": False,
    "svg.fonttype": "none",
    "font.size": 9,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans"],
    "text.color": INK,
    "axes.edgecolor": _GREY,
    "axes.labelcolor": _GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.titley": 1,
    "xtick.color": _GREY,
    "ytick.color": _GREY,
    "grid.color": _RULE,
    "legend.frameon": False,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
}


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # the browser draws the text, in its own fonts
        yield


class Figure(figure.Figure):
    """A matplotlib figure that knows what it shows, and displays itself without pyplot."""

    description = ""
    model = ""

    def svg(self) -> str:
        text = io.StringIO()
        with _styled(), matplotlib.rc_context({"svg.hashsalt": self.description, "savefig.bbox": None}):
            self.savefig(text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
        # Groups are numbered alike in every figure, and ids must be unique within a page.
        return re.sub(r'<g id="[^"]*"', "<g", text.getvalue()[text.getvalue().index("<svg") :])

    def _repr_svg_(self) -> str:
        return self.svg()


def draw(chart: Chart, scales: Scales) -> Figure:
    with _styled():
        drawn, panels = _frame(chart)
        for axes, panel in zip(panels, chart.panels, strict=True):
            if isinstance(panel, Plot):
                _plot(axes, panel, scales)
            elif isinstance(panel, Bars):
                _bars(axes, panel, scales[panel.x], _labels(chart) if axes is panels[0] or chart.stacked else [])
            else:
                _heat(axes, panel, scales[panel.colour])
    return drawn


def _frame(chart: Chart) -> tuple[Figure, list[Axes]]:
    width, height, labels = chart.width, max(map(_height, chart.panels)), _labels(chart)
    rows, columns = (len(chart.panels), 1) if chart.stacked else (1, len(chart.panels))
    names = [_shorten(label, width - 0.7) for label, _ in chart.legend]
    across = max(1, int((width - 0.2) / (max(map(len, names), default=0) * _LETTER + 0.5)))
    notes = textwrap.wrap(chart.note, int(width / _LETTER * 1.05))
    legend_top = 0.5 + _LINE * len(notes)
    top = legend_top + _LINE * math.ceil(len(names) / across) + (0.08 if labels else 0.3)
    total = top + rows * height + (rows - 1) * 0.55 + 0.5
    left = 0.2 + _LETTER * max(map(len, labels)) if labels else 0.62
    drawn = Figure((width, total))
    drawn.model, drawn.description = chart.model, f"{chart.title}: {chart.subtitle}"
    lines = [(_shorten(chart.title, (width - 0.2) / 1.25), 0.2, {"size": 10.5, "weight": "bold"})]
    lines += [(_shorten(chart.subtitle, width * 1.08), 0.39, {"color": _GREY, "size": 8.5})]
    lines += [(line, 0.57 + _LINE * index, {"color": _WARNING, "size": 8.5}) for index, line in enumerate(notes)]
    for line, depth, style in lines:
        drawn.text(0.08 / width, 1 - depth / total, line, style)
    if names:
        keys, corner = [_key(look) for _, look in chart.legend], (0.08 / width, 1 - legend_top / total)
        spacing = {"borderpad": 0, "borderaxespad": 0, "labelspacing": 0.45, "columnspacing": 1.2, "handletextpad": 0.5}
        drawn.legend(keys, names, loc="upper left", bbox_to_anchor=corner, ncols=across, **spacing)
    each = (width - 0.2 - left - 0.7 * (columns - 1)) / columns
    return drawn, [
        drawn.add_axes(((left + column * (each + 0.7)) / width, bottom / total, each / width, height / total))
        for bottom in (0.5 + row * (height + 0.55) for row in reversed(range(rows)))
        for column in range(columns)
    ]


def _height(panel: Panel) -> float:
    return panel.height if isinstance(panel, Plot) else _ROW * len(panel.rows)


def _labels(chart: Chart) -> list[str]:
    first = chart.panels[0]
    return [_shorten(row.label, chart.width * 0.45) for row in first.rows] if isinstance(first, Bars) else []


def _shorten(text: str, inches: float) -> str:
    """Cut in the middle, since names differ at either end."""
    room = int(inches / _LETTER)
    return text if len(text) <= room else f"{text[: room // 2]}…{text[-((room - 1) // 2) :]}"


def _stroke(look: Look) -> dict[str, Any]:
    is_ring = look.hollow and look.size > 10
    return {
        "color": look.colour,
        "marker": look.marker or "None",
        "markersize": look.size,
        "markerfacecolor": "none" if is_ring else "white" if look.hollow else look.colour,
        "markeredgecolor": INK if look.marker == "*" else look.colour,
        "linestyle": _DASHES[look.line],
        "linewidth": 1.6 if look.line == "solid" else 1,
        "drawstyle": "steps-post" if look.line == "steps" else "default",
    }


def _area(look: Look) -> dict[str, Any]:
    face, edge = ("white", look.colour) if look.hollow else (look.colour, "white")
    return {"facecolor": face, "edgecolor": edge, "hatch": look.hatch, "linewidth": 1 if look.hollow else 0.5}


def _key(look: Look) -> Artist:
    if look.marker or look.line:
        return Line2D([], [], **_stroke(replace(look, size=min(look.size, 10))))
    return Patch(**_area(look))


def _axis(axes: Axes, which: Literal["x", "y"], scale: Scale) -> None:
    """Ticks are ordinary numbers: matplotlib's own labels for a log scale are mathematics."""
    axis = axes.xaxis if which == "x" else axes.yaxis
    axes.set(**{f"{which}scale": "log" if scale.log else "linear"})
    axis.set_ticks([value for value, _ in scale.ticks], [label for _, label in scale.ticks])
    axis.set_ticks([], minor=True)
    axes.set(**{f"{which}lim": (scale.low, scale.high)})


def _beside(axes: Axes, words: str, point: tuple[float, float], offset: tuple[float, float], align: str) -> None:
    axes.annotate(words, point, offset, textcoords="offset points", ha=align, va="center", size=8.5)


def _plot(axes: Axes, plot: Plot, scales: Scales) -> None:
    for line in plot.lines:
        x, y = np.array(line.x, float), np.array(line.y, float)
        axes.plot(x, y, **_stroke(line.look))
        if line.spread:  # one broken line draws much faster than matplotlib's error bars
            half, gaps = np.array(line.spread, float), np.full(len(x), np.nan)
            bars = np.c_[x, x, gaps].ravel(), np.c_[y - half, y + half, gaps].ravel()
            axes.plot(*bars, color=line.look.colour, linewidth=1)
        for words, *point in zip(line.words, x, y, strict=False):
            if words and np.isfinite(point).all():
                _beside(axes, words, (point[0], point[1]), (0, -11), "center")
    for height in plot.limits:
        axes.axhline(height, **_stroke(LIMIT))
    for span, low, high in plot.boxes:
        axes.broken_barh([(span.start, span.end - span.start)], (low, high - low), **_area(span.look))
    _axis(axes, "x", scales[plot.x])
    _axis(axes, "y", scales[plot.y])
    axes.grid(not plot.boxes, axis="y")
    axes.set(title=scales[plot.y].named(plot.title), xlabel=scales[plot.x].named(plot.x.title))


def _bars(axes: Axes, bars: Bars, scale: Scale, labels: list[str]) -> None:
    for index, row in enumerate(bars.rows):
        for span in row.spans:
            if span.look.marker:
                axes.plot(span.end, index, **_stroke(span.look))
            else:
                axes.barh(index, span.end - span.start, 0.62, span.start, **_area(span.look))
        ends = [span.end for span in row.spans]
        if math.isfinite(row.interval[1]):
            low, high = map(scale.clamp, row.interval)
            arrow: dict[str, Any] = {"marker": ">", "markevery": [1], "markersize": 4} if high < row.interval[1] else {}
            axes.plot([low, high], [index] * 2, color=_GREY, linewidth=1, **arrow)
            ends.append(high)
        if row.words:
            _beside(axes, row.words, (max(ends, default=scale.low), index), (4, 0), "left")
    _axis(axes, "x", scale)
    if not scale.log:  # leaves room for the words
        inches = axes.bbox.width / axes.figure.dpi
        axes.set_xlim(right=scale.high / max(0.35, 1 - 0.06 * scale.letters / inches))
    axes.set_yticks(range(len(bars.rows)), labels or [""] * len(bars.rows))
    axes.grid(not scale.letters, axis="y")
    axes.tick_params(axis="y", length=0, labelcolor=INK)
    axes.set(ylim=(len(bars.rows) - 0.5, -0.5), xlabel=scale.named(bars.x.title))


def _heat(axes: Axes, heat: Heat, scale: Scale) -> None:
    values = np.full((len(heat.rows), len(heat.columns)), np.nan)
    for (x, y), tile in heat.tiles.items():
        values[y, x] = tile.value
        colour = scale.shade(tile.value)[1] if math.isfinite(tile.value) else INK
        axes.text(x, y, tile.words, size=8, color=colour, ha="center", va="center_baseline")
    shades = colors.LinearSegmentedColormap.from_list("heat", np.array(HEAT) / 255)
    norm = (colors.LogNorm if scale.log else colors.Normalize)(scale.low, scale.high)
    edges = (np.arange(len(marks) + 1) - 0.5 for marks in (heat.columns, heat.rows))
    axes.pcolormesh(*edges, values, cmap=shades, norm=norm, edgecolors="white", linewidth=1)
    axes.set_xticks(range(len(heat.columns)), heat.columns)
    axes.set_yticks(range(len(heat.rows)), heat.rows)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.set(title=heat.up, xlabel=heat.across)
