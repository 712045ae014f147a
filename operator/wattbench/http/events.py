"""The JSON of a stream's events, in the spellings that servers and gateways give it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import msgspec


class _Details(msgspec.Struct, gc=False):
    cached_tokens: int | None = None
    reasoning_tokens: int | None = None


class Usage(msgspec.Struct, gc=False):
    """What every chunk may carry. The rest is read from the few that open or close a reply."""

    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _WholeUsage(Usage, gc=False):
    total_tokens: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    prompt_tokens_details: _Details | None = None
    input_tokens_details: _Details | None = None
    completion_tokens_details: _Details | None = None
    output_tokens_details: _Details | None = None
    reasoning_tokens: int | None = None  # SGLang
    cached_tokens: int | None = None  # Moonshot
    prompt_cache_hit_tokens: int | None = None  # DeepSeek
    cache_read_input_tokens: int | None = None  # gateways to Anthropic
    cache_creation_input_tokens: int | None = None


class Delta(msgspec.Struct, gc=False):
    content: str | list[Any] | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    details: Any = msgspec.field(default=None, name="reasoning_details")


class Choice(msgspec.Struct, gc=False):
    text: str | None = None
    delta: Delta | None = None
    finish_reason: str | None = None


class Event(msgspec.Struct, gc=False):
    choices: list[Choice] | None = None
    usage: Usage | None = None
    error: Any = None
    message: Any = None  # of an error, in older vLLM


class _Holder(msgspec.Struct, gc=False):
    usage: _WholeUsage | None = None
    delta: dict[str, Any] | None = None


class _Timings(msgspec.Struct, gc=False):
    cache_n: int | None = None
    prompt_n: int | None = None  # those that were not cached


class WholeEvent(msgspec.Struct, gc=False):
    choices: list[_Holder] | None = None
    usage: _WholeUsage | None = None
    x_groq: _Holder | None = None
    timings: _Timings | None = None  # llama.cpp
    system_fingerprint: Any = None


# Not strict, as a gateway may give a count as 5.0 or "5".
decode = msgspec.json.Decoder(Event, strict=False).decode
decode_whole = msgspec.json.Decoder(WholeEvent, strict=False).decode

_REASONING = ("reasoning", "reasoning_content", "reasoning_text", "thinking")
_CALLS = ("tool_calls", "function_call")
_KNOWN = {"role", "content", "refusal", "reasoning_details", *_REASONING, *_CALLS}


@dataclass
class Content:
    """What a delta holds."""

    answer: str = ""
    call: bool = False
    reasoning: str = ""
    veiled: bool = False  # a summary of reasoning, or its cipher, which stands for tokens that are not sent
    unknown: bool = False

    @classmethod
    def of(cls, delta: dict[str, Any]) -> "Content":
        found = cls()
        if not any(value for name, value in delta.items() if name != "role"):
            return found
        content, details = delta.get("content"), _parts(delta.get("reasoning_details"))
        thoughts = [part for part in _parts(content) if part.get("type") in _REASONING]
        answers = [part for part in _parts(content) if part not in thoughts] if thoughts else content
        found.answer = _text(answers) or _text(delta.get("refusal"))
        found.call = any(delta.get(name) for name in _CALLS)
        found.veiled = any(part.get("summary") or part.get("data") for part in details) and not _text(details)
        if not found.veiled:
            found.reasoning = next(filter(None, map(_text, (details, thoughts, *map(delta.get, _REASONING)))), "")
        strange = [value for name, value in delta.items() if name not in _KNOWN]
        found.unknown = any(value and isinstance(value, str | list | dict) for value in strange)
        return found


@dataclass(slots=True)
class Counts:
    """What a reply says of its tokens. `generated` includes `reasoning`."""

    prompt: int | None = None
    generated: int | None = None
    cached: int | None = None
    reasoning: int | None = None

    def take(self, event: WholeEvent) -> None:
        """A count replaces an earlier one, unless it is a gateway's zero for one that it does not know."""
        for holder in (event, event.x_groq, *(event.choices or ())[:1]):
            if holder and holder.usage:
                self._take_usage(holder.usage)
        if (timings := event.timings) and self.cached is None:
            self.cached = timings.cache_n
            if self.cached is None and self.prompt and timings.prompt_n:
                self.cached = max(0, self.prompt - timings.prompt_n)

    def _take_usage(self, usage: _WholeUsage) -> None:
        read = usage.prompt_tokens_details or usage.input_tokens_details or _Details()
        written = usage.completion_tokens_details or usage.output_tokens_details or _Details()
        cached = (read.cached_tokens, usage.cached_tokens, usage.prompt_cache_hit_tokens, usage.cache_read_input_tokens)
        self.cached = _first((*cached, self.cached))
        self.prompt = _first((usage.prompt_tokens, usage.input_tokens, self.prompt))
        self.reasoning = _first((written.reasoning_tokens, usage.reasoning_tokens, self.reasoning))
        generated = _first((usage.completion_tokens, usage.output_tokens))
        # xAI and Gemini count reasoning in the total, but not in the completion.
        if generated is not None and self.prompt and (extra := (usage.total_tokens or 0) - self.prompt - generated) > 0:
            explained = self.reasoning or usage.cache_read_input_tokens or usage.cache_creation_input_tokens
            if extra == self.reasoning or not explained:
                generated, self.reasoning = generated + extra, extra
        self.generated = _first((generated, self.generated))


def _first(counts: Iterable[int | None]) -> int | None:
    """The first that is not zero, or else zero if any is."""
    found = None
    for count in counts:
        if count:
            return count
        found = found if count is None else 0
    return found


def _parts(value: Any) -> list[dict[str, Any]]:
    return [part for part in value if isinstance(part, dict)] if isinstance(value, list) else []


def _text(value: Any, depth: int = 4) -> str:
    """Of a string, a part or a list of either."""
    if isinstance(value, dict) and depth:
        return _text(value.get("text") or value.get("thinking") or value.get("refusal"), depth - 1)
    if isinstance(value, list) and depth:
        return "".join(_text(each, depth - 1) for each in value)
    return value if isinstance(value, str) else ""
