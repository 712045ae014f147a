"""An attempt's writes to the store, and its count of what is done and what is left."""

import time
import uuid
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from typing import TypeVar

import pyarrow as pa

from wattbench import verdicts
from wattbench.api.errors import TargetError
from wattbench.api.pod import Peak
from wattbench.devices.cpu import cpu_features, cpu_model
from wattbench.plan import Cell, Target
from wattbench.results import files
from wattbench.results.layout import Row
from wattbench.results.schema import AttemptRow
from wattbench.results.store import Store
from wattbench.runner.commit import rows
from wattbench.runner.findings import judge
from wattbench.runner.findings.finding import Effect, Finding
from wattbench.runner.observe.observation import Observation
from wattbench.runner.progress import Reporter
from wattbench.runner.schedule.pace import Pace
from wattbench.runner.schedule.rounds import MOST_ATTEMPTS, Schedule
from wattbench.runner.site import Site
from wattbench.traffic.budget import Budget

T = TypeVar("T")

FULL_VOLUME_PATIENCE_S = 1800
_RETRY_S = 3
_OF_THE_ATTEMPT = ("attempt_id", "node", "device_model", "driver_version", "engine_version", "idle_power_w")


def patiently(write: Callable[[], T], site: Site, reporter: Reporter) -> T:
    """A pod keeps its measurement and waits for space; at a terminal, the user can simply resume."""
    phase, deadline = reporter.phase, time.monotonic() + FULL_VOLUME_PATIENCE_S * site.on_cluster
    while True:
        try:
            result = write()
        except OSError as error:
            problem = f"cannot write to {site.results} ({error.strerror})"
            if error.errno not in files.FULL:
                raise TargetError("VolumeUnwritable", f"{problem}; check the path and its permissions") from None
            message = f"{problem}; free some space or enlarge the volume"
            if time.monotonic() >= deadline:
                raise TargetError("VolumeFull", message, permanent=False) from None
            reporter.enter("Waiting", "VolumeFull", message)
            time.sleep(_RETRY_S)
        else:
            if reporter.phase != phase:
                reporter.enter(phase)
            return result


class Ledger:
    schedule: Schedule

    def __init__(self, target: Target, site: Site, reporter: Reporter, devices: int | None) -> None:
        self._target, self._site, self.reporter = target, site, reporter
        pa.set_memory_pool(pa.system_memory_pool())  # so that a commit reuses the memory that its load has freed
        self.store = self.patiently(lambda: Store(site.results))
        self.store.mask = reporter.redactor.mask
        self.identity: Row = {
            "run": target.run,
            "target": target.name,
            "model": target.model.name,
            "accelerator": target.accelerator.name,
            "devices": devices,
            "replicas": target.replicas,
        }
        self.attempt: AttemptRow = {
            "attempt_id": new_id(),
            "outcome": "Running",
            "started_at": datetime.now(UTC),
            "cells_measured": 0,
            "untimed_tokens": 0,
            "node": site.node,
            "wattbench_version": version("wattbench"),
            "cpu_model": cpu_model(),
            "cpu_features": cpu_features(),
        }
        self.new_schedule: Callable[[Target, dict[str, Row], set[str]], Schedule] = Schedule
        self.committed_tokens = 0
        self.budget = Budget(target.token_limit) if target.token_limit else None
        self.setup: Row = {}  # what every cell records, beside the attempt's own columns
        self.components: Mapping[str, str] = {}  # by device
        self._flags: set[str] = set()
        self._unchecked: set[str] = set()
        self._invalid: set[str] = set()
        self.pace = Pace(target)

    @property
    def counts(self) -> str:
        form = "{cells_measured} measured, {cells_reused} reused, {cells_skipped} skipped"
        return f"{form.format_map(self.attempt)}, {len(self._invalid)} invalid"

    def patiently(self, write: Callable[[], T]) -> T:
        return patiently(write, self._site, self.reporter)

    def open_series(self, series: str) -> None:
        self.identity["series"] = series
        self.patiently(lambda: self.store.sweep(series))
        self._flags, self._invalid = set(), set()
        if self.budget:
            earlier = [row["spent_tokens"] or 0 for row in self.store.attempts() if row["series"] == series]
            self.budget.spent = max([self.budget.spent, *earlier])
        stored = {key: self._judged(key, row) for key, row in self.store.committed(series).items()}
        skipped = {key for key in self.store.skipped(series) if self._count_skips(key) >= MOST_ATTEMPTS}
        self.schedule = self.new_schedule(self._target, stored, skipped - stored.keys())

    def next_round(self) -> list[Cell]:
        cells = self.schedule.next_round()
        used = self.schedule.used
        for key in used & self.schedule.rows.keys():
            self._note(key, self.schedule.rows[key])
        skipped = len(used & self.schedule.skipped)
        self.attempt |= {"cells_reused": len(used) - skipped - self.attempt["cells_measured"], "cells_skipped": skipped}
        self.pace.expect(self.schedule, cells)
        self._report()
        return cells

    def begin(self, cell: Cell) -> None:
        self._report(cell)

    def commit(self, cell: Cell, seen: Observation, findings: list[Finding], wall_s: float) -> None:
        row: Row = self.identity | self.setup | {column: self.attempt.get(column) for column in _OF_THE_ATTEMPT}
        row |= cell.columns | rows.figures(seen, self._target) | {"measurement_id": new_id()}
        row["valid"] = all(finding.effect is Effect.DESCRIBES for finding in findings)
        if self.schedule.is_last(cell):
            findings = [*findings, *judge.of_repeats([*self.schedule.repeats_of(cell), row])]
        row |= {"flags": [each.flag for each in findings], "findings": [each.text for each in findings]}
        raw = rows.raw_tables(seen, row, self.components)
        winner = self._judged(cell.key, self.patiently(lambda: self.store.commit(cell.key, row, raw)))
        self.committed_tokens += row["generated_tokens"] or 0
        self.schedule.rows[cell.key] = winner
        self.attempt["cells_measured"] += winner["measurement_id"] == row["measurement_id"]
        self.pace.measured(cell, winner, wall_s)
        self._note(cell.key, winner)
        self._advance(cell)
        if self.budget:  # so that a killed attempt's spending counts
            self.patiently(self.record)
        self.reporter.say(rows.describe(cell, winner))
        if row["valid"] and (news := [flag for flag in row["unchecked"] if flag not in self._unchecked]):
            self._unchecked.update(news)
            self.reporter.say(f"not checked, for want of the server's figures: {' and '.join(news)}")

    def flag_wrong_answers(self) -> None:
        self._flags.add("WrongAnswers")
        self.reporter.say("WrongAnswers: the server failed the built-in questions; read its answers in `quality`")

    def skip(self, cell: Cell, reason: str, message: str) -> None:
        """Skips this repeat of the point, and those that would have followed."""
        row = self.identity | {"reason": reason, "message": message, "started_at": datetime.now(UTC)}
        repeats = range(cell.repeat, max(cell.repeat + 1, self._target.least_repeats))
        for each in (replace(cell, repeat=repeat) for repeat in repeats):
            self.patiently(partial(self.store.skip, each.key, row | each.columns))
            self.patiently(partial(self._count_skips, each.key, again=True))
            self.schedule.skipped.add(each.key)
            self._advance(each)
        self.reporter.say(f"skipped {cell}: {message}")

    def give_up(self, cell: Cell, why: str) -> None:
        self.schedule.failed[replace(cell, repeat=0)] = why
        self.reporter.say(f"failed {cell}: {why}")

    def record(self) -> None:
        if self.budget:
            self.attempt["spent_tokens"] = self.budget.spent
        self.store.record_attempt({**self.identity, **self.attempt, **verdicts.slo_of(self._target)})

    def finish(self, outcome: str, reason: str | None = None, message: str | None = None) -> None:
        self.attempt |= {"outcome": outcome, "reason": reason, "message": message, "finished_at": datetime.now(UTC)}
        self.record()

    def _judged(self, key: str, row: Row) -> Row:
        """The row under the target's SLO, which may not be the one that it was measured under."""
        slo = verdicts.slo_of(self._target)
        if not self._target.is_judged or all(row[column] == value for column, value in slo.items()):
            return row
        return row | verdicts.judge(
            slo, self.store.raw("requests", key, row, verdicts.REQUEST_COLUMNS).to_pydict(), row
        )

    def _count_skips(self, key: str, *, again: bool = False) -> int:
        """How many attempts have skipped the cell. Its cause may have gone, so the next few look again."""
        return self.store.generation(f"skipped {self.identity['series']} {key}", fresh=again)

    def _note(self, key: str, row: Row) -> None:
        self._flags.update(row["flags"])
        if not row["valid"]:
            self._invalid.add(key)

    def _advance(self, cell: Cell) -> None:
        self.schedule.used.add(cell.key)
        self.schedule.remaining = max(0, self.schedule.remaining - 1)
        self.pace.passed(cell)
        self._report()

    def _report(self, cell: Cell | None = None) -> None:
        done, remaining = len(self.schedule.used), self.schedule.remaining
        self.attempt["cells_planned"] = done + remaining
        self.reporter.update(
            cells_done=done,
            cells_total=done + remaining,
            cells_invalid=len(self._invalid),
            seconds_left=self.pace.seconds_left(),
            cell=f"{cell}, repeat {cell.repeat}" if cell else "",
            cell_seconds=self.pace.seconds(cell) if cell else 0,
            peak=Peak.of(self.schedule.rows.values()),
            flags=sorted(self._flags)[:32],
        )


def new_id() -> str:
    return uuid.uuid4().hex[:16]
