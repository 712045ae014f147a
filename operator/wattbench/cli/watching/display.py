"""A run's state as a table that is redrawn on a terminal, and elsewhere as a plain line for each change."""

import sys
import time
from collections.abc import Iterator
from datetime import datetime, timedelta

from wattbench.analysis import text
from wattbench.analysis.text import MISSING, number, word
from wattbench.api.errors import TargetError
from wattbench.cli.watching.sources import Line, Source, State

_MOST_FAILED_LOOKS = 20  # in a row
_ENDED = ("Succeeded", "Failed", "Stopped")


def follow(source: Source, *, once: bool) -> int:
    """Returns the exit code."""
    if once:
        print(table(state := source.look(), text.terminal_width()))
    else:
        state = (_redraw if sys.stdout.isatty() else _print_changes)(_states(source))
    return int(state.is_over and not state.succeeded)


def _states(source: Source) -> Iterator[State]:
    """A cluster that does not answer for a while must not end a night's watch."""
    yield (state := source.look())
    failures = 0
    while not state.is_over:
        time.sleep(source.every_s)
        try:
            state, failures = source.look(), 0
        except TargetError as error:
            if (failures := failures + 1) > _MOST_FAILED_LOOKS:
                raise
            state = state._replace(seconds_left=None, trouble=f"No news: {error}")
        yield state


def _redraw(states: Iterator[State]) -> State:
    from rich.live import Live
    from rich.text import Text

    with Live(auto_refresh=False, transient=True) as live:
        for state in states:
            live.update(Text(table(state, text.terminal_width(), live.console.height)), refresh=True)
    print(table(state, text.terminal_width()))
    return state


def _print_changes(states: Iterator[State]) -> State:
    said: dict[str, object] = {}
    for state in states:
        stamp = f"{datetime.now():%H:%M:%S}"
        for line in state.lines:
            if said.get(line.name) != (news := (line.phase, line.done, line.cell, line.flags, line.trouble)):
                said[line.name] = news
                print(stamp, _sentence(line), flush=True)
        if said.get("") != (tally := _footer(state._replace(seconds_left=None))):
            said[""] = tally
            print(stamp, _footer(state), flush=True)
    return state


def table(state: State, width: int, height: int | None = None) -> str:
    """Where the screen is too short, the targets at work come first and the rest is cut."""
    lines = state.lines
    if height and 2 * len(lines) + 4 > height:
        lines = sorted(lines, key=lambda line: (line.phase in _ENDED, line.phase == "Pending"))
    peaks = [line.peak for line in lines]
    noun = next((peak.noun for peak in peaks if peak), "tokens")
    peaks = [peak if peak and peak.noun == noun else None for peak in peaks]
    columns = {
        "target": [word(line.name) for line in lines],
        "phase": [word(line.phase) for line in lines],
        "cells": [f"{line.done}/{line.total}" if line.total else MISSING for line in lines],
        "left": [MISSING if line.seconds_left is None else _clock(line.seconds_left) for line in lines],
        f"peak {noun}/s": [number(peak and peak.per_s) for peak in peaks],
        "watts": [number(peak and peak.watts) for peak in peaks],
        "per W": [number(peak.per_s / peak.watts if peak and peak.watts else None) for peak in peaks],
    }
    notes = ["; ".join(_remarks(line)) for line in lines]
    body = text.render([[text.Table(columns, notes, ["target", "phase"])]], width).splitlines() if lines else []
    footer = text.render([[_footer(state)]], width).splitlines()
    return "\n".join([*body[: height and height - len(footer) - 1], *footer])


def _sentence(line: Line) -> str:
    parts = [word(line.phase), f"{line.done}/{line.total} cells" * bool(line.total)]
    if line.seconds_left:
        parts.append(f"about {_clock(line.seconds_left)} left")
    if peak := line.peak:
        parts.append(f"peak {number(peak.per_s)} {peak.noun}/s" + f" at {number(peak.watts)} W" * bool(peak.watts))
    return "; ".join([f"{word(line.name)}: {', '.join(filter(None, parts))}", *_remarks(line)])


def _remarks(line: Line) -> list[str]:
    findings = text.remarks(line.invalid and f"{line.invalid} invalid", *line.flags)
    cell = line.cell and line.phase == "Measuring" and f"now {line.cell}"
    return [word(part) for part in (cell, findings, line.trouble) if part]


def _footer(state: State) -> str:
    if not state.lines:
        return word(state.trouble or "No target has started.")
    counts = {phase: sum(line.phase == phase for line in state.lines) for phase in _ENDED}
    parts = [f"{counts.pop('Succeeded')} of {text.count(len(state.lines), 'target')} succeeded"]
    parts += [f"{amount} {phase.lower()}" for phase, amount in counts.items() if amount]
    left = f" About {_clock(state.seconds_left)} left." if state.seconds_left else ""
    return word(f"{', '.join(parts)}.{left} {state.trouble}")


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
