"""A fleet's plan for a terminal or a program, with what it assumes."""

from collections.abc import Iterator, Sequence

from wattbench.analysis import text
from wattbench.analysis.derive.points import SHAPE
from wattbench.analysis.frames import Row, groups, records
from wattbench.analysis.sizing.fleet import Fleet
from wattbench.analysis.sizing.size_text import EXTRAPOLATED
from wattbench.analysis.text import Column, Part, count, exact, notes_of, number, section, word


def assumptions(plan: Fleet) -> Iterator[str]:
    table = plan.placements
    paused = groups(records(table.dropna(subset="think_s")), ["think_s"])
    for rows in paused:
        models = ", ".join(dict.fromkeys(row["model"] for row in rows))
        yield text.users(rows[0]["think_s"]) + f" ({models})" * (len(paused) > 1)
    if table["extrapolated"].any():
        yield EXTRAPOLATED
    if table["model"].duplicated().any():
        yield "Where a model has several targets, its router must give each the part of the demand that is shown."
    if table["kw"].notna().any():
        yield (
            "Power is the accelerators' alone, without hosts, network or cooling. kW is with every copy at full load, "
            "and mean kW under the demand."
        )
    if plan.cost_per_year is not None:
        yield "Costs are for a year, and cover only the prices that you gave."


def as_json(plan: Fleet) -> Row:
    return vars(plan) | {"placements": records(plan.placements), "notes": [*plan.notes, *assumptions(plan)]}


def plain(plan: Fleet, width: int = 80) -> str:
    totals = [
        count(plan.cards, "card") + f" ({', '.join(f'{n:,} {kind}' for kind, n in plan.cards_by_accelerator.items())})",
        plan.kw and f"{number(plan.kw)} kW",
        plan.cost_per_year is not None and f"{number(plan.cost_per_year)} a year",
    ]
    goal = "fewest cards" if plan.minimized == "cards" else f"least {plan.minimized}"
    blocks: list[Sequence[Part]] = [[f"For the {goal}: {text.remarks(*totals)}"]]
    for _, rows in plan.placements.groupby(["basis", *SHAPE], sort=False, dropna=False):
        columns: dict[str, Column] = {name: (name, _amount) for name in ("users", "rate")}
        columns |= {"holds": ("capacity", _amount), "copies": ("copies", exact), "cards": ("cards", exact)}
        columns["nodes"] = [exact(row["nodes"]) for row in records(rows)]
        columns |= {"kW": ("kw", number), "mean kW": ("mean_kw", number), "cost": ("cost_per_year", number)}
        notes = notes_of(rows, "extrapolated note", lambda scaled, note: [scaled and "extrapolated", note])
        title = f"With {word(rows['basis'].iloc[0])}{text.at(records(rows, SHAPE)[0])}"
        blocks.append(section(title, rows, columns, notes, target="target"))
    reasons = groups([{"name": name, "why": why} for name, why in plan.left_out.items()], ["why"])
    left_out = [f"Left out {', '.join(row['name'] for row in rows)}: {rows[0]['why']}" for rows in reasons]
    blocks += [list(map(word, lines)) for lines in (left_out, [*plan.notes, *assumptions(plan)])]
    return text.render(blocks, width)


def _amount(value: float) -> str:
    return number(value) if value % 1 else f"{value:,.0f}"
