"""Reads each model's demand, from YAML, a table or Python's own rows."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from wattbench.analysis import frames
from wattbench.analysis.derive.points import SHAPE
from wattbench.analysis.sizing.demand import MOST_DEMAND
from wattbench.api import documents
from wattbench.api.errors import InputError
from wattbench.inputs import numerals
from wattbench.inputs.reading import checked, excerpt, fold
from wattbench.inputs.records import Note, Table

MAX_MODELS = 1000
Source = str | os.PathLike[str] | pd.DataFrame | Iterable[Mapping[str, Any]]

_MODEL = {"model": ["model", "model name", "name"]}
_TIMES = ("ttft", "tpot", "latency")
_FIGURES = {
    "users": ["users", "concurrent users"],
    "rate": ["rate", "requests per second", "requests per s", "requests/s", "rps"],
    "think": ["think", "think seconds", "think s"],
    **{name: [name, f"{name} seconds", f"{name} s"] for name in _TIMES},
    **{f"{name}_ms": [f"{name} ms", f"{name} milliseconds"] for name in _TIMES},
    **{axis: [axis] for axis in SHAPE},
}
_WHOLE = ("users", *SHAPE)
_OUR_NAMES = {fold(alias): name for name, aliases in (_MODEL | _FIGURES).items() for alias in aliases}
_Entry = tuple[str, dict[str, Any]]  # where it stands, and its values by our names


@dataclass(frozen=True)
class Wish:
    place: str
    model: str
    figures: dict[str, Any]  # keywords of a Demand


def read(source: Source, note: Note) -> list[Wish]:
    """Rows whose demand is 0 are left out."""
    name = "the demand"
    if isinstance(source, str | os.PathLike):
        name, path = str(source), Path(source)
        entries = _from_yaml(path) if path.suffix.lower() in (".yaml", ".yml") else _from_table(path, note)
    else:
        rows = frames.records(source) if isinstance(source, pd.DataFrame) else source
        entries = [_entry(f"the demand, row {number}", row) for number, row in enumerate(rows, 1)]
    if len(entries) > MAX_MODELS:
        raise InputError(f"{name}: is over the limit of {MAX_MODELS:,} models; split it")
    columns = {column: [values.get(column) for _, values in entries] for column in _FIGURES}
    marks = {column: numerals.decimal_marks(cells, whole=column in _WHOLE) for column, cells in columns.items()}
    usual = numerals.only(set().union(*marks.values()))
    wishes = [_wish(*entry, {c: numerals.only(found) or usual for c, found in marks.items()}) for entry in entries]
    if not (wanted := [wish for wish in wishes if wish.figures.get("users") or wish.figures.get("rate")]):
        raise InputError(f"{name}: has no demand; give a row with a model and its users or rate")
    return wanted


def _from_table(path: Path, note: Note) -> list[_Entry]:
    table = Table(path, _MODEL, _FIGURES)
    entries = [(f"{path}, {row.place}", row.values) for _, row in zip(range(MAX_MODELS + 1), table, strict=False)]
    if None in table.names.values():
        table.tell(lambda line: note(f"{path}: {line}"))
    return entries


def _from_yaml(path: Path) -> list[_Entry]:
    """A list of rows, which may stand under one key."""
    with checked(path):
        found = documents.read(path)
    entries = []
    for document in found:
        if isinstance(document.value, dict) and list(map(type, document.value)) == [str]:
            document = document.within(*document.value)
        if not isinstance(document.value, list):
            raise InputError(f"{path}: must be a list of rows, such as `- {{model: llama, users: 100}}`")
        for row, node in zip(document.value[: MAX_MODELS + 1], document.node.value, strict=False):
            place = f"{path}, line {node.start_mark.line + 1}"
            entries.append(_entry(place, _as_typed(row, node) if isinstance(row, dict) else row))
    return entries


def _as_typed(row: dict[Any, Any], node: yaml.Node) -> dict[Any, Any]:
    """YAML would make 1.000 users one, 010 eight, and a model named 3.10 the number 3.1."""
    typed = {key.value: value.value for key, value in node.value if isinstance(value, yaml.ScalarNode)}
    return {key: value if value is None else typed.get(key, value) for key, value in row.items()}


def _entry(place: str, row: object) -> _Entry:
    if not isinstance(row, Mapping):
        raise InputError(f"{place}: must have keys, as in {{model: llama, users: 100}}")
    values: dict[str, Any] = {}
    for key, value in row.items():
        if (name := _OUR_NAMES.get(fold(str(key)))) is None:
            raise InputError(f"{place}: {excerpt(key)} is not known; use {', '.join(_MODEL | _FIGURES)}")
        if name in values:
            raise InputError(f"{place}: gives {name} twice; keep one")
        if value is not None:
            values[name] = value
    return place, values


def _wish(place: str, values: dict[str, Any], marks: Mapping[str, str | None]) -> Wish:
    if "model" not in values:
        raise InputError(f"{place}: names no model; add it")
    numbers: dict[str, Any] = {}
    for name in [name for name in _FIGURES if name in values]:
        cell = values[name]
        if (number := numerals.number(cell, marks[name])) is None and numerals.doubtful_mark(cell):
            raise InputError(f"{place}: {name} {numerals.doubt(cell)}")
        least = 0 if name in ("users", "rate", "think") else 1e-9
        if number is None or not least <= number <= MOST_DEMAND or (name in _WHOLE and number % 1):
            kind = f"a {'whole ' * (name in _WHOLE)}number {'above' if least else 'from'} 0, up to {MOST_DEMAND:g}"
            raise InputError(f"{place}: {name} is {excerpt(cell)}; give {kind}")
        if name.endswith("_ms"):
            name, number = name.removesuffix("_ms"), number / 1000
        if name in numbers:
            raise InputError(f"{place}: gives {name} twice; keep one")
        numbers[name] = int(number) if name in _WHOLE else number
    given = [name for name in ("users", "rate") if name in numbers]
    if not given or all(numbers.get(name) for name in ("users", "rate")):
        raise InputError(f"{place}: give either users or rate" + ", not both" * bool(given))
    if numbers.get("rate") and numbers.get("think"):
        raise InputError(f"{place}: think describes users; leave it out beside a rate")
    figures = {name: number for name, number in numbers.items() if number or (name == "think" and numbers.get("users"))}
    at = {axis: figures.pop(axis) for axis in SHAPE if axis in figures}
    return Wish(place, str(values["model"]).strip(), figures | {"at": at})
