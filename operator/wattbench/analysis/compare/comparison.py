"""Sets a new run against a base: what was changed, what broke, what moved, and what could not be compared."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from wattbench.analysis import text
from wattbench.analysis.derive import fidelity, noise, setups, shifts
from wattbench.analysis.derive.points import LOAD, SHAPE
from wattbench.analysis.derive.tables import Derived
from wattbench.analysis.frames import Row, frame, groups, records
from wattbench.api.errors import InputError
from wattbench.verdicts import SAME_WORK

_Loads = dict[tuple[float | None, ...], list[Row]]


@dataclass(frozen=True)
class Comparison:
    shifts: pd.DataFrame  # each metric of each load and group of loads, with its verdict
    broken: pd.DataFrame  # regressions that are not a shift: a failed target, errors, wrong answers, lost capacity
    changes: pd.DataFrame  # settings and versions that differ
    caveats: pd.DataFrame  # what was left out, and why
    threshold: float

    @property
    def regressed(self) -> bool:
        return not self.broken.empty or bool((self.shifts["verdict"] == "regression").any())


def compare(
    base: Derived, new: Derived, *, threshold: float = 0.05, metrics: Sequence[str] | None = None
) -> Comparison:
    """Targets are matched by name and cells by load. Raises InputError if nothing at all can be compared."""
    if not 0 <= threshold < 1:
        raise InputError(f"the threshold is {threshold:g}; give a share below 1, such as 0.05 or 5%")
    metrics = [metrics] if isinstance(metrics, str) else metrics
    if unknown := set(metrics or ()).difference(shifts.METRICS):
        raise InputError(f"{', '.join(sorted(unknown))} is not a metric; use {', '.join(shifts.METRICS)}")
    before, after = _Side(base), _Side(new)
    matches: list[shifts.Match] = []
    broken, changes, caveats = [], [], []
    for name in sorted({*before.targets, *after.targets}):
        if name not in before.targets or name not in after.targets:
            caveats.append((name, f"not compared: only in {'NEW' if name in after.targets else 'BASE'}"))
            continue
        pair = _Pair(name, before, after)
        changes += pair.changes
        if unlike := [setting for setting in SAME_WORK if pair.differs(setting)]:
            caveats.append((name, f"not compared: the runs differ in {' and '.join(unlike)}"))
            continue
        matches += pair.matches(list(dict.fromkeys(metrics or shifts.METRICS)))
        broken += [(name, what) for what in pair.broken(threshold)]
        caveats += [(name, caveat) for caveat in pair.caveats()]
    table = shifts.shifts(matches, threshold)
    # A target that BASE measured must not pass by going unchecked.
    checked = {*table["name"], *(name for name, _ in broken)}
    unchecked = [name for name in before.targets if name not in checked and before.has_figures(name)]
    if table.empty and not broken:
        why = "; ".join(text.word(f"{name}: {caveat}") for name, caveat in caveats[:6])
        raise InputError(f"nothing can be compared ({why or 'the folders share no measured figure'})")
    for name in unchecked:
        broken.append((name, "none of its loads could be compared" if name in after.targets else "it is gone from NEW"))
    assumed = f"nothing was repeated, so a noise of {noise.ASSUMED:.0%} is assumed"
    caveats += [(name, assumed) for name in table.loc[table["noise_assumed"], "name"].unique()]
    changed = frame(changes, str="name setting base new")
    return Comparison(table, _remarks(broken), changed, _remarks(caveats), threshold)


def _remarks(pairs: list[tuple[str, str]]) -> pd.DataFrame:
    return frame(({"name": name, "note": note} for name, note in pairs), str="name note")


class _Side:
    def __init__(self, results: Derived) -> None:
        selection = results.selection
        self.targets = {row["name"]: row for row in records(selection.targets)}
        self.loads: dict[str, _Loads] = {name: {} for name in self.targets}
        columns = ["name", *LOAD, "measurement_id", "valid", "requests_failed", *shifts.COLUMNS]
        for rows in groups(records(selection.cells, columns), ["name", *LOAD]):
            self.loads[rows[0]["name"]][tuple(rows[0][axis] for axis in LOAD)] = rows
        self.settings = setups.of(selection)
        self.failures = {row["name"]: row["reason"] for row in records(results.failures)}
        builtin = [row for row in records(results.scores) if row["question_set"] == "Builtin" and row["marked"]]
        self.nonsense = {row["name"]: row["wrong_answers"] for row in builtin}
        self.encoded = fidelity.asked(results.answers)
        self.capacities = records(results.capacity)

    def has_figures(self, name: str) -> bool:
        return any(row["valid"] for rows in self.loads[name].values() for row in rows)


class _Pair:
    """One target in both runs."""

    def __init__(self, name: str, base: _Side, new: _Side) -> None:
        self._name, self._base, self._new = name, base, new
        self._loads = {load: (rows, new.loads[name].get(load, [])) for load, rows in base.loads[name].items()}
        both_measured = bool(base.loads[name] and new.loads[name])
        found = setups.changes(base.settings[name], new.settings[name], both_measured=both_measured)
        self.changes = [change | {"name": name} for change in found]

    def differs(self, setting: str) -> bool:
        return any(change["setting"] == setting for change in self.changes)

    def matches(self, metrics: list[str]) -> Iterator[shifts.Match]:
        metrics = [metric for metric in metrics if metric != "efficiency" or not self.differs("power_scope")]
        for load, sides in self._loads.items():
            seen = {row["measurement_id"] for row in sides[0]}  # a cell would always agree with itself
            base = [row for row in sides[0] if row["valid"]]
            new = [row for row in sides[1] if row["valid"] and row["measurement_id"] not in seen]
            if base and new:
                yield shifts.Match(self._name, dict(zip(LOAD, load, strict=True)), base, new, metrics)

    def broken(self, threshold: float) -> Iterator[str]:
        name, base, new = self._name, self._base, self._new
        if new.targets[name]["state"] == "failed" and base.targets[name]["state"] == "complete":
            yield f"the target failed ({new.failures[name]}), and completed in BASE"
        failing = sum(
            bool(now) and all(row["requests_failed"] for row in now) and not any(row["requests_failed"] for row in was)
            for was, now in self._loads.values()
        )
        if failing:
            yield f"requests failed in every repeat of {text.count(failing, 'load')} at which none failed in BASE"
        if new.nonsense.get(name) and name in base.nonsense and not base.nonsense[name]:
            yield "WrongAnswers: it fails the built-in questions, which it passed in BASE"
        yield from fidelity.regressions(base.encoded.get(name, {}), new.encoded.get(name, {}))
        confirmed = [row for side in (base, new) for row in side.capacities if row["name"] == name and row["confirmed"]]
        for was, *later in groups(confirmed, ["slo", "axis", *SHAPE]):
            most = later[0]["capacity_high"] if later else None
            if was["capacity"] and most is not None and most <= (1 - threshold) * was["capacity"]:
                held = f"at most {most:.4g}{text.at({axis: was[axis] for axis in SHAPE})}"
                yield f"within the SLO it holds {held}, and held {text.exact(was['capacity'])} in BASE"

    def caveats(self) -> Iterator[str]:
        name = self._name
        reasons = Counter(filter(None, (_why_not(*sides) for sides in self._loads.values())))
        reasons["only in NEW"] = len(self._new.loads[name].keys() - self._loads.keys())
        yield from (f"{text.count(loads, 'load')} not compared: {why}" for why, loads in reasons.items() if loads)
        for label, side in {"BASE": self._base, "NEW": self._new}.items():
            if (state := side.targets[name]["state"]) != "complete":
                yield f"{label} is {state}"
        if (was := self._base.encoded.get(name)) and not fidelity.likeness(was, self._new.encoded.get(name, {})):
            yield "its vectors or order are not compared: NEW has no answers to the queries of BASE"
        if self.differs("power_scope"):
            yield "efficiency is not compared: the meters cover different things"
        ids = [{row["measurement_id"] for sides in self._loads.values() for row in sides[side]} for side in (0, 1)]
        if shared := len(ids[0] & ids[1]):
            yield f"both folders hold the same measurement of {text.count(shared, 'cell')}; measure NEW with --fresh"


def _why_not(base: list[Row], new: list[Row]) -> str | None:
    if not new:
        return "only in BASE"
    spoiled = [label for label, rows in {"BASE": base, "NEW": new}.items() if not any(row["valid"] for row in rows)]
    return f"invalid in {' and '.join(spoiled)}" if spoiled else None
