"""Carries decisions out: at most one status write per pass, and events only after it."""

import asyncio
import contextlib
import dataclasses
import logging
import time
from collections.abc import Sequence
from typing import Any

from wattbench.api import labels
from wattbench.api.status import Status
from wattbench.controller import jobs, status
from wattbench.controller.decide import decide
from wattbench.controller.objects import Job, Key, Pod, Run, timestamp
from wattbench.controller.observations import Refusal
from wattbench.controller.tasks import Task
from wattbench.kube import metrics
from wattbench.kube.client import CALL_ERRORS, EVENTS, JOBS, PODS, POLICIES, RUNS, ApiError, Client
from wattbench.kube.mirror import Mirror
from wattbench.kube.observer import Observer
from wattbench.kube.queue import WorkQueue

RESYNC_S = 300
STUCK_S = 300
_SETTLE_S = 0.25  # Jobs and pods change in bursts, and one pass can serve a whole burst
_RELIST_S = 10  # likewise, as the watches break together

logger = logging.getLogger(__name__)


class Reconciler:
    def __init__(self, client: Client, runner: jobs.RunnerImage, namespaces: Sequence[str]) -> None:
        self._client, self._runner = client, runner
        self._namespaces: Sequence[str | None] = namespaces or (None,)
        self._observer = Observer(client)
        self.queue: WorkQueue[Key] = WorkQueue()
        self.runs = Mirror(RUNS, Run.read, self.queue.add)
        self.jobs = Mirror(JOBS, Job.read, lambda key: self.queue.add(key, _SETTLE_S))
        self.pods = Mirror(PODS, Pod.read, lambda key: self.queue.add(key, _SETTLE_S))
        self.mirrors: tuple[Mirror[Any], ...] = (self.runs, self.jobs, self.pods)
        self.synced = asyncio.Event()
        self.watch_broke = asyncio.Event()
        self._resync_began = time.monotonic()

    def stuck(self) -> str | None:
        """Failing calls are not being stuck: a restart would not bring the API server back."""
        if self.synced.is_set() and (waited := self.queue.longest_wait_s()) > STUCK_S:
            return f"a run has waited {waited:.0f} s for its pass to end"
        if (age := time.monotonic() - self._resync_began) > RESYNC_S + STUCK_S:
            return f"the last resync began {age:.0f} s ago"
        return None

    async def resync(self) -> None:
        while True:
            self._resync_began = time.monotonic()
            self.watch_broke.clear()
            try:
                for namespace in self._namespaces:
                    for mirror in self.mirrors:
                        await mirror.relist(self._client, namespace)
            except CALL_ERRORS as error:
                logger.warning("cannot list runs, Jobs and pods; are the CRD and the role installed? %r", error)
                await asyncio.sleep(2)
                continue
            self.synced.set()
            metrics.LAST_RESYNC.set_to_current_time()
            for key in self.runs.runs():
                self.queue.add(key)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.watch_broke.wait(), RESYNC_S)
                await asyncio.sleep(_RELIST_S)

    async def work(self) -> None:
        await self.synced.wait()  # or a Job that exists would look missing
        while True:
            key = await self.queue.take()
            failed = True
            try:
                with metrics.RECONCILE_SECONDS.time():
                    await self._reconcile(key)
                failed = False
            except CALL_ERRORS as error:
                logger.warning("%s/%s: %r; trying again", *key, error)
            except Exception:  # one run must not stop the others
                logger.exception("%s/%s: the pass failed; trying again", *key)
            metrics.RECONCILES.labels("error" if failed else "ok").inc()
            self.queue.done(key, failed=failed)

    async def _reconcile(self, key: Key) -> None:
        if not (found := self.runs.of(key)):
            return
        run = found[-1]
        version = self.runs.version(key, run.uid)
        seen = await self._observer.observe(run, self.jobs.of(key), self.pods.of(key))
        decision = decide(run, self.jobs.of(key), self.pods.of(key), seen, time.time())
        if decision.delete_run:
            await self._client.delete(RUNS.path(*key), uid=run.uid, resourceVersion=str(version))
            return
        for job in decision.delete:
            await self._client.delete(JOBS.path(run.namespace, job.name), uid=job.uid)
            logger.info("%s/%s: deleted Job %s", *key, job.name)
        answers: dict[str, Refusal | None] = {}
        # A refused Job frees its slot for the next, which must start now: the next pass forgets the refusal.
        while untried := {task.name: task for task in decision.create if task.name not in answers}:
            replies = await asyncio.gather(*(self._create(run, task) for task in untried.values()))
            answers.update(zip(untried, replies, strict=True))
            seen = dataclasses.replace(seen, refusals={name: answer for name, answer in answers.items() if answer})
            decision = decide(run, self.jobs.of(key), self.pods.of(key), seen, time.time())
        if decision.recheck_s is not None:
            self.queue.add(key, max(decision.recheck_s, _SETTLE_S))
        if decision.status != run.status:
            await self._publish(run, decision.status)

    async def _create(self, run: Run, task: Task) -> Refusal | None:
        owner = jobs.Owner(run.uid, queued_at=timestamp(time.time()))
        job = jobs.build(task, self._runner, owner, openshift=await self._observer.is_openshift())
        job["metadata"]["ownerReferences"] = [_reference(run) | {"controller": True}]
        try:
            if policy := jobs.network_policy(task):  # first, so that no server ever listens without it
                policy["metadata"]["ownerReferences"] = [_reference(run)]
                await self._client.ensure(POLICIES.path(run.namespace), policy)
            self.jobs.put(await self._client.call("POST", JOBS.path(run.namespace), job, fieldValidation="Strict"))
        except ApiError as error:
            # The name holds the run's uid, so a Job that already has it is ours, and the watch will bring it.
            return None if error.status in (409, 429) else Refusal(error.status, error.message)
        logger.info("%s/%s: created Job %s", run.namespace, run.name, task.name)
        return None

    async def _publish(self, run: Run, new: Status) -> None:
        patch = [
            {"op": "test", "path": "/metadata/uid", "value": run.uid},
            {"op": "add", "path": "/status", "value": new.model_dump(mode="json", exclude_none=True)},
        ]
        try:
            self.runs.put(await self._client.call("PATCH", RUNS.path(run.namespace, run.name, "status"), patch))
        except ApiError as error:
            if error.status == 404:
                return
            raise
        now = timestamp(time.time())
        for event in status.events(run.status, new):
            logger.info("%s/%s: %s: %s", run.namespace, run.name, event.reason, event.message)
            body = dataclasses.asdict(event) | {
                "metadata": {"generateName": f"{run.name}-"},
                "involvedObject": _reference(run) | {"namespace": run.namespace},
                "source": {"component": "wattbench"},
                "firstTimestamp": now,
                "lastTimestamp": now,
                "count": 1,
            }
            await self._client.call("POST", EVENTS.path(run.namespace), body)


def _reference(run: Run) -> dict[str, Any]:
    return {"apiVersion": f"{labels.GROUP}/{labels.VERSION}", "kind": labels.KIND, "name": run.name, "uid": run.uid}
