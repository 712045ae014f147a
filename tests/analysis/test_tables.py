"""The summary's figures, as DataFrames."""

import tempfile
from statistics import stdev

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wattbench
from tests.synthetic import Series, now
from wattbench.analysis.derive import points, study, troubles
from wattbench.analysis.read import series
from wattbench.api.errors import InputError
from wattbench.results.statistics import t_critical, variation


def select(root, **options):
    results = wattbench.load(root)
    return series.select(results.cells, results.skipped, results.attempts, **options)


def means(root, **options):
    return points.points(select(root, **options).cells)


def side(root, **wanted):
    return study.side_by_side(select(root).targets, means(root), study.choose_load(means(root), wanted))


def one(frame):
    [row] = frame.to_dict("records")
    return row


@pytest.fixture
def granite(tmp_path):
    """The study's row for granite-3.2-8b."""
    Series(tmp_path, "granite.a100", devices=4, vendor="NVIDIA").cell(318, 1246)
    Series(tmp_path, "granite.qaic", vendor="Qualcomm", precision="mxfp6").cell(25, 36, power_scope="board")
    return tmp_path


@settings(max_examples=15, deadline=None)
@given(st.lists(st.floats(1, 1e4), min_size=2, max_size=6))
def test_the_spread_of_repeats_is_the_one_the_runner_computes(speeds):
    with tempfile.TemporaryDirectory() as root:
        writer = Series(root)
        for repeat, speed in enumerate(speeds):
            writer.cell(speed, repeat=repeat)
        point = one(means(root))
    assert point["output_tokens_per_s"] == pytest.approx(sum(speeds) / len(speeds))
    half_width = t_critical(len(speeds) - 1) * stdev(speeds) / len(speeds) ** 0.5
    assert point["output_tokens_per_s_ci"] == pytest.approx(half_width, abs=1e-6)
    assert point["output_tokens_per_s_cv"] == pytest.approx(variation(speeds), abs=1e-6)


def test_every_axis_keeps_points_apart_and_repeats_may_differ(tmp_path):
    writer = Series(tmp_path)
    writer.cell(repeat=1)
    writer.cell()
    for axis in points.LOAD:
        writer.cell(**{axis: 7})
    found = means(tmp_path)
    assert sorted(found["repeats"]) == [1] * len(points.LOAD) + [2]
    assert list(found["output_tokens_per_s_ci"].isna()) == list(found["repeats"] == 1)


def test_an_invalid_repeat_is_left_out_but_its_errors_and_flags_are_not(tmp_path):
    writer = Series(tmp_path)
    writer.cell(100, slo_met=True)
    writer.cell(900, repeat=1, valid=False, slo_met=False, requests_failed=3, flags=["RequestErrors"])
    expected = {"output_tokens_per_s": 100, "repeats": 1, "repeats_invalid": 1, "valid": True, "slo_met": False}
    assert one(means(tmp_path)).items() >= (expected | {"requests_failed": 3, "flags": ["RequestErrors"]}).items()


def test_a_repeat_without_power_does_not_count_as_zero(tmp_path):
    writer = Series(tmp_path)
    writer.cell(100, 50)
    writer.cell(100, None, repeat=1)
    point = one(means(tmp_path))
    assert (point["power_mean_w"], point["tokens_per_joule"]) == (50, 2)
    assert pd.isna(point["power_mean_w_ci"])


def test_series_never_blend_and_the_one_worked_on_last_is_shown(tmp_path):
    old = Series(tmp_path, series="aaaaaaaa1")
    old.cell(100)
    Series(tmp_path, series="aaaaaaaa2").cell(200)
    assert one(means(tmp_path))["output_tokens_per_s"] == 200
    assert one(select(tmp_path).targets)["other_series"] == 1
    both = means(tmp_path, every=True).set_index("name")["output_tokens_per_s"].to_dict()
    assert both == {"llama.a100@aaaaaaaa1": 100, "llama.a100@aaaaaaaa2": 200}
    old.attempt()  # the edit was undone, and every cell reused
    assert one(means(tmp_path))["output_tokens_per_s"] == 100


def test_a_new_series_that_failed_does_not_show_the_old_figures(tmp_path):
    Series(tmp_path, series="old").cell(100)
    Series(tmp_path, series="new").attempt("Failed")
    assert means(tmp_path).empty
    assert one(select(tmp_path).targets).items() >= {"state": "failed", "other_series": 1}.items()


def test_two_runs_with_one_target_name_are_both_shown(tmp_path):
    for run in ("before", "after"):
        Series(tmp_path / run, series=run, run=run).cell()
    assert list(means([tmp_path / "before", tmp_path / "after"])["name"]) == ["after/llama.a100", "before/llama.a100"]


@pytest.mark.parametrize(
    ("attempts", "state"),
    [
        ([], "partial"),
        ([{"outcome": "Running"}], "partial"),
        ([{"outcome": "Interrupted"}], "partial"),
        ([{"outcome": "Failed"}], "failed"),
        ([{"outcome": "Running"}, {"outcome": "Failed"}, {}], "complete"),
        ([{}, {"outcome": "Running"}], "partial"),
        ([{}, {"outcome": "Failed", "series": None}], "failed"),
        ([{"outcome": "Failed", "series": None}, {}], "complete"),
        ([{"finished_at": now().replace(year=2030)}, {"outcome": "Interrupted"}], "complete"),
        ([{"cells_measured": 1, "cells_reused": 1}], "partial"),
    ],
)
def test_the_state_follows_the_attempts(tmp_path, attempts, state):
    writer = Series(tmp_path)
    writer.cell()
    for attempt in attempts:
        writer.attempt(**attempt)
    assert one(select(tmp_path).targets)["state"] == state


def test_findings_pair_each_flag_with_its_evidence_and_notice_two_drivers(tmp_path):
    writer = Series(tmp_path)
    writer.cell(flags=["Queueing", "ClientLag"], findings=["queue", "lag"], valid=False, driver_version="550")
    writer.cell(repeat=1, flags=["Queueing"], findings=["longer queue"], driver_version="570")
    found = troubles.findings(select(tmp_path)).set_index("flag")[["cells", "cells_invalid", "finding"]]
    assert list(found.loc["ClientLag"]) == [1, 1, "lag"]
    assert list(found.loc["Queueing"]) == [2, 1, "longer queue"]
    assert "550, 570" in found.loc["MixedEnvironment", "finding"]


def test_granite_is_35_times_lower_in_watts_and_2_7_times_as_efficient(granite):
    assert list(side(granite)["tokens_per_joule"]) == pytest.approx([0.255, 0.694], abs=0.0005)
    assert study.default_baseline(select(granite).targets) == "a100"
    row = one(study.ratios(side(granite), "a100"))
    assert (1 / row["watts_ratio"], row["efficiency_ratio"]) == pytest.approx((34.6, 2.72), abs=0.02)
    assert row["differs"] == ["precision mxfp6 vs float16", "power scope board vs GPU"]


def test_a_budget_takes_whole_copies_and_leaves_efficiency_alone(granite):
    def scaled(budget):
        table = study.equal_budget(side(granite), budget)
        return table[["devices", "output_tokens_per_s", "power_mean_w"]].fillna(-1).to_numpy().tolist()

    assert scaled(None) == [[4, 318, 1246], [4, 100, 144]]
    assert scaled(10) == [[8, 636, 2492], [10, 250, 360]]
    assert scaled(2) == [[0, -1, -1], [2, 50, 72]]
    assert list(study.equal_budget(side(granite), 10)["tokens_per_joule"]) == list(side(granite)["tokens_per_joule"])


def test_the_watts_of_a_partly_held_board_are_not_multiplied(tmp_path):
    Series(tmp_path, "m.qaic").cell(25, 148, flags=["PartialBoard"])
    row = one(study.equal_budget(side(tmp_path), 4))
    assert row["output_tokens_per_s"] == 100
    assert pd.isna(row["power_mean_w"]) and pd.isna(row["tokens_per_joule"])
    Series(tmp_path, "m.a100").cell(300, 300)
    assert one(study.ratios(side(tmp_path), "a100"))["shared_meter"]


@pytest.mark.parametrize("invalid", ["a100", "qaic"])
def test_invalid_figures_give_no_ratio_and_no_extrapolation(tmp_path, invalid):
    for accelerator in ("a100", "qaic"):
        Series(tmp_path, f"m.{accelerator}").cell(100, 50, valid=accelerator != invalid)
    assert study.ratios(side(tmp_path), "a100").filter(like="_ratio").isna().all(axis=None)
    assert one(study.equal_budget(side(tmp_path), 4).dropna())["name"] != f"m.{invalid}"


def test_a_variant_can_be_the_baseline(tmp_path):
    Series(tmp_path, "m.bf16", accelerator="h100").cell(100)
    Series(tmp_path, "m.fp8", accelerator="h100", precision=None, background_cpu_load=2).cell(150)
    row = one(study.ratios(side(tmp_path), "bf16"))
    assert (row["name"], row["speed_ratio"]) == ("m.fp8", 1.5)
    assert pd.isna(row["efficiency_ratio"])
    assert row["differs"] == ["precision unknown vs float16", "background CPU load 2 vs 0"]
    with pytest.raises(InputError, match="use one of bf16, fp8, h100"):
        study.ratios(side(tmp_path), "a100")


def test_the_load_is_the_one_most_targets_share_unless_another_is_asked_for(tmp_path):
    for target, loads in {"m.a": [1, 2, 4], "m.b": [1, 2]}.items():
        for concurrency in loads:
            Series(tmp_path, target).cell(concurrency=concurrency)
    assert list(side(tmp_path)["concurrency"]) == [2, 2]
    assert list(side(tmp_path, concurrency=4)["repeats"].isna()) == [False, True]
    with pytest.raises(InputError, match="no cell has concurrency=3; measured: concurrency 1, 2, 4"):
        side(tmp_path, concurrency=3)
