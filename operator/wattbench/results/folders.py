"""One results folder, on this machine or in an object store."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import pyarrow as pa
from pyarrow import fs

from wattbench.api.errors import InputError
from wattbench.results import layout

T = TypeVar("T")
Stamp = tuple[
    int | None, int
]  # a file's size, and its time of change in microseconds; not every disk keeps nanoseconds

_BATCH = 64  # files; a one-row table takes far more memory than its row, so they are merged as they come


class Folder:
    def __init__(self, source: str | os.PathLike[str]) -> None:
        given = os.fspath(source)
        self._files: fs.FileSystem
        self.remote = "://" in given
        # A URL may hold a key before its host or in its query, and messages must not.
        scheme, _, rest = given.partition("://")
        self.name = f"{scheme}://{rest.rpartition('@')[2].partition('?')[0]}" if self.remote else given
        try:
            if self.remote:
                self._files, root = fs.FileSystem.from_uri(given)
            else:
                self._files, root = fs.LocalFileSystem(), Path(given).expanduser().absolute().as_posix()
        except (pa.ArrowException, OSError) as error:
            reason = str(error) if self.name == given else "pyarrow does not accept it"
            raise InputError(f"{self.name} cannot be opened: {reason}") from None
        self._root = root.rstrip("/")
        if not self._holds_results(self._root):
            raise InputError(self._why_not())

    def stamps(self, table: str) -> dict[str, Stamp]:
        """The table's files that may hold rows."""
        return {
            name: (entry.size, (entry.mtime_ns or 0) // 1000)
            for entry in self._list(f"{self._root}/{table}")
            if layout.holds_rows(name := entry.base_name) and entry.is_file
        }

    def names(self, tables: Sequence[str]) -> dict[str, set[str]]:
        """The same for several tables, without the cost of looking at each local file."""
        if self.remote:
            with ThreadPoolExecutor(len(tables)) as pool:
                return dict(zip(tables, map(set, pool.map(self.stamps, tables)), strict=True))
        paths = {table: Path(self._root, table) for table in tables}
        try:
            found = {table: os.listdir(path) if path.is_dir() else [] for table, path in paths.items()}  # noqa: PTH208
        except OSError as error:
            raise InputError(f"{self.name} cannot be read: {error}") from error
        return {table: set(filter(layout.holds_rows, names)) for table, names in found.items()}

    def place(self, table: str, name: str) -> str:
        """A file as messages name it."""
        return f"{self.name.rstrip('/')}/{table}/{name}"

    def read(self, table: str, name: str, columns: list[str] | None = None) -> pa.Table | None:
        """The file's rows, or None if it has gone since it was listed."""
        shown = self.place(table, name)
        try:
            with self._files.open_input_file(f"{self._root}/{table}/{name}") as file:
                return layout.decode(file.read(), shown, columns)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise InputError(f"{shown} cannot be read: {error}") from error

    def _list(self, path: str) -> list[fs.FileInfo]:
        try:
            if self._files.get_file_info(path).type != fs.FileType.Directory:
                return []
            return self._files.get_file_info(fs.FileSelector(path, allow_not_found=True))
        except OSError as error:
            raise InputError(f"{self.name} cannot be read: {error}") from error

    def _holds_results(self, path: str) -> bool:
        return any(entry.base_name in ("cells", "attempts") and not entry.is_file for entry in self._list(path or "/"))

    def _why_not(self) -> str:
        if self._files.get_file_info(self._root).type == fs.FileType.NotFound:
            return f"{self.name} does not exist; give the folder that `wattbench run --out` or `wattbench pull` wrote"
        runs = []
        for entry in [entry for entry in self._list(self._root) if not entry.is_file][:100]:
            with suppress(InputError):  # such as a volume's lost+found
                runs += [entry.base_name] if self._holds_results(entry.path) else []
        advice = (
            f"give one or more of the folders in it: {', '.join(sorted(runs))}"
            if runs
            else "give the one that holds cells/"
        )
        return f"{self.name} is not a results folder; {advice}"


def in_batches(
    files: Sequence[T], read: Callable[[T], pa.Table | None], *, remote: bool
) -> Iterator[list[tuple[T, pa.Table | None]]]:
    """Each file with its rows, read on several threads."""
    with ThreadPoolExecutor(16 if remote else min(pa.cpu_count(), 4)) as pool:
        for start in range(0, len(files), _BATCH):
            batch = files[start : start + _BATCH]
            yield list(zip(batch, pool.map(read, batch), strict=True))
