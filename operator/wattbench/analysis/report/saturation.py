"""The report's section on what saturates first."""

from collections.abc import Iterator, Sequence

from wattbench.analysis.derive.saturation import saturation
from wattbench.analysis.frames import records
from wattbench.analysis.report.section import Section, Table, table
from wattbench.analysis.report.views import Row, View, by_name, is_at, place
from wattbench.analysis.text import exact, number, percent, remarks, word


def _tables(shown: Sequence[View]) -> Iterator[Table]:
    # Raw readings are slow to open, so only the shapes of request that are shown are worked out.
    results, shapes = shown[0].results, {name: view.shape for view in shown for name in view.capacity}
    capacity = results.capacity
    capacity = capacity.loc[[row["name"] in shapes and is_at(row, shapes[row["name"]]) for row in records(capacity)]]
    first = by_name(saturation(results, results.selection, results.points, capacity))

    def rows(view: View) -> Iterator[Row]:
        for name, (row, *_) in ((name, first[name]) for name in view.targets if name in first):
            yield {
                "Target": name,
                "At": place({row["axis"]: row["load"]}),
                "Saturated": word(row["component"]),
                "Busy": percent(row["utilization"]),
                "Full from": exact(row["full_from"]),
                "Delay grew in": word(row["delayed"]),
                "Added seconds": number(row["added_s"]),
                "Share of the growth": percent(row["added_share"]),
                "Notes": remarks(row["note"]),
            }

    return table("At the first load beyond the capacity or the knee", shown, rows, "At,Saturated,Delay grew in")


SECTION = Section(
    "saturation",
    "Saturation",
    "What saturates first",
    "A component is saturated when one of its devices is busy 90% of the time. The delay is the step, or the phase of "
    "a request, that took most of the latency added since the lightest load.",
    tables=_tables,
)
