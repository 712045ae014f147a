"""The accelerators against each other, over all models."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from wattbench.analysis.report import tips
from wattbench.analysis.report.chart import WHOLE, Axis, BarRow, Bars, Chart, Look, Span, look
from wattbench.analysis.report.section import Section
from wattbench.analysis.report.views import Row, View, place, size
from wattbench.analysis.text import word


def _charts(shown: Sequence[View]) -> Iterator[Chart]:
    for work in dict.fromkeys(view.work for view in shown):
        rivals = [view for view in shown if view.work == work and view.curves]
        names = sorted({word(view.targets[name]["accelerator"]) for view in rivals for name in view.curves})
        if len(names) < 2 or len({view.model for view in rivals}) < 2:
            continue
        looks = {name: replace(look(index), line="", size=7) for index, name in enumerate(names)}
        speed, energy = f"{work.noun}/s", f"{work.noun}/J"
        panels = [
            _panel(rivals, looks, work.rate, speed, lambda _: 1),
            _panel(rivals, looks, work.rate, f"{speed} for each device", lambda target: target["devices"]),
            _panel(rivals, looks, work.efficiency, energy, lambda _: 1),
        ]
        if panels := [panel for panel in panels if any(row.spans for row in panel.rows)]:
            shapes = {place(view.shape) for view in rivals}
            load = place(rivals[0].wanted) or "Each at its best load"
            subtitle = ", ".join(filter(None, [load, shapes.pop() if len(shapes) == 1 else "lengths vary by model"]))
            unlike = "; ".join(dict.fromkeys(way for view in rivals for way in view.unlike))
            note = unlike and f"Not like for like: {unlike}"
            yield Chart("", "All models", subtitle, panels, list(looks.items()), note, WHOLE)


def _panel(
    shown: Sequence[View], looks: dict[str, Look], metric: str, unit: str, over: Callable[[Row], float | None]
) -> Bars:
    """For each model, the best target of each accelerator. Its figure is divided by what `over` gives."""
    rows = []
    for view in shown:
        best: dict[str, Span] = {}
        for name, target in view.targets.items():
            divisor, accelerator = over(target) or 0, word(target["accelerator"])
            if name not in view.wrong and divisor > 0 and (point := view.best(name, metric)):
                value = point[metric] / divisor
                whose = ", ".join(filter(None, [word(name), size(target), place(point)]))
                if accelerator not in best or value > best[accelerator].end:
                    best[accelerator] = Span(value, value, looks[accelerator], f"{whose}\n{tips.precise(value)} {unit}")
        rows.append(BarRow(view.title, "", list(best.values())))
    return Bars(Axis(unit[0].upper() + unit[1:], log=True), rows)


SECTION = Section(
    "accelerators",
    "Accelerators",
    "The accelerators over all models",
    "Each mark is an accelerator's best target; further right is better. A target that is invalid, misses the SLO or "
    "gives wrong answers has no mark.",
    _charts,
)
