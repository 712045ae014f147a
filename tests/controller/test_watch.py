"""`wattbench watch RUN`, through kubectl and a real API server, beside a real runner."""

import os
import subprocess
import sys

import pytest
import yaml

from tests.conftest import SERVER
from tests.controller.kubelet import Kubelet
from tests.controller.tenant import cluster_manifest, outcome

pytestmark = pytest.mark.usefixtures("operator")


def test_it_shows_the_cell_in_hand_from_the_pods_log_and_ends_with_the_run(plane, tenant, tmp_path, wattbench):
    env = plane.user(tmp_path)
    missing = wattbench("watch", "test", "-n", tenant.name, env=env)
    assert (missing.returncode, "no such run" in missing.stderr) == (2, True)

    tenant.claim()
    server = {"engine": "Custom", "command": [sys.executable, str(SERVER), "--port", "{port}"]}
    command = [sys.executable, "-m", "wattbench", "watch", "test", "-n", tenant.name]
    with Kubelet(tenant, tmp_path) as kubelet:
        workload = {"repeats": 100, "minDurationSeconds": 1}
        tenant.apply(accelerator={"vendor": "CPU", "server": server}, workload=workload)
        runner = kubelet.start(pod := tenant.placed())
        with subprocess.Popen(command, env=os.environ | env, stdout=subprocess.PIPE, text=True) as watch:
            try:
                line = next(line for line in watch.stdout if "now 2 at once, 8 tokens out" in line)
                assert "a.gpu: Measuring" in line and "/100 cells, about 0:" in line
                runner.terminate()
                runner.wait()
                tenant.set_status(pod, "Succeeded", {"running": None, "terminated": {"exitCode": 0}})
                assert "1 of 1 target succeeded" in watch.stdout.read()
                assert watch.wait() == 0
            finally:
                watch.kill()


def test_it_follows_rendered_jobs_and_says_why_one_failed(plane, tenant, tmp_path, wattbench):
    env = plane.user(tmp_path)
    tenant.claim()
    tenant.node("one")
    tenant.node("two")
    manifest = cluster_manifest(models=["a", "b"], accelerator={"nodeSelector": tenant.pool})
    (tmp_path / "run.yaml").write_text(yaml.safe_dump(manifest))
    for job in yaml.safe_load_all(wattbench("render", "run.yaml").stdout):
        plane.create(tenant.batch, job)
    gated = outcome(succeeded=False, cellsDone=0, reason="GatedModel", message="example/a is gated")
    tenant.end(tenant.placed(model="a"), code=2, message=gated)
    tenant.end(tenant.placed(model="b"))

    done = wattbench("watch", "test", "-n", tenant.name, env=env)
    assert done.returncode == 1, done.stderr
    assert "a.gpu: Failed, 0/1 cells; GatedModel: example/a is gated" in done.stdout
    assert "1 of 2 targets succeeded, 1 failed" in done.stdout
