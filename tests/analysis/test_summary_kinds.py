"""Several engines, several nodes and searched targets, as the summary shows them."""

import pytest

import wattbench
from tests.synthetic import Series
from wattbench.analysis.derive import study, trend
from wattbench.analysis.terminal import summary


def table(root, title):
    """The words of each line of that section."""
    blocks = summary.render(wattbench.load(root), brief=True).split("\n\n")
    return [" ".join(line.split()) for line in next(each for each in blocks if each.startswith(title)).splitlines()[1:]]


def test_engines_on_one_accelerator_are_named_and_set_against_vllm(tmp_path):
    for name, engine, version, speed in [("sglang", "SGLang", "0.5.3", 120), ("vllm", "vLLM", "0.11.0", 100)]:
        series = Series(tmp_path, f"llama.{name}", accelerator="h100", engine=engine, engine_version=version)
        series.cell(speed)
        series.attempt()
    assert table(tmp_path, "Targets")[1:] == [
        *("llama.sglang SGLang 1 float16 1 complete", "llama.vllm vLLM 1 float16 1 complete"),
        "SGLang 0.5.3; vLLM 0.11.0",
    ]
    assert table(tmp_path, "Relative to vllm")[1] == "llama.sglang 1.20x engine SGLang vs vLLM"


def test_targets_rise_in_size_and_each_node_shows_its_share(tmp_path):
    Series(tmp_path, "llama.x2", replicas=2, devices=2, nodes=1).cell()
    spread = {"replica_nodes": ["a"] * 5 + ["b"] * 5, "replica_shares": [0.15] * 5 + [0.05] * 5}
    spread["replica_latency_s"] = [1.0] * 5 + [3.0] * 4 + [None]
    for repeat in range(2):
        Series(tmp_path, "llama.x10", replicas=10, devices=10, nodes=2).cell(repeat=repeat, **spread)
    assert [line.split()[:3] for line in table(tmp_path, "Targets")] == [
        *(["target", "nodes", "replicas"], ["llama.x2", "1", "2"], ["llama.x10", "2", "10"])
    ]
    assert table(tmp_path, "Nodes")[1:] == ["llama.x10 4 a 5 75.0% 1.00", "llama.x10 4 b 5 25.0% 3.00"]


@pytest.mark.parametrize(("slots", "length", "users"), [((8, 16), 128, 8), ((1, 16), 200, 4), ((2, 2), 200, 2)])
def test_searched_targets_stand_side_by_side_at_a_load_within_the_slo(tmp_path, slots, length, users):
    for name, held in zip("ab", slots, strict=True):
        Series(tmp_path, f"llama.{name}", output_tokens=length).sweep(held, [1, 2, 4, 8, 16, 32], repeats=1)
    results = wattbench.load(tmp_path)
    assert study.choose_load(results.points, {})["concurrency"] == users
    assert not results.trend.note.str.contains("misses SLO").any()
    assert trend.trend(results.history, results.quality, {"concurrency": 32}).note.str.contains("misses SLO").all()


def test_a_closed_loop_that_bounds_a_rate_is_not_shown_as_the_capacity(tmp_path):
    slo = {"slo_percentile": 95, "slo_latency_s": 60, "slo_met": True}
    series = Series(tmp_path, pattern="Poisson", nodes=2, replica_nodes=["a", "b"], replica_latency_s=[1.0, 1.0], **slo)
    series.cell(concurrency=4, requests_per_s=20.0, replica_shares=[0.25, 0.75])
    series.cell(concurrency=None, offered_requests_per_s=4.0, replica_shares=[0.5, 0.5])
    assert table(tmp_path, "Nodes")[1:] == ["llama.a100 4 a 1 50.0% 1.00", "llama.a100 4 b 1 50.0% 1.00"]
