"""Times the whole of `wattbench report`, with and without sizing, on studies of 2,160 and 21,600 cells.

Run from the repository's root: python -m benchmarks.report [--keep DIR]
"""

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests import synthetic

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


def measure(folder, out, rounds):
    met = True
    for cells, most_s in MOST_S.items():
        if not (root := folder / str(cells)).exists():
            synthetic.study(root, models=cells // 180, requests=1)
        for name, options in OPTIONS.items():
            runs = [once(root, out, options) for _ in range(rounds)]
            seconds, memory = map(statistics.median, zip(*runs, strict=True))
            size = out.stat().st_size / 1e6
            print(f"{cells:,} cells, {name}: {seconds:.1f} s, {memory:.0f} MB of memory, a file of {size:.1f} MB")
            met &= seconds < most_s
    return met


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="write the studies here once, and use them again")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        met = measure(options.keep or Path(folder), Path(folder, "report.html"), options.rounds)
    print("target met" if met else "target MISSED")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
