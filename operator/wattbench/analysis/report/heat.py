"""Each target's throughput over the whole matrix."""

import math
from collections.abc import Iterator

from wattbench.analysis.report import tips
from wattbench.analysis.report.chart import NARROW_HEAT, THIRD, WHOLE, Axis, Chart, Heat, Tile
from wattbench.analysis.report.views import AXES, View, is_at, is_known, place
from wattbench.analysis.text import exact, number

_SECOND_AXES = ("output_tokens", "batch_size", "input_tokens")


def matrix(view: View) -> Iterator[Chart]:
    every = [row for rows in view.of("points").values() for row in rows]
    varied = (axis for axis in _SECOND_AXES if len({row[axis] for row in every if is_known(row[axis])}) > 1)
    if not view.axis or not (across := next(varied, None)):
        return
    noun, rate, _ = view.work
    fixed = {axis: value for axis, value in view.shape.items() if axis != across}
    for name, points in view.of("points").items():
        if not (rows := [row for row in points if is_at(row, fixed) and row[rate] > 0 and is_known(row[across])]):
            continue
        columns, levels = (sorted({row[axis] for row in rows}) for axis in (across, view.axis))
        tiles = {
            (columns.index(row[across]), levels.index(row[view.axis])): Tile(
                row[rate] if row["valid"] else math.nan,
                number(row[rate]) + ("✕" if not row["valid"] else "†" if row["slo_met"] is False else ""),
                tips.point(view, row, {rate: f"{noun}/s"}),
            )
            for row in rows
        }
        legend = {"✕ invalid": any(not row["valid"] for row in rows)}
        legend["† misses the SLO"] = any(row["valid"] and row["slo_met"] is False for row in rows)
        legend["wrong answers"] = name in view.wrong
        unit = f"{noun.capitalize()}/s"
        heat = Heat(
            Axis(unit, log=True),
            AXES[across][0],
            list(map(exact, columns)),
            AXES[view.axis][0],
            list(map(exact, levels)),
            tiles,
        )
        yield Chart(
            view.model,
            f"{view.title}: {view.label(name)}",
            ", ".join(filter(None, [unit, place(fixed)])),
            [heat],
            note=" · ".join(words for words, needed in legend.items() if needed),
            width=THIRD if heat.letters * len(columns) <= NARROW_HEAT else WHOLE,
        )
