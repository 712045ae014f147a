"""What counts as a change of server, and which series an attempt goes on with."""

import os

import httpx
import pytest

from tests import builders
from wattbench.devices.meter import Inventory
from wattbench.results.store import Store
from wattbench.runner.commit.lineage import Lineage
from wattbench.runner.prepare import checkpoint
from wattbench.runner.serve import environment
from wattbench.runner.serve.evidence import Evidence, Witness
from wattbench.runner.serve.kinds import deployment_of
from wattbench.runner.serve.servers import Servers
from wattbench.runner.serve.survey import survey
from wattbench.runner.site import Site


def witness_of(tmp_path, driver=None, **fields):
    target = builders.target(**fields)
    return target, Witness(target, Site(tmp_path, tmp_path / "out"), Inventory([], None, driver_version=driver))


def test_a_new_driver_and_an_edit_between_the_samples_of_large_weights_are_changes(tmp_path):
    def look(driver):
        target, witness = witness_of(tmp_path, driver, models=[{"name": "m", "source": "weights"}])
        return witness, deployment_of(target, Site(tmp_path, tmp_path / "out")).evidence(witness)

    (tmp_path / "weights").mkdir()
    with (tmp_path / "weights/model.safetensors").open("wb", buffering=0) as file:
        file.truncate(4 * checkpoint.READ_WHOLE_BYTES)
        before, commit = look("550")[1], checkpoint.fingerprint(tmp_path / "weights")
        os.pwrite(file.fileno(), b"x", 2**17)
    witness, now = look("570")
    assert checkpoint.fingerprint(tmp_path / "weights") == commit
    assert witness.changes(before, now) == ["the driver", "the weights"]


@pytest.mark.parametrize("hidden", [False, True])
@pytest.mark.parametrize(
    ("attempts", "series"),
    [
        ("A. A.", "11"),  # a pod that is restarted after finishing, or an edit
        ("A B.", "11"),
        ("A. B. B. C.", "1223"),
        ("A. A B.", "112"),  # the restarted pod was killed
        ("A. B C.", "122"),
    ],
)
def test_on_a_cluster_only_a_run_that_another_finished_is_measured_anew(tmp_path, attempts, series, hidden):
    """A letter is a run's id, and a full stop an attempt that finishes."""
    target, witness = witness_of(tmp_path)
    chosen = []
    for attempt in attempts.split():
        lineage = Lineage(Store(tmp_path), "configuration", witness, target, attempt[0])
        chosen.append(lineage.choose(Evidence(hidden=hidden)))
        if attempt.endswith("."):
            lineage.finish()
    assert "".join(str([*dict.fromkeys(chosen)].index(name) + 1) for name in chosen) == series


def test_a_new_slo_with_other_loads_is_measured_anew(tmp_path):
    chosen = set()
    for seconds, loads in [(1, [1]), (2, [1, 2])]:
        target, witness = witness_of(tmp_path, slo={"latencySeconds": seconds}, workload={"concurrency": loads})
        lineage = Lineage(Store(tmp_path), "configuration", witness, target, None)
        chosen.add(lineage.choose(Evidence(hidden=True)))
        lineage.finish()
    assert len(chosen) == 2


def test_what_differs_between_two_pods_does_not_count(monkeypatch):
    pod = {
        "HOSTNAME": "study-x7k2p",
        "MY_POD_NAME": "study-x7k2p",
        "WHERE": "node-7",
        "ADDRESS": "10.244.1.7",
        "KUBERNETES_SERVICE_HOST": "10.96.0.1",
        "NVIDIA_VISIBLE_DEVICES": "GPU-0",
        "WATTBENCH_QUEUED_AT": "2026-01-01",
        "DATABASE": "postgres://me:hunter22@db",
        "PINNED": "by the manifest",
    }
    monkeypatch.setattr(os, "environ", pod | {"VLLM_USE_V1": "0", "CUDNN_VERSION": "9.1.0.70"})
    target = builders.target(models=[{"name": "m", "source": "m", "env": [{"name": "PINNED", "value": "1"}]}])
    assert set(environment.inherited(target, {"hunter22"}, "node-7")) == {"VLLM_USE_V1", "CUDNN_VERSION"}


def told(started="1.7e+09", status=200, model=None, others=(), build="b1"):
    models = [{"id": "m", "root": "org/m"} | (model or {}), *others]
    replies = {
        "/v1/models": httpx.Response(200, json={"data": models}),
        "/props": httpx.Response(200, json={"build_info": build}),
        "/metrics": httpx.Response(status, text=f"process_start_time_seconds {started}\n"),
    }
    transport = httpx.MockTransport(lambda request: replies.get(request.url.path, httpx.Response(404)))
    with httpx.Client(transport=transport) as http:
        return Evidence(told=survey(Servers(["http://server.invalid"], "m", http)))


@pytest.mark.parametrize(
    ("later", "changes"),
    [
        ({"started": "1.8e+09"}, ["its start time"]),
        ({"model": {"root": "org/other"}}, ["its model"]),
        ({"build": "b2"}, ["its properties"]),
        ({"model": {"created": 5}, "others": [{"id": "another"}]}, []),
        ({"status": 503}, []),
    ],
)
def test_what_an_endpoint_says_of_itself(tmp_path, later, changes):
    assert witness_of(tmp_path)[1].changes(told(), told(**later)) == changes
