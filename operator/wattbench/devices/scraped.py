"""The mean power of a window from readings that come late and far apart. Pure.

An exporter refreshes its value on one clock and is scraped on another, so a reading's true time is unknown. Only the
readings that must describe the window are used, and their mean stands for all of it. That holds for a steady load, so
their spread is what says how far the figure can be trusted.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean, median, stdev

from wattbench.devices.curve import Points
from wattbench.devices.energy import Energy

MAX_DOUBT = 0.03  # two standard errors, as a share of the power
LATE_PERIODS = 2  # one in the exporter, and one to spare
COUNTER_PERIODS, GAUGE_PERIODS, IDLE_PERIODS = 8, 14, 4  # of usable readings in a window
USUAL_PERIOD_S = 30  # of DCGM's exporter, which is the slowest
SLOWEST_REFRESH_S = 120
_LEAST_READINGS = 3
_LONGEST_GAP = 2.5  # periods, which lets one scrape fail
_MOST_LENGTHENING, _MARGIN = 6, 1.3


@dataclass(frozen=True)
class Timing:
    period_s: float  # between fresh readings
    is_counter: bool
    smoothing_s: float = 0  # how much further back a query reaches

    @property
    def lag_s(self) -> float:
        """A reading taken this soon after a window opens may describe the time before it."""
        return LATE_PERIODS * self.period_s + self.smoothing_s

    @property
    def window_s(self) -> float:
        return self.lag_s + (COUNTER_PERIODS if self.is_counter else GAUGE_PERIODS) * self.period_s

    @property
    def idle_s(self) -> float:
        return self.lag_s + IDLE_PERIODS * self.period_s


class _UnusableError(Exception):
    pass


def scrape_period_s(series: Iterable[Points]) -> float | None:
    """Of the series that is scraped most rarely."""
    return max((median(_gaps(points)) for points in series if len(points) >= _LEAST_READINGS), default=None)


def refresh_period_s(series: Iterable[Points], scrape_s: float) -> float | None:
    """How often the slowest exporter takes a new reading. None if no value changes often and regularly enough."""
    found = []
    for points in series:
        if len(gaps := _gaps(_changes(points))) >= _LEAST_READINGS:
            usual = [gap for gap in gaps if abs(gap - median(gaps)) <= 1.1 * scrape_s]
            if len(usual) >= 0.75 * len(gaps) and fmean(usual) <= SLOWEST_REFRESH_S:
                found.append(fmean(usual))
    return max(found, default=None)


def measure(sensors: Mapping[str, Points], timing: Timing, start: float, end: float) -> Energy:
    """Readings are in joules or watts. One sensor that cannot be believed voids the sum."""
    seconds = end - start
    if seconds < 0.99 * timing.idle_s:
        why = f"readings every {timing.period_s:.3g} s need {timing.window_s:.0f} s, and the window had {seconds:.0f}"
        return Energy(unreliable=f"{why}; lengthen the trace, or scrape more often")
    watts = doubt_w = 0.0
    for name, points in sensors.items():
        try:
            mean, error = (_of_counter if timing.is_counter else _of_gauge)(points, timing, start, end)
        except _UnusableError as fault:
            return Energy(unreliable=f"{name}: {fault}; check its exporter")
        watts, doubt_w = watts + mean, doubt_w + 2 * error  # devices under one load err together
    if watts <= 0:
        return Energy(unreliable="the query gives no power above 0 W; check its exporter")
    if (excess := doubt_w / watts / MAX_DOUBT) > 1:
        longer = _MARGIN * (excess if timing.is_counter else excess**2)
        remedy = f"set minDurationSeconds (for idle power, idleSeconds) to {longer * seconds:.0f}, or scrape more often"
        remedy += ", or query an energy counter" * (not timing.is_counter)
        return Energy(
            unreliable=f"the readings vary so much that {watts:,.0f} W may be {doubt_w / watts:.0%} off; {remedy}",
            resolved_in_s=longer * seconds if longer <= _MOST_LENGTHENING else None,
        )
    joules = watts * seconds
    if timing.is_counter:
        return Energy(joules, watts, counter_j=joules, method="Counter")
    return Energy(joules, watts, integral_j=joules, method="Integral")


def lapse(points: Points, timing: Timing, start: float, end: float, *, must_change: bool) -> str | None:
    """Why these readings do not cover the window."""
    try:
        _covering(_changes(points) if must_change else points, timing, start, end)
    except _UnusableError as fault:
        return str(fault)
    return None


def _of_counter(points: Points, timing: Timing, start: float, end: float) -> tuple[float, float]:
    """The mean power and its standard error. A value dates from when it was first seen."""
    if any(later < earlier for (_, earlier), (_, later) in pairwise(points)):
        raise _UnusableError("the energy counter went backwards")
    steps = _covering(_changes(points), timing, start, end)
    covered_s = steps[-1][0] - steps[0][0]
    watts = (steps[-1][1] - steps[0][1]) / covered_s
    # How far the counter strays from that rate over any stretch as long as the part of the window that was not seen.
    # This takes in both a load that varies and readings of uneven age.
    strays = [joules - watts * time for time, joules in steps]
    unseen = min(len(steps) // 2, math.ceil((end - start - covered_s) / timing.period_s))
    spread_j = max(
        math.sqrt(fmean((later - earlier) ** 2 for earlier, later in zip(strays, strays[apart:], strict=False)))
        for apart in range(1, unseen + 1)
    )
    return watts, spread_j / covered_s


def _of_gauge(points: Points, timing: Timing, start: float, end: float) -> tuple[float, float]:
    inside = _covering(points, timing, start, end)
    watts = [value for _, value in inside]
    if any(value % 1 for value in watts):  # whole watts may well repeat
        _covering(_changes(points), timing, start, end)
    independent = 1 + (inside[-1][0] - inside[0][0]) / max(timing.period_s, timing.smoothing_s)
    return fmean(watts), stdev(watts) / math.sqrt(independent)


def _covering(points: Points, timing: Timing, start: float, end: float) -> Points:
    inside = [point for point in points if start + timing.lag_s <= point[0] <= end]
    gap = max(_gaps([(start + timing.lag_s, 0), *inside, (end, 0)]))
    if len(inside) < _LEAST_READINGS or gap > _LONGEST_GAP * timing.period_s:
        raise _UnusableError(f"no fresh reading for {gap:.0f} s, where one came every {timing.period_s:.3g} s")
    return inside


def _changes(points: Points) -> Points:
    return [now for before, now in pairwise(points) if now[1] != before[1]]


def _gaps(points: Points) -> list[float]:
    return [later - earlier for (earlier, _), (later, _) in pairwise(points)]
