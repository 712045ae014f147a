"""One manifest takes stand-in servers from 1 to 32 replicas on the test cluster, and is held against their truth.

The second pod's wall clock is 5 s ahead, and the nodes' monotonic clocks are 7 s apart. Then two runs
compete for the nodes, and a run loses one.
Run from the repository's root, as root: python -m benchmarks nodes, which also brings the test cluster up and down.
"""

import argparse
import secrets
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

import wattbench
from benchmarks.steady_state import BANDS
from tests.capacity.services import slo_of
from tests.cluster import kube
from tests.cluster.kube import until
from tests.cluster.runs import Run
from tests.cluster.spread import a_node_cut_off, after_another_cell, batchers, on_both_nodes
from tests.fakes import balanced, nvml
from tests.fakes.batching import Physics, Service
from wattbench.api.pod import RESULTS_MOUNT

# Slow, so that two cores carry 32 of them.
SERVICE = Service(Physics(0.05, 0.01, 0, slots=32), 16, 12, tpot_s=0.135)
REPLICAS = 1, 2, 4, 8, 16, 32
WATTS, SWING, SKEW_S = 300, 0.5, 5
MOST_ENERGY_ERROR = 0.02


def true_joules(cell):
    """The stand-in GPUs follow their own pod's wall clock."""
    start = cell.started_at.timestamp()
    return sum(
        nvml.joules(WATTS * cell.devices / cell.nodes, SWING, start + skew_s, start + skew_s + cell.duration_s)
        for skew_s in (0, SKEW_S)[: cell.nodes]
    )


def scale(tenant, volume):
    subprocess.run(["cc", "-shared", "-fPIC", "-o", volume / "clock.so", kube.ROOT / "tests/fakes/clock.c"], check=True)
    gpu = batchers(SERVICE.physics, standin={"GPUS": 16, "GPU_BUSY_W": WATTS, "GPU_SWING": SWING, "SKEW_S": SKEW_S})
    gpu["podTemplate"]["spec"]["containers"][0]["env"] += [{"name": "LD_PRELOAD", "value": f"{RESULTS_MOUNT}/clock.so"}]
    variants = [
        {"name": f"x{count}", "accelerator": "gpu", "nodes": min(count, 2), "replicas": max(1, count // 2)}
        for count in REPLICAS
    ]
    load = {"outputTokens": [SERVICE.output], "concurrency": None, "repeats": None, "minDurationSeconds": 4}
    goals = {"slo": slo_of(SERVICE), "search": {"maxConcurrency": 384}, "scheduling": {"maxParallel": 1}}
    run = Run(
        tenant, volume, "scale", accelerators=[gpu], models=on_both_nodes(variants=variants), workload=load, **goals
    )
    run.apply()
    tenant.kubectl("wait", "benchmarkrun/scale", "--for=condition=Finished", "--timeout=1h")
    return is_true(run.folder)


def is_true(folder):
    cells = pd.read_parquet(folder / "cells")
    errors = cells.assign(error=(cells.energy_j / cells.apply(true_joules, axis=1) - 1).abs()).groupby("target")
    found = errors.agg(replicas=("replicas", "max"), cells=("valid", "size"), valid=("valid", "sum"))
    found = found.assign(metered=errors.error.count(), energy_error=errors.error.max())
    found["truth"] = [balanced.true_users(SERVICE, replicas) for replicas in found.replicas]
    found = found.join(wattbench.load(folder).capacity.set_index("name").capacity).sort_values("replicas")
    print(found.round(4).to_string(), pd.Series(cells["flags"].explode()).value_counts().to_dict(), sep="\n")
    within = (found.capacity / found.truth).between(*BANDS["users"]) & (found.energy_error <= MOST_ENERGY_ERROR)
    return len(found) == len(REPLICAS) and within.fillna(False).all()


def lose_a_node(tenant, volume):
    load = {"outputTokens": [SERVICE.output], "concurrency": [4], "repeats": 4, "minDurationSeconds": 4}
    run = Run(tenant, volume, "loss", accelerators=[batchers(SERVICE.physics)], models=on_both_nodes(), workload=load)
    after_another_cell(run.apply())
    job = run.jobs()[0]["metadata"]["uid"]
    with a_node_cut_off() as node:
        began = time.monotonic()
        (other,) = (pod["metadata"]["name"] for pod in run.pods() if pod["spec"]["nodeName"] != node)
        until("the other pod notices", lambda: "gathering again" in tenant.kubectl("logs", other))
        print(f"the other pod ended the attempt after {time.monotonic() - began:.0f} s")
        until("there is a new Job", lambda: any(each["metadata"]["uid"] != job for each in run.jobs()))
        until("it says what is missing", lambda: "1 of 2" in run.status().get("message", ""))
        print(f"after {time.monotonic() - began:.0f} s: {run.status()['message']}")
    print(f"{len(run.before)} of the {len(run.succeeds())} cells are from before the loss, and are unchanged")
    return True


def two_runs(tenant, volume):
    """Each is made to hold one of the two nodes. The second has the higher priority, and so gets the next free one."""
    kube.admin.apply(kube.resource("PriorityClass", "next", "scheduling.k8s.io/v1", value=1, preemptionPolicy="Never"))
    spec = {"accelerators": [batchers(SERVICE.physics)], "models": on_both_nodes(), "workload": {"outputTokens": [8]}}
    first = Run(tenant, volume, "first", scheduling={"gatherSeconds": 30}, **spec)
    second = Run(tenant, volume, "second", scheduling={"gatherSeconds": 30, "priorityClassName": "next"}, **spec)
    kube.admin.kubectl("cordon", "node2")
    first.apply()
    until("the first has a node", lambda: "1 of 2" in first.status().get("message", ""))
    second.apply()
    until("the second has none", lambda: "0 of 2" in second.status().get("message", ""))
    kube.admin.kubectl("uncordon", "node2")
    until("each has one", lambda: all("1 of 2" in run.status().get("message", "") for run in (first, second)))
    began = time.monotonic()
    until("one gives way", lambda: first.status().get("reason") == "NodesMissing")
    print(first.status()["message"])
    second.succeeds()
    first.succeeds()
    print(f"both had finished {time.monotonic() - began:.0f} s after each held one node")
    return True


def main():
    checks = {check.__name__: check for check in (scale, two_runs, lose_a_node)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=checks)
    only = parser.parse_args().only
    kube.DEVICES["nvidia.com/gpu"] = "16"
    kube.offer_devices()
    kube.install_operator()
    with tempfile.TemporaryDirectory() as scratch:
        tenant = kube.Tenant(f"nodes-{secrets.token_hex(3)}", Path(scratch))
        volume = tenant.claim("results")
        sys.exit(not all([check(tenant, volume) for name, check in checks.items() if only in (None, name)]))  # noqa: C419


if __name__ == "__main__":
    main()
