"""Plans for many models, against figures worked out by hand."""

import json
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

import wattbench as package
from tests.analysis.fleets import measured
from tests.synthetic import Series
from wattbench.analysis.sizing import demand_file, fleet_text
from wattbench.analysis.sizing.packing import ImpossibleDemandError
from wattbench.api.errors import InputError

PAGE = (Path(__file__).parents[2] / "docs/fleet.md").read_text()
DEMAND = re.search(r"```yaml\n(.*?)```", PAGE, re.S)[1]


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    """The measurements of the page's worked example."""
    root = tmp_path_factory.mktemp("fleet")
    for target, devices, holds, watts in re.findall(r"^\| (\w+\.\w+) \| (\d+) \| (\d+) \| (\d+) \|$", PAGE, re.M):
        measured(root, target, int(holds), int(watts), idle_w=int(watts) / 4, devices=int(devices))
    return root


def chosen(plan):
    return dict(zip(plan.placements["target"], plan.placements["copies"], strict=True))


def test_the_pages_command_prints_the_pages_plan(example, tmp_path, wattbench):
    (tmp_path / "demand.yaml").write_text(DEMAND)
    command = shlex.split(re.search(r"^wattbench (fleet .*)", PAGE, re.M)[1].replace("results/study", str(example)))
    assert wattbench(*command).stdout.startswith(re.search(r"```text\n(.*?)```", PAGE, re.S)[1])
    terms = {"card_prices": {"h100": 2, "l4": 0.4}, "cards": {"l4": 6}}
    plan = json.loads(json.dumps(fleet_text.as_json(package.load(example).fleet(tmp_path / "demand.yaml", **terms))))
    # Two H100s and six L4s, of which each H100 holds 60 users of llama, and each L4 40 of qwen or half of 20 of llama.
    assert [(row["target"], row["copies"], row["cards"]) for row in plan["placements"]] == [
        ("llama.h100", 2, 2),
        ("llama.l4", 1, 2),
        ("qwen.l4", 4, 4),
    ]
    assert (plan["cards"], plan["kw"]) == (8, pytest.approx(1.2 + 0.14 + 0.28))
    assert plan["cost_per_year"] == pytest.approx(8760 * (2 * 2 + 6 * 0.4))
    failed = wattbench(*command, "--max-kw", 0.5)
    assert (failed.returncode, failed.stdout) == (1, "")
    assert "power cap of 0.5 kW (--max-kw) is too low; it needs 1.62 kW with these cards" in failed.stderr


def test_a_model_on_one_target_has_the_figures_that_size_gives(example):
    results, terms = package.load(example), {"spare": 0.2, "duty": 0.5, "kwh_price": 0.3, "card_prices": {"h100": 2}}
    plan = results.fleet(pd.DataFrame([{"Model": "LLAMA", "Users": 130}]), **terms)
    sized = results.size(users=130, **terms).set_index("name").loc["llama.h100"]
    assert chosen(plan) == {"llama.h100": sized["copies"]} == {"llama.h100": 3}
    assert [plan.kw, plan.mean_kw, plan.cost_per_year] == pytest.approx(sized[["peak_kw", "kw", "cost_per_year"]])
    assert plan.left_out == {"llama.l4": "l4 is in neither --cards nor --card-price"}


def test_too_few_cards_are_named(example):
    with pytest.raises(ImpossibleDemandError, match=r"--cards h100=1, l4=3\); it needs 2 h100 cards or 8 l4 cards"):
        package.load(example).fleet([{"model": "llama", "users": 130}], cards={"h100": 1, "l4": 3})


def test_what_is_invalid_wrong_or_unknown_never_wins(tmp_path):
    measured(tmp_path, "m.sound", 10)
    measured(tmp_path, "m.invalid", 100, valid=False, flags=["Throttled"], findings=["hot"])
    measured(tmp_path, "m.wrong", 100).answers("Builtin", ["no"] * 6, expected="yes")
    measured(tmp_path, "m.unjudged", 100, slo_percentile=None, slo_latency_s=None, slo_met=None)
    measured(tmp_path, "m.hidden", 100, devices=None)
    measured(tmp_path, "m.unmetered", 100, None)
    measured(tmp_path, "m.sliced", 100, flags=["SharedDevice"], findings=["MIG"])
    measured(tmp_path, "lost.invalid", 100, valid=False)
    results = package.load(tmp_path)
    plan = results.fleet([{"model": "m", "users": 25}], minimize="power")
    assert (chosen(plan), len(plan.left_out)) == ({"m.sound": 3}, 6)
    assert plan.placements["extrapolated"].all()
    with pytest.raises(ImpossibleDemandError, match=r"no target can serve lost\. lost.invalid: INVALID"):
        results.fleet([{"model": "lost", "users": 25}])


def test_copies_do_not_outdo_the_replicas_that_were_measured(tmp_path):
    measured(tmp_path, "m.x1", 10, accelerator="a")
    measured(tmp_path, "m.x8", 56, 3200, accelerator="a", replicas=8, devices=8)
    results = package.load(tmp_path)
    assert [results.fleet([{"model": "m", "users": users}]).cards for users in (10, 28, 56)] == [1, 4, 8]
    assert [results.size(users=users).set_index("name")["cards"]["m.x1"] for users in (10, 28, 56)] == [1, 4, 8]


@pytest.mark.parametrize(("slots", "copies"), [(7.8, 25), (6, 34)])
def test_without_an_slo_scaling_is_that_of_throughput_and_not_of_the_knees(tmp_path, slots, copies):
    loads = [1, 2, 4, 16, 32]  # of which 4 is the knee of both
    Series(tmp_path, "m.x1", accelerator="a").sweep(4, loads, slo_s=None)
    Series(tmp_path, "m.x2", accelerator="a", replicas=2, devices=2).sweep(slots, loads, slo_s=None)
    assert chosen(package.load(tmp_path).fleet([{"model": "m", "users": 100}])) == {"m.x1": copies}


def test_a_capacity_that_is_only_bounded_limits_copies_by_its_upper_end(tmp_path):
    measured(tmp_path, "m.x1", 10, accelerator="a")
    Series(tmp_path, "m.x8", accelerator="a", replicas=8, devices=8).sweep(24, [16, 41], service_s=5, slo_s=5.1)
    assert chosen(package.load(tmp_path).fleet([{"model": "m", "users": 40}])) == {"m.x1": 8}


def test_a_card_of_four_devices_is_bought_whole(tmp_path):
    measured(tmp_path, "m.ultra", 10, device_model="Cloud AI 100 Ultra")
    plan = package.load(tmp_path).fleet([{"model": "m", "users": 50}], card_prices={"ultra": 1})
    assert (chosen(plan), plan.cards, plan.cost_per_year) == ({"m.ultra": 5}, 2, 2 * 8760)


def test_a_target_on_several_nodes_counts_them_all(tmp_path):
    ultra = {"accelerator": "a", "device_model": "Cloud AI 100 Ultra"}
    measured(tmp_path, "m.x1", 10, 50, nodes=1, **ultra).attempt(configuration='{"variant": {}}')
    spread = measured(tmp_path, "m.x4", 40, 200, nodes=2, replicas=4, devices=4, **ultra)
    spread.attempt(configuration='{"variant": {"nodes": 2, "replicas": 2}}')
    results = package.load(tmp_path)
    assert results.scaling[["replicas", "nodes", "efficiency"]].to_numpy().tolist() == [[1, 1, 1], [4, 2, 1]]
    sized = results.size(users=80, card_prices={"a": 1}).set_index("name").loc["m.x4"]
    assert list(sized[["copies", "nodes", "devices", "cards", "peak_kw"]]) == [2, 4, 8, 4, 0.4]
    assert sized["cost_per_year"] == 4 * 8760
    assert chosen(results.fleet([{"model": "m", "users": 80}])) == {"m.x1": 8}  # on two cards, where m.x4 takes four


def test_each_model_has_its_own_shape_and_limits(tmp_path):
    measured(tmp_path, "a.gpu", 10, output_tokens=50)
    measured(tmp_path, "a.gpu", 5, output_tokens=100)
    measured(tmp_path, "b.gpu", 4, requests=60)  # its replies take 5 s at 4 users, and 6.25 s at 5
    results = package.load(tmp_path)
    rows = [{"model": "a", "users": 20, "outputTokens": 50}, {"model": "b", "users": 20}]
    assert chosen(results.fleet(rows)) == {"a.gpu": 2, "b.gpu": 5}
    rows = [rows[0] | {"outputTokens": 100}, rows[1] | {"latency": 7}]
    assert chosen(results.fleet(rows)) == {"a.gpu": 4, "b.gpu": 4}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("d.csv", "model,users,rate\na,1200,\nb,,2.5\nc,0,\n"),
        ("d.CSV", "\ufeffDemand for May\n\nModel;Users;Requests/s\r\na;1.200;\r\n;;\r\nb;;2,5\r\n"),
        ("d.yml", "demand:\n- {model: a, users: '1,200'}\n- {Model: b, requestsPerSecond: 2.5}"),
        ("d.json", '[{"model": "a", "users": 1200}, {"model": "b", "rate": 2.5, "users": null}]'),
    ],
)
def test_a_demand_reads_alike_however_it_was_saved(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    wishes = demand_file.read(tmp_path / name, pytest.fail)
    assert [(w.model, w.figures) for w in wishes] == [("a", {"users": 1200, "at": {}}), ("b", {"rate": 2.5, "at": {}})]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("d.csv", "model,users\nllama,5\nLlama,6", "line 3: llama is also in"),
        ("d.csv", "model,users\nllama,5\nTotal,5", "line 3: the results have no model named 'Total'; use llama, qwen"),
        ("d.csv", "model,users,rate\nllama,5,1", "line 2: give either users or rate, not both"),
        ("d.csv", "model,users\nllama,", "line 2: give either users or rate"),
        ("d.csv", "model,users\nllama,2.5", "users is '2.5'; give a whole number"),
        ("d.csv", "model,rate\nllama,1.250", "may be 1250 or 1.25"),
        ("d.yaml", "- model: llama\n- {model: qwen, user: 5}", "line 2: 'user' is not known"),
        ("d.yaml", "- {model: llama, users: 1.000}", "may be 1000 or 1"),
        ("d.yaml", "- {model: llama, users: -5}", "users is '-5'"),
        ("d.yaml", "llama: 5", "must be a list of rows"),
        ("d.yaml", "", "has no demand"),
    ],
)
def test_a_demand_that_cannot_be_read_says_where_and_why(example, tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=re.escape(message)):
        package.load(example).fleet(tmp_path / name)


def test_a_limit_in_milliseconds_is_not_passed_over(tmp_path):
    (path := tmp_path / "demand.csv").write_text("model,users,TTFT (ms)\nllama,100,500\n")
    assert demand_file.read(path, print)[0].figures["ttft"] == 0.5
