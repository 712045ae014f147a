"""Runs wattbench and four peers, one after another, against a server of known timing, and prints each one's error.

Run from the repository's root, on a quiet machine, after benchmarks/install-peers: python -m benchmarks.race
"""

import argparse
import sys
import time
from functools import cache
from itertools import product
from typing import NamedTuple

import pandas as pd

from benchmarks import rig
from benchmarks.clients import CLIENTS, PEERS


class Shape(NamedTuple):
    streams: int
    requests: int
    tokens: int = 200
    ttft_ms: int = 50
    itl_ms: int = 10
    chat: bool = False
    tls: bool = False
    counts: bool = False  # in each event, for the clients that ask
    mix: bool = False  # for wattbench alone: the peers keep their short prompts


SHAPES = {
    "1": Shape(1, 24, tokens=20),
    "32": Shape(32, 128),
    "256": Shape(256, 1024),
    "1024": Shape(1024, 2048, tokens=100, itl_ms=40),
    "chat": Shape(256, 1024, chat=True),
    "tls": Shape(256, 1024, tls=True),
    "mix": Shape(256, 1024, mix=True),
    "ceiling": Shape(64, 2048, tokens=500, ttft_ms=0, itl_ms=0),
    "mix-ceiling": Shape(64, 2048, tokens=500, ttft_ms=0, itl_ms=0, mix=True),
    "hard-ceiling": Shape(64, 2048, tokens=500, ttft_ms=0, itl_ms=0, chat=True, tls=True, counts=True),
}


@cache
def measure(client, shape, _trial):
    with rig.metronome(shape.ttft_ms, shape.itl_ms, shape.tokens, tls=shape.tls, counts=shape.counts) as url:
        began = time.monotonic()
        rate, ttft_ms, tpot_ms = client(url, shape)
        wall_s, truth = time.monotonic() - began, rig.truth(url)
    if truth["requests"] < shape.requests:
        raise ChildProcessError(f"only {truth['requests']} of {shape.requests} requests reached the server")
    reply_s = (shape.ttft_ms + (shape.tokens - 1) * shape.itl_ms) / 1e3
    return {
        "ttft_error_ms": ttft_ms - truth["ttft_ms"],
        "tpot_error_ms": tpot_ms - truth["tpot_ms"],
        "tokens_per_s": rate,
        "share_of_pace": rate * reply_s / (shape.streams * shape.tokens) or None,
        "outside_s": wall_s - truth["seconds"],
        "server_busy": truth["cpu_seconds"] / truth["seconds"],
    }


def lead(name, medians):
    """How many times better wattbench is than the best peer."""
    ours, peers = medians.loc["wattbench"], medians.drop("wattbench")
    errors, outside = peers.ttft_error_ms.abs().min() / abs(ours.ttft_error_ms), peers.outside_s.min() / ours.outside_s
    ceiling = "" if SHAPES[name].itl_ms else f"; {ours.tokens_per_s / peers.tokens_per_s.max():.1f}x its ceiling"
    return f"1/{errors:.1f} of the best peer's TTFT error, and 1/{outside:.1f} of its time outside the load{ceiling}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CLIENTS, default=list(CLIENTS))
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--trials", type=int, default=1, help="the figures are medians of this many")
    options = parser.parse_args()
    if options.only != ["wattbench"] and not PEERS.exists():
        sys.exit(f"no peers in {PEERS}; run benchmarks/install-peers, or pass --only wattbench")
    for name in options.shapes:
        rows = []
        for trial, client in product(range(options.trials), options.only):
            shape = SHAPES[name] if client == "wattbench" else SHAPES[name]._replace(mix=False)
            try:
                rows.append({"client": client} | measure(CLIENTS[client], shape, trial))
            except ChildProcessError as error:
                print(f"{client} gave no result: ...{str(error)[-200:]}")
        medians = pd.DataFrame(rows).set_index("client").astype(float).groupby("client", sort=False).median()
        print(f"{name}: {SHAPES[name]}\n{medians.round(4).to_string()}")
        print(lead(name, medians) + "\n" if len(medians) > 1 and "wattbench" in medians.index else "", flush=True)


if __name__ == "__main__":
    main()
