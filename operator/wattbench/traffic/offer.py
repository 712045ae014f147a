"""Chooses a cell's pattern and its draws. Both are seeded by the repeat alone, so every target meets the same load."""

from collections.abc import Awaitable, Sequence
from statistics import fmean

from wattbench.api.workload import Workload
from wattbench.inputs.arrivals import Arrival
from wattbench.plan import Cell
from wattbench.traffic.dealer import Dealer, SharesDealer
from wattbench.traffic.decks import Deck, MixDeck
from wattbench.traffic.patterns import Load
from wattbench.traffic.window import Span

_LEAST_DRAWS, _AMPLE_DRAWS = 20, 200
_DRAWS_FOR_EACH_USER = 10


def dealer_for(workload: Workload, cell: Cell, turns: Sequence[int]) -> Dealer | None:
    """None if all requests are alike and stand alone. `turns` has the number for each listed prompt."""
    rate, users = cell.offered_requests_per_s, cell.concurrency or 0
    # A burst has no pauses, and nor has the closed loop that saturates the server before a search for a rate.
    think_s = workload.think_seconds if rate or workload.pattern == "ClosedLoop" else 0
    deck: Deck
    if workload.classes:
        deck = MixDeck(workload.classes, think_s, cell.repeat)
    elif (think_s and users) or max(turns, default=1) > 1:
        deck = Deck(turns or [1], (cell.input_tokens, cell.output_tokens), think_s or 0, cell.repeat)
    else:
        return None
    if rate or (len(workload.classes) > 1 and any(each.most_turns > 1 for each in workload.classes)):
        return SharesDealer(deck, users, rate, cell.repeat)
    return Dealer(deck, users, cell.repeat)


def mean_think_s(workload: Workload) -> float:
    """Over the requests of the long run, in which `maxTokens` may end conversations early."""
    if len(classes := workload.classes) < 2 or workload.think_seconds is not None or not workload.usual_think_s:
        return workload.usual_think_s
    pauses = [each.think_seconds.mean if each.think_seconds else 0 for each in classes]
    return fmean(pauses[moment.kind] for moment in MixDeck(classes, None, 0).moments)


def least_requests(workload: Workload, cell: Cell, dealer: Dealer | None) -> int:
    return max(workload.min_requests, cell.least_requests, least_draws(workload, cell) if dealer else 0)


def least_draws(workload: Workload, cell: Cell) -> int:
    """Draws need a few more than like requests do, as far as that takes little time."""
    users = cell.concurrency or 0
    draws = min(_AMPLE_DRAWS, _DRAWS_FOR_EACH_USER * users // workload.people_per_request)
    return max(_LEAST_DRAWS, draws, users)


def offer(
    workload: Workload, cell: Cell, trace: Sequence[Arrival], dealer: Dealer | None, load: Load
) -> Awaitable[Span | None]:
    if cell.offered_requests_per_s:
        return load.poisson(cell.offered_requests_per_s, workload.burstiness or 1, cell.repeat, dealer)
    if not cell.concurrency:
        return load.trace(arrival.time_s / (cell.trace_speed or 1) for arrival in trace)
    if workload.pattern == "Burst":
        return load.bursts(cell.concurrency, dealer)
    if dealer:
        return load.people(dealer, cell.repeat)
    shortens = (cell.output_tokens or 0) > 1 or any(step.output_tokens for step in workload.steps or ())
    return load.closed_loop(cell.concurrency, cell.repeat, shortens=shortens)
