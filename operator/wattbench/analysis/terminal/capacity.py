"""The summary's sections on capacity, how it scales, and what saturates first."""

from collections.abc import Iterator

import pandas as pd

from wattbench.analysis import text
from wattbench.analysis.derive import points
from wattbench.analysis.derive.evidence import RATE, SPEED, USERS
from wattbench.analysis.derive.points import SHAPE
from wattbench.analysis.frames import records
from wattbench.analysis.text import Column, Part, each, exact, number, percent, section, word


def _capacities(rows: pd.DataFrame) -> list[str]:
    return list(map(text.capacity, records(rows)))


def capacity_text(rows: pd.DataFrame) -> list[Part]:
    noun, rate, _ = points.work(rows)
    columns: dict[str, Column] = {
        {USERS: "users", RATE: "rate", SPEED: "speed"}[rows["axis"].iloc[0]]: [
            "none" if held == text.MISSING else held for held in _capacities(rows)
        ],
        "at most": ("capacity_high", lambda most: exact(most and float(f"{most:.4g}" if most % 1 else most))),
        "requests": ("requests", exact),
        "knee": ("knee", exact),
        f"{noun}/s": (rate, number),
        "p95 s": ("latency_p95_s", number),
        "watts": ("power_mean_w", number),
    }
    return section(f"Capacity with {rows['slo'].iloc[0]}", rows, columns, at=SHAPE)


def knees_text(rows: pd.DataFrame) -> list[Part]:
    columns: dict[str, Column] = {"knee": ("knee", exact), "peak requests/s": ("peak_requests_per_s", number)}
    return section("Knee: the load beyond which latency grows faster than throughput", rows, columns, at=SHAPE)


def scaling_text(rows: pd.DataFrame) -> Iterator[Part]:
    for baseline, family in rows.groupby("baseline", sort=False):
        columns: dict[str, Column] = {
            "replicas": ("replicas", exact),
            "nodes": each(family, "nodes", exact) if (family["nodes"] > 1).any() else [],
            "capacity": _capacities(family),
            "gain": ("speedup", text.ratio),
            "efficiency": text.intervals(family, "efficiency"),
            "of peak": ("throughput_efficiency", percent),
        }
        yield from section(f"Scaling from {word(baseline)} (measured; 100% is linear)", family, columns, at=SHAPE)


def saturation_text(rows: pd.DataFrame) -> list[Part]:
    columns: dict[str, Column] = {
        "load": ("load", exact),
        "saturated": ("component", word),
        "busy": ("utilization", percent),
        "from": ("full_from", exact),
        "delay in": ("delayed", word),
        "added s": ("added_s", number),
        "share": ("added_share", percent),
    }
    return section("What saturates first, at the first load beyond the capacity or the knee", rows, columns, at=SHAPE)
