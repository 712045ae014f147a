"""How long a benchmark pod holds its node outside the model's load, the warm-up, the idle baseline and the cells.

The images are already on the node. Run from the repository's root, as root, on a quiet machine:
python -m benchmarks node_time, which also brings the test cluster up and down.
"""

import secrets
import subprocess
import tempfile
import time
from pathlib import Path

import pandas as pd

from tests.cluster import kube
from tests.cluster.runs import Run

REPEATS = 5
WORK = ["startup_s", "warmup_s", "quality_s", "idle_s", "measure_s"]


def span(tenant, name, start, repeat):
    """From the scheduler's choice of a node until the pod's phase frees it, as a watch reports both."""
    fields = r'jsonpath={.status.phase} {.spec.nodeName}{"\n"}'
    command = ["kubectl", "get", "pods", "--watch", f"--namespace={tenant.namespace}", f"--output={fields}"]
    with subprocess.Popen([*command, f"--selector=wattbench.dev/run={name}"], stdout=subprocess.PIPE) as watch:
        time.sleep(repeat / REPEATS)  # a kubelet looks at its pods once a second, so the starts are spread over one
        start()
        states = (line.split() for line in watch.stdout)
        placed = next(time.time() for state in states if len(state) == 2)
        freed = next(time.time() for state in states if state[0] in (b"Succeeded", b"Failed"))
        watch.terminate()
    return placed, freed


def bare(tenant, repeat):
    """What Kubernetes takes for a pod of one container that does nothing."""
    name, spec = f"bare-{repeat}", kube.idle_pod(restartPolicy="Never")
    spec["containers"][0] |= {"image": "localhost/wattbench:test", "command": ["true"]}
    pod = kube.resource("Pod", name, metadata={"labels": {"wattbench.dev/run": name}}, spec=spec)
    placed, freed = span(tenant, name, lambda: tenant.apply(pod), repeat)
    return freed - placed


def held(run, repeat):
    placed, freed = span(run.tenant, run.name, run.apply, repeat)
    run.succeeds()
    attempt = run.table("attempts").iloc[0]
    began, ended = attempt.started_at.timestamp(), attempt.finished_at.timestamp()
    times = {
        "sandbox, copy and imports": began - placed,
        "checks, commits and stopping the server": ended - began - attempt[WORK].sum(),
        "exit, until the node is free": freed - ended,
    }
    return times | {"total": sum(times.values())}


def main():
    kube.offer_devices()
    kube.install_operator()
    with tempfile.TemporaryDirectory() as scratch:
        tenant = kube.Tenant(f"timing-{secrets.token_hex(3)}", Path(scratch))
        volume = tenant.claim("results")
        seconds = pd.DataFrame(held(Run(tenant, volume, f"run-{i}"), i) for i in range(REPEATS))
        seconds["a pod that does nothing"] = [bare(tenant, i) for i in range(REPEATS)]
    print(seconds.agg(["mean", "min", "max"]).T.round(2).to_string())
    size = kube.admin.kubectl("exec", "deployment/wattbench", "-n", kube.SYSTEM, "--", "du", "-sm", "/opt/wattbench")
    print(f"the copied runtime has {size.split()[0]} MiB")


if __name__ == "__main__":
    main()
