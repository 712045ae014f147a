"""Holds the search to the long-run truth of modelled servers under mixes, on a virtual clock.

Run from the repository's root: python -m benchmarks.mixes
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import yaml

from benchmarks import rig
from benchmarks.steady_state import BANDS, in_band, seeded_options, seeded_searches
from tests.capacity import virtual
from tests.capacity.services import served
from tests.capacity.traffics import TRAFFICS
from tests.fakes import mixes

PROFILED = ["tails-tpot", "tails-slots", "prefixes-memory", "turns-tpot"]  # those with one SLO


def measure(case, seeds):
    traffic, kind = TRAFFICS[case[0]], case[1]
    truth = mixes.true_capacity(traffic, kind, 1024 if kind == "users" else 64)
    runs = seeded_searches(traffic, kind, truth, seeds, most_users=4096)
    found = np.array([run.boundary.capacity.load / truth for run in runs])
    return {
        "truth": truth,
        "least": found.min(),
        "most": found.max(),
        "in_band": in_band(found, kind),
        "minutes": round(np.mean([run.seconds for run in runs]) / 60),
    }


def profiled(name):
    """The rate found under a profile of a mix, over the true one under the mix. The profile is taken over sockets."""
    traffic = TRAFFICS[name]
    quick = traffic._replace(physics=replace(traffic.physics, step_s=0.0005, decode_s=0, prefill_s=0))
    with served(quick) as url:
        rig.run_against(url, outputTokens=None, mix=traffic.mix, thinkSeconds=0, concurrency=[32], minRequests=2000)
        printed = rig.wattbench(rig.folder(), "profile", url).folder / "log"
    replay = traffic._replace(mix=yaml.safe_load(printed.read_text())["workload"]["mix"])
    found = virtual.search(replay, 40, by_rate=True).boundary.capacity.load
    return found / mixes.true_capacity(traffic, "rate", 64)


def main():
    options, seeds = seeded_options(__doc__, TRAFFICS)
    cases = pd.MultiIndex.from_product([options.only, BANDS])
    with ProcessPoolExecutor(options.processes) as pool:
        table = pd.DataFrame(pool.map(partial(measure, seeds=seeds), cases), cases)
        print(table.round(3).to_string(), flush=True)
        profiles = pd.Series(pool.map(profiled, names := [name for name in PROFILED if name in options.only]), names)
    print(f"Under a profile, as a share of the truth:\n{profiles.round(3).to_string()}")
    sys.exit(bool((table.in_band < 19).any() or (abs(profiles - 1) > 0.1).any()))


if __name__ == "__main__":
    main()
