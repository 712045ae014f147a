"""Chooses copies that cover every demand within the limits, as an integer program. Pure."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import Bounds, LinearConstraint, milp

from wattbench.analysis.text import number
from wattbench.api.errors import TargetError

Goal = Literal["cost", "power", "cards"]
Vector = NDArray[np.float64]

SEARCH_S = 2.0  # then the best plan so far is taken
PATIENCE_S = 60.0  # if there is none yet
_ROUNDING = 1e-9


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


@dataclass(frozen=True)
class Limits:
    cards: Mapping[str, int] = field(default_factory=dict)
    kw: float | None = None


@dataclass(frozen=True)
class Packing:
    copies: list[int]  # of each option
    gap: float  # how much less the best plan might need, as a share; 0 if this one is proven best


def pack(options: Sequence[Option], goal: Goal, limits: Limits) -> Packing:
    program = _Program(options)
    if (found := program.solve(program.goals[goal], limits)) is None:
        raise ImpossibleDemandError(_culprit(program, limits))
    return found


def cards_of(option: Option, copies: int) -> int:
    return math.ceil(round(option.cards * copies, 9))


class _Program:
    """Its unknowns are the copies of each option, and then the whole cards of those that take parts of one."""

    def __init__(self, options: Sequence[Option]) -> None:
        self._options = options
        split = [index for index, option in enumerate(options) if option.cards % 1]
        unit = np.eye(len(options) + len(split))
        copies = unit[: len(options)]
        cards = copies * np.array([[option.cards] for option in options])
        self._whole_cards = unit[len(options) :] - cards[split]
        cards[split] = unit[len(options) :]

        def total(name: str, of: Vector) -> Vector:
            return np.array([getattr(option, name) for option in options], float) @ of

        self.goals: dict[Goal, Vector] = {
            "cards": cards.sum(axis=0),
            "power": total("kw", copies),
            "cost": total("card_cost", cards) + total("running_cost", copies),
        }
        self.kinds = {kind: cards[[o.kind == kind for o in options]].sum(axis=0) for kind in {o.kind for o in options}}
        # A share above 1 is of no more use, and would make a fraction of a copy look like enough.
        shares = copies * np.array([[min(1, option.share)] for option in options])
        models = dict.fromkeys(option.model for option in options)
        self._covers = np.array([shares[[o.model == model for o in options]].sum(axis=0) for model in models])
        most = [math.ceil(round(1 / option.share, 9)) for option in options]
        self._most = np.array([*most, *(cards_of(options[index], most[index]) for index in split)], float)

    def solve(self, goal: Vector, limits: Limits) -> Packing | None:
        rows = self._rows(limits)
        if (best := _minimize(goal, rows, self._most, SEARCH_S)) is None:
            return None
        return Packing([round(x) for x in best.x[: len(self._options)]], best.mip_gap)
