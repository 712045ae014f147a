"""An endpoint's energy from a real Prometheus, which scrapes a stand-in exporter far more often than is usual."""

import time
from contextlib import closing

import httpx
import pytest

import wattbench as package
from tests import builders
from tests.fakes.exporter import COUNTER, GAUGE, IDLE_W, OURS, Exporter, prometheus
from wattbench.api.accelerators import PowerQuery
from wattbench.devices.prometheus import PrometheusMeter
from wattbench.devices.promql import Prometheus, PrometheusError

REFRESH_S = 0.3


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prometheus")
    with closing(Exporter(folder / "state", REFRESH_S)) as exporter, prometheus(folder, exporter.address, 0.1) as url:
        yield url, exporter, folder / "state"


@pytest.fixture
def meter(cluster):
    with httpx.Client(trust_env=False) as http:

        def make(query, unit, devices=None):
            source = PowerQuery(prometheus=cluster[0], query=query, unit=unit)
            return PrometheusMeter(source, Prometheus(cluster[0], http), devices)

        yield make


def manifest(url, prometheus, power, **endpoint):
    source = {"prometheus": prometheus, "query": COUNTER + OURS, "unit": "Millijoules"}
    accelerators = [{"name": "a", "endpoint": {"url": url, "power": source, **endpoint}}]
    return builders.manifest(accelerators=accelerators, quality={"builtin": "Never"}, power=power)


def test_a_run_lengthens_its_window_and_gets_the_true_energy(cluster, lab, serve, monkeypatch):
    url, exporter, state = cluster
    monkeypatch.setenv("STANDIN_STATE", str(state))
    lab.run(manifest(serve("--itl", 0.05), url, {"idleSeconds": 1}))
    cell = lab.cell()
    start = cell.started_at.timestamp()
    assert cell.duration_s > 9 * REFRESH_S
    assert cell.energy_j == pytest.approx(exporter.joules(start, start + cell.duration_s), rel=0.03)
    assert cell.idle_power_w == pytest.approx(2 * IDLE_W, rel=0.03)
    assert (cell.devices, cell.device_model, cell.power_scope) == (4, "NVIDIA H100", "GPU")
    assert "GPU-b is cut into MIG slices" in lab.findings()["SharedDevice"]
    assert set(lab.table("power")["device"]) == {"GPU-a", "GPU-b"}
    assert package.load(lab.out).report(lab.folder / "report.html").exists()


def test_gauges_and_expressions_give_the_same_power_and_a_wrong_unit_gives_none(meter):
    each = f"sum(max by (UUID) ({GAUGE}{OURS}))"
    meters = [meter(GAUGE + OURS, "Watts"), meter(each, "Watts"), meter(f"1000 * {each}", "Watts")]
    assert [each.timing.period_s for each in meters] == pytest.approx([REFRESH_S] * 3, rel=0.2)
    start = time.monotonic()
    time.sleep(2 * max(each.timing.idle_s for each in meters))  # so that a busy host may lose a reading
    gauge, total, wrong = (each.measure(start, time.monotonic())[1] for each in meters)
    assert [gauge.power_mean_w, total.power_mean_w] == pytest.approx([2 * IDLE_W] * 2, rel=0.01)
    assert wrong.energy_j is None
    assert "check endpoint.power.unit" in wrong.unreliable


@pytest.mark.parametrize(
    ("query", "unit", "devices", "message"),
    [
        (COUNTER + OURS, "Joules", None, "is in Millijoules, not Joules"),
        (f"sum({GAUGE}{OURS})", "Watts", None, "repeat a GPU"),
        (f"sum by (UUID) ({GAUGE}{OURS})", "Watts", None, "repeat a GPU"),
        (f'sum({GAUGE}{{UUID=~"GPU-[ab]"}})', "Watts", None, "repeat a GPU"),
        (f"sum(max by (UUID, pod) ({GAUGE}{OURS}))", "Watts", None, "repeat a GPU"),
        (GAUGE, "Watts", 2, "covers 5 devices, and endpoint.devices is 2"),
        (GAUGE + '{pod="nobody"}', "Watts", None, "no recent reading"),
        (GAUGE + "{pod=llm}", "Watts", None, "refused the query"),
    ],
)
def test_a_query_that_would_mislead_is_refused(meter, query, unit, devices, message):
    with pytest.raises(PrometheusError, match=message):
        meter(query, unit, devices)


def test_a_prometheus_that_cannot_be_asked_fails_the_target_and_gets_only_its_own_token(lab, serve):
    """The second stand-in takes the endpoint's key, and refuses any other."""
    run = manifest(serve("--api-key", "endpoint-key"), serve("--api-key", "endpoint-key"), {})
    output = lab.run(run, code=1, WATTBENCH_API_KEY="endpoint-key", WATTBENCH_PROMETHEUS_TOKEN="reader-token")
    assert "PowerMeterMissing" in output
    assert "gives 401" in output
    assert "reader-token" not in output
