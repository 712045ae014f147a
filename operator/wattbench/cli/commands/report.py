from pathlib import Path
from typing import Annotated

import typer

from wattbench.cli import settings, sizing

_AT = settings.at(
    "The load to answer for, such as output_tokens=1024 or concurrency=16. "
    "Default: lengths that most targets measured, and each target's best concurrency or rate."
)


def command(
    folders: settings.Folders,
    out: Annotated[Path, typer.Option(metavar="FILE.html", help="The file to write.")] = Path("report.html"),
    at: Annotated[list[str] | None, _AT] = None,
    all_series: settings.AllSeries = False,
    users: sizing.Users = None,
    think: sizing.Think = None,
    rate: sizing.Rate = None,
    duty: sizing.Duty = sizing.ALWAYS,
    spare: sizing.Spare = sizing.NO_SPARE,
    ttft: sizing.Limit = None,
    tpot: sizing.Limit = None,
    latency: sizing.Limit = None,
    percentile: sizing.Percentile = None,
    kwh_price: sizing.KwhPrice = None,
    card_price: sizing.CardPrices = None,
    co2: sizing.Co2 = None,
) -> None:
    """Write the answer and its figures as one HTML file that works offline. --users or --rate adds sizing and cost."""
    demand, load = sizing.demand(locals()), settings.axes(at)

    from wattbench.analysis.results import Results

    print(f"Wrote {Results(folders, all_series=all_series).report(out, at=load, **demand)}")
