"""What the client's benchmarks share: the server of known timing, and a timed `wattbench run`."""

import json
import os
import resource
import ssl
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pandas as pd
import trustme

from tests import builders

_scratch = tempfile.TemporaryDirectory()
SCRATCH = Path(_scratch.name)
AUTHORITY = SCRATCH / "authority.pem"
# Without cached bytecode, every program would be timed compiling itself.
ENV = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}

resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)


def folder():
    return Path(tempfile.mkdtemp(dir=SCRATCH))


@cache
def metronome_binary():
    binary, source = SCRATCH / "metronome", Path(__file__).with_name("metronome.c")
    subprocess.run(["cc", "-O2", "-o", binary, source, "-lssl", "-lcrypto"], check=True)
    return binary


@cache
def _certificate():
    authority, path = trustme.CA(), SCRATCH / "server.pem"
    # The peers fetch a tokenizer, so they must go on trusting the usual authorities too.
    AUTHORITY.write_bytes(Path(ssl.get_default_verify_paths().cafile).read_bytes() + authority.cert_pem.bytes())
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(path)
    return path


@contextmanager
def metronome(ttft_ms, itl_ms, tokens, *, tls=False, metrics=False, counts=False):
    """Gives its URL."""
    command = [metronome_binary(), *map(str, (ttft_ms, itl_ms, tokens)), *([_certificate()] if tls else [])]
    env = {name: "1" for name, wanted in (("METRONOME_METRICS", metrics), ("METRONOME_COUNTS", counts)) if wanted}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=env) as server:
        try:
            yield f"http{'s' * tls}://127.0.0.1:{int(server.stdout.readline())}"
        finally:
            server.kill()


def truth(url):
    context = ssl.create_default_context(cafile=AUTHORITY if url.startswith("https") else None)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context))
    return json.load(opener.open(f"{url}/truth"))


@dataclass
class Finished:
    folder: Path
    seconds: float
    peak_mb: float

    def table(self, name, columns=None):
        return pd.read_parquet(self.folder / "out" / name, columns=columns)


def call(where, *command, env=None):
    """Runs a program to its end, and fails with its last words if it does."""
    with (where / "log").open("w+") as log:
        began = time.monotonic()
        process = subprocess.Popen(command, cwd=where, env=ENV | (env or {}), stdout=log, stderr=log)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - began
    # At its ceiling wattbench marks its own cell invalid, which fails the run. The cell is still wanted.
    if process.returncode and "NoValidCells" not in (where / "log").read_text():
        raise ChildProcessError(f"{Path(command[0]).name} failed: {(where / 'log').read_text()[-600:]}")
    return Finished(where, seconds, usage.ru_maxrss * 1024 / 1e6)


def wattbench(where, *arguments, env=None):
    return call(where, Path(sys.executable).with_name("wattbench"), *map(str, arguments), env=env)


def run(manifest, env=None):
    where = folder()
    (where / "run.yaml").write_text(json.dumps(manifest))
    return wattbench(where, "run", "run.yaml", "--out", "out", env=env)


def run_against(url, env=None, **workload):
    return run(builders.manifest(accelerators=[{"name": "m", "endpoint": {"url": url}}], workload=workload), env)
