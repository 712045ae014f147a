"""The integer program, against trying every plan."""

import itertools
import math
import random
import re

import pytest

from wattbench.analysis.sizing.packing import ImpossibleDemandError, Limits, Option, pack


def case(seed):
    draw = random.Random(seed)
    prices = {kind: draw.choice([0, 1, 2.5, 7]) for kind in "abc"}
    options = [
        Option(
            model,
            kind,
            draw.randint(3, 13) / 10,
            draw.choice([0.25, 1, 1, 2, 4]),
            draw.randint(1, 9) / 8,
            prices[kind],
            draw.random(),
        )
        for model in "xyz"[: draw.randint(1, 3)]
        for kind in draw.choices("abc", k=draw.randint(1, 3))
    ]
    cards = {kind: draw.randint(0, 8) for kind in "abc" if draw.random() < 0.6}
    return options, draw.choice(["cost", "power", "cards"]), Limits(cards, draw.choice([None, draw.randint(1, 5)]))


def totals(placed):
    found = dict.fromkeys(["cost", "power", "cards", *"abc"], 0)
    for option, copies in placed:
        cards = math.ceil(option.cards * copies)
        found["cost"] += cards * option.card_cost + copies * option.running_cost
        found["power"] += copies * option.kw
        found["cards"] += cards
        found[option.kind] += cards
    return found


def every_plan(options, limits):
    def covers(own):
        counts = itertools.product(*(range(math.ceil(1 / option.share) + 1) for option in own))
        plans = [list(zip(own, each, strict=True)) for each in counts]
        return [plan for plan in plans if 1 - 1e-9 <= sum(o.share * n for o, n in plan) < 2.4]

    models = [list(own) for _, own in itertools.groupby(options, lambda option: option.model)]
    plans = (totals(itertools.chain(*parts)) for parts in itertools.product(*map(covers, models)))
    return [plan for plan in plans if keeps(plan, limits)]


def keeps(plan, limits):
    return plan["power"] <= (limits.kw or math.inf) and all(plan[kind] <= most for kind, most in limits.cards.items())


def test_it_matches_brute_force_and_names_a_limit_that_is_truly_at_fault():
    outcomes = []
    for seed in range(80):
        options, goal, limits = case(seed)
        if plans := every_plan(options, limits):
            placed = list(zip(options, pack(options, goal, limits).copies, strict=True))
            assert keeps(totals(placed), limits), seed
            assert totals(placed)[goal] == pytest.approx(min(plan[goal] for plan in plans)), seed
            for model in {option.model for option in options}:
                assert sum(o.share * copies for o, copies in placed if o.model == model) > 1 - 1e-9, seed
            outcomes.append("plan")
            continue
        with pytest.raises(ImpossibleDemandError) as raised:
            pack(options, goal, limits)
        if uncapped := every_plan(options, Limits(limits.cards)):
            assert f"it needs {min(plan['power'] for plan in uncapped):g} kW" in str(raised.value), seed
        else:
            named = {kind: int(most) for kind, most in re.findall(r"(\w)=(\d+)", str(raised.value))}
            assert not every_plan(options, Limits(named)), seed
            for needed, kind in re.findall(r"(\d+) (\w) cards", str(raised.value)):
                assert every_plan(options, Limits(named | {kind: int(needed)})), seed
                assert not every_plan(options, Limits(named | {kind: int(needed) - 1})), seed
        outcomes.append("power" if uncapped else "cards")
    assert min(map(outcomes.count, ["plan", "power", "cards"])) >= 5
