"""What a number of copies of a target need and draw."""

import math
from dataclasses import dataclass

import numpy as np

from wattbench.analysis.frames import Row
from wattbench.analysis.sizing import loads
from wattbench.analysis.sizing.demand import Demand
from wattbench.devices.qaic_report import SOCS_PER_ULTRA

HOURS_A_YEAR = 8760
_DEVICES_PER_CARD = {"Cloud AI 100 Ultra": SOCS_PER_ULTRA, "MI250": 2}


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
