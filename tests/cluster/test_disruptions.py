"""Each disruption that passes ends with a complete run, in which no cell is lost, changed or measured into two rows."""

import contextlib
import errno
import signal
import socket
from datetime import UTC, datetime
from pathlib import Path

import psutil
import pytest

from tests.cluster import kube
from tests.cluster.kube import admin, idle_pod, on, resource, until
from tests.cluster.runs import LONG, Run, accelerator, own_server, processes

pytestmark = pytest.mark.usefixtures("operator")


@pytest.fixture
def run(tenant, volume):
    return Run(tenant, volume, workload=LONG)


def uids(objects):
    return {item["metadata"]["uid"] for item in objects}


def let_it_stop(server):
    """Releases a held server once its runner has told it to end."""

    def told():
        pending = Path(f"/proc/{server.pid}/status").read_text().split("ShdPnd:")[1].split()[0]
        return int(pending, 16) >> (signal.SIGTERM - 1) & 1

    with contextlib.suppress(FileNotFoundError, ProcessLookupError, psutil.NoSuchProcess):
        until("the server is told to end", told, every_s=0.1)
        server.resume()


def was_resumed(run):
    first, second = run.table("attempts").sort_values("started_at").itertuples()
    assert (first.outcome, second.outcome) == ("Interrupted", "Succeeded")
    assert second.cells_reused == len(run.before)


def test_pod_evicted(run):
    server = run.apply().hold()["gpu"]
    name = run.pods()[0]["metadata"]["name"]
    path = f"/api/v1/namespaces/{run.tenant.namespace}/pods/{name}/eviction"
    admin.kubectl("create", "--raw", path, "--filename=-", given=resource("Eviction", name, "policy/v1"))
    let_it_stop(server)
    run.succeeds()
    was_resumed(run)


def test_pod_preempted(run, new_tenant):
    server = run.apply().hold()["gpu"]
    node = run.pods()[0]["spec"]["nodeName"]
    admin.apply(resource("PriorityClass", "urgent", "scheduling.k8s.io/v1", value=1000))
    new_tenant().apply(resource("Pod", "urgent", spec=idle_pod(priorityClassName="urgent", **on(node))))
    let_it_stop(server)
    assert set(run.succeeds().node) == set(kube.NODES)
    was_resumed(run)
    assert run.tenant.find("events", "--field-selector=reason=Preempted")


@contextlib.contextmanager
def short_of_memory(node):
    """The kubelet gets a threshold that is always met, so it evicts every pod that it admits."""
    settings = kube.STATE / node / "kubelet.yaml"
    usual = settings.read_text()

    def restart(text, pressure):
        settings.write_text(text)
        (kubelet,) = processes("kubelet", str(settings))
        kubelet.kill()
        admin.kubectl("wait", f"node/{node}", f"--for=condition=MemoryPressure={pressure}", "--timeout=120s")

    try:
        soft = "evictionSoft: {memory.available: 99.99%}\nevictionSoftGracePeriod: {memory.available: 1s}\n"
        restart(usual + soft, "True")
        yield
    finally:
        restart(usual, "False")
        kube.offer_devices()


def test_a_pod_that_its_node_keeps_evicting_is_given_up(tenant, volume):
    (node,) = set(kube.NODES) - {kube.operator_pods()[0]["spec"]["nodeName"]}
    server = {"engine": "Custom", "command": ["sleep", "600"]}
    # On a real node the pressure, and its taint, go with the pod that caused them.
    place = on(node) | {"tolerations": [{"key": "node.kubernetes.io/memory-pressure", "operator": "Exists"}]}
    run = Run(tenant, volume, accelerators=[accelerator("cpu", "CPU", server=server, **place)])
    with short_of_memory(node):
        run.apply()
        tenant.kubectl("wait", "benchmarkrun/study", "--for=condition=Finished", "--timeout=150s")
    status = run.status()
    assert (status["phase"], status["reason"], len(status["targets"][0]["failedPods"])) == ("Failed", "PodEvicted", 3)
    assert "low on resource: memory" in status["message"]
    until("its Job and pods have gone", lambda: not run.jobs() + run.pods())


def test_server_killed_in_a_cell(run):
    server = run.apply().hold()["gpu"]
    with Path(f"/proc/{server.pid}/root/dev/shm/standin").open("r+b", buffering=0) as state:
        server.kill()
        state.write(b"00")  # a real driver frees the memory of a process that has died
    run.succeeds()
    assert len(run.pods()) == 1


def test_node_cut_off_while_its_pod_goes_on_writing(tenant, volume, request):
    (node,) = set(kube.NODES) - {kube.operator_pods()[0]["spec"]["nodeName"]}
    near = {
        "weight": 100,
        "preference": {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]},
    }
    pod = {
        "affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [near]}},
        "terminationGracePeriodSeconds": 1,
    }
    run = Run(tenant, volume, accelerators=[own_server(podTemplate={"spec": pod})], workload=LONG | {"repeats": 4})
    old = run.apply().hold()["gpu"]
    assert run.pods()[0]["spec"]["nodeName"] == node

    def reconnect():
        admin.run("ip", "link", "set", node, "up")
        until("the node is back", lambda: not admin.get("node", node)["spec"].get("taints"))

    request.addfinalizer(reconnect)
    admin.run("ip", "link", "set", node, "down")
    until("the run says so", lambda: tenant.find("events", "--field-selector=reason=NodeLost"), every_s=1)
    (new,) = until("another server starts", lambda: set(processes("/usr/local/bin/vllm")) - {old}, every_s=0.1)
    # The new pod is held until the old one has written again. Then both race through the cells that are left.
    until("it measures", lambda: len(run.cell_files()) > len(run.before), every_s=0.1)
    new.suspend()
    old.resume()
    until("the old pod writes again", lambda: (run.table("cells").node == node).sum() > len(run.before), every_s=0.1)
    new.resume()
    until("both have ended", lambda: run.table("attempts").outcome.tolist() == ["Succeeded"] * 2)
    assert set(run.succeeds().node) == set(kube.NODES)


def test_operator_killed_in_a_reconcile(tenant, volume, request):
    """A webhook that never answers holds the operator between making one Job and making the other."""
    run = Run(tenant, volume, accelerators=[own_server("a"), own_server("b")])
    with socket.socket() as trap:
        trap.bind((kube.HOST, 0))
        hook = {
            "name": "trap.wattbench.dev",
            "clientConfig": {"url": f"https://{kube.HOST}:{trap.getsockname()[1]}"},
            "rules": [{"apiGroups": ["batch"], "apiVersions": ["v1"], "resources": ["jobs"], "operations": ["CREATE"]}],
            "objectSelector": {"matchLabels": {"wattbench.dev/variant": "b"}},
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
        }
        admin.apply(
            resource("ValidatingWebhookConfiguration", "trap", "admissionregistration.k8s.io/v1", webhooks=[hook])
        )
        try:
            spec = {"template": {"spec": idle_pod(restartPolicy="Never")}}
            probe = resource("Job", "probe", "batch/v1", {"labels": {"wattbench.dev/variant": "b"}}, spec=spec)
            until(
                "the webhook is in force",
                lambda: "trap" in tenant.attempt("kubectl", "create", "--dry-run=server", "-f-", given=probe).stderr,
            )
            trap.listen()
            trap.settimeout(120)
            run.apply()
            with trap.accept()[0]:
                first = until("one Job exists", run.jobs)
                (operator,) = processes("operator", "--port=8080")
                operator.kill()
                assert (len(first), run.status()["reason"]) == (1, "WaitingForOperator")
        finally:
            admin.kubectl("delete", "validatingwebhookconfiguration", "trap")
    run.succeeds()
    assert uids(first) < uids(run.jobs())
    assert len(run.jobs()) == len(run.pods()) == len(run.table("attempts")) == 2


def test_operator_upgraded(run):
    server = run.apply().hold()["gpu"]
    before, operator = uids(run.jobs() + run.pods()), uids(kube.operator_pods())
    kube.install_operator("--set=image.tag=next")
    assert uids(kube.operator_pods()).isdisjoint(operator)
    server.resume()
    run.succeeds()
    assert uids(run.jobs() + run.pods()) == before
    assert len(run.table("attempts")) == 1


def test_api_server_restarted(run, operator):
    server = run.apply().hold()["gpu"]
    before, process = uids(run.jobs() + run.pods()), processes("operator", "--port=8080")
    psutil.Process(int((kube.STATE / "apiserver.pid").read_text())).kill()
    try:
        server.resume()
        until("the pod has ended, unobserved", lambda: run.table("attempts").outcome.tolist() == ["Succeeded"])
    finally:
        admin.run(kube.ROOT / "scripts/cluster/apiserver")
    run.succeeds()
    operator.since = datetime.now(UTC)  # an API server that is starting refuses everyone, until it has read the roles
    assert uids(run.jobs() + run.pods()) == before
    assert processes("operator", "--port=8080") == process


def test_volume_full_then_freed(tenant):
    volume = tenant.claim("results", folder=kube.STATE / "volumes/small")
    run = Run(tenant, volume, tenant.namespace, workload=LONG)
    server = run.apply().hold()["gpu"]
    with pytest.raises(OSError, check=lambda error: error.errno == errno.ENOSPC):
        (volume / "ballast").write_bytes(bytes(32 << 20))
    server.resume()
    until("the run says so", lambda: run.status().get("reason") == "VolumeFull")
    assert len(run.table("cells")) == len(run.before)
    (volume / "ballast").unlink()
    run.succeeds()


def test_deleting_a_run_with_the_operator_gone_frees_the_node_and_keeps_the_results(run, new_tenant):
    server = run.apply().hold()["gpu"]
    neighbour = new_tenant()
    neighbour.apply(resource("Pod", "waiting", spec=idle_pod(**on(run.pods()[0]["spec"]["nodeName"]))))
    kube.uninstall_operator()
    assert "nodeName" not in neighbour.get("pod", "waiting")["spec"]

    admin.kubectl("delete", "benchmarkrun", run.name, f"--namespace={run.tenant.namespace}", "--timeout=60s")
    let_it_stop(server)
    neighbour.kubectl("wait", "pod/waiting", "--for=condition=Ready", "--timeout=120s")
    until("its Job and pod have gone", lambda: not run.jobs() + run.pods())
    assert run.cell_files() == run.before
    assert len(run.table("cells")) == len(run.before)
