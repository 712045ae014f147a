"""What `analysis` and `report` share: made-up studies of two sizes, and a command line."""

import argparse
import tempfile
from pathlib import Path

from tests import synthetic

CELLS = 2160, 21600


def main(description, measure):
    """`measure` takes each study's folder by its cells, and the rounds. It says whether the target was met."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--keep", type=Path, help="write the studies here once, and use them again")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        roots = {cells: (options.keep or Path(scratch)) / str(cells) for cells in CELLS}
        for cells, root in roots.items():
            if not root.exists():
                synthetic.study(root, models=cells // 180, requests=1)
        met = measure(roots, options.rounds)
    print("target met" if met else "target MISSED")
    return 0 if met else 1
