"""The summary's tables as lines of text."""

from collections.abc import Iterable, Iterator

import pandas as pd

from wattbench.analysis import text
from wattbench.analysis.derive import points, study
from wattbench.analysis.read import series
from wattbench.analysis.text import Column, Part, exact, milliseconds, notes_of, number, percent, section, word


def _point_notes(repeats: float, valid: bool, left_out: float, slo_met: object, flags: list[str]) -> list[object]:
    if pd.isna(repeats):
        return ["not measured"]
    return [
        "INVALID" if not valid else left_out and f"{text.count(int(left_out), 'invalid repeat')} left out",
        slo_met is False and "misses SLO",
        *flags,
    ]


_POINT_NOTES = "repeats valid repeats_invalid slo_met flags"


def loads_text(targets: pd.DataFrame, means: pd.DataFrame) -> Iterator[Iterable[Part]]:
    yield [
        "Means of n repeats, with reqs requests in all. +/- is half the 95% interval of the figure to its left, "
        "and CV the variation of throughput between repeats. TTFT and TPOT are means in ms, and p95 is latency in s."
    ]
    by_name, works = means.groupby("name").indices, points.work_of_each(means)
    # Every target's rows are written at once, as a DataFrame for each would take longer than all the rest.
    tables = {work: _loads(means, work) for work in set(works.values())}
    for name, state in sorted(targets[["name", "state"]].to_numpy().tolist(), key=lambda pair: text.natural(pair[0])):
        if name in by_name:
            title = word(name) + ("" if state == "complete" else f" ({state})")
            yield [title, tables[works[name]].only(list(map(int, by_name[name])))]


def _loads(means: pd.DataFrame, work: points.Work) -> text.Table:
    noun, rate, efficiency = work
    columns: dict[str, Column] = {
        "n": ("repeats", exact),
        "reqs": ("requests", exact),
        f"{noun}/s": (rate, number),
        "+/-": (f"{rate}_ci", number),
        "CV": (f"{rate}_cv", percent),
        "TTFT": ("ttft_mean_s", milliseconds),
        "TPOT": ("tpot_mean_s", milliseconds),
        "p95": ("latency_p95_s", number),
        "watts": ("power_mean_w", number),
        "per W": (efficiency, number),
        "J/item": ("joules_per_item", number),
        "errors": ("requests_failed", exact),
    }
    return text.table(means, text.axes(means, points.LOAD) | columns, notes_of(means, _POINT_NOTES, _point_notes))


def targets_text(targets: pd.DataFrame) -> Iterator[Part]:
    columns: dict[str, Column] = {
        **({"engine": ("engine", word)} if targets["engine"].nunique() > 1 else {}),
        **{size: (size, exact) for size in ("nodes", "replicas") if (targets[size] > 1).any()},
        "devices": ("devices", exact),
        "precision": ("precision", word),
        "meter": ("power_scope", word),
        "idle W": ("idle_power_w", number),
        "cells": ("cells", exact),
        "state": ("state", word),
    }
    notes = notes_of(
        targets,
        "state cells_planned cells_invalid cells_skipped",
        lambda state, planned, invalid, skipped: [
            state != "complete" and planned > 0 and f"{planned:.0f} planned",
            invalid and f"{invalid} invalid",
            skipped and f"{skipped} skipped",
        ],
    )
    yield from section("Targets", targets, columns, notes)
    hardware = targets.dropna(subset="device_model").groupby("accelerator")["device_model"].unique()
    for accelerator, models in hardware.items():
        yield f"{word(accelerator)}: {', '.join(map(word, models))}"
    versions = targets.dropna(subset=["engine", "engine_version"]).groupby("engine")["engine_version"].unique()
    if len(versions):
        yield "; ".join(f"{word(engine)} {' and '.join(map(word, each))}" for engine, each in versions.items())
    if hidden := series.with_hidden_series(targets):
        yield (
            f"Only the latest series is shown for {', '.join(map(word, hidden))}; --all-series adds those "
            "measured with other settings or before --fresh."
        )


def users_text(means: pd.DataFrame) -> Iterator[Part]:
    pauses = means.dropna(subset="concurrency").fillna({"think_s": 0}).round({"think_s": 6}).groupby("think_s")["name"]
    for think_s, names in pauses:
        yield text.users(float(str(think_s))) + f" ({', '.join(map(word, names.unique()))})" * (len(pauses) > 1)


def side_by_side_text(side: pd.DataFrame, load: study.Load, findings: pd.DataFrame) -> Iterator[Part]:
    noun, rate, efficiency = points.work(side)
    columns: dict[str, Column] = {
        f"{noun}/s": (rate, number),
        "+/-": (f"{rate}_ci", number),
        "watts": ("power_mean_w", number),
        f"{noun}/s/W": (efficiency, number),
        " +/-": (f"{efficiency}_ci", number),
        "J/item": ("joules_per_item", number),
        "errors": ("requests_failed", exact),
    }
    doubts = findings[findings["flag"].isin(["WrongAnswers", "Diverged"])].groupby("name")["flag"].agg(list).to_dict()
    notes = notes_of(
        side,
        f"name state {_POINT_NOTES}",
        lambda name, state, *row: [
            *_point_notes(*row),
            *doubts.get(name, ()),
            state != "complete" and state,
        ],
    )
    yield from section(f"Side by side{text.at(load)}", side, columns, notes)
    if side["power_mean_w"].isna().all():
        yield "No power was measured at this load."
    for warning in study.unlike(side):
        yield word(warning)


def ratios_text(ratios: pd.DataFrame, baseline: str, noun: str) -> Iterator[Part]:
    columns: dict[str, Column] = {"baseline": ("baseline", word)} if ratios["name"].duplicated().any() else {}
    for heading, column in {f"{noun}/s": "speed", "watts": "watts", f"{noun}/s/W": "efficiency"}.items():
        columns[heading] = (f"{column}_ratio", text.ratio)
    notes = notes_of(
        ratios,
        "measured valid complete shared_meter differs",
        lambda measured, valid, complete, shared, differs: [
            not valid and ("no ratio of INVALID figures" if measured else "not measured on both"),
            not complete and "partial",
            shared and "a meter covers more than its target's devices",
            *differs,
        ],
    )
    yield from section(f"Relative to {word(baseline)}, at that load", ratios, columns, notes)
    if ratios["watts_ratio"].notna().any():
        yield f"A ratio of watts is not a ratio of efficiency: that is {noun}/s/W."


def budget_text(scaled: pd.DataFrame, work: points.Work) -> Iterator[Part]:
    columns: dict[str, Column] = {
        "copies": ("copies", exact),
        "devices": ("devices", exact),
        f"{work.noun}/s": (work.rate, number),
        "watts": ("power_mean_w", number),
        f"{work.noun}/s/W": (work.efficiency, number),
    }
    notes = notes_of(
        scaled,
        "valid copies shared_meter state",
        lambda valid, copies, shared, state: [
            not valid and "INVALID",
            not copies and "does not fit",
            shared and "its meter covers more than its own devices",
            state != "complete" and state,
        ],
    )
    yield from section("At an equal device budget (extrapolated, not measured)", scaled, columns, notes)
    if len(scaled):
        yield "Assumes that each copy takes that load and that copies do not slow each other."
