"""The times and lengths of a trace's requests."""

import math
from collections import Counter
from datetime import timedelta
from pathlib import Path

import msgspec

from wattbench.api.errors import InputError
from wattbench.inputs import numerals, trace_times
from wattbench.inputs.prefixes import Ids, Shared, Stretches
from wattbench.inputs.records import Note, Table, excerpt, unheard

MAX_TRACE_S = 7 * 86_400
MAX_TOKENS = 1_000_000

_LENGTHS = {
    "input": ["input_tokens", "input_length", "prompt_tokens", "ContextTokens", "request_tokens", "input", "isl"],
    "output": [
        *("output_tokens", "output_length", "GeneratedTokens", "completion_tokens", "response_tokens", "output", "osl")
    ],
}


class Arrival(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    time_s: float
    input_tokens: int
    output_tokens: int
    stretches: Stretches = ()  # at the start of its prompt, that other requests have too
    reusable_tokens: int = 0


def read_trace(path: Path, note: Note = unheard, block_tokens: int | None = None) -> list[Arrival]:
    """The trace in order of time, starting at zero, without the requests that failed when it was recorded."""
    table = Table(path, _LENGTHS, dict.fromkeys([*trace_times.COLUMNS, *trace_times.SIGNS], ()))
    places, columns, ids = _columns(table)
    if not places:
        raise InputError(f"{path}: holds no requests; add rows of time_s, input_tokens and output_tokens")
    marks = {name: numerals.decimal_marks(cells, whole=name in _LENGTHS) for name, cells in columns.items()}
    mark = numerals.only(mark for proven in marks.values() for mark in proven)
    inputs, outputs = (
        [_length(path, place, name, cell, mark) for place, cell in zip(places, columns[name], strict=True)]
        for name in _LENGTHS
    )
    mooncake_blocks = ids.counts == [math.ceil(tokens / trace_times.MOONCAKE_BLOCK) for tokens in inputs]
    times = trace_times.Clock(table, places, mooncake_blocks, marks).read(columns)
    rows = [row for row, lengths in enumerate(zip(inputs, outputs, strict=True)) if all(lengths)]
    if not rows:
        raise InputError(f"{path}: every request has a length of 0, as failed ones do; give some that succeeded")
    if failed := len(places) - len(rows):
        table.left_out["with a length of 0, as failed requests have"] = failed
    rows.sort(key=times.seconds.__getitem__)
    first = times.seconds[rows[0]]
    if (span := times.seconds[rows[-1]] - first) > MAX_TRACE_S:
        raise InputError(
            f"{path}: spans {span / 86_400:.1f} days, over the limit of 7; name the column time_ms if it holds "
            "milliseconds, or use a part of the trace"
        )
    block = _block_tokens(path, places, ids, inputs, block_tokens)
    shared = ids.shared(rows, inputs, block) if block else Shared([()] * len(rows), [0] * len(rows))
    arrivals = [
        Arrival(times.seconds[row] - first, inputs[row], outputs[row], stretches, reusable)
        for row, stretches, reusable in zip(rows, *shared, strict=True)
    ]
    table.tell(note, unused={*trace_times.COLUMNS, *trace_times.SIGNS} - {times.column, block and "hash_ids"})
    note(times.unit)
    note(_extent(arrivals))
    if block:
        rate = sum(shared.reusable_tokens) / sum(each.input_tokens for each in arrivals)
        note(f"each of its hash_ids stands for {block} tokens, and {rate:.1%} of its input was sent before")
    return arrivals


def _block_tokens(path: Path, places: list[str], ids: Ids, inputs: list[int], given: int | None) -> int:
    """0 if no prefixes are to be shared."""
    if given == 0 or not any(ids.counts):
        return 0
    fix = "set trace.blockTokens to the tokens that one id stands for, or to 0 to ignore them"
    if (block := given or ids.block_tokens(inputs)) is None:
        raise InputError(f"{path}: its hash_ids fit no usual size of block; {fix}")
    if (row := ids.first_excess(inputs, block)) is not None:
        raise InputError(
            f"{path}, {places[row]}: {ids.counts[row]} hash_ids of {block} tokens are more than its input of "
            f"{inputs[row]}; correct the row, or {fix}"
        )
    return block


def _columns(table: Table) -> tuple[list[str], dict[str, list[object]], Ids]:
    """Each row's place, the cells of the lengths and times, and each row's hash_ids."""
    places: list[str] = []
    columns: dict[str, list[object]] = {name: [] for name in _LENGTHS}
    ids, known = Ids(), {*columns, *trace_times.SIGNS}
    for record in table:
        for name in record.values.keys() - known:
            columns[name] = [None] * len(places)
            known.add(name)
        for name, cells in columns.items():
            cells.append(record.values.get(name))
        places.append(record.place)
        if isinstance(cell := record.values.get("hash_ids", []), str) and "..." in cell:  # as NumPy prints a long array
            raise record.error("its hash_ids were cut short with '...'; save the trace as .parquet or .jsonl")
        ids.add(cell)
    return places, columns, ids


def _length(path: Path, row: str, name: str, cell: object, decimal_mark: str | None) -> int:
    if type(cell) is int and 0 <= cell <= MAX_TOKENS:
        return cell
    place = f"{path}, {row}"
    number = numerals.number(cell, decimal_mark)
    if number is None and numerals.doubtful_mark(cell):
        raise InputError(f"{place}: the {name} length {numerals.doubt(cell)}")
    if number is None or number % 1 or not 0 <= number <= MAX_TOKENS:
        shown = excerpt("" if cell is None else cell)
        raise InputError(f"{place}: the {name} length is {shown}; write a whole number from 1 to {MAX_TOKENS}")
    return int(number)


def _extent(arrivals: list[Arrival]) -> str:
    span, together = arrivals[-1].time_s, max(Counter(arrival.time_s for arrival in arrivals).values())
    return (
        f"spans {round(span, 6):,.9g} s"
        + f" ({timedelta(seconds=round(span))})" * (span >= 60)
        + f", with up to {together:,} requests at one instant" * (together > 1)
        + f"; the longest input has {max(each.input_tokens for each in arrivals):,} tokens"
        + f" and the longest output {max(each.output_tokens for each in arrivals):,}"
    )
