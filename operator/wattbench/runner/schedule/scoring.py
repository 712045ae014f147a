"""The schedules of a tune's launches, and the score that each gives. Pure.

The score is the objective at the capacity. Over several shapes of request, it is their geometric mean.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from statistics import fmean, geometric_mean
from typing import Any, NamedTuple

from wattbench.api.pod import Peak
from wattbench.api.workflow import GENERATIVE
from wattbench.api.workload import Workload
from wattbench.plan import Cell, Target
from wattbench.results.layout import Row
from wattbench.results.statistics import t_critical, variation
from wattbench.runner.schedule import search
from wattbench.runner.schedule.rounds import Schedule
from wattbench.verdicts import Evidence

_CONFIRMING_REPEATS = 4
_EXACT_ENOUGH = 1.04  # a trial's most over its least
_LUCK = 1.03  # by which one cell may understate a setting
_MUCH_HEAVIER, _NO_FASTER = 1.6, 1.02
_NEARLY = 0.9  # of its saturated throughput, which a server usually holds within a limit on waiting


class Score(NamedTuple):
    value: float
    low: float
    high: float


class Goal(NamedTuple):
    objective: str
    near: Mapping[str, search.Near]  # by shape
    to_beat: float = 0


class Scored(Schedule):
    def __init__(self, goal: Goal, target: Target, rows: dict[str, Row], skipped: set[str]) -> None:
        super().__init__(target, rows, skipped, goal.near)
        self._objective, self.to_beat = goal.objective, goal.to_beat

    @property
    def is_hopeless(self) -> bool:
        return False

    @property
    def score(self) -> Score:
        scores = [self._score(shape) for shape in self._shapes()] or [Score(0, 0, 0)]
        return Score(*map(_mean, zip(*scores, strict=True)))

    @property
    def is_lower_bound(self) -> bool:
        """No load that was allowed was too much for it."""
        return any(self.curves(shape).judged.boundary.high is None for shape in self._shapes())

    @property
    def ends(self) -> dict[str, search.Near | None]:
        """Where the search of each shape ended."""
        lows = {shape.key: self.curves(shape).judged.low for shape in self._shapes()}
        return {key: search.Near.of(low) if low else None for key, low in lows.items()}

    @property
    def unmetered(self) -> Row | None:
        """A cell at a capacity whose power is needed and unknown, which must not pass for a score of 0."""
        lows = [self.curves(shape).judged.low for shape in self._shapes() if self._objective == "Efficiency"]
        blind = (low for low in lows if low and not any(cell["power_mean_w"] for cell in low.cells))
        return next((dict(low.cells[0]) for low in blind), None)

    def _score(self, shape: Cell) -> Score:
        raise NotImplementedError

    def _shapes(self) -> list[Cell]:
        """Those that fit the context."""
        measured = {Cell.of(row).shape for row in self.rows.values()} | {point.shape for point in self.failed}
        return [shape for shape in self._target.shapes() if shape in measured]

    def _values(self, load: Evidence, *, good: bool = True) -> list[float]:
        """The objective in each repeat. Unless `good`, as if every request had kept its limits."""

        def value(cell: Mapping[str, Any]) -> float | None:
            rate: float = cell["goodput_requests_per_s" if good else "requests_per_s"]
            if self._objective == "Goodput" or not rate:
                return rate
            work: float = cell[Peak.RATES[work_of(self._target.workload)]] or 0
            return work * rate / cell["requests_per_s"] / cell["power_mean_w"] if cell["power_mean_w"] else None

        return [each for each in map(value, load.cells) if each is not None] or [0]

    def _most(self, low: Evidence | None, high: Evidence | None) -> float:
        """What no load up to `high` can pass. Throughput rises with the load, and at most in proportion."""
        bounds = [fmean(self._values(low, good=False)) * high.load / low.load] if low and high else []
        if high and high.cells and not any(cell["requests_failed"] for cell in high.cells):
            bounds += filter(None, [fmean(self._values(high, good=False))])
        return min(bounds, default=math.inf)


class Trial(Scored):
    """One cell at each load, until the score is known well enough or is too low to win."""

    _side_repeats = 1

    @property
    def is_hopeless(self) -> bool:
        shapes = self._shapes()
        highs = [self._score(shape).high for shape in shapes]
        return len(self.rows) > len(shapes) > 0 and _LUCK * _mean(highs) < self.to_beat

    def _next_probe(self, shape: Cell) -> Cell | None:
        probe, low, score = super()._next_probe(shape), self.curves(shape).judged.low, self._score(shape)
        is_known = low and low.requests >= low.requests_needed and score.high <= _EXACT_ENOUGH * score.low
        return None if is_known or self.is_hopeless else probe

    def _score(self, shape: Cell) -> Score:
        closed, curve = self.curves(shape)
        boundary, low, high = curve.boundary, curve.low, curve.high
        most = self._most(low, high)
        if boundary.ceiling < math.inf and closed.boundary.beyond:
            most = min(most, max(self._most(None, each) for each in closed.boundary.loads))
        if not low:
            if not self.to_beat or _LUCK * most >= self.to_beat:
                return Score(0, 0, most)
            name, strain = high.worst if high else ("ttft", 1)
            return Score(most * _NEARLY if name == "ttft" else most / max(1, strain), 0, most)
        least = fmean(self._values(low))
        lighter = [each for each in boundary.within if each.load * _MUCH_HEAVIER <= low.load]
        is_flat = boundary.whole and lighter and low.rate < _NO_FASTER * lighter[-1].rate
        if is_flat or (high and (not self._target.search or high.load <= low.load + boundary.whole)):
            return Score(least, least, least)
        share = 0.5 if most < math.inf else 0
        if high and high.worst[0] != "ttft" and low.worst[1] < 1 < high.worst[1]:  # these times rise steadily
            share = (1 - low.worst[1]) / (high.worst[1] - low.worst[1])
        return Score(least + (share * max(0, most - least) if share else 0), least, max(least, most))


class Confirmation(Scored):
    """An ordinary run, with enough repeats at the capacity for an interval."""

    def _next_probe(self, shape: Cell) -> Cell | None:
        if probe := super()._next_probe(shape):
            return probe
        curve = self.curves(shape).judged
        held = curve.boundary.capacity
        if not held or held.load in curve.spoiled or len(held.cells) >= _CONFIRMING_REPEATS:
            return None
        point = Cell.of(held.cells[0])
        requests = held.requests // len(held.cells)
        return replace(self._next_cell(point), least_requests=requests if point.offered_requests_per_s else 0)

    def _score(self, shape: Cell) -> Score:
        boundary = self.curves(shape).judged.boundary
        if not ((held := boundary.capacity) and (value := fmean(values := self._values(held)))):
            return Score(0, 0, 0)
        count = len(values)
        noise = 1 + (t_critical(count - 1) * (variation(values) or 0) / math.sqrt(count) if count > 1 else 1)
        least, most = min(value, fmean(self._values(boundary.held or held)) or value), value
        if self._target.search and boundary.high:  # the capacity may lie anywhere up to there
            most = max(value, min(value * boundary.high / held.load, self._most(held, boundary.missed)))
        return Score(value, least / noise, most * noise)


def work_of(load: Workload) -> str:
    """What Efficiency counts. A workflow in which the target generates nothing has neither tokens nor items."""
    if load.steps:
        return "tokens" if any(step.api in GENERATIVE and not step.url for step in load.steps) else "requests"
    return "tokens" if load.generates else "items"


def _mean(values: Iterable[float]) -> float:
    values = list(values)
    return geometric_mean(values) if all(values) else 0
