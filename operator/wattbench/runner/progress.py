"""An attempt's state, as whole snapshots for a terminal or a pod's log. All its text is masked on the way out."""

import time
from collections.abc import Callable
from typing import Any

from wattbench.api.pod import Outcome, Phase, Progress
from wattbench.api.status import bounded
from wattbench.runner.redaction import Redactor


class Reporter:
    def __init__(self, show: Callable[[Progress], None], say: Callable[[str], None]) -> None:
        self.redactor = Redactor()
        self.followers = [show]  # each is given every snapshot
        self._say = say
        self._fields: dict[str, Any] = {"phase": "Checking"}
        self._phase_began = self._estimated = time.monotonic()

    @property
    def phase(self) -> Phase:
        return self.snapshot().phase

    def say(self, text: str) -> None:
        """A line for people."""
        self._say(self.redactor.mask(text))

    def enter(self, phase: Phase, reason: str = "", message: str = "") -> None:
        if phase != self._fields["phase"]:
            self._phase_began = time.monotonic()
        self.update(phase=phase, reason=reason, message=message)

    def update(self, **fields: Any) -> None:
        if "message" in fields:
            fields["message"] = bounded(self.redactor.mask(fields["message"]))
        if "seconds_left" in fields:
            self._estimated = time.monotonic()
        self._fields = self._fields | fields
        snapshot = self.snapshot()
        for follower in self.followers:
            follower(snapshot)

    def snapshot(self) -> Progress:
        now, fields = time.monotonic(), self._fields
        given = [name for name in ("seconds_left", "cell_seconds") if fields.get(name) is not None]
        clocks = {name: min(max(0, round(fields[name])), 2**31 - 1) for name in given}
        clocks["phase_seconds"] = int(now - self._phase_began)
        return Progress.model_validate(fields | clocks, by_name=True).after(now - self._estimated)

    def outcome(self, reason: str, message: str) -> Outcome:
        """The attempt succeeded if there is no `reason`."""
        ending = {"reason": reason, "message": bounded(self.redactor.mask(message)), "succeeded": not reason}
        return Outcome.model_validate(self.snapshot().model_dump() | ending)
