"""Reads the traffic to imitate from a server, from its saved metrics, or from a trace."""

import os
import time
from dataclasses import replace
from itertools import islice
from pathlib import Path

import httpx
from pydantic import TypeAdapter, ValidationError

from wattbench.api import pod
from wattbench.api.accelerators import Url
from wattbench.api.errors import InputError, TargetError
from wattbench.http.route import Access, base_url
from wattbench.inputs import records
from wattbench.inputs.arrivals import read_trace
from wattbench.profile import histograms, imitation
from wattbench.profile.imitation import Observed
from wattbench.runner import secrets
from wattbench.runner.serve import servers

MAX_SECONDS = 7 * 86_400
_MOST_LINES = 1_000_000


def observe(source: str, seconds: float | None, model: str | None, block_tokens: int | None) -> Observed:
    if "://" in source:
        return _of_server(source, seconds, model)
    path = Path(source).expanduser()
    if seconds is not None:
        raise InputError("--seconds is for a running server; leave it out for a file")
    if path.suffix.lower() not in records.TABLES:
        text = "".join(islice(records.read_lines(path), _MOST_LINES))
        try:
            return histograms.observed(histograms.totals(text, model), None)
        except InputError as error:
            raise InputError(f"{path}, read as a saved /metrics: {error}") from None
    return imitation.of_trace(read_trace(path, block_tokens=block_tokens))


def _of_server(url: str, seconds: float | None, model: str | None) -> Observed:
    if seconds is not None and not 0 < seconds <= MAX_SECONDS:
        raise InputError(f"--seconds is {seconds:g}; give a number above 0, up to {MAX_SECONDS:,}")
    try:
        address = base_url(TypeAdapter(Url).validate_python(url).rstrip("/").removesuffix("/metrics")) + "/metrics"
    except ValidationError:
        raise InputError("the URL must be http:// or https://, a host and perhaps a path, with no password") from None
    key = secrets.key_in(pod.API_KEY_ENV) if os.environ.get(pod.API_KEY_ENV) else None
    with servers.client(Access(key), [address]) as http:

        def read() -> histograms.Totals:
            try:
                reply = http.get(address)
            except httpx.HTTPError as error:
                raise TargetError("EndpointUnreachable", f"{address} gives no answer ({error})") from None
            if not reply.is_success:
                raise TargetError(
                    "EndpointUnreachable", f"{address} gives {reply.status_code}; profile a trace instead"
                )
            return histograms.totals(reply.text, model)

        found = read()
        if seconds:
            time.sleep(seconds)
            found = histograms.since(found, read())
        context = servers.Servers([address.removesuffix("/metrics")], model or "", http).context_tokens()
    return replace(histograms.observed(found, seconds), most_tokens=context)
