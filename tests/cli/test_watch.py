"""`wattbench watch` on a folder, beside a real run, and the time left that it shows."""

import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

from tests import builders
from tests.controller.plane import until
from tests.runner.runs import endpoint
from tests.synthetic import Series
from wattbench.api.pod import Progress
from wattbench.cli.watching import display, sources
from wattbench.inputs.arrivals import Arrival
from wattbench.plan import Cell
from wattbench.results import posts
from wattbench.results.schema import SCHEMAS
from wattbench.runner.schedule.pace import Pace
from wattbench.runner.schedule.rounds import Schedule

WATCH = [sys.executable, "-m", "wattbench", "watch"]


def shown(root, **options):
    return display.table(sources.InFolder(root).look(), 120, **options)


def test_a_pipe_gets_plain_lines_and_a_terminal_a_table_until_the_run_ends(lab, serve):
    models = [{"name": name, "source": "m"} for name in ("first", "second")]
    lab.start(endpoint(serve(), models=models, workload={"minDurationSeconds": 3}))
    until(lambda: posts.posts(lab.out))
    ours, theirs = pty.openpty()
    drawn = b""
    with (
        subprocess.Popen([*WATCH, lab.out], stdout=subprocess.PIPE, text=True) as plain,
        subprocess.Popen([*WATCH, lab.out], stdout=theirs, env=os.environ | {"TERM": "xterm"}),
    ):
        os.close(theirs)
        with suppress(OSError):
            while part := os.read(ours, 4096):
                drawn += part
        lines = plain.communicate()[0]
    os.close(ours)
    assert "second.a: Measuring, 0/1 cells, about 0:00:0" in lines
    assert "now 2 at once, 8 tokens out, repeat 0" in lines
    assert ("\x1b" in lines, b"\x1b" in drawn, b"now 2 at once" in drawn) == (False, True, True)
    assert plain.returncode == int("2 of 2 targets succeeded" not in lines)
    assert not (lab.out / "progress").exists()


def test_a_run_that_was_killed_is_not_waited_for(lab, serve, wattbench):
    run = lab.start(endpoint(serve(), workload={"minDurationSeconds": 60}))
    until(lambda: [post for post in posts.posts(lab.out) if post.progress.cell])
    run.kill()
    done = wattbench("watch", "out")
    assert (done.returncode, "tiny.a: Stopped, 0/1 cells" in done.stdout) == (1, True)


def test_ended_targets_show_their_peak_flags_and_reason_beside_those_to_come(tmp_path):
    good, bad = Series(tmp_path, "good.a"), Series(tmp_path, "bad.a")
    good.cell(100, 50)
    good.cell(900, 50, concurrency=8, valid=False, flags=["ClientLag"])
    good.attempt()
    bad.attempt("Failed", reason="ServerFailed", message="out of \x1b[2Jmemory")
    posts.Poster(tmp_path, "now.a")(Progress(phase="Measuring", cellsTotal=4, secondsLeft=600, cell="4 at once"))
    posts.Poster(tmp_path, "next.a").wait(4)
    assert [" ".join(line.split()) for line in shown(tmp_path).splitlines()[1:]] == [
        r"bad.a Failed - - - - - ServerFailed: out of \x1b[2Jmemory",
        "good.a Succeeded 2/2 - 100 50.0 2.00 1 invalid, ClientLag",
        "next.a Pending 0/4 - - - -",
        "now.a Measuring 0/4 0:10:00 - - - now 4 at once",
        "1 of 4 targets succeeded, 1 failed. About 0:20:00 left.",
    ]
    assert shown(tmp_path, height=4).splitlines()[1].startswith("now.a")


def test_another_hosts_attempt_is_believed_until_it_has_long_been_silent(tmp_path):
    posts.Poster(tmp_path, "a")(Progress(phase="Measuring"))
    (path,) = (tmp_path / "progress").iterdir()
    post = json.loads(path.read_text()) | {"host": "a-pod", "pid": 0}
    for age_s, alive in {60: 1, 86_400: 0}.items():
        path.write_text(json.dumps(post | {"writtenAt": post["writtenAt"] - age_s}))
        assert len(posts.posts(tmp_path)) == alive


def test_a_cell_that_overruns_takes_no_time_from_the_later_ones():
    progress = Progress(phase="Measuring", secondsLeft=100, cellSeconds=30)
    assert [progress.after(seconds).seconds_left for seconds in (10, 30, 500)] == [90, 70, 70]


def paced(**workload):
    target = builders.target(workload={"minDurationSeconds": 10, "repeats": 2} | workload)
    pace, schedule = Pace(target), Schedule(target, {}, set())
    pace.expect(schedule, schedule.next_round())
    return pace


def test_a_trace_takes_its_own_length_at_each_speed():
    trace = {"path": "trace.csv", "speed": [1, 4]}
    pace = paced(pattern="Trace", trace=trace, concurrency=None, outputTokens=None, repeats=1)
    pace.trace = [Arrival(0, 10, 10), Arrival(100, 10, 10)]
    assert pace.seconds_left() == 125


def test_a_short_cell_tells_how_long_the_long_ones_will_take():
    """One user's cell is whole replies: ten of 1 s, or one of 100 s."""
    pace, cell = paced(concurrency=[1], outputTokens=[10, 1000]), Cell(1, output_tokens=10)
    row = dict.fromkeys(SCHEMAS["cells"].names) | cell.columns | {"latency_mean_s": 1.0, "tpot_mean_s": 0.1}
    pace.measured(cell, row, 10.0)
    pace.passed(cell)
    assert pace.seconds_left() == pytest.approx(10 + 2 * 100)
