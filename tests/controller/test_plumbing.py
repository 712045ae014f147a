"""The queue, the mirrors, the progress reader and the probes."""

import asyncio
import time

from aiohttp.test_utils import TestClient, TestServer

from wattbench.api.labels import RUN
from wattbench.api.pod import last_progress
from wattbench.controller.jobs import RunnerImage
from wattbench.controller.objects import Pod
from wattbench.kube import reconciler, service
from wattbench.kube.client import JOBS
from wattbench.kube.mirror import Mirror
from wattbench.kube.queue import WorkQueue

KEY = ("default", "test")


def body(uid, version, namespace="default"):
    return {"metadata": {"namespace": namespace, "labels": {RUN: "test"}, "uid": uid, "resourceVersion": str(version)}}


def a_mirror():
    return Mirror(JOBS, lambda found: found["metadata"]["uid"] + found["metadata"]["resourceVersion"], lambda _: None)


def test_a_key_waits_once_and_never_has_two_workers():
    async def scenario():
        queue = WorkQueue()
        queue.add("a", 3600)
        for key in "aab":
            queue.add(key)
        assert await queue.take() == "a"
        queue.add("a")
        queue.add("c")
        assert [await queue.take(), await queue.take()] == ["b", "c"]
        queue.done("a")
        assert await queue.take() == "a"
        queue.done("a", failed=True)
        assert len(queue) == 0
        assert await queue.take() == "a"

    asyncio.run(scenario())


def test_a_mirror_ignores_older_versions_and_the_deleted():
    mirror = a_mirror()
    for uid, version in (("a", 10), ("a", 9), ("b", 11)):
        mirror.put(body(uid, version))
    mirror.remove(KEY, "b")
    mirror.put(body("b", 12))
    assert mirror.of(KEY) == ["a10"]


def test_a_list_drops_what_a_watch_missed_but_not_what_is_newer_or_elsewhere():
    class Listing:
        async def pages(self, *_):
            yield {"metadata": {"resourceVersion": "20"}, "items": [body("kept", 5)]}

    mirror = a_mirror()
    for known in (body("gone", 3), body("newer", 21), body("elsewhere", 4, "other")):
        mirror.put(known)
    asyncio.run(mirror.relist(Listing(), "default"))
    assert sorted(mirror) == ["elsewhere4", "kept5", "newer21"]


def test_a_broken_watch_brings_the_next_list_forward(monkeypatch):
    listed = asyncio.Queue()

    class Listing:
        async def pages(self, resource, _):
            if resource is JOBS:
                listed.put_nowait(None)
            yield {"metadata": {"resourceVersion": "1"}, "items": []}

    async def scenario():
        subject = reconciler.Reconciler(Listing(), RunnerImage(), [])
        resync = asyncio.create_task(subject.resync())
        await listed.get()
        subject.watch_broke.set()
        await asyncio.wait_for(listed.get(), reconciler.RESYNC_S / 10)
        resync.cancel()

    monkeypatch.setattr(reconciler, "_RELIST_S", 0)
    asyncio.run(scenario())


def test_progress_is_the_last_whole_snapshot_in_the_log():
    snapshot = b'wattbench-progress {"phase": "Measuring", "cellsDone": %d, "fromANewerRunner": 1}\n'
    log = snapshot % 1 + snapshot % 2 + b"\xff noise\n" + (snapshot % 3)[:30]
    assert last_progress(log).cells_done == 2
    assert last_progress(b"noise") is None


def test_a_failed_init_container_is_the_pods_exit_and_only_the_node_controller_makes_a_node_silent():
    def pod(**status):
        metadata = body("a", 1)["metadata"] | {"name": "a", "creationTimestamp": "2027-01-01T00:00:00Z"}
        return Pod.read({"metadata": metadata, "spec": {}, "status": status})

    def ended(name, code, reason=""):
        return [{"name": name, "state": {"terminated": {"exitCode": code, "reason": reason}}}]

    def ready(containers, **why):
        return [{"type": "Ready", "status": "False", **why}, {"type": "ContainersReady", "status": containers}]

    assert pod(initContainerStatuses=ended("copy", 0)).exit is None
    never_ran = ended("benchmark", 137, "ContainerStatusUnknown")
    assert pod(initContainerStatuses=ended("copy", 1), containerStatuses=never_ran).exit.code == 1
    assert pod(initContainerStatuses=ended("sidecar", 143), containerStatuses=ended("benchmark", 2)).exit.code == 2
    assert pod(initContainerStatuses=ended("copy", 0), containerStatuses=ended("benchmark", 0)).exit.code == 0
    assert pod(conditions=ready("True")).node_silent
    assert not pod(conditions=ready("False")).node_silent
    assert not pod(conditions=ready("True", reason="ReadinessGatesNotReady")).node_silent


def test_the_probes_notice_a_pass_that_never_ends(monkeypatch):
    async def scenario():
        stuck = reconciler.Reconciler(None, RunnerImage(), [])
        async with TestClient(TestServer(service.application(stuck))) as http:

            async def codes():
                return [(await http.get(path)).status for path in ("/healthz", "/readyz")]

            assert await codes() == [200, 503]
            stuck.synced.set()
            assert await codes() == [200, 200]
            stuck.queue.add(KEY)
            await stuck.queue.take()
            clock = time.monotonic
            monkeypatch.setattr(time, "monotonic", lambda: clock() + reconciler.STUCK_S + 1)
            assert await codes() == [503, 200]
            stuck.queue.done(KEY)
            assert await codes() == [200, 200]

    asyncio.run(scenario())
