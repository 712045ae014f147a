"""A connection between the leader and one other pod. It carries a line of JSON at a time, and its end is an alarm."""

import os
import select
import signal
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NoReturn, TypeVar

import msgspec

T = TypeVar("T")

SILENCE_S = 20  # after this long without an answer from its kernel, a node is lost
_ALARM = signal.SIGUSR1


class NodeLost(SystemExit):
    """A SystemExit, because it must pass through an event loop, which logs other exceptions and goes on."""


class Link:
    def __init__(self, connection: socket.socket, node: str) -> None:
        self.node, self.socket, self._lines = node, connection, connection.makefile("rb")
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option, value in (
            (socket.TCP_NODELAY, 1),
            (socket.TCP_KEEPIDLE, SILENCE_S // 4),
            (socket.TCP_KEEPINTVL, SILENCE_S // 4),
            (socket.TCP_USER_TIMEOUT, SILENCE_S * 1000),
        ):
            connection.setsockopt(socket.IPPROTO_TCP, option, value)

    def send(self, message: object) -> None:
        try:
            self.socket.sendall(msgspec.json.encode(message) + b"\n")
        except OSError:
            self.lose()

    def receive(self, kind: type[T], most_bytes: int = -1) -> T:
        line = b""
        with suppress(OSError):
            line = self._lines.readline(most_bytes)
        if not line.endswith(b"\n"):
            self.lose()
        return msgspec.json.decode(line, type=kind)

    def lose(self) -> NoReturn:
        disarm()
        raise NodeLost(f"the pod on {self.node} is gone")

    def close(self) -> None:
        self._lines.close()
        self.socket.close()


@contextmanager
def alarmed(links: Sequence[Link]) -> Iterator[None]:
    """Raises NodeLost in the main thread when a link ends, even while that thread waits for a lost server's reply."""
    by_number, (done, ending) = {link.socket.fileno(): link for link in links}, os.pipe()
    ended: list[Link] = []

    def watch() -> None:
        poll = select.poll()
        for number in (done, *by_number):
            poll.register(number, select.POLLRDHUP)
        ended.extend(by_number[number] for number, _ in poll.poll() if number != done)
        if ended:
            signal.pthread_kill(threading.main_thread().ident or 0, _ALARM)

    signal.signal(_ALARM, lambda *_: ended[0].lose())
    watcher = threading.Thread(target=watch, name="alarm", daemon=True)
    try:
        watcher.start()
        yield
    finally:
        disarm()
        os.close(ending)
        watcher.join()
        os.close(done)


def disarm() -> None:
    """One alarm is enough: a second would cut the cleaning up short. SIG_IGN would pass to the servers."""
    signal.signal(_ALARM, lambda *_: None)
