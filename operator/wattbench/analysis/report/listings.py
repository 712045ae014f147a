"""The report's tables, as text."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from wattbench.analysis.derive import breakdown
from wattbench.analysis.report import answer
from wattbench.analysis.report.section import Table, table
from wattbench.analysis.report.views import AXES, Row, View, by_name, on_cpu
from wattbench.analysis.text import MISSING, between, exact, number, percent, remarks, word

_MOST_WRONG, _LONGEST_ANSWER = 10, 300


def _load(row: Mapping[str, Any]) -> Row:
    return {heading: exact(row.get(axis)) for axis, (heading, _) in AXES.items()}


def _cache_hits(row: Row) -> str:
    served, offered = percent(row["prefix_cache_hit_rate"]), percent(row["offered_hit_rate"])
    return f"{served} of {offered} offered" if row["offered_hit_rate"] > 0 else ""


def _point(view: View, row: Row) -> Row:
    noun, rate, efficiency = view.work
    return {
        **_load(row),
        f"{noun.capitalize()}/s": answer.interval(row, rate),
        "TTFT p95, s": number(row["ttft_p95_s"]),
        "TPOT p95, s": number(row["tpot_p95_s"]),
        "Latency p95, s": number(row["latency_p95_s"]),
        "Watts": number(row["power_mean_w"]),
        f"{noun.capitalize()}/J": answer.interval(row, efficiency),
        "Cache hits": _cache_hits(row),
        "Repeats": exact(row["repeats"]),
        "Notes": remarks(not row["valid"] and "INVALID", row["slo_met"] is False and "misses SLO", *row["flags"]),
    }


def _capacity(view: View, name: str) -> Row:
    valid = [point for point in view.curves.get(name, []) if point["valid"]]
    peak = {"Peak requests/s": number(max((point["requests_per_s"] for point in valid), default=None))}
    if not (row := view.capacity.get(name)):
        why = "no knee within the measured loads" if valid else "no valid cell at these lengths"
        return {**dict.fromkeys(["SLO", "Holds", "At most", "Requests", "Knee"], ""), **peak, "Notes": why}
    return {
        "SLO": word(row["slo"]),
        "Holds": answer.holds(view, name) or ("nothing" if isinstance(row["slo"], str) else ""),
        "At most": number(row["capacity_high"]) if view.axis != "concurrency" else exact(row["capacity_high"]),
        "Requests": exact(row["requests"]),
        "Knee": exact(row["knee"]),
        **peak,
        "Notes": remarks(row["note"]),
    }


def load(shown: Sequence[View]) -> Iterator[Table]:
    targets = [target for view in shown for target in view.targets.values()]
    spread, engines = any(each["nodes"] > 1 for each in targets), {remarks(each["engine"]) for each in targets} - {""}

    def typical(view: View) -> Iterator[Row]:
        for name, target in view.targets.items():
            row = _point(view, point) if (point := view.typical(name)) else {"Notes": "not measured"}
            devices = "CPU" if on_cpu(target) else exact(target["devices"] or None)
            setup = {"Devices": devices, "Nodes": exact(target["nodes"]) * spread}
            setup |= {"Engine": word(target["engine"]) * (len(engines) > 1), "Precision": word(target["precision"])}
            yield {"Target": name, **setup, **row}

    def capacity(view: View) -> Iterator[Row]:
        for name in view.targets if any(len(curve) > 1 for curve in view.curves.values()) else view.capacity:
            yield {"Target": name, **_load(view.shape), **_capacity(view, name)}

    def every(view: View) -> Iterator[Row]:
        for name, rows in view.of("points").items():
            yield from ({"Target": name, **_point(view, row)} for row in rows)

    works = dict.fromkeys(view.work for view in shown)
    # Tokens and items have columns of their own, which would make one table too wide.
    kinds = {work.noun: [view for view in shown if view.work == work] for work in works}
    kinds = {f", in {noun}" * (len(kinds) > 1): alike for noun, alike in kinds.items()}
    for unit, alike in kinds.items():
        yield from table(f"Each target at its best load{unit}", alike, typical, "Engine,Precision,Cache hits")
    yield from table("Capacity", shown, capacity, "SLO,Holds")
    for unit, alike in kinds.items():
        yield from table(f"Every load{unit}", alike, every, "Cache hits", folded=True)


def power(shown: Sequence[View]) -> Iterator[Table]:
    if not shown:
        return
    results = shown[0].results
    chosen = [row["measurement_id"] for view in shown for rows in view.typical_cells.values() for row in rows]
    cells = results.selection.cells
    busy = by_name(breakdown.utilization(results, cells[cells["measurement_id"].isin(chosen)]))

    def rows(view: View) -> Iterator[Row]:
        for name, target in view.targets.items():
            if (point := view.typical(name)) and point["power_mean_w"] > 0:
                yield {
                    "Target": name,
                    **_load(point),
                    "Meter": word(target["power_scope"]),
                    "Watts": answer.interval(point, "power_mean_w"),
                    "Idle watts": number(target["idle_power_w"]),
                    "Utilisation": ", ".join(
                        f"{word(row['component'])} {row['utilization']:.0%}" for row in busy.get(name, ())
                    ),
                    "Notes": remarks(not point["valid"] and "INVALID"),
                }

    yield from table("Over all of a target's devices", shown, rows, "Meter,Utilisation")


def scaling(shown: Sequence[View]) -> Iterator[Table]:
    def rows(view: View) -> Iterator[Row]:
        for row in (row for family in view.families.values() for row in family):
            yield {
                "Target": row["name"],
                "Replicas": exact(row["replicas"]),
                "Nodes": exact(row["nodes"]) if row["nodes"] > 1 else "",
                "Holds": answer.holds(view, row["name"]),
                "Capacity, of linear": between(row["efficiency_low"], row["efficiency_high"]),
                "Peak throughput, of linear": percent(row["throughput_efficiency"]),
                "Notes": remarks(row["note"]),
            }

    return table("Scaling efficiency", shown, rows, "Holds")


def workflow(shown: Sequence[View]) -> Iterator[Table]:
    def rows(view: View) -> Iterator[Row]:
        for name, steps in view.at_typical(view.of("steps")).items():
            for row in steps:
                yield {
                    "Target": name,
                    **_load(row),
                    "Step": word(row["step"]),
                    "Calls": exact(row["calls_per_session"]),
                    "Seconds": number(row["time_s"]),
                    "Share": percent(row["share"]),
                    "Tokens in": number(row["prompt_tokens"]),
                    "Tokens out": number(row["generated_tokens"]),
                    "Notes": remarks(not row["valid"] and "INVALID"),
                }

    return table("Means for each session", shown, rows, "Step")


def quality(shown: Sequence[View]) -> Iterator[Table]:
    def agreement(view: View) -> Iterator[Row]:
        for row in (row for rows in view.of("agreement").values() for row in rows):
            yield {
                "Target": row["name"],
                "Other": word(row["other"]),
                "Questions": "yours" if row["question_set"] == "User" else "open",
                "Identical": f"{row['identical']} of {row['compared']}",
                "95% interval": between(row["agreement_low"], row["agreement_high"]),
                "Text before they part": percent(row["common_prefix"]),
            }

    def wrong(view: View) -> Iterator[Row]:
        for name, answers in view.of("answers").items():
            rows = [row for row in answers if row["correct"] is False or isinstance(row["error"], str)]
            for row in sorted(rows, key=lambda row: row["question_set"] != "User")[:_MOST_WRONG]:
                columns = ("question", "expected", "answer", "error")
                yield {"Target": name} | {column.capitalize(): _clipped(row[column]) for column in columns}

    many = sum(len(view.targets) ** 2 for view in shown) > 24
    yield from table("Agreement of greedy outputs", shown, agreement, "Other,Questions", folded=many)
    caption = f"Wrong answers and failed questions, up to {_MOST_WRONG} for each target"
    yield from table(caption, shown, wrong, "Question,Expected,Answer,Error", folded=True)


def _clipped(text: Any) -> str:
    if not isinstance(text, str):
        return MISSING
    return word(text[:_LONGEST_ANSWER]) + ("…" if len(text) > _LONGEST_ANSWER else "")
