"""Calls the API server with plain JSON. It logs in again when its credentials expire or are refused."""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import urlencode

import aiohttp
import kopf

from wattbench.api import labels
from wattbench.controller.jobs import Object
from wattbench.kube import metrics
from wattbench.kube.login import Login, LoginError, log_in

TIMEOUT_S = 30
PAGE = 250


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status}: {message}")
        self.status, self.message = status, message


CALL_ERRORS = (ApiError, LoginError, aiohttp.ClientError, TimeoutError)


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
    def __init__(self, login: Login) -> None:
        self._session = aiohttp.ClientSession(trust_env=login.info.trust_env)
        self._renewing = asyncio.Lock()
        self._login, self._tls = login, login.info.as_ssl_context()

    @classmethod
    async def connect(cls) -> Self:
        return cls(await log_in())

    async def close(self) -> None:
        await self._session.close()

    async def login(self, **_: Any) -> kopf.ConnectionInfo:
        """Gives kopf the same server and credentials. It asks again when they are refused."""
        return (await log_in(self._login.context)).info

    async def _renew(self, stale: Login) -> None:
        async with self._renewing:
            if self._login is stale:
                login = await log_in(stale.context)
                self._login, self._tls = login, login.info.as_ssl_context()

    async def read(self, method: str, path: str, body: Any = None, timeout_s: float = TIMEOUT_S, **query: Any) -> bytes:
        if time.time() >= self._login.good_until:
            await self._renew(self._login)
        login = self._login
        try:
            return await self._send(method, path, body, timeout_s, query)
        except ApiError as error:
            if error.status != 401:
                raise
        await self._renew(login)
        return await self._send(method, path, body, timeout_s, query)

    async def _send(self, method: str, path: str, body: Any, timeout_s: float, query: Object) -> bytes:
        info = self._login.info
        headers = {
            "Content-Type": "application/json-patch+json" if method == "PATCH" else "application/json",
            "User-Agent": "wattbench",
        }
        try:
            async with self._session.request(
                method,
                f"{info.server}{path}?{urlencode({k: v for k, v in query.items() if v is not None})}",
                json=body,
                headers=headers | info.as_http_headers(),
                ssl=self._tls,
                proxy=info.proxy_url,
                timeout=aiohttp.ClientTimeout(timeout_s),
            ) as response:
                data = await response.read()
        except aiohttp.ClientError as error:  # its repr, which is logged, holds the request's headers
            raise aiohttp.ClientError(f"{type(error).__name__}: {error}") from None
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
