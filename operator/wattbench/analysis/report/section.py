"""What a section of the report is made of: some words, charts and tables."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from wattbench.analysis.report.chart import Chart
from wattbench.analysis.report.views import Row, View
from wattbench.analysis.text import MISSING, remarks, word

_LETTER_PX, _GAP_PX = 8.3, 14
_FIRST_LETTERS, _WORD_LETTERS = 26, 16  # text that is longer than this wraps


@dataclass(frozen=True)
class Table:
    """Each row is its model, its cells and a note. Columns in `words` are text, and the others figures."""

    caption: str
    headings: list[str]
    rows: list[tuple[str, list[str], str]]
    words: set[str]
    folded: bool

    @property
    def pixels(self) -> int:
        """The width that its columns need, in whole hundreds. On a narrower screen each row becomes a card."""
        total = 0.0
        for index, heading in enumerate(self.headings):
            letters = max(len(cells[index]) for _, cells, _ in self.rows)
            if heading in self.words:
                letters = min(letters, _WORD_LETTERS if index else _FIRST_LETTERS)
            total += _LETTER_PX * max(letters, *map(len, heading.split())) + _GAP_PX
        return 100 * int(total / 100 + 1.2)


@dataclass(frozen=True)
class Section:
    """One with neither a chart nor a table is left out."""

    name: str  # in `figures()`, and in links
    link: str  # in the menu
    title: str
    about: str
    charts: Callable[[Sequence[View]], Iterable[Chart]] = lambda _: ()
    tables: Callable[[Sequence[View]], Iterable[Table]] = lambda _: ()
    notes: Sequence[str] = ()  # listed at its end


def each(charts: Callable[[View], Iterable[Chart]]) -> Callable[[Sequence[View]], Iterator[Chart]]:
    return lambda shown: chain.from_iterable(map(charts, shown))


def table(
    caption: str, shown: Sequence[View], rows: Callable[[View], Iterable[Row]], words: str = "", *, folded: bool = False
) -> Iterator[Table]:
    """`rows` gives text by heading. Empty columns are left out, and so is a table with no row.

    "Notes" stand under the first cell. They begin with whatever is wrong with the row's "Target", which is its name.
    """
    found = [(view, row) for view in shown for row in rows(view)]
    filled = {key for _, row in found for key, text in row.items() if text not in ("", MISSING)} - {"Notes"}
    headings = [key for key in dict.fromkeys(key for _, row in found for key in row) if key in filled]
    lines = []
    for view, row in found:
        first, *others = (row.get(heading) or MISSING for heading in headings)
        note = row.get("Notes", "")
        faults = [fault for fault in view.faults(row.get("Target", "")) if fault not in note]
        lines.append((view.model, [word(first), *others], remarks(*faults, note)))
    if lines:
        yield Table(caption, headings, lines, {headings[0], *words.split(",")}, folded)
