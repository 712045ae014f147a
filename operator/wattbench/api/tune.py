"""`tune` on a variant: a search for the server settings at which it does best."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, PlainValidator, WithJsonSchema

from wattbench.api.model import Model, require_distinct

Value = bool | int | float | str
_MOST_CHARACTERS = 4096
_ONE_VALUE = {"type": ["string", "number", "boolean"], "description": "A value to try."}


def _value(given: object) -> Value:
    if not isinstance(given, Value) or str(given) in ("", "nan", "inf", "-inf") or len(str(given)) > _MOST_CHARACTERS:
        raise ValueError("expected a number, true, false or a short text; write JSON as text, in quotes")
    return given


def _distinct(values: list[Value]) -> list[Value]:
    require_distinct(map(str, values))
    return values


Values = Annotated[
    list[Annotated[Value, PlainValidator(_value), WithJsonSchema(_ONE_VALUE)]],
    Field(min_length=1, max_length=64),
    AfterValidator(_distinct),
]


class Tune(Model):
    objective: Literal["Goodput", "Efficiency"] = "Goodput"
    """What to raise, at the highest load within the SLO: good requests a second, or good tokens per joule."""
    max_launches: int = Field(20, ge=4, le=200)
    """Most times that the server is started, with the two launches that confirm the result."""
    parameters: Annotated[dict[str, Values], Field(min_length=1, max_length=16)] | None = None
    """The values to try for each of replicas, maxNumSeqs, kvCacheDtype, dtype, quantization, or a flag of the engine.
    Replicas share the variant's devices, whose total stays. For a flag with no value, give true and false. Default:
    the engine's usual settings."""
