"""A tune's rows in `launches`. Secrets are masked as they are stored, and settings are read back as they were."""

import json

from wattbench.api.errors import TargetError
from wattbench.api.tune import Value
from wattbench.plan import Target
from wattbench.results.layout import Row
from wattbench.results.store import Store
from wattbench.runner.redaction import Redactor
from wattbench.runner.secrets import secret_values

_JSON, _TEXT = ("parameters", "variant"), ("message", "command")  # the other columns hold only wattbench's own words


class Journal:
    def __init__(self, store: Store, target: Target, redactor: Redactor) -> None:
        """`store` has no mask, which would break JSON wherever a secret is a word such as `true`, or some digits."""
        self._store, self._redactor, space = store, redactor, target.space
        self._values = {name: [space.start[name], *values] for name, values in space.values.items()}
        for name, values in space.values.items():
            redactor.add(secret for value in values for secret in secret_values(space.serving({name: value})))

    def check(self) -> None:
        for name, values in self._values.items():
            if any(self._meant(name, self._redactor.mask_within(each)) != each for each in values):
                message = f"values of {name} differ only in a secret, so results cannot tell them apart; keep one"
                raise TargetError("BadInput", message)

    def put(self, row: Row) -> None:
        mask = self._redactor.mask_within
        safe = {name: json.dumps(mask(json.loads(row[name]))) for name in _JSON}
        safe |= {name: mask(row[name]) for name in _TEXT}
        self._store.put("launches", f"{row['tune']}-{row['launch']}", [row | safe])

    def get(self, tune: str, number: int) -> list[Row]:
        rows = self._store.get("launches", f"{tune}-{number}")
        for row in rows:
            stored = json.loads(row["parameters"])
            row["parameters"] = json.dumps({name: self._meant(name, value) for name, value in stored.items()})
        return rows

    def _meant(self, name: str, stored: Value | None) -> Value | None:
        texts = (each for each in self._values[name] if isinstance(each, str))
        return next((each for each in texts if self._redactor.mask(each) == stored), stored)
