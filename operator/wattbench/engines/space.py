"""The settings that a tune may try, and the variant that each stands for. Pure.

A parameter is a field of the variant, by its name in the manifest, or a flag of the engine.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Generic, TypeVar

from pydantic import ValidationError
from pydantic.alias_generators import to_snake

from wattbench.api.errors import InputError
from wattbench.api.serving import Serving
from wattbench.api.spec import Variant
from wattbench.api.tune import Value
from wattbench.engines import launch, qualcomm
from wattbench.engines.arguments import Arguments

S = TypeVar("S", bound=Serving)
Setting = Mapping[str, Value | None]  # None leaves a parameter as the variant has it

FIELDS = ("replicas", "maxNumSeqs", "kvCacheDtype", "dtype", "quantization")
_FLAG = re.compile(r"--?[A-Za-z][-\w]*")
_ONE_COMPILE_EACH = (
    "on Cloud AI 100, {} a compile for each value, which takes too long to hold a node for; "
    "list those settings as variants, which are compiled beforehand"
)


class Space(Generic[S]):
    """`serving` has been checked, and `written` is its variant as the manifest has it."""

    def __init__(self, serving: S, written: Variant, *, generates: bool = True) -> None:
        self._serving, self._written, self._generates = serving, written, generates
        self._engine = engine = launch.engine_of(serving)
        self._total = written.devices * written.replicas
        given = written.tune and written.tune.parameters
        self.values: dict[str, list[Value]] = given or engine.space(serving, generates=generates)
        splits: list[Value] = [count for count in range(1, self._total + 1) if serving.devices and self._splits(count)]
        if not given and self.values and len(splits) > 1:
            self.values = {"replicas": splits} | self.values

    @property
    def start(self) -> Setting:
        """The variant's own values, spelled as in the lists where those have them."""
        return {name: self._own(name) for name in self.values}

    def check(self) -> None:
        """Raises InputError, starting with the field's name, for a parameter or a value that cannot be tried."""
        if not self._serving.launches:
            raise InputError("tune: an endpoint is already running, so its settings cannot be changed; remove it")
        if not self.values:
            why = _ONE_COMPILE_EACH.format("the usual settings need") if self._engine.compiles else None
            raise InputError(f"tune: {why or 'this engine has no usual settings; list its flags in tune.parameters'}")
        meant: dict[str, str] = {}
        for name, values in self.values.items():
            try:
                if (other := meant.setdefault(self._flag(name), name)) != name:
                    raise InputError(f"is the same setting as {other}; remove one")
                for value in values:
                    self.serving({name: value})
            except InputError as error:
                raise InputError(f"tune.parameters.{name}: {str(error).removeprefix('args: ')}") from None
        if all(values == [self._own(name)] for name, values in self.values.items()):
            raise InputError("tune.parameters: these are the variant's own settings; add other values to try")

    def allows(self, setting: Setting) -> bool:
        """Values that work alone may not work together."""
        with suppress(InputError):
            return bool(self.serving(setting))
        return False

    def serving(self, setting: Setting) -> S:
        """As the server will have it."""
        changed = self._serving.model_copy(update={"variant": self.variant(setting)})
        found = launch.check(changed, generates=self._generates)
        if self._engine.compiles and qualcomm.compile_options(found) != qualcomm.compile_options(self._serving):
            raise InputError(_ONE_COMPILE_EACH.format("it needs"))
        return found

    def variant(self, setting: Setting) -> Variant:
        """As the user would write it."""
        fields = self._written.model_dump(exclude={"tune"})
        for name, value in setting.items():
            if value is not None and str(value) != str(self._own(name)):
                fields |= self._split(value) if name == "replicas" else self._set(name, value, fields["args"])
        try:
            return Variant.model_validate(fields)
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(f"cannot be {fault['input']!r}: {fault['msg'].lower()}") from None

    def words(self, name: str) -> list[str]:
        """The parameter's flag with each of its values in turn. Empty if no flag of the engine stands for it."""
        flag = self._flag(name) if name in FIELDS else name
        values = [each for each in self.values[name] if flag not in FIELDS and (name == flag or each != "auto")]
        return [word for each in values for word in _words(flag, each)]

    def _splits(self, replicas: int) -> bool:
        return self._total % replicas == 0 and self.allows({"replicas": replicas})

    def _split(self, replicas: Value) -> dict[str, Any]:
        if type(replicas) is not int or replicas < 1 or not self._serving.devices:
            return {"replicas": replicas}
        if self._total % replicas:
            raise InputError(f"{replicas} replicas cannot share the variant's {self._total} devices evenly; remove it")
        return {"replicas": replicas, "devices": self._total // replicas}

    def _set(self, name: str, value: Value, args: list[str]) -> dict[str, Any]:
        """The model's and the accelerator's arguments stay, so a flag of theirs is given again: the last counts."""
        flag, syntax = self._flag(name), self._engine.syntax
        args = syntax.without(flag, args)
        others = self._serving.model_copy(update={"variant": self._written.model_copy(update={"args": []})})
        is_inherited = Arguments(others, syntax).has(flag)
        if value is False and is_inherited:
            raise InputError("cannot be left out, as the model or the accelerator gives it; move it to the variant")
        if name in FIELDS:
            return {
                name: None if value == "auto" else value,
                "args": [*args, flag, str(value)] if is_inherited else args,
            }
        fields = {field: None} if (field := self._field(name)) else {}
        return fields | {"args": [*args, *_words(name, value)]}

    def _flag(self, name: str) -> str:
        syntax = self._engine.syntax
        if _FLAG.fullmatch(name):
            return syntax.canonical(name)
        if name not in FIELDS:
            hint = "the total of devices stays, so tune replicas" if name == "devices" else f"use {', '.join(FIELDS)}"
            raise InputError(f"cannot be tuned; {hint}, or a flag of the engine with its dashes")
        if name != "replicas" and not self._engine.needs_weights:
            raise InputError("would have no effect on a Custom engine; tune its own flag")
        return syntax.fields.get(to_snake(name), name)

    def _field(self, name: str) -> str | None:
        """The field that the parameter is, or that its flag stands for."""
        flags = self._engine.syntax.fields if self._engine.needs_weights else {}
        return next((each for each in FIELDS if each == name or flags.get(to_snake(each)) == self._flag(name)), None)

    def _own(self, name: str) -> Value | None:
        values = self.values.get(name, [])
        if field := self._field(name):
            own: Value | None = getattr(self._serving.variant, to_snake(field))
            return "auto" if own is None and "auto" in values else own
        word = Arguments(self._serving, self._engine.syntax).get(self._flag(name))
        if not word:
            return word == "" if any(isinstance(value, bool) for value in values) else None
        numbers = (kind(word) for kind, form in ((int, r"-?\d+"), (float, r"\d*\.\d+")) if re.fullmatch(form, word))
        return word if word in values else next(numbers, word)


def _words(flag: str, value: Value) -> list[str]:
    return [flag] * value if isinstance(value, bool) else [flag, str(value)]
