"""How a results folder names and encodes its files; shared by the store and by readers.

TABLE/0.columns.parquet              no rows; sorts first, so plain readers take their columns from it
cells/SERIES_CELL.parquet            the commit; skipped/ is named alike
TABLE/SERIES_CELL_MEASUREMENT.parquet  raw rows, which count once that measurement is the cell's commit
TABLE/NAME.parquet                   rows outside cells, such as an attempt's
index/TABLE.idx                      a copy of the rows of a table that is not raw, for speed
"""

from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote, unquote

import pyarrow as pa
import pyarrow.parquet as pq

from wattbench.api.errors import InputError
from wattbench.results import checksum
from wattbench.results.masking import Mask, masked
from wattbench.results.schema import FORMAT_KEY, FORMAT_VERSION, SCHEMAS

Row = dict[str, Any]
Rows = pa.Table | Sequence[Mapping[str, Any]]

SUFFIX = ".parquet"
COLUMNS_FILE = f"0.columns{SUFFIX}"
INDEX = "index"


def escape(text: str) -> str:
    """Any text as one part of a visible file name."""
    if text.isascii() and text.isalnum():  # as ids are, of which a reader escapes thousands
        return text
    safe = quote(text, safe="").replace("_", "%5F")
    return f"%2E{safe[1:]}" if safe.startswith(".") else safe


def file_name(*parts: str) -> str:
    return "_".join(map(escape, parts)) + SUFFIX


def raw_name(cell_name: str, measurement: str) -> str:
    return f"{cell_name.removesuffix(SUFFIX)}_{escape(measurement)}{SUFFIX}"


def holds_rows(name: str) -> bool:
    return name.endswith(SUFFIX) and not name.startswith((".", "_")) and name != COLUMNS_FILE


def name_parts(name: str) -> list[str]:
    """The inverse of `file_name`; empty for a file that holds no results."""
    return [unquote(part) for part in name.removesuffix(SUFFIX).split("_")] if holds_rows(name) else []


def raw_tables(cell: Mapping[str, Any]) -> list[str]:
    """The tables that hold rows of this cell. Format 1 does not list them, so there its figures tell."""
    if (listed := cell["raw_tables"]) is not None:
        return list(listed)
    answered = (cell["requests_ok"] or 0) > 0
    expected = {
        "requests": answered,
        "spans": answered and cell["api"] == "Workflow",
        "power": (cell["energy_integral_j"] or 0) > 0,
    }
    return [table for table, has_rows in expected.items() if has_rows]


def raw_tables_of(cells: pa.Table) -> list[Any]:
    """The same for each row."""
    if cells["raw_tables"].null_count:
        told = cells.select(["raw_tables", "api", "requests_ok", "energy_integral_j"])
        return [raw_tables(cell) for cell in told.to_pylist()]
    return cells["raw_tables"].to_pylist()


def conform(found: pa.Table, schema: pa.Schema) -> pa.Table:
    """`found` with exactly the columns of `schema`; those it lacks are null."""
    present = set(found.column_names)
    columns: list[Any] = [found[name] if name in present else pa.nulls(len(found)) for name in schema.names]
    return pa.Table.from_arrays(columns, schema=schema)


def encode(table: str, rows: Rows, mask: Mask | None = None) -> bytes:
    schema = SCHEMAS[table]
    given = set(rows.column_names) if isinstance(rows, pa.Table) else {column for row in rows for column in row}
    if unknown := given.difference(schema.names):
        raise ValueError(f"the table {table} has no column {', '.join(sorted(unknown))}")
    data = conform(rows, schema) if isinstance(rows, pa.Table) else pa.Table.from_pylist(list(rows), schema)
    return sealed(masked(data, mask) if mask else data)


def sealed(data: pa.Table) -> bytes:
    """The rows as a file that names its format and holds its checksum."""
    sink = pa.BufferOutputStream()
    many = len(data) > 1  # for one row, these only slow the reader
    with pq.ParquetWriter(
        sink,
        data.schema.with_metadata({FORMAT_KEY: str(FORMAT_VERSION).encode()}),
        compression="zstd" if many else "none",
        use_dictionary=many and [field.name for field in data.schema if not pa.types.is_list(field.type)],
        write_statistics=many,
        write_page_checksum=True,
    ) as writer:
        writer.write_table(data)
        writer.add_key_value_metadata({"wattbench.checksum": checksum.BLANK.decode()})
    return checksum.fill_in(sink.getvalue().to_pybytes())


def decode(content: bytes, name: str, columns: Sequence[str] | None = None) -> pa.Table:
    """The rows of one file. Raises InputError if it is damaged, or not of a format that this version reads."""
    if (is_intact := checksum.matches(content)) is False:
        raise damaged(name, "its checksum does not match")
    try:
        file = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True, pre_buffer=False)
        version = (file.metadata.metadata or {}).get(FORMAT_KEY, b"")
        if not version.isdigit():
            raise InputError(f"{name} was not written by wattbench; move it out of the results folder")
        if int(version) > FORMAT_VERSION:
            raise InputError(
                f"{name} is in results format {int(version)}, and this wattbench reads up to {FORMAT_VERSION}; "
                "upgrade wattbench"
            )
        if int(version) != 1 and not is_intact:
            raise damaged(name, "its checksum is gone")
        return file.read(None if columns is None else list(columns), use_threads=False)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise damaged(name, str(error)) from error


def damaged(name: str, how: str) -> InputError:
    return InputError(f"{name} cannot be read ({how}); copy it again, or move it out of the folder")
