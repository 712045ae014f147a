"""Where the time goes, and what the answers were worth."""

import re
from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wattbench
from tests import synthetic
from tests.synthetic import Series
from tests.tune.folders import tuned
from wattbench.analysis.frames import records
from wattbench.analysis.results import DERIVED
from wattbench.analysis.terminal import summary
from wattbench.results.statistics import wilson
from wattbench.results.store import Store


def column(root, table, name):
    return [row[name] for row in records(getattr(wattbench.load(root), table))]


def test_every_table_has_rows_and_a_section_given_data_and_its_columns_without(tmp_path):
    Store(tmp_path / "empty")
    empty, full = wattbench.load(tmp_path / "empty"), wattbench.load(synthetic.showcase(tmp_path / "full"))
    of_a_tune = wattbench.load(tuned(tmp_path / "tune"))
    for name in DERIVED:
        table = getattr(of_a_tune if name in ("tunes", "trials") else full, name)
        assert getattr(empty, name).empty and list(getattr(empty, name)) == list(table)
        assert name in ("skips", "failures") or len(table)
    printed = summary.render(full)
    assert max(map(len, printed.splitlines())) <= 80 and not re.search(r"\b(nan|None)\b|<NA>", printed)
    for expected in (
        "Capacity with 95% of requests within latency 2.05 s",
        "agent.h100-x4 28 200 llm 1 95.0%",
        "a session takes 4.00 s (p95 4.00 s), with 20.0 tokens in and 200 out",
        "retrieve 1 0.120 3.0%",
        "J/item",
        "agent.h100-x1 4 200 0 100 1,880 20.0 2,000",
        "agent.h100-x4 Builtin 0/6 0.0% 0% to 39% 400 WrongAnswers",
        "agent.h100-x4 agent.h100-x1 Agreement 2/3",
        "agent.h100-x1 30.0 45.0 60.0 12.0 38.0 1.50 186",
    ):
        assert expected in " ".join(printed.split())


def test_steps_keep_their_order_and_leave_out_failed_sessions_and_invalid_repeats(tmp_path):
    writer = Series(tmp_path, api="Workflow", concurrency=1, output_tokens=None)
    writer.workflow([("search", 0.3, None), ("answer", 4.85, 50), ("answer", 4.85, 50)])
    writer.workflow([("search", 9, None), ("answer", 1, 50)], repeat=1, valid=False)
    lost = [{"request": 0, "step": step, "ok": step == "search", "latency_s": 60.0} for step in ("search", "answer")]
    writer.cell(repeat=2, raw={"spans": lost})
    assert column(tmp_path, "steps", "step") == ["search", "answer"]
    assert column(tmp_path, "steps", "share") == pytest.approx([0.03, 0.97])
    assert column(tmp_path, "steps", "calls_per_session") == [1, 2]
    assert column(tmp_path, "steps", "generated_tokens") == [None, 100]


def spans(*sessions):
    """Each session is its calls, as (step, sent, seconds)."""
    return [
        {"request": request, "step": step, "ok": True, "sent_s": sent, "latency_s": seconds}
        for request, calls in enumerate(sessions)
        for step, sent, seconds in calls
    ]


def test_a_step_that_some_sessions_never_call_is_averaged_over_all(tmp_path):
    writer = Series(tmp_path, api="Workflow", concurrency=1, output_tokens=None)
    writer.cell(raw={"spans": spans([("search", 0, 1), ("note", 1, 4), ("note", 1, 3)], [("search", 5, 1)])})
    writer.cell(raw={"spans": spans([("search", 0, 1)], [("search", 1, 1)])}, repeat=1)
    assert column(tmp_path, "steps", "calls_per_session") == [1, 0.5]
    assert column(tmp_path, "steps", "time_s") == [1, 1]


ROUNDS = st.lists(st.lists(st.integers(1, 9), min_size=1, max_size=3), min_size=1, max_size=2)  # each call's seconds


@settings(max_examples=15)
@given(st.lists(st.lists(ROUNDS, min_size=1, max_size=3), min_size=1, max_size=3))
def test_each_stage_counts_once_for_its_slowest_step(tmp_path_factory, stages):
    calls, times, now = [], [], 0
    for stage in stages:
        for rounds in stage:
            sent = now
            for lengths in rounds:
                calls += [(f"step-{len(times)}", sent, seconds) for seconds in lengths]
                sent += max(lengths)
            times.append(sent - now)
        now += max(times[-len(stage) :]) + 5  # with think time
    root = tmp_path_factory.mktemp("stages")
    Series(root, api="Workflow").cell(raw={"spans": spans(calls, calls)})
    steps = wattbench.load(root).steps
    assert list(steps.time_s) == times
    assert steps.waited_s.sum() == now - 5 * len(stages)
    assert (steps.waited_s.eq(0) | steps.waited_s.eq(steps.time_s)).all()


def test_no_call_hides_another_in_the_gantt_chart(tmp_path):
    calls = [("search", 0, 1), ("other", 0, 2), ("note", 2, 3), ("note", 2, 1), ("note", 2, 2), ("answer", 5, 1)]
    Series(tmp_path, api="Workflow").cell(raw={"spans": spans(calls, [("search", 0, 1), ("answer", 1, 1)])})
    figure = wattbench.load(tmp_path).figures("workflow")[0]
    boxes = [path.get_extents() for bars in figure.axes[0].collections for path in bars.get_paths()]
    assert sorted(round(box.height, 2) for box in boxes) == [0.27] * 6 + [0.8] * 2
    assert not any(one.padded(-0.01).overlaps(other) for one, other in combinations(boxes, 2))


def test_utilization_covers_the_window_and_weighs_devices_alike(tmp_path):
    readings = [("a", -0.1, 0.0), ("a", 1, 0.8), ("a", 2, 1.0), ("a", 10.1, 0.0), ("b", 5, 0.1), ("board", 5, None)]
    rows = [dict(zip(("device", "time_s", "utilization"), reading, strict=True)) for reading in readings]
    Series(tmp_path).cell(100, 50, raw={"power": rows})
    [row] = records(wattbench.load(tmp_path).utilization)
    assert [row[key] for key in ("component", "devices", "utilization", "utilization_max")] == pytest.approx(
        ["server", 2, 0.5, 0.9]
    )


def test_the_summary_opens_no_raw_file_of_a_load_that_it_does_not_show(tmp_path):
    writer = Series(tmp_path)
    writer.cell(100, 50, requests=2, concurrency=1)
    for path in [*(tmp_path / "power").glob("*_*"), *(tmp_path / "requests").glob("*_*")]:
        path.write_text("damaged")
    writer.cell(100, 50, requests=2)
    assert "Side by side" in summary.render(wattbench.load(tmp_path))


def test_a_servers_split_is_not_set_against_a_whole_session(tmp_path):
    Series(tmp_path).workflow([("a", 1, 5), ("b", 1, 5)], queue_mean_s=0.1, prefill_mean_s=0.1, decode_mean_s=0.7)
    assert (column(tmp_path, "latency_split", "decode_s"), column(tmp_path, "latency_split", "other_s")) == (
        [0.7],
        [None],
    )


def test_the_cold_start_is_the_first_launch_and_counts_the_weights_once(tmp_path):
    writer = Series(tmp_path)
    writer.attempt("Failed")
    writer.attempt("Interrupted", download_s=60, startup_s=50, weights_load_s=20)
    writer.attempt(startup_s=5)
    [row] = records(wattbench.load(tmp_path).cold_start)
    assert (row["engine_start_s"], row["total_s"], row["compile_s"]) == (30, 110, None)


@pytest.mark.parametrize(
    ("right", "asked", "interval"), [(81, 263, (0.2553, 0.3662)), (0, 20, (0, 0.1611)), (1, 29, (0.0061, 0.1718))]
)
def test_wilson_intervals_have_their_known_values(right, asked, interval):
    assert wilson(right, asked) == pytest.approx(interval, abs=1e-4)


def test_only_the_latest_questions_are_scored_and_failed_requests_are_counted_apart(tmp_path):
    writer = Series(tmp_path)
    writer.cell()
    writer.answers("User", ["no"] * 5, expected="yes", digest="old")
    writer.answers("User", ["yes", "no", None], expected="yes")
    writer.answers("Builtin", [None] * 6, expected="yes")
    assert column(tmp_path, "scores", "score") == [None, 0.5]
    assert column(tmp_path, "scores", "errors") == [6, 1]
    assert column(tmp_path, "findings", "flag") == []


def test_agreement_pairs_one_models_targets_on_the_same_questions(tmp_path):
    asked = {"m.a": ["abcd", "x", "y"], "m.b": ["abzz", "x", None], "m.c": ["abcd"], "n.a": ["abcd", "x", "y"]}
    for target, texts in asked.items():
        Series(tmp_path, target).cell()
        Series(tmp_path, target).answers("User", texts, expected="x", digest="other" if target == "m.c" else "set")
    results = wattbench.load(tmp_path)
    [row] = records(results.agreement)
    assert [row[key] for key in ("name", "other", "compared", "identical", "common_prefix")] == [
        "m.a",
        "m.b",
        2,
        1,
        0.75,
    ]
    assert "were asked other questions" in summary.render(results)
