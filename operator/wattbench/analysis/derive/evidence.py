"""Gathers the judged cells of each target and shape of request into a curve. Pure."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from wattbench import verdicts
from wattbench.analysis.frames import Row, groups, records
from wattbench.verdicts import Boundary, Evidence

LEVELS = USERS, RATE, SPEED = "concurrency", "offered_requests_per_s", "trace_speed"
SHAPE = ["input_tokens", "output_tokens", "batch_size"]  # the kind of request; the other axes say how many


class Curve(NamedTuple):
    axis: str
    boundary: Boundary  # of the valid cells, or of the invalid ones where there is nothing else
    valid: bool
    closed_loops: list[Evidence]  # that bound a curve of rates
    by_load: dict[float | None, Evidence]  # with the loads that have only invalid cells
    slo: Row


Curves = dict[tuple[Any, ...], Curve]


def key(row: Row, axes: Sequence[str] = SHAPE) -> tuple[Any, ...]:
    """What tells one curve from another, or with all the axes, one point."""
    return row["name"], *(row[axis] for axis in axes)


def axis_of(row: Row) -> str | None:
    """What its load is set by. A trace of format 1 has nothing."""
    return next((axis for axis in LEVELS if row[axis]), None)


def bounds_a_rate(cells: pd.DataFrame) -> "pd.Series[bool]":
    """The closed loops of a Poisson run, which find the server's saturated throughput."""
    return cells["pattern"].eq("Poisson") & cells[USERS].notna()


def curves(cells: pd.DataFrame) -> Curves:
    rows = records(cells.dropna(subset="slo_met"), ["name", "pattern", *LEVELS, *SHAPE, *verdicts.CELL_COLUMNS])
    return {key(group[0]): _curve(group) for group in groups(rows, ["name", *SHAPE])}


def is_met(found: Curves, point: Row) -> bool | None:
    if (curve := found.get(key(point))) is None or (each := curve.by_load.get(point[curve.axis])) is None:
        return None
    return each.met and each.load <= curve.boundary.ceiling


def _curve(cells: list[Row]) -> Curve:
    axis = RATE if cells[0]["pattern"] == "Poisson" else axis_of(cells[0]) or USERS
    own = [cell for cell in cells if axis == USERS or not cell[USERS]]
    closed = _witnessed([cell for cell in cells if axis == RATE and cell[USERS]], USERS)
    witnessed = _witnessed(own, axis)
    every = [Evidence.of(rows[0][axis] or 0, rows) for rows in groups(own, [axis])]
    by_load = {each.cells[0][axis]: each for each in (*every, *witnessed)}
    loads = sorted(witnessed or every, key=lambda each: each.load)
    boundary = Boundary(loads, axis == USERS, verdicts.saturated_rate(closed))
    return Curve(axis, boundary, bool(witnessed or not every), closed, by_load, cells[0])


def _witnessed(cells: list[Row], axis: str) -> list[Evidence]:
    found = [Evidence.of(rows[0][axis] or 0, verdicts.witnesses(rows)) for rows in groups(cells, [axis])]
    return sorted((each for each in found if each.cells), key=lambda each: each.load)
