"""Turns samples into the energy of a window, or says why they cannot give it.

A hardware counter is a staircase, and its difference between the window's ends would be off by up to one step. So it
is taken from its first step inside the window to its last, and extended to the window's ends: at the rate next to each,
or by the power readings where the counter is read only seconds apart. Readings from outside the window never count,
nor do means that reach outside it: they may describe another load.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import median
from typing import Literal, NamedTuple

from wattbench.devices.curve import Curve, Points
from wattbench.devices.meter import Inventory, Sample

MIN_WINDOW_S = 1.0
MIN_READINGS = 4  # of power, and steps of a counter
SETTLING_S = 0.1  # how old a reading may be: this early in the window, it still describes the load before
MAX_GAP = 0.25  # the longest share of the window that may pass without a reading
MAX_TIMING_ERROR = 0.06  # how far the times of a counter's steps may be in doubt, as a share of the window
MAX_DISAGREEMENT = 0.05
MAX_COUNTER_PAUSE_S = 2.0
MAX_POWER_PAUSE_S = 5.0

_LONGER = "lengthen the window (minDurationSeconds, or idleSeconds for idle power)"
_CHECK = "check the sensor with `wattbench doctor`"

Method = Literal["Counter", "Integral"]


@dataclass(frozen=True)
class Energy:
    energy_j: float | None = None
    power_mean_w: float | None = None
    counter_j: float | None = None
    integral_j: float | None = None
    method: Method | None = None
    unreliable: str | None = None  # the evidence and a remedy; energy_j and power_mean_w are then None
    fallback: str | None = None  # why the figure is from samples, though the devices have a counter
    resolved_in_s: float | None = None  # a longer window that would probably give a figure


class _Step(NamedTuple):
    time_s: float
    joules: float
    doubt_s: float  # how far the time may be wrong, either way


@dataclass(frozen=True)
class _Sensor:
    integral_j: float | None
    sparse: str | None  # the integral cannot be believed
    counter_j: float | None = None
    fault: str | None = None  # neither figure can be believed
    fallback: str | None = None  # why its counter gave no figure


def measure(samples: list[Sample], inventory: Inventory, start: float, end: float) -> Energy:
    """The energy of all of the inventory's sensors. One that cannot be believed voids the sum."""
    if inventory.scope is None:
        return Energy()
    if end - start < MIN_WINDOW_S:
        return Energy(unreliable=f"the window lasted {end - start:.2f} s, too short for a power sensor; {_LONGER}")
    inside: dict[str, list[Sample]] = {name: [] for name in inventory.sensors}
    for sample in samples:
        if sample.scope == inventory.scope and sample.device in inside and start <= sample.time_s <= end:
            inside[sample.device].append(sample)
    sensors = {name: _sensor(readings, inventory, start, end) for name, readings in inside.items()}

    counter = _total([sensor.counter_j for sensor in sensors.values()])
    integral = _total([sensor.integral_j for sensor in sensors.values()])
    by_counter = counter is not None
    for name, sensor in sensors.items():
        if fault := sensor.fault or (None if by_counter else sensor.sparse):
            return Energy(counter_j=counter, integral_j=integral, unreliable=f"{name}: {fault}")
    energy = counter if by_counter else integral
    assert energy is not None
    fallback = next((f"{name}: {sensor.fallback}" for name, sensor in sensors.items() if sensor.fallback), None)
    method: Method = "Counter" if by_counter else "Integral"
    return Energy(energy, energy / (end - start), counter, integral, method, fallback=fallback)


def _total(parts: list[float | None]) -> float | None:
    known = [part for part in parts if part is not None]
    return sum(known) if len(known) == len(parts) else None


def _sensor(samples: list[Sample], inventory: Inventory, start: float, end: float) -> _Sensor:
    half_s = inventory.power_span_s / 2
    settled = [each for each in samples if each.time_s >= start + inventory.power_span_s + SETTLING_S]
    power = Curve([(s.time_s - half_s, s.power_w) for s in settled if s.power_w is not None], inventory.power_span_s)
    counts = [(each.time_s, each.energy_counter_j) for each in samples if each.energy_counter_j is not None]
    sampled = _Sensor(power.joules(start, end) if power.points else None, _sparseness(power, start, end))
    if any(later < earlier for (_, earlier), (_, later) in pairwise(counts)):
        return _by_samples(sampled, power, f"the energy counter went backwards; {_CHECK}")
    # Where the counter is stale or coarse, so is the power that comes from the same sensor: neither stands in.
    if (pause := _longest_pause(counts)) > MAX_COUNTER_PAUSE_S:
        return replace(sampled, fault=f"the energy counter stood still for {pause:.1f} s; {_CHECK}")
    if inventory.counter_period_s:
        return _by_rare_counts(sampled, counts, power, start, end, inventory.counter_period_s)
    return _by_steps(sampled, _steps(counts), start, end) if counts else _by_samples(sampled, power, None)


def _by_samples(sampled: _Sensor, power: Curve, fallback: str | None) -> _Sensor:
    # Whole watts may well repeat. Milliwatts do not.
    if (pause := _longest_pause(power.points)) > MAX_POWER_PAUSE_S and any(watts % 1 for _, watts in power.points):
        return replace(sampled, fault=f"the power reading did not change for {pause:.1f} s; {_CHECK}")
    return replace(sampled, fallback=fallback)


def _by_rare_counts(
    sampled: _Sensor, counts: Points, power: Curve, start: float, end: float, period_s: float
) -> _Sensor:
    if sampled.sparse:
        return sampled
    counts = [count for count in counts if power.points[0][0] <= count[0] <= power.points[-1][0]]
    if len(counts) < 2:
        if len({watts for _, watts in power.points}) == 1:  # and no counter shows that the sensor is alive
            return replace(sampled, fault=f"the power reading did not change in {end - start:.1f} s; {_CHECK}")
        remedy = _LONGER if end - start < 3 * period_s else _CHECK
        why = f"the energy counter is read every {period_s:g} s, and {end - start:.1f} s held no two usable readings"
        return _by_samples(sampled, power, f"{why}; {remedy}")
    (first_s, first_j), (last_s, last_j) = counts[0], counts[-1]
    stubs_j = power.joules_from_edge(start, first_s) + power.joules_from_edge(end, last_s)
    counted_j, doubt = last_j - first_j, SETTLING_S / (last_s - first_s)
    fault = _disagreement(counted_j, power.joules(first_s, last_s), doubt)
    return replace(sampled, counter_j=counted_j + stubs_j, fault=fault)


def _by_steps(sampled: _Sensor, steps: list[_Step], start: float, end: float) -> _Sensor:
    seconds = end - start
    coarse = f"too few updates of the energy counter in {seconds:.1f} s ({len(steps)} seen); {_LONGER}"
    if len(steps) < MIN_READINGS:
        return replace(sampled, fault=coarse)
    first, last = steps[0], steps[-1]
    before_s, after_s = first.time_s - start, end - last.time_s
    doubt = (first.doubt_s + last.doubt_s) / seconds
    if doubt > MAX_TIMING_ERROR or before_s + after_s > MAX_GAP * seconds:
        return replace(sampled, fault=coarse)

    stubs_j = before_s * _rate(steps[:MIN_READINGS]) + after_s * _rate(steps[-MIN_READINGS:])
    counter = last.joules - first.joules + stubs_j
    fault = _disagreement(counter, sampled.integral_j, doubt) if sampled.integral_j and not sampled.sparse else None
    return replace(sampled, counter_j=counter, fault=fault)


def _disagreement(counter_j: float, integral_j: float, doubt: float) -> str | None:
    if abs(counter_j - integral_j) <= (MAX_DISAGREEMENT + doubt) * counter_j:
        return None
    remedy = f"stop any other program that polls the counter, and {_CHECK}" if counter_j < integral_j else _CHECK
    return f"the energy counter gives {counter_j:.1f} J but the power samples give {integral_j:.1f} J; {remedy}"


def _steps(counts: Points) -> list[_Step]:
    moves = [(before, now, value) for (before, old), (now, value) in pairwise(counts) if value != old]
    if not moves:
        return []
    # A counter that was never seen standing still is fresh at each reading.
    age = 0 if len(moves) == len(counts) - 1 else 0.5
    steps = [_Step(now - age * (now - before), value, (now - before) / 2) for before, now, value in moves]
    usual = median(step.doubt_s for step in steps)
    return [step for step in steps if step.doubt_s <= 2 * usual]  # a step seen after a stall cannot be timed


def _rate(steps: list[_Step]) -> float:
    return (steps[-1].joules - steps[0].joules) / (steps[-1].time_s - steps[0].time_s)


def _sparseness(power: Curve, start: float, end: float) -> str | None:
    times, seconds = [time for time, _ in power.points], end - start
    if len(times) < MIN_READINGS and power.span_s and seconds < 2 * power.span_s:
        return f"each power reading is a mean over {power.span_s:g} s, too long for {seconds:.1f} s; {_LONGER}"
    if not times:
        return f"no power reading in {seconds:.1f} s; {_CHECK}"
    edges = start + power.span_s / 2, end - power.span_s / 2
    gap = max(later - earlier for earlier, later in pairwise([edges[0], *times, edges[1]]))
    if len(times) < MIN_READINGS or gap > MAX_GAP * seconds:
        return f"only {len(times)} power readings in {seconds:.1f} s, up to {gap:.1f} s apart; {_LONGER}"
    return None


def _longest_pause(points: Points) -> float:
    longest, since, held = 0.0, 0.0, None
    for time, value in points:
        if value != held:
            since, held = time, value
        longest = max(longest, time - since)
    return longest
