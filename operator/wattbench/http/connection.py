"""One HTTP/1.1 connection, on which bytes are timed by the kernel as they arrive.

A timestamp taken when Python gets round to a socket includes the time spent on every other socket first. Linux can
stamp each packet on arrival instead, but only `recvmsg` returns the stamp and no asyncio transport calls it. So this
class reads its own socket, and passes TLS through memory.
"""

import asyncio
import fcntl
import re
import socket
import ssl
import struct
import sys
import termios
import zlib
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

import httptools

from wattbench.http.clock import Clock
from wattbench.http.replies import Reply

_SO_TIMESTAMPNS = 35
_TIMESPEC = struct.Struct("ll")
_STAMP_SPACE = socket.CMSG_SPACE(_TIMESPEC.size)
_READ_SIZE = 65_536
# A read has the stamp of the last packet that it reaches, so reads are small until the first token has come.
_SMALL_READ, _MOST_SMALL_READS = 1024, 16
_ZLIB_OR_GZIP = 32 + zlib.MAX_WBITS
_RESET_WAIT_S = 0.1  # a server that closes with bytes unread sends a reset, once it gets to release the socket
_POLL_S = 0.002
_CROSSING_S = 0.25  # a close that comes later than this after a request did not merely cross it on the way
_CUT_OFF = "the server closed the connection before the reply was complete"


class Connection:
    def __init__(self, sock: socket.socket, clock: Clock) -> None:
        self.closed = False
        self.unread = False  # the server is known to have closed without reading the latest request
        self.on_idle_close: Callable[[], object] | None = None  # called if the server closes between requests
        self.idle_since: float | None = None  # None until it has been used
        self._socket, self._clock, self._loop = sock, clock, asyncio.get_running_loop()
        self._tls: ssl.SSLObject | None = None
        self._reply: Reply | None = None
        self._unsent = memoryview(b"")
        self._parts: list[bytes] = []
        self._complete = self._keep_alive = self._delimited = self._answered = False
        self._length = 0  # of the latest request, on the wire
        self._small_reads = 0  # that may yet be filled
        self._coding = b""
        self._inflater: zlib._Decompress | None = None
        self.on_body = self._parts.append  # the parser calls this for each chunk, so it must not be Python code
        self._parser = httptools.HttpResponseParser(self)
        sock.setblocking(False)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if sys.platform == "linux":
            with suppress(OSError):  # a sandboxed kernel may lack it
                sock.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)

    async def open(
        self, address: tuple[object, ...], tls: ssl.SSLContext | None, host: str, tunnel: bytes = b""
    ) -> None:
        """`tunnel` is a CONNECT request, if the address is a proxy's."""
        await self._loop.sock_connect(self._socket, address)
        if tunnel:
            await self._open_tunnel(tunnel)
        if tls:
            self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
            self._tls = tls.wrap_bio(self._incoming, self._outgoing, server_hostname=host)
            while not self._shake_hands(self._tls):
                await self._loop.sock_sendall(self._socket, self._outgoing.read())
                if not (data := await self._loop.sock_recv(self._socket, _READ_SIZE)):
                    raise ConnectionResetError("the server closed the connection during the TLS handshake")
                self._incoming.write(data)
            await self._loop.sock_sendall(self._socket, self._outgoing.read())
        self._loop.add_reader(self._socket.fileno(), self._read)

    async def _open_tunnel(self, request: bytes) -> None:
        """Nothing follows the proxy's head, since in TLS the client speaks first."""
        await self._loop.sock_sendall(self._socket, request)
        head = b""
        while b"\r\n\r\n" not in head and len(head) < _READ_SIZE:
            if not (data := await self._loop.sock_recv(self._socket, _READ_SIZE)):
                break
            head += data
        if not re.match(rb"HTTP/1\.\d 2\d\d", head):
            said = head.partition(b"\r")[0][:100].decode(errors="replace") or "nothing"
            raise ConnectionRefusedError(f"the proxy opened no tunnel, and said {said}")

    def send(self, request: bytes, reply: Reply) -> "asyncio.Future[None]":
        """Sends at once. The future is done when `reply` is, well or badly."""
        self._reply, self._done = reply, self._loop.create_future()
        self._complete = self._delimited = self._answered = False
        self._coding, self._inflater = b"", None
        self._small_reads = _MOST_SMALL_READS if reply.awaits_token else 0
        if self._tls:
            self._tls.write(request)
            request = self._outgoing.read()
        self._unsent, self._length = memoryview(request), len(request)
        reply.sent = monotonic()
        self._write()
        if self._unsent and not self.closed:
            self._loop.add_writer(self._socket.fileno(), self._write_rest)
        return self._done

    def abort(self, error: str, message: object) -> None:
        """Closes the connection, and fails the request on it, if any."""
        if self._reply:
            self._reply.fail(error, message)
            self._finish(self._reply, monotonic())
        self.close()

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self._loop.remove_reader(self._socket.fileno())
            self._loop.remove_writer(self._socket.fileno())
            self._socket.close()
            self.on_idle_close = None
            del self._parser  # it refers back to us, and the garbage collector is off during a load

    def on_header(self, name: bytes, value: bytes) -> None:
        if (name := name.lower()) == b"content-length":
            self._delimited = True
        elif name == b"retry-after" and self._reply:
            self._reply.retry_after = value[:100].decode(errors="replace")
        elif name in (b"transfer-encoding", b"content-encoding"):
            for coding in value.lower().replace(b",", b" ").split():
                if coding == b"chunked":
                    self._delimited = True
                elif coding in (b"gzip", b"x-gzip", b"deflate", b"br", b"zstd"):
                    self._coding = coding

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) < 200:  # the reply itself is yet to come
            self._delimited = False
        elif self._reply:
            self._reply.status = status

    def on_message_begin(self) -> None:
        self._answered = True

    def on_message_complete(self) -> None:
        self._complete, self._keep_alive = self._parser.get_status_code() >= 200, self._parser.should_keep_alive()

    def _read(self) -> None:
        reply, small = self._reply, self._small_reads
        try:
            data, stamps, _, _ = self._socket.recvmsg(_SMALL_READ if small else _READ_SIZE, _STAMP_SPACE)
            at = monotonic()
            ended, filled = not data, small and len(data) == _SMALL_READ
            if self._tls and data:
                data, ended = self._decrypt(self._tls, data)
            if reply is None:
                return self._close_idle() if data or ended else None
            self._parser.feed_data(data)
        except BlockingIOError:
            return None
        except OSError as error:
            return self.abort("CutOff", error) if reply else self._close_idle()
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            return self.abort("BadReply", f"the reply is not HTTP/1.1: {error}")
        if stamps:
            seconds, nanoseconds = _TIMESPEC.unpack(stamps[0][2])
            if reply.sent < (arrival := seconds + nanoseconds * 1e-9 + self._clock.offset) < at:
                at = arrival
        elif data:
            reply.stamped = False
        if parts := self._parts:
            if self._coding:
                reply.feed(self._inflate(b"".join(parts), reply), at)
            elif len(parts) == 1:
                reply.feed(parts[0], at)
            else:
                reply.feed_chunks(parts, at)
            parts.clear()
        if filled and not reply.awaits_token:
            reply.stamped = False  # more was waiting, and the kernel may have merged its packets with the first token's
        if self._complete or (ended and reply.status and not self._delimited):
            reply.end = at
            reply.close()
            self._finish(reply, at)
            if ended or self._unsent or not self._keep_alive:
                self.close()
        elif ended and not self._answered:
            self._hung_up(monotonic() + _RESET_WAIT_S if at - reply.sent < _CROSSING_S else None)
        elif ended or reply.error:
            self.abort("CutOff", _CUT_OFF)
        elif small:
            self._small_reads = small - bool(filled) if reply.awaits_token else 0
            if filled and self._small_reads:
                self._read()
        return None

    def _close_idle(self) -> None:
        tell = self.on_idle_close
        self.close()
        if tell:
            tell()

    def _hung_up(self, wait_until: float | None) -> None:
        """The server closed in good order without a word. TCP can prove that it had not read the request.

        Either its close acknowledges none of it, or a reset follows. A reset alone proves nothing, as a server that
        aborts a request which it has read sends the same.
        """
        if self.closed:
            return
        reset = wait_until and self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
        self.unread = bool(reset) or self._unacknowledged() + len(self._unsent) >= self._length
        if wait_until and monotonic() < wait_until and not self.unread:
            self._loop.remove_reader(self._socket.fileno())
            self._loop.call_later(_POLL_S, self._hung_up, wait_until)
        else:
            self.abort("CutOff", _CUT_OFF)

    def _unacknowledged(self) -> int:
        with suppress(OSError):  # only Linux tells
            return int.from_bytes(fcntl.ioctl(self._socket, termios.TIOCOUTQ, bytes(4)), sys.byteorder)
        return 0

    def _inflate(self, data: bytes, reply: Reply) -> bytes:
        """Some relays compress although we ask them not to, and some start a new gzip member at each flush."""
        plain = b""
        try:
            while data:
                if self._inflater is None or self._inflater.eof:
                    self._inflater = zlib.decompressobj(_ZLIB_OR_GZIP)
                plain += self._inflater.decompress(data)
                data = self._inflater.unused_data
        except zlib.error as error:
            coding = self._coding.decode()
            reply.fail("BadReply", f"cannot unpack the reply's {coding} ({error}); turn off compression in any proxy")
        return plain

    def _decrypt(self, tls: ssl.SSLObject, data: bytes) -> tuple[bytes, bool]:
        self._incoming.write(data)
        parts: list[bytes] = []
        with suppress(ssl.SSLWantReadError):
            while self._incoming.pending or tls.pending():
                if not (part := tls.read(16_384)):
                    return b"".join(parts), True
                parts.append(part)
        return b"".join(parts), False

    def _finish(self, reply: Reply, at: float) -> None:
        reply.end = self.idle_since = at
        self._reply = None
        if not self._done.done():
            self._done.set_result(None)

    def _write(self) -> None:
        try:
            self._unsent = self._unsent[self._socket.send(self._unsent) :]
        except BlockingIOError:
            pass
        except OSError as error:
            self.unread = len(self._unsent) == self._length
            self.abort("CutOff", error)

    def _write_rest(self) -> None:
        self._write()
        if not self._unsent and not self.closed:
            self._loop.remove_writer(self._socket.fileno())

    @staticmethod
    def _shake_hands(tls: ssl.SSLObject) -> bool:
        try:
            tls.do_handshake()
        except ssl.SSLWantReadError:
            return False
        return True
