"""An encoder's questions: queries, each with the passages that answer it and any that are known not to."""

from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from wattbench.api.errors import InputError
from wattbench.inputs.questions import Question
from wattbench.inputs.records import Note, Record, are_labels, excerpt, read_texts, unheard

MAX_QUERIES = 10_000
MAX_PASSAGES = 100_000

_REQUIRED = {
    "query": ["query", "question", "anchor", "prompt"],
    "positive": [
        *("positive", "positives", "pos", "positive_passages", "positive_ctxs"),
        *("passage", "document", "context", "expected", "answer"),
    ],
}
_OPTIONAL = {
    "negative": ["negative", "negatives", "neg", "negative_passages", "hard_negatives", "hard_negative_ctxs"],
    "label": ["label", "relevant", "relevance", "score"],
}
_LABELS = {**dict.fromkeys(("1", "1.0", "true", "yes"), True), **dict.fromkeys(("0", "0.0", "false", "no"), False)}


@dataclass(frozen=True)
class Query(Question):
    """`expected` is the first of its positives."""

    positives: tuple[str, ...] = ()
    negatives: tuple[str, ...] = ()


def passages(queries: list[Query]) -> list[str]:
    """All that any query names. Each query searches them all."""
    return list(dict.fromkeys(text for query in queries for text in (*query.positives, *query.negatives)))


def builtin_queries() -> list[Query]:
    """Written and labelled by a model. Each has one passage that answers it, and one near its subject that does not."""
    text = resources.files(__package__).joinpath("queries.txt").read_text(encoding="utf-8")
    triples = (part.splitlines() for part in text.split("\n\n"))
    return [Query(query, right, None, (right,), (wrong,)) for query, right, wrong in triples]


def read_queries(path: Path, note: Note = unheard) -> list[Query]:
    """Rows that have the same query are one query."""
    table, records = read_texts(path, _REQUIRED, _OPTIONAL, note)
    judged: dict[str, dict[str, bool]] = {}  # whether each passage answers each query
    for record in records:
        if not isinstance(query := record.values.get("query"), str):
            raise record.error("needs a query, as text")
        known = judged.setdefault(query.strip(), {})
        for column, answers in {"positive": _label(record), "negative": False}.items():
            for text in _texts(record, column):
                if known.setdefault(text, answers) != answers:
                    raise record.error(f"{excerpt(text)} is both right and wrong for its query; remove one")
    queries = [
        Query(query, right[0], None, right, tuple(text for text, answers in known.items() if not answers))
        for query, known in judged.items()
        if (right := tuple(text for text, answers in known.items() if answers))
    ]
    pool = passages(queries)
    if not 0 < len(queries) <= MAX_QUERIES:
        raise InputError(f"{path}: holds {len(queries):,} queries with a right passage; give from 1 to {MAX_QUERIES:,}")
    if are_labels(pool):
        raise InputError(f"{path}: its passages are ids, such as {excerpt(pool[0])}; give their text")
    if len(pool) > MAX_PASSAGES:
        raise InputError(f"{path}: is over the limit of {MAX_PASSAGES:,} passages; use a sample of it")
    if all(len(query.positives) == len(pool) for query in queries):
        raise InputError(f"{path}: every passage is right for every query; add other queries, or a column `negative`")
    table.tell(note)
    if unanswered := len(judged) - len(queries):
        note(f"left out {unanswered:,} {'query' if unanswered == 1 else 'queries'} with no right passage")
    note(f"marked by whether a right passage comes first; there are {len(pool):,} passages")
    return queries


def _label(record: Record) -> bool:
    """Files of pairs list the wrong ones too."""
    if "label" not in record.headings:
        return True
    if (label := str(record.values.get("label", "")).strip().lower()) not in _LABELS:
        raise record.error(
            f"{excerpt(record.headings['label'])} is {excerpt(label)}; write 1 if the passage answers the query and 0 "
            "if not, or remove the column"
        )
    return _LABELS[label]


def _texts(record: Record, column: str) -> list[str]:
    value = record.values.get(column, [])
    record.refuse_list_as_text(column)
    listed = value if isinstance(value, list) else [value]
    texts = [each.get("text") if isinstance(each, dict) else each for each in listed]
    if not all(isinstance(text, str) for text in texts):
        raise record.error(f"{excerpt(record.headings[column])} must be a passage's text, or a list of them")
    return [text for each in texts if (text := str(each).strip())]
