"""Asks a Prometheus for series, with their times on this host's monotonic clock."""

import math
import re
import time
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import httpx
import msgspec

from wattbench.devices.curve import Points

MAX_BYTES = 64 * 2**20
TRIES = 3
_PAUSE_S = 1

_STRING = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`)"""
_MATCHERS = rf"""\{{(?:{_STRING}|[^}}"'`])*\}}"""
_SELECTOR = re.compile(rf"(?<![\w:.])[A-Za-z_][\w:]*(?:\s*{_MATCHERS})?|{_MATCHERS}")
_BY = re.compile(r"\s*by\s*\(([^)]*)\)", re.IGNORECASE)
_ONE_OF_EACH = re.compile(r"\b(?:max|min|avg)\b\s*", re.IGNORECASE)
_DURATION = re.compile(r"(?<![A-Za-z_\d.])(?:\d+(?:ms|[smhdwy]))+\b")
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800, "y": 31_536_000}


class PrometheusError(Exception):
    """It says what was seen and what to do."""


class QueryError(PrometheusError):
    """Asking again would not help."""


@dataclass(frozen=True)
class Series:
    labels: dict[str, str]
    points: Points


class _Series(msgspec.Struct):
    metric: dict[str, str]
    values: list[tuple[float, str]] = []


class _Reply(msgspec.Struct):
    data: dict[str, Any] = {}
    error: str = ""
    warnings: list[str] = []


def is_selector(query: str) -> bool:
    return bool(_SELECTOR.fullmatch(query.strip()))


def possible_selectors(query: str) -> list[str]:
    """Keywords and the names of labels are among them. Those select nothing."""
    return list(dict.fromkeys(_SELECTOR.findall(query)))


def adds_series(query: str) -> bool:
    return bool(re.search(r"\bsum\b", re.sub(_STRING, "", query), re.IGNORECASE))


def groupings(query: str) -> list[list[str]]:
    """The labels of each `by` that keeps one value for a group, as in max by (UUID) (x), or max(x) by (UUID)."""
    text, found = re.sub(_STRING, "", query), []
    for function in _ONE_OF_EACH.finditer(text):
        rest = text[function.end() :]
        depths = accumulate((letter == "(") - (letter == ")") for letter in rest)
        after_argument = next((place for place, depth in enumerate(depths, 1) if not depth), 0)
        if by := _BY.match(rest) or _BY.match(rest, after_argument):
            found.append(re.findall(r"\w+", by[1]))
    return found


def reach_s(query: str) -> float:
    """At most how far back its ranges and offsets look, as in rate(x[5m])."""
    durations = "".join(_DURATION.findall(re.sub(_STRING, "", query).replace(":", " ")))
    return sum(int(count) * _SECONDS[unit] for count, unit in re.findall(r"(\d+)(ms|[a-z])", durations))


class Prometheus:
    def __init__(self, url: str, http: httpx.Client) -> None:
        self.url, self._http = url.rstrip("/"), http

    def since(self, query: str, start: float, step_s: float | None = None) -> list[Series]:
        """A selector's own samples, or with a step, the values of any query. NaN and infinities are left out."""
        now, asked = self._ask("time()")
        try:
            theirs = float(now[1])
            reach = f"{math.ceil(1000 * max(asked - start, 1))}ms"
            ranged = f"({query}\n)[{reach}:{round(1000 * step_s)}ms]" if step_s else f"{query}[{reach}]"
            found = msgspec.convert(self._ask(ranged, time=theirs)[0], list[_Series])
            series = [Series(each.metric, [(t - theirs + asked, float(v)) for t, v in each.values]) for each in found]
        except (ValueError, TypeError, LookupError):
            raise PrometheusError(f"{self.url} does not answer as Prometheus does; check the URL") from None
        finite = [Series(each.labels, [p for p in each.points if math.isfinite(p[1])]) for each in series]
        return [each for each in finite if each.points]

    def _ask(self, query: str, **more: float) -> tuple[Any, float]:
        """The result, and about when it was worked out."""
        for left in reversed(range(TRIES)):
            began = time.monotonic()
            try:
                return self._result({"query": query, **more}), (began + time.monotonic()) / 2
            except PrometheusError as error:
                if isinstance(error, QueryError) or not left:
                    raise
            time.sleep(_PAUSE_S)
        raise AssertionError

    def _result(self, parameters: dict[str, Any]) -> Any:
        body = bytearray()
        try:
            with self._http.stream("GET", f"{self.url}/api/v1/query", params=parameters) as response:
                for part in response.iter_bytes():
                    body += part
                    if len(body) > MAX_BYTES:
                        raise QueryError(f"the answer is over the limit of {MAX_BYTES >> 20} MiB; narrow the query")
        except httpx.HTTPError as error:
            raise PrometheusError(f"{self.url}: {str(error) or type(error).__name__}; check the URL") from None
        if (status := response.status_code) in (401, 403):
            raise QueryError(f"{self.url} gives {status}; give tokenSecretRef a token that may query it")
        try:
            reply = msgspec.json.decode(body, type=_Reply)
        except msgspec.DecodeError:
            raise PrometheusError(f"{self.url} gives {status}, and not Prometheus's JSON; check the URL") from None
        if status in (400, 422):
            raise QueryError(f"Prometheus refused the query ({reply.error[:300]!r}); correct it")
        # Thanos answers with a warning and part of the data if a store is down.
        if status != 200 or reply.warnings:
            raise PrometheusError(f"{self.url} gives {status}, with {(reply.warnings or [reply.error])[0][:300]!r}")
        return reply.data.get("result")
