"""The summary's section on targets that span several nodes."""

import pandas as pd

from wattbench.analysis.derive import nodes
from wattbench.analysis.derive.evidence import LEVELS
from wattbench.analysis.derive.points import LOAD, in_means
from wattbench.analysis.frames import groups, records
from wattbench.analysis.text import Column, Part, exact, number, percent, section, word


def nodes_text(cells: pd.DataFrame) -> list[Part]:
    """How evenly the nodes shared the load of these cells."""
    cells = cells[in_means(cells) & (cells["nodes"] > 1) & cells["replica_nodes"].notna()]
    wanted = ["name", *LOAD, "valid", "replica_nodes", "replica_shares", "replica_latency_s"]
    if not (loads := groups(records(cells, wanted), ["name", *LOAD])):
        return []
    rows = pd.DataFrame([row for repeats in loads for row in nodes.shares(repeats)])
    columns: dict[str, Column] = {
        "node": ("node", word),
        "replicas": ("replicas", exact),
        "requests": ("share", percent),
        "latency s": ("latency_s", number),
    }
    return section("Nodes, at the capacity where there is one (median latency)", rows, columns, at=LEVELS)
