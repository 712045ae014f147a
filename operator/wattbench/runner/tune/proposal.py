"""Picks the untried setting that promises most."""

import json
import math
import random
import re
from collections.abc import Callable, Mapping, Sequence
from itertools import product

import numpy as np

from wattbench.api.tune import Value
from wattbench.engines.space import FIELDS, Setting
from wattbench.results.layout import Row
from wattbench.runner.schedule.search import Near
from wattbench.runner.tune import surrogate
from wattbench.runner.tune.surrogate import Array
from wattbench.verdicts.tuning import FAILED, GIVEN_UP, MEASURED, WRONG

Values = Mapping[str, Sequence[Value]]

_MOST_CANDIDATES = 2048
_LEAST_TRIALS = 10  # before the models are believed that nothing is left to gain
_WORTH_A_LAUNCH = 0.0001  # the expected gain, as a share of the best score
_MARGIN, _LAST = 0.04, 4  # until the last few trials, a gain this small is not sought, as noise alone would promise it
_SPLIT = 1.3  # the length of the axis of replicas, which change more than other parameters do
_DOUBLING = 0.18  # its usual length along an axis
_OTHER_CHOICE = 0.5  # along each of the two choices' own axes
_SLOTS = r"maxNumSeqs|-np|--(parallel|max[-_]num[-_]seqs|max-running-requests)"
# More of these always takes more of each device's memory.
_HUNGRY = re.compile(rf"replicas|{_SLOTS}|-u?b|--(max[-_]num[-_]batched[-_]tokens|chunked-prefill-size|u?batch-size)")


def propose(values: Values, trials: Sequence[Row], allows: Callable[[Setting], bool], left: int) -> Setting | None:
    """None if no setting is left that is worth a launch. `left` trials may still be made."""
    tried: list[Setting] = [json.loads(each["parameters"]) for each in trials]
    outcomes = np.array([each["outcome"] for each in trials])
    scored = np.isin(outcomes, (MEASURED, GIVEN_UP))
    scores = np.array([each["score"] or 0 for each in trials], float)
    known = [setting for setting, is_scored in zip(tried, scored, strict=True) if is_scored]
    untried = [each for each in _candidates(values, tried[int(scores.argmax())], len(trials)) if each not in tried]
    if not untried:
        return None
    (old, hungry), (new, _) = _coordinates(values, tried), _coordinates(values, untried)
    if scores.any():
        before, after = _per_node(values, known, old[scored], hungry), _per_node(values, untried, new, hungry)
        promise = surrogate.improvement(before, scores[scored] / scores.max(), after, margin=_MARGIN * (left > _LAST))
        promise *= _room(trials[int(scores.argmax())], untried)
    else:  # far from those that held no load
        promise = np.linalg.norm(new[:, None] - old[scored], axis=2).min(axis=1, initial=1)
    promise *= surrogate.chance_to_start(old, outcomes != FAILED, new, hungry) ** 2
    for trial, setting in zip(trials, tried, strict=True):
        if trial["reason"] == "OutOfMemory":
            promise *= [not _needs_as_much(each, setting) for each in untried]
        elif trial["outcome"] == WRONG or trial["reason"] == "BadArgument":
            promise *= _innocence(setting, known, untried, of_answers=trial["outcome"] == WRONG)
    least = _WORTH_A_LAUNCH if len(trials) >= _LEAST_TRIALS and scores.any() else 0
    ranked = (untried[index] for index in np.argsort(-promise, kind="stable") if promise[index] > least)
    return next(filter(allows, ranked), None)


def _candidates(values: Values, best: Setting, seed: int) -> list[Setting]:
    """All, or of a large space a sample and the best one's neighbours."""
    if math.prod(map(len, values.values())) <= _MOST_CANDIDATES:
        return [dict(zip(values, each, strict=True)) for each in product(*values.values())]
    draw = random.Random(seed)
    return [
        *({**best, name: value} for name in values for value in values[name]),
        *({name: draw.choice(values[name]) for name in values} for _ in range(_MOST_CANDIDATES)),
    ]


def _coordinates(values: Values, settings: Sequence[Setting]) -> tuple[Array, np.ndarray]:
    """Numbers lie evenly along one axis, and each other choice has its own. An engine's default is in the middle."""
    columns, hungry = [], []
    for name, choices in values.items():
        given = [each[name] for each in settings]
        if numbers := sorted(filter(_is_number, choices)):
            places = 0.5 + np.linspace(-0.5, 0.5, len(numbers)) * (_SPLIT if name == "replicas" else 1)
            at = {each: np.interp(each, numbers, places) for each in set(filter(_is_number, given))}  # type: ignore[arg-type]
            columns.append([at.get(each, 0.5) for each in given])
            hungry.append(bool(_HUNGRY.fullmatch(name)))
        for choice in (each for each in choices if not _is_number(each)):
            columns.append([0.5 + _OTHER_CHOICE * ((each == choice) - 0.5) for each in given])
            hungry.append(False)
    return np.array(columns, float).T, np.array(hungry)


def _per_node(values: Values, settings: Sequence[Setting], places: Array, hungry: np.ndarray) -> Array:
    """Twice the replicas, each with half the batch, do much the same work."""
    doublings = np.log2([[int(each.get("replicas") or 1)] for each in settings])
    return np.asarray(places + _DOUBLING * doublings * hungry)


def _is_number(value: object) -> bool:
    return type(value) in (int, float)


def _room(best: Row, untried: Sequence[Setting]) -> list[float]:
    """A server that runs fewer requests at once than the best one had in flight will seldom beat it."""

    def slots(setting: Setting) -> float:
        each = next((value for name, value in setting.items() if re.fullmatch(_SLOTS, name)), None)
        return each * int(setting.get("replicas") or 1) if isinstance(each, int) and each > 0 else math.inf

    in_flight = max((Near(*end).in_flight for end in json.loads(best["loads"]).values() if end), default=1)
    needed = min(in_flight, slots(json.loads(best["parameters"])))
    return [min(1, slots(each) / needed) ** 2 for each in untried]


def _needs_as_much(setting: Setting, other: Setting) -> bool:
    def is_no_less(name: str) -> bool:
        ours, theirs = setting[name], other[name]
        if _HUNGRY.fullmatch(name) and isinstance(ours, int) and isinstance(theirs, int):
            return ours >= theirs > 0
        return ours == theirs

    return all(map(is_no_less, setting))


def _innocence(bad: Setting, good: Sequence[Setting], untried: Sequence[Setting], *, of_answers: bool) -> list[float]:
    """Suspicion falls on the values that no good launch had. For wrong answers, it falls first on a precision."""
    suspects = [name for name, value in bad.items() if all(each[name] != value for each in good)]
    if of_answers:
        suspects = [name for name in suspects if name in FIELDS[2:] or re.search("type|quant", name)] or suspects
    return [1 - sum(each[name] == bad[name] for name in suspects) / max(1, len(suspects)) for each in untried]
