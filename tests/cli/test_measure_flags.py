"""The flags of `measure` that say how to reach a server. None of these tests calls one."""

import sys

import pytest
import yaml

from tests.cli.test_measure_command import UNUSED
from wattbench.cli.flags import in_flags
from wattbench.cli.main import main


@pytest.fixture
def measure(monkeypatch, capsys, tmp_path):
    """Runs in this process, for speed. Gives the exit code and all that was printed."""

    def run(*flags):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["wattbench", "measure", "--model", "m", *flags])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, "".join(capsys.readouterr())

    return run


def test_each_flag_has_its_field(measure):
    flags = ["--name", "prod", "--header", "X-Tenant: a", "--header", "api-key", "--body", '{"seed": 1}', "--omit", "a"]
    flags += ["--ca", "ca.pem", "--client-cert", "me.pem", "--client-key", "me.key"]
    flags += ["--lengths", "natural", "--max-total-tokens", "5000", "--print-manifest"]
    spec = yaml.safe_load(measure(f"{UNUSED}/v3?v=1", *flags)[1])["spec"]
    from_a_secret = {"name": "api-key", "valueFrom": {"secretKeyRef": {"name": "headers", "key": "api-key"}}}
    endpoint = {
        "url": f"{UNUSED}/v3?v=1",
        "headers": [{"name": "X-Tenant", "value": "a"}, from_a_secret],
        "body": {"seed": 1},
        "omit": ["a"],
        "tls": {"ca": {"path": "ca.pem"}, "clientCertificate": {"path": "me.pem"}, "clientKey": {"path": "me.key"}},
    }
    assert spec["accelerators"] == [{"name": "prod", "endpoint": endpoint}]
    assert (spec["workload"]["lengths"], spec["workload"]["maxTotalTokens"]) == ("Natural", 5000)


@pytest.mark.parametrize(
    ("flags", "start"),
    [
        (["--name", "My Server"], "--name: 'My Server' is not allowed"),
        (["--header", "Host: x"], "--header: wattbench sets Host itself"),
        (["--header", "Bearer hunter2"], "--header: expected 'NAME: VALUE'"),
        (["--header", "Authorization: hunter2é"], "--header: the value is not allowed"),
        (["--header", "a: 1", "--header", "a: 2"], "--header: 'a' appears twice"),
        (["--header", "x-unset"], "WATTBENCH_HEADER_X_UNSET is not set; set it to the header's value"),
        (["--body", "{hunter2"], "--body: JSON is malformed"),
        (["--body", "[1]"], "--body: must be a mapping"),
        (["--body", '{"max_tokens": 1}'], "--body: wattbench sets max_tokens itself"),
        (["--omit", "stream"], "--omit: wattbench sets stream itself"),
        (["--ca", "missing.pem"], "--ca cannot be used (No such file"),
        (["--client-cert", __file__], "--client-cert cannot be used"),
        (["--client-key", "me.key"], "--client-key needs its --client-cert"),
        (["--lengths", "long"], "--lengths: 'long' is not allowed"),
        (["--max-total-tokens", "0"], "--max-total-tokens: 0 is too small"),
        (["--rate", "1", "--concurrency", "2"], "--concurrency is for the ClosedLoop"),
        (
            ["--input-tokens", "4", "--prompts", "a"],
            "--input-tokens makes synthetic prompts, so it cannot be used with --",
        ),
        ([f"{UNUSED}/b?key=hunter2"], "URL: replicas of one server take one query"),
        ([f"{UNUSED}?key=hunter2é"], "URL: the value is not allowed"),
    ],
)
def test_an_error_speaks_of_flags(measure, flags, start):
    code, said = measure(UNUSED, *flags)
    assert (code, said[: len(start) + 7]) == (2, f"error: {start}")
    assert ("spec." in said, "hunter2" in said) == (False, False)


@pytest.mark.parametrize(
    ("advice", "reworded"),
    [
        ("or else set `lengths: Natural`", "or else set `--lengths Natural`"),
        ("many have only `api: Chat`", "many have only `--api Chat`"),
        ("check `workload.api` and the log", "check --api and the log"),
        ("raise inputTokens", "raise --input-tokens"),
        ("raise requestTimeoutSeconds to wait", "raise requestTimeoutSeconds in a --workload file to wait"),
    ],
)
def test_advice_during_a_run_speaks_of_flags(advice, reworded):
    assert in_flags(advice) == reworded


def test_an_slo_in_a_workload_file_is_not_passed_over(measure, tmp_path):
    (path := tmp_path / "w.yaml").write_text("workload: {preset: Rag}\nslo: {ttftSeconds: 1}\n")
    assert "'slo' would not be used" in measure(UNUSED, "--workload", str(path))[1]


def test_a_printed_text_that_looks_like_a_number_stays_text(measure):
    assert "'1e6'" in measure(UNUSED, "--model", "m", "--body", '{"user": "1e6"}', "--print-manifest")[1]
