"""How often compare is right, in seeded simulations of the default matrix."""

import itertools
import random

import pytest

from wattbench.analysis.derive import shifts
from wattbench.analysis.derive.points import LOAD

RUNS = 200
MATRIX = list(itertools.product([1, 2, 4, 16, 32], [10, 50, 100, 200, 1024, 2048]))
TRUE = {"output_tokens_per_s": 500, "ttft_mean_s": 0.2, "tpot_mean_s": 0.02, "latency_p95_s": 4, "tokens_per_joule": 2}


def regressed(generator, noise, factors):
    def repeats(spread, scale):
        return [
            dict.fromkeys(shifts.COLUMNS)
            | {column: value * scale.get(column, 1) * generator.gauss(1, spread) for column, value in TRUE.items()}
            for _ in range(3)
        ]

    matches = [
        shifts.Match(
            "m.a",
            dict.fromkeys(LOAD) | {"concurrency": users, "output_tokens": length},
            repeats(noise(users), {}),
            repeats(noise(users), factors(users, length)),
            list(shifts.METRICS),
        )
        for users, length in MATRIX
    ]
    return any(row["verdict"] == "regression" for row in shifts.tests(matches, 0.05))


def even(users):
    return 0.02


SLIGHTLY_SLOWER = {column: 0.97 if "_per_" in column else 1.03 for column in TRUE}
CASES = {
    "no change": (even, lambda *load: {}, False),
    "uneven noise": (lambda users: 0.1 if users == 32 else 0.02, lambda *load: {}, False),
    "under the threshold": (even, lambda *load: SLIGHTLY_SLOWER, False),
    "one concurrency": (even, lambda users, _: {"output_tokens_per_s": 0.9 if users == 16 else 1}, True),
    "one load": (even, lambda *load: {"output_tokens_per_s": 0.85 if load == (4, 200) else 1}, True),
}


@pytest.mark.parametrize("case", CASES)
def test_the_verdict_is_right_in_over_95_percent_of_runs(case):
    noise, factors, expected = CASES[case]
    generator = random.Random(case)
    alarms = sum(regressed(generator, noise, factors) for _ in range(RUNS))
    print(f"{case}: a regression in {alarms} of {RUNS} runs")
    assert (alarms if expected else RUNS - alarms) > 0.95 * RUNS
