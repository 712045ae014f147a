"""Capacity, the knee and scaling, on servers of known slots."""

import json

import pandas as pd
import pytest

import wattbench
from tests.synthetic import Series
from wattbench.analysis.frames import records
from wattbench.analysis.terminal import summary

SLO = {"slo_percentile": 95, "slo_latency_s": 2}
MISSED = "missed the SLO: p95 latency 2.5 s is 25% over 2 s"
VOTES = {
    "y": {"slo_met": True},
    "f": {"slo_met": True, "requests_ok": 6},
    "?": {"slo_met": False, "slo_attainment": 0.93},
    "n": {"slo_met": False, "judged_latency_s": 2.5},
    "Y": {"slo_met": True, "valid": False},
    "N": {"slo_met": False, "valid": False, "judged_latency_s": 2.5},
    "E": {"slo_met": False, "valid": False, "requests_failed": 30},
}


def capacity(root):
    [row] = records(wattbench.load(root).capacity)
    return row


@pytest.mark.parametrize(
    ("loads", "held", "lower_bound", "confirmed", "note"),
    [
        ({2: "y", 8: "yy", 9: "nn", 32: "n"}, 8, False, True, f"9 users {MISSED}"),
        ({8: "yy", 16: "nn"}, 8, True, True, f"16 users {MISSED}"),
        ({8: "yy", 16: "yy"}, 16, True, True, "it may hold more, as no heavier load was measured"),
        ({4: "nn", 8: "nn"}, None, False, True, f"even the lightest load, 4 users, {MISSED}"),
        ({8: "yy", 9: "n"}, 8, False, False, f"9 users {MISSED}; unconfirmed: one repeat at 9 users"),
        ({4: "yy", 8: "y?", 16: "nn"}, 4, True, True, f"16 users {MISSED}"),
        (
            {8: "yy", 9: "nn", 16: "y"},
            *(8, False, False),
            f"9 users {MISSED}; unconfirmed: 16 users met the SLO although a lighter load missed it",
        ),
        ({8: "yy", 9: "EE"}, 8, False, True, "9 users missed the SLO: 60 of 180 requests failed"),
        ({8: "yy", 9: "yEE"}, 8, False, True, "9 users missed the SLO: 60 of 240 requests failed"),
        ({8: "yy", 9: "NN"}, 8, True, True, "no heavier load gave a valid result"),
        ({4: "yy", 8: "YY", 9: "nn"}, 4, True, True, f"9 users {MISSED}"),
        ({8: "YY", 9: "NN"}, 8, False, False, f"INVALID; 9 users {MISSED}; failed"),
        ({2: "NN", 8: "yyNNN", 9: "nn"}, 8, False, True, f"9 users {MISSED}"),
        (
            {8: "ff", 9: "nn"},
            *(None, False, True),
            f"8 users met the SLO on only 12 requests of the 59 that its percentile needs; 9 users {MISSED}",
        ),
    ],
)
def test_the_capacity_says_how_far_it_is_known(tmp_path, loads, held, lower_bound, confirmed, note):
    writer = Series(tmp_path, **SLO)
    for users, votes in loads.items():
        for repeat, vote in enumerate(votes):
            writer.cell(concurrency=users, repeat=repeat, **VOTES[vote])
    writer.attempt()
    row = capacity(tmp_path)
    assert [row[key] for key in ("capacity", "lower_bound", "confirmed", "note")] == [
        held,
        lower_bound,
        confirmed,
        note,
    ]
    assert row["valid"] == ("INVALID" not in note)


@pytest.mark.parametrize(("miss", "lower_bound"), [(10.45, False), (11.0, True)])
def test_a_rate_is_exact_within_five_percent(tmp_path, miss, lower_bound):
    for rate in (10.0, miss):
        Series(tmp_path, **SLO).cell(concurrency=None, offered_requests_per_s=rate, slo_met=rate == 10)
    assert capacity(tmp_path).items() >= {"capacity": 10, "lower_bound": lower_bound}.items()


def test_results_of_the_earlier_method_say_so(tmp_path):
    Series(tmp_path, method=None).sweep(8, [8, 9])
    row = capacity(tmp_path)
    assert (row["capacity"], row["confirmed"], "measure again" in row["note"]) == (8, False, True)


def test_a_rate_above_what_a_closed_loop_could_finish_is_not_held(tmp_path):
    writer = Series(tmp_path, **SLO, pattern="Poisson", slo_met=True)
    for users in (16, 64):
        writer.cell(concurrency=users, requests_per_s=2.0)
    for rate in (1.9, 2.1):
        writer.cell(concurrency=None, offered_requests_per_s=rate)
    assert capacity(tmp_path).items() >= {"capacity": 1.9, "capacity_high": 2, "lower_bound": False}.items()
    assert list(wattbench.load(tmp_path).points.slo_met) == [True, False]


def test_closed_loops_that_never_saturated_the_server_bound_nothing(tmp_path):
    writer = Series(tmp_path, **SLO, pattern="Poisson", slo_met=True)
    for users in (16, 64):
        writer.cell(concurrency=users, requests_per_s=users / 2)
    writer.cell(concurrency=None, offered_requests_per_s=30.0)
    unbounded = {"capacity": 30, "capacity_high": None, "saturated_requests_per_s": None, "lower_bound": True}
    assert capacity(tmp_path).items() >= unbounded.items()


@pytest.mark.parametrize(("speeds", "held"), [((100, 101), 10), ((100, 112), 9)])
def test_a_server_that_drifts_needs_room_below_its_limit(tmp_path, speeds, held):
    writer = Series(tmp_path, **SLO)
    for users, judged_s in {9: 1.7, 10: 1.9, 11: 2.1}.items():
        for repeat, speed in enumerate(speeds):
            writer.cell(speed, concurrency=users, repeat=repeat, judged_latency_s=judged_s, slo_met=judged_s < 2)
    assert capacity(tmp_path)["capacity"] == held


def test_a_failed_request_does_not_give_a_flattered_cell_a_say(tmp_path):
    flags = ["RequestErrors", "PrefixCacheHits"]
    Series(tmp_path, **SLO).cell(slo_met=True, valid=False, requests_failed=1, flags=flags)
    assert not capacity(tmp_path)["valid"]


def test_a_miss_in_format_1_is_not_blamed_on_lumps(tmp_path):
    Series(tmp_path, method=None, pattern="Burst", slo_tpot_s=0.01).cell(slo_met=False)
    assert (capacity(tmp_path)["limit"], "lump" in capacity(tmp_path)["note"]) == (None, False)


def test_the_latest_attempts_slo_judges_every_cell(tmp_path):
    writer = Series(tmp_path)
    for users in (4, 8, 16):  # replies take 2, 4 and 8 s
        writer.cell(400, concurrency=users, requests=60, **SLO, slo_met=users == 4)
    writer.attempt(slo_percentile=95, slo_latency_s=5)
    assert capacity(tmp_path).items() >= {"capacity": 8, "slo": "95% of requests within latency 5 s"}.items()


def test_shapes_have_their_own_capacity_and_a_trace_has_none(tmp_path):
    Series(tmp_path, output_tokens=10).sweep(8, [8, 9], repeats=1)
    Series(tmp_path).sweep(4, [4, 5], repeats=1)
    Series(tmp_path, "trace.a100", **SLO).cell(concurrency=None, output_tokens=None, slo_met=True)
    assert wattbench.load(tmp_path).capacity[["output_tokens", "capacity"]].to_numpy().tolist() == [[10, 8], [200, 4]]


@pytest.mark.parametrize(
    ("slots", "loads", "knee"),
    [(4, [1, 2, 4, 16], 4), (1, [1, 2, 4], 1), (64, [1, 2, 4], None), (2, [8, 16], None), (63, [8, 63, 64], None)],
)
def test_the_knee_is_given_only_where_it_was_seen(tmp_path, slots, loads, knee):
    Series(tmp_path).sweep(slots, loads, repeats=1)
    assert capacity(tmp_path)["knee"] == knee


def replicas(root, name, count, slots, loads=None, settings=None, endpoint=False, model="m", **columns):
    writer = Series(root, f"{model}.{name}", **{"replicas": count, "devices": count} | columns)
    writer.sweep(slots, loads or [2, slots, slots + 1, 2 * slots], slo_s=2.01, repeats=1)
    served = {"accelerator": {"endpoint": {"url": f"http://{name}"}}} if endpoint else {}
    writer.attempt(configuration=json.dumps({"variant": {"replicas": count} | (settings or {})} | served))


def test_scaling_is_the_measured_one_and_is_shown(tmp_path):
    for count, slots in {1: 8, 2: 16, 4: 24}.items():
        replicas(tmp_path, f"x{count}", count, slots)
    results = wattbench.load(tmp_path)
    assert list(results.scaling["speedup"]) == [1, 2, 3]
    assert list(results.scaling["efficiency"]) == list(results.scaling["throughput_efficiency"]) == [1, 1, 0.75]
    assert "m.x4 200 4 24 3.00x 75.0% 75.0% 25 users missed the SLO" in " ".join(summary.render(results).split())


@pytest.mark.parametrize(("loads", "high"), [([8], None), ([8, 32], 31 / 16)])
def test_a_lower_bound_gives_a_range_and_no_efficiency(tmp_path, loads, high):
    replicas(tmp_path, "x1", 1, 8)
    replicas(tmp_path, "x2", 2, 16, loads)
    row = records(wattbench.load(tmp_path).scaling)[1]
    assert [row[f"efficiency{end}"] for end in ("", "_low", "_high")] == [None, 0.5, high]


@pytest.mark.parametrize("other", [{"precision": "fp8"}, {"devices": 4}, {"settings": {"max_num_seqs": 4}}])
def test_targets_that_differ_in_more_than_replicas_are_no_scaling_test(tmp_path, other):
    replicas(tmp_path, "x1", 1, 8)
    replicas(tmp_path, "x2", 2, 16, **other)
    assert wattbench.load(tmp_path).scaling.empty


def test_endpoints_are_paired_by_name_and_invalid_ones_give_no_efficiency(tmp_path):
    for kind in ("bf16", "fp8"):
        replicas(tmp_path, f"{kind}-x1", 1, 8, endpoint=True)
        replicas(tmp_path, f"{kind}-x2", 2, 16, endpoint=True, valid=kind == "bf16")
    rows = wattbench.load(tmp_path).scaling.set_index("name")
    assert list(rows["baseline"]) == ["m.bf16-x1"] * 2 + ["m.fp8-x1"] * 2
    assert pd.isna(rows.loc["m.fp8-x2", "efficiency"])


def test_an_endpoint_of_another_name_neither_scales_from_one_nor_lowers_its_worth(tmp_path):
    replicas(tmp_path, "h100", 1, 32, endpoint=True)
    replicas(tmp_path, "l4-x4", 4, 40, endpoint=True)
    replicas(tmp_path, "l4-2", 2, 20, endpoint=True)
    results = wattbench.load(tmp_path)
    assert list(results.scaling["baseline"]) == ["m.l4-2"] * 2
    assert results.size(users=64).set_index("name").loc["m.h100", "replicas"] == 2


def test_accelerators_whose_devices_are_unknown_are_not_taken_for_one_kind(tmp_path):
    replicas(tmp_path, "x1", 1, 8, settings={"accelerator": "h100"})
    replicas(tmp_path, "x2", 2, 16, settings={"accelerator": "l4"})
    assert wattbench.load(tmp_path).scaling.empty


def test_a_number_in_the_name_of_an_endpoints_model_is_no_count_of_replicas(tmp_path):
    for count in (1, 4):
        replicas(tmp_path, f"h100-x{count}", count, 8 * count, endpoint=True, model="llama-3-1-8b")
    assert list(wattbench.load(tmp_path).scaling["replicas"]) == [1, 4]
