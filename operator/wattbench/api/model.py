"""What every part of the resource has in common: strict parsing, camelCase names and bounded values."""

import hashlib
import json
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Annotated, Any, ClassVar, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema, model_validator
from pydantic.alias_generators import to_camel

T = TypeVar("T")
# What cannot work together: as a CEL rule for the API server, the same in Python, and the message of both.
Conflict = tuple[str, Callable[[Any], object], str]


class Model(BaseModel):
    """Refuses unknown fields and values of the wrong type, as the API server does."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        serialize_by_alias=True,
        extra="forbid",
        frozen=True,
        strict=True,
        allow_inf_nan=False,
        defer_build=True,
    )
    conflicts: ClassVar[Sequence[Conflict]] = ()

    def __init_subclass__(cls) -> None:
        if cls.conflicts:
            cls.model_config["json_schema_extra"] = rules(*((f"!({cel})", text) for cel, _, text in cls.conflicts))

    @model_validator(mode="after")
    def _has_no_conflict(self) -> Self:
        if message := next((text for _, applies, text in self.conflicts if applies(self)), None):
            raise ValueError(message)
        return self


def either(one: str, other: str) -> Conflict:
    """Exactly one of two fields must be given."""
    a, b = to_camel(one), to_camel(other)
    return (
        f"has(self.{a}) == has(self.{b})",
        lambda model: (getattr(model, one) is None) == (getattr(model, other) is None),
        f"give {a} or {b}, not both",
    )


def rules(*pairs: tuple[str, str]) -> dict[str, Any]:
    """Schema extras that make the API server check (CEL rule, message) pairs at apply time."""
    return {"x-kubernetes-validations": [{"rule": rule, "message": message} for rule, message in pairs]}


def digest(value: object, length: int) -> str:
    """Names Jobs and compiled models, so it must never change."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:length]


def keyed_by(key: str) -> Any:
    return Field(json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [key]})


def require_distinct(values: Iterable[Hashable]) -> None:
    seen = set()
    for value in values:
        if value in seen:
            raise ValueError(f"{value!r} appears twice; remove or change one")
        seen.add(value)


def _distinct(values: list[Any]) -> list[Any]:
    require_distinct(values)
    return values


def _distinct_names(items: list[Any]) -> list[Any]:
    require_distinct(item.name for item in items)
    return items


def _within_volume(path: str) -> str:
    if path.startswith("/") or ".." in path.split("/"):
        raise ValueError("must stay inside the volume; use a relative path without '..'")
    return path


Distinct = Annotated[list[T], AfterValidator(_distinct), Field(json_schema_extra={"x-kubernetes-list-type": "set"})]
Keyed = Annotated[list[T], AfterValidator(_distinct_names), keyed_by("name")]

Name = Annotated[str, Field(max_length=63, pattern=r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$")]
ObjectName = Annotated[str, Field(max_length=253, pattern=r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$")]
Word = Annotated[str, Field(max_length=253, pattern=r"^[A-Za-z0-9][-A-Za-z0-9_./]*$")]
Text = Annotated[str, Field(max_length=4096)]
VolumePath = Annotated[
    str,
    AfterValidator(_within_volume),
    Field(
        min_length=1,
        max_length=1024,
        json_schema_extra=rules(
            ("!self.startsWith('/') && !self.matches('(^|/)[.][.](/|$)')", "must be a relative path without '..'")
        ),
    ),
]

_QUANTITY = r"^[0-9]+(\.[0-9]+)?(m|k|[MGTP]|[KMGTP]i)?$"
Quantity = Annotated[
    str,
    Field(max_length=32, pattern=_QUANTITY),
    BeforeValidator(lambda value: str(value) if type(value) is int else value),
    # The pattern binds only a string, and the minimum only a number.
    WithJsonSchema({"anyOf": [{"type": "integer"}, {"type": "string"}], "pattern": _QUANTITY, "minimum": 0}),
]
