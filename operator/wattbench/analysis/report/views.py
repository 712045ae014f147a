"""Which targets may stand side by side, and at which request shape. The answer and every figure start from a view."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from wattbench.analysis.derive import capacity, points, study
from wattbench.analysis.derive.evidence import LEVELS
from wattbench.analysis.derive.points import Work
from wattbench.analysis.derive.tables import Derived
from wattbench.analysis.frames import records
from wattbench.analysis.report import chart
from wattbench.analysis.text import count, exact, word

Row = dict[Any, Any]
Rows = dict[str, list[Row]]  # by the name of their target

AXES = {  # as a heading, and in a sentence
    "concurrency": ("Concurrency", "concurrency {}"),
    "offered_requests_per_s": ("Requests/s offered", "{} requests/s offered"),
    "trace_speed": ("Times as fast as recorded", "{}x the recorded speed"),
    "input_tokens": ("Input tokens", "{} input tokens"),
    "output_tokens": ("Output tokens", "{} output tokens"),
    "batch_size": ("Batch size", "batches of {}"),
}
_OF_CELLS = ["name", "measurement_id", "valid", "started_at", "power_scope", "duration_s", *points.LOAD]
_OF_CELLS += ["replica_nodes", "replica_shares", "replica_latency_s", "class_slos"]
_METHOD = ["api", "pattern", "lengths"]


def is_known(value: Any) -> bool:
    return value is not None and value == value  # NaN is not itself; pandas takes ten times as long to say so


def is_at(row: Row, load: study.Load) -> bool:
    return all(not is_known(row[axis]) if value is None else row[axis] == value for axis, value in load.items())


def place(load: Mapping[Any, Any]) -> str:
    """A load in words: "concurrency 4, 200 output tokens"."""
    return ", ".join(form.format(exact(load[axis])) for axis, (_, form) in AXES.items() if is_known(load.get(axis)))


def on_cpu(target: Row) -> bool:
    return bool(target["vendor"] == "CPU")


def size(target: Row) -> str:
    """Nothing if it is unknown, as behind an endpoint."""
    nodes = f" on {target['nodes']:.0f} nodes" if target["nodes"] > 1 else ""
    if on_cpu(target):
        return "CPU only" + nodes
    return count(int(target["devices"]), "device") + nodes if (target["devices"] or 0) > 0 else ""


def by_name(table: pd.DataFrame) -> Rows:
    found: Rows = {}
    for row in table.to_dict("records"):
        found.setdefault(row["name"], []).append(row)
    return found


class _Tables(dict[str, Rows]):
    """Each table by name, split once for all views. `cells` and `attempts` are those of the series shown."""

    def __init__(self, results: Derived) -> None:
        self._results = results

    def __missing__(self, table: str) -> Rows:
        results = self._results
        found = getattr(results.selection if table in ("cells", "attempts") else results, table)
        self[table] = by_name(found[_OF_CELLS] if table == "cells" else found)
        return self[table]


@dataclass(frozen=True)
class View:
    """The targets of one model that were measured through one API, under one pattern, and with like lengths."""

    results: Derived
    model: str
    title: str
    targets: dict[str, Row]  # by name; each also has a `label`, and a `style` that is the same in every figure
    work: Work
    shape: study.Load  # the lengths and batch size at which loads are compared
    wanted: Mapping[str, float]  # the concurrency or rate that the reader asked about, if any
    slos: list[str]
    tables: _Tables

    def of(self, table: str) -> Rows:
        """The rows of a table of `results`, for each of these targets that has any. They must not be changed."""
        rows = self.tables[table]
        return {name: rows[name] for name in self.targets if name in rows}

    def at_shape(self, table: str) -> Rows:
        found = {name: [row for row in rows if is_at(row, self.shape)] for name, rows in self.of(table).items()}
        return {name: rows for name, rows in found.items() if rows}

    @cached_property
    def axis(self) -> str | None:
        """What the load is varied by."""
        rows = [row for rows in self.of("points").values() for row in rows]
        return next((axis for axis in LEVELS if any(is_known(row[axis]) for row in rows)), None)

    @cached_property
    def curves(self) -> Rows:
        """Each target's points at the shape, by rising load."""
        found = self.at_shape("points")
        return {name: sorted(rows, key=lambda row: row.get(self.axis) or 0) for name, rows in found.items()}

    @cached_property
    def capacity(self) -> dict[str, Row]:
        return {name: rows[0] for name, rows in self.at_shape("capacity").items()}

    @cached_property
    def families(self) -> Rows:
        """The scaling of targets that differ in replicas alone, by their baseline."""
        found: Rows = {}
        for row, *_ in self.at_shape("scaling").values():
            found.setdefault(row["baseline"], []).append(row)
        return {baseline: sorted(rows, key=lambda row: row["replicas"]) for baseline, rows in found.items()}

    @cached_property
    def unlike(self) -> list[str]:
        """What differs between the measured targets, beside their hardware."""
        found = [
            way + (f" ({', '.join(values)})" if way in ("precision", "power scope", "engine") else "")
            for way, values in study.differing([self.targets[name] for name in self.curves]).items()
        ]
        return [*found, "SLO"] if len(self.slos) > 1 else found

    @property
    def warning(self) -> str:
        return f"Not like for like: {'; '.join(self.unlike)}" if self.unlike else ""

    def asked(self, name: str) -> list[Row]:
        """The target's points at the shape, and at the wanted load if there is one."""
        rows = self.curves.get(name, [])
        return [row for row in rows if all(row[axis] == value for axis, value in self.wanted.items())]

    def usable(self, name: str) -> list[Row]:
        """Those that are valid and do not miss an SLO."""
        return [row for row in self.asked(name) if row["valid"] and row["slo_met"] is not False]

    @cached_property
    def wrong(self) -> set[str]:
        """The targets whose answers to the built-in questions were nonsense."""
        found = self.of("findings")
        return {name for name, rows in found.items() if any(row["flag"] == "WrongAnswers" for row in rows)}

    @cached_property
    def diverged(self) -> set[str]:
        """The encoders whose vectors or order are not those of their model's most precise target."""
        return {name for name, rows in self.of("fidelity").items() if any(row["diverged"] for row in rows)}

    def faults(self, name: str) -> list[str]:
        """What is wrong with a whole target, to be said wherever its figures stand."""
        state = self.targets[name]["state"] if name in self.targets else "complete"
        found = {state: state != "complete", "WrongAnswers": name in self.wrong, "Diverged": name in self.diverged}
        return [fault for fault, holds in found.items() if holds]

    def best(self, name: str, metric: str) -> Row | None:
        return max((row for row in self.usable(name) if row[metric] > 0), key=lambda row: row[metric], default=None)

    def typical(self, name: str) -> Row | None:
        """The one point that stands for a target: its fastest, from the usable ones if there are any."""
        rows, rate = self.asked(name), self.work.rate
        return max(
            rows, key=lambda row: (row["valid"], row["slo_met"] is not False, row[rate] > 0 and row[rate]), default=None
        )

    def at_typical(self, table: Rows) -> Rows:
        """A table's rows at each target's typical point."""
        found = {}
        for name, rows in table.items():
            if point := self.typical(name):
                load = {axis: point[axis] if is_known(point[axis]) else None for axis in AXES}
                found[name] = [row for row in rows if is_at(row, load)]
        return {name: rows for name, rows in found.items() if rows}

    @cached_property
    def typical_cells(self) -> Rows:
        return self.at_typical(self.of("cells"))

    def typical_cell(self, name: str) -> Row | None:
        """The last valid repeat of the typical point, or its last repeat."""
        cells = self.typical_cells.get(name, [])
        return max(cells, key=lambda row: (row["valid"] is True, row["started_at"]), default=None)

    def label(self, name: str) -> str:
        return str(self.targets[name]["label"])

    def look(self, name: str) -> chart.Look:
        return chart.look(self.targets[name]["style"])

    def keys(self, names: Sequence[str]) -> list[tuple[str, chart.Look]]:
        """The entries of a legend."""
        return [(self.label(name) + " (wrong answers)" * (name in self.wrong), self.look(name)) for name in names]


def hardware(view: View, name: str) -> str:
    """The model of its devices, as far as it is known. Behind an endpoint, the runner's own CPU says nothing."""
    target, attempts = view.targets[name], view.tables["attempts"].get(name, [])
    names = [row["cpu_model" if on_cpu(target) else "device_model"] for row in reversed(attempts)]
    return next((word(each) for each in (target["device_model"], *names, target["vendor"]) if is_known(each)), "")


def views(results: Derived, at: Mapping[str, float]) -> list[View]:
    means = results.points
    if at and not means.empty:
        study.choose_load(means, at)  # refuses an axis or a value that no cell has
    targets = results.targets.assign(label=list(map(_label, results.targets["name"], results.targets["model"])))
    targets["nodes"] = targets["name"].map(results.selection.cells.groupby("name")["nodes"].max()).astype(float)
    styles = {label: index for index, label in enumerate(sorted(set(targets["label"])))}
    places, tables, slos = means.groupby("name").indices, _Tables(results), _slos(results.selection.cells)
    means = means[["valid", *points.LOAD, *points.RATES]]
    shape = {axis: value for axis, value in at.items() if axis in points.SHAPE}
    wanted = {axis: value for axis, value in at.items() if axis in LEVELS}
    found = []
    for model, title, group in _groups(targets):
        mine = means.iloc[[int(index) for row in group for index in places.get(row["name"], ())]]
        asked = next((load for load in (at, shape) if study.at(mine, load).any()), None)
        load = shape if asked is None else study.choose_load(mine, asked)
        # With few variants, each keeps its colour from model to model.
        rows = {
            row["name"]: row | {"style": styles[row["label"]] if len(styles) <= len(chart.COLOURS) else index}
            for index, row in enumerate(group)
        }
        chosen = {axis: load.get(axis) for axis in points.SHAPE}
        limits = sorted({slos[name] for name in rows if name in slos})
        found.append(View(results, model, title, rows, points.work(mine), chosen, wanted, limits, tables))
    return found


def _slos(cells: pd.DataFrame) -> dict[str, str]:
    rows = records(cells.drop_duplicates("name").filter(regex="^(name$|slo_|class_)"))
    return {row["name"]: capacity.slo_text(row) if row["slo_percentile"] else "none" for row in rows}


def _label(name: str, model: str) -> str:
    return word(name.replace(f"/{model}.", "/", 1) if not name.startswith(f"{model}.") else name[len(model) + 1 :])


def _groups(targets: pd.DataFrame) -> Iterator[tuple[str, str, list[Row]]]:
    # A target with no cell has no method of its own.
    methods = targets.groupby("model")[_METHOD].bfill().groupby(targets["model"]).ffill()
    models: dict[str, dict[tuple[str, ...], list[Row]]] = {}
    for row, method in zip(targets.to_dict("records"), methods.itertuples(index=False), strict=True):
        models.setdefault(row["model"], {}).setdefault(tuple(map(word, method)), []).append(row)
    for model, parts in models.items():
        differs = len({lengths for _, _, lengths in parts}) > 1
        for api, pattern, lengths in sorted(parts):
            how = f"{api}, {pattern}" + f", {lengths.lower()} lengths" * differs
            yield model, word(model) + f" ({how})" * (len(parts) > 1), parts[api, pattern, lengths]
