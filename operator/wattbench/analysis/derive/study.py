"""Targets set against each other at one load. Pure. No ratio or extrapolation is made from invalid figures."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from wattbench.analysis.derive.points import LOAD, SHAPE, work
from wattbench.analysis.frames import Row, groups, records
from wattbench.analysis.text import exact, word
from wattbench.api.accelerators import USUAL_ENGINE
from wattbench.api.errors import InputError
from wattbench.verdicts import ALIKE

Load = Mapping[str, float | None]  # a value for each axis; None where the workload has no such axis

_STUDY_LOAD = {"concurrency": 4, "output_tokens": 200}  # Table 2 of arXiv 2507.00418
SHARED_METER = {"SharedDevice", "PartialBoard"}


def choose_load(points: pd.DataFrame, wanted: Mapping[str, float]) -> Load:
    """Picks one of the loads that match `wanted`.

    It takes the load that is valid on most targets. In a tie it takes the study's load, or else the heaviest.
    That settles the shape of a request. Since a search ends on loads that miss the SLO, the level then gives way to
    one that more targets hold, unless it is the study's and some target holds it.
    """
    if unknown := set(wanted).difference(LOAD):
        raise InputError(f"{', '.join(sorted(unknown))} is not an axis; use {', '.join(LOAD)}")
    matching = points[at(points, wanted)]
    if matching.empty:
        measured = "; ".join(
            f"{axis} {', '.join(f'{value:.10g}' for value in sorted(points[axis].dropna().unique())) or 'none'}"
            for axis in wanted
        )
        asked = " and ".join(f"{axis}={value:.10g}" for axis, value in wanted.items())
        raise InputError(f"no cell has {asked}; measured: {measured}")
    misses = matching["slo_met"].eq(False).fillna(False).astype(bool) if "slo_met" in matching else False
    grouped = matching[[*LOAD, "valid"]].assign(held=matching["valid"].gt(misses)).groupby(LOAD, dropna=False)
    loads = grouped.agg(valid=("valid", "sum"), any=("valid", "size"), held=("held", "sum")).reset_index()
    loads["study"] = at(loads, _STUDY_LOAD)
    best = loads.sort_values(["valid", "any", "study", *LOAD], na_position="first").iloc[-1]
    if best["held"] < best["valid"] and not (best["study"] and best["held"]):
        alike = loads[at(loads, _load(best, SHAPE))]
        best = alike.sort_values(["valid", "any", "held", "study", *LOAD], na_position="first").iloc[-1]
    return _load(best, LOAD)


def _load(row: "pd.Series[Any]", axes: Sequence[str]) -> Load:
    return {axis: None if pd.isna(row[axis]) else float(row[axis]) for axis in axes}


def side_by_side(targets: pd.DataFrame, points: pd.DataFrame, load: Load) -> pd.DataFrame:
    """Every target with its figures at `load`; `repeats` is null where it has none."""
    here = points[at(points, load)].drop(columns=["idle_power_w", "idle_power_w_ci", "idle_power_w_cv"])
    return targets.merge(here, on="name", how="left")


def default_baseline(targets: pd.DataFrame) -> str | None:
    """The accelerator that measured the most models. In a tie, NVIDIA's comes first, as in the study.

    Where one accelerator ran several engines, it is a variant instead: vLLM's, if there is one.
    """
    measured = targets[targets["cells"] > 0]
    if measured["accelerator"].nunique() == 1 and measured.groupby("model")["engine"].nunique().max() > 1:
        variants = measured.sort_values("engine", key=lambda engine: engine != USUAL_ENGINE, kind="stable")["target"]
        names = [name.partition(".")[2] for name in variants]
        return next((str(name) for name in names if name not in set(measured["accelerator"])), None)
    ranked = measured.assign(nvidia=measured["vendor"] == "NVIDIA").groupby("accelerator")
    order = ranked.agg(models=("model", "nunique"), nvidia=("nvidia", "any"))
    order = order.sort_values(["models", "nvidia"], ascending=False, kind="stable")
    return str(order.index[0]) if len(order) > 1 else None


def ratios(side: pd.DataFrame, baseline: str) -> pd.DataFrame:
    """Each target over each of its model's targets on `baseline`, which names an accelerator or a variant.

    `watts_ratio` says how much power it draws, and only `efficiency_ratio` how much work a joule does. `differs` lists
    what else is unlike in the pair.
    """
    variants = side["target"].str.partition(".")[2]
    on_baseline = side["accelerator"] == baseline if baseline in set(side["accelerator"]) else variants == baseline
    if not on_baseline.any():
        choices = ", ".join(sorted({*side["accelerator"].dropna(), *variants}))
        raise InputError(f"no accelerator or variant is named {baseline!r}; use one of {choices}")
    pairs = side[~on_baseline].merge(side[on_baseline], on="model", suffixes=("", "_baseline"))
    valid = pairs["valid"].eq(True) & pairs["valid_baseline"].eq(True)
    alike = pairs["lengths"].fillna("") == pairs["lengths_baseline"].fillna("")
    table = pairs[["model", "name"]].assign(
        baseline=pairs["name_baseline"],
        measured=pairs["repeats"].notna() & pairs["repeats_baseline"].notna(),
        valid=valid,
        shared_meter=shares_meter(pairs["flags"]) | shares_meter(pairs["flags_baseline"]),
        complete=(pairs["state"] == "complete") & (pairs["state_baseline"] == "complete"),
    )
    _, rate, efficiency = work(side)
    for ratio, metric in {"speed_ratio": rate, "watts_ratio": "power_mean_w", "efficiency_ratio": efficiency}.items():
        base = pairs[f"{metric}_baseline"]
        table[ratio] = (pairs[metric] / base).where(valid & alike & (base > 0))
    table["differs"] = pd.Series(list(map(_differences, records(pairs))), table.index, dtype=object)
    return table


def equal_budget(side: pd.DataFrame, devices: int | None = None) -> pd.DataFrame:
    """Extrapolated: as many whole copies of each target as fit in `devices`, each under the load that was measured.

    The budget defaults, for each model, to its largest target. Efficiency does not change with the copies. Watts
    read from a meter that covers more than the target's own devices are not multiplied, and become null.
    """
    rows = side[(side["devices"] > 0) & side["repeats"].notna()]
    budget = rows.groupby("model")["devices"].transform("max") if devices is None else devices
    copies = budget // rows["devices"]
    scale = copies.where(rows["valid"].eq(True) & (copies > 0))
    shared = shares_meter(rows["flags"]) & (copies > 1)
    _, rate, efficiency = work(side)
    return rows[["model", "name", "state", "valid"]].assign(
        budget=budget,
        copies=copies,
        devices=copies * rows["devices"],
        shared_meter=shared,
        power_mean_w=(rows["power_mean_w"] * scale).mask(shared),
        **{rate: rows[rate] * scale, efficiency: rows[efficiency].where(scale.notna() & ~shared)},
    )


def unlike(targets: pd.DataFrame) -> list[str]:
    """A warning for each way in which the targets of one model were not measured alike."""
    ways: dict[str, list[str]] = {}
    for family in groups(records(targets[targets["cells"] > 0]), ["model"]):
        for way in differing(family):
            ways.setdefault(way, []).append(family[0]["model"])
    named = {way: ", ".join(models) if len(models) <= 3 else f"{len(models)} models" for way, models in ways.items()}
    return [f"Not like for like: the targets of {models} differ in {way}." for way, models in named.items()]


def differing(targets: Sequence[Row]) -> dict[str, list[str]]:
    """Each way in which measured targets differ, beside their hardware, with the values that they have."""
    found = {column: sorted(filter(None, {_setting(target, column) for target in targets})) for column in ALIKE}
    return {_in_words(column): values for column, values in found.items() if len(values) > 1}


def at(rows: pd.DataFrame, load: Load) -> "pd.Series[bool]":
    """Which rows are of this load."""
    matches = pd.Series(True, rows.index)
    for axis, value in load.items():
        matches &= rows[axis].isna() if value is None else rows[axis] == value
    return matches


def shares_meter(flags: "pd.Series[Any]") -> "pd.Series[bool]":
    return flags.map(lambda found: isinstance(found, list) and not SHARED_METER.isdisjoint(found)).astype(bool)


def _differences(pair: Row) -> list[str]:
    sides = {column: [_setting(pair, column, suffix) for suffix in ("", "_baseline")] for column in ALIKE}
    return [f"{_in_words(column)} {a} vs {b}" for column, (a, b) in sides.items() if a and b and a != b]


def _setting(target: Row, column: str, suffix: str = "") -> str | None:
    """None if there is nothing to compare. An unknown precision does count, as it may differ from a known one."""
    if pd.notna(value := target[column + suffix]):
        return word(value) if isinstance(value, str) else exact(value)
    return {"precision": "unknown", "background_cpu_load": "0"}.get(column) if target["cells" + suffix] else None


def _in_words(column: str) -> str:
    return column.replace("_", " ").replace("cpu", "CPU")
