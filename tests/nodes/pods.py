"""The pods of a rendered Job as local processes. Each has a loopback address, and a node's name, of its own."""

import json
import os
import subprocess
import sys

import pandas as pd

from tests import builders
from tests.conftest import SERVER
from tests.controller.kubelet import ENTRY
from wattbench.api import labels, pod
from wattbench.api.spec import BenchmarkRun
from wattbench.controller.jobs import RunnerImage
from wattbench.controller.render import render

ADDRESS = ["--host", "{host}", "--port", "{port}", "--api-key", "{key}"]
STAND_IN = [sys.executable, str(SERVER), *ADDRESS]
# Only the runner's own process sees this.
SKEW = "import time; real = time.monotonic; time.monotonic = lambda: real() + {}\n"


def spread(command=STAND_IN, vendor="CPU", variants=({"nodes": 2},), **spec):
    """A manifest with a target for each of `variants`."""
    server = {"engine": "Custom", "command": command}
    named = [{"name": f"v{number}", "accelerator": "a"} | each for number, each in enumerate(variants)]
    usual = {
        "accelerators": [{"name": "a", "vendor": vendor, "image": "unused", "server": server}],
        "models": [{"name": "tiny", "source": "example/tiny", "variants": named}],
        "results": {"claimName": "results"},
    }
    return builders.manifest(**usual | spec)


def jobs_of(manifest):
    rendered = render(BenchmarkRun.model_validate(manifest), "measure", [], RunnerImage(), openshift=False)
    return [each for each in rendered if each["kind"] == "Job"]


class Pods:
    def __init__(self, folder, manifest, target=0):
        self.folder, self.job, self.processes = folder, jobs_of(manifest)[target], {}
        self.results = folder / "volume" / manifest["metadata"]["name"]
        self.results.parent.mkdir(exist_ok=True)

    def root(self, index):
        return self.folder / f"{self.job['metadata']['name']}-{index}"

    def start(self, index, skew_s=0, **env):
        """Also in place of a pod that has ended."""
        root, template = self.root(index), self.job["spec"]["template"]
        target, results = (root / path.relative_to("/") for path in (pod.TARGET_FILE, pod.RESULTS_MOUNT))
        if not root.exists():
            target.parent.mkdir(parents=True)
            target.write_text(template["metadata"]["annotations"][labels.TARGET])
            results.symlink_to(self.results.parent)
            (root / "dev").mkdir()
        fields = {"spec.nodeName": f"node{index}", "status.podIP": f"127.0.0.{index + 2}"}
        given = {
            each["name"]: each.get("value") or fields.get(each["valueFrom"]["fieldRef"]["fieldPath"], root.name[:-2])
            for each in template["spec"]["containers"][0]["env"]
        }
        given |= {"HOME": str(root), "PATH": os.environ["PATH"], pod.INDEX_ENV: str(index)}
        script = SKEW.format(skew_s) * bool(skew_s) + ENTRY
        with (root / "log").open("ab") as log:
            command = [sys.executable, "-c", script, root, "wattbench.runner", "measure"]
            self.processes[index] = subprocess.Popen(command, env=given | env, stdout=log, stderr=log)
        return self.processes[index]

    def start_all(self, **env):
        for index in range(self.job["spec"].get("completions", 1)):
            self.start(index, **env)
        return self

    def log(self, index=0):
        return (self.root(index) / "log").read_text()

    def outcome(self, index=0):
        """Waits for the pod to end."""
        self.processes[index].wait(300)
        assert "Traceback" not in self.log(index), self.log(index)
        said = json.loads((self.root(index) / pod.TERMINATION_LOG.relative_to("/")).read_text())
        return said | {"code": self.processes[index].returncode}

    def finish(self):
        """Every cell must be measured, though on a busy host none need be valid."""
        if self.outcome()["reason"] != "NoValidCells":
            assert [self.outcome(index)["code"] for index in self.processes] == [0] * len(self.processes), self.log()
        return self.table("cells")

    def table(self, name):
        return pd.read_parquet(self.results / name)

    def close(self):
        for process in self.processes.values():
            process.kill()
            process.wait()
