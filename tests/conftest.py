import gc
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import settings

from tests.running import Lab

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

gc.set_threshold(50_000)  # as the command line does: pandas makes many objects and little garbage

SERVER = Path(__file__).parent / "fakes/server.py"


@pytest.fixture
def serve():
    """Starts stand-in servers: `serve("--slots", 1)` gives the URL of one."""
    started = []

    def start(*args):
        command = [sys.executable, SERVER, "--port", "0", *map(str, args)]
        started.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        port = started[-1].stdout.readline().split()[2]
        return f"{'https' if '--certificate' in args else 'http'}://127.0.0.1:{port}"

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def wattbench(tmp_path):
    """Runs the command line in the test's folder."""

    def run(*args, env=None):
        command = [sys.executable, "-m", "wattbench", *map(str, args)]
        return subprocess.run(command, cwd=tmp_path, env=os.environ | (env or {}), capture_output=True, text=True)

    return run


@pytest.fixture
def lab(tmp_path):
    with closing(Lab(tmp_path)) as opened:
        yield opened
