"""A tune in the target's one Job."""

import json

import pytest

import wattbench
from tests.cluster.kube import until
from tests.cluster.runs import Run, own_server

pytestmark = pytest.mark.usefixtures("operator")


def test_a_tune_runs_in_one_job_and_shows_its_progress(tenant, volume):
    """A reply takes 0.4 s, so a request that waits for a slot misses the SLO."""
    variant = {"name": "best", "accelerator": "cpu", "args": ["--slots", "1"], "tune": {"parameters": {"--slots": [4]}}}
    run = Run(
        tenant,
        volume,
        accelerators=[own_server("cpu", vendor="CPU")],
        models=[{"name": "tiny", "source": "tiny", "variants": [variant]}],
        workload={"concurrency": [1, 4]},
        slo={"percentile": 60, "ttftSeconds": 0.25},
    ).apply()
    until("progress shows", lambda: "of at most 20" in tenant.kubectl("get", "benchmarkruns", "--output=wide"))
    tenant.kubectl("wait", f"benchmarkrun/{run.name}", "--for=condition=Finished", "--timeout=300s")
    status = run.status()
    assert status["phase"] == "Succeeded", status
    assert (len(run.jobs()), len(run.pods())) == (1, 1)

    results = wattbench.load(run.folder)
    assert status["progress"] == f"{len(results.cells)}/{len(results.cells)}"
    assert [json.loads(each) for each in results.trials.query("best").parameters] == [{"--slots": 4}]
    assert results.tunes.gain.tolist() == [pytest.approx(3, rel=0.2)]
    assert results.capacity.capacity.tolist() == [4]
