"""`wattbench profile`, from a server's histograms and from a trace."""

import random

import httpx
import numpy as np
import pytest
import yaml

from tests import builders
from tests.capacity import services
from tests.capacity.traffics import lengths
from tests.fakes.batching import Physics
from tests.fakes.mixes import Traffic
from tests.load import loading
from tests.mixes.test_traces import write
from wattbench.api.errors import InputError
from wattbench.profile import histograms, sources


def only_class(printed):
    assert printed.returncode == 0, printed.stderr
    ((key, workload),) = yaml.safe_load(printed.stdout).items()
    (found,) = builders.target(**{key: workload | {"outputTokens": None}}).workload.classes
    return found


@pytest.fixture(scope="module")
def production():
    mix = [lengths("a", (300, 1200), (12, 40), sharedPrefix={"tokens": 800, "groups": 2})]
    with services.served(Traffic(Physics(0.001, 0, 0, cache=10**7), [], {})) as url:
        loading.measure(url, outputTokens=None, mix=mix, concurrency=[16], minRequests=1000)
        yield url


def test_a_servers_traffic_is_imitated_and_can_be_replayed(production, wattbench, lab):
    found = only_class(printed := wattbench("profile", production))
    assert found.prefix_tokens == pytest.approx(800, rel=0.03)
    figures = [found.input_tokens.median, found.input_tokens.p95, found.output_tokens.median, found.output_tokens.p95]
    assert figures == pytest.approx([300, 1200, 12, 40], rel=0.1)
    (lab.folder / "saved.txt").write_text(httpx.get(f"{production}/metrics", trust_env=False).text)
    assert wattbench("profile", "saved.txt").stdout == printed.stdout
    (lab.folder / "p.yaml").write_text(printed.stdout)
    flags = ["--concurrency", 4, "--duration", 0, "--repeats", 1, "--out", "out"]
    wattbench("measure", production, "--workload", "p.yaml", *flags)
    assert set(lab.table("requests").request_class) == {"production"}


def test_a_server_that_is_idle_while_it_is_watched_has_nothing_to_imitate(production, wattbench):
    printed = wattbench("profile", f"{production}/metrics", "--seconds", 0.1)
    assert (printed.returncode, "only 0 requests were seen" in printed.stderr) == (2, True)


def test_a_server_without_histograms_is_refused(serve, wattbench):
    assert "have no histograms" in wattbench("profile", serve()).stderr


@pytest.mark.parametrize("seed", range(8))
def test_wide_buckets_keep_the_mean_and_roughly_the_tail(seed):
    draw = np.random.default_rng(seed)
    sample = np.ceil(draw.lognormal(draw.uniform(4, 8), draw.uniform(0.3, 1.2), 5000))
    lines = []
    for name in ("prompt", "generation"):
        bounds = [*(digit * 10**power for power in range(6) for digit in (1, 2, 5)), np.inf]
        lines += [f'vllm:request_{name}_tokens_bucket{{le="{b}"}} {(sample <= b).sum()}' for b in bounds]
        lines += [f"vllm:request_{name}_tokens_sum {sample.sum()}", f"vllm:request_{name}_tokens_count 5000"]
    found = histograms.observed(histograms.totals("\n".join(lines), None), None).output
    assert found.mean == pytest.approx(sample.mean())
    assert [found.at(0.5), found.at(0.95)] == pytest.approx(np.percentile(sample, [50, 95]), rel=0.15)


def test_a_trace_is_imitated_with_its_hit_rate(tmp_path, wattbench):
    draw = random.Random(0)
    rows = [(n / 4, 1024 + (own := draw.randint(1, 512)), own, [1, 2, 10 + n]) for n in range(2000)]
    printed = wattbench("profile", write(tmp_path / "t.jsonl", rows))
    found = only_class(printed)
    assert (found.prefix_tokens, "2,000 requests, at 4 a second" in printed.stdout) == (1023, True)
    assert found.output_tokens.mean == pytest.approx(np.mean([row[2] for row in rows]), rel=0.01)


def test_a_profile_fits_the_context_that_its_traffic_did(production, wattbench):
    assert only_class(wattbench("profile", production, "--max-tokens", 2048)).longest == 2048
    assert "the mean request is longer" in wattbench("profile", production, "--max-tokens", 900).stderr


def test_saved_metrics_may_have_any_name_but_must_be_whole(production, tmp_path):
    text = httpx.get(f"{production}/metrics", trust_env=False).text
    (path := tmp_path / "metrics.log").write_text(text)
    assert sources.observe(str(path), None, None, None).output.mean > 12
    path.write_text(text.replace("vllm:request_generation_tokens_sum", "#"))
    with pytest.raises(InputError, match=r"metrics\.log, .* vllm:request_generation_tokens lacks some of its lines"):
        sources.observe(str(path), None, None, None)
