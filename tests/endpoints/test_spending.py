"""A paid API must not surprise."""

import json

import pytest

from tests.builders import manifest
from tests.endpoints import hosted
from tests.endpoints.driving import driver_for
from tests.load.loading import poisson
from tests.running import endpoint
from wattbench.api.errors import TargetError
from wattbench.cli import spending
from wattbench.traffic.budget import Budget
from wattbench.traffic.calls import Terms

LONG = {"minRequests": 10_000}
STEPS = [{"name": "open", "api": "Chat"}, {"name": "follow", "api": "Chat", "input": "Go on.", "history": True}]


@pytest.mark.parametrize(
    ("workload", "text", "system"),
    [
        ({"concurrency": [8]}, "Write an essay", 3),
        ({"concurrency": [8], "pattern": "Burst"}, "Write an essay", 3),
        (poisson(300), "Write an essay", 3),
        ({"concurrency": [8], "steps": STEPS, "api": None}, "Write an essay", 3),
        ({"concurrency": [8], "inputTokens": [60]}, "Hello", 3),
        ({"concurrency": [8]}, "1234567890" * 150, 3),
        ({"concurrency": [8]}, "Hello", 1500),
    ],
    ids=["closed", "burst", "open", "workflow", "synthetic", "a token for each byte", "a hidden system prompt"],
)
def test_the_servers_own_count_never_passes_the_limit(host, workload, text, system):
    server, budget = host(ttft_s=0.005, tpot_s=0, system=system), Budget(10_000)
    driver, cell = driver_for(server.url, Terms(budget=budget), [text], **workload | LONG)
    with pytest.raises(TargetError, match="of its 10,000 tokens") as stop:
        driver.measure(cell)
    assert stop.value.reason == "TokenLimitReached"
    assert 5_000 < server.billed == budget.spent <= 10_000


def test_hidden_reasoning_is_paid_for_and_refusals_are_not(host):
    server, budget = host(hosted.Gemini(thought=10), ttft_s=0), Budget(10_000)
    driver, cell = driver_for(f"{server.url}/v1beta/openai", Terms(budget=budget), outputTokens=[20])
    driver.measure(cell)
    assert (len(server.answered) < len(server.calls), budget.spent) == (True, server.billed)


def test_a_run_stops_cleanly_and_goes_on_when_the_limit_is_raised(host, measure):
    server = host(tpot_s=0)
    flags = [server.url, "--model", "big", "--input-tokens", 50, "--requests", 4, "--repeats", 6, "--max-total-tokens"]
    done = measure(*flags, 2000)
    kept = set(done.table("cells").query("valid").measurement_id)
    assert (done.code, "TokenLimitReached" in done.said, "raise --max-total-tokens" in done.said) == (1, True, True)
    assert 0 < len(done.table("cells")) < 6
    assert list(done.table("attempts").spent_tokens) == [server.billed]

    assert "TokenLimitReached" in measure(*flags, 2000).said
    assert server.billed <= 2000

    done = measure(*flags, 20_000)
    cells, attempts = done.table("cells"), done.table("attempts")
    assert "TokenLimitReached" not in done.said
    assert (cells.series.nunique(), cells.requests_failed.sum(), len(cells) >= 6) == (1, 0, True)
    assert kept <= set(cells.measurement_id)
    assert attempts.spent_tokens.max() == server.billed


def test_the_targets_share_the_limit(host, lab):
    servers = [host(ttft_s=0.005, tpot_s=0) for _ in "ab"]
    accelerators = [{"name": name, "endpoint": {"url": each.url}} for name, each in zip("ab", servers, strict=True)]
    workload = {"api": "Chat", "inputTokens": [40], "maxTotalTokens": 6000} | LONG
    assert lab.run(manifest(workload=workload, accelerators=accelerators), code=1).count("TokenLimitReached") == 2
    assert [2000 < each.billed <= 3000 for each in servers] == [True, True]


@pytest.mark.parametrize(
    "load",
    [
        pytest.param({"concurrency": [8], "minDurationSeconds": 2}, id="closed"),
        pytest.param(poisson(20, minDurationSeconds=2), id="open", marks=pytest.mark.punctual),
    ],
)
def test_plan_estimates_what_a_server_of_the_assumed_speed_counts(host, lab, wattbench, load):
    server = host(hosted.OpenVino(), ttft_s=spending.TTFT_S, tpot_s=1 / spending.TOKENS_PER_S)
    workload = load | {"api": "Chat", "outputTokens": [10], "warmupRequests": None, "maxTotalTokens": 10**6}
    lab.run(manifest(workload=workload, accelerators=endpoint(f"{server.url}/v3")))
    planned = json.loads(wattbench("plan", "run.yaml", "--json").stdout)
    assert planned["estimated_tokens"] == pytest.approx(server.billed, rel=0.2)
    assert "its share of maxTotalTokens is 1,000,000" in " ".join(planned["notes"])
