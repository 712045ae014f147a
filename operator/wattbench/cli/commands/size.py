import json
from typing import Annotated

import typer

from wattbench.cli import settings, sizing

_AT = settings.at("The shape of request, such as output_tokens=1024. Default: one that most targets measured.")


def command(
    folders: settings.Folders,
    users: sizing.Users = None,
    think: sizing.Think = None,
    rate: sizing.Rate = None,
    duty: sizing.Duty = sizing.ALWAYS,
    spare: sizing.Spare = sizing.NO_SPARE,
    at: Annotated[list[str] | None, _AT] = None,
    ttft: sizing.Limit = None,
    tpot: sizing.Limit = None,
    latency: sizing.Limit = None,
    percentile: sizing.Percentile = None,
    kwh_price: sizing.KwhPrice = None,
    card_price: sizing.CardPrices = None,
    co2: sizing.Co2 = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Work out the replicas, devices, power and cost that each target needs for a demand."""
    given = sizing.demand(locals())

    from dataclasses import asdict

    from wattbench.analysis.sizing.demand import Demand

    demand = Demand(**given, at=settings.axes(at))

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
