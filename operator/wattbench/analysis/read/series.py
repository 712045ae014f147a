"""Which series of each target to show, and how far each got. Pure: DataFrames in, DataFrames out.

Every later table is keyed by `name`: the target's name, lengthened where that alone would merge two series.
"""

import json
from dataclasses import dataclass
from typing import Any

import pandas as pd

from wattbench.analysis.frames import Row, keyed, records
from wattbench.analysis.read.trials import confirmed_only
from wattbench.verdicts import ALIKE

FILES_MISSING = "FilesMissing"  # a flag that a cell gets as it is read
_KEY = ["target", "series"]
SETUP = ["devices", "replicas", "vendor", "device_model", *ALIKE]  # what all cells of a series share


@dataclass(frozen=True)
class Selection:
    """`targets` has one row for each series shown; the other tables hold their rows, with a `name` column."""

    targets: pd.DataFrame
    cells: pd.DataFrame
    skipped: pd.DataFrame
    attempts: pd.DataFrame


def select(
    cells: pd.DataFrame, skipped: pd.DataFrame, attempts: pd.DataFrame, *, every: bool = False, empty: bool = False
) -> Selection:
    """The series that each target worked on last, or `every` one with cells, or the `empty` too; never merged."""
    cells, skipped, attempts = confirmed_only(cells, skipped, attempts)
    # An attempt that failed before its series was known has none; it counts against the target's latest.
    if empty:  # in a history it stands alone, or last night's failure would be laid on the night before
        attempts = attempts.fillna({"series": attempts["attempt_id"]})
    events = pd.concat(
        [frame[["run", "model", "accelerator", *_KEY, "started_at"]] for frame in (cells, skipped, attempts)]
    ).sort_values("started_at", na_position="first", kind="stable")
    known = events.dropna(subset="series").drop_duplicates(_KEY, keep="last")
    never = events[~_among(events, known, ["run", "target"])].drop_duplicates(["run", "target"], keep="last")
    found = pd.concat([known, never[never["series"].isna()].assign(series="")], ignore_index=True)
    found["latest"] = ~found.duplicated(["run", "target"], keep="last")
    measured = _among(found, cells, _KEY)
    found["other_series"] = measured.groupby([found["run"], found["target"]], dropna=False).transform("sum") - measured
    targets = found[found["latest"] | (every & measured) | empty].drop(columns="started_at")
    targets = targets.assign(name=_names(targets)).sort_values(["model", "target", "run"], kind="stable")

    names = targets[["name", *_KEY]]
    early = (
        attempts[attempts["series"].isna()]
        .merge(targets.loc[targets["latest"], ["name", "run", "target"]])
        .reset_index(drop=True)
    )
    attempts = pd.concat([attempts.merge(names), early]).sort_values("started_at", ignore_index=True)
    cells, skipped = cells.merge(names), skipped.merge(names)
    targets = _describe(targets, cells, skipped, attempts)
    # An attempt of format 1 succeeded even with no valid cell, and every failed target needs its reason.
    hollow = targets["name"][(targets["state"] == "failed") & (targets["cells"] == targets["cells_invalid"])]
    mistaken = attempts["name"].isin(hollow) & (attempts["outcome"] == "Succeeded")
    attempts.loc[mistaken, ["outcome", "reason", "message"]] = ["Failed", "NoValidCells", "not one cell is valid"]
    return Selection(targets, cells, skipped, attempts)


def with_hidden_series(targets: pd.DataFrame) -> list[str]:
    """The names whose target has measured series that are not among `targets`."""
    measured = targets["cells"] > 0
    shown = measured.groupby([targets["run"], targets["target"]], dropna=False).transform("sum")
    return targets.loc[targets["other_series"] > shown - measured, "name"].tolist()


def settings(selection: Selection) -> dict[str, dict[str, Any]]:
    """The configuration of each name's series, by dotted path, such as `variant.max_num_seqs`."""
    known = selection.attempts.dropna(subset="configuration").groupby("name")["configuration"].last()
    return {str(name): _flat(json.loads(configuration)) for name, configuration in known.items()}


def _flat(tree: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in tree.items():
        found |= _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return found


def _among(rows: pd.DataFrame, others: pd.DataFrame, key: list[str]) -> "pd.Series[bool]":
    return pd.Series(pd.MultiIndex.from_frame(rows[key]).isin(pd.MultiIndex.from_frame(others[key])), rows.index)


def _names(targets: pd.DataFrame) -> "pd.Series[str]":
    shared = targets.groupby("target")["run"].transform("nunique") > 1
    names = targets["target"].mask(shared, targets["run"] + "/" + targets["target"])
    repeated = names.duplicated(keep=False)
    short = names.mask(repeated, names + "@" + targets["series"].str[:8])
    return short.mask(short.duplicated(keep=False), names + "@" + targets["series"])


def _describe(
    targets: pd.DataFrame, cells: pd.DataFrame, skipped: pd.DataFrame, attempts: pd.DataFrame
) -> pd.DataFrame:
    by_name = cells.groupby("name")
    tried = attempts.groupby("name")
    described = targets.set_index("name").join(by_name[[*SETUP, "nodes", "engine_version"]].last())
    described["method"] = described["method"].mask(described["pattern"].notna() & described["method"].isna(), "Whole")
    generated = by_name["output_tokens_per_s"].count().reindex(described.index) > 0
    described["lengths"] = described["lengths"].mask(generated & described["lengths"].isna(), "Forced")  # in format 1
    described["devices"] = described["devices"].fillna(tried["devices"].last())
    described["idle_power_w"] = by_name["idle_power_w"].mean()
    counts: dict[str, pd.Series[Any]] = {
        "cells": by_name.size(),
        "cells_invalid": (~cells["valid"].eq(True)).groupby(cells["name"]).sum(),
        "cells_skipped": skipped.groupby("name").size(),
    }
    for column, count in counts.items():
        described[column] = count.reindex(described.index, fill_value=0).astype(int)
    described["cells_planned"] = tried["cells_planned"].last()
    told = ["name", "outcome", "started_at", "finished_at", "cells_measured", "cells_reused"]
    histories = keyed(records(attempts, told))
    flags = cells.set_index("name")["flags"].explode()
    broken = set(flags.index[flags == FILES_MISSING])
    described["state"] = [
        _state(histories.get(str(name)), held, invalid, is_whole=name not in broken)
        for name, held, invalid in described[["cells", "cells_invalid"]].itertuples()
    ]
    return described.reset_index()


def _state(history: list[Row] | None, held: int, invalid: int, *, is_whole: bool) -> str:
    """`complete`, `failed`, or `partial`: still running, interrupted, killed, or not copied whole."""
    if history is None:
        return "partial"
    last = history[-1]
    # An earlier attempt can outlast a later rival, and finish the work.
    succeeded = [row for row in history if row["outcome"] == "Succeeded"]
    began = last["started_at"]
    done = [row for row in succeeded if not (began and row["finished_at"] and row["finished_at"] < began)]
    if not done:
        return "failed" if last["outcome"] == "Failed" else "partial"
    if not is_whole or held < (done[-1]["cells_measured"] or 0) + (done[-1]["cells_reused"] or 0):
        return "partial"
    return "complete" if held > invalid else "failed"
