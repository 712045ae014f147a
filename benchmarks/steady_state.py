"""Holds the default method to the long-run truth of modelled servers, on a virtual clock.

Run from the repository's root: python -m benchmarks.steady_state
"""

import argparse
import random
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd

from tests.capacity import virtual
from tests.capacity.services import SERVICES
from tests.fakes import batching

BANDS = {"users": (0.95, 1.03), "rate": (0.90, 1.03)}
LEAST_SERVICES = 12
MOST_ERROR = 0.03


def seeded_searches(service, kind, truth, seeds, most_users=512):
    """Each seed has other phases, arrivals and jitter, and for a rate another upper limit, and so other steps."""
    tops = [most_users if kind == "users" else round(truth * random.Random(seed).uniform(3, 10), 2) for seed in seeds]
    return [virtual.search(service, top, by_rate=kind == "rate", seed=s) for top, s in zip(tops, seeds, strict=True)]


def in_band(found, kind):
    low, high = BANDS[kind]
    return int(((low <= found) & (found <= high)).sum())


def searches(service, kind, truth, seeds):
    runs = seeded_searches(service, kind, truth, seeds)
    boundaries = [run.boundary for run in runs]
    found = np.array([each.capacity.load / truth for each in boundaries])
    return {
        kind: truth,
        f"{kind}_least": found.min(),
        f"{kind}_most": found.max(),
        f"{kind}_in_band": in_band(found, kind),
        f"{kind}_covered": sum(each.held.load <= truth <= (each.high or np.inf) for each in boundaries),
        f"{kind}_s": round(np.mean([run.seconds for run in runs])),
    }


def errors(service, seeds, users=0, rate=0):
    """The worst errors of a load's mean over its repeats, in throughput and in joules a token."""
    truth = batching.long_run(service, users=users, rate=rate)
    load = {"concurrency": [users]} if users else {"pattern": "Poisson", "requestsPerSecond": [rate]}
    unjudged = service._replace(ttft_s=np.inf, tpot_s=np.inf, latency_s=np.inf)
    runs = [virtual.run(service, virtual.planned(unjudged, **load), seed) for seed in seeds]
    wanted = {
        "output_tokens_per_s": rate * service.output or truth.tokens_per_s,
        "joules_per_token": truth.joules_per_token,
    }
    return [max(abs(run.mean(column) / value - 1) for run in runs) for column, value in wanted.items()]


def measure(name, seeds):
    service = SERVICES[name]
    users, rate = batching.true_users(service), round(batching.true_rate(service), 3)
    closed = np.max([errors(service, seeds[:5], users=load) for load in (2, users, 2 * users)], axis=0)
    opened = np.max([errors(service, seeds[:5], rate=load) for load in (rate / 3, rate)], axis=0)
    return (
        searches(service, "users", users, seeds)
        | searches(service, "rate", rate, seeds)
        | dict(zip(("closed_tokens", "closed_joules", "open_tokens", "open_joules"), (*closed, *opened), strict=True))
    )


def seeded_options(description, names):
    """The command line's options, and the 20 seeds that they stand for."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", nargs="+", choices=names, default=list(names))
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--processes", type=int)
    options = parser.parse_args()
    return options, range(options.first_seed, options.first_seed + 20)


def main():
    options, seeds = seeded_options(__doc__, SERVICES)
    with ProcessPoolExecutor(options.processes) as pool:
        table = pd.DataFrame(pool.map(partial(measure, seeds=seeds), options.only), options.only)
    for part in ("users", "rate", "closed|open"):
        print(table.filter(regex=f"^({part})").round(3).to_string(), end="\n\n")
    within = int(((table.users_in_band >= 19) & (table.rate_in_band >= 19)).sum())
    worst = table.filter(regex="^(closed|open)").max(axis=None)
    print(f"{within} of {len(table)} are within both bands in 19 of 20 seeds; the worst error of a load is {worst:.1%}")
    sys.exit(within < min(LEAST_SERVICES, len(table)) or bool(worst > MOST_ERROR))


if __name__ == "__main__":
    main()
