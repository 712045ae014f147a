"""Charts with a bar for each target: efficiency, a workflow's steps, cold start and quality."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate

import pandas as pd

from wattbench.analysis.derive.breakdown import START_PARTS
from wattbench.analysis.derive.fidelity import DIVERGED
from wattbench.analysis.derive.study import SHARED_METER
from wattbench.analysis.report import tips
from wattbench.analysis.report.chart import COLOURS, HALF, THIRD, Axis, BarRow, Bars, Chart, Look, Span, fill
from wattbench.analysis.report.views import View, place
from wattbench.analysis.text import number, word

_SCORE = Axis("Correct answers, %", span=(0, 100), ticks=((0, "0"), (50, "50"), (100, "100")))


def colour(view: View, name: str) -> str:
    """The target's own, or its accelerator's where there are too few to go round."""
    if len(view.targets) <= len(COLOURS):
        return view.look(name).colour
    accelerators = list(dict.fromkeys(target["accelerator"] for target in view.targets.values()))
    return fill(accelerators.index(view.targets[name]["accelerator"])).colour


def chart(view: View, subtitle: str, axis: Axis, rows: Sequence[BarRow], note: str = "") -> Chart:
    width = THIRD if max(len(row.label) for row in rows) <= 12 and len(rows) <= 6 else HALF
    return Chart(view.model, view.title, subtitle, [Bars(axis, rows)], note=note, width=width)


def efficiency(view: View) -> Iterator[Chart]:
    noun, _, metric = view.work
    rows = []
    for name in view.targets:
        if (row := view.best(name, metric) or view.typical(name)) and row[metric] > 0:
            value, half = row[metric], row[f"{metric}_ci"]
            fault = "invalid" if not row["valid"] else "misses SLO" if row["slo_met"] is False else ""
            fault = fault or "wrong answers" * (name in view.wrong) or DIVERGED * (name in view.diverged)
            meter = "shared " * (not SHARED_METER.isdisjoint(row["flags"])) + word(view.targets[name]["power_scope"])
            tip = tips.point(view, row, {metric: f"{noun}/J", "power_mean_w": "W"})
            span = Span(0, value, Look(colour(view, name), hollow=bool(fault)), tip)
            words = f"{number(value)} ({fault or meter})"
            rows.append(BarRow(view.label(name), words, [span], (value - half, value + half)))
    if rows:
        subtitle = ", ".join(filter(None, [place(view.wanted) or "Each at its best load", place(view.shape)]))
        rows.sort(key=lambda row: (row.spans[0].look.hollow, -row.spans[0].end))
        yield chart(view, subtitle, Axis(f"{noun.capitalize()} per joule"), rows, view.warning)


def quality(view: View) -> Iterator[Chart]:
    sets: dict[tuple[str, str], list[BarRow]] = {}  # targets that were asked other questions stand apart
    asked = view.of("answers")
    digests = {(name, row["question_set"]): row["questions"] for name, rows in asked.items() for row in rows}
    for name, rows in view.of("scores").items():
        for row in rows:
            if pd.notna(row["score"]):
                score, low, high = (100 * row[column] for column in ("score", "score_low", "score_high"))
                words = f"{row['correct']:.0f} of {row['marked']:.0f}"
                words += f", {row['errors']:.0f} failed" if row["errors"] else ""
                tip = f"{view.label(name)}\n{score:.1f}% correct; 95% interval {low:.1f}% to {high:.1f}%"
                bar = BarRow(view.label(name), words, [Span(0, score, Look(colour(view, name)), tip)], (low, high))
                sets.setdefault((row["question_set"], digests[name, row["question_set"]]), []).append(bar)
    for (kind, _), bars in sets.items():
        yield chart(view, "The built-in questions" if kind == "Builtin" else "Your questions", _SCORE, bars)


def _stacks(view: View, subtitle: str, stacks: Mapping[str, Mapping[str, float]], order: Sequence[str]) -> Chart:
    """`stacks` has the seconds of each part, by the label of its bar. A part's place in `order` gives its colour."""
    used = {part: fill(index) for index, part in enumerate(order) if any(part in each for each in stacks.values())}
    rows = []
    for label, stack in stacks.items():
        spans = [
            Span(end - seconds, end, used[part], f"{label}\n{part}: {tips.precise(seconds)} s")
            for (part, seconds), end in zip(stack.items(), accumulate(stack.values()), strict=True)
        ]
        rows.append(BarRow(label, f"{number(spans[-1].end)} s", spans))
    return Chart(view.model, view.title, subtitle, [Bars(Axis("Seconds"), rows)], list(used.items()), width=HALF)


def cold_start(view: View) -> Iterator[Chart]:
    stacks = {
        view.label(name): stack
        for name, (row, *_) in view.of("cold_start").items()
        if (stack := {part: row[column] for column, part in START_PARTS.items() if row[column] > 0})
    }
    if stacks:
        yield _stacks(view, "The parts of a cold start", stacks, list(START_PARTS.values()))


def step_order(view: View) -> list[str]:
    return list(dict.fromkeys(word(row["step"]) for rows in view.of("steps").values() for row in rows))


def steps(view: View) -> Iterator[Chart]:
    stacks = {
        f"{view.label(name)}{'' if rows[0]['valid'] else ' (invalid)'}": stack
        for name, rows in view.at_typical(view.of("steps")).items()
        if (stack := {word(row["step"]): row["waited_s"] for row in rows if row["waited_s"] > 0})
    }
    if stacks:
        yield _stacks(view, "A session's time in each step, at the loads in the table", stacks, step_order(view))
