"""The options that `size`, `fleet` and `report` share."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any

import typer

from wattbench.cli import settings

Users = Annotated[int | None, typer.Option(help="Users. With no think time, each has a request in flight.")]
Think = Annotated[
    float | None, typer.Option(metavar="SECONDS", help="A user's pause after each reply. Default: as measured.")
]
Rate = Annotated[float | None, typer.Option(help="Requests a second, in place of --users.")]
Limit = Annotated[float | None, typer.Option(help="A limit in seconds to size for. The run's other limits stay.")]
Percentile = Annotated[
    float | None, typer.Option(help="The percentage of requests within the limits. Default: the run's, or 95.")
]
Co2 = Annotated[float | None, typer.Option(help="Grams of CO2 for each kWh.")]
Duty = Annotated[str, typer.Option(metavar="SHARE", help="The part of the year under that demand; the rest is idle.")]
Spare = Annotated[str, typer.Option(metavar="SHARE", help="Capacity to add beyond the demand.")]
ALWAYS, NO_SPARE = "100%", "0%"
KwhPrice = Annotated[float | None, typer.Option(help="The price of a kWh.")]
CardPrices = Annotated[
    list[str] | None,
    typer.Option(
        metavar="ACCELERATOR=PRICE", help="The price of a card for an hour; of a replica, where there is no card."
    ),
]


def card_prices(values: Iterable[str] | None) -> dict[str, float]:
    return settings.numbers("--card-price", values, "ACCELERATOR=PRICE, such as a100=1.80")


def demand(options: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords of a `Demand` that these options change from their defaults."""
    plain = ("users", "think", "rate", "ttft", "tpot", "latency", "percentile", "kwh_price", "co2")
    found = {name: options[name] for name in plain} | {"card_prices": card_prices(options["card_price"]) or None}
    for name, usual in {"duty": ALWAYS, "spare": NO_SPARE}.items():
        found[name] = None if options[name] == usual else settings.share(f"--{name}", options[name])
    return {name: value for name, value in found.items() if value is not None}
