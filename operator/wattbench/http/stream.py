"""A streamed completion: server-sent events in, token times out.

Events are decoded as they arrive and only a few bytes of each are kept, so memory stays small and no long parse ever
holds up another stream. The result is the same however the bytes are split.
"""

import re
import sys
from array import array
from collections.abc import Sequence

import numpy as np

from wattbench.http.events import Content, Counts, Event, Usage, decode, decode_whole
from wattbench.http.repeats import plain_tokens
from wattbench.http.replies import RATE_LIMITED, Reply, Whole, complaint

MAX_EVENT = 2**24
MAX_EVENT_LINES = 64

_LEAST_GAP_S = 50e-6  # no model is as fast, so chunks that are closer than this were held up and sent together
_LUMP_SHARE = 0.1  # of a reply's time; a few bunches within it are one lump that the network has split
_MERGED = 1.5  # tokens for each chunk, from which chunks are taken to have been joined
_FEW_CHARACTERS = 3  # for each token; prose has more than four
_MANY_CHUNKS = 24
_CLOSING_CHUNKS = 4  # at most: the finish, the usage and [DONE], or the start of an event
_SETTLED = array("d"), array("I"), array("I")  # shared, and never added to
_PING = re.compile(rb'"?(ping|pong|keep[-_ ]?alive|heartbeat)"?', re.I)


class Stream(Whole):
    __slots__ = (
        *("_cap", "_rest", "_open_event", "_event_name", "_usage", "_done", "_veiled", "_usage_apart", "_unknown"),
        *("_texts", "_counts", "_times", "_totals", "_sizes"),
    )

    def __init__(self, tokens: int, *, forced: bool = True, keep: bool = False) -> None:
        super().__init__()
        self._rest = self._event_name = b""
        self._open_event: tuple[bytes, ...] = ()
        self._usage: Usage | None = None  # the latest running count
        self._done = self._veiled = self._usage_apart = False
        self._unknown = 0  # chunks with no text, but with a field that we do not know
        self._cap = tokens
        self.asked_tokens = tokens if forced else None
        self._texts: list[str] | None = [] if keep else None
        self._counts = Counts()
        # For each chunk that may hold a token: when, the server's running count (0 if none), and the length of its
        # text, which is negative for reasoning. Unsigned arrays are the quickest to append to; they are read as signed.
        self._times, self._totals, self._sizes = array("d"), array("I"), array("I")

    @property
    def generating_calls(self) -> Sequence[Reply]:
        return (self,)

    @property
    def awaits_token(self) -> bool:
        return not self._sizes

    def feed_chunks(self, chunks: list[bytes], at: float) -> None:
        if len(chunks) >= _MANY_CHUNKS and self.status == 200:
            self.feed(chunks[0], at)
            chunks = chunks[1:]
            if not self._rest and (run := plain_tokens(chunks[:-_CLOSING_CHUNKS])):
                count = len(run.texts) - 1  # the last is decoded in full, for its usage
                self._times += array("d", [at]) * count
                self._sizes += array("I", list(map(len, run.texts[:count])))
                self._totals += run.totals[:count]
                if self._texts is not None:
                    self._texts += run.texts[:count]
                chunks = chunks[count:]
        self.feed(b"".join(chunks), at)

    def feed(self, data: bytes, at: float) -> None:
        if self.status != 200:
            return super().feed(data, at)
        data = self._rest + data
        lines = data.splitlines()  # of bytes, so at CR and LF alone
        self._rest = b"" if not data or data[-1] in (10, 13) else lines.pop()
        times, totals, sizes, texts = self._times, self._totals, self._sizes, self._texts
        for line in filter(None, lines):
            try:
                payload = line.removeprefix(b"data:")  # which is quicker than startswith and a slice
                event = decode(payload) if payload != line else None
            except (ValueError, RecursionError):
                event = None
            if event is None:
                self._unusual(line, at)
                continue
            if (choices := event.choices) and not (event.error or (choice := choices[0]).finish_reason):
                # Nearly every event is a plain token, so those are taken here without a call.
                total = 0
                if (usage := event.usage) is not None:
                    self._usage, total = usage, usage.completion_tokens or 0
                    total = total if 0 <= total < 2**31 else 0
                delta = choice.delta
                if (text := choice.text if delta is None else delta.content) and type(text) is str:
                    sizes.append(len(text))
                    if texts is not None:
                        texts.append(text)
                elif delta and not (text or delta.details) and (text := delta.reasoning or delta.reasoning_content):
                    sizes.append(2**32 - len(text))
                elif not self.finish_reason and (
                    delta is None or (total and delta.content == "" and not delta.details)
                ):
                    sizes.append(0)
                else:
                    self._take(event, payload, at)
                    continue
                times.append(at)
                totals.append(total)
            else:
                self._take(event, payload, at)
        if len(self._rest) > MAX_EVENT or len(sizes) > 4 * self._cap + 1000:
            self.fail("BadReply", f"the stream ran far past the {self._cap} tokens that were asked for")
        return None

    def _take(self, event: Event, data: bytes, at: float) -> None:
        """Any event."""
        pinged = self._is_ping() or (event.message and _PING.fullmatch(ascii(event.message).strip("'").encode()))
        if event.error or (event.message and not (event.choices or pinged)):
            is_limit = isinstance(event.error, dict) and event.error.get("code") in (429, "429")  # after a 200
            return self.fail(RATE_LIMITED if is_limit else "StreamError", complaint(event.error or event.message))
        try:
            whole = decode_whole(data)
        except (ValueError, RecursionError):
            return self.fail("BadReply", f"an event is not a completion chunk: {complaint(data)}")
        self._counts.take(whole)
        if isinstance(whole.system_fingerprint, str) and whole.system_fingerprint:
            self.fingerprint = sys.intern(whole.system_fingerprint[:100])
        if not (event.choices and whole.choices):
            self._usage_apart |= event.usage is not None
            return None
        choice, delta = event.choices[0], whole.choices[0].delta or {}
        total = (event.usage and event.usage.completion_tokens) or 0
        content, finished = Content.of(delta), self.finish_reason
        self.finish_reason = sys.intern(choice.finish_reason) if choice.finish_reason else finished
        self._veiled |= content.veiled
        text = content.answer or choice.text or ""
        if not (size := len(text) or int(content.call) or -len(content.reasoning)):
            self._unknown += content.unknown and not choice.finish_reason
            if finished or (delta.get("role") and not (total or self._sizes or self._unknown or choice.finish_reason)):
                return None
        if self._texts is not None:
            self._texts.append(text)
        self._sizes.append(size % 2**32)
        self._times.append(at)
        return self._totals.append(total if 0 <= total < 2**31 else 0)

    def _is_ping(self) -> bool:
        """Whether the event at hand was named as one. Asking ends that event."""
        if named := bool(self._event_name and _PING.fullmatch(self._event_name)):
            self._event_name = b""
        return named

    def _unusual(self, line: bytes, at: float) -> None:
        """Any line but a whole JSON event."""
        field, _, value = line.removeprefix(b"\xef\xbb\xbf").lstrip().partition(b":")
        value = value.strip()
        if field == b"data" and value == b"[DONE]":
            self._done = True
        elif field == b"error" or (field, self._event_name) == (b"data", b"error"):
            self.fail("StreamError", complaint(value))
        elif field == b"event" and self._event_name != b"error":
            self._event_name = value
        elif field == b"data" and value and not (self._is_ping() or _PING.fullmatch(value)):
            self._open_event += (value,)
            try:
                event = decode(data := b"\n".join(self._open_event))
            except (ValueError, RecursionError):
                if len(self._open_event) > MAX_EVENT_LINES:
                    self._fail_on_open_event()
            else:
                self._open_event = ()
                self._take(event, data, at)

    def _fail_on_open_event(self) -> None:
        self.fail("BadReply", f"an event is not a completion chunk: {complaint(self._open_event[0])}")

    def close(self) -> None:
        if self.status != 200:
            return self.fail(f"Http{self.status}", complaint(self.body))
        last_line = self._rest
        self.feed(b"\n", self.end)
        if self._texts is not None:
            self.output, self._texts = "".join(self._texts), None
        if self._event_name == b"error":
            self.fail("StreamError", "the server sent an error event")
        elif self._open_event:
            self._fail_on_open_event()
        elif self.finish_reason in ("abort", "error"):
            self.fail("StreamError", f"the server ended the reply with finish_reason {self.finish_reason}")
        elif not self._sizes:
            self.fail("BadReply", f"the reply held no streamed completion chunks: {complaint(last_line)}")
        elif not (self.finish_reason or self._done):  # [DONE] is optional: `transformers serve` sends none
            self.fail("CutOff", "the stream ended with neither a finish_reason nor [DONE]")
        return None

    def settle(self) -> None:
        if not self._sizes:
            return
        times, sizes = np.frombuffer(self._times), np.frombuffer(self._sizes, np.int32)
        visible, stated, running = sizes.nonzero()[0], self._counts, self._usage or Usage()
        self.prompt_tokens, self.cached_tokens = stated.prompt or running.prompt_tokens, stated.cached
        tokens = max((n for n in (stated.generated, running.completion_tokens) if n is not None), default=None)
        if tokens is None or not min(1, len(visible)) <= tokens < 2**31:
            # A chunk holds at least one token and the cap allows no more, so only this case is certain.
            tokens = self._cap if self.finish_reason == "length" and len(visible) == self._cap else None
        self.generated_tokens, self.counts_as_it_goes = tokens, self._usage_apart and any(self._totals)
        chunks, counts = self._token_chunks(visible)
        if len(answers := (sizes > 0).nonzero()[0]):
            self.first_answer = float(times[answers[0]])
        self.unseen = self.ok and self._has_unseen(chunks, counts)
        if len(chunks) and not self.unseen:
            self.first, self.last = float(times[chunks[0]]), float(times[chunks[-1]])
            if tokens and tokens > 1:
                self.tpot_s = self._pace(times[chunks], np.abs(sizes[chunks]), counts, tokens)
                self.lumped = self.tpot_s is None
        self.chunk_times = array("f", (times[chunks] - self.sent).astype(np.float32).tobytes())
        self.chunk_tokens = None if counts is None else array("i", counts.astype(np.int32).tobytes())
        self._times, self._totals, self._sizes = _SETTLED

    def _has_unseen(self, chunks: np.ndarray, counts: np.ndarray | None) -> bool:
        """Whether tokens were made before the first that we saw. Mere joining of chunks hides none."""
        tokens, sizes = self.generated_tokens or 0, np.frombuffer(self._sizes, np.int32)
        if not len(chunks):
            return tokens > 0
        missing = tokens - int(np.count_nonzero(sizes)) if counts is None else int(counts[0]) - 1
        if missing <= 0:
            return False
        thought = -int(sizes[sizes < 0].sum())  # characters, of which a token has one or more
        if thought < (self._counts.reasoning or 0) or (self._veiled and not thought) or self._unknown > 1:
            return True
        if counts is None and chunks[0] >= max(2, missing / 4):  # a relay emptied their chunks
            return True
        # Nothing tells of them, but the text is too short for the count, and there was the time to make the rest.
        if missing < max(8, 0.75 * len(chunks)) or np.abs(sizes).sum() >= _FEW_CHARACTERS * tokens:
            return False
        times = np.frombuffer(self._times)[chunks]
        gap_s = float(times[-1] - times[0]) / max(1, len(times) - 1)
        return gap_s >= _LEAST_GAP_S and bool(times[0] - self.sent > 0.8 * missing * gap_s)

    def _pace(self, times: np.ndarray, sizes: np.ndarray, counts: np.ndarray | None, tokens: int) -> float | None:
        """The time for each token after the first to arrive. None if they came as a lump."""
        bunch_ends = (np.diff(times) >= _LEAST_GAP_S).nonzero()[0] + 1
        if not len(bunch_ends):
            return None
        at_once = bunch_ends[0] if counts is None else counts[: bunch_ends[0]].sum()
        if counts is None and tokens >= _MERGED * len(times):
            by_text = round(tokens * sizes[: bunch_ends[0]].sum() / max(1, sizes.sum()))
            # One long word must not pass for several tokens, nor the only text of a reply for its silent ones.
            at_once = by_text if max(2, at_once) < by_text <= 3 * at_once * tokens / len(times) else at_once
        span_s = float(times[-1] - times[0])
        few = 2 ** (len(bunch_ends) + 1) < tokens and span_s < _LUMP_SHARE * (times[-1] - self.sent)
        return None if few or 2 * at_once > tokens else span_s / float(tokens - at_once)

    def _token_chunks(self, visible: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Which chunks held tokens and, if it can be known, how many each. A token may have no text."""
        tokens, totals = self.generated_tokens, np.frombuffer(self._totals, np.int32)
        if tokens == len(totals) == len(visible):
            return visible, np.ones(tokens)
        if tokens and totals[-1] == tokens and (totals[visible].all() if len(visible) else totals[:-1].any()):
            counts = np.diff(np.maximum.accumulate(totals), prepend=0)
            return counts.nonzero()[0], counts[counts > 0]
        if self.dropped and len(visible):
            return np.arange(visible[0], len(totals)), None
        if not tokens or len(visible) >= tokens:
            return visible, np.ones(len(visible)) if len(visible) == tokens else None
        # With no count to prove it a token, an empty chunk before the first text may only open the reply.
        start = visible[0] if len(visible) else 0
        if len(totals) - start - tokens in (0, 1):  # a chunk for each token, and perhaps one that only closes the reply
            return np.arange(start, start + tokens), np.ones(tokens)
        # Tokens are unaccounted for, merged or without text, so the last may be as late as the closing chunk.
        return np.arange(start, len(totals)) if len(visible) else visible, None
