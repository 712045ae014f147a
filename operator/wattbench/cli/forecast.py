"""What can be said of a run before it starts, with no network."""

from collections.abc import Mapping, Sequence
from math import prod
from pathlib import Path
from typing import Any

from wattbench.api.errors import InputError
from wattbench.api.sources import FileSource
from wattbench.api.spec import BenchmarkRun
from wattbench.cli import metering, spending
from wattbench.controller import tasks
from wattbench.inputs.files import Inputs, read_inputs
from wattbench.plan import Target
from wattbench.runner.schedule.rounds import MOST_REPEATS

TUNE_START_S = 180  # assumed for each launch, with its warm-up and its questions
_TRIAL_CELLS, _CONFIRMING_CELLS = 10, 24  # of a search, which seldom takes more
_RAMPS = 2  # a cell's whole load over its window


def forecast(target: Target, inputs: Inputs) -> dict[str, Any]:
    """Its hours are the waits that the manifest sets. Start-up, and requests that outlast a cell, come on top."""
    target = metering.lengthened(target)
    shapes, context = target.shapes(), target.model.max_model_len
    longest = max((arrival.input_tokens + arrival.output_tokens for arrival in inputs.trace), default=0)
    unfit = [
        f"the trace's longest request, of {longest} tokens," if longest else str(shape)
        for shape in shapes
        if context and max(longest, (shape.input_tokens or 1) + (shape.output_tokens or 0)) > context
    ]
    skipped = target.cell_count * len(unfit) // len(shapes)
    cells = target.cell_count - skipped
    load = target.workload
    seconds = cells * max(load.min_duration_seconds, load.usual_think_s)
    if load.trace:
        speeds = [point.trace_speed for point in target.points() for _ in range(target.least_repeats)]
        speeds += [target.search.max_speed if target.search else None] * (target.cell_count - len(speeds))
        seconds = sum(inputs.trace[-1].time_s / (speed or 1) for speed in speeds) if cells and inputs.trace else 0
    hours = (seconds + (target.power.idle_seconds if cells and target.devices else 0)) / 3600
    most = None
    if tune := target.variant.tune:
        launches = min(tune.max_launches, 3 + prod(map(len, target.space.values.values())))
        listed, searches = len(target.points()), len(shapes) * bool(target.search)
        probe_s = listed_s = _RAMPS * seconds / max(1, cells)
        if seconds and load.trace:  # its search ends near the speed that the server holds, however high it began
            probe_s = inputs.trace[-1].time_s / min(1, (target.search and target.search.max_speed) or 1)
            listed_s = sum(inputs.trace[-1].time_s / (each.trace_speed or 1) for each in target.points()) / (
                listed or 1
            )
        trial_s = searches * _TRIAL_CELLS * probe_s or listed * listed_s
        confirmation_s = searches * _CONFIRMING_CELLS * probe_s + listed * MOST_REPEATS * listed_s
        most = (launches * TUNE_START_S + (launches - 2) * trial_s + 2 * confirmation_s) / 3600
    return {
        "name": target.name,
        "model": target.model.source,
        "accelerator": target.accelerator.name,
        "engine": target.engine_name or "endpoint",
        "devices": target.devices,
        "cells": target.cell_count,  # the least number, with those that are skipped
        "skipped_cells": skipped,
        "skipped": [f"{shape} does not fit a context of {context}" for shape in unfit],
        "estimated_tokens": spending.tokens(target, inputs) if cells else 0,
        "token_limit": target.token_limit,
        "least_hours": hours,
        "least_device_hours": hours * target.devices,
    } | ({"most_launches": launches, "most_hours": most, "most_device_hours": most * target.devices} if most else {})


def tune_notes(forecasts: Sequence[Mapping[str, Any]]) -> list[str]:
    lines = [
        f"{each['name']} is tuned in at most {each['most_launches']} launches: up to about {each['most_hours']:.2f} "
        f"hours and {each['most_device_hours']:.2f} device-hours"
        for each in forecasts
        if "most_launches" in each
    ]
    assumed = f"That is for {TUNE_START_S} s to start the server, and replies shorter than half of minDurationSeconds."
    return lines and [*lines, assumed]


def check_files(target: Target, base: Path, on_cluster: bool) -> Inputs:
    """Reads the user's files as the runner will. All targets share them."""

    def locate(source: FileSource) -> Path | None:
        return base / source.path if source.path and (not on_cluster or (base / source.path).exists()) else None

    return read_inputs(target, locate)


def cluster_fault(run: BenchmarkRun) -> str | None:
    """Why the operator would refuse a run that is sound for a local one."""
    try:
        tasks.pipelines(run)
    except InputError as error:
        return str(error)
    return None
