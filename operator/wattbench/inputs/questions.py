"""Questions with known answers, and how an answer is marked."""

import random
import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path

from wattbench.api.errors import InputError
from wattbench.inputs import choices
from wattbench.inputs.records import Note, Record, excerpt, fold, read_texts, unheard

MAX_QUESTIONS = 100_000

_REQUIRED = {
    "question": ["question", "prompt", "input", "query", "instruction"],
    "expected": ["expected", "answer", "expected_answer", "label", "target", "answer_key", "answers.text", "answers"],
}
_BEFORE = {  # sent before the question, in this order
    "system": ["system", "system_prompt"],
    "instruction": ["instruction", "instructions"],
    "context": ["context", "contexts"],
    "passage": ["passage", "paragraph", "article", "document", "story"],
    "input": ["input"],
}
_OPTIONAL = {"method": ["method", "match"], **_BEFORE, **choices.COLUMNS}
_WORKED = re.compile(r"(?s).*####\s*(-?[\d,.]+)")  # a solution that ends in its result, as in GSM8K
_NUMBER = re.compile(r"(?<![\w.])-?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?")
_CONCLUSION = re.compile(r"(?i)\banswer(?: is\b|:)|####|\\boxed")
# A capital A or I before a lower-case word is English, not a choice.
_NOT_ENGLISH = r"(?:(?<=[Oo]ption )|(?![AI] (?!(?:is|because|since)\b)[a-z]))"
_CHOICE = re.compile(rf"(?<![\w']){_NOT_ENGLISH}([A-J])(?![\w'])|^\W*([a-j])(?:[).]|\W*$)")
_LETTER = r"[a-z0-9\u00df-\u052f]"  # of the Latin, Greek and Cyrillic scripts, which put spaces between words


@dataclass(frozen=True)
class Question:
    text: str
    expected: str | None = None  # None if answers are only compared between targets
    method: str | None = None

    def is_correct(self, answer: str) -> bool | None:
        if self.expected is None or self.method is None:
            return None
        answer = answer.rpartition("</think>")[2].partition("<think>")[0]  # reasoning may have been cut off
        return _METHODS[self.method](_regular(answer), _regular(self.expected))


@dataclass(frozen=True)
class QuestionWithAlternatives(Question):
    """A class of its own, as another field in `Question` would change the digest of every stored set."""

    alternatives: tuple[str, ...] = ()  # as right as `expected`

    def is_correct(self, answer: str) -> bool | None:
        return any(
            Question(self.text, right, self.method).is_correct(answer) for right in (self.expected, *self.alternatives)
        )


def builtin_questions() -> list[Question]:
    """Copying and counting, which the smallest base model can do and a broken deployment of the largest cannot."""
    generator = random.Random(0)
    words = generator.sample(["lemon", "tiger", "violin", "copper", "pepper", "rocket", "candle", "marble"], 3)
    copies = [
        Question(f"The secret word is {word}. Say it again: the secret word is", word, "contains") for word in words
    ]
    counts = [
        Question("".join(f"{n + step}, " for step in range(6)).rstrip(), str(n + 6), "contains")
        for n in generator.sample(range(10, 90, 10), 3)
    ]
    return copies + counts


def open_questions() -> list[Question]:
    return [Question(text) for text in ("The three primary colours are", "To boil an egg, first", "def factorial(n):")]


def read_questions(path: Path, note: Note = unheard) -> list[Question]:
    """Each question as it is sent: with its context and its options."""
    table, records = read_texts(path, _REQUIRED, _OPTIONAL, note)
    questions: list[Question] = []
    unresolved: dict[int, choices.Choice] = {}
    unused, bare_letters = set(choices.LETTERS), 0
    for record in records:
        if record.values.get("expected") == []:  # SQuAD 2 holds questions that have no answer
            table.left_out["with an empty list of answers"] += 1
            continue
        options, answers = choices.options(record), _answers(record)
        text = _text(record, options)
        method = _method(record, text, answers[0], bool(options))
        bare_letters += method == "contains" and "method" not in record.values and bool(choices.letter_in(answers[0]))
        if options:
            unused.clear()
        if options and method == "choice":
            if len(answers) > 1:
                raise record.error("has several right options; keep the questions that have one")
            unresolved[len(questions)] = choices.Choice(record, options, answers[0])
            questions.append(Question(f"{text}\n{choices.REQUEST}", None, method))
        else:
            first, *others = (_expected(record, answer, method) for answer in answers)
            several = QuestionWithAlternatives(text, first, method, tuple(others))
            questions.append(several if others else Question(text, first, method))
    if not 0 < len(questions) <= MAX_QUESTIONS:
        raise InputError(f"{path}: holds {len(questions):,} questions; give from 1 to {MAX_QUESTIONS:,}")
    if bare_letters == len(questions):
        raise InputError(
            f"{path}: every answer is a letter, but no options were found; name their columns A, B and so on, "
            "or add a column `method` if the questions need none"
        )
    table.tell(note, unused)
    if unresolved:
        letters, how = choices.right_letters(list(unresolved.values()))
        for index, letter in zip(unresolved, letters, strict=True):
            questions[index] = replace(questions[index], expected=letter)
        note(f"answers name an option by its {how}")
    methods = Counter(question.method for question in questions)
    note("marked by " + ", ".join(f"{method} ({count:,})" for method, count in methods.items()))
    return questions


def _answers(record: Record) -> list[str]:
    given = record.values.get("expected")
    listed = given if isinstance(given, list) else [given]
    answers = [each.get("text") if isinstance(each, dict) else each for each in listed]
    if not isinstance(record.values.get("question"), str) or not all(
        isinstance(answer, str | int | float) and str(answer).strip() for answer in answers
    ):
        raise record.error("needs a question, as text, and an expected answer, as text or a number")
    if isinstance(given, str) and re.match(r"""\s*\{\s*["'](text|answer_start)["']\s*:""", given):
        raise record.error("its answer is an object written as text; save the file as .jsonl")
    if fold(record.headings["expected"]).startswith("answers"):  # under another name, a list may be the answer itself
        record.refuse_list_as_text("expected")
    # A table with a gap in a column of whole numbers saves 4 as 4.0.
    whole = (int(answer) if isinstance(answer, float) and answer.is_integer() else answer for answer in answers)
    return list(dict.fromkeys(_regular(str(answer)) for answer in whole))


def _text(record: Record, options: dict[str, str]) -> str:
    parts = []
    for column in (column for column in _BEFORE if column in record.values):
        value = record.values[column]
        parts += value if isinstance(value, list) else [value]
        if not all(isinstance(part, str | int | float) for part in parts):
            raise record.error(f"{excerpt(record.headings[column])} must be text, or a list of texts")
    lines = [f"{letter}. {option}" for letter, option in options.items()]
    if not options and isinstance(written := record.values.get("options"), str):
        lines = [written]
    return "\n".join(["\n\n".join(map(str, [*parts, record.values["question"]])), *lines])


def _method(record: Record, text: str, answer: str, has_options: bool) -> str:
    if "method" in record.values:
        if (method := str(record.values["method"]).strip().lower()) not in _METHODS:
            raise record.error(f"the method {excerpt(method)} is not known; use one of {', '.join(_METHODS)}")
        return method
    # Any sentence contains "a", so `contains` cannot mark a letter.
    if has_options or (choices.letter_in(answer) and choices.are_written_in(text)):
        return "choice"
    return "number" if _WORKED.fullmatch(answer) else "contains"


def _expected(record: Record, answer: str, method: str) -> str:
    if method == "number":
        if worked := _WORKED.fullmatch(answer):
            answer = worked[1].replace(",", "") if _NUMBER.fullmatch(worked[1]) else worked[1]
        if "," in answer or not _NUMBER.fullmatch(answer):
            raise record.error(
                f"{excerpt(answer)} is not a plain number; write it without commas or units, as in 1234.5"
            )
    if method == "choice":
        if not choices.letter_in(answer):
            raise record.error(f"{excerpt(answer)} is not a choice; write one letter from A to J")
        return answer.strip("().")
    return answer


def _regular(text: str) -> str:
    """One spelling of accents, apostrophes and the minus sign."""
    return unicodedata.normalize("NFC", text).replace("\u2019", "'").replace("\u2212", "-").strip()


def _plain(text: str) -> str:
    return " ".join(text.casefold().split()).lstrip(" \"'*`").rstrip(" .!\"'*`")


def _exact(answer: str, expected: str) -> bool:
    return answer == expected or (_plain(answer) == _plain(expected) != "")


def _contains(answer: str, expected: str) -> bool:
    """As whole words and numbers: 4 is not in 42, 4.5 or -4."""
    if (whole := re.fullmatch(r"(-?\d+)\.0+", expected)) and _contains(answer, whole[1]):  # as a table saves 4
        return True
    if expected.isdecimal():
        answer = _NUMBER.sub(lambda found: found[0].replace(",", ""), answer)
    wanted = re.escape(_plain(expected) or expected)
    start = r"(?<!\d[.,])(?<!\W-)" if wanted[0].isdigit() else ""
    end = r"(?![.,]\d)" if wanted[-1].isdigit() else ""
    return bool(
        re.search(f"(?<!{_LETTER}){start}{wanted}{end}(?!{_LETTER})", " ".join(["", *answer.casefold().split()]))
    )


def _choice(answer: str, expected: str) -> bool:
    found = _CHOICE.search(_CONCLUSION.split(answer)[-1])
    return bool(found and (found[1] or found[2]).upper() == expected.upper())


def _number(answer: str, expected: str) -> bool:
    """The first number after a stated conclusion, or else the last one."""
    parts = _CONCLUSION.split(answer)
    numbers = _NUMBER.findall(parts[-1])
    return bool(numbers) and Decimal(numbers[0 if len(parts) > 1 else -1].replace(",", "")) == Decimal(expected)


_METHODS: dict[str, Callable[[str, str], bool]] = {
    "exact": _exact,
    "contains": _contains,
    "choice": _choice,
    "number": _number,
}
