"""Upgrades the test cluster from the last release in mid-run, by the steps in docs/install.md.

At the upgrade one target has finished, three are measuring, and one waits. Once the new runner has written to the
folder, one old pod goes on and another is deleted.
Run from the repository's root, as root: python -m benchmarks upgrade, which also brings the test cluster up and down.
"""

import sys
import tempfile
from pathlib import Path

import yaml

import wattbench
from tests.cluster import kube
from tests.cluster.kube import admin, until
from tests.cluster.runs import LONG, Run, own_server

RELEASED = kube.STATE.parent / "released"  # scripts/cluster/images unpacks it
RELEASE = "wattbench", f"--namespace={kube.SYSTEM}"
MEASURING = "ends-first", "goes-on", "deleted"
SMALL = {"cpu": "500m", "memory": "1Gi", "sharedMemory": "64Mi"}


def push(image, source):
    """What `scripts/image` leaves in a registry. A node that already holds that tag keeps what it has."""
    tag = f"localhost/wattbench:{yaml.safe_load((source / 'helm/wattbench/Chart.yaml').read_text())['appVersion']}"
    for node in kube.NODES:
        enter = "nsenter", "--mount", f"--target={(kube.STATE / node / 'pid').read_text().strip()}"
        admin.attempt(*enter, "ctr", "--namespace=k8s.io", "images", "tag", f"localhost/{image}:test", tag)


def start(tenant, volume):
    def run(*names):
        accelerators = [own_server(name, exclusivity="None", resources=SMALL) for name in names]
        return Run(tenant, volume, accelerators=accelerators, workload=LONG, scheduling={"maxParallel": 3}).apply()

    run("finished").succeeds()
    return run("finished", *MEASURING, "waits")


def upgrade():
    push("wattbench", kube.ROOT)
    admin.kubectl("apply", "--server-side", "--force-conflicts", "-k", kube.ROOT / "crds")
    values = "--reset-then-reuse-values", "--set=allNamespaces=true"
    admin.helm("upgrade", *RELEASE, kube.ROOT / "helm/wattbench", *values, "--wait")


def has_ended(run, name):
    return any(t["name"] == f"tiny.{name}" and t["phase"] in ("Succeeded", "Failed") for t in run.status()["targets"])


def check(run, folder):
    command = sys.executable, "-m", "wattbench"
    run.tenant.run(*command, "pull", run.name, folder)
    assert run.before.items() <= {path.name: path.read_bytes() for path in folder.glob("cells/*")}.items()
    results = wattbench.load(folder)
    cells = results.cells.assign(method=results.cells.method.fillna("old"))
    print(cells.groupby(["target", "series", "method"]).size().to_string())
    assert cells.groupby("series").method.nunique().max() == 1, "a series holds cells of both methods"
    assert cells.method.nunique() == 2, "the new runner measured nothing"
    assert not cells.duplicated(["series", "concurrency", "repeat"]).any(), "a cell was committed twice"
    assert set(cells.groupby(["target", "series"]).size().groupby("target").max()) == {4}, "cells are missing"
    rows = results.requests.groupby("measurement_id").size().to_dict()
    assert rows == cells.set_index("measurement_id").requests_ok.to_dict(), "raw rows differ"
    assert "differ in method" in run.tenant.run(*command, "summary", folder), "the summary hides the two methods"
    run.tenant.run(*command, "report", folder, "--out", folder / "report.html")
    assert "differ in method" in (folder / "report.html").read_text(), "the report hides the two methods"


def main():
    kube.offer_devices()
    kube.make_namespace(kube.SYSTEM)
    push("released", RELEASED)
    admin.helm("install", *RELEASE, RELEASED / "helm/wattbench", "--set=image.repository=localhost/wattbench", "--wait")
    with tempfile.TemporaryDirectory() as scratch:
        tenant = kube.Tenant("team", Path(scratch))
        run = start(tenant, tenant.claim("results"))
        servers = run.hold(len(MEASURING))
        pods = {pod["metadata"]["labels"]["wattbench.dev/variant"]: pod["metadata"] for pod in run.pods()}
        upgrade()
        servers["ends-first"].resume()
        until("the target that waited has ended", lambda: has_ended(run, "waits"))
        assert {pod["uid"] for pod in pods.values()} < {pod["metadata"]["uid"] for pod in run.pods()}, "a Job restarted"
        servers["goes-on"].resume()
        tenant.kubectl("delete", "pod", pods["deleted"]["name"])
        run.measures_everything()
        check(run, Path(scratch) / "pulled")
    print("The run ended, no cell was lost, changed or repeated, and the old and new results open.")


if __name__ == "__main__":
    main()
