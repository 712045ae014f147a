"""Expands a run into targets and cells. Pure: no network, disk or device is consulted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from math import prod
from typing import Any

from wattbench.api.errors import InputError
from wattbench.api.goals import Quality, Search, Slo
from wattbench.api.serving import Serving
from wattbench.api.sources import FileSource, KeyRef
from wattbench.api.spec import BenchmarkRun, Power, Spec, Variant
from wattbench.api.workflow import GENERATIVE
from wattbench.api.workload import Workload
from wattbench.engines import launch
from wattbench.engines.engine import Engine
from wattbench.engines.space import Space

MAX_TARGETS = 256
MAX_CELLS = 100_000
MAX_USERS = 16_384
DEFAULT_OUTPUT_TOKENS = (10, 50, 100, 200, 1024, 2048)
DEFAULT_CONCURRENCY = (1, 2, 4, 16, 32)
DEFAULT_BATCH_SIZES = (1, 8, 32)
LEAST_REPEATS = 2
_TUNED_USERS, _TUNED_SPEED = 4096, 32  # the top of a tune's search, if the manifest names no loads


@dataclass(frozen=True)
class Cell:
    """One point of the load matrix, one repeat. An axis that the workload lacks is None."""

    concurrency: int | None = None
    offered_requests_per_s: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    batch_size: int | None = None
    trace_speed: float | None = None
    repeat: int = 0
    least_requests: int = field(default=0, compare=False)  # that an SLO needs, beside the workload's own minimum

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> "Cell":
        """The first repeat of a stored cell's point."""
        return cls(*(row[axis] for axis in list(cls().columns)[:-1]))

    @property
    def columns(self) -> dict[str, Any]:
        """The axes and the repeat."""
        return {name: value for name, value in vars(self).items() if name != "least_requests"}

    @property
    def key(self) -> str:
        """Names the cell within its series, in file names."""
        values = zip("cqiobsr", self.columns.values(), strict=True)
        return "-".join(f"{letter}{value}" for letter, value in values if value is not None)

    def __str__(self) -> str:
        units = ("at once", "requests/s", "tokens in", "tokens out", "per batch", "times as fast")
        values = zip(self.columns.values(), units, strict=False)
        return ", ".join(f"{value} {unit}" for value, unit in values if value is not None) or "the whole workload"

    @property
    def shape(self) -> "Cell":
        """The kind of request, without a load."""
        return Cell(None, None, self.input_tokens, self.output_tokens, self.batch_size)


class Target(Serving):
    """One model variant on one accelerator type, with all that its runner needs to know."""

    run: str
    workload: Workload
    slo: Slo | None = None
    search: Search | None = None
    quality: Quality
    power: Power
    results_path: str
    fresh: str | None = None
    token_limit: int | None = None  # its share of the run's
    cached: bool  # the run has a cache claim
    hub_token_secret_ref: KeyRef | None = None
    written: Variant | None = None  # a tuned variant as the manifest has it, before the engine's defaults

    @property
    def space(self) -> "Space[Target]":
        return Space(self, self.written or self.variant, generates=self.workload.generates)

    @property
    def power_required(self) -> bool:
        is_named = self.devices or self.components or self.power_query
        return self.power.policy == "Required" if self.power.policy else bool(is_named)

    @property
    def is_judged(self) -> bool:
        return bool(self.slo) or any(each.slo for each in self.workload.classes)

    @property
    def engine(self) -> Engine:
        return launch.engine_of(self)

    @property
    def engine_name(self) -> str | None:
        return self.accelerator.server.engine if self.launches else None

    @property
    def needs_weights(self) -> bool:
        """Whether wattbench must find the model's files, rather than only send its name."""
        return self.launches and self.engine.needs_weights

    @property
    def files(self) -> list[FileSource]:
        """The user's files that the runner reads."""
        given = (self.workload.prompts, self.workload.trace, self.quality.questions, *self.certificates)
        return [file for file in given if file and (file.path or file.config_map_key_ref)]

    @property
    def step_keys(self) -> dict[str, KeyRef]:
        """The API keys of workflow steps, by the environment variable that the runner reads each from."""
        return {s.key_variable: s.api_key_secret_ref for s in self.workload.steps or () if s.api_key_secret_ref}

    @property
    def least_repeats(self) -> int:
        return self.workload.repeats or LEAST_REPEATS

    @property
    def cell_count(self) -> int:
        """The least number of cells: a search and unsteady points add more."""
        searched = LEAST_REPEATS if self.search else 0
        return prod(map(len, self._shape_axes())) * (self.least_repeats * len(self._loads()) + searched)

    def shapes(self) -> list[Cell]:
        """The kinds of request, without a load."""
        return [Cell(None, None, *shape) for shape in product(*self._shape_axes())]

    def points(self) -> list[Cell]:
        """The first repeat of each listed point of the matrix."""
        return [replace(shape, **load) for load in self._loads() for shape in self.shapes()]

    def overlong_class(self, context: int | None) -> str | None:
        """Why a class of the mix does not fit that context, if one does not."""
        for each in self.workload.classes:
            if context and each.longest > context:
                fix = "choose another preset" if self.workload.preset else "limit it with maxTokens or a lower `max`"
                return (
                    f"the class {each.name} can reach {each.longest:,} tokens, and the context is {context:,}; "
                    f"raise maxModelLen, or {fix}"
                )
        return None

    def _loads(self) -> list[dict[str, Any]]:
        load = self.workload
        if load.trace:
            return [{"trace_speed": float(speed)} for speed in load.trace.speed or (() if self.search else (1,))]
        if load.open_loop:
            return [{"offered_requests_per_s": float(rate)} for rate in load.requests_per_second or ()]
        usual = () if self.search else [min(MAX_USERS, n * load.people_per_request) for n in DEFAULT_CONCURRENCY]
        return [{"concurrency": users} for users in load.concurrency or usual]

    def _shape_axes(self) -> tuple[Sequence[int | None], Sequence[int | None], Sequence[int | None]]:
        load = self.workload
        return (
            load.input_tokens or (None,),
            load.output_tokens or (DEFAULT_OUTPUT_TOKENS if load.has_output_axis else (None,)),
            load.batch_size or ((None,) if load.generates else DEFAULT_BATCH_SIZES),
        )


def targets(run: BenchmarkRun) -> list[Target]:
    """Every target of the run, in the manifest's order. Raises InputError for what the schema cannot check."""
    spec = run.spec
    _check_goals(spec)
    accelerators = {accelerator.name: accelerator for accelerator in spec.accelerators}
    implied = [Variant(name=name, accelerator=name) for name in accelerators]
    total, count = spec.workload.max_total_tokens, sum(len(model.variants or implied) for model in spec.models)
    found = []
    for m, model in enumerate(spec.models):
        for v, variant in enumerate(model.variants or implied):
            place = f"spec.models[{m}].variants[{v}]" if model.variants else f"spec.models[{m}]"
            if variant.accelerator not in accelerators:
                raise InputError(
                    f"{place}.accelerator: no accelerator is named {variant.accelerator!r}; "
                    f"use one of {', '.join(accelerators)}"
                )
            target = Target.model_construct(
                run=run.metadata.name,
                accelerator=accelerators[variant.accelerator],
                model=model.model_copy(update={"variants": None}),
                variant=variant,
                workload=spec.workload,
                slo=spec.slo,
                search=spec.search,
                quality=spec.quality,
                power=spec.power,
                results_path=(spec.results and spec.results.path) or run.metadata.name,
                fresh=spec.fresh,
                token_limit=total and max(1, total // count),
                cached=spec.cache is not None,
                hub_token_secret_ref=spec.hub_token_secret_ref,
            )
            try:
                checked = launch.check(target, generates=spec.workload.generates)
                found.append(_tuned(checked, variant) if variant.tune else checked)
            except InputError as error:
                raise InputError(f"{place}.{error} (target {target.name})") from None
            if why := target.overlong_class(found[-1].model.max_model_len):
                raise InputError(f"spec.workload: {why} (target {target.name})")
    if len(found) > MAX_TARGETS:
        raise InputError(f"spec.models: {len(found)} targets is over the limit of {MAX_TARGETS}; split the run")
    if (cells := found[0].cell_count) > MAX_CELLS:
        raise InputError(
            f"spec.workload: {cells:,} cells per target is over the limit of {MAX_CELLS:,}; shorten a list"
        )
    return found


def search_bound(pattern: str) -> str:
    """The field of `spec.search` that goes with a pattern."""
    return {"Trace": "maxSpeed", "Poisson": "maxRequestsPerSecond"}.get(pattern, "maxConcurrency")


def _tuned(target: Target, written: Variant) -> Target:
    """A tune always has loads to choose from, and questions to check its answers with."""
    load, search, quality = target.workload, target.search, target.quality
    if written.nodes > 1:
        raise InputError("tune: it would hold every node for each trial; tune one node, and add `nodes` to the winner")
    if not target.is_judged:
        raise InputError("tune: settings are compared at the highest load within the SLO; add spec.slo")
    if not (search or load.concurrency or load.requests_per_second or (load.trace and load.trace.speed)):
        users = min(MAX_USERS, _TUNED_USERS * load.people_per_request)
        search = Search(maxSpeed=_TUNED_SPEED) if load.trace else Search(maxConcurrency=users)
    if not quality.questions:
        quality = quality.model_copy(update={"builtin": "Launched"})
    target = target.model_copy(update={"written": written, "search": search, "quality": quality})
    target.space.check()
    return target


def _check_goals(spec: Spec) -> None:
    load, search, slo = spec.workload, spec.search, spec.slo
    if search and not (slo or any(each.slo for each in load.classes)):
        raise InputError("spec.search: a search needs a limit to search against; add spec.slo")
    bound = search_bound(load.pattern)
    if search and not search.model_dump()[bound]:
        raise InputError(f"spec.search: the {load.pattern} pattern is searched up to {bound}; give that instead")
    if load.pattern == "Poisson" and not (search or load.requests_per_second):
        raise InputError("spec.workload.requestsPerSecond: Poisson needs rates, such as [1, 4], or a spec.search")
    streams = any(s.api in GENERATIVE and not s.url for s in load.steps) if load.steps else load.generates
    if slo and not streams and (slo.ttft_seconds or slo.tpot_seconds):
        raise InputError("spec.slo: the target generates no tokens in this workload; limit latencySeconds alone")
