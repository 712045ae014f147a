"""Repeats reduced to one row for each target and load. Pure."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from wattbench.analysis.derive import evidence
from wattbench.analysis.frames import Row, records
from wattbench.results.schema import AXES, SCHEMAS
from wattbench.results.statistics import t_critical

LOAD = list(AXES)
SHAPE = evidence.SHAPE
METRICS = [field.name for field in SCHEMAS["cells"] if pa.types.is_floating(field.type) and field.name not in LOAD]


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


def work_in(rows: Sequence[Row]) -> Work:
    return work(pd.DataFrame(rows, columns=RATES, dtype=float))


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
