"""The settings and versions that each series was measured under, and how two series differ in them. Pure."""

import json
from typing import Any

from wattbench.analysis import text
from wattbench.analysis.frames import Row, groups, records
from wattbench.analysis.read import series

ENVIRONMENT = [
    *("node", "cpu_model", "driver_version", "sdk_version", "firmware_version", "engine_version", "wattbench_version"),
    "proxy",
]
# In the hashed configuration, these only name things or say again what a column says.
_SAID = {
    *("target", "generation", "fresh", "method", "deviceModels", "powerScope"),
    *("model.source", "workload.api", "workload.lengths", "workload.pattern"),
    *("accelerator.vendor", "variant.devices", "variant.replicas", "variant.background_cpu_load"),
}


def of(selection: series.Selection) -> dict[str, Row]:
    """By name, and then by column or dotted path."""
    hashed = series.settings(selection)
    found = {
        target["name"]: {path: value for path, value in hashed.get(target["name"], {}).items() if path not in _SAID}
        | {column: target[column] for column in series.SETUP if target[column] is not None}
        for target in records(selection.targets)
    }
    for rows in (selection.attempts, selection.cells):
        columns = ["name", *(column for column in ENVIRONMENT if column in rows)]
        for own in groups(records(rows[columns].drop_duplicates()), ["name"]):
            found[own[0]["name"]] |= _versions(own)
    return found


def changes(was: Row, now: Row, *, both_measured: bool) -> list[Row]:
    """A target that never ran has recorded only a part, so what it lacks is no change."""
    return [
        {"setting": setting, "base": shown(was.get(setting)), "new": shown(now.get(setting))}
        for setting in sorted(was | now if both_measured else was.keys() & now.keys())
        if was.get(setting) != now.get(setting)
    ]


def in_words(change: Row) -> str:
    return f"{change['setting']}: {change['base'] or '(not set)'} -> {change['new'] or '(not set)'}"


def _versions(rows: list[Row]) -> Row:
    found = {column: sorted({row.get(column) for row in rows} - {None}, key=str) for column in ENVIRONMENT}
    return {column: ", ".join(map(str, values)) for column, values in found.items() if values}


def shown(value: Any) -> str | None:
    if isinstance(value, float):
        return text.exact(value)
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)
