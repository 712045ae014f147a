"""One cell of each target over time. Only these cells' raw rows are read, and never their chunk times."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from wattbench.analysis.report import bars
from wattbench.analysis.report.chart import COLOURS, WHOLE, Axis, Box, Chart, Line, Look, Plot, Span, fill
from wattbench.analysis.report.tips import precise
from wattbench.analysis.report.views import Row, View, place
from wattbench.analysis.text import count, word

_READINGS = ["measurement_id", "time_s", "device", "scope", "component", "power_w", "utilization"]
_SPANS = ["measurement_id", "request", "step", "ok", "sent_s", "latency_s"]
_MOST_READINGS, _MOST_SESSIONS, _MOST_SPANS, _MOST_NAMED = 150, 16, 1000, 8
_ROUNDING_S = 1e-6
_MOST_TIPS = 60  # for each chart
_TIME = "Seconds since the window began"
_FAILED = Look(hollow=True, hatch="xxxx")


class _Sensor(NamedTuple):
    label: str
    times: list[float]
    values: list[float]


def _cells(shown: Sequence[View]) -> list[tuple[View, str, Row]]:
    return [(view, name, cell) for view in shown for name in view.targets if (cell := view.typical_cell(name))]


def _raw(table: str, columns: list[str], cells: Sequence[tuple[View, str, Row]]) -> dict[str, pd.DataFrame]:
    """The rows of each cell, by its target's name."""
    if not (names := {cell["measurement_id"]: name for _, name, cell in cells}):
        return {}
    found = cells[0][0].results.table(table, columns, measurements=list(names))
    return {names[measurement]: rows for measurement, rows in found.groupby("measurement_id")}


def _sensors(readings: pd.DataFrame, column: str, scope: str | None = None) -> list[_Sensor]:
    """Each device's readings, as means over equal parts of the time where there are many."""
    times, values = (readings[name].to_numpy(float, na_value=np.nan) for name in ("time_s", column))
    devices, scopes, components = (readings[name].to_numpy() for name in ("device", "scope", "component"))
    kept = np.isfinite(values) & (scope is None or scopes == scope)
    names = sorted(set(devices[kept]))
    letters = 12 if len({name[:12] for name in names}) == len(names) else None  # the first group of a UUID
    found = []
    for device in names:
        rows = np.flatnonzero(kept & (devices == device))
        rows = rows[np.argsort(times[rows], kind="stable")]
        part = np.arange(len(rows)) * min(len(rows), _MOST_READINGS) // len(rows)
        x, y = ((np.bincount(part, each[rows]) / np.bincount(part)).tolist() for each in (times, values))
        label, component = word(device[:letters] if len(device) > 32 else device), components[rows[0]]
        found.append(_Sensor(f"{word(component)}: {label}" if isinstance(component, str) else label, x, y))
    return found


def _look(index: int, sensors: int) -> Look:
    if sensors > _MOST_NAMED:
        return Look(COLOURS[0], line="solid")
    return Look(COLOURS[index % len(COLOURS)], line=("solid", "dashed", "dotted")[index % 3])


def _keys(sensors: Sequence[_Sensor], first: int = 0) -> list[tuple[str, Look]]:
    if len(sensors) > _MOST_NAMED:
        return [(f"each of {len(sensors)} devices", _look(0, len(sensors)))]
    return [(sensor.label, _look(index, len(sensors))) for index, sensor in enumerate(sensors, first)]


def _lines(sensors: Sequence[_Sensor], unit: str, scale: float = 1, first: int = 0) -> list[Line]:
    lines = []
    for index, (label, times, values) in enumerate(sensors, first):
        y, every = [scale * value for value in values], 1 + len(sensors) * len(times) // _MOST_TIPS
        tips = [
            "" if (step + index) % every else f"{label}\n{precise(value)} {unit} at {time:.2f} s"
            for step, (time, value) in enumerate(zip(times, y, strict=True))
        ]
        lines.append(Line(times, y, _look(index, len(sensors)), tips))
    return lines


def _note(cell: Row) -> str:
    return "" if cell["valid"] is True else "This cell is invalid"


def power(shown: Sequence[View]) -> Iterator[Chart]:
    cells = _cells(shown)
    readings = _raw("power", _READINGS, cells)
    for view, name, cell in cells:
        if name not in readings:
            continue
        # A board and its SoCs both have readings, and the cell's energy is that of one scope.
        if sensors := _sensors(readings[name], "power_w", str(cell["power_scope"])):
            title, across = f"Watts of each {word(cell['power_scope'])}", Axis(_TIME, span=(0, cell["duration_s"]))
            plot = Plot(title, across, Axis("Watts"), _lines(sensors, "W"), height=1.2)
            subtitle = f"Power at {place(cell) or 'the trace'}"
            yield Chart(view.model, f"{view.title}: {view.label(name)}", subtitle, [plot], _keys(sensors), _note(cell))


def _tracks(starts: Sequence[float], lengths: Sequence[float]) -> list[int]:
    """Each call's row within its session's lane, so that none hides another. The calls are in order of their starts."""
    ends: dict[int, float] = {}
    tracks = []
    for start, length in zip(starts, lengths, strict=True):
        tracks.append(next((track for track, end in ends.items() if end <= start + _ROUNDING_S), len(ends)))
        ends[tracks[-1]] = start + length
    return tracks


def gantt(shown: Sequence[View]) -> Iterator[Chart]:
    cells = [(view, name, cell) for view, name, cell in _cells(shown) if view.targets[name]["api"] == "Workflow"]
    spans, readings = _raw("spans", _SPANS, cells), _raw("power", _READINGS, cells)
    for view, name, cell in cells:
        if name not in spans:
            continue
        calls = spans[name].sort_values(["request", "sent_s"])
        sessions = calls["request"].unique()
        calls = calls[calls["request"].isin(sessions[:_MOST_SESSIONS])]
        cut, calls = len(calls) > _MOST_SPANS, calls.sort_values("sent_s").head(_MOST_SPANS)
        lanes = {request: lane for lane, request in enumerate(sessions[:_MOST_SESSIONS], 1)}
        sensors = _sensors(readings[name], "utilization") if name in readings else []
        order = dict.fromkeys([*bars.step_order(view), *map(word, calls["step"])])
        fills = {step: fill(index) for index, step in enumerate(order)}
        boxes = [box for request, session in calls.groupby("request") for box in _lane(session, lanes[request], fills)]
        across = Axis(_TIME, span=(0, (calls["sent_s"] + calls["latency_s"]).max()))
        ticks = tuple((lane, str(lane)) for lane in range(1, len(lanes) + 1, 1 if len(lanes) <= 8 else 3))
        plots = [Plot("Session", across, Axis("Session", span=(len(lanes) + 0.6, 0.4), ticks=ticks), boxes=boxes)]
        if sensors:
            lines = _lines(sensors, "% busy", 100, len(fills))
            plots.append(Plot("Utilisation of each device, %", across, Axis("Utilisation", span=(0, 105)), lines))
        extent = f"{len(lanes)} of {count(len(sessions), 'session')}" + (f", first {_MOST_SPANS} calls" if cut else "")
        yield Chart(
            view.model,
            f"{view.title}: {view.label(name)}",
            ", ".join(filter(None, [extent, place(cell)])),
            plots,
            [*fills.items(), *([] if calls["ok"].all() else [("failed call", _FAILED)]), *_keys(sensors, len(fills))],
            _note(cell),
            WHOLE,
            stacked=True,
        )


def _lane(session: pd.DataFrame, lane: int, fills: dict[str, Look]) -> Iterator[Box]:
    starts, lengths = session["sent_s"].tolist(), session["latency_s"].tolist()
    tracks = _tracks(starts, lengths)
    height = 0.8 / (1 + max(tracks))
    for step, ok, start, length, track in zip(session["step"], session["ok"], starts, lengths, tracks, strict=True):
        tip = f"{word(step)}{'' if ok else ', failed'}\n{precise(length)} s from {start:.3f} s"
        top = lane - 0.4 + height * track
        yield Box(Span(start, start + length, fills[word(step)] if ok else _FAILED, tip), top, top + height)
