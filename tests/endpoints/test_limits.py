"""A 429 is a rate limit, and never the server's capacity."""

import time
from email.utils import formatdate

import pandas as pd
import pytest

import wattbench as api
from tests.builders import manifest
from tests.endpoints import hosted
from tests.endpoints.driving import driver_for
from tests.load.loading import poisson
from tests.running import endpoint
from wattbench.api.errors import TargetError
from wattbench.http.replies import Reply

AT_ONCE = {"retry-after": "0"}


def refusing(*numbers, headers=lambda: AT_ONCE):
    """Of the calls that the server would have answered, counted from 0."""
    return lambda server, _: headers() if sum(c.status in (200, 429) for c in server.calls) in numbers else None


def run_of(server, workload, **spec):
    return manifest(workload={"api": "Chat", "outputTokens": [2]} | workload, accelerators=endpoint(server.url), **spec)


@pytest.mark.parametrize(
    ("header", "wait_s"), [("7", 7), ("0.5 ", 0.5), (None, 1), ("soon", 1), ("-3", 1), ("1 Jan 99999 00:00:00 GMT", 1)]
)
def test_retry_after_counts_from_the_refusal(header, wait_s):
    reply = Reply()
    reply.end, reply.retry_after = 100, header
    assert reply.retry_at == 100 + wait_s


def test_a_date_is_kept_however_long_the_load_took_to_drain():
    reply = Reply()
    reply.end, reply.retry_after = time.monotonic() - 20, formatdate(time.time() + 30, usegmt=True)
    assert reply.retry_at - time.monotonic() == pytest.approx(29.5, abs=1)


@pytest.mark.parametrize(
    ("workload", "retry_after"),
    [
        ({"concurrency": [2], "minRequests": 12}, lambda: "1"),
        (poisson(60, minRequests=20), lambda: formatdate(time.time() + 2, usegmt=True)),
    ],
    ids=["closed loop and seconds", "open loop and a date"],
)
def test_a_429_ends_the_load_and_the_next_cell_waits(host, lab, workload, retry_after):
    said = []
    server = host(limit=refusing(8, headers=lambda: said.append(retry_after()) or {"retry-after": said[0]}))
    lab.run(run_of(server, workload | {"repeats": 2}))
    first, second = lab.table("cells").sort_values("repeat").itertuples()
    finding = dict(zip(first.flags, first.findings, strict=True))["RateLimited"]
    assert (first.valid, f"Retry-After: {said[0]}" in finding) == (False, True)
    assert {"RequestErrors", "Overloaded"}.isdisjoint(first.flags)
    assert ("RateLimited" in second.flags, second.requests_failed) == (False, 0)
    after_s = [call.at - server.calls[8].at for call in server.calls[9:]]
    assert sum(each < 1 for each in after_s) < first.requests_ok + 4 < len(after_s)
    assert [each for each in after_s if 0.5 < each < 1] == []


def test_a_429_in_the_warm_up_is_waited_out(host, lab):
    server = host(limit=refusing(3, headers=lambda: {"retry-after": "1"}))
    lab.run(run_of(server, {"warmupRequests": 4, "concurrency": [1]}))
    assert server.calls[4].at - server.calls[3].at >= 1
    assert "RateLimited" not in lab.findings()


@pytest.mark.parametrize("dialect", [hosted.OpenAi, hosted.Anthropic])
def test_a_429_is_not_taken_for_the_answer_to_a_probe(host, dialect):
    """Whether it takes a field, whether it forces lengths, and which words are one token."""
    server = host(dialect(), ttft_s=0, limit=refusing(0, 2, 3, 6, 8))
    driver, cell = driver_for(server.url, inputTokens=[60])
    assert driver.lengths == "Natural"
    assert driver.synthetic.words == driver_for(host(dialect(), ttft_s=0).url)[0].synthetic.words
    server.limit = None
    assert [reply.prompt_tokens for reply in driver.measure(cell).succeeded] == [60]


def test_a_429_never_leaves_a_refused_field_in_the_dialect(host):
    class LimitsFirst(hosted.OpenAi):
        has_limited = False

        def refusal(self, call):
            if "cache_prompt" in call.body and not self.has_limited:
                self.has_limited = True
                return 429, hosted.error("Rate limit reached"), AT_ONCE
            return super().refusal(call)

    server = host(LimitsFirst(), ttft_s=0)
    driver, cell = driver_for(server.url)
    assert (server.api.has_limited, len(driver.measure(cell).succeeded)) == (True, 1)


@pytest.mark.parametrize(("retry_after", "calls"), [("0", 3), ("3600", 1)])
def test_a_lasting_limit_fails_the_target_for_now(host, retry_after, calls):
    server = host(limit=lambda *_: {"retry-after": retry_after})
    with pytest.raises(TargetError, match=f"Retry-After: {retry_after}; .* that is a rate limit") as refused:
        driver_for(server.url)
    assert (refused.value.permanent, len(server.calls)) == (False, calls)


def test_a_429_within_a_stream_is_a_rate_limit_too(host):
    server = host(ttft_s=0)
    driver, cell = driver_for(server.url)
    server.api.events = lambda _: [(0, {"choices": [], "error": {"code": 429, "message": "Rate limit exceeded"}})]
    assert len(driver.measure(cell).rate_limited) == 1


def only_a_lower_bound(lab):
    [row] = api.load(lab.out).capacity.itertuples()
    assert pd.isna(row.capacity_high) and pd.isna(row.saturated_requests_per_s)
    assert (row.limit, row.lower_bound) == ("rate limit", True)
    assert "met a rate limit (429), so the server's own capacity is unknown" in row.note
    return row


@pytest.mark.punctual
def test_a_search_for_users_stops_below_the_limit(host, lab, wattbench):
    server = host(ttft_s=0.1, limit=lambda server, _: AT_ONCE if server.in_flight >= 5 else None)
    slo = {"latencySeconds": 5, "percentile": 50}
    lab.run(run_of(server, {"concurrency": None}, slo=slo, search={"maxConcurrency": 8}))
    assert only_a_lower_bound(lab).capacity == 5
    assert ">=5" in wattbench("summary", "out").stdout
    assert "own capacity is unknown" in " ".join(wattbench("size", "out", "--users", 50).stdout.split())


@pytest.mark.punctual
def test_a_search_for_a_rate_goes_on_after_a_closed_loop_met_the_limit(host, lab):
    """Four users finish under 20 requests a second. Once their cell is stored, everything is refused."""

    def limit(*_):
        return AT_ONCE if any(lab.out.glob("cells/*_c4-*")) else None

    server, slo = host(ttft_s=0.2, limit=limit), {"latencySeconds": 5, "percentile": 50}
    lab.run(run_of(server, poisson(21, repeats=2), slo=slo, search={"maxRequestsPerSecond": 100}))
    row = only_a_lower_bound(lab)
    assert row.capacity == 21 < row.first_miss


def test_a_rate_is_tried_although_one_user_who_never_pauses_met_the_limit(host, lab):
    """The server takes the three first requests alone."""
    server = host(limit=lambda server, _: AT_ONCE if len(server.answered) >= 3 else None)
    workload = poisson(1) | {"requestsPerSecond": None}
    lab.run(run_of(server, workload, slo={"latencySeconds": 5}, search={"maxRequestsPerSecond": 100}), code=1)
    [row] = api.load(lab.out).capacity.itertuples()
    assert lab.table("cells").offered_requests_per_s.notna().any()
    assert (pd.isna(row.capacity), pd.isna(row.capacity_high)) == (True, True)
    assert ("rate limit" in row.note, "missed the SLO" in row.note) == (True, False)


def test_a_question_that_meets_a_429_is_asked_again_and_a_lasting_limit_stores_no_score(host):
    server = host(ttft_s=0, tpot_s=0)
    driver, _ = driver_for(server.url)
    first = len(server.calls)
    server.limit = lambda server, _: AT_ONCE if 1 <= len(server.calls) - first <= 4 else None
    assert [reply.ok for reply in driver.ask(["One?", "Two?", "Three?"], 2)] == [True] * 3
    assert [call.status for call in server.calls[first:]].count(429) == 4
    server.limit = lambda *_: AT_ONCE
    with pytest.raises(TargetError, match=r"a question was refused .* that is a rate limit") as refused:
        driver.ask(["One?"], 2)
    assert not refused.value.permanent
