"""Files that appear whole or not at all, and that outlive a power cut once they have appeared."""

import ctypes
import errno
import os
import re
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from wattbench.api.errors import TargetError

FULL = (errno.ENOSPC, errno.EDQUOT)
_UNSUPPORTED = (errno.EPERM, errno.EOPNOTSUPP, errno.ENOTSUP, errno.ENOSYS, errno.EINVAL, errno.EXDEV)
_TEMPORARY = re.compile(r"\.(.+)\.[0-9a-f]{12}\.tmp")
_AT_FDCWD, _RENAME_NOREPLACE = -100, 1  # Linux


def temporary(path: Path) -> Path:
    """A unique name beside `path`. pandas skips it for its leading dot, and DuckDB's `*.parquet` for its ending."""
    return path.with_name(f".{path.name}.{secrets.token_hex(6)}.tmp")


def intended(name: str) -> str | None:
    """The name that a temporary file was to take; None for any other file."""
    return found[1] if (found := _TEMPORARY.fullmatch(name)) else None


@contextmanager
def staged(path: Path, content: bytes | Iterable[bytes], name: str | None = None) -> Iterator[Path]:
    """`content` on the disk beside `path`, under a temporary `name` that is gone afterwards whatever happens."""
    hidden = path.with_name(name) if name else temporary(path)
    try:
        with hidden.open("xb") as file:
            file.writelines([content] if isinstance(content, bytes) else content)
            file.flush()
            os.fsync(file.fileno())
        yield hidden
    finally:
        hidden.unlink(missing_ok=True)


def move(source: Path, path: Path) -> None:
    source.replace(path)
    sync(path.parent)


def claim(source: Path, path: Path) -> None:
    """Gives `source` the name `path` unless a file has it.

    Only reading `path` tells who won: over NFS, a retransmitted call reports EEXIST for the link it made itself.
    """
    for method in (os.link, _rename_without_replacing):
        try:
            method(source, path)
        except FileExistsError:
            pass
        except OSError as error:
            if error.errno in _UNSUPPORTED:
                continue
            raise
        sync(path.parent)
        return
    raise TargetError(
        "VolumeUnsupported",
        f"{path.parent} allows neither hard links nor renames that refuse to replace, so two attempts could overwrite "
        "each other's results; use a block, NFS or CephFS volume rather than a mounted bucket",
    )


def replace(path: Path, content: bytes) -> None:
    with staged(path, content) as hidden:
        move(hidden, path)


def write_once(path: Path, content: bytes) -> None:
    with staged(path, content) as hidden:
        claim(hidden, path)


def _rename_without_replacing(source: Path, path: Path) -> None:
    renameat2 = getattr(ctypes.CDLL(None, use_errno=True), "renameat2", None)
    if renameat2 is None:
        raise OSError(errno.ENOSYS, "no renameat2")
    if renameat2(_AT_FDCWD, bytes(source), _AT_FDCWD, bytes(path), _RENAME_NOREPLACE):
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code), str(path))


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in _UNSUPPORTED:  # SMB and some FUSE file systems cannot sync a folder
            raise
    finally:
        os.close(descriptor)
