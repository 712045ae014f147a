"""Writers that are killed, outrun or out of space at each call that they make to the file system."""

import errno
import itertools
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pandas as pd
import pytest

import wattbench
from tests.results.writing import (
    RAW,
    ROWS,
    assert_every_table_opens,
    commit,
    exactly,
    hidden_files,
    read_plainly,
)
from wattbench.results.store import Store

# Children fork from a clean server that has the imports already, so that each starts in milliseconds.
processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload([__name__])


@contextmanager
def before_step(step, action, calls=("fsync", "replace", "link", "unlink", "mkdir")):
    """Runs `action` just before the writer's call of that number. Yields a list that is empty until then."""
    counter, reached = itertools.count(), []

    def wrap(call):
        def wrapped(*arguments, **options):
            if not reached and next(counter) == step:
                reached.append(call)
                action()
            return call(*arguments, **options)

        return wrapped

    with pytest.MonkeyPatch.context() as patch:
        for name in calls:
            patch.setattr(os, name, wrap(getattr(os, name)))
        yield reached


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def commit_until_killed(root, step):
    store = Store(root)
    with before_step(step, die):
        commit(store, "killed", "c2")


def open_until_killed(root, step):
    with before_step(step, die, ("replace", "link", "mkdir")):
        Store(root)


def was_killed(target, *arguments):
    child = processes.Process(target=target, args=arguments)
    child.start()
    child.join()
    assert child.exitcode in (0, -signal.SIGKILL)
    return child.exitcode != 0


def test_a_writer_killed_at_any_step_leaves_a_whole_cell_or_none(tmp_path):
    winners = set()
    for step in itertools.count():
        root = tmp_path / str(step)
        commit(Store(root), "earlier")
        if not was_killed(commit_until_killed, root, step):
            break
        seen = read_plainly(root)
        results = wattbench.load(root)
        loaded = {table: sorted(results.table(table)["measurement_id"]) for table in seen}
        assert loaded == exactly(*seen["cells"])

        store = Store(root)
        store.sweep("s")
        winner = commit(store, "resumed", "c2")
        assert winner == ("killed" if "killed" in seen["cells"] else "resumed")
        assert (read_plainly(root), hidden_files(root)) == (exactly("earlier", winner), [])
        winners.add(winner)
    assert winners == {"killed", "resumed"}


@pytest.mark.parametrize("lost_markers", [False, True])
def test_a_rival_killed_at_any_step_leaves_no_row_once_we_commit(tmp_path, lost_markers):
    """We began before it did, or else we resume in a copy that lacks the hidden files."""
    for step in itertools.count():
        store = Store(tmp_path / str(step))
        store.sweep("s")
        if not was_killed(commit_until_killed, store.root, step):
            break
        if lost_markers:
            for path in store.root.rglob(".*"):
                path.unlink()
            store.sweep("s")
        winner = commit(store, "ours", "c2")
        assert (read_plainly(store.root), hidden_files(store.root)) == (exactly(winner), [])
    assert step > 10


def test_a_commit_lists_no_table(tmp_path, monkeypatch):
    store, listed = Store(tmp_path), set()
    for name in ("listdir", "scandir"):
        call = getattr(os, name)
        monkeypatch.setattr(os, name, lambda path, call=call: listed.add(Path(path)) or call(path))
    commit(store, "a")
    assert listed <= {tmp_path}


def test_a_writer_killed_while_making_the_folder_leaves_it_readable(tmp_path):
    for step in itertools.count():
        root = tmp_path / str(step)
        if not was_killed(open_until_killed, root, step):
            break
        assert_every_table_opens(root)
        commit(Store(root), "resumed")
        assert read_plainly(root) == exactly("resumed")
    assert step > 10


def test_a_rival_that_commits_at_any_step_agrees_on_the_winner(tmp_path):
    winners = set()
    for step in itertools.count():
        store, theirs = Store(tmp_path / str(step)), []
        with before_step(step, lambda: theirs.append(commit(store, "rival"))) as reached:  # noqa: B023
            winner = commit(store, "ours")
        if not reached:
            break
        assert theirs == [winner]
        assert (read_plainly(store.root), hidden_files(store.root)) == (exactly(winner), [])
        winners.add(winner)
    assert winners == {"ours", "rival"}


def test_a_rival_that_starts_at_any_step_sweeps_nothing_of_ours(tmp_path):
    for step in itertools.count():
        root = tmp_path / str(step)
        with before_step(step, lambda: Store(root).sweep("s"), ("replace", "link", "mkdir")) as reached:  # noqa: B023
            assert commit(Store(root), "ours") == "ours"
        if not reached:
            break
        assert (read_plainly(root), hidden_files(root)) == (exactly("ours"), [])
    assert step > 10


CELLS = 60


def race(root, name, barrier, answers):
    barrier.wait()
    store, winners = Store(root), []
    for cell in range(CELLS):
        barrier.wait()
        winners.append(commit(store, f"{name}{cell}", f"c{cell}"))
        store.record_attempt({"attempt_id": name, "cells_measured": cell})
        if cell % 10 == 0:
            store.sweep("s")
    answers.put(winners)


def test_two_processes_race_for_every_cell_while_readers_read(tmp_path):
    barrier, answers = processes.Barrier(2, timeout=120), processes.Queue()
    racers = [processes.Process(target=race, args=(tmp_path, name, barrier, answers)) for name in "ab"]
    for racer in racers:
        racer.start()
    while any(racer.is_alive() for racer in racers):
        if (tmp_path / "attempts").exists():
            cells = set(pd.read_parquet(tmp_path / "cells")["measurement_id"])
            for table in RAW:
                counts = pd.read_parquet(tmp_path / table)["measurement_id"].value_counts()
                assert all(counts[measurement] == ROWS for measurement in cells)
                assert duckdb.sql(f"select count(*) from '{tmp_path}/{table}/*.parquet'").fetchall()[0][0] % ROWS == 0
            assert len(pd.read_parquet(tmp_path / "attempts")) <= 2
    assert [racer.exitcode for racer in racers] == [0, 0]
    winners = answers.get()
    assert answers.get() == winners
    assert (read_plainly(tmp_path), hidden_files(tmp_path)) == (exactly(*winners), [])


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EDQUOT])
def test_running_out_of_space_at_any_step_leaves_a_whole_cell_or_nothing(tmp_path, code):
    def refuse():
        raise OSError(code, os.strerror(code))

    for step in itertools.count():
        store = Store(tmp_path / str(step))
        before = set(store.root.rglob("*"))
        try:
            with before_step(step, refuse, ("fsync", "replace", "link")):
                commit(store, "a")
            break
        except OSError as error:
            assert error.errno == code
        assert store.committed("s") or set(store.root.rglob("*")) == before
        assert commit(store, "a") == "a"
        assert (read_plainly(store.root), hidden_files(store.root)) == (exactly("a"), [])
    assert step > 5


def fill_and_free(root):
    """Frees a full volume a page at a time, so that the commit fails at each of its writes in turn."""
    store, ballast = Store(root), root / "ballast"
    commit(store, "earlier")
    with pytest.raises(OSError, match="No space"):
        ballast.write_bytes(bytes(shutil.disk_usage(root).total))
    before = set(root.rglob("*"))
    failures = 0
    while True:
        try:
            commit(store, "later", "c2")
            break
        except OSError as error:
            assert error.errno == errno.ENOSPC
        failures += 1
        assert (set(root.rglob("*")), read_plainly(root)) == (before, exactly("earlier"))
        os.truncate(ballast, ballast.stat().st_size - 4096)
    assert failures > 2
    assert read_plainly(root) == exactly("earlier", "later")


def test_a_really_full_volume_loses_nothing_and_takes_the_cell_once_freed(tmp_path):
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = 'mount -t tmpfs -o size=1m tmpfs "$0"'
    if not shutil.which("unshare") or subprocess.run([*private, mount, tmp_path], capture_output=True).returncode:
        pytest.skip("needs a private mount namespace")
    code = f"import sys, pathlib, {__name__} as test; test.fill_and_free(pathlib.Path(sys.argv[1]))"
    command = [*private, f'{mount} && exec "$1" -c "$2" "$0"', tmp_path, sys.executable, code]
    subprocess.run(command, cwd=Path(__file__).parents[2], check=True)
