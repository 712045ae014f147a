"""Mixes and conversations through the command line, against the modelled engine and its prefix cache in real time."""

import base64
import io
import json

import pytest
from PIL import Image

import wattbench as library
from tests import builders
from tests.capacity import services
from tests.capacity.traffics import lengths
from tests.fakes.batching import Physics
from tests.fakes.mixes import Traffic
from tests.load import loading
from tests.runner.runs import endpoint
from wattbench.api.mix import Images
from wattbench.runner.findings import cache
from wattbench.traffic import images

FAST = Physics(0.002, 0.00002, 0.000002, cache=10**7)
TALK = lengths("talk", (100, 300), (10, 30), weight=3, turns=3, sharedPrefix={"tokens": 320, "groups": 4})
NOTES = lengths("notes", (600, 1500), (8, 20))
NO_LENGTHS = {"outputTokens": None}


def served(*args, physics=FAST):
    return services.served(Traffic(physics, [], {}), *args)


@pytest.mark.parametrize(
    "load",
    [
        {"concurrency": [12], "api": "Chat", "thinkSeconds": 0.05},
        {"concurrency": [12], "pattern": "Burst"},
        {"concurrency": None, "pattern": "Poisson", "requestsPerSecond": [200]},
    ],
)
def test_a_mix_sends_its_lengths_and_gets_the_hits_that_it_offers(lab, load):
    with served() as url:
        lab.run(endpoint(url, workload=NO_LENGTHS | {"mix": [TALK, NOTES], "minRequests": 600} | load))
    cell, requests = lab.cell(), lab.table("requests")
    assert set(cell["flags"]) <= {"ClientLag", "Queueing"}
    assert cell.prefix_cache_hit_rate == pytest.approx(cell.offered_hit_rate, abs=0.025)  # less a part of each block
    assert cell.offered_hit_rate == pytest.approx(0.69, abs=0.02)  # 1,372 of 1,980 tokens for each conversation of talk
    talk = requests[requests.request_class == "talk"]
    assert list(talk.turn.value_counts(normalize=True).sort_index()) == pytest.approx([1 / 3] * 3, abs=0.04)
    assert list(talk.generated_tokens.quantile([0.5, 0.95])) == pytest.approx([10, 30], abs=1.5)
    notes = library.load(lab.out).classes.set_index("request_class").loc["notes"]
    assert (notes.share, notes.offered_hit_rate) == (pytest.approx(0.1, abs=0.015), 0)
    assert notes.prompt_tokens_p50 == pytest.approx(600, rel=0.05)


def test_no_cell_finds_anothers_text_in_the_cache(serve):
    url = serve("--ttft", 0.001, "--itl", 0)
    driver, cell = loading.prepared(url, **NO_LENGTHS, mix=[TALK])
    driver.negotiate()
    openings = []
    for _ in range(2):
        sent = len(driver.measure(cell).everything)
        openings.append({(body["prompt"][:50], body["cache_salt"]) for body in loading.bodies(url, sent)})
    assert [len(each) for each in openings] == [4, 4]
    assert len({part for each in openings for pair in each for part in pair}) == 16


def test_a_conversation_carries_the_servers_replies_and_stays_on_its_server(serve):
    urls = [serve("--ttft", 0.002, "--itl", 0) for _ in range(2)]
    talk = {"name": "talk", "inputTokens": 20, "outputTokens": 3, "turns": 2, "thinkSeconds": 0.03}
    window = loading.measure(*urls, **NO_LENGTHS, api="Chat", concurrency=[3], mix=[talk])
    later = [reply for reply in window.replies if reply.turn]
    assert {reply.replica for reply in later} == {0, 1}
    assert all(reply.replica == reply.previous.replica for reply in later)
    assert min(reply.sent - reply.previous.end for reply in later) > 0.028
    question, answer, follow_up = next(b["messages"] for b in loading.bodies(urls[0])[::-1] if len(b["messages"]) > 1)
    assert (question["role"], follow_up["role"], len(follow_up["content"].split())) == ("user", "user", 20)
    assert answer == {"role": "assistant", "content": " is widely agreed"}


def test_people_who_think_send_as_the_law_of_response_time_says(lab, wattbench):
    with served() as url:
        flags = ["--think", 0.4, "--concurrency", 60, "--output-tokens", 20, "--duration", 2, "--repeats", 1]
        wattbench("measure", url, *flags, "--out", "out")
    cell = lab.cell()
    assert cell.requests_per_s == pytest.approx(60 / (0.4 + cell.latency_mean_s), rel=0.05)
    assert "Users are people, who pause for 0.4 s" in wattbench("summary", "out").stdout


def test_a_sharegpt_file_replays_all_its_turns(lab, serve):
    turns = [("human", "First question"), ("gpt", "Recorded"), ("human", "Second question"), ("human", "Third one")]
    conversation = {"conversations": [{"from": who, "value": text} for who, text in turns]}
    (lab.folder / "chats.json").write_text(json.dumps([conversation] * 3))
    url, workload = serve("--ttft", 0.002), {"api": "Chat", "prompts": {"path": "chats.json"}, "outputTokens": [2]}
    assert "9 turns are replayed" in lab.run(endpoint(url, workload=workload))
    assert sorted(set(lab.table("requests").turn)) == [0, 1, 2]
    last = next(body["messages"] for body in loading.bodies(url)[::-1] if len(body["messages"]) == 5)
    assert [each["content"] for each in last[1:]] == [" is widely", "Second question", " is widely", "Third one"]
    assert "only the first turn" in lab.run(endpoint(url, workload=workload | {"maxTurns": 1}))
    assert len(loading.bodies(url)[-1]["messages"]) == 1


def test_a_conversation_beyond_the_context_is_skipped_with_the_remedy(lab, serve):
    (lab.folder / "chats.jsonl").write_text(json.dumps({"turns": ["Hello there"] * 6}))
    workload = {"prompts": {"path": "chats.jsonl"}, "outputTokens": [2, 40]}
    lab.run(endpoint(serve("--context", 200, "--ttft", 0.002), workload=workload))
    (skip,) = lab.table("skipped").itertuples()
    assert (skip.output_tokens, "6 turns" in skip.message, "lower maxTurns" in skip.message) == (40, True, True)


def test_a_server_whose_cache_is_off_is_flagged(lab):
    workload = NO_LENGTHS | {"mix": [TALK], "concurrency": [4]}
    with served("--no-enable-prefix-caching") as url:
        lab.run(endpoint(url, workload=workload))
    assert "and the server's cache served 0%" in lab.findings()["PrefixCacheMisses"]


def test_a_launched_server_has_its_cache_on_only_if_the_workload_shares(lab):
    accelerators = [{"name": "cpu", "vendor": "CPU", "server": {"command": services.command(FAST)}}]
    (lab.folder / "model").mkdir()
    (lab.folder / "model/config.json").write_text(
        '{"architectures": ["LlamaForCausalLM"], "model_type": "llama", "max_position_embeddings": 9000}'
    )
    (lab.folder / "model/model.safetensors").write_bytes(b"weights")
    spec = {"accelerators": accelerators, "models": [{"name": "m", "source": "model"}], "quality": {"builtin": "Never"}}
    for each in (TALK, NOTES):
        lab.run(builders.manifest(workload=NO_LENGTHS | {"mix": [each]}, **spec))
    commands = lab.table("attempts").sort_values("started_at").command
    assert ["--no-enable-prefix-caching" in command for command in commands] == [False, True]
    pictures = NOTES | {"images": {"width": 64, "height": 64}}
    for each, reason in ((pictures, "ImagesRefused"), (NOTES | {"turns": 9}, "ContextTooShort")):
        assert reason in lab.run(
            builders.manifest(workload=NO_LENGTHS | {"api": "Chat", "mix": [each]}, **spec), code=1
        )
    assert lab.table("attempts").startup_s.count() == 2


def test_a_server_that_drops_images_unread_is_refused(lab):
    mix = [NOTES | {"images": {"width": 64, "height": 64}}]
    with served() as url:
        output = lab.run(endpoint(url, workload=NO_LENGTHS | {"api": "Chat", "mix": mix}), code=1)
    assert "it counted no tokens for them" in output


def test_hits_beyond_those_offered_spoil_the_cell(lab, serve):
    small = {"name": "a", "inputTokens": 90, "outputTokens": 2, "sharedPrefix": {"tokens": 10}}
    lab.run(endpoint(serve("--fault", "cached", "--ttft", 0.002), workload=NO_LENGTHS | {"mix": [small]}))
    assert (lab.cell().valid, "shares only 10%" in lab.findings()["PrefixCacheHits"]) == (False, True)


def test_a_class_that_misses_decides_the_capacity_and_a_new_slo_judges_it_again(lab, wattbench):
    physics = Physics(0.002, 0.001, 0, jitter=0)  # a token takes 2 ms, and 1 more for each user
    mix = [{"name": name, "inputTokens": 20, "outputTokens": 6} for name in ("lax", "strict")]
    workload = NO_LENGTHS | {"concurrency": [2, 12], "mix": mix}
    with served(physics=physics) as url:
        for limit in (0.009, 0.05):
            mix[1]["slo"] = {"tpotSeconds": limit, "percentile": 60}
            lab.run(endpoint(url, workload=workload, slo={"tpotSeconds": 1, "percentile": 60}))
            results = library.load(lab.out)
            (capacity,) = results.capacity.itertuples()
            if limit < 0.01:
                assert (capacity.capacity, "in the class strict" in capacity.note) == (2, True)
                assert list(results.classes.query("concurrency == 12").slo_met) == [True, False]
                assert "strict: 60% of requests within TPOT 0.009 s; lax:" in capacity.slo
                assert list(results.size(users=120).copies) == [60]
                assert list(results.size(users=120, tpot=0.05).copies) == [10]
                assert wattbench("report", "out", "--out", "r.html").returncode == 0
                assert "The classes of the mix" in (lab.folder / "r.html").read_text()
    assert (capacity.capacity, lab.table("cells").series.nunique()) == (12, 1)


def test_every_image_differs_in_its_pixels():
    urls = [images.different(Images(width=100, height=60)) for _ in range(50)]
    pictures = [Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))) for url in urls]
    assert ({each.size for each in pictures}, len({each.tobytes() for each in pictures})) == ({(100, 60)}, 50)


def test_people_who_think_send_nothing_more_once_the_load_has_ended(serve):
    url = serve("--ttft", 0.001, "--itl", 0, "--fault", "status-500", "--fault-from", 60, "--fault-every", 1)
    window = loading.measure(url, concurrency=[40], thinkSeconds=0.3, minRequests=500)
    assert sum(reply.failed for reply in window.everything) < 40 + 16 + 10


def test_a_cell_whose_histories_were_not_read_is_invalid(lab, serve):
    url = serve("--ttft", 0.001, "--fault", "status-500", "--fault-from", 8, "--fault-every", 10**6)
    driver, cell = loading.prepared(url, **NO_LENGTHS, mix=[TALK])
    driver.negotiate()
    assert [finding.flag for finding in cache.of_priming(driver.measure(cell))] == ["CacheNotWarm"]
