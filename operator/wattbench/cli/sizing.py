"""The options that `size` and `fleet` share."""

from collections.abc import Iterable
from typing import Annotated

import typer

from wattbench.cli import settings

Duty = Annotated[str, typer.Option(metavar="SHARE", help="The part of the year under that demand; the rest is idle.")]
Spare = Annotated[str, typer.Option(metavar="SHARE", help="Capacity to add beyond the demand.")]
KwhPrice = Annotated[float | None, typer.Option(help="The price of a kWh.")]
CardPrices = Annotated[
    list[str] | None,
    typer.Option(
        metavar="ACCELERATOR=PRICE", help="The price of a card for an hour; of a replica, where there is no card."
    ),
]


def card_prices(values: Iterable[str] | None) -> dict[str, float]:
    return settings.numbers("--card-price", values, "ACCELERATOR=PRICE, such as a100=1.80")
