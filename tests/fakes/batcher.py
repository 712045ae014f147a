#!/usr/bin/env python3
"""The model of an engine in batching.py, served in real time over the Completions and Chat APIs. A word is a token.

Its argument is the JSON of a `Physics`. It prints its port, and GET /busy gives the seconds for which it had work.
Like vLLM, it ends a request whose connection closes, unless --stubborn is given. Unknown arguments are
ignored, so it can stand in for `vllm serve`.
"""

import argparse
import asyncio
import json
from bisect import bisect_left
from collections import Counter

import uvloop
from batching import Engine, Job, Physics

parser = argparse.ArgumentParser()
parser.add_argument("physics", type=json.loads)
parser.add_argument("--prompt", type=int, help="count every prompt as this many tokens")
parser.add_argument("--stubborn", action="store_true")
parser.add_argument("--no-metrics", action="store_true")
parser.add_argument("--port", type=int, default=0)
parser.add_argument("--host", default="127.0.0.1")
parser.add_argument("--api-key")
parser.add_argument("--no-enable-prefix-caching", action="store_true")
args = parser.parse_known_args()[0]
engine, work, totals = Engine(Physics(**args.physics)), asyncio.Event(), {"busy_s": 0, "peak": 0}


def event(data):
    line = f"data: {data if isinstance(data, str) else json.dumps({'object': 'text_completion'} | data)}\n\n".encode()
    return b"%x\r\n%s\r\n" % (len(line), line)


BLOCK = 16
BOUNDS = [digit * 10**power for power in range(6) for digit in (1, 2, 5)]
HISTOGRAMS = {name: Counter() for name in ("prompt", "generation", "prefill_kv_computed")}


def token(chat, finish=None):
    return event(
        {
            "choices": [
                {"index": 0, "finish_reason": finish} | ({"delta": {"content": " a"}} if chat else {"text": " a"})
            ]
        }
    )


TOKENS = token(False), token(True)


def blocks(words, salt):
    """Each key stands for all the words up to its block's end."""
    key = salt
    return [(key := hash((key, *words[at : at + BLOCK])), BLOCK) for at in range(0, len(words) - BLOCK + 1, BLOCK)]


def words_of(message):
    """It is blind to images."""
    content = message["content"]
    text = content if isinstance(content, str) else " ".join(part.get("text", "") for part in content)
    return [message["role"], *text.split()]


def job_of(asked, writer):
    """A chat template puts a word before each message, and before the reply."""
    if chat := "messages" in asked:
        words = [
            *(word for each in asked["messages"] for word in words_of(each)),
            "assistant",
        ]
    else:
        words = (asked["prompt"][0] if isinstance(asked["prompt"], list) else asked["prompt"]).split()
    job = Job(
        args.prompt or max(1, len(words)),
        asked.get("max_tokens") or asked["max_completion_tokens"],
        0,
        owner=(writer, chat),
    )
    if engine.physics.cache and not args.no_enable_prefix_caching:
        job.leaves = blocks(words + ["a"] * job.output, asked.get("cache_salt"))
        job.parts = job.leaves[: len(words) // BLOCK]
    return job


def ending(job):
    for counts, tokens in zip(HISTOGRAMS.values(), (job.prompt, job.output, job.prompt - job.cached), strict=True):
        counts.update({bisect_left(BOUNDS, tokens): 1, "sum": tokens, "count": 1})
    usage = {"prompt_tokens": job.prompt, "completion_tokens": job.output, "total_tokens": job.prompt + job.output}
    return token(job.owner[1], "length") + event({"choices": [], "usage": usage}) + event("[DONE]") + b"0\r\n\r\n"


async def run_steps():
    clock = asyncio.get_running_loop().time
    while await work.wait():
        now = clock()
        while engine.busy:
            step_s, _ = engine.begin()
            now += step_s  # from when the step was due, so that late timers do not add up
            totals["busy_s"] += step_s
            await asyncio.sleep(now - clock())
            ended = engine.finish(1, now)
            for job, data in [
                *((job, TOKENS[job.owner[1]]) for job in engine.running),
                *((job, ending(job)) for job in ended),
            ]:
                if not job.owner[0].is_closing():
                    job.owner[0].write(data)
        work.clear()


def page(path):
    if path == "/metrics" and not args.no_metrics:
        values = {"num_requests_running": engine.admitted, "num_requests_waiting": len(engine.waiting)}
        values["generation_tokens_total"] = engine.tokens
        values |= {"prefix_cache_queries_total": engine.queries, "prefix_cache_hits_total": engine.hits}
        for name, counts in HISTOGRAMS.items():
            for place, bound in enumerate([*BOUNDS, "+Inf"]):
                values[f'request_{name}_tokens_bucket{{le="{bound}"}}'] = sum(counts[n] for n in range(place + 1))
            values |= {f"request_{name}_tokens_{part}": counts[part] for part in ("sum", "count")}
        return "".join(f"vllm:{name} {value}\n" for name, value in values.items())
    pages = {"/health": {}, "/v1/models": {"data": [{"id": "batcher"}]}, "/busy": totals}
    return json.dumps(pages[path]) if path in pages else None


async def serve(reader, writer):
    job = None
    try:
        while True:
            head = (await reader.readuntil(b"\r\n\r\n")).decode().lower()
            body = await reader.readexactly(int(head.partition("content-length:")[2].partition("\r")[0] or 0))
            if not (path := head.split()[1]).endswith("/completions"):
                text = page(path)
                status, data = (404, b"") if text is None else (200, text.encode())
                writer.write(b"HTTP/1.1 %d X\r\ncontent-length: %d\r\n\r\n%s" % (status, len(data), data))
                continue
            if args.api_key and f"bearer {args.api_key.lower()}\r" not in head:
                writer.write(b"HTTP/1.1 401 X\r\ncontent-length: 0\r\n\r\n")
                continue
            job = job_of(json.loads(body), writer)
            writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n")
            engine.waiting.append(job)
            totals["peak"] = max(totals["peak"], engine.admitted + len(engine.waiting))
            work.set()
    except (OSError, asyncio.IncompleteReadError):
        writer.close()
        if job and not args.stubborn:
            engine.abort(job)


async def main():
    server = await asyncio.start_server(serve, args.host, args.port, backlog=4096)
    print(server.sockets[0].getsockname()[1], flush=True)
    await run_steps()


uvloop.run(main())
