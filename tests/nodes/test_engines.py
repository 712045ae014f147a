"""What changes in a launch on several nodes, and what cannot be launched there."""

import pytest

from tests.engines.test_launch import serving, started
from tests.nodes.pods import spread
from wattbench.api.errors import InputError
from wattbench.api.spec import BenchmarkRun
from wattbench.cli.local import run_here


@pytest.mark.parametrize(
    ("engine", "variable"), [("vLLM", "VLLM_API_KEY"), ("LlamaCpp", "LLAMA_API_KEY"), ("SGLang", None)]
)
def test_each_engine_listens_on_the_pods_address_and_gets_the_attempts_key(engine, variable):
    env = [{"name": "VLLM_API_KEY", "value": "the user's"}]
    target = serving(accelerator={"server": {"engine": engine}}, nodes=2, env=env)
    command = started(target.per_node, host="127.0.0.2", key="made")
    assert "--host 127.0.0.2 " in " ".join(command.argv)
    assert command.env[variable] == "made" if variable else "--api-key=made" in command.argv


def test_devices_count_over_all_nodes_and_need_only_fit_one():
    target = serving(accelerator={"devicesPerNode": 8}, nodes=4, replicas=4, devices=2)
    assert (target.devices, target.replicas, target.per_node.devices) == (32, 16, 8)


def test_a_local_run_is_refused_before_any_target_is_launched(tmp_path):
    run = BenchmarkRun.model_validate(spread(variants=[{}, {"nodes": 2}]))
    with pytest.raises(InputError, match=r"tiny\.v1: `nodes: 2` needs a cluster"):
        run_here(run, tmp_path, tmp_path / "out", [], fresh=False)
    assert not (tmp_path / "out").exists()
