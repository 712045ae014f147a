"""The leader's calls to the other pods. Each call goes to all of them, and they answer in order."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec

from wattbench.api.errors import TargetError
from wattbench.runner.team.link import Link, NodeLost, disarm

T = TypeVar("T")

_DISMISS = "dismiss"
_ROUND_TRIPS = 8


class _Answer(msgspec.Struct):
    value: Any = None
    error: tuple[str, str, bool] | None = None  # a TargetError's reason, message and permanence


@dataclass
class Team:
    """As its leader sees it."""

    node: str
    address: str
    key: str = field(repr=False)  # made for this attempt
    links: Sequence[Link]
    _unread: int = 0  # answers that each link owes

    @property
    def nodes(self) -> list[str]:
        return [self.node, *(link.node for link in self.links)]

    def tell(self, name: str, *arguments: object) -> None:
        """Does not wait."""
        self._unread += 1
        for link in self.links:
            link.send((name, arguments))

    def answers(self, kind: type[T]) -> list[T]:
        """To the latest call. Raises a pod's TargetError."""
        unread, self._unread = self._unread, 0
        answers = [[link.receive(_Answer) for _ in range(unread)][-1] for link in self.links]
        for link, answer in zip(self.links, answers, strict=True):
            if answer.error:
                reason, message, permanent = answer.error
                raise TargetError(reason, f"on {link.node}: {message}", permanent=permanent)
        return [msgspec.convert(answer.value, kind) for answer in answers]

    def ask(self, kind: type[T], name: str, *arguments: object) -> list[T]:
        self.tell(name, *arguments)
        return self.answers(kind)

    def ask_about(self, kind: type[T], name: str, start: float, end: float) -> list[tuple[T, float]]:
        """Gives each pod the span on its own clock. With each answer comes how far that clock is ahead of ours."""
        self.ask(float, "clock")  # so that no answer is owed
        leads_s = [min(_round_trip(link) for _ in range(_ROUND_TRIPS))[1] for link in self.links]
        self._unread = 1
        for link, lead_s in zip(self.links, leads_s, strict=True):
            link.send((name, (start + lead_s, end + lead_s)))
        return list(zip(self.answers(kind), leads_s, strict=True))

    def dismiss(self) -> None:
        """The work is done, so a pod that is lost now does not matter."""
        disarm()
        for link in self.links:
            with suppress(NodeLost):
                link.send((_DISMISS, ()))
        for link in self.links:
            with suppress(NodeLost):
                while True:  # until it hangs up
                    link.receive(_Answer)


def _round_trip(link: Link) -> tuple[float, float]:
    """How long it took, and the other clock's lead. That is wrong by at most half the trip."""
    sent = time.monotonic()
    link.send(("clock", ()))
    theirs, back = link.receive(_Answer).value, time.monotonic()
    return back - sent, theirs - (sent + back) / 2


def answer(leader: Link, calls: Mapping[str, Callable[..., object]]) -> None:
    """Returns when the leader dismisses this pod."""
    calls = {"clock": time.monotonic, **calls}
    while (call := leader.receive(tuple[str, list[Any]]))[0] != _DISMISS:
        try:
            reply = _Answer(calls[call[0]](*call[1]))
        except TargetError as error:
            reply = _Answer(error=(error.reason, str(error), error.permanent))
        leader.send(reply)
