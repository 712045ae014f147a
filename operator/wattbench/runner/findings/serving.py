"""How the server shares itself among requests, judged from the times of their tokens."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from wattbench.engines.product import Advice, Product
from wattbench.http.replies import Reply
from wattbench.runner.findings.finding import Finding
from wattbench.runner.observe.scrape import Metrics
from wattbench.traffic.window import Window

QUEUE_SHARE = 0.2
LEAST_SCRAPES = 5
LEAST_WAITING = 0.5  # requests on average; any request waits a moment for the next step


@dataclass(frozen=True)
class _Overlap:
    """How many intervals were open at once, over the time that any was."""

    seconds: float
    mean: float
    typical_peak: int  # reached for a fifth of that time

    @classmethod
    def of(cls, intervals: Sequence[tuple[float, float]]) -> "_Overlap":
        if not (intervals := [(start, end) for start, end in intervals if end > start]):
            return cls(0, 0, 0)
        edges = np.array(intervals).T.ravel()
        order = edges.argsort()
        levels = np.where(order < len(intervals), 1, -1).cumsum()[:-1].clip(0)
        time_at = np.bincount(levels, np.diff(edges[order]))[1:]
        seconds = float(time_at.sum())
        at_least = time_at[::-1].cumsum()[::-1]
        mean = float(time_at @ np.arange(1, len(time_at) + 1)) / seconds
        return cls(seconds, mean, int((at_least >= 0.2 * seconds).sum()))


def by_replica(window: Window, own_steps: set[str | None]) -> dict[int, list[Reply]]:
    """The calls that each of the target's servers took during the whole load, less those that failed."""
    found: dict[int, list[Reply]] = defaultdict(list)
    for call in (call for reply in window.everything for call in reply.calls):
        if not call.failed and call.step in own_steps:
            found[call.replica or 0].append(call)
    return found


def of_serving(
    window: Window, metrics: Metrics, own_steps: set[str | None], advice: Advice = Product.advice
) -> Iterator[Finding]:
    by_server = by_replica(window, own_steps)
    calls = [call for call in window.calls if call.ok and call.step in own_steps]
    if window.overload:
        yield Finding("Overloaded", f"{window.overload}, so the cell ended early; the server cannot hold this rate")
    if not calls:
        return
    serial = [_serial(window, group) for group in by_server.values()]
    queue_s, latency_s = metrics.ratio("queue_sum", "queue_count"), fmean(call.end - call.sent for call in calls)
    if all(serial):
        yield Finding("SerialServing", f"{serial[0]}; {advice.batch}")
    elif queue_s is not None and queue_s > QUEUE_SHARE * latency_s:
        yield Finding(
            "Queueing",
            f"the server says that requests queued for {queue_s:.3g} s of their {latency_s:.3g} s, so this load "
            f"measures its queue; {advice.admit}, or lower the load",
        )
    elif queue_s is None and (queued := _queued_anywhere(window, metrics, by_server.values())):
        yield Finding("Queueing", f"{queued}, so this load measures its queue; {advice.admit}, or lower the load")
    long = [call for call in calls if (call.generated_tokens or 0) >= 8 and call.end - call.sent > 0.02]
    if 2 * len(held := [call for call in long if call.lumped]) > len(calls):
        yield Finding(
            "BufferedStream",
            f"{len(held)} of {len(calls)} replies arrived all at once, so they have no TPOT, and their TTFT is a "
            "whole reply's; turn off response buffering in any proxy before the server",
        )


def _overlaps(window: Window, calls: list[Reply]) -> tuple[_Overlap, _Overlap]:
    """Within the window: of the requests in flight, and of those between their first token and their last."""
    generating = [(call.first, call.last) for call in calls if call.first is not None and call.last is not None]
    in_flight, generating = (
        [(max(start, window.start), min(end, window.end)) for start, end in intervals]
        for intervals in ([(call.sent, call.end) for call in calls], generating)
    )
    return _Overlap.of(in_flight), _Overlap.of(generating)


def _serial(window: Window, calls: list[Reply]) -> str | None:
    in_flight, generating = _overlaps(window, calls)
    if in_flight.mean < 1.3 or generating.mean > 1.1:
        return None
    # Short bursts of tokens can miss each other by chance; then replies must also end a whole service time apart.
    # Under a light load most do so on any server, but only a serial one has hardly any that end close together.
    if generating.seconds < 0.5 * in_flight.seconds:
        if len(whole := [call for call in calls if call.ok]) < 2:
            return None
        close_s, usual_s = np.percentile(np.diff(sorted(call.end for call in whole)), [10, 50])
        service_s = min(call.end - call.sent for call in whole)
        if usual_s < 0.8 * service_s or close_s < 0.6 * service_s:
            return None
    return f"{in_flight.mean:.1f} requests were in flight on average, but the server answered one at a time"


def _queued_anywhere(window: Window, metrics: Metrics, groups: Iterable[list[Reply]]) -> str | None:
    """By the times of tokens, or by the server's counts: the share of requests that wait is that of their time."""
    if seen := next(filter(None, (_queued(window, calls) for calls in groups)), None):
        return seen
    counts = [each.values for each in metrics.scrapes if window.start <= each.time_s <= window.end]
    counts = [values for values in counts if {"running", "waiting"} <= values.keys()]
    if len(counts) < LEAST_SCRAPES:
        return None
    running, waiting = (fmean(values[name] for values in counts) for name in ("running", "waiting"))
    if waiting < max(LEAST_WAITING, QUEUE_SHARE * (running + waiting)):
        return None
    return f"the server says that {waiting:.1f} requests waited on average while {running:.1f} ran"


def _queued(window: Window, calls: list[Reply]) -> str | None:
    in_flight, generating = _overlaps(window, calls)
    if generating.seconds < 0.5 * in_flight.seconds or generating.typical_peak >= in_flight.typical_peak:
        return None
    waits = {call: call.first - call.sent for call in calls if call.first is not None}
    counted = [call for call in window.calls if call.ok and call in waits]
    latency_s = fmean([call.end - call.sent for call in counted] or [0])
    if not counted or fmean(waits[call] for call in counted) - min(waits.values()) <= QUEUE_SHARE * latency_s:
        return None
    return f"{in_flight.typical_peak} requests were in flight, but about {generating.typical_peak} generated at once"
