"""A tune's next launch, from the launches so far: first the trials, then the winner and the starting settings again."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from wattbench.api.errors import TargetError
from wattbench.api.tune import Tune
from wattbench.engines.space import Setting
from wattbench.plan import Target
from wattbench.results.layout import Row
from wattbench.runner.schedule.scoring import Confirmation, Goal, Scored, Trial
from wattbench.runner.schedule.search import Near
from wattbench.runner.tune.proposal import propose
from wattbench.verdicts import tuning
from wattbench.verdicts.tuning import FAILED, GIVEN_UP, MEASURED, START, TRIAL, WINNER, WRONG

_CONFIRMATIONS = 2


@dataclass(frozen=True)
class Step:
    number: int
    role: str
    setting: Setting
    goal: Goal

    def target(self, tuned: Target) -> Target:
        """A trial measures each load once, and no idle power. With a search, it leaves out the listed loads."""
        target = tuned.space.serving(self.setting)
        if self.role != TRIAL:
            return target
        load, trace = {"repeats": 1}, target.workload.trace
        unlisted = {
            "concurrency": None,
            "requests_per_second": None,
            "trace": trace and trace.model_copy(update={"speed": None}),
        }
        workload = target.workload.model_copy(update={**load, **(unlisted if target.search else {})})
        return target.model_copy(
            update={"workload": workload, "power": target.power.model_copy(update={"idle_seconds": 0})}
        )

    def schedule(self, target: Target, rows: dict[str, Row], skipped: set[str]) -> Scored:
        return (Trial if self.role == TRIAL else Confirmation)(self.goal, target, rows, skipped)

    def result(self, ended: Scored | TargetError, earlier: Sequence[Row]) -> Row:
        """The columns of `launches` that later steps go by."""
        row: Row = {"launch": self.number, "role": self.role, "parameters": json.dumps(self.setting)}
        row |= dict.fromkeys(("reason", "message", "score", "loads")) | {"objective": self.goal.objective}
        if isinstance(ended, TargetError):
            return row | {
                "outcome": WRONG if ended.reason == WRONG else FAILED,
                "reason": ended.reason,
                "message": str(ended),
            }
        first = next((json.loads(each["loads"]) for each in earlier if each["loads"]), ended.ends)
        if first.keys() != ended.ends.keys():
            why = "other lengths of request fit its context than in the first launch, so the two cannot be compared"
            return self.result(TargetError("ContextTooShort", why), earlier)
        row |= {"outcome": GIVEN_UP if ended.is_hopeless else MEASURED, "loads": json.dumps(ended.ends)}
        score = ended.score
        interval = {"score_low": score.low, "score_high": score.high, "lower_bound": ended.is_lower_bound}
        return row | {"score": score.value} | ({} if self.role == TRIAL else interval)


def next_step(target: Target, tune: Tune, launches: Sequence[Row]) -> Step | None:
    space, left = target.space, tune.max_launches - len(launches)

    def step(role: str, setting: Setting, like: Row | None) -> Step:
        ends = json.loads(like["loads"]) if like else {}
        near = {shape: Near(*end) for shape, end in ends.items() if end}
        return Step(len(launches) + 1, role, setting, Goal(tune.objective, near, like["score"] if like else 0))

    if not launches:
        return step(TRIAL, space.start, None)
    if any(each["loads"] and not each["reason"] for each in launches):  # once one makes sense, nonsense cannot win
        launches = [each | {"outcome": WRONG, "score": None} if each["reason"] == WRONG else each for each in launches]
    trials, start = [each for each in launches if each["role"] == TRIAL], launches[0]
    ranked = sorted((each for each in trials if each["outcome"] == MEASURED), key=lambda each: -each["score"])
    is_searching = len(trials) == len(launches) and left > _CONFIRMATIONS
    if is_searching and (setting := propose(space.values, trials, space.allows, left - _CONFIRMATIONS)):
        return step(TRIAL, setting, ranked[0] if ranked else None)
    again = {each["parameters"] for each in launches[len(trials) :]}
    owes_start = start["outcome"] == MEASURED and start["parameters"] not in again
    rivals = ranked[: ranked.index(start)] if start in ranked else ranked
    winner = next((each for each in rivals if each["parameters"] not in again), None)
    if winner and left > owes_start and not tuning.confirmed(launches, WINNER):
        return step(WINNER, json.loads(winner["parameters"]), winner)
    return step(START, space.start, start) if owes_start else None
