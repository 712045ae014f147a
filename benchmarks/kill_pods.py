"""Ends pods at random moments on the test cluster, and checks the results folder throughout, as kill_resume does.

A mix runs on two nodes, and then a tune on one. A pod is killed, deleted or evicted while it starts, commits or
measures. Within two seconds of that, the operator or the API server may be killed too. Kubernetes doubles its pause
after each pod that a Job loses, so every third time the whole Job is deleted.
Run from the repository's root, as root: python -m benchmarks kill_pods, which also brings the test cluster up and down.
"""

import argparse
import random
import secrets
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import wattbench
from benchmarks import kill_resume
from tests.cluster import kube
from tests.cluster.kube import admin, until
from tests.cluster.runs import Run, accelerator, processes
from tests.cluster.spread import on_both_nodes
from tests.nodes.pods import ADDRESS

# How long after its cue each moment may come, in seconds, and the files whose arrival is that cue.
MOMENTS = {
    "starting": (1.5, None),
    "committing": (0.008, ("requests", ".tmp")),
    "measuring": (1, ("cells", ".parquet")),
}


def runners(run):
    """Each pod's name and main process, the leader's first, once all run."""
    assert (status := run.status()).get("phase") not in ("Succeeded", "Failed"), status
    found = {}
    pods = [pod["metadata"] for pod in run.pods() if "deletionTimestamp" not in pod["metadata"]]
    for process in processes("wattbench.runner", "measure"):
        with suppress(OSError):
            groups = Path(f"/proc/{process.pid}/cgroup").read_text()
            found |= {pod["name"]: process for pod in pods if pod["uid"] in groups}
    return len(found) == run.manifest["spec"]["models"][0]["variants"][0].get("nodes", 1) and sorted(found.items())


def wait_for_moment(folder, moment, generator):
    longest_s, cue = MOMENTS[moment]
    if cue:
        before = folder.files(*cue)
        assert kill_resume.wait_for(lambda: folder.files(*cue) - before, 120), "the run hangs"
    time.sleep(generator.random() * longest_s)


def kill_operator():
    for process in processes("operator", "--port=8080"):
        process.kill()
    # A new pod does not wait out the kubelet's growing pause between restarts.
    admin.kubectl("delete", "pods", f"--namespace={kube.SYSTEM}", "--all", "--wait=false")


def kill_api_server():
    with kube.api_server_down():
        pass
    until("it has read the roles", lambda: admin.may("list", "pods", "--as=system:kube-scheduler"))


def end(run, pod, process, way):
    if way == "killed":
        process.kill()
    elif way == "evicted":
        run.evict(pod)
    elif way == "deleted":
        run.tenant.kubectl("delete", "pod", pod, "--wait=false")
    else:
        run.tenant.kubectl("delete", "jobs", f"--selector=wattbench.dev/run={run.name}", "--wait=false")


def faults(generator, rounds):
    for _ in range(rounds):
        ways = "killed", generator.choice(["killed", "deleted", "evicted"]), "deleted with its Job"
        others = generator.sample([None, kill_operator, generator.choice([kill_operator, kill_api_server])], 3)
        yield from zip(generator.sample(list(MOMENTS), 3), ways, others, strict=True)


def exercise(run, rounds, generator, counts):
    folder = kill_resume.Folder(run.apply().folder)
    for moment, way, also in faults(generator, rounds):
        pods = until("its pods run", lambda: runners(run))
        index = generator.randrange(len(pods))
        wait_for_moment(folder, moment, generator)
        end(run, *pods[index], way)
        happened = [f"{'member' if index else 'leader'} {way}"]
        if also:
            time.sleep(2 * generator.random())
            also()
            happened.append(also.__name__.replace("_", " "))
        pods[index][1].wait(60)
        folder.check()
        print(f"{run.name}, {moment}: {', '.join(happened)}", flush=True)
        counts.update(happened)
    run.measures_everything()
    folder.check()
    folder.check_finished()
    counts["cells"] += len(folder.files("cells", ".parquet"))
    return wattbench.load(folder.out)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3, help="of three faults in the mix; the tune gets one")
    parser.add_argument("--seed", type=int, default=0)
    options, counts = parser.parse_args(), Counter()
    generator = random.Random(options.seed)
    kube.offer_devices()
    kube.install_operator()
    server = {"engine": "Custom", "command": ["vllm", *ADDRESS, "--itl", "0.02", "--answers", "continue"]}
    with tempfile.TemporaryDirectory() as scratch:
        tenant = kube.Tenant(f"kills-{secrets.token_hex(3)}", Path(scratch))
        volume = tenant.claim("results")
        mix = kill_resume.Mix(Path(scratch) / "mix", repeats=options.rounds + 2)
        spec = mix.spec() | {"accelerators": [accelerator(server=server)], "models": on_both_nodes()}
        mix.check_outcome(exercise(Run(tenant, volume, "mix", **spec), options.rounds, generator, counts))
        tune = kill_resume.Tune(Path(scratch) / "tune", repeats=2)
        spec = tune.spec() | {"accelerators": [accelerator("a", "CPU", server=server)]}
        spec["workload"]["outputTokens"] = [8]
        tune.check_outcome(exercise(Run(tenant, volume, "tune", **spec), 1, generator, counts))
    for what, count in sorted(counts.items()):
        print(f"{count:6d} {what}")
    print("Nothing committed was lost, changed or repeated.")


if __name__ == "__main__":
    main()
