"""The tuner and its verdicts, against a stand-in whose true scores can be computed."""

import json
from dataclasses import replace
from types import SimpleNamespace

import pytest

from tests import builders
from tests.capacity import virtual as clock
from tests.capacity.traffics import TRAFFICS
from tests.tune import standins, virtual
from wattbench.runner.schedule.scoring import Goal, Trial
from wattbench.runner.tune.steps import next_step
from wattbench.verdicts import tuning

STANDIN = standins.KNOWN["tight-tpot"]
BEST = {"replicas": 1, "kvCacheDtype": "auto", "maxNumSeqs": 128, standins.TOKENS: 1024}


def only(standin, **values):
    return replace(standin, space={name: [value] for name, value in standin.target().space.start.items()} | values)


@pytest.fixture(scope="module")
def outcome():
    return virtual.tune(STANDIN, 0)


def test_it_finds_the_best_setting_and_its_gain(outcome):
    found, gain = STANDIN.truth(outcome.setting), tuning.gain(outcome.launches)
    assert found >= 0.95 * STANDIN.truth(BEST)
    assert 0 < gain.low < found / STANDIN.truth(STANDIN.target().space.start) - 1 < gain.high
    assert len(outcome.launches) <= 20
    assert [each["role"] for each in outcome.launches[-3:]] == ["Trial", "Winner", "Start"]


def test_each_launch_follows_from_those_before_it(outcome):
    target = STANDIN.target()
    for done, launch in enumerate(outcome.launches):
        step = next_step(target, target.variant.tune, outcome.launches[:done])
        assert (step.role, step.setting) == (launch["role"], json.loads(launch["parameters"]))


def test_trials_that_cannot_win_take_few_cells(outcome):
    cells = [each["cells"] for each in outcome.launches if each["outcome"] == "GivenUp"]
    assert len(cells) > 3
    assert sum(cells) / len(cells) < 3 < outcome.launches[0]["cells"]


def test_a_flag_with_no_effect_gains_nothing():
    standin = only(standins.KNOWN["chat"], **{"--idle": [*range(6)]})
    outcomes = [virtual.tune(standin, seed) for seed in range(3)]
    assert any(tuning.gain(each.launches) for each in outcomes)
    assert {tuning.chosen(each.launches)["role"] for each in outcomes} == {"Start"}


def test_efficiency_is_good_tokens_per_joule():
    standin = only(replace(STANDIN, objective="Efficiency"), maxNumSeqs=[8])
    start = tuning.chosen(virtual.tune(standin, 0).launches)
    assert start["score"] == pytest.approx(standin.truth(standin.target().space.start), rel=0.06)


@pytest.mark.parametrize(
    ("workload", "rates", "per_request"),
    [
        ({"api": "Embeddings", "batchSize": [8]}, {"items_per_s": 80}, 8),
        ({"steps": [{"name": "a", "api": "Embeddings"}]}, {}, 1),
        ({"steps": [{"name": "a", "outputTokens": 5}]}, {"output_tokens_per_s": 50}, 5),
    ],
)
def test_efficiency_counts_the_work_that_the_workload_has(workload, rates, per_request):
    target = builders.target(workload=workload | {"outputTokens": None}, slo={"latencySeconds": 100})
    trial, (cell,) = Trial(Goal("Efficiency", {}), target, {}, set()), target.points()
    row = virtual.closed_loop(STANDIN.service(BEST), 1, target, cell, 1, 0) | {"power_mean_w": 100}
    row |= {"output_tokens_per_s": None, "items_per_s": None, "requests_per_s": 10, "goodput_requests_per_s": 10}
    trial.rows[cell.key] = row | rates
    assert trial.score.value == pytest.approx(per_request * 10 / 100)


def test_a_mix_gains_what_plain_runs_of_it_show():
    mix = TRAFFICS["two-classes"]

    def served(slots):
        return mix._replace(physics=replace(mix.physics, slots=slots))

    def measure(standin, setting, target, schedule, draw):
        while cells := schedule.next_round():
            schedule.rows |= {cell.key: clock.measure(served(setting["maxNumSeqs"]), target, cell) for cell in cells}
        return 0

    variant = {"name": "v", "accelerator": "cpu", "maxNumSeqs": 4, "tune": {"parameters": {"maxNumSeqs": [2, 16]}}}
    workload = dict.fromkeys(builders.QUICK) | {"mix": mix.mix}
    target = builders.target(
        models=[{"name": "m", "source": "m", "variants": [variant]}], workload=workload, slo=mix.slo
    )
    outcome = virtual.tune(SimpleNamespace(service=bool), 0, target, measure)
    start, best = (clock.search(served(slots), 64, seed=1).boundary.capacity.rate for slots in (4, 16))
    gain = tuning.gain(outcome.launches)
    assert outcome.setting == {"maxNumSeqs": 16}
    assert 0 < gain.low < best / start - 1 < gain.high


def test_a_start_that_runs_out_of_memory_is_left_behind():
    start = {"replicas": 4, "devices": 1, "maxNumSeqs": 512, "args": [standins.TOKENS, "8192"]}
    launches = virtual.tune(only(replace(STANDIN, start=start), replicas=[1, 4]), 0).launches
    assert [each["outcome"] for each in launches] == ["Failed", "Measured", "Measured"]
    assert tuning.in_words(launches) == "the winner works, and the starting settings failed (OutOfMemory)"


@pytest.mark.parametrize(
    ("workload", "search"),
    [
        ({"pattern": "Poisson"}, {"maxRequestsPerSecond": 100}),
        ({"pattern": "Burst"}, {"maxConcurrency": 64}),
        ({"outputTokens": [20, 40]}, {"maxConcurrency": 256}),
    ],
)
def test_other_workloads_find_the_same_winner_through_the_real_patterns(workload, search):
    def measure(standin, setting, target, schedule, draw):
        while cells := schedule.next_round():
            for cell in cells:
                service = standin.service(setting)._replace(output=cell.output_tokens)
                schedule.rows[cell.key] = clock.measure(service, target, cell)
        return 0

    start = {"maxNumSeqs": 2, "args": [standins.TOKENS, "2048"]}
    standin = only(replace(STANDIN, prompt=50, output=30, start=start), maxNumSeqs=[8])
    target = standin.target(None, workload | {"minDurationSeconds": 2}, search=search)
    outcome = virtual.tune(standin, 0, target, measure)
    assert outcome.setting["maxNumSeqs"] == 8
    assert 2 < tuning.gain(outcome.launches).gain < 4.5  # four times the slots, each a little slower


@pytest.mark.parametrize(
    ("asked", "lost", "gained", "is_harm"),
    [(6, 0, 0, False), (6, 1, 0, True), (200, 1, 0, False), (200, 9, 7, False), (200, 9, 1, True), (200, 0, 9, False)],
)
def test_answers_are_harmed_by_a_loss_beyond_chance(asked, lost, gained, is_harm):
    def answers(wrong):
        return [{"question_set": "User", "question_index": n, "correct": n not in wrong} for n in range(asked)]

    assert bool(tuning.harm(answers(range(gained)), answers(range(gained, gained + lost)))) == is_harm
