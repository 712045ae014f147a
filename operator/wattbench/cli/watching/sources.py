"""The state of each target of a run: from a results folder, or from the cluster."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import NamedTuple, Protocol

from wattbench.analysis.frames import keyed, records
from wattbench.analysis.results import Results
from wattbench.api import labels
from wattbench.api.errors import InputError, TargetError
from wattbench.api.pod import Peak, Progress, last_progress
from wattbench.api.status import Status, TargetStatus
from wattbench.cli import settings
from wattbench.controller import plain
from wattbench.pull.kubectl import Kubectl
from wattbench.results import posts

_PATIENCE_S = 5  # for a run that was started a moment ago to make its folder
_LOG_LINES = 20
_RUNS = f"{labels.PLURAL}.{labels.GROUP}"
_STATES = {"complete": "Succeeded", "failed": "Failed", "partial": "Stopped"}


@dataclass(frozen=True)
class Line:
    name: str
    phase: str
    done: int = 0
    total: int = 0
    invalid: int = 0
    seconds_left: int | None = None
    flags: tuple[str, ...] = ()
    cell: str = ""
    peak: Peak | None = None
    trouble: str = ""


class State(NamedTuple):
    lines: list[Line]
    is_over: bool
    seconds_left: float | None = None
    trouble: str = ""

    @property
    def succeeded(self) -> bool:
        return not self.trouble and all(line.phase == "Succeeded" for line in self.lines)


class Source(Protocol):
    every_s: float

    def look(self) -> State: ...


def of(what: str, namespace: str | None, context: str | None) -> Source:
    """A folder wins over a run of the same name, unless the cluster is named."""
    path = Path(what).expanduser()
    if settings.is_run_name(what) and (namespace or context or not _holds_a_run(path)):
        return OnCluster(Kubectl(namespace, context), what)
    if "://" in what:
        raise InputError("watch follows a folder on this machine; use `wattbench summary` for an object store")
    deadline = time.monotonic() + _PATIENCE_S
    while not path.exists() and time.monotonic() < deadline:
        time.sleep(0.1)
    return InFolder(path)


def _holds_a_run(path: Path) -> bool:
    return (path / "cells").is_dir() or bool(posts.posts(path))


def _trouble(reason: str | None, message: str | None) -> str:
    return ": ".join(filter(None, (reason, message)))


class InFolder:
    """It may share a machine with the benchmark, so it reads the tables only when a target has ended."""

    every_s = 1.0

    def __init__(self, root: Path) -> None:
        self._root = root
        self._busy: set[str] | None = None
        self._ended: list[Line] = []
        self._took: list[tuple[float, float]] = []  # when each target that measured anything began, and for how long

    def look(self) -> State:
        if not (live := posts.posts(self._root)) and self._busy:
            time.sleep(0.2)  # it may be between two targets
            live = posts.posts(self._root)
        busy = {post.target for post in live}
        if busy != self._busy and (not live or (self._root / "attempts").is_dir()):
            self._read()
        self._busy = busy
        lines = [line for line in self._ended if line.name not in busy] + [_posted(post) for post in live]
        return State(sorted(lines, key=lambda line: line.name), not live, self._seconds_left(live))

    def _read(self) -> None:
        results = Results([self._root])
        cells = records(results.selection.cells, ["name", "valid", "flags", *Peak.COLUMNS])
        by_name = keyed(cells)
        findings = results.findings.groupby("name")["flag"].agg(tuple).to_dict()
        attempts = records(results.selection.attempts)
        troubles = {row["name"]: _trouble(row["reason"], row["message"]) for row in attempts}
        self._ended = [
            Line(
                name := row["name"],
                _STATES[row["state"]],
                done := row["cells"] + row["cells_skipped"],
                max(done, int(row["cells_planned"] or 0)),
                row["cells_invalid"],
                flags=findings.get(name, ()),
                peak=Peak.of(by_name.get(name, [])),
                trouble=troubles.get(name, "") * (row["state"] == "failed"),
            )
            for row in records(results.targets)
        ]
        self._took = [
            (row["started_at"].timestamp(), (row["finished_at"] - row["started_at"]).total_seconds())
            for row in attempts
            if row["outcome"] == "Succeeded" and row["finished_at"]
            if (row["cells_measured"] or row["tune"]) and not row["launch"]
        ]

    def _seconds_left(self, live: list[posts.Post]) -> float | None:
        """A target that waits for its turn is taken to last as long as the others of its run."""
        lefts, waiting = [], [post.written_at for post in live if post.began_at is None]
        took = [seconds for began, seconds in self._took if waiting and began > min(waiting)]
        for post in live:
            if post.began_at is not None:
                if (left := _posted(post).seconds_left) is None:
                    return None
                lefts.append(left)
                took.append(time.time() - post.began_at + left)
        return max(lefts) + len(waiting) * fmean(took) if lefts else None


def _posted(post: posts.Post) -> Line:
    now = post.progress.after(max(0, time.time() - post.written_at))
    line = Line(post.target, now.phase if post.began_at else "Pending", now.cells_done, now.cells_total)
    trouble = _trouble(now.reason, now.message)
    return _with(replace(line, invalid=now.cells_invalid, flags=tuple(now.flags), trouble=trouble), now)


def _with(line: Line, now: Progress) -> Line:
    return replace(line, seconds_left=now.seconds_left, cell=now.cell, peak=now.peak)


class OnCluster:
    """The run's status has no figures, so those come from each runner's log."""

    every_s = 3.0

    def __init__(self, kubectl: Kubectl, run: str) -> None:
        self._kubectl, self._run = kubectl, run
        self._reads_runs = kubectl.serves(f"{labels.GROUP}/{labels.VERSION}") and kubectl.may("get", _RUNS, run)
        self._last_words: dict[str, Progress | None] = {}  # of the Jobs that have ended

    def look(self) -> State:
        status, is_over = self._status()
        with ThreadPoolExecutor(8) as pool:
            lines = list(pool.map(self._line, status.targets or []))
        lefts = [line.seconds_left for line in lines if line.phase not in ("Succeeded", "Failed")]
        known = [left for left in lefts if left is not None]
        return State(
            lines,
            is_over,
            max(known) if known and known == lefts else None,
            _trouble(status.reason, status.message) * (status.phase == "Invalid" or not lines),
        )

    def _status(self) -> tuple[Status, bool]:
        """Also whether the run is over."""
        if self._reads_runs and (run := self._kubectl.get(_RUNS, self._run)):
            status = Status.model_validate(run.get("status") or {})
            is_current = status.observed_generation == run["metadata"]["generation"]
            return status, is_current and status.phase in ("Succeeded", "Failed", "Invalid")
        selector = f"--selector={labels.RUN}={self._run},{labels.ROLE}=measure"
        targets = plain.targets(self._kubectl.find("jobs", selector), self._kubectl.find("pods", selector), time.time())
        if not targets:
            raise InputError(f"there is no results folder {self._run}, and no such run; check the name and --namespace")
        return Status(targets=targets), all(target.finished for target in targets)

    def _line(self, target: TargetStatus) -> Line:
        counts = (target.cells_done or 0, target.cells_total or 0, target.cells_invalid or 0)
        line = Line(target.name, target.phase, *counts, target.seconds_left, tuple(target.flags or ()))
        line = replace(line, trouble=_trouble(target.reason, target.message))
        if not (target.job and target.phase in ("Measuring", "Running", "Succeeded", "Failed")):
            return line
        now = self._last_words[target.job] if target.job in self._last_words else self._log(target.job)
        if target.finished:
            self._last_words[target.job] = now
            return replace(line, peak=now.peak if now else None)
        if not now:
            return line
        return _with(replace(line, phase=now.phase, done=now.cells_done, total=now.cells_total), now)

    def _log(self, job: str) -> Progress | None:
        """Of the Job's latest pod that counts cells."""
        with suppress(TargetError):  # the pod has gone, or its node does not answer
            pods = self._kubectl.find("pods", f"--selector=job-name={job}", "--sort-by=.metadata.creationTimestamp")
            for pod in reversed(pods):
                name = pod["metadata"]["name"]
                log = self._kubectl.run("logs", f"--tail={_LOG_LINES}", "--request-timeout=5s", "--", name)
                if (now := last_progress(log.encode())) and now.cells_total:
                    return now
        return None
