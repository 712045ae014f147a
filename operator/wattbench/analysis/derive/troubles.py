"""What went wrong with each target: its flags, its skipped cells and its failed attempts. Pure."""

import pandas as pd

from wattbench.analysis.derive.points import LOAD
from wattbench.analysis.read.series import Selection

_POOLED = (
    "several folders hold this series, and their cells are averaged as repeats; if the server changed between them, "
    "give one folder, or use `wattbench compare`"
)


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
