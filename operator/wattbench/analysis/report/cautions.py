"""What undermines the answer: in a few words for the first screen, and in full below it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from wattbench.analysis.derive.tables import Derived
from wattbench.analysis.read.series import with_hidden_series
from wattbench.analysis.report.views import View
from wattbench.analysis.text import count, word


class Entry(NamedTuple):
    model: str
    name: str
    text: str  # what happened to it


@dataclass(frozen=True)
class Caution:
    """A grave one took a target or some cells out of the answer."""

    title: str
    grave: bool
    entries: list[Entry]
    noun: str = "target"
    number: int = 0  # in the list for all models

    @property
    def extent(self) -> str:
        return count(len({entry.name for entry in self.entries}), self.noun)

    @property
    def models(self) -> list[str]:
        return [entry.model for entry in self.entries]

    def of(self, model: str) -> "Caution":
        return replace(self, entries=[entry for entry in self.entries if entry.model == model])


def cautions(results: Derived, shown: Sequence[View]) -> list[Caution]:
    """One for each kind of trouble, however many targets have it; the grave ones first."""
    found: dict[str, list[tuple[str, str]]] = defaultdict(list)
    grave = {"Failed", "Unfinished", "WrongAnswers"}
    targets = {name: target for view in shown for name, target in view.targets.items()}
    for row in results.failures.to_dict("records"):
        title = "Failed" if targets[row["name"]]["state"] == "failed" else "Failed before"
        log = f" (log: {word(row['log'])})" if isinstance(row["log"], str) else ""
        found[title].append((row["name"], f"{word(row['reason'])}: {word(row['message'])}{log}"))
    for name, target in targets.items():
        if target["state"] == "partial":
            planned = f" of {target['cells_planned']:,.0f} planned" if target["cells_planned"] > 0 else ""
            cause = "it is still running, was interrupted, or was not copied whole"
            found["Unfinished"].append((name, f"has {count(target['cells'], 'cell')}{planned}; {cause}"))
    for row in results.findings.to_dict("records"):
        extent = f"{count(row['cells'], 'cell')}, {row['cells_invalid']:,} invalid: " if row["cells"] else ""
        found[word(row["flag"])].append((row["name"], extent + word(row["finding"])))
        grave |= {word(row["flag"])} if row["cells_invalid"] else set()
    for row in results.skips.to_dict("records"):
        skipped = f"{count(row['cells'], 'cell')}, {word(row['reason'])}: {word(row['message'])}"
        found["Skipped cells"].append((row["name"], skipped))
    found["Other series"] = [
        (name, "was also measured with other settings, or before --fresh; --all-series shows each apart")
        for name in with_hidden_series(results.targets)
    ]
    listed = [
        Caution(title, title in grave, [Entry(targets[name]["model"], name, text) for name, text in entries])
        for title, entries in found.items()
        if entries
    ]
    unlike = [Entry(v.model, v.title, f"its targets differ in {', '.join(v.unlike)}") for v in shown if v.unlike]
    listed += [Caution("Not like for like", False, unlike, "model")] if unlike else []
    listed.sort(key=lambda caution: not caution.grave)
    return [replace(caution, number=number) for number, caution in enumerate(listed, 1)]
