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
    duty: sizing.Duty = "100%",
    spare: sizing.Spare = "0%",
    ttft: sizing.Limit = None,
    tpot: sizing.Limit = None,
    latency: sizing.Limit = None,
    percentile: sizing.Percentile = None,
    kwh_price: sizing.KwhPrice = None,
    card_price: sizing.CardPrices = None,
    co2: sizing.Co2 = None,
) -> None:
    """Write the answer and its figures as one HTML file that works offline. --users or --rate adds sizing and cost."""
    load = settings.axes(at)
    options = {
        "users": users,
        "think": think,
        "rate": rate,
        "kwh_price": kwh_price,
        "co2": co2,
        "ttft": ttft,
        "tpot": tpot,
        "latency": latency,
        "percentile": percentile,
        "duty": None if duty == "100%" else settings.share("--duty", duty),
        "spare": None if spare == "0%" else settings.share("--spare", spare),
        "card_prices": sizing.card_prices(card_price) or None,
    }
    demand = {name: value for name, value in options.items() if value is not None}

    from wattbench.analysis.results import Results

    print(f"Wrote {Results(folders, all_series=all_series).report(out, at=load, **demand)}")
