"""A pod that does not lead. It launches servers, meters its devices and watches its host, as the leader asks."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from typing import Self

from wattbench.api.errors import TargetError
from wattbench.devices.cpu import cpu_model
from wattbench.devices.meter import Sample
from wattbench.plan import Target
from wattbench.results.store import Store
from wattbench.runner.commit.ledger import patiently
from wattbench.runner.findings import cpu, devices
from wattbench.runner.findings.finding import Finding
from wattbench.runner.observe import host
from wattbench.runner.observe.hardware import Hardware, open_hardware
from wattbench.runner.observe.nodes import Equipment
from wattbench.runner.prepare import weights
from wattbench.runner.prepare.model import prepare
from wattbench.runner.progress import Reporter
from wattbench.runner.serve import survey
from wattbench.runner.serve.launched import Launched
from wattbench.runner.serve.log import ServerLog
from wattbench.runner.serve.servers import ServerDiedError, Servers
from wattbench.runner.serve.spread import Share
from wattbench.runner.site import Site
from wattbench.runner.team.gathering import Seat


class Member:
    _hardware: Hardware
    _up: Servers
    _log: ServerLog
    _host: host.Host
    _cpu: host.CpuUse

    def __init__(self, target: Target, site: Site, seat: Seat, key: str, reporter: Reporter) -> None:
        self._target, self._site, self._seat, self._reporter = target.per_node, site, seat, reporter
        self._deployment = Launched(self._target, site, seat.address, key)
        reporter.redactor.add({key})
        self._metering, self._serving, self._watching = ExitStack(), ExitStack(), ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._metering:
            self._serving.close()

    @property
    def calls(self) -> dict[str, Callable[..., object]]:
        """All that the leader may ask for."""
        names = ("open", "look_before_launch", "launch", "death", "stop", "mark", "window", "watch", "cpu", "findings")
        return {name: getattr(self, name) for name in names}

    def open(self) -> Equipment:
        self._hardware = self._metering.enter_context(open_hardware(self._target, is_metered=True))
        return Equipment(self._hardware.inventory, cpu_model())

    def look_before_launch(self) -> list[Sample]:
        self._hardware.look_before_launch()
        return self._hardware.before_launch

    def launch(self, log_name: str, shares_prefixes: bool) -> Share:
        target, site, reporter = self._target, self._site, self._reporter
        commit = patiently(lambda: weights.pin(target, Store(site.results), site.base, site.cache), site, reporter)
        prepared = prepare(target, commit, site.base, site.cache, reporter.enter)
        reporter.enter("Starting")
        name = f"logs/{log_name}-{self._seat.index}.log"
        self._log = ServerLog(site.results / name, reporter.redactor.mask)
        starting = self._deployment.start(
            replace(prepared, shares_prefixes=shares_prefixes), self._hardware.inventory, lambda: self._log
        )
        try:
            self._up = up = self._serving.enter_context(starting)
        except ServerDiedError as death:
            reason, cause = target.engine.failure(self._log.text)
            raise TargetError(reason, f"{death}. {cause} (log: {name})", permanent=reason != "PortInUse") from None
        up.identity, self._host = survey.identity_of(up, target), host.Host(self._deployment.processes(up))
        reporter.enter("Measuring")
        return Share(up.urls, up.identity.version)

    def death(self, doubt: bool) -> str:
        """Empty while its servers live."""
        try:
            self._up.require_alive(doubt=doubt)
        except ServerDiedError as death:
            return f"{death} ({self._target.engine.failure(self._log.text)[1]})"
        return ""

    def stop(self) -> None:
        self._serving.close()

    def mark(self) -> None:
        self._hardware.mark()

    def window(self, start: float, end: float) -> list[Sample]:
        return self._hardware.window(start, end)

    def watch(self) -> None:
        self._watching = ExitStack()
        self._cpu = self._watching.enter_context(self._host.watch())

    def cpu(self) -> host.CpuUse:
        """Since `watch`."""
        self._watching.close()
        return self._cpu

    def findings(self) -> list[Finding]:
        """Those on the latest load that only this node can make."""
        hardware, background = self._hardware, self._target.variant.background_cpu_load
        strangers = hardware.strangers(self._host.server_pids()) if hardware.inventory.devices else None
        return [
            *cpu.of_contention(self._cpu, background, host.probe, self._up.identity.advice),
            *devices.of_neighbours(strangers, hardware),
        ]
