"""The highest load that each target holds within its SLO, and the knee of its curve. Pure."""

import json
import math
from collections.abc import Iterator, Sequence

import pandas as pd

from wattbench.analysis.derive import evidence
from wattbench.analysis.derive.evidence import LEVELS, RATE, SHAPE, USERS, Curve
from wattbench.analysis.derive.points import LOAD
from wattbench.analysis.frames import Row, frame, groups, note, records
from wattbench.analysis.text import count, exact, number
from wattbench.plan import LEAST_REPEATS
from wattbench.verdicts import LIMITS, Evidence, most_finished

FIGURES = [
    *("requests_per_s", "output_tokens_per_s", "items_per_s", "ttft_p95_s", "tpot_p95_s", "latency_p95_s"),
    *("power_mean_w", "tokens_per_joule"),
]
KNEE_DROP = 0.95

_OLD_METHOD = "measured with the ramp and the drain in the window, which can be far off; measure again"


def capacity(targets: pd.DataFrame, points: pd.DataFrame, cells: pd.DataFrame) -> pd.DataFrame:
    """One row for each name and shape of request that has an SLO or a knee."""
    about = {row["name"]: row for row in records(targets, ["name", "model", "replicas", "devices", "state"])}
    ordered = points[["name", *LOAD, "valid", *FIGURES, "latency_mean_s"]].sort_values(["name", *SHAPE, *LEVELS])
    measured = {evidence.key(rows[0]): rows for rows in groups(records(ordered), ["name", *SHAPE])}
    curves, rows = evidence.curves(cells), []
    for key in measured | curves:
        loads, curve = measured.get(key, []), curves.get(key)
        axis = curve.axis if curve else evidence.axis_of(loads[0])
        if not axis or (loads and loads[0][axis] is None):
            continue
        row = dict(zip(SHAPE, key[1:], strict=True)) | about[key[0]] | {"axis": axis} | _knee(loads, axis)
        row |= _boundary(curve, loads) if curve else {"lower_bound": False, "confirmed": False, "valid": True}
        if row.get("slo") or row.get("knee"):
            rows.append(row | {"note": note(row.get("note"), row["state"] != "complete" and row["state"])})
    own = "replicas devices capacity capacity_low capacity_high first_miss requests saturated_requests_per_s"
    return frame(
        rows,
        str="name model state axis slo limit note",
        float=" ".join([*SHAPE, own, "knee peak_requests_per_s", *FIGURES]),
        bool="lower_bound confirmed valid",
    )


def _boundary(curve: Curve, points: Sequence[Row]) -> Row:
    boundary = curve.boundary
    held = boundary.capacity
    above = [each for each in boundary.beyond if not held or each.load > held.load]
    missed = next((each for each in above if not each.met or each.load > boundary.ceiling), None)
    doubts = [
        f"one repeat at {_named(curve, each)}"
        for each in (held, *above[:1])
        if each and len(each.cells) < LEAST_REPEATS
    ]
    if boundary.missed and (again := [each for each in above if each.load > boundary.missed.load and each.met]):
        doubts.append(f"{_named(curve, again[-1])} met the SLO although a lighter load missed it")
    unlimited = [each for each in curve.closed_loops if not each.is_rate_limited]
    if held and curve.axis == RATE and not (unlimited and held.load <= most_finished(unlimited)):
        doubts.append("the server's saturated throughput was not measured")
    old = not curve.slo["method"] and curve.slo["pattern"] != "Burst"
    point = next((point for point in points if held and point[curve.axis] == held.load), None)
    return {column: point[column] for column in FIGURES if point} | {
        "slo": slo_text(curve.slo),
        "capacity": held and held.load,
        "capacity_low": boundary.held and boundary.held.load,
        "capacity_high": boundary.high,
        "first_miss": missed and missed.load,
        "requests": held and held.requests,
        "saturated_requests_per_s": boundary.ceiling if boundary.ceiling < math.inf else None,
        "limit": missed and ("rate limit" if missed.is_rate_limited else missed.limit),
        "lower_bound": bool(held) and not boundary.is_tight,
        "confirmed": curve.valid and not doubts and not old and bool(held or boundary.missed),
        "valid": curve.valid,
        "note": note(
            not curve.valid and "INVALID",
            old and _OLD_METHOD,
            *_extent(curve, missed, points),
            doubts and f"unconfirmed: {', '.join(doubts)}",
        ),
    }


def _extent(curve: Curve, missed: Evidence | None, points: Sequence[Row]) -> Iterator[str]:
    """What ends the curve."""
    boundary = curve.boundary
    if boundary.within and (thin := boundary.within[-1]) is not boundary.held:
        requests = f"{count(thin.requests, 'request')} of the {thin.requests_needed} that its percentile needs"
        yield f"{_named(curve, thin)} met the SLO on only {requests}"
    if missed and missed.is_rate_limited:
        yield f"{_named(curve, missed)} met a rate limit (429), so the server's own capacity is unknown"
    elif missed and not missed.met:
        which = _named(curve, missed)
        which = f"even the lightest load, {which}," if missed is boundary.loads[0] else which
        yield f"{which} missed the SLO: {missed.shortfall}"
    elif missed or (boundary.held and boundary.is_tight):
        yield f"closed loops finished at most {number(boundary.ceiling)} requests/s"
    elif not boundary.loads and curve.closed_loops and not (lightest := curve.closed_loops[0]).met:
        how = "met a rate limit (429)" if lightest.is_rate_limited else f"missed the SLO: {lightest.shortfall}"
        yield f"even {count(int(lightest.load), 'request')} at a time {how}"
    elif boundary.beyond:
        yield f"the repeats of {_named(curve, boundary.beyond[0])} leave it in doubt"
    elif held := boundary.held:
        was_tried = any((point[curve.axis] or 0) > held.load for point in points)
        yield (
            "no heavier load gave a valid result" if was_tried else "it may hold more, as no heavier load was measured"
        )


def _named(curve: Curve, each: Evidence) -> str:
    """A bare number would read as a count of requests."""
    if curve.axis == USERS:
        return count(int(each.load), "user")
    return f"{exact(each.load)} requests/s" if curve.axis == RATE else f"speed {exact(each.load)}"


def slo_text(point: Row) -> str:
    given = {name: limit for kind, name in LIMITS.items() if (limit := point[f"slo_{kind}_s"])}
    limits = ", ".join(f"{name} {limit:.6g} s" for name, limit in given.items())
    usual = f"{point['slo_percentile']:.6g}% of requests " + (f"within {limits}" if limits else "succeeding")
    if not (own := point.get("class_slos")):
        return usual + " in each class" * (len(json.loads(point.get("class_verdicts") or "{}")) > 1)
    classes = {name: slo_text(slo) for name, slo in json.loads(own).items()}
    others = json.loads(point.get("class_verdicts") or "{}").keys() - classes.keys()
    return "; ".join(f"{name}: {text}" for name, text in (classes | dict.fromkeys(sorted(others), usual)).items())


def _knee(curve: Sequence[Row], axis: str) -> Row:
    """Where throughput over latency peaks: beyond it, more load adds more waiting than work.

    A peak at either end of the curve may lie outside it, and one that no heavier load falls clearly below may be noise.
    """
    usable = [point for point in curve if point["valid"] and point["requests_per_s"] and point["latency_mean_s"]]
    if not usable:
        return {}
    merit = [point["requests_per_s"] / point["latency_mean_s"] for point in usable]
    top = merit.index(max(merit))
    inside = top > 0 or (axis == USERS and usable[0][axis] == 1)
    return {
        "knee": usable[top][axis] if inside and min(merit[top:]) <= KNEE_DROP * merit[top] else None,
        "peak_requests_per_s": max(point["requests_per_s"] for point in usable),
    }
