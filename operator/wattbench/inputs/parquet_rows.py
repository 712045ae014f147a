"""The rows of a Parquet file, a few at a time, as the values that the same table would hold in JSON."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from wattbench.api.errors import InputError
from wattbench.inputs.reading import MAX_BYTES, MAX_ENTRY, TOO_LARGE, TOO_LONG, checked, excerpt

_BATCH = 128  # rows
_BUFFER = 2**20  # bytes; without a buffer, a row group's whole column is read at once


def column_names(path: Path) -> list[str]:
    """Each column, and then each field of a struct column as `a.b`."""
    with _opened(path) as file:
        schema = file.schema_arrow
    structs = [field for field in schema if pa.types.is_struct(field.type)]
    return [*schema.names, *(inner.name for field in structs for inner in field.flatten())]


def rows(path: Path, names: Sequence[str]) -> Iterator[tuple[str, Sequence[Any]]]:
    """Each row's place, and its cells under `names`. No other column is read, so one of images costs nothing."""
    number = unpacked = 0
    with _opened(path) as file:
        for batch in file.iter_batches(_BATCH, columns=list(names), use_threads=False):
            if (unpacked := unpacked + batch.nbytes) > MAX_BYTES:
                raise InputError(f"{path}: unpacked, it {TOO_LARGE}")
            for row in range(len(batch) if batch.nbytes > MAX_ENTRY else 0):
                if batch.slice(row, 1).nbytes > MAX_ENTRY:
                    raise InputError(f"{path}, row {number + row + 1}: {TOO_LONG}")
            whole = pa.Table.from_batches([batch])
            columns = [_cells((whole if name in whole.column_names else whole.flatten())[name]) for name in names]
            for cells in zip(*columns, strict=True):
                yield f"row {(number := number + 1)}", cells


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    with checked(path), path.open("rb") as source:
        try:
            yield pq.ParquetFile(source, buffer_size=_BUFFER, pre_buffer=False, page_checksum_verification=True)
        except InputError:
            raise
        except (pa.ArrowException, OSError, ValueError, LookupError, OverflowError) as error:
            raise InputError(
                f"{path}: cannot be read as Parquet ({excerpt(error, 200)}); check that it was copied whole, "
                "or save it as .jsonl"
            ) from None


def _cells(column: "pa.ChunkedArray[Any]") -> list[Any]:
    kind = column.type
    # Python's dates have no nanoseconds, and older writers do not mark their text as text.
    if pa.types.is_timestamp(kind) or pa.types.is_binary(kind) or pa.types.is_large_binary(kind):
        return column.cast(pa.large_string()).to_pylist()
    if pa.types.is_decimal(kind):
        return [None if cell is None else float(cell) for cell in column.to_pylist()]
    if (plain := _in_microseconds(kind)) != kind:
        column = column.cast(plain, safe=False)
    if not _has_keys(kind):
        return column.to_pylist()
    return [_without_nulls(cell) for cell in column.to_pylist(maps_as_pydicts="strict")]


def _in_microseconds(kind: Any) -> Any:
    """Arrow needs pandas to give a finer time to Python."""
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_in_microseconds(field.type)) for field in kind])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return kind if (item := _in_microseconds(kind.value_type)) == kind.value_type else pa.large_list(item)
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz)
    return pa.duration("us") if pa.types.is_duration(kind) else kind


def _has_keys(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) or any(_has_keys(kind.field(index).type) for index in range(kind.num_fields))


def _without_nulls(value: Any) -> Any:
    """A struct has the keys of all its rows, and null for those that one of them lacked."""
    if isinstance(value, dict):
        return {str(key): _without_nulls(inner) for key, inner in value.items() if inner is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value
