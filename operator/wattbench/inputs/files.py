"""The user's files for one run, read and checked before anything is launched."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import accumulate
from pathlib import Path
from statistics import fmean
from typing import TypeVar

import msgspec

from wattbench.api.errors import InputError
from wattbench.api.mix import MAX_TURNS
from wattbench.api.sources import FileSource
from wattbench.api.workload import Workload
from wattbench.inputs.arrivals import Arrival, read_trace
from wattbench.inputs.prompt_files import Prompt, builtin_prompts, read_prompts
from wattbench.inputs.queries import read_queries
from wattbench.inputs.questions import Question, read_questions
from wattbench.inputs.records import Note, excerpt
from wattbench.plan import Target

_PASSAGE_WORDS = 60  # fits the 128 tokens of the shortest common encoders
_AT_ONCE = 100
_SHOWN = 200  # characters of the first prompt or question

T = TypeVar("T")


@dataclass(frozen=True)
class Inputs:
    prompts: Sequence[Prompt]
    trace: Sequence[Arrival]
    questions: Sequence[Question]
    kind: str  # builtin, file, synthetic, trace or mix
    notes: Sequence[str] = ()  # lines for a terminal, on what was read from the user's files and what was left out
    load: Workload = field(default_factory=Workload)

    @cached_property
    def usual_turn(self) -> tuple[float, float]:
        """Over every turn of the prompts: the mean characters of the user's so far, and the mean turns before it."""
        turns = [
            (len("".join([prompt.text, *prompt.follow_ups[:turn]])), turn)
            for prompt in self.prompts
            for turn in range(1 + len(prompt.follow_ups))
        ]
        return fmean(characters for characters, _ in turns), fmean(before for _, before in turns)

    @cached_property
    def label(self) -> str:
        """Equal for two targets only if they were sent like prompts, with like pauses."""
        load, label = self.load, self.kind
        if load.classes:
            classes = [each.model_dump(exclude={"slo"}, exclude_defaults=True) for each in load.classes]
            label = f"{load.preset or label}:{digest(classes)[:8]}"
        elif label != "synthetic":
            label += f":{_digest_of_lists(self.prompts, self.trace)[:8]}"
        pauses = load.think_seconds if load.classes else load.think_seconds or None
        return label if pauses is None else f"{label}, think {pauses:g} s"

    @cached_property
    def shares_prefixes(self) -> bool:
        mixed = any(each.shared_prefix or each.most_turns > 1 for each in self.load.classes)
        return mixed or any(each.follow_ups for each in self.prompts) or any(each.stretches for each in self.trace)


def _digest_of_lists(*lists: Sequence[object]) -> str:
    """As `digest` of them all, without holding a second copy of a large file."""
    found = hashlib.sha256()
    for number, items in enumerate(lists):
        found.update(b",[" if number else b"[[")
        for start in range(0, len(items), _AT_ONCE):
            found.update(
                b"," * bool(start) + msgspec.json.encode(items[start : start + _AT_ONCE], order="sorted")[1:-1]
            )
        found.update(b"]")
    found.update(b"]")
    return found.hexdigest()


def digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:16]


def read_inputs(target: Target, locate: Callable[[FileSource], Path | None]) -> Inputs:
    """`locate` gives None for a file that only the cluster has. It is then left out, with a note."""
    load, notes = target.workload, list[str]()

    def read(what: str, source: FileSource, reader: Callable[[Path, Note], list[T]]) -> list[T]:
        path, said = locate(source), list[str]()
        name = source.path or (path.name if path else "")
        name = name if name.isprintable() else repr(name)
        items = reader(path, said.append) if path else []
        why = f"{name} is not here; it must be on the results claim" if name else "the file is in a ConfigMap"
        heading = f"{len(items):,} in {name}" if path else f"not checked, as {why}"
        notes.extend(f"{what}: {line}" for line in (heading, *said))
        return items

    questions: Sequence[Question] = []
    if asked := target.quality.questions:
        questions = (
            read("questions", asked, read_questions) if load.generates else read("questions", asked, read_queries)
        )
    if questions:
        first = questions[0]
        notes.append(f"questions: the first is {excerpt(first.text, _SHOWN)}, expecting {excerpt(first.expected)}")
    if load.trace:
        trace = read("trace", load.trace, partial(read_trace, block_tokens=load.trace.block_tokens))
        return Inputs([], trace, questions, "trace", notes, load)
    if load.input_tokens or load.classes:
        return Inputs([], [], questions, "mix" if load.classes else "synthetic", notes, load)
    prompts = read("prompts", load.prompts, read_prompts) if load.prompts else builtin_prompts()
    if not load.prompts and not load.generates:
        prompts = [Prompt.of(" ".join(prompt.text.split()[:_PASSAGE_WORDS])) for prompt in prompts]
    if prompts and (limit := load.max_prompt_characters):
        kept = [prompt for prompt in prompts if len(prompt.text) <= limit]
        if not kept:
            raise InputError(f"spec.workload.maxPromptCharacters: every prompt is longer than {limit}; raise it")
        if long := len(prompts) - len(kept):
            notes.append(f"prompts: left out {long:,} over maxPromptCharacters, which leaves {len(kept):,}")
        prompts = kept
    if any(prompt.follow_ups for prompt in prompts):
        prompts = [_within_limits(prompt, load) for prompt in prompts]
        turns = [1 + len(prompt.follow_ups) for prompt in prompts]
        replayed = f"{sum(turns):,} turns are replayed, up to {max(turns):,} in one conversation"
        notes.append(f"prompts: {replayed if max(turns) > 1 else 'only the first turn of each is sent'}")
    if load.prompts and prompts:
        notes.append(f"prompts: the first is {excerpt(prompts[0].text, _SHOWN)}")
    return Inputs(prompts, [], questions, "file" if load.prompts else "builtin", notes, load)


def _within_limits(prompt: Prompt, load: Workload) -> Prompt:
    """A workflow has turns of its own, and an encoder has none."""
    most = 1 if load.steps or not load.generates else load.max_turns or MAX_TURNS
    later, room = prompt.follow_ups[: most - 1], (load.max_prompt_characters or math.inf) - len(prompt.text)
    return Prompt(prompt.messages, later[: sum(size <= room for size in accumulate(map(len, later)))])
