"""What gives out first as the load rises: whose devices fill up, and where the added latency goes."""

import math
from collections import defaultdict

import pandas as pd

from wattbench.analysis.derive import breakdown, evidence
from wattbench.analysis.derive.evidence import LEVELS
from wattbench.analysis.derive.points import LOAD, SHAPE
from wattbench.analysis.frames import Row, frame, groups, note, records
from wattbench.analysis.read.series import Selection
from wattbench.analysis.read.tables import Tables

FULL = 0.9  # mean utilisation
SLOWER = 1.05  # latency, against that of the lightest load
CLIENT = "load generator"
_REFUSALS = {"RequestErrors", "RateLimited"}
_CURVE = ["name", *SHAPE]
_PHASES = {"queue_s": "queue", "prefill_s": "prefill", "decode_s": "decode", "other_s": "outside the server"}


def saturation(tables: Tables, selection: Selection, points: pd.DataFrame, capacity: pd.DataFrame) -> pd.DataFrame:
    """For each row of `capacity`, at the first load beyond it. Raw tables are read up to that load, for one repeat."""
    columns = [*_CURVE, *LEVELS, "valid", "flags", "latency_mean_s"]
    curves = _by_curve(points[points["name"].isin(capacity["name"])][columns])
    rising = [
        (held, loads) for held in records(capacity) if (loads := _up_to_saturation(held, curves[evidence.key(held)]))
    ]
    wanted = {evidence.key(point, LOAD) for _, loads in rising for point in loads}
    cells = selection.cells[selection.cells["valid"]].drop_duplicates(["name", *LOAD])
    cells = cells.loc[[evidence.key(row, LOAD) in wanted for row in records(cells, ["name", *LOAD])]]
    busy, steps = _by_curve(breakdown.utilization(tables, cells)), _by_curve(breakdown.steps(tables, cells))
    phases = _by_curve(breakdown.latency_split(selection.targets, points[points["name"].isin(cells["name"])]))

    rows = []
    for held, loads in rising:
        key, axis, last = evidence.key(held), held["axis"], loads[-1]
        row = {column: held[column] for column in ("model", *_CURVE, "axis")} | {"load": last[axis]}
        if not last["valid"]:
            rows.append(row | _spoiled(last))
            continue
        parts = [(each[axis], each["step"], each["waited_s"]) for each in steps[key]] or [
            (each[axis], label, each[phase]) for each in phases[key] for phase, label in _PHASES.items()
        ]
        row |= _fullest(busy[key], axis, last[axis]) | _slowest(parts, loads[0], last, axis)
        if row.get("component") or row.get("delayed") or row.get("note"):
            rows.append(row)
    return frame(
        rows,
        str="model name axis component delayed note",
        float=" ".join([*SHAPE, "load full_from utilization added_s added_share"]),
    )


def _by_curve(table: pd.DataFrame) -> defaultdict[tuple[object, ...], list[Row]]:
    return defaultdict(list, {evidence.key(rows[0]): rows for rows in groups(records(table), _CURVE)})


def _up_to_saturation(held: Row, curve: list[Row]) -> list[Row]:
    """The valid loads up to the first miss, or without an SLO, up to the first beyond the knee.

    The last is invalid if requests failed, or if the client fell behind before that. There are none if nothing
    gave out.
    """
    axis, loads = held["axis"], list[Row]()
    good = held["capacity"] if held["slo"] else held["knee"]
    for point in sorted((point for point in curve if point[axis]), key=lambda point: point[axis]):
        is_beyond = good and point[axis] > good
        if is_beyond and (point[axis] == held["first_miss"] or _ends_the_curve(point, held)):
            return [*loads, point]
        if point["valid"]:
            loads.append(point)
    return []


def _ends_the_curve(point: Row, held: Row) -> bool:
    return not held["slo"] if point["valid"] else not {"ClientLag", *_REFUSALS}.isdisjoint(point["flags"])


def _spoiled(point: Row) -> Row:
    """What gave out at an invalid load."""
    if refusals := sorted(_REFUSALS.intersection(point["flags"])):
        return {"note": f"{', '.join(refusals)}: the server failed or refused requests"}
    if "ClientLag" in point["flags"]:
        return {"component": CLIENT, "note": "ClientLag: the server's own limit is unknown"}
    return {"note": note("INVALID", *point["flags"])}


def _fullest(busy: list[Row], axis: str, load: float) -> Row:
    """Of the components that are full at that load, the one that was so first."""
    here = [row for row in busy if row[axis] == load]
    if not (full := {row["component"]: row["utilization_max"] for row in here if row["utilization_max"] >= FULL}):
        most = max((row["utilization_max"] for row in here), default=None)
        return {"note": note(most is not None and f"no device was over {most:.0%} busy")}
    filled = [row for row in busy if row["component"] in full and row["utilization_max"] >= FULL]
    first = min(filled, key=lambda row: (row[axis], -row["utilization_max"]))
    name = first["component"]
    others = ", ".join(sorted(full.keys() - {name}))
    return {"component": name, "full_from": first[axis], "utilization": full[name], "note": others and f"also {others}"}


def _slowest(parts: list[tuple[float, str, float | None]], lightest: Row, last: Row, axis: str) -> Row:
    """`parts` has a load, a step or a phase, and its seconds."""
    if not (last["latency_mean_s"] or 0) >= SLOWER * (lightest["latency_mean_s"] or math.inf):
        return {}
    before, after = (
        {name: seconds for load, name, seconds in parts if load == point[axis] and seconds is not None}
        for point in (lightest, last)
    )
    added = {name: max(0, after[name] - before[name]) for name in after.keys() & before.keys()}
    if not any(added.values()) or len(added) < len({name for _, name, _ in parts}):
        return {}
    name = max(sorted(added), key=lambda name: added[name])
    return {"delayed": name, "added_s": added[name], "added_share": added[name] / sum(added.values())}
