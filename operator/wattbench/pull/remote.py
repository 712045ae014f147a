"""The pod's half of a pull. Its source is passed to `python3 -c`, so it may use only the standard library.

wait       keeps the pod alive while it is in use
list ROOT  prints a line of [name, size, time] for each results file, then null
send ROOT  reads a line of names; for each prints [size, time], the bytes and their SHA-256, or null if it is gone
"""

import hashlib
import json
import os
import sys
import time
from pathlib import Path

CHUNK = 1 << 16
_IDLE_S = 30  # so the pod ends by itself if the client is killed
_HEARTBEAT = Path(os.environ.get("TMPDIR", "/dev/shm"), "wattbench-pull")


def _say(value: object) -> None:
    _write(json.dumps(value).encode() + b"\n")


def _write(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    _HEARTBEAT.touch()


def _wait() -> None:
    _HEARTBEAT.touch()
    while time.time() - _HEARTBEAT.stat().st_mtime < _IDLE_S:
        time.sleep(1)


def _list(root: Path) -> None:
    if not (root / "cells").is_dir():
        volume = next(folder for folder in root.parents if folder.is_dir())
        others = sorted(cells.parent.name for cells in volume.glob("*/cells"))
        hint = (
            f"Folders with results: {', '.join(others[:20])}; choose one with --path" if others else "Has it started?"
        )
        sys.exit(f"the folder {root.name} holds no results. {hint}")
    # A cell's raw rows exist before it does, so listing cells first means that none is listed without them.
    for folder in sorted(root.iterdir(), key=lambda folder: folder.name != "cells"):
        if folder.name.startswith(".") or folder.is_symlink() or not folder.is_dir():
            continue
        ours = folder.name in ("logs", "state", "index") or (folder / "0.columns.parquet").exists()
        for entry in os.scandir(folder) if ours else ():
            try:
                if not entry.name.startswith(".") and entry.is_file(follow_symlinks=False):
                    _say([f"{folder.name}/{entry.name}", entry.stat().st_size, entry.stat().st_mtime_ns])
            except FileNotFoundError:
                continue
    _say(None)


def _send(root: Path) -> None:
    for name in json.loads(sys.stdin.readline()):
        try:
            file = (root / name).open("rb")
        except FileNotFoundError:
            _say(None)
            continue
        with file:
            status = os.fstat(file.fileno())  # a log may be growing: send what it holds now
            _say([status.st_size, status.st_mtime_ns])
            digest, left = hashlib.sha256(), status.st_size
            while left:
                if not (chunk := file.read(min(left, CHUNK))):
                    sys.exit(f"{name} shrank while it was read")
                digest.update(chunk)
                _write(chunk)
                left -= len(chunk)
            _say(digest.hexdigest())


if __name__ == "__main__":
    try:
        _wait() if sys.argv[1] == "wait" else {"list": _list, "send": _send}[sys.argv[1]](Path(sys.argv[2]))
    except OSError as error:
        sys.exit(str(error))
