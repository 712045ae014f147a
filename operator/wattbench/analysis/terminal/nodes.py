"""The summary's section on targets that span several nodes."""

from statistics import fmean

import pandas as pd

from wattbench.analysis.derive.evidence import LEVELS
from wattbench.analysis.derive.points import LOAD, in_means
from wattbench.analysis.frames import Row, groups, records
from wattbench.analysis.text import Column, Part, exact, number, percent, section, word


def nodes_text(cells: pd.DataFrame) -> list[Part]:
    """How evenly the nodes shared the load of these cells."""
    cells = cells[in_means(cells) & (cells["nodes"] > 1) & cells["replica_nodes"].notna()]
    wanted = ["name", *LOAD, "valid", "replica_nodes", "replica_shares", "replica_latency_s"]
    if not (loads := groups(records(cells, wanted), ["name", *LOAD])):
        return []
    rows = pd.DataFrame([row for repeats in loads for row in _nodes(repeats)])
    columns: dict[str, Column] = {
        "node": ("node", word),
        "replicas": ("replicas", exact),
        "requests": ("share", percent),
        "latency s": ("latency_s", number),
    }
    return section("Nodes, at the capacity where there is one (median latency)", rows, columns, at=LEVELS)


def _nodes(repeats: list[Row]) -> list[Row]:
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
