"""Runs on the test cluster: their manifests, their processes and what they leave on the volume."""

import contextlib
import itertools
import json
from pathlib import Path

import pandas as pd
import psutil

from tests.builders import manifest
from tests.cluster.kube import until

SMALL = {"cpu": "1", "memory": "1Gi", "sharedMemory": "64Mi"}
# Replies so long that the milliseconds which a busy host adds to a send leave a cell valid.
OUTPUT_TOKENS = 200
# Long enough to be caught after its first cell.
LONG = {"concurrency": [1, 2], "repeats": 2, "minDurationSeconds": 1.5}


def accelerator(name="gpu", vendor="NVIDIA", standin=None, **fields):
    """`standin` sets the stand-in devices' variables, which the runner must see too."""
    env = [{"name": f"STANDIN_{key}", "value": str(value)} for key, value in (standin or {}).items()]
    template = {"spec": {"containers": [{"name": "benchmark", "env": env}]}} if env else {}
    usual = {"image": "localhost/vendor:test", "resources": SMALL, "prepare": {"resources": SMALL}}
    return {"name": name, "vendor": vendor, "podTemplate": template} | usual | fields


def own_server(name="gpu", **fields):
    """An accelerator whose server needs no weights."""
    return accelerator(
        name, server={"engine": "Custom", "command": ["vllm", "--port", "{port}", "--answers", "continue"]}, **fields
    )


def processes(*words):
    """Those of the cluster, which is all that the tests can see, that have these arguments."""
    found = psutil.process_iter(["cmdline"])
    return [process for process in found if set(words) <= set(process.info["cmdline"] or [])]


class Run:
    def __init__(self, tenant, volume, name="study", **spec):
        self.tenant, self.name = tenant, name
        spec["workload"] = {"outputTokens": [OUTPUT_TOKENS]} | spec.get("workload", {})
        self.manifest = manifest(name, **{"accelerators": [own_server()], "results": {"claimName": "results"}} | spec)
        self.folder = volume / self.manifest["spec"]["results"].get("path", name)

    def apply(self):
        self.tenant.apply(self.manifest)
        return self

    def save(self, path):
        path.write_text(json.dumps(self.manifest))
        return path

    def status(self):
        return self.tenant.get("benchmarkrun", self.name).get("status", {})

    def jobs(self):
        return self.tenant.find("jobs", f"--selector=wattbench.dev/run={self.name}")

    def pods(self):
        return self.tenant.find("pods", f"--selector=wattbench.dev/run={self.name}")

    def table(self, name):
        return pd.read_parquet(self.folder / name)

    def cell_files(self):
        return {path.name: path.read_bytes() for path in self.folder.glob("cells/*_*.parquet")}

    def hold(self, targets=1):
        """Stops each server in the middle of a later cell, so that the run cannot end before it is disturbed."""
        held = {}

        def catch():
            for server in processes("/usr/local/bin/vllm"):
                with contextlib.suppress(psutil.Error, FileNotFoundError):
                    root = Path(f"/proc/{server.pid}/root")
                    name = json.loads((root / "wattbench/target/target.json").read_text())["accelerator"]["name"]
                    if name in held or not self.cell_files() or name not in set(self.table("cells").accelerator):
                        continue
                    server.suspend()
                    if (root / "dev/shm/standin").read_text() == "11":  # loaded, and in the middle of a request
                        held[name] = server
                    else:
                        server.resume()
            return len(held) == targets

        until("each target has a cell, and is measuring another", catch, every_s=0.1)
        self.before = self.cell_files()
        return held

    def succeeds(self):
        self.tenant.kubectl("wait", f"benchmarkrun/{self.name}", "--for=condition=Finished", "--timeout=400s")
        status = self.status()
        assert status["phase"] == "Succeeded", status
        return self.is_whole([target["name"] for target in status["targets"]])

    def measures_everything(self):
        """For a run that shares its host on purpose, so that all of a target's cells may be invalid."""
        self.tenant.kubectl("wait", f"benchmarkrun/{self.name}", "--for=condition=Finished", "--timeout=400s")
        status = self.status()
        assert {target.get("reason") for target in status["targets"]} <= {None, "NoValidCells"}, status

    def is_whole(self, targets):
        """Every planned cell has one row, with its requests and no others; cells from before `hold` are unchanged."""
        load, cells, requests = self.manifest["spec"]["workload"], self.table("cells"), self.table("requests")
        planned = itertools.product(targets, load["concurrency"], load["outputTokens"], range(load["repeats"]))
        measured = cells[["target", "concurrency", "output_tokens", "repeat"]].itertuples(index=False, name=None)
        assert sorted(measured) == sorted(planned)
        assert cells.requests_failed.sum() == 0
        assert (
            requests.groupby("measurement_id").size().to_dict()
            == cells.set_index("measurement_id").requests_ok.to_dict()
        )
        assert getattr(self, "before", {}).items() <= self.cell_files().items()
        return cells
