"""Holds the tuner to the exhaustive optimum of each stand-in, and races it against vllm-optimizer and random search.

The rivals cannot search for a capacity, so they are given one. Each of their trials gets the score that our search
finds, and pays only for a launch and for vllm-optimizer's usual four repeats at that one load.
"""

import argparse
import json
import os
import random
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from tests.tune import standins, virtual
from wattbench.runner.schedule.scoring import Goal
from wattbench.runner.tune.steps import Step
from wattbench.verdicts import tuning

PEER = Path(os.environ.get("WATTBENCH_CACHE", ".cache"), "peers/vllm-optimizer/bin/python")
_NO_EFFECT = "no-effect"
NEAR, LEAST_SHARE, PEER_REPEATS = 0.95, 0.9, 4


class Rival:
    """It starts from the same settings, and keeps the one that scored best."""

    def __init__(self, standin, seed):
        self._standin, self._tuned, self._draw = standin, standin.target(), random.Random(seed)
        self.seconds, self._tried = 0, []
        self.score(self._tuned.space.start)

    def score(self, setting):
        score, self.seconds = None, self.seconds + virtual.LAUNCH_S
        if self._standin.service(setting):
            step = Step(1, tuning.TRIAL, setting, Goal(self._standin.objective, {}))
            schedule = step.schedule(target := step.target(self._tuned), {}, set())
            virtual.measure(self._standin, setting, target, schedule, self._draw)
            rows = list(schedule.rows.values())
            held = max((row for row in rows if row["slo_met"]), key=lambda row: row["concurrency"], default=rows[0])
            score, self.seconds = schedule.score.value, self.seconds + PEER_REPEATS * held["load_s"]
        self._tried.append((self.seconds, score or 0, setting))
        return score

    def truth_after(self, seconds):
        return self._standin.truth(
            max((each for each in self._tried if each[0] <= seconds), key=lambda each: each[1])[2]
        )


def by_chance(standin, seed, seconds):
    rival = Rival(standin, seed)
    for setting in random.Random(seed).sample(standin.settings, len(standin.settings)):
        if rival.seconds < seconds:
            rival.score(setting)
    return rival


def by_the_peer(peer, standin, seed, seconds):
    rival = Rival(standin, seed)
    print(json.dumps([standin.space, seed]), file=peer.stdin, flush=True)
    while rival.seconds < seconds:
        score = rival.score(json.loads(peer.stdout.readline()))
        print(json.dumps([score, bool(rival.seconds < seconds)]), file=peer.stdin, flush=True)
    return rival


def accuracy(name, standin, best, outcomes):
    shares = [standin.truth(each.setting) / best for each in outcomes]
    start, covered = standin.truth(standin.target().space.start), []
    for each in outcomes:
        if gain := tuning.gain(each.launches):
            winner = json.loads(tuning.confirmed(each.launches, tuning.WINNER)["parameters"])
            covered.append(gain.low <= standin.truth(winner) / start - 1 <= gain.high)
    near, dead = sum(share >= NEAR for share in shares), sum(not standin.service(each) for each in standin.settings)
    print(
        f"{name}: {len(standin.settings)} settings, {dead} cannot start; the start has {start / best:.0%} of the best; "
        f"{near} of {len(shares)} within 5%, mean {fmean(shares):.1%}, worst {min(shares):.1%}; "
        f"{fmean(len(each.launches) for each in outcomes):.1f} launches; "
        f"{sum(covered)} of {len(covered)} intervals hold the true gain",
        flush=True,
    )
    return near >= LEAST_SHARE * len(shares)


def race(peer, name, standin, best, outcomes):
    """The shares of the optimum: ours, and then each rival's after the same time and after twice that."""
    found = [fmean(standin.truth(each.setting) / best for each in outcomes)]
    for search in (lambda *given: by_the_peer(peer, *given), by_chance):
        rivals = [(search(standin, seed, 2 * each.seconds), each.seconds) for seed, each in enumerate(outcomes)]
        found += [fmean(rival.truth_after(times * ours) / best for rival, ours in rivals) for times in (1, 2)]
    device_s = standins.DEVICES * fmean(each.seconds for each in outcomes)
    print(f"  race in {device_s:,.0f} device-seconds: {_shares(found)}", flush=True)
    return found


def _shares(found):
    return "wattbench {:.1%}; vllm-optimizer {:.1%}, in twice that {:.1%}; random {:.1%} and {:.1%}".format(*found)


def false_gains(seeds):
    """A flag that does nothing."""
    own = standins.KNOWN["chat"]
    standin = replace(
        own, space={name: [value] for name, value in own.target().space.start.items()} | {"--idle": [*range(30)]}
    )
    claims = sum(tuning.chosen(virtual.tune(standin, seed).launches)["role"] == tuning.WINNER for seed in range(seeds))
    print(f"a flag with no effect: a gain is claimed in {claims} of {seeds} tunes")
    return claims <= 0.1 * seeds


def main():
    every = standins.KNOWN | standins.KEPT_ASIDE
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*every, _NO_EFFECT])
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--race-seeds", type=int, default=5)
    args = parser.parse_args()
    if not PEER.exists():
        sys.exit(f"{PEER} is missing; run benchmarks/install-peers")
    passed, raced = [_NO_EFFECT not in args.names or false_gains(2 * args.seeds)], []
    command = [PEER, "-P", Path(__file__).with_name("tune_peer.py")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:
        for name in (each for each in args.names if each != _NO_EFFECT):
            best, setting = (standin := every[name]).optimum()
            outcomes = [virtual.tune(standin, seed) for seed in range(args.seeds)]
            passed.append(accuracy(name, standin, best, outcomes))
            print(f"  the best is {tuning.settings_text(setting)}")
            if args.race_seeds:
                raced.append(race(peer, name, standin, best, outcomes[: args.race_seeds]))
    if raced:
        means = list(map(fmean, zip(*raced, strict=True)))
        print(f"mean of the races: {_shares(means)}")
        passed.append(means[0] >= means[2])
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
