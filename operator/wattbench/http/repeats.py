"""Reads a run of events that differ only in their token, without decoding what they repeat.

A client that has fallen behind finds hundreds of events in one read. This lets it catch up sooner.
"""

import re
from array import array
from collections.abc import Iterable
from itertools import repeat
from typing import NamedTuple

import msgspec

from wattbench.http.events import decode

_ONE_EVENT = re.compile(rb"data:[^\r\n]*[\r\n]+")
_TEXT = re.compile(rb'"(?:text|content)": ?"((?:[^"\\]|\\.)*)"')
_COUNT = re.compile(rb'"(?:total|completion)_tokens": ?(\d+)')
_decode_texts = msgspec.json.Decoder(list[str]).decode
_decode_counts = msgspec.json.Decoder(list[int]).decode


class Tokens(NamedTuple):
    texts: list[str]
    totals: "array[int]"  # the server's running count, or 0


def plain_tokens(chunks: list[bytes]) -> Tokens | None:
    """None unless each chunk is one event with some text, and like the first in all but that and its counts."""
    try:
        head, after_text, *after_counts = literals = _literals(chunks[0])
        total_at = _place_of_total(head, after_text, after_counts)
        totals, left = array("I", [0]) * len(chunks), _size(chunks) - len(chunks) * _size(literals)
        rests: Iterable[bytes] = map(bytes.removeprefix, chunks, repeat(head))
        for place, literal in reversed(list(enumerate(after_counts, 1))):
            counted = list(map(bytes.removesuffix, rests, repeat(literal)))
            rests = list(map(bytes.rstrip, counted, repeat(b"0123456789")))
            counts = b",".join(map(bytes.removeprefix, counted, rests))
            left -= len(counts) - (len(chunks) - 1)
            if place == total_at:
                totals = array("I", _decode_counts(b"[%b]" % counts))
        joined = b'","'.join(map(bytes.removesuffix, rests, repeat(after_text)))
        texts = _decode_texts(b'["%b"]' % joined)
    except (ValueError, OverflowError, RecursionError):
        return None
    are_alike = len(joined) - 3 * (len(chunks) - 1) == left  # or some chunk lacked a literal
    is_sound = len(texts) == len(totals) == len(chunks) and all(texts) and not (total_at and max(totals) >= 2**31)
    return Tokens(texts, totals) if are_alike and is_sound else None


def _size(pieces: list[bytes]) -> int:
    return sum(map(len, pieces))


def _literals(chunk: bytes) -> list[bytes]:
    """What stands around the text and the counts."""
    if not (_ONE_EVENT.fullmatch(chunk) and (text := _TEXT.search(chunk))):
        raise ValueError("not an event with a text")
    counts = (edge for count in _COUNT.finditer(chunk, text.end()) for edge in count.span(1))
    edges = [0, *text.span(1), *counts, len(chunk)]
    return [chunk[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]


def _place_of_total(head: bytes, after_text: bytes, after_counts: list[bytes]) -> int:
    """Decodes the literals with marks between them, which also proves that they make a plain token. 0 is no count."""
    counts = b"".join(b"-%d%b" % each for each in enumerate(after_counts, 1))
    event = decode(head.removeprefix(b"data:") + b"mark" + after_text + counts)
    if event.error or not event.choices or (choice := event.choices[0]).finish_reason:
        raise ValueError("not a plain token")
    place = -((event.usage and event.usage.completion_tokens) or 0)
    if (choice.text if choice.delta is None else choice.delta.content) != "mark" or place < 0:
        raise ValueError("the text or the count is elsewhere")
    return place
