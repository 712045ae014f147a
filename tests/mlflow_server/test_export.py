"""`export --mlflow` against a real tracking server on loopback, read back through its REST API."""

import math
import os
import signal
import subprocess
from pathlib import Path

import httpx
import pytest

from tests.analysis.nights import nights
from tests.controller.plane import free_ports, until
from tests.synthetic import Series, showcase, study

pytestmark = pytest.mark.mlflow


class Server:
    def __init__(self, uri):
        self.uri = uri

    def call(self, method, path, **options):
        url = f"{self.uri}/api/2.0/mlflow/{path}"
        return httpx.request(method, url, trust_env=False, timeout=60, **options).raise_for_status().json()

    def experiment(self, name):
        found = self.call("GET", "experiments/get-by-name", params={"experiment_name": name})
        return found["experiment"]["experiment_id"]

    def runs(self, experiment):
        """The earliest first."""
        query = {"experiment_ids": [self.experiment(experiment)], "order_by": ["start_time ASC"]}
        return [
            run["info"]
            | {kind: {each["key"]: each.get("value") for each in all_} for kind, all_ in run["data"].items()}
            for run in self.call("POST", "runs/search", json=query)["runs"]
        ]

    def history(self, run, metric):
        query = {"run_id": run["run_id"], "metric_key": metric, "max_results": 100}
        return [each["value"] for each in self.call("GET", "metrics/get-history", params=query)["metrics"]]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    (port,) = free_ports(1)
    command = [os.environ["WATTBENCH_TEST_MLFLOW"], "server", "--host", "127.0.0.1", "--port", str(port)]
    command += ["--workers", "1", "--backend-store-uri", "sqlite:///mlflow.db"]
    quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    folder, uri = tmp_path_factory.mktemp("mlflow"), f"http://127.0.0.1:{port}"

    def is_up():
        assert process.poll() is None
        try:
            return httpx.get(f"{uri}/health", trust_env=False).is_success
        except httpx.TransportError:
            return False

    with subprocess.Popen(command, cwd=folder, env=os.environ | quiet, start_new_session=True) as process:
        try:
            until(is_up, timeout=180, interval=0.5)
            yield Server(uri)
        finally:
            os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture
def export(wattbench, server):
    def run(*arguments):
        done = wattbench("export", "--mlflow", server.uri, *arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip().removeprefix("MLflow runs: ")

    return run


def test_each_night_is_one_run_however_often_it_is_exported(server, export, tmp_path):
    folders = nights(tmp_path)
    assert export(*folders[:2]) == "2 created, 0 updated, 0 unchanged"
    assert export(*folders) == "5 created, 0 updated, 2 unchanged"
    runs = server.runs("nightly")
    assert [run["status"] for run in runs] == ["FINISHED"] * 3 + ["FAILED"] + ["FINISHED"] * 3
    assert (runs[2]["run_name"], runs[2]["tags"]["wattbench.engine_version"]) == ("llama.a100", "0.12.0")
    assert runs[5]["params"]["variant.max_num_seqs"] == "64"
    assert server.history(runs[0], "output_tokens_per_s/c16-o200") == [pytest.approx(400, rel=0.01)]


def test_a_run_that_goes_on_is_updated_and_a_capacity_that_no_longer_holds_goes(server, export, tmp_path):
    series = Series(tmp_path / "out", run="growing")
    series.attempt("Running")
    series.sweep(4, [1, 2])
    assert export("out") == "1 created, 0 updated, 0 unchanged"
    (before,) = server.runs("growing")
    assert (before["status"], before["metrics"]["capacity_at_least/o200"]) == ("RUNNING", 2)
    series.sweep(4, [4, 5])
    assert [export("out"), export("out")] == ["0 created, 1 updated, 0 unchanged", "0 created, 0 updated, 1 unchanged"]
    (after,) = server.runs("growing")
    assert (after["run_id"], after["metrics"]["capacity/o200"]) == (before["run_id"], 4)
    assert math.isnan(float(after["metrics"]["capacity_at_least/o200"]))


def test_every_kind_of_result_and_odd_text_is_taken(server, export, tmp_path):
    showcase(tmp_path / "out")
    study(tmp_path / "out", models=1, repeats=1)
    odd = Series(tmp_path / "out", 'it\'s."odd"')
    odd.cell(concurrency=None, offered_requests_per_s=0.00001)
    odd.attempt(configuration='{"args": {"a=/../b\'": "' + "x" * 7000 + '"}}')
    old = Path(__file__).parents[1] / "results/format-1"
    assert export("out", old, "--experiment", "it's all") == "12 created, 0 updated, 0 unchanged"
    assert export("out", old, "--experiment", "it's all") == "0 created, 0 updated, 12 unchanged"


def test_a_deleted_experiment_is_named(server, export, wattbench, tmp_path):
    Series(tmp_path / "out", run="deleted").cell()
    export("out")
    server.call("POST", "experiments/delete", json={"experiment_id": server.experiment("deleted")})
    done = wattbench("export", "out", "--mlflow", server.uri)
    assert (done.returncode, "restore it" in done.stderr) == (2, True)


def test_a_wrong_path_fails_without_its_password(server, wattbench, tmp_path):
    Series(tmp_path / "out").cell()
    done = wattbench("export", "out", "--mlflow", server.uri.replace("//", "//name:s3cret@") + "/elsewhere")
    assert (done.returncode, "did not take the results" in done.stderr) == (1, True)
    assert "s3cret" not in done.stdout + done.stderr
