"""Estimates the tokens that a target will be sent and will generate, for a server that is paid by the token."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from wattbench.api.workflow import GENERATIVE
from wattbench.inputs.files import Inputs
from wattbench.plan import Cell, Target
from wattbench.runner.schedule.search import LEAST_ARRIVALS
from wattbench.traffic.decks import MixDeck
from wattbench.traffic.periods import usual_arrivals
from wattbench.traffic.prompts import TAG_WORDS

TTFT_S, TOKENS_PER_S = 0.5, 50  # of the server that is assumed
_CHARACTERS_PER_TOKEN = 4
_SEARCHED_CELLS, _SEARCHED_SHARE = 8, 0.5  # of the search's top


def tokens(target: Target, inputs: Inputs) -> int:
    """For the least number of repeats."""
    cells = target.points() * target.least_repeats
    if search := target.search:
        users, rate = (
            top and _SEARCHED_SHARE * top for top in (search.max_concurrency, search.max_requests_per_second)
        )
        cells += _SEARCHED_CELLS * [
            replace(shape, concurrency=math.ceil(users))
            if users
            else replace(shape, offered_requests_per_s=rate, least_requests=LEAST_ARRIVALS)
            for shape in target.shapes()
        ]
    if target.workload.trace:
        return len(cells) * sum(each.input_tokens + each.output_tokens for each in inputs.trace)
    lengths = {shape: _lengths(target, inputs, shape) for shape in target.shapes()}
    warm_up = target.workload.warmup_requests * sum(lengths[cells[0].shape])
    return round(warm_up + sum(sum(each := lengths[cell.shape]) * _requests(target, cell, each[1]) for cell in cells))


def notes(forecasts: Sequence[Mapping[str, Any]]) -> list[str]:
    def line(name: str, estimate: int, limit: int | None) -> str:
        over = "so it may stop early" if limit and estimate > limit else ""
        capped = f"; its share of maxTotalTokens is {limit:,}{over and ', '}{over}" if limit else ""
        return f"{name} spends about {float(f'{estimate:.2g}'):,.0f} tokens{capped}"

    lines = [line(each["name"], each["estimated_tokens"], each["token_limit"]) for each in forecasts]
    assumed = f"That is for a TTFT of {TTFT_S} s and {TOKENS_PER_S} tokens/s in each reply. A faster server takes more."
    return lines and [*lines, assumed]


def _requests(target: Target, cell: Cell, output: float) -> float:
    """Those in the window, and those of the ramp before it and the load after it."""
    load, latency_s = target.workload, TTFT_S + output / TOKENS_PER_S
    cycle_s = latency_s + load.usual_think_s
    if rate := cell.offered_requests_per_s:
        least = max(load.min_requests, cell.least_requests, rate * load.min_duration_seconds)
        return usual_arrivals(least, rate * latency_s) + rate * load.usual_think_s
    users = cell.concurrency or 1
    draws = max(20, min(200, 10 * users / load.people_per_request)) if load.classes else 0
    window = max(load.min_requests, draws, users * math.ceil(max(1, load.min_duration_seconds / cycle_s)))
    return window + 2 * users * (users > 1 and load.pattern != "Burst")


def _lengths(target: Target, inputs: Inputs, shape: Cell) -> tuple[float, float]:
    """The mean tokens in and out, for a request or a whole session."""
    load, output = target.workload, shape.output_tokens or 0
    if load.classes:
        deck = MixDeck(load.classes, 0, 0)
        turns = [turn for _ in range(1000) if (turn := deck.turn(deck.typical()))]
        mean_output = fmean(turn.output_tokens or 0 for turn in turns)
        return fmean(turn.conversation.tokens for turn in turns) - mean_output, mean_output
    listed = 0.0
    if inputs.prompts:
        characters, earlier = inputs.usual_turn
        listed = characters / _CHARACTERS_PER_TOKEN + TAG_WORDS + earlier * output
    prompt = (shape.input_tokens or listed) * (shape.batch_size or 1)
    if not load.steps:
        return prompt, output
    own = [step for step in load.steps if not step.url]
    generated = sum(step.repeat * (step.output_tokens or output) for step in own if step.api in GENERATIVE)
    return sum(step.repeat for step in own) * (prompt + generated / 2), generated
