"""Prompts: the built-in ones, and the user's from text, CSV, JSONL, a batch file or ShareGPT JSON."""

import re
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from typing import Any

import msgspec

from wattbench.api.errors import InputError
from wattbench.inputs import records
from wattbench.inputs.records import Note, Record

_TEXT = ("", ".txt", ".text")
_PROMPT = {
    "prompt": (
        *("prompt", "messages", "conversations", "question", "instruction", "conversation", "query", "turns"),
        *("prompt_text", "user", "text", "input", "content", "message", "prompts", "questions"),
        *("body.messages", "body.prompt", "body.input"),  # OpenAI's batch files
    )
}
_EXTRAS = {"system": ("system", "system_prompt", "body.instructions"), "input": (), "context": ()}
_ROLES = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "bing", "bard", "bot", "model"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
}
_JSON_AS_TEXT = re.compile(r"""\[?\s*\{\s*["'](role|from|content|prompt|messages|conversations)["']\s*:""")


class Prompt(msgspec.Struct, frozen=True, omit_defaults=True):
    messages: list[dict[str, Any]]  # each a role and its content; the last is the user's
    follow_ups: tuple[str, ...] = ()  # the user's later turns

    @classmethod
    def of(cls, text: str) -> "Prompt":
        return cls([_message("user", text)])

    @property
    def text(self) -> str:
        """What the Completions API is sent."""
        return "\n\n".join(message["content"] for message in self.messages)


def builtin_prompts() -> list[Prompt]:
    text = resources.files(__package__).joinpath("prompts.txt").read_text(encoding="utf-8")
    return [Prompt.of(part.strip()) for part in text.split("\n%\n")]


def read_prompts(path: Path, note: Note = records.unheard) -> list[Prompt]:
    """The file's prompts, in order. Its extension names the format."""
    if path.suffix.lower() in _TEXT:
        prompts = [_prompt(row) for row in records.limited(path, _lines(path))]
    elif path.suffix.lower() in records.TABLES:
        prompts = _from_table(path, note)
    else:
        raise InputError(f"{path}: the format is not known by its extension; save it as .txt, .csv, .jsonl or .parquet")
    if not prompts:
        raise InputError(f"{path}: holds no prompts; add some, or leave `prompts` out to use the built-in ones")
    return prompts


def _from_table(path: Path, note: Note) -> list[Prompt]:
    table, rows = records.read_texts(path, _PROMPT, _EXTRAS, note)
    prompts, unused = [], {"input", "context"}
    for row in rows:
        if (prompt := _prompt(row)).messages:
            prompts.append(prompt)
            if not _is_conversation(row.values["prompt"]):
                unused.clear()
        else:
            table.left_out["with no prompt"] += 1
    table.tell(note, unused)
    return prompts


def _lines(path: Path) -> Iterator[Record]:
    for number, line in enumerate(records.read_lines(path), 1):
        if text := line.lstrip("\ufeff").strip():
            yield Record(path, f"line {number}", {"prompt": text}, {})


def _prompt(row: Record) -> Prompt:
    value, later = row.values.get("prompt", []), list[str]()
    if has_turns := records.fold(row.headings.get("prompt", "")) == "turns":
        row.refuse_list_as_text("prompt")
    if isinstance(value, list) and value and isinstance(value[0], str):
        if not has_turns:
            raise row.error("holds a list of texts where one prompt belongs; give each prompt an entry of its own")
        value, later = value[0], [_text(row, turn) for turn in value[1:]]  # a question and its follow-ups (MT-Bench)
    if isinstance(value, list):
        messages, later = _conversation(row, value)
    else:
        text = _text(row, value)
        if row.path.suffix.lower() not in records.JSON and _JSON_AS_TEXT.match(text):
            raise row.error("holds JSON, which would be sent as it stands; save the file as .jsonl")
        parts = [text, *(_text(row, row.values[name]) for name in ("input", "context") if name in row.values)]
        messages = [_message("user", "\n\n".join(parts))]
    if messages and "system" in row.values and messages[0]["role"] != "system":
        messages.insert(0, _message("system", _text(row, row.values["system"])))
    return Prompt(messages, tuple(filter(str.strip, later)))


def _is_conversation(value: Any) -> bool:
    return isinstance(value, list) and not (value and isinstance(value[0], str))


def _conversation(row: Record, turns: list[Any]) -> tuple[list[dict[str, str]], list[str]]:
    """OpenAI-style messages, up to the user's last. Of ShareGPT, those up to the user's first, and the user's rest."""
    messages: list[dict[str, str]] = []
    later: list[str] = []
    for turn in turns:
        fields = {records.fold(key): value for key, value in turn.items()} if isinstance(turn, dict) else {}
        speaker = fields.get("role", fields.get("from"))
        if (role := _ROLES.get(str(speaker).strip().lower())) is None:
            raise row.error(f"a turn's role is {str(speaker)[:40]!r}; give each a `role` of system, user or assistant")
        text = _text(row, fields.get("content", fields.get("value")))
        if "from" in fields and messages and messages[-1]["role"] == "user":
            later += [text] if role == "user" else []
        elif text.strip() and (role != "assistant" or "from" not in fields):
            messages.append(_message(role, text))
    while messages and messages[-1]["role"] != "user":
        messages.pop()
    return messages, later


def _text(row: Record, value: Any) -> str:
    parts = value if isinstance(value, list) else [value]
    texts = [part.get("text") if isinstance(part, dict) else part for part in parts]
    if not all(isinstance(text, str) for text in texts):
        raise row.error("a prompt must be text; put it in quotes, and leave out images and tool calls")
    return "\n".join(map(str, texts))


def _message(role: str, content: str) -> dict[str, str]:
    return {"role": role, "content": content}
