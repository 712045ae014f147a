"""The settings that each tune tried, and what it found. Pure."""

import json
import re
import shlex
from collections.abc import Iterator
from math import inf

import pandas as pd
import yaml

from wattbench.analysis.frames import Row, frame, keyed, records
from wattbench.analysis.read.series import Selection
from wattbench.analysis.text import number
from wattbench.api.documents import Dumper
from wattbench.verdicts import tuning


def trials(selection: Selection, launches: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for about, own, chosen in _tunes(selection, launches):
        for trial in (each for each in own if each["role"] == tuning.TRIAL):
            last = [each for each in own if each["parameters"] == trial["parameters"]][-1]
            again = {"confirmed_score": last["score"]} if last is not trial else {}
            fault = {name: last[name] for name in ("outcome", "reason", "message")}
            best = bool(chosen and chosen["score"] and chosen["parameters"] == trial["parameters"])
            rows.append(trial | about | again | fault | {"best": best})
    return frame(
        rows,
        str="name parameters outcome reason message unit series",
        int="launch cells",
        float="score confirmed_score duration_s",
        bool="best",
    )


def tunes(selection: Selection, launches: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for about, own, chosen in _tunes(selection, launches):
        seconds = sum(each["duration_s"] for each in own)
        row = about | {"objective": own[0]["objective"], "unit": own[0]["unit"], "launches": len(own)}
        row |= {"device_hours": own[0]["devices"] and own[0]["devices"] * seconds / 3600, "hours": seconds / 3600}
        row |= {"lower_bound": False, "note": "no result" if about["state"] == "failed" else "not finished"}
        rows.append(row | (_found(own, chosen) if chosen else {}))
    return frame(
        rows,
        str="name state objective unit parameters variant command note",
        int="launches",
        float="start_score score gain gain_low gain_high hours device_hours",
        bool="lower_bound",
    )


def settings_of(trials: pd.DataFrame) -> dict[str, list[str]]:
    """A column of words for each parameter of one tune's trials."""
    settings = [json.loads(each) for each in trials["parameters"]]
    return {name: [tuning.value_text(each[name]) for each in settings] for name in settings[0]}


def remark_on(trial: Row) -> str:
    outcome = "given up" if trial["outcome"] == tuning.GIVEN_UP else trial["reason"]
    return ", ".join(filter(None, ["start" * (trial["launch"] == 1), "best" * trial["best"], outcome]))


def result_text(tune: Row) -> str:
    spent = f"{tune['launches']} launch{'es' * (tune['launches'] != 1)} and {number(60 * tune['hours'])} min"
    said = f"After {spent}: {tune['note']}."
    if tune["score"]:
        said += f" The confirmed score is {number(tune['score'])} {tune['unit']}."
    if tune["lower_bound"]:
        said += " It held the heaviest load that was allowed, so better settings could not show; allow more."
    return said


def _found(launches: list[Row], chosen: Row) -> Row:
    start, gain = tuning.confirmed(launches, tuning.START), tuning.gain(launches)
    variant, words = json.loads(chosen["variant"]), chosen["command"]
    return {
        "start_score": start and start["score"],
        "score": chosen["score"],
        "gain": 0 if chosen is start else gain and gain.gain,
        "gain_low": gain and gain.low,
        "gain_high": gain and gain.high,
        "lower_bound": chosen["lower_bound"] and bool(chosen["score"]),
        "parameters": chosen["parameters"],
        "variant": "- " + yaml.dump(variant, None, Dumper, sort_keys=False, default_flow_style=True, width=inf).strip(),
        "command": None if words is None else re.sub(r"--port \d+", "--port 8000", shlex.join(words)),
        "note": tuning.in_words(launches),
    }


def _tunes(selection: Selection, launches: pd.DataFrame) -> Iterator[tuple[Row, list[Row], Row | None]]:
    """For each name that is a tune: its name and state, its launches, and the one that stands for it, if any yet."""
    by_tune = keyed(records(launches.sort_values("launch")), "tune")
    attempts = selection.attempts.dropna(subset="tune").drop_duplicates("name", keep="last")
    for row in records(selection.targets[["name", "state", "series"]].merge(attempts[["name", "tune"]])):
        if own := by_tune.get(row["tune"]):
            chosen = next((each for each in own if each["series"] == row["series"]), None)
            yield {"name": row["name"], "state": row["state"]}, own, chosen
