"""The report's section on what saturates first."""

from collections.abc import Iterator, Sequence

from wattbench.analysis.report.section import Section, Table, table
from wattbench.analysis.report.views import Row, View, place
from wattbench.analysis.text import exact, number, percent, remarks, word


def _tables(shown: Sequence[View]) -> Iterator[Table]:
    def rows(view: View) -> Iterator[Row]:
        for name, (row, *_) in view.at_shape("saturation").items():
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
