"""Each class of a mix. Every class must meet its SLO alone, so the times of all requests together can hide a miss."""

import math
from collections.abc import Iterator, Sequence

from wattbench.analysis.report import tips
from wattbench.analysis.report.chart import WHOLE, Axis, Chart, Line, Plot, look
from wattbench.analysis.report.section import Section, Table, each, table
from wattbench.analysis.report.views import AXES, Row, View, place
from wattbench.analysis.text import exact, number, percent, remarks, word

_PANELS = {  # the title, the unit, and the factor that gives it
    "slo_attainment": ("Requests within their SLO, %", "%", 100),
    "ttft_p95_s": ("Time to first token, p95, s", "s", 1),
    "tpot_p95_s": ("Time per token, p95, s", "s", 1),
}


def _charts(view: View) -> Iterator[Chart]:
    if not (axis := view.axis):
        return
    found = view.at_shape("classes")
    classes = sorted({row["request_class"] for rows in found.values() for row in rows})
    across = Axis(AXES[axis][0], view.title, levels=True)
    for name, rows in found.items():
        valid = sorted((row for row in rows if row["valid"]), key=lambda row: row[axis])
        plots = []
        for column, (title, unit, factor) in _PANELS.items():
            lines = []
            for index, kind in enumerate(classes):
                own = [row for row in valid if row["request_class"] == kind and math.isfinite(row[column])]
                y = [factor * row[column] for row in own]
                about = [
                    f"{word(kind)}, {place(row)}\n" + remarks(f"{tips.precise(value)} {unit}", row["note"])
                    for row, value in zip(own, y, strict=True)
                ]
                lines += [Line([row[axis] for row in own], y, look(index), about)] if own else []
            plots += [Plot(title, across, Axis(title, view.title, log=unit == "s"), lines)] if lines else []
        if plots and len({row[axis] for row in valid}) > 1:
            legend = [(word(kind), look(index)) for index, kind in enumerate(classes)]
            title, note = f"{view.title}: {view.label(name)}", remarks(*view.faults(name))
            yield Chart(view.model, title, "Each class against load, valid loads only", plots, legend, note, WHOLE)


def _tables(shown: Sequence[View]) -> Iterator[Table]:
    def rows(view: View) -> Iterator[Row]:
        for name, classes in view.at_typical(view.of("classes")).items():
            for row in classes:
                yield {
                    "Target": name,
                    "Class": word(row["request_class"]),
                    "At": place(row),
                    "Requests": exact(row["requests"]),
                    "Median tokens in": number(row["prompt_tokens_p50"]),
                    "Median tokens out": number(row["generated_tokens_p50"]),
                    "TTFT p95, s": number(row["ttft_p95_s"]),
                    "TPOT p95, s": number(row["tpot_p95_s"]),
                    "SLO": word(row["slo"]),
                    "Within it": percent(row["slo_attainment"]),
                    "Notes": remarks(row["note"]),
                }

    return table("Each class, at the target's best load", shown, rows, "Class,At,SLO")


SECTION = Section(
    "mix",
    "Mix",
    "The classes of the mix",
    "A load meets the SLO only if every class does, so the class that falls first sets the capacity.",
    each(_charts),
    _tables,
)
