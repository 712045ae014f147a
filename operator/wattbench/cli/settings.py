"""Forms of option that several commands share."""

import re
from collections.abc import Iterable
from typing import Annotated, Any

import typer

from wattbench.api.errors import InputError

Folders = Annotated[list[str], typer.Argument(metavar="DIR...", help="Results folders or object-store URLs.")]
Fresh = Annotated[bool, typer.Option("--fresh", help="Measure anew, beside the results that are there.")]
AllSeries = Annotated[bool, typer.Option("--all-series", help="Also show earlier series, each apart.")]


def at(meaning: str) -> Any:
    return typer.Option(metavar="AXIS=VALUE", help=meaning)


def numbers(option: str, values: Iterable[str] | None, form: str) -> dict[str, float]:
    """From `NAME=NUMBER`, repeated or with commas between."""
    found = {}
    for setting in (setting for value in values or () for setting in value.split(",")):
        name, _, number = setting.partition("=")
        try:
            found[name.strip()] = float(number)
        except ValueError:
            raise InputError(f"{option} {setting}: expected {form}") from None
    return found


def axes(values: Iterable[str] | None) -> dict[str, float]:
    """The manifest's spelling of an axis is accepted too."""
    from pydantic.alias_generators import to_snake

    given = numbers("--at", values, "AXIS=NUMBER, such as output_tokens=200")
    names = {"requests_per_second": "offered_requests_per_s", "speed": "trace_speed"}
    return {names.get(to_snake(axis), to_snake(axis)): value for axis, value in given.items()}


def share(option: str, value: str) -> float:
    try:
        return float(value.removesuffix("%")) / (100 if value.endswith("%") else 1)
    except ValueError:
        raise InputError(f"{option} {value}: expected a share, such as 0.25 or 25%") from None


def is_run_name(text: str) -> bool:
    return bool(re.fullmatch(r"[a-z0-9][-a-z0-9.]{0,62}", text))
