"""The ends and ticks of each axis, from the values of every chart that has it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from wattbench.analysis.report.chart import Axis, Bars, Chart, Heat, Panel, Plot

_FAR_APART = 30
_PLOT_LETTERS, _BAR_LETTERS = 30, 20  # that fit along the narrowest of each
_MOST_TICKS = 4
# Evenly spaced colours of cividis, which reads alike with and without colour vision.
HEAT = [(0, 34, 78), (67, 78, 108), (125, 124, 120), (188, 174, 108), (254, 232, 56)]


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    log: bool
    ticks: Sequence[tuple[float, str]]
    letters: int = 0  # the most that stand after any of its bars

    def share(self, value: float) -> float:
        """From 0 at the low end to 1 at the high end, and beyond them for a value outside."""
        if self.log:
            return math.log(value / self.low) / math.log(self.high / self.low) if value > 0 else -1
        return (value - self.low) / (self.high - self.low)

    def percent(self, value: float) -> float:
        """How far along the axis a value lies, stopping at its ends."""
        return round(100 * min(max(self.share(value), 0), 1), 1)

    def rest(self, value: float) -> float:
        return round(100 - self.percent(value), 1)

    def holds(self, value: float) -> bool:
        return math.isfinite(value) and 0 <= self.share(value) <= 1

    def clamp(self, value: float) -> float:
        return min(max(value, min(self.low, self.high)), max(self.low, self.high))

    def named(self, title: str) -> str:
        return f"{title} (log scale)" if self.log else title

    def shade(self, value: float) -> tuple[str, str]:
        """The colours of a tile of a heat map, and of its text."""
        share = self.share(self.clamp(value))
        place = share * (len(HEAT) - 1)
        index = min(int(place), len(HEAT) - 2)
        mixed = (round(a + (b - a) * (place - index)) for a, b in zip(HEAT[index], HEAT[index + 1], strict=True))
        return "#" + bytes(mixed).hex(), "#ffffff" if share < 0.48 else "#000000"


Scales = dict[Axis, Scale]


def fit(charts: Iterable[Chart]) -> Scales:
    values: dict[Axis, list[float]] = defaultdict(list)
    room: dict[Axis, int] = {}
    words: dict[Axis, int] = defaultdict(int)
    for panel in (panel for chart in charts for panel in chart.panels):
        if isinstance(panel, Bars):
            words[panel.x] = max(words[panel.x], 0, *(len(row.words) for row in panel.rows))
        if not isinstance(panel, Heat):
            room[panel.x] = _PLOT_LETTERS if isinstance(panel, Plot) else _BAR_LETTERS
        for axis, found in _values(panel):
            values[axis] += [value for value in found if math.isfinite(value)]
    scales = {axis: replace(_scale(axis, found), letters=words[axis]) for axis, found in values.items()}
    return scales | {axis: _spaced(scales[axis], letters) for axis, letters in room.items()}


def _values(panel: Panel) -> Iterator[tuple[Axis, Iterable[float]]]:
    """A wide interval may run off the end, so that it does not flatten everything else."""
    if isinstance(panel, Plot):
        yield panel.x, (value for line in panel.lines for value in line.x)
        yield panel.y, (*(value for line in panel.lines for value in line.y), *panel.limits)
    elif isinstance(panel, Bars):
        ends = [(span.end, row.interval[1]) for row in panel.rows for span in row.spans]
        yield panel.x, (value for end, high in ends for value in (end, min(high, 1.3 * end)))
    else:
        yield panel.colour, (tile.value for tile in panel.tiles.values())


def _scale(axis: Axis, values: Sequence[float]) -> Scale:
    positive = [value for value in values if value > 0] or [1]
    least, most = min(positive), max(positive)
    log = not axis.span and (axis.levels or (axis.log and most > _FAR_APART * least))
    margin = 1.25 if axis.levels else 1.6
    low, high = axis.span or ((least / margin, most * margin) if log else (0, 1.1 * most))
    if low == high:
        low, high = low - 1, high + 1
    if axis.levels:
        marks = sorted(set(positive))
    else:
        marks = _decades(low, high) if log else _even(min(low, high), max(low, high))
    return Scale(low, high, log, axis.ticks or [(mark, f"{mark:,.10g}") for mark in marks])


def _even(low: float, high: float) -> list[float]:
    rough = (high - low) / _MOST_TICKS
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 2.5, 5, 10) if power * factor >= rough)
    return [index * step for index in range(math.ceil(low / step), math.floor(high / step + 1e-9) + 1)]


def _decades(low: float, high: float) -> list[float]:
    powers = range(math.ceil(math.log10(low)), math.floor(math.log10(high)) + 1)
    if len(powers) <= 2:
        marks = (factor * 10.0**power for power in range(powers.start - 1, powers.stop) for factor in (1, 3))
        return [mark for mark in marks if low <= mark <= high]
    return [10.0**power for power in powers[:: math.ceil(len(powers) / (_MOST_TICKS + 1))]]


def _spaced(scale: Scale, room: int) -> Scale:
    """With only the ticks whose labels fit side by side."""
    kept: list[tuple[float, str]] = []
    for value, label in scale.ticks:
        letters = abs(scale.share(value) - scale.share(kept[-1][0])) * room if kept else 0
        if not kept or letters >= (len(label) + len(kept[-1][1])) / 2 + 1:
            kept.append((value, label))
    return replace(scale, ticks=kept)
