import json
from typing import Annotated

import typer

from wattbench.cli import settings, sizing

_AT = settings.at("The shape of request, such as output_tokens=1024. Default: one that most targets measured.")


def command(
    folders: settings.Folders,
    users: Annotated[int | None, typer.Option(help="Users. With no think time, each has a request in flight.")] = None,
    think: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="A user's pause after each reply. Default: as measured.")
    ] = None,
    rate: Annotated[float | None, typer.Option(help="Requests a second, in place of --users.")] = None,
    duty: sizing.Duty = "100%",
    spare: sizing.Spare = "0%",
    at: Annotated[list[str] | None, _AT] = None,
    ttft: Annotated[float | None, typer.Option(help="Limit in seconds. The run's other limits stay.")] = None,
    tpot: Annotated[float | None, typer.Option(help="Limit in seconds.")] = None,
    latency: Annotated[float | None, typer.Option(help="Limit in seconds.")] = None,
    percentile: Annotated[
        float | None, typer.Option(help="The percentage of requests within the limits. Default: the run's, or 95.")
    ] = None,
    kwh_price: sizing.KwhPrice = None,
    card_price: sizing.CardPrices = None,
    co2: Annotated[float | None, typer.Option(help="Grams of CO2 for each kWh.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Work out the replicas, devices, power and cost that each target needs for a demand."""
    from dataclasses import asdict

    from wattbench.analysis.sizing.demand import Demand

    demand = Demand(
        users=users,
        think=think,
        rate=rate,
        duty=settings.share("--duty", duty),
        spare=settings.share("--spare", spare),
        at=settings.axes(at),
        ttft=ttft,
        tpot=tpot,
        latency=latency,
        percentile=percentile,
        kwh_price=kwh_price,
        card_prices=sizing.card_prices(card_price),
        co2=co2,
    )

    from wattbench.analysis import frames, text
    from wattbench.analysis.derive import study
    from wattbench.analysis.results import Results
    from wattbench.analysis.sizing import size, size_text

    results = Results(folders)
    table, warnings = size.size(results, demand), study.unlike(results.targets)
    if as_json:
        notes = [*warnings, *size_text.assumptions(table, demand)]
        print(json.dumps({"demand": asdict(demand), "targets": frames.records(table), "notes": notes}, indent=2))
    else:
        print(size_text.plain(table, demand, warnings, text.terminal_width()))
