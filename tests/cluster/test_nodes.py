"""One target on both nodes. benchmarks/nodes.py has the long checks."""

import os
from pathlib import Path

import pytest

from tests.cluster import kube
from tests.cluster.runs import Run, accelerator
from tests.cluster.spread import after_another_cell, batchers, live_pod, on_both_nodes
from tests.fakes.batching import Physics


@pytest.mark.usefixtures("operator")
def test_deleting_either_pod_loses_no_cell(tenant, volume):
    load = {"outputTokens": [10], "concurrency": [4], "repeats": 4, "minDurationSeconds": 2}
    run = Run(tenant, volume, accelerators=[batchers(Physics(0.05))], models=on_both_nodes(), workload=load).apply()
    for index in (1, 0):
        after_another_cell(run)
        tenant.kubectl("delete", "pod", live_pod(run, index)["metadata"]["name"], "--now")
    cells = run.succeeds()
    assert {tuple(sorted(nodes)) for nodes in cells.replica_nodes} == {kube.NODES}
    assert list(cells.power_mean_w) == pytest.approx([600] * 4, rel=0.01)
    assert len(tenant.find("networkpolicies")) == 1


@pytest.mark.skipif("WATTBENCH_TEST_GGUF" not in os.environ, reason="needs the llama.cpp of scripts/test vllm")
def test_real_llamacpp_serves_on_both_nodes_without_the_operator(tenant, volume, wattbench, tmp_path):
    program, model = (Path(os.environ[f"WATTBENCH_TEST_{name}"]).absolute() for name in ("LLAMACPP", "GGUF"))
    folders = {"engine": str(program.parents[1]), "model": str(model.parent)}
    mounts = [{"name": name, "mountPath": path, "readOnly": True} for name, path in folders.items()]
    pod = {
        "containers": [{"name": "benchmark", "volumeMounts": mounts}],
        "volumes": [{"name": name, "hostPath": {"path": path}} for name, path in folders.items()],
    }
    server = {"engine": "LlamaCpp", "command": [str(program)]}
    cpu = accelerator("cpu", "CPU", server=server, podTemplate={"spec": pod})
    kube.make_namespace(tenant.namespace, "privileged")
    models = on_both_nodes("cpu", source=str(model), maxModelLen=256)
    load = {"inputTokens": [16], "outputTokens": [8], "minRequests": 8}
    run = Run(tenant, volume, accelerators=[cpu], models=models, workload=load)
    rendered = wattbench("render", run.save(tmp_path / "run.yaml"), "--runner-image=localhost/wattbench:test")
    tenant.kubectl("apply", "--filename=-", given=rendered.stdout)
    tenant.kubectl("wait", "jobs", "--all", "--for=condition=Complete", "--timeout=200s")

    ((_, cell),) = run.is_whole(["tiny.x2"]).iterrows()
    print(cell[["engine_version", "output_tokens_per_s", "replica_shares", "replica_latency_s", "flags"]])
    assert (cell.engine, tuple(sorted(cell.replica_nodes)), list(cell.unchecked)) == ("LlamaCpp", kube.NODES, [])
    assert min(cell.replica_shares) > 0.2
    assert set(run.table("requests").generated_tokens) == {8}
