"""One file that repeats the rows of a table's many small ones, so that a reader need not open each.

The small files stay the truth. The folder's listing says which rows exist, and the index only saves opening a file
that has not changed. So an index that is old, missing, damaged or written in a race costs time, and never a row.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from wattbench.api.errors import InputError
from wattbench.results import files, layout
from wattbench.results.folders import Folder, Stamp, in_batches
from wattbench.results.schema import RAW, SCHEMAS

TABLES = [table for table in SCHEMAS if table not in RAW]
FILE, _SIZE, _TIME = "_file", "_size", "_time_us"
_SOURCE: "list[pa.Field[Any]]" = [pa.field(FILE, pa.string()), pa.field(_SIZE, pa.int64()), pa.field(_TIME, pa.int64())]
WORTH_WRITING = 32  # files that a reader would be saved from opening


class Contents(NamedTuple):
    rows: pa.Table  # in the order of their files, whose names are in the column FILE
    raw: dict[str, set[str]]  # with `cells`: the names in each raw table
    opened: int  # files that the index did not stand in for
    outdated: int  # rows of the index that were of no use


def read(folder: Folder, table: str) -> Contents:
    """The table's rows, with today's columns and any that a later version wrote."""
    listed = folder.stamps(table)
    raw = folder.names(RAW) if table == "cells" else {}  # after the commits, whose raw files are in place before them
    stored = _stored(folder, table)
    usable = _unchanged(stored, listed)
    if table == "cells":
        usable = [both[0] and both[1] for both in zip(usable, _undisputed(stored, raw.values()), strict=True)]
    kept = stored if all(usable) else stored.filter(pa.array(usable))
    others = sorted(listed.keys() - set(values(kept, FILE)))
    parts = [kept]
    for batch in in_batches(others, lambda name: folder.read(table, name), remote=folder.remote):
        found = [(name, part) for name, part in batch if part is not None]
        sources = [(name, *listed[name]) for name, part in found for _ in range(len(part))]
        rows = _joined(table, [part for _, part in found]).combine_chunks()
        for place, field in enumerate(_SOURCE):
            rows = rows.append_column(field, pa.array([source[place] for source in sources], field.type))
        parts.append(rows)
    whole = pa.concat_tables(parts, promote_options="default").sort_by(FILE) if others else kept
    return Contents(whole, raw, len(others), len(stored) - len(kept))


def update(root: Path, least: int = WORTH_WRITING) -> None:
    """Rewrites the index of each table that has outdated rows in it, or `least` files outside it."""
    folder = Folder(root)
    for table in TABLES:
        rows, _, opened, outdated = read(folder, table)
        if opened < least and not outdated:
            continue
        if table == "attempts":  # the file of a running one will be replaced
            rows = rows.filter(pa.array([outcome != "Running" for outcome in values(rows, "outcome")], pa.bool_()))
        (root / layout.INDEX).mkdir(exist_ok=True)
        files.replace(root / layout.INDEX / _name(table), layout.sealed(rows))


def values(rows: pa.Table, column: str) -> list[Any]:
    return rows[column].to_pylist()


def _name(table: str) -> str:
    return f"{table}.idx"  # Parquet, but a search for *.parquet must not find its rows a second time


def _stored(folder: Folder, table: str) -> pa.Table:
    empty = pa.schema([*SCHEMAS[table], *_SOURCE]).empty_table()
    try:
        found = folder.read(layout.INDEX, _name(table))
    except InputError:
        return empty
    return empty if found is None else _joined(table, [found])


def _joined(table: str, parts: list[pa.Table]) -> pa.Table:
    schema = SCHEMAS[table]

    def widened(part: pa.Table) -> pa.Table:
        later = [field for field in part.schema if schema.get_field_index(field.name) < 0]
        return layout.conform(part, pa.schema([*schema, *later]))

    alike = [part if part.schema.equals(schema) else widened(part) for part in parts]
    return pa.concat_tables(alike or [schema.empty_table()], promote_options="default")


def _unchanged(stored: pa.Table, listed: dict[str, Stamp]) -> list[bool]:
    """Copying or uploading a folder gives its files new times, so times count only where most have been kept."""
    now = [listed.get(name, (None, None)) for name in values(stored, FILE)]
    sizes = [size == stamp[0] for size, stamp in zip(values(stored, _SIZE), now, strict=True)]
    times = [time == stamp[1] for time, stamp in zip(values(stored, _TIME), now, strict=True)]
    if 2 * sum(times) <= len(times):
        return sizes
    return [size and time for size, time in zip(sizes, times, strict=True)]


def _undisputed(cells: pa.Table, raw: Iterable[set[str]]) -> list[bool]:
    """A cell that was measured again has the same name and may have the same size. Its raw files' names tell."""
    listed = set[str]().union(*raw)
    names = values(cells, FILE)
    own = list(map(layout.raw_name, names, values(cells, "measurement_id")))
    disputed = {name.rpartition("_")[0] + layout.SUFFIX for name in listed.difference(own)}
    gone = [place for place, name in enumerate(own) if name not in listed]
    if gone:
        tables = values(cells, "raw_tables")
        disputed.update(names[place] for place in gone if tables[place] != [])
    return [name not in disputed for name in names]
