"""Kills `wattbench run` with SIGKILL at random moments, resumes it each time, and checks the folder throughout.

Run from the repository's root: python -m benchmarks.kill_resume [--kills 15] [--seed 0] [--kind tune]

The runs are a listed matrix, a mix with conversations, a trace, a search and a tune.

A commit takes milliseconds, so moments drawn by the clock alone would seldom meet one. They are drawn in turn from
the start-up, from the measuring, and from the milliseconds after a commit's first file appears.
"""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import duckdb
import pandas as pd
import psutil

import wattbench
from tests import builders
from wattbench.results.layout import COLUMNS_FILE
from wattbench.results.schema import AXES, SCHEMAS
from wattbench.runner.schedule.rounds import MOST_ATTEMPTS

SERVER = Path(__file__).parents[1] / "tests/fakes/server.py"
DEADLINE_S = 300
SLO = {"ttftSeconds": 0.07, "percentile": 80}
# The tables whose rows are written once, and what tells apart the rows of one launch of a target.
ONCE = {"cells": [*AXES, "repeat"], "quality": ["question_set", "question_index"], "launches": []}


class Folder:
    """A results folder, with every file that has been seen committed."""

    def __init__(self, out):
        self.out, self.seen = out, {}

    def files(self, table, ending):
        with suppress(FileNotFoundError):
            names = os.listdir(self.out / table)  # noqa: PTH208 (speed)
            return {name for name in names if name.endswith(ending) and COLUMNS_FILE not in name}
        return set()

    def read_plainly(self):
        for table in SCHEMAS:
            if (self.out / table).exists():
                pd.read_parquet(self.out / table)
                self._query(table)

    def _query(self, table):
        """DuckDB opens a file more than once, so it may fail if one is replaced meanwhile. No committed one ever is."""
        before = self._versions(table)
        try:
            with duckdb.connect() as database:
                database.sql(f"from '{self.out / table}/*.parquet'").to_arrow_table()
        except duckdb.Error:
            if table in ONCE or self._versions(table) == before:
                raise
            self._query(table)

    def _versions(self, table):
        return {name: (self.out / table / name).stat().st_mtime_ns for name in self.files(table, ".parquet")}

    def check(self):
        """Nothing seen before is lost or changed, nothing is there twice, and each cell has all of its requests."""
        self.read_plainly()
        paths = [self.out / table / name for table in ONCE for name in self.files(table, ".parquet")]
        now = {path: path.read_bytes() for path in paths}
        assert now.items() >= self.seen.items(), "a committed file was lost or changed"
        self.seen = now
        for table in {path.parent.name for path in paths}:
            rows = pd.read_parquet(self.out / table)
            assert not rows.duplicated(["target", "launch", *ONCE[table]]).any(), f"a row of {table} is there twice"
        if self.files("cells", ".parquet"):
            sent = self._sent(pd.read_parquet(self.out / "cells"))
            assert self._stored().items() >= sent.items(), "a cell lacks some of its requests"
            results = wattbench.load(self.out)
            loaded = results.table("requests", ["measurement_id"])["measurement_id"].value_counts().to_dict()
            assert loaded == self._sent(results.cells), "other requests are loaded than those of the cells"

    def check_finished(self):
        assert self._stored() == self._sent(pd.read_parquet(self.out / "cells")), "a killed measurement's rows remain"
        assert set(wattbench.load(self.out).targets["state"]) == {"complete"}, "a target is not complete"

    def _stored(self):
        return (
            pd.read_parquet(self.out / "requests", columns=["measurement_id"])["measurement_id"]
            .value_counts()
            .to_dict()
        )

    @staticmethod
    def _sent(cells):
        return dict(zip(cells["measurement_id"], cells["requests_ok"] + cells["requests_failed"], strict=True))


class Run(Folder):
    """A listed matrix on two targets. The other kinds of run replace its `spec` and its `check_outcome`."""

    stride = 1  # the most cells that are let through between two kills
    commits = ("requests",)  # the tables whose first file begins a commit

    def __init__(self, folder, repeats):
        super().__init__(folder / "out")
        folder.mkdir()
        self.folder, self.repeats, self.starts = folder, repeats, folder / "starts"
        self.starts.touch()
        (folder / "run.yaml").write_text(json.dumps(builders.manifest(**self.spec())))

    def servers(self, names, *args):
        command = ["sh", "-c", 'echo $$ >> "$0"; exec "$@"', self.starts, sys.executable, SERVER, "--port", "{port}"]
        server = {"engine": "Custom", "command": [*map(str, [*command, "--label", self.folder, *args])]}
        return [{"name": name, "vendor": "CPU", "server": server} for name in names]

    def spec(self):
        workload = {"concurrency": [1, 4], "outputTokens": [8, 16], "repeats": self.repeats}
        return {"accelerators": self.servers("ab"), "workload": workload}

    def check_outcome(self, results):
        self.require_cells(results, 2 * 4 * self.repeats)

    def require_cells(self, results, count):
        cells = results.cells
        assert cells["valid"].sum() <= count <= len(cells), "cells are missing, or valid ones were measured again"

    def start(self):
        command = [sys.executable, "-m", "wattbench", "run", "run.yaml", "--out", "out"]
        with (self.folder / "log").open("w") as log:
            return subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)

    def require_sound_end(self, code):
        """A busy host may spoil every cell of an attempt, and the next attempt then measures them again."""
        log = (self.folder / "log").read_text()
        assert code in (0, -9) or set(re.findall(r"(?m)^error: (?:\S+ failed: )?(\w+)", log)) == {"NoValidCells"}, log

    def end_servers(self):
        """Ends the servers that outlived their runner, and returns how many did."""
        servers = []
        for pid in self.starts.read_text().split():
            with suppress(psutil.Error):
                if str(self.folder) in (process := psutil.Process(int(pid))).cmdline():
                    servers.append(process)
        left = 0
        for server in servers:
            with suppress(psutil.Error):
                if not wait_for(lambda server=server: not server.cmdline(), 5):
                    server.kill()
                    left += 1
        return left

    def finish(self):
        """Resumes to the end. Further runs may measure invalid cells again, and must then launch no server."""
        for _ in range(MOST_ATTEMPTS + 2):
            starts = self.starts.read_text()
            self.require_sound_end(self.start().wait(DEADLINE_S))
            self.check()
            if finished := self.starts.read_text() == starts:
                break
        assert finished, "a finished run launched a server"
        self.check_finished()
        self.check_outcome(wattbench.load(self.out))


class Mix(Run):
    def spec(self):
        chat = {"name": "chat", "weight": 2, "inputTokens": {"median": 20, "p95": 60}, "outputTokens": 8, "turns": 3}
        chat |= {"sharedPrefix": {"tokens": 40, "groups": 2}, "thinkSeconds": 0.02}
        mix = [chat, {"name": "plain", "inputTokens": 30, "outputTokens": 4}]
        workload = {"api": "Chat", "mix": mix, "outputTokens": None, "concurrency": [2, 4], "repeats": self.repeats}
        return {"accelerators": self.servers("a"), "workload": workload}

    def check_outcome(self, results):
        self.require_cells(results, 2 * self.repeats)
        assert results.requests["turn"].nunique() == 3, "conversations were not held"


class Trace(Run):
    def spec(self):
        rows = [
            {"time_s": n / 50, "input_length": 40, "output_length": 4, "hash_ids": [n % 2, 2 + n, 50 + n]}
            for n in range(20)
        ]
        (self.folder / "trace.json").write_text(json.dumps(rows))
        trace = {"path": "trace.json", "speed": [1, 2], "blockTokens": 16}
        workload = {"pattern": "Trace", "trace": trace, "concurrency": None, "outputTokens": None}
        return {"accelerators": self.servers("a"), "workload": workload | {"repeats": self.repeats}}

    def check_outcome(self, results):
        self.require_cells(results, 2 * self.repeats)
        assert set(results.cells["requests_ok"]) == {20}, "a replay was not whole"


class Search(Run):
    """A request takes 0.16 s, and one that must wait for a slot misses the SLO."""

    stride = 2

    def spec(self):
        return {
            "accelerators": self.servers("a", "--slots", 6, "--itl", 0.02),
            "workload": {"concurrency": None},
            "slo": SLO,
            "search": {"maxConcurrency": 64},
        }

    def check_outcome(self, results):
        found = results.capacity["capacity"].tolist()
        assert found in ([6], [7]), f"a server of 6 slots was found to hold {found} users"


class Tune(Run):
    stride, commits = 5, ("requests", "launches")

    def spec(self):
        variant = {"name": "v", "accelerator": "a", "args": ["--slots", "2"]}
        return {
            "accelerators": self.servers("a", "--itl", 0.02, "--ttft", 0.01, "--answers", "continue"),
            "models": [
                {"name": "m", "source": "m", "variants": [variant | {"tune": {"parameters": {"--slots": [4, 8]}}}]}
            ],
            "workload": {"concurrency": [2, 4, 8], "repeats": 2},
            "quality": {"builtin": "Never"},
            "slo": SLO,
        }

    def check_outcome(self, results):
        """A trial in which the runner is killed twice is taken for the cause, and cannot win."""
        launches, trials = results.launches, results.trials
        assert sorted(launches["launch"]) == list(range(1, len(launches) + 1)), "a launch is missing"
        assert trials["parameters"].is_unique, "a setting was tried twice"
        assert (len(results.tunes), trials["best"].sum()) == (1, 1), "the tune did not end with one winner"
        spared = trials[~trials["reason"].isin(["ServerDied", "NoValidCells"])]
        slots = [json.loads(each)["--slots"] for each in spared["parameters"]]
        assert json.loads(results.tunes["parameters"][0])["--slots"] == max(slots, key=int), (
            f"the best did not win:\n{launches.to_string()}"
        )


KINDS = {"matrix": Run, "mix": Mix, "trace": Trace, "search": Search, "tune": Tune}


def wait_for(condition, seconds=DEADLINE_S):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.0005)
    return True


def kill_once(run, moment, generator, startup_s):
    """Returns whether the run was killed before it ended, and the latest time from a start to a first commit."""
    table, ending = (generator.choice(run.commits), ".tmp") if moment == "committing" else ("cells", ".parquet")
    before, wanted = run.files(table, ending), generator.randint(1, run.stride) if moment == "measuring" else 1
    started, process = time.monotonic(), run.start()

    def is_time():
        return process.poll() is not None or len(run.files(table, ending) - before) >= wanted

    try:
        if moment != "starting":
            assert wait_for(is_time), "the run hangs"
            startup_s = min(time.monotonic() - started, 2 * startup_s)
        time.sleep(generator.random() * {"starting": startup_s, "measuring": 0.3, "committing": 0.008}[moment])
    finally:
        process.kill()
    run.require_sound_end(process.wait())
    return process.returncode == -9, startup_s


def exercise(folder, kills, seed, repeats=3, kind=Run):
    """Raises AssertionError at the first broken promise. Returns counts of what happened."""
    generator, counts, startup_s = random.Random(seed), Counter(), 1.0
    while counts["kills"] < kills:
        run, stop = kind(folder / f"{kind.__name__}-{counts['runs']}", repeats), threading.Event()

        def read_throughout(run=run, stop=stop):
            while not stop.wait(2):
                run.read_plainly()
                counts["reads of every table during a run"] += 1

        def debris(run=run):
            return {name for table in ("requests", *ONCE) for name in run.files(table, ".tmp")}

        with ThreadPoolExecutor(1) as pool:
            reader, killed = pool.submit(read_throughout), True
            try:
                while counts["kills"] < kills and killed:
                    moment, before = ("starting", "committing", "measuring")[counts["kills"] % 3], debris()
                    killed, startup_s = kill_once(run, moment, generator, startup_s)
                    counts.update({"kills": killed, "kills inside a commit": bool(debris() - before)})
                    counts["servers that outlived a kill"] += run.end_servers()
                    run.check()
                run.finish()
            finally:
                stop.set()
                run.end_servers()
            reader.result()
        counts.update({"runs": 1} | {table: len(run.files(table, ".parquet")) for table in ("cells", "launches")})
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=15, help="of each kind of run")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--kind", choices=KINDS, action="append")
    options, total = parser.parse_args(), Counter()
    with tempfile.TemporaryDirectory() as folder:
        for name in options.kind or KINDS:
            began = time.monotonic()
            counts = exercise(Path(folder), options.kills, options.seed, kind=KINDS[name])
            print(
                f"{name}: {counts['kills']} kills in {counts['runs']} runs and {time.monotonic() - began:.0f} s",
                flush=True,
            )
            total.update(counts)
    for what, count in total.items():
        print(f"{count:6d} {what}")
    if total["servers that outlived a kill"]:
        sys.exit("A server outlived its runner.")
    print("Nothing committed was lost, changed or repeated, and no finished run launched a server.")


if __name__ == "__main__":
    main()
