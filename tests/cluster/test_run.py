"""Whole runs, from `kubectl apply` to a DataFrame."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.cluster import kube
from tests.cluster.admission import ASSIGNED_ID, openshift_with_a_mesh
from tests.cluster.kube import admin, idle_pod, on, resource, until
from tests.cluster.runs import LONG, OUTPUT_TOKENS, Run, accelerator, own_server, processes
from tests.fakes.hub import Hub

pytestmark = pytest.mark.usefixtures("operator")


def test_two_targets_each_have_a_node_to_themselves(tenant, new_tenant, volume):
    run = Run(tenant, volume, accelerators=[own_server("a"), own_server("b")], workload=LONG).apply()
    servers = run.hold(targets=2).values()
    assert sorted(pod["spec"]["nodeName"] for pod in run.pods()) == list(kube.NODES)

    neighbour = new_tenant()
    neighbour.apply(resource("Pod", "ordinary", spec=idle_pod()))
    refusal = until("it is refused", lambda: neighbour.get("pod", "ordinary")["status"].get("conditions"))[0]
    assert "2 node(s) didn't satisfy existing pods anti-affinity rules" in refusal["message"]
    until("progress shows", lambda: {target["phase"] for target in run.status()["targets"]} == {"Measuring"})
    assert "Running" in tenant.kubectl("get", "benchmarkruns")
    quota = "from wattbench.runner.serve import cpus; print(cpus.available().quota)"
    inside = "exec", run.pods()[0]["metadata"]["name"], "--", "/opt/wattbench/bin/python", "-I", "-c"
    assert float(tenant.kubectl(*inside, quota)) == 1

    for server in servers:
        server.resume()
    cells = run.succeeds()
    assert cells.groupby("target").node.unique().map(len).tolist() == [1, 1]
    assert set(cells.node) == set(kube.NODES)
    assert set(run.table("requests").generated_tokens) == {OUTPUT_TOKENS}
    assert run.status()["progress"] == "8/8"
    assert not processes("/usr/local/bin/vllm")
    neighbour.kubectl("wait", "pod/ordinary", "--for=condition=Ready", "--timeout=120s")


def test_one_node_with_the_operator_a_daemon_and_a_system_pod_runs_a_benchmark(tenant, new_tenant, volume, request):
    node = kube.operator_pods()[0]["spec"]["nodeName"]
    (other,) = set(kube.NODES) - {node}
    admin.kubectl("cordon", other)
    request.addfinalizer(lambda: admin.kubectl("uncordon", other))
    admin.apply(resource("Pod", "system", metadata={"namespace": "kube-system"}, spec=idle_pod(**on(node))))
    request.addfinalizer(lambda: admin.kubectl("delete", "pod", "system", "--namespace=kube-system"))
    neighbour, labels = new_tenant(), {"app": "agent"}
    daemon = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": idle_pod()}}
    neighbour.apply(
        resource("DaemonSet", "agent", "apps/v1", spec=daemon), resource("Pod", "ordinary", spec=idle_pod())
    )
    neighbour.kubectl("rollout", "status", "daemonset/agent", "--timeout=120s")
    neighbour.kubectl("wait", "pod/ordinary", "--for=condition=Ready", "--timeout=120s")
    admin.kubectl("wait", "pod/system", "--namespace=kube-system", "--for=condition=Ready", "--timeout=120s")

    run = Run(tenant, volume).apply()
    until("the run says what is in its way", lambda: run.status().get("reason") == "NodeNotExclusive")
    neighbour.kubectl("delete", "pod", "ordinary")
    assert set(run.succeeds().node) == {node}


def test_on_openshift_with_an_injected_sidecar_a_run_ends_frees_its_node_and_is_pulled(tenant, volume, wattbench):
    # Like FlashInfer, the server reads a kernel that it came with and stores another beside it.
    kernels = "${FLASHINFER_CUBIN_DIR:-/usr/local/lib/python3.12/dist-packages/flashinfer_cubin/cubins}/fmha"
    script = f"cp {kernels}/shipped.cubin {kernels}/fetched.cubin && exec vllm --port {{port}} --answers continue"
    run = Run(tenant, volume, accelerators=[accelerator(server={"engine": "Custom", "command": ["sh", "-c", script]})])
    with openshift_with_a_mesh(tenant):
        run.apply()
        assert [each["name"] for each in until("it has a pod", run.pods)[0]["spec"]["containers"]][-1] == "idle"
        run.succeeds()
        until("its Job and pod have gone", lambda: not run.jobs() + run.pods())
        done = wattbench("pull", "study", "out", "--image=localhost/wattbench:test", env=tenant.env)
    assert "has the 1 cell" in done.stdout, done.stderr
    assert {path.stat().st_uid for path in run.folder.glob("cells/*")} == {ASSIGNED_ID}


def test_two_targets_download_a_model_once_and_run_with_the_hub_gone(tenant, volume):
    tenant.claim("cache")
    # The benchmarks cannot start before this Secret is there, and downloads do not need it.
    gate = {"name": "GATE", "valueFrom": {"secretKeyRef": {"name": "gate", "key": "open"}}}
    with Hub(kube.HOST) as hub:
        server = {"env": [{"name": "HF_ENDPOINT", "value": hub.url}, gate]}
        accelerators = [accelerator(name, server=server) for name in "ab"]
        run = Run(tenant, volume, accelerators=accelerators, cache={"claimName": "cache"}).apply()
        until(
            "only the Secret is missing",
            lambda: [t.get("reason") for t in run.status().get("targets", [])] == ["SecretMissing"] * 2,
        )
    assert hub.downloads == {
        f"example/tiny/{name}": 1 for name in ("config.json", "tokenizer.json", "model.safetensors")
    }
    (download,) = tenant.find("pods", "--selector=wattbench.dev/role=prepare")
    assert set(download["spec"]["containers"][0]["resources"]["limits"]) == {"cpu", "memory"}

    tenant.kubectl("create", "secret", "generic", "gate", "--from-literal=open=sesame")
    assert set(run.succeeds().commit) == {hub.main}


def test_a_run_over_nvidia_and_qualcomm_counts_each_board_once(tenant, volume):
    cache = tenant.claim("cache")
    with Hub(kube.HOST) as hub:
        server = {"env": [{"name": "HF_ENDPOINT", "value": hub.url}], "args": ["--itl", "0.05"]}
        # The total is the same when idle, so no gap between requests can change the mean.
        cards = {"vendor": "Qualcomm", "server": server, "deviceGroupId": 995}
        accelerators = [
            accelerator("gpu", server=server, standin={"GPU_IDLE_W": 300, "GPU_BUSY_W": 300}),
            accelerator("card", **cards, standin={"BOARDS_W": 148, "BOARD_IDLE_W": 148}),
            accelerator("cards", **cards, standin={"BOARDS_W": "148 140", "BOARD_IDLE_W": 144}),
        ]
        variants = [
            {"name": name, "accelerator": name, "devices": count}
            for name, count in (("gpu", 1), ("card", 4), ("cards", 8))
        ]
        models = [{"name": "tiny", "source": "example/tiny", "variants": variants}]
        run = Run(
            tenant,
            volume,
            accelerators=accelerators,
            models=models,
            cache={"claimName": "cache"},
            workload={"minDurationSeconds": 6, "outputTokens": [8]},
        )
        cells = run.apply().succeeds().set_index("accelerator")
    assert cells.power_mean_w[["card", "cards"]].tolist() == pytest.approx([148, 148 + 140])
    assert cells.power_mean_w["gpu"] == pytest.approx(300, rel=0.05)  # its counter moves in steps, read on a busy host
    assert cells.power_scope.to_dict() == {"gpu": "GPU", "card": "board", "cards": "board"}
    programs = [json.loads(path.read_text()) for path in cache.glob("qpc/*/programqpc.bin")]
    assert sorted(program["num_devices"] for program in programs) == [4, 8]
    preparations = tenant.find("pods", "--selector=wattbench.dev/role=prepare")
    assert [set(pod["spec"]["containers"][0]["resources"]["limits"]) for pod in preparations] == [{"cpu", "memory"}] * 3


@pytest.mark.skipif("WATTBENCH_TEST_VLLM" not in os.environ, reason="set WATTBENCH_TEST_VLLM to a vllm for the CPU")
def test_real_vllm_serves_gpt2_inside_the_pod(tenant, volume):
    """No registry is in reach, so this machine's vLLM, its Python and its libraries are mounted into the image."""
    vllm = Path(os.environ["WATTBENCH_TEST_VLLM"]).absolute()
    python = subprocess.check_output([vllm.with_name("python"), "-c", "import sys; print(sys.base_prefix)"], text=True)
    folders = {path: path for path in (str(vllm.parents[1]), python.strip(), "/usr")}
    folders |= {"/lib/x86_64-linux-gnu": "/usr/lib/x86_64-linux-gnu", "/models/gpt2": str(kube.STATE.parent / "gpt2")}
    mounts = [{"name": f"host-{i}", "mountPath": path, "readOnly": True} for i, path in enumerate(folders)]
    pod = {
        "securityContext": {"runAsUser": 0, "runAsNonRoot": False},  # that Python may be in root's home
        "containers": [{"name": "benchmark", "volumeMounts": mounts}],
        "volumes": [{"name": f"host-{i}", "hostPath": {"path": path}} for i, path in enumerate(folders.values())],
    }
    env = {
        "VLLM_CPU_KVCACHE_SPACE": "1",
        "VLLM_CPU_OMP_THREADS_BIND": "nobind",  # both nodes have the same cores
        "PYTHONPATH": "",
        "LD_LIBRARY_PATH": "",
    }
    server = {
        "command": [str(vllm), "serve"],
        "args": ["--enforce-eager"],
        "env": [{"name": name, "value": value} for name, value in env.items()],
    }
    resources = {"cpu": "1500m", "memory": "8Gi", "sharedMemory": "1Gi"}
    cpu = accelerator("cpu", "CPU", server=server, resources=resources, podTemplate={"spec": pod})
    variants = [{"name": dtype, "accelerator": "cpu", "dtype": dtype} for dtype in ("float32", "bfloat16")]
    models = [{"name": "gpt2", "source": "/models/gpt2", "variants": variants}]
    kube.make_namespace(tenant.namespace, "privileged")
    run = Run(tenant, volume, accelerators=[cpu], models=models, workload={"concurrency": [1, 4], "outputTokens": [16]})
    cells = run.apply().succeeds()
    print(cells[["target", "node", "concurrency", "output_tokens_per_s", "engine_version", "flags"]].to_string())
    assert set(run.table("requests").generated_tokens) == {16}
    assert set(cells.engine) == {"vLLM"}
