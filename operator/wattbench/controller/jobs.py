"""Renders a task as a Job. The vendor's image runs unmodified: an init container copies the runner in beside it."""

from dataclasses import dataclass
from typing import Any

from wattbench.api import labels, pod
from wattbench.api.errors import InputError
from wattbench.api.sources import KeyRef
from wattbench.api.status import MAX_PODS
from wattbench.controller import overlay, placement, volumes
from wattbench.controller.tasks import HUB_ENV, Task

Object = dict[str, Any]

CONTAINER = "benchmark"
PLAIN_JOB_PODS = 7
KUEUE_LABEL = "kueue.x-k8s.io/queue-name"
GROUPS_ANNOTATION = f"{labels.GROUP}/groups"
HOME = "/wattbench/home"

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_UNPRIVILEGED = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}


@dataclass(frozen=True)
class RunnerImage:
    reference: str = labels.DEFAULT_IMAGE
    pull_policy: str = "IfNotPresent"
    pull_secrets: tuple[str, ...] = ()


@dataclass(frozen=True)
class Owner:
    """The run that the operator makes a Job for. A plain Job has none."""

    uid: str
    queued_at: str


def job_labels(task: Task) -> dict[str, str]:
    return {"app.kubernetes.io/part-of": "wattbench"} | task.labels


def network_policy(task: Task) -> Object | None:
    """Servers on several nodes listen beyond loopback. This admits only the target's own pods to them."""
    if task.nodes == 1:
        return None
    own = {"podSelector": {"matchLabels": task.labels}}
    return {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": {"name": task.name, "labels": job_labels(task)},
        "spec": own | {"policyTypes": ["Ingress"], "ingress": [{"from": [own]}]},
    }


def build(task: Task, runner: RunnerImage, owner: Owner | None = None, *, openshift: bool = False) -> Object:
    """Raises InputError if the user's pod template cannot be merged."""
    queue = task.spec.scheduling.queue_name
    origin = {labels.RETRY: str(task.spec.retry), labels.MADE_BY: labels.RELEASE}
    indexed = {"completionMode": "Indexed", "completions": task.nodes, "parallelism": task.nodes}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {
            "name": task.name,
            "labels": job_labels(task) | origin | ({KUEUE_LABEL: queue} if queue else {}),
        },
        "spec": {
            "suspend": queue is not None,  # Kueue resumes it, and owns this field from then on
            **({} if task.nodes == 1 else indexed),
            **_retries(task, owner),
            "template": _customised(task, _template(task, runner, owner, openshift)),
        },
    }


def _retries(task: Task, owner: Owner | None) -> Object:
    """A Job cannot tell a preemption from an eviction that the pod brings on itself each time.

    The operator can, and counts those evictions. A plain Job must count every disruption, and so gets more pods.
    """
    disrupted = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}
    codes = [pod.EXIT_PERMANENT, *([pod.EXIT_NODES_MISSING] if task.nodes > 1 else [])]
    permanent = {
        "action": "FailJob",
        "onExitCodes": {"containerName": CONTAINER, "operator": "In", "values": codes},
    }
    pods, rules = (MAX_PODS, [disrupted, permanent]) if owner else (PLAIN_JOB_PODS, [permanent])
    return {"backoffLimit": pods - 1, "podFailurePolicy": {"rules": rules}}


def _customised(task: Task, template: Object) -> Object:
    accelerator = task.target.accelerator
    measures = task.step == "measure"
    field = "podTemplate"
    try:
        if task.step == "compile":
            _pull_alike(template["spec"], _pod_spec(overlay.merge(template, accelerator.pod_template)))
        if not measures:
            field = "prepare.podTemplate"
        template = overlay.merge(template, (accelerator if measures else accelerator.prepare).pod_template)
        # These come after the user's patch, so that it cannot undo them by accident.
        template = overlay.merge(template, {"metadata": {"labels": job_labels(task)}})
        if terms := placement.anti_affinity(task):
            template = overlay.merge({"spec": {"affinity": {"podAntiAffinity": {_REQUIRED: []}}}}, template)
            rules = template["spec"]["affinity"]["podAntiAffinity"]
            rules[_REQUIRED] = [*rules[_REQUIRED], *terms]
        if expressions := placement.whole_gpus(task):
            template = _on_nodes_with(expressions, template)
        return _with_native_sidecars(template)
    except ValueError as error:
        raise InputError(f"{task.place}.{field}{error}") from None


def _pod_spec(template: Object) -> Object:
    """With its lists of containers, whatever a patch has removed. Raises ValueError if it made them something else."""
    spec: Object = overlay.merge({"spec": {"containers": [], "initContainers": []}}, template)["spec"]
    return spec


def _pull_alike(compiler: Object, benchmark: Object) -> None:
    """The compiler runs the benchmark's image, so it needs the same rights and policy to pull it."""
    compiler["imagePullSecrets"] = benchmark.get("imagePullSecrets", [])
    for container in benchmark["containers"]:
        if container["name"] == CONTAINER and "imagePullPolicy" in container:
            compiler["containers"][0]["imagePullPolicy"] = container["imagePullPolicy"]


def _on_nodes_with(expressions: list[Object], template: Object) -> Object:
    """A node need match only one of the user's terms, so each of them gets the expressions."""
    path = f".spec.affinity.nodeAffinity.{_REQUIRED}.nodeSelectorTerms"
    template = overlay.merge({"spec": {"affinity": {"nodeAffinity": {_REQUIRED: {"nodeSelectorTerms": []}}}}}, template)
    selector = template["spec"]["affinity"]["nodeAffinity"][_REQUIRED]
    terms = [overlay.merge({"matchExpressions": []}, term, path) for term in selector["nodeSelectorTerms"] or [{}]]
    selector["nodeSelectorTerms"] = [t | {"matchExpressions": [*t["matchExpressions"], *expressions]} for t in terms]
    return template


def _with_native_sidecars(template: Object) -> Object:
    """The kubelet stops these when the runner ends. A second ordinary container would keep the pod on its node."""
    spec = _pod_spec(template)
    if sidecars := [each | {"restartPolicy": "Always"} for each in spec["containers"] if each["name"] != CONTAINER]:
        main = [each for each in spec["containers"] if each["name"] == CONTAINER]
        return template | {"spec": spec | {"containers": main, "initContainers": [*spec["initContainers"], *sidecars]}}
    return template


def _server_image(image: str, runner: RunnerImage) -> Object:
    """By default a node runs whichever image had the tag when it first pulled it, however long ago."""
    no_registry = image.startswith("localhost/") or runner.pull_policy == "Never"
    return {"image": image} | ({} if "@" in image or no_registry else {"imagePullPolicy": "Always"})


def _template(task: Task, runner: RunnerImage, owner: Owner | None, openshift: bool) -> Object:
    accelerator = task.target.accelerator
    where = accelerator if task.step == "measure" else accelerator.prepare
    requests, shared_memory = placement.amounts(task)
    ours = {"image": runner.reference, "imagePullPolicy": runner.pull_policy}
    annotations = {
        labels.TARGET: task.target.model_dump_json(exclude_none=True),  # env and args would expand $(NAME)
        "kubectl.kubernetes.io/default-container": CONTAINER,
        "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
        "karpenter.sh/do-not-disrupt": "true",
        **labels.NATIVE_SIDECARS,
    }
    mounted = [
        volumes.annotation_file("target", labels.TARGET, pod.TARGET_FILE.name, pod.TARGET_FILE.parent),
        volumes.mounted("home", {"emptyDir": {}}, HOME),
        volumes.mounted("shm", {"emptyDir": {"medium": "Memory", "sizeLimit": shared_memory}}, "/dev/shm"),
        *volumes.claims(task),
        *volumes.config_maps(task),
    ]
    if accelerator.vendor == "Qualcomm" and accelerator.device_group_id is not None:
        # Qualcomm's tools look the device's group up by name, and its id in the image is seldom the node's.
        groups = f"root:x:0:\nqaic:x:{accelerator.device_group_id}:wattbench\nwattbench:x:{labels.USER_ID}:\n"
        annotations[GROUPS_ANNOTATION] = groups
        mounted.append(volumes.annotation_file("groups", GROUPS_ANNOTATION, "group", "/etc/group", subPath="group"))
    injectors = []
    if accelerator.image:
        mounted.append(volumes.mounted("runtime", {"emptyDir": {}}, pod.RUNTIME, readOnly=True))
        injectors.append(_injector(requests) | ours)
    claim = placement.device_claim(task)
    claimed = {"claims": [{"name": "devices"}]} if claim else {}
    main = {
        "name": CONTAINER,
        **(_server_image(accelerator.image, runner) if accelerator.image else ours),
        "command": [str(pod.RUNTIME / "bin/python"), "-I", "-m", "wattbench.runner", task.stage],
        "env": _env(task, owner),
        "resources": {"requests": requests, "limits": dict(requests), **claimed},
        "securityContext": _UNPRIVILEGED,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [mount for _, mount in mounted],
    }
    optional = {
        "priorityClassName": task.spec.scheduling.priority_class_name,
        "nodeSelector": where.node_selector,
        "tolerations": [toleration.model_dump(exclude_none=True) for toleration in where.tolerations],
        "imagePullSecrets": [{"name": name} for name in runner.pull_secrets],
        "initContainers": injectors,
        "resourceClaims": claim and [{"name": "devices", "resourceClaimTemplateName": claim}],
    }
    return {
        "metadata": {"annotations": annotations},
        "spec": {
            "restartPolicy": "Never",
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,  # a Service named vllm would set VLLM_PORT to a URL
            "shareProcessNamespace": True,  # so that the pause process reaps the server's orphans
            "securityContext": placement.security_context(task, openshift=openshift),
            **{field: value for field, value in optional.items() if value},
            "containers": [main],
            "volumes": list({volume["name"]: volume for volume, _ in mounted}.values()),
        },
    }


def _injector(requests: dict[str, str]) -> Object:
    """The pod holds its CPUs and memory during the copy anyway, and a lower limit would only slow the copy down."""
    return {
        "name": pod.INJECTOR,
        "command": ["cp", "-R", f"{pod.RUNTIME}/.", "/runtime"],
        "resources": {side: {name: requests[name] for name in ("cpu", "memory")} for side in ("requests", "limits")},
        "securityContext": _UNPRIVILEGED | {"readOnlyRootFilesystem": True},
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [{"name": "runtime", "mountPath": "/runtime"}],
    }


def _env(task: Task, owner: Owner | None) -> list[Object]:
    """Secrets, and what the runner itself needs. It hands the other variables to the server, unexpanded."""
    target = task.target

    def secret(ref: KeyRef) -> Object:
        return {"valueFrom": {"secretKeyRef": ref.model_dump()}}

    def field(path: str) -> Object:
        return {"valueFrom": {"fieldRef": {"fieldPath": path}}}

    job_uid = field("metadata.labels['batch.kubernetes.io/controller-uid']")
    env: dict[str, Object] = {
        "USER": {"value": "wattbench"},  # torch asks for the user's name, and the image has none for this id
        "HOME": {"value": HOME},
        pod.NODE_ENV: field("spec.nodeName"),
        pod.RUN_ID_ENV: {"value": owner.uid} if owner else job_uid,
    }
    if owner:
        env["WATTBENCH_QUEUED_AT"] = {"value": owner.queued_at}
    if task.nodes > 1:
        env |= {pod.ADDRESS_ENV: field("status.podIP"), pod.JOB_ID_ENV: job_uid}
        env[pod.GATHER_ENV] = {"value": str(task.spec.scheduling.gather_seconds)}
    if target.hub_token_secret_ref and target.launches:
        env[pod.HUB_TOKEN_ENV] = secret(target.hub_token_secret_ref)
    if target.api_key_ref:
        env[pod.API_KEY_ENV] = secret(target.api_key_ref)
    env |= {name: secret(ref) for name, ref in target.access_secrets.items()}
    if task.step == "measure":
        env |= {name: secret(ref) for name, ref in target.step_keys.items()}
    for variable in target.env:
        if variable.value_from:
            env[variable.name] = secret(variable.value_from.secret_key_ref)
        elif variable.value and variable.name.upper() in HUB_ENV:
            env[variable.name] = {"value": variable.value.replace("$", "$$")}
    return [{"name": name} | source for name, source in env.items()]
