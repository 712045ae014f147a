"""Runs every benchmark behind docs/performance.md, one at a time, and exits 1 if any misses its target.

Name some to run only those: python -m benchmarks client node_time
"""

import subprocess
import sys

OPTIONS = {
    "example": [],
    "race": [],
    "steady_state": [],
    "mixes": [],
    "capacity": [],
    "traces": [],
    "tune": [],
    "client": [],
    "granite": [],
    "prometheus": [],
    "fleet": [],
    "kill_resume": [],
    "operator_scale": [],
    "commands": [],
    "time_left": [],
    "analysis": [],
    "report": [],
    "node_time": [],
    "nodes": [],
    "upgrade": [],
}
# Those that need the test cluster, and the commit of any release whose image they need too.
IMAGES = {"node_time": "", "nodes": "", "upgrade": "6088884"}
ON_THE_TEST_CLUSTER = """
    scripts/cluster/install && scripts/cluster/images "$0" && scripts/cluster/up || exit
    trap scripts/cluster/down EXIT
    scripts/cluster/enter "$@"
"""

missed = []
for name in sys.argv[1:] or OPTIONS:
    print(f"\n== {name}", flush=True)
    prefix = ["bash", "-c", ON_THE_TEST_CLUSTER, IMAGES[name]] if name in IMAGES else []
    if subprocess.run([*prefix, sys.executable, "-m", f"benchmarks.{name}", *OPTIONS[name]]).returncode:
        missed.append(name)
sys.exit(f"missed: {', '.join(missed)}" if missed else 0)
