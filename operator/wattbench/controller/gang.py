"""The Job of a target with several nodes: which pod speaks for it, and when it asks for nodes again.

The pods themselves end the Job if they wait too long for each other. So nodes are given back with or without the
operator, which only has to try again.
"""

import random
from collections.abc import Sequence

from wattbench.api.pod import EXIT_NODES_MISSING, EXIT_PERMANENT
from wattbench.api.status import TargetStatus
from wattbench.controller import diagnosis
from wattbench.controller.diagnosis import Cause
from wattbench.controller.objects import Job, Pod, timestamp
from wattbench.controller.tasks import Task

_PAUSES = 1, 3  # times gatherSeconds. Two runs that each held part of the nodes must not come back together.


def placed(pods: Sequence[Pod]) -> int:
    return sum(bool(pod.node) and not pod.ended and pod.delete_by is None for pod in pods)


def speaker(job: Job, pods: Sequence[Pod], now: float, *, refused: bool) -> Pod | None:
    """The pod that is most in the way, or else the leader. None if the Job was `refused` a pod that it still lacks.

    Of each index, the later `pods` replace the earlier.
    """
    latest = {pod.index: pod for pod in pods}
    if job.complete:
        return latest.get(0)
    failed = [pod for pod in pods if pod.exit and pod.exit.code and pod.delete_by is None]
    failed.sort(key=lambda pod: (pod.exit and pod.exit.time) or 0, reverse=True)
    in_the_way = [
        *(pod for pod in failed if pod.exit and pod.exit.code == EXIT_PERMANENT),
        *(pod for pod in failed if job.finished or pod.outlived(now)),
        *(pod for pod in pods if pod.lost(now)),
        *(pod for pod in latest.values() if pod.node_silent or pod.delete_by is not None or pod.phase == "Failed"),
        *sorted((pod for pod in latest.values() if pod.phase == "Pending"), key=lambda pod: pod.node is not None),
    ]
    return next(iter(in_the_way), None if refused and len(latest) < job.size else latest.get(0))


def counted(cause: Cause, job: Job, pods: Sequence[Pod]) -> Cause:
    if job.suspended or job.size in (1, placed(pods)):
        return cause
    return Cause(cause.reason, f"Pods with a node: {placed(pods)} of {job.size}. {cause.message}")


def comes_back_at(task: Task, job: Job, pods: Sequence[Pod], now: float) -> float | None:
    """None unless the Job has given its nodes back."""
    exits, patience_s = [pod.exit for pod in pods if pod.exit], task.spec.scheduling.gather_seconds
    times = [each.time or job.created for each in exits if each.code == EXIT_NODES_MISSING]
    if not times and f"exit code {EXIT_NODES_MISSING} " in (job.failure or ""):  # its pods have been cleared away
        times = [job.created + patience_s]
    if job.size == 1 or not times or any(each.code == EXIT_PERMANENT for each in exits):
        return None
    if any(pod.outlived(now) for pod in pods):  # a sidecar keeps the node until the Job is deleted
        return now
    return min(times) + patience_s * random.Random(job.uid).uniform(*_PAUSES)


def given_back(back_at: float, pods: Sequence[Pod], recorded: TargetStatus | None) -> Cause:
    """The pods that found no node are gone by now, so the scheduler's words come from the status."""
    start = f"It gave its nodes back, and tries again at {timestamp(back_at)}."
    if recorded and recorded.message and recorded.reason not in (None, "Gathering"):
        why = recorded.message.split("Z. ", 1)[-1] if recorded.reason == "NodesMissing" else recorded.message
    else:
        said = [each.message for each in map(diagnosis.outcome, pods) if each and each.reason == "NodesMissing"]
        why = f"Pods must be able to reach each other, and {next(iter(said), 'not all of them did')}."
    return Cause("NodesMissing", f"{start} {why}")
