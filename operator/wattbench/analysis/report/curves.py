"""Charts with a line for each target: against load, speed against energy, and against replicas."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from wattbench.analysis.report import tips
from wattbench.analysis.report.chart import GREY, HALF, LIMIT, PALE, THIRD, WHOLE, Axis, Chart, Line, Look, Plot, parts
from wattbench.analysis.report.views import AXES, Row, View, is_known, place
from wattbench.analysis.text import exact, remarks

_TIMES = {"ttft": "Time to first token", "tpot": "Time per token", "latency": "Latency"}
_MOST_LINES = 6
_MARKS = {
    "knee": ("knee", Look(GREY, "o", hollow=True, size=13)),
    "capacity": ("most within SLO", Look(GREY, "*", size=11)),
}
_INVALID = Look(GREY, "o", hollow=True)
_FRONTIER, _MISS, _OTHER = Look(PALE, "o", "steps", size=13), Look(GREY, "x", size=7), Look(GREY, "o", size=3)
_NEAR = 0.15  # of a point's values; a cross that is nearer may seem to be drawn on it


def load(view: View) -> Iterator[Chart]:
    if not view.axis or all(len(curve) < 2 for curve in view.curves.values()):
        return
    rows = [row for curve in view.curves.values() for row in curve]
    noun, rate, _ = view.work
    percentile = next((row["slo_percentile"] for row in rows if row["slo_percentile"] in (50, 99)), 95)
    panels = {rate: (f"Throughput, {noun}/s", f"{noun}/s", "")} | {
        f"{time}_p{percentile:.0f}_s": (f"{title}, p{percentile:.0f}, s", "s", f"slo_{time}_s")
        for time, title in _TIMES.items()
    }
    panels = {metric: panel for metric, panel in panels.items() if any(row[metric] > 0 for row in rows)}
    slos = [f"SLO: {slo}" for slo in view.slos if slo != "none"]
    # Where classes have limits of their own, no one line is the limit of all requests together.
    by_class = any(is_known(cells[0]["class_slos"]) for cells in view.of("cells").values())
    across = Axis(AXES[view.axis][0], view.title, levels=True)
    groups = parts(list(view.curves), _MOST_LINES) if panels else []
    for index, names in enumerate(groups, 1):
        plots = []
        for metric, (title, unit, limit) in panels.items():
            lines = [
                line for name in names for line in _curve(view, view.curves[name], view.axis, metric, {metric: unit})
            ]
            lines += [line for name in names for line in _marks(view, name, metric)]
            limits = sorted({row[limit] for row in rows if limit and row[limit] > 0 and not by_class})
            plots.append(Plot(title, across, Axis(title, view.title, log=bool(limit)), lines, limits))
        marks = [key for column, key in _MARKS.items() if any(_marked(view, name, column) for name in names)]
        yield Chart(
            view.model,
            view.title + (f", {index} of {len(groups)}" if len(groups) > 1 else ""),
            " · ".join(filter(None, ["Against load", place(view.shape), *slos])),
            plots,
            [
                *view.keys(names),
                *([("SLO limit", LIMIT)] if any(plot.limits for plot in plots) else []),
                *marks,
                *_invalid(view, names),
            ],
            view.warning,
            WHOLE,
        )


def _curve(view: View, rows: Sequence[Row], across: str, up: str, units: dict[str, str]) -> Iterator[Line]:
    """Solid between valid points, and dotted to the others."""
    look = view.look(rows[0]["name"])
    x, y, half = ([row[column] for row in rows] for column in (across, up, f"{up}_ci"))
    about = [tips.point(view, row, units) for row in rows]
    if not all(row["valid"] for row in rows):
        yield Line(x, y, replace(look, line="dotted", hollow=True), about)
    yield Line(x, [row[up] if row["valid"] else math.nan for row in rows], look, about, half)


def _marked(view: View, name: str, column: str) -> list[Row]:
    level = view.capacity.get(name, {}).get(column)
    return [row for row in view.curves[name] if row["valid"] and row[view.axis] == level]


def _marks(view: View, name: str, metric: str) -> Iterator[Line]:
    for column, (_, look) in _MARKS.items():
        for row in _marked(view, name, column):
            yield Line([row[view.axis]], [row[metric]], replace(look, colour=view.look(name).colour))


def _invalid(view: View, names: Sequence[str]) -> list[tuple[str, Look]]:
    return [] if all(row["valid"] for name in names for row in view.curves[name]) else [("invalid", _INVALID)]


def pareto(rows: Sequence[Row], speed: str, efficiency: str) -> list[Row]:
    """The valid points that no other beats on both counts, fastest first."""
    front: list[Row] = []
    for row in sorted(rows, key=lambda row: (-row[speed], -row[efficiency])):
        if row["valid"] and (not front or row[efficiency] > front[-1][efficiency]):
            front.append(row)
    return front


def frontier(view: View) -> Iterator[Chart]:
    noun, rate, efficiency = view.work
    rows = [row for curve in view.curves.values() for row in curve if row[efficiency] > 0]
    if len(rows) < 2:
        return
    within = [row for row in rows if row["slo_met"] is not False]
    sound = [row for row in within if row["name"] not in view.wrong] or within
    names, front = list(dict.fromkeys(row["name"] for row in rows)), pareto(sound, rate, efficiency)
    many = len(names) > _MOST_LINES
    if many:  # so many lines cannot be told apart, so only the targets on the frontier keep theirs
        names = list(dict.fromkeys(row["name"] for row in front)) or names
    others = [row for row in within if row["name"] not in names and row["valid"]]
    # A saturated server does the same work at a heavier load, so a cross would lie on top of its best point.
    bests = [*front, *(best for name in names for each in (rate, efficiency) if (best := view.best(name, each)))]
    missed = [
        row
        for row in rows
        if row["name"] in names and row["slo_met"] is False
        if not any(
            all(abs(row[each] - best[each]) < _NEAR * best[each] for each in (rate, efficiency)) for best in bests
        )
    ]
    units = {rate: f"{noun}/s", efficiency: f"{noun}/J"}

    def line(chosen: Sequence[Row], look: Look) -> Line:
        about = [tips.point(view, row, units) for row in chosen]
        return Line([row[rate] for row in chosen], [row[efficiency] for row in chosen], look, about)

    lines = [line(front, _FRONTIER), line(others, _OTHER)]
    for name in names:
        if crosses := [row for row in missed if row["name"] == name]:
            lines.append(line(crosses, replace(_MISS, colour=view.look(name).colour)))
        if met := [row for row in within if row["name"] == name]:
            lines += _curve(view, met, rate, efficiency, units)
    keys = {"frontier": (front, _FRONTIER), "other targets": (others, _OTHER), "misses SLO": (missed, _MISS)}
    title = f"{noun.capitalize()}/J"
    plot = Plot(title, Axis(f"Throughput, {noun}/s", log=True), Axis(title, log=True), lines, height=3.2 if many else 2)
    yield Chart(
        view.model,
        view.title,
        ", ".join(filter(None, ["Speed against energy", place(view.shape)])),
        [plot],
        [*view.keys(names), *((key, look) for key, (found, look) in keys.items() if found), *_invalid(view, names)],
        view.warning,
        HALF if many else THIRD,
    )


def scaling(view: View) -> Iterator[Chart]:
    for baseline, rows in view.families.items():
        by_slo = any(row["capacity"] > 0 for row in rows)
        replicas = [row["replicas"] for row in rows]
        values = [row["capacity"] if by_slo else view.capacity[row["name"]]["peak_requests_per_s"] for row in rows]
        if not any(value > 0 for value in values):
            continue
        bounded = by_slo and any(row["lower_bound"] for row in rows)
        title = f"{AXES[rows[0]['axis']][0]} within the SLO" if by_slo else "Peak requests/s"
        words = [
            remarks(
                "≥ " * (by_slo and row["lower_bound"]) + exact(float(f"{value:.4g}")),
                not row["valid"] and "invalid",
                row["name"] in view.wrong and "wrong answers",
            )
            for row, value in zip(rows, values, strict=True)
        ]
        about = [f"{view.label(row['name'])}\n{title}: {text}" for row, text in zip(rows, words, strict=True)]
        look = view.look(rows[0]["name"])
        linear = Line(replicas, [values[0] * count / replicas[0] for count in replicas], LIMIT)
        measured = Line(replicas, values, replace(look, line="") if bounded else look, about, words=words)
        across = Axis("Replicas", span=(0, 1.2 * replicas[-1]), ticks=tuple((each, exact(each)) for each in replicas))
        yield Chart(
            view.model,
            f"{view.title}, from {view.label(baseline) if baseline in view.targets else baseline}",
            ", ".join(filter(None, ["Replica scaling", place(view.shape)])),
            [Plot(title, across, Axis(title), [linear, measured])],
            [("measured", look), ("linear", LIMIT)],
            "≥ is a lower bound, and says nothing sure of scaling; a search finds the capacity" if bounded else "",
            HALF,
        )
