"""Decides whose turn each request is. Pure.

A load begins in the middle of things: some conversations are given a made-up history, which the server reads before
any clock starts. Otherwise a short cell would see only first turns, and a cold cache.
"""

import heapq
import math
import random
from bisect import bisect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from itertools import accumulate, count
from operator import add

from wattbench.http.replies import Reply
from wattbench.traffic.decks import Conversation, Deck, Turn

# A turn, when it was due, and the share of its reply that it asks for.
Perform = Callable[[Turn, float, float], Awaitable[Reply]]

_SLOW_TOKEN_S = 0.05
_SPARE = 1.25  # for a server that is quicker than assumed
_MOST_ONGOING = 16_384


class Dealer:
    """For users, each of whom takes a conversation to its end."""

    def __init__(self, deck: Deck, users: int, seed: int) -> None:
        self.deck, self._order = deck, count()
        self._random = random.Random(f"starts {seed}")
        self._waiting: list[tuple[float, int, Conversation]] = []  # by when each is ready
        self._pauses_s = [deck.think_s(moment.kind) for moment in deck.moments]
        replies_s = (_SLOW_TOKEN_S * deck.mean_output_tokens(moment.kind) for moment in deck.moments)
        self._turns_s = list(map(add, self._pauses_s, replies_s))
        deck.deal(max(1, users))
        self._opening = [(wait_s, deck.typical()) for wait_s in self._waits_s(users)]

    @property
    def ongoing(self) -> list[Conversation]:
        """Those that need a history before the load begins."""
        return [conversation for _, conversation in self._opening if conversation.turn]

    def open(self, now: float) -> list[float]:
        """Returns when each user first sends."""
        for wait_s, conversation in self._opening:
            self._keep(conversation, now + wait_s)
        return [now + wait_s for wait_s, _ in self._opening]

    async def send(self, perform: Perform, due: float, share: float) -> Reply:
        turn = self._next(due)
        conversation = turn.conversation
        reply = await perform(turn, due, share)
        reply.request_class, reply.turn = self.deck.names[conversation.kind], conversation.turn
        reply.think_s = turn.think_s
        conversation.turn += 1
        if reply.ok and conversation.turn < conversation.turns:
            self._keep(conversation, reply.end + turn.think_s)
        return reply

    def _waits_s(self, users: int) -> list[float]:
        """What is left of each user's pause at a random moment, which more often falls in a long turn than a short."""
        pauses_s, turns_s = zip(*sorted(zip(self._pauses_s, self._turns_s, strict=True)), strict=True)
        ends_s = list(accumulate(turns_s))
        places = (bisect(ends_s, (user + 0.5) / users * ends_s[-1]) for user in range(users))
        return [self._random.random() * pauses_s[place] for place in places]

    def _keep(self, conversation: Conversation, ready: float) -> None:
        heapq.heappush(self._waiting, (ready, next(self._order), conversation))

    def _next(self, due: float) -> Turn:
        is_ready = self._waiting and self._waiting[0][0] <= due
        return (is_ready and self.deck.turn(heapq.heappop(self._waiting)[2])) or self._first_turn(None)

    def _first_turn(self, kind: int | None) -> Turn:
        turn = self.deck.turn(self.deck.begin(kind))
        assert turn
        return turn


@dataclass
class _Line:
    """The conversations of one class that have a turn to come."""

    made_up: list[Conversation]  # they stand in until the load has enough of its own
    slack_s: float  # by how much a pause may end early or late
    pausing: list[tuple[float, int, Conversation]] = field(default_factory=list)

    def take(self, due: float, *, wanted: bool, is_filling: bool) -> Conversation | None:
        """Whose turn it is, if a later turn is wanted or one cannot wait."""
        if self.pausing and self.pausing[0][0] <= due + (self.slack_s if wanted else -self.slack_s):
            return heapq.heappop(self.pausing)[2]
        return self.made_up.pop() if wanted and is_filling and self.made_up else None


class SharesDealer(Dealer):
    """Each request is of a class in the long run's shares, whatever the server does.

    It is for arrivals at a set rate, and for users among several classes of conversation: left to their own, those
    would take many conversations to spread over the classes. First and later turns keep their shares too, as far as
    that moves the end of a pause only a little.
    """

    def __init__(self, deck: Deck, users: int, rate: float | None, seed: int) -> None:
        super().__init__(deck, users, seed)
        self._lines: list[_Line] = []
        turns_s = self._turns_s
        rate = rate or _SPARE * users * len(turns_s) / sum(turns_s)
        for kind in range(len(deck.names)):
            later = [(m, s) for m, s in zip(deck.moments, turns_s, strict=True) if m.turn and m.kind == kind]
            busy = min(_MOST_ONGOING, rate * sum(seconds for _, seconds in later) / len(turns_s))
            needed = math.ceil(busy + 3 * math.sqrt(busy))
            made_up = [replace(later[int((place + 0.5) * len(later) / needed)][0]) for place in range(needed)]
            self._random.shuffle(made_up)
            # Chance alone moves the number of busy conversations by its square root.
            self._lines.append(_Line(made_up, math.sqrt(busy) * len(turns_s) / (rate * len(later) or 1)))
        self._fills_until = max(turns_s)

    @property
    def ongoing(self) -> list[Conversation]:
        return [conversation for line in self._lines for conversation in line.made_up]

    def open(self, now: float) -> list[float]:
        self._fills_until += now
        return [now + wait_s for wait_s, _ in self._opening]

    def _keep(self, conversation: Conversation, ready: float) -> None:
        heapq.heappush(self._lines[conversation.kind].pausing, (ready, next(self._order), conversation))

    def _next(self, due: float) -> Turn:
        wanted = self.deck.typical()
        line = self._lines[wanted.kind]
        while conversation := line.take(due, wanted=wanted.turn > 0, is_filling=due < self._fills_until):
            if turn := self.deck.turn(conversation):
                if not wanted.turn:
                    self.deck.put_back(wanted)
                return turn
        return (not wanted.turn and self.deck.turn(wanted)) or self._first_turn(wanted.kind)
