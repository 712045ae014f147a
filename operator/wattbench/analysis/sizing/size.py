"""How much of each target a demand needs, and what that draws and costs. The power is the accelerators' alone."""

import pandas as pd

from wattbench.analysis.derive import points, study
from wattbench.analysis.derive.points import SHAPE
from wattbench.analysis.derive.tables import Derived
from wattbench.analysis.frames import Row, frame, note, records
from wattbench.analysis.sizing.copies import HOURS_A_YEAR, Copy
from wattbench.analysis.sizing.demand import Demand
from wattbench.analysis.sizing.measured import Measured, choose_shape, require_accelerators, warnings_of
from wattbench.api.errors import InputError

_FIGURES = (
    "think_s capacity copies replicas devices cards nodes kw peak_kw idle_kw kwh_per_year units_per_s cost_per_year "
    "card_cost_per_year cost_per_million co2_kg_per_year co2_g_per_million"
)


def size(results: Derived, demand: Demand) -> pd.DataFrame:
    """A row for each target. One that cannot be sized has no `copies`, and its `note` says why."""
    targets, cells = results.targets, results.selection.cells
    shape = choose_shape(results.points, demand.at)
    require_accelerators("--card-price", demand.card_prices, targets)
    measured = Measured(results, cells[study.at(cells, shape)], demand)
    warnings = warnings_of(results)
    if demand.kwh_price is not None and not measured.has_power:
        raise InputError("--kwh-price: no power was measured, so electricity cannot be priced; leave it out")
    rows, found = [], measured.copies(records(targets), demand)
    for target in records(targets):
        name, copy = target["name"], found[target["name"]]
        sized = {"note": f"not sized: {copy}"} if isinstance(copy, str) else _size(copy, demand)
        about = {column: target[column] for column in ("name", "model", "accelerator", "precision", "power_scope")}
        rows.append(about | dict(shape) | sized | {"note": note(sized["note"], *warnings.get(name, ()))})
    table = frame(
        rows,
        str="name model accelerator precision power_scope basis unit note",
        float=" ".join([*SHAPE, _FIGURES]),
        boolean="extrapolated",
    )
    return table.astype(dict.fromkeys([*SHAPE, "copies", "replicas", "devices", "cards", "nodes"], "Int64"))


def _size(copy: Copy, demand: Demand) -> Row:
    count = demand.copies(copy.holds)
    noun, rate, _ = points.work_in(copy.curve)
    row: Row = {"basis": copy.basis, "capacity": copy.holds, "copies": count, "extrapolated": count > 1}
    row["think_s"] = copy.think_s
    row |= {"unit": noun, "units_per_s": copy.total(rate, 0, count, demand.amount)}
    row |= copy.hardware(count) | copy.power(count, demand.amount)
    row |= _costs(copy.target, row, demand)
    return row | {"note": note(copy.note, copy.warning, row.pop("no_power", None), row.pop("no_cost", None))}


def _costs(target: Row, row: Row, demand: Demand) -> Row:
    """A cost that lacks one of the parts that the others have would pass for the cheapest, so it is null."""
    kwh, price = row.get("kwh_per_year"), demand.card_prices.get(target["accelerator"])
    parts: list[float | None] = []
    if demand.kwh_price is not None:
        parts.append(None if kwh is None else kwh * demand.kwh_price)
    if demand.card_prices:
        parts.append(None if price is None else (row["cards"] or row["replicas"]) * price * HOURS_A_YEAR)
    cost = None if not parts or None in parts else sum(filter(None, parts))
    co2_g = None if kwh is None or demand.co2 is None else kwh * demand.co2
    millions = (row["units_per_s"] or 0) * demand.duty * HOURS_A_YEAR * 3600 / 1e6
    return {
        "cost_per_year": cost,
        "cost_per_million": cost / millions if cost is not None and millions else None,
        "co2_kg_per_year": co2_g and co2_g / 1000,
        "co2_g_per_million": co2_g / millions if co2_g is not None and millions else None,
        "card_cost_per_year": parts[-1] if demand.card_prices else None,
        "no_cost": note(
            demand.card_prices and price is None and f"no cost: {target['accelerator']} has no price",
            demand.kwh_price is not None and kwh is None and "no total cost: --kwh-price needs its yearly energy",
        ),
    }
