"""The one reader of users' tables: CSV, TSV, JSON Lines, JSON and Parquet, by column name.

Names match in any letter case, with spaces, brackets, hyphens and underscores ignored. Rows of delimited text give
strings; the others give whatever they hold, and `a.b` names the key `b` of the object under `a`. A file that could be
read in two ways is refused, with the line and the fix. A table remembers what it read and left out, to tell its user.
"""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import msgspec

from wattbench.api.errors import InputError
from wattbench.inputs.json_entries import json_entries
from wattbench.inputs.reading import MAX_BYTES as MAX_BYTES
from wattbench.inputs.reading import MAX_ENTRY as MAX_ENTRY
from wattbench.inputs.reading import excerpt as excerpt
from wattbench.inputs.reading import fold as fold
from wattbench.inputs.reading import read_lines as read_lines

MAX_RECORDS = 1_000_000
HEADER_WITHIN = 30  # rows

DELIMITED = (".csv", ".tsv", ".tab")
JSON = (".json", ".jsonl", ".ndjson")
PARQUET = (".parquet", ".pq")
TABLES = (*DELIMITED, *JSON, *PARQUET)

Columns = Mapping[str, Sequence[str]]  # our name for a column, and the user's names for it, the likeliest first
Note = Callable[[str], None]  # takes a line, fit for a terminal, on what was read

_DELIMITERS = ",;\t|"
_FENCE = "```"  # ends a table that was copied out of Markdown
_NAMES_SHOWN = 8
_KEY_SETS = 64  # of JSON entries, for which the columns are not looked up again
_SAMPLE = 200  # records that show what a column holds
_ID = re.compile(r"(?i)#?[a-z_-]{0,32}\d{1,20}|[0-9a-f-]{16,64}")
_LIST_AS_TEXT = re.compile(r"""(?s)\[\s*(["'{].*|-?\d[-+\d.e,\s]*)?\]""")
_PERSON = re.compile(r"[\w.@+'-]{1,64}(,? [\w.'-]{1,32}){0,2}")


class Record(msgspec.Struct, frozen=True):
    path: Path
    place: str  # "line 3", "entry 3" or "row 3"
    values: dict[str, Any]  # by our names; blank cells and nulls are absent
    headings: Mapping[str, str]  # the user's name for each

    def error(self, text: str) -> InputError:
        return InputError(f"{self.path}, {self.place}: {text}")

    def refuse_list_as_text(self, column: str) -> None:
        """As pandas writes a list into a CSV file. It would pass for one text."""
        if isinstance(value := self.values.get(column), str) and _LIST_AS_TEXT.fullmatch(value):
            raise self.error(f"{excerpt(self.headings[column])} is a list written as text; save the file as .jsonl")


def unheard(line: str) -> None:
    """The `Note` of a caller that shows none."""


def limited(path: Path, records: Iterable[Record]) -> Iterator[Record]:
    for count, record in enumerate(records, 1):
        if count > MAX_RECORDS:
            raise InputError(f"{path}: is over the limit of {MAX_RECORDS:,} records; use a sample of it")
        if len(record.values) != 1 or _FENCE not in record.values.values():
            yield record


def are_labels(cells: Sequence[str], label: re.Pattern[str] = _ID) -> bool:
    """Whether most are ids, which no model should be sent for text."""
    return 2 * sum(bool(label.fullmatch(cell)) for cell in cells) > len(cells)


def read_texts(path: Path, required: Columns, optional: Columns, note: Note) -> tuple["Table", Iterator[Record]]:
    """A table whose first column is text for a model. Where a likelier name holds ids or people, the next is taken."""
    column, names = next(iter(required.items()))
    table = Table(path, required, optional)
    records = iter(table)
    sample = list(islice(records, _SAMPLE))
    heading = table.headings.get(column, "")
    others = [name for name in names if fold(name) != fold(heading)]
    rivals = {fold(name) for name in others} & {fold(name) for name in table.names}
    cells = [str(record.values.get(column, "")) for record in sample if record.headings[column] == heading]
    if are_labels(cells, _PERSON if fold(heading) == "user" else _ID):
        fault = f"{excerpt(heading)} holds names or ids, such as {excerpt(cells[0])}"
        if rivals:
            note(f"{fault}, so it is passed over")
            return read_texts(path, {**required, column: others}, optional, note)
        unread = [name for name, ours in table.names.items() if ours is None and fold(name) not in ("id", "assistant")]
        if unread and fold(heading) != "prompt":
            raise InputError(f"{path}: {fault}; of it and {_listed(unread)}, rename the one with the text to prompt")
    return table, chain(sample, records)


@dataclass(frozen=True)
class _Found:
    positions: dict[str, int]
    headings: dict[str, str]


class Table:
    """Yields the records that have a value in any of its columns. A bare JSON string is a value of the first column."""

    def __init__(self, path: Path, required: Columns, optional: Columns | None = None) -> None:
        if path.suffix.lower() not in TABLES:
            raise InputError(
                f"{path}: the format is not known by its extension; save it as .csv, .tsv, .jsonl, .json or .parquet"
            )
        self.path, self.required = path, required
        columns = {**required, **(optional or {})}
        self.columns = {column: [fold(name) for name in names or [column]] for column, names in columns.items()}
        self.missing = list(required)  # from the row that came nearest to naming them all
        self.delimiter: str | None = None
        self.headings: dict[str, str] = {}  # the user's first name for each of our columns that was found
        self.names: dict[str, str | None] = {}  # each of the user's names, and our column if it is one
        self.left_out: Counter[str] = Counter()  # rows, by the reason

    def __iter__(self) -> Iterator[Record]:
        suffix = self.path.suffix.lower()
        read = self.from_json if suffix in JSON else self.from_parquet if suffix in PARQUET else self.from_delimited
        for record in limited(self.path, read()):
            if record.values:
                yield record
            else:
                self.left_out[f"with no {next(iter(self.required))}"] += 1

    def tell(self, note: Note, unused: Iterable[str] = ()) -> None:
        """Says which columns were read, and which rows were not. `unused` names columns of ours that gave nothing."""
        idle = {None, *unused}
        read = [name for name, column in self.names.items() if column not in idle]
        known = {*read, *(name.partition(".")[0] for name in read)}
        unread = [name for name in self.names if name not in known and name.partition(".")[0] not in read]
        if read:
            note(f"read from {_listed(read)}" + (f"; not from {_listed(unread)}" if unread else ""))
        for why, count in self.left_out.items():
            note(f"left out {count:,} row{'s' * (count != 1)} {why}")

    def remember(self, names: Iterable[str], found: _Found) -> None:
        self.headings = found.headings | self.headings
        self.names |= {name: None for name in names if name and name not in self.names and len(self.names) < 1000}
        self.names |= {name: column for column, name in found.headings.items()}

    def find(self, names: Sequence[str], place: str) -> _Found | None:
        """Where each column is among `names`, or None if a required one is missing."""
        folded = [fold(name) for name in names]
        found: dict[str, int] = {}
        for column, aliases in self.columns.items():
            present = (folded.index(alias) for alias in aliases if alias in folded)
            if (index := next((index for index in present if index not in found.values()), None)) is not None:
                found[column] = index
        if missing := [column for column in self.required if column not in found]:
            self.missing = min(self.missing, missing, key=len)
            return None
        for index in found.values():
            if folded.count(folded[index]) > 1:
                raise InputError(f"{self.path}, {place}: two columns are named {folded[index]}; rename or remove one")
        return _Found(found, {column: names[index] for column, index in found.items()})

    def wanted(self) -> str:
        return "; and ".join(" or ".join(self.required[column][:5] or [column]) for column in self.missing)

    def record(self, place: str, found: _Found, cells: Sequence[Any]) -> Record:
        filled = {}
        for column, index in found.positions.items():
            value = cells[index] if index < len(cells) else None
            if value is not None and (type(value) is not str or value.strip()):
                filled[column] = value
        return Record(self.path, place, filled, found.headings)

    def from_delimited(self) -> Iterator[Record]:
        csv.field_size_limit(MAX_ENTRY)
        headers = {delimiter: header for delimiter in _DELIMITERS if (header := self.header(delimiter))}
        if not headers:
            raise InputError(f"{self.path}: has no header row with a column {self.wanted()}; add or rename it")
        widest = max(len(names) for _, names, _ in headers.values())
        # A lone column has no separator, whatever punctuation its cells hold.
        delimiter = next((d for d, (_, names, _) in headers.items() if len(names) == widest > 1), "\0")
        start, names, found = headers.get(delimiter) or next(iter(headers.values()))
        self.delimiter = delimiter
        self.remember(names, found)
        named = max(index for index, name in enumerate(names, 1) if name)  # a spare separator names no column
        for line, cells in self.rows(delimiter):
            if line < start:
                self.left_out["above the header"] += 1
            if line <= start or _is_header_again(cells, names):
                continue
            if any(cells[named:]):
                raise InputError(
                    f"{self.path}, line {line}: has {len(cells)} cells under a header of {named}; "
                    f"put double quotes around text that holds {delimiter!r}, or name every column"
                )
            yield self.record(f"line {line}", found, cells)

    def header(self, delimiter: str) -> tuple[int, list[str], _Found] | None:
        """The first row that names the columns, unless it is a one-word title just above another such row."""
        best = None
        try:
            for line, cells in islice(self.rows(delimiter), HEADER_WITHIN):
                found = self.find(cells, f"line {line}")
                if best and (found is None or sum(map(bool, best[1])) > 1):
                    break
                best = None if found is None else (line, cells, found)
        except _Malformed:
            pass  # under the wrong delimiter, sound quoting looks broken
        return best

    def rows(self, delimiter: str) -> Iterator[tuple[int, list[str]]]:
        reader = csv.reader(read_lines(self.path), delimiter=delimiter, skipinitialspace=True, strict=True)
        line = 1
        try:
            for row in reader:
                if any(cells := [cell.strip() for cell in row]):
                    yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            fault = "text follows a closing quote" if "expected after" in str(error) else error
            raise _Malformed(
                f'{self.path}, line {line}: {fault}; enclose the whole cell in quotes, and write a " within it as ""'
            ) from None

    def from_json(self) -> Iterator[Record]:
        first = next(iter(self.required))
        known: dict[tuple[str, ...], _Found] = {}  # by an entry's keys
        for place, entry in json_entries(self.path):
            if isinstance(entry, str):
                yield Record(self.path, place, {first: entry} if entry.strip() else {}, {first: ""})
                continue
            if not isinstance(entry, dict):
                entry = {}
            elif dict in map(type, entry.values()):
                entry = _with_inner_keys(entry)
            if (found := known.get(names := tuple(entry))) is None:
                if (found := self.find(names, place)) is None:
                    raise InputError(f"{self.path}, {place}: must be an object with the key {self.wanted()}")
                self.remember(names, found)
                if len(known) < _KEY_SETS:
                    known[names] = found
            yield self.record(place, found, list(entry.values()))

    def from_parquet(self) -> Iterator[Record]:
        from wattbench.inputs import parquet_rows  # Arrow is slow to import

        names = parquet_rows.column_names(self.path)
        if (found := self.find(names, "its schema")) is None:
            raise InputError(f"{self.path}: has no column {self.wanted()}; rename one of {_listed(names)}")
        self.remember(names, found)
        read = _Found({column: index for index, column in enumerate(found.headings)}, found.headings)
        for place, cells in parquet_rows.rows(self.path, list(found.headings.values())):
            yield self.record(place, read, cells)


class _Malformed(InputError):
    pass


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(map(excerpt, names[:_NAMES_SHOWN])) + f" and {more:,} more" * (more > 0)


def _with_inner_keys(entry: dict[str, Any]) -> dict[str, Any]:
    objects = [(key, value) for key, value in entry.items() if isinstance(value, dict) and len(key) < 64]
    return entry | {f"{key}.{name}": inner for key, value in objects for name, inner in value.items()}


def _is_header_again(cells: list[str], names: list[str]) -> bool:
    """As where two files were joined."""
    return [cells[0].lstrip("\ufeff"), *cells[1:]] == names
