"""Gathers Observations. Answers are shared for a few seconds, so that many runs cost few calls."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable, Sequence
from typing import Any, TypeVar

from wattbench.api.labels import OPENSHIFT_API
from wattbench.api.pod import Progress, last_progress
from wattbench.controller.jobs import CONTAINER
from wattbench.controller.objects import Job, Pod, Run, seconds
from wattbench.controller.observations import Claim, Observations, Warned
from wattbench.kube.client import CALL_ERRORS, CLAIMS, EVENTS, PODS, ApiError, Client

T = TypeVar("T")

FRESH_S = 4
_PATIENCE_S = 2  # a healthy Job has its pod by then
_LOG_TIMEOUT_S = 3  # a node that is cut off never answers

logger = logging.getLogger(__name__)


class Observer:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._answers: dict[Hashable, asyncio.Future[Any]] = {}

    async def observe(self, run: Run, jobs: Sequence[Job], pods: Sequence[Pod]) -> Observations:
        settled = run.status.completion_time and run.status.observed_generation == run.generation
        if run.spec is None or run.suspend or settled:
            return Observations()
        names = [claim.claim_name for claim in (run.spec.results, run.spec.cache) if claim]
        claims = {name: await self._shared(self._claim, run.namespace, name) for name in names}

        live = [pod for pod in pods if not pod.ended]
        staffed, long_ago = Counter(pod.owner for pod in live), time.time() - _PATIENCE_S
        stalled = [job.created for job in jobs if not job.finished and staffed[job.uid] < job.size]
        stalled += [pod.created for pod in live if pod.node and pod.phase == "Pending" and not pod.sandbox_ready]
        stalled += [pod.created for pod in live if pod.node is None and pod.claims_devices]
        warnings = (
            await self._shared(self._warnings, run.namespace) if min(stalled, default=long_ago) < long_ago else {}
        )

        running = [pod for pod in live if pod.phase == "Running" and not pod.node_silent and pod.delete_by is None]
        reports = await asyncio.gather(*(self._shared(self._progress, run.namespace, pod.name) for pod in running))
        return Observations(
            claims={name: claim for name, claim in claims.items() if claim},
            warnings=warnings,
            progress={pod.uid: report for pod, report in zip(running, reports, strict=True) if report},
        )

    async def is_openshift(self) -> bool:
        return await self._shared(self._serves, OPENSHIFT_API)

    async def _shared(self, ask: Callable[..., Awaitable[T]], *arguments: str) -> T:
        key = ask, arguments
        if key not in self._answers:
            self._answers[key] = answer = asyncio.ensure_future(ask(*arguments))
            loop = asyncio.get_running_loop()
            answer.add_done_callback(lambda _: loop.call_later(FRESH_S, self._answers.pop, key))
        result: T = await asyncio.shield(self._answers[key])
        return result

    async def _serves(self, api: str) -> bool:
        """Every account may ask, so this takes no right of its own."""
        try:
            await self._client.read("GET", f"/apis/{api}")
        except ApiError as error:
            if error.status in (403, 404):
                return False
            if error.status != 503:  # OpenShift serves part of this group from a second server, which may be down
                raise
        return True

    async def _claim(self, namespace: str, name: str) -> Claim | None:
        try:
            spec = (await self._client.call("GET", CLAIMS.path(namespace, name)))["spec"]
        except ApiError as error:
            if error.status == 404:
                return None
            raise
        return Claim(shared="ReadWriteMany" in spec["accessModes"], volume=spec.get("volumeName"))

    async def _warnings(self, namespace: str) -> dict[str, Warned]:
        latest: dict[str, Warned] = {}
        try:
            selector = "type=Warning,reason!=FailedScheduling,involvedObject.kind!=BenchmarkRun"
            async for page in self._client.pages(EVENTS, namespace, fieldSelector=selector):
                for event in page["items"] or []:
                    when = seconds(event.get("lastTimestamp") or event["metadata"]["creationTimestamp"])
                    uid = event["involvedObject"].get("uid", "")
                    if uid not in latest or when >= latest[uid].time:
                        latest[uid] = Warned(event.get("reason", ""), event.get("message", ""), when)
        except CALL_ERRORS as error:
            logger.warning("cannot list the events of %s: %r", namespace, error)
        return latest

    async def _progress(self, namespace: str, name: str) -> Progress | None:
        path = PODS.path(namespace, name, "log")
        try:
            log = await self._client.read(
                "GET", path, timeout_s=_LOG_TIMEOUT_S, container=CONTAINER, tailLines=50, limitBytes=256 * 1024
            )
        except CALL_ERRORS as error:
            logger.debug("cannot read the log of %s/%s: %r", namespace, name, error)
            return None
        return last_progress(log)
