"""Holds the time left that `wattbench watch` shows to the time that real runs then took, on the batching stand-in.

Run from the repository's root: python -m benchmarks.time_left
"""

import json
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack

from benchmarks import rig
from tests import builders
from tests.capacity.services import served
from tests.fakes.batching import Physics
from tests.fakes.mixes import Traffic
from wattbench.results import posts

MOST_ERROR = 0.25  # of the time spent measuring; a search is shown, and not held to it
SERVER = Traffic(Physics(step_s=0.02, decode_s=0.0005), [], {})
TRACE = "".join(json.dumps({"time_s": n / 2, "input_tokens": 50, "output_tokens": 40}) + "\n" for n in range(100))
OPEN = {"concurrency": None}
CASES = {
    "A matrix of short and long replies": {"workload": {"concurrency": [1, 16], "outputTokens": [10, 200]}},
    "Replies longer than a cell": {"workload": {"concurrency": [8], "outputTokens": [400]}},
    "Poisson arrivals": {"workload": OPEN | {"pattern": "Poisson", "requestsPerSecond": [4, 16], "outputTokens": [50]}},
    "A trace at two speeds": {
        "workload": OPEN
        | {"pattern": "Trace", "outputTokens": None, "repeats": 1, "trace": {"path": "trace.jsonl", "speed": [1, 2]}}
    },
    "A mix": {
        "workload": {"concurrency": [4, 16], "outputTokens": None}
        | {"mix": [{"name": "chat", "inputTokens": 100, "outputTokens": {"median": 40, "p95": 120}}]}
    },
    "A search": {
        "workload": OPEN | {"outputTokens": [50]},
        "slo": {"tpotSeconds": 0.03},
        "search": {"maxConcurrency": 64},
    },
}


def start(stack, case):
    where = rig.folder()
    url = stack.enter_context(served(SERVER))
    workload = {"repeats": 2, "minDurationSeconds": 3, "warmupRequests": 4} | case["workload"]
    fields = case | {"workload": workload, "accelerators": [{"name": "m", "endpoint": {"url": url}}]}
    (where / "run.yaml").write_text(json.dumps(builders.manifest(**fields)))
    (where / "trace.jsonl").write_text(TRACE)
    command = [sys.executable, "-m", "wattbench", "run", "run.yaml", "--out", "out"]
    return where / "out", stack.enter_context(subprocess.Popen(command, cwd=where, stdout=subprocess.DEVNULL))


def main():
    """The runs mostly wait, so they go side by side."""
    said = {name: [] for name in CASES}  # when it was asked, and what it said
    with ExitStack() as stack:
        runs = {name: start(stack, case) for name, case in CASES.items()}
        while any(process.poll() is None for _, process in runs.values()):
            for name, (out, _) in runs.items():
                for post in (post for post in posts.posts(out) if post.progress.phase == "Measuring"):
                    said[name].append((now := time.time(), post.progress.after(now - post.written_at).seconds_left))
            time.sleep(0.25)
    met = True
    for name, samples in said.items():
        took = samples[-1][0] - samples[0][0]
        error = statistics.fmean(abs(now + left - samples[-1][0]) for now, left in samples)
        middle = samples[len(samples) // 2][1]
        print(
            f"{name}: took {took:.0f} s; said {samples[1][1]} s at first and {middle} s halfway; off by {error:.0f} s"
        )
        met &= error <= MOST_ERROR * took or "search" in CASES[name]
    print("target met" if met else "target MISSED")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
