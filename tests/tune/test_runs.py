"""Whole tunes, of a server that really starts, fails and answers."""

import json
import shlex
import sys
from pathlib import Path

import pytest
import yaml

from tests.fakes import nvml
from tests.mixes.test_traces import write
from tests.runner.runs import launched
from wattbench import load as load_results

SEQS, CACHE = "--max-num-seqs", "--kv-cache-dtype"
SERVER = {
    "engine": "Custom",
    "command": [sys.executable, str(Path(__file__).with_name("server.py")), "--port", "{port}"],
}


def manifest(parameters, args=(SEQS, "2"), **tune):
    """A request takes 90 ms, and one that must wait for another misses the SLO."""
    variant = {"args": list(args), "tune": {"parameters": parameters} | tune}
    workload = {"concurrency": [2, 8], "repeats": None}
    return launched(server=SERVER, variant=variant, workload=workload, slo={"ttftSeconds": 0.07, "percentile": 60})


@pytest.fixture
def launches(lab, monkeypatch):
    monkeypatch.setenv("LAUNCHES", str(file := lab.folder / "launches"))
    return lambda: file.read_text().splitlines()


@pytest.mark.punctual
def test_a_killed_tune_resumes_and_confirms_the_best_setting_that_answers_rightly(lab, launches):
    tune = manifest({SEQS: [2, 8, 64], CACHE: ["auto", "int2"]}, (SEQS, "2", CACHE, "auto"))
    process = lab.start(tune)
    next(line for line in process.stdout if "launch 3 of at most 20" in line)
    next(line for line in process.stdout if "WarmingUp" in line or "cannot win" in line)
    process.kill()
    process.wait()
    before = launches()
    assert load_results(lab.out).capacity.empty
    assert load_results(lab.out).tunes.note.tolist() == ["not finished"]

    lab.run(tune, code=0)
    results = load_results(lab.out)
    assert len(launches()) - len(results.launches) in (0, 1)
    assert before[1] not in launches()[2:-2]
    trials = {tuple(json.loads(row.parameters).values()): row for row in results.trials.itertuples()}
    assert [setting for setting, row in trials.items() if row.best] == [(8, "auto")]
    assert [row.outcome for (seqs, cache), row in trials.items() if cache == "int2" and seqs < 64] == ["WrongAnswers"]
    assert trials[64, "auto"].reason == "OutOfMemory"

    (found,), (capacity,) = results.tunes.itertuples(), results.capacity.itertuples()
    assert found.gain_low < 3 < found.gain_high  # four times the sequences
    assert found.gain == pytest.approx(3, rel=0.15)
    assert (capacity.capacity, capacity.state) == (8, "complete")
    assert set(results.selection.cells.launch) == {len(results.launches) - 1}
    assert yaml.safe_load(found.variant)[0]["args"] == [CACHE, "auto", SEQS, "8"]
    assert found.command.endswith(f"{SEQS} 8")

    count = len(launches())
    assert "a gain of" in lab.run(tune, code=0)
    assert len(launches()) == count
    assert load_results(lab.out).targets.state.tolist() == ["complete"]


@pytest.mark.punctual
def test_a_start_that_talks_nonsense_loses_to_a_slower_setting(lab, launches):
    tune = manifest({CACHE: ["auto", "int2"]}, (CACHE, "int2"))
    tune["spec"]["workload"]["concurrency"] = [2]
    assert "the winner works, and the starting settings failed (WrongAnswers)" in lab.run(tune, code=0)
    assert launches() == [f"{CACHE} {each}" for each in ("int2", "auto", "auto")]


@pytest.mark.punctual
def test_efficiency_from_flags_fails_where_the_window_is_too_short_for_the_meter(wattbench, launches, tmp_path):
    served = ["--engine", "custom", "--command", shlex.join(SERVER["command"]), "--devices", 2]
    flags = (
        "--parameter replicas=1,2 --objective efficiency --concurrency 2 --output-tokens 8 --duration 0 --slo-ttft 1"
    )
    meter = nvml.build(tmp_path) | {"STANDIN_GPUS": "2", "STANDIN_STATE": str(tmp_path / "state")}
    said = wattbench("tune", "m", *served, *flags.split(), "--slo-percentile=10", env=meter).stderr
    assert "PowerMeterMissing: Efficiency needs the power at the capacity" in said
    assert "lengthen the window (--duration" in said
    assert len(launches()) == 1


@pytest.mark.punctual
def test_a_confirming_launch_with_no_valid_cell_is_made_again(lab, launches):
    tune = manifest({SEQS: [8]})
    tune["spec"]["workload"]["repeats"] = 1
    assert "failed: NoValidCells" in lab.run(tune, code=1, SPOILED_LAUNCH="3")
    assert "a gain of" in lab.run(tune, code=0, SPOILED_LAUNCH="3")
    assert launches() == [f"{SEQS} {each}" for each in (2, 8, 8, 8, 2)]


@pytest.mark.punctual
@pytest.mark.parametrize(
    "workload",
    [
        {"api": "Rerank", "batchSize": [2]},
        {"steps": [{"name": "a", "api": "Embeddings"}, {"name": "b", "outputTokens": 1}], "minDurationSeconds": 1},
        {"pattern": "Trace", "concurrency": None, "trace": {"path": "t.jsonl", "speed": [1, 4]}},
    ],
    ids=["encoder", "workflow", "trace"],
)
def test_other_workloads_are_tuned(lab, workload):
    """A call takes 0.1 s. One slot holds the lighter load, and only more hold four times that."""
    write(lab.folder / "t.jsonl", [(number / 6, 10, 1) for number in range(16)])
    variant = {"args": ["--slots", "1"], "tune": {"parameters": {"--slots": [8]}}}
    slo = {"latencySeconds": 0.17 * len(workload.get("steps", "a")), "percentile": 60}
    workload = {"concurrency": [1, 4], "outputTokens": None} | workload
    lab.run(launched("--ttft", 0.1, "--answers", "continue", variant=variant, workload=workload, slo=slo), code=0)
    assert load_results(lab.out).tunes.gain.tolist() == [pytest.approx(3, rel=0.2)]


def test_if_nothing_starts_it_fails_with_the_first_cause_and_tries_again_when_asked(lab, launches):
    tune = manifest({SEQS: [1, 2, 8]})
    said = lab.run(tune, code=1, TOO_MANY="1").splitlines()[-1]
    assert "failed: OutOfMemory: none of 2 launches" in said
    assert "with 2 sequences" in said
    assert launches() == [f"{SEQS} 2", f"{SEQS} 1"]  # and never 8, which needs more
    results = load_results(lab.out)
    assert (results.targets.state.tolist(), results.failures.reason.tolist()) == (["failed"], ["OutOfMemory"])
    lab.run(tune, code=1, TOO_MANY="1")
    assert len(launches()) == 4


def test_a_flag_that_the_server_does_not_know_ends_the_tune_at_once(lab, launches):
    said = lab.run(manifest({"--max-seqs": [1, 2, 4, 8]}, (SEQS, "64")), code=1)
    assert "BadArgument: the server does not know --max-seqs" in said
    assert "launch 3" not in said


def test_efficiency_needs_a_meter_before_any_launch(lab, launches, tmp_path):
    said = lab.run(manifest({SEQS: [8]}, objective="Efficiency"), code=1)
    assert "PowerMeterMissing" in said
    assert not (lab.folder / "launches").exists()


@pytest.mark.parametrize(
    ("parameters", "said"),
    [
        ({"maxNumSeqs": [4, 8], "--idle-flg": [1, 2]}, "the server does not know --idle-flg;"),
        ({"--idle-flag": [4, "many"]}, "refuses a value of --idle-flag in tune.parameters: error: argument"),
    ],
)
def test_what_the_installed_engine_refuses_is_an_error_before_any_launch(lab, launches, parameters, said):
    tune = manifest(parameters)
    tune["spec"]["accelerators"][0]["server"] = {"command": SERVER["command"][:2]}  # as vLLM
    tune["spec"]["models"][0]["source"] = str(lab.folder)
    (lab.folder / "config.json").write_text("{}")
    output = lab.run(tune, code=1)
    assert said in output.partition("failed: BadArgument: ")[2]
    assert "launch 1" not in output
    assert not (lab.folder / "launches").exists()
