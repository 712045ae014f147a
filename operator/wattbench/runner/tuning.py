"""One attempt at a tune. Each launch is an attempt of its own, with its own series, and leaves a row in `launches`.

The tune's own row in `attempts` ends by naming the series that stands for the target. Analysis shows no other.
"""

import json
from datetime import UTC, datetime
from functools import partial
from typing import Any

from wattbench.api.errors import TargetError
from wattbench.api.pod import Peak
from wattbench.api.status import MAX_FLAGS
from wattbench.api.tune import Tune
from wattbench.inputs.files import Inputs
from wattbench.plan import Target
from wattbench.results.layout import Row
from wattbench.results.store import Store
from wattbench.runner import quality
from wattbench.runner.attempt import Attempt
from wattbench.runner.observe.hardware import Hardware
from wattbench.runner.progress import Reporter
from wattbench.runner.schedule.scoring import Scored, work_of
from wattbench.runner.serve.evidence import Evidence
from wattbench.runner.site import Site
from wattbench.runner.tune.journal import Journal
from wattbench.runner.tune.overall import Overall
from wattbench.runner.tune.rehearsal import is_unknown, rehearse
from wattbench.runner.tune.steps import Step, next_step
from wattbench.verdicts import is_nonsense, tuning
from wattbench.verdicts.tuning import START, TRIAL, WRONG

# Other settings may mend these. Any other fault of the first launch would be that of every launch.
_OF_SETTINGS = {"OutOfMemory", "ServerFailed", "ServerDied", "StartupTimeout", "CellsFailed"}
# These are no fault of a setting, so the launch is made again by the next attempt.
_OF_THE_RUN = {"TokenLimitReached", "VolumeUnwritable", "CacheFull", "ServerMissing"}
_MOST_KILLS = 2  # of the runner in one trial, which may be the trial's doing, as when the pod runs out of memory


def attempt_for(target: Target, inputs: Inputs, site: Site, reporter: Reporter) -> Attempt:
    tune = target.variant.tune
    return Tuning(tune, target, inputs, site, reporter) if tune else Attempt(target, inputs, site, reporter)


class Tuning(Attempt):
    def __init__(self, tune: Tune, target: Target, inputs: Inputs, site: Site, reporter: Reporter) -> None:
        super().__init__(target, inputs, site, reporter)
        self._tune = tune
        self._launches: list[Row] = []
        self._journal = Journal(self.ledger.patiently(lambda: Store(site.results)), target, self._redactor)
        self.ledger.attempt |= {"cells_reused": 0, "cells_skipped": 0}

    @property
    def counts(self) -> str:
        return f"{len(self._launches)} launches; {tuning.in_words(self._launches)}"

    def _work(self, hardware: Hardware) -> None:
        ledger, launches = self.ledger, self._launches
        if self._tune.objective == "Efficiency" and hardware.inventory.scope is None:
            why = (hardware.inventory.no_meter or "").rstrip(".")
            raise TargetError("PowerMeterMissing", f"{why}. Efficiency needs a power meter; tune for Goodput instead")
        self._journal.check()
        name = self._open(hardware)
        while found := self._journal.get(name, len(launches) + 1):
            launches += found
        if launches:
            self._reporter.say(f"reused {len(launches)} of the tune's launches from {self._site.results}")
        else:
            rehearse(self._target)
        while step := next_step(self._target, self._tune, launches):
            ledger.patiently(partial(self._journal.put, self._launch(step, hardware)))
            launches += self._journal.get(name, step.number)  # a rival attempt may have come first
            self._reporter.say(tuning.describe(launches[-1]))
        if not (chosen := tuning.chosen(launches)):
            ledger.patiently(self._lineage.restart)  # or mending the cause would change nothing
            first = next(each for each in launches if each["reason"])
            raise TargetError(
                first["reason"], f"none of {len(launches)} launches gave a result. First: {first['message']}"
            )
        self._reached_the_end = True
        ledger.identity["series"] = chosen["series"]
        ledger.attempt |= {"cells_planned": chosen["cells"], "cells_reused": chosen["cells"]}
        done = sum(each["cells"] for each in launches)
        self._reporter.update(cells_done=done, cells_total=done, seconds_left=0, message="")
        rows = ledger.store.committed(chosen["series"]).values()
        flags = sorted({*(flag for row in rows for flag in row["flags"]), *filter(None, [chosen["reason"]])})[
            :MAX_FLAGS
        ]
        self._reporter.update(peak=Peak.of(rows), flags=flags, cells_invalid=sum(not row["valid"] for row in rows))

    def _open(self, hardware: Hardware) -> str:
        """Returns the tune's name. It is resumed or begun anew just as a series is."""
        ledger = self.ledger
        self._configure(hardware)
        name = ledger.patiently(lambda: self._lineage.choose(self._deployment.evidence(self._witness)))
        if self._lineage.why_anew:
            self._reporter.say(f"tuning anew, beside the earlier results, as {self._lineage.why_anew}")
        ledger.identity |= {"series": name, "tune": name}
        del ledger.attempt["configuration"]  # each launch has its own
        self._earlier = [row for row in ledger.store.attempts() if row["tune"] == name]
        if ledger.budget:
            ledger.budget.spent = max((row["spent_tokens"] or 0 for row in self._earlier), default=0)
        ledger.patiently(ledger.record)
        return name

    def _scope(self) -> dict[str, Any]:
        """Its choices rest on all of these, so another SLO or other loads make another tune."""
        target = self._target
        loads = target.workload.model_dump(
            exclude={"max_total_tokens", "request_timeout_seconds"}, exclude_defaults=True
        )
        goals = target.model_dump(include={"slo", "search"}, exclude_defaults=True)
        questions = [each.digest for each in quality.question_sets(target, self._inputs)]
        return goals | {"loads": loads, "questions": questions, "space": target.space.values}

    def _launch(self, step: Step, hardware: Hardware) -> Row:
        target, launches, name = step.target(self._target), self._launches, self.ledger.identity["tune"]
        reporter = Overall(self._reporter, step, launches, self._tune.max_launches)
        self._reporter.say(reporter.title)
        scored = [each for each in launches if each["loads"] and step.role != START]
        first = min(scored, key=lambda each: each["reason"] == WRONG, default=None)
        launch = _Launch(step, name, first, target, self._inputs, self._site, reporter)
        launch.ledger.budget = self.ledger.budget
        kills = sum(row["launch"] == step.number and row["outcome"] == "Running" for row in self._earlier)
        ended: Scored | TargetError
        if step.role == TRIAL and step.number > 1 and kills >= _MOST_KILLS:
            ended = TargetError("ServerDied", f"wattbench itself was killed {kills} times while it ran")
        else:
            try:
                ended = launch.measure(hardware)
                self.ledger.patiently(partial(self._lineage.add, launch.evidence))
            except TargetError as error:
                self._require_fault_of_setting(step, ended := error)
        attempt = launch.ledger.attempt
        variant = self._target.space.variant(step.setting).model_dump(exclude_defaults=True)
        row = launch.ledger.identity | step.result(ended, launches)
        if row["loads"] and launch.talks_nonsense:  # as all before it did, so it has harmed nothing
            row |= {"reason": WRONG, "message": "it failed the built-in questions"}
        return row | {
            "unit": _unit(target, self._tune),
            "variant": json.dumps(variant),
            "command": attempt.get("command"),
            "cells": attempt["cells_measured"] + attempt.get("cells_reused", 0),
            "started_at": attempt["started_at"],
            "duration_s": (datetime.now(UTC) - attempt["started_at"]).total_seconds(),
        }

    def _require_fault_of_setting(self, step: Step, error: TargetError) -> None:
        for name in step.setting:
            if error.reason == "BadArgument" and is_unknown(name, str(error)):
                message = f"the server does not know {name}; give tune.parameters without it. {error}"
                raise TargetError(error.reason, message)
        before = {row["reason"] for row in self._earlier if row["launch"] == step.number}
        if step.role != TRIAL and error.reason == "NoValidCells" and error.reason not in before:
            # Its trial had valid cells, so the host was more likely disturbed, and the whole result rests on this.
            raise TargetError(error.reason, f"{error}. Run it again to repeat this launch", permanent=False)
        passes = not error.permanent or error.reason in _OF_THE_RUN
        if error.reason not in _OF_SETTINGS and (passes or step.number == 1):
            raise error


class _Launch(Attempt):
    def __init__(
        self, step: Step, tune: str, first: Row | None, target: Target, inputs: Inputs, site: Site, reporter: Reporter
    ) -> None:
        """Its answers are held against those of the launch `first`."""
        super().__init__(target, inputs, site, reporter)
        self._first = first
        self.ledger.identity |= {"tune": tune, "launch": step.number}
        self.ledger.new_schedule = step.schedule
        self._survives_deaths = step.role != TRIAL

    @property
    def evidence(self) -> Evidence:
        return self._lineage.evidence

    @property
    def talks_nonsense(self) -> bool:
        return is_nonsense(self._answers(self.ledger.identity))

    def measure(self, hardware: Hardware) -> Scored:
        with self._recording():
            self._work(hardware)
        if cell := self._schedule.unmetered:
            why = dict(zip(cell["flags"], cell["findings"], strict=True)).get("PowerUnreliable", "the meter gave none")
            raise TargetError("PowerMeterMissing", f"Efficiency needs the power at the capacity: {why}")
        return self._schedule

    @property
    def _schedule(self) -> Scored:
        assert isinstance(self.ledger.schedule, Scored)
        return self.ledger.schedule

    def _scope(self) -> dict[str, Any]:
        return {name: self.ledger.identity[name] for name in ("tune", "launch")}

    def _screen(self) -> None:
        if self._first and (why := tuning.harm(*map(self._answers, (self._first, self.ledger.identity)))):
            raise TargetError("WrongAnswers", why)
        if self._first and self._first["reason"] == WRONG and not self.talks_nonsense:
            self._schedule.to_beat = 0  # the first that makes sense leads, however slow it is

    def _answers(self, launch: Row) -> list[Row]:
        sets = quality.question_sets(self._target, self._inputs)
        return [row for each in sets for row in self.ledger.store.get("quality", each.file_name(launch["series"]))]


def _unit(target: Target, tune: Tune) -> str:
    if tune.objective == "Goodput":
        return "good requests/s"
    return f"good {work_of(target.workload)}/J"
