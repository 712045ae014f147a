"""Turns the flags of `wattbench tune` into a manifest."""

import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec

from wattbench.api.accelerators import GGUF_ENGINE, USUAL_ENGINE, EngineName, Vendor
from wattbench.api.errors import InputError
from wattbench.api.spec import BenchmarkRun
from wattbench.api.tune import Tune, Value
from wattbench.cli import flags as shared

_spelled = shared.speller(Vendor, EngineName, Tune.model_fields["objective"].annotation)
_PLACES = {
    r"^spec\.\S*(?=tune\.)| \(target \S+\)$": "",
    r"tune\.parameters\.(?=\S+:)": "--parameter ",
    r"tune\.parameters": "--parameter",
    r"tune\.maxLaunches": "--max-launches",
    r"tune\.objective": "--objective",
    r"^spec\.\S*\btune: ": "",
    r"^spec\.\S*\.(vendor|engine|command|args|devices|file)(\[\d+\])?(?=:)": r"--\1",
    r"^spec\.\S*\.maxModelLen|\bmaxModelLen\b": "--max-model-len",
    r"^spec\.models\S*\.accelerator(?=:)|^spec\.accelerators\S*(?=:)": "--engine",
    r"^spec\.models\S*(?=:)|`source`": "MODEL",
    r"\bserver\.command\b": "--command",
}


def manifest_of(flags: Mapping[str, Any]) -> tuple[dict[str, Any], BenchmarkRun]:
    source, vendor = flags["model"], _word(flags["vendor"])
    is_gguf = flags["file"] or source.lower().endswith(".gguf")
    engine = _word(flags["engine"]) or (GGUF_ENGINE if is_gguf else USUAL_ENGINE)
    parameters: dict[str, list[Value]] = {}
    for text in flags["parameter"] or ():
        name, equals, values = text.partition("=")
        if not equals or name in parameters:
            raise InputError(f"--parameter {name}: give it once, with its values, such as maxNumSeqs=32,64,128")
        parameters[name] = [_value(each.strip()) for each in values.split(",")]
    tune = _given(objective=_word(flags["objective"]), maxLaunches=flags["max_launches"], parameters=parameters or None)
    name = re.sub(r"[^a-z]", "", str(vendor).lower())[:20] or "a"
    variant = _given(name="tuned", accelerator=name, devices=flags["devices"], args=_words(flags, "args"), tune=tune)
    model = _given(source=source, file=flags["file"], maxModelLen=flags["max_model_len"], variants=[variant])
    server = _given(engine=engine, command=_words(flags, "command"))
    spec = {
        "accelerators": [{"name": name, "vendor": vendor, "server": server}],
        "models": [{"name": shared.model_name(source)} | model],
    }
    document, run, _ = shared.completed("tune", spec, flags, in_flags)
    return document, run


def in_flags(message: str) -> str:
    """The message with flags in place of the manifest's fields."""
    for place, flag in _PLACES.items():
        message = re.sub(place, flag, message, flags=re.MULTILINE)
    return shared.in_flags(message)


def _given(**fields: object) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value is not None}


def _word(text: str | None) -> str | None:
    return text and _spelled(text)


def _words(flags: Mapping[str, Any], flag: str) -> list[str] | None:
    try:
        return shlex.split(flags[flag] or "") or None
    except ValueError as error:
        raise InputError(f"--{flag}: {str(error).lower()}") from None


def _value(text: str) -> Value:
    if re.fullmatch(r"0\d+", text):  # 2,048 is not 2 and 48
        raise InputError(f"--parameter: {text} is not a value; write numbers with no thousands separator")
    with suppress(msgspec.DecodeError):
        value: Value = msgspec.json.decode(text, type=bool | int | float)
        return value
    return text
