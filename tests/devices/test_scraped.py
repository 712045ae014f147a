"""Energy from late, sparse readings, on a virtual clock and against the integral of a known power."""

import math
import random
from types import SimpleNamespace

import numpy as np
import pytest

from wattbench.api.accelerators import PowerQuery
from wattbench.devices import exporters, promql, scraped
from wattbench.devices.prometheus import PrometheusMeter
from wattbench.devices.promql import Series

START = 1000


def readings(draw, refresh_s, scrape_s, *, is_counter, swing=0.05, delay_s=0):
    """A device at 70 W until START and then about 300 W. Returns what was scraped, and the true energy by time."""
    times, wave_s = np.arange(0, 9000, 0.5), draw.uniform(20, 200)
    watts = np.where(times < START, 70 + np.sin(times), 300 * (1 + swing * np.sin(2 * math.pi * times / wave_s)))
    joules, phase = np.cumsum(watts) * 0.5, draw.uniform(0, refresh_s)
    scrapes = np.arange(100 + draw.uniform(0, scrape_s), times[-1], scrape_s)
    drifting_s = refresh_s * draw.uniform(1, 1.001)
    taken = (scrapes - delay_s - phase) // drifting_s * drifting_s + phase
    values = np.interp(taken, times, joules if is_counter else watts)
    return list(zip(scrapes.tolist(), values.tolist(), strict=True)), lambda time: np.interp(time, times, joules)


def timing_of(points, is_counter):
    history = [[point for point in points if START - 600 < point[0] < START]]
    scrape_s = scraped.scrape_period_s(history)
    return scraped.Timing(max(scrape_s, scraped.refresh_period_s(history, scrape_s)), is_counter)


@pytest.mark.parametrize("is_counter", [True, False])
@pytest.mark.parametrize(("refresh_s", "scrape_s"), [(30, 30), (30, 15), (30, 20), (30, 45), (30, 60), (5, 30)])
def test_energy_is_within_3_percent_whatever_the_phases_or_else_null(refresh_s, scrape_s, is_counter):
    errors = []
    for seed in range(40):
        points, truth = readings(random.Random(seed), refresh_s, scrape_s, is_counter=is_counter, delay_s=10)
        timing = timing_of(points, is_counter)
        assert timing.period_s == pytest.approx(max(refresh_s, scrape_s), rel=0.1)
        energy = scraped.measure({"gpu": points}, timing, START, end := START + timing.window_s)
        if energy.resolved_in_s:
            energy = scraped.measure({"gpu": points}, timing, START, end := START + energy.resolved_in_s)
        if energy.energy_j:
            errors.append(abs(energy.energy_j / (truth(end) - truth(START)) - 1))
    assert len(errors) >= 36
    assert sorted(errors)[-2] < 0.03
    assert max(errors) < 0.05  # a gauge can fall in step with the swing


STEADY = [(time, 300.0 * time) for time in range(0, 301, 30)]


@pytest.mark.parametrize(
    ("points", "is_counter", "end", "reason"),
    [
        (STEADY, True, 100, "need 300 s"),
        ([*STEADY[:6], *((time, joules - 5e4) for time, joules in STEADY[6:])], True, 300, "went backwards"),
        (STEADY[:7], True, 300, "no fresh reading for 120 s"),
        ([(time, min(joules, 5e4)) for time, joules in STEADY], True, 300, "no fresh reading"),
        ([(time, 301.25) for time, _ in STEADY], False, 300, "no fresh reading"),
        ([(time, 0.0) for time, _ in STEADY], False, 300, "no power above 0 W"),
        ([(time, 100.0 + 5 * (time % 60)) for time, _ in STEADY], False, 300, "query an energy counter"),
    ],
)
def test_readings_that_cannot_give_a_figure_give_the_reason(points, is_counter, end, reason):
    energy = scraped.measure({"gpu": points}, scraped.Timing(30, is_counter), 0, end)
    assert (energy.energy_j, energy.power_mean_w) == (None, None)
    assert reason in energy.unreliable


def amd(gpu, partition, host="a", kind="spx"):
    return {"hostname": host, "gpu_id": gpu, "gpu_partition_id": partition, "gpu_compute_partition_type": kind}


@pytest.mark.parametrize(
    ("series", "watts", "devices", "is_shared"),
    [
        ([({"UUID": "a", "GPU_I_ID": n}, 300) for n in "123"] + [({"UUID": "b"}, 200)], 500, 4, True),
        ([({"UUID": "a", "job": job, "instance": job}, 300) for job in "xy"], 300, 1, False),
        ([(amd("0", "NA", host), 500) for host in "ab"], 1000, 2, False),
        ([(amd("0", "0", kind="dpx"), 500), (amd("1", "1", kind="dpx"), 0)], 500, 2, True),
        ([(amd("0", "NA"), 500), (amd("1", "NA"), 0)], 500, 2, False),
        ([({"zone": zone}, w) for zone, w in {"package": 100, "core": 80, "dram": 10}.items()], 110, 0, False),
        ([({"pod_name": state, "state": state}, 50) for state in ("running", "terminated")], 50, 0, False),
        ([({"outlet": outlet, "prometheus_replica": n}, 400) for outlet in "ab" for n in "01"], 800, 0, False),
    ],
)
def test_each_device_counts_once(series, watts, devices, is_shared):
    found = [Series(labels, [(0, value)]) for labels, value in series]
    assert sum(each.points[0][1] for each in exporters.sensors(found).values()) == watts
    assert (len(exporters.devices(found)), bool(exporters.sharing(found))) == (devices, is_shared)


@pytest.mark.parametrize(
    ("query", "is_selector", "reach_s"),
    [
        ('gpu:watts{pod=~"llm-[0-9]{2}", note="5m}"}', True, 0),
        ('{__name__="watts"}', True, 0),
        ("a{x='1'} + b{x='1'}", False, 0),
        ("sum(rate(joules_5m[1m30s]))", False, 90),
        ("avg_over_time(watts[2m:10s] offset 500ms)", False, 130.5),
    ],
)
def test_a_query_shows_how_far_back_it_reaches(query, is_selector, reach_s):
    assert (promql.is_selector(query), promql.reach_s(query)) == (is_selector, reach_s)


@pytest.mark.parametrize(
    ("query", "labels"),
    [
        ("sum(max by (UUID) (x))", [["UUID"]]),
        ('sum(AVG(rate(x{a=")"}[1m])) by (hostname, gpu_id))', [["hostname", "gpu_id"]]),
        ("sum by (UUID) (max_over_time(x[1m]))", []),
        ("sum(max(x)) by (UUID)", []),
    ],
)
def test_a_query_shows_by_which_labels_it_keeps_one_value(query, labels):
    assert promql.groupings(query) == labels


@pytest.mark.parametrize("fate", ["sound", "silent", "frozen"])
def test_a_sum_gives_no_energy_once_one_of_its_gpus_has_no_fresh_readings(fate):
    name, start, stops_s = "DCGM_FI_DEV_POWER_USAGE", 1000, math.inf if fate == "sound" else 1130
    gpus = [{when: 300.5 + when % 7 for when in range(900, 1600, 30)} for _ in range(8)]
    gpus[0] = {when: watts if when < stops_s else 70.5 for when, watts in gpus[0].items()}
    gpus[0] = {when: watts for when, watts in gpus[0].items() if when < stops_s or fate != "silent"}
    total = [Series({}, [(when, sum(gpu.get(when, 0) for gpu in gpus)) for when in gpus[1]])]
    raw = [Series({"__name__": name, "UUID": str(place)}, list(gpu.items())) for place, gpu in enumerate(gpus)]
    answers = {f"sum({name})": total, name: raw}
    source = PowerQuery(prometheus="http://127.0.0.1", query=f"sum({name})", unit="Watts", intervalSeconds=30)
    meter = PrometheusMeter(source, SimpleNamespace(since=lambda query, *_, **__: answers.get(query, [])), None)
    _, energy = meter.measure(start, start + meter.timing.window_s, is_idle=True)
    assert ("0: no fresh reading" in (energy.unreliable or "")) == (energy.energy_j is None) == (fate != "sound")
