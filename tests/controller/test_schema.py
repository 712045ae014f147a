"""The CRD on a real API server, beside the pydantic model that it comes from."""

import json
import subprocess
import sys

import httpx
import jsonschema
import pytest
import yaml

from tests.controller.plane import ROOT
from tests.controller.tenant import NOW, cluster_manifest
from wattbench.api import manifest, schema
from wattbench.api.status import Status, TargetStatus
from wattbench.controller import tasks

RUNS = "/apis/wattbench.dev/v1alpha1/namespaces/default/benchmarkruns"
EXAMPLES = sorted((ROOT / "manifests").glob("*.yaml"))
MODEL = {"name": "a", "source": "example/a"}
ENDPOINT = {"name": "web", "endpoint": {"url": "http://127.0.0.1:8000"}}


def with_variant(**fields):
    return cluster_manifest(models=[MODEL | {"variants": [{"name": "v", "accelerator": "gpu"} | fields]}])


def with_endpoint(**fields):
    return cluster_manifest(accelerators=[{"name": "web", "endpoint": fields}])


# A word that both refusals must hold, and the manifest.
BAD = {
    "unknown field": ("concurency", cluster_manifest(workload={"concurency": [1]})),
    "long name": ("name", cluster_manifest("x" * 64)),
    "no models": ("models", cluster_manifest(models=[])),
    "twin models": ("models", cluster_manifest(models=["a", "a"])),
    "capital in a name": ("name", cluster_manifest(models=["Llama"])),
    "source like a flag": ("source", cluster_manifest(models=[MODEL | {"source": "--help"}])),
    "unknown vendor": ("vendor", cluster_manifest(accelerator={"vendor": "Acme"})),
    "no vendor": ("vendor", cluster_manifest(accelerators=[{"name": "gpu", "image": "vllm:test"}])),
    "no devices per node": ("devicesPerNode", cluster_manifest(accelerator={"exclusivity": "Accelerators"})),
    "claim and resource": (
        "resourceName",
        cluster_manifest(accelerator={"resourceClaimTemplateName": "gpu", "resourceName": "nvidia.com/gpu"}),
    ),
    "bad quantity": ("memory", cluster_manifest(accelerator={"resources": {"memory": "32GB"}})),
    "negative quantity": ("cpu", cluster_manifest(accelerator={"resources": {"cpu": -1}})),
    "custom without command": ("command", cluster_manifest(accelerator={"server": {"engine": "Custom"}})),
    "number as an argument": ("args", cluster_manifest(accelerator={"server": {"args": ["--seed", 1]}})),
    "variable without value": ("value", cluster_manifest(accelerator={"server": {"env": [{"name": "A"}]}})),
    "endpoint with image": ("image", cluster_manifest(accelerators=[ENDPOINT | {"image": "vllm:test"}])),
    "password in a url": ("url", with_endpoint(url="http://me:secret@127.0.0.1")),
    "endpoint without url": ("url", with_endpoint(replicas=2)),
    "unknown accelerator": ("accelerator", with_variant(accelerator="tpu")),
    "no devices": ("devices", with_variant(devices=0)),
    "quoted number": ("devices", with_variant(devices="2")),
    "zero concurrency": ("concurrency", cluster_manifest(workload={"concurrency": [0]})),
    "repeated concurrency": ("concurrency", cluster_manifest(workload={"concurrency": [2, 2]})),
    "zero timeout": ("requestTimeoutSeconds", cluster_manifest(workload={"requestTimeoutSeconds": 0})),
    "two prompt sources": ("inputTokens", cluster_manifest(workload={"inputTokens": [8], "prompts": {"path": "p"}})),
    "prompts from nowhere": ("configMapKeyRef", cluster_manifest(workload={"prompts": {}})),
    "concurrency in an open loop": ("concurrency", cluster_manifest(workload={"pattern": "Poisson"})),
    "slo without limit": ("limit", cluster_manifest(slo={"percentile": 99})),
    "path outside the volume": ("path", cluster_manifest(results={"claimName": "results", "path": "a/../../b"})),
    "negative ttl": ("ttlSecondsAfterFinished", cluster_manifest(ttlSecondsAfterFinished=-1)),
}


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_every_example_is_accepted_and_means_the_same_after_defaulting(plane, path):
    document = yaml.safe_load(path.read_text())
    jsonschema.validate(document, schema.editor_schema())
    stored = plane.create(RUNS, document, dryRun="All")

    def names(run):
        return [task.name for pipeline in tasks.pipelines(run) for task in pipeline.tasks]

    assert names(manifest.parse(stored)) == names(manifest.read(path))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_every_example_renders_jobs_that_are_accepted(plane, wattbench, path):
    cached = manifest.read(path).spec.cache
    for stage in ["prepare", "measure"] if cached else ["measure"]:
        done = wattbench("render", path, "--stage", stage)
        assert done.returncode == 0, done.stderr
        for each in yaml.safe_load_all(done.stdout):
            plural = {"Job": "jobs", "NetworkPolicy": "networkpolicies"}[each["kind"]]
            address = f"/apis/{each['apiVersion']}/namespaces/default/{plural}"
            assert plane.create(address, each, dryRun="All")["kind"] == each["kind"]


@pytest.fixture(scope="module")
def plan_refusals(tmp_path_factory):
    """The exit code and message of `wattbench plan` for each bad manifest, from one process to save its start-up."""
    folder = tmp_path_factory.mktemp("bad")
    for index, (_, document) in enumerate(BAD.values()):
        (folder / f"{index}.yaml").write_text(yaml.safe_dump(document))
    script = f"""
import contextlib, io, json, sys
from wattbench.cli.main import main
for index in range({len(BAD)}):
    sys.argv = ["wattbench", "plan", f"{{index}}.yaml"]
    with contextlib.redirect_stderr(io.StringIO()) as said, contextlib.redirect_stdout(io.StringIO()):
        try:
            main()
        except SystemExit as stop:
            code = stop.code
    print(json.dumps([code, said.getvalue()]))
"""
    lines = subprocess.check_output([sys.executable, "-c", script], cwd=folder, text=True).splitlines()
    return dict(zip(BAD, map(json.loads, lines), strict=True))


@pytest.mark.parametrize("case", BAD)
def test_a_bad_manifest_is_refused_by_both_the_api_server_and_plan(plane, plan_refusals, case):
    word, document = BAD[case]
    with pytest.raises(httpx.HTTPStatusError) as refused:
        plane.create(RUNS, document, dryRun="All")
    assert word in refused.value.response.json()["message"]
    code, message = plan_refusals[case]
    assert code == 2
    assert word in message


@pytest.mark.parametrize(
    ("word", "document"),
    [
        ("claimName", cluster_manifest(results=None)),
        ("image", cluster_manifest(accelerators=[{"name": "cpu", "vendor": "CPU"}])),
    ],
)
def test_what_only_a_cluster_needs_is_refused_at_apply_time(plane, word, document):
    with pytest.raises(httpx.HTTPStatusError, match=word):
        plane.create(RUNS, document, dryRun="All")


def test_no_status_field_is_pruned(plane, tenant):
    text = {"reason": "Why", "message": "why", "flags": ["Flag"]}
    target = text | {"name": "a.gpu", "phase": "Measuring", "revision": "1", "job": "j", "node": "n"}
    target |= {"cellsDone": 1, "cellsTotal": 2, "cellsInvalid": 1, "secondsLeft": 3}
    target |= {"failedPods": ["p"], "prepared": ["j"]}
    condition = {"type": "Accepted", "status": "True", "reason": "Valid", "message": "ok"}
    status = text | {"phase": "Running", "finishedTargets": "0/1", "progress": "1/2", "completionTime": NOW}
    status |= {"observedGeneration": 1, "observedRetry": 0, "targets": [target]}
    status["conditions"] = [condition | {"observedGeneration": 1, "lastTransitionTime": NOW}]
    assert (len(status), len(target)) == (len(Status.model_fields), len(TargetStatus.model_fields))
    tenant.apply()
    assert plane.patch(f"{tenant.runs}/test/status", {"status": status})["status"] == status

    table = plane.http.get(tenant.runs, headers={"Accept": "application/json;as=Table;v=v1;g=meta.k8s.io"}).json()
    assert table["rows"][0]["cells"][:6] == ["test", "Running", "0/1", "1/2", "Why", '["Flag"]']


def test_a_run_that_no_operator_watches_says_so(plane, tenant, wattbench, tmp_path):
    tenant.apply()
    watched = wattbench("watch", "test", "--once", "-n", tenant.name, env=plane.user(tmp_path))
    assert "WaitingForOperator: No operator" in watched.stdout
    table = plane.http.get(tenant.runs, headers={"Accept": "application/json;as=Table;v=v1;g=meta.k8s.io"}).json()
    cells = table["rows"][0]["cells"]
    assert (cells[4], "`namespaces`" in cells[-1]) == ("WaitingForOperator", True)
