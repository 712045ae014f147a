"""The default method against the long-run truth of servers that slow down under load. benchmarks/ has more seeds."""

import json

import pytest

from tests.capacity import virtual
from tests.capacity.services import SERVICES
from tests.capacity.traffics import TRAFFICS
from tests.fakes import batching, mixes
from wattbench.traffic import poisson


@pytest.mark.parametrize("name", ["tpot-60s", "ttft-long-prompts", "slots-4", "memory-60s", "cpu-12s"])
def test_the_users_found_are_those_that_the_server_holds_for_good(name):
    truth = batching.true_users(SERVICES[name], requests=10_000)
    boundary = virtual.search(SERVICES[name], 512).boundary
    assert 0.95 <= boundary.capacity.load / truth <= 1.03
    assert boundary.held.load <= truth <= boundary.high


@pytest.mark.parametrize("name", ["latency-8s", "slots-4", "memory-60s"])
def test_the_rate_found_is_one_that_the_server_holds_for_good(name):
    truth = batching.true_rate(SERVICES[name], requests=20_000)
    assert 0.90 <= virtual.search(SERVICES[name], 20, by_rate=True).boundary.capacity.load / truth <= 1.03


def test_no_limit_is_so_lax_that_a_rate_above_saturation_meets_it():
    service = SERVICES["slots-4"]._replace(ttft_s=1000)
    boundary = virtual.search(service, 20, by_rate=True).boundary
    assert 1.8 < boundary.capacity.load < boundary.high == pytest.approx(2, rel=0.02)


def test_nor_does_a_listed_rate_whose_queue_grows_too_slowly_to_see():
    service = SERVICES["slots-4"]._replace(ttft_s=1000)
    run = virtual.run(service, virtual.planned(service, pattern="Poisson", requestsPerSecond=[1.5, 2.02]))
    assert all(row["slo_met"] for row in run.rows)
    assert run.boundary.capacity.load == 1.5


def test_a_server_that_misses_with_one_request_is_sent_no_arrivals():
    run = virtual.search(SERVICES["slots-4"]._replace(ttft_s=0.001), 20, by_rate=True)
    assert ([row["concurrency"] for row in run.rows], run.boundary.capacity) == ([4, 1], None)


@pytest.mark.parametrize(
    ("name", "users", "rate"),
    [
        ("ttft-long-prompts", 100, 0),  # most of a step is spent on prompts, and a reply outlasts the least duration
        ("slots-64-30s", 128, 0),
        ("tpot-60s", 2, 0),
        ("tpot-60s", 0, 1.3),
        ("slots-4", 0, 1.5),
    ],
)
def test_throughput_and_energy_are_the_long_runs(name, users, rate):
    service = SERVICES[name]
    load = {"concurrency": [users]} if users else {"pattern": "Poisson", "requestsPerSecond": [rate]}
    target, truth = virtual.planned(service, **load), batching.long_run(service, users=users, rate=rate, requests=8000)
    row = virtual.measure(service, target, target.points()[0])
    assert row["output_tokens_per_s"] == pytest.approx(rate * service.output or truth.tokens_per_s, rel=0.03)
    assert row["requests_per_s"] * service.output == pytest.approx(row["output_tokens_per_s"])
    assert row["joules_per_token"] == pytest.approx(truth.joules_per_token, rel=0.03)
    assert row["flags"] == []


def test_a_long_reply_costs_a_cell_about_two_latencies():
    target = virtual.planned(SERVICES["tpot-60s"], concurrency=[32])
    row = virtual.measure(SERVICES["tpot-60s"], target, target.points()[0])
    assert row["duration_s"] == pytest.approx(row["latency_mean_s"], rel=0.02)
    assert row["load_s"] < 2 * row["latency_mean_s"] + 10


@pytest.mark.parametrize(("name", "over"), [("slots-4", 1.1), ("slots-4", 3), ("latency-8s", 1.2), ("memory-2s", 1.1)])
def test_a_rate_over_saturation_is_overloaded_and_shows_what_the_server_finishes(name, over):
    most = batching.saturated_rate(SERVICES[name])
    target = virtual.planned(SERVICES[name], pattern="Poisson", requestsPerSecond=[over * most])
    row = virtual.measure(SERVICES[name], target, target.points()[0])
    assert (row["flags"], row["slo_met"]) == (["Overloaded"], False)
    assert row["requests_per_s"] == pytest.approx(most, rel=0.05)


@pytest.mark.parametrize("spoiled", [{(16, 0)}, {(16, 0), (16, 1)}, {(users, 0) for users in range(512)}])
def test_invalid_cells_do_not_steer_the_search(spoiled):
    def spoil(cell, row):
        missed = {"valid": False, "slo_met": False, "slo_attainment": 0}
        return row | missed if (cell.concurrency, cell.repeat) in spoiled else row

    assert virtual.search(SERVICES["tpot-0.5s"], 512, spoil=spoil).boundary.capacity.load == 37


def test_failed_requests_do():
    def shed(cell, row):
        failing = {"valid": False, "slo_met": False, "slo_attainment": 0.5, "requests_failed": row["requests_ok"]}
        return row | failing if cell.concurrency > 20 else row

    assert virtual.search(SERVICES["tpot-0.5s"], 512, spoil=shed).boundary.capacity.load == 20


@pytest.mark.parametrize("by_rate", [False, True])
def test_a_search_of_nothing_but_invalid_cells_ends_soon(by_rate):
    run = virtual.search(SERVICES["slots-4"], 64, by_rate=by_rate, spoil=lambda cell, row: row | {"valid": False})
    assert len(run.rows) <= 14  # three closed loops and four rates, each twice


def test_a_listed_capacity_gets_the_requests_that_its_percentile_needs():
    service = SERVICES["cpu-12s"]
    run = virtual.run(service, virtual.planned(service, concurrency=[2, 4, 16]))
    assert [row["concurrency"] for row in run.rows[6:]] == [4]
    assert (run.boundary.capacity.load, run.boundary.capacity.requests >= 59) == (4, True)


def test_blocks_of_arrivals_queue_as_md1_theory_says():
    for seed in range(5):
        wait, waits = 0, []
        for gap in poisson.gaps(400, 1, seed):
            waits.append(wait)
            wait = max(0, wait + 0.7 - gap)
        assert sum(waits) / 400 == pytest.approx(0.7**2 / (2 * 0.3), rel=0.15)


@pytest.mark.parametrize(("name", "kind", "least"), [("two-classes", "users", 0.95), ("tails-slots", "rate", 0.9)])
def test_a_mixs_capacity_is_what_the_server_holds_for_good(name, kind, least):
    found = virtual.search(
        TRAFFICS[name], 512 if kind == "users" else 40, by_rate=kind == "rate"
    ).boundary.capacity.load
    loads = [round(load) if kind == "users" else load for load in (found / 1.03, found / least)]
    lighter, heavier = (mixes.long_run(TRAFFICS[name], **{kind: load}).attainment for load in loads)
    assert lighter >= 0.95 > heavier


@pytest.mark.parametrize(("users", "rate"), [(100, 0), (0, 4)])
def test_conversations_have_the_long_runs_throughput_and_hits_on_a_cache_that_is_too_small(users, rate):
    traffic = TRAFFICS["people-small-cache"]
    load = {"concurrency": [users]} if users else {"pattern": "Poisson", "requestsPerSecond": [rate]}
    target, truth = virtual.planned(traffic, **load, minRequests=800), mixes.long_run(traffic, users=users, rate=rate)
    row = virtual.measure(traffic, target, target.points()[0])
    assert row["output_tokens_per_s"] == pytest.approx(truth.tokens_per_s, rel=0.03)
    assert row["hit_rate"] == pytest.approx(truth.hit_rate, abs=0.04)


def test_classes_with_unlike_pauses_have_their_shares_in_a_short_cell():
    talk = {"inputTokens": 30, "outputTokens": 20, "turns": 20}
    mix = [talk | {"name": "quick", "thinkSeconds": 1}, talk | {"name": "slow", "thinkSeconds": 30}]
    traffic = mixes.Traffic(batching.Physics(cache=10**7), mix, {"ttftSeconds": 1})
    target = virtual.planned(traffic, concurrency=[64], minRequests=200)
    row = virtual.measure(traffic, target, target.points()[0])
    assert [each["requests_ok"] for each in json.loads(row["class_verdicts"]).values()] == pytest.approx(
        [100] * 2, abs=2
    )
    assert row["requests_per_s"] == pytest.approx(mixes.long_run(traffic, users=64).requests_per_s, rel=0.08)


def test_a_class_without_limits_need_only_succeed():
    mix = [{"name": name, "inputTokens": 30, "outputTokens": 20} for name in ("bulk", "vip")]
    mix[0]["weight"], mix[1]["slo"] = 99, {"ttftSeconds": 1}
    traffic = mixes.Traffic(batching.Physics(), mix, None)
    run = virtual.run(traffic, virtual.planned(traffic, {"maxConcurrency": 2}, concurrency=[2]))
    assert run.boundary.capacity.load == 2
