"""Which node is called slow, on made-up times."""

import random

import pytest

from tests.runner.test_false_alarms import window_of
from wattbench.runner.findings import nodes


def slow_nodes(users, slowness, seed, spread=0.1):
    """Each replica has a node and some users to itself. Its pace falls with them, as on a CPU."""
    chance, times, replicas = random.Random(seed), [], []
    for replica, (count, factor) in enumerate(zip(users, slowness, strict=True)):
        for _ in range(count):
            now = chance.random()
            while now < 25 * count:
                times.append((now, now := now + count * factor * chance.lognormvariate(0, spread)))
                replicas.append(replica)
    window = window_of(times)
    for reply, replica in zip(window.everything, replicas, strict=True):
        reply.replica = replica
    text = " ".join(finding.text for finding in nodes.of_pace(window, [f"n{n}" for n in range(len(users))], {None}))
    return [replica for replica in range(len(users)) if f"n{replica} took" in text]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("users", "slowness", "spread", "slow"),
    [
        ([4, 4], [1, 1.4], 0.1, [1]),
        ([4, 4, 4, 4], [1.5, 1, 1, 1.5], 0.1, [0, 3]),
        ([4, 4, 4, 4], [1, 1, 0.7, 1], 0.1, []),  # one that is fast does not make the others slow
        ([2, 1], [1, 1], 0.1, []),  # it was given more users
        ([4, 3], [1, 1], 0.1, []),
        ([1, 1, 1, 1], [1, 1, 1, 1], 0.6, []),  # the requests differ, and the nodes do not
    ],
)
def test_only_a_node_that_is_slower_under_a_like_load_is_named(users, slowness, spread, slow, seed):
    assert slow_nodes(users, slowness, seed, spread) == slow
