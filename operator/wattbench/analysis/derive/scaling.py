"""Capacity against replicas, between targets that differ in nothing else that was recorded. Pure."""

import json
import re
from difflib import SequenceMatcher
from typing import Any

import pandas as pd

from wattbench.analysis.derive.points import SHAPE
from wattbench.analysis.frames import Row, frame, groups, note, records
from wattbench.analysis.read import series

_ALIKE = ["model", *(column for column in series.SETUP if column not in ("devices", "replicas", "power_scope"))]
# These grow with the replicas, or only name things.
_MAY_DIFFER = (
    *("target", "generation", "fresh", "variant.replicas", "variant.nodes", "variant.accelerator"),
    *("accelerator.endpoint", "accelerator.resources"),
)


def scaling(selection: series.Selection, capacity: pd.DataFrame) -> pd.DataFrame:
    """Each target over the one like it with the fewest replicas, which has a row too."""
    settings = series.settings(selection)
    kinds = {
        row["name"]: _kind(row, settings.get(row["name"], {}))
        for row in records(selection.targets, ["name", "target", "devices", "replicas", *_ALIKE])
    }
    nodes = {row["name"]: row["nodes"] for row in records(selection.targets, ["name", "nodes"])}
    measured = [
        row | {"kind": kinds[row["name"]], "nodes": nodes[row["name"]]} for row in records(capacity) if row["replicas"]
    ]
    rows = []
    for family in groups(measured, ["kind", "axis", "slo", *SHAPE]):
        least = min(row["replicas"] for row in family)
        smallest = [row for row in family if row["replicas"] == least]
        pairs = [(row, _nearest(row, smallest)) for row in family if row["replicas"] > least]
        for base in smallest:
            if larger := sorted((row for row, other in pairs if other is base), key=lambda row: row["replicas"]):
                rows += [_against(row, base) for row in (base, *larger)]
    figures = "replicas nodes devices capacity speedup efficiency efficiency_low efficiency_high throughput_efficiency"
    return frame(rows, str="model name baseline axis note", float=" ".join([*SHAPE, figures]), bool="lower_bound valid")


def _kind(target: Row, settings: dict[str, Any]) -> str:
    each = target["devices"] and target["replicas"] and target["devices"] / target["replicas"]
    fixed = {path: value for path, value in settings.items() if not path.startswith(_MAY_DIFFER)}
    hardware = target["device_model"] or settings.get("variant.accelerator")
    if any(path.startswith("accelerator.endpoint") for path in settings):
        hardware = _stem(target["target"], int(target["replicas"] or 1))
    return json.dumps([each, [target[column] for column in _ALIKE], fixed, hardware], sort_keys=True)


def _stem(target: str, replicas: int) -> str:
    """Nothing but its name tells what is behind an endpoint: h100-x4 belongs with h100-x1, and not with l4-x1."""
    model, _, variant = target.partition(".")
    count = rf"-?x{replicas}(?=-|$)|-{replicas}x?(?=-|$)|^{replicas}x?-"
    return f"{model}.{re.sub(count, '', variant).removeprefix('-')}"


def _nearest(row: Row, candidates: list[Row]) -> Row:
    """Several fit if, for example, two runs in one folder measured the same targets."""
    return max(candidates, key=lambda other: SequenceMatcher(None, row["name"], other["name"]).ratio())


def _against(row: Row, base: Row) -> Row:
    """Two searches that both stopped at their ceiling would look like no scaling at all, so bounds give only bounds."""
    linear, valid = row["replicas"] / base["replicas"], row["valid"] and base["valid"]

    def share(ours: float | None, theirs: float | None) -> float | None:
        return ours / theirs / linear if valid and ours and theirs else None

    def most(side: Row) -> Any:
        return side["capacity_high"] if side["lower_bound"] else side["capacity"]

    bounded = row is not base and (row["lower_bound"] or base["lower_bound"])
    efficiency = None if bounded else share(row["capacity"], base["capacity"])
    saturated = row["knee"] and base["knee"]
    return row | {
        "baseline": base["name"],
        "valid": valid,
        "speedup": efficiency and efficiency * linear,
        "efficiency": efficiency,
        "efficiency_low": share(row["capacity"], most(base)) if bounded else efficiency,
        "efficiency_high": share(most(row), base["capacity"]) if bounded else efficiency,
        "throughput_efficiency": share(row["peak_requests_per_s"], base["peak_requests_per_s"]) if saturated else None,
        "note": note(doubts(row), row is not base and doubts(base) and "see the note on the baseline"),
    }


def doubts(row: Row) -> str | None:
    """A capacity's note, unless it is settled."""
    settled = row["confirmed"] and row["state"] == "complete" and not row["lower_bound"]
    return None if settled else row["note"]
