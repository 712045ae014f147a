"""Reads the user's server arguments as the server will, so that none can change a setting unseen."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from wattbench.api.errors import InputError
from wattbench.api.serving import Serving


@dataclass(frozen=True)
class Syntax:
    """How an engine spells its flags."""

    aliases: Mapping[str, str]  # the flag that each stands for
    fields: Mapping[str, str]  # the flag that means the same as each field of the model or the variant
    abbreviates: bool = True  # a flag may be cut short

    def canonical(self, flag: str) -> str:
        name = flag.partition(".")[0].replace("_", "-")  # vLLM takes --flag.key=value and --some_flag
        return self.aliases.get(name, name)

    def without(self, flag: str, words: Sequence[str]) -> list[str]:
        """The words, less that flag and its values."""
        kept, is_dropped = [], False
        for word in words:
            if _FLAG.match(word):
                is_dropped = self.canonical(word.partition("=")[0]) == flag
            kept += [word] * (not is_dropped)
        return kept


_SHORT = {
    "-q": "--quantization",
    "-tp": "--tensor-parallel-size",
    "-pp": "--pipeline-parallel-size",
    "-dp": "--data-parallel-size",
    "-pcp": "--prefill-context-parallel-size",
    "-n": "--nnodes",
    "-sc": "--speculative-config",
}
_FIELDS = ("max_model_len", "dtype", "quantization", "kv_cache_dtype", "max_num_seqs")
USUAL = Syntax(_SHORT, {name: f"--{name.replace('_', '-')}" for name in _FIELDS})  # vLLM's, and `transformers serve`'s
_FLAG = re.compile(r"--?[A-Za-z]")
_WHOLE = {"--device", "--model", "--config", "--quantization"}  # flags of their own, though longer ones begin so
_ENGINE = re.compile(r"(.*/)?(vllm|transformers|sglang)([.@][\w.]+)?")
_API_SERVER = re.compile(r".*[./](api|launch)_server(\.py)?|(.*/)?llama-server")


def _after_wrappers(command: Sequence[str], aliases: Mapping[str, str]) -> Sequence[str]:
    """The words of a command that reach the server. Those before are of `conda run`, `uv run`, `nice` and the like."""
    for index, word in enumerate(command):
        if _API_SERVER.fullmatch(word) or (word == "serve" and index and _ENGINE.fullmatch(command[index - 1])):
            return command[index + 1 :]
    for index, word in enumerate(command):
        if word == "serve" or word.endswith((".sh", ".py")):
            return command[index + 1 :]
    for word in command:
        if len(word) == 2 and word in aliases:
            raise InputError(
                f"accelerator: {word} in server.command may be a wrapper's flag or the server's {aliases[word]}; "
                "write it in full"
            )
    return command


class Arguments:
    def __init__(self, serving: Serving, syntax: Syntax = USUAL) -> None:
        words = [*_after_wrappers(serving.accelerator.server.command or [], syntax.aliases), *serving.args]
        self._syntax = syntax
        self._given: list[tuple[str, str]] = []
        for word, following in zip(words, [*words[1:], ""], strict=False):
            if _FLAG.match(word):
                name, equals, value = word.partition("=")
                if not equals and not _FLAG.match(following):
                    value = following
                self._given.append((syntax.canonical(name), value))

    def get(self, flag: str) -> str | None:
        """The flag's last value, "" if it has none, or None if it is absent."""
        values = [value for name, value in self._given if name == flag or self._is_short_for(name, flag)]
        return values[-1] if values else None

    def has(self, *flags: str) -> bool:
        return any(self.get(flag) is not None for flag in flags)

    def count(self, flag: str) -> int | None:
        value = self.get(flag)
        if value is not None and not re.fullmatch(r"[1-9][0-9]{0,8}", value):
            raise InputError(f"args: {flag} needs a whole number of 1 or more as the next entry")
        return None if value is None else int(value)

    def refuse(self, reasons: Mapping[str, str]) -> None:
        for flag, reason in reasons.items():
            if self.get(flag) is not None:
                raise InputError(f"args: remove {flag}; {reason}")

    def unless_given(self, defaults: Mapping[str, object]) -> list[str]:
        """The flags that have a value and that the user has not set."""
        absent = {flag: value for flag, value in defaults.items() if value is not None and self.get(flag) is None}
        return [word for flag, value in absent.items() for word in (flag, str(value))]

    def _is_short_for(self, name: str, flag: str) -> bool:
        if not self._syntax.abbreviates or len(name) <= 3 or name in _WHOLE:
            return False
        return any(
            full.startswith(name) for full, meant in {**self._syntax.aliases, flag: flag}.items() if meant == flag
        )
