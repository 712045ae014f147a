"""Did the server do the work that was asked, and did the client keep up?"""

from collections import Counter
from collections.abc import Iterator
from statistics import fmean

from wattbench.http.replies import RATE_LIMITED
from wattbench.runner.findings import cache
from wattbench.runner.findings.finding import Effect, Finding
from wattbench.runner.observe.scrape import Metrics
from wattbench.traffic.window import Window

LAG_SHARE = 0.05
LAG_FLOOR_S = 0.001
CLIENT_BUSY = 0.9
FOREIGN_TOKEN_SHARE = 0.05
UNSEEN_SHARE = 0.01  # of a cell's replies; with more, the others' times do not stand for the cell


def of_replies(window: Window) -> Iterator[Finding]:
    if limited := window.rate_limited:
        yield Finding(
            "RateLimited",
            f"the server answered 429 ({limited[0].error_message}), so the load ended there. That is a rate limit, "
            "which says nothing of its capacity; use a lighter load, or a key with a higher limit",
            Effect.INVALIDATES,
        )
    if failed := [reply for reply in window.present if reply.failed and reply.error != RATE_LIMITED]:
        kinds = ", ".join(f"{count} {kind}" for kind, count in Counter(reply.error for reply in failed).most_common(3))
        yield Finding(
            "RequestErrors",
            f"{len(failed)} of {len(window.present)} requests failed ({kinds}), the first with: "
            f"{failed[0].error_message}. See the server's log",
            Effect.INVALIDATES,
        )
    calls = [call for call in window.calls if call.ok]
    lengths = [(call.generated_tokens, call.asked_tokens) for call in calls if call.asked_tokens]
    counted = [(got, asked) for got, asked in lengths if got is not None]
    if len(counted) < len(lengths):
        yield Finding(
            "TokensUncounted",
            f"{len(lengths) - len(counted)} of {len(lengths)} replies had no usage, and their chunks do not prove "
            "their length; use a server that honours stream_options.include_usage",
            Effect.INVALIDATES,
        )
    if natural := [call for call in calls if call.natural and call.generated_tokens is not None]:
        mean = fmean(call.generated_tokens or 0 for call in natural)
        yield Finding(
            "NaturalLengths",
            f"replies ended by themselves, after {mean:,.0f} tokens on average, where up to "
            f"{fmean(call.asked_tokens or 0 for call in natural):,.0f} were allowed; they are not like forced ones",
        )
    forced = [(call.generated_tokens, call.asked_tokens or 0) for call in calls if not call.natural]
    short = [(got, asked) for got, asked in forced if got is not None and got < asked]
    for flag, wrong, remedy in (
        ("ShortOutput", short, "it must honour ignore_eos or min_tokens, or else set `lengths: Natural`"),
        ("LongOutput", [pair for pair in counted if pair[0] > pair[1]], "it must honour max_tokens and count rightly"),
    ):
        if wrong:
            evidence = f"{len(wrong)} of {len(counted)} replies had another length, such as {wrong[0][0]} tokens"
            yield Finding(flag, f"{evidence} for {wrong[0][1]}; check the server: {remedy}", Effect.INVALIDATES)
    if counted and all(call.lengthened for call in calls if call.asked_tokens):
        least = counted[0][1]
        yield Finding(
            "LongOutput",
            f"a server that wants max_completion_tokens is given room for {least} tokens or more, which is more than "
            f"this cell asks for; set outputTokens to {least} or more",
            Effect.INVALIDATES,
        )
    if unseen := [call for call in calls if call.unseen]:
        yield Finding(
            "UnseenTokens",
            f"{len(unseen)} of {len(calls)} replies counted tokens that were not streamed, such as hidden reasoning, "
            "so they have no TTFT or TPOT; have the server stream its reasoning, or judge it by latency",
        )
    if off := [c for c in calls if c.asked_prompt_tokens and c.prompt_tokens not in (None, c.asked_prompt_tokens)]:
        yield Finding(
            "PromptLengthOff",
            f"the server counted {off[0].prompt_tokens} prompt tokens for {off[0].asked_prompt_tokens}, and the like "
            f"for {len(off)} of {len(calls)} requests; check that it does not truncate, or use a prompts file",
            Effect.INVALIDATES,
        )


def of_client(window: Window) -> Iterator[Finding]:
    calls = [call for call in window.calls if call.ok]
    latency_s = fmean([call.end - call.sent for call in calls] or [0])
    ttft_s = fmean([call.first - call.sent for call in calls if call.first is not None] or [latency_s])
    lag_s, doubt_s = fmean(window.send_lags_s), fmean(window.first_token_doubts_s or [0])
    busy = window.client_busy
    # A late send lowers a closed loop's load, and adds to an open loop's TTFT.
    affected, affected_s = ("TTFT", ttft_s) if window.open_loop else ("latency", latency_s)
    if lag_s > max(LAG_FLOOR_S, LAG_SHARE * affected_s):
        evidence = (
            f"requests left {lag_s * 1e3:.1f} ms late on average, against a {affected} of {affected_s * 1e3:.1f} ms"
        )
    elif doubt_s > max(LAG_FLOOR_S, LAG_SHARE * ttft_s):
        evidence = f"first tokens may be timed {doubt_s * 1e3:.1f} ms late, against a TTFT of {ttft_s * 1e3:.1f} ms"
    elif busy > CLIENT_BUSY and not window.open_loop and window.duration_s > 0.2:  # an open loop spins on purpose
        evidence = f"the client was busy for {busy:.0%} of the window"
    else:
        return
    yield Finding("ClientLag", f"{evidence}; give the client a free core, or lower the load", Effect.INVALIDATES)


def hides_tokens(window: Window) -> bool:
    hiding = sum(any(call.unseen for call in reply.generating_calls) for reply in window.succeeded)
    return hiding > UNSEEN_SHARE * len(window.succeeded)


def unchecked(window: Window, metrics: Metrics) -> list[str]:
    """The flags that could not have been raised, for want of the server's figures."""
    if not any(reply.generating_calls for reply in window.replies):
        return []
    checked = {
        "ForeignTraffic": "generated_tokens" in metrics.growth and _all_counted(window),
        "PrefixCacheHits": "prefix_cache_hits" in metrics.growth or cache.stated_rate(window.succeeded) is not None,
    }
    return [flag for flag, ran in checked.items() if not ran]


def _all_counted(window: Window) -> bool:
    return all(r.dropped or (r.ok and r.generated_tokens is not None) for r in window.everything)


def of_metrics(window: Window, metrics: Metrics, *, any_reuse_intended: bool) -> Iterator[Finding]:
    ours, theirs = window.load_tokens, metrics.growth.get("generated_tokens", 0)
    if dropped := [reply for reply in window.everything if reply.dropped]:
        # The server may have gone on with them until its counter was read.
        late_s = max((scrape.time_s for scrape in metrics.scrapes), default=0) - dropped[0].end
        ours += len(dropped) + round(2 * max(0, late_s) * (window.tokens or 0) / window.duration_s)
    if _all_counted(window) and theirs - ours > max(16, FOREIGN_TOKEN_SHARE * ours):
        metrics = Metrics()  # they count the others' hits too
        yield Finding(
            "ForeignTraffic",
            f"the server generated {theirs:.0f} tokens, and only {ours} were ours; measure it when nobody else uses it",
            Effect.DISTURBS,
        )
    yield from cache.of_cache(cache.hit_rates(window, metrics), any_reuse_intended=any_reuse_intended)
