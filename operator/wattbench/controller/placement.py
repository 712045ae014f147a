"""What a task's pod asks of its node: devices, CPU and memory, solitude, and the user it runs as."""

from typing import Any

from wattbench.api import labels, sharing
from wattbench.controller.tasks import Task

_DEVICE_RESOURCES = {
    "NVIDIA": "nvidia.com/gpu",
    "Qualcomm": "qualcomm.com/qaic",
    "AMD": "amd.com/gpu",
    "Gaudi": "habana.ai/gaudi",
}
# Their device files belong to a group that differs from node to node, or their images expect root.
_NEED_A_GROUP = ("Qualcomm", "AMD", "Gaudi")


def _defaults(task: Task) -> tuple[int, int, int]:
    """CPUs, GiB of memory and GiB of shared memory."""
    if task.step == "download":
        return 1, 2, 1
    if task.step == "compile":
        return 16, 256, 2
    if not task.runs_a_server:
        return 2, 2, 1
    devices = task.target.variant.devices * task.target.variant.replicas
    return 4 * devices, 32 * devices, 2 * devices


def amounts(task: Task) -> tuple[dict[str, str], str]:
    """The main container's requests, which are also its limits, and the size of /dev/shm."""
    accelerator = task.target.accelerator
    chosen = accelerator.resources if task.step == "measure" else accelerator.prepare.resources
    cpu, memory, shared = _defaults(task)
    requests = {"cpu": chosen.cpu or str(cpu), "memory": chosen.memory or f"{memory}Gi"}
    resource = accelerator.resource_name or _DEVICE_RESOURCES.get(accelerator.vendor or "")
    if task.runs_a_server and resource and not device_claim(task):
        whole_node = accelerator.exclusivity == "Accelerators"
        requests[resource] = str(accelerator.devices_per_node if whole_node else max(1, task.target.per_node.devices))
    return requests, chosen.shared_memory or f"{shared}Gi"


def device_claim(task: Task) -> str | None:
    """The ResourceClaimTemplate that gives the pod its devices, where DRA does."""
    return task.target.accelerator.resource_claim_template_name if task.step == "measure" else None


def whole_gpus(task: Task) -> list[dict[str, Any]]:
    """Keeps the pod off nodes that hand out shares of a GPU under a whole one's name, unless it asks for them."""
    accelerator = task.target.accelerator
    if not task.runs_a_server or accelerator.vendor != "NVIDIA" or device_claim(task):
        return []
    if sharing.sign(accelerator) or "/mig-" in (accelerator.resource_name or ""):
        return []
    # Alone on its node, a pod with one time slice has the whole GPU. Two slices may be of one GPU, and MPS caps each.
    harmless = accelerator.exclusivity == "Node" and task.target.per_node.devices == 1
    return [
        {"key": label, "operator": "NotIn", "values": [sharing.MPS] if harmless else [sharing.MPS, slicing]}
        for label, slicing in sharing.STRATEGIES.items()
    ]


def anti_affinity(task: Task) -> list[dict[str, Any]]:
    """Keeps the pod off nodes that have other work and, by the scheduler's symmetry, other work off its node."""
    if not task.runs_a_server:
        return []
    if task.target.accelerator.exclusivity != "Node":  # a target's own pods still take a node each
        apart = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": task.labels}}
        return [apart] if task.nodes > 1 else []
    name = "kubernetes.io/metadata.name"
    # Every namespace has this label, but Kubernetes 1.34's scheduler also tries the selector on no labels at all.
    # NotIn alone would match then, and so take in kube-system.
    outside = [{"key": name, "operator": "Exists"}, {"key": name, "operator": "NotIn", "values": ["kube-system"]}]
    others = _term(
        {"matchExpressions": outside},
        # Only DaemonSet pods carry this label. StatefulSet pods share their other one, controller-revision-hash.
        {"key": "pod-template-generation", "operator": "DoesNotExist"},
        {"key": labels.ROLE, "operator": "NotIn", "values": list(labels.EXEMPT_ROLES)},
    )
    if task.namespace in (None, "kube-system"):  # benchmarks there must still keep apart
        return [others, _term({}, {"key": labels.RUN, "operator": "Exists"})]
    # When a pod ends, the scheduler tries ours again at once only if every term matches that pod without its
    # namespace's labels. Otherwise it takes five minutes, which each target would lose to the one before it.
    return [others | {"namespaces": [task.namespace]}]


def _term(namespaces: dict[str, Any], *pods: dict[str, Any]) -> dict[str, Any]:
    return {
        "topologyKey": "kubernetes.io/hostname",
        "namespaceSelector": namespaces,
        "labelSelector": {"matchExpressions": list(pods)},
    }


def security_context(task: Task, *, openshift: bool) -> dict[str, Any]:
    """Meets the `restricted` Pod Security level, or `baseline` where only root could open the devices."""
    accelerator = task.target.accelerator
    group = accelerator.device_group_id
    root = accelerator.vendor in _NEED_A_GROUP and group is None and task.target.launches
    ids = {
        "runAsUser": 0 if root else labels.USER_ID,
        "runAsGroup": labels.USER_ID,  # root's too, so that all pods of a run can write to one folder
        "fsGroup": labels.USER_ID,
    }
    return {
        **({} if openshift and not root else ids),
        "runAsNonRoot": not root,
        "fsGroupChangePolicy": "OnRootMismatch",  # or each start would walk the whole cache
        "seccompProfile": {"type": "RuntimeDefault"},
    } | ({} if group is None else {"supplementalGroups": [group]})
