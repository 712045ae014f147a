"""Prints the README's example: the sizing of two stand-in servers on stand-in GPUs, from a real search of each.

Run from the repository's root: python -m benchmarks example
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

from benchmarks import rig
from tests import builders
from tests.fakes import batching, nvml

FAKES = Path(nvml.__file__).parent
CARDS = {"big": (batching.Physics(0.02, 0.0005, 0), 600), "small": (batching.Physics(0.03, 0.0012, 0), 70)}  # and watts
DEMAND = "--users 1000 --card-price big=2.50,small=0.50 --kwh-price 0.20"


def accelerator(name, physics):
    server = [sys.executable, str(FAKES / "batcher.py"), json.dumps(asdict(physics)), "--port", "{port}"]
    command = [str(FAKES / "bin/on-devices"), *server]
    return {"name": name, "vendor": "NVIDIA", "server": {"engine": "Custom", "command": command}}


def main():
    where = rig.folder()
    manifest = builders.manifest(
        accelerators=[accelerator(name, physics) for name, (physics, _) in CARDS.items()],
        models=[{"name": "llm", "source": "stand-in"}],
        workload={"outputTokens": [50], "concurrency": None, "repeats": None, "minDurationSeconds": 7},
        slo={"ttftSeconds": 1, "tpotSeconds": 0.05},
        search={"maxConcurrency": 128},
        quality={"builtin": "Never"},
        power={"idleSeconds": 8},
    )
    (where / "run.yaml").write_text(json.dumps(manifest))
    gpus = nvml.build(where / "nvml")

    def search(name):
        (state := where / name).write_text("00")
        env = gpus | {"STANDIN_STATE": str(state), "STANDIN_GPU_BUSY_W": str(CARDS[name][1])}
        rig.wattbench(
            rig.folder(), "run", where / "run.yaml", "--out", where / "out", "--target", f"llm.{name}", env=env
        )

    with ThreadPoolExecutor() as pool:  # the stand-ins mostly wait, so they go side by side
        list(pool.map(search, CARDS))
    print((rig.wattbench(where, "size", "out", *DEMAND.split()).folder / "log").read_text())


if __name__ == "__main__":
    main()
