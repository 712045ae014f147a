"""The figures hold the measured values."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wattbench
from tests.report import studies
from tests.synthetic import Series
from wattbench.analysis.report import scales
from wattbench.analysis.report.chart import Axis, Chart, Line, Look, Plot
from wattbench.analysis.report.curves import pareto
from wattbench.api.errors import InputError
from wattbench.results.folders import Folder


def lines(axes, marker):
    return [line.get_xydata().tolist() for line in axes.lines if line.get_marker() == marker]


def words(axes):
    return [text.get_text() for text in axes.texts]


def test_load_curves_mark_the_interval_the_knee_the_capacity_and_the_slo(tmp_path):
    series = Series(tmp_path)
    series.sweep(4, [1, 2, 4, 8], slo_s=2.5)
    for repeat, speed in enumerate([390, 410]):
        series.cell(speed, concurrency=16, repeat=repeat)
    (chart,) = wattbench.load(tmp_path).figures("load")
    throughput, *_, latency = chart.axes
    assert lines(throughput, "o") == [[[1, 100], [2, 200], [4, 400], [8, 400], [16, 400]], [[4, 400]]]
    assert lines(throughput, "*") == [[[4, 400]]]
    assert np.array(lines(throughput, "None")[0][-3:-1]) == pytest.approx(np.array([[16, 272.9], [16, 527.1]]), abs=0.1)
    assert [[0, 2.5], [1, 2.5]] in lines(latency, "None")


def test_an_invalid_point_is_hollow_and_off_the_solid_line(tmp_path):
    series = Series(tmp_path)
    series.cell(100, concurrency=1)
    series.cell(900, concurrency=2, valid=False)
    (chart,) = wattbench.load(tmp_path).figures("load")
    dotted, solid, *_ = chart.axes[0].lines
    assert (dotted.get_markerfacecolor(), list(dotted.get_ydata())) == ("white", [100, 900])
    assert np.isnan(solid.get_ydata()[1])


def test_the_heat_map_has_each_load_in_its_place(tmp_path):
    series = Series(tmp_path)
    for users, length in [(1, 10), (1, 200), (4, 10)]:
        series.cell(users * length, concurrency=users, output_tokens=length, valid=users == 1)
    (chart,) = wattbench.load(tmp_path).figures("matrix")
    assert {text.get_position(): text.get_text() for text in chart.axes[0].texts} == {
        (0, 0): "10.0",
        (1, 0): "200",
        (0, 1): "40.0✕",
    }
    assert chart.axes[0].collections[0].get_array().tolist() == [[10, 200], [None, None]]


def test_power_is_of_the_cells_own_scope_and_a_long_cell_is_averaged(tmp_path):
    readings = [
        {"time_s": step / 100, "device": device, "scope": scope, "power_w": watts + 10 * (-1) ** step}
        for device, scope, watts in [("board-0", "board", 150), ("soc-0", "SoC", 30)]
        for step in range(900)
    ]
    Series(tmp_path).cell(100, 150, power_scope="board", raw={"power": readings})
    (chart,) = wattbench.load(tmp_path).figures("power")
    (line,) = chart.axes[0].lines
    assert list(line.get_ydata()) == [150] * 150


def test_the_other_figures_agree_with_their_tables(showcase):
    results = wattbench.load(showcase)
    (efficiency,) = results.figures("efficiency", model="agent")
    assert words(efficiency.axes[0]) == ["1.33 (GPU)", "1.33 (GPU)", "1.17 (wrong answers)"]
    (scaling,) = results.figures("scaling")
    assert [list(line.get_ydata()) for line in scaling.axes[0].lines] == [[8, 16, 32], [8, 16, 28]]
    gantt, steps = results.figures("workflow")
    spans = [path.get_extents().intervalx for part in gantt.axes[0].collections for path in part.get_paths()]
    assert np.array(sorted(map(tuple, spans))[:3]) == pytest.approx(np.array([[0, 0.12], [0.12, 2.06], [2.06, 4]]))
    assert [bar.get_width() for bar in steps.axes[0].patches] == pytest.approx([0.12, 3.88])
    (start,) = results.figures("cold_start")
    assert [bar.get_width() for bar in start.axes[0].patches[:6]] == [30, 45, 60, 12, 38, 1.5]
    assert [words(chart.axes[0])[-1] for chart in results.figures("quality")] == ["0 of 6", "14 of 20", "6 of 6"]


def test_a_trace_has_no_load_axis_and_still_gets_an_answer(tmp_path):
    series = Series(tmp_path, pattern="Trace", concurrency=None, output_tokens=None)
    series.cell(100, 50, slo_percentile=95, slo_ttft_s=1, slo_met=True)
    results = wattbench.load(tmp_path)
    assert [chart.axes[0].get_xlabel() for chart in results.figures()] == ["Tokens per joule"]
    assert "1 device</span>" in results.report(tmp_path / "report.html").read_text()


@given(st.lists(st.tuples(st.integers(1, 6), st.integers(1, 6), st.booleans())))
def test_the_frontier_is_the_valid_points_that_nothing_beats(found):
    valid = {(x, y) for x, y, ok in found if ok}
    unbeaten = {(x, y) for x, y in valid if not any(a >= x and b >= y for a, b in valid - {(x, y)})}
    front = pareto([{"x": x, "y": y, "valid": ok} for x, y, ok in found], "x", "y")
    assert [(row["x"], row["y"]) for row in front] == sorted(unbeaten, reverse=True)


def test_no_chunk_times_are_read(showcase, tmp_path, monkeypatch):
    asked, read = [], Folder.read
    monkeypatch.setattr(Folder, "read", lambda *call: asked.append(call[1::2]) or read(*call))
    wattbench.load(showcase).report(tmp_path / "report.html")
    raw = [call for call in asked if call[0] in ("requests", "spans")]
    assert {table for table, _ in raw} == {"spans", "requests"}  # the last for the classes of a mix
    assert all(columns and "chunk_times_s" not in columns for _, columns in raw)


@pytest.mark.parametrize(
    ("sections", "model", "message"),
    [
        (["heat"], None, "the sections are accelerators, "),
        ([], "llama", "the models are agent, encoder, mixed, rag"),
    ],
)
def test_an_unknown_name_lists_the_choices(showcase, sections, model, message):
    with pytest.raises(InputError, match=message):
        wattbench.load(showcase).figures(*sections, model=model)


def test_no_figure_ranks_wrong_answers_or_a_shared_meter_unmarked(tmp_path):
    for name, speed, answer, flags in [("broken", 900, "no", []), ("sound", 100, "yes", ["PartialBoard"])]:
        series = Series(tmp_path, f"m.{name}", power_scope="board", flags=flags)
        series.cell(speed, 100)
        series.answers("Builtin", [answer] * 5 + [None], expected="yes")
    results = wattbench.load(tmp_path)
    efficiency, frontier, quality = results.figures("efficiency", "frontier", "quality")
    assert words(efficiency.axes[0]) == ["1.00 (shared board)", "9.00 (wrong answers)"]
    (front,) = (line for line in frontier.axes[0].lines if line.get_drawstyle() == "steps-post")
    assert front.get_xydata().tolist() == [[100, 1]]
    assert words(quality.axes[0]) == ["0 of 5, 1 failed", "5 of 5, 1 failed"]
    page = results.report(tmp_path / "report.html").read_text()
    assert "broken (wrong answers)" in page and "partial, WrongAnswers" in page


def test_no_cross_is_drawn_on_a_targets_best_point(tmp_path):
    Series(tmp_path, "m.flat").sweep(4, [1, 4, 8], watts=100)  # at 8 it does the work of 4, too slowly
    rising = Series(tmp_path, "m.rising")
    for users in (1, 8):
        rising.cell(100 * users, 100, concurrency=users, slo_latency_s=9, slo_met=users == 1)
    (chart,) = wattbench.load(tmp_path).figures("frontier")
    assert lines(chart.axes[0], "x") == [[[800, 8]]]


def test_accelerators_are_compared_over_all_models_whole_and_for_each_device(tmp_path):
    for model, scale in {"large": 1, "small": 100}.items():
        Series(tmp_path, f"{model}.a100", devices=4).cell(800 * scale, 1000)
        Series(tmp_path, f"{model}.slower", accelerator="a100", devices=1).cell(300 * scale, 1000)
        Series(tmp_path, f"{model}.qaic").cell(100 * scale, 50, valid=model == "large")
    (chart,) = wattbench.load(tmp_path).figures("accelerators")
    whole, each, energy = chart.axes
    assert [label.get_text() for label in whole.get_yticklabels()] == ["large", "small"]
    assert (lines(whole, "o"), lines(whole, "s")) == ([[[800, 0]], [[80_000, 1]]], [[[100, 0]]])
    assert (lines(each, "o")[0], lines(energy, "s")) == ([[300, 0]], [[[2, 0]]])
    assert (whole.get_xscale(), whole.get_xlabel()) == ("log", "Tokens/s (log scale)")


def test_charts_side_by_side_share_their_scales(tmp_path):
    for model, service_s in {"a": 1, "b": 3}.items():
        Series(tmp_path, f"{model}.gpu").sweep(2, [1, 2], service_s=service_s, slo_s=None, watts=100 * service_s)
    for section in ("efficiency", "frontier"):
        first, second = (chart.axes[0] for chart in wattbench.load(tmp_path).figures(section))
        assert list(first.get_xticks()) == list(second.get_xticks())
        assert (first.get_xlim(), first.get_ylim()) == (second.get_xlim(), second.get_ylim())


@given(st.lists(st.floats(1e-6, 1e9), min_size=1), st.booleans(), st.booleans())
def test_a_scale_holds_its_values_and_has_ticks(values, log, levels):
    axis = Axis("", log=log, levels=levels)
    scale = scales.fit([Chart("", "", "", [Plot("", axis, axis, [Line(values, values, Look())])])])[axis]
    assert all(map(scale.holds, values))
    assert 1 <= len(scale.ticks) <= 16
    assert all(float(label.replace(",", "")) == pytest.approx(value) for value, label in scale.ticks)


def test_a_mix_shows_which_class_sets_the_capacity(tmp_path):
    _, l4 = wattbench.load(studies.mix(tmp_path)).figures("mix")
    within, ttft, _ = l4.axes
    assert lines(within, "o") == [[[2, 100], [8, 100], [16, 0], [32, 0]]]
    assert lines(within, "s") == [[[2, 100], [8, 100], [16, 100], [32, 0]]]
    assert lines(ttft, "s")[0][1] == pytest.approx([8, 1.8])
