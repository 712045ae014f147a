"""Builds the run's status and the events for its changes. Text from pods is untrusted, so it is bounded here."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from wattbench.api.pod import Progress
from wattbench.api.spec import Spec
from wattbench.api.status import MAX_FLAGS, Condition, RunPhase, Status, TargetStatus, bounded
from wattbench.controller.diagnosis import ROUTINE, Cause
from wattbench.controller.objects import Pod, Run, timestamp
from wattbench.controller.tasks import Pipeline, Task

_WORD = re.compile(r"[A-Z][A-Za-z0-9]{0,47}")
_IDLE = ("Pending", "Suspended", "Succeeded", "Failed")
_UNCOUNTED = ("Downloading", "Compiling", "Starting")  # long, and with no cells to show for it


def shown_flags(names: Iterable[str]) -> list[str] | None:
    return sorted({name for name in names if _WORD.fullmatch(name)})[:MAX_FLAGS] or None


@dataclass(frozen=True)
class Report:
    """Makes a target's entry. Its counts stay as `recorded` while no runner gives newer ones."""

    pipeline: Pipeline
    recorded: TargetStatus | None
    task: Task
    failed_pods: Sequence[str] = ()
    prepared: Sequence[str] = ()

    def of(
        self,
        phase: str,
        cause: Cause | None = None,
        *,
        job: str | None = None,
        pod: Pod | None = None,
        progress: Progress | None = None,
    ) -> TargetStatus:
        known = self.recorded
        counted = progress if progress and progress.cells_total and self.task.step == "measure" else None
        source = counted or known
        total = (source and source.cells_total) or self.pipeline.target.cell_count
        done = (source and source.cells_done) or 0
        return TargetStatus(
            name=self.pipeline.target.name,
            phase=phase,
            reason=(cause.reason if _WORD.fullmatch(cause.reason) else "RunnerFailed") if cause else None,
            message=bounded(cause.message) if cause else None,
            revision=self.pipeline.revision,
            job=job,
            node=pod.node if pod else None,
            cellsDone=total if phase == "Succeeded" and not counted else done,
            cellsTotal=total,
            cellsInvalid=(source and source.cells_invalid) or None,
            secondsLeft=source.seconds_left if source and phase not in _IDLE else None,
            flags=shown_flags((source and source.flags) or []),
            failedPods=list(self.failed_pods) or None,
            prepared=list(self.prepared) or None,
        )

    def at_work(self, job: str, pod: Pod, progress: Progress | None) -> TargetStatus:
        if progress:
            cause = Cause(progress.reason, progress.message) if progress.reason else None
            # A finished download is not a finished target.
            phase = "Pending" if progress.phase == "Done" and self.task.step != "measure" else progress.phase
            entry = self.of(phase, cause, job=job, pod=pod, progress=progress)
            if progress.message and not cause:
                return entry.model_copy(update={"message": bounded(progress.message)})
            if cause or phase not in _UNCOUNTED:
                return entry
            return entry.model_copy(update={"message": f"{phase} for {progress.phase_seconds // 60} min."})
        known = self.recorded
        if known and (known.job, known.node) == (job, pod.node) and known.phase not in _IDLE:
            # The log could not be read this time.
            return known.model_copy(update={"failed_pods": list(self.failed_pods) or None})
        return self.of("Checking", job=job, pod=pod)


def of_run(run: Run, spec: Spec, targets: list[TargetStatus], now: float) -> Status:
    finished = sum(target.finished for target in targets)
    failed = [target for target in targets if target.phase == "Failed"]
    done = finished == len(targets)
    at_work = any(target.phase not in _IDLE for target in targets)
    phase: RunPhase
    if done:
        phase = "Failed" if failed else "Succeeded"
    else:
        phase = "Suspended" if run.suspend else "Running" if at_work else "Pending"

    explained = [target for target in targets if target.reason and not (at_work and target.reason in ROUTINE)]
    first = min(explained, key=lambda target: (target.reason in ROUTINE, target.finished), default=None)
    telling = first or next((target for target in targets if target.message and not target.reason), None)
    tally = f"{finished - len(failed)} of {len(targets)} targets succeeded and {len(failed)} failed."
    verdict = "TargetsFailed" if failed else "TargetsSucceeded" if done else "TargetsUnfinished"
    same_ending = [(t.name, t.revision, t.job) for t in run.status.targets or []] == [
        (t.name, t.revision, t.job) for t in targets
    ]
    return Status(
        phase=phase,
        reason=first.reason if first else None,
        message=bounded(f"{telling.name}: {telling.message}") if telling else None,
        finishedTargets=f"{finished}/{len(targets)}",
        progress=f"{sum(t.cells_done or 0 for t in targets)}/{sum(t.cells_total or 0 for t in targets)}",
        flags=shown_flags(flag for target in targets for flag in target.flags or []),
        observedGeneration=run.generation,
        observedRetry=spec.retry,
        completionTime=((same_ending and run.status.completion_time) or timestamp(now)) if done else None,
        conditions=[
            _condition(run, "Accepted", True, "Valid", f"The spec expands into {len(targets)} targets.", now),
            _suspended(run, now),
            _condition(run, "Finished", done, verdict if done else "TargetsUnfinished", tally, now),
            _condition(run, "Succeeded", False if failed else True if done else None, verdict, tally, now),
        ],
        targets=targets,
    )


def invalid(run: Run, *, busy: bool, now: float) -> Status:
    """Keeps what is known of the targets, for when the spec has been corrected."""
    message = bounded(run.error or "")
    conditions = [
        _condition(run, "Accepted", False, "InvalidSpec", message, now),
        _suspended(run, now),
        _condition(run, "Finished", not busy, "InvalidSpec", "No Job starts until the spec is corrected.", now),
        _condition(run, "Succeeded", False, "InvalidSpec", message, now),
    ]
    changes = {"phase": "Invalid", "reason": "InvalidSpec", "message": message, "completion_time": None}
    return run.status.model_copy(update=changes | {"observed_generation": run.generation, "conditions": conditions})


def _suspended(run: Run, now: float) -> Condition:
    reason = "Suspended" if run.suspend else "Active"
    return _condition(run, "Suspended", run.suspend, reason, f"spec.suspend is {str(run.suspend).lower()}.", now)


def _condition(run: Run, kind: str, holds: bool | None, reason: str, message: str, now: float) -> Condition:
    state: Literal["True", "False", "Unknown"] = "Unknown" if holds is None else "True" if holds else "False"
    since = (old.last_transition_time for old in run.status.conditions or [] if (old.type, old.status) == (kind, state))
    return Condition(
        type=kind,
        status=state,
        reason=reason,
        message=message,
        observedGeneration=run.generation,
        lastTransitionTime=next(since, timestamp(now)),
    )


@dataclass(frozen=True)
class Event:
    type: Literal["Normal", "Warning"]
    reason: str
    message: str


def events(before: Status, after: Status) -> list[Event]:
    """One per new reason, however many targets share it, and one for a new phase of the run."""
    if after.phase == "Invalid":
        return [] if before.message == after.message else [Event("Warning", "InvalidSpec", after.message or "")]
    known = {(target.name, target.reason, target.finished) for target in before.targets or []}
    changed: dict[str, list[TargetStatus]] = {}
    for target in after.targets or []:
        reason = "TargetSucceeded" if target.phase == "Succeeded" else target.reason
        if reason and reason not in ROUTINE and (target.name, target.reason, target.finished) not in known:
            changed.setdefault(reason, []).append(target)
    found = []
    for reason, (first, *others) in changed.items():
        names = f"{first.name} and {len(others)} more" if others else first.name
        text = bounded(f"{names}: {first.message or 'every cell is done.'}")
        found.append(Event("Normal" if first.phase == "Succeeded" else "Warning", reason, text))
    if after.phase and after.phase not in (before.phase, "Pending"):
        text = f"{after.finished_targets} targets have finished."
        found.append(Event("Warning" if after.phase == "Failed" else "Normal", after.phase, text))
    return found
