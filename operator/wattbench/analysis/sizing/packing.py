"""Chooses copies that cover every demand within the limits, as an integer program. Pure."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import highspy
import numpy as np
from numpy.typing import NDArray

from wattbench.api.errors import TargetError

Goal = Literal["cost", "power", "cards"]
Vector = NDArray[np.float64]

SEARCH_S = 1.0  # then the best plan so far is taken, if it is good enough
PATIENCE_S = 60.0  # if it is not
_GOOD_ENOUGH, _PROVEN = 0.02, 1e-6  # as gaps
_WEIGHTS = (1e6, 0.01)
_REMEDIES = 3
_ROUNDING = 1e-9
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
    """Of equally good plans, it prefers fewer cards, or if those are the goal, less power."""
    program = _Program(options)
    best = _apart(options, goal)
    if not program.keeps(best.copies, limits):
        if (within := program.minimize(program.objective(goal), limits)) is None:
            raise ImpossibleDemandError(_culprit(options, program, limits))
        best = within
    return Packing(_without_spares(options, best.copies), best.gap)


def _apart(options: Sequence[Option], goal: Goal) -> Packing:
    """Only limits tie the models together. Without them, each is solved alone, and far sooner."""
    copies, gap = dict[int, int](), 0.0
    for model in dict.fromkeys(option.model for option in options):
        own = [index for index, option in enumerate(options) if option.model == model]
        program = _Program([options[index] for index in own])
        found = program.minimize(program.objective(goal), Limits())
        assert found
        copies |= dict(zip(own, found.copies, strict=True))
        gap = max(gap, found.gap)
    return Packing([copies[index] for index in range(len(options))], gap)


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
        self._options = options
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
        rows, parts = np.zeros((len(models) + len(split), len(unknowns))), 0
        for index, option in enumerate(options):
            rows[models[option.model], index] = _WHOLE_DEMAND * min(1, option.share)
            if option.cards % 1:
                rows[len(models) + parts, index] = -option.cards
                rows[len(models) + parts, len(options) + parts] = 1
                parts += 1
        self._covered = list(zip(rows, [_WHOLE_DEMAND * (1 - _ROUNDING)] * len(models) + rest, strict=True))

    def objective(self, goal: Goal) -> Vector:
        """The second aim weighs so little that it only breaks ties."""
        first, second = self.totals[goal], self.totals["power" if goal == "cards" else "cards"]
        return _WEIGHTS[0] * first / float(first.max() or 1) + _WEIGHTS[1] * second / float(second.max() or 1)

    def amount(self, total: Vector, copies: Sequence[int]) -> float:
        cards = [each.cards_for(count) for each, count in zip(self._options, copies, strict=True) if each.cards % 1]
        return round(float(total @ [*copies, *cards]), 9)

    def keeps(self, copies: Sequence[int], limits: Limits) -> bool:
        return all(self.amount(total, copies) <= most for total, most in self._limited(limits))

    def minimize(self, total: Vector, limits: Limits) -> Packing | None:
        """None if there is no plan."""
        for seconds in (SEARCH_S, PATIENCE_S):
            solver = self._solver(total, limits)
            solver.setOptionValue("time_limit", seconds)
            solver.setOptionValue("mip_rel_gap", 0.0 if seconds == SEARCH_S else _GOOD_ENOUGH)
            solver.run()
            if solver.getModelStatus() == highspy.HighsModelStatus.kInfeasible:
                return None
            found, left = solver.getSolution(), solver.getInfo().mip_gap
            if found.value_valid and (left <= _GOOD_ENOUGH or seconds == PATIENCE_S):
                copies = [round(count) for count in found.col_value[: len(self._options)]]
                return Packing(copies, left * (left > _PROVEN))
        raise TargetError("NoPlan", f"no plan was found in {PATIENCE_S:g} s, as the limits are so tight; raise one")

    def _solver(self, total: Vector, limits: Limits) -> highspy.Highs:
        solver, count = highspy.Highs(), len(total)  # type: ignore[no-untyped-call]
        solver.silent()
        unknowns = np.arange(count, dtype=np.int32)
        solver.addVars(count, np.zeros(count), self._most.astype(float))
        solver.changeColsCost(count, unknowns, total)
        solver.changeColsIntegrality(count, unknowns, np.full(count, highspy.HighsVarType.kInteger, np.uint8))
        rows = [(row, least, math.inf) for row, least in self._covered]
        for row, least, most in rows + [(row, -math.inf, most) for row, most in self._limited(limits)]:
            used = unknowns[row != 0]
            solver.addRow(least, most, len(used), used, row[used])
        return solver

    def _limited(self, limits: Limits) -> list[tuple[Vector, float]]:
        power = [] if limits.kw is None else [(self.totals["power"], limits.kw)]
        return [*power, *((self.kinds[kind], most) for kind, most in limits.cards.items() if kind in self.kinds)]


def _culprit(options: Sequence[Option], program: _Program, limits: Limits) -> str:
    """The power cap if the cards would do, or else a set of limits on cards that cannot all be kept."""
    power, cards = program.totals["power"], Limits(limits.cards)
    if limits.kw and (least := program.minimize(power, cards) if limits.cards else _apart(options, "power")):
        watts = math.ceil(round(1000 * program.amount(power, least.copies), 6))
        needs = f"{watts / 1000:.10g} kW" + " with these cards" * bool(limits.cards)
        return f"the power cap of {limits.kw:g} kW (--max-kw) is too low; it needs {needs}"
    binding = dict(limits.cards)

    def without(kind: str) -> Limits:
        return Limits({name: most for name, most in binding.items() if name != kind})

    for kind in limits.cards:
        if program.minimize(0 * power, without(kind)) is None:
            del binding[kind]
    needed = [
        f"{program.amount(program.kinds[kind], least.copies):.0f} {kind} cards"
        for kind in binding
        if len(binding) <= _REMEDIES and (least := program.minimize(program.kinds[kind], without(kind)))
    ]
    named = ", ".join(f"{kind}={most}" for kind, most in binding.items())
    return f"the cards are too few (--cards {named}); it needs {' or '.join(needed) or 'more of any one of them'}"
