"""The little that decisions need from the API's objects. Thousands are kept in memory, so the rest is dropped."""

import json
import logging
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import Self

from pydantic import ValidationError

from wattbench.api import labels, manifest
from wattbench.api.errors import InputError
from wattbench.api.spec import Spec
from wattbench.api.status import Status
from wattbench.controller import jobs, tasks
from wattbench.controller.jobs import Object

Key = tuple[str, str]  # a run's namespace and name

# How long past its deletion's deadline a pod must linger before its node counts as gone.
LOST_AFTER_S = 30
# How long a sidecar has to end by itself after the runner, as one that ships logs might.
OUTLIVED_AFTER_S = 10
_GATED = "ReadinessGatesNotReady"

logger = logging.getLogger(__name__)


def seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()


def timestamp(now: float) -> str:
    return datetime.fromtimestamp(now, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _conditions(body: Object) -> dict[str, Object]:
    return {condition["type"]: condition for condition in body.get("status", {}).get("conditions") or []}


def _owner(metadata: Object) -> str | None:
    return next((owner["uid"] for owner in metadata.get("ownerReferences", []) if owner.get("controller")), None)


def work_of(given: dict[str, str]) -> tuple[str | None, ...]:
    """From a pod's labels, what it works on. It is the same for every revision of a target."""
    return tuple(given.get(label) for label in (labels.ROLE, labels.MODEL, labels.VARIANT))


@lru_cache(maxsize=256)
def _lay_out(namespace: str, name: str, uid: str, spec: str) -> tuple[Spec | None, list[tasks.Pipeline], str | None]:
    document = {"apiVersion": f"{labels.GROUP}/{labels.VERSION}", "kind": labels.KIND}
    try:
        run = manifest.parse(document | {"metadata": {"namespace": namespace, "name": name}, "spec": json.loads(spec)})
        pipelines = tasks.pipelines(run, uid)
        for task in {(t.step, t.target.accelerator.name): t for p in pipelines for t in p.tasks}.values():
            jobs.build(task, jobs.RunnerImage())  # a pod template that cannot be merged is the spec's fault
    except InputError as error:
        return None, [], str(error)
    except Exception as error:  # it would end every list of runs, and so stop the operator for everyone
        logger.exception("%s/%s: cannot lay the run out", namespace, name)
        return None, [], f"a fault in wattbench ({type(error).__name__}); report it, with the operator's log"
    return run.spec, pipelines, None


@dataclass(frozen=True, slots=True)
class Run:
    namespace: str
    name: str
    uid: str
    created: float
    generation: int
    deleting: bool
    suspend: bool  # honoured even if the rest of the spec is invalid
    spec: Spec | None
    pipelines: list[tasks.Pipeline]
    error: str | None
    status: Status

    @classmethod
    def read(cls, body: Object) -> Self:
        metadata = body["metadata"]
        try:
            status = Status.model_validate(body.get("status", {}))
        except ValidationError:
            status = Status()  # the Jobs tell all that matters
        return cls(
            metadata["namespace"],
            metadata["name"],
            metadata["uid"],
            seconds(metadata["creationTimestamp"]),
            metadata["generation"],
            "deletionTimestamp" in metadata,
            body["spec"].get("suspend", False),
            *_lay_out(
                metadata["namespace"], metadata["name"], metadata["uid"], json.dumps(body["spec"], sort_keys=True)
            ),
            status,
        )


@dataclass(frozen=True, slots=True)
class Job:
    name: str
    uid: str
    owner: str | None
    created: float = 0
    retry: int = 0
    deleting: bool = False
    suspended: bool = False
    complete: bool = False
    failure: str | None = None
    size: int = 1  # pods that work at once
    outdated: bool = False  # another release made it

    @property
    def finished(self) -> bool:
        return self.complete or self.failure is not None

    @classmethod
    def read(cls, body: Object) -> Self:
        metadata = body["metadata"]
        holding = {name: found for name, found in _conditions(body).items() if found["status"] == "True"}
        retry = metadata["labels"].get(labels.RETRY, "")
        return cls(
            name=metadata["name"],
            uid=metadata["uid"],
            owner=_owner(metadata),
            created=seconds(metadata["creationTimestamp"]),
            retry=int(retry) if retry.isdecimal() else 0,
            deleting="deletionTimestamp" in metadata,
            suspended=body["spec"].get("suspend", False),
            complete="Complete" in holding,
            failure=holding["Failed"].get("message", "") if "Failed" in holding else None,
            size=body["spec"].get("completions") or 1,
            outdated=metadata["labels"].get(labels.MADE_BY) != labels.RELEASE,
        )


@dataclass(frozen=True, slots=True)
class Exit:
    reason: str
    code: int
    message: str
    time: float | None = None

    @classmethod
    def read(cls, ended: Object) -> Self:
        time = seconds(ended["finishedAt"]) if ended.get("finishedAt") else None
        return cls(ended.get("reason", ""), ended["exitCode"], ended.get("message", ""), time)


@dataclass(frozen=True, slots=True)
class Pod:
    name: str
    uid: str
    owner: str | None
    work: tuple[str | None, ...] = ()
    created: float = 0
    phase: str = "Pending"
    node: str | None = None
    delete_by: float | None = None
    unschedulable: str | None = None
    sandbox_ready: bool = False  # its volumes are mounted and its network is up
    waiting: tuple[str, str] | None = None  # the reason and message of a container that cannot start
    exit: Exit | None = None  # of the main container, or of an init container that failed
    disruption: str | None = None  # the cluster ended it, through no fault of its own
    kubelet_message: str | None = None  # the kubelet refused or evicted it
    node_silent: bool = False
    pressured: bool = False  # its node ran short of memory or disk and evicted it
    sidecar_runs_on: bool = False  # the runner has ended, and a container that the kubelet will not stop has not
    claims_devices: bool = False
    index: int = 0  # within its Job

    @property
    def ended(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    def lost(self, now: float) -> bool:
        """Deleted, but no kubelet confirms it. It may still be running and writing, which the store tolerates."""
        return not self.ended and self.delete_by is not None and now > self.delete_by + LOST_AFTER_S

    def outlived(self, now: float) -> bool:
        """Only a sidecar keeps it on its node, so its Job will never learn how the runner ended."""
        left_alone = self.phase == "Running" and self.delete_by is None and self.disruption is None
        ended_at = self.exit.time if self.exit and self.sidecar_runs_on else None
        return left_alone and ended_at is not None and now > ended_at + OUTLIVED_AFTER_S

    @classmethod
    def read(cls, body: Object) -> Self:
        metadata, status, conditions = body["metadata"], body.get("status", {}), _conditions(body)
        main = [found for found in status.get("containerStatuses", []) if found["name"] == jobs.CONTAINER]
        states = [found.get("state", {}) for found in (*status.get("initContainerStatuses", []), *main)]
        waits = [
            (state["waiting"].get("reason", ""), state["waiting"].get("message", ""))
            for state in states
            if "waiting" in state
        ]
        exits = [
            Exit.read(ended)
            for state in states
            if (ended := state.get("terminated")) and (ended["exitCode"] or (main and state is states[-1]))
        ]

        def message(name: str, state: str) -> str | None:
            found = conditions.get(name, {})
            return found.get("message", "") if found.get("status") == state else None

        # The node controller clears Ready alone. A kubelet clears both, unless a readiness gate is the cause.
        unready = message("Ready", "False") is not None and conditions["Ready"].get("reason") != _GATED
        deleted = metadata.get("deletionTimestamp")
        index = metadata.get("annotations", {}).get("batch.kubernetes.io/job-completion-index", "")
        stopped = {
            found["name"]: "terminated" in found.get("state", {}) for found in status.get("containerStatuses", [])
        }
        return cls(
            name=metadata["name"],
            uid=metadata["uid"],
            owner=_owner(metadata),
            work=work_of(metadata["labels"]),
            created=seconds(metadata["creationTimestamp"]),
            phase=status.get("phase", "Pending"),
            node=body["spec"].get("nodeName"),
            delete_by=seconds(deleted) if deleted else None,
            unschedulable=message("PodScheduled", "False"),
            sandbox_ready=message("PodReadyToStartContainers", "True") is not None,
            waiting=next((wait for wait in waits if wait[0] not in ("ContainerCreating", "PodInitializing")), None),
            exit=exits[-1] if exits and exits[-1].reason != "ContainerStatusUnknown" else next(iter(exits), None),
            disruption=message("DisruptionTarget", "True"),
            kubelet_message=status.get("message"),
            node_silent=unready and message("ContainersReady", "True") is not None,
            pressured=status.get("reason") == "Evicted" and message("DisruptionTarget", "True") is not None,
            sidecar_runs_on=stopped.get(jobs.CONTAINER, False) and not all(stopped.values()),
            claims_devices=bool(body["spec"].get("resourceClaims")),
            index=int(index) if index.isdecimal() else 0,
        )
