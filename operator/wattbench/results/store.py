"""A results folder that survives being killed at any moment, and any number of writers, without locks.

A cell is committed by giving its one-row file a name that only one writer can take. Its raw rows are in place before
that, so a committed cell is always whole. Plain pandas and DuckDB can read every table throughout.

Before a measurement writes anything, it leaves a hidden, empty marker at the top of the folder. Whoever commits that
cell finds its rivals' files by their markers, and so never lists a table.
"""

import hashlib
import os
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import pyarrow as pa

from wattbench.api.errors import InputError
from wattbench.results import checksum, files, index, layout
from wattbench.results.layout import Row, Rows
from wattbench.results.masking import Mask
from wattbench.results.schema import RAW, SCHEMAS

_ABANDONED_AFTER_S = 24 * 3600  # a temporary file lives for seconds; this also allows for clocks that disagree


class Store:
    """Opens `root`, making what is missing. A full volume raises OSError from any write, and leaves no debris."""

    def __init__(self, root: Path | str) -> None:
        self.root = Path(root)
        self.mask: Mask | None = None  # for the text of every row that is written
        self._state = self.root / "state"
        for folder in (self._state, self.root / "logs"):
            folder.mkdir(parents=True, exist_ok=True)
        self._check_volume()
        for table in SCHEMAS:
            self._open_table(table)

    def committed(self, series: str) -> dict[str, Row]:
        """The series' cells, by key."""
        return self._rows("cells", series)

    def raw(self, table: str, key: str, row: Row, columns: Sequence[str]) -> pa.Table:
        """Some columns of a committed cell's raw rows."""
        path = self._path(table, row["series"], key, row["measurement_id"])
        return layout.decode(path.read_bytes(), str(path), columns)

    def skipped(self, series: str) -> dict[str, Row]:
        return self._rows("skipped", series)

    def commit(self, key: str, row: Row, raw: Mapping[str, Rows]) -> Row:
        """Commits a measurement unless the cell has one already. Returns the cell's row, whoever measured it."""
        series = row["series"]
        cell = self._path("cells", series, key)
        if not cell.exists():
            try:
                self._write_cell(cell, row, raw, layout.file_name(series, key, row["measurement_id"]))
            except FileNotFoundError:
                if not cell.exists():  # otherwise the winner swept our temporary files, as it may
                    raise
        winner = _read_row(cell)
        self._settle(series, {key: winner})
        return winner

    def skip(self, key: str, row: Row) -> None:
        files.write_once(self._path("skipped", row["series"], key), layout.encode("skipped", [row], self.mask))

    def set_aside_broken(self, series: str) -> int:
        """Moves each cell with a missing or damaged raw file to `broken/`, to be measured again. Returns how many."""
        count = 0
        for key, row in self.committed(series).items():
            name = layout.file_name(series, key, row["measurement_id"])
            raw = [self.root / table / name for table in layout.raw_tables(row)]
            if all(path.exists() and checksum.matches(path.read_bytes()) for path in raw):
                continue
            count += 1
            (self.root / "broken").mkdir(exist_ok=True)
            for path in (self._path("cells", series, key), *raw):
                with suppress(FileNotFoundError):
                    files.move(path, self.root / "broken" / f"{path.parent.name}_{name}")
        return count

    def sweep(self, series: str) -> None:
        """Clears what killed and outrun attempts left. An uncommitted cell may be mid-commit, so it is spared."""
        winners, prefix = self.committed(series), f"{layout.escape(series)}_"
        for table in ("cells", *RAW):
            for name in os.listdir(self.root / table):  # noqa: PTH208 (a Path for each file is slow)
                intended = files.intended(name) or name
                parts = layout.name_parts(intended) if intended.startswith(prefix) else []
                winner = winners.get(parts[1]) if parts else None
                if intended != name and winner:
                    (self.root / table / name).unlink(missing_ok=True)
                elif intended == name and len(parts) == 3 and not (winner and winner["measurement_id"] == parts[2]):
                    files.temporary(self.root / name).touch()  # a copy, or a power cut, may have lost its marker
        self._settle(series, winners)
        folders = (self.root, self._state, *(self.root / name for name in (*SCHEMAS, layout.INDEX)))
        for path in (path for folder in folders for path in folder.glob(".*.tmp")):
            is_marker = path.parent == self.root and not path.is_dir()
            with suppress(FileNotFoundError):
                if files.intended(path.name) and not is_marker and _age_s(path) > _ABANDONED_AFTER_S:
                    shutil.rmtree(path) if path.is_dir() else path.unlink()

    def record_attempt(self, row: Row) -> None:
        """Writes the attempt's row, in place of its last. One that has run its course also updates the index."""
        files.replace(self._path("attempts", row["attempt_id"]), layout.encode("attempts", [row], self.mask))
        if row.get("outcome") in ("Succeeded", "Failed"):
            with suppress(OSError, InputError):  # a full volume or another's damaged file must not fail this target
                index.update(self.root)

    def attempts(self) -> list[Row]:
        return [_read_row(path) for path in (self.root / "attempts").iterdir() if layout.name_parts(path.name)]

    def put(self, table: str, name: str, rows: Rows) -> None:
        """Writes rows that belong to no cell. The first writer of a name wins."""
        files.write_once(self._path(table, name), layout.encode(table, rows, self.mask))

    def has(self, table: str, name: str) -> bool:
        return self._path(table, name).exists()

    def get(self, table: str, name: str) -> list[Row]:
        """The rows that were `put` under that name, if any."""
        path = self._path(table, name)
        return layout.decode(path.read_bytes(), str(path)).to_pylist() if path.exists() else []

    def pin(self, name: str, make: Callable[[], str]) -> str:
        """The value that was first stored under `name`; `make` is called only if there is none."""
        found = self.pinned(name)
        return _keep_first(self._state_path("value", name), make()) if found is None else found

    def pinned(self, name: str) -> str | None:
        if (of_format_1 := self._state_path("pin", name)).exists():
            return of_format_1.read_bytes().decode()
        path = self._state_path("value", name)
        return _read_text(path) if path.exists() else None

    def extend(self, journal: str, recent: int, following: Callable[[list[str]], str]) -> str:
        """Adds the entry that follows from the `recent` ones, newest first. A writer that is outrun is asked again."""
        prefix = f"journal_{layout.escape(journal)}_"
        while True:
            names = (path.stem.removeprefix(prefix) for path in self._state.glob(f"{prefix}*.txt"))
            numbers = sorted((int(name) for name in names if name.isdigit()), reverse=True)[:recent]
            entries = [_read_text(self._state / f"{prefix}{number}.txt") for number in numbers]
            entry, path = following(entries), self._state / f"{prefix}{max(numbers, default=0) + 1}.txt"
            if entries[:1] == [entry] or _keep_first(path, entry) == entry:
                return entry

    def generation(self, target: str, fresh: bool) -> int:
        """How many times the target has been measured anew, counting this time if `fresh`."""
        number = 0
        while (following := self._state_path(f"generation-{number + 1}", target)).exists():
            number += 1
        if fresh:
            files.write_once(following, b"")
        return number + fresh

    def log_path(self, target: str, attempt_id: str) -> Path:
        return self.root / "logs" / f"{layout.escape(target)}_{layout.escape(attempt_id)}.log"

    def _path(self, table: str, *parts: str) -> Path:
        return self.root / table / layout.file_name(*parts)

    def _state_path(self, kind: str, name: str) -> Path:
        digest = hashlib.sha256(name.encode()).hexdigest()[:16]
        return self._state / f"{kind}_{layout.escape(name)[:100]}_{digest}.txt"

    def _rows(self, table: str, series: str) -> dict[str, Row]:
        paths = sorted((self.root / table).glob(f"{layout.escape(series)}_*{layout.SUFFIX}"))
        return {layout.name_parts(path.name)[1]: _read_row(path) for path in paths}

    def _check_volume(self) -> None:
        """Refuses an unfit volume now, rather than after the first measurement."""
        probe = files.temporary(self._state / "probe")
        try:
            files.write_once(probe, b"")
        finally:
            probe.unlink(missing_ok=True)

    def _open_table(self, table: str) -> None:
        folder = self.root / table
        columns = folder / layout.COLUMNS_FILE
        if not folder.exists():  # DuckDB fails on an empty folder, so it arrives with a file in it
            hidden = files.temporary(folder)
            try:
                hidden.mkdir()
                files.replace(hidden / layout.COLUMNS_FILE, layout.encode(table, []))
                files.move(hidden, folder)
            except OSError:
                if not folder.exists():
                    raise
            finally:
                shutil.rmtree(hidden, ignore_errors=True)
        known = layout.decode(columns.read_bytes(), str(columns)).column_names if columns.exists() else []
        if not set(known).issuperset(SCHEMAS[table].names):  # or pandas would drop the columns added since
            files.replace(columns, layout.encode(table, []))

    def _write_cell(self, cell: Path, row: Row, raw: Mapping[str, Rows], raw_name: str) -> None:
        tables = [table for table, rows in raw.items() if len(rows)]
        paths = {self.root / table / raw_name: layout.encode(table, raw[table], self.mask) for table in tables}
        row = row | {"raw_tables": tables}
        (marker := files.temporary(self.root / raw_name)).touch()
        try:
            self._place(cell, layout.encode("cells", [row], self.mask), paths, marker.name)
        finally:
            if not any(path.exists() for path in paths):
                marker.unlink(missing_ok=True)

    def _place(self, cell: Path, content: bytes, raw: Mapping[Path, bytes], temporary: str) -> None:
        # Everything is on the disk before anything is visible, so a volume that fills shows readers nothing.
        with ExitStack() as stack:
            hidden = {path: stack.enter_context(files.staged(path, rows, temporary)) for path, rows in raw.items()}
            hidden_cell = stack.enter_context(files.staged(cell, content, temporary))
            if cell.exists():
                return
            try:
                for path, source in hidden.items():
                    files.move(source, path)
                files.claim(hidden_cell, cell)
            except OSError as error:
                if error.errno in files.FULL and not cell.exists():
                    for path in raw:
                        path.unlink(missing_ok=True)
                raise

    def _settle(self, series: str, winners: Mapping[str, Row]) -> None:
        """Clears what the marked measurements of these cells left, apart from the winners' rows."""
        for marker in self.root.glob(".*.tmp"):
            name = files.intended(marker.name) or ""
            parts = layout.name_parts(name)
            if len(parts) != 3 or parts[0] != series or parts[1] not in winners:
                continue
            for table in ("cells", *RAW):  # first, so that a rival that is still alive can show nothing more
                (self.root / table / marker.name).unlink(missing_ok=True)
            if parts[2] != winners[parts[1]]["measurement_id"]:
                for table in RAW:
                    _empty(table, self.root / table / name)
            marker.unlink(missing_ok=True)


def _age_s(path: Path) -> float:
    return time.time() - path.stat().st_mtime


def _read_row(path: Path) -> Row:
    found = layout.decode(path.read_bytes(), str(path))
    return dict.fromkeys(SCHEMAS[path.parent.name].names) | found.to_pylist()[0]


def _keep_first(path: Path, text: str) -> str:
    files.write_once(path, checksum.fill_in(text.encode() + b"\n" + checksum.BLANK))
    return _read_text(path)


def _read_text(path: Path) -> str:
    if not checksum.matches(content := path.read_bytes()):
        raise layout.damaged(str(path), "its checksum does not match")
    return content.rpartition(b"\n")[0].decode()


def _empty(table: str, path: Path) -> None:
    """Drops a losing measurement's rows but keeps its file: a reader that has listed the folder is about to open it."""
    with suppress(FileNotFoundError):  # another attempt is sweeping too
        if len(layout.decode(path.read_bytes(), str(path), ["measurement_id"])):
            try:
                files.replace(path, layout.encode(table, []))
            except OSError as error:
                if error.errno not in files.FULL:
                    raise
                path.unlink()
