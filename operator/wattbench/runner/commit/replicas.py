"""Each replica's part in a cell."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import median

from wattbench.plan import Target
from wattbench.results.layout import Row
from wattbench.traffic.window import Window


def columns(window: Window, target: Target, nodes: Sequence[str], count: int) -> Row:
    """Of `count` URLs. A workflow's calls to other services belong to no replica."""
    elsewhere = {step.name for step in target.workload.steps or () if step.url}
    calls = [call for call in window.calls if call.ok and call.step not in elsewhere]
    if count < 2 or not calls:
        return {}
    latencies_s = defaultdict(list)
    for call in calls:
        latencies_s[call.replica].append(window.latency_s(call))
    each = [latencies_s[replica] for replica in range(count)]
    return {
        "replica_nodes": list(nodes) or None,
        "replica_shares": [len(own) / len(calls) for own in each],
        "replica_latency_s": [median(own) if own else None for own in each],
    }
