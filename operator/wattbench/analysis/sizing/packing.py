"""Chooses copies that cover every demand within the limits, as an integer program. Pure."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from wattbench.api.errors import TargetError

Goal = Literal["cost", "power", "cards"]
Vector = NDArray[np.float64]

SEARCH_S = 2.0  # then the best plan so far is taken
PATIENCE_S = 60.0  # if there is none yet
_ROUNDING = 1e-9
_INFEASIBLE = 2
_WHOLE_DEMAND = 1000  # against which the solver's tolerance of a millionth is nothing


class ImpossibleDemandError(TargetError):
    """No plan meets the demand. The message names the limit."""

    def __init__(self, why: str) -> None:
        super().__init__("ImpossibleDemand", f"the demand cannot be met: {why}")


@dataclass(frozen=True)
class Option:
    """One copy of a target."""

    model: str
    kind: str  # of card
    share: float  # of its model's demand that it holds
    cards: float  # a placement's are rounded up
    kw: float = 0
    card_cost: float = 0  # of one card
    running_cost: float = 0

    def cards_for(self, copies: int) -> int:
        return math.ceil(round(self.cards * copies, 9))


@dataclass(frozen=True)
class Limits:
    cards: Mapping[str, int] = field(default_factory=dict)
    kw: float | None = None


@dataclass(frozen=True)
class Packing:
    copies: list[int]  # of each option
    gap: float  # how much less the best plan might need, as a share; 0 if this one is proven best


def pack(options: Sequence[Option], goal: Goal, limits: Limits) -> Packing:
    """Of equally good plans, it takes one with the fewest cards, or if those are the goal, the least power."""
    program = _Program(options)
    first, second = program.totals[goal], program.totals["power" if goal == "cards" else "cards"]
    within = program.within(limits)
    if (best := program.minimize(first, within)) is None:
        raise ImpossibleDemandError(_culprit(program, limits))
    unknowns, gap = best
    if not gap:
        as_good = LinearConstraint(first, ub=first @ unknowns * (1 + _ROUNDING))
        other = program.minimize(second, [*within, as_good], insists=False)
        unknowns = other[0] if other and second @ other[0] < second @ unknowns else unknowns
    return Packing(_without_spares(options, [int(count) for count in unknowns[: len(options)]]), gap)


def _without_spares(options: Sequence[Option], copies: list[int]) -> list[int]:
    """The solver may leave in copies that cost nothing."""
    excess = dict.fromkeys((option.model for option in options), -1.0)
    for option, count in zip(options, copies, strict=True):
        excess[option.model] += option.share * count
    for index, option in enumerate(options):
        spare = max(0, min(copies[index], math.floor(round(excess[option.model] / option.share, 9))))
        copies[index] -= spare
        excess[option.model] -= spare * option.share
    return copies


class _Program:
    """Its unknowns are the copies of each option, and then the whole cards of those that take part of one."""

    def __init__(self, options: Sequence[Option]) -> None:
        split = [option for option in options if option.cards % 1]
        unknowns, rest = [*options, *split], [0] * len(split)
        cards = np.array([*(0 if option.cards % 1 else option.cards for option in options), *[1] * len(split)], float)
        self.totals: dict[Goal, Vector] = {
            "cards": cards,
            "power": np.array([*(option.kw for option in options), *rest], float),
            "cost": cards * [each.card_cost for each in unknowns] + [*(each.running_cost for each in options), *rest],
        }
        self.kinds = {kind: cards * [each.kind == kind for each in unknowns] for kind in {o.kind for o in options}}
        most = {option: math.ceil(round(1 / option.share, 9)) for option in options}
        self._most = np.array([*(most[each] for each in options), *(each.cards_for(most[each]) for each in split)])

        models = {model: row for row, model in enumerate(dict.fromkeys(option.model for option in options))}
        rows, parts = sparse.lil_array((len(models) + len(split), len(unknowns))), 0
        for index, option in enumerate(options):
            rows[models[option.model], index] = _WHOLE_DEMAND * min(1, option.share)
            if option.cards % 1:
                rows[len(models) + parts, [index, len(options) + parts]] = [-option.cards, 1]
                parts += 1
        self._covered = LinearConstraint(rows.tocsr(), lb=[_WHOLE_DEMAND * (1 - _ROUNDING)] * len(models) + rest)

    def within(self, limits: Limits) -> list[LinearConstraint]:
        rows = [
            LinearConstraint(self.kinds[kind], ub=most) for kind, most in limits.cards.items() if kind in self.kinds
        ]
        return rows if limits.kw is None else [*rows, LinearConstraint(self.totals["power"], ub=limits.kw)]

    def minimize(
        self, total: Vector, within: Sequence[LinearConstraint], *, insists: bool = True
    ) -> tuple[Vector, float] | None:
        """The unknowns and the gap, or None if there is no plan."""
        for seconds in (SEARCH_S, PATIENCE_S) if insists else (SEARCH_S / 2,):
            found = milp(
                total,
                integrality=1,
                bounds=Bounds(0, self._most),
                constraints=[self._covered, *within],
                options={"time_limit": seconds, "mip_rel_gap": 0},
            )
            if found.x is not None:
                return found.x.round(), 0 if found.success else found.mip_gap or 0
            if found.status == _INFEASIBLE:
                return None
        if insists:
            raise TargetError("NoPlan", f"no plan was found in {PATIENCE_S:g} s, as the limits are so tight; raise one")
        return None


def _culprit(program: _Program, limits: Limits) -> str:
    """The power cap if the cards would do, or else the fewest limits on cards that cannot all be kept."""
    power = program.totals["power"]
    if limits.kw is not None and (least := program.minimize(power, program.within(Limits(limits.cards)))):
        needs = f"{math.ceil(round(1000 * power @ least[0], 6)) / 1000:g} kW" + " with these cards" * bool(limits.cards)
        return f"the power cap of {limits.kw:g} kW (--max-kw) is too low; it needs {needs}"
    binding = dict(limits.cards)
    for kind in limits.cards:
        others = {name: most for name, most in binding.items() if name != kind}
        if program.minimize(0 * power, program.within(Limits(others))) is None:
            binding = others
    remedies = []
    for kind in binding:
        others = {name: most for name, most in binding.items() if name != kind}
        if least := program.minimize(program.kinds[kind], program.within(Limits(others))):
            remedies.append(f"{program.kinds[kind] @ least[0]:.0f} {kind} cards")
    named = ", ".join(f"{kind}={most}" for kind, most in binding.items())
    return f"the cards are too few (--cards {named}); it needs {' or '.join(remedies)}"
