"""Each node's part in a load. Pure."""

from statistics import fmean

import pandas as pd

from wattbench.analysis.frames import Row, groups


def shares(repeats: list[Row]) -> list[Row]:
    """A resumed target may have had other nodes for some repeats, so each node's means are over its own."""
    replicas = [
        {"repeat": repeat, "node": node, "share": share, "latency_s": latency_s}
        for repeat, cell in enumerate(repeats)
        for node, share, latency_s in zip(
            cell["replica_nodes"], cell["replica_shares"], cell["replica_latency_s"], strict=True
        )
    ]
    rows = []
    for own in groups(replicas, ["node"]):
        times = [each["latency_s"] for each in own if pd.notna(each["latency_s"])]
        cells = len({each["repeat"] for each in own})
        figures = {"replicas": len(own) / cells, "share": sum(each["share"] for each in own) / cells}
        rows.append(repeats[0] | figures | {"node": own[0]["node"], "latency_s": fmean(times) if times else None})
    return rows
