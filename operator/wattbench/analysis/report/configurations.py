"""What each target was run with, for the end of the report."""

import json
import shlex
from collections.abc import Iterator

import pandas as pd

from wattbench.analysis.report.views import Row, View, hardware, size
from wattbench.analysis.text import MISSING, remarks, word

_FACTS = {
    "run": "Run",
    "series": "Series",
    "source": "Model",
    "commit": "Commit",
    "precision": "Precision",
    "prompts": "Prompts",
    "api": "API",
    "pattern": "Pattern",
    "device_model": "Device",
    "driver_version": "Driver",
    "sdk_version": "SDK",
    "firmware_version": "Firmware",
    "engine": "Engine",
    "engine_version": "Engine version",
    "node": "Node",
    "cpu_model": "CPU",
    "wattbench_version": "wattbench",
}


def configurations(view: View) -> Iterator[Row]:
    """A fact lists every value that the target's attempts had. The command and the settings are the latest."""
    attempts = view.of("attempts")
    for name, target in view.targets.items():
        tried = attempts.get(name, [])
        facts = {
            title: ", ".join(dict.fromkeys(word(row[column]) for row in (target, *tried) if pd.notna(row.get(column))))
            for column, title in _FACTS.items()
        }
        commands = [shlex.join(row["command"]) for row in tried if row["command"] is not None]
        settings = [row["configuration"] for row in tried if isinstance(row["configuration"], str)]
        yield {
            "name": name,
            "hardware": remarks(size(target), hardware(view, name), target["precision"], target["engine"]),
            "facts": {title: text for title, text in facts.items() if text not in ("", MISSING)},
            "command": commands[-1] if commands else "",
            "settings": json.dumps(json.loads(settings[-1]), indent=2, ensure_ascii=False) if settings else "",
        }
