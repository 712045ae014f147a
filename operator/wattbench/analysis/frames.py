"""Between DataFrames and plain rows, for tables that are small and clearer built a row at a time."""

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

Row = dict[str, Any]


def records(frame: pd.DataFrame, columns: Sequence[str] | None = None) -> list[Row]:
    """Rows of plain Python values, with None for every kind of null."""
    chosen = frame[list(dict.fromkeys(columns))] if columns else frame
    if chosen.empty:
        return []
    values, names = chosen.to_numpy(object, copy=True), list(chosen.columns)
    values[chosen.isna().to_numpy(bool)] = None
    return [dict(zip(names, row, strict=True)) for row in values.tolist()]


def groups(rows: Iterable[Row], key: Sequence[str]) -> list[list[Row]]:
    """Rows that agree in `key`, in the order in which they first appear."""
    found: dict[tuple[Any, ...], list[Row]] = {}
    for row in rows:
        found.setdefault(tuple(row[column] for column in key), []).append(row)
    return list(found.values())


def keyed(rows: Iterable[Row], column: str = "name") -> dict[Any, list[Row]]:
    """The rows of each value of one column."""
    return {own[0][column]: own for own in groups(rows, [column])}


def frame(rows: Iterable[Row], **kinds: str) -> pd.DataFrame:
    """Keywords give the columns of each dtype, as in `str="name note"`, so that an empty table has them too."""
    types = {name: kind for kind, names in kinds.items() for name in names.split()}
    order = sorted(types, key=lambda name: name == "note")
    return pd.DataFrame(list(rows), columns=order).astype(types)


def note(*parts: object) -> str:
    """The parts that are text, so that each may be written `condition and text`."""
    return "; ".join(part for part in parts if part and isinstance(part, str))
