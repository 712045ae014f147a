"""`wattbench trend`: a table for each target, with a row for each of its series."""

from collections.abc import Iterator

import pandas as pd

from wattbench.analysis import text
from wattbench.analysis.derive import points, trend
from wattbench.analysis.frames import records
from wattbench.analysis.text import Column, Part, milliseconds, number, section, word


def render(steps: pd.DataFrame, width: int = 80) -> str:
    if steps.empty:
        return "No results yet."
    legend = (
        "Each row is a series, dated in UTC. TTFT and TPOT are means in ms. The change is in throughput over all the "
        "loads shared with the last valid series before it. Worse and better are said only of a shift of "
        f"{trend.THRESHOLD:.0%} or more that noise cannot explain."
    )
    return text.render([[legend], *(_target(rows) for _, rows in steps.groupby("target", sort=False))], width)


def _target(rows: pd.DataFrame) -> Iterator[Part]:
    noun, rate, efficiency = points.work(rows)
    steps = records(rows)
    columns: dict[str, Column] = {
        "began": ("started_at", lambda time: text.MISSING if pd.isna(time) else f"{time:%Y-%m-%d %H:%M}"),
        f"{noun}/s": (rate, number),
        "+/-": (f"{rate}_ci", number),
        "TTFT": ("ttft_mean_s", milliseconds),
        "TPOT": ("tpot_mean_s", milliseconds),
        "watts": ("power_mean_w", number),
        "per W": (efficiency, number),
        "capacity": list(map(text.capacity, steps)),
        "change": ("throughput_change", text.change),
    }
    notes = ["; ".join(map(word, filter(None, (trend.remark(step), step["changed"])))) for step in steps]
    title = word(steps[0]["target"]) + text.at({axis: steps[0][axis] for axis in points.LOAD})
    yield from section(title, rows, columns, notes, target=None)
