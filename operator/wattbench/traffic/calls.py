"""One call to a model, in the form that its API and its server's dialect take."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from time import monotonic
from typing import Any

from wattbench.api.errors import TargetError
from wattbench.api.workflow import GENERATIVE
from wattbench.engines.dialect import DIALECTS, PATHS, Dialect, never_forces
from wattbench.http.replies import RATE_LIMITED, Encoded, Reply
from wattbench.http.route import api_roots
from wattbench.http.service import Service
from wattbench.http.stream import Stream
from wattbench.inputs.prompt_files import Prompt
from wattbench.traffic.budget import Budget

QUERY = "Which passage is the most useful?"

_REFUSED = ("Http400", "Http422")
_NO_SUCH_PATH = ("Http403", "Http404", "Http405")
_SOON_ANSWERED = ("Reply with the single word OK, and nothing else.", "What is 2 + 2? Give only the number.\n")
_ROOM_TO_END, _ROOM_TO_REASON = 16, 1024
_RETRIES, _MOST_WAIT_S = 2, 60  # of an untimed request that meets a rate limit
_QUESTION_RETRIES = 6  # their waits outlast a limit for each minute
_REMEDIES = {
    "Http429": "that is a rate limit, so wait, or use a key with a higher one",
    **{f"Http{status}": "redirects are not followed, so give the final URL" for status in (301, 302, 303, 307, 308)},
    "Http401": "check the API key (WATTBENCH_API_KEY, or apiKeySecretRef on a cluster)",
    "Http403": "check the API key and what it may use",
    "Http404": "check the URL, that the server has this API (many have only `api: Chat`), and that `source` is a name "
    "in its /v1/models",
    "Http407": "check the user and the password in the proxy's URL",
}


@dataclass(frozen=True)
class Terms:
    """What the manifest says of the calls to one server."""

    body: Mapping[str, Any] = field(default_factory=dict)
    omit: Sequence[str] = ()
    budget: Budget | None = None
    natural: bool = False
    is_known_engine: bool = False  # wattbench launched it, and knows that it forces lengths


@dataclass
class Caller:
    service: Service
    model: str
    api: str
    terms: Terms = field(default_factory=Terms)
    dialect: Dialect = DIALECTS[-1]
    trials: list[Reply] = field(default_factory=list)  # made to learn the dialect, beside the first

    def generate(
        self,
        prompt: Prompt,
        tokens: int,
        due: float,
        salt: str | None,
        *,
        forced: bool = True,
        keep: bool = False,
        shares: bool = False,
        replica: int | None = None,
    ) -> Awaitable[Reply]:
        """A prompt that `shares` its start with an earlier one is meant to be found in the server's cache."""
        continues = shares or (keep and len(prompt.messages) > 1)  # as in a session, which keeps its replies
        dialect, asked, tokens = self.dialect, tokens, max(tokens, self.dialect.least_tokens)
        body = dialect.fields(tokens, forced=forced, salt=salt, continues=continues)
        body |= {"messages": prompt.messages} if self.api == "Chat" else {"prompt": prompt.text}
        stream = Stream(tokens, forced=forced, keep=keep)
        stream.replica, stream.natural, stream.lengthened = replica, dialect.force_length is None, tokens > asked
        return self._call(body, stream, due, tokens)

    def encode(self, texts: list[str], due: float, query: str = QUERY, *, keep: bool = False) -> Awaitable[Reply]:
        body = {"input": texts} if self.api == "Embeddings" else {"query": query, "documents": texts}
        return self._call(body, Encoded(texts, keep), due, 0)

    def _call(self, fields: dict[str, Any], reply: Reply, due: float, tokens: int) -> Awaitable[Reply]:
        terms, path = self.terms, self.dialect.root + PATHS[self.api]
        body = {"model": self.model, **fields, **terms.body}
        for name in terms.omit:
            body.pop(name, None)
        call = partial(self.service.call, path, body, reply, due, tokens, reuse=self.dialect.keeps_alive)
        return terms.budget.within(call, body, tokens, due) if terms.budget else call()

    async def probe(self, prompt: Prompt, salt: str | None = None) -> Reply:
        """The least work that has the server read a prompt."""
        if self.api in ("Embeddings", "Rerank"):
            return await self._patiently(lambda: self.encode([prompt.text], monotonic()))
        return await self._patiently(lambda: self.generate(prompt, 1, monotonic(), salt))

    async def _patiently(self, call: Callable[[], Awaitable[Reply]]) -> Reply:
        """A rate limit must not pass for the server's answer to what a probe asks."""
        if (reply := await _past_limit(call, _RETRIES)).error == RATE_LIMITED:
            raise self._refusal(reply)
        return reply

    async def negotiate(self, salt: str) -> Reply:
        """Keeps the first dialect that the server accepts, and returns its reply."""
        refusals = []
        for root in api_roots(self.service.urls[0]):
            if (reply := await self._try_dialects(root, salt)).ok:
                await self._learn_habits(reply, salt)
                return reply
            refusals.append(reply)
            if reply.error not in _NO_SUCH_PATH:
                break
        if self.terms.budget:
            self.terms.budget.require_left()
        raise self._refusal(reply if reply.error in _REFUSED else refusals[0])

    def _refusal(self, reply: Reply) -> TargetError:
        remedy = _REMEDIES.get(reply.error or "", "check `workload.api` and the server's log")
        return TargetError(
            "RequestRefused",
            f"a first {self.api} request for {self.model} failed ({reply.error}: {reply.error_message}); {remedy}",
            permanent=300 <= reply.status < 500 and reply.status not in (408, 429),
        )

    async def _try_dialects(self, root: str, salt: str) -> Reply:
        self.dialect = replace(DIALECTS[0], root=root)
        for dialect in DIALECTS:
            self.dialect = replace(dialect, root=root, limit=self.dialect.limit, greedy=self.dialect.greedy)
            while (reply := await self.probe(Prompt.of("Hello"), salt)).error in _REFUSED:
                if not (mended := self.dialect.mended(reply.error_message or "")):
                    break
                self.dialect = mended
            else:
                break
        return reply

    async def _ignores_forcing(self, salt: str) -> bool:
        """Anthropic's API, for one, accepts the fields and ends its replies all the same."""
        for text in _SOON_ANSWERED:
            if _ended_before(_ROOM_TO_END, await self._trial(text, _ROOM_TO_END, salt)):
                return True
        if not any(trial.unseen or trial.first_answer != trial.first for trial in self.trials if trial.ok):
            return False
        # It reasons, which alone may have filled that room. So find where its reply ends, and ask for more.
        free = await self._trial(_SOON_ANSWERED[0], _ROOM_TO_REASON, salt, forced=False)
        if not _ended_before(_ROOM_TO_REASON, free):
            return False
        room = 2 * (free.generated_tokens or 0) + _ROOM_TO_END
        return _ended_before(room, await self._trial(_SOON_ANSWERED[0], room, salt))

    async def _trial(self, text: str, tokens: int, salt: str, *, forced: bool = True) -> Reply:
        reply = await self._patiently(lambda: self.generate(Prompt.of(text), tokens, monotonic(), salt, forced=forced))
        reply.settle()
        self.trials.append(reply)
        return reply

    async def _learn_habits(self, reply: Reply, salt: str) -> None:
        self.dialect = accepted = replace(self.dialect, keeps_alive=await self.service.keeps_alive(reply))
        reply.settle()
        if reply.cached_tokens is not None:  # others are not sent the field, as vLLM logs each that it does not know
            self.dialect = replace(accepted, uncached=True)
            self.trials.append(trial := await self.probe(Prompt.of("Hello"), salt))
            self.dialect = self.dialect if trial.ok else accepted
        if self.api in GENERATIVE and self.dialect.force_length:
            in_doubt = not (self.terms.is_known_engine or reply.counts_as_it_goes)
            is_free = self.terms.natural or never_forces(reply.fingerprint)
            if is_free or (in_doubt and await self._ignores_forcing(salt)):
                self.dialect = replace(self.dialect, force_length=None)


async def answer(call: Callable[[], Awaitable[Reply]]) -> Reply:
    """The reply to a question. A score must not rest on just the questions that a rate limit let through."""
    if (reply := await _past_limit(call, _QUESTION_RETRIES)).error == RATE_LIMITED:
        message = f"a question was refused ({reply.error}: {reply.error_message}); {_REMEDIES[RATE_LIMITED]}"
        raise TargetError("RequestRefused", message, permanent=False)
    return reply


async def _past_limit(call: Callable[[], Awaitable[Reply]], retries: int) -> Reply:
    """Where the server does not say how long to wait, each wait is twice the last."""
    for retry in range(retries):
        if (reply := await call()).error != RATE_LIMITED:
            return reply
        if (wait_s := (reply.retry_at - monotonic()) * (1 if reply.retry_after else 2**retry)) > _MOST_WAIT_S:
            return reply
        await asyncio.sleep(wait_s)
    return await call()


def _ended_before(tokens: int, reply: Reply) -> bool:
    return reply.ok and reply.finish_reason != "length" and (reply.generated_tokens or 0) < tokens
