"""Distributions, strata and presets, with no server."""

import asyncio
import math
import re
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from tests import builders
from tests.capacity.traffics import CHAT, DOCUMENTS
from wattbench import plan
from wattbench.api import manifest
from wattbench.api.errors import InputError
from wattbench.api.mix import PERCENTILES, Spread
from wattbench.api.presets import Preset
from wattbench.http.replies import Reply
from wattbench.traffic import decks
from wattbench.traffic.dealer import SharesDealer

NO_LENGTHS = {"outputTokens": None}


def classes(**workload):
    return builders.target(workload=NO_LENGTHS | workload).workload.classes


def dealt(deck, count):
    """The turns of whole conversations."""
    deck.deal(count)
    turns = []
    while len(turns) < count:
        talk = deck.begin()
        while talk.turn < talk.turns and (turn := deck.turn(talk)):
            turns.append((talk.kind, talk.turn, talk.tokens, *turn[1:]))
            talk.turn += 1
    return turns


@given(st.floats(1, 1e4), st.floats(1.01, 30), st.floats(0.01, 0.99))
def test_a_median_and_a_p95_make_a_lognormal(median, ratio, share):
    value = Spread(median=median, p95=median * ratio).at(share)
    score = math.log(value / median) / math.log(ratio) * 1.644854
    assert (1 + math.erf(score / math.sqrt(2))) / 2 == pytest.approx(share, abs=1e-5)


@given(st.lists(st.floats(1, 1e5), min_size=7, max_size=7))
def test_a_spread_rises_through_its_percentiles(values):
    spread = Spread(**dict(zip(PERCENTILES, sorted(values), strict=True)))
    assert [spread.at(rank / 100) for rank in PERCENTILES.values()] == pytest.approx(sorted(values))
    assert min(np.diff([spread.at(share) for share in np.linspace(0, 1, 50)])) > -1e-6


@given(st.integers(0, 50), st.integers(1, 300))
def test_a_block_has_one_draw_in_each_stratum(seed, size):
    draws = list(islice(decks.strata(seed, "x", size), 2 * size))
    for block in (draws[:size], draws[size:]):
        assert sorted(int(draw * size) for draw in block) == list(range(size))


@pytest.mark.parametrize("seed", range(5))
def test_a_short_cell_has_the_shares_and_the_lengths_asked_for(seed):
    turns = dealt(decks.MixDeck(classes(mix=[CHAT, DOCUMENTS]), None, seed), 400)
    assert Counter(turn[0] for turn in turns) == {0: 300, 1: 100}
    chat = np.array([turn[3:5] for turn in turns if turn[0] == 0])
    assert np.percentile(chat, [50, 95], axis=0).T.ravel() == pytest.approx([400, 2000, 150, 600], rel=0.04)


def test_every_target_meets_the_same_draws_and_every_repeat_others():
    first, again, other = (dealt(decks.MixDeck(classes(preset="Chat"), None, seed), 100) for seed in (0, 0, 1))
    assert first == again != other


@pytest.mark.parametrize("preset", get_args(Preset))
def test_no_conversation_of_a_preset_outgrows_its_limit(preset):
    (only,) = classes(preset=preset)
    turns = dealt(decks.MixDeck([only], None, 0), 3000)
    assert max(turn[2] for turn in turns) <= only.longest <= 32_000
    assert np.median([turn[4] for turn in turns]) == pytest.approx(only.output_tokens.median, rel=0.1)


def test_people_who_think_get_more_users_by_default():
    target = builders.target(workload={"concurrency": None, "thinkSeconds": 30})
    assert [point.concurrency for point in target.points()] == [6, 12, 24, 96, 192]


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"inputTokens": {"median": 400, "p95": 100}}, r"inputTokens: p95 is 100, which is below the median of 400"),
        ({"inputTokens": {"median": 400, "p95": 900, "max": 500}}, "max is 500, which is below the p95"),
        ({"inputTokens": {"median": 400}}, r"inputTokens.p95: is required"),
        ({"inputTokens": {"median": 400, "p96": 500, "p95": 450}}, "p96: unknown field"),
        ({"inputTokens": {"median": 10, "p95": 900_000}}, "over the limit of 1,000,000"),
        ({"inputTokens": "400"}, "must be a number of 0 or more, or a distribution"),
        ({"outputTokens": 0}, "0 is too small"),
        ({"thinkSeconds": {"median": 0, "p95": 5}}, "cannot be 0"),
        ({"sharedPrefix": {"tokens": 5000}, "maxTokens": 4000}, "a prefix of 5,000 tokens.*over its maxTokens"),
        ({"followUpTokens": 10}, "there are none"),
        ({"turns": 9}, "the class chat can reach .* the context is 16,000"),
        ({"weight": 0.001}, "chat has under 0.5% of the weight"),
        ({"images": {"width": 64, "height": 64}}, "images need `api: Chat`"),
    ],
)
def test_an_impossible_class_is_refused_with_its_cause(fields, complaint):
    models = [{"name": "m", "source": "m", "maxModelLen": 16_000}]
    run = builders.manifest(workload=NO_LENGTHS | {"mix": [CHAT | fields, DOCUMENTS]}, models=models)
    with pytest.raises(InputError, match=complaint):
        plan.targets(manifest.parse(run))


def test_a_target_survives_the_trip_to_its_pod():
    target = builders.target(workload=NO_LENGTHS | {"mix": [CHAT | {"turns": 3}, DOCUMENTS]})
    assert plan.Target.model_validate_json(target.model_dump_json(exclude_none=True)).workload == target.workload


def test_the_manuals_mix_is_accepted_and_its_presets_are_as_it_says():
    page = (Path(__file__).parents[2] / "docs/traffic.md").read_text()
    example = yaml.safe_load(re.search(r"(?s)```yaml\n(workload:\n.*?)```", page)[1])
    assert [each.name for each in classes(**example["workload"])] == ["chat", "photos"]
    for preset in get_args(Preset):
        (only,) = classes(preset=preset)
        row = re.search(rf"\| `{preset}` \|.*", page)[0]
        pairs = [f"{each.median:,.0f} and {each.p95:,.0f}" for each in (only.input_tokens, only.output_tokens)]
        assert all(part in row for part in (*pairs, f"| {only.longest:,} |"))


def test_a_turn_that_cannot_wait_makes_the_load_skip_no_listed_prompt():
    dealer, begun = SharesDealer(decks.Deck([4] * 500, (None, 100), 0, 0), 0, 2, 0), []

    async def perform(turn, due, share):
        begun.extend([turn.conversation.subject] * (not turn.conversation.turn))
        return Reply(end=due + 1)

    async def load():
        dealer.open(0)
        for number in range(400):
            await dealer.send(perform, number / 2, 1)

    asyncio.run(load())
    assert len(begun) > 80 and begun == list(range(len(begun)))
