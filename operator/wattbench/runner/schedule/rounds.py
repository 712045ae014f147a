"""Decides which cells come next from the rows so far, so a resumed run goes on just where it stopped. Pure."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from wattbench.plan import LEAST_REPEATS, Cell, Target
from wattbench.results.layout import Row
from wattbench.results.statistics import STEADY_VARIATION, variation
from wattbench.runner.schedule import search
from wattbench.verdicts import Boundary, Evidence, most_finished, witnesses

MOST_REPEATS = 5
MOST_ATTEMPTS = 3  # at a load that stays invalid, or a cell that is skipped


class Curves(NamedTuple):
    """Of one shape of request."""

    closed: search.Curve  # by users; under Poisson, these loops only find the saturated throughput
    judged: search.Curve  # along the pattern's own axis


class Schedule:
    """`rows` and `skipped` are by key, and the rows are judged by the target's SLO. `near` is by the key of a shape."""

    _side_repeats = LEAST_REPEATS

    def __init__(
        self, target: Target, rows: dict[str, Row], skipped: set[str], near: Mapping[str, search.Near] | None = None
    ) -> None:
        self.rows, self.skipped = rows, skipped
        self.failed: dict[Cell, str] = {}  # points that gave no row in this attempt, and why
        self.used: set[str] = set()  # the rows and skips that this run's matrix and search call for
        self.remaining = 0  # the least number of cells still to measure
        self._target, self._near = target, near or {}
        self._earlier = set(rows)  # from other attempts
        self._asked: set[Cell] = set()  # the points that a search has chosen

    def next_round(self) -> list[Cell]:
        """One more repeat of the points that have had the fewest; after those, a step of each search."""
        listed = {cell: had for point in self._target.points() for cell, had in self._next_repeat(point)}
        self.remaining = sum(max(1, self._target.least_repeats - had) for had in listed.values())
        if not listed:
            probes = [cell for shape in self._target.shapes() if (cell := self._next_probe(shape))]
            self.remaining = len(probes)
            return probes
        self.remaining += len(self._target.shapes()) if self._target.search else 0
        fewest = min(listed.values())
        cells = [cell for cell, had in listed.items() if had == fewest]
        # Each pair of rounds runs there and back, which gives every point the same mean time and so the same share
        # of any steady drift. The next pair starts elsewhere.
        turn = (fewest // 2) * (len(cells) // 3 + 1) % len(cells)
        cells = cells[turn:] + cells[:turn]
        return cells[::-1] if fewest % 2 else cells

    def repeats_of(self, point: Cell) -> list[Row]:
        """The point's cells, less the invalid ones of earlier attempts while it may be tried again."""
        stored = self._stored(point)
        stale = {key: row for key, row in stored.items() if key in self._earlier and not row["valid"]}
        if len({row["attempt_id"] for row in stale.values()}) >= MOST_ATTEMPTS:
            stale = {}
        self.used |= stored.keys() - stale.keys()
        return [row for key, row in stored.items() if key not in stale]

    def is_last(self, cell: Cell) -> bool:
        return len(self.repeats_of(cell)) + 1 >= (self._target.workload.repeats or MOST_REPEATS)

    def _stored(self, point: Cell) -> dict[str, Row]:
        found: dict[str, Row] = {}
        while (key := replace(point, repeat=len(found)).key) in self.rows:
            found[key] = self.rows[key]
        return found

    def _next_cell(self, point: Cell, requests: int = 0) -> Cell:
        return replace(point, repeat=len(self._stored(point)), least_requests=requests)

    def _is_given_up(self, point: Cell) -> bool:
        # A long prompt may first come up in a late repeat.
        repeats = range(len(self._stored(point)) + self._target.least_repeats)
        skips = {replace(point, repeat=repeat).key for repeat in repeats} & self.skipped
        self.used |= skips
        return bool(skips) or point in self.failed

    def _next_repeat(self, point: Cell) -> list[tuple[Cell, int]]:
        """The point's next cell, if it needs one, and how many repeats it has had."""
        fixed, rows = self._target.workload.repeats, self.repeats_of(point)
        if self._is_given_up(point) or len(rows) >= (fixed or MOST_REPEATS):
            return []
        if not fixed and len(rows) >= LEAST_REPEATS:
            valid = [row for row in rows if row["valid"]]
            if not valid or (len(valid) >= LEAST_REPEATS and not unsteadiness(valid)):
                return []
        return [(self._next_cell(point), len(rows))]

    def _next_probe(self, shape: Cell) -> Cell | None:
        target, goal = self._target, self._target.search
        if not target.is_judged:
            return None
        for point in self._points(shape):  # its failures count until it is measured again
            last = [*self._stored(point).values()][-1:]
            if (
                last
                and last[0]["requests_failed"]
                and last[0] not in self.repeats_of(point)
                and not self._is_given_up(point)
            ):
                return self._next_cell(point)
        closed, judged = self.curves(shape)
        if target.workload.trace:
            return self._ask(shape, speed=search.for_speeds(judged, goal.max_speed if goal else None))
        if not target.workload.open_loop:
            return self._ask(shape, users=search.for_users(closed, goal.max_concurrency if goal else None))
        top, near = goal.max_requests_per_second if goal else None, judged.near
        wanted = top or 0
        if not top and (best := self._curve(shape, "offered_requests_per_s", math.inf).low):
            wanted, near = best.load, search.Near.of(best)
        first = min(search.MOST_USERS, search.FIRST_USERS + math.ceil(2 * near.in_flight if near else 0))
        if wanted and (users := search.for_saturation(closed, wanted, first)):
            return self._ask(shape, users=users)
        return self._ask(shape, rate=search.for_rates(judged, closed.boundary, top))

    def curves(self, shape: Cell) -> Curves:
        closed, workload = self._curve(shape, "concurrency"), self._target.workload
        if workload.trace:
            return Curves(closed, self._curve(shape, "trace_speed", math.inf))
        if not workload.open_loop:
            return Curves(closed, closed)
        is_limited = any(each.is_rate_limited for each in closed.boundary.loads)  # so the server may finish more
        ceiling = math.inf if is_limited else most_finished(closed.boundary.loads)
        return Curves(closed, self._curve(shape, "offered_requests_per_s", ceiling))

    def _points(self, shape: Cell) -> list[Cell]:
        points = {Cell.of(row) for row in self.rows.values()} | self._asked | set(self._target.points())
        return sorted((point for point in points if point.shape == shape), key=lambda point: point.key)

    def _curve(self, shape: Cell, axis: str, ceiling: float | None = None) -> search.Curve:
        points = {load: point for point in self._points(shape) if (load := getattr(point, axis))}
        loads, spoiled = [], []
        for load, point in sorted(points.items()):
            rows = self.repeats_of(point)
            judged = witnesses(rows)
            if (given_up := self._is_given_up(point)) or judged:
                loads.append(Evidence.of(load, [] if given_up else judged))
            if len(rows) - len(judged) >= LEAST_REPEATS + len(judged):
                spoiled.append(load)
        return search.Curve(
            Boundary(loads, ceiling is None, ceiling or math.inf),
            spoiled,
            max(self._side_repeats, self._target.least_repeats),
            varies=bool(self._target.workload.classes or self._target.workload.think_seconds),
            people=self._target.workload.people_per_request,
            near=self._near.get(shape.key),
        )

    def _ask(
        self,
        shape: Cell,
        users: search.Probe | None = None,
        rate: search.Probe | None = None,
        speed: search.Probe | None = None,
    ) -> Cell | None:
        if not (probe := users or rate or speed):
            return None
        shape = replace(shape, trace_speed=speed and speed.load)
        point = replace(shape, concurrency=users and int(users.load), offered_requests_per_s=rate and rate.load)
        self._asked.add(point)
        return self._next_cell(point, probe.requests)


def unsteadiness(rows: Sequence[Row]) -> str | None:
    """What varies too much between these repeats, if anything."""
    rate = "output_tokens_per_s" if rows[0]["output_tokens_per_s"] else "requests_per_s"
    for name, column in (("throughput", rate), ("power", "power_mean_w")):
        spread = variation([row[column] for row in rows if row[column] is not None])
        if spread is not None and spread >= STEADY_VARIATION:
            return f"{name} varies by {spread:.1%} over {len(rows)} repeats"
    return None
