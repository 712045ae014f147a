"""What `wattbench size` says of a demand: as a section, and as a column of the answer."""

from collections.abc import Iterator, Sequence

from wattbench.analysis.derive.points import SHAPE
from wattbench.analysis.derive.tables import Derived
from wattbench.analysis.report import answer, bars, tips
from wattbench.analysis.report.answer import Pick
from wattbench.analysis.report.chart import Axis, BarRow, Chart, Look, Span
from wattbench.analysis.report.section import Section, Table, each, table
from wattbench.analysis.report.views import Row, View, by_name, is_known, place
from wattbench.analysis.sizing import size, size_text
from wattbench.analysis.sizing.demand import Demand
from wattbench.analysis.text import count, exact, number, remarks, word

# Targets are ranked by the first of these that any of them has: the winner's heading, and the axis.
_RANKS = {
    "cost_per_year": ("Cheapest", "Cost a year"),
    "cards": ("Fewest cards", "Cards"),
    "copies": ("Fewest copies", "Copies"),
}
_FASTER = 1.2


class Costs:
    def __init__(self, results: Derived, demand: Demand) -> None:
        sized = size.size(results, demand)
        self._rows = {name: rows[0] for name, rows in by_name(sized).items()}
        self._rank = next((column for column in _RANKS if sized[column].gt(0).any()), "copies")
        self._amount = size_text.amount(demand)
        self._shape = place({axis: next(iter(self._rows.values()))[axis] for axis in SHAPE})
        self._is_electricity = demand.kwh_price is not None and not demand.card_prices
        self._has_own_slo = any((demand.ttft, demand.tpot, demand.latency, demand.percentile))
        self.heading = f"{_RANKS[self._rank][0]} for {self._amount}"
        about = [
            f"For {remarks(self._amount, self._shape)}, {size_text.terms(demand)}. "
            "A copy is one whole target, with all its devices.",
            *_prices(demand),
        ]
        notes = list(size_text.assumptions(sized, demand))
        self.section = Section(
            "sizing", "Sizing", "Sizing and cost", " ".join(about), each(self._chart), self._tables, notes
        )

    def _ranked(self, view: View) -> list[Row]:
        rows = [self._rows[name] for name in view.targets if _has(self._rows[name], self._rank)]
        return sorted(rows, key=lambda row: (row[self._rank], row["kw"] if is_known(row["kw"]) else float("inf")))

    def pick(self, view: View) -> Pick:
        sized = [name for name in view.targets if is_known(self._rows[name]["copies"])]
        entrants = [name for name in sized if name not in view.wrong] or sized
        ranked = [row for row in self._ranked(view) if row["name"] in entrants]
        if not ranked:
            return Pick(None, detail=f"No {_RANKS[self._rank][1].lower()} is known" if sized else "None can be sized")
        first, name = ranked[0], ranked[0]["name"]
        equals = [row["name"] for row in ranked[1:] if row[self._rank] == first[self._rank]]
        detail = [
            _cards(first) if self._rank == "cost_per_year" else "",
            f"{number(first['kw'])} kW" if is_known(first["kw"]) else "",
            self._shape if self._shape != place(view.shape) else "",
            first["basis"] if self._has_own_slo else "",
            f"level with {answer.some(view, equals)}" if equals else "",
        ]
        doubts = list(_doubts(view, ranked, self._rank))
        if unranked := [each for each in entrants if not _has(self._rows[each], self._rank)]:
            doubts.append(f"not ranked: {answer.some(view, unranked)}")
        return Pick(name, view.label(name), self._words(first), " · ".join(filter(None, detail)), doubts)

    def _words(self, row: Row) -> str:
        if self._rank != "cost_per_year":
            return _cards(row)
        return f"{number(row['cost_per_year'])} a year" + " in electricity" * self._is_electricity

    def _chart(self, view: View) -> Iterator[Chart]:
        rows = []
        for row in self._ranked(view):
            name, value, is_wrong = row["name"], row[self._rank], row["name"] in view.wrong
            tip = f"{view.label(name)}, {_cards(row)}\n{_RANKS[self._rank][1]}: {tips.precise(value)}"
            words = (number if self._rank == "cost_per_year" else exact)(value) + " (wrong answers)" * is_wrong
            span = Span(0, value, Look(bars.colour(view, name), hollow=is_wrong), tip)
            rows.append(BarRow(view.label(name), words, [span]))
        if len(rows) > 1:
            rows.sort(key=lambda row: row.spans[0].look.hollow)
            subtitle = f"For {self._amount}; shorter is better"
            yield bars.chart(view, subtitle, Axis(_RANKS[self._rank][1]), rows, view.warning)

    def _tables(self, shown: Sequence[View]) -> Iterator[Table]:
        bases = {row["basis"] for row in self._rows.values() if is_known(row["basis"])}

        def hardware(view: View) -> Iterator[Row]:
            for row in map(self._rows.__getitem__, view.targets):
                yield {
                    "Target": row["name"],
                    "Limit": word(row["basis"]) if len(bases) > 1 else "",
                    "One copy holds": (number if row["capacity"] % 1 else exact)(row["capacity"]),
                    **{
                        name.capitalize(): exact(row[name] or None)
                        for name in ("copies", "replicas", "devices", "cards")
                    },
                    "kW": number(row["kw"]),
                    "Peak kW": number(row["peak_kw"]),
                    f"{word(row['unit']).capitalize()}/s in all": number(row["units_per_s"]),
                    "Notes": remarks(row["extrapolated"] and "extrapolated", row["note"]),
                }

        def yearly(view: View) -> Iterator[Row]:
            for row in map(self._rows.__getitem__, view.targets):
                if any(is_known(row[column]) for column in ("kwh_per_year", "cost_per_year", "card_cost_per_year")):
                    yield {
                        "Target": row["name"],
                        "kWh": number(row["kwh_per_year"]),
                        "Cost": number(row["cost_per_year"]),
                        "Cards alone": number(row["card_cost_per_year"]),
                        "kg CO2": number(row["co2_kg_per_year"]),
                        f"Cost of a million {row['unit']}": number(row["cost_per_million"]),
                        f"g CO2 for a million {row['unit']}": number(row["co2_g_per_million"]),
                    }

        basis = f", with {word(min(bases))}" if len(bases) == 1 else ""
        yield from table(f"What each target needs{basis}", shown, hardware, "Limit")
        yield from table("In a year", shown, yearly)


def _doubts(view: View, ranked: Sequence[Row], rank: str) -> Iterator[str]:
    first, *others = ranked
    yield from view.faults(first["name"])
    if first["extrapolated"]:
        yield "extrapolated"
    if "unconfirmed" in first["note"]:
        yield "unconfirmed"
    if first["basis"].startswith("no SLO"):
        # Without a limit, a slow target serves as many users as a fast one: they only wait longer.
        lead, name = max((row["units_per_s"] / first["units_per_s"], row["name"]) for row in ranked)
        yield "no SLO" + f": {view.label(name)} would deliver {number(lead)}x the {first['unit']}" * (lead > _FASTER)
    elif coarse := [row["name"] for row in others if row[rank] * _proven(view, row["name"]) < first[rank]]:
        yield f"{answer.some(view, coarse)} may hold more than was measured"


def _proven(view: View, name: str) -> float:
    """The capacity that was measured, as a share of the most that it may be."""
    row = view.capacity.get(name)
    if not row or not row["lower_bound"]:
        return 1
    return float(row["capacity"] / row["capacity_high"]) if row["capacity_high"] > 0 else 0


def _has(row: Row, column: str) -> bool:
    """A CPU has no cards, which does not make it the target with the fewest."""
    return is_known(row[column]) and (column != "cards" or row[column] > 0)


def _cards(row: Row) -> str:
    if _has(row, "cards"):
        return count(row["cards"], "card")
    return "1 copy" if row["copies"] == 1 else f"{row['copies']:,} copies"


def _prices(demand: Demand) -> Iterator[str]:
    """Whoever is sent the report cannot see the command that made it."""
    prices = [f"{exact(price)} an hour for a card of {word(name)}" for name, price in demand.card_prices.items()]
    if prices := prices + ([] if demand.kwh_price is None else [f"{exact(demand.kwh_price)} for a kWh"]):
        yield f"Prices: {', '.join(prices)}."
    if demand.co2 is not None:
        yield f"A kWh emits {exact(demand.co2)} g of CO2."
