"""The controller's one decision, as a pure function of what the cluster holds. Any pass can be the first."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from wattbench.api.pod import EXIT_PERMANENT
from wattbench.api.spec import Spec
from wattbench.api.status import MAX_PODS, Status, TargetStatus
from wattbench.controller import diagnosis, gang, status
from wattbench.controller.diagnosis import Cause
from wattbench.controller.jobs import job_labels
from wattbench.controller.objects import Job, Pod, Run, seconds, work_of
from wattbench.controller.observations import Observations
from wattbench.controller.tasks import Pipeline, Task

POLL_S = 5  # progress, claims and events have no watch
SLOWEST_POLL_S = 60


@dataclass(frozen=True)
class Decision:
    status: Status
    create: list[Task] = field(default_factory=list)
    delete: list[Job] = field(default_factory=list)
    delete_run: bool = False
    recheck_s: float | None = None


def decide(run: Run, jobs: Sequence[Job], pods: Sequence[Pod], seen: Observations, now: float) -> Decision:
    """`jobs` and `pods` are all that carry the run's name; those of another owner are left alone."""
    if run.deleting:
        return Decision(run.status)
    own = [job for job in jobs if job.owner == run.uid]
    unfinished = [job for job in own if not job.finished and not job.deleting]
    if run.spec is None:  # a bad edit must not cost days of work, so what is running goes on
        halted = unfinished if run.suspend else []
        return Decision(status.invalid(run, busy=len(unfinished) > len(halted), now=now), delete=halted)

    current = _Pass(run, run.spec, own, pods, seen, now)
    summary = status.of_run(run, run.spec, [current.advance(pipeline) for pipeline in run.pipelines], now)
    delete = [job for job in own if not job.deleting and current.is_done_with(job)]
    create = list(current.create.values())
    if summary.completion_time is None:
        return Decision(summary, create, delete, recheck_s=None if run.suspend else _poll_s(run, own, pods, now))
    if run.spec.ttl_seconds_after_finished is None:
        return Decision(summary, create, delete)
    left = seconds(summary.completion_time) + run.spec.ttl_seconds_after_finished - now
    # Only a status that has been written may expire, so that whoever waits on Finished sees it.
    return Decision(summary, create, delete, delete_run=left <= 0 and summary == run.status, recheck_s=max(left, 0))


def _poll_s(run: Run, jobs: Sequence[Job], pods: Sequence[Pod], now: float) -> float:
    """Runs may queue for days by the hundred, so the longer one has waited, the less often it is looked at."""
    if any(pod.phase == "Running" for pod in pods):
        return POLL_S
    waited_s = now - max([run.created, *(job.created for job in jobs), *(pod.created for pod in pods)])
    return min(max(POLL_S, waited_s / 2), SLOWEST_POLL_S)


class _Pass:
    """Walks the targets in order, handing out the free slots."""

    def __init__(
        self, run: Run, spec: Spec, jobs: Sequence[Job], pods: Sequence[Pod], seen: Observations, now: float
    ) -> None:
        self.run, self.spec, self.seen, self.now = run, spec, seen, now
        self.jobs = {job.name: job for job in jobs}
        self.pods: dict[str | None, list[Pod]] = {}
        for pod in sorted(pods, key=lambda pod: (not pod.ended, pod.created)):
            self.pods.setdefault(pod.owner, []).append(pod)
        self.recorded = {target.name: target for target in run.status.targets or []}
        self.create: dict[str, Task] = {}
        self.replace: set[str] = set()
        self.followed: set[str] = set()
        self.settled: set[str | None] = set()  # Jobs whose outcome the written status holds
        self.wanted = {task.name for pipeline in run.pipelines for task in pipeline.tasks}

        working = {job.uid for job in jobs if not job.finished and job.name in self.wanted}
        # Pods of Jobs that are deleted, or about to be, hold their devices and volumes until they have stopped.
        stopping = [pod for pod in pods if pod.owner not in working and not pod.ended and not pod.lost(now)]
        self.stopping = {pod.work for pod in stopping}
        self.busy = len(working) + len(stopping)
        self.seeking = [  # those whose Jobs still lack a node
            task
            for task in (pipeline.tasks[-1] for pipeline in run.pipelines)
            if (job := self.jobs.get(task.name))
            and not (job.finished or job.suspended)
            and gang.placed(self.pods.get(job.uid, [])) < job.size
        ]

    def advance(self, pipeline: Pipeline) -> TargetStatus:
        recorded = self.recorded.get(pipeline.target.name)
        if recorded and recorded.revision != pipeline.revision:
            recorded = None
        prepared = [task.name for task in pipeline.tasks if recorded and task.name in (recorded.prepared or [])]
        self.settled.update(prepared)
        if recorded and self._stands(recorded, pipeline):
            self.settled.add(recorded.job)
            return recorded
        *preparation, task = pipeline.tasks
        if task.name not in self.jobs:
            task = next((step for step in preparation if not (step.name in prepared or self._is_complete(step))), task)
        failed_pods = recorded.failed_pods if recorded and not recorded.finished else None
        report = status.Report(pipeline, recorded, task, failed_pods or (), prepared)
        self.followed.add(task.name)
        job = self.jobs.get(task.name)
        if job is None or (job.deleting and not job.complete):
            return report.of("Suspended") if self.run.suspend else self._start(task, report)
        return self._follow(task, job, report)

    def is_done_with(self, job: Job) -> bool:
        if job.name not in self.wanted or job.name in self.replace:
            return True
        return not job.finished and (self.run.suspend or (job.name in self.settled and job.name not in self.followed))

    def _stands(self, recorded: TargetStatus, pipeline: Pipeline) -> bool:
        """A result outlives its Job. A failure does too, until retry is raised or the Job that failed is edited."""
        if recorded.phase != "Failed":
            return recorded.finished
        return self.run.status.observed_retry == self.spec.retry and any(
            task.name == recorded.job for task in pipeline.tasks
        )

    def _is_complete(self, task: Task) -> bool:
        return task.name in self.jobs and self.jobs[task.name].complete

    def _start(self, task: Task, report: status.Report) -> TargetStatus:
        if refusal := self.seen.refusals.get(task.name):
            cause = diagnosis.refused(refusal)
            return report.of("Failed" if cause.reason == "JobInvalid" else "Pending", cause, job=task.name)
        if task.name in self.create:
            return report.of("Pending")
        if obstacle := self._obstacle(task):
            return report.of("Pending", obstacle)
        self.create[task.name] = task
        return report.of("Pending")

    def _obstacle(self, task: Task) -> Cause | None:
        for name in task.claims.values():
            if name not in self.seen.claims:
                return diagnosis.missing_claim(name)
            if task.nodes > 1 and not self.seen.claims[name].shared:
                return diagnosis.unshared_claim(name)
        if task.name in self.jobs or work_of(job_labels(task)) in self.stopping:
            return Cause("WaitingForOldPod", "The target's last pod has not stopped yet.")
        taken = self.busy + len(self.create)
        for name, claim in self.seen.claims.items():
            if taken and not claim.shared:
                return Cause("WaitingForSlot", f"The claim {name} lacks ReadWriteMany, so Jobs run one at a time.")
        if (limit := self.spec.scheduling.max_parallel) and taken >= limit:
            return Cause("WaitingForSlot", f"scheduling.maxParallel allows {limit} at a time.")
        for other in (*self.seeking, *self.create.values()):
            if task.competes_with(other):
                return Cause("WaitingForSlot", f"{other.target.name} gets its nodes first.")
        return None

    def _follow(self, task: Task, job: Job, report: status.Report) -> TargetStatus:
        pods = self.pods.get(job.uid, [])
        if (back_at := gang.comes_back_at(task, job, pods, self.now)) is not None:
            return self._pause(job, back_at, pods, report)
        pod = pods[-1] if pods else None
        if job.size > 1:
            pod = gang.speaker(job, pods, self.now, refused=job.uid in self.seen.warnings)
        lost = pod is not None and pod.lost(self.now)
        # A Job's last event can overtake its pod's, which holds the outcome.
        if job.finished and (pod is None or pod.ended or lost):
            if job.complete:
                return report.of("Succeeded", job=job.name, pod=pod, progress=diagnosis.outcome(pod))
            return self._fail(task, job, pod, report)
        if pod and pod.outlived(self.now):
            return self._conclude(task, job, pod, report)
        if self.run.suspend:
            return report.of("Suspended")
        if evicted := [each for each in pods if each.pressured]:
            report = _counting(evicted, report)
            if len(report.failed_pods) == MAX_PODS:
                return self._fail(task, job, evicted[-1], report)
        if pod and lost:  # under a podFailurePolicy the Job would wait for ever for this pod to end
            self.replace.add(job.name)
            return report.of("Pending", Cause("NodeLost", f"Node {pod.node} is gone. A new Job resumes the target."))
        if cause_of_wait := diagnosis.waiting(task, job, pod, self.seen):
            return report.of("Pending", gang.counted(cause_of_wait, job, pods), job=job.name, pod=pod)
        overdue = diagnosis.overdue(job, pod, self.now)
        if overdue or pod is None or pod.phase == "Pending":
            return report.of("Pending", overdue, job=job.name, pod=pod, progress=diagnosis.outcome(pod))
        return report.at_work(job.name, pod, diagnosis.outcome(pod) or self.seen.progress.get(pod.uid))

    def _pause(self, job: Job, back_at: float, pods: Sequence[Pod], report: status.Report) -> TargetStatus:
        """The failed Job stays until then, and so keeps the time."""
        if self.run.suspend or self.now >= back_at:
            self.replace.add(job.name)
        if self.run.suspend:
            return report.of("Suspended")
        return report.of("Pending", gang.given_back(back_at, pods, report.recorded), job=job.name)

    def _fail(self, task: Task, job: Job, pod: Pod | None, report: status.Report) -> TargetStatus:
        # An older runner cannot open a folder that a newer one has written to, so its failure is not the target's.
        if job.retry == self.spec.retry and not job.outdated:
            cause = diagnosis.failure(task, job, pod)
            return report.of("Failed", cause, job=job.name, pod=pod, progress=diagnosis.outcome(pod))
        self.replace.add(job.name)
        return replace(report, failed_pods=()).of("Suspended" if self.run.suspend else "Pending")

    def _conclude(self, task: Task, job: Job, pod: Pod, report: status.Report) -> TargetStatus:
        """Does what the Job would, if no sidecar kept its pod running. The Job goes once that is in the status."""
        assert pod.exit
        if pod.exit.code == 0 and task.step == "measure":
            return report.of("Succeeded", job=job.name, pod=pod, progress=diagnosis.outcome(pod))
        if pod.exit.code == 0:
            return replace(report, prepared=[*report.prepared, job.name]).of("Pending")
        counted = _counting([pod], report)
        if pod.exit.code == EXIT_PERMANENT or len(counted.failed_pods) == MAX_PODS:
            return self._fail(task, job, pod, counted)
        if pod.name in report.failed_pods:
            self.replace.add(job.name)
        cause = diagnosis.trying_again(task, job, pod)
        return counted.of("Pending", cause, job=job.name, pod=pod, progress=diagnosis.outcome(pod))


def _counting(failed: Sequence[Pod], report: status.Report) -> status.Report:
    names = dict.fromkeys([*report.failed_pods, *(pod.name for pod in failed)])
    return replace(report, failed_pods=list(names)[:MAX_PODS])
