"""How the requests of a target on several nodes were spread over them."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from wattbench.analysis.report.section import Section, Table, table
from wattbench.analysis.report.views import Row, View, is_known, place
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
    replicas = list(zip(cell["replica_nodes"], cell["replica_shares"], cell["replica_latency_s"], strict=True))
    for node in dict.fromkeys(cell["replica_nodes"]):
        shares, medians = zip(*(figures for where, *figures in replicas if where == node), strict=True)
        known = list(filter(is_known, medians))
        yield {
            "Node": word(node),
            "Replicas": exact(len(shares)),
            "Share of requests": percent(sum(shares)),
            "Median latency, s": number(fmean(known) if known else None),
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
