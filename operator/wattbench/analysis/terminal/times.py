"""The summary's sections on where the time goes: in a workflow, a request and a cold start."""

from collections.abc import Iterator

import pandas as pd

from wattbench.analysis import text
from wattbench.analysis.derive import breakdown
from wattbench.analysis.derive.points import LOAD
from wattbench.analysis.frames import records
from wattbench.analysis.text import Column, Part, exact, milliseconds, number, percent, section, word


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


def cold_start_text(rows: pd.DataFrame) -> list[Part]:
    parts = breakdown.START_PARTS | {"total_s": "total", "warm_request_s": "warm"}
    columns: dict[str, Column] = {label.split()[0]: (part, number) for part, label in parts.items()}
    return section("Cold start in s (first and warm are one short request each)", rows, columns)
