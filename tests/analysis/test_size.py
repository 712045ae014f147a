"""Sizing, against figures worked out by hand."""

import json
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

import wattbench as package
from tests import synthetic
from tests.synthetic import Series
from wattbench.analysis.sizing import size_text
from wattbench.analysis.sizing.demand import Demand
from wattbench.api.errors import InputError

PAGE = (Path(__file__).parents[2] / "docs/decide.md").read_text()
SLO = {"slo_percentile": 95, "slo_latency_s": 5.1}


def example(root, target="llama.h100", **columns):
    """The measurements of the page's worked example."""
    writer = Series(root, target, **{"devices": 2, "idle_power_w": 200} | SLO | columns)
    for users, speed, watts, verdict in re.findall(r"^\| (\d+) \| (\d+) \| (\d+) \| (met|missed) \|", PAGE, re.M):
        for repeat in range(2):
            writer.cell(int(speed), int(watts), concurrency=int(users), repeat=repeat, slo_met=verdict == "met")
    writer.attempt()


def sized(root, **demand):
    table = package.load(root).size(**demand)
    assert not re.search(r"\b(nan|None)\b|<NA>", size_text.plain(table, Demand(**demand), []))
    [row] = table.to_dict("records")
    return row


def test_the_pages_command_gives_the_pages_results(tmp_path, wattbench):
    example(tmp_path / "results/first")
    command = shlex.split(re.search(r"^wattbench (size .*)", PAGE, re.M)[1])
    expected = re.findall(r"^\| `(\w+)` \| [^|]+ \| ([\d,.]+) \|$", PAGE, re.M)
    assert len(expected) == 12
    [row] = json.loads(wattbench(*command, "--json").stdout)["targets"]
    for column, result in expected:
        assert row[column] == pytest.approx(float(result.replace(",", "")), rel=2e-5), column
    printed = " ".join(wattbench(*command).stdout.split())
    assert "llama.h100 16 8 8 16 16 5.70 6.40 extrapolated" in printed
    assert "llama.h100 31,974 286,715 12,790 4.25 190" in printed
    assert "accelerators' alone" in printed


def test_the_pages_python_runs(tmp_path, monkeypatch, capsys):
    for folder in ("first", "base", "new"):
        example(tmp_path / "results" / folder)
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", PAGE, re.S)[1], {})
    assert re.search(r"llama.h100 +16 +5.7\nFalse", capsys.readouterr().out)
    assert list(pd.read_csv("capacity.csv")["capacity"]) == [16]


@pytest.mark.parametrize(
    ("demand", "copies"), [({"users": 16}, 1), ({"users": 17}, 2), ({"users": 800, "spare": 0.1}, 55)]
)
def test_copies_are_rounded_up_and_no_further(tmp_path, demand, copies):
    example(tmp_path)
    row = sized(tmp_path, **demand)
    assert (row["copies"], row["extrapolated"]) == (copies, copies > 1)


def test_a_light_demand_draws_little_more_than_idle(tmp_path):
    example(tmp_path)
    assert sized(tmp_path, users=2)["kw"] == pytest.approx(0.3)


def test_random_arrivals_are_not_promised_what_a_closed_loop_held(tmp_path):
    example(tmp_path)
    row = sized(tmp_path, rate=32)
    assert pd.isna(row["copies"]) and "measure with `pattern: Poisson`" in row["note"]


def test_open_loop_results_size_a_rate_and_not_users(tmp_path):
    writer = Series(tmp_path, pattern="Poisson", concurrency=None, **SLO)
    for rate in (2.0, 4.0, 8.0):
        writer.cell(200 * rate, 300, offered_requests_per_s=rate, slo_met=rate < 8)
    row = sized(tmp_path, rate=10)
    assert row["copies"] == 3
    assert "8 requests/s missed the SLO" in row["note"] and "partial" in row["note"]
    assert "give --rate" in sized(tmp_path, users=10)["note"]


def test_four_socs_make_a_card_and_a_shared_meter_gives_no_energy_or_cost(tmp_path):
    example(tmp_path, "llama.qaic", devices=1, device_model="Cloud AI 100 Ultra", flags=["PartialBoard"])
    row = sized(tmp_path, users=80, kwh_price=0.2, card_prices={"qaic": 1})
    assert (row["devices"], row["cards"]) == (5, 2)
    assert pd.isna([row["kw"], row["kwh_per_year"], row["cost_per_year"]]).all()


def test_unmeasured_idle_power_is_not_taken_for_zero(tmp_path):
    example(tmp_path, idle_power_w=None)
    assert sized(tmp_path, users=16)["kwh_per_year"] == pytest.approx(7008)
    assert pd.isna(sized(tmp_path, users=16, duty=0.5)["kwh_per_year"])
    light = sized(tmp_path, users=2)
    assert light["kw"] == 0.6 and "that of a heavier load" in light["note"]


def test_a_rate_that_was_offered_but_not_held_is_no_capacity(tmp_path):
    writer = Series(tmp_path, pattern="Poisson", concurrency=None, latency_mean_s=1)
    writer.cell(offered_requests_per_s=8.0, requests_per_s=8)
    writer.cell(offered_requests_per_s=30.0, requests_per_s=20, flags=["Overloaded"], latency_mean_s=5)
    assert sized(tmp_path, rate=30)["copies"] == 4


def test_a_target_without_a_price_does_not_look_cheapest(tmp_path):
    example(tmp_path)
    example(tmp_path, "llama.a100")
    table = package.load(tmp_path).size(users=16, kwh_price=0.2, card_prices={"h100": 2}).set_index("accelerator")
    assert table["cost_per_year"].isna().to_dict() == {"a100": True, "h100": False}


@pytest.mark.parametrize(
    ("columns", "reason"),
    [({"slo_met": False} | SLO, "even the lightest"), ({"slo_met": True, "valid": False} | SLO, "INVALID")],
)
def test_nothing_is_sized_on_a_miss_or_an_invalid_cell(tmp_path, columns, reason):
    Series(tmp_path).cell(100, 50, **columns)
    row = sized(tmp_path, users=10)
    assert pd.isna(row["copies"]) and reason in row["note"]


def test_with_no_slo_the_knee_is_used_and_a_new_slo_is_judged_from_the_requests(tmp_path):
    writer = Series(tmp_path, devices=0)
    for users, speed in {1: 100, 4: 400, 8: 400, 16: 400}.items():  # latencies of 2, 2, 4 and 8 s
        writer.cell(speed, concurrency=users, requests=60)
    row = sized(tmp_path, users=40, card_prices={"a100": 1})
    assert (row["copies"], row["cards"], row["cost_per_year"]) == (10, 0, 87_600)
    assert "no SLO" in row["basis"] and "no power" in row["note"]
    assert sized(tmp_path, users=40, latency=5)["copies"] == 5
    assert sized(tmp_path, users=40, latency=9, ttft=0.15, percentile=90)["copies"] == 10
    assert "of the 299 that its percentile needs" in sized(tmp_path, users=40, latency=5, percentile=99)["note"]
    with pytest.raises(InputError, match="needs a limit"):
        sized(tmp_path, users=40, percentile=99)


def test_one_new_limit_keeps_the_runs_others(tmp_path):
    writer = Series(tmp_path, **SLO)
    for users in (4, 8, 16):  # latencies of 2, 4 and 8 s
        writer.cell(400, concurrency=users, requests=60, slo_met=users < 16)
    row = sized(tmp_path, users=40, ttft=1)
    assert (row["capacity"], row["basis"]) == (8, "95% of requests within TTFT 1 s, latency 5.1 s")


def test_a_price_of_electricity_needs_power_and_leaves_the_cards_cost(tmp_path):
    Series(tmp_path, "llama.api").cell(concurrency=16)
    with pytest.raises(InputError, match="no power was measured"):
        sized(tmp_path, users=16, kwh_price=0.2)
    example(tmp_path)
    table = package.load(tmp_path).size(users=16, kwh_price=0.2, card_prices={"api": 1, "h100": 2})
    row = table.set_index("accelerator").loc["api"]
    assert (pd.isna(row["cost_per_year"]), row["card_cost_per_year"], "no total cost" in row["note"]) == (
        True,
        8760,
        True,
    )


def test_measured_poor_scaling_wrong_answers_and_encoders_are_shown(tmp_path):
    results = package.load(synthetic.showcase(tmp_path))
    notes = results.size(users=100).set_index("name")["note"]
    assert "counted at 88% of its capacity, as agent.h100-x4 scaled no better" in notes["agent.h100-x1"]
    assert notes["agent.h100-x4"] == "29 users missed the SLO: p95 latency 2.07 s is 1.05% over 2.05 s; WrongAnswers"
    assert "not measured with this shape" in notes["encoder.h100"]
    encoder = results.size(users=8, at={"batch_size": 1}).set_index("name").loc["encoder.h100"]
    assert (encoder["unit"], encoder["units_per_s"]) == ("items", 800)


@pytest.mark.parametrize(
    ("demand", "message"),
    [
        ({}, "either --users"),
        ({"users": 1, "rate": 1}, "either --users"),
        ({"users": 0}, "above 0"),
        ({"rate": float("nan")}, "above 0"),
        ({"users": 1, "duty": 40}, "0.4 or 40%"),
        ({"users": 1, "spare": 25}, "0.25 or 25%"),
        ({"users": 1, "kwh_price": -1}, "0 or more"),
        ({"users": 1, "percentile": 0.95, "ttft": 1}, "such as 95"),
        ({"users": 1, "card_prices": {"b200": 1}}, "use h100"),
        ({"users": 1, "at": {"concurrency": 8}}, "shape of a request"),
        ({"users": 1, "at": {"output_tokens": 7}}, "measured: output_tokens 200"),
        ({"users": 1, "latency": 1}, "`requests` table"),
    ],
)
def test_a_bad_demand_is_refused_with_the_fix(tmp_path, demand, message):
    example(tmp_path)
    with pytest.raises(InputError, match=message):
        package.load(tmp_path).size(**demand)


def test_a_sizing_names_the_flags_of_the_loads_that_it_rests_on(tmp_path):
    writer = Series(tmp_path, **SLO)
    writer.cell(concurrency=1, slo_met=True, flags=["UnusedDevice"])
    writer.cell(concurrency=2, slo_met=False, flags=["Queueing"])
    note = sized(tmp_path, users=10)["note"]
    assert "UnusedDevice" in note and "Queueing" not in note


def test_a_target_that_is_not_sized_names_what_spoiled_it(tmp_path):
    example(tmp_path, valid=False, flags=["Throttled"])
    assert re.fullmatch("not sized: INVALID; [^;]*; failed; Throttled", sized(tmp_path, users=10)["note"])


def test_a_sizing_says_when_series_are_hidden_or_folders_pooled(tmp_path):
    example(tmp_path / "a", series="old")
    example(tmp_path / "a", engine_version="1")
    example(tmp_path / "b", engine_version="2")
    note = sized([tmp_path / "a", tmp_path / "b"], users=10)["note"]
    assert note.endswith("; MixedEnvironment; Pooled; the latest of several series")


def test_the_peak_is_the_highest_draw_up_to_the_capacity(tmp_path):
    writer = Series(tmp_path, **SLO)
    for users, watts in {4: 400, 8: 300, 16: 900}.items():
        writer.cell(100, watts, concurrency=users, slo_met=users < 16)
    row = sized(tmp_path, users=4)
    assert (row["kw"], row["peak_kw"]) == (0.4, 0.4)
