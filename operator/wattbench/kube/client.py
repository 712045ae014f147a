"""Calls the API server with plain JSON. The generated models would refuse fields newer than the library."""

import json
import os
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import urlencode

import aiohttp
import kopf
from kubernetes.aio import client, config

from wattbench.api import labels
from wattbench.api.errors import InputError
from wattbench.controller.jobs import Object
from wattbench.kube import metrics

TIMEOUT_S = 30
PAGE = 250


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status}: {message}")
        self.status, self.message = status, message


CALL_ERRORS = (ApiError, aiohttp.ClientError, TimeoutError)


@dataclass(frozen=True)
class Resource:
    group: str
    version: str
    plural: str
    selector: str | None = None  # the label that ours carry

    def path(self, namespace: str | None, *rest: str) -> str:
        root = f"/apis/{self.group}/{self.version}" if self.group else f"/api/{self.version}"
        return "/".join([root, *(["namespaces", namespace] if namespace else []), self.plural, *rest])


RUNS = Resource(labels.GROUP, labels.VERSION, labels.PLURAL)
JOBS = Resource("batch", "v1", "jobs", labels.RUN)
PODS = Resource("", "v1", "pods", labels.RUN)
POLICIES = Resource("networking.k8s.io", "v1", "networkpolicies")
EVENTS = Resource("", "v1", "events")
CLAIMS = Resource("", "v1", "persistentvolumeclaims")


class Client:
    def __init__(self, configuration: Any) -> None:
        self._configuration = configuration
        self._api: Any = client.ApiClient(configuration)

    @classmethod
    async def connect(cls) -> Self:
        """With the pod's service account, or else with the user's kubeconfig."""
        configuration = client.Configuration()
        try:
            if "KUBERNETES_SERVICE_HOST" in os.environ and "KUBECONFIG" not in os.environ:
                config.load_incluster_config(configuration)  # type: ignore[no-untyped-call]
            else:
                await config.load_kube_config(  # type: ignore[no-untyped-call]
                    client_configuration=configuration, persist_config=False
                )
        except config.ConfigException as error:
            raise InputError(f"cannot log in to a cluster: {error} Set KUBECONFIG, or run in a pod.") from None
        return cls(configuration)

    async def close(self) -> None:
        await self._api.close()

    async def _authorization(self) -> str | None:
        """Rereads a rotated token."""
        value: str | None = await self._configuration.get_api_key_with_prefix("BearerToken")
        return value

    async def login(self, **_: Any) -> kopf.ConnectionInfo:
        """Gives kopf the same server and credentials. It asks again when its token is refused."""
        scheme, _space, token = (await self._authorization() or "").strip().partition(" ")
        return kopf.ConnectionInfo(
            server=self._configuration.host,
            ca_path=self._configuration.ssl_ca_cert,
            insecure=not self._configuration.verify_ssl,
            certificate_path=self._configuration.cert_file,
            private_key_path=self._configuration.key_file,
            scheme=scheme or None,
            token=token or None,
            trust_env=True,  # as this client does
        )

    async def read(self, method: str, path: str, body: Any = None, timeout_s: float = TIMEOUT_S, **query: Any) -> bytes:
        headers = {
            "Content-Type": "application/json-patch+json" if method == "PATCH" else "application/json",
            "User-Agent": "wattbench",
        }
        if authorization := await self._authorization():
            headers["Authorization"] = authorization.strip()
        url = f"{self._configuration.host}{path}?{urlencode({k: v for k, v in query.items() if v is not None})}"
        response = await self._api.call_api(method, url, headers, body, _request_timeout=timeout_s)
        data: bytes = await response.read()
        metrics.API_REQUESTS.labels(method, response.status).inc()
        if response.status >= 400:
            try:
                raise ApiError(response.status, json.loads(data)["message"])
            except (ValueError, KeyError, TypeError):
                raise ApiError(response.status, data[:500].decode(errors="replace")) from None
        return data

    async def call(self, method: str, path: str, body: Any = None, **query: Any) -> Object:
        reply: Object = json.loads(await self.read(method, path, body, **query))
        return reply

    async def pages(self, resource: Resource, namespace: str | None, **query: Any) -> AsyncIterator[Object]:
        query |= {"labelSelector": resource.selector, "limit": PAGE}
        while True:
            page = await self.call("GET", resource.path(namespace), **query)
            yield page
            if not (token := page["metadata"].get("continue")):
                return
            query["continue"] = token

    async def ensure(self, path: str, body: Object) -> None:
        """Creates the object, unless there is one of its name."""
        try:
            await self.read("POST", path, body, fieldValidation="Strict")
        except ApiError as error:
            if error.status != 409:
                raise

    async def delete(self, path: str, **preconditions: str) -> bool:
        """False if the object is gone or has changed. The API's default for a Job would leave its pods running."""
        try:
            await self.read("DELETE", path, {"propagationPolicy": "Background", "preconditions": preconditions})
        except ApiError as error:
            if error.status not in (404, 409):
                raise
            return False
        return True
