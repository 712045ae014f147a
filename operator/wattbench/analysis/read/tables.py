"""The stored tables: the committed measurements of one or more folders, each counted once."""

import os
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import NamedTuple, cast

import pandas as pd
import pyarrow as pa

from wattbench.analysis.frames import records
from wattbench.analysis.read.folders import Folder
from wattbench.analysis.read.series import FILES_MISSING
from wattbench.api.errors import InputError
from wattbench.results import layout
from wattbench.results.schema import AXES, SCHEMAS

_BATCH = 64  # files; a one-row table takes far more memory than its row, so they are merged as they come
RAW = ("requests", "spans", "power", "server_metrics")
_READINGS = ("power", "server_metrics")  # the figures of a cell, and its verdict under any SLO, stand without them
_MEND = "copy the folder again, or run the benchmark again to measure such cells anew"
Table = cached_property[pd.DataFrame]  # how type checkers see the attributes below
_File = tuple[Folder, str]


class _Raw(NamedTuple):
    """The files of one raw table, by measurement."""

    found: dict[str, _File]
    missing: dict[str, str]


def _stored(name: str, doc: str) -> Table:
    return cast(Table, property(lambda tables: tables.table(name), doc=doc))


class Tables:
    """Tables as DataFrames, each read on first use. Load again to see what a running benchmark has added since.

    Raw tables hold the rows of exactly the measurements in `cells`, whenever they are read, or else raise InputError.
    """

    def __init__(self, sources: Iterable[str | os.PathLike[str]]) -> None:
        self._folders = [Folder(source) for source in sources]
        if not self._folders:
            raise InputError("no results folder was given")
        self._frames: dict[str, pd.DataFrame] = {}

    cells = _stored("cells", "One row for each measured cell, of every series.")
    requests = _stored("requests", "One row for each timed request.")
    power = _stored("power", "One row for each reading of each sensor.")
    attempts = _stored("attempts", "One row for each pod or process that worked on a target.")
    skipped = _stored("skipped", "One row for each cell that could not be measured, with the reason.")
    spans = _stored("spans", "One row for each call of each session of a workflow.")
    server_metrics = _stored("server_metrics", "One row for each reading of a server's metrics.")
    quality = _stored("quality", "One row for each question that was asked, with its answer.")
    launches = _stored("launches", "One row for each launch of a tune.")

    def __repr__(self) -> str:
        return f"wattbench.load({[folder.name for folder in self._folders]})"

    def table(
        self, name: str, columns: Sequence[str] | None = None, *, measurements: Collection[str] | None = None
    ) -> pd.DataFrame:
        """A table by name. Of a raw table, only the `columns` and the `measurements` (ids) asked for are read."""
        if name not in SCHEMAS:
            raise InputError(f"there is no table {name!r} among the stored ones: {', '.join(SCHEMAS)}")
        columns = [columns] if isinstance(columns, str) else columns
        measurements = [measurements] if isinstance(measurements, str) else measurements
        if unknown := [column for column in columns or () if column not in SCHEMAS[name].names]:
            raise InputError(f"the table {name} has no column {', '.join(unknown)}")
        if measurements is not None:
            if name not in RAW:
                raise InputError(f"only {', '.join(RAW)} can be read by measurement; filter {name} instead")
            return self._rows(name, list(dict.fromkeys(columns)) if columns else None, set(measurements))
        if columns and name not in ("cells", "attempts", "skipped", *self._frames):
            return self._rows(name, list(dict.fromkeys(columns)))
        whole = self.cached(name, lambda: self._whole(name))
        return whole[list(columns)] if columns else whole

    def cached(self, name: str, make: Callable[[], pd.DataFrame]) -> pd.DataFrame:
        if name not in self._frames:
            self._frames[name] = make()
        return self._frames[name].copy(deep=False)

    def _whole(self, name: str) -> pd.DataFrame:
        if name == "cells":
            frame = self._flagged(self._commits[0].drop_duplicates("measurement_id"))
        elif name == "skipped":
            measured = {file for _, file in self._commits[1]}
            files = {file: folder for folder, file in self._listed(name) if file not in measured}
            frame = _read(name, [(folder, file) for file, folder in files.items()])[0]
        elif name == "attempts":  # of two copies of an attempt, the later one knows its outcome
            frame = _read(name, self._listed(name))[0].sort_values(
                ["finished_at", "cells_measured"], na_position="first"
            )
            return frame.drop_duplicates("attempt_id", keep="last").sort_values("started_at", ignore_index=True)
        else:
            return self._rows(name, None)
        return frame.sort_values(["run", "target", "series", *AXES, "repeat"], ignore_index=True)

    @cached_property
    def _commits(self) -> tuple[pd.DataFrame, list[_File]]:
        return _read("cells", self._listed("cells"))

    @cached_property
    def _raw(self) -> dict[str, _Raw]:
        """Listed after the commits, since a commit's raw files are in place before it."""
        cells, sources = self._commits
        listed = {table: set(self._listed(table)) for table in RAW}
        raw = {table: _Raw({}, {}) for table in RAW}
        told = cells[["measurement_id", "raw_tables", "api", "requests_ok", "energy_integral_j"]]
        for (folder, name), cell in zip(sources, records(told), strict=True):
            measurement, expected = cell["measurement_id"], layout.raw_tables(cell)
            file = folder, layout.file_name(*layout.name_parts(name), measurement)
            for table, (found, missing) in raw.items():
                if file in listed[table]:
                    found[measurement] = file
                    missing.pop(measurement, None)
                elif table in expected and measurement not in found:
                    missing[measurement] = folder.place(table, file[1])
        return raw

    def _flagged(self, cells: pd.DataFrame) -> pd.DataFrame:
        missing = {measurement: place for raw in self._raw.values() for measurement, place in raw.missing.items()}
        if not missing:
            return cells
        flags, findings = [], []
        for cell in records(cells, ["measurement_id", "flags", "findings"]):
            place = missing.get(cell["measurement_id"])
            flags.append(_extended(cell["flags"], place and FILES_MISSING))
            findings.append(_extended(cell["findings"], place and f"{place} is missing; {_MEND}"))
        return cells.assign(flags=pd.Series(flags, cells.index), findings=pd.Series(findings, cells.index))

    def _listed(self, table: str) -> list[_File]:
        return [(folder, name) for folder in self._folders for name in folder.names(table)]

    def _rows(self, table: str, columns: list[str] | None, wanted: set[str] | None = None) -> pd.DataFrame:
        if wanted == set():
            return _read(table, [], columns)[0]
        if table not in RAW:
            return _read(table, self._distinct(table), columns)[0]
        found, missing = self._raw[table]
        if lacking := [place for measurement, place in missing.items() if wanted is None or measurement in wanted]:
            more = f", with {len(lacking) - 1} more of that table" if len(lacking) > 1 else ""
            message = f"{lacking[0]} is missing{more}; {_MEND}"
            if wanted is None or table not in _READINGS:
                raise InputError(message)
            warnings.warn(message, stacklevel=3)
        files = [file for measurement, file in found.items() if wanted is None or measurement in wanted]
        return _read(table, sorted(files, key=lambda file: file[1]), columns)[0]

    def _distinct(self, table: str) -> list[_File]:
        """A name outside cells is unique only within its folder."""
        chosen: dict[str, list[Folder]] = {}
        for folder, name in self._listed(table):
            copies = chosen.setdefault(name, [])
            if not any(other.read(table, name) == folder.read(table, name) for other in copies):
                copies.append(folder)
        return [(folder, name) for name, copies in chosen.items() for folder in copies]


def _extended(texts: Sequence[str] | None, text: str | None) -> Sequence[str] | None:
    return [*(() if texts is None else texts), text] if text else texts


def _read(table: str, files: list[_File], columns: list[str] | None = None) -> tuple[pd.DataFrame, list[_File]]:
    """The files' rows in today's columns, and the file that each row came from if the table is `cells`."""
    schema = pa.schema([SCHEMAS[table].field(name) for name in columns or SCHEMAS[table].names])
    merged, sources = [schema.empty_table()], []
    for batch in _batches(table, files, columns):
        parts = [part if part.schema.equals(schema) else layout.conform(part, schema) for _, part in batch]
        merged.append(pa.concat_tables([schema.empty_table(), *parts]).combine_chunks())
        if table == "cells":
            sources += [file for file, part in batch for _ in range(len(part))]
    return pa.concat_tables(merged).to_pandas(), sources


def _batches(table: str, files: list[_File], columns: list[str] | None) -> Iterator[list[tuple[_File, pa.Table]]]:
    remote = any(folder.remote for folder, _ in files)
    with ThreadPoolExecutor(16 if remote else min(pa.cpu_count(), 4)) as pool:
        for start in range(0, len(files), _BATCH):
            batch = files[start : start + _BATCH]
            parts = pool.map(lambda file: file[0].read(table, file[1], columns), batch)
            read = list(zip(batch, parts, strict=True))
            if table in RAW and (gone := next((file for file, part in read if part is None), None)):
                raise InputError(f"{gone[0].place(table, gone[1])} has gone since the folder was loaded; load it again")
            yield [(file, part) for file, part in read if part is not None]
