"""What a tune's launches show: whether a setting harmed the answers, and whether the winner's gain is real.

A launch is a row of the table `launches`.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from wattbench.verdicts.likeness import is_nonsense
from wattbench.verdicts.slo import Row

TRIAL, START, WINNER = "Trial", "Start", "Winner"  # a launch's role; the last two confirm
MEASURED, GIVEN_UP, FAILED, WRONG = "Measured", "GivenUp", "Failed", "WrongAnswers"  # its outcome
_LEAST_DRIFT = 0.01  # between two launches of one setting
_DRIFTS = 2
_MOST_LOST = 0.1  # of the questions


class Gain(NamedTuple):
    """Shares of the starting settings' score."""

    gain: float
    low: float
    high: float


def confirmed(launches: Sequence[Row], role: str) -> Row | None:
    return next((each for each in launches if each["role"] == role and each["outcome"] == MEASURED), None)


def trial_of(launches: Sequence[Row], launch: Row) -> Row:
    return next(each for each in launches if each["parameters"] == launch["parameters"])


def gain(launches: Sequence[Row]) -> Gain | None:
    """From the two confirming launches, if both have a score.

    Each has an interval from its own cells. Launches differ too, and how far these two are from their trials shows
    by how much.
    """
    start, winner = confirmed(launches, START), confirmed(launches, WINNER)
    if not (start and winner and start["score"] and winner["score"]):
        return None
    pairs = [(each["score"], trial_of(launches, each)["score"]) for each in (start, winner)]
    squares = [math.log(again / first) ** 2 for again, first in pairs if first]
    drift = _DRIFTS * max(_LEAST_DRIFT, math.sqrt(sum(squares) / max(1, len(squares))))

    def reach(above: Row, below: Row) -> float:
        up, down = above["score_high"] / above["score"], below["score"] / below["score_low"]
        return math.exp(math.hypot(drift, math.log(up), math.log(down)))

    ratio = winner["score"] / start["score"]
    return Gain(ratio - 1, ratio / reach(start, winner) - 1, ratio * reach(winner, start) - 1)


def chosen(launches: Sequence[Row]) -> Row | None:
    """The launch whose figures stand for the target. It is the winner's only if that is surely better."""
    start, winner, found = confirmed(launches, START), confirmed(launches, WINNER), gain(launches)
    if not (start and winner):
        return start or winner
    return winner if (found.low > 0 if found else winner["score"] > 0) else start


def harm(before: Sequence[Row], now: Sequence[Row]) -> str | None:
    """How these rows of `quality` are worse than those, if they are.

    Other batches round differently, so a few answers may change either way. A net loss counts once it is more than
    one standard deviation of such changes, or a tenth of the questions.
    """
    if before and is_nonsense(now) and not is_nonsense(before):
        return "it failed the built-in questions"
    for name, words in (("Builtin", "built-in"), ("User", "user's")):
        was, right = (
            {row["question_index"] for row in rows if row["question_set"] == name and row["correct"]}
            for rows in (before, now)
        )
        asked, lost = sum(row["question_set"] == name for row in now), len(was) - len(right)
        if asked and lost > min(math.sqrt(len(was ^ right)), _MOST_LOST * asked):
            return f"it got {len(right)} of the {asked} {words} questions right, and the first launch got {len(was)}"
    return None


def value_text(value: object) -> str:
    return "default" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def settings_text(setting: Row) -> str:
    return ", ".join(f"{name} {value_text(value)}" for name, value in setting.items())


def describe(launch: Row) -> str:
    """One launch, in a line."""
    head = f"launch {launch['launch']}"
    if launch["score"] is None:
        return f"{head} cannot win: {launch['reason']}: {launch['message']}"
    score = f"{launch['score']:.4g} {launch['unit']}"
    return f"{head} is given up at about {score}" if launch["outcome"] == GIVEN_UP else f"{head} scores {score}"


def in_words(launches: Sequence[Row]) -> str:
    """What a finished tune found."""
    start, winner, found = confirmed(launches, START), confirmed(launches, WINNER), gain(launches)
    if found:
        interval = f"{found.low:+.1%} to {found.high:+.1%}"
        if found.low > 0:
            return f"a gain of {found.gain:.1%} ({interval}) over the starting settings"
        return f"no gain: the best trial measured {found.gain:+.1%} again ({interval}), so the starting settings stay"
    if winner and winner["score"]:
        fault = next(
            (each["reason"] for each in launches if each["parameters"] == launches[0]["parameters"] and each["reason"]),
            None,
        )
        return "the winner works, and the starting settings " + (
            f"failed ({fault})" if fault else "hold no load within the SLO"
        )
    if not (start and start["score"]):
        return "no setting was confirmed to hold any load within the SLO"
    if any(each["role"] == WINNER for each in launches):
        return "no gain: the best trial did not hold when launched again, so the starting settings stay"
    return "no gain: no trial beat the starting settings"
