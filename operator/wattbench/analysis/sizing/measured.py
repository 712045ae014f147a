"""Finds in the results what one copy of each target holds under a demand's limits. `size` and `fleet` share it."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import pandas as pd

from wattbench.analysis.derive import capacity, points, scaling, study
from wattbench.analysis.derive.evidence import axis_of, key
from wattbench.analysis.derive.points import SHAPE
from wattbench.analysis.derive.tables import Derived
from wattbench.analysis.frames import Row, keyed, note, records
from wattbench.analysis.read import judging, series
from wattbench.analysis.sizing import loads
from wattbench.analysis.sizing.copies import Copy
from wattbench.analysis.sizing.demand import Demand
from wattbench.api.errors import InputError
from wattbench.verdicts import SLO_COLUMNS, SLO_KEYS, USUAL_PERCENTILE, is_overloaded

LINEAR_ENOUGH = 0.95
_OF_A_TARGET = {"WrongAnswers", "Diverged", "MixedEnvironment", "Pooled"}  # these need not be on any cell


class Measured:
    """Cells of one shape for each target, judged by a demand's limits."""

    def __init__(self, results: Derived, cells: pd.DataFrame, demand: Demand) -> None:
        cells = judging.judged(results, cells, _slos(cells, demand))
        means = points.points(cells)
        means["shared_meter"] = study.shares_meter(means["flags"])
        self.has_power = bool(means["power_mean_w"].notna().any())
        self._held = {row["name"]: row for row in records(capacity.capacity(results.targets, means, cells))}
        self._baselines = {key(row): row["baseline"] for row in records(results.scaling)}
        self._curves = keyed(records(means))

    def copies(self, targets: Sequence[Row], demand: Demand) -> dict[str, Copy | str]:
        """By name, a copy of each target, or why it cannot be sized."""
        found = {target["name"]: self._copy(target, demand) for target in targets}
        families: dict[str, list[Copy]] = {}
        for name, copy in found.items():
            if isinstance(copy, Copy) and name in self._held:
                families.setdefault(self._baselines.get(key(copy.curve[0]), name), []).append(copy)
        return found | {
            one.target["name"]: self._as_scaled(one, family) for family in families.values() for one in family
        }

    def _as_scaled(self, one: Copy, family: Sequence[Copy]) -> Copy:
        """Eight copies of one replica hold no more than eight replicas were measured to, or they would always win."""
        wanted = one.demand.with_spare
        larger = [each for each in family if each.replicas > one.replicas and self._at_best(each) < math.inf]
        if one.holds >= wanted or not larger:
            return one
        larger.sort(key=lambda each: each.replicas)
        like = next((each for each in larger if self._at_best(each) >= wanted), larger[-1])
        if one.has_slo:
            speedup = self._at_best(like) / one.holds
        else:  # a knee is only the nearest of the loads that were tried
            ours, theirs = (self._held[each.target["name"]]["peak_requests_per_s"] for each in (one, like))
            speedup = theirs / ours
        if (efficiency := speedup * one.replicas / like.replicas) >= LINEAR_ENOUGH:
            return one
        warning = f"counted at {efficiency:.0%} of its capacity, as {like.target['name']} scaled no better"
        return replace(one, efficiency=efficiency, warning=warning)

    def _at_best(self, copy: Copy) -> float:
        """What it may truly hold, if its capacity is only a lower bound."""
        held = self._held[copy.target["name"]]
        headroom = (held["capacity_high"] or math.inf) / held["capacity"] if held["lower_bound"] else 1
        return copy.holds * float(headroom)

    def _copy(self, target: Row, demand: Demand) -> Copy | str:
        curve, held = self._curves.get(target["name"], []), self._held.get(target["name"])
        if refusal := _refusal(curve, held, demand):
            spoiled = _flags([point for point in curve if not point["valid"]])
            unsaid = target["state"] != "complete" and not refusal.endswith(target["state"])
            return note(refusal, spoiled, unsaid and target["state"])
        axis = axis_of(curve[0]) or ""
        curve = [point for point in curve if _is_sustained(point)]
        if held and held["slo"]:
            top, basis = held["capacity"], held["slo"]
        elif held:
            top, basis = held["knee"], "no SLO: each copy runs at its knee"
        else:
            top = max(curve, key=lambda point: point["requests_per_s"] or 0)[axis]
            basis = "no SLO: each copy runs at its highest measured throughput"
        known = bool(held and held["saturated_requests_per_s"])
        curve = [p | {"load": loads.held(p, axis, demand, is_saturation_known=known)} for p in curve if p[axis] <= top]
        if not curve:
            return "its capacity was Overloaded in a repeat"
        curve.sort(key=lambda point: point["load"])
        remark = note(held["note"] if held else target["state"] != "complete" and target["state"], _flags(curve))
        doubts = note(scaling.doubts(held), _flags(curve)) if held else remark
        return Copy(target, demand, curve, basis, bool(held and held["slo"]), remark, doubts)


def choose_shape(measured: pd.DataFrame, wanted: Mapping[str, float]) -> study.Load:
    if measured.empty:
        raise InputError("no cell has been measured yet, so there is nothing to size from")
    if unknown := set(wanted).difference(SHAPE):
        raise InputError(f"--at {min(unknown)}: sizing takes the shape of a request; use {', '.join(SHAPE)}")
    return {axis: value for axis, value in study.choose_load(measured, wanted).items() if axis in SHAPE}


def require_accelerators(option: str, names: Iterable[str], targets: pd.DataFrame) -> None:
    if unknown := set(names).difference(accelerators := sorted(targets["accelerator"].dropna().unique())):
        raise InputError(f"{option}: no accelerator is named {min(unknown)!r}; use {', '.join(accelerators)}")


def warnings_of(results: Derived) -> dict[str, list[str]]:
    """By name, what is true of a whole target."""
    found: dict[str, list[str]] = {}
    for row in records(results.findings):
        if row["flag"] in _OF_A_TARGET:
            found.setdefault(row["name"], []).append(row["flag"])
    for name in series.with_hidden_series(results.targets):
        found.setdefault(name, []).append("the latest of several series")
    return found


def _slos(cells: pd.DataFrame, demand: Demand) -> dict[str, Row]:
    """Each name's SLO, with what the demand gives in place of its own."""
    given = dict(zip(SLO_COLUMNS, (demand.percentile, demand.ttft, demand.tpot, demand.latency), strict=True))

    def replaced(slo: Row) -> Row:
        return {column: given[column] or slo[column] for column in SLO_COLUMNS}

    slos = {}
    for row in records(cells.drop_duplicates("name"), ["name", *SLO_KEYS]):
        slo, own = replaced(row), {name: replaced(each) for name, each in json.loads(row["class_slos"] or "{}").items()}
        if own or any(slo[column] for column in SLO_COLUMNS[1:]):
            slo["class_slos"] = json.dumps(own, sort_keys=True) if own else None
            slos[row["name"]] = slo | {"slo_percentile": slo["slo_percentile"] or USUAL_PERCENTILE}
    if demand.percentile and not slos:
        raise InputError("--percentile needs a limit; add --ttft, --tpot or --latency")
    return slos


def _flags(curve: list[Row]) -> str:
    return ", ".join(sorted({flag for point in curve for flag in point["flags"]} - _OF_A_TARGET))


def _refusal(curve: list[Row], held: Row | None, demand: Demand) -> str | None:
    if not curve:
        return str(held["note"]) if held else "not measured with this shape of request"
    if not (axis := axis_of(curve[0])):
        return "a trace has no load to vary"
    if objection := loads.objection(curve[0], axis, demand):
        return objection
    if held and held["slo"] and not (held["capacity"] and held["valid"]):
        return str(held["note"])
    return None if any(map(_is_sustained, curve)) else "every load is INVALID or Overloaded"


def _is_sustained(point: Row) -> bool:
    return bool(point["valid"]) and not is_overloaded(point)
