"""Stopping, resuming, and what starts a new series."""

import multiprocessing
import os
import pty
import signal
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress

import psutil
import pytest

from tests.runner.runs import launched
from wattbench import plan
from wattbench.api import manifest
from wattbench.api.errors import TargetError
from wattbench.inputs.files import read_inputs
from wattbench.runner.attempt import Attempt
from wattbench.runner.progress import Reporter
from wattbench.runner.site import Site

pytestmark = pytest.mark.punctual  # these need valid cells

MATRIX = {"concurrency": [1, 2, 3], "minDurationSeconds": 0.5}


def read_until(process, words):
    assert any(words in line for line in process.stdout)


def wait_until_gone(processes):
    deadline = time.monotonic() + 20
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            while process.status() != psutil.STATUS_ZOMBIE:
                assert time.monotonic() < deadline, process.cmdline()
                time.sleep(0.02)


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)])
def test_a_stopped_run_leaves_no_server_and_resumes(lab, number, code):
    run = launched(workload=MATRIX)
    process = lab.start(run)
    read_until(process, "repeat 0")
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(number)
    output = process.communicate()[0]
    assert (process.returncode, "Traceback" in output) == (code, False), output
    assert children
    wait_until_gone(children)
    before = set(lab.table("cells").measurement_id)
    assert f"{3 - len(before)} measured, {len(before)} reused" in lab.run(run)
    cells = lab.table("cells")
    assert sorted(cells.concurrency) == [1, 2, 3]
    assert before < set(cells.measurement_id) == set(lab.table("requests").measurement_id)


def test_a_finished_run_launches_no_server(lab):
    lab.run(launched())
    assert "0 measured, 1 reused" in lab.run(launched())
    assert len(list((lab.out / "logs").rglob("*.log"))) == 1


def test_a_longer_matrix_reuses_cells_and_another_setting_starts_a_series(lab):
    lab.run(launched())
    assert "1 measured, 1 reused" in lab.run(launched(workload={"concurrency": [2, 3]}))
    assert "1 measured, 0 reused" in lab.run(launched("--ttft", 0.03))
    assert "1 measured, 0 reused" in lab.run(launched(), "--fresh")
    assert sorted(lab.table("cells").groupby("series").size()) == [1, 1, 2]


def test_a_fresh_run_that_is_stopped_and_resumed_reuses_no_old_cell(lab):
    run = launched("--startup", 1)
    run["spec"]["models"][0]["variants"] = [{"name": name, "accelerator": "a"} for name in ("first", "second")]
    lab.run(run, "--target", "m.second")
    process = lab.start(run, "--fresh")
    read_until(process, "m.first: Starting")
    process.terminate()
    process.wait()
    assert "m.second: done: 1 measured, 0 reused" in lab.run(run)


def test_prompts_count_by_their_contents_and_not_their_name(lab):
    for name, text, reused in [("a.txt", "one", False), ("b.txt", "one", True), ("a.txt", "two", False)]:
        (lab.folder / name).write_text(text)
        assert ("reused 1 cell" in lab.run(launched(workload={"prompts": {"path": name}}))) == reused


def test_a_cell_whose_requests_are_gone_is_measured_again(lab):
    lab.run(launched())
    next((lab.out / "requests").glob("*_*")).unlink()
    assert "measuring 1 cell again for missing or damaged files" in lab.run(launched())
    assert set(lab.table("cells").measurement_id) == set(lab.table("requests").measurement_id)


def test_wrong_answers_are_still_flagged_after_a_resume(tmp_path):
    target = plan.targets(manifest.parse(launched(quality={})))[0]
    site = Site(tmp_path, tmp_path / "out")
    for _ in range(2):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            shown = pool.submit(flags_of_an_attempt, target, site).result()
        assert "WrongAnswers" in shown
    assert len(list((site.results / "quality").glob("*-*"))) == 2  # each set was asked once


def flags_of_an_attempt(target, site):
    """In a process of its own, which an attempt tunes."""
    reporter = Reporter(lambda _: None, print)
    with suppress(TargetError):
        Attempt(target, read_inputs(target, site.locate), site, reporter).run()
    return reporter.outcome("", "").flags


def test_a_terminal_shows_the_time_left_and_a_pipe_gets_plain_lines(lab):
    run = launched(workload={"concurrency": [1, 2], "minDurationSeconds": 2})
    assert "\x1b" not in lab.run(run)
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "wattbench", "run", "run.yaml", "--out", "again"]
    shown = b""
    with subprocess.Popen(command, cwd=lab.folder, stdout=theirs, env=os.environ | {"TERM": "xterm"}):
        os.close(theirs)
        with suppress(OSError):
            while part := os.read(ours, 4096):
                shown += part
    os.close(ours)
    assert b"/2 cells, about 0:00:0" in shown
