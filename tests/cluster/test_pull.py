"""`wattbench pull`, with a tenant's own rights."""

import os
import subprocess
import sys

import pandas as pd

from tests.cluster import kube
from tests.cluster.kube import admin, idle_pod, until
from tests.cluster.runs import LONG, Run, own_server, processes
from tests.synthetic import Series

IMAGE = "--image=localhost/wattbench:test"


def pull_objects(tenant):
    return tenant.find("jobs,pods", "--selector=wattbench.dev/role=pull")


def test_during_a_run_on_a_read_write_once_claim_and_after_it_is_deleted(operator, tenant, wattbench, tmp_path):
    volume = tenant.claim("results", "ReadWriteOnce")
    tenant.claim("another")
    run = Run(tenant, volume, workload=LONG, results={"claimName": "results", "path": "studies/one"})

    def pull(*options):
        done = wattbench("pull", "study", "out", *options, env=tenant.env)
        assert not pull_objects(tenant)
        return done

    server = run.apply().hold()["gpu"]
    assert pull().returncode == 0
    assert len(pd.read_parquet(tmp_path / "out/cells")) == len(run.before)
    placed = [event["message"].split()[-1] for event in tenant.find("events", "--field-selector=reason=Scheduled")]
    assert placed == [run.pods()[0]["spec"]["nodeName"]] * 2

    server.resume()
    cells = run.succeeds()
    tenant.kubectl("delete", "benchmarkrun", "study", "--cascade=foreground")
    unsure = pull()
    assert (unsure.returncode, "--claim: another, results" in unsure.stderr) == (2, True)
    done = pull("--claim=results", "--path=studies/one", IMAGE)
    assert "has the 4 cells of studies/one, on the claim results" in done.stdout, done.stderr
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out/cells"), cells)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out/requests"), run.table("requests"))


def test_rendered_jobs_end_despite_a_sidecar_and_are_pulled_with_no_run_object(tenant, volume, wattbench, tmp_path):
    with_sidecar = own_server(podTemplate={"spec": idle_pod()})
    run = Run(tenant, volume, accelerators=[with_sidecar], results={"claimName": "results", "path": "elsewhere"})
    tenant.claim("another")
    jobs = wattbench("render", run.save(tmp_path / "run.json"), "--runner-image=localhost/wattbench:test").stdout
    tenant.kubectl("apply", "--filename=-", given=jobs)
    runner = until("the runner starts", lambda: processes("wattbench.runner", "measure"), every_s=0.05)[0]
    assert runner.environ()["WATTBENCH_RUN_ID"] == run.jobs()[0]["metadata"]["uid"]
    tenant.kubectl("wait", "jobs", "--all", "--for=condition=Complete", "--timeout=240s")
    done = wattbench("pull", "study", "out", env=tenant.env)
    assert done.returncode == 0, done.stderr
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out/cells"), run.is_whole(["tiny.gpu"]))


def test_failures_are_explained_and_even_a_killed_pull_leaves_no_pod(tenant, new_tenant, volume, wattbench, tmp_path):
    series = Series(volume / "study")
    series.cell()
    series.store.log_path("llama.a100", "long").touch()
    os.truncate(series.store.log_path("llama.a100", "long"), 1 << 40)  # sparse, and too long to finish

    command = [sys.executable, "-m", "wattbench", "pull", "study", tmp_path / "out", IMAGE]
    with subprocess.Popen(command, env=os.environ | tenant.env) as client:
        try:
            until("it is copying", lambda: list(tmp_path.glob("out/logs/.*.tmp")), every_s=0.05)
        finally:
            client.kill()
    (abandoned,) = tenant.find("jobs")

    # While that pod runs out its idle time:
    wrong = wattbench("pull", "studdy", "out", IMAGE, env=tenant.env)
    assert (wrong.returncode, "Folders with results: study;" in wrong.stderr) == (1, True), wrong.stderr
    absent = wattbench("pull", "study", "out", "--image=localhost/absent:test", env=tenant.env)
    assert (absent.returncode, "cannot get localhost/absent:test" in absent.stderr) == (1, True), absent.stderr
    viewer = new_tenant("view")
    admin.apply(
        kube.resource(
            "PersistentVolumeClaim",
            "results",
            metadata={"namespace": viewer.namespace},
            spec={"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}},
        )
    )
    refused = wattbench("pull", "study", "out", IMAGE, env=viewer.env)
    assert (refused.returncode, 'cannot create resource "jobs"' in refused.stderr) == (1, True), refused.stderr
    assert {job["metadata"]["name"] for job in tenant.find("jobs")} <= {abandoned["metadata"]["name"]}

    until("the abandoned pod has gone", lambda: not pull_objects(tenant), every_s=1)
