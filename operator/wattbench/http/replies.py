"""What came back for one request, and when. Times are on `time.monotonic`."""

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from typing import Any

import msgspec

MAX_BODY = 2**28
MAX_MESSAGE = 500
DROPPED = "Dropped"  # the error of a request that we ended, as it no longer counted
UNSENT = "Unsent"  # that of one that the run's tokens did not allow
RATE_LIMITED = "Http429"

_USUAL_WAIT_S = 1
_OVERFLOW = re.compile(r"context (length|size|window)|max_model_len|maximum model length|min_tokens must be", re.I)


@dataclass(slots=True, eq=False, repr=False)
class Reply:
    """It has slots, as a load keeps every reply until its end."""

    status: int = 0
    error: str | None = None  # a CamelCase class, such as Timeout or Http500
    error_message: str | None = None
    finish_reason: str | None = None
    retry_after: str | None = None  # the header
    fingerprint: str | None = None  # the server's name for its build
    replica: int | None = None

    due: float = 0.0
    sent: float = 0.0
    end: float = 0.0
    connect_s: float = 0.0  # spent between due and sent, waiting for the server to accept a connection
    paused_s: float = 0.0  # a session's think time
    first: float | None = None  # token
    first_answer: float | None = None  # token that is not reasoning
    last: float | None = None
    tpot_s: float | None = None
    stamped: bool = True  # the kernel gave the first token's own time of arrival
    chunk_times: Sequence[float] = ()  # since the send
    chunk_tokens: Sequence[int] | None = None

    prompt_index: int | None = None
    prompt_tokens: int | None = None
    cached_tokens: int | None = None  # of the prompt, if the server says
    generated_tokens: int | None = None
    items: int | None = None
    asked_prompt_tokens: int | None = None
    asked_tokens: int | None = None
    counts_as_it_goes: bool = False  # its chunks state the tokens so far and another the total, as in vLLM and SGLang
    natural: bool = False  # it was free to end before the length that was asked for
    lengthened: bool = False  # the limit that was asked for is below the least that is sent to its server
    shortened: bool = False  # it was part of a ramp
    lumped: bool = False  # its tokens arrived together, so their pace is unknown
    unseen: bool = False  # it has tokens that we did not see arrive, so its first token and its pace are unknown

    request_class: str | None = None
    turn: int | None = None  # counted from 0
    think_s: float = 0.0  # the pause after it
    shared_tokens: int = 0  # of the prompt, that the server has read for another conversation
    new_tokens: int = 1  # of the prompt, at least
    previous: "Reply | None" = None  # the turn before

    step: str | None = None
    round: int | None = None
    spans: Sequence["Reply"] = ()
    output: Any = None  # kept only on request
    scores: Sequence[float] = ()  # of reranked documents, in the order of `output`

    @property
    def ok(self) -> bool:
        return self.error is None

    @property
    def dropped(self) -> bool:
        return self.error == DROPPED

    @property
    def failed(self) -> bool:
        return not (self.ok or self.dropped)

    @property
    def generating_calls(self) -> Sequence["Reply"]:
        """Those in which the target itself generates tokens."""
        return ()

    @property
    def calls(self) -> Sequence["Reply"]:
        return self.spans or (self,)

    @property
    def reusable_tokens(self) -> int | None:
        """Of the prompt, those that the workload has sent before, and a perfect cache would hold."""
        if not self.prompt_tokens or self.spans:
            return None
        last = self.previous
        before = (last.prompt_tokens or 0) + (last.generated_tokens or 0) if last else self.shared_tokens
        return max(0, min(before, self.prompt_tokens - self.new_tokens))

    @property
    def retry_at(self) -> float:
        """When to try again after a 429. Retry-After gives seconds or a date."""
        text = (self.retry_after or "").strip()
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", text):
            return self.end + float(text)
        with suppress(ValueError, OverflowError):
            if date := parsedate_tz(text):
                return time.monotonic() + mktime_tz(date) - time.time()
        return self.end + _USUAL_WAIT_S

    @property
    def overflowed(self) -> bool:
        """Whether it was refused for not fitting the model's context."""
        return self.error in ("Http400", "Http413", "Http422") and bool(_OVERFLOW.search(self.error_message or ""))

    def fail(self, error: str, message: object) -> None:
        if self.error is None:
            wait = f"Retry-After: {self.retry_after}; " if self.retry_after else ""
            self.error, self.error_message = error, f"{wait}{message}"[:MAX_MESSAGE]

    @property
    def awaits_token(self) -> bool:
        return False

    def feed_chunks(self, chunks: list[bytes], at: float) -> None:
        """As `feed`, with the bytes divided as HTTP divided them."""
        self.feed(b"".join(chunks), at)

    def feed(self, data: bytes, at: float) -> None:
        """Takes the bytes of the body that arrived at one moment."""

    def close(self) -> None:
        """The body is complete."""

    def settle(self) -> None:
        """Works out what can wait until the load has ended."""


@dataclass(slots=True, eq=False, repr=False)
class Whole(Reply):
    """A reply that is read whole: a plain HTTP call, or any refusal."""

    body: bytes | bytearray = b""

    def feed(self, data: bytes, at: float) -> None:
        self.body = self.body or bytearray()
        self.body += data
        if len(self.body) > MAX_BODY:
            self.fail("BadReply", f"the reply is over the limit of {MAX_BODY >> 20} MiB")

    def close(self) -> None:
        body, self.body = self.body, b""
        if self.status // 100 != 2:
            return self.fail(f"Http{self.status}", complaint(body))
        try:
            return self.read(body)
        except (msgspec.DecodeError, ValueError, LookupError, RecursionError) as error:
            return self.fail("BadReply", f"{error}, in {complaint(body)}")

    def read(self, body: bytes | bytearray) -> None:
        pass


class _Item(msgspec.Struct, gc=False):
    index: int = 0
    embedding: msgspec.Raw = msgspec.Raw(b"null")
    relevance_score: float = 0


class _Usage(msgspec.Struct, gc=False):
    prompt_tokens: int | None = None
    total_tokens: int | None = None


class _Items(msgspec.Struct, gc=False):
    data: list[_Item] = []
    results: list[_Item] = []
    usage: _Usage | None = None


class Encoded(Whole):
    """An Embeddings or Rerank reply, which must account for every text."""

    __slots__ = ("_count", "_texts")

    def __init__(self, texts: list[str], keep: bool) -> None:
        super().__init__()
        self._count, self._texts = len(texts), texts if keep else None

    def read(self, body: bytes | bytearray) -> None:
        reply = msgspec.json.decode(body, type=_Items)
        items = reply.data or reply.results
        if len(items) != self._count:
            raise ValueError(f"{len(items)} results came back for {self._count} texts")
        self.items = self._count
        if reply.usage:
            self.prompt_tokens = reply.usage.prompt_tokens or reply.usage.total_tokens
        if self._texts is None:
            return
        if not items or (vector := msgspec.json.decode(items[0].embedding)) is None:
            self.output = [self._texts[item.index] for item in sorted(items, key=lambda item: -item.relevance_score)]
            self.scores = sorted((item.relevance_score for item in items), reverse=True)
        else:
            self.output = vector


def complaint(body: Any) -> str:
    """The message in any of the shapes that servers give an error."""
    if isinstance(body, bytes | bytearray):
        try:
            body = msgspec.json.decode(body)
        except (msgspec.DecodeError, ValueError, RecursionError):
            return bytes(body[:MAX_MESSAGE]).decode(errors="replace").strip() or "an empty body"
    body = body[0] if isinstance(body, list) and len(body) == 1 else body  # as Gemini wraps it
    while isinstance(body, dict) and (inner := body.get("error") or body.get("message") or body.get("detail")):
        body = inner
    return str(body)[:MAX_MESSAGE]
