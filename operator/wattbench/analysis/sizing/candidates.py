"""The targets that could serve each model of a demand, by what was validly measured of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from wattbench.analysis.derive.points import LOAD, SHAPE
from wattbench.analysis.derive.tables import Derived
from wattbench.analysis.frames import Row, groups, keyed, records
from wattbench.analysis.sizing.copies import Copy
from wattbench.analysis.sizing.demand import Demand
from wattbench.analysis.sizing.demand_file import Wish
from wattbench.analysis.sizing.measured import Measured, choose_shape, warnings_of
from wattbench.api.errors import InputError
from wattbench.inputs.reading import excerpt

_MODELS_SHOWN = 20


@dataclass(frozen=True)
class Candidate:
    model: str
    copy: Copy
    warnings: tuple[str, ...]

    @property
    def name(self) -> str:
        return str(self.copy.target["name"])

    @property
    def share(self) -> float:
        return self.copy.holds / self.copy.demand.with_spare

    @property
    def needed(self) -> int:
        return self.copy.demand.copies(self.copy.holds)

    @cached_property
    def alone(self) -> Row:
        """The power of all the copies that it takes if no other target helps."""
        return self.copy.power(self.needed, self.copy.demand.amount)


def find(
    results: Derived, wishes: Sequence[Wish], demand_of: Callable[[Row], Demand]
) -> tuple[dict[str, list[Candidate]], dict[str, dict[str, str]]]:
    """For each model, its candidates, and why each of its other targets is none."""
    targets = keyed(records(results.targets), "model")
    wanted = _by_model(wishes, targets)
    demands = {model: demand_of(wish.figures) for model, wish in wanted.items()}
    points = results.points[["name", "valid", *LOAD]]
    shapes = {model: _shape(points, targets[model], wanted[model], demand) for model, demand in demands.items()}
    measured = _measured(results, shapes, demands, targets)
    warnings = warnings_of(results)
    found, left_out = {}, {}
    for model, demand in demands.items():
        sized = measured[model].copies(targets[model], demand)
        has_slo = any(isinstance(copy, Copy) and copy.has_slo for copy in sized.values())
        for name, copy in sized.items():
            if "WrongAnswers" in warnings.get(name, ()):
                sized[name] = "it answered the built-in questions wrongly"
            elif isinstance(copy, Copy) and has_slo and not copy.has_slo:
                sized[name] = "it has no SLO, and other targets have; give limits in the demand"
        left_out[model] = {name: why for name, why in sized.items() if isinstance(why, str)}
        usable = {name: copy for name, copy in sized.items() if isinstance(copy, Copy)}
        found[model] = [Candidate(model, copy, tuple(warnings.get(name, ()))) for name, copy in usable.items()]
    return found, left_out


def _by_model(wishes: Sequence[Wish], targets: dict[str, list[Row]]) -> dict[str, Wish]:
    """A row may give a model's name or its source, in any letter case."""
    by_source: dict[str, set[str]] = {}
    for model, rows in targets.items():
        for source in filter(None, (row["source"] for row in rows)):
            by_source.setdefault(source.casefold(), set()).add(model)
    found: dict[str, Wish] = {}
    for wish in wishes:
        name = wish.model.casefold()
        if len(models := {name} if name in targets else by_source.get(name, set())) != 1:
            known = sorted(models or targets)
            choices = ", ".join(known[:_MODELS_SHOWN]) + " and others" * (len(known) > _MODELS_SHOWN)
            raise InputError(f"{wish.place}: the results have no model named {excerpt(wish.model)}; use {choices}")
        if earlier := found.get(model := min(models)):
            raise InputError(f"{wish.place}: {model} is also in {earlier.place}; give each model one row")
        found[model] = wish
    return found


def _shape(points: pd.DataFrame, targets: list[Row], wish: Wish, demand: Demand) -> tuple[float | None, ...]:
    own = points[points["name"].isin([target["name"] for target in targets])]
    measured = {tuple(row.values()) for row in records(own, SHAPE)}
    if not measured or (len(measured) == 1 and not demand.at):
        return next(iter(measured), (None,) * len(SHAPE))
    try:
        shape = choose_shape(own, demand.at)
    except InputError as error:
        raise InputError(f"{wish.place}: {error}") from None
    return tuple(shape[axis] for axis in SHAPE)


def _measured(
    results: Derived,
    shapes: dict[str, tuple[float | None, ...]],
    demands: dict[str, Demand],
    targets: dict[str, list[Row]],
) -> dict[str, Measured]:
    """Models whose demands have the same limits are judged in one pass, which is much faster."""
    cells = results.selection.cells
    keys = pd.Series([tuple(row.values()) for row in records(cells, ["name", *SHAPE])], cells.index, object)
    found: dict[str, Measured] = {}
    limits = [{"model": model} | vars(demand) for model, demand in demands.items()]
    for rows in groups(limits, ["ttft", "tpot", "latency"]):
        models = [row["model"] for row in rows]
        wanted = {(target["name"], *shapes[model]) for model in models for target in targets[model]}
        found |= dict.fromkeys(models, Measured(results, cells[keys.isin(wanted)], demands[models[0]]))
    return found
