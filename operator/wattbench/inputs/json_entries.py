"""The entries of a JSON list or of JSON Lines, one at a time. The file is mapped, and never copied into memory."""

import codecs
import mmap
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from wattbench.api.errors import InputError
from wattbench.inputs.reading import MAX_ENTRY, NOT_UTF8, TOO_LONG, checked, excerpt, fold, read_lines

_WRAPPERS = ("data", "items", "records", "rows", "prompts", "questions", "requests")
_SHOWN = 20  # bytes from a fault
_RESIDENT = 2**22  # bytes of the file that are read before their pages are given back


def json_entries(path: Path) -> Iterator[tuple[str, Any]]:
    """Each entry with its place. Either extension may hold a list, or a value on each line."""
    with checked(path), path.open("rb") as file:
        if not file.peek(1):
            return
        mapped = mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE, mmap.PROT_READ)
    data = memoryview(mapped)[3 if mapped[:3] == codecs.BOM_UTF8 else 0 :]
    if re.match(rb"\s*\[\s*[-0-9]", data):  # token ids, say; listing them would take 30 times the file's size
        raise InputError(f"{path}, entry 1: is a number; each entry must be text or an object")
    place, current, decode = None, data, msgspec.json.Decoder().decode
    try:
        if (entries := _listed(data)) is not None:
            resident = len(data)
            for number, raw in enumerate(entries, 1):
                if len(raw) > MAX_ENTRY:
                    raise InputError(f"{path}, entry {number}: {TOO_LONG}")
                if (resident := resident + len(raw)) > _RESIDENT:
                    mapped.madvise(mmap.MADV_DONTNEED)
                    resident = 0
                yield (place := f"entry {number}"), decode(current := memoryview(raw))
        else:
            for number, line in enumerate(read_lines(path), 1):
                if line := line.lstrip("\ufeff").strip():
                    yield (place := f"line {number}"), decode(current := memoryview(line.encode()))
    except RecursionError:
        raise InputError(f"{path}, {place or 'line 1'}: is nested too deeply; flatten it") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}, {place or 'line 1'}: {NOT_UTF8}") from None
    except msgspec.DecodeError as error:
        fault = str(error)
        if offset := re.search(r"\(byte (\d+)\)", fault):
            near = bytes(current[int(offset[1]) :][:_SHOWN]).decode(errors="replace")
            fault = fault.replace(offset[0], f"at {excerpt(near)}")
        place = place or f"line {_last_line(data[: int(offset[1])] if offset else data)}"
        raise InputError(f"{path}, {place}: {fault}; correct it, as a list or as one value on each line") from None


def _listed(data: memoryview) -> list[msgspec.Raw] | None:
    """The entries of a file that is a single JSON value, as views of it; None if it is JSON Lines."""
    try:
        whole = msgspec.json.decode(data, type=list[msgspec.Raw] | dict[str, msgspec.Raw])
    except msgspec.DecodeError:
        if re.match(rb"\s*(\[|\{\s*\n)", data):
            raise
        return None
    if isinstance(whole, list):
        return whole
    inner = [raw for key, raw in whole.items() if fold(key) in _WRAPPERS and memoryview(raw)[0] == ord("[")]
    return msgspec.json.decode(inner[0], type=list[msgspec.Raw]) if len(inner) == 1 else [msgspec.Raw(data)]


def _last_line(data: memoryview) -> int:
    return 1 + sum(bytes(data[start : start + _RESIDENT]).count(b"\n") for start in range(0, len(data), _RESIDENT))
