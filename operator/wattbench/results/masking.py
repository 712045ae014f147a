"""Passes all text that is about to be stored through a mask, apart from the names that wattbench itself gives."""

from collections.abc import Callable

import pyarrow as pa

Mask = Callable[[str], str]

# Readers join and decide by these, so a key such as `test` must not change them. No server has a say in them.
# `configuration` is JSON, whose values are masked before it is encoded.
_OURS = {
    *("run", "target", "model", "accelerator", "series", "measurement_id", "attempt_id", "source", "commit"),
    *("api", "pattern", "method", "vendor", "engine", "prompts", "step", "question_set", "questions"),
    *("device", "scope", "component", "power_scope", "energy_method", "throttling", "cpu_features"),
    *("outcome", "reason", "flags", "unchecked", "raw_tables", "configuration", "log"),
    *("request_class", "class_slos", "class_verdicts", "lengths", "tune"),
}


def masked(rows: pa.Table, mask: Mask) -> pa.Table:
    for index, field in enumerate(rows.schema):
        is_list = field.type == pa.list_(pa.string())
        if field.name in _OURS or not (is_list or field.type == pa.string()):
            continue
        column = rows.column(index).combine_chunks()
        distinct = (column.flatten() if isinstance(column, pa.ListArray) else column).unique().to_pylist()
        if changed := {text: safe for text in distinct if text and (safe := mask(text)) != text}:
            values = [
                [changed.get(text, text) for text in value] if isinstance(value, list) else changed.get(value, value)
                for value in column.to_pylist()
            ]
            rows = rows.set_column(index, field, pa.array(values, field.type))
    return rows
