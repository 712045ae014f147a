"""Gathers every finding on one measurement."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from wattbench.api.workflow import calls_at_once
from wattbench.engines.product import Advice
from wattbench.plan import Cell, Target
from wattbench.results.layout import Row
from wattbench.runner.findings import cache, cpu, devices, nodes, requests, serving
from wattbench.runner.findings.finding import Finding
from wattbench.runner.observe import host
from wattbench.runner.observe.hardware import Hardware
from wattbench.runner.observe.observation import Observation
from wattbench.runner.schedule.rounds import unsteadiness

LIGHT_LOAD = 4  # requests at once on each server; with more, compute rather than memory may set the pace


@dataclass
class Judge:
    target: Target
    hardware: Hardware
    weight_bytes: int | None
    standing: list[Finding] = field(default_factory=list)  # true of every cell of this launch
    advice: Advice = field(default_factory=Advice)

    def findings(self, cell: Cell, seen: Observation) -> list[Finding]:
        found, team = list(self._as_seen_here(cell, seen)), self.hardware.team
        if team is None:
            return found
        return [*nodes.of_hosts(found, team), *nodes.of_pace(seen.window, seen.nodes, self._own_steps)]

    @property
    def _own_steps(self) -> set[str | None]:
        steps = self.target.workload.steps
        return {step.name for step in steps if not step.url} if steps else {None}

    def _as_seen_here(self, cell: Cell, seen: Observation) -> Iterator[Finding]:
        target, window, steps = self.target, seen.window, self.target.workload.steps
        yield from requests.of_replies(window)
        yield from requests.of_client(window)
        yield from cache.of_priming(window)
        # A session's later turns rightly reuse its earlier ones.
        intended = target.workload.prefix_reuse == "Allowed" or bool(steps)
        yield from requests.of_metrics(window, seen.metrics, any_reuse_intended=intended)
        yield from serving.of_serving(window, seen.steady_metrics, self._own_steps, self.advice)
        yield from cpu.of_contention(seen.cpu, target.variant.background_cpu_load, host.probe, self.advice)
        yield from devices.of_devices(seen, self.hardware, target.variant.replicas * target.variant.nodes)
        width = calls_at_once(steps, self._own_steps)
        if target.devices and cell.concurrency and cell.concurrency * width <= LIGHT_LOAD * target.replicas:
            one_server = self.hardware.inventory.devices[: target.variant.devices]
            yield from devices.of_speed(seen, one_server, self.weight_bytes, self.advice)
        yield from self.standing


def of_repeats(rows: Sequence[Row]) -> Iterator[Finding]:
    if (valid := [row for row in rows if row["valid"]]) and (evidence := unsteadiness(valid)):
        yield Finding(
            "Unstable", f"{evidence}; raise minDurationSeconds or repeats, and look for what else was running"
        )
