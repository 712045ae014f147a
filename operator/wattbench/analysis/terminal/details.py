"""The part of the summary that looks closely at one load of each target. A section with no data is empty."""

from collections.abc import Iterable, Iterator

import pandas as pd

from wattbench.analysis.derive import breakdown, classes, saturation, study
from wattbench.analysis.derive.evidence import LEVELS, RATE, SPEED, USERS, bounds_a_rate
from wattbench.analysis.derive.points import LOAD, SHAPE
from wattbench.analysis.derive.tables import Derived
from wattbench.analysis.terminal.answers import scores_text
from wattbench.analysis.terminal.capacity import capacity_text, knees_text, saturation_text, scaling_text
from wattbench.analysis.terminal.nodes import nodes_text
from wattbench.analysis.terminal.times import split_text, workflow_text
from wattbench.analysis.text import Column, Part, exact, milliseconds, number, percent, section, word


def at_load(results: Derived, side: pd.DataFrame, load: study.Load) -> Iterator[Iterable[Part]]:
    """Raw tables are read for the few cells that are shown, and no others."""
    means = results.points
    # A target that was not measured at this load is shown at its own heaviest.
    ranked = means.assign(here=study.at(means, load)).sort_values(["here", "valid"], kind="stable")
    chosen = ranked.drop_duplicates("name", keep="last")[["name", *LOAD]]

    def here(rows: pd.DataFrame) -> pd.DataFrame:
        return _among(rows, chosen)

    def of_interest(rows: pd.DataFrame) -> pd.DataFrame:
        return rows[rows["capacity"].notna() | rows.index.isin(_among(rows, chosen[["name", *SHAPE]]).index)]

    capacity, cells = results.capacity, results.selection.cells
    judged = capacity["slo"].notna()
    for _, rows in capacity[judged].groupby(["slo", "axis"], sort=False):
        yield capacity_text(rows)
    yield knees_text(of_interest(capacity[~judged]))
    yield scaling_text(of_interest(results.scaling))
    strained = capacity[judged | capacity["name"].isin([*results.scaling["name"], *results.sessions["name"]])]
    yield saturation_text(saturation.saturation(results, results.selection, means, of_interest(strained)))
    loads = cells.assign(capacity=cells[USERS].fillna(cells[RATE]).fillna(cells[SPEED]))[~bounds_a_rate(cells)]
    held = _among(loads, capacity.dropna(subset="capacity")[["name", *SHAPE, "capacity"]])
    shown = pd.concat([held, here(cells[~cells["name"].isin(held["name"])])])
    yield classes_text(classes.classes(results, shown))
    yield cache_text(_among(means, shown[["name", *LOAD]]))
    yield nodes_text(shown)
    yield utilization_text(breakdown.utilization(results, shown))
    yield workflow_text(here(results.sessions), breakdown.steps(results, here(cells)))
    yield split_text(here(results.latency_split))
    yield scores_text(results.scores, side)


def _among(rows: pd.DataFrame, keys: pd.DataFrame) -> pd.DataFrame:
    kinds = {column: "str" if column == "name" else "float" for column in keys.columns}
    found = rows[list(kinds)].astype(kinds).merge(keys.astype(kinds).drop_duplicates(), how="left", indicator=True)
    return rows[(found["_merge"] == "both").to_numpy()]


def classes_text(rows: pd.DataFrame) -> list[Part]:
    columns: dict[str, Column] = {
        "class": ("request_class", word),
        "reqs": ("requests", exact),
        "in": ("prompt_tokens_p50", number),
        "out": ("generated_tokens_p50", number),
        "TTFT": ("ttft_p95_s", milliseconds),
        "TPOT": ("tpot_p95_s", milliseconds),
        "good": ("slo_attainment", percent),
    }
    title = "Classes, at the capacity where there is one (median tokens, and p95 times in ms)"
    return section(title, rows, columns, at=LEVELS)


def cache_text(rows: pd.DataFrame) -> list[Part]:
    columns: dict[str, Column] = {
        "offered": ("offered_hit_rate", percent),
        "served": ("prefix_cache_hit_rate", percent),
    }
    title = "Prompt tokens that the workload offers to the prefix cache, and that the server says it served"
    return section(title, rows[rows["offered_hit_rate"] > 0], columns, at=LOAD)


def utilization_text(rows: pd.DataFrame) -> list[Part]:
    columns: dict[str, Column] = {
        "component": ("component", word),
        "devices": ("devices", exact),
        "mean": ("utilization", percent),
        "busiest": ("utilization_max", percent),
    }
    return section("Device utilisation, at the capacity where there is one", rows, columns, at=LOAD)
