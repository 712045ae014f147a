"""Passes a launch's progress on as that of the whole tune, less its figures and flags, which may not stand."""

from collections.abc import Sequence

from wattbench.api.pod import Progress
from wattbench.results.layout import Row
from wattbench.runner.progress import Reporter
from wattbench.runner.tune.steps import Step
from wattbench.verdicts import tuning
from wattbench.verdicts.tuning import START, TRIAL

_USUAL_CELLS = 4


class Overall(Reporter):
    def __init__(self, whole: Reporter, step: Step, earlier: Sequence[Row], most: int) -> None:
        super().__init__(self._pass_on, whole.say)
        self.redactor, self._whole = whole.redactor, whole
        self._done = sum(each["cells"] for each in earlier)
        self._left = most - step.number if step.role == TRIAL else int(step.role != START)
        self._cells = self._done / len(earlier) if self._done else _USUAL_CELLS
        self._seconds = sum(each["duration_s"] for each in earlier) / max(1, len(earlier))
        what = "trying" if step.role == TRIAL else "confirming"
        which = (
            tuning.settings_text(step.setting) if step.number > 1 and step.role != START else "the starting settings"
        )
        self.title = f"launch {step.number} of at most {most}: {what} {which}"

    def _pass_on(self, own: Progress) -> None:
        if own.phase != self._whole.phase:
            self._whole.enter(own.phase, own.reason, own.message or self.title)
        self._whole.update(
            message=own.message or self.title,
            cell=own.cell,
            cell_seconds=own.cell_seconds,
            cells_done=self._done + own.cells_done,
            cells_total=self._done + own.cells_total + round(self._left * self._cells),
            seconds_left=(own.seconds_left or 0) + self._left * self._seconds if self._seconds else None,
        )
