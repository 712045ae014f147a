"""Finds the processes behind a URL on this host."""

from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import urlsplit

import psutil


def listeners(urls: Sequence[str], *own_addresses: str) -> list[psutil.Process] | None:
    """The processes that serve these URLs, if all of them are on this host and in sight."""
    addresses = [urlsplit(url) for url in urls]
    if any(address.hostname not in ("127.0.0.1", "localhost", "::1", *own_addresses) for address in addresses):
        return None
    with suppress(psutil.Error):
        owners = {
            c.laddr[1]: c.pid for c in psutil.net_connections("tcp") if c.laddr and c.status == psutil.CONN_LISTEN
        }
        pids = {owners.get(address.port or (443 if address.scheme == "https" else 80)) for address in addresses}
        processes = [psutil.Process(pid) for pid in pids if pid]
        if None not in pids and not any("proxy" in process.name() for process in processes):
            return processes
    return None


def with_descendants(processes: list[psutil.Process]) -> list[psutil.Process]:
    found = list(processes)
    for process in processes:
        with suppress(psutil.Error):
            found += process.children(recursive=True)
    return found
