"""`wattbench watch RUN`, through kubectl and a real API server, beside a real runner."""

import os
import subprocess
import sys

import pytest

from tests.conftest import SERVER
from tests.controller.kubelet import Kubelet

pytestmark = pytest.mark.usefixtures("operator")


def test_it_shows_the_cell_in_hand_from_the_pods_log_and_ends_with_the_run(plane, tenant, tmp_path, wattbench):
    env = {"KUBECONFIG": str(plane.kubeconfig("watcher", plane.token)), "NO_PROXY": "127.0.0.1", "HOME": str(tmp_path)}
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
