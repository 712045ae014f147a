"""A sizing for a terminal, with what it assumes."""

from collections.abc import Iterator, Sequence

import pandas as pd

from wattbench.analysis import text
from wattbench.analysis.derive.points import SHAPE
from wattbench.analysis.frames import records
from wattbench.analysis.sizing.demand import Demand
from wattbench.analysis.text import Column, Part, each, exact, notes_of, number, section, word

EXTRAPOLATED = (
    "Extrapolated, not measured: more than one copy assumes that load is spread evenly and that copies do not slow "
    "each other."
)


def amount(demand: Demand) -> str:
    return text.count(demand.users, "user") if demand.users else f"{exact(demand.rate)} requests/s"


def terms(demand: Demand) -> str:
    return f"busy {demand.duty * 100:g}% of the year, with {demand.spare * 100:g}% spare capacity"


def assumptions(table: pd.DataFrame, demand: Demand) -> Iterator[str]:
    for think_s, names in table.groupby("think_s")["name"]:
        yield text.users(float(str(think_s))) + f" ({', '.join(names)})" * (table["think_s"].nunique() > 1)
    if table["extrapolated"].any():
        yield EXTRAPOLATED
    if table["kw"].notna().any():
        yield (
            "Power is the accelerators' alone, without hosts, network or cooling. kW is interpolated to each copy's "
            "share of the demand, and kWh a year includes idle time."
        )
    if table["cost_per_year"].notna().any():
        parts = ["cards"] * bool(demand.card_prices) + ["their electricity"] * (demand.kwh_price is not None)
        yield f"Costs cover only {' and '.join(parts) if demand.card_prices else 'electricity'}, at your prices."


def plain(table: pd.DataFrame, demand: Demand, warnings: list[str], width: int = 80) -> str:
    shape = text.at(records(table, SHAPE)[0])
    title = f"For {amount(demand)}{shape}, {terms(demand)}"
    blocks: list[Sequence[Part]] = [[title]]
    counts = table.astype(dict.fromkeys(["copies", "replicas", "devices", "cards", "nodes"], float))
    for basis, rows in counts.groupby("basis", sort=False):
        columns: dict[str, Column] = {"holds": ("capacity", number if rows["capacity"].mod(1).any() else exact)}
        columns |= {name: (name, exact) for name in ("copies", "replicas", "devices", "cards", "nodes")}
        columns |= {"kW": ("kw", number), "peak kW": ("peak_kw", number)}
        notes = notes_of(rows, "extrapolated note", lambda scaled, note: [scaled and "extrapolated", note])
        blocks.append(section(f"With {basis}", rows, columns, notes))
    yearly = table.dropna(subset=["kwh_per_year", "cost_per_year", "card_cost_per_year"], how="all")
    for unit, rows in yearly.groupby("unit"):
        columns = {
            "kWh": ("kwh_per_year", number),
            "cost": ("cost_per_year", number),
            "cards alone": each(rows.where(rows["cost_per_year"].isna()), "card_cost_per_year", number),
            "kg CO2": ("co2_kg_per_year", number),
            "cost/M": ("cost_per_million", number),
            "g CO2/M": ("co2_g_per_million", number),
        }
        millions = rows[["cost_per_million", "co2_g_per_million"]].notna().any(axis=None)
        heading = "In a year" + f", and for each million {unit}" * bool(millions)
        blocks.append(section(heading, rows, columns, []))
    unsized = [f"{row['name']}: {row['note']}" for row in records(table[table["copies"].isna()])]
    blocks += [list(map(word, lines)) for lines in (unsized, [*warnings, *assumptions(table, demand)])]
    return text.render(blocks, width)
