"""What saturates first, on services whose bottleneck is known."""

import wattbench as package
from tests.synthetic import Series
from wattbench.analysis.frames import records
from wattbench.analysis.terminal import summary

LOADS = [1, 4, 8, 9, 16]


def found(root, *columns):
    return [tuple(row.values()) for row in records(package.load(root).saturation, columns)]


def test_the_component_that_fills_up_is_named_in_the_summary_and_the_report(tmp_path):
    Series(tmp_path, "rag.a").sweep(8, LOADS, watts=600, busy={"llm": 0.6, "reranker": 0.95})
    Series(tmp_path, "rag.b").sweep(8, LOADS, watts=600, busy={"llm": 0.6, "reranker": 0.3})
    Series(tmp_path, "rag.c").sweep(32, LOADS, watts=600, busy={"llm": 0.95})  # it never misses
    assert found(tmp_path, "name", "load", "component", "full_from", "delayed", "added_s", "note") == [
        ("rag.a", 9, "reranker", 8, "queue", 0.25, ""),
        ("rag.b", 9, None, None, "queue", 0.25, "no device was over 60% busy"),
    ]
    results = package.load(tmp_path)
    assert "rag.a 200 9 reranker 95.0% 8 queue 0.250 100.0%" in " ".join(summary.render(results).split())
    assert "reranker" in results.report(tmp_path / "r.html").read_text().split("What saturates first")[1]


def test_the_step_that_slows_is_named_and_not_the_longest(tmp_path):
    writer = Series(tmp_path, "agent.a", slo_percentile=95, slo_latency_s=6.0)
    for users, waits in {1: 0.1, 8: 0.2, 16: 2.1}.items():
        steps = [("retrieve", waits, None), ("answer", 5.0, 100)]
        for repeat in range(2):
            writer.workflow(steps, sessions=60, concurrency=users, repeat=repeat, slo_met=users < 16)
    assert found(tmp_path, "load", "delayed", "added_share") == [(16, "retrieve", 1)]


def test_a_client_that_falls_behind_is_not_taken_for_the_server(tmp_path):
    writer = Series(tmp_path, "llama.a")
    writer.sweep(32, LOADS)
    writer.sweep(32, [64], valid=False, flags=["ClientLag"], findings=["late"])
    assert found(tmp_path, "load", "component", "delayed") == [(64, "load generator", None)]


def test_a_server_that_fails_requests_is_not_taken_for_the_client(tmp_path):
    writer = Series(tmp_path, "llama.a")
    writer.sweep(32, [1, 4, 8])
    writer.sweep(8, [16], valid=False, flags=["RequestErrors"], findings=["503"], requests_failed=30)
    writer.sweep(32, [64], valid=False, flags=["ClientLag"], findings=["late"])
    why = "RequestErrors: the server failed or refused requests"
    assert found(tmp_path, "load", "component", "note") == [(16, None, why)]
    assert why in " ".join(summary.render(package.load(tmp_path)).split())
