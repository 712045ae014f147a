"""The report's section on each target across its series in time."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain

from wattbench.analysis import text
from wattbench.analysis.derive import points, trend
from wattbench.analysis.frames import keyed, records
from wattbench.analysis.report import chart
from wattbench.analysis.report.chart import Axis, Chart, Line, Look, Plot
from wattbench.analysis.report.section import Section, Table, table
from wattbench.analysis.report.views import Row, View, place
from wattbench.analysis.text import milliseconds, number, word

_MOST_TICKS, _MOST_ROWS = 4, 60
_CHANGED = Look(chart.INK, "o", hollow=True, size=11)


def _histories(shown: Sequence[View]) -> dict[int, list[list[Row]]]:
    """The steps of each target that has several, under the `id` of the first view that shows it."""
    targets = shown[0].results.targets if shown else None
    if targets is None or not (targets["other_series"].any() or targets["target"].duplicated().any()):
        return {}
    left = {name: steps for name, steps in keyed(records(shown[0].results.trend), "target").items() if steps[1:]}
    return {
        id(view): [steps for row in view.targets.values() if (steps := left.pop(row["target"], None))] for view in shown
    }


def _when(step: Row) -> str:
    return f"{step['started_at']:%Y-%m-%d %H:%M}" if step["started_at"] else text.MISSING


def _charts(shown: Sequence[View]) -> Iterator[Chart]:
    histories = _histories(shown)
    for steps in chain.from_iterable(histories.values()):
        noun, rate, efficiency = points.work_in(steps)
        figures = {rate: f"{noun.capitalize()}/s", efficiency: f"{noun.capitalize()}/J", "capacity": "Capacity"}
        dated = [step for step in steps[:: math.ceil(len(steps) / _MOST_TICKS)] if step["started_at"]]
        ticks = tuple((step["step"], f"{step['started_at']:%b %d}") for step in dated)
        across = Axis("Series, in order of time", span=(0.5, len(steps) + 0.5), ticks=ticks)
        panels = [
            Plot(title, across, Axis(title, group=steps[0]["target"]), lines)
            for column, title in figures.items()
            if (lines := _lines(steps, column, title))
        ]
        legend = [("something changed", _CHANGED)] * any(step["changed"] for step in steps)
        if panels:
            width = min(chart.WHOLE, chart.HALF * len(panels))
            yield Chart(steps[0]["model"], word(steps[0]["target"]), place(steps[0]), panels, legend, width=width)


def _lines(steps: list[Row], column: str, title: str) -> list[Line]:
    """The line breaks before a series that could not be compared with the last."""

    def line(own: list[Row], look: Look, spread: Sequence[float] = ()) -> Line:
        tips = [
            text.remarks(f"{_when(step)}: {_figure(step, column)} {title}", trend.remark(step), step["changed"])
            for step in own
        ]
        return Line([step["step"] for step in own], [step[column] for step in own], look, tips, spread)

    drawn = [step for step in steps if step[column] is not None and (step["valid"] or column == "capacity")]
    stretches: list[list[Row]] = []
    for step in drawn:
        if not (stretches and step["verdict"]):
            stretches.append([])
        stretches[-1].append(step)
    lines = [line(own, chart.look(0), [step.get(f"{column}_ci") or math.nan for step in own]) for own in stretches]
    changed = [step for step in drawn if step["changed"]]
    return [line(changed, _CHANGED), *lines] if changed else lines


def _figure(step: Row, column: str) -> str:
    return text.capacity(step) if column == "capacity" else number(step[column])


def _tables(shown: Sequence[View]) -> Iterator[Table]:
    histories = _histories(shown)

    def rows(view: View) -> Iterator[Row]:
        for steps in histories.get(id(view), []):
            noun, rate, efficiency = points.work_in(steps)
            for step in steps[-_MOST_ROWS:]:
                yield {
                    "Series of": step["target"],
                    "Began (UTC)": _when(step),
                    "Load": place(step),
                    f"{noun.capitalize()}/s": number(step[rate]),
                    "TTFT, ms": milliseconds(step["ttft_mean_s"]),
                    "TPOT, ms": milliseconds(step["tpot_mean_s"]),
                    f"{noun.capitalize()}/J": number(step[efficiency]),
                    "Capacity": _figure(step, "capacity"),
                    "Change": text.change(step["throughput_change"]),
                    "What changed": word(step["changed"]),
                    "Notes": trend.remark(step),
                }

    is_cut = any(len(steps) > _MOST_ROWS for own in histories.values() for steps in own)
    caption = f"The latest {_MOST_ROWS} series of each target" if is_cut else "Each series"
    return table(caption, shown, rows, words="Began (UTC),Load,What changed")


SECTION = Section(
    "trend",
    "Trend",
    "Each target over time",
    "One point for each series: a run of the target under one set of settings. The change is in throughput, over all "
    f"the loads shared with the last valid series. Worse and better mean a shift of {trend.THRESHOLD:.0%} or more that "
    "noise cannot explain.",
    _charts,
    _tables,
)
