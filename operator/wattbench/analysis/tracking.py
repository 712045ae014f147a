"""Each series as one run on an MLflow tracking server. Exporting again finds that run, and sends only what is new."""

import math
import os
import re
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from wattbench.analysis.derive import capacity, points, quality, setups
from wattbench.analysis.derive.points import LOAD, SHAPE
from wattbench.analysis.derive.tables import Derived
from wattbench.analysis.frames import Row, keyed, records
from wattbench.analysis.text import word
from wattbench.api.errors import InputError, TargetError
from wattbench.api.model import digest
from wattbench.plan import Cell

KEY = "wattbench.key"
METRICS = [
    *("output_tokens_per_s", "output_tokens_per_s_ci", "items_per_s", "requests_per_s", "slo_attainment"),
    *("ttft_mean_s", "ttft_p95_s", "tpot_mean_s", "tpot_p95_s", "latency_p95_s"),
    *("power_mean_w", "tokens_per_joule", "joules_per_item", "repeats", "requests_failed"),
]
_STATUS = {"complete": "FINISHED", "failed": "FAILED", "partial": "RUNNING"}
_LONGEST_NAME, _LONGEST_VALUE = 250, 6000  # MLflow's limits
# With one of these characters in a password, MLflow's client would take a part of it for the host, and print it.
_ADDRESS = re.compile(r"https?://(?:[^/?#\\\[\]\s]*@)?(?P<server>[^/?#@\\\s]+)(?:/[^?#@\s]*)?|databricks(?:://.*)?")
_SETTINGS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",  # it may hold a password
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",  # its own default takes minutes to give up on a wrong address
}


@dataclass(frozen=True)
class Run:
    key: str
    experiment: str
    name: str
    status: str
    began_ms: int
    ended_ms: int
    params: dict[str, str]
    tags: dict[str, str]  # what may change while a series is measured; MLflow lets no parameter change
    metrics: dict[str, float]


def runs(results: Derived) -> Iterator[Run]:
    """Loads and capacities that are not valid are left out, since a chart there could not mark them."""
    history = results.history
    means, settings = points.points(history.cells), setups.of(history)
    loads = keyed(records(means, ["name", *LOAD, "valid", "flags", *METRICS]))
    capacities = keyed(records(capacity.capacity(history.targets, means, history.cells)))
    scores = keyed(records(quality.scores(quality.answers(history.targets, results.quality))))
    attempts, cells = keyed(records(history.attempts)), keyed(records(history.cells, ["name", "started_at"]))
    for target in records(history.targets[(history.targets["cells"] > 0) | (history.targets["state"] == "failed")]):
        name = target["name"]
        tried = attempts.get(name, [])
        times = [row.get(at) for row in (*tried, *cells.get(name, [])) for at in ("started_at", "finished_at")]
        stamps = [round(1000 * each.timestamp()) for each in times if each] or [0]
        judged = [row for row in capacities.get(name, []) if row["slo"] and row["valid"]]
        flags = {flag for row in loads.get(name, []) for flag in row["flags"]}
        flags |= {"WrongAnswers" for row in scores.get(name, []) if row["wrong_answers"]}
        facts = {column: target[column] for column in ("series", "state", "cells", "cells_invalid")}
        facts |= {"flags": ", ".join(sorted(flags)), "slo": judged[0]["slo"] if judged else ""}
        given = settings[name] | {column: target[column] for column in ("target", "model", "accelerator")}
        versions = {column: given.pop(column) for column in setups.ENVIRONMENT if column in given}
        yield Run(
            # In format 1 a series is named by its settings, so two nights share one. They never share an attempt.
            digest([target["target"], target["series"], tried[0]["attempt_id"] if tried else None], 32),
            target["run"] or "wattbench",
            target["target"],
            _STATUS[target["state"]],
            min(stamps),
            max(stamps),
            _texts(given),
            _texts({f"wattbench.{column}": value for column, value in (facts | versions).items()}),
            dict(_metrics(loads.get(name, []), judged, scores.get(name, []))),
        )


def _metrics(loads: list[Row], capacities: list[Row], scores: list[Row]) -> Iterator[tuple[str, float]]:
    for row in (row for row in loads if row["valid"]):
        yield from ((_at(row, LOAD, metric), float(row[metric])) for metric in METRICS if row[metric] is not None)
    for row in (row for row in capacities if row["capacity"] is not None):
        yield _at(row, SHAPE, "capacity_at_least" if row["lower_bound"] else "capacity"), row["capacity"]
    yield from ((_name(f"score/{row['question_set']}"), row["score"]) for row in scores if row["score"] is not None)


def _at(row: Row, axes: list[str], metric: str) -> str:
    """Such as `ttft_p95_s/c4-o200`, with the letters that name a cell's files."""
    values: Row = {axis: int(value) if value % 1 == 0 else value for axis in axes if (value := row[axis]) is not None}
    return _name("/".join(filter(None, (metric, Cell(**values).key.removesuffix("r0").rstrip("-")))))


def _name(text: str) -> str:
    return re.sub(r"[^\w./ -]|/(?=[./]|$)", "_", text, flags=re.ASCII)[:_LONGEST_NAME]


def _texts(values: Row) -> dict[str, str]:
    shown = {_name(name): setups.shown(value) for name, value in values.items()}
    return {name: text[:_LONGEST_VALUE] for name, text in shown.items() if text is not None}


def export(results: Derived, uri: str, experiment: str | None = None) -> Counter[str]:
    """Returns how many runs were `created`, `updated` and `unchanged`."""
    if not (address := _ADDRESS.fullmatch(uri)):
        raise InputError(
            "--mlflow: give a tracking server's address, such as http://mlflow.example.org:5000, "
            "and any login in MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD"
        )
    found = list(runs(results))
    for name, value in _SETTINGS.items():
        os.environ.setdefault(name, value)
    try:
        from mlflow import MlflowClient, MlflowException
    except ImportError:
        raise InputError("--mlflow needs MLflow's client; install it with: pip install 'wattbench[mlflow]'") from None
    try:
        client = MlflowClient(uri)
        ids = {name: _experiment(client, name) for name in {experiment or run.experiment for run in found}}
        return Counter(_send(client, ids[experiment or run.experiment], run) for run in found)
    except MlflowException as error:
        said = word(re.sub(r"//[^/\s]*@", "//", str(error)).partition("\n")[0][:500])
        server = address["server"] or uri
        raise TargetError("ExportFailed", f"MLflow at {server} did not take the results: {said}") from None


def _experiment(client: Any, name: str) -> str:
    found = client.get_experimentkeyed(name)
    if found and found.lifecycle_stage != "active":
        raise InputError(
            f"the experiment {name!r} was deleted in MLflow; restore it, or name another with --experiment"
        )
    return str(found.experiment_id if found else client.create_experiment(name))


def _send(client: Any, experiment: str, run: Run) -> str:
    from mlflow.entities import Metric, Param, RunTag

    earlier = client.search_runs([experiment], f"tags.`{KEY}` = '{run.key}'", max_results=1)
    there = earlier[0] if earlier else client.create_run(experiment, run.began_ms, {KEY: run.key}, run.name)
    # A metric cannot be deleted, so one that no longer holds, such as a capacity under an old SLO, becomes NaN.
    ours = [
        name for name in there.data.metrics if name.partition("/")[0] in (*METRICS, "capacity", "capacity_at_least")
    ]
    wanted = dict.fromkeys(ours, math.nan) | run.metrics
    stamp = round(1000 * time.time()) if earlier else min(run.ended_ms, round(1000 * time.time()))
    metrics = [
        Metric(name, value, stamp, 0)
        for name, value in wanted.items()
        if not _is_same(value, there.data.metrics.get(name))
    ]
    params = [Param(name, value) for name, value in run.params.items() if name not in there.data.params]
    tags = [RunTag(name, value) for name, value in run.tags.items() if there.data.tags.get(name) != value]
    if is_news := bool(metrics or params or tags):
        client.log_batch(there.info.run_id, metrics, params, tags, synchronous=True)
    if is_news := is_news or there.info.status != run.status:
        client.set_terminated(there.info.run_id, run.status, run.ended_ms)
    return "created" if not earlier else "updated" if is_news else "unchanged"


def _is_same(ours: float, theirs: float | None) -> bool:
    return theirs is not None and (
        math.isclose(ours, theirs, rel_tol=1e-6) or (math.isnan(ours) and math.isnan(theirs))
    )
