"""Meters a stand-in service through a real Prometheus that scrapes every 30 s, and exits 1 unless energy is within 3%.

It takes about half an hour, nearly all of it waiting. Run from the repository's root, with `prometheus` on PATH:
python -m benchmarks.prometheus
"""

import math
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from tests import builders
from tests.conftest import SERVER
from tests.fakes.exporter import COUNTER, GAUGE, IDLE_W, OURS, Exporter, prometheus
from tests.running import run_manifest

# The query, its unit, how often the exporter refreshes, and the swing of the power.
CASES = {
    "counter": (COUNTER + OURS, "Millijoules", 30, 0.2),
    "counter, out of step": (COUNTER + OURS, "Millijoules", 20, 0.2),
    "gauge": (GAUGE + OURS, "Watts", 30, 0.05),
    "expression": (f"sum(max by (UUID) ({COUNTER}{OURS})) / 1000", "Joules", 30, 0.2),
}


def measure(name):
    query, unit, refresh_s, swing = CASES[name]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        command = [sys.executable, SERVER, "--port", "0", "--ttft", "0.3", "--itl", "0.2"]
        env = os.environ | {"STANDIN_STATE": str(folder / "state")}
        with (
            subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as server,
            closing(Exporter(folder / "state", refresh_s, swing)) as exporter,
        ):
            try:
                with prometheus(folder, exporter.address, 30) as url:
                    endpoint = {"url": f"http://127.0.0.1:{server.stdout.readline().split()[2]}"}
                    endpoint["power"] = {"prometheus": url, "query": query, "unit": unit}
                    spec = {"accelerators": [{"name": "a", "endpoint": endpoint}], "quality": {"builtin": "Never"}}
                    cell = run_manifest(folder, builders.manifest(power={}, **spec))("cells").iloc[0]
            finally:
                server.kill()
        start = cell.started_at.timestamp()
        error = cell.energy_j / exporter.joules(start, start + cell.duration_s) - 1
    idle_error = cell.idle_power_w / (2 * IDLE_W) - 1
    print(
        f"{name}: {cell.energy_j:,.0f} J in {cell.duration_s:.0f} s, {error:+.2%} from the truth; "
        f"idle power {idle_error:+.2%}; findings: {list(cell.findings)}",
        flush=True,
    )
    # The idle window is not lengthened, so readings of uneven age leave idle power null.
    return abs(error) <= 0.03 and (abs(idle_error) <= 0.03 or (refresh_s != 30 and math.isnan(idle_error)))


if __name__ == "__main__":
    with ThreadPoolExecutor(len(CASES)) as pool:
        sys.exit(not all(list(pool.map(measure, CASES))))
