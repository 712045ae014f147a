"""How long a target's remaining cells will take. Pure.

A cell lasts several latencies more than its least duration, and latencies differ a hundredfold across a matrix. So
each load is estimated by itself: from its own repeats, or else from the replies of the load most like it.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean, median
from typing import NamedTuple

from wattbench.http.replies import Reply
from wattbench.inputs.arrivals import Arrival
from wattbench.plan import Cell, Target
from wattbench.results.layout import Row
from wattbench.runner.schedule.rounds import Schedule
from wattbench.traffic.offer import least_draws
from wattbench.traffic.patterns import LONG_REPLY_S
from wattbench.traffic.poisson import block_size

_SEARCH_CELLS = 10  # that a search for one shape of request usually takes
_SLOWING = 0.25  # latency grows with this power of the load, until two loads say otherwise
_BLOCKS = 1.3  # of Poisson arrivals that are sent before one is steady, on average
_PROBE_LATENCIES, _PROBE_ARRIVALS, _USUAL_IN_FLIGHT = 8, 300, 32
_MOST_OVERHEAD_S = 2
_MOST_LOADS = 100  # that are looked at, of those measured and of those to come


class _Speed(NamedTuple):
    """How fast the replies to one load were."""

    point: Cell
    fixed_s: float
    each_token_s: float


class Pace:
    def __init__(self, target: Target) -> None:
        self.trace: Sequence[Arrival] = ()
        self.least_window_s = target.workload.min_duration_seconds  # a slow power meter may need more
        self._target, self._workload = target, target.workload
        self._pending: Counter[Cell] = Counter()  # repeats to come, by point
        self._least_requests: dict[Cell, int] = {}
        self._later_probes = 0
        self._speeds: dict[Cell, _Speed] = {}
        self._warm: list[_Speed] = []
        self._errors: dict[Cell, list[float]] = {}  # how much longer each cell took than its replies explain
        self._took_s: list[float] = []

    def expect(self, schedule: Schedule, cells: Sequence[Cell]) -> None:
        """`cells` are the round that begins."""
        target, listed = self._target, dict.fromkeys(self._target.points())
        had = Counter(Cell.of(row) for key, row in schedule.rows.items() if key in schedule.used)
        open_points = [point for point in listed if point not in schedule.failed and point.key not in schedule.skipped]
        self._least_requests = {_point(cell): cell.least_requests for cell in cells}
        repeats = Counter({point: target.least_repeats - had[point] for point in open_points if cells})
        self._pending = repeats | Counter(self._least_requests.keys())
        probes = Counter(point.shape for point in (had + self._pending).elements() if point not in listed)
        searching = {cell.shape for cell in cells if target.search}
        self._later_probes = sum(max(1, _SEARCH_CELLS - probes[shape]) for shape in searching)
        for row in list(schedule.rows.values())[-_MOST_LOADS:]:
            self._learn(row)

    def warmed_up(self, replies: Sequence[Reply]) -> None:
        """Gives the first estimate something to go by."""
        if not replies:
            return
        users = sum(reply.end - reply.sent for reply in replies) / (
            max(reply.end for reply in replies) - min(reply.sent for reply in replies)
        )
        each_s = fmean(reply.tpot_s or 0 for reply in replies)
        fixed_s = fmean(reply.end - reply.sent - each_s * (reply.generated_tokens or 0) for reply in replies)
        like = next(iter(self._least_requests), Cell())
        self._warm = [_Speed(replace(like.shape, concurrency=max(1, round(users))), max(0, fixed_s), each_s)]

    def measured(self, cell: Cell, row: Row, wall_s: float) -> None:
        self._learn(row)
        self._errors.setdefault(_point(cell), []).append(wall_s - self._modelled_s(_point(cell)))
        self._took_s.append(wall_s)

    def passed(self, cell: Cell) -> None:
        self._pending[_point(cell)] -= 1
        if self._pending[_point(cell)] <= 0:
            del self._pending[_point(cell)]

    def seconds(self, cell: Cell) -> float:
        return self._seconds(_point(cell), self._usual_error_s())

    def seconds_left(self) -> float:
        usual_s, points = self._usual_error_s(), list(self._pending)
        sample = points[:: math.ceil(len(points) / _MOST_LOADS) or 1]
        times = [self._seconds(point, usual_s) for point in sample for _ in range(self._pending[point])]
        each_probe_s = self._rate_probe_s() or fmean([*times[:3], *self._took_s[-3:]] or [0])
        return self._pending.total() * fmean(times or [0]) + self._later_probes * each_probe_s

    def _rate_probe_s(self) -> float:
        """A search for a rate begins with closed loops, which are far shorter than the probes that follow them."""
        seen = [*self._speeds.values()] or self._warm
        if not self._workload.open_loop or any(not each.point.concurrency for each in seen):
            return 0
        loops = [(_level(each.point), self._latency_s(each.point)) for each in seen]
        users, latency_s = max(loops, default=(1, 0))
        return latency_s * (2 + _BLOCKS * max(_PROBE_LATENCIES, _PROBE_ARRIVALS / max(users, _USUAL_IN_FLIGHT)))

    def _seconds(self, point: Cell, usual_error_s: float) -> float:
        own = self._errors.get(point)
        return max(0, self._modelled_s(point) + (fmean(own) if own else usual_error_s))

    def _usual_error_s(self) -> float:
        """The work between windows. More than a little is one load's luck, and says nothing of the others."""
        return min(_MOST_OVERHEAD_S, max(0, median([errors[-1] for errors in self._errors.values()] or [0])))

    def _learn(self, row: Row) -> None:
        if latency_s := row["latency_mean_s"]:
            point = Cell.of(row)
            each_s = min(row["tpot_mean_s"] or 0, latency_s / (self._tokens(point) or 1))
            self._speeds[point] = _Speed(point, latency_s - each_s * self._tokens(point), each_s)

    def _tokens(self, point: Cell) -> float:
        """Of a usual reply."""
        if classes := self._workload.classes:
            return fmean([each.output_tokens.mean for each in classes], [each.weight for each in classes])
        return point.output_tokens or fmean([arrival.output_tokens for arrival in self.trace[-100:]] or [0])

    def _latency_s(self, point: Cell) -> float:
        def distance(speed: _Speed) -> tuple[float, float]:
            other = speed.point
            return abs(math.log(_level(other) / _level(point))), abs(math.log(_size(other) / _size(point)))

        def at(speed: _Speed) -> float:
            return speed.fixed_s * _reading(point) / _reading(speed.point) + speed.each_token_s * self._tokens(point)

        if point in self._speeds:
            return at(self._speeds[point])
        alike = [each for each in self._speeds.values() if bool(each.point.concurrency) == bool(point.concurrency)]
        if not (known := sorted(alike[-_MOST_LOADS:] or self._warm, key=distance)):
            return 0
        near = known[0]
        if bool(near.point.concurrency) != bool(point.concurrency):
            return at(near)
        slowing = _SLOWING
        if (other := next((each for each in known if _level(each.point) != _level(near.point)), None)) and at(near):
            slowing = math.log(at(other) / at(near)) / math.log(_level(other.point) / _level(near.point))
        return float(at(near) * (_level(point) / _level(near.point)) ** min(1, max(0, slowing)))

    def _modelled_s(self, point: Cell) -> float:
        """The ramp, the window and the drain, as `traffic.patterns` lays them out."""
        workload, latency_s, users = self._workload, self._latency_s(point), point.concurrency
        varies = bool(workload.classes or workload.usual_think_s)
        requests = max(workload.min_requests, self._least_requests.get(point, 0), varies * least_draws(workload, point))
        least_s = self.least_window_s
        if rate := point.offered_requests_per_s:
            block_s = block_size(max(requests, rate * least_s)) / rate
            return _BLOCKS * (block_s if block_s >= 3 * latency_s else 6 * latency_s) + 10 / rate + 2 * latency_s
        if not users:
            return (self.trace[-1].time_s if self.trace else 0) / (point.trace_speed or 1) + latency_s
        turn_s = latency_s + workload.usual_think_s * (workload.pattern == "ClosedLoop")
        if varies:
            slowest_s = latency_s * (1 + math.log(users) * bool(workload.classes))  # the ramp and the drain wait for it
            return max(least_s, requests / users * turn_s) + workload.usual_think_s + 1.5 * slowest_s
        window_s = turn_s * max(math.ceil(least_s / turn_s), math.ceil(requests / users)) if turn_s else least_s
        ends = 0 if workload.pattern == "Burst" else 1 if latency_s > LONG_REPLY_S else 2
        return window_s + ends * latency_s * (users - 1) / (users + 1)


def _point(cell: Cell) -> Cell:
    return replace(cell, repeat=0)


def _level(point: Cell) -> float:
    return point.concurrency or point.offered_requests_per_s or point.trace_speed or 1


def _reading(point: Cell) -> int:
    return (point.input_tokens or 1) * (point.batch_size or 1)


def _size(point: Cell) -> int:
    return _reading(point) * (point.output_tokens or 1)
