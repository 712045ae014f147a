"""One load, with everything that was seen around it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property

from wattbench.devices import energy
from wattbench.devices.meter import Sample
from wattbench.runner.observe.hardware import Hardware
from wattbench.runner.observe.host import CpuUse, Host
from wattbench.runner.observe.scrape import Metrics, Scraper
from wattbench.runner.serve.servers import Servers
from wattbench.traffic.window import Window


@dataclass(frozen=True)
class Observation:
    started_at: datetime  # of the window
    window: Window
    samples: list[Sample]  # those inside the window
    energy: energy.Energy
    metrics: Metrics
    cpu: CpuUse
    strangers: set[int] | None
    nodes: list[str] = field(default_factory=list)  # of each replica, if wattbench launched it
    other_cpus: list[CpuUse] = field(default_factory=list)  # of the other nodes

    @property
    def foreign_cpu_cores(self) -> float | None:
        """On the node that had most."""
        return max((use.foreign for use in (self.cpu, *self.other_cpus) if use.foreign is not None), default=None)

    @cached_property
    def steady_metrics(self) -> Metrics:
        """Without a ramp whose requests are shorter, queue behind each other, or find a fresher cache."""
        ramped = any(reply.shortened or reply.turn is not None for reply in self.window.everything)
        return self.metrics.since(self.window.start) if ramped and self.window.steady else self.metrics


class Observer:
    def __init__(self, servers: Servers, hardware: Hardware, host: Host) -> None:
        self.servers, self.hardware, self.host, self.scraper = servers, hardware, host, Scraper(servers)

    def observe(self, load: Callable[[], Window]) -> Observation:
        """Raises ServerDiedError if the load killed a server."""
        hardware, team = self.hardware, self.hardware.team
        if team:
            team.ask(type(None), "watch")
        with self.scraper.watch() as metrics, self.host.watch() as cpu:
            hardware.mark()
            window = load()
        other_cpus = team.ask(CpuUse, "cpu") if team else []
        self.servers.require_alive(doubt=any(reply.failed for reply in window.everything))
        if any(reply.dropped for reply in window.everything):
            self.scraper.wait_until_idle(1 + 2 * max(reply.end - reply.sent for reply in window.everything))
        samples, used = hardware.measure(window.start, window.end)
        return Observation(
            datetime.fromtimestamp(window.start - window.clock.offset, UTC),
            window,
            [sample for sample in samples if window.start <= sample.time_s <= window.end],
            used,
            metrics,
            cpu,
            hardware.strangers(self.host.server_pids()) if hardware.inventory.devices else None,
            self.servers.nodes,
            other_cpus,
        )
