"""Brings a local folder up to date with a results folder elsewhere.

Each file is checked against its SHA-256 and appears whole, cells after their raw rows, so the folder is readable
throughout and after any interruption. Nothing is deleted, and no measurement is replaced by another.
"""

import filecmp
import hashlib
import inspect
import json
import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TypeVar

import msgspec

from wattbench.api.errors import InputError, TargetError
from wattbench.pull import remote
from wattbench.results import files, layout

T = TypeVar("T")

REMOTE = ("python3", "-I", "-c", inspect.getsource(remote))
MAX_FILES = 2_000_000

_MAX_LINE = 4096
_ENTRY: msgspec.json.Decoder[tuple[str, int, int] | None] = msgspec.json.Decoder(tuple[str, int, int] | None)
_HEADER: msgspec.json.Decoder[tuple[int, int] | None] = msgspec.json.Decoder(tuple[int, int] | None)
_DIGEST = msgspec.json.Decoder(str)
_PART = r"[^./\\:\x00-\x1f][^/\\:\x00-\x1f]*"
_NAME = re.compile(f"{_PART}/{_PART}")  # anyone who may write to the volume chooses these names


@dataclass(frozen=True)
class Copied:
    files: int
    bytes: int
    unchanged: int
    cells: int


class _CutShort(Exception):
    pass


def mirror(
    prefix: Sequence[str], root: str, folder: Path, on_progress: Callable[[int, int], None] = lambda done, total: None
) -> Copied:
    """`prefix` starts a command that runs where `root` is. `on_progress` gets bytes done and bytes in all."""
    with _reply([*prefix, *REMOTE, "list", root], None) as stream:
        listed = _read_listing(stream)
    wanted = [name for name, (size, time) in listed.items() if not _is_current(folder / name, size, time)]
    wanted.sort(key=lambda name: _turn(folder / name))
    total, done, copied = sum(listed[name][0] for name in wanted), 0, 0
    if wanted:
        with _reply([*prefix, *REMOTE, "send", root], wanted) as stream:
            for name in wanted:
                if header := _read_line(stream, _HEADER):
                    _receive(stream, folder / name, *header)
                    done, copied = done + header[0], copied + 1
                    on_progress(done, total)
    return Copied(copied, done, len(listed) - len(wanted), sum(_is_cell(Path(name)) for name in listed))


def _is_cell(path: Path) -> bool:
    return path.parent.name == "cells" and path.name != layout.COLUMNS_FILE


def _is_write_once(path: Path) -> bool:
    return _is_cell(path) or path.parent.name == "state"


def _turn(path: Path) -> int:
    if _is_write_once(path) and path.exists():
        return 0  # if this folder holds other results, find that out before changing it
    if path.parent.name == layout.INDEX:
        return 4
    return 1 if path.name == layout.COLUMNS_FILE else 3 if _is_cell(path) else 2


def _is_current(path: Path, size: int, time_ns: int) -> bool:
    if not path.is_file():
        return False
    status = path.stat()
    return (status.st_size, status.st_mtime_ns // 1000) == (size, time_ns // 1000)  # not every disk keeps nanoseconds


@contextmanager
def _reply(command: list[str], request: object) -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as errors:
        given.write(json.dumps(request).encode() + b"\n")
        given.seek(0)
        with subprocess.Popen(command, stdin=given, stdout=subprocess.PIPE, stderr=errors) as process:
            assert process.stdout
            try:
                yield process.stdout
            except _CutShort:
                process.kill()
                process.wait()
                errors.seek(0)
                said = errors.readline(_MAX_LINE).decode(errors="replace").strip()
                raise TargetError("PullFailed", said or "the copy was cut short; pull again to go on") from None
            finally:
                process.kill()


def _read_line(stream: IO[bytes], decoder: msgspec.json.Decoder[T]) -> T:
    try:
        return decoder.decode(stream.readline(_MAX_LINE))
    except msgspec.DecodeError:
        raise _CutShort from None


def _read_listing(stream: IO[bytes]) -> dict[str, tuple[int, int]]:
    listed = {}
    while entry := _read_line(stream, _ENTRY):
        name, size, time_ns = entry
        if not _NAME.fullmatch(name):
            raise TargetError("PullFailed", f"the volume lists {name!r}, which is no results file; remove it there")
        listed[name] = size, time_ns
        if len(listed) > MAX_FILES:
            raise TargetError("PullFailed", f"the folder has over {MAX_FILES:,} files, which is the limit")
    return listed


def _receive(stream: IO[bytes], path: Path, size: int, time_ns: int) -> None:
    digest = hashlib.sha256()

    def chunks() -> Iterator[bytes]:
        for start in range(0, size, remote.CHUNK):
            digest.update(chunk := stream.read(min(size - start, remote.CHUNK)))
            yield chunk
            if not chunk:
                raise _CutShort

    path.parent.mkdir(parents=True, exist_ok=True)
    with files.staged(path, chunks()) as hidden:
        if _read_line(stream, _DIGEST) != digest.hexdigest():
            raise TargetError("PullFailed", f"{path.name} was damaged on the way; pull again to go on")
        if _is_write_once(path) and path.exists() and not filecmp.cmp(hidden, path, shallow=False):
            raise InputError(
                f"{path} differs from the volume's, so this folder holds other results or that file is damaged; "
                "pull into another folder, or move the file away"
            )
        os.utime(hidden, ns=(time_ns, time_ns))
        files.move(hidden, path)
