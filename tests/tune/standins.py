"""Nodes of four devices whose batching engine follows its settings, and the true score of each setting.

The constants give the shape of the trade-offs, and are no device's figures. Memory that the weights, the batch and the
token budget leave over holds the KV cache; with too little of it, the server does not start.
"""

import math
from dataclasses import dataclass, field
from functools import cache
from itertools import product

from tests import builders
from tests.capacity.services import slo_of
from tests.fakes.batching import Physics, Service, long_run

DEVICES = 4
TOKENS = "--max-num-batched-tokens"
SPACE = {
    "replicas": [1, 2, 4],
    "kvCacheDtype": ["auto", "fp8"],
    "maxNumSeqs": [8, 16, 32, 64, 128, 256, 512],
    TOKENS: [512, 1024, 2048, 4096, 8192, 16384],
}


@dataclass(frozen=True, eq=False)
class StandIn:
    prompt: int
    output: int
    limits: dict
    step_s: float  # these three are for one device
    decode_s: float
    prefill_s: float
    weights: float  # these four are shares of one device's memory
    token: float
    sequence: float = 0.0004
    budget: float = 0.00001
    scaling: float = 0.8  # twice the devices are 2 ** scaling times as fast
    fp8_decode: float = 0.8
    fp8_prefill: float = 1.1
    objective: str = "Goodput"
    start: dict = field(default_factory=lambda: {"maxNumSeqs": 32, "args": [TOKENS, "2048"]})
    space: dict = field(default_factory=lambda: SPACE)

    def service(self, setting):
        """One of its replicas, or None if that runs out of memory."""
        devices, is_fp8 = DEVICES // setting["replicas"], setting["kvCacheDtype"] == "fp8"
        speed, slots, budget = devices**self.scaling, setting["maxNumSeqs"], setting[TOKENS]
        usable = setting.get("--gpu-memory-utilization") or 0.9
        free = devices * (usable - self.sequence * slots - self.budget * budget) - self.weights
        fitting = int(free / (self.token / (1 + is_fp8)) / (self.prompt + self.output))
        if fitting < 1 or usable + 0.3 * self.budget * budget > 1:
            return None
        decode_s, prefill_s = self.decode_s * self.fp8_decode**is_fp8, self.prefill_s * self.fp8_prefill**is_fp8
        physics = Physics(self.step_s / speed, decode_s / speed, prefill_s / speed, min(slots, fitting), budget)
        return Service(physics, self.prompt, self.output, **self.limits)

    def target(self, tune=None, workload=None, **spec):
        tune = {"objective": self.objective, "parameters": self.space} | (tune or {})
        variant = {"name": "v", "accelerator": "a", "devices": DEVICES, "tune": tune} | self.start
        return builders.target(
            accelerators=[{"name": "a", "vendor": "NVIDIA"}],
            models=[{"name": "m", "source": "m", "variants": [variant]}],
            workload=dict.fromkeys(builders.QUICK) | {"outputTokens": [self.output]} | (workload or {}),
            slo=slo_of(Service(None, 0, 0, **self.limits)),
            **spec,
        )

    @property
    def settings(self):
        return [dict(zip(self.space, values, strict=True)) for values in product(*self.space.values())]

    def truth(self, setting, worth=0):
        """The score in the long run, or 0 as soon as it is sure to be under `worth`."""
        if not (service := self.service(setting)):
            return 0

        def score(users):
            found = _long_run(service, users)
            rate = setting["replicas"] * found.tokens_per_s / self.output
            per_joule = setting["replicas"] / DEVICES / found.joules_per_token
            return rate if self.objective == "Goodput" else per_joule, found.attainment

        held, missed = 0, math.inf
        while missed - held > max(1, held // 100):
            users = (held + missed) // 2 if missed < math.inf else max(4, 2 * held)
            most, attainment = score(users)
            if attainment < 0.95 and most < worth:
                return 0
            held, missed = (users, missed) if attainment >= 0.95 else (held, users)
        return math.prod(score(held)) if held else 0

    def optimum(self):
        """The best score and its setting, of them all."""
        best = 0, None
        for setting in sorted(self.settings, key=lambda each: abs(math.log(each["maxNumSeqs"] / 100))):
            best = max(best, (self.truth(setting, best[0]), setting), key=lambda pair: pair[0])
        return best


@cache
def _long_run(service, users):
    return long_run(service, users=users, requests=1500)


# The method was worked out on these.
KNOWN = {
    "chat": StandIn(500, 200, {"ttft_s": 1, "tpot_s": 0.04}, 0.02, 0.0003, 0.00008, 0.72, 2e-6),
    "long-prompts": StandIn(4000, 200, {"ttft_s": 2, "tpot_s": 0.05}, 0.02, 0.0008, 0.00006, 1.5, 3e-6, scaling=0.7),
    "tight-tpot": StandIn(300, 300, {"ttft_s": 0.5, "tpot_s": 0.016}, 0.03, 0.0002, 0.0001, 0.75, 1e-6, fp8_decode=1.3),
    "energy": StandIn(800, 400, {"latency_s": 25}, 0.025, 0.0002, 0.00005, 0.7, 4e-6, objective="Efficiency"),
}
# These were first run once the method was fixed.
KEPT_ASIDE = {
    "small-model": StandIn(
        200, 150, {"ttft_s": 0.3, "tpot_s": 0.03}, 0.01, 0.0003, 0.00006, 0.2, 8e-7, 0.001, 0.00003, 0.55, 1.2, 1.2
    ),
    "large-model": StandIn(
        1500, 500, {"ttft_s": 3, "tpot_s": 0.08}, 0.09, 0.0008, 0.0003, 2.9, 5e-6, 0.0003, scaling=0.9,
        start={"maxNumSeqs": 512, "args": [TOKENS, "8192"]},  # which does not start
    ),
    "five-parameters": StandIn(
        1000, 300, {"ttft_s": 1.5, "tpot_s": 0.06}, 0.035, 0.0003, 0.00007, 1.4, 6e-6, scaling=0.6, fp8_prefill=1.25,
        space=SPACE | {"--gpu-memory-utilization": [0.85, 0.9, 0.95, 0.99]},
    ),
}  # fmt: skip
