"""The report's sizing is that of `wattbench size`."""

import pytest

import wattbench
from tests.report import studies
from tests.synthetic import Series
from wattbench.analysis.report.costs import Costs
from wattbench.analysis.report.views import views
from wattbench.analysis.sizing.demand import Demand

PRICES = {"big": 2, "small": 0.25, "broken": 0.01}


@pytest.fixture
def folder(tmp_path):
    """100 users need 7 copies of `big` on 14 cards, or 25 of `small` on 25."""
    for name, slots, devices, watts in [("big", 16, 2, 600), ("small", 4, 1, 100), ("broken", 32, 1, 50)]:
        series = Series(tmp_path / "results", f"m.{name}", devices=devices)
        series.sweep(slots, sorted({1, slots, slots + 1, 2 * slots}), watts=watts)
        series.answers("Builtin", ["no" if name == "broken" else "yes"] * 6, expected="yes")
        series.attempt()
    return tmp_path / "results"


@pytest.mark.parametrize(
    ("prices", "heading", "label", "figure", "doubts"),
    [
        ({}, "Fewest cards", "big", "14 cards", []),
        ({"card_prices": PRICES}, "Cheapest", "small", f"{25 * 8760 // 4:,} a year", []),
        ({"card_prices": {"big": 2}}, "Cheapest", "big", f"{14 * 8760 * 2:,} a year", ["not ranked: small"]),
        ({"kwh_price": 1}, "Cheapest", "small", f"{25 * 876:,} a year in electricity", []),
    ],
)
def test_the_winner_for_a_demand_gives_right_answers(folder, prices, heading, label, figure, doubts):
    results = wattbench.load(folder)
    costs = Costs(results, Demand(users=100, **prices))
    pick = costs.pick(*views(results, {}))
    assert (costs.heading, pick.label, pick.figure) == (f"{heading} for 100 users", label, figure)
    assert pick.doubts == ["extrapolated", *doubts]


def test_the_page_states_the_demand_the_prices_and_each_targets_needs(show, folder):
    texts = show(folder, users=100, card_prices=PRICES, kwh_price=0.5, at={"concurrency": 4})
    assert "For 100 users, 200 output tokens, busy 100% of the year" in texts("#sizing .facts")[0]
    assert "0.25 an hour for a card of small" in texts("#sizing .facts")[0]
    assert texts("#sizing [data-heading=Cards]") == ["14", "4", "25"]
    assert texts("#sizing [data-heading=Cost]")[2] == f"{25 * 8760 // 4 + 25 * 438:,}"
    assert "WrongAnswers" in texts("#sizing td:first-child")[1]
    assert texts("#sizing .label") == ["small", "big", "broken"]


def test_the_command_takes_the_options_of_size(wattbench, folder, tmp_path):
    options = ["--users", "100", "--spare", "50%", "--duty", "0.4", "--card-price", "small=0.25"]
    assert wattbench("report", "results", *options).returncode == 0
    assert f"{38 * 8760 // 4:,} a year" in (tmp_path / "report.html").read_text()  # 150 users, 4 on each
    done = wattbench("report", "results", "--kwh-price", "0.1")
    assert (done.returncode, "--users N or --rate" in done.stderr) == (2, True)


def test_without_an_slo_a_slow_winner_is_called_slow(tmp_path):
    for name, service_s in {"fast": 1, "slow": 10}.items():
        series = Series(tmp_path, f"m.{name}")
        series.sweep(4, [1, 4, 8], service_s=service_s, slo_s=None)
        series.attempt()
    results = wattbench.load(tmp_path)
    pick = Costs(results, Demand(users=4, card_prices={"fast": 2, "slow": 1})).pick(*views(results, {}))
    assert (pick.label, pick.doubts) == ("slow", ["no SLO: fast would deliver 10.0x the tokens"])


def test_a_rival_that_was_never_pushed_to_its_limit_is_named(folder):
    series = Series(folder, "m.untried")
    series.sweep(64, [1, 2])
    series.attempt()
    results = wattbench.load(folder)
    pick = Costs(results, Demand(users=100)).pick(*views(results, {}))
    assert pick.doubts == ["extrapolated", "untried may hold more than was measured"]


def test_another_limit_changes_the_sizing_alone_and_is_said(show, tmp_path):
    texts = show(studies.mix(tmp_path / "results"), users=64, ttft=4)
    assert texts("#sizing [data-heading='One copy holds']") == ["32", "16"]
    assert "chat: 90% of requests within TTFT 4 s" in texts(".answer td:nth-child(5)")[0]
    assert texts("#load [data-heading=Holds]") == ["concurrency 16 or more", "concurrency 8 or more"]
