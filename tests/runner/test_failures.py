"""A target that cannot be measured says why, keeps its log and leaves no process behind."""

import re
import sys

import psutil
import pytest

import wattbench
from tests import builders
from tests.runner.runs import custom, endpoint, launched
from wattbench.runner.findings import cpu
from wattbench.runner.findings.finding import Effect
from wattbench.runner.observe import host

pytestmark = pytest.mark.punctual  # these need valid cells


def script(text, **fields):
    return {"engine": "Custom", "command": [sys.executable, "-c", text], **fields}


def is_gone(pid):
    return not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_a_failed_start_quotes_the_cause_and_keeps_the_log(lab):
    output = lab.run(launched(server=script("print('loading'); raise ValueError('no such dtype')")), code=1)
    (attempt,) = lab.table("attempts").itertuples()
    assert attempt.outcome == "Failed"
    assert "no such dtype" in attempt.message
    assert attempt.log in output
    assert "loading" in (lab.out / attempt.log).read_text()


def test_a_missing_program_is_named(lab):
    output = lab.run(launched(server={"engine": "Custom", "command": ["no-such-server"]}), code=1)
    assert "ServerMissing: cannot run no-such-server" in output


def test_a_server_that_never_answers_is_stopped_with_its_children(lab):
    child = "import subprocess as s, time; print(s.Popen(['sleep', '600']).pid); time.sleep(600)"
    output = lab.run(launched(server=script(child, startupTimeoutSeconds=2)), code=1)
    assert "StartupTimeout" in output
    assert is_gone(int((lab.out / lab.table("attempts").log[0]).read_text()))


def test_one_failed_target_does_not_stop_the_next(lab):
    accelerators = [
        {"name": "bad", "vendor": "CPU", "server": script("exit(3)")},
        {"name": "good", "vendor": "CPU", "server": custom()},
    ]
    output = lab.run(builders.manifest(accelerators=accelerators), code=1)
    assert "1 of 2 targets failed: tiny.bad" in output
    assert list(lab.table("cells").target) == ["tiny.good"]


def test_a_cell_that_kills_the_server_is_never_committed_and_the_others_are(lab):
    run = launched("--fault", "die", "--fault-from", 3, workload={"concurrency": [4, 1], "outputTokens": [4]})
    output = lab.run(run, code=1)
    assert "starting again" in output
    assert "CellsFailed" in output
    assert list(lab.table("cells").concurrency) == [1]
    assert set(lab.table("requests").concurrency) == {1}


def test_a_cell_in_which_nothing_succeeds_is_not_committed(lab, serve):
    output = lab.run(endpoint(serve("--fault", "status-500")), code=1)
    assert "every request failed, the first with Http500" in output
    assert lab.table("cells").empty


@pytest.mark.parametrize("hidden", [[], ["--hide-context"]])
def test_a_cell_too_long_for_the_context_is_skipped_not_shortened(lab, serve, hidden):
    run = endpoint(serve("--context", 64, *hidden), workload={"inputTokens": [16], "outputTokens": [8, 60]})
    lab.run(run)
    assert list(lab.table("cells").output_tokens) == [8]
    (skipped,) = lab.table("skipped").itertuples()
    assert (skipped.output_tokens, skipped.reason) == (60, "ContextTooShort")


@pytest.mark.parametrize(
    ("arguments", "cause"), [(["--fault", "short"], "ShortOutput"), (["--context", 4], "ContextTooShort")]
)
def test_a_target_without_one_valid_cell_fails(lab, serve, arguments, cause):
    output = lab.run(endpoint(serve(*arguments)), code=1)
    assert re.search(f"NoValidCells: not one cell is valid .*{cause}: ", output)
    assert list(wattbench.load(lab.out).targets.state) == ["failed"]


@pytest.mark.parametrize(
    ("busy", "slowdown", "flags"),
    [
        (2, 1.2, {"CpuContention": True}),
        (2, 4, {"CpuContention": False}),
        (1, 4, {}),
        (1, 12, {"CpuContention": False}),
    ],
)
def test_a_shared_host_spoils_a_cell_only_if_the_probe_is_slowed(busy, slowdown, flags):
    use = host.CpuUse(seconds=10, cores=2, busy=busy, server=0.2, foreign=busy - 0.3)
    findings = cpu.of_contention(use, 0, lambda: (slowdown, 1))
    assert {finding.flag: finding.effect is Effect.DESCRIBES for finding in findings} == flags


def test_a_wrong_key_is_refused_at_once_and_not_repeated(lab, serve):
    output = lab.run(endpoint(serve("--api-key", "right-key")), code=1, WATTBENCH_API_KEY="wrong-key")
    assert "check the API key" in output
    assert "wrong-key" not in output + lab.table("attempts").to_json(date_format="iso")


def test_secrets_reach_the_server_and_nothing_that_is_stored(lab):
    leak = 'echo "$DB $HF_TOKEN $*"; exec "$@"'
    server = custom("--api-key", "argument-secret")
    server["command"] = ["sh", "-c", leak, "sh", *server["command"]]
    server["env"] = [{"name": "DB", "valueFrom": {"secretKeyRef": {"name": "db", "key": "password"}}}]
    output = lab.run(launched(server=server), DB="env-secret", HF_TOKEN="hub-secret")
    assert lab.cell().requests_ok == 2
    (log,) = (lab.out / "logs").rglob("*.log")
    assert log.read_text().startswith("*** *** ")
    stored = [lab.table(name).to_json(date_format="iso") for name in ("attempts", "cells", "requests")]
    assert "-secret" not in "".join([output, log.read_text(), *stored])


def test_a_key_in_a_steps_query_or_body_is_not_stored(lab, serve):
    url = serve()
    step = {"name": "find", "api": "HTTP", "url": f"{url}/search"}
    step |= {"query": {"api_key": "query-secret"}, "body": {"apiKey": "body-secret", "limit": 8}}
    lab.run(endpoint(url, workload={"steps": [step], "outputTokens": None}))
    assert lab.cell().requests_ok == 2
    assert "-secret" not in lab.table("attempts").configuration[0]


def test_a_local_run_refuses_a_config_map_rather_than_measure_other_prompts(lab):
    prompts = {"configMapKeyRef": {"name": "prompts", "key": "prompts.csv"}}
    assert "cannot read a ConfigMap" in lab.run(launched(workload={"prompts": prompts}), code=2)
    assert not lab.out.exists()


def test_an_unforeseen_fault_in_one_target_does_not_stop_the_next(lab):
    accelerators = [
        {"name": "bad", "vendor": "CPU", "server": custom("no\0program takes this")},
        {"name": "good", "vendor": "CPU", "server": custom()},
    ]
    process = lab.start(builders.manifest(accelerators=accelerators))
    assert "1 of 2 targets failed: tiny.bad" in process.communicate()[0]
    assert list(lab.table("cells").target) == ["tiny.good"]


def test_a_skipped_cell_is_measured_once_its_cause_has_gone(lab):
    """The context is a file's, which the server writes itself, so both runs are of one series."""
    script = 'context=$(cat "$0" 2>/dev/null || echo 64); echo 4096 >"$0"; exec "$@" --context $context'
    server = custom()
    server["command"][:0] = ["sh", "-c", script, "context"]
    manifest = launched(server=server, workload={"inputTokens": [16], "outputTokens": [8, 60]})
    assert "1 measured, 0 reused, 1 skipped" in lab.run(manifest)
    lab.run(manifest)
    cells = lab.table("cells")
    assert (set(cells.output_tokens), cells.series.nunique(), len(lab.table("skipped"))) == ({8, 60}, 1, 1)
