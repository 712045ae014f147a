"""For each view: the fastest target, the most efficient, and the smallest that meets the SLO.

Only valid points within the SLO can win. Whatever else weakens a choice is said beside it.
"""

from dataclasses import dataclass, field

import pandas as pd

from wattbench.analysis.derive.fidelity import DIVERGED
from wattbench.analysis.derive.study import SHARED_METER
from wattbench.analysis.report.views import Row, View, on_cpu, place, size
from wattbench.analysis.text import exact, number, word


@dataclass(frozen=True)
class Pick:
    """Without a `name` nothing could be chosen, and `detail` says why."""

    name: str | None
    label: str = ""
    figure: str = ""
    detail: str = ""
    doubts: list[str] = field(default_factory=list)
    feel: str = ""  # what users and the power bill see at that load


@dataclass(frozen=True)
class Answer:
    view: View
    fastest: Pick
    efficient: Pick
    smallest: Pick
    left_out: list[str]


def answer(view: View) -> Answer:
    noun, rate, efficiency = view.work
    reasons = {name: why for name in view.targets if (why := _why_not(view, name))}
    left_out = [
        f"{some(view, [name for name in reasons if reasons[name] == why])} ({why})"
        for why in dict.fromkeys(reasons.values())
    ]
    return Answer(view, _best(view, rate, f"{noun}/s"), _best(view, efficiency, f"{noun}/J"), _smallest(view), left_out)


def some(view: View, names: list[str]) -> str:
    labels = list(map(view.label, names))
    return ", ".join(labels) if len(labels) <= 3 else f"{', '.join(labels[:2])} and {len(labels) - 2} more"


def interval(row: Row, metric: str) -> str:
    half = row[f"{metric}_ci"]
    return number(row[metric]) + (f" ± {_as_precise(half, row[metric])}" if pd.notna(half) else "")


def _as_precise(half: float, mean: float) -> str:
    digits = len(number(mean).partition(".")[2])
    return f"{half:,.{digits}f}" if round(half, digits) else f"{half:.1g}"


def _entrants(view: View) -> list[str]:
    """A target that talks nonsense wins nothing, unless all the usable ones do."""
    sound = [name for name in view.targets if name not in view.wrong]
    return sound if any(map(view.usable, sound)) else list(view.targets)


def _why_not(view: View, name: str) -> str | None:
    if view.usable(name):
        return None if name in _entrants(view) else "wrong answers"
    if not (rows := view.asked(name)):
        return "failed" if view.targets[name]["state"] == "failed" else "not measured at this load"
    return "SLO missed" if any(row["valid"] for row in rows) else "no valid cell"


def _nobody(view: View) -> Pick:
    rows = [row for name in view.targets for row in view.asked(name)]
    if any(row["valid"] for row in rows):
        return Pick(None, detail="None meets the SLO")
    return Pick(None, detail="No valid measurement" if rows else "Not measured")


def _best(view: View, metric: str, unit: str) -> Pick:
    found = [row for name in _entrants(view) if (row := view.best(name, metric))]
    if not found:
        return Pick(None, detail="Not measured") if any(map(view.usable, view.targets)) else _nobody(view)
    first, *others = sorted(found, key=lambda row: -row[metric])
    name, doubts = first["name"], _doubts(view, first)
    detail = [size(view.targets[name]), place({view.axis: first[view.axis]}) if view.axis else ""]
    detail.append("tuned" * (name in view.of("tunes")))
    if others:
        detail.append(_lead(view, first, others[0], metric))
    if close := [row for row in others if first[metric] - row[metric] <= _reach(first, metric) + _reach(row, metric)]:
        doubts.insert(0, f"too close to call with {some(view, [row['name'] for row in close])}")
    if view.axis and (short := [row["name"] for row in others if _stopped_short(view, row["name"], first)]):
        doubts.append(f"{some(view, short)} has no valid cell at so high a load")
    if metric == view.work.efficiency:
        ranked = {row["name"] for row in found}
        if unmetered := [each for each in _entrants(view) if view.usable(each) and each not in ranked]:
            doubts.append(f"no power for {some(view, unmetered)}")
        if shared := [row["name"] for row in others if not SHARED_METER.isdisjoint(row["flags"])]:
            doubts.append(f"the meter of {some(view, shared)} covers more than its own devices")
    figure = f"{interval(first, metric)} {unit}"
    return Pick(name, view.label(name), figure, " · ".join(filter(None, detail)), doubts, _feel(first))


def _lead(view: View, first: Row, second: Row, metric: str) -> str:
    """Four devices may well beat one, so unequal sizes are said. Work for each joule does not grow with size."""
    ours, theirs = view.targets[first["name"]], view.targets[second["name"]]
    ratio = first[metric] / second[metric]
    lead = f"{number(ratio)}x that of {view.label(second['name'])}"
    if metric != view.work.rate or size(ours) == size(theirs):
        return lead
    lead += f" ({size(theirs) or 'size unknown'})"
    if ours["devices"] > 0 and theirs["devices"] > 0:
        lead += f", {number(ratio * theirs['devices'] / ours['devices'])}x per device"
    return lead


def _reach(row: Row, metric: str) -> float:
    """One repeat has no interval, but may well lie within its rival's."""
    return float(half) if pd.notna(half := row[f"{metric}_ci"]) else 0


def _stopped_short(view: View, name: str, winner: Row) -> bool:
    """Whether it may have lost only because its valid loads end before the winner's, and not at its SLO."""
    rows = [row for row in view.curves[name] if "RateLimited" not in row["flags"]]
    heavier = [row for row in rows if row["slo_met"] is False or row[view.axis] >= winner[view.axis]]
    return not any(row["valid"] or row["slo_met"] is False for row in heavier)


def _feel(point: Row) -> str:
    forms = {"ttft_p95_s": "TTFT p95 {} s", "latency_p95_s": "latency p95 {} s", "power_mean_w": "{} W"}
    known = [form.format(number(point[column])) for column, form in forms.items() if point[column] > 0]
    return " · ".join(text.replace(" ", "\N{NO-BREAK SPACE}") for text in known)


def _doubts(view: View, point: Row) -> list[str]:
    state = view.targets[point["name"]]["state"]
    return [
        *(["wrong answers"] if point["name"] in view.wrong else []),
        *([DIVERGED] if point["name"] in view.diverged else []),
        *({"partial": ["unfinished"], "failed": ["failed later"]}.get(state, [])),
        *(["one repeat"] if point["repeats"] == 1 else []),
        *map(word, point["flags"]),
    ]


def _smallest(view: View) -> Pick:
    if not any(pd.notna(row["slo_met"]) for rows in view.curves.values() for row in rows):
        return Pick(None, detail="No SLO was set") if view.curves else _nobody(view)
    met = {name: point for name in _entrants(view) if (point := _highest_met(view, name))}
    sizes = {
        name: (0 if on_cpu(each) else each["devices"], max(1, each["nodes"])) for name, each in view.targets.items()
    }
    sized = [name for name in met if size(view.targets[name])]
    unsized = some(view, [name for name in met if name not in sized])
    if not sized:
        return Pick(None, detail=f"Met by {unsized}, of unknown size") if met else _nobody(view)
    name = min(sized, key=lambda name: (sizes[name], -met[name]["requests_per_s"], name))
    doubts = _doubts(view, met[name]) + ([f"size unknown for {unsized}"] if unsized else [])
    if not view.capacity.get(name, {}).get("confirmed", True) and "one repeat" not in doubts:
        doubts.append("unconfirmed")
    equals = [each for each in sized if each != name and sizes[each] == sizes[name]]
    detail = [(held := holds(view, name)) and f"holds {held}", f"as small: {some(view, equals)}" if equals else ""]
    figure = size(view.targets[name])
    return Pick(name, view.label(name), figure, " · ".join(filter(None, detail)), doubts, _feel(met[name]))


def _highest_met(view: View, name: str) -> Row | None:
    """A search need not have tried the wanted load itself: holding a higher one will do."""
    least = view.wanted.get(view.axis or "")
    if view.wanted and least is None:
        return None
    rows = [row for row in view.curves.get(name, []) if row["valid"] and row["slo_met"] is True]
    if view.axis:
        most = view.capacity.get(name, {}).get("capacity", float("nan"))
        rows = [row for row in rows if (least or 0) <= row[view.axis] <= most]
    return rows[-1] if rows else None


def holds(view: View, name: str) -> str:
    """The target's capacity in words, or nothing."""
    row = view.capacity.get(name)
    if not row or pd.isna(row["capacity"]):
        return ""
    amount = exact(row["capacity"]) + (" or more" if row["lower_bound"] else "")
    if view.axis == "concurrency":
        think_s = view.curves[name][0]["think_s"]
        return f"{amount} users who pause for {think_s:.3g} s" if think_s > 0 else f"concurrency {amount}"
    return f"{amount} times the recorded speed" if view.axis == "trace_speed" else f"{amount} requests/s"
