"""The client's own targets. Exits 1 if one is missed.

Run from the repository's root, on a quiet machine: python -m benchmarks.client [NAME...]
"""

import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

from benchmarks import rig
from tests import builders
from tests.fakes import nvml
from tests.load import loading
from tests.runner.runs import launched
from wattbench.runner.findings.requests import CLIENT_BUSY


def on_a_gpu(workload, where=None, **spec):
    """Every check on: the tests' stand-in server, launched on a stand-in GPU."""
    where = where or rig.folder()
    env = nvml.build(where) | {"STANDIN_STATE": str(where / "state")}
    server = ["--ttft", 0.05, "--itl", 0.005, "--answers", "continue"]
    return rig.run(launched(*server, vendor="NVIDIA", workload=workload, quality={}, **spec), env)


def watched():
    """The race's paced shapes, while the power sampler, the metrics scraper and the host's checks run too."""
    met, meter = True, [{"name": "server", "ids": ["0"]}]
    for streams in (32, 256):
        with rig.metronome(50, 10, 200, metrics=True) as url:
            accelerator = {"name": "m", "vendor": "NVIDIA", "endpoint": {"url": url, "meter": meter}}
            load = {"concurrency": [streams], "outputTokens": [200], "minRequests": 4 * streams}
            finished = rig.run(builders.manifest(accelerators=[accelerator], workload=load), nvml.build(rig.folder()))
            (cell,) = finished.table("cells").itertuples()
            error_ms = 1e3 * cell.ttft_mean_s - rig.truth(url)["ttft_ms"]
        share = cell.output_tokens_per_s * (0.05 + 199 * 0.01) / (200 * streams)
        readings, scrapes = len(finished.table("power")), len(finished.table("server_metrics"))
        print(
            f"{streams} streams, with {readings} power readings and {scrapes} scrapes: TTFT error {error_ms:.3f} ms, "
            f"{share:.1%} of the pace, flags {list(cell.flags)}"
        )
        met &= abs(error_ms) < 0.09 and share >= 0.98  # a fifth of the best peer's error
    return met


def paced():
    """At a real pace each token is a read of its own, which costs far more than one at the ceiling."""
    with rig.metronome(50, 10, 200) as url:
        window = loading.measure(url, concurrency=[512], outputTokens=[200], minRequests=2048)
    rate = window.tokens / window.duration_s
    print(f"{rate:,.0f} tokens/s keep the client {window.client_busy:.0%} busy")
    return window.client_busy < CLIENT_BUSY


def memory():
    with rig.metronome(50, 1, 20_000) as url:
        finished = rig.run_against(url, concurrency=[256], outputTokens=[20_000])
    lengths = set(finished.table("requests", ["generated_tokens"]).generated_tokens)
    print(f"256 streams of 20,000 tokens: {finished.peak_mb:.0f} MB at the peak")
    return lengths == {20_000} and finished.peak_mb < 500


def open_loop():
    load = {"pattern": "Poisson", "concurrency": None, "requestsPerSecond": [2000], "minDurationSeconds": 10}
    with rig.metronome(20, 5, 8) as url:
        requests = rig.run_against(url, **load).table("requests", ["due_s", "sent_s"])
    late_ms = 1e3 * (requests.sent_s - requests.due_s)
    print(
        f"2,000 requests/s: {(late_ms <= 2).mean():.2%} of {len(late_ms):,} left within 2 ms of their time; "
        f"median {late_ms.median():.3f} ms, p99 {late_ms.quantile(0.99):.2f} ms"
    )
    return late_ms.quantile(0.99) <= 2


def healthy():
    load = {"concurrency": [1, 16], "outputTokens": [50], "minDurationSeconds": 2, "warmupRequests": 4}
    runs = [on_a_gpu(load, power={"idleSeconds": 1}) for _ in range(20)]
    cells = [cell for run in runs for cell in run.table("cells").itertuples()]
    invalid, flags = sum(not cell.valid for cell in cells), Counter(flag for cell in cells for flag in cell.flags)
    again = sum((run.folder / "log").read_text().count("again after") for run in runs)
    print(f"20 healthy runs: {invalid} of {len(cells)} cells invalid, {again} measured again, flags {dict(flags)}")
    return not invalid


def repeats():
    load = {"concurrency": [1, 4, 16], "outputTokens": [50], "minDurationSeconds": 10, "warmupRequests": 4}
    adaptive, fixed = (on_a_gpu(load | {"repeats": repeats}).seconds for repeats in (None, 3))
    print(f"adaptive repeats: {adaptive:.1f} s against {fixed:.1f} s for three, {adaptive / fixed:.0%}")
    return adaptive <= 0.7 * fixed


def idle_spans(state, is_done):
    """When the stand-in server had no request, by the wall clock."""
    spans, before = [], time.time()
    while not is_done():
        time.sleep(0.002)
        now = time.time()
        if state.read_bytes() != b"11":
            spans.append((before, now))
        before = now
    return spans


def node_time():
    """One repeat of the default matrix. Ramps and drains are load, so they are given apart from the time lost."""
    defaults, where = (
        dict.fromkeys(["outputTokens", "concurrency", "minDurationSeconds", "warmupRequests"]),
        rig.folder(),
    )
    (where / "state").touch()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(on_a_gpu, defaults, where, power={})
        idle = idle_spans(where / "state", running.done)
    finished = running.result()
    (attempt,), cells = finished.table("attempts").itertuples(), finished.table("cells").sort_values("started_at")
    windows = [
        (cell.started_at.timestamp(), cell.started_at.timestamp() + cell.duration_s) for cell in cells.itertuples()
    ]
    gaps = [(earlier[1], later[0]) for earlier, later in pairwise(windows)]
    lost = {
        "between cells": sum(end - start for start, end in idle if any(low <= start < high for low, high in gaps)),
        "questions": attempt.quality_s,
    }
    timed_s = attempt.startup_s + attempt.warmup_s + attempt.idle_s + attempt.quality_s + attempt.measure_s
    lost["start and stop"] = finished.seconds - timed_s
    ramps_s = attempt.measure_s - cells.duration_s.sum() - lost["between cells"]
    share = sum(lost.values()) / finished.seconds
    parts = ", ".join(f"{name} {seconds:.1f} s" for name, seconds in lost.items())
    print(f"{len(cells)} cells in {finished.seconds:.0f} s: {share:.2%} is lost ({parts})")
    print(f"ramps and drains take {ramps_s:.0f} s")
    return share < 0.02


CHECKS = {check.__name__: check for check in (watched, paced, memory, open_loop, healthy, repeats, node_time)}

if __name__ == "__main__":
    missed = [name for name in sys.argv[1:] or CHECKS if not CHECKS[name]()]
    sys.exit(f"missed: {', '.join(missed)}" if missed else 0)
