"""The work on servers that are up. Each cell goes one way: it is scheduled, sent, observed, judged and committed."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

from wattbench.plan import Cell
from wattbench.runner import quality
from wattbench.runner.commit.ledger import Ledger
from wattbench.runner.findings.finding import Effect
from wattbench.runner.findings.judge import Judge
from wattbench.runner.observe.observation import Observation, Observer
from wattbench.runner.schedule.fit import Fit
from wattbench.runner.warm_up import WarmUp
from wattbench.traffic.driver import Driver

REMEASUREMENTS = 2
_MOST_WAIT_S = 600  # after a 429
_LASTING_DISTURBANCE = 2  # cells in a row that measuring again did not mend


class Bench:
    def __init__(self, driver: Driver, observer: Observer, judge: Judge, ledger: Ledger) -> None:
        self.cell: Cell | None = None  # the one being measured
        self._driver, self._observer, self._judge, self._ledger = driver, observer, judge, ledger
        self._warm_up = WarmUp(judge.target, driver, observer, ledger)
        self._unmended, self._not_before = 0, 0.0

    def run(
        self, context_tokens: int | None, question_sets: list[quality.QuestionSet], screen: Callable[[], None]
    ) -> None:
        """`screen` is called once the questions are answered."""
        fit, ledger = Fit(self._judge.target, self._driver, context_tokens), self._ledger
        ledger.reporter.enter("WarmingUp")
        if (least_s := self._observer.hardware.least_window_s) > self._driver.workload.min_duration_seconds:
            ledger.pace.least_window_s = least_s
            ledger.reporter.say(f"windows last at least {least_s:.0f} s, so that the power readings resolve them")
        with self._timed("warmup_s"):
            self._warm_up.greet()
            ledger.setup["lengths"] = self._driver.lengths
            if (cells := self._next_round(fit)) and (seen := self._warm_up.run(cells)):
                ledger.pace.warmed_up(seen.window.succeeded)
                self._note_rate_limit(seen)
                self._wait_for_rate_limit()
        for questions in question_sets:
            with self._timed("quality_s"):
                self._warm_up.ask(questions)
        screen()
        if cells:
            with self._timed("idle_s"):
                self._judge.standing += self._warm_up.idle()
            ledger.patiently(ledger.record)
        ledger.reporter.enter("Measuring")
        with self._timed("measure_s"):
            while cells:
                for self.cell in cells:
                    self._measure(self.cell)
                self.cell, cells = None, self._next_round(fit)

    def _next_round(self, fit: Fit) -> list[Cell]:
        while cells := self._ledger.next_round():
            objections = {cell: fit.objection(cell) for cell in cells}
            for cell, objection in objections.items():
                if objection:
                    self._ledger.skip(cell, *objection)
            if fitting := [cell for cell in cells if not objections[cell]]:
                return fitting
        return []

    def _measure(self, cell: Cell) -> None:
        began = time.monotonic()
        retries = REMEASUREMENTS if self._unmended < _LASTING_DISTURBANCE else 0
        for left in reversed(range(retries + 1)):
            self._ledger.begin(cell)
            seen = self._observe(cell, self._observer.hardware.least_window_s)
            if (longer_s := seen.energy.resolved_in_s) and not self._driver.trace:
                self._ledger.reporter.say(f"measuring {cell} again for {longer_s:.0f} s, as its power varies")
                seen = self._observe(cell, longer_s)
            if self._is_lost(cell, seen):
                return
            self._warm_up.check_devices(cell, seen)
            findings = list(self._judge.findings(cell, seen))
            disturbances = [finding.flag for finding in findings if finding.effect is Effect.DISTURBS]
            if not (disturbances and left):
                break
            self._ledger.reporter.say(f"measuring {cell} again after {' and '.join(disturbances)}")
        self._unmended = self._unmended + 1 if disturbances else 0
        self._ledger.commit(cell, seen, findings, time.monotonic() - began)

    def _observe(self, cell: Cell, least_s: float) -> Observation:
        self._wait_for_rate_limit()
        cast, observer = self._driver.prime(cell), self._observer
        seen = observer.observe(
            lambda: self._driver.measure(cell, cast, may_drop=observer.scraper.sees_requests, least_s=least_s)
        )
        self._note_rate_limit(seen)
        return seen

    def _note_rate_limit(self, seen: Observation) -> None:
        for refusal in seen.window.rate_limited:
            self._not_before = max(self._not_before, min(refusal.retry_at, refusal.end + _MOST_WAIT_S))

    def _wait_for_rate_limit(self) -> None:
        if (wait_s := self._not_before - time.monotonic()) > 0:
            self._ledger.reporter.say(f"waiting {wait_s:.0f} s for the server's rate limit")
            time.sleep(wait_s)

    def _is_lost(self, cell: Cell, seen: Observation) -> bool:
        if refused := next((reply for reply in seen.window.everything if reply.overflowed), None):
            self._ledger.skip(cell, "ContextTooShort", f"the server refused a request: {refused.error_message}")
        elif seen.window.rate_limited:
            return False  # its cell says so, or the load would pass for one that the server cannot hold
        elif not seen.window.succeeded:
            first = seen.window.replies[0]
            self._ledger.give_up(cell, f"every request failed, the first with {first.error}: {first.error_message}")
        return bool(refused) or not seen.window.succeeded

    @contextmanager
    def _timed(self, column: Literal["warmup_s", "quality_s", "idle_s", "measure_s"]) -> Iterator[None]:
        began, attempt = time.monotonic(), self._ledger.attempt
        try:
            yield
        finally:
            attempt[column] = (attempt.get(column) or 0) + time.monotonic() - began
