"""Times the whole of `wattbench report`, with and without sizing, on studies of 2,160 and 21,600 cells.

Run from the repository's root: python -m benchmarks.report [--keep DIR]
"""

import re
import statistics
import subprocess
import sys
import time

from benchmarks import studies

MOST_S = {2160: 3, 21600: 15}
OPTIONS = {"plain": [], "with sizing": ["--users", "500", "--card-price", "a100=1.8,qaic=0.6", "--kwh-price", "0.12"]}
# The command, which then prints its own peak memory. `ru_maxrss` would count the parent's.
COMMAND = """
import atexit
atexit.register(lambda: print(open("/proc/self/status").read()))
from wattbench.cli.main import main
main()
"""


def once(root, out, options):
    """Seconds, and peak megabytes of memory."""
    start = time.perf_counter()
    printed = subprocess.check_output(
        [sys.executable, "-c", COMMAND, "report", root, "--out", out, *options], text=True
    )
    return time.perf_counter() - start, int(re.search(r"VmHWM:\s*(\d+)", printed)[1]) * 1024 / 1e6


def measure(roots, rounds):
    met = True
    for cells, root in roots.items():
        out = root.with_suffix(".html")
        for name, options in OPTIONS.items():
            runs = [once(root, out, options) for _ in range(rounds)]
            seconds, memory = map(statistics.median, zip(*runs, strict=True))
            size = out.stat().st_size / 1e6
            print(f"{cells:,} cells, {name}: {seconds:.1f} s, {memory:.0f} MB of memory, a file of {size:.1f} MB")
            met &= seconds < MOST_S[cells]
    return met


if __name__ == "__main__":
    sys.exit(studies.main(__doc__, measure))
