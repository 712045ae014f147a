import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import wattbench as library
from tests.analysis.nights import nights
from tests.runner.runs import endpoint
from tests.synthetic import Series
from wattbench.analysis import tracking
from wattbench.api.errors import InputError


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return nights(tmp_path_factory.mktemp("nights"))


@pytest.fixture(scope="module")
def steps(folders):
    return library.load(sorted(folders)).trend.fillna({"verdict": "", "changed": ""})


def test_each_night_is_a_step_with_its_figures_and_what_changed(steps):
    assert list(steps.started_at.dt.day) == [1, 2, 3, 4, 5, 6, 7]
    assert list(steps.output_tokens_per_s.fillna(0)) == pytest.approx([100, 100, 120, 0, 90, 90, 50], rel=0.01)
    assert list(steps.changed) == [
        *("", "", "engine_version: 0.11.0 -> 0.12.0", "engine_version: 0.12.0 -> 0.12.1"),
        *("driver_version: 570.86 -> 580.65", "variant.max_num_seqs: 256 -> 64", "prompts: built-in -> long.csv"),
    ]


def test_a_step_is_held_to_the_last_valid_one_and_other_work_is_not_compared(steps):
    assert list(steps.verdict) == ["", "same", "improvement", "", "regression", "same", ""]
    assert steps.throughput_change[4] == pytest.approx(0.9 / 1.2 - 1, abs=0.01)
    assert (steps.note[3], steps.note[6]) == ("failed (ServerFailed)", "not compared: it differs in prompts")


def test_one_folder_of_all_the_nights_gives_the_same_steps(steps, tmp_path):
    together = library.load(nights(tmp_path, together=True)[0]).trend
    assert list(together.note) == list(steps.note)


def test_an_invalid_night_has_no_verdict_and_a_new_slo_is_a_change(tmp_path):
    for night, (valid, slo_s) in enumerate([(True, 2.1), (False, 2.1), (True, 4.1)]):
        series = Series(tmp_path, series=str(night))
        series.sweep(4, [2, 4, 8, 9], slo_s=slo_s, valid=valid)
        series.attempt(slo_percentile=95, slo_latency_s=slo_s)
    found = library.load(tmp_path).trend
    assert list(found.capacity.fillna(0)) == [4, 0, 8]
    assert ("INVALID" in found.note[1], found.changed[2]) == (True, "slo_latency_s: 2.1 -> 4.1")
    assert list(found.verdict.fillna("")) == ["", "", "same"]
    assert [
        bool(run.metrics) for run in sorted(tracking.runs(library.load(tmp_path)), key=lambda run: run.began_ms)
    ] == [*(True, False, True)]


def test_a_night_that_fails_before_it_has_a_series_is_a_step_of_its_own(tmp_path):
    series = Series(tmp_path)
    series.cell()
    series.attempt()
    series.attempt("Failed", series=None, reason="EndpointUnreachable")
    assert list(library.load(tmp_path).trend.note) == ["", "failed (EndpointUnreachable)"]


def test_the_command_prints_a_row_for_each_night_at_the_load_asked_for(wattbench, folders):
    lines = wattbench("trend", *folders, "--at", "concurrency=16").stdout.splitlines()
    assert "llama.a100 at concurrency=16, output_tokens=200" in lines
    assert float(next(line for line in lines if line.startswith("2026-03-03")).split()[2]) == pytest.approx(480, abs=3)
    assert max(map(len, lines)) <= 80


@pytest.mark.parametrize("options", [[], ["--mlflow", "mlruns"], ["--csv", "-", "--experiment", "a"]])
def test_export_needs_one_destination_that_can_work(wattbench, folders, options):
    done = wattbench("export", folders[0], *options)
    assert (done.returncode, "--mlflow" in done.stderr) == (2, True)


def test_the_nightly_example_takes_a_base_and_then_fails_on_a_slower_server(serve, tmp_path):
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    nightly = [Path(__file__).parents[2] / "scripts/nightly", "run.yaml", "all nights"]
    for itl, code, words in [(0.01, 0, "is the base"), (0.04, 1, "Regression in 1 target")]:
        (tmp_path / "run.yaml").write_text(json.dumps(endpoint(serve("--itl", itl))))
        done = subprocess.run(nightly, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert (done.returncode, words in done.stdout) == (code, True), done.stdout + done.stderr
    assert "worse: throughput" in done.stdout


def test_the_report_draws_the_valid_nights_and_breaks_the_line_at_other_work(folders, tmp_path):
    results = library.load(folders)
    (figure,) = results.figures("trend")
    drawn = [[round(y, -1) for y in line.get_ydata()] for line in figure.axes[0].lines]
    assert [100, 100, 120, 90, 90] in drawn and [50] in drawn
    assert "driver_version: 570.86 -&gt; 580.65" in results.report(tmp_path / "report.html").read_text()
    assert not library.load(folders[0]).figures("trend")


def test_a_fast_night_of_wrong_answers_is_no_gain_and_the_next_is_no_loss(tmp_path):
    for night, (speed, answer) in enumerate([(100, "yes"), (150, "no"), (100, "yes")]):
        series = Series(tmp_path, series=str(night))
        for repeat in range(3):
            series.cell(speed + repeat / 10, repeat=repeat)
        series.answers("Builtin", [answer] * 6, expected="yes")
        series.attempt()
    found = library.load(tmp_path).trend
    assert list(found.verdict.fillna("")) == ["", "regression", "same"]
    assert list(found.throughput_change.fillna(0)) == pytest.approx([0, 0, 0])


@pytest.mark.parametrize("character", "/#?[ \\")
def test_a_password_that_breaks_mlflows_address_is_refused_unsaid(folders, character):
    with pytest.raises(InputError, match="MLFLOW_TRACKING_PASSWORD") as refusal:
        tracking.export(library.load(folders[0]), f"http://name:s3c{character}ret@127.0.0.1:1")
    assert "s3c" not in str(refusal.value)
