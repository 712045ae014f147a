"""What one copy of a target holds, and what a number of copies need, draw and cost. `size` and `fleet` share it."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from wattbench.analysis.derive import capacity, points, scaling, study
from wattbench.analysis.derive.evidence import axis_of, key
from wattbench.analysis.derive.points import SHAPE
from wattbench.analysis.derive.tables import Derived
from wattbench.analysis.frames import Row, groups, note, records
from wattbench.analysis.read import judging, series
from wattbench.analysis.sizing import loads
from wattbench.analysis.sizing.demand import Demand
from wattbench.api.errors import InputError
from wattbench.devices.qaic_report import SOCS_PER_ULTRA
from wattbench.verdicts import SLO_COLUMNS, SLO_KEYS, USUAL_PERCENTILE, is_overloaded

HOURS_A_YEAR = 8760
LINEAR_ENOUGH = 0.95
_DEVICES_PER_CARD = {"Cloud AI 100 Ultra": SOCS_PER_ULTRA, "MI250": 2}
_OF_A_TARGET = {"WrongAnswers", "Diverged", "MixedEnvironment", "Pooled"}  # these need not be on any cell


@dataclass(frozen=True)
class Copy:
    """A target as it was measured, with all its replicas on all its nodes."""

    target: Row
    demand: Demand
    curve: list[Row]  # the loads that it held, lightest first, each with its `load` in the demand's terms
    basis: str
    has_slo: bool
    note: str
    doubts: str  # the note, without what ends a settled capacity
    efficiency: float = 1  # at which it counts, as one of the many that the demand takes
    warning: str | None = None  # why that is below 1

    @property
    def holds(self) -> float:
        return self.efficiency * float(self.curve[-1]["load"])

    @property
    def replicas(self) -> int:
        return int(self.target["replicas"] or 1)

    @property
    def think_s(self) -> float | None:
        return loads.think_s(self.curve[0], self.demand) if self.demand.users else None

    @property
    def nodes(self) -> int | None:
        """Only if it has several. Copies that were measured on one node may share it."""
        return int(self.target["nodes"]) if (self.target["nodes"] or 0) > 1 else None

    @property
    def cards(self) -> float:
        """0 if its devices are unknown. It may take part of a card, but no card lies in two nodes."""
        model = self.target["device_model"] or ""
        per_card = next((devices for name, devices in _DEVICES_PER_CARD.items() if name in model), 1)
        cards = float(self.target["devices"] or 0) / per_card
        return self.nodes * math.ceil(cards / self.nodes) if self.nodes else cards

    def hardware(self, copies: int) -> Row:
        devices = self.target["devices"] and copies * self.target["devices"]
        return {
            "replicas": copies * self.replicas,
            "devices": devices,
            "cards": devices and math.ceil(copies * self.cards),
            "nodes": self.nodes and copies * self.nodes,
        }

    def total(self, column: str, idle: float | None, copies: int, amount: float) -> float | None:
        """The amount is spread evenly, so each copy runs between two measured loads, or near idle."""
        known = [(0, idle)] * (idle is not None) + [(p["load"], p[column]) for p in self.curve if p[column] is not None]
        if not known or (each := min(amount / copies, self.holds)) > known[-1][0]:
            return None
        return copies * float(np.interp(each, *np.array(known, float).T))

    def power(self, copies: int, amount: float) -> Row:
        curve, duty, idle_w = self.curve, self.demand.duty, self.target["idle_power_w"]
        peak_w = curve[-1]["power_mean_w"] and max(point["power_mean_w"] or 0 for point in curve)  # it need not rise
        if any(point["shared_meter"] for point in curve):
            return {"no_power": "no power: its meter covers more than its own devices"}
        if (watts := self.total("power_mean_w", idle_w, copies, amount)) is None:
            return {"no_power": "no power was measured" + " at this load" * bool(self.target["power_scope"])}
        row: Row = {
            "kw": watts / 1000,
            "peak_kw": peak_w and copies * peak_w / 1000,
            "idle_kw": idle_w and copies * idle_w / 1000,
        }
        if idle_w is None and duty < 1:
            return row | {"no_power": "no yearly energy: idle power was not measured"}
        if idle_w is None and amount / copies < min(p["load"] for p in curve if p["power_mean_w"] is not None):
            row["no_power"] = "its power is that of a heavier load, since idle power was not measured"
        return row | {"kwh_per_year": HOURS_A_YEAR * (duty * row["kw"] + (1 - duty) * (row["idle_kw"] or 0))}


class Measured:
    """Cells of one shape for each target, judged by a demand's limits."""

    def __init__(self, results: Derived, cells: pd.DataFrame, demand: Demand) -> None:
        cells = judging.judged(results, cells, _slos(cells, demand))
        means = points.points(cells)
        means["shared_meter"] = study.shares_meter(means["flags"])
        self.has_power = bool(means["power_mean_w"].notna().any())
        self._held = {row["name"]: row for row in records(capacity.capacity(results.targets, means, cells))}
        self._baselines = {key(row): row["baseline"] for row in records(results.scaling)}
        self._curves = {rows[0]["name"]: rows for rows in groups(records(means), ["name"])}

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


def warnings(results: Derived) -> dict[str, list[str]]:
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
