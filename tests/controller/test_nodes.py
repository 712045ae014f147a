"""Targets with several nodes, on the real scheduler and Job controller."""

import pytest

from tests.controller.plane import until
from tests.controller.tenant import NOW, cluster_manifest, outcome
from tests.controller.test_decide import NOW as THEN
from tests.controller.test_decide import a_job, a_pod, a_run, created, step
from wattbench.api.errors import InputError
from wattbench.api.spec import BenchmarkRun
from wattbench.controller.jobs import RunnerImage
from wattbench.controller.objects import Exit
from wattbench.controller.observations import Claim, Warned
from wattbench.controller.render import render

WAITED = outcome(succeeded=False, reason="NodesMissing", message="only 1 of 2 pods had joined")


def on_nodes(*counts, name="a", **fields):
    variants = [{"name": f"v{n}", "accelerator": "gpu", "nodes": count} | fields for n, count in enumerate(counts)]
    return [{"name": name, "source": "example/a", "variants": variants}]


def with_nodes(tenant, count, run="test"):
    def find():
        pods = [pod for pod in tenant.pods(run=run) if pod["status"]["phase"] == "Pending"]
        pods = [pod for pod in pods if "nodeName" in pod["spec"] and "deletionTimestamp" not in pod["metadata"]]
        return len(pods) == count and sorted(pods, key=lambda pod: pod["spec"]["hostname"])

    return until(find)


@pytest.mark.usefixtures("operator")
def test_a_run_that_has_only_some_of_its_nodes_says_so_gives_them_back_and_comes_again(tenant):
    tenant.claim()
    tenant.node("one")
    # The longest name, as each pod's host name adds its index to the Job's.
    tenant.apply(accelerator={"exclusivity": "None"}, models=on_nodes(2, name="a" * 63, replicas=2))
    (pod,) = with_nodes(tenant, 1)
    assert pod["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] == "2"
    assert pod["spec"]["automountServiceAccountToken"] is False
    until(lambda: "Pods with a node: 1 of 2. 0/" in tenant.status()["message"])
    (policy,) = tenant.plane.get(f"/apis/networking.k8s.io/v1/namespaces/{tenant.name}/networkpolicies")["items"]
    selector = policy["spec"]["podSelector"]
    assert policy["spec"]["ingress"] == [{"from": [{"podSelector": selector}]}]
    assert len(tenant.pods(**{name.split("/")[1]: value for name, value in selector["matchLabels"].items()})) == 2

    ended = {"terminated": {"exitCode": 3, "message": WAITED, "finishedAt": NOW.replace("2027", "2099")}}
    tenant.set_status(pod, "Failed", ended)
    message = tenant.reaches(phase="Pending", reason="NodesMissing")["message"]
    assert "tries again at 2099" in message
    assert "anti-affinity" in message
    until(
        lambda: all(
            "deletionTimestamp" in each["metadata"] for each in tenant.pods() if each["status"]["phase"] != "Failed"
        )
    )
    for each in tenant.pods():
        if "deletionTimestamp" in each["metadata"]:  # it may have got the freed node just before
            tenant.plane.delete(f"{tenant.core}/pods/{each['metadata']['name']}", gracePeriodSeconds=0)

    tenant.node("two")
    tenant.end(pod, 3, WAITED)  # as if that had been long ago
    pods = with_nodes(tenant, 2)
    assert len({each["spec"]["nodeName"] for each in pods}) == 2
    tenant.end(pods[0], message=outcome(cellsDone=7, cellsTotal=7))
    tenant.end(pods[1], message=outcome(cellsDone=0, cellsTotal=0))
    tenant.reaches(phase="Succeeded", progress="7/7")


def test_plain_jobs_come_with_their_policy_and_kueue_can_admit_them_whole(tenant):
    run = BenchmarkRun.model_validate(cluster_manifest(models=on_nodes(4), scheduling={"queueName": "gpus"}))
    policy, job = render(run, "measure", [], RunnerImage(), openshift=False)
    tenant.plane.create(f"/apis/networking.k8s.io/v1/namespaces/{tenant.name}/networkpolicies", policy)
    spec = tenant.plane.create(tenant.batch, job)["spec"]
    assert (spec["suspend"], spec["completionMode"], spec["parallelism"], spec["completions"]) == (
        True,
        "Indexed",
        4,
        4,
    )
    assert spec["podFailurePolicy"]["rules"][0]["onExitCodes"]["values"] == [2, 3]


def test_two_runs_that_gave_their_nodes_back_together_come_again_apart():
    run = a_run(models=on_nodes(2))

    def pause_s(uid):
        state = (
            [a_job(run, uid=uid, size=2, failure="")],
            [a_pod(run, owner=uid, phase="Failed", exit=Exit("", 3, "", THEN))],
        )
        return next(later for later in range(0, 1000, 10) if step(run, *state, now=THEN + later).delete)

    pauses = [pause_s(f"job-{number}") for number in range(8)]
    assert 300 <= min(pauses) < max(pauses) - 200 <= 700


def test_a_runs_targets_do_not_take_each_others_nodes():
    run = a_run(models=on_nodes(2, 1, 4))
    assert created(step(run)) == ["a.v0"]
    job, first, second = a_job(run, size=2), a_pod(run), a_pod(run, index=1, uid="second")
    assert created(step(run, [job], [first])) == []
    assert created(step(run, [job], [first, second])) == ["a.v1"]
    assert len(created(step(a_run(models=on_nodes(2, 1, 4), scheduling={"queueName": "gpus"})))) == 3


@pytest.mark.parametrize(
    ("second", "reason", "replaced"),
    [
        ({"node_silent": True}, "NodeLost", False),
        ({"delete_by": THEN - 60}, "NodeLost", True),
        ({"phase": "Pending", "waiting": ("ErrImagePull", "no such tag")}, "ImagePullFailed", False),
        ({"phase": "Failed", "exit": Exit("OOMKilled", 137, "")}, "OutOfMemory", False),
        (None, "QuotaExceeded", False),
    ],
)
def test_the_status_tells_of_the_pod_that_is_in_the_way(second, reason, replaced):
    run = a_run(models=on_nodes(2))
    job = a_job(run, size=2)
    pods = [a_pod(run), *([a_pod(run, index=1, uid="second", **second)] if second else [])]
    decision = step(run, [job], pods, warnings={} if second else {job.uid: Warned("FailedCreate", "exceeded quota")})
    assert (decision.status.reason, bool(decision.delete)) == (reason, replaced)


def test_a_claim_that_one_node_alone_can_mount_holds_no_node():
    decision = step(a_run(models=on_nodes(2)), claims={"results": Claim(shared=False)})
    assert (created(decision), decision.status.reason) == ([], "ClaimNotShared")


@pytest.mark.parametrize(
    ("accelerator", "message"),
    [
        ({"server": {"engine": "Transformers"}}, "takes no API key"),
        ({"server": {"engine": "Custom", "command": ["serve", "{host}", "{port}"]}}, "ask callers for {key}"),
        ({"image": None, "endpoint": {"url": "http://127.0.0.1:1"}}, "nodes: would have no effect"),
    ],
)
def test_servers_that_cannot_be_spread_are_refused(accelerator, message):
    run = BenchmarkRun.model_validate(cluster_manifest(accelerator=accelerator, models=on_nodes(2)))
    with pytest.raises(InputError, match=message):
        render(run, "measure", [], RunnerImage(), openshift=False)
