"""Says why a Job waits or failed, and what to do. For display only: no decision depends on these texts."""

import re
from dataclasses import dataclass

from pydantic import ValidationError

from wattbench.api.pod import EXIT_PERMANENT, Outcome
from wattbench.controller import placement
from wattbench.controller.objects import Job, Pod
from wattbench.controller.observations import Observations, Refusal
from wattbench.controller.tasks import Task
from wattbench.engines import logs

# Waits that end by themselves. Every other reason is a Warning.
ROUTINE = frozenset({"WaitingForSlot", "WaitingForOldPod", "Queued", "PodStarting", "Gathering"})

_IMAGE_REASONS = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
_MAX_QUOTE = 500
_OVERDUE_S = 120


@dataclass(frozen=True)
class Cause:
    reason: str
    message: str


def _cause(reason: str, seen: str, advice: str) -> Cause:
    """A long quotation is cut, so that the advice after it survives the limit on messages."""
    seen = seen if len(seen) <= _MAX_QUOTE else seen[:_MAX_QUOTE] + "..."
    return Cause(reason, f"{seen.strip().rstrip('.')}. {advice}")


def _field(task: Task, name: str) -> str:
    return name if task.step == "measure" else f"prepare.{name}"


def missing_claim(name: str) -> Cause:
    return Cause("ClaimMissing", f"PersistentVolumeClaim {name} does not exist. Create it, or correct claimName.")


def unshared_claim(name: str) -> Cause:
    return Cause("ClaimNotShared", f"Pods on several nodes need {name} at once. Use a claim with ReadWriteMany.")


def refused(refusal: Refusal) -> Cause:
    if refusal.status in (400, 413, 422):
        return _cause("JobInvalid", refusal.message, "Correct the podTemplate, nodeSelector or tolerations.")
    return _not_admitted(refusal.message)


def _not_admitted(message: str) -> Cause:
    if "quota" in message:
        return _cause(
            "QuotaExceeded",
            message,
            "It starts when the quota allows. Lower resources or maxParallel, or ask for more. "
            "A quota on CrossNamespacePodAffinity forbids exclusivity Node; use Accelerators there.",
        )
    if "PodSecurity" in message and re.search(r"host namespaces|hostPath|non-default capabilities|SYS_NICE", message):
        return _cause("PodRefused", message, "What podTemplate adds needs a namespace at the privileged level.")
    if "PodSecurity" in message:
        return _cause("PodRefused", message, "Set deviceGroupId to run without root, or use a baseline namespace.")
    if "security context constraint" in message:
        advice = "On OpenShift, set deviceGroupId to run without root, and set no ids in podTemplate."
        return _cause("PodRefused", message, advice)
    return _cause("PodRefused", message, "Change the run to meet the rule, or ask the cluster's administrator.")


def waiting(task: Task, job: Job, pod: Pod | None, seen: Observations) -> Cause | None:
    """Why an unfinished Job is not at work; `pod` is its latest. None if it is, or has only just been created."""
    if job.suspended:
        queue = task.spec.scheduling.queue_name
        advice = f"Kueue has not admitted it from the queue {queue}; see `kubectl get workloads`"
        return Cause("Queued", f"The Job is suspended. {advice if queue else 'Resume or delete it'}.")
    if pod is None or pod.ended:
        warning = seen.warnings.get(job.uid)
        if warning and warning.reason == "FailedCreate" and (pod is None or warning.time > pod.created):
            return _not_admitted(warning.message)
        if pod is None or pod.phase == "Succeeded":
            return None
        permanent = pod.exit and pod.exit.code == EXIT_PERMANENT
        return failure(task, job, pod) if permanent else trying_again(task, job, pod)
    if pod.node_silent:
        return Cause(
            "NodeLost",
            f"Node {pod.node} does not answer. The target moves on once the pod's toleration of that has run out "
            "(5 minutes by default).",
        )
    if pod.delete_by is not None:
        return _cause("Interrupted", pod.disruption or "The pod was deleted", "A new pod resumes the target.")
    if pod.phase == "Running":
        return None
    if pod.node is None:
        if (warning := seen.warnings.get(pod.uid)) and warning.reason == "FailedResourceClaimCreation":
            advice = "Create the ResourceClaimTemplate in the run's namespace, or correct resourceClaimTemplateName."
            return _cause("DeviceClaimMissing", warning.message, advice)
        return None if pod.unschedulable is None else _unschedulable(task, pod.unschedulable, seen)
    return _not_started(pod, seen)


def overdue(job: Job, pod: Pod | None, now: float) -> Cause | None:
    """For states that the cluster gives no reason for, and that a healthy Job leaves within seconds."""
    long_ago = now - _OVERDUE_S
    if pod is None:
        if job.created < long_ago:
            return Cause("PodStarting", f"The Job has no pod. If that lasts, see `kubectl describe job {job.name}`.")
    elif pod.phase == "Pending" and pod.created < long_ago:
        return Cause("Unschedulable", f"No scheduler has looked at {pod.name}. Check any schedulerName in podTemplate.")
    return None


def obstacles(scheduler_message: str) -> str:
    """Without what the scheduler goes on to say of its own remedies."""
    return re.split(r" (?:preemption:|no new claims to deallocate)|(?<=\.) not found$", scheduler_message)[0]


def _unschedulable(task: Task, message: str, seen: Observations) -> Cause:
    message = obstacles(message)
    claims = ", ".join(
        f"{name} (volume {claim.volume})" if (claim := seen.claims.get(name)) and claim.volume else name
        for name in dict.fromkeys(task.claims.values())
    )
    # The scheduler names each node's first obstacle and tries anti-affinity last, so such a node fits otherwise.
    if "didn't match pod anti-affinity" in message and placement.anti_affinity(task):
        advice = (
            "A node fits but runs other pods. Wait, empty one, raise the priority, or use exclusivity Accelerators. "
            "The scheduler may take five minutes to notice an empty node."
        )
        return _cause("NodeNotExclusive", message, advice)
    if "existing pods anti-affinity" in message:
        return _cause("NodeNotExclusive", message, "A node fits, but another pod keeps it to itself until it ends.")
    if re.search(r"volume node affinity|PersistentVolume's node affinity|volume zone|\[VolumeBinding\]", message):
        advice = f"The volume of a claim is tied to another node or zone: {claims}. Use one that these nodes can mount."
        return _cause("VolumeNodeConflict", message, advice)
    if re.search(r"PersistentVolumeClaim|persistent volumes to bind", message, re.IGNORECASE):
        advice = f"See `kubectl describe pvc` for {claims}. A claim needs a storage class that has its access mode."
        return _cause("VolumeUnavailable", message, advice)
    fields = ", ".join(_field(task, name) for name in ("resources", "nodeSelector", "tolerations"))
    asked = ", ".join(f"{amount} {name}" for name, amount in placement.amounts(task)[0].items())
    if template := placement.device_claim(task):
        asked += f", and the devices of the ResourceClaimTemplate {template}"
    advice = f"The pod asks for {asked}. Wait for room, or change {fields}."
    if "node affinity" in message and placement.whole_gpus(task):
        advice += " It keeps off nodes that share their GPUs, unless nodeSelector names their sharing strategy."
    return _cause("Unschedulable", message, advice)


def _not_started(pod: Pod, seen: Observations) -> Cause:
    warning = None if pod.sandbox_ready else seen.warnings.get(pod.uid)
    if pod.waiting:
        reason, message = pod.waiting
    elif warning:
        reason, message = warning.reason, warning.message
    else:
        return Cause("PodStarting", f"Node {pod.node} is mounting volumes and pulling images.")
    if reason in _IMAGE_REASONS:
        advice = (
            "Check the image's name, and the pull secrets. For a server's image that only the nodes hold, set "
            "imagePullPolicy IfNotPresent in podTemplate."
        )
        return _cause("ImagePullFailed", message or reason, advice)
    if mismatch := logs.driver_mismatch(message):
        return Cause(*mismatch)
    for missing, kind in (("SecretMissing", "Secret"), ("ConfigMapMissing", "ConfigMap")):
        if re.search(rf'{kind} "[^"]*" not found|find key .* in {kind}|{kind} references non-', message, re.IGNORECASE):
            return _cause(missing, message, f"Create the {kind} with that key; the pod then starts.")
    if reason in ("FailedMount", "FailedAttachVolume"):
        advice = "A claim without ReadWriteMany serves one node at a time: stop the pod that holds it."
        return _cause("VolumeUnavailable", message, advice)
    return _cause("PodStuck", f"{reason}: {message}", f"See `kubectl describe pod {pod.name}`.")


def outcome(pod: Pod | None) -> Outcome | None:
    try:
        return Outcome.model_validate_json(pod.exit.message) if pod and pod.exit else None
    except ValidationError:
        return None


def trying_again(task: Task, job: Job, pod: Pod) -> Cause:
    last = failure(task, job, pod)
    return Cause(last.reason, f"Trying again after this: {last.message}")


def failure(task: Task, job: Job, pod: Pod | None) -> Cause:
    if pod is None:
        return _cause("JobFailed", job.failure or "The Job failed", "Its pods are gone; see the logs on the volume.")
    if pod.exit and pod.exit.reason == "OOMKilled":
        limit = placement.amounts(task)[0]["memory"]
        advice = f"Raise {_field(task, 'resources.memory')}, which is {limit} and includes /dev/shm."
        return _cause("OutOfMemory", "The pod was killed for using more memory than its limit", advice)
    if pod.pressured:
        advice = "Request what the node lacked: resources.memory, or ephemeral-storage in podTemplate. Or use a cache."
        return _cause("PodEvicted", pod.kubelet_message or "Its node ran short and evicted the pod", advice)
    if pod.disruption is not None:
        return _cause("Interrupted", pod.disruption or "The pod was evicted", "Finished cells are kept.")
    if pod.kubelet_message:
        return _cause("PodEvicted", pod.kubelet_message, "Give it more through podTemplate, or use a cache claim.")
    if (said := outcome(pod)) and said.reason:
        return Cause(said.reason, said.message)
    if pod.exit is None:
        return _cause("JobFailed", job.failure or "The pod failed", f"See `kubectl describe pod {pod.name}`.")
    if mismatch := logs.driver_mismatch(pod.exit.message):  # NVIDIA's runtime refuses to start the container
        return Cause(*mismatch)
    last_line = pod.exit.message.strip().rpartition("\n")[2]
    return _cause(
        "RunnerFailed",
        f"The pod exited with code {pod.exit.code}" + (f": {last_line}" if last_line and not said else ""),
        f"See `kubectl logs --all-containers {pod.name}`. The image needs glibc 2.28 or later.",
    )
