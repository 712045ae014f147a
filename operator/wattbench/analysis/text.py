"""Plain tables and paragraphs that fit a given width. They hold no escape codes, whatever the results hold."""

import math
import re
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, zip_longest
from typing import Any, NamedTuple

import pandas as pd

from wattbench.analysis.frames import records

MISSING = "-"
_GAP = "  "
INDENT = "    "
_HEADINGS = {
    "concurrency": "conc",
    "offered_requests_per_s": "rate",
    "trace_speed": "speed",
    "batch_size": "batch",
    "input_tokens": "in",
    "output_tokens": "out",
}


class Table(NamedTuple):
    columns: Mapping[str, Sequence[str]]
    notes: Sequence[str] = ()  # one for each row
    left: Sequence[str] = ()  # the columns of words

    def only(self, places: Sequence[int]) -> "Table":
        """Those rows, in that order."""
        columns = {heading: [cells[place] for place in places] for heading, cells in self.columns.items() if cells}
        return Table(columns, [self.notes[place] for place in places] if self.notes else (), self.left)


class Verbatim(str):
    """A line to paste, which is never wrapped."""


Part = str | Table  # a string is a paragraph
Column = tuple[str, Callable[[Any], str]] | list[str]  # the cells, or a column and how to write its values


def terminal_width() -> int:
    return max(shutil.get_terminal_size().columns, 80) if sys.stdout.isatty() else 80


def number(value: Any) -> str:
    """Three significant digits, or every digit before the point."""
    if value is None or not math.isfinite(value):
        return MISSING
    if not value:
        return "0"
    return f"{value:,.{max(0, 2 - int(f'{value:.2e}'.partition('e')[2]))}f}"


def milliseconds(seconds: Any) -> str:
    return number(seconds and 1000 * seconds)


def exact(value: Any) -> str:
    return MISSING if value is None or math.isnan(value) else f"{value:.10g}"


def capacity(row: Mapping[str, Any]) -> str:
    return (">=" if row["lower_bound"] else "") + exact(row["capacity"])


def percent(value: Any) -> str:
    return MISSING if value is None or not math.isfinite(value) else f"{value:.1%}"


def change(value: Any) -> str:
    return MISSING if value is None or not math.isfinite(value) else f"{value:+.1%}"


def between(low: Any, high: Any) -> str:
    """A range of shares. Either end may be unknown."""
    if pd.isna(low) or pd.isna(high):
        return f">={low:.0%}" if pd.notna(low) else f"<={high:.0%}" if pd.notna(high) else MISSING
    return percent(low) if low == high else f"{low:.0%} to {high:.0%}"


def ratio(value: Any) -> str:
    """A ratio well below one is easier to weigh with its inverse beside it."""
    if number(value) == MISSING:
        return MISSING
    return f"{number(value)}x" + (f" (1/{number(1 / value)})" if 0 < value < 0.5 else "")


def word(value: Any) -> str:
    """Text from the results, on one line and with nothing that a terminal would act on."""
    if not isinstance(value, str) or not value:
        return MISSING
    return printable(" ".join(value.split()))


def printable(line: str) -> str:
    return line if line.isprintable() else "".join(each if each.isprintable() else repr(each)[1:-1] for each in line)


def natural(name: str) -> list[str | int]:
    """A key that sorts x8 before x16."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"([0-9]{1,18})", name))]


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def users(think_s: float | None) -> str:
    """What a number of users stands for."""
    if not think_s:
        return "Each user always has a request in flight."
    return f"Users are people, who pause for {think_s:.3g} s on average after each reply."


def place(load: Mapping[str, float | None]) -> str:
    return ", ".join(f"{axis}={exact(value)}" for axis, value in load.items() if value is not None)


def at(load: Mapping[str, float | None]) -> str:
    return place(load) and f" at {place(load)}"


def each(rows: pd.DataFrame, column: str, form: Callable[[Any], str]) -> list[str]:
    return list(map(form, rows[column].tolist()))


def intervals(rows: pd.DataFrame, column: str) -> list[str]:
    return [between(row[f"{column}_low"], row[f"{column}_high"]) for row in records(rows)]


def axes(rows: pd.DataFrame, names: Iterable[str]) -> dict[str, list[str]]:
    return {_HEADINGS.get(axis, axis): each(rows, axis, exact) for axis in names}


def notes_of(rows: pd.DataFrame, columns: str, note: Callable[..., Iterable[object]]) -> list[str]:
    """For each row, the remarks that `note` makes on its `columns`."""
    values = zip(*(rows[column].tolist() for column in columns.split()), strict=True)
    return [remarks(*note(*row)) for row in values]


def remarks(*parts: object) -> str:
    """The parts that are text, so that each may be written `condition and text`."""
    return ", ".join(word(part) for part in parts if part and isinstance(part, str))


def section(
    title: str,
    rows: pd.DataFrame,
    columns: Mapping[str, Column],
    notes: Sequence[str] | None = None,
    *,
    at: Iterable[str] = (),
    target: str | None = "name",
) -> list[Part]:
    """A title and a table, or nothing if there are no rows. The column `target` and the axes `at` come first.

    Without `notes`, each row has its own `note`, or else says if it is not `valid`.
    """
    if notes is None:
        notes = [remarks(row.get("note", row.get("valid") is False and "INVALID")) for row in records(rows)]
    given: dict[str, Column] = {**({"target": (target, word)} if target else {}), **axes(rows, at), **columns}
    found = table(rows, given, notes)
    if target and (names := found.columns["target"]) == sorted(names):  # else it has an order of its own
        found = found.only(sorted(range(len(names)), key=lambda place: natural(names[place])))
    return [] if rows.empty else [title, found]


def table(rows: pd.DataFrame, columns: Mapping[str, Column], notes: Sequence[str]) -> Table:
    cells = {heading: how if isinstance(how, list) else each(rows, *how) for heading, how in columns.items()}
    left = [heading for heading, how in columns.items() if isinstance(how, tuple) and how[1] is word]
    return Table(cells, notes, left)


def render(blocks: Iterable[Iterable[Part]], width: int) -> str:
    """With an empty line between blocks."""

    def lines(part: Part) -> Iterable[str]:
        if isinstance(part, Verbatim):
            return [part]
        return _lines(part, width) if isinstance(part, Table) else _paragraph(part, width)

    return "\n\n".join(filter(None, ("\n".join(chain.from_iterable(map(lines, block))) for block in blocks)))


def _paragraph(text: str, width: int) -> list[str]:
    """It keeps its indent. Long words, such as paths, stay whole so that they can be copied."""
    indent = text[: len(text) - len(text.lstrip())]
    wrapper = textwrap.TextWrapper(width, indent, indent, break_long_words=False, break_on_hyphens=False)
    return wrapper.wrap(text.lstrip())


def _lines(table: Table, width: int) -> Iterator[str]:
    """Columns under their headings, less those with no value at all, and a note after each row.

    Nothing is cut: a first column that is too wide gets a line of its own, and a note moves below its row.
    """
    shown = {heading: cells for heading, cells in table.columns.items() if cells.count(MISSING) < len(cells)}
    widths = [max(len(heading), *map(len, cells)) for heading, cells in shown.items()]
    if not widths:
        return
    least = len(next(iter(shown)))
    gap = _GAP if least + sum(widths[1:]) + len(_GAP) * (len(widths) - 1) <= width else " "
    widths[0] = min(widths[0], max(least, width - sum(widths[1:]) - len(gap) * (len(widths) - 1)))
    rows = [list(shown), *zip(*shown.values(), strict=True)]
    for row, note in zip_longest(rows, ["", *table.notes], fillvalue=""):
        if len(row[0]) > widths[0]:
            yield row[0]
            row = ["", *row[1:]]
        line = gap.join(
            cell.ljust(size) if heading in table.left else cell.rjust(size)
            for heading, cell, size in zip(shown, row, widths, strict=True)
        )
        if len(line) + len(_GAP) + len(note) <= width:
            yield f"{line}{_GAP}{note}".rstrip()
        else:
            yield line.rstrip()
            yield from _paragraph(INDENT + note, width)
