"""The columns of each table. Units are in the names, and what was not measured is null."""

from datetime import datetime
from typing import Any, TypedDict, get_type_hints

import pyarrow as pa

FORMAT_VERSION = 2
FORMAT_KEY = b"wattbench.format"
RAW = ("requests", "spans", "power", "server_metrics")  # the tables that hold the detail of each cell

_TEXT, _INT, _FLOAT, _BOOL = pa.string(), pa.int64(), pa.float64(), pa.bool_()
_TIME = pa.timestamp("us", tz="UTC")
_TEXTS = pa.list_(_TEXT)


def _columns(kind: pa.DataType, names: str) -> "list[pa.Field[Any]]":
    return [pa.field(name, kind) for name in names.split()]


def _schema(*groups: "list[pa.Field[Any]]") -> pa.Schema:
    return pa.schema([field for group in groups for field in group], metadata={FORMAT_KEY: str(FORMAT_VERSION)})


def _distributions(*metrics: str) -> "list[pa.Field[Any]]":
    return [pa.field(f"{metric}_{stat}_s", _FLOAT) for metric in metrics for stat in ("mean", "p50", "p95", "p99")]


_TARGET = [
    *_columns(_TEXT, "run target model accelerator"),
    *_columns(_INT, "devices replicas"),  # devices: over all replicas
    *_columns(_TEXT, "series tune"),
    *_columns(_INT, "launch"),  # its number within the tune; both are null outside one
]
_AXES = [
    *_columns(_INT, "concurrency"),
    *_columns(_FLOAT, "offered_requests_per_s"),
    *_columns(_INT, "input_tokens output_tokens batch_size"),
    *_columns(_FLOAT, "trace_speed"),
]
AXES = [field.name for field in _AXES]  # what tells the points of a matrix apart; null where a workload lacks one
_POINT = [*_AXES, *_columns(_INT, "repeat")]
# Repeated on every raw row, so that a notebook needs no join.
_RAW = [*_columns(_TEXT, "measurement_id target series"), *_POINT, *_columns(_BOOL, "valid")]
SERVER_FIGURES = [
    *("running", "waiting", "kv_cache_usage"),
    *("preemptions", "prefix_cache_queries", "prefix_cache_hits", "prompt_tokens", "generated_tokens"),  # totals
]
_SLO = [*_columns(_FLOAT, "slo_percentile slo_ttft_s slo_tpot_s slo_latency_s"), *_columns(_TEXT, "class_slos")]
_CALL = [
    *_columns(_BOOL, "ok"),
    *_columns(_TEXT, "error error_message finish_reason"),
    *_columns(_INT, "replica prompt_tokens cached_tokens generated_tokens items"),
    *_columns(_FLOAT, "due_s sent_s"),  # since the start of the cell's window
    *_columns(_FLOAT, "ttft_s first_answer_s tpot_s latency_s"),  # since the send; since it was due in an open loop
    *_columns(pa.list_(pa.float32()), "chunk_times_s"),
    *_columns(pa.list_(pa.int32()), "chunk_tokens"),
]
_KINDS: dict[object, pa.DataType] = {
    str: _TEXT,
    int: _INT,
    datetime: _TIME,
    str | None: _TEXT,
    float | None: _FLOAT,
    list[str] | None: _TEXTS,
}


class AttemptRow(TypedDict, total=False):
    """An attempt's own columns. It fills them in as it goes."""

    attempt_id: str
    outcome: str  # Running, Succeeded, Failed or Interrupted
    reason: str | None
    message: str | None
    started_at: datetime
    finished_at: datetime
    cells_planned: int
    cells_measured: int
    cells_reused: int
    cells_skipped: int
    untimed_tokens: int
    spent_tokens: int  # with maxTotalTokens: those sent and generated for this series, by earlier attempts too
    proxy: str | None
    node: str | None
    device_model: str | None
    driver_version: str | None
    sdk_version: str | None
    firmware_version: str | None
    engine_version: str | None
    wattbench_version: str
    cpu_model: str
    device_ids: list[str] | None
    cpu_features: list[str] | None
    command: list[str] | None
    configuration: str  # the series' settings, as JSON
    log: str  # its path within the folder
    node_wait_s: float | None
    image_pull_s: float | None
    download_s: float | None
    compile_s: float | None
    weights_load_s: float | None
    startup_s: float | None
    first_request_s: float | None
    warm_request_s: float | None
    warmup_s: float | None
    quality_s: float | None
    idle_s: float | None
    measure_s: float | None
    idle_power_w: float | None


SCHEMAS = {
    "cells": _schema(
        _TARGET,
        _columns(_TEXT, "measurement_id attempt_id api pattern method"),  # api is Workflow for a workload of steps
        _POINT,
        _columns(_INT, "requests_ok requests_failed prompt_tokens generated_tokens items"),
        _columns(_FLOAT, "duration_s output_tokens_per_s requests_per_s items_per_s"),
        _distributions("ttft", "tpot", "latency"),
        _columns(_FLOAT, "queue_mean_s prefill_mean_s decode_mean_s prefix_cache_hit_rate"),  # the server's own
        _columns(_FLOAT, "offered_hit_rate think_s"),
        _columns(_FLOAT, "power_mean_w idle_power_w energy_j tokens_per_joule joules_per_item"),
        _columns(_FLOAT, "energy_counter_j energy_integral_j"),
        _columns(_TEXT, "energy_method power_scope"),
        _columns(_FLOAT, "client_lag_mean_s client_lag_max_s foreign_cpu_cores"),
        _SLO,
        _columns(_FLOAT, "slo_attainment goodput_requests_per_s judged_ttft_s judged_tpot_s judged_latency_s"),
        _columns(_TEXT, "class_verdicts"),  # JSON: the columns above, and the requests, for each class of a mix
        _columns(_BOOL, "slo_met valid"),
        _columns(_TEXTS, "flags findings"),  # findings[i] gives the evidence for flags[i], and a remedy
        _columns(_TEXTS, "unchecked"),  # the flags for which the server gave nothing to check
        _columns(_TEXT, "vendor device_model engine source commit precision prompts lengths"),
        _columns(_INT, "background_cpu_load"),
        _columns(_TEXT, "node driver_version engine_version"),
        _columns(_INT, "nodes"),
        _columns(_TEXTS, "replica_nodes"),  # these three have an entry for each replica
        _columns(pa.list_(_FLOAT), "replica_shares replica_latency_s"),
        _columns(_TEXTS, "raw_tables"),  # those that hold rows of this measurement; the store fills it in
        _columns(_TIME, "started_at"),
    ),
    # A request of a workflow is a whole session, and its calls are spans.
    "requests": _schema(
        _RAW, _columns(_INT, "request prompt_index turn reusable_tokens"), _columns(_TEXT, "request_class"), _CALL
    ),
    "spans": _schema(_RAW, _columns(_INT, "request"), _columns(_TEXT, "step"), _columns(_INT, "round"), _CALL),
    "power": _schema(
        _RAW,
        _columns(_FLOAT, "time_s"),  # since the start of the cell's window
        _columns(_TEXT, "device scope component"),
        _columns(_FLOAT, "power_w energy_counter_j utilization"),
        _columns(_INT, "memory_used_bytes"),
        _columns(_FLOAT, "temperature_c"),
        _columns(_TEXTS, "throttling"),
    ),
    "server_metrics": _schema(
        _RAW,
        _columns(_FLOAT, "time_s"),
        _columns(_INT, "replica"),
        _columns(_FLOAT, " ".join(SERVER_FIGURES)),
    ),
    "quality": _schema(
        _TARGET,
        _columns(_TEXT, "question_set questions"),  # Builtin, Agreement or User; a digest of the whole set
        _columns(_INT, "question_index"),
        _columns(_TEXT, "question method expected answer error"),
        _columns(_BOOL, "correct"),  # null for Agreement, which has no label, and for a failed request
        _columns(pa.list_(pa.float32()), "vector"),  # a query's embedding, or each reranked passage's score
        _columns(_TIME, "started_at"),
    ),
    "skipped": _schema(_TARGET, _POINT, _columns(_TEXT, "reason message"), _columns(_TIME, "started_at")),
    "launches": _schema(
        _TARGET,
        _columns(_TEXT, "role parameters outcome reason message objective unit"),
        _columns(_FLOAT, "score score_low score_high"),
        _columns(_BOOL, "lower_bound"),
        _columns(_TEXT, "loads variant"),  # JSON: where each search ended; the variant as a manifest would have it
        _columns(_TEXTS, "command"),
        _columns(_INT, "cells"),
        _columns(_FLOAT, "duration_s"),
        _columns(_TIME, "started_at"),
    ),
    "attempts": _schema(
        _TARGET, [pa.field(name, _KINDS[kind]) for name, kind in get_type_hints(AttemptRow).items()], _SLO
    ),
}
