"""Has an encoder search for labelled passages, one call at a time, and keeps what targets are compared by."""

import random
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wattbench.http.replies import Reply
from wattbench.inputs.queries import Query, passages
from wattbench.results.layout import Row
from wattbench.traffic.calls import Caller, answer
from wattbench.traffic.driver import Driver
from wattbench.verdicts import ENCODER_METHODS

_KEPT = 100  # queries whose vectors are stored
_RANKED = 16  # passages that a reranker is given, unless the query has more of its own

Vector = NDArray[np.float32]


def ask(driver: Driver, queries: list[Query]) -> list[Row]:
    """The columns of `quality` that hold each query's outcome."""
    rows = driver.use(partial(_search, queries))
    return rows[:_KEPT] + [row | {"vector": None} for row in rows[_KEPT:]]


async def _search(queries: list[Query], caller: Caller) -> list[Row]:
    search = _nearest if caller.api == "Embeddings" else _ranked
    return [row | {"method": ENCODER_METHODS[caller.api]} for row in await search(caller, queries, passages(queries))]


async def _nearest(caller: Caller, queries: list[Query], pool: list[str]) -> list[Row]:
    """By cosine, among all the passages that could be embedded."""
    vectors: dict[str, Vector] = {}
    errors: dict[str, Row] = {}
    for text in dict.fromkeys([*pool, *(query.text for query in queries)]):
        if (reply := await _encode(caller, [text])).ok:
            vectors[text] = _unit(reply.output)
        else:
            errors[text] = _failed(reply)
    size = max(map(len, vectors.values()), default=0)
    usable = [text for text in pool if size and len(vectors.get(text, ())) == size]
    index = np.array([vectors[text] for text in usable])
    rows = []
    for query in queries:
        if query.text in errors or all(text in errors for text in query.positives):
            rows.append(errors.get(query.text) or errors[query.positives[0]])
        elif len(vector := vectors[query.text]) < size or not usable:
            rows.append({"answer": "(no usable vector)", "correct": False, "vector": vector.tolist()})
        else:
            rows.append(_best(query, usable, index @ vector) | {"vector": vector.tolist()})
    return rows


async def _ranked(caller: Caller, queries: list[Query], pool: list[str]) -> list[Row]:
    """`vector` gives each passage's score."""
    rows = []
    for query in queries:
        given = _candidates(query, pool)
        reply = await _encode(caller, given, query.text)
        if reply.ok and not (reply.scores and sorted(reply.output) == sorted(given)):
            reply.fail("BadReply", "the results do not name each document once")
        if reply.ok:
            scores = dict(zip(reply.output, reply.scores, strict=True))
            vector = [scores[text] for text in given]
            rows.append(_best(query, given, np.array(vector)) | {"vector": vector})
        else:
            rows.append(_failed(reply))
    return rows


async def _encode(caller: Caller, texts: list[str], *query: str) -> Reply:
    return await answer(lambda: caller.encode(texts, monotonic(), *query, keep=True))


def _best(query: Query, texts: list[str], scores: NDArray[Any]) -> Row:
    """A wrong passage wins a tie, or an encoder that scores all alike would be right."""
    tied = [texts[place] for place in np.flatnonzero(scores == scores.max())]
    best = min(tied, key=query.positives.__contains__)
    return {"answer": best, "correct": best in query.positives}


def _candidates(query: Query, pool: list[str]) -> list[str]:
    """The same for every target."""
    own = {*query.positives, *query.negatives}
    drawn = [text for text in random.Random(query.text).sample(pool, min(len(pool), _RANKED)) if text not in own]
    return [*drawn[: max(1, _RANKED - len(own))], *query.negatives, *query.positives]


def _unit(output: Any) -> Vector:
    """Empty unless it is a list of finite numbers with a direction. An overflow may come as nulls or zeros."""
    with suppress(OverflowError), np.errstate(all="ignore"):
        if isinstance(output, list) and all(isinstance(number, int | float) for number in output):
            vector = np.array(output, float)
            if 0 < (length := np.linalg.norm(vector)) < np.inf:
                return np.asarray(vector / length, np.float32)
    return np.empty(0, np.float32)


def _failed(reply: Reply) -> Row:
    return {"error": f"{reply.error}: {reply.error_message}"}
