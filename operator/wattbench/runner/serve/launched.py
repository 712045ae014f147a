"""Servers that wattbench starts on this host, one for each replica, and stops again."""

import os
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import httpx
import psutil

from wattbench.api.errors import TargetError
from wattbench.devices.meter import Inventory
from wattbench.engines.dialect import PATHS
from wattbench.engines.engine import LOOPBACK, Request
from wattbench.engines.launch import launch
from wattbench.http.route import Access
from wattbench.inputs.files import digest
from wattbench.plan import Target
from wattbench.runner import secrets
from wattbench.runner.prepare import weights
from wattbench.runner.prepare.model import Prepared
from wattbench.runner.serve import cpus, environment, flashinfer, processes, servers, survey
from wattbench.runner.serve.deployment import Deployment
from wattbench.runner.serve.evidence import Evidence, Witness
from wattbench.runner.serve.group import ProcessGroup
from wattbench.runner.serve.installation import SYSTEM_PACKAGES, Installation
from wattbench.runner.serve.log import ServerLog
from wattbench.runner.serve.servers import Servers
from wattbench.runner.site import Site


class Launched(Deployment):
    _group: ProcessGroup

    def __init__(self, target: Target, site: Site, host: str = LOOPBACK, key: str | None = None) -> None:
        """Servers that listen on another `host` than loopback need a `key`."""
        super().__init__(target, site)
        self.access, self._host, self._key = Access(key or secrets.servers_own_key(target)), host, key
        self.devices, self.is_metered = target.devices, True

    @contextmanager
    def start(
        self, prepared: Prepared, inventory: Inventory, before_launch: Callable[[], ServerLog]
    ) -> Iterator[Servers]:
        target, timeout_s = self.target, self.target.accelerator.server.startup_timeout_seconds
        models, share = [device.model for device in inventory.devices], target.variant.devices
        with (
            before_launch() as log,
            flashinfer.writable_kernels(target.accelerator) as kernels,
            servers.client(self.access) as http,
            ProcessGroup() as self._group,
        ):
            up, began = Servers([], "", http), time.monotonic()
            for replica, port in enumerate(_free_ports(self._host, target.variant.replicas)):
                devices = inventory.devices[replica * share : (replica + 1) * share] if target.devices else []
                handles = [device.handle for device in devices]
                command = launch(self._request(prepared, port, handles, inventory.sdk_version))
                defaults = kernels | target.engine.tuning(target, replica, cpus.available(), models)
                inherited = {**os.environ, **dict.fromkeys(target.step_keys)}
                env = {**defaults, **inherited, **command.env, **inventory.env_for(devices)}
                try:
                    process = self._group.start(command.argv, {k: v for k, v in env.items() if v is not None}, log.sink)
                except OSError as error:
                    message = f"cannot run {command.argv[0]} ({error.strerror}); install it, or set server.command"
                    raise TargetError("ServerMissing", message) from None
                up.processes.append(process)
                up.urls.append(f"http://[{self._host}]:{port}" if ":" in self._host else f"http://{self._host}:{port}")
                up.nodes.append(self.site.node)
                up.model, up.command = command.served_name, up.command or command.argv
            if up.wait_until_ready(timeout_s):
                message = f"the server did not answer in {timeout_s} s; raise server.startupTimeoutSeconds"
                raise TargetError("StartupTimeout", f"{message}. {target.engine.failure(log.text)[1]}")
            up.startup_s = time.monotonic() - began
            if self._key:
                _require_key(up.urls[0], PATHS[target.workload.api])
            for _ in range(target.variant.background_cpu_load):
                self._group.start([sys.executable, "-I", "-S", "-c", "while True: pass"])
            yield up

    def _request(self, prepared: Prepared, port: int, handles: list[str], sdk_version: str | None) -> Request:
        workload = self.target.workload
        return Request(
            self.target,
            prepared.model,
            port,
            handles,
            compiled=prepared.compiled,
            prefix_caching=prepared.shares_prefixes,
            sdk_version=sdk_version,
            allows_caching=workload.prefix_reuse == "Allowed",
            api=workload.api,
            host=self._host,
            key=self._key,
        )

    def evidence(self, witness: Witness) -> Evidence:
        target, site, signatures = self.target, self.site, witness.signatures
        variables = environment.inherited(target, secrets.secret_values(target), site.node)
        given = witness.versions | {f"the variable {name}": value for name, value in variables.items()}
        if source := weights.local_path(target, site.base):
            # A commit has the contents of those weights that wattbench itself hands to the engine.
            given["the weights"] = signatures[f"{'times' if target.needs_weights else 'file'} {source}"]
        if site.on_cluster:
            given["the image's packages"] = digest([signatures[f"file {path}"] for path in SYSTEM_PACKAGES])
        return Evidence(given)

    def evidence_of(self, up: Servers, prepared: Prepared, witness: Witness) -> Evidence:
        told = {survey.VERSION: digest(version)} if (version := survey.identity_of(up, self.target).version) else {}
        known = prepared.model if self.target.needs_weights else None
        found = Installation(up.command or [], self._group.members(), witness.began, known)
        names = sorted(found.names(witness.signatures.search_path))
        files = {name: state for name in names if (state := witness.signatures[name])}
        return Evidence(self.evidence(witness).given, told, files, found.is_hidden() or not self.processes(up))

    def processes(self, up: Servers) -> Callable[[], list[psutil.Process]] | None:
        found = processes.listeners(up.urls, self._host)
        return self._group.members if found is not None and set(found) <= set(self._group.members()) else None


def _free_ports(host: str, count: int) -> list[int]:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((host, 0), family=family)) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def _require_key(url: str, path: str) -> None:
    """A wrapper script may drop the key on its way to the server."""
    try:
        with servers.client(Access()) as http:
            status = http.post(f"{url}/v1{path}", json={}).status_code
    except httpx.HTTPError as error:
        status, seen = 0, f"ended in {type(error).__name__}"
    else:
        seen = f"got HTTP {status}"
    if status not in (401, 403):
        raise TargetError(
            "ServerUnprotected",
            f"a request without the API key {seen}, and not 401; a server on several nodes must ask for the key, so "
            "check that server.command passes on its arguments and its environment",
        )
