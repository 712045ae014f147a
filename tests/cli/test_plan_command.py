import json
from pathlib import Path

import pytest
import yaml

from tests.builders import manifest, target
from wattbench import plan
from wattbench.api.manifest import read
from wattbench.cli.forecast import check_files, forecast

EXAMPLES = Path(__file__).parents[2] / "manifests"
FILES = Path(__file__).parents[1] / "load/files"


@pytest.fixture
def planned(wattbench, tmp_path):
    def run(*flags, **spec):
        (tmp_path / "runs").mkdir(exist_ok=True)
        (tmp_path / "runs/run.yaml").write_text(yaml.dump(manifest(**spec)))
        return wattbench("plan", "runs/run.yaml", *flags)

    return run


def test_device_hours_leave_out_cells_that_cannot_fit(planned):
    variant = {"name": "x4", "accelerator": "gpu", "devices": 2, "replicas": 2}
    spec = {
        "accelerators": [{"name": "gpu", "vendor": "NVIDIA"}],
        "models": [{"name": "m", "source": "a/b", "args": ["--max-model-len", "1K"], "variants": [variant]}],
        "workload": {"outputTokens": [24, 25], "inputTokens": [1000], "repeats": 3, "minDurationSeconds": 500},
        "power": {"idleSeconds": 300},
    }
    (target,) = json.loads(planned("--json", **spec).stdout)["targets"]
    assert (target["name"], target["devices"], target["cells"], target["skipped_cells"]) == ("m.x4", 4, 6, 3)
    assert target["least_device_hours"] == 4 * (3 * 500 + 300) / 3600
    shown = planned(**spec).stdout
    assert "m.x4 skips: 1000 tokens in, 25 tokens out does not fit a context of 1024" in shown
    assert "2.00 device-hours" in shown
    assert "for local runs only: spec.results" in shown


def test_a_bad_manifest_exits_with_2_and_no_traceback(planned):
    done = planned(workload={"concurency": [1]})
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.endswith("spec.workload.concurency: unknown field; did you mean concurrency?\n")
    assert done.stderr.count("\n") == 1


def test_prompts_are_read_from_beside_the_manifest(planned, tmp_path):
    workload = {"prompts": {"path": "p.csv"}}
    assert "p.csv: cannot be read" in planned(workload=workload).stderr
    assert "must be on the results claim" in planned(workload=workload, results={"claimName": "r"}).stdout
    (tmp_path / "runs/p.csv").write_text("prompt\none\ntwo\n")
    assert "prompts: 2 in p.csv" in planned(workload=workload).stdout


def test_it_shows_the_column_the_first_prompt_and_what_was_left_out(planned, tmp_path):
    rows = ["Monday", "user,message", "u1," + "long " * 20, "u2,", "u3,\x1b[2JWhere is my order?"]
    (tmp_path / "p.csv").write_text("\n".join(rows))
    spec = {"workload": {"prompts": {"path": "../p.csv"}, "maxPromptCharacters": 50}}
    notes = [
        "prompts: 2 in ../p.csv",
        "prompts: 'user' holds names or ids, such as 'u1', so it is passed over",
        "prompts: read from 'message'; not from 'user'",
        "prompts: left out 1 row above the header",
        "prompts: left out 1 row with no prompt",
        "prompts: left out 1 over maxPromptCharacters, which leaves 1",
        r"prompts: the first is '\x1b[2JWhere is my order?'",
    ]
    assert "\n".join(notes) in planned(**spec).stdout
    assert json.loads(planned("--json", **spec).stdout)["notes"][:-1] == notes


def test_it_shows_a_traces_unit_and_span_and_counts_its_hours(planned, tmp_path):
    (tmp_path / "t.csv").write_text((FILES / "trace-failed-rows.csv").read_text() + "1801,GPT-4,5,5,10,API log\n")
    workload = {"pattern": "Trace", "trace": {"path": "../t.csv"}, "outputTokens": None, "concurrency": None}
    quality = {"questions": {"path": str(FILES / "questions-context.csv")}}
    report = json.loads(planned("--json", workload=workload | {"repeats": 2}, quality=quality).stdout)
    assert set(report["notes"]) >= {
        "trace: 4 in ../t.csv",
        "trace: left out 1 row with a length of 0, as failed requests have",
        "trace: 'Timestamp' holds seconds, as in BurstGPT",
        "trace: spans 1,800 s (0:30:00); the longest input has 55 tokens and the longest output 15",
        "questions: read from 'context', 'question', 'answer'",
        r"questions: the first is 'The depot is in Lima.\n\nWhere is the depot?', expecting 'Lima'",
    }
    assert report["targets"][0]["least_hours"] == pytest.approx(1, abs=0.01)
    small = planned(workload=workload, models=[{"name": "m", "source": "a/b", "maxModelLen": 63}]).stdout
    assert "skips: the trace's longest request, of 64 tokens, does not fit a context of 63" in small


def test_a_fault_in_a_trace_is_found_before_the_run(planned, tmp_path):
    (tmp_path / "t.csv").write_text("time_s,input_tokens,output_tokens\n0,5,5\n1,many,5\n")
    done = planned(
        workload={"pattern": "Trace", "trace": {"path": "../t.csv"}, "outputTokens": None, "concurrency": None}
    )
    assert (done.returncode, "t.csv, line 3" in done.stderr) == (2, True)


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.yaml")), ids=lambda path: path.name)
def test_every_example_plans(path):
    assert plan.targets(read(path))


def test_the_study_is_24_like_for_like_targets():
    targets = plan.targets(read(EXAMPLES / "paper.yaml"))
    gpus, socs = targets[::2], targets[1::2]
    assert [target.devices for target in gpus] == [4, 4, 4, 4, 4, 4, 8, 8, 4, 8, 8, 8]
    assert [target.devices for target in socs] == [1, 1, 4, 4, 4, 4, 4, 8, 4, 8, 8, 4]
    for gpu, soc in zip(gpus, socs, strict=True):
        assert (gpu.accelerator.vendor, soc.accelerator.vendor) == ("NVIDIA", "Qualcomm")
        assert gpu.variant.max_num_seqs == soc.variant.max_num_seqs in (1, 2, 4)
        assert gpu.variant.dtype == soc.variant.dtype == "float16"
        assert (gpu.workload.pattern, gpu.cell_count) == ("Burst", 6 * 5 * 3)


def test_a_tune_over_a_searched_trace_takes_as_long_whatever_its_top_speed(tmp_path):
    (tmp_path / "t.csv").write_text("time_s,input_tokens,output_tokens\n0,5,5\n360,5,5\n")
    workload = {"pattern": "Trace", "trace": {"path": "t.csv"}, "outputTokens": None, "concurrency": None}
    variant = {"name": "v", "accelerator": "cpu", "tune": {"parameters": {"maxNumSeqs": [4, 8]}}}
    spec = {"workload": workload, "models": [{"name": "m", "source": "m", "variants": [variant]}]}
    for top in (2, 100):
        tuned = target(**spec, slo={"ttftSeconds": 1}, search={"maxSpeed": top})
        found = forecast(tuned, check_files(tuned, tmp_path, on_cluster=False))
        assert found["most_hours"] == pytest.approx(5 * 180 / 3600 + (3 * 10 + 2 * 24) * 0.1)
