"""Times opening, summarising and adding to studies of 2,160 and 21,600 cells; imports aside.

Run from the repository's root: python -m benchmarks.analysis [--keep DIR]
"""

import secrets
import statistics
import sys
import time

from benchmarks import studies
from tests import synthetic
from tests.fakes.bucket import bucket
from wattbench import load
from wattbench.analysis.terminal import summary
from wattbench.results import index

MOST_S = {"cells": 1, "summary": 3}
MOST_COMMIT_GROWTH = 1.25
COMMITS = 100
ROUND_TRIP_S = 0.02


def seconds(work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def reading(root, rounds):
    works = {"cells": lambda: load(root).cells, "summary": lambda: summary.render(load(root))}
    return {name: statistics.median(seconds(work) for _ in range(rounds)) for name, work in works.items()}


def from_a_bucket(root):
    with bucket(root, ROUND_TRIP_S) as server:
        took = seconds(lambda: load(server.url).cells)
    return f".cells {took:.2f} s, in {len(server.requests)} requests of which {server.counts['list']} are listings"


def committing(roots):
    """The median seconds of a commit in each folder, taken in turns so that both meet the same noise."""
    name = secrets.token_hex(8)
    writers = [synthetic.Series(root, series=name) for root in roots]
    try:
        times = [
            [
                seconds(lambda each=each, repeat=repeat: each.cell(100, 50, requests=1, repeat=repeat))
                for each in writers
            ]
            for repeat in range(COMMITS)
        ]
    finally:
        for path in [path for root in roots for path in root.glob(f"*/{name}_*")]:
            path.unlink()
    return [statistics.median(column) for column in zip(*times, strict=True)]


def measure(roots, rounds):
    commits = committing(list(roots.values()))
    met = commits[1] <= MOST_COMMIT_GROWTH * commits[0]
    for (cells, root), commit_s in zip(roots.items(), commits, strict=True):
        took = reading(root, rounds)
        met &= all(took[name] < most for name, most in MOST_S.items())
        print(
            f"{cells:,} cells: .cells {took['cells']:.2f} s, summary {took['summary']:.2f} s, "
            f"a commit {1000 * commit_s:.1f} ms, rewriting the index {seconds(index.update, root, 0):.2f} s"
        )
        print(f"    from a stand-in S3, {1000 * ROUND_TRIP_S:.0f} ms away: {from_a_bucket(root)}")
    return met


if __name__ == "__main__":
    sys.exit(studies.main(__doc__, measure))
