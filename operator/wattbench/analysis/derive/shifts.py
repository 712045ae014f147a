"""Which figures moved between two sets of matched cells, beyond their noise. Pure.

A shift counts only if it exceeds the threshold at 95% confidence over all the tests together. Loads are tested singly,
by each value of each axis, and as a whole, since a shift that several share shows through far more noise.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import pandas as pd

from wattbench.analysis import text
from wattbench.analysis.derive import noise
from wattbench.analysis.derive.points import LOAD
from wattbench.analysis.frames import Row, frame, groups
from wattbench.results.statistics import CONFIDENCE, t_critical

LEAST_CHANGE_S = 0.001  # the client's own lag is not flagged below this
METRICS = {  # the first column that the workload has is compared
    "throughput": ("output_tokens_per_s", "items_per_s", "requests_per_s"),
    "ttft": ("ttft_mean_s",),
    "tpot": ("tpot_mean_s",),
    "latency": ("latency_p95_s",),
    "efficiency": ("tokens_per_joule", "joules_per_item"),
}
COLUMNS = [column for columns in METRICS.values() for column in columns]
_MORE_IS_BETTER = {*METRICS["throughput"], "tokens_per_joule"}


@dataclass(frozen=True)
class Match:
    """The valid repeats of one target at one load, before and after."""

    name: str
    load: Mapping[str, float | None]
    base: Sequence[Row]
    new: Sequence[Row]
    metrics: Sequence[str]


def shifts(matches: Sequence[Match], threshold: float) -> pd.DataFrame:
    """A row for each metric of each load and each group of loads. A group's figures are geometric means."""
    return frame(
        tests(matches, threshold),
        str="name where metric column verdict",
        float=" ".join([*LOAD, "base new change change_low change_high"]),
        int="loads",
        bool="noise_assumed",
    )


def tests(matches: Sequence[Match], threshold: float) -> list[Row]:
    singles = [row for match in matches for metric in match.metrics if (row := _single(match, metric))]
    rows = []
    for family in groups(singles, ["name", "column"]):
        found = noise.moderated([row["squares"] for row in family], [row["freedom"] for row in family])
        loads = [
            row | {"error": each.variance * row["weight"], "freedom": each.freedom, "noise_assumed": each.assumed}
            for row, each in zip(family, found, strict=True)
        ]
        rows += [*_groups(loads), *loads]
    confidence = 1 - 2 * (1 - CONFIDENCE) / max(len(rows), 1)  # one-sided, shared out over the tests
    return [row | _verdict(row, threshold, confidence) for row in rows]


def _single(match: Match, metric: str) -> Row | None:
    for column in METRICS[metric]:
        sides = [[math.log(row[column]) for row in rows if row[column]] for rows in (match.base, match.new)]
        if all(sides):
            means = [fmean(side) for side in sides]
            return {
                **match.load,
                "name": match.name,
                "where": text.place(match.load) or "the whole workload",
                "loads": 1,
                "metric": metric,
                "column": column,
                "log_base": means[0],
                "log_new": means[1],
                "squares": sum((value - mean) ** 2 for side, mean in zip(sides, means, strict=True) for value in side),
                "freedom": sum(len(side) - 1 for side in sides),
                "weight": sum(1 / len(side) for side in sides),
            }
    return None


def _groups(loads: list[Row]) -> Iterator[Row]:
    sets: list[tuple[Row, list[Row]]] = [({}, loads)] if len(loads) > 1 else []
    for axis in LOAD:
        sets += [({axis: part[0][axis]}, part) for part in groups(loads, [axis]) if 1 < len(part) < len(loads)]
    for where, part in sets:
        yield {
            **part[0],
            **dict.fromkeys(LOAD) | where,
            "where": text.place(where) or "all loads",
            "loads": len(part),
            **{side: fmean(row[side] for row in part) for side in ("log_base", "log_new")},
            "error": fmean(row["error"] for row in part) / len(part),
            "freedom": min(row["freedom"] for row in part),
        }


def _verdict(row: Row, threshold: float, confidence: float) -> Row:
    base, new, shift = math.exp(row["log_base"]), math.exp(row["log_new"]), row["log_new"] - row["log_base"]
    reach = min(t_critical(row["freedom"], confidence) * math.sqrt(row["error"]), 100)
    low, high = math.expm1(shift - reach), math.expm1(shift + reach)
    negligible = row["metric"] in ("ttft", "latency") and abs(new - base) < LEAST_CHANGE_S
    if negligible or abs(math.expm1(shift)) < threshold:
        verdict = "same"
    elif low < threshold and high > -threshold:
        verdict = "unclear"
    else:
        verdict = "improvement" if (shift > 0) == (row["column"] in _MORE_IS_BETTER) else "regression"
    figures = {"base": base, "new": new, "change": math.expm1(shift), "change_low": low, "change_high": high}
    return figures | {"verdict": verdict}
