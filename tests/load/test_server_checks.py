"""The checks that rest on a server's own figures: from its stream, from its metrics, or recorded as not run."""

import time
from contextlib import contextmanager

import httpx
import pytest

from tests.builders import target
from tests.load.loading import bodies, measure, prepared, whole
from tests.runner.runs import NOISE, endpoint
from tests.synthetic import Series
from wattbench import load
from wattbench.analysis.terminal import summary
from wattbench.runner.commit import rows
from wattbench.runner.findings import cache, requests
from wattbench.runner.observe import scrape
from wattbench.runner.observe.scrape import Metrics, Scrape, Scraper
from wattbench.runner.serve.servers import Servers


@contextmanager
def scraper_of(*urls):
    with httpx.Client(trust_env=False, timeout=10) as http:
        yield Scraper(Servers(list(urls), "m", http))


def test_a_cache_that_only_the_stream_tells_of_makes_the_cell_invalid(lab, serve):
    lab.run(endpoint(serve("--fault", "stated-cache", "--metrics", "none"), workload={"inputTokens": [40]}))
    cell = lab.cell()
    assert (set(lab.findings()) - NOISE, cell.valid, cell.prefix_cache_hit_rate) == ({"PrefixCacheHits"}, False, 0.5)
    assert list(cell.unchecked) == ["ForeignTraffic"]


@pytest.mark.parametrize(("reuse", "rate"), [("Prevented", 0), ("Allowed", 0.5)])
def test_a_cache_that_a_request_can_turn_off_is_off_unless_it_is_wanted(serve, reuse, rate):
    window = measure(serve("--fault", "prompt-cache"), inputTokens=[40], prefixReuse=reuse)
    assert cache.hit_rates(window, Metrics()).reported == rate


@pytest.mark.parametrize(("first_scrape_before", "enough"), [(0, True), (-1, False)])
def test_counters_that_saw_only_the_end_of_a_window_do_not_give_its_hit_rate(serve, first_scrape_before, enough):
    window = measure(serve(), inputTokens=[40], minRequests=4)
    scrapes = [Scrape(window.replies[first_scrape_before].sent, 0, {})]
    assert cache.stand_for(window, Metrics(1, scrapes, {"prefix_cache_queries": 40})) == enough


def test_later_turns_of_a_chat_still_reuse_its_earlier_ones(serve):
    url = serve("--fault", "prompt-cache")
    measure(url, concurrency=[1], steps=[{"name": "open"}, {"name": "follow", "input": "Go on.", "history": True}])
    assert [body.get("cache_prompt") for body in bodies(url, 2)] == [False, None]


def test_a_server_that_refuses_the_field_or_states_no_cache_is_not_sent_it(serve):
    for url in (serve("--fault", "stated-cache", "--dialect", "plain"), serve()):
        assert {reply.error for reply in measure(url).everything} == {None}
        assert "cache_prompt" not in bodies(url)[-1]


@pytest.mark.parametrize("slo", [{"ttftSeconds": 10}, {"tpotSeconds": 10}])
def test_hidden_reasoning_gives_no_times_and_meets_no_limit_by_accident(serve, slo):
    url = serve("--fault", "hidden-reasoning", "--ttft", 0.16)
    window = measure(url, api="Chat", concurrency=[1])
    row = rows.of_window(window, target(slo=slo))
    assert [finding.flag for finding in requests.of_replies(window)] == ["UnseenTokens"]
    assert (row.get("ttft_p50_s"), row.get("tpot_p50_s"), row["slo_met"]) == (None, None, False)
    assert (row["generated_tokens"], row["latency_p50_s"] > 0.16) == (8, True)


@pytest.mark.parametrize(
    ("failures", "unchecked"),
    [((2,), [[], []]), ((0, 1), [[], []]), ((scrape.TRIES,), [["ForeignTraffic", "PrefixCacheHits"], []])],
    ids=["a first scrape", "of one replica", "every try for one cell"],
)
def test_failed_scrapes_do_not_turn_the_checks_off(serve, failures, unchecked):
    urls = [serve("--metrics-failures", count) for count in failures]
    driver, cell = prepared(*urls)
    with scraper_of(*urls) as scraper:
        for expected in unchecked:
            with scraper.watch() as metrics:
                window = driver.measure(cell)
            assert requests.unchecked(window, metrics) == expected
    assert metrics.growth["generated_tokens"] == window.load_tokens


@pytest.mark.parametrize("status", [200, 404, 501])
def test_a_server_without_metrics_is_asked_once_for_each_cell(scripted, status):
    asked = []
    with scraper_of(scripted(whole(b"nothing", status))) as scraper:
        scraper._servers.http.event_hooks["request"].append(asked.append)
        with scraper.watch() as metrics:
            pass
    assert (len(asked), metrics.scrapes) == (1, [])


def test_metrics_that_hang_are_waited_for_only_once(scripted, monkeypatch):
    monkeypatch.setattr(scrape, "PATIENCE_S", 1)
    monkeypatch.setattr(scrape, "BRIEF_PATIENCE_S", 0.1)
    spent = []
    with scraper_of(*[scripted(60)] * 8) as scraper:
        for _ in range(2):
            began = time.monotonic()
            with scraper.watch():
                spent.append(time.monotonic() - began)
    assert 1 <= spent[0] < 5
    assert spent[1] < 0.7


def test_a_session_with_a_hidden_step_has_no_tpot(serve):
    url = serve("--fault", "hidden-reasoning", "--fault-from", 4)
    [session] = measure(url, concurrency=[1], steps=[{"name": "a"}, {"name": "b"}]).replies
    assert [span.unseen for span in session.spans] == [False, True]
    assert session.tpot_s is None


def test_a_run_says_once_what_was_not_checked(lab, serve):
    output = lab.run(endpoint(serve("--metrics", "none"), workload={"repeats": 3}))
    assert output.count("not checked, for want of the server's figures: ForeignTraffic and PrefixCacheHits") == 1


def test_the_summary_says_once_what_was_not_checked(tmp_path, capsys):
    both = ["ForeignTraffic", "PrefixCacheHits"]
    for name, cells in {"m.a": [both, both], "m.b": [both], "m.c": [[], both[:1]], "m.d": [[]], "m.e": [None]}.items():
        series = Series(tmp_path, name)
        for repeat, unchecked in enumerate(cells):
            series.cell(repeat=repeat, unchecked=unchecked)
    print(summary.render(load(tmp_path)))
    printed = " ".join(capsys.readouterr().out.split())
    assert "figures: ForeignTraffic and PrefixCacheHits (m.a, m.b)" in printed
    assert "figures: ForeignTraffic in 1 cell (m.c)" in printed
    assert (printed.count("Not checked"), "Findings" in printed) == (2, False)
