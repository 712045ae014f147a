"""Which targets serve which models, and in how many copies, for the least cost, power or cards."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import get_args

import pandas as pd

from wattbench.analysis.derive import study
from wattbench.analysis.derive.points import SHAPE
from wattbench.analysis.derive.tables import Derived
from wattbench.analysis.frames import Row, frame, groups, note
from wattbench.analysis.sizing import candidates, demand_file, measured, packing
from wattbench.analysis.sizing.candidates import Candidate
from wattbench.analysis.sizing.copies import HOURS_A_YEAR
from wattbench.analysis.sizing.demand import Demand
from wattbench.analysis.sizing.packing import Goal, ImpossibleDemandError, Limits, Option
from wattbench.api.errors import InputError

MOST_COPIES = 1_000_000  # of one target


@dataclass(frozen=True, kw_only=True)
class Terms:
    """What a plan may use, and what it is judged by."""

    minimize: str | None = None  # by default cost if there is a price, or else cards
    max_kw: float | None = None
    cards: Mapping[str, float] = field(default_factory=dict)  # the most of each accelerator
    card_prices: Mapping[str, float] = field(default_factory=dict)  # for an hour
    kwh_price: float | None = None
    duty: float = 1
    spare: float = 0
    at: Mapping[str, float] = field(default_factory=dict)  # the shape of request, where a row gives none

    def __post_init__(self) -> None:
        self.demand({"users": 1})  # it checks the prices and shares
        if self.minimize not in (None, *get_args(Goal)):
            raise InputError(f"--minimize is {self.minimize!r}; use cost, power or cards")
        if self.minimize == "cost" and not self.is_priced:
            raise InputError("--minimize cost needs a price; give --card-price or --kwh-price")
        if self.max_kw is not None and not 0 < self.max_kw < math.inf:
            raise InputError(f"--max-kw is {self.max_kw}; give a number above 0")
        for name, count in self.cards.items():
            if not 0 <= count < math.inf or count % 1:
                raise InputError(f"--cards {name}={count:g}: give a whole number of 0 or more")

    @property
    def is_priced(self) -> bool:
        return bool(self.card_prices) or self.kwh_price is not None

    @property
    def goal(self) -> Goal:
        return next((goal for goal in get_args(Goal) if goal == self.minimize), "cost" if self.is_priced else "cards")

    def demand(self, figures: Row) -> Demand:
        shared: Row = {name: getattr(self, name) for name in ("duty", "spare", "kwh_price", "card_prices")}
        shared["at"] = {**self.at, **figures.get("at", {})}
        return Demand(**figures | shared)


@dataclass(frozen=True)
class Fleet:
    """A total is None if a placement lacks its part of it."""

    minimized: str
    placements: pd.DataFrame
    cards: int
    cards_by_accelerator: dict[str, int]
    kw: float | None  # with every copy at full load
    mean_kw: float | None  # under the demand
    cost_per_year: float | None
    left_out: dict[str, str]  # the reason, by target
    notes: list[str]


def fleet(results: Derived, source: demand_file.Source, terms: Terms) -> Fleet:
    """Raises ImpossibleDemandError if no plan meets the demand."""
    notes: list[str] = []
    wishes = demand_file.read(source, notes.append)
    measured.require_accelerators("--cards", terms.cards, results.targets)
    measured.require_accelerators("--card-price", terms.card_prices, results.targets)
    found, left_out = candidates.find(results, wishes, terms.demand)
    usable: list[Candidate] = []
    for model, rivals in found.items():
        has_cards = any(each.copy.target["devices"] for each in rivals)
        objections = {each.name: why for each in rivals if (why := _objection(each, terms, has_cards=has_cards))}
        left_out[model] |= objections
        if len(objections) == len(rivals):
            reasons = ". ".join(f"{name}: {why}" for name, why in left_out[model].items())
            raise ImpossibleDemandError(f"no target can serve {model}. {reasons}")
        usable += [each for each in rivals if each.name not in objections]

    options = [_option(each, terms) for each in usable]
    limits = Limits({name: int(count) for name, count in terms.cards.items()}, terms.max_kw)
    packed = packing.pack(options, terms.goal, limits)
    chosen = [each for each in zip(usable, options, packed.copies, strict=True) if each[2]]
    rows = [row for model in found for row in _placements([each for each in chosen if each[0].model == model], terms)]
    table = frame(
        rows,
        str="model target accelerator basis note",
        float=" ".join([*SHAPE, "users rate think_s capacity kw mean_kw cost_per_year"]),
        int64="copies replicas cards",
        Int64="devices nodes",
        bool="extrapolated",
    )
    rivals_of_each = results.targets[results.targets["name"].isin([each.name for each in usable])]
    notes += [*study.unlike(rivals_of_each), *_caveats(usable, rows, terms, packed.gap)]
    by_kind = {kind[0]["accelerator"]: sum(row["cards"] for row in kind) for kind in groups(rows, ["accelerator"])}
    return Fleet(
        minimized=terms.goal,
        placements=table,
        cards=sum(by_kind.values()),
        cards_by_accelerator=by_kind,
        kw=_total(table, "kw"),
        mean_kw=_total(table, "mean_kw"),
        cost_per_year=_total(table, "cost_per_year"),
        left_out={name: why for reasons in left_out.values() for name, why in reasons.items()},
        notes=notes,
    )


def _objection(candidate: Candidate, terms: Terms, *, has_cards: bool) -> str | None:
    """What is not known of a target must not make it look best."""
    kind, named = candidate.copy.target["accelerator"], {*terms.cards, *terms.card_prices}
    if named and kind not in named:
        return f"{kind} is in neither --cards nor --card-price"
    if has_cards and not (named or candidate.copy.target["devices"]):
        return "its devices are unknown; name it in --cards or --card-price to count each replica as a card"
    if 1 / candidate.share > MOST_COPIES:
        return f"it would take over {MOST_COPIES:,} copies"
    power = candidate.alone
    if (terms.goal == "power" or terms.max_kw is not None) and not power.get("peak_kw"):
        return str(power.get("no_power", "no power was measured at its capacity"))
    if terms.goal == "cost" and terms.kwh_price is not None and "kwh_per_year" not in power:
        return str(power["no_power"])
    return None


def _option(candidate: Candidate, terms: Terms) -> Option:
    """Its electricity is that of a copy when this target serves the model alone, as `size` gives it."""
    copy, power = candidate.copy, candidate.alone
    kind = copy.target["accelerator"]
    return Option(
        candidate.model,
        kind,
        candidate.share,
        copy.cards or copy.hardware(1)["replicas"],
        (power.get("peak_kw") or 0) / candidate.needed,
        terms.card_prices.get(kind, 0) * HOURS_A_YEAR,
        (terms.kwh_price or 0) * power.get("kwh_per_year", 0) / candidate.needed,
    )


def _placements(chosen: Sequence[tuple[Candidate, Option, int]], terms: Terms) -> Iterator[Row]:
    """Those of one model, which share its demand in proportion to what they hold."""
    held = sum(candidate.copy.holds * count for candidate, _, count in chosen)
    for candidate, option, count in chosen:
        copy, demand = candidate.copy, candidate.copy.demand
        amount = demand.amount * copy.holds * count / held
        power, cards = copy.power(count, amount), option.cards_for(count)
        is_costed = terms.is_priced and (terms.kwh_price is None or "kwh_per_year" in power)
        cost = cards * option.card_cost + (terms.kwh_price or 0) * power.get("kwh_per_year", 0)
        yield copy.hardware(count) | {
            **{axis: copy.curve[0][axis] for axis in SHAPE},
            "model": candidate.model,
            "target": candidate.name,
            "accelerator": option.kind,
            "basis": copy.basis,
            "users" if demand.users else "rate": amount,
            "think_s": copy.think_s,
            "capacity": copy.holds,
            "copies": count,
            "cards": cards,
            "kw": power.get("peak_kw"),
            "mean_kw": power.get("kw"),
            "cost_per_year": cost if is_costed else None,
            "extrapolated": count > 1 or len(chosen) > 1,
            "note": note(
                copy.doubts,
                *candidate.warnings,
                copy.warning,
                power.get("no_power"),
                not copy.target["devices"] and "each replica counts as a card",
            ),
        }


def _total(table: pd.DataFrame, column: str) -> float | None:
    return None if table[column].isna().any() else float(table[column].sum())


def _caveats(usable: Sequence[Candidate], rows: Sequence[Row], terms: Terms, gap: float) -> Iterator[str]:
    if gap:
        yield f"The search was stopped before it had proven this plan best. None is better by more than {gap:.2%}."
    bases = groups([{"model": each.model, "basis": each.copy.basis} for each in usable if each.copy.has_slo], ["model"])
    if unlike := [rivals[0]["model"] for rivals in bases if len({row["basis"] for row in rivals}) > 1]:
        yield f"Not like for like: the targets of {', '.join(unlike)} differ in their SLO. Give limits in the demand."
    if terms.is_priced and (free := sorted({row["accelerator"] for row in rows} - set(terms.card_prices))):
        yield f"Cards of {', '.join(free)} have no price, and count as paid for."
