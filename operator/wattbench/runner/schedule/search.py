"""Chooses the next load of a capacity search. It keeps no state: each step looks at all the evidence so far. Pure."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wattbench.results.statistics import variation
from wattbench.verdicts import MOST_UTILIZATION, NARROW, Boundary, Evidence, is_overloaded, saturated_rate

FIRST_USERS, MOST_USERS = 4, 16_384
_STRIDE = 4
_FIRST_STRIDE = 1.3  # away from a load that is thought to be near; it is squared with each step
_USER_STEP = 1.025
_RATE_STEP = 1.045  # under 5% after rounding
_RATE_STEPS = 158  # down to a thousandth of the top
LEAST_ARRIVALS, _LATENCIES = 160, 8  # in a Poisson probe
_DRAWS_FOR_EACH_USER, _VARYING_LATENCIES = 8, 16  # near the boundary, where lengths vary
_MOST_SETTLING = 1000  # arrivals
_MISSES_ELASTICITY = 12  # near its capacity, a queue has about 12% more misses for 1% more load
_MOST_PHASES = 8  # repeats of a closed loop, each with its users at other phases
_LUCK = 4  # standard deviations between repeats
_NEAR = 1.2
_NO_BETTER = 0.95  # of a time, at half the load
_MOST_SPOILED = 3  # loads with only invalid cells that the search steps around


class Probe(NamedTuple):
    load: float
    requests: int = 0  # the least that it needs


class Near(NamedTuple):
    """A load that was held, which is where the search of a like server should begin."""

    load: float
    in_flight: float

    @classmethod
    def of(cls, held: Evidence) -> "Near":
        return cls(held.load, held.rate * (held.mean("latency_mean_s") or 0))


@dataclass(frozen=True)
class Curve:
    """The loads of one shape of request along one axis."""

    boundary: Boundary
    spoiled: Collection[float]  # loads that gave only invalid cells, and are not tried again
    repeats: int  # that each side of the boundary needs
    varies: bool = False  # its lengths or pauses are drawn, so a cell needs more requests to be exact
    people: int = 1  # users for each request in flight, roughly
    near: Near | None = None

    @property
    def low(self) -> Evidence | None:
        return self.boundary.within[-1] if self.boundary.within else None

    @property
    def high(self) -> Evidence | None:
        return self.boundary.beyond[0] if self.boundary.beyond else None


def for_users(curve: Curve, top: int | None) -> Probe | None:
    """With no `top`, it only gathers enough requests at the capacity among the listed loads."""

    def ample(load: float) -> int:
        return curve.varies * math.ceil(_DRAWS_FOR_EACH_USER * load / curve.people)

    def again(each: Evidence) -> Probe:
        return Probe(each.load, max(math.ceil(0.9 * each.load), ample(each.load), each.requests_needed - each.requests))

    if top is None:
        return _thin(curve, again)
    if doubted := _doubted(curve):
        return again(doubted)
    low, high = curve.low, curve.high
    near = low and high and high.load <= low.load * _USER_STEP
    if not near and (
        load := _between(curve, range(1, top + 1), _users_at_the_limit(curve.boundary, curve.people), _USER_STEP)
    ):
        is_close = any(1 / _NEAR < each.load / load < _NEAR for each in curve.boundary.loads)
        return Probe(load, ample(load) * is_close)
    if low and (_may_be_lucky(low) or _rests_on_a_pair(low)) and low.load not in curve.spoiled:
        return again(low)
    return _confirmation(curve, again, NARROW, _MOST_PHASES)


def for_rates(curve: Curve, closed: Boundary, top: float | None) -> Probe | None:
    ceiling = curve.boundary.ceiling

    def probe(load: float) -> Probe:
        """Long enough for the percentile, for several latencies, and for a queue to fill and drain a few times."""
        known = [each for each in (*curve.boundary.loads, *closed.loads) if each.missed_share < 0.5]
        near = min(known, key=lambda each: abs(each.rate - load), default=None)
        in_flight = load * (near.mean("latency_mean_s") or 0) if near else 0
        settling = min(_MOST_SETTLING, 5 / (1 - min(MOST_UTILIZATION, load / ceiling)) ** 2)
        latencies = _VARYING_LATENCIES if curve.varies else _LATENCIES
        needed = 2 * near.requests_needed if near else 0
        return Probe(load, math.ceil(max(LEAST_ARRIVALS, needed, latencies * in_flight, settling)))

    if top is None:
        return _thin(curve, lambda each: Probe(each.load, each.requests_needed - each.requests))
    alone = any(each.load == 1 and not each.is_rate_limited for each in closed.loads)
    if not closed.within and not curve.boundary.loads and alone:
        return None  # one request at a time misses the SLO, so every rate does
    if doubted := _doubted(curve):
        return probe(doubted.load)
    rates = _steps(top)
    rates = rates[: bisect_right(rates, MOST_UTILIZATION * ceiling)]
    load = _between(curve, rates, _rate_at_the_limit(curve, closed) or top / _STRIDE**3, _RATE_STEP)
    return probe(load) if load else _confirmation(curve, lambda each: probe(each.load), 1.15, 5)


def for_speeds(curve: Curve, top: float | None) -> Probe | None:
    """It comes down from the top, since a faster replay is sooner over, and an overloaded one ends early."""
    if top is None:
        return _thin(curve, lambda each: Probe(each.load))
    if doubted := _doubted(curve):
        return Probe(doubted.load)
    if not curve.low and _is_past_help(curve.boundary.loads[:2]):
        return None
    guess = top if not curve.high else None if curve.low else curve.high.load / 2
    load = _between(curve, _steps(top), guess, _RATE_STEP)
    return Probe(load) if load else _confirmation(curve, lambda each: Probe(each.load), 1.15, 3)


def _is_past_help(lightest: Sequence[Evidence]) -> bool:
    """Whether the two lightest loads miss alike, as when some prompts are too long for the limit even alone."""
    if len(lightest) < 2 or any(each.is_rate_limited or any(map(is_overloaded, each.cells)) for each in lightest):
        return False
    is_light = lightest[0].rate < 0.75 * lightest[1].rate  # a saturated server finishes as many at either speed
    return (is_light or not lightest[0].cells) and lightest[0].worst[1] >= _NO_BETTER * lightest[1].worst[1]


def _steps(top: float) -> list[float]:
    return [float(f"{top / _RATE_STEP**step:.4g}") for step in reversed(range(_RATE_STEPS))]


def for_saturation(closed: Curve, rate: float, first: int) -> Probe | None:
    """A closed loop that shows whether the server can finish `rate` requests a second at all.

    It adds users until that rate is passed, the SLO is missed or throughput stops rising.
    """
    loads = closed.boundary.loads
    if not loads:
        return None if len(closed.spoiled) >= _MOST_SPOILED else Probe(first + len(closed.spoiled))
    last = loads[-1]
    if last.is_rate_limited:
        return None
    if not loads[0].met and loads[0].load > 1 and 1 not in closed.spoiled and first == FIRST_USERS:
        return Probe(1, loads[0].requests_needed)  # if even one user misses, so does every rate
    hopeless = loads[0].load == 1 and not loads[0].met
    if hopeless or MOST_UTILIZATION * last.rate >= rate or saturated_rate(loads) < math.inf or last.load >= MOST_USERS:
        return None
    users = math.ceil(last.load * min(_STRIDE, 2 * rate / last.rate))
    users = min(MOST_USERS, users + sum(load >= users for load in closed.spoiled))
    return None if users in closed.spoiled or len(closed.spoiled) >= _MOST_SPOILED else Probe(users)


def _may_be_lucky(low: Evidence) -> bool:
    """Users keep their phases through a cell, so a few of them need many repeats unless they are far from the limit."""
    name, strain = low.worst
    draws = low.load * len(low.cells)
    if not 1 < len(low.cells) < _MOST_PHASES or draws >= 2 * low.requests_needed or strain in (0, math.inf):
        return False
    return strain * (1 + _LUCK * (variation([cell[f"judged_{name}_s"] for cell in low.binding.cells]) or 0)) > 1


def _rests_on_a_pair(low: Evidence) -> bool:
    """One class of several misses in a few bursts, so two repeats often agree by chance."""
    return len(low.cells) == 2 and low.binding.requests < low.requests


def _thin(curve: Curve, again: Callable[[Evidence], Probe]) -> Probe | None:
    low = curve.low
    return again(low) if low and low.requests < low.requests_needed and low.load not in curve.spoiled else None


def _doubted(curve: Curve) -> Evidence | None:
    """A lone miss below a load that met the SLO."""
    missed = curve.boundary.missed
    if missed and len(missed.cells) == 1 and missed.load not in curve.spoiled:
        return missed if any(each.surely_met for each in curve.boundary.beyond) else None
    return None


def _confirmation(curve: Curve, again: Callable[[Evidence], Probe], narrow: float, most: int) -> Probe | None:
    """Repeats the two loads at the boundary, and one whose repeats disagree while the interval is wide."""
    low, high, missed = curve.low, curve.high, curve.boundary.missed
    sides = [each for each in (low, high) if each and each.cells and each.load not in curve.spoiled]
    for each in sides:
        if len(each.cells) < curve.repeats or (each.requests < each.requests_needed and not each.surely_missed):
            return again(each)
    wide = not (low and missed and missed.load <= low.load * narrow)
    undecided = high and high in sides and high is not missed and (high.met or wide)
    return again(high) if high and undecided and len(high.cells) < most else None


def _between(curve: Curve, loads: Sequence[float], guess: float | None, step: float) -> float | None:
    """The untried load nearest to the guess, or None if the boundary's sides are neighbours.

    A poor guess must not creep, so the least step doubles with each load that was tried near that side.
    """
    low, high = curve.low.load if curve.low else 0, curve.high.load if curve.high else math.inf
    spoiled = sorted(load for load in curve.spoiled if low < load < high)
    if len(spoiled) > _MOST_SPOILED and not curve.boundary.loads:
        return None  # whatever spoils the cells does not depend on the load
    high = spoiled[0] if len(spoiled) >= _MOST_SPOILED else high
    if not (
        room := [load for load in loads[bisect_right(loads, low) : bisect_left(loads, high)] if load not in spoiled]
    ):
        return None
    tried = [each.load for each in curve.boundary.loads]
    if (near := curve.near) and not tried:
        return min(room, key=lambda load: abs(load - near.load))
    stride = min(_STRIDE, _FIRST_STRIDE ** (2 ** min(3, len(tried) - 1))) if near else _STRIDE
    middle = math.sqrt(low * high) if low and high < math.inf else low * stride if low else high / stride
    least = min(middle, low * step ** (2 ** max(0, sum(low / _NEAR < load <= low for load in tried) - 1)))
    most = max(middle, high / step ** (2 ** max(0, sum(high <= load < high * _NEAR for load in tried) - 1)))
    wanted = min(max(guess or middle, least), most, middle if high == math.inf else math.inf)
    return min(room, key=lambda load: abs(load - wanted))


def _users_at_the_limit(boundary: Boundary, people: int = 1) -> float | None:
    """Where the worst time would reach its limit, or None if the loads so far do not tell."""
    if not boundary.loads:
        return FIRST_USERS * people
    high = boundary.beyond[0] if boundary.beyond else None
    if high and high.worst[0] == "ttft" and 2 < high.worst[1] < math.inf:
        # Past saturation, each further user adds one service time to the queue.
        excess_s = (high.worst[1] - 1) * high.binding.cells[0]["slo_ttft_s"]
        return max(0, high.load - high.rate * excess_s) or None
    if len(pair := [*boundary.within, *boundary.beyond[:1]][-2:]) < 2:
        return None
    rise = pair[1].worst[1] - pair[0].worst[1]
    return pair[0].load + (pair[1].load - pair[0].load) * (1 - pair[0].worst[1]) / rise if 0 < rise < math.inf else None


def _rate_at_the_limit(curve: Curve, closed: Boundary) -> float | None:
    sides = [each for each in (curve.low, curve.high) if each and each.load <= curve.boundary.ceiling]
    if not sides:
        if not closed.within:
            return None
        # Random arrivals crowd above their mean by about its square root.
        users = max(2, min(_users_at_the_limit(closed) or math.inf, closed.loads[-1].load))
        rate = np.interp(users, [each.load for each in closed.loads], [each.rate for each in closed.loads])
        return float(rate * (1 - users**-0.5))
    if not curve.low and len(curve.boundary.loads) > 2:
        return sides[0].load / 2  # the first guesses were far too high
    guesses = []
    for each in sides:
        allowed = max(each.allowed_share, 0.01)
        guesses.append(each.load * (allowed / max(each.missed_share, allowed / 4)) ** (1 / _MISSES_ELASTICITY))
        if each.missed_share == 0 and each.worst[1] < 0.5:
            guesses[-1] = each.load * 1.5
    return float(np.exp(np.log(guesses).mean()))
