"""Times `wattbench fleet` on 50 models and 10 kinds of card, and exits 1 unless every plan takes under 5 s.

Run from the repository's root, on a quiet machine: python -m benchmarks.fleet [FOLDER]
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.analysis.fleets import measured

MODELS, KINDS, LIMIT_S = 50, 10, 5


def write(folder):
    """Faster cards cost and draw more, so that no kind is best for every model."""
    draw, rows = random.Random(0), ["model,users"]
    for model in range(MODELS):
        size = draw.uniform(1, 8)
        for kind in range(KINDS):
            devices = 2 ** draw.randrange(3)
            holds = max(1, round(devices * (20 + 15 * kind) / size * draw.uniform(0.7, 1.3)))
            watts = devices * (150 + 60 * kind) * draw.uniform(0.8, 1)
            measured(folder / "results", f"m{model}.k{kind}", holds, watts, idle_w=watts / 4, devices=devices)
        rows.append(f"m{model},{draw.randrange(20, 800)}")
    subprocess.run([sys.executable, "-m", "wattbench", "index", folder / "results"], check=True)  # as a run does
    (folder / "demand.csv").write_text("\n".join(rows))


def plan(folder, name, *options):
    command = [sys.executable, "-m", "wattbench", "fleet", "results", "--demand", "demand.csv", "--json", *options]
    began = time.monotonic()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    seconds = time.monotonic() - began
    found = json.loads(done.stdout or "{}")
    stopped = [note for note in found.get("notes", ()) if "stopped" in note] or ["proven best"]
    outcome = f"{found['cards']} cards, {found['kw']:.1f} kW, {stopped[0]}" if found else done.stderr.strip()
    print(f"{name}: {seconds:.1f} s; {outcome}", flush=True)
    return seconds, found


def main(folder):
    if not (folder / "demand.csv").exists():
        write(folder)
    prices = ["--kwh-price=0.2", *(f"--card-price=k{kind}={0.5 + 0.4 * kind:g}" for kind in range(KINDS))]

    def owned(count):
        return [f"--cards=k{kind}={count}" for kind in range(KINDS)]

    runs = [plan(folder, goal, *prices, f"--minimize={goal}") for goal in ("cards", "power", "cost")]
    cap = f"--max-kw={(runs[1][1]['kw'] + runs[2][1]['kw']) / 2:.1f}"
    runs += [
        plan(folder, "cost, under a power cap", *prices, cap),
        plan(folder, "cost, with 120 of each card", *prices, *owned(120)),
        plan(folder, "cards, with 120 of each", *owned(120)),
        plan(folder, "too little power", "--max-kw=10"),
        plan(folder, "too few cards", *owned(20)),
    ]
    return max(seconds for seconds, _ in runs) >= LIMIT_S


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(sys.argv[1] if sys.argv[1:] else scratch)))
