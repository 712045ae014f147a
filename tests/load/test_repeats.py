"""Reading many like events at once gives what reading them one by one gives."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.load.loading import DONE, event
from tests.load.test_stream import CAPTURES, outcome, texts
from wattbench.http.repeats import plain_tokens
from wattbench.http.stream import Stream

ODD = [
    event("", total=3),
    event("a", "length"),
    event("a", total=-1),
    event("a", total=2**31),
    event("a", total=2**40),
    event(reasoning="hm"),
    event("a") + event("b"),
    event("a")[:20],
    b"fragment",
    b": keep-alive\n\n",
    b'data: {"error": "gone"}\n\n',
]
SHAPES = [
    lambda text, total: event(text),
    lambda text, total: event(text, total=total),
    lambda text, total: event(total=total, content=text),
    lambda text, total: event(total=total, reasoning=text),
    lambda text, total: event(text, total=total).replace(b"{", b'{"echo": {"text": "other"}, ', 1),
    lambda text, total: b'data: {"usage": {"completion_tokens": %d}, %b' % (min(total, 1), event(text)[7:]),
]


def read(chunks, feed):
    stream = Stream(100, keep=True)
    stream.status, stream.end = 200, 1
    feed(stream, chunks)
    stream.close()
    stream.settle()
    return *outcome(stream), list(stream.chunk_times), stream.first_answer, stream.prompt_tokens


@given(
    tokens=st.lists(st.tuples(texts.map("x{}".format), st.integers(1, 3)), min_size=25, max_size=30),
    shape=st.sampled_from(SHAPES),
    odd=st.lists(st.tuples(st.integers(0, 30), st.sampled_from(ODD)), max_size=1),
    closed=st.booleans(),
)
def test_chunks_read_together_or_joined_give_the_same(tokens, shape, odd, closed):
    total = 0
    chunks = [shape(text, total := total + count) for text, count in tokens]
    chunks += [event("z", "length"), event(total=total + 1), DONE] * closed
    for place, chunk in odd:
        chunks.insert(place, chunk)
    together = read(chunks, lambda stream, chunks: stream.feed_chunks(chunks, 1))
    assert together == read(chunks, lambda stream, chunks: stream.feed(b"".join(chunks), 1))


@pytest.mark.parametrize(("name", "first"), [("completions-continuous", 0), ("chat-continuous", 1)])
def test_the_events_of_real_vllm_are_alike(name, first):
    chunks = [each + b"\n\n" for each in (CAPTURES / f"{name}.sse").read_bytes().split(b"\n\n")]
    assert list(plain_tokens(chunks[first : first + 2]).totals) == [1, 2]
