"""Each target across its series in time: its figures at one load, what was changed, and whether that showed. Pure."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from wattbench.analysis.derive import capacity, evidence, points, quality, setups, shifts, study, troubles
from wattbench.analysis.derive.points import LOAD, SHAPE
from wattbench.analysis.frames import Row, frame, groups, note, records
from wattbench.analysis.read.judging import latest_slos
from wattbench.analysis.read.series import Selection
from wattbench.verdicts import SAME_WORK, SLO_KEYS

THRESHOLD = 0.05  # as in `compare`
_WITH_INTERVALS = [*points.RATES, "tokens_per_joule", "items_per_joule", "requests_per_joule"]
FIGURES = [
    *(name + suffix for name in _WITH_INTERVALS for suffix in ("", "_ci")),
    *("ttft_mean_s", "tpot_mean_s", "latency_p95_s", "power_mean_w"),
]
_OF_A_POINT = ["name", *LOAD, "valid", "slo_met"]
_BROKE = {"verdict": "regression", "note": "worse: answers"}
_Repeats = dict[tuple[Any, ...], list[Row]]  # the valid cells of one series, by load


def trend(history: Selection, asked: pd.DataFrame, at: Mapping[str, float] | None = None) -> pd.DataFrame:
    """Targets of one name are one target, whichever run or folder they are in."""
    means = points.points(history.cells)
    if at and len(means):
        study.choose_load(means, at)  # refuses a load that nothing has
    capacities = records(capacity.capacity(history.targets, means, history.cells))
    held = {evidence.key(row): row for row in capacities if row["slo"]}
    figures = {evidence.key(row, LOAD): row for row in records(means, [*_OF_A_POINT, *FIGURES])}
    loads = _loads(history.targets[["name", "target"]].merge(means[_OF_A_POINT]), at or {})
    scores = quality.scores(quality.answers(history.targets, asked))
    wrong = set(scores.loc[scores["wrong_answers"], "name"])
    reasons = {row["name"]: row["reason"] for row in records(troubles.failures(history))}
    pooled = set(troubles.pooled(history.cells)["name"])
    rows = []
    for step in _steps(history, wrong):
        load = loads.get(step["target"], dict.fromkeys(LOAD))
        point = figures.get((step["name"], *load.values()), {})
        within = held.get((step["name"], *(load[axis] for axis in SHAPE)), {})
        remarks = note(
            f"failed ({reasons.get(step['name'])})" if step["state"] == "failed" else None,
            step["state"] == "partial" and "partial",
            step["cells"] and not point and "not measured at this load",
            point and not point["valid"] and "INVALID",
            point.get("slo_met") is False and "misses SLO",
            step["name"] in wrong and "WrongAnswers",
            step["name"] in pooled and "Pooled: several folders hold this series",
            step.get("note"),
        )
        if within.get("valid"):
            step |= {column: within[column] for column in ("slo", "capacity", "lower_bound")}
        rows.append({"valid": False, "lower_bound": False} | step | dict(load) | point | {"note": remarks})
    table = frame(
        rows,
        str="target model name run series state slo verdict changed note",
        int="step cells",
        object="started_at",
        float=" ".join([*LOAD, *FIGURES, "capacity throughput_change"]),
        bool="valid lower_bound",
    )
    return table.astype({"started_at": "datetime64[us, UTC]"})


def _loads(means: pd.DataFrame, at: Mapping[str, float]) -> dict[str, study.Load]:
    """For each target, the load that is valid in most of its series."""
    return {str(target): study.choose_load(rows, {}) for target, rows in means[study.at(means, at)].groupby("target")}


def _steps(history: Selection, wrong: set[str]) -> Iterator[Row]:
    """A series is dated by its first cell, and held to the last one before it that had a valid cell.

    One that begins to give `wrong` answers is a regression at any speed, and nothing is held to it.
    """
    began: dict[Any, Any] = {}
    for rows in (history.skipped, history.attempts, history.cells):
        began |= rows.groupby("name")["started_at"].min().to_dict()
    named = history.targets.assign(started_at=history.targets["name"].map(began))
    settings, repeats = setups.of(history), _repeats(history.cells)
    for name, slo in latest_slos(history.attempts).items():  # it moves the capacity
        settings[name] |= {column: slo[column] for column in SLO_KEYS if slo[column] is not None}
    for family in groups(records(named.sort_values(["model", "target", "started_at"])), ["target"]):
        base: Row | None = None
        for number, target in enumerate(family, 1):
            step = target | {"step": number}
            broke = base is not None and target["name"] in wrong and base["name"] not in wrong
            if base:
                both_measured = bool(target["cells"])
                changes = setups.changes(settings[base["name"]], settings[target["name"]], both_measured=both_measured)
                step["changed"] = "; ".join(map(setups.in_words, changes))
                changed = {change["setting"] for change in changes}
                step |= _BROKE if broke else _against(repeats[base["name"]], repeats.get(target["name"], {}), changed)
            base = target if target["name"] in repeats and not broke else base
            yield step


def _repeats(cells: pd.DataFrame) -> dict[str, _Repeats]:
    found: dict[str, _Repeats] = {}
    for row in records(cells[cells["valid"].eq(True)], ["name", *LOAD, *shifts.COLUMNS]):
        found.setdefault(row["name"], {}).setdefault(tuple(row[axis] for axis in LOAD), []).append(row)
    return found


def _against(base: _Repeats, new: _Repeats, changed: set[str]) -> Row:
    """By the tests of `compare`, over every load that the two share."""
    if unlike := [setting for setting in SAME_WORK if setting in changed]:
        return {"note": f"not compared: it differs in {' and '.join(unlike)}"}
    metrics = [metric for metric in shifts.METRICS if metric != "efficiency" or "power_scope" not in changed]
    matches = [
        shifts.Match("", dict(zip(LOAD, load, strict=True)), rows, new[load], metrics)
        for load, rows in base.items()
        if load in new
    ]
    if not (tests := shifts.tests(matches, THRESHOLD)):
        return {"note": new and "not compared: no valid load in common"}
    moved = {
        verdict: list(dict.fromkeys(test["metric"] for test in tests if test["verdict"] == verdict))
        for verdict in ("regression", "improvement")
    }
    overall = max(
        (test for test in tests if test["metric"] == "throughput"), key=lambda test: test["loads"], default={}
    )
    # Among many loads, chance alone leaves some single one unclear.
    doubt = any(test["verdict"] == "unclear" and test["loads"] == len(matches) for test in tests)
    said = zip(("worse", "better"), moved.values(), strict=True)
    return {
        "throughput_change": overall.get("change"),
        "verdict": next((verdict for verdict, names in moved.items() if names), "unclear" if doubt else "same"),
        "note": note(*(names and f"{how}: {', '.join(names)}" for how, names in said)),
    }


def remark(step: Row) -> str:
    """What to say beside a row of the table."""
    return note(step["note"], step["verdict"] == "unclear" and "within the noise")
