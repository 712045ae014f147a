"""One attempt at one target, in a pod or on this machine: from its first check to its recorded outcome."""

import gc
import json
import resource
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import psutil

from wattbench import verdicts
from wattbench.api.errors import InputError, TargetError
from wattbench.devices.cpu import cpu_features
from wattbench.inputs.files import Inputs, digest
from wattbench.plan import Cell, Target
from wattbench.runner import quality
from wattbench.runner.bench import Bench
from wattbench.runner.commit import cold_start, series
from wattbench.runner.commit.ledger import Ledger
from wattbench.runner.commit.lineage import Lineage
from wattbench.runner.commit.outcome import require_results
from wattbench.runner.findings import cpu
from wattbench.runner.findings.judge import Judge
from wattbench.runner.observe import host
from wattbench.runner.observe.hardware import Hardware
from wattbench.runner.observe.nodes import open_on_all
from wattbench.runner.observe.observation import Observer
from wattbench.runner.observe.remote_power import open_remote
from wattbench.runner.prepare import weights
from wattbench.runner.prepare.model import Prepared, prepare
from wattbench.runner.progress import Reporter
from wattbench.runner.secrets import secret_values
from wattbench.runner.serve import processes, survey
from wattbench.runner.serve.evidence import Evidence, Witness
from wattbench.runner.serve.kinds import deployment_of
from wattbench.runner.serve.log import ServerLog
from wattbench.runner.serve.servers import ServerDiedError, Servers
from wattbench.runner.site import Site
from wattbench.traffic.calls import Terms
from wattbench.traffic.driver import Driver
from wattbench.traffic.offer import mean_think_s

RELAUNCHES = 2  # in a row, with no cell committed between them
DEATHS_PER_CELL = 2  # then the cell is taken for the cause, and the others go on without it


class Attempt:
    _witness: Witness
    _lineage: Lineage
    _survives_deaths = True  # of its server, by launching it again

    def __init__(self, target: Target, inputs: Inputs, site: Site, reporter: Reporter) -> None:
        self._target, self._inputs, self._site, self._reporter = target, inputs, site, reporter
        self._deployment = deployment_of(target, site)
        self._keys = self._deployment.step_keys
        self._redactor = reporter.redactor
        self._redactor.add({*secret_values(target), *self._keys.values(), self._deployment.access.key or ""})
        self._redactor.add(self._deployment.secret_values)
        self.ledger = Ledger(target, site, reporter, self._deployment.devices)
        self.ledger.pace.trace = inputs.trace
        self.ledger.attempt["proxy"] = self._deployment.proxy
        self._generated_tokens = 0
        self._reached_the_end = False
        self._bench: Bench | None = None
        self._log: ServerLog | None = None

    @property
    def counts(self) -> str:
        """What it did, in a line."""
        return self.ledger.counts

    def run(self) -> None:
        """Measures what is still missing. Whatever happens, its servers are gone and its outcome is stored."""
        _tune_process()
        target, is_metered, query = self._target, self._deployment.is_metered, self._target.power_query
        devices = open_remote(target, query) if query else open_on_all(target, self._site.team, is_metered=is_metered)
        with self._recording(), devices as hardware:
            self._work(hardware)

    @contextmanager
    def _recording(self) -> Iterator[None]:
        try:
            yield
        except TargetError as error:
            message = self._redactor.mask(str(error)) + (f" (log: {self.ledger.attempt['log']})" if self._log else "")
            self._finish("Failed", error.reason, message)
            raise TargetError(error.reason, message, permanent=error.permanent) from None
        except Exception as error:
            reason = "BadInput" if isinstance(error, InputError) else "InternalError"
            self._finish("Failed", reason, str(error))
            raise
        except BaseException:
            self._finish("Interrupted")
            raise
        self.ledger.patiently(lambda: self.ledger.finish("Succeeded"))

    def conclude(self) -> None:
        """Ends the run for this target, if it got through its cells. Until then, the next attempt is a resumption."""
        if self._reached_the_end:
            self.ledger.patiently(self._lineage.finish)

    def _finish(self, outcome: str, reason: str | None = None, message: str | None = None) -> None:
        with suppress(OSError):  # the fault at hand matters more
            self.ledger.finish(outcome, reason, message)

    def _work(self, hardware: Hardware) -> None:
        target, site, ledger = self._target, self._site, self.ledger
        commit = self._configure(hardware)
        self._open_series(self._deployment.evidence(self._witness))
        if ledger.next_round() or self._unasked():
            prepared = prepare(target, commit, site.base, site.cache, self._reporter.enter)
            prepared = replace(prepared, shares_prefixes=self._inputs.shares_prefixes)
            _require_suitable(target, prepared)
            ledger.attempt |= ledger.patiently(lambda: cold_start.preparation(ledger.store, target, commit, prepared))
            self._serve_until_done(hardware, prepared)
            ledger.next_round()  # reports a flag that came after the last cell
        self._screen()
        self._reached_the_end = True
        require_results(target, ledger.schedule, ledger.store.skipped(ledger.identity["series"]))

    def _scope(self) -> dict[str, Any]:
        """What sets its series apart, beside the configuration."""
        return {}

    def _screen(self) -> None:
        """Raises TargetError if the answers make it pointless to measure."""

    def _configure(self, hardware: Hardware) -> str | None:
        """Works out what the series and its cells record. Returns the model's commit."""
        target, site, ledger, inventory = self._target, self._site, self.ledger, hardware.inventory
        commit = ledger.patiently(lambda: weights.pin(target, ledger.store, site.base, site.cache))
        generation = ledger.patiently(lambda: ledger.store.generation(target.name, fresh=False))
        settings = series.configuration(target, commit, self._inputs, inventory, generation, on_cluster=site.on_cluster)
        self._witness = Witness(target, site, inventory)
        self._lineage = Lineage(ledger.store, digest(settings | self._scope()), self._witness, target, site.run_id)
        if ledger.identity["devices"] is None:
            ledger.identity["devices"] = len(inventory.devices) or None
        ledger.attempt |= {
            "configuration": json.dumps(self._redactor.mask_within(settings), sort_keys=True),
            "device_model": ", ".join(settings.get("deviceModels", [])) or None,
            "device_ids": [device.id for device in inventory.devices],
            "driver_version": inventory.driver_version,
            "sdk_version": inventory.sdk_version,
            "firmware_version": inventory.firmware_version,
        }
        ledger.components = hardware.components
        ledger.setup = {
            "api": "Workflow" if target.workload.steps else target.workload.api,
            "pattern": target.workload.pattern,
            "power_scope": inventory.scope,
            "vendor": target.accelerator.vendor,
            "engine": target.engine_name,
            "source": target.model.source,
            "commit": commit,
            "prompts": self._inputs.label,
            "think_s": mean_think_s(target.workload),
            "background_cpu_load": target.variant.background_cpu_load,
        }
        ledger.attempt |= ledger.patiently(lambda: cold_start.before_the_runner(ledger.store, target, site))
        return commit

    def _open_series(self, now: Evidence) -> None:
        ledger, lineage, say = self.ledger, self._lineage, self._reporter.say
        name = ledger.patiently(lambda: lineage.choose(now))
        if lineage.why_anew:
            say(f"measuring anew, beside the earlier results, as {lineage.why_anew}")
        if broken := ledger.patiently(lambda: ledger.store.set_aside_broken(name)):
            say(f"measuring {_cells(broken)} again for missing or damaged files; the rest of those are in broken/")
        ledger.open_series(name)
        asked = quality.question_sets(self._target, self._inputs)
        if any(verdicts.is_nonsense(ledger.store.get("quality", each.file_name(name))) for each in asked):
            ledger.flag_wrong_answers()
        ledger.next_round()
        ledger.patiently(ledger.record)
        if reused := ledger.attempt["cells_reused"]:
            why = ", as only the SLO is new and the server shows no change; --fresh measures anew"
            say(f"reused {_cells(reused)} from {self._site.results}{why * lineage.judges_again}")

    def _unasked(self) -> list[quality.QuestionSet]:
        store, name = self.ledger.store, self.ledger.identity["series"]
        sets = quality.question_sets(self._target, self._inputs)
        return [each for each in sets if not store.has("quality", each.file_name(name))]

    def _serve_until_done(self, hardware: Hardware, prepared: Prepared) -> None:
        deaths: Counter[Cell] = Counter()
        relaunches, committed = 0, 0
        while True:
            self._bench = None
            self._reporter.enter("Starting")
            try:
                with self._deployment.start(prepared, hardware.inventory, partial(self._before_launch, hardware)) as up:
                    return self._use(up, hardware, prepared)
            except ServerDiedError as death:
                bench, now = self._bench, len(self.ledger.schedule.rows)
                reason, cause = self._target.engine.failure(self._log.text) if self._log else ("ServerFailed", "")
                why = f"{death}. {cause}".strip()
                if bench is None and reason != "PortInUse":
                    raise TargetError(reason, why) from None
                relaunches, committed = (relaunches if now == committed else 0) + 1, now
                if relaunches > RELAUNCHES or (bench and not self._survives_deaths):
                    reason = "ServerDied" if reason == "ServerFailed" else reason
                    raise TargetError(reason, why, permanent=False) from None
            self._reporter.say(f"starting again, as {why}")
            if bench and bench.cell:
                deaths[bench.cell] += 1
                if deaths[bench.cell] == DEATHS_PER_CELL:
                    self.ledger.give_up(bench.cell, why)
                    if not (self.ledger.next_round() or self._unasked()):
                        return None

    def _before_launch(self, hardware: Hardware) -> ServerLog:
        store, attempt = self.ledger.store, self.ledger.attempt
        hardware.look_before_launch()
        path = store.log_path(self._target.name, attempt["attempt_id"])
        attempt["log"], self._log = str(path.relative_to(store.root)), ServerLog(path, self._redactor.mask)
        return self._log

    def _use(self, up: Servers, hardware: Hardware, prepared: Prepared) -> None:
        self._recognise(up, prepared, used=self.ledger.attempt["cells_measured"] > 0)
        target, inputs, attempt = self._target, self._inputs, self.ledger.attempt
        up.identity = identity = survey.identity_of(up, target)
        self.ledger.setup["engine"] = target.engine_name or identity.engine
        facts = target.engine.facts(self._log.text) if self._log else {}
        attempt |= {
            "command": up.command,
            "startup_s": up.startup_s,
            "weights_load_s": facts.get("weights_load_s"),
            "engine_version": identity.version or facts.get("engine_version"),
        }
        self.ledger.setup["precision"] = precision = prepared.precision or facts.get("dtype")
        judge = Judge(target, hardware, prepared.weight_bytes, advice=identity.advice)
        if target.on_own_cpus:
            judge.standing += cpu.of_instructions(precision, cpu_features(), identity.advice)
            judge.standing += cpu.of_build(facts.get("cpu_features"), cpu_features())
        reported = identity.context_tokens or up.context_tokens()
        context = min(reported, target.model.max_model_len or reported) if reported else prepared.context_tokens
        driver = Driver(
            target.workload,
            up.urls,
            up.model,
            self._keys,
            inputs.prompts,
            inputs.trace,
            self._deployment.access,
            self._terms(),
        )
        self._bench = Bench(driver, Observer(up, hardware, host.Host(self._processes(up))), judge, self.ledger)
        try:
            self._bench.run(context, self._unasked(), self._screen)
        except TargetError as error:
            up.require_alive(doubt=error.reason == "RequestRefused")
            raise
        finally:
            self._generated_tokens += driver.generated_tokens
            attempt["untimed_tokens"] = self._generated_tokens - self.ledger.committed_tokens
        self._recognise(up, prepared, used=True)  # by now it has loaded what it loads on demand

    def _terms(self) -> Terms:
        target, deployment = self._target, self._deployment
        natural = target.workload.lengths == "Natural"
        return Terms(deployment.body, deployment.omit, self.ledger.budget, natural, target.needs_weights)

    def _recognise(self, up: Servers, prepared: Prepared, *, used: bool) -> None:
        """Holds the running server to the series' evidence, and adds to that."""
        now = self._deployment.evidence_of(up, prepared, self._witness)
        changes = [name for name in self._lineage.changes(now) if name in survey.ALIKE_IN_REPLICAS]
        if not changes:
            self.ledger.patiently(partial(self._lineage.add, now))
        elif used:
            self.ledger.patiently(self._lineage.abandon)
            message = f"the server changed {' and '.join(changes)} while it was measured; run again to measure it anew"
            raise TargetError("ServerChanged", message, permanent=False)
        else:
            self._open_series(now)

    def _processes(self, up: Servers) -> Callable[[], list[psutil.Process]] | None:
        """Those of the target, and of the other services on this host that a workflow calls."""
        own, urls = self._deployment.processes(up), [step.url for step in self._target.workload.steps or () if step.url]
        others = [process for url in urls for process in processes.listeners([url]) or ()]
        return own and (lambda: own() + processes.with_descendants(others))


def _require_suitable(target: Target, prepared: Prepared) -> None:
    """Refuses a mix that the model's files show to be impossible."""
    if why := target.overlong_class(prepared.context_tokens):
        raise TargetError("ContextTooShort", why)
    if prepared.sees_images is False and (name := next((c.name for c in target.workload.classes if c.images), None)):
        message = f"the class {name} sends images, and {target.model.source} is served for text; use a vision model"
        raise TargetError("ImagesRefused", message)


def _cells(count: int) -> str:
    return f"{count} cell{'s' * (count != 1)}"


def _tune_process() -> None:
    """Allows a socket for every stream, and has the sampler's thread hand the interpreter back promptly."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    sys.setswitchinterval(0.0005)
    gc.freeze()  # so that collections, and the exit, need not visit the imported modules
