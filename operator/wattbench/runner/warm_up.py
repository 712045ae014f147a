"""The untimed work on fresh servers: a first request, the warm-up, the questions and the idle baseline."""

import time
from dataclasses import dataclass, replace
from functools import partial

from wattbench import verdicts
from wattbench.api.errors import TargetError
from wattbench.api.mix import whole
from wattbench.inputs.prompt_files import Prompt
from wattbench.plan import Cell, Target
from wattbench.runner import quality
from wattbench.runner.commit.ledger import Ledger
from wattbench.runner.findings import cpu, devices
from wattbench.runner.findings.finding import Finding
from wattbench.runner.observe.observation import Observation, Observer
from wattbench.traffic import images
from wattbench.traffic.driver import Driver

TOKENS = 32
_JOINING_TOKENS = 3  # that a server may put between two parts of a text
UNMETERED_IDLE_S = 2  # enough to see busy polling
_SETTLING_SHARE = 0.2  # of the idle time, while clocks and worker threads wind down


@dataclass
class WarmUp:
    target: Target
    driver: Driver
    observer: Observer
    ledger: Ledger
    _devices_checked: bool = False

    def greet(self) -> None:
        first_s = self.driver.negotiate()
        self._try_images()
        is_cold = self.observer.servers.startup_s is not None
        if is_cold and first_s is not None and self.target.workload.warmup_requests:
            again = self.driver.probe(Prompt.of("Hi"))
            self.ledger.attempt |= {"first_request_s": first_s, "warm_request_s": again.end - again.sent}

    def run(self, cells: list[Cell]) -> Observation | None:
        servers = len(self.observer.servers.urls)
        if requests := self.target.workload.warmup_requests * servers:
            streams = max(servers, min(requests, max(cell.concurrency or 1 for cell in cells)))
            cell = replace(cells[0], concurrency=streams)
            self.check_devices(cell, seen := self._load(cell, requests, 0))
            return seen
        return None

    def check_devices(self, cell: Cell, seen: Observation) -> None:
        """Fails the target if its devices had no part in its first load."""
        hardware = self.observer.hardware
        has_devices = (
            self.target.accelerator.vendor != "CPU" and hardware.inventory.devices and not self.target.power_query
        )
        if self._devices_checked or not (has_devices and seen.window.succeeded):
            return
        doubt = not seen.samples or devices.idle_evidence(seen, hardware)
        if doubt and (seen.window.duration_s < devices.SURE_AFTER_S or self.target.workload.usual_think_s):
            seen = self._load(cell, 1, devices.SURE_AFTER_S)
        if evidence := devices.idle_evidence(seen, hardware):
            raise TargetError(
                "AcceleratorIdle",
                f"{evidence}. The server probably runs on the CPU: check that it can see the devices, and that its "
                "build and the vendor's runtime libraries match them; its log may say",
            )
        self._devices_checked = True

    def ask(self, questions: quality.QuestionSet) -> None:
        ledger = self.ledger
        answers = [ledger.identity | row for row in questions.ask(self.driver)]
        self.observer.servers.require_alive(doubt=any(row["error"] for row in answers))
        ledger.patiently(lambda: ledger.store.put("quality", questions.file_name(ledger.identity["series"]), answers))
        if verdicts.is_nonsense(answers):
            ledger.flag_wrong_answers()

    def idle(self) -> list[Finding]:
        """Measures idle power. What it finds is true of every cell of this launch."""
        hardware, host, seconds = self.observer.hardware, self.observer.host, self.target.power.idle_seconds
        if hardware.inventory.scope is None:
            seconds = min(seconds, UNMETERED_IDLE_S) if host.sees_server else 0
        if not seconds:
            return []
        time.sleep(seconds * _SETTLING_SHARE)
        with host.watch() as use:
            start = time.monotonic()
            time.sleep(max(seconds * (1 - _SETTLING_SHARE), hardware.least_idle_s))
            end = time.monotonic()
        _, idle = hardware.measure(start, end, is_idle=True)
        self.ledger.attempt["idle_power_w"] = idle.power_mean_w
        if idle.unreliable:
            self.ledger.reporter.say(f"no idle power: {idle.unreliable}")
        elif idle.fallback:
            self.ledger.reporter.say(f"idle power is from samples: {idle.fallback}")
        return list(cpu.of_idling(use, self.target.variant.background_cpu_load, self.observer.servers.identity.advice))

    def _try_images(self) -> None:
        """A server that drops them unread would pass for a fast one."""
        for each in self.target.workload.classes:
            if each.images:
                content = images.between("Describe", each.images, " this.")
                seen = self.driver.probe(Prompt([{"role": "user", "content": content}]))
                plain = self.driver.probe(Prompt.of("Describe this."))
                if not seen.ok or (seen.prompt_tokens or 0) <= (plain.prompt_tokens or 0) + _JOINING_TOKENS:
                    why = "it counted no tokens for them" if seen.ok else f"{seen.error}: {seen.error_message}"
                    message = f"the server did not take the images of class {each.name} ({why}); use a vision model"
                    raise TargetError("ImagesRefused", message, permanent=seen.ok or 400 <= seen.status < 500)

    def _load(self, cell: Cell, requests: int, seconds: float) -> Observation:
        """A closed loop of the cell's requests, cut short."""
        tokens = cell.output_tokens or min((arrival.output_tokens for arrival in self.driver.trace), default=None)
        workload, servers = self.target.workload, len(self.observer.servers.urls)
        users, length = cell.concurrency or servers, cell.input_tokens
        if workload.usual_think_s:
            users = max(servers, users // workload.people_per_request)
        if workload.classes:
            length = max(self.driver.synthetic.shortest, min(whole(c.input_tokens.median) for c in workload.classes))
            tokens = min(whole(each.output_tokens.median) for each in workload.classes)
        cell = Cell(users, None, length, tokens and min(tokens, TOKENS), cell.batch_size)
        return self.observer.observe(partial(self.driver.warm_up, cell, requests, seconds))
