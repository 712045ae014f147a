"""The summary's sections on capacity, where the time goes and the answers. Each is empty where it has no data."""

from collections.abc import Iterable, Iterator

import pandas as pd

from wattbench.analysis import text
from wattbench.analysis.derive import breakdown, classes, points, saturation, study
from wattbench.analysis.derive.evidence import LEVELS, RATE, SPEED, USERS
from wattbench.analysis.derive.points import LOAD, SHAPE
from wattbench.analysis.derive.tables import Derived
from wattbench.analysis.frames import groups, records
from wattbench.analysis.terminal.nodes import nodes_text
from wattbench.analysis.terminal.saturation import saturation_text
from wattbench.analysis.text import Column, Part, each, exact, milliseconds, notes_of, number, percent, section, word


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
    loads = cells.assign(capacity=cells[USERS].fillna(cells[RATE]).fillna(cells[SPEED]))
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


def _capacities(rows: pd.DataFrame) -> list[str]:
    return [">=" * row["lower_bound"] + exact(row["capacity"]) for row in records(rows)]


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
            "efficiency": _intervals(family, "efficiency"),
            "of peak": ("throughput_efficiency", percent),
        }
        yield from section(f"Scaling from {word(baseline)} (measured; 100% is linear)", family, columns, at=SHAPE)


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


def workflow_text(sessions: pd.DataFrame, steps: pd.DataFrame) -> Iterator[Part]:
    for session in records(sessions):
        load = {axis: session[axis] for axis in LOAD}
        rows = steps[steps["name"] == session["name"]]
        columns: dict[str, Column] = {
            "step": ("step", word),
            "calls": ("calls_per_session", exact),
            "seconds": ("time_s", number),
            "share": ("share", percent),
            "tokens in": ("prompt_tokens", number),
            "tokens out": ("generated_tokens", number),
        }
        tokens = [number(session[f"{kind}_tokens_per_session"]) for kind in ("prompt", "generated")]
        title = (
            f"Workflow of {word(session['name'])}{text.at(load)}{'' if session['valid'] else ' (INVALID)'}: a session "
            f"takes {number(session['latency_mean_s'])} s (p95 {number(session['latency_p95_s'])} s)"
            + ("" if tokens[1] == text.MISSING else ", with {} tokens in and {} out".format(*tokens))
        )
        yield from section(title, rows, columns, [], target=None) or [title]


def split_text(rows: pd.DataFrame) -> list[Part]:
    parts = ("queue", "prefill", "decode", "other", "latency")
    columns: dict[str, Column] = {part: (f"{part}_s", milliseconds) for part in parts}
    return section("Mean latency in ms, split by the server's own metrics", rows, columns, at=LOAD)


def scores_text(scores: pd.DataFrame, side: pd.DataFrame | None) -> Iterator[Part]:
    columns: dict[str, Column] = {
        "questions": ("question_set", word),
        "right": [f"{row['correct']}/{row['marked']}" for row in records(scores)],
        "score": ("score", percent),
        "95% interval": _intervals(scores, "score"),
    }
    if side is not None:
        noun, rate, _ = points.work(side)
        speeds = side.loc[side["valid"].eq(True), ["name", rate]]
        columns[f"{noun}/s"] = each(scores.merge(speeds, how="left"), rate, number)
    notes = notes_of(
        scores, "wrong_answers errors", lambda wrong, errors: [wrong and "WrongAnswers", errors and f"{errors} failed"]
    )
    yield from section(
        "Answers" if side is None else "Answers, beside the speed at the side-by-side load", scores, columns, notes
    )
    for family in groups(records(scores), ["model", "question_set"]):
        if len({row["digest"] for row in family}) > 1:
            model = word(family[0]["model"])
            yield f"Not like for like: the targets of {model} were asked other questions."


def agreement_text(pairs: pd.DataFrame) -> list[Part]:
    rows = pairs[pairs["name"] == pairs.groupby(["model", "question_set"])["name"].transform("first")]
    columns: dict[str, Column] = {
        "with": ("name", word),
        "questions": ("question_set", word),
        "same": [f"{row['identical']}/{row['compared']}" for row in records(rows)],
        "95% interval": _intervals(rows, "agreement"),
        "prefix": ("common_prefix", percent),
    }
    return section(
        "Agreement of greedy outputs (prefix: the share of text before they part)", rows, columns, target="other"
    )


def _intervals(rows: pd.DataFrame, column: str) -> list[str]:
    return [text.between(row[f"{column}_low"], row[f"{column}_high"]) for row in records(rows)]


def cold_start_text(rows: pd.DataFrame) -> list[Part]:
    parts = breakdown.START_PARTS | {"total_s": "total", "warm_request_s": "warm"}
    columns: dict[str, Column] = {label.split()[0]: (part, number) for part, label in parts.items()}
    return section("Cold start in s (first and warm are one short request each)", rows, columns)
