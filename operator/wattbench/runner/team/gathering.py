"""Brings the pods of one Job together, with no DNS and no access to the API server.

The leader leaves its address on the results volume, and the others call it. A pod proves that it belongs by showing a
random token whose digest it has left on that volume. So no secret is ever stored.
"""

import hashlib
import os
import secrets
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import msgspec

from wattbench.api import pod
from wattbench.api.errors import TargetError
from wattbench.results import files
from wattbench.runner.team.calls import Team
from wattbench.runner.team.link import Link, NodeLost

_POLL_S = 0.2
_GREETING_S = 5
_GREETING_BYTES = 1024


class NodesMissingError(TargetError):
    def __init__(self, message: str) -> None:
        super().__init__("NodesMissing", message, permanent=False)


class _Greeting(msgspec.Struct):
    index: int
    node: str
    token: str


@dataclass(frozen=True)
class Seat:
    """One pod's place in its Job."""

    index: int
    size: int
    node: str
    address: str
    job: str
    patience_s: int
    folder: Path

    @classmethod
    def of(cls, size: int, node: str, results: Path) -> Self:
        env = os.environ
        index, patience_s = int(env[pod.INDEX_ENV]), int(env[pod.GATHER_ENV])
        return cls(index, size, node, env[pod.ADDRESS_ENV], env[pod.JOB_ID_ENV], patience_s, results / ".nodes")

    @property
    def card(self) -> Path:
        return self.folder / f"{self.job}-leader"

    def proof(self, token: str) -> Path:
        """A name that nobody has looked up before, as NFS remembers for a while which names were missing."""
        return self.folder / f"{self.job}-{hashlib.sha256(token.encode()).hexdigest()}"

    def leave(self, path: Path, content: bytes, until: ExitStack) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        files.replace(path, content)
        until.callback(path.unlink, missing_ok=True)


@contextmanager
def lead(seat: Seat) -> Iterator[Team]:
    """Raises NodesMissingError unless every other pod calls in time."""
    deadline, key, links = time.monotonic() + seat.patience_s, secrets.token_hex(24), dict[int, Link]()
    family = socket.AF_INET6 if ":" in seat.address else socket.AF_INET
    with ExitStack() as stack:
        with socket.create_server((seat.address, 0), family=family) as door:
            seat.leave(seat.proof(key), b"", stack)
            seat.leave(seat.card, msgspec.json.encode(door.getsockname()[:2]), stack)
            door.settimeout(_POLL_S)
            while len(links) < seat.size - 1:
                if time.monotonic() > deadline:
                    came = ", ".join([seat.node, *(link.node for link in links.values())])
                    count = f"only {len(links) + 1} of {seat.size} pods"
                    raise NodesMissingError(f"{count} had joined after {seat.patience_s} s, on {came}")
                with suppress(TimeoutError):
                    link = Link(door.accept()[0], "a node")
                    if index := _admit(link, seat):
                        links[index] = stack.enter_context(closing(link))
                    else:
                        link.close()
        for link in links.values():
            link.send(_Greeting(0, seat.node, key))
        yield Team(seat.node, seat.address, key, [links[index] for index in sorted(links)])


def _admit(link: Link, seat: Seat) -> int | None:
    """The caller's index, if it is one of this Job's pods."""
    link.socket.settimeout(_GREETING_S)
    with suppress(NodeLost, ValueError, msgspec.DecodeError):
        greeting = link.receive(_Greeting, _GREETING_BYTES)
        if seat.proof(greeting.token).exists():
            link.node = greeting.node
            link.socket.settimeout(None)
            return greeting.index
    return None


@contextmanager
def join(seat: Seat) -> Iterator[tuple[Link, str]]:
    """Gives the leader and the attempt's key, once all pods are there. Raises NodesMissingError if that takes long."""
    deadline = time.monotonic() + seat.patience_s
    while (left_s := deadline - time.monotonic()) > 0:
        with ExitStack() as stack:
            if welcome := _call(seat, left_s, stack):
                yield welcome
                return
        time.sleep(_POLL_S)
    raise NodesMissingError(f"the pod on {seat.node} waited {seat.patience_s} s, and not all {seat.size} pods joined")


def _call(seat: Seat, left_s: float, stack: ExitStack) -> tuple[Link, str] | None:
    """The address may be that of a leader who has gone, so each call shows a new token."""
    try:
        address = msgspec.json.decode(seat.card.read_bytes(), type=tuple[str, int])
        link = stack.enter_context(closing(Link(socket.create_connection(address, _GREETING_S), "a node")))
    except OSError:
        return None
    seat.leave(seat.proof(token := secrets.token_hex(24)), b"", stack)
    link.socket.settimeout(left_s)
    with suppress(NodeLost, ValueError, msgspec.DecodeError):
        link.send(_Greeting(seat.index, seat.node, token))
        greeting = link.receive(_Greeting, _GREETING_BYTES)
        if greeting.token != token and seat.proof(greeting.token).exists():
            link.node = greeting.node
            link.socket.settimeout(None)
            return link, greeting.token
    return None
