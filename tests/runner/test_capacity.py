"""Servers of known slots and service time have a known capacity."""

import pytest

import wattbench
from tests.fakes import nvml
from tests.runner.runs import endpoint, launched

pytestmark = pytest.mark.punctual  # these need valid cells

# In a burst, one service time meets the SLO, and a request that waits for a slot takes two.
SERVICE = ["--ttft", 0.2, "--itl", 0]
SEARCH = {
    "workload": {"concurrency": None, "outputTokens": [1], "repeats": None, "pattern": "Burst"},
    "slo": {"percentile": 90, "latencySeconds": 0.35},
    "search": {"maxConcurrency": 64},
}


def test_replicas_multiply_the_capacity_and_the_search_resumes(lab):
    run = launched("--slots", 2, *SERVICE, **SEARCH)
    run["spec"]["models"][0]["variants"] = [{"name": f"x{n}", "accelerator": "a", "replicas": n} for n in (1, 2, 4)]
    lab.run(run)
    capacity = wattbench.load(lab.out).capacity
    assert capacity[["replicas", "capacity", "capacity_high"]].to_numpy().tolist() == [[1, 2, 2], [2, 4, 4], [4, 8, 8]]
    over = lab.table("cells").query("replicas == 4 and concurrency == 9").iloc[0]
    assert over.slo_attainment == pytest.approx(8 / 9)
    assert over.goodput_requests_per_s == pytest.approx(over.requests_ok * 8 / 9 / over.duration_s)
    assert lab.run(run).count("done: 0 measured") == 3


def test_a_buffered_stream_meets_no_limit_on_tpot_and_says_why(lab, serve):
    output = lab.run(endpoint(serve("--fault", "buffered"), slo={"tpotSeconds": 1}))
    assert "SLO missed (replies arrived in one lump, so they have no TPOT)" in output
    assert lab.table("requests").tpot_s.isna().all()


def test_each_replica_gets_devices_of_its_own_and_all_are_metered(lab, machine, nvml_env):
    run = launched(vendor="NVIDIA", variant={"devices": 2, "replicas": 2}, workload={"minDurationSeconds": 4})
    server = run["spec"]["accelerators"][0]["server"]
    server["command"] = ["sh", "-c", 'echo "$CUDA_VISIBLE_DEVICES" >>devices; exec "$@"', "sh", *server["command"]]
    lab.run(run, **nvml_env, STANDIN_GPUS="6", STANDIN_GPU_IDLE_W="300", STANDIN_STATE=str(lab.folder / "state"))
    shares = sorted((lab.folder / "devices").read_text().split())
    assert shares == [f"{nvml.uuid(0)},{nvml.uuid(1)}", f"{nvml.uuid(2)},{nvml.uuid(3)}"]
    assert (lab.cell().devices, lab.cell().power_mean_w) == (4, pytest.approx(1200, rel=0.05))


def test_requests_go_to_the_least_busy_url(lab, serve):
    urls = serve("--ttft", 0.05), serve("--ttft", 0.5)
    lab.run(endpoint(*urls, workload={"minDurationSeconds": 1}))
    quick, slow = lab.table("requests").groupby("replica").size()
    assert quick > 2 * slow
    assert lab.cell().replicas == 2


def test_a_local_endpoints_devices_are_metered_by_component(lab, serve, machine, nvml_env):
    run = endpoint(serve(), workload={"minDurationSeconds": 4})
    meter = [{"name": "generator", "ids": ["0", "1"]}, {"name": "retriever", "ids": [nvml.uuid(3)]}]
    run["spec"]["accelerators"][0]["vendor"] = "NVIDIA"
    run["spec"]["accelerators"][0]["endpoint"]["meter"] = meter
    lab.run(run, **nvml_env, STANDIN_GPUS="4")
    assert lab.table("power").groupby("component").device.nunique().to_dict() == {"generator": 2, "retriever": 1}
    assert (lab.cell().devices, lab.cell().power_mean_w) == (3, pytest.approx(900, rel=0.05))


def test_failed_requests_count_against_the_slo(lab, serve):
    url = serve("--fault", "status-500", "--fault-every", 10)
    lab.run(endpoint(url, workload={"minRequests": 20, "concurrency": [1]}, slo={"latencySeconds": 100}))
    assert (lab.cell().slo_met, lab.cell().slo_attainment) == (False, 0.9)


def test_a_server_that_refuses_excess_load_holds_only_what_it_admits(lab, serve):
    url, workload = serve("--admits", 8, "--refusal", 503, "--itl", 0.02), {"concurrency": [8, 64], "minRequests": 60}
    lab.run(endpoint(url, workload=workload, slo={"latencySeconds": 5}))
    cell = lab.table("cells").set_index("concurrency").loc[64]
    assert (cell.valid, cell.slo_met, "RequestErrors" in cell["flags"]) == (False, False, True)
