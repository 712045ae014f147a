"""HTTP as it is on the wire: framing, early closes, deadlines, TLS and keys."""

import asyncio
import json
import random
import socket
import ssl
import time
from itertools import pairwise

import pytest
import trustme

from tests.builders import manifest
from tests.load.loading import (
    CHUNKED,
    TWO_TOKENS,
    UNTIL_CLOSED,
    chunk,
    event,
    measure,
    one_reply,
    poisson,
    prepared,
    seen,
    whole,
)
from tests.running import endpoint, run_manifest
from wattbench.api.errors import TargetError
from wattbench.http import service
from wattbench.http.connection import Connection
from wattbench.http.route import base_url, tls_context
from wattbench.traffic.driver import TARGET

FRAMINGS = {
    "chunked": [CHUNKED + chunk(TWO_TOKENS[:30]) + chunk(TWO_TOKENS[30:]) + chunk(b"")],
    "content-length": [whole(TWO_TOKENS)],
    "until closed": [UNTIL_CLOSED + TWO_TOKENS, None],
    "connection: close": [whole(TWO_TOKENS, headers=b"connection: close\r\n"), None],
    "after 100 Continue": [b"HTTP/1.1 100 Continue\r\n\r\n" + whole(TWO_TOKENS)],
}


@pytest.mark.parametrize("framing", FRAMINGS)
def test_every_framing_is_read_however_its_packets_fall(scripted, tls, framing):
    data, *closing = FRAMINGS[framing]
    edges = sorted({0, len(data), *random.Random(framing).sample(range(len(data)), 12)})
    pieces = [piece for start, end in pairwise(edges) for piece in (0.002, data[start:end])]
    window = measure(scripted(*pieces, *closing, tls=tls), outputTokens=[2], concurrency=[1], minRequests=3)
    assert [(reply.error, reply.generated_tokens) for reply in window.replies] == [(None, 2)] * 3


@pytest.mark.parametrize(
    ("pieces", "error"),
    [
        ([None], "CutOff"),
        ([CHUNKED, None], "CutOff"),
        ([CHUNKED + chunk(TWO_TOKENS), None], "CutOff"),
        ([CHUNKED + chunk(TWO_TOKENS)[: 4 + len(event("a"))], None], "CutOff"),
        ([whole(TWO_TOKENS)[:-5], None], "CutOff"),
        ([UNTIL_CLOSED + event("a"), None], "CutOff"),
        ([b"SSH-2.0-OpenSSH\r\n"], "BadReply"),
        ([whole(b"<h1>Bad Gateway</h1>", 502)], "Http502"),
        ([whole(b"", 429)], "Http429"),
        ([CHUNKED + chunk(event("a") + b'data: {"error": "gone"}\n\n'), 30], "StreamError"),
    ],
)
def test_a_broken_exchange_fails_at_once(scripted, tls, pieces, error):
    assert one_reply(scripted(*pieces, tls=tls), requestTimeoutSeconds=10).error == error


def test_a_first_token_that_waited_with_others_is_in_doubt(scripted, monkeypatch):
    send, token = Connection.send, chunk(event("a" * 600))

    def send_and_stall(connection, *arguments):
        asyncio.get_running_loop().call_soon(time.sleep, 0.5)
        return send(connection, *arguments)

    monkeypatch.setattr(Connection, "send", send_and_stall)
    url = scripted(0.03, CHUNKED + token, *[0.005, token] * 4, 0.6, chunk(event("b", "length")) + chunk(b""))
    driver, cell = prepared(url, concurrency=[1], outputTokens=[6], minRequests=2)
    window = driver.measure(cell)
    for reply, doubt_s in zip(window.replies, window.first_token_doubts_s, strict=True):
        assert doubt_s > window.ttft_s(reply) - 0.03


def test_a_request_larger_than_the_socket_buffer_arrives_whole(serve):
    url = serve()
    window = measure(url, texts=["a" * 8_000_000], concurrency=[1], minRequests=2)
    assert [reply.prompt_tokens for reply in window.replies] == [7, 7]
    assert len(seen(url)["requests"][-1]["body"]["prompt"]) > 8_000_000


def test_a_closed_port_is_a_connect_error_and_ends_the_load():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        driver, cell = prepared(f"http://127.0.0.1:{unused.getsockname()[1]}", minDurationSeconds=3600)
        assert {reply.error for reply in driver.measure(cell).replies} == {"Connect"}


def test_a_handshake_has_a_deadline(scripted, trusted, monkeypatch):
    monkeypatch.setattr(service, "CONNECT_TIMEOUT_S", 0.1)
    reply = one_reply(scripted(tls=trusted.context, handshake_s=5))
    assert (reply.error, reply.error_message.rpartition(": ")[2]) == ("Connect", "no answer")


def test_a_hung_reply_times_out_as_its_own_class(serve):
    reply = one_reply(serve("--fault", "hang", "--fault-from", 1), requestTimeoutSeconds=0.3)
    assert reply.error == "Timeout"
    assert reply.end - reply.sent > 0.29


def test_by_default_a_queued_request_waits_for_as_long_as_others_end_well(serve, monkeypatch):
    monkeypatch.setattr(service, "BASE_TIMEOUT_S", 1)
    monkeypatch.setattr(service, "TIMEOUT_PER_TOKEN_S", 0)
    window = measure(serve("--slots", 1, "--ttft", 0.1), concurrency=[16], outputTokens=[1])
    assert (len(window.succeeded), window.duration_s > 1.5) == (16, True)
    assert one_reply(serve("--fault", "hang", "--fault-from", 1)).error == "Timeout"


def test_connections_are_opened_before_the_clock_starts(scripted, trusted):
    url = scripted(whole(TWO_TOKENS), tls=trusted.context, handshake_s=0.5)
    driver, cell = prepared(url, concurrency=[8], minRequests=24)
    window = driver.measure(cell)
    assert {reply.connect_s for reply in window.replies} == {0}
    assert max(map(window.ttft_s, window.replies)) < 0.5


def test_an_open_loop_keeps_connections_ready_when_its_used_ones_go_stale(scripted, trusted, monkeypatch):
    monkeypatch.setattr(service, "MAX_IDLE_S", 0)
    url = scripted(whole(TWO_TOKENS), tls=trusted.context, handshake_s=0.05)
    driver, cell = prepared(url, **poisson(10, burstiness=100, minRequests=25))
    assert {(reply.error, reply.connect_s) for reply in driver.measure(cell).replies} == {(None, 0)}


def test_long_streams_over_https(serve, trusted):
    url = serve("--certificate", trusted.path, "--itl", 0, "--fault", "buffered", "--fault-every", 2)
    window = measure(url, concurrency=[4], outputTokens=[3000])
    assert {(reply.ok, reply.generated_tokens) for reply in window.replies} == {(True, 3000)}


@pytest.mark.parametrize("fault", ["authority", "name"])
def test_a_wrong_certificate_is_refused_before_the_key_is_sent(scripted, trusted, fault):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    issued = (
        trustme.CA().issue_cert("127.0.0.1") if fault == "authority" else trusted.authority.issue_cert("other.test")
    )
    issued.configure_cert(context)
    reply = one_reply(scripted(whole(TWO_TOKENS), tls=context), keys={TARGET: "sesame"})
    assert reply.error == "Connect"
    assert "CERTIFICATE_VERIFY_FAILED" in reply.error_message


def test_each_key_goes_only_to_its_own_origin(serve, trusted, tmp_path):
    target = serve("--certificate", trusted.path, "--api-key", "target-key")
    keyed, public = serve("--api-key", "step-key"), serve()
    steps = [
        {"name": "my-search", "api": "HTTP", "url": f"{keyed}/search", "apiKeySecretRef": {"name": "s", "key": "k"}},
        {"name": "embed", "api": "Embeddings", "url": public},
        {"name": "answer"},
    ]
    env = {"WATTBENCH_API_KEY": "target-key", "WATTBENCH_API_KEY_MY_SEARCH": "step-key"}
    table = run_manifest(tmp_path, manifest(workload={"steps": steps}, accelerators=endpoint(target)), **env)
    assert list(table("cells").requests_ok) == [2]
    keys = [{request["key"] for request in seen(url, tls_context())["requests"]} for url in (target, keyed, public)]
    assert keys == [{"Bearer target-key"}, {"Bearer step-key"}, {None}]


def test_one_key_is_not_sent_to_two_unrelated_endpoints(serve, wattbench, tmp_path):
    ours, theirs = serve(), serve()
    accelerators = [{"name": name, "endpoint": {"url": url}} for name, url in (("ours", ours), ("theirs", theirs))]
    (tmp_path / "run.json").write_text(json.dumps(manifest(accelerators=accelerators)))
    done = wattbench("run", "run.json", env={"WATTBENCH_API_KEY": "sesame"})
    assert (done.returncode, "--target" in done.stderr) == (2, True)
    assert wattbench("run", "run.json", "--target", "tiny.ours", env={"WATTBENCH_API_KEY": "sesame"}).returncode == 0
    assert seen(theirs)["requests"] == []


def test_a_redirect_is_not_followed(scripted, serve):
    elsewhere = serve()
    url = scripted(whole(b"", 307, f"location: {elsewhere}/v1/completions\r\n".encode()))
    with pytest.raises(TargetError, match=r"Http307.*redirects are not followed"):
        measure(url, keys={TARGET: "sesame"})
    assert seen(elsewhere)["requests"] == []


@pytest.mark.parametrize("key", ["sesame", "sesame" + "0123456789" * 100], ids=["short", "longer than a message"])
def test_a_key_that_the_server_quotes_is_masked(serve, key):
    with pytest.raises(TargetError, match=r"Http401: wrong key: Bearer \*\*\*\); check the API key") as caught:
        measure(serve("--api-key", "another"), keys={TARGET: key})
    assert caught.value.permanent


@pytest.mark.parametrize("root", ["http://llm:8000", "https://gateway/team/a", "http://v1"])
@pytest.mark.parametrize("tail", ["", "/", "/v1", "/v1/", "/v1/chat/completions", "/v1/embeddings"])
def test_a_url_may_end_in_the_api_path(root, tail):
    assert base_url(root + tail) == root


def test_a_host_name_that_cannot_be_sent_is_refused_with_the_manifest():
    with pytest.raises(ValueError, match="needs a host"):
        prepared(steps=[{"name": "search", "api": "HTTP", "url": "http://two..dots/search"}])
