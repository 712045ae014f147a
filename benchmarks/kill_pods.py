"""Ends pods at random moments on the test cluster, and checks the results folder throughout, as kill_resume does.

A mix runs on two nodes, and then a tune on one. A pod is killed, deleted or evicted while it starts, commits or
measures. Within two seconds of that, the operator or the API server may be killed too. A target that has used up its
pods is retried, as a user would.
Run from the repository's root, as root: python -m benchmarks kill_pods, which also brings the test cluster up and down.
"""

import argparse
import itertools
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


def has_succeeded(run):
    """Retries a run that has failed."""
    status, spec = run.status(), run.manifest["spec"]
    if status.get("phase") == "Failed" and status["observedRetry"] == spec.get("retry", 0):
        print(f"retrying after {status['reason']}: {status['message']}", flush=True)
        spec["retry"] = status["observedRetry"] + 1
        run.apply()
    return status.get("phase") == "Succeeded"


def runners(run):
    """Each pod's name and main process, the leader's first, once all run."""
    assert not has_succeeded(run), "the run ended before its kills"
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


def exercise(run, kills, generator, counts):
    folder = kill_resume.Folder(run.apply().folder)
    for moment in itertools.islice(itertools.cycle(MOMENTS), kills):
        pods = until("its pods run", lambda: runners(run), 300)
        name, process = pods[index := generator.randrange(len(pods))]
        way = generator.choice(["killed", "killed", "deleted", "evicted"])
        wait_for_moment(folder, moment, generator)
        if way == "killed":
            process.kill()
        elif way == "deleted":
            run.tenant.kubectl("delete", "pod", name, "--wait=false")
        else:
            run.evict(name)
        if also := generator.choice([None, None, kill_operator, kill_operator, kill_operator, kill_api_server]):
            time.sleep(2 * generator.random())
            also()
        process.wait(60)
        folder.check()
        happened = [f"{'member' if index else 'leader'} {way}", *([also.__name__.replace("_", " ")] if also else [])]
        print(
            f"{run.name}, {moment}: {', '.join(happened)}; {len(folder.files('cells', '.parquet'))} cells", flush=True
        )
        counts.update(happened)
    until("it has ended", lambda: has_succeeded(run), 400, every_s=1)
    folder.check()
    folder.check_finished()
    counts["cells"] += len(folder.files("cells", ".parquet"))
    return wattbench.load(folder.out)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=8, help="of the mix; the tune gets half as many")
    parser.add_argument("--seed", type=int, default=0)
    options, counts = parser.parse_args(), Counter()
    generator = random.Random(options.seed)
    kube.offer_devices()
    kube.install_operator()
    server = {"engine": "Custom", "command": ["vllm", *ADDRESS, "--itl", "0.02", "--answers", "continue"]}
    with tempfile.TemporaryDirectory() as scratch:
        tenant = kube.Tenant(f"kills-{secrets.token_hex(3)}", Path(scratch))
        volume = tenant.claim("results")
        mix = kill_resume.Mix(Path(scratch) / "mix", repeats=options.kills)
        spec = mix.spec() | {"accelerators": [accelerator(server=server)], "models": on_both_nodes()}
        mix.check_outcome(exercise(Run(tenant, volume, "mix", **spec), options.kills, generator, counts))
        tune = kill_resume.Tune(Path(scratch) / "tune", repeats=2)
        spec = tune.spec() | {"accelerators": [accelerator("a", "CPU", server=server)]}
        spec["workload"]["outputTokens"] = [8]
        tune.check_outcome(exercise(Run(tenant, volume, "tune", **spec), options.kills // 2, generator, counts))
    for what, count in sorted(counts.items()):
        print(f"{count:6d} {what}")
    print("Nothing committed was lost, changed or repeated.")


if __name__ == "__main__":
    main()
