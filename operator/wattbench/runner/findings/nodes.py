"""Did every node do its part, at the pace of the others and undisturbed?"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from wattbench.http.replies import Reply
from wattbench.runner.findings.finding import Finding
from wattbench.runner.findings.serving import by_replica
from wattbench.runner.team.calls import Team
from wattbench.traffic.window import Window

SLOWER = 1.2  # in the median
MOSTLY_SLOWER = 1.1  # in three requests of four
LEAST_REQUESTS = 8
_LIKE_LOAD = 1.1  # loads within about this factor count as the same
_LEAST_TO_COMPARE = 3


def of_hosts(own: Sequence[Finding], team: Team) -> list[Finding]:
    """With what the other pods found on their hosts. A flag stands once, with its gravest finding."""
    found = [*own] + [
        Finding(each.flag, f"on {link.node}: {each.text}", each.effect)
        for link, findings in zip(team.links, team.ask(list[Finding], "findings"), strict=True)
        for each in findings
    ]
    gravest: dict[str, Finding] = {}
    for each in found:
        if each.effect.value >= gravest.setdefault(each.flag, each).effect.value:
            gravest[each.flag] = each
    return list(gravest.values())


def of_pace(window: Window, nodes: Sequence[str], own_steps: set[str | None]) -> Iterator[Finding]:
    """A replica with more requests at once is rightly slower. So only requests that met a like load are compared."""
    counted = set(window.calls)
    paces: dict[object, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))  # by like load, then by node
    for replica, calls in by_replica(window, own_steps).items():
        for call, load in zip(calls, _loads(calls), strict=True):
            if call.ok and call in counted:
                like = call.step, call.request_class, bool(call.tpot_s), round(np.log(load) / np.log(_LIKE_LOAD))
                paces[like][nodes[replica]].append(call.tpot_s or call.end - call.sent)
    ratios: dict[str, list[float]] = defaultdict(list)
    for by_node in paces.values():
        usual = {node: float(np.median(own)) for node, own in by_node.items() if len(own) >= _LEAST_TO_COMPARE}
        for node, own in by_node.items():
            if others := [pace for other, pace in usual.items() if other != node]:
                ratios[node] += (np.array(own) / np.median(others)).tolist()
    slow = [
        f"{node} took {np.median(own):.2f} times as long"
        for node, own in sorted(ratios.items())
        if len(own) >= LEAST_REQUESTS and np.median(own) >= SLOWER and np.percentile(own, 25) >= MOSTLY_SLOWER
    ]
    if slow:
        yield Finding(
            "SlowNode",
            f"{' and '.join(slow)} as the other nodes under a like load, so the cell understates this hardware; "
            "check that node's power limit, cooling and neighbours, or keep off it with nodeSelector",
        )


def _loads(calls: Sequence[Reply]) -> list[float]:
    """For each call, how many were in flight on average while it was."""
    edges = np.array([[call.sent for call in calls], [call.end for call in calls]])
    order = edges.ravel().argsort()
    times, levels = edges.ravel()[order], np.where(order < len(calls), 1, -1).cumsum()
    area = np.concatenate([[0], (levels[:-1] * np.diff(times)).cumsum()])
    before, after = np.interp(edges, times, area)
    return list(np.maximum(1, (after - before) / np.maximum(edges[1] - edges[0], 1e-9)))
