"""What a service is sized for."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from wattbench.api.errors import InputError

MOST_DEMAND = 1e12


@dataclass(frozen=True, kw_only=True)
class Demand:
    """Give `users` or `rate`. A limit or a percentile replaces that part of the run's SLO."""

    users: int | None = None
    think: float | None = None  # seconds for which a user pauses after each reply; by default as measured
    rate: float | None = None  # requests a second
    duty: float = 1  # the share of the year under that demand; the rest is idle
    spare: float = 0  # capacity beyond the demand, as a share of it
    at: Mapping[str, float] = field(default_factory=dict)  # the shape of request
    ttft: float | None = None
    tpot: float | None = None
    latency: float | None = None
    percentile: float | None = None
    kwh_price: float | None = None
    card_prices: Mapping[str, float] = field(default_factory=dict)  # for an hour, by accelerator
    co2: float | None = None  # grams for each kWh

    def __post_init__(self) -> None:
        if (self.users is None) == (self.rate is None):
            raise InputError("give the demand as either --users N or --rate REQUESTS_PER_S")
        if self.think is not None and self.users is None:
            raise InputError("--think describes users; give --users with it, or leave it out")
        positive = {name: getattr(self, name) for name in ("users", "rate", "ttft", "tpot", "latency")}
        for name, value in positive.items():
            if value is not None and not 0 < value <= MOST_DEMAND:
                raise InputError(f"--{name} is {value}; give a number above 0, up to {MOST_DEMAND:g}")
        prices = [
            ("kwh-price", self.kwh_price),
            ("co2", self.co2),
            ("think", self.think),
            *(("card-price", p) for p in self.card_prices.values()),
        ]
        for name, value in prices:
            if value is not None and not 0 <= value < math.inf:
                raise InputError(f"--{name} is {value}; give a number of 0 or more")
        if not 0 < self.duty <= 1:
            raise InputError(f"--duty is {self.duty:g}; give a share above 0 and up to 1, such as 0.4 or 40%")
        if not 0 <= self.spare < 5:
            raise InputError(f"--spare is {self.spare:g}; give a share from 0 to under 5, such as 0.25 or 25%")
        if self.percentile is not None and not 1 < self.percentile <= 100:
            raise InputError(f"--percentile is {self.percentile:g}; give a percentage above 1, such as 95")

    @property
    def amount(self) -> float:
        return self.users or self.rate or 0

    @property
    def with_spare(self) -> float:
        return self.amount * (1 + self.spare)

    def copies(self, each_holds: float) -> int:
        return max(1, math.ceil(round(self.with_spare / each_holds, 9)))
