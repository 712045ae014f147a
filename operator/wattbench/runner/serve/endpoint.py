"""Servers that are already running, behind URLs."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from urllib.parse import urlsplit

import psutil

from wattbench.api import pod
from wattbench.api.accelerators import PROMETHEUS_TOKEN_ENV
from wattbench.api.errors import InputError, TargetError
from wattbench.http import route
from wattbench.inputs.files import digest
from wattbench.plan import Target
from wattbench.runner.serve import processes, servers
from wattbench.runner.serve.access import access_to, secret_values
from wattbench.runner.serve.deployment import Deployment
from wattbench.runner.serve.evidence import Evidence, Witness
from wattbench.runner.serve.servers import Servers
from wattbench.runner.serve.survey import survey
from wattbench.runner.site import Site

PATIENCE_S = 15


class Endpoint(Deployment):
    def __init__(self, target: Target, site: Site) -> None:
        super().__init__(target, site)
        endpoint = target.accelerator.endpoint
        assert endpoint
        self._urls = list(map(route.base_url, endpoint.addresses))
        self.devices, self.is_metered = endpoint.devices, bool(endpoint.meter)
        self.access, self.secret_values = access_to(endpoint, site), secret_values(endpoint)
        self.body, self.omit = endpoint.body or {}, endpoint.omit or ()
        self.proxy = next((route.proxy_name(proxy) for url in self._urls if (proxy := route.proxy_for(url))), None)

    @contextmanager
    def start(self, *_: object) -> Iterator[Servers]:
        with servers.client(self.access, self._urls) as http:
            up = Servers(self._urls, self.target.model.source, http)
            if (complaint := up.wait_until_ready(PATIENCE_S)) and up.model_names():
                # A gateway that routes only its API may answer any other path with a 5xx.
                up.health = f"{route.api_roots(self._urls[0])[0]}/models"
                complaint = up.wait_until_ready(0)
            if complaint:
                way = f", the proxy {self.proxy}" if self.proxy else ""
                message = f"no answer in {PATIENCE_S} s ({complaint}); check the URL{way} and that the server is up"
                raise TargetError("EndpointUnreachable", message, permanent=False)
            yield up

    def evidence(self, witness: Witness) -> Evidence:
        with self.start() as up:
            return self.evidence_of(up, None, witness)

    def evidence_of(self, up: Servers, prepared: object, witness: Witness) -> Evidence:
        return Evidence(
            witness.versions | ({"the proxy": digest(self.proxy)} if self.proxy else {}), survey(up), hidden=True
        )

    def processes(self, up: Servers) -> Callable[[], list[psutil.Process]] | None:
        found = processes.listeners(up.urls) if self.is_metered else None
        return None if found is None else lambda: processes.with_descendants(found)


def require_one_keyholder(targets: Sequence[Target]) -> None:
    """A local run has one variable for endpoints' keys, which must not hand one party's key to another."""
    endpoints = [endpoint for target in targets if (endpoint := target.accelerator.endpoint)]
    origins = [frozenset(urlsplit(url)[:2] for url in endpoint.addresses) for endpoint in endpoints]
    keys = {endpoint.api_key_secret_ref for endpoint in endpoints}
    if os.environ.get(pod.API_KEY_ENV) and len(set(origins)) > 1 and (len(keys) > 1 or None in keys):
        raise InputError(
            f"{pod.API_KEY_ENV} would be sent to endpoints of different origins; run each with --target and its own "
            "key, or give them the same apiKeySecretRef if they share one"
        )
    queries = [endpoint.power for endpoint in endpoints if endpoint.power]
    several, tokens = len({urlsplit(q.prometheus)[:2] for q in queries}) > 1, {q.token_secret_ref for q in queries}
    if os.environ.get(PROMETHEUS_TOKEN_ENV) and several and None in tokens:
        raise InputError(f"{PROMETHEUS_TOKEN_ENV} would be sent to different servers; run each with --target")
    for variable in {variable for endpoint in endpoints for variable in endpoint.secrets}:
        holders = [
            (origin, each.secrets[variable])
            for origin, each in zip(origins, endpoints, strict=True)
            if variable in each.secrets
        ]
        if all(len(set(part)) > 1 for part in zip(*holders, strict=True)):
            raise InputError(f"{variable} would stand for the Secrets of different endpoints; run each with --target")
