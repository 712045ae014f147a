"""Did the server's prefix cache serve what the workload shares, and no more?"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from wattbench.http.replies import Reply
from wattbench.runner.findings.finding import Effect, Finding
from wattbench.runner.observe.scrape import Metrics
from wattbench.traffic.window import Window

EXCESS_RATE = 0.05
_LEAST_OFFERED, _SERVED_SHARE = 0.1, 0.75  # a cache works in whole blocks, so it always serves a little less


class HitRates(NamedTuple):
    """As shares of the prompt tokens of the same requests."""

    reported: float | None
    offered: float | None


def hit_rates(window: Window, metrics: Metrics) -> HitRates:
    """By the server's replies, unless they state none or its metrics show clearly more."""
    stated = HitRates(stated_rate(window.succeeded), _offered(window.succeeded))
    counted = metrics.ratio("prefix_cache_hits", "prefix_cache_queries")
    if counted is None or (stated.reported is not None and counted - stated.reported <= EXCESS_RATE):
        return stated
    return HitRates(counted, _offered(_counted_in(metrics, window.everything)))


def stand_for(window: Window, metrics: Metrics) -> bool:
    """Whether the counters cover most of the window. In a short one, the first scrape may come near its end."""
    counts = metrics.growth.get("prefix_cache_queries")
    return bool(counts) and 2 * len(_counted_in(metrics, window.replies)) > len(window.replies)


def of_cache(rates: HitRates, *, any_reuse_intended: bool) -> Iterator[Finding]:
    reported, offered = rates.reported, rates.offered or 0
    if reported is None or any_reuse_intended:
        return
    if reported > offered + EXCESS_RATE:
        fix = f", and the workload shares only {offered:.0%};" if offered else "; turn the cache off, or"
        yield Finding(
            "PrefixCacheHits",
            f"{reported:.0%} of prompt tokens came from the server's prefix cache{fix} set "
            "`prefixReuse: Allowed` if that is what you want to measure",
            Effect.INVALIDATES,
        )
    elif offered > _LEAST_OFFERED and reported < _SERVED_SHARE * offered:
        yield Finding(
            "PrefixCacheMisses",
            f"the workload shares {offered:.0%} of its prompt tokens, and the server's cache served {reported:.0%}; "
            "check that the cache is on and large enough, and that a gateway keeps a conversation on one server",
        )


def of_priming(window: Window) -> Iterator[Finding]:
    if window.unprimed:
        yield Finding(
            "CacheNotWarm",
            f"the server did not read all prefixes and histories before the load ({window.unprimed}), so the cell's "
            "prompts are not the long run's; see the server's log",
            Effect.DISTURBS,
        )


def _counted_in(metrics: Metrics, replies: Sequence[Reply]) -> list[Reply]:
    return [reply for reply in replies if reply.sent >= metrics.scrapes[0].time_s]


def _offered(replies: Sequence[Reply]) -> float | None:
    """A workflow's templates may share text too, so what it offers is unknown."""
    known = [reply for reply in replies if reply.prompt_tokens and reply.generating_calls and not reply.spans]
    total = sum(reply.prompt_tokens or 0 for reply in known)
    return sum(reply.reusable_tokens or 0 for reply in known) / total if total else None


def stated_rate(replies: Sequence[Reply]) -> float | None:
    calls = [call for reply in replies for call in reply.generating_calls if call.prompt_tokens]
    if all(call.cached_tokens is None for call in calls):  # some servers state only a count above zero
        return None
    cached = sum(max(0, call.cached_tokens or 0) for call in calls)
    return cached / max(1, cached, sum(call.prompt_tokens or 0 for call in calls))
