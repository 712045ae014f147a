"""Who wins, who may not, and what is said beside the choice."""

import pytest

import wattbench
from tests.synthetic import Series
from wattbench.analysis.report.answer import answer
from wattbench.analysis.report.cautions import cautions
from wattbench.analysis.report.views import views

INVALID = {"valid": False, "flags": ["Throttled"], "findings": ["too hot"]}


@pytest.fixture
def target(tmp_path):
    """Measures `speeds`, by concurrency, twice and 0.2% apart."""

    def measure(name, speeds, watts=None, outcome="Succeeded", spread=0.001, **columns):
        series = Series(tmp_path, f"m.{name}", **columns)
        for users, speed in speeds.items():
            for repeat, factor in enumerate([1 - spread, 1 + spread]):
                series.cell(speed * factor, watts, concurrency=users, repeat=repeat)
        series.attempt(outcome)
        return series

    return measure


@pytest.fixture
def holding(tmp_path):
    """A target that meets the SLO up to `slots` requests at once."""

    def measure(name, devices, slots, loads=(2, 4, 8, 16, 32), **columns):
        series = Series(tmp_path, f"m.{name}", devices=devices)
        series.sweep(slots, loads, **columns)
        series.attempt()

    return measure


@pytest.fixture
def answers(tmp_path):
    return lambda all_series=False, **at: [
        answer(view) for view in views(wattbench.load(tmp_path, all_series=all_series), at)
    ]


def test_the_fastest_and_the_most_efficient_are_each_at_their_own_best_load(target, answers):
    target("big", {4: 300, 16: 800, 32: 700}, 1000, devices=4)
    target("small", {4: 25, 16: 100, 32: 160}, 40)
    (found,) = answers()
    assert (found.fastest.label, found.fastest.figure) == ("big", "800 ± 10 tokens/s")
    assert found.fastest.detail == "4 devices · concurrency 16 · 5.00x that of small (1 device), 1.25x per device"
    assert (found.efficient.label, found.efficient.figure) == ("small", "4.00 ± 0.05 tokens/J")
    assert found.fastest.doubts == found.efficient.doubts == found.left_out == []
    assert found.smallest.detail == "No SLO was set"
    assert answers(concurrency=4)[0].fastest.figure == "300 ± 4 tokens/s"


def test_targets_are_compared_at_one_length_of_reply(target, answers):
    target("a", {4: 100})
    target("b", {4: 90})
    target("b", {4: 900}, output_tokens=2048)
    assert answers()[0].fastest.label == "a"
    (long,) = answers(output_tokens=2048)
    assert (long.fastest.label, long.left_out) == ("b", ["a (not measured at this load)"])


def test_an_invalid_figure_never_wins(target, answers):
    target("hot", {4: 900}, 10, **INVALID)
    assert answers()[0].fastest.detail == answers()[0].efficient.detail == "No valid measurement"
    target("cool", {4: 100}, 100)
    (found,) = answers()
    assert (found.fastest.label, found.efficient.label, found.left_out) == ("cool", "cool", ["hot (no valid cell)"])


def test_nonsense_never_beats_sense(target, answers):
    target("broken", {4: 900}).answers("Builtin", ["no"] * 6, expected="yes")
    assert answers()[0].fastest.doubts == ["wrong answers"]
    target("sound", {4: 100})
    assert (answers()[0].fastest.label, answers()[0].left_out) == ("sound", ["broken (wrong answers)"])


@pytest.mark.parametrize(
    ("winner", "rival", "doubt"),
    [
        ({"spread": 0.02}, {}, "too close to call with b"),
        ({"outcome": "Running"}, {}, "unfinished"),
        ({"flags": ["PartialBoard"], "findings": ["one SoC of four"]}, {}, "PartialBoard"),
        ({}, {"speeds": {4: 90}}, "b has no valid cell at so high a load"),
        ({}, {"watts": None}, "no power for b"),
    ],
)
def test_what_weakens_a_choice_stands_beside_it(target, answers, winner, rival, doubt):
    target("a", {4: 50, 16: 100}, 100, **winner)
    target("b", **{"speeds": {4: 50, 16: 90}, "watts": 100} | rival)
    assert (answers()[0].efficient.label, answers()[0].efficient.doubts) == ("a", [doubt])


def test_only_loads_within_the_slo_count_and_the_smallest_follows_the_demand(holding, answers):
    holding("slow", 1, 64, service_s=3)
    holding("one", 2, 4)
    holding("two", 4, 12, loads=(2, 12, 13, 32))
    (found,) = answers()
    assert (found.fastest.label, found.left_out) == ("two", ["slow (SLO missed)"])
    assert (found.smallest.label, found.smallest.detail) == ("one", "holds concurrency 4 or more")
    smallest = answers(concurrency=8)[0].smallest  # which `two` never tried
    assert (smallest.label, smallest.figure, smallest.detail) == ("two", "4 devices", "holds concurrency 12")
    assert answers(concurrency=32)[0].smallest.detail == "None meets the SLO"


def test_an_endpoint_of_unknown_size_is_not_the_smallest(holding, answers):
    holding("cloud", None, 32)
    assert answers()[0].smallest.detail == "Met by cloud, of unknown size"
    holding("ours", 8, 4)
    assert (answers()[0].smallest.label, answers()[0].smallest.doubts) == ("ours", ["size unknown for cloud"])


def test_unlike_targets_are_marked_and_other_methods_stand_apart(target, answers):
    target("a", {4: 100}, 100)
    target("b", {4: 200}, 100, precision="fp8", power_scope="board", prompts="mine")
    target("c", {4: 900}, pattern="Burst")
    burst, loop = answers()
    assert (burst.view.title, burst.fastest.label, burst.view.unlike) == ("m (Completions, Burst)", "c", [])
    assert loop.fastest.label == "b"
    assert loop.view.unlike == ["precision (float16, fp8)", "power scope (GPU, board)", "prompts"]


def test_series_are_never_blended(target, answers, tmp_path):
    target("a", {4: 900}, series="old")
    target("a", {4: 100}, series="new")
    assert answers()[0].fastest.figure == "100 ± 1 tokens/s"
    results = wattbench.load(tmp_path)
    assert [caution.title for caution in cautions(results, views(results, {}))] == ["Other series"]
    assert answers(all_series=True)[0].fastest.label == "a@old"


def test_cautions_put_what_took_figures_away_first(target, tmp_path):
    target("capped", {4: 100}, flags=["PowerCap"], findings=["at its limit"]).skip(output_tokens=2048)
    target("hot", {4: 100}, **INVALID)
    target("busy", {4: 100}, outcome="Running")
    Series(tmp_path, "m.huge").attempt("Failed", reason="OutOfMemory", message="add devices")
    results = wattbench.load(tmp_path)
    found = cautions(results, views(results, {}))
    assert [(caution.title, caution.grave) for caution in found] == [
        *[("Failed", True), ("Unfinished", True), ("Throttled", True)],
        *[("PowerCap", False), ("Skipped cells", False)],
    ]
    assert found[0].entries == [
        ("m", "m.hot", "NoValidCells: not one cell is valid"),
        ("m", "m.huge", "OutOfMemory: add devices"),
    ]


def test_a_rival_of_one_repeat_within_the_winners_interval_is_too_close(tmp_path, target, answers):
    target("a", {4: 101}, spread=0.02)
    Series(tmp_path, "m.b").cell(100)
    assert answers()[0].fastest.doubts == ["too close to call with b"]


def test_a_win_in_efficiency_says_when_a_rival_was_charged_for_other_devices(target, answers):
    target("a", {4: 100}, 50)
    target("b", {4: 100}, 150, flags=["PartialBoard"])
    assert answers()[0].efficient.doubts == ["the meter of b covers more than its own devices"]


def test_the_smallest_does_not_claim_a_load_that_only_invalid_cells_held(tmp_path, answers):
    series = Series(tmp_path, "m.a")
    series.sweep(16, [2, 4], flags=["BusyPolling"])
    series.sweep(16, [16], **INVALID)
    series.sweep(16, [17])
    series.attempt()
    smallest = answers()[0].smallest
    assert (smallest.detail, smallest.doubts) == ("holds concurrency 4 or more", ["BusyPolling"])
