"""The geometry that the page's charts need, in percent of a panel from its top left corner."""

import math
from collections.abc import Callable, Iterator
from functools import cache
from itertools import chain, repeat
from typing import Any, NamedTuple

from wattbench.analysis.report.chart import HATCHES, INK, NARROW_HEAT, Heat, Line, parts
from wattbench.analysis.report.scales import Scale

_CIRCLE = "M-.7 0a.7.7 0 1 0 1.4 0a.7.7 0 1 0-1.4 0"
SHAPES = {  # by matplotlib's names, for a marker of one point. A line's own points have none, and are only hovered on.
    "": _CIRCLE,
    "o": _CIRCLE,
    "s": "M-.62-.62H.62V.62H-.62Z",
    "^": "M0-.8L.8.6H-.8Z",
    "v": "M0 .8L.8-.6H-.8Z",
    "<": "M-.8 0L.6-.8V.8Z",
    ">": "M.8 0L-.6-.8V.8Z",
    "D": "M0-.85L.85 0L0 .85L-.85 0Z",
    "p": "M0-.8L.76-.25L.47.65H-.47L-.76-.25Z",
    "*": "M0-.8L.19-.26L.76-.25L.3.1L.47.65L0 .32L-.47.65L-.3.1L-.76-.25L-.19-.26Z",
    "x": "M-.6-.6L.6.6M-.6.6L.6-.6",
}
SIZES = (3, 5, 7, 11, 13)  # each marker is drawn at the nearest of these
_NUMBERS = {name: index for index, name in enumerate(SHAPES)}
_LETTERS = {"phone": NARROW_HEAT, "wide": 96}  # that fit across a heat map


class _Band(NamedTuple):
    screen: str
    places: list[int]


@cache
def _mark(name: str, size: float) -> str:
    return f"mark-{_NUMBERS[name]}-{min(SIZES, key=lambda each: abs(each - size))}"


def _xy(x: Scale, y: Scale, left: float, height: float) -> str:
    return f"{100 * x.share(left):.1f} {100 - 100 * y.share(height):.1f}"


def _stroke(line: Line, x: Scale, y: Scale) -> str:
    path, before = [], None
    for left, height in zip(line.x, line.y, strict=True):
        if not math.isfinite(left + height):
            before = None
            continue
        if before is not None and line.look.line == "steps":
            path.append("L" + _xy(x, y, left, before))
        path.append(("M" if before is None else "L") + _xy(x, y, left, height))
        before = height
    return "".join(path)


def _whiskers(line: Line, x: Scale, y: Scale) -> str:
    return "".join(
        f"M{_xy(x, y, left, y.clamp(height - half))}L{_xy(x, y, left, y.clamp(height + half))}"
        for left, height, half in zip(line.x, line.y, line.spread, strict=True)
        if math.isfinite(left + height + half)
    )


def _dots(line: Line, x: Scale, y: Scale) -> Iterator[tuple[float, float, str, str]]:
    tips, labels = (chain(texts, repeat("")) for texts in (line.tips, line.words))
    for left, height, tip, words in zip(line.x, line.y, tips, labels, strict=False):
        if (line.look.marker or tip or words) and x.holds(left) and y.holds(height):
            yield x.percent(left), y.rest(height), tip, words


def _bands(heat: Heat) -> list[_Band]:
    """A heat map with too many columns for a screen is continued below."""
    places = range(len(heat.columns))
    each = heat.letters
    if each * len(places) <= _LETTERS["phone"]:
        return [_Band("", list(places))]
    return [_Band(screen, list(part)) for screen, room in _LETTERS.items() for part in parts(places, room // each)]


FILTERS: dict[str, Callable[..., Any]] = {
    "stroke": _stroke,
    "whiskers": _whiskers,
    "dots": _dots,
    "bands": _bands,
    "mark": _mark,
    "hatch": HATCHES.index,
    "colour": lambda colour: "inherit" if colour == INK else colour,  # the ink follows the scheme
    "kind": lambda panel: type(panel).__name__,
}
