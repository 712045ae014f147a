"""Turns an observation into the figures of its cell, its raw rows, and a line for people."""

import json
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from wattbench import verdicts
from wattbench.http.replies import Reply
from wattbench.plan import Cell, Target
from wattbench.results.layout import Row
from wattbench.results.schema import SCHEMAS, SERVER_FIGURES
from wattbench.runner.commit import replicas
from wattbench.runner.findings import cache, requests
from wattbench.runner.observe.observation import Observation
from wattbench.traffic.window import Window
from wattbench.traffic.workflow import total

_AS_NAMED = ("error", "error_message", "finish_reason", "replica", "prompt_tokens", "cached_tokens", "items")
_OF_A_REQUEST = ("prompt_index", "request_class", "turn", "reusable_tokens")
_CHUNK_ROWS = 4096  # of a column that holds one value; its chunks share their memory
_READINGS = ("device", "scope", "power_w", "energy_counter_j", "utilization", "memory_used_bytes", "temperature_c")


def of_window(window: Window, target: Target) -> Row:
    """Failed requests count in the error count and the SLO, and in nothing else."""
    good, seconds = window.succeeded, window.duration_s
    timed = [] if requests.hides_tokens(window) else good
    each = _ratio(total([reply.items for reply in good]), len(good))
    items = None if each is None else round(each * window.completions)
    row: Row = {
        "method": "Steady" if window.steady else "Whole",
        "requests_ok": len(good),
        "requests_failed": len(window.replies) - len(good),
        "prompt_tokens": total([reply.prompt_tokens for reply in good]),
        "generated_tokens": window.tokens,
        "items": items,
        "duration_s": seconds,
        "output_tokens_per_s": _ratio(window.tokens, seconds),
        "requests_per_s": window.completions / seconds,
        "items_per_s": _ratio(items, seconds),
        **_distribution("ttft", [window.ttft_s(reply) for reply in timed]),
        **_distribution("tpot", [reply.tpot_s for reply in timed]),
        **_distribution("latency", [window.latency_s(reply) for reply in good]),
    }
    if classes := target.workload.classes:
        row["class_verdicts"] = json.dumps({each.name: {} for each in classes})
    if not target.is_judged:
        return row
    cell = row | {"flags": ["Overloaded"] * bool(window.overload) + ["RateLimited"] * bool(window.rate_limited)}
    judged = _times(window, window.replies) | {"request_class": [reply.request_class for reply in window.replies]}
    return row | verdicts.judge(verdicts.slo_of(target), judged, cell)


def figures(seen: Observation, target: Target) -> Row:
    window, energy, metrics = seen.window, seen.energy, seen.metrics
    row = of_window(window, target)
    steady = seen.steady_metrics
    reported, offered = cache.hit_rates(window, steady if cache.stand_for(window, steady) else metrics)
    return row | {
        "started_at": seen.started_at,
        **{f"{p}_mean_s": steady.ratio(f"{p}_sum", f"{p}_count") for p in ("queue", "prefill", "decode")},
        "prefix_cache_hit_rate": reported,
        "offered_hit_rate": offered,
        "unchecked": requests.unchecked(window, metrics),
        "power_mean_w": energy.power_mean_w,
        "energy_j": energy.energy_j,
        "tokens_per_joule": _ratio(window.tokens, energy.energy_j),
        "joules_per_item": _ratio(energy.energy_j, row["items"]),
        "energy_counter_j": energy.counter_j,
        "energy_integral_j": energy.integral_j,
        "energy_method": energy.method,
        "client_lag_mean_s": float(np.mean(window.send_lags_s)),
        "client_lag_max_s": max(window.send_lags_s),
        "foreign_cpu_cores": seen.foreign_cpu_cores,
        "nodes": target.variant.nodes if target.launches else None,
        **replicas.columns(window, target, seen.nodes, metrics.replicas),
    }


def raw_tables(seen: Observation, cell: Row, components: Mapping[str, str]) -> dict[str, pa.Table]:
    window, samples, scrapes = seen.window, seen.samples, seen.metrics.scrapes
    spans = [(number, span) for number, reply in enumerate(window.replies) for span in reply.spans]
    tables = {
        "requests": {
            "request": range(len(window.replies)),
            **{name: [getattr(reply, name) for reply in window.replies] for name in _OF_A_REQUEST},
            **_calls(window, window.replies),
        },
        "spans": {
            "request": [number for number, _ in spans],
            "step": [span.step for _, span in spans],
            "round": [span.round for _, span in spans],
            **_calls(window, [span for _, span in spans]),
        },
        "power": {
            "time_s": [sample.time_s - window.start for sample in samples],
            "component": [components.get(sample.device) for sample in samples],
            **{name: [getattr(sample, name) for sample in samples] for name in (*_READINGS, "throttling")},
        },
        "server_metrics": {
            "time_s": [scrape.time_s - window.start for scrape in scrapes],
            "replica": [scrape.replica for scrape in scrapes],
            **{name: [scrape.values.get(name) for scrape in scrapes] for name in SERVER_FIGURES},
        },
    }
    return {name: _table(SCHEMAS[name], columns, cell) for name, columns in tables.items()}


def describe(cell: Cell, row: Row) -> str:
    shown = {
        "output_tokens_per_s": "{:,.1f} tokens/s",
        "items_per_s": "{:,.1f} items/s",
        "ttft_p50_s": "TTFT {:.3g} s",
        "latency_p50_s": "latency {:.3g} s",
        "power_mean_w": "{:,.1f} W",
    }
    parts = [form.format(row[column]) for column, form in shown.items() if row[column] is not None]
    parts.append(f"{row['requests_ok']:,} request{'s' * (row['requests_ok'] != 1)}")
    if row["slo_met"] is not None:
        parts.append("SLO met" if row["slo_met"] else f"SLO missed ({verdicts.Evidence.of(0, [row]).shortfall})")
    parts += [f"{row['requests_failed']} failed"] if row["requests_failed"] else []
    verdict = f" [{'' if row['valid'] else 'invalid: '}{', '.join(row['flags'])}]" if row["flags"] else ""
    return f"{cell}, repeat {cell.repeat}: {', '.join(parts)}{verdict}"


def _ratio(part: float | None, whole: float | None) -> float | None:
    return part / whole if part is not None and whole else None


def _distribution(metric: str, values: Sequence[float | None]) -> Row:
    if not (known := [value for value in values if value is not None]):
        return {}
    found = (np.mean(known), *np.percentile(known, [50, 95, 99]))
    return {
        f"{metric}_{name}_s": float(value) for name, value in zip(("mean", "p50", "p95", "p99"), found, strict=True)
    }


def _times(window: Window, calls: Sequence[Reply]) -> dict[str, Any]:
    return {
        **{name: [getattr(call, name) for call in calls] for name in ("ok", "generated_tokens", "tpot_s")},
        "ttft_s": [window.ttft_s(call) for call in calls],
        "latency_s": [window.latency_s(call) for call in calls],
    }


def _calls(window: Window, calls: Sequence[Reply]) -> dict[str, Any]:
    return _times(window, calls) | {
        **{name: [getattr(call, name) for call in calls] for name in _AS_NAMED},
        "due_s": [call.due - window.start for call in calls],
        "sent_s": [call.sent - window.start for call in calls],
        "first_answer_s": [call.first_answer and call.first_answer - window.origin(call) for call in calls],
        "chunk_times_s": _lists([call.chunk_times or None for call in calls], np.float32),
        "chunk_tokens": _lists([call.chunk_tokens for call in calls], np.int32),
    }


def _lists(arrays: Sequence[Any], kind: type[np.generic]) -> Any:
    """From the arrays' own bytes: millions of Python floats would take thirty times the memory."""
    values = np.frombuffer(b"".join(filter(None, arrays)), kind)
    offsets = pa.array(accumulate((len(each or ()) for each in arrays), initial=0), pa.int32())
    missing = pa.array([each is None for each in arrays], pa.bool_())
    return pa.ListArray.from_arrays(offsets, pa.array(values), mask=missing)


def _table(schema: pa.Schema, columns: Mapping[str, Any], cell: Row) -> pa.Table:
    length = len(next(iter(columns.values())))

    def column(field: "pa.Field[Any]") -> Any:
        if field.name not in columns:
            chunk = pa.repeat(pa.scalar(cell[field.name], field.type), min(length, _CHUNK_ROWS))
            return pa.chunked_array([chunk] * (length // _CHUNK_ROWS + 1)).slice(0, length)
        values = columns[field.name]
        return values.cast(field.type) if isinstance(values, pa.Array) else pa.array(values, field.type)

    return pa.Table.from_arrays([column(field) for field in schema], schema=schema)
