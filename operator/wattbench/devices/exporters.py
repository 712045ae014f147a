"""Tells from an exporter's labels which device a series is of, so that each is counted once. Pure.

DCGM's exporter repeats a GPU's reading for each MIG slice, and for each pod that shares it. AMD's gives a GPU's reading
on its first partition. Kepler's zones overlap. Any target may also be scraped twice.
"""

import re
from collections.abc import Mapping, Sequence

from wattbench.devices.meter import Device, Scope
from wattbench.devices.promql import Series

Labels = Mapping[str, str]

_UUID_LABELS = ("UUID", "uuid", "gpu_uuid")
_HOST_LABELS = ("hostname", "Hostname", "node_name", "instance")
_MODEL_LABELS = ("modelName", "card_model", "gpu_name")
_OF_THE_SCRAPE = {"__name__", "job", "service", "endpoint", "prometheus", "prometheus_replica"}
_OVERLAPS_A_PACKAGE = {"core", "uncore", "pp0", "pp1", "psys"}
_UNITS = {
    "total_energy_consumption": "Millijoules",
    "gpu_energy_consumed": "Microjoules",
    "_joules_total": "Joules",
    "_watts|_power_usage|_package_power": "Watts",
}


def unit_of(labels: Labels) -> str | None:
    name = labels.get("__name__", "").lower()
    return next((unit for ending, unit in _UNITS.items() if re.search(f"({ending})$", name)), None)


def gpu_of(labels: Labels) -> str | None:
    if "gpu_id" in labels:
        return f"{_first(labels, _HOST_LABELS) or ''}/gpu{labels['gpu_id']}"
    return _first(labels, _UUID_LABELS)


def sensors(found: Sequence[Series]) -> dict[str, Series]:
    """One series for each thing that is metered: of several, the one with the most readings."""
    has_packages = any(each.labels.get("zone") == "package" for each in found)
    chosen = {}
    for each in sorted(found, key=lambda each: len(each.points)):
        labels = each.labels
        overlaps = has_packages and labels.get("zone") in _OVERLAPS_A_PACKAGE
        is_blank = "gpu_id" in labels and not any(value for _, value in each.points)  # as on an MI250's second die
        if not (overlaps or is_blank or _partition(labels) or labels.get("state") == "terminated"):
            chosen[gpu_of(labels) or _name(labels)] = each
    return dict(sorted(chosen.items()))


def devices(found: Sequence[Series]) -> list[Device]:
    """GPUs, or their slices. There are none unless every series names one."""
    named = {}
    for labels in (each.labels for each in found):
        if not (gpu := gpu_of(labels)):
            return []
        part = labels.get("GPU_I_ID") or _partition(labels)
        name = f"{gpu}/{part}" if part else gpu
        named[name] = Device(name, name, _first(labels, _MODEL_LABELS) or "unknown", sensor=gpu if part else None)
    return [named[name] for name in sorted(named)]


def repeats_a_gpu(found: Sequence[Series], by: Sequence[str] | None = None) -> bool:
    """Whether a metric has a GPU twice: in its series, or in their groups `by` those labels."""
    groups = {
        (each.labels.get("__name__"), gpu, place if by is None else tuple(map(each.labels.get, by)))
        for place, each in enumerate(found)
        if (gpu := gpu_of(each.labels))
    }
    return len({group[:2] for group in groups}) < len(groups)


def scope(found: Sequence[Series]) -> Scope:
    return "GPU" if devices(found) else "query"


def sharing(found: Sequence[Series]) -> str | None:
    """The evidence that a GPU's power may include other people's work."""
    for labels in (each.labels for each in found):
        if labels.get("GPU_I_ID"):
            return f"{gpu_of(labels)} is cut into MIG slices"
        if labels.get("gpu_compute_partition_type", "").lower() in ("dpx", "tpx", "qpx", "cpx") or _partition(labels):
            return f"{gpu_of(labels)} is cut into partitions"
        if labels.get("vgpu"):
            return f"{gpu_of(labels)} is shared between pods"
    return None


def _partition(labels: Labels) -> str | None:
    """Its number, unless it is the first."""
    number = labels.get("gpu_partition_id", "")
    return number if number.isdecimal() and int(number) else None


def _first(labels: Labels, names: Sequence[str]) -> str | None:
    return next((labels[name] for name in names if labels.get(name)), None)


def _name(labels: Labels) -> str:
    return (
        ",".join(f"{name}={value}" for name, value in sorted(labels.items()) if name not in _OF_THE_SCRAPE) or "total"
    )
