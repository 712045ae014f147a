"""Who speaks in one load, and in what words, where its requests vary or depend on each other."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from time import monotonic

from wattbench.http.replies import Reply
from wattbench.traffic.calls import Caller
from wattbench.traffic.dealer import Dealer
from wattbench.traffic.decks import Turn
from wattbench.traffic.dialogue import FileDialogue, MixDialogue
from wattbench.traffic.patterns import Send

_LEAST_LANES, _MOST_LANES = 4, 32  # requests at once on each server
_ROUNDS = 8  # at least, so that histories reach a server's cache roughly in their order


@dataclass(frozen=True)
class Cast:
    dealer: Dealer | None = None
    dialogue: MixDialogue | FileDialogue | None = None
    failure: str | None = None  # of the priming

    async def prime(self, caller: Caller) -> list[Reply]:
        assert self.dealer and self.dialogue
        replicas = range(len(caller.service.urls))
        prefixes = [
            partial(caller.generate, prompt, 1, monotonic(), salt, shares=True, replica=replica)
            for prompt, salt in self.dialogue.prefixes()
            for replica in replicas
        ]
        histories = [partial(self.dialogue.make_up, caller, each, monotonic()) for each in self.dealer.ongoing]
        lanes = min(max(_LEAST_LANES * len(replicas), len(histories) // _ROUNDS), _MOST_LANES * len(replicas))
        return [*await _a_few_at_once(prefixes, lanes), *await _a_few_at_once(histories, lanes)]

    def sender(self, send: Send, caller: Caller | None) -> Send:
        """`send` is for requests that stand alone, and `caller` for turns."""
        if (dealer := self.dealer) is None:
            return send

        def alone(turn: Turn, due: float, share: float) -> Awaitable[Reply]:
            return send(turn.conversation.subject, due, share)

        perform = partial(self.dialogue.perform, caller) if self.dialogue and caller else alone
        return lambda _, due, share: dealer.send(perform, due, share)


async def _a_few_at_once(calls: Sequence[Callable[[], Awaitable[Reply]]], lanes: int) -> list[Reply]:
    """A lane ends with its first failure."""
    left, replies = iter(calls), list[Reply]()

    async def lane() -> None:
        for call in left:
            replies.append(reply := await call())
            if not reply.ok:
                return

    await asyncio.gather(*(lane() for _ in range(lanes)))
    return replies
