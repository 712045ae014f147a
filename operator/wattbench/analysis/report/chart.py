"""What a chart shows, as plain values. The page draws them as HTML, and `plotted` as matplotlib figures."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeVar

T = TypeVar("T")

INK, GREY, PALE = "#1b1f24", "#78828c", "#aab2bb"
# Okabe and Ito's palette for colour-blind readers, less its yellow, which is lost on white. Shapes vary with it.
COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", INK]
_MARKERS = ["o", "s", "^", "D", "v", "<", ">", "p"]  # by matplotlib's names; a cross and a star have their own meanings
HATCHES = ["", "////", "....", "xxxx"]
THIRD, HALF, WHOLE = 4, 6, 12  # widths, in twelfths of the page and in inches
NARROW_HEAT = 44  # the letters that fit across a heat map on a phone


@dataclass(frozen=True)
class Look:
    colour: str = INK
    marker: str = ""
    line: Literal["", "solid", "dashed", "dotted", "steps"] = ""
    hollow: bool = False
    size: float = 5  # of the marker, in points
    hatch: str = ""  # for an area, which is a look with neither marker nor line


LIMIT = Look(line="dashed")


def look(index: int) -> Look:
    return Look(COLOURS[index % len(COLOURS)], _MARKERS[index % len(_MARKERS)], "solid")


def fill(index: int) -> Look:
    """The look of one part of a bar; hatched once the colours run out."""
    turn, colour = divmod(index, len(COLOURS))
    return Look(COLOURS[colour], hatch=HATCHES[turn % len(HATCHES)])


@dataclass(frozen=True)
class Axis:
    """Equal axes have one scale throughout a section, so that charts side by side can be compared."""

    title: str
    group: str = ""  # keeps it apart from others of that title
    log: bool = False  # logarithmic if its values lie far apart
    levels: bool = False  # always logarithmic, and marked at its values
    span: tuple[float, float] | None = None  # by default from zero to its highest value
    ticks: tuple[tuple[float, str], ...] = ()


class Line(NamedTuple):
    """A gap is NaN. Each of the last three is empty, or has an entry for each point."""

    x: Sequence[float]
    y: Sequence[float]
    look: Look
    tips: Sequence[str] = ()  # shown on hover
    spread: Sequence[float] = ()  # half of an interval in y
    words: Sequence[str] = ()  # written beside the point


class Span(NamedTuple):
    """A part of a bar. If its look has a marker, it is only that marker, at its end."""

    start: float
    end: float
    look: Look
    tip: str = ""


class Box(NamedTuple):
    span: Span
    low: float
    high: float


class Plot(NamedTuple):
    title: str
    x: Axis
    y: Axis
    lines: Sequence[Line] = ()
    limits: Sequence[float] = ()  # dashed lines, at these heights
    boxes: Sequence[Box] = ()
    height: float = 1.7  # inches


class BarRow(NamedTuple):
    label: str
    words: str
    spans: Sequence[Span]
    interval: tuple[float, float] = (math.nan, math.nan)


class Bars(NamedTuple):
    x: Axis
    rows: Sequence[BarRow]


class Tile(NamedTuple):
    value: float  # NaN has no colour
    words: str
    tip: str


class Heat(NamedTuple):
    """`tiles` are keyed by column and row. Rows are counted from the bottom."""

    colour: Axis
    across: str
    columns: Sequence[str]
    up: str
    rows: Sequence[str]
    tiles: dict[tuple[int, int], Tile]

    @property
    def letters(self) -> int:
        """The width of a column."""
        return 1 + max(*map(len, self.columns), *(len(tile.words) for tile in self.tiles.values()))


Panel = Plot | Bars | Heat


class Chart(NamedTuple):
    model: str  # empty if it is of all models
    title: str
    subtitle: str
    panels: Sequence[Panel]
    legend: Sequence[tuple[str, Look]] = ()
    note: str = ""  # a warning
    width: int = THIRD
    stacked: bool = False  # panels lie above each other, and not side by side


def parts(items: Sequence[T], most: int) -> list[Sequence[T]]:
    """As few even parts as hold at most `most` items each."""
    step = math.ceil(len(items) / math.ceil(len(items) / most)) if items else 1
    return [items[start : start + step] for start in range(0, len(items), step)]
