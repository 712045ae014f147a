"""Runs a session: the workflow's stages in order, each free to use the outputs of those before it.

Outputs are put into parsed JSON and encoded query values, in one pass, so they stay text whatever they hold.
A session thinks only when none of its calls is in flight, and ends only when all of them have.
"""

import asyncio
from collections.abc import Coroutine, Mapping, Sequence
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, TypeVar
from urllib.parse import urlencode

import msgspec

from wattbench.api.workflow import GENERATIVE, PROMPT, REFERENCE, Step, stages
from wattbench.http.replies import Reply, Whole
from wattbench.inputs.prompt_files import Prompt
from wattbench.traffic.calls import Caller

T = TypeVar("T")


class Fetched(Whole):
    def __init__(self, select: str | None) -> None:
        super().__init__()
        self._select = select

    def read(self, body: bytes | bytearray) -> None:
        if self._select is None:
            self.output = body.decode(errors="replace")
        else:
            self.output = _select(msgspec.json.decode(body), self._select.split("."))


@dataclass
class _Branch:
    """One step's part of a stage. The steps alongside it see none of this until they all join."""

    step: Step
    spans: list[Reply] = field(default_factory=list)
    turns: list[dict[str, str]] = field(default_factory=list)
    output: Any = ""


class Session(Reply):
    """The whole workflow as one request. Its tokens and their times are those of the target's own steps."""

    def __init__(
        self, steps: Sequence[Step], tokens: int | None, salt: str | None, *, forced: bool = True, share: float = 1
    ) -> None:
        super().__init__()
        self._share = share  # of each step's length and think time
        self.spans: list[Reply] = []
        self._steps, self._tokens, self._salt, self._forced = steps, tokens, salt, forced
        self._outputs: dict[str, Any] = {}
        self._turns: list[dict[str, str]] = []
        self._pauses: list[tuple[float, float]] = []  # when each ended, and its length

    async def run(self, callers: Mapping[str, Caller], prompt: Prompt, due: float) -> "Session":
        self.due, self._outputs[PROMPT] = due, prompt.text
        pause_s = 0.0
        for stage in stages(self._steps):
            due = await self._think(pause_s, due)
            branches = [_Branch(step) for step in stage]
            due = max(await _together([self._rounds(branch, callers[branch.step.name], due) for branch in branches]))
            for branch in branches:
                self.spans += branch.spans
                self._turns += branch.turns
                self._outputs[branch.step.name] = branch.output
            if self.error:
                break
            pause_s = max(step.think_seconds for step in stage)
        self.sent, self.end = min(span.sent for span in self.spans), due
        self.output = None if self._forced else _text(branches[-1].output)
        self._outputs, self._turns = {}, []
        return self

    async def _think(self, seconds: float, since: float) -> float:
        """Returns when the next call is due."""
        if not seconds:
            return since
        await asyncio.sleep(seconds * self._share)
        due = monotonic()
        self.paused_s += due - since
        self._pauses.append((due, due - since))
        return due

    async def _rounds(self, branch: _Branch, caller: Caller, due: float) -> float:
        """Returns when the last ended. After a failure no round starts, but a call in flight still loads its server."""
        step = branch.step
        for number in range(step.repeat):
            due = await self._think(step.think_seconds if number else 0, due)
            scopes, history = self._scopes(branch), [*self._turns, *branch.turns]
            texts = [_text(_fill(step.input, scope)) for scope in scopes]
            calls = zip(texts, scopes, strict=True)
            spans = await _together([self._span(caller, step, text, scope, history, due) for text, scope in calls])
            outputs = [span.output for span in spans]
            for text, span in zip(texts, spans, strict=True):
                if step.api == "Chat":
                    branch.turns += [{"role": "user", "content": text}, {"role": "assistant", "content": span.output}]
                span.step, span.round, span.output = step.name, number, None
            branch.spans += spans
            branch.output = outputs if step.fan_out else outputs[0]
            due = max((span.end for span in spans), default=due)
            if self.error:
                break
        return due

    def _scopes(self, branch: _Branch) -> list[dict[str, Any]]:
        """What the references stand for, in each call of a round."""
        step = branch.step
        scope = self._outputs | {step.name: branch.output}
        if step.each is None:
            return [scope] * (step.fan_out or 1)
        if not isinstance(items := scope[step.each], list):
            self.fail("BadReply", f"step {step.name}: `each` needs a list from {step.each}; check that step's `select`")
            return []
        return [scope | {step.each: item} for item in items[: step.fan_out]]

    async def _span(
        self, caller: Caller, step: Step, text: str, scope: dict[str, Any], history: list[dict[str, str]], due: float
    ) -> Reply:
        if step.api in GENERATIVE:
            turn = {"role": "user", "content": text}
            prompt = Prompt([*history, turn] if step.history else [turn])
            tokens = shortened(step.output_tokens or self._tokens or 1, self._share)
            span = await caller.generate(prompt, tokens, due, self._salt, forced=self._forced, keep=True)
        elif step.api == "Embeddings":
            span = await caller.encode([text], due, keep=True)
        elif step.api == "Rerank":
            entries = [entry if isinstance(entry, list) else [entry] for entry in _fill(step.documents, scope)]
            span = await caller.encode([_text(item) for entry in entries for item in entry], due, text, keep=True)
        else:
            query = urlencode({name: _text(value) for name, value in _fill(step.query or {}, scope).items()})
            span = await caller.service.call(query and f"?{query}", _fill(step.body, scope), Fetched(step.select), due)
        if span.error:
            self.fail(span.error, f"step {step.name}: {span.error_message}")
            self.retry_after = self.retry_after or span.retry_after
        return span

    @property
    def generating_calls(self) -> Sequence[Reply]:
        names = self._generating_steps
        return [span for span in self.spans if span.step in names]

    @property
    def _generating_steps(self) -> set[str]:
        return {step.name for step in self._steps if step.api in GENERATIVE and not step.url}

    def settle(self) -> None:
        for span in self.spans:
            span.settle()
        if not (own := self.generating_calls):
            if self.ok and self._generating_steps:  # `each` had no items
                self.prompt_tokens = self.generated_tokens = 0
            return
        self.prompt_tokens = total([span.prompt_tokens for span in own])
        self.generated_tokens = total([span.generated_tokens for span in own])
        self.finish_reason = own[-1].finish_reason
        first_end = min(span.end for span in own)
        opening = [span for span in own if span.sent <= first_end]
        # Think time is no part of the latency, so it is none of the time to the first token either.
        paused_s = sum(seconds for ended, seconds in self._pauses if ended <= own[0].sent)
        if all(span.first for span in opening):  # or the first token may be one that was not seen
            self.first = min(span.first - paused_s for span in opening if span.first)
        self.first_answer = min((span.first_answer - paused_s for span in opening if span.first_answer), default=None)
        self.last = max((span.last for span in own if span.last), default=None)
        paced = [(span.tpot_s, (span.generated_tokens or 1) - 1) for span in own if span.tpot_s is not None]
        if paced and not any(span.lumped or span.unseen for span in own):
            self.tpot_s = sum(tpot * gaps for tpot, gaps in paced) / sum(gaps for _, gaps in paced)


def shortened(tokens: int, share: float) -> int:
    return min(tokens, 1 + int(tokens * share))


def total(counts: Sequence[int | None]) -> int | None:
    """The sum, unless a part is unknown or there is none."""
    return None if not counts or None in counts else sum(filter(None, counts))


async def _together(calls: Sequence[Coroutine[Any, Any, T]]) -> list[T]:
    if len(calls) == 1:  # a task would wait for a turn of the loop
        return [await calls[0]]
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(call) for call in calls]
    return [task.result() for task in tasks]


def _fill(template: Any, scope: Mapping[str, Any]) -> Any:
    if isinstance(template, dict):
        return {name: _fill(value, scope) for name, value in template.items()}
    if isinstance(template, list):
        return [_fill(value, scope) for value in template]
    if not isinstance(template, str):
        return template
    if whole := REFERENCE.fullmatch(template):
        return scope[whole[1]]
    return REFERENCE.sub(lambda found: _text(scope[found[1]]), template)


def _text(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return "\n\n".join(value)
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _select(value: Any, path: list[str]) -> Any:
    if not path:
        return value
    key, *rest = path
    if isinstance(value, list) and key == "*":
        return [_select(item, rest) for item in value]
    if isinstance(value, list) and key.isdecimal() and int(key) < len(value):
        return _select(value[int(key)], rest)
    if isinstance(value, dict) and key in value:
        return _select(value[key], rest)
    raise ValueError(f"`select` finds no {key!r}")
