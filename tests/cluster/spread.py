"""Runs with replicas on both nodes of the test cluster."""

import contextlib
import json
import subprocess
from dataclasses import asdict

from tests.cluster import kube
from tests.cluster.kube import until
from tests.cluster.runs import accelerator
from tests.nodes.pods import ADDRESS


def batchers(physics, **fields):
    """An accelerator whose servers slow down under load, on GPUs whose power is a known waveform."""
    command = ["/standin/bin/on-devices", "python3", "/standin/batcher.py", json.dumps(asdict(physics)), *ADDRESS]
    return accelerator(server={"engine": "Custom", "command": command}, **fields)


def on_both_nodes(accelerator="gpu", **model):
    variants = [{"name": "x2", "accelerator": accelerator, "nodes": 2}]
    return [{"name": "tiny", "source": "example/tiny", "variants": variants} | model]


def live_pod(run, index):
    def find():
        pods = [pod for pod in run.pods() if pod["status"]["phase"] == "Running"]
        pods = [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]
        indexes = {pod["metadata"]["labels"]["batch.kubernetes.io/job-completion-index"]: pod for pod in pods}
        return indexes.get(str(index))

    return until(f"pod {index} runs", find)


def after_another_cell(run):
    """Notes the cells so far, which `Run.is_whole` then expects to find unchanged."""
    before = getattr(run, "before", {})
    until("another cell is committed", lambda: len(run.cell_files()) > len(before), 400)
    assert before.items() <= run.cell_files().items()
    run.before = run.cell_files()


@contextlib.contextmanager
def a_node_cut_off():
    """The one without the operator. Nothing reaches it and nothing leaves it, as if it had lost its power."""
    (node,) = set(kube.NODES) - {kube.operator_pods()[0]["spec"]["nodeName"]}
    subprocess.run(["ip", "link", "set", node, "down"], check=True)  # in the cluster's own network namespace
    try:
        yield node
    finally:
        subprocess.run(["ip", "link", "set", node, "up"], check=True)
