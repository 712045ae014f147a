"""Runs the real tuner, schedules and verdicts against a stand-in, with no clock and no sockets.

A cell is a closed loop on the model of an engine. Each launch and each cell runs at a speed of its own.
"""

import json
import math
import random
from collections import Counter, deque
from functools import cache
from typing import NamedTuple

import numpy as np

from tests.fakes.batching import IDLE_W, Engine, Job
from tests.tune.standins import DEVICES
from wattbench import verdicts
from wattbench.api.errors import TargetError
from wattbench.runner.tune.steps import next_step
from wattbench.verdicts import tuning

LAUNCH_S, WINDOW_S = 60, 10
LAUNCH_NOISE, CELL_NOISE = 0.015, 0.01  # standard deviations of the speed
_PHASES = 3  # draws of the users' phases that are kept for each load


class Loop(NamedTuple):
    times: np.ndarray  # TTFT, TPOT and latency of each request
    tokens_per_s: float
    watts: float  # of each device
    load_s: float


@cache
def _loop(service, users, least, phase):
    """As in wattbench, the window opens once every user has begun a whole request, and the load outlasts it."""
    engine, draw, now = Engine(service.physics, phase), random.Random(phase), 0.0
    engine.waiting = deque(Job(service.prompt, draw.randint(1, service.output), -1) for _ in range(users))
    ramping, due, times, opened, closed = users, 0, [], None, None
    while not closed or len(times) < due:
        step_s, steps = engine.begin()
        now += steps * step_s
        for job in engine.finish(steps, now):
            if job.owner:
                times.append((job.first - job.arrived, (now - job.first) / (job.output - 1), now - job.arrived))
            ramping -= job.arrived < 0
            counts = bool(opened and not closed)
            engine.waiting.append(Job(service.prompt, service.output, now, owner=counts))
            due += counts
            mark = np.array([now, engine.tokens, engine.extra_j]) if not (ramping or closed) else None
            if mark is not None and not opened:
                opened = (mark,)
            elif counts and due % users == 0 and due >= least and now - opened[0][0] >= WINDOW_S:
                closed = (mark,)
    seconds, tokens, joules = closed[0] - opened[0]
    return Loop(np.array(times).T, tokens / seconds, IDLE_W + joules / seconds, now)


def closed_loop(service, replicas, target, cell, speed, phase):
    """A cell's row. The users are spread evenly over the replicas."""
    shares = Counter(len(range(replica, cell.concurrency, replicas)) for replica in range(replicas))
    least = math.ceil(max(0, cell.least_requests - cell.concurrency) and cell.least_requests / replicas)
    loops = [_loop(service, users, least, phase) for users, count in shares.items() if users for _ in range(count)]
    ttft, tpot, latency = np.hstack([loop.times for loop in loops]) / speed
    tokens_per_s = speed * sum(loop.tokens_per_s for loop in loops)
    row = cell.columns | {"method": "Steady", "attempt_id": "a", "valid": True, "flags": [], "class_verdicts": None}
    row |= {"requests_ok": len(ttft), "requests_failed": 0, "latency_mean_s": latency.mean()}
    row |= {"output_tokens_per_s": tokens_per_s, "requests_per_s": tokens_per_s / service.output}
    row["power_mean_w"] = DEVICES / replicas * (sum(loop.watts for loop in loops) + shares[0] * IDLE_W)
    ones = np.ones(len(ttft))
    requests = {
        "ok": ones,
        "generated_tokens": ones * service.output,
        "ttft_s": ttft,
        "tpot_s": tpot,
        "latency_s": latency,
    }
    return row | verdicts.judge(verdicts.slo_of(target), requests, row) | {"load_s": max(each.load_s for each in loops)}


def measure(standin, setting, target, schedule, draw):
    """One launch: fills the schedule's rows, and returns the seconds that it took."""
    service, speed = standin.service(setting), draw.lognormvariate(0, LAUNCH_NOISE)
    while cells := schedule.next_round():
        for cell in cells:
            own = speed * draw.lognormvariate(0, CELL_NOISE)
            schedule.rows[cell.key] = closed_loop(
                service, setting["replicas"], target, cell, own, draw.randrange(_PHASES)
            )
    return LAUNCH_S + sum(row["load_s"] for row in schedule.rows.values())


class Outcome(NamedTuple):
    launches: list

    @property
    def setting(self):
        return json.loads(tuning.chosen(self.launches)["parameters"])

    @property
    def seconds(self):
        return sum(each["duration_s"] for each in self.launches)


def tune(standin, seed, tuned=None, measure=measure):
    tuned, launches, draw = tuned or standin.target(), [], random.Random(seed)
    while step := next_step(tuned, tuned.variant.tune, launches):
        ended, seconds, cells = TargetError("OutOfMemory", "no room for the KV cache"), LAUNCH_S, 0
        if standin.service(step.setting):
            ended = step.schedule(target := step.target(tuned), {}, set())
            seconds, cells = measure(standin, step.setting, target, ended, draw), len(ended.rows)
        launches.append(step.result(ended, launches) | {"duration_s": seconds, "cells": cells})
    return Outcome(launches)
