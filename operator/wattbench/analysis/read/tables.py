"""The stored tables: the committed measurements of one or more folders, each counted once."""

import os
import warnings
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property
from itertools import groupby
from typing import cast

import pandas as pd
import pyarrow as pa

from wattbench.analysis.frames import records
from wattbench.analysis.read.series import FILES_MISSING
from wattbench.api.errors import InputError
from wattbench.results import index, layout
from wattbench.results.folders import Folder, in_batches
from wattbench.results.schema import AXES, RAW, SCHEMAS

_READINGS = ("power", "server_metrics")  # the figures of a cell, and its verdict under any SLO, stand without them
_MEND = "copy the folder again, or run the benchmark again to measure such cells anew"
Table = cached_property[pd.DataFrame]  # how type checkers see the attributes below
_File = tuple[Folder, str]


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
        if columns and name in RAW and name not in self._frames:
            return self._rows(name, list(dict.fromkeys(columns)))
        whole = self.cached(name, lambda: self._whole(name))
        return whole[list(columns)] if columns else whole

    def cached(self, name: str, make: Callable[[], pd.DataFrame]) -> pd.DataFrame:
        if name not in self._frames:
            self._frames[name] = make()
        return self._frames[name].copy(deep=False)

    def _whole(self, name: str) -> pd.DataFrame:
        if name in RAW:
            return self._rows(name, None)
        if name == "cells":
            frame = self._flagged(_frame(name, [each.rows for each in self._commits]).drop_duplicates("measurement_id"))
            return _by_load(frame)
        parts = [index.read(folder, name).rows for folder in self._folders]
        if name == "skipped":
            measured = [file for each in self._commits for file in index.values(each.rows, index.FILE)]
            frame = _frame(name, parts, index.FILE).drop_duplicates(index.FILE, keep="last")
            return _by_load(frame[~frame[index.FILE].astype(object).isin(measured)].drop(columns=index.FILE))
        if name == "attempts":  # of two copies of an attempt, the later one knows its outcome
            frame = _frame(name, parts).sort_values(["finished_at", "cells_measured"], na_position="first")
            return frame.drop_duplicates("attempt_id", keep="last").sort_values("started_at", ignore_index=True)
        return _frame(name, _distinct(name, parts) if len(parts) > 1 else parts)

    @cached_property
    def _commits(self) -> list[index.Contents]:
        return [index.read(folder, "cells") for folder in self._folders]

    @cached_property
    def _missing(self) -> dict[str, dict[str, str]]:
        """For each raw table, the measurements whose file no folder has, with the place where one should be."""
        missing: dict[str, dict[str, str]] = {table: {} for table in RAW}
        for folder, each, names in zip(self._folders, self._commits, self._raw_names, strict=True):
            for (measurement, name), tables in zip(names, layout.raw_tables_of(each.rows), strict=True):
                for table in (table for table in tables if table in RAW and name not in each.raw[table]):
                    missing[table][measurement] = folder.place(table, name)
        for table, places in missing.items():
            for measurement in self._files(table, set(places)) if places else ():
                del places[measurement]
        return missing

    @cached_property
    def _raw_names(self) -> list[list[tuple[str, str]]]:
        """For each folder, each measurement with the name of its raw files."""
        columns = [
            (index.values(each.rows, index.FILE), index.values(each.rows, "measurement_id")) for each in self._commits
        ]
        return [list(zip(ids, map(layout.raw_name, files, ids), strict=True)) for files, ids in columns]

    def _files(self, table: str, wanted: set[str] | None) -> dict[str, _File]:
        return {
            measurement: (folder, name)
            for folder, each, names in zip(self._folders, self._commits, self._raw_names, strict=True)
            for measurement, name in names
            if (wanted is None or measurement in wanted) and name in each.raw[table]
        }

    def _flagged(self, cells: pd.DataFrame) -> pd.DataFrame:
        missing = {measurement: place for places in self._missing.values() for measurement, place in places.items()}
        if not missing:
            return cells
        flags, findings = [], []
        for cell in records(cells, ["measurement_id", "flags", "findings"]):
            place = missing.get(cell["measurement_id"])
            flags.append(_extended(cell["flags"], place and FILES_MISSING))
            findings.append(_extended(cell["findings"], place and f"{place} is missing; {_MEND}"))
        return cells.assign(flags=pd.Series(flags, cells.index), findings=pd.Series(findings, cells.index))

    def _rows(self, table: str, columns: list[str] | None, wanted: set[str] | None = None) -> pd.DataFrame:
        if wanted == set():
            return _read(table, [], columns)
        missing = self._missing[table]
        if lacking := [place for measurement, place in missing.items() if wanted is None or measurement in wanted]:
            more = f", with {len(lacking) - 1} more of that table" if len(lacking) > 1 else ""
            message = f"{lacking[0]} is missing{more}; {_MEND}"
            if wanted is None or table not in _READINGS:
                raise InputError(message)
            warnings.warn(message, stacklevel=3)
        files = self._files(table, wanted).values()
        return _read(table, sorted(files, key=lambda file: file[1]), columns)


def _frame(table: str, parts: list[pa.Table], *more: str) -> pd.DataFrame:
    columns = [*SCHEMAS[table].names, *more]
    return pa.concat_tables([part.select(columns) for part in parts]).to_pandas()


def _by_load(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.sort_values(["run", "target", "series", *AXES, "repeat"], ignore_index=True)


def _distinct(table: str, parts: list[pa.Table]) -> list[pa.Table]:
    """The rows of each file, less exact copies. A name outside cells is unique only within its folder."""
    chosen: dict[str, list[pa.Table]] = {}
    for part in parts:
        start = 0
        for name, rows in groupby(index.values(part, index.FILE)):
            file = part.select(SCHEMAS[table].names).slice(start, len(list(rows)))
            start += len(file)
            if file not in chosen.setdefault(name, []):
                chosen[name].append(file)
    return [SCHEMAS[table].empty_table(), *(file for copies in chosen.values() for file in copies)]


def _extended(texts: Sequence[str] | None, text: str | None) -> Sequence[str] | None:
    return [*(() if texts is None else texts), text] if text else texts


def _read(table: str, files: list[_File], columns: list[str] | None) -> pd.DataFrame:
    """The rows of raw files, in today's columns."""
    schema = pa.schema([SCHEMAS[table].field(name) for name in columns or SCHEMAS[table].names])
    merged, remote = [schema.empty_table()], any(folder.remote for folder, _ in files)
    for batch in in_batches(files, lambda file: file[0].read(table, file[1], columns), remote=remote):
        parts = []
        for (folder, name), part in batch:
            if part is None:
                raise InputError(f"{folder.place(table, name)} has gone since the folder was loaded; load it again")
            parts.append(part if part.schema.equals(schema) else layout.conform(part, schema))
        merged.append(pa.concat_tables(parts).combine_chunks())
    return pa.concat_tables(merged).to_pandas()
