"""Made-up results of known values, written through the real store, for tests and benchmarks of analysis."""

import collections
import hashlib
import itertools
import random
import secrets
from datetime import UTC, datetime, timedelta

from wattbench.results.schema import AXES, SCHEMAS
from wattbench.results.store import Store

_seconds = itertools.count()


def now():
    """A clock that moves on a second each time it is read, so that what is written later is later."""
    return datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=next(_seconds))


def only(table, row):
    return {column: value for column, value in row.items() if column in SCHEMAS[table].names}


class Series:
    """Writes one series of a target. Keywords set columns: here for every row, in a method for that row."""

    def __init__(self, root, target="llama.a100", series=None, **columns):
        model, _, accelerator = target.partition(".")
        self.store = Store(root)
        self.count = 0
        self.columns = {
            "run": "study",
            "target": target,
            "model": model,
            "accelerator": accelerator,
            "devices": 1,
            "replicas": 1,
            "series": series or hashlib.sha256(target.encode()).hexdigest()[:16],
            "api": "Completions",
            "pattern": "ClosedLoop",
            "method": "Steady",
            "precision": "float16",
            "prompts": "built-in",
            **columns,
        }

    def cell(self, tokens_per_s=100.0, watts=None, *, requests=0, raw=None, **columns):
        """Commits a ten-second cell, with `requests` raw requests and, if there are any, a power reading a second."""
        row = self._point(columns)
        latency = (row["concurrency"] or 1) * (row["output_tokens"] or 1) / (tokens_per_s or 1)
        row = {
            "measurement_id": secrets.token_hex(8),
            "requests_ok": requests or 60,
            "requests_failed": 0,
            "duration_s": 10.0,
            "generated_tokens": round(10 * (tokens_per_s or 0)),
            "output_tokens_per_s": tokens_per_s,
            "requests_per_s": (row["concurrency"] or 1) / latency,
            "valid": True,
            "flags": [],
            "findings": [],
            **{
                f"{metric}_{statistic}_s": mean * factor
                for metric, mean in _times(latency, row).items()
                for statistic, factor in {"mean": 1, "p50": 1, "p95": 1.1, "p99": 1.2}.items()
            },
            **(_power(tokens_per_s, watts) if watts else {}),
            **row,
        }
        if row.get("slo_met") is not None:
            row = {"slo_attainment": float(row["slo_met"]), "slo_percentile": 95} | row
        self.count += 1
        tables = {name: [only(name, row) | each for each in rows] for name, rows in (raw or {}).items()}
        return self.store.commit(_key(row), row, (_raw(row, requests, latency) if requests else {}) | tables)

    def sweep(self, slots, loads, *, service_s=2.0, slo_s=2.1, repeats=2, watts=None, busy=None, **columns):
        """A server that takes `service_s` for up to `slots` requests at once and queues the rest, under a latency SLO.

        `busy` gives each component's utilisation when the slots are full.
        """
        for repeat, users in itertools.product(range(repeats), loads):
            full, latency = min(1, users / slots), service_s * max(1, users / slots)
            row = {"concurrency": users, "repeat": repeat, "requests_ok": round(60 * users / latency)}
            row |= {"queue_mean_s": latency - service_s, "prefill_mean_s": service_s / 20}
            row |= {"decode_mean_s": service_s * 0.94, "latency_p95_s": latency, "latency_p99_s": latency}
            row |= {"slo_percentile": 95, "slo_latency_s": slo_s, "slo_met": latency <= slo_s} if slo_s else {}
            row |= {"judged_latency_s": latency} if slo_s else {}
            readings = [
                {"time_s": second, "device": f"{name}-0", "scope": "GPU", "component": name}
                | {"utilization": share * full, "power_w": watts / len(busy)}
                for name, share in (busy or {}).items()
                for second in range(11)
            ]
            self.cell(users * 200 / latency, watts, raw={"power": readings}, **row | columns)

    def workflow(self, steps, *, sessions=4, watts=None, **columns):
        """A cell of sessions whose calls are `steps`: (name, seconds, generated tokens or None)."""
        total_s, tokens = sum(step[1] for step in steps), sum(step[2] or 0 for step in steps)
        spans, requests = [], []
        for request in range(sessions):
            sent, rounds = request * total_s, collections.Counter()
            session = {"request": request, "ok": True, "sent_s": sent, "latency_s": total_s}
            requests.append(session | {"prompt_tokens": 20, "generated_tokens": tokens})
            for name, seconds, generated in steps:
                span = {"request": request, "step": name, "round": rounds[name], "ok": True, "sent_s": sent}
                span |= {"due_s": sent, "latency_s": seconds, "generated_tokens": generated}
                spans.append(span | {"prompt_tokens": generated and 10})
                sent, rounds[name] = sent + seconds, rounds[name] + 1
        row = {"api": "Workflow", "concurrency": 1, "output_tokens": None, "requests_ok": sessions}
        row |= {"generated_tokens": sessions * tokens, "prompt_tokens": sessions * 20, "requests_per_s": 1 / total_s}
        row |= {f"latency_{statistic}_s": total_s for statistic in ("mean", "p50", "p95", "p99")}
        row |= {"ttft_mean_s": steps[0][1], "duration_s": sessions * total_s}
        return self.cell(tokens / total_s, watts, raw={"spans": spans, "requests": requests}, **row | columns)

    def answers(self, question_set, texts, *, expected=None, digest="set", **columns):
        """An answer is right if it equals `expected`; None stands for a failed request."""
        common = only("quality", self.columns) | {"question_set": question_set, "questions": digest}
        common |= {"expected": expected, "method": expected and "exact", "started_at": now()} | columns
        rows = [
            common
            | {"question_index": index, "question": f"Question {index}", "answer": text}
            | {"error": "Timeout: no reply" if text is None else None}
            | {"correct": None if None in (text, expected) else text == expected}
            for index, text in enumerate(texts)
        ]
        self.store.put("quality", f"{self.columns['series']}-{question_set}-{digest}", rows)

    def skip(self, reason="ContextTooShort", message="2048 tokens do not fit a context of 1024", **columns):
        row = only("skipped", self._point(columns)) | {"reason": reason, "message": message}
        self.store.skip(_key(row), row)

    def attempt(self, outcome="Succeeded", **columns):
        row = {"attempt_id": secrets.token_hex(8), "outcome": outcome, "started_at": now()}
        row |= {"finished_at": None if outcome == "Running" else now(), "cells_measured": self.count}
        self.store.record_attempt(only("attempts", self.columns) | row | columns)

    def _point(self, columns):
        return {"concurrency": 4, "output_tokens": 200, "repeat": 0, "started_at": now()} | self.columns | columns


def study(root, *, models=12, repeats=3, noise=0.02, seed=0, requests=0):
    """Each model on two accelerators over the default 30 loads: by default 24 targets and 2,160 cells."""
    generator = random.Random(seed)
    fleet = {
        "a100": (80, 300, {"vendor": "NVIDIA", "devices": 4, "device_model": "NVIDIA A100-SXM4-80GB"}),
        "qaic": (6, 36, {"vendor": "Qualcomm", "device_model": "Cloud AI 100 Ultra", "precision": "mxfp6"}),
    }
    for model, (accelerator, (pace, device_watts, columns)) in itertools.product(range(models), fleet.items()):
        series = Series(root, f"model-{model:02}.{accelerator}", **columns)
        scope = "GPU" if accelerator == "a100" else "board"
        for repeat, users, length in itertools.product(
            range(repeats), [1, 2, 4, 16, 32], [10, 50, 100, 200, 1024, 2048]
        ):
            speed = pace * users / (1 + users / 16) / (1 + model / 4) * generator.gauss(1, noise)
            watts = device_watts * series.columns["devices"] * generator.gauss(1, noise / 2)
            point = {"concurrency": users, "output_tokens": length, "repeat": repeat}
            series.cell(speed, watts, requests=requests, power_scope=scope, **point)
        series.attempt()
    return root


def showcase(root):
    """A small run with data for every derived table."""
    for replicas, slots in {1: 8, 2: 16, 4: 28}.items():
        series = Series(root, f"agent.h100-x{replicas}", accelerator="h100", replicas=replicas, devices=2 * replicas)
        loads = sorted({1, 2, 4, 8, 16, 32, 64, slots, slots + 2, slots + 1})
        series.sweep(slots, loads, slo_s=2.05, watts=600 * replicas, busy={"llm": 0.95, "embedder": 0.1})
        series.answers("Builtin", ["yes" if replicas < 4 else "no"] * 6, expected="yes")
        series.answers("User", ["yes"] * (18 - replicas) + ["no"] * (2 + replicas), expected="yes")
        series.answers("Agreement", ["red, green and blue", "boil water", f"return n * {replicas // 4}"])
        starts = {"node_wait_s": 30, "image_pull_s": 45, "download_s": 60, "weights_load_s": 12, "startup_s": 50}
        series.attempt(first_request_s=1.5, warm_request_s=0.05, **starts)
    mixed = Series(root, "mixed.h100", output_tokens=None)
    sent = {"ok": True, "prompt_tokens": 900, "reusable_tokens": 600, "generated_tokens": 50, "latency_s": 1.0}
    requests = [sent | {"request_class": name} for name in ("chat", "chat", "documents")]
    hits = {"offered_hit_rate": 2 / 3, "prefix_cache_hit_rate": 0.65, "requests_per_s": 4.0}
    mixed.cell(200.0, raw={"requests": requests}, class_verdicts='{"chat": {}, "documents": {}}', **hits)
    mixed.attempt()
    rag = Series(root, "rag.h100")
    rag.workflow([("retrieve", 0.12, None), ("answer", 1.94, 100), ("answer", 1.94, 100)], watts=400)
    rag.attempt()
    encoder = Series(root, "encoder.h100", api="Embeddings", output_tokens=None)
    for batch in (1, 8, 32):
        items = 400.0 * batch**0.5
        energy = {"power_mean_w": 150.0, "joules_per_item": 150 / items, "power_scope": "GPU"}
        encoder.cell(None, batch_size=batch, items_per_s=items, requests_per_s=items / batch, **energy)
    encoder.attempt()
    earlier = Series(root, "encoder.l4", "earlier", api="Embeddings", output_tokens=None, engine_version="0.9")
    earlier.cell(None, batch_size=1, items_per_s=80.0, requests_per_s=80.0)
    earlier.attempt()
    other = Series(root, "encoder.l4", api="Embeddings", output_tokens=None)
    other.cell(None, batch_size=1, items_per_s=100.0, requests_per_s=100.0)
    other.attempt()
    for series in (encoder, other):
        series.answers("Builtin", ["yes"] * 6, expected="yes", method="nearest", vector=[0.6, 0.8])
    return root


def _key(row):
    return "-".join(str(row.get(axis) or 0) for axis in (*AXES, "repeat"))


def _times(latency, row):
    return {"ttft": latency / 20, "tpot": latency * 0.95 / max((row["output_tokens"] or 0) - 1, 1), "latency": latency}


def _power(tokens_per_s, watts):
    return {
        "power_mean_w": watts,
        "idle_power_w": watts / 4,
        "energy_j": 10 * watts,
        "tokens_per_joule": tokens_per_s / watts,
        "power_scope": "GPU",
    }


def _raw(row, requests, latency):
    times = _times(latency, row)
    tokens = row["output_tokens"]
    request = only("requests", row) | {f"{metric}_s": value for metric, value in times.items()}
    request |= {"ok": True, "generated_tokens": tokens, "chunk_tokens": [1] * tokens}
    request["chunk_times_s"] = [times["ttft"] + index * times["tpot"] for index in range(tokens)]
    reading = only("power", row) | {"device": "device-0", "scope": row.get("power_scope")}
    return {
        "requests": [request | {"sent_s": index // row["concurrency"] * latency} for index in range(requests)],
        "power": [reading | {"time_s": second, "power_w": row.get("power_mean_w")} for second in range(11)],
    }
