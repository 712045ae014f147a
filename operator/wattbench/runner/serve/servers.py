"""The servers of one target while they are up: what they say of themselves, and whether they still answer."""

import ssl
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import httpx

from wattbench.api.errors import TargetError
from wattbench.engines.product import Identity, listed_models
from wattbench.http import route
from wattbench.http.route import Access

ANSWER_TIMEOUT_S = 10
_EXIT_DELAY_S = 3  # vLLM fails its streams first, and exits up to 2 s later


class ServerDiedError(Exception):
    """The server's process ended, or it no longer answers."""


@dataclass
class Servers:
    urls: list[str]
    model: str  # the name to send
    http: httpx.Client  # for untimed calls; it follows no redirect, so the key stays with its origin
    processes: "list[subprocess.Popen[bytes]]" = field(default_factory=list)
    command: list[str] | None = None
    startup_s: float | None = None
    health: str = "/health"
    identity: Identity = field(default_factory=Identity)
    nodes: list[str] = field(default_factory=list)  # of each URL, if wattbench launched it

    def context_tokens(self) -> int | None:
        with suppress(LookupError, TypeError, ValueError):
            (entry,) = models(self._models(), self.model)
            return int(entry["max_model_len"])
        return None

    def model_names(self) -> list[str]:
        return [str(each["id"]) for each in models(self._models()) if each.get("id")]

    def require_alive(self, *, doubt: bool = False) -> None:
        """Neither [DONE] nor exit code 0 means health. With `doubt`, as after a failed request, the server is asked."""
        self._require_running()
        if doubt and (complaint := next(filter(None, map(self._complaint, self.urls)), None)):
            with suppress(subprocess.TimeoutExpired):
                for process in self.processes:
                    process.wait(_EXIT_DELAY_S)
            self._require_running()
            raise ServerDiedError(f"the server no longer answers ({complaint})")

    def wait_until_ready(self, seconds: float) -> str | None:
        """Returns the last complaint if the time ran out."""
        deadline = time.monotonic() + seconds
        for url in self.urls:
            while complaint := self._complaint(url):
                self._require_running()
                if time.monotonic() > deadline:
                    return complaint
                time.sleep(0.05 if self.processes else 0.5)
        return None

    def _require_running(self) -> None:
        for process in self.processes:
            if (code := process.poll()) == -9:
                raise ServerDiedError("the server was killed, as happens when the host or the pod runs out of memory")
            if code is not None:
                raise ServerDiedError(f"the server exited with code {code}")

    def _complaint(self, url: str) -> str | None:
        """None if it answers. A server without /health answers 404, which will do."""
        try:
            with self.http.stream("GET", url + self.health) as response:
                return f"{url}{self.health} gives {response.status_code}" if response.status_code >= 500 else None
        except httpx.HTTPError as error:
            if _is_caused_by(error, ssl.SSLCertVerificationError):
                remedy = "give the certificate of the authority that signed it, as tls.ca or in SSL_CERT_FILE"
                raise TargetError("EndpointUntrusted", f"{url}: {error}; {remedy}") from None
            if "CERTIFICATE_REQUIRED" in str(error):
                raise TargetError("EndpointUntrusted", f"{url} asks who calls it; give tls.clientCertificate") from None
            return f"{url}: {str(error) or type(error).__name__}"

    def _models(self) -> Any:
        first, second = route.api_roots(self.urls[0])
        return self._json(f"{first}/models") or self._json(f"{second}/models")

    def _json(self, path: str) -> Any:
        with suppress(httpx.HTTPError, ValueError):
            return self.http.get(self.urls[0] + path).raise_for_status().json()
        return {}


def models(reply: Any, name: str | None = None) -> list[dict[str, Any]]:
    """The entry of /v1/models that has this name, or else all. A gateway's other models come and go."""
    entries = listed_models(reply)
    return [entry for entry in entries if name and entry.get("id") == name] or entries


def client(access: Access, urls: Sequence[str] = ()) -> httpx.Client:
    """It takes the same way to `urls` as the timed requests do."""
    is_plain = urls and all(url.startswith("http:") for url in urls)  # then no authorities need to be loaded
    verify = access.tls or (ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if is_plain else route.tls_context())
    proxies = {"://".join(urlsplit(url)[:2]): proxy.geturl() for url in urls if (proxy := route.proxy_for(url))}
    return httpx.Client(
        headers=access.all_headers,
        params=access.query,
        verify=verify,
        mounts={origin: httpx.HTTPTransport(verify=verify, proxy=proxy) for origin, proxy in proxies.items()},
        trust_env=False,
        timeout=ANSWER_TIMEOUT_S,
    )


def _is_caused_by(error: BaseException | None, kind: type[BaseException]) -> bool:
    return error is not None and (isinstance(error, kind) or _is_caused_by(error.__cause__ or error.__context__, kind))
