import os
import ssl
import threading
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest
import trustme

from tests.endpoints.proxy import NAME, Proxy
from tests.endpoints.server import Hosted

NOISE = {"ClientLag", "CpuContention"}  # a busy host may rightly cause these


@pytest.fixture(autouse=True)
def no_inherited_access(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name == "WATTBENCH_API_KEY":
            monkeypatch.delenv(name)


@pytest.fixture
def running():
    started = []

    def start(server):
        started.append(server)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        return server

    yield start
    for server in started:
        server.shutdown()
        server.server_close()


@pytest.fixture
def host(running):
    return lambda *args, **settings: running(Hosted(*args, **settings))


@pytest.fixture
def proxy(running):
    return lambda **settings: running(Proxy(**settings))


@dataclass
class Measured:
    code: int
    said: str
    out: Path

    def table(self, name):
        return pd.read_parquet(self.out / name)

    def cell(self, *flags):
        """The only cell, which has these flags, and is valid unless the host was busy."""
        assert (self.out / "cells").is_dir() and len(self.table("cells")) == 1, self.said
        cell = self.table("cells").iloc[0]
        assert set(cell["flags"]) - NOISE == set(flags), self.said
        assert (cell.valid and self.code == 0) or NOISE.intersection(cell["flags"]), self.said
        return cell


@pytest.fixture
def measure(wattbench, tmp_path):
    """`wattbench measure` for one short cell of Chat. A flag that is given again replaces these."""

    def run(url, *flags, **env):
        usual = ["--api", "chat", "--concurrency", 1, "--output-tokens", 32, "--repeats", 1, "--duration", 0]
        (tmp_path / "quick.yaml").write_text("workload: {warmupRequests: 0, minRequests: 3}")
        done = wattbench("measure", url, *usual, "--workload", "quick.yaml", "--out", "out", *flags, env=env)
        assert "Traceback" not in done.stderr, done.stderr
        return Measured(done.returncode, done.stdout + done.stderr, tmp_path / "out")

    return run


@pytest.fixture
def pems(tmp_path):
    """Writes ca.pem, client.pem and client.key. Gives the context of a server that asks for that client."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1", NAME).configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    client = authority.issue_cert("client.test")
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    client.cert_chain_pems[0].write_to_path(tmp_path / "client.pem")
    client.private_key_pem.write_to_path(tmp_path / "client.key")
    return context
