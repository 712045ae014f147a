"""The tables on what the runner really writes. A busy machine may spoil cells, so nothing here needs them valid."""

import json
import sys

import pytest

import wattbench as package
from tests.builders import manifest
from tests.conftest import SERVER
from wattbench.analysis.terminal import summary


@pytest.fixture
def measure(tmp_path, wattbench):
    def run(out="out", **fields):
        (tmp_path / "run.yaml").write_text(json.dumps(manifest(**fields)))
        done = wattbench("run", "run.yaml", "--out", out)
        assert done.returncode == 0, done.stderr
        return package.load(tmp_path / out)

    return run


def test_searches_give_the_slots_of_one_and_two_replicas(serve, measure):
    urls = [serve("--slots", 2, "--ttft", 0.3) for _ in range(2)]
    results = measure(
        accelerators=[{"name": f"x{count}", "endpoint": {"urls": urls[:count]}} for count in (1, 2)],
        workload={"concurrency": None, "outputTokens": [2]},
        slo={"latencySeconds": 0.55},
        search={"maxConcurrency": 8},
    )
    assert list(results.capacity["capacity"]) == list(results.scaling["capacity"]) == [2, 4]
    assert not results.capacity["lower_bound"].any()
    assert results.scaling["efficiency"].dropna().eq(1).all()
    assert results.latency_split["prefill_s"].between(0.29, 0.55).all()
    assert results.size(users=8)["replicas"].dropna().eq(4).all()
    assert results.size(users=8, latency=0.55)["copies"].equals(results.size(users=8)["copies"])


def test_a_workflow_built_as_3_and_97_percent_is_reported_so(serve, measure):
    steps = [
        {"name": "retrieve", "api": "Embeddings", "url": serve("--ttft", 0.06)},
        {"name": "answer", "outputTokens": 5},
    ]
    results = measure(
        accelerators=[{"name": "rag", "endpoint": {"url": serve("--ttft", 1.94, "--itl", 0)}}],
        workload={"steps": steps, "outputTokens": None},
    )
    assert list(results.steps["share"]) == pytest.approx([0.03, 0.97], abs=0.01)
    assert list(results.sessions["generated_tokens_per_session"]) == [5]
    assert "Workflow of tiny.rag" in summary.render(results)


def test_launched_servers_give_cold_starts_scores_and_agreement(measure):
    def accelerator(name):
        command = [sys.executable, str(SERVER), "--port", "{port}", "--answers", name, "--startup", "0.2"]
        return {"name": name, "vendor": "CPU", "server": {"engine": "Custom", "command": command}}

    results = measure(accelerators=[accelerator("continue"), accelerator("nonsense")])
    assert list(results.scores["score"]) == [1, 0]
    assert list(results.findings.query("flag == 'WrongAnswers'")["name"]) == ["tiny.nonsense"]
    assert list(results.agreement["compared"]) == [3]
    assert list(results.cold_start["engine_start_s"] >= 0.2) == [True, True]
