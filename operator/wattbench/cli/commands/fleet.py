import json
from pathlib import Path
from typing import Annotated

import typer

from wattbench.cli import settings, sizing

_AT = settings.at("The shape of request, where a row gives none. Default: one that most of a model's targets measured.")


def command(
    folders: settings.Folders,
    demand: Annotated[
        Path, typer.Option(metavar="FILE", help="YAML or CSV, with a model and its users or rate in each row.")
    ],
    minimize: Annotated[
        str | None, typer.Option(metavar="cost|power|cards", help="Default: cost if there is a price, or else cards.")
    ] = None,
    max_kw: Annotated[float | None, typer.Option(help="The most that the cards may draw at full load.")] = None,
    cards: Annotated[
        list[str] | None, typer.Option(metavar="ACCELERATOR=N", help="The most cards of a kind that the plan may use.")
    ] = None,
    card_price: sizing.CardPrices = None,
    kwh_price: sizing.KwhPrice = None,
    duty: sizing.Duty = sizing.ALWAYS,
    spare: sizing.Spare = sizing.NO_SPARE,
    at: Annotated[list[str] | None, _AT] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Choose the targets and copies that serve many models for the least cost, power or cards."""
    from wattbench.analysis import text
    from wattbench.analysis.results import Results
    from wattbench.analysis.sizing import fleet, fleet_text

    terms = fleet.Terms(
        minimize=minimize,
        max_kw=max_kw,
        cards=settings.numbers("--cards", cards, "ACCELERATOR=N, such as a100=8"),
        card_prices=sizing.card_prices(card_price),
        kwh_price=kwh_price,
        duty=settings.share("--duty", duty),
        spare=settings.share("--spare", spare),
        at=settings.axes(at),
    )
    plan = fleet.fleet(Results(folders), demand, terms)
    print(json.dumps(fleet_text.as_json(plan), indent=2) if as_json else fleet_text.plain(plan, text.terminal_width()))
