"""A comparison for a terminal, or as Markdown for a CI job's summary or a pull request."""

import re
from collections.abc import Iterator

import pandas as pd

from wattbench.analysis import text
from wattbench.analysis.compare.comparison import Comparison
from wattbench.analysis.derive import setups
from wattbench.analysis.derive.points import LOAD
from wattbench.analysis.frames import Row, records
from wattbench.analysis.text import count, each, number, word

MOST_ROWS = 40  # of a table of shifts
_ABOUT = 0.05
_FIGURES = ("loads", "base", "new", "change", "interval")
_LABELS = {"ttft": "TTFT s", "tpot": "TPOT s", "latency": "p95 s"}
_UNITS = {
    "output_tokens_per_s": "tokens/s",
    "items_per_s": "items/s",
    "requests_per_s": "requests/s",
    "tokens_per_joule": "tokens/J",
    "joules_per_item": "J/item",
}

_Columns = dict[str, list[str]]


def plain(comparison: Comparison, width: int = 80) -> str:
    def body(columns: _Columns) -> list[text.Part]:
        if "base" in columns:
            return [text.Table(columns, left=["target", "where", "metric"])]
        return [f"  {': '.join(row)}" for row in zip(*columns.values(), strict=True)]

    blocks = [[title, *body(columns)] for title, columns in _sections(comparison)]
    return text.render([*blocks, [_headline(comparison)]], width)


def markdown(comparison: Comparison) -> str:
    blocks = [f"**{_headline(comparison)}**"]
    for title, columns in _sections(comparison):
        rows = [list(columns), ["---:" if heading in _FIGURES else "---" for heading in columns]]
        rows += [
            [cell if heading in _FIGURES else _code(cell) for heading, cell in zip(columns, row, strict=True)]
            for row in zip(*columns.values(), strict=True)
        ]
        blocks += [f"### {title}", "\n".join(f"| {' | '.join(row)} |" for row in rows)]
    return "\n\n".join(blocks)


def _code(cell: str) -> str:
    """In a code span, nothing is markup, a link or a mention. Within a table, a bar would still end the cell."""
    fence = "`" * (1 + max(map(len, re.findall("`+", cell)), default=0))
    padding = " " * (len(fence) > 1)
    return fence + padding + re.sub(r"(\\*)\|", r"\1\1\\|", cell) + padding + fence


def _headline(comparison: Comparison) -> str:
    shifts = comparison.shifts
    loads = len(shifts[shifts["loads"] == 1].drop_duplicates(["name", "where"]))
    compared = f"{count(loads, 'load')} of {count(shifts['name'].nunique(), 'target')} compared"
    worse = {*shifts.loc[shifts["verdict"] == "regression", "name"], *comparison.broken["name"]}
    if worse:
        return f"Regression in {count(len(worse), 'target')}; {compared}."
    caveats = "" if comparison.caveats.empty else ", with caveats"
    return f"No regression of {comparison.threshold * 100:g}% or more was shown; {compared}{caveats}."


def _sections(comparison: Comparison) -> Iterator[tuple[str, _Columns]]:
    if changes := records(comparison.changes):
        settings = map(setups.in_words, changes)
        yield "Changed", {"target": each(comparison.changes, "name", word), "setting": list(map(word, settings))}
    shown = _widest(comparison.shifts)
    titles = {"regression": "Worse", "improvement": "Better", "unclear": "Within the noise (more repeats would tell)"}
    for verdict, title in titles.items():
        if len(rows := shown[shown["verdict"] == verdict]):
            largest = rows.loc[rows["change"].abs().nlargest(MOST_ROWS).index].sort_index()
            yield title + (f" (the largest {MOST_ROWS} of {len(rows)})" * (len(rows) > MOST_ROWS)), _shifts(largest)
    for title, notes in {"Broken": comparison.broken, "Caveats": comparison.caveats}.items():
        if not notes.empty:
            yield title, {"target": each(notes, "name", word), "note": each(notes, "note", word)}


def _widest(shifts: pd.DataFrame) -> pd.DataFrame:
    """Leaves out a load or group where a wider group that holds it has been shown to move about as far."""
    moved = shifts[shifts["verdict"] != "same"]
    rows = records(moved)

    def way(row: Row) -> tuple[str, str, bool]:
        return row["name"], row["column"], row["change"] > 0

    def places(row: Row) -> tuple[tuple[str, float], ...]:
        return tuple((axis, row[axis]) for axis in LOAD if row[axis] is not None)

    shown = {(way(row), places(row)): row["change"] for row in rows if row["loads"] > 1 and row["verdict"] != "unclear"}

    def is_covered(row: Row) -> bool:
        wider = {(), *((place,) for place in places(row))} - {places(row)}
        changes = [shown[way(row), place] for place in wider if (way(row), place) in shown]
        return any(abs(row["change"]) <= abs(change) + _ABOUT for change in changes)

    return moved.loc[[not is_covered(row) for row in rows]]


def _shifts(shifts: pd.DataFrame) -> _Columns:
    rows = records(shifts)
    where = text.axes(shifts, LOAD)
    places = [
        " ".join(f"{axis}={values[index]}" for axis, values in where.items() if values[index] != text.MISSING)
        for index in range(len(rows))
    ]
    return {
        "target": each(shifts, "name", word),
        "where": [place or "all loads" for place in places],
        "metric": [_LABELS.get(row["metric"]) or _UNITS[row["column"]] for row in rows],
        "base": each(shifts, "base", number),
        "new": each(shifts, "new", number),
        "change": [f"{row['change']:+.1%}" for row in rows],
        "interval": [f"{row['change_low']:+.0%} to {_capped(row['change_high'])}" for row in rows],
    }


def _capped(change: float) -> str:
    return f"{change:+.0%}" if change < 100 else "any"
