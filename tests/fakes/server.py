#!/usr/bin/env python3
"""An OpenAI-style server of known timing, with faults on request. It needs only the standard library.

Unknown arguments are ignored, so it can stand in for `vllm serve`. A word is a token. GET /seen lists what it was
sent, and under `times` when it served each request, on the monotonic clock. If STANDIN_STATE names a file, two
characters there say whether a model is loaded and whether it is busy.
"""

import argparse
import asyncio
import contextlib
import json
import os
import random
import re
import signal
import socket
import ssl
import sys
import time
import zlib

FAULTS = [
    *("error-event", "cut", "status-500", "hang", "die", "short", "long", "silent", "no-usage", "no-done", "merged"),
    *("buffered", "reasoning", "not-streamed", "close", "cached", "idle-device", "spin"),
    *("prompt-cache", "stated-cache", "hidden-reasoning"),
]

parser = argparse.ArgumentParser(allow_abbrev=False)
parser.add_argument("--port", type=int, default=8000)
parser.add_argument("--host", default="127.0.0.1")
parser.add_argument("--ttft", type=float, default=0.02, help="seconds to the first token, or to a whole other reply")
parser.add_argument("--itl", type=float, default=0.002, help="seconds between tokens")
parser.add_argument("--slots", type=int, default=1 << 20, help="requests served at once; others queue")
parser.add_argument("--admits", type=int, default=1 << 20, help="requests at once; others are refused")
parser.add_argument("--refusal", type=int, default=429, help="the status that they get")
parser.add_argument("--startup", type=float, default=0, help="seconds before it listens")
parser.add_argument("--context", type=int, help="context length, which /v1/models then reports")
parser.add_argument("--hide-context", action="store_true")
parser.add_argument("--dialect", choices=["vllm", "transformers", "plain"], default="vllm")
parser.add_argument("--metrics", choices=["new", "old", "none"], default="new")
parser.add_argument("--metrics-failures", type=int, default=0, help="first requests for /metrics that get a 503")
parser.add_argument("--answers", choices=["nonsense", "continue"], default="nonsense")
parser.add_argument("--noise", type=float, help="encode by meaning, with errors of this size; otherwise by length")
parser.add_argument("--fault", choices=FAULTS, action="append", default=[])
parser.add_argument("--fault-from", type=int, default=2, help="first generating request that fails; 1 is the probe")
parser.add_argument("--fault-every", type=int, default=1)
parser.add_argument("--api-key")
parser.add_argument("--certificate")
args = parser.parse_known_args()[0]

KNOWN_FIELDS = {"model", "prompt", "messages", "max_tokens", "temperature", "stream", "stream_options"}
NONSENSE = ["it", "is", "widely", "agreed", "that", "ideas", "flow", "toward", "a", "brighter", "future"]
seen = {"requests": [], "times": [], "peak": 0, "connections": 0}
totals = dict.fromkeys(["running", "waiting", "prompt", "generated", "count", "queue", "prefill", "decode"], 0)
state = os.open(os.environ["STANDIN_STATE"], os.O_WRONLY | os.O_CREAT) if "STANDIN_STATE" in os.environ else None


def unload(*_):
    os.pwrite(state, b"00", 0)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.raise_signal(signal.SIGTERM)


if state is not None:  # a device's memory is free once its server has been stopped
    signal.signal(signal.SIGTERM, unload)


def show_state():
    if state is not None and "idle-device" not in args.fault:
        os.pwrite(state, b"11" if totals["running"] else b"10", 0)


def metrics():
    old = args.metrics == "old"
    cache = "gpu_prefix_cache" if old else "prefix_cache"
    values = {
        "num_requests_running": totals["running"],
        "num_requests_waiting": totals["waiting"],
        "gpu_cache_usage_perc" if old else "kv_cache_usage_perc": min(1, totals["running"] / 100),
        "num_preemptions_total": 0,
        "prompt_tokens_total": totals["prompt"],
        "generation_tokens_total": totals["generated"],
        f"{cache}_queries_total": totals["prompt"],
        f"{cache}_hits_total": totals["prompt"] // 2 if "cached" in args.fault else 0,
    }
    for phase in ("queue", "prefill", "decode"):
        values |= {f"request_{phase}_time_seconds_sum": totals[phase]}
        values |= {f"request_{phase}_time_seconds_count": totals["count"]}
    settings = f'vllm:cache_config_info{{cache_dtype="{os.environ.get("STANDIN_CACHE_DTYPE", "auto")}"}} 1\n'
    return settings + "".join(f'vllm:{name}{{model_name="a model"}} {value}\n' for name, value in values.items())


def prompt_words(body):
    """A chat template adds three tokens to each message."""
    if "messages" in body:
        return [word for message in body["messages"] for word in ["<m>"] * 3 + message["content"].split()]
    return body["prompt"].split()


def next_word(words, position):
    """What followed the last word before, as a language model's simplest habit would have it."""
    if args.answers == "continue":
        bare = [re.sub(r"\W", "", word) for word in words]
        if bare[-1].isdigit():
            return f"{int(bare[-1]) + 1},"
        if bare[-1] in bare[:-1]:
            return words[bare.index(bare[-1]) + 1]
    return NONSENSE[position % len(NONSENSE)]


def reply(writer, status, body):
    data = (body if isinstance(body, str) else json.dumps(body)).encode()
    writer.write(b"HTTP/1.1 %d X\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n" % (status, len(data)))
    writer.write(data)


def refuse(writer, status, message):
    reply(writer, status, {"error": {"message": message, "code": status}})


def event(data):
    line = b"data: %s\n\n" % (data if isinstance(data, str) else json.dumps(data)).encode()
    return b"%x\r\n%s\r\n" % (len(line), line)


async def until(moment):
    """Sleeps to within a tenth of a millisecond; asyncio alone rounds up to whole ones."""
    await asyncio.sleep(max(0, moment - time.monotonic() - 0.001))
    while time.monotonic() < moment - 0.0001:
        await asyncio.sleep(0)


@contextlib.asynccontextmanager
async def slot():
    arrived = time.monotonic()
    totals["waiting"] += 1
    seen["peak"] = max(seen["peak"], totals["waiting"] + totals["running"])
    async with slots:
        totals["waiting"] -= 1
        totals["running"] += 1
        totals["queue"] += time.monotonic() - arrived
        show_state()
        seen["times"].append(times := {"arrived": arrived, "began": time.monotonic()})
        try:
            yield times
        finally:
            times["ended"] = time.monotonic()
            totals["running"] -= 1
            show_state()


async def generate(writer, body):
    number = len(seen["requests"]) - args.fault_from
    faults = args.fault if number >= 0 and number % args.fault_every == 0 else []
    words, tokens, options = prompt_words(body), body["max_tokens"], body.get("stream_options", {})
    # As in llama.cpp, a request can turn the prompt cache off. Nothing turns the stated one off.
    caching = "stated-cache" in args.fault or ("prompt-cache" in args.fault and body.get("cache_prompt", True))
    hidden = tokens // 2 if "hidden-reasoning" in faults else 0
    extra = set(body) - KNOWN_FIELDS - ({"generation_config"} if args.dialect == "transformers" else set())
    if args.dialect != "vllm" and extra:
        return refuse(writer, 422, f"Unexpected fields in the request: {sorted(extra)}")
    if args.context and len(words) + tokens > args.context:
        return refuse(writer, 400, f"This model's maximum context length is {args.context} tokens.")
    if totals["running"] >= args.admits:
        return refuse(writer, args.refusal, "too many requests")
    if "status-500" in faults:
        return refuse(writer, 500, "out of luck")
    if "not-streamed" in faults:
        return reply(writer, 200, {"choices": [{"text": "whole"}]})
    tokens = tokens // 2 if "short" in faults else tokens * 2 if "long" in faults else tokens
    asked, held = len(words), []
    write = held.append if "buffered" in faults else writer.write

    def usage(count):
        counts = {"prompt_tokens": asked, "completion_tokens": count}
        if {"prompt-cache", "stated-cache"} & set(args.fault):
            counts["prompt_tokens_details"] = {"cached_tokens": asked // 2 if caching else 0}
        if hidden:
            counts["completion_tokens_details"] = {"reasoning_tokens": hidden}
        return {} if "no-usage" in args.fault else {"usage": counts}

    def chunk(text, count, finish=None, field="content"):
        choice = {"delta": {field: text}} if "messages" in body else {"text": text}
        running = usage(count) if options.get("continuous_usage_stats") and args.dialect == "vllm" else {}
        write(event({"choices": [choice | {"finish_reason": finish}]} | running))

    writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n")
    if "messages" in body:
        chunk("assistant", 0, field="role")
    async with slot() as times:
        began, text = times["began"], ""
        for count in range(1, tokens + 1):
            await (until if count == tokens else sleep_until)(began + args.ttft + (count - 1) * args.itl)
            if count > tokens // 2:
                if "die" in faults:
                    os._exit(0)
                if "hang" in faults:
                    await asyncio.Event().wait()
                if "cut" in faults:
                    return writer.close()
                if "error-event" in faults:
                    writer.write(event({"error": {"message": "the engine is dead", "code": 500}}))
                    return writer.write(event("[DONE]") + b"0\r\n\r\n")
            words.append(next_word(words, count))
            text += "" if "silent" in faults or count <= hidden else f" {words[-1]}"
            if count > hidden and ("merged" not in faults or count % 4 == 1 or count == tokens):
                finish = None if count < tokens else "stop" if "short" in faults else "length"
                times.setdefault("first", time.monotonic())
                times["last"] = time.monotonic()
                chunk(text, count, finish, "reasoning" if "reasoning" in faults and count <= tokens // 2 else "content")
                text = ""
            await writer.drain()
        for name, amount in {"prompt": asked, "generated": tokens, "count": 1, "prefill": args.ttft}.items():
            totals[name] += amount
        totals["decode"] += time.monotonic() - began - args.ttft
    held += [event({"choices": []} | usage(tokens))] if options.get("include_usage") else []
    writer.write(b"".join(held) + (b"" if "no-done" in faults else event("[DONE]")) + b"0\r\n\r\n")
    return writer.close() if "close" in args.fault else None


async def sleep_until(moment):
    await asyncio.sleep(max(0, moment - time.monotonic()))


def embedding(text):
    """With --noise, a bag of words."""
    if args.noise is None:
        return [len(text), 0.5]
    draw = random.Random(text)
    vector = [draw.gauss(0, args.noise + 1e-6) for _ in range(256)]
    for word in set(re.findall(r"\w{4}", text.lower())):
        vector[zlib.crc32(word.encode()) % len(vector)] += 1
    return vector


def relevance(query, text):
    return (
        len(text) if args.noise is None else sum(a * b for a, b in zip(embedding(query), embedding(text), strict=True))
    )


async def encode(writer, path, body):
    texts = body.get("input") or body.get("documents") or []
    texts = [texts] if isinstance(texts, str) else texts
    if args.context and any(len(text.split()) > args.context for text in texts):
        return refuse(writer, 400, f"This model's maximum context length is {args.context} tokens.")
    async with slot() as times:
        await until(times["began"] + args.ttft)
    usage = {"usage": {"prompt_tokens": sum(len(text.split()) for text in texts)}}
    places = range(len(texts) - ("short" in args.fault and len(texts) > 1))
    if path == "/v1/embeddings":
        return reply(writer, 200, {"data": [{"index": i, "embedding": embedding(texts[i])} for i in places]} | usage)
    if path == "/v1/rerank":
        results = [{"index": i, "relevance_score": relevance(body["query"], texts[i])} for i in places]
        return reply(writer, 200, {"results": results} | usage)
    return reply(writer, 200, {"hits": [{"text": 'a "short" one'}, {"text": "the longer {{prompt}} one"}]})


async def route(writer, target, headers, body):
    path = target.partition("?")[0]
    if path == "/seen":
        return reply(writer, 200, seen | totals)
    if path == "/health":
        return reply(writer, 200, {})
    if args.api_key and headers.get("authorization") != f"Bearer {args.api_key}":
        return refuse(writer, 401, f"wrong key: {headers.get('authorization')}")
    if path == "/v1/models":
        return reply(writer, 200, {"data": [{"id": "m", "max_model_len": None if args.hide_context else args.context}]})
    if path == "/version":
        return reply(writer, 200, {"version": os.environ.get("STANDIN_VERSION", "0.0.1")})
    if path == "/metrics" and args.metrics_failures:
        args.metrics_failures -= 1
        return refuse(writer, 503, "not yet")
    if path == "/metrics" and args.metrics != "none":
        return reply(writer, 200, metrics())
    if path == "/tokenize" and args.dialect == "vllm":
        return reply(writer, 200, {"count": len(prompt_words(body))})
    if path not in ("/v1/completions", "/v1/chat/completions", "/v1/embeddings", "/v1/rerank", "/search"):
        return refuse(writer, 404, "no such path")
    seen["requests"].append({"target": target, "body": body, "key": headers.get("authorization")})
    return await (generate(writer, body) if path.endswith("completions") else encode(writer, path, body))


async def serve(reader, writer):
    seen["connections"] += 1
    writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with contextlib.suppress(OSError, asyncio.IncompleteReadError), contextlib.closing(writer):
        while not writer.is_closing():
            first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
            headers = {name.lower(): value for name, _, value in (line.partition(": ") for line in lines)}
            body = await reader.readexactly(int(headers.get("content-length", 0)))
            await route(writer, first.split()[1], headers, json.loads(body or "{}"))


async def main():
    global slots
    slots, context = asyncio.Semaphore(args.slots), None
    if args.certificate:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(args.certificate)
    await asyncio.sleep(args.startup)
    show_state()
    server = await asyncio.start_server(serve, args.host, args.port, ssl=context, backlog=4096)
    print("listening on", server.sockets[0].getsockname()[1], "with", *sys.argv[1:], flush=True)
    while "spin" in args.fault:
        await asyncio.sleep(0)
    await server.serve_forever()


asyncio.run(main())
