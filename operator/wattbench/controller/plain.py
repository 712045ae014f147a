"""The state of rendered Jobs, for which no operator writes a status."""

from collections.abc import Sequence

from wattbench.api import labels
from wattbench.api.status import TargetStatus, bounded
from wattbench.controller import diagnosis, gang, status
from wattbench.controller.diagnosis import Cause
from wattbench.controller.jobs import Object
from wattbench.controller.objects import Job, Pod


def targets(jobs: Sequence[Object], pods: Sequence[Object], now: float) -> list[TargetStatus]:
    """Each target by its latest Job. Only the log of a pod that runs tells more."""
    latest = {}
    for body in sorted(jobs, key=lambda body: body["metadata"]["creationTimestamp"]):
        marks = body["metadata"]["labels"]
        latest[f"{marks[labels.MODEL]}.{marks[labels.VARIANT]}"] = Job.read(body)
    in_order = sorted(map(Pod.read, pods), key=lambda pod: (not pod.ended, pod.created))
    return [_target(name, job, in_order, now) for name, job in sorted(latest.items()) if job.owner is None]


def _target(name: str, job: Job, pods: Sequence[Pod], now: float) -> TargetStatus:
    pod = gang.speaker(job, [pod for pod in pods if pod.owner == job.uid], now, refused=False)
    runs = pod is not None and pod.phase == "Running"
    phase = "Succeeded" if job.complete else "Failed" if job.finished else "Running" if runs else "Pending"
    cause, said = None if job.complete else _cause(job, pod, now), diagnosis.outcome(pod)
    return TargetStatus(
        name=name,
        phase=phase,
        reason=cause.reason if cause else None,
        message=bounded(cause.message) if cause else None,
        revision="",
        job=job.name,
        cellsDone=said.cells_done if said else None,
        cellsTotal=said.cells_total if said else None,
        cellsInvalid=said.cells_invalid if said else None,
        flags=status.shown_flags(said.flags) if said else None,
    )


def _cause(job: Job, pod: Pod | None, now: float) -> Cause | None:
    if (said := diagnosis.outcome(pod)) and said.reason:
        return Cause(said.reason, said.message)
    if pod and pod.phase == "Failed":
        return Cause("RunnerFailed", f"See `kubectl describe pod {pod.name}`.")
    if job.failure is not None:
        return Cause("JobFailed", job.failure)
    if pod and pod.waiting:
        return Cause("PodStuck", ": ".join(pod.waiting))
    if pod and pod.unschedulable:
        return Cause("Unschedulable", diagnosis.obstacles(pod.unschedulable))
    return None if pod else diagnosis.overdue(job, pod, now)
