"""What each request asks for. Pure, and seeded by the repeat alone, so that every target meets the same draws.

Draws are made in strata: each block of requests holds the quantiles of a distribution once each, in a random order.
So a short cell has the mix of a long one, while long prompts still come together as often as chance would have it.
"""

import random
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, count
from typing import Any, NamedTuple

from wattbench.api.mix import TURN_TOKENS, RequestClass, whole

GOLDEN_RATIO = (1 + 5**0.5) / 2  # its multiples, less their whole parts, always cover 0 to 1 evenly
_SAMPLED = 1000  # conversations that show how often each class and turn comes up
_ONGOING_BLOCK = 200


def block_ends(first: int) -> Iterator[int]:
    """Later blocks grow with the count, so that a window which waits for the end of one is at most a quarter longer."""
    end = 0
    while True:
        yield (end := end + max(first, end // 4))


def strata(seed: int, name: str, first: int, share: float = 1) -> Iterator[float]:
    """Numbers between 0 and 1, for something that is drawn for that share of the requests."""
    draw, start = random.Random(f"{seed} {name}").random, 0
    for block, end in enumerate(block_ends(first)):
        size, shift = round(end * share) - start, (0.5 + GOLDEN_RATIO * (seed + block)) % 1
        left, start = list(range(size)), start + size
        while left:
            place = int(draw() * len(left))
            left[place], left[-1] = left[-1], left[place]
            yield (left.pop() + shift) / size


@dataclass(eq=False, slots=True)
class Conversation:
    kind: int  # its class's place in the mix
    subject: int  # its group of shared prefix, or its number among listed prompts
    turns: int
    turn: int = 0  # the next one
    tokens: int = 0  # so far
    history: Any = None  # the sender's


class Turn(NamedTuple):
    conversation: Conversation
    input_tokens: int | None  # that are new
    output_tokens: int | None
    think_s: float


class Deck:
    """Listed prompts, or synthetic ones of one length. `turns` has the number for each prompt, in the order of use."""

    names: Sequence[str | None] = (None,)

    def __init__(self, turns: Sequence[int], lengths: tuple[int | None, int | None], think_s: float, seed: int) -> None:
        self._turns, self._lengths, self._think_s, self._seed = turns, lengths, think_s, seed
        self.deal(_ONGOING_BLOCK)
        self._numbers = count(
            -1, -1
        )  # so that made-up histories take prompts from the end, which a load seldom reaches
        self.moments = self._moments()
        self._numbers = count()

    @property
    def longest_think_s(self) -> float:
        return 1.5 * self._think_s

    def deal(self, requests: int) -> None:
        """Starts the draws again, with a first block of that many."""
        self._pauses = strata(self._seed, "pauses", requests)
        self._picks = strata(self._seed, "moments", requests)

    def begin(self, kind: int | None = None) -> Conversation:
        number = next(self._numbers)
        return Conversation(0, number, self._turns[number % len(self._turns)])

    def turn(self, conversation: Conversation) -> Turn | None:
        """None if the conversation has no room for another."""
        return Turn(conversation, *self._lengths, self.think_s(conversation.kind))

    def think_s(self, kind: int) -> float:
        """People do not all think alike, and equal pauses would keep them in step."""
        return self._think_s * (0.5 + next(self._pauses))

    def typical(self) -> Conversation:
        """A conversation as a random request of the long run finds it. Its history is yet to be made up."""
        moment = self.moments[int(next(self._picks) * len(self.moments))]
        return replace(moment) if moment.turn else self.begin(moment.kind)

    def put_back(self, conversation: Conversation) -> None:
        """The one that was begun last is not sent after all, so its listed prompt comes next."""
        self._numbers = count(conversation.subject)

    def mean_output_tokens(self, kind: int) -> float:
        return self._lengths[1] or 1

    def _moments(self) -> list[Conversation]:
        """Many conversations, before each of their turns."""
        moments, reached = [], 0
        for _ in range(_SAMPLED):
            conversation = self.begin()
            while conversation.turn < conversation.turns and reached < 50 * _SAMPLED:
                before = replace(conversation)
                if not self.turn(conversation):
                    break
                conversation.turn, reached = conversation.turn + 1, reached + 1
                moments.append(before)
        return sorted(moments, key=lambda each: (each.kind, each.turn, each.tokens))


class MixDeck(Deck):
    """A `think_s` replaces that of every class."""

    def __init__(self, classes: Sequence[RequestClass], think_s: float | None, seed: int) -> None:
        self._classes, self._has_own_pauses = classes, think_s is None
        self.names = [each.name for each in classes]
        self._weights = list(accumulate(each.weight for each in classes))
        self._shares = [(1.0, 1.0)] * len(classes)  # of all requests, for each class's first and later turns
        self._of_conversations = [
            [strata(seed, f"{each.name} {what}", _ONGOING_BLOCK) for what in ("groups", "turns")] for each in classes
        ]
        super().__init__((), (None, None), think_s or 0, seed)
        found = [(moment.kind, moment.turn > 0) for moment in self.moments]
        shares = {key: found.count(key) / len(found) for key in set(found)}
        self._shares = [(shares.get((kind, False), 0.01), shares.get((kind, True), 0)) for kind in range(len(classes))]

    @property
    def longest_think_s(self) -> float:
        own = (each.think_seconds.most for each in self._classes if each.think_seconds and self._has_own_pauses)
        return max(own, default=super().longest_think_s)

    def deal(self, requests: int) -> None:
        super().deal(requests)
        self._kinds = strata(self._seed, "classes", requests, min(1, sum(first for first, _ in self._shares)))
        self._of_turns = []
        for each, (first, later) in zip(self._classes, self._shares, strict=True):
            inputs = (first, later or 0.01) if each.follow_up_tokens else (first + later,) * 2
            shares = enumerate((*inputs, first + later, first + later))
            self._of_turns.append([strata(self._seed, f"{each.name} {n}", requests, share) for n, share in shares])

    def begin(self, kind: int | None = None) -> Conversation:
        if kind is None:
            kind = bisect_right(self._weights, next(self._kinds) * self._weights[-1], hi=len(self._weights) - 1)
        each, (groups, turns) = self._classes[kind], self._of_conversations[kind]
        group = int(next(groups) * each.shared_prefix.groups) if each.shared_prefix else 0
        return Conversation(kind, group, whole(each.turns.at(next(turns))) if each.turns else 1, 0, each.prefix_tokens)

    def turn(self, conversation: Conversation) -> Turn | None:
        each, (inputs, follow_ups, outputs, _) = self._classes[conversation.kind], self._of_turns[conversation.kind]
        later = each.follow_up_tokens if conversation.turn else None
        new = whole(later.at(next(follow_ups)) if later else each.input_tokens.at(next(inputs)))
        output, template = whole(each.output_tokens.at(next(outputs))), TURN_TOKENS * bool(conversation.turn)
        if each.max_tokens and new > (room := each.max_tokens - conversation.tokens - template - output):
            if conversation.turn:
                return None
            new = room
        conversation.tokens += template + new + output
        return Turn(conversation, new, output, self.think_s(conversation.kind))

    def think_s(self, kind: int) -> float:
        if not self._has_own_pauses:
            return super().think_s(kind)
        own = self._classes[kind].think_seconds
        return own.at(next(self._of_turns[kind][3])) if own else 0

    def mean_output_tokens(self, kind: int) -> float:
        return self._classes[kind].output_tokens.mean
