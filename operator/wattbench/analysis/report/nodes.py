"""How the requests of a target on several nodes were spread over them."""

from collections.abc import Iterator, Sequence

from wattbench.analysis.derive import nodes
from wattbench.analysis.report.section import Section, Table, table
from wattbench.analysis.report.views import Row, View, place
from wattbench.analysis.text import exact, number, percent, word


def _tables(shown: Sequence[View]) -> Iterator[Table]:
    def rows(view: View) -> Iterator[Row]:
        for name in view.targets:
            if view.targets[name]["nodes"] > 1 and (cell := view.typical_cell(name)):
                yield from ({"Target": name, "At": place(cell), **row} for row in _nodes(cell))

    caption = "Each node during one cell, at the target's best load"
    return table(caption, shown, rows, "At,Node", folded=sum(len(view.targets) for view in shown) > 12)


def _nodes(cell: Row) -> Iterator[Row]:
    if cell["replica_nodes"] is None:
        return
    for row in nodes.shares([cell]):
        yield {
            "Node": word(row["node"]),
            "Replicas": exact(row["replicas"]),
            "Share of requests": percent(row["share"]),
            "Median latency, s": number(row["latency_s"]),
            "Notes": "" if cell["valid"] else "INVALID",
        }


SECTION = Section(
    "nodes",
    "Nodes",
    "Targets on several nodes",
    "Elsewhere in this report, devices, throughput and power are totals over all of a target's nodes. Here, a node's "
    "latency is the mean of its replicas' medians.",
    tables=_tables,
)
