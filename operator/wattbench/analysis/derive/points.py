"""Repeats reduced to one row for each target and load, and what went wrong on the way. Pure."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from wattbench.analysis.derive import evidence
from wattbench.analysis.frames import records
from wattbench.analysis.read.series import Selection
from wattbench.results.schema import AXES, SCHEMAS
from wattbench.results.statistics import t_critical

LOAD = list(AXES)
SHAPE = evidence.SHAPE
METRICS = [field.name for field in SCHEMAS["cells"] if pa.types.is_floating(field.type) and field.name not in LOAD]
_POOLED = (
    "several folders hold this series, and their cells are averaged as repeats; if the server changed between them, "
    "give one folder, or use `wattbench compare`"
)


class Work(NamedTuple):
    """What a workload produces, and the columns of `points` that give it for each second and each joule."""

    noun: str
    rate: str
    efficiency: str


WORKS = [
    Work("tokens", "output_tokens_per_s", "tokens_per_joule"),
    *(Work(noun, f"{noun}_per_s", f"{noun}_per_joule") for noun in ("items", "requests")),
]
RATES = [kind.rate for kind in WORKS]


def work(rows: pd.DataFrame) -> Work:
    """Tokens where any were generated; else items, for an encoder; else requests."""
    return next((kind for kind in WORKS if (rows[kind.rate].to_numpy(float) > 0).any()), WORKS[0])


def work_of_each(rows: pd.DataFrame) -> dict[str, Work]:
    """The same for each name."""
    made = (rows[RATES] > 0).groupby(rows["name"]).any()
    return {name: WORKS[place] for name, place in zip(made.index, made.to_numpy().argmax(axis=1), strict=True)}


def in_means(cells: pd.DataFrame) -> "pd.Series[bool]":
    """The valid repeats of each load, or all of them where none is valid."""
    valid = cells["valid"].eq(True)
    return valid | ~valid.groupby([cells[column] for column in ("name", *LOAD)], dropna=False).transform("any")


def points(cells: pd.DataFrame) -> pd.DataFrame:
    """For each `name` and load: every metric's mean, with `METRIC_ci` (half its 95% interval) and `METRIC_cv`.

    Invalid repeats are left out and counted in `repeats_invalid`. Where no repeat is valid, the figures are those of
    the invalid ones and `valid` is false. `requests_failed` and `flags` cover every repeat.

    `requests` counts those of the repeats in the means. The closed loops that bound a rate are no points of its curve.
    """
    curves = evidence.curves(cells)
    cells = cells[~evidence.bounds_a_rate(cells)]
    grouped = cells.groupby(["name", *LOAD], dropna=False)
    point = grouped.ngroup()
    valid = cells["valid"].eq(True)
    used = in_means(cells)
    answered = cells["requests_ok"].where(cells["requests_ok"] > 0)
    metrics = cells[METRICS].assign(
        items_per_joule=1 / cells["joules_per_item"].where(cells["joules_per_item"] > 0),
        requests_per_joule=cells["requests_per_s"] / cells["power_mean_w"].where(cells["power_mean_w"] > 0),
        prompt_tokens_per_request=cells["prompt_tokens"] / answered,
        generated_tokens_per_request=cells["output_tokens_per_s"] / cells["requests_per_s"],
    )
    figures = metrics[used].groupby(point)
    mean, deviation, count = figures.mean(), figures.std(), figures.count()
    critical = np.array([np.nan, np.nan, *map(t_critical, range(1, int(count.to_numpy().max(initial=1))))])
    loads = cells[["name", *LOAD]].groupby(point).first()
    met = [evidence.is_met(curves, row) for row in records(loads)] if curves else None
    flags = cells["flags"].explode().dropna()
    found = flags.groupby(point[flags.index].to_numpy()).agg(lambda names: sorted(set(names))).to_dict()
    facts = pd.DataFrame(
        {
            "repeats": used.groupby(point).sum(),
            "repeats_invalid": (~valid).groupby(point).sum(),
            "valid": valid.groupby(point).any(),
            "requests_failed": cells["requests_failed"].groupby(point).sum(min_count=1),
            "requests": (cells["requests_ok"] + cells["requests_failed"])[used].groupby(point).sum(),
            "slo_met": pd.Series(met, mean.index, dtype="boolean"),
            "flags": pd.Series([found.get(index, []) for index in mean.index], mean.index, dtype=object),
        }
    )
    return pd.concat(
        [
            loads,
            facts,
            mean,
            (deviation * critical[count.to_numpy(dtype=int)] / count**0.5).add_suffix("_ci"),
            (deviation / mean.abs().where(mean != 0)).add_suffix("_cv"),
        ],
        axis=1,
    ).reset_index(drop=True)


def findings(selection: Selection) -> pd.DataFrame:
    """For each `name` and flag: how many cells have it, how many of those are invalid, and the latest evidence."""
    told = ["name", *LOAD, "repeat", "valid", "flags", "findings", "driver_version", "engine_version", "started_at"]
    cells = selection.cells[told].sort_values("started_at")
    rows = [
        (name, flag, not valid, evidence[index] if evidence is not None and index < len(evidence) else None)
        for name, valid, flags, evidence in cells[["name", "valid", "flags", "findings"]].to_numpy().tolist()
        for index, flag in enumerate(() if flags is None else flags)
    ]
    # No single attempt need have seen both: the cells may come from two folders.
    mixed = {name for name, flag, *_ in rows if flag == "MixedEnvironment"}
    for column in ("driver_version", "engine_version"):
        for name, versions in cells.dropna(subset=column).groupby("name")[column].unique().items():
            if len(versions) > 1 and name not in mixed:
                mixed.add(name)
                text = f"{column} differs between cells ({', '.join(sorted(versions))}); measure anew with --fresh"
                rows += [(name, "MixedEnvironment", not valid, text) for valid in cells["valid"][cells["name"] == name]]
    rows += [(name, "Pooled", not valid, _POOLED) for name, valid in pooled(cells)[["name", "valid"]].to_numpy()]
    flagged = pd.DataFrame(rows, columns=["name", "flag", "invalid", "finding"])
    return flagged.groupby(["name", "flag"], as_index=False).agg(
        cells=("invalid", "size"), cells_invalid=("invalid", "sum"), finding=("finding", "last")
    )


def pooled(cells: pd.DataFrame) -> pd.DataFrame:
    """The cells that several folders each measured. One folder holds each cell once."""
    return cells[cells.duplicated(["name", *LOAD, "repeat"], keep=False)]


def skips(selection: Selection) -> pd.DataFrame:
    """How many cells of each `name` were skipped for each reason, with the latest message."""
    grouped = selection.skipped.sort_values("started_at").groupby(["name", "reason"], as_index=False, dropna=False)
    return grouped.agg(cells=("series", "size"), message=("message", "last"))


def failures(selection: Selection) -> pd.DataFrame:
    """How many attempts of each `name` failed for each reason, with the latest message and log."""
    failed = selection.attempts[selection.attempts["outcome"] == "Failed"]
    counts = failed.groupby(["name", "reason"], dropna=False)["outcome"].transform("size")
    last = failed.assign(attempts=counts).drop_duplicates(["name", "reason"], keep="last")
    return last.sort_values("name", kind="stable", ignore_index=True)[["name", "reason", "attempts", "message", "log"]]
