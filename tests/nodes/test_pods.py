"""Real runners and servers, as the pods of one Job."""

import json
import re
import signal
import socket
import sys

import httpx
import psutil
import pytest

from tests.capacity.services import command
from tests.conftest import SERVER
from tests.controller.plane import until
from tests.fakes import nvml
from tests.fakes.batching import Physics
from tests.nodes.pods import ADDRESS, STAND_IN, spread

ON_DEVICES = str(SERVER.parent / "bin/on-devices")


@pytest.fixture(scope="module")
def gpus(tmp_path_factory):
    return nvml.build(tmp_path_factory.mktemp("nvml")) | {"STANDIN_GPUS": "2", "STANDIN_GPU_SWING": "0.5"}


def servers_of(process):
    return [child for child in psutil.Process(process.pid).children(recursive=True) if "--api-key" in child.cmdline()]


def test_energy_is_of_one_window_whatever_the_clocks_say_and_a_slow_node_is_named(pods_of, gpus, tmp_path):
    paced = ["sh", "-c", 'exec "$@" --itl "$ITL"', "sh", ON_DEVICES, *STAND_IN]
    load = {"concurrency": [8], "minDurationSeconds": 2}
    pods = pods_of(spread(paced, "NVIDIA", [{"nodes": 2, "replicas": 2}], workload=load))
    pods.start(0, **gpus, ITL="0.02", STANDIN_STATE=str(tmp_path / "0"))
    pods.start(1, skew_s=-5.5, **gpus, ITL="0.04", STANDIN_STATE=str(tmp_path / "1"), STANDIN_GPU_BUSY_W="500")
    ((_, cell),) = pods.finish().iterrows()

    assert (cell.nodes, cell.replicas, cell.devices) == (2, 4, 4)
    start = cell.started_at.timestamp()
    assert cell.energy_j == pytest.approx(nvml.joules(2 * 300 + 2 * 500, 0.5, start, start + cell.duration_s), rel=0.02)
    assert set(pods.table("power").device) == {f"node{node}/{nvml.uuid(gpu)}" for node in (0, 1) for gpu in (0, 1)}
    assert list(cell.replica_nodes) == ["node0", "node0", "node1", "node1"]
    assert list(cell.replica_latency_s) == pytest.approx([0.16, 0.16, 0.3, 0.3], rel=0.15)
    assert list(cell.replica_shares) == pytest.approx([0.326, 0.326, 0.174, 0.174], abs=0.03)
    assert re.match(
        r"node1 took (1\.9|2\.0)\d times as long as the", cell.findings[list(cell["flags"]).index("SlowNode")]
    )


def test_losing_either_pod_voids_only_the_cell_in_hand_and_each_attempt_has_its_own_key(pods_of):
    pods = pods_of(spread([*STAND_IN, "--itl", "0.01"], workload={"repeats": 4, "minDurationSeconds": 0.5})).start_all()
    kept, keys = {}, set()
    for victim in (1, 0):
        until(lambda kept=kept: len(list(pods.results.glob("cells/*_*"))) > len(kept))
        (server,) = servers_of(pods.processes[1])
        server.suspend()  # as on a node that has gone silent, its requests hang
        kept = {path: path.read_bytes() for path in pods.results.glob("cells/*_*")}
        keys.add(server.cmdline()[server.cmdline().index("--api-key") + 1])
        if victim == 0:
            server.resume()
        pods.processes[victim].kill()
        pods.processes[victim].wait()
        pods.start(victim)

    cells = pods.finish()
    assert (sorted(cells.repeat), cells.requests_failed.sum()) == ([0, 1, 2, 3], 0)
    assert all(path.read_bytes() == content for path, content in kept.items())
    assert "gathering again, as the pod on node1 is gone" in pods.log()
    stored = [path.read_bytes() for path in pods.results.rglob("*") if path.is_file()]
    commands = str(pods.table("attempts").command.tolist())
    assert len(keys) == 2
    assert not any(key.encode() in each for key in keys for each in [*stored, commands.encode(), pods.log(1).encode()])


def test_a_server_that_dies_on_another_node_is_started_again_and_conversations_stay_on_their_replica(pods_of):
    chat = {"name": "chat", "inputTokens": 64, "outputTokens": 16, "turns": 4}
    load = {"api": "Chat", "mix": [chat], "outputTokens": None, "concurrency": [4], "repeats": 2}
    batcher = [*command(Physics(0.004, cache=10**6)), *ADDRESS]
    pods = pods_of(spread(batcher, workload=load)).start_all()
    until(lambda: "Measuring" in pods.log())
    (server,) = servers_of(pods.processes[1])
    url = "http://{}:{}/v1/completions".format(*server.cmdline()[-5:-2:2])
    assert httpx.post(url, json={}, trust_env=False).status_code == 401
    server.kill()

    cells = pods.finish()
    assert "starting again, as on node1, the server was killed" in pods.log()
    counters = pods.table("server_metrics").groupby(["repeat", "replica"])[
        ["prefix_cache_hits", "prefix_cache_queries"]
    ]
    hits, queries = (counters.max() - counters.min()).sum()
    reusable, prompts = pods.table("requests")[["reusable_tokens", "prompt_tokens"]].sum()
    assert reusable / prompts > 0.5
    assert hits / queries == pytest.approx(reusable / prompts, abs=0.06)
    assert "SlowNode" not in set(cells["flags"].explode())


def test_pods_that_wait_in_vain_end_their_job_and_a_caller_without_proof_is_not_one_of_them(pods_of):
    pods = pods_of(spread(variants=[{"nodes": 3}], scheduling={"gatherSeconds": 5}))
    pods.start(0)
    pods.start(2)
    card = until(lambda: next(pods.results.glob(".nodes/*-leader"), None))
    for greeting in (b"GET / HTTP/1.1\r\n\r\n", b'{"index": 1, "node": "other", "token": "of another Job"}\n'):
        with socket.create_connection(tuple(json.loads(card.read_text()))) as caller:
            caller.sendall(greeting)
            assert caller.recv(100) == b""
    assert [(pods.outcome(index)["code"], pods.outcome(index)["reason"]) for index in (0, 2)] == [
        (3, "NodesMissing")
    ] * 2
    assert "only 2 of 3 pods had joined after 5 s, on node0, node2" in pods.outcome()["message"]
    assert not list(pods.results.glob(".nodes/*"))


def test_pods_that_are_all_told_to_stop_do_not_wait_for_each_other(pods_of):
    pods = pods_of(spread(workload={"minDurationSeconds": 60})).start_all()
    until(lambda: "Measuring" in pods.log())
    servers = [server for process in pods.processes.values() for server in servers_of(process)]
    for process in pods.processes.values():
        process.send_signal(signal.SIGTERM)
    assert [pods.outcome(index)["reason"] for index in (0, 1)] == ["Interrupted"] * 2
    assert not any(server.is_running() for server in servers)


@pytest.mark.parametrize(
    ("faults", "server", "reason", "message"),
    [
        ("gh200", STAND_IN, "NodesDiffer", r"node0 has .*Stand-in GPU.* node1 has .*GH200"),
        ("no-driver", STAND_IN, "AcceleratorMissing", "^on node1: "),
        (
            "",
            [sys.executable, str(SERVER), *ADDRESS[:4], "--unheeded={key}"],
            "ServerUnprotected",
            "without the API key",
        ),
    ],
)
def test_what_would_give_a_wrong_number_or_an_open_server_fails(
    pods_of, gpus, tmp_path, faults, server, reason, message
):
    pods = pods_of(spread(server, "NVIDIA"))
    pods.start(0, **gpus, STANDIN_STATE=str(tmp_path / "0"))
    pods.start(1, **gpus, STANDIN_STATE=str(tmp_path / "1"), STANDIN_FAULTS=faults)
    assert pods.outcome()["reason"] == reason
    assert re.search(message, pods.outcome()["message"])
