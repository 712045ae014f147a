"""A stand-in for DCGM's exporter, and a real Prometheus to scrape it.

The labels are those in dcgm-exporter's internal/pkg/rendermetrics. As there, values are collected on a timer and served
from a cache, and each MIG slice repeats its GPU's.
"""

import json
import math
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import numpy as np

COUNTER, GAUGE = "DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", "DCGM_FI_DEV_POWER_USAGE"
IDLE_W, BUSY_W = 70, 300
# Two GPUs serve, one of them as three slices. The third is someone else's.
SERIES = [
    'gpu="0",UUID="GPU-a",pod="llm-0"',
    *(f'gpu="1",UUID="GPU-b",GPU_I_PROFILE="2g.20gb",GPU_I_ID="{n}",pod="llm-{n}"' for n in (1, 2, 3)),
    'gpu="2",UUID="GPU-c",pod="other"',
]
OURS = '{pod=~"llm-.*"}'


class Exporter:
    """Each GPU draws IDLE_W, or while the stand-in server's `state` file says so, BUSY_W with a swing."""

    def __init__(self, state, refresh_s, swing=0.0):
        self._state, self._refresh_s, self._swing = state, refresh_s, swing
        self._trace, self._page, self._stop = [(time.time(), 1e6)], b"", threading.Event()
        exporter = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.send_response(200)
                self.send_header("content-type", "text/plain; version=0.0.4")
                self.end_headers()
                self.wfile.write(exporter._page)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self._server.server_port}"
        for work in (self._server.serve_forever, self._draw):
            threading.Thread(target=work, daemon=True).start()

    def joules(self, start, end):
        """The truth for the two GPUs that serve, between two Unix times."""
        first, last = np.interp([start, end], *np.array(self._trace[:]).T)
        return 2 * (last - first)

    def close(self):
        self._stop.set()
        self._server.shutdown()
        self._server.server_close()

    def _draw(self):
        due = time.time()
        while not self._stop.wait(max(0, min(0.05, due - time.time()))):
            now, (then, joules) = time.time(), self._trace[-1]
            is_busy = self._state.exists() and self._state.read_bytes() == b"11"
            wave = math.sin(2 * math.pi * now / (1.57 * self._refresh_s))
            watts = BUSY_W * (1 + self._swing * wave) if is_busy else IDLE_W + wave / 10
            self._trace.append((now, joules := joules + watts * (now - then)))
            if now >= due:
                due += self._refresh_s
                values = {COUNTER: round(1000 * joules), GAUGE: round(watts, 3)}
                common = 'modelName="NVIDIA H100",Hostname="node"'
                lines = [f"{name}{{{each},{common}}} {value}\n" for name, value in values.items() for each in SERIES]
                self._page = "".join(lines).encode()


@contextmanager
def prometheus(folder, address, scrape_s):
    """Gives its URL once it has scraped `address`."""
    job = {"job_name": "gpus", "scrape_interval": f"{round(1000 * scrape_s)}ms"}
    config = folder / "prometheus.yaml"
    config.write_text(json.dumps({"scrape_configs": [job | {"static_configs": [{"targets": [address]}]}]}))
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        listen = f"127.0.0.1:{spare.getsockname()[1]}"
    options = [f"--config.file={config}", f"--storage.tsdb.path={folder / 'tsdb'}", f"--web.listen-address={listen}"]
    with subprocess.Popen(["prometheus", "--log.level=error", *options]) as process:
        try:
            while not _has_readings(f"http://{listen}"):
                assert process.poll() is None
                time.sleep(0.2)
            yield f"http://{listen}"
        finally:
            process.kill()


def _has_readings(url):
    with suppress(httpx.HTTPError, ValueError):
        return httpx.get(f"{url}/api/v1/query", params={"query": COUNTER}, trust_env=False).json()["data"]["result"]
