"""What each running attempt last said of itself, in `progress/`, for `wattbench watch`.

It is for display alone. So it is not synced, a failure to write it is passed over, and it goes when the attempt ends.
"""

import os
import socket
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from pydantic import ConfigDict, ValidationError

from wattbench.api.model import Model
from wattbench.api.pod import Progress
from wattbench.results import files, layout

_FOLDER = "progress"
_SILENCE_S = 3600  # beyond the cell in hand, after which an attempt on another host is taken for dead


class Post(Model):
    model_config = ConfigDict(extra="ignore")

    target: str
    host: str
    pid: int
    written_at: float
    began_at: float | None  # None while it waits for its turn
    progress: Progress

    @property
    def is_alive(self) -> bool:
        if self.host != socket.gethostname():
            return time.time() - self.written_at < _SILENCE_S + 3 * self.progress.cell_seconds
        try:
            process = psutil.Process(self.pid)
            return process.status() != psutil.STATUS_ZOMBIE and process.create_time() < self.written_at + 2
        except psutil.Error:
            return False


class Poster:
    """Call it with each snapshot of one target."""

    def __init__(self, root: Path, target: str) -> None:
        self._path, self._target = root / _FOLDER / f"{layout.escape(target)}.json", target
        self._began_at: float | None = None
        self._said: dict[str, Any] | None = None
        self._is_closed = False

    def wait(self, cells: int) -> None:
        self._write(Progress(phase="Waiting", cellsTotal=cells))

    def __call__(self, progress: Progress) -> None:
        # A heartbeat changes only the clocks, and must not reach the disk while a cell is timed.
        said = progress.model_dump(by_alias=False, exclude={"phase_seconds", "seconds_left", "cell_seconds"})
        if said != self._said and not self._is_closed:
            self._said, self._began_at = said, self._began_at or time.time()
            self._write(progress)

    def close(self) -> None:
        self._is_closed = True
        with suppress(OSError):
            self._path.unlink()
            self._path.parent.rmdir()

    def _write(self, progress: Progress) -> None:
        who = {"target": self._target, "host": socket.gethostname(), "pid": os.getpid()}
        post = Post.model_validate(who | {"writtenAt": time.time(), "beganAt": self._began_at, "progress": progress})
        hidden = files.temporary(self._path)
        with suppress(OSError):
            hidden.parent.mkdir(parents=True, exist_ok=True)
            try:
                hidden.write_text(post.model_dump_json(), "utf-8")
                hidden.replace(self._path)
            finally:
                hidden.unlink(missing_ok=True)


def posts(root: Path) -> list[Post]:
    """Those of the processes that are alive. Each is judged by its latest."""
    found = []
    for path in (root / _FOLDER).glob("[!.]*.json"):
        with suppress(OSError, ValidationError):
            found.append(Post.model_validate_json(path.read_bytes()))
    latest = {(post.host, post.pid): post for post in sorted(found, key=lambda post: post.written_at)}
    alive = {process for process, post in latest.items() if post.is_alive}
    return [post for post in found if (post.host, post.pid) in alive]
